"""The exact and heuristic observers, and networks beside them, scored on the test splits."""

from collections.abc import Mapping, Sequence
from datetime import date

import pandas as pd

from smtom.amortized.runs.run import Run
from smtom.bdi.held_out import Hold, is_unlabelled
from smtom.bdi.logs import Log
from smtom.btom.posterior import Posterior
from smtom.evaluation import contrasts
from smtom.evaluation.baselines import Baselines, stacked
from smtom.evaluation.datasets import misspecified
from smtom.evaluation.diagnosis import calibration_by_reveal
from smtom.evaluation.division import Division
from smtom.evaluation.floor import MARGINALS
from smtom.evaluation.methods import REFERENCES
from smtom.evaluation.scores import Constant, Tally
from smtom.workers import SERIAL, Workers

FURTHER = ("differences", "calibration_by_reveal", "reliability")  # Tables in a result's attrs.
_CELLS = 4_000_000  # Trips times reveals times places, of the agents that are scored at a time.


def btom_bound(
    posterior: Posterior,
    logs: Mapping[str, Log],
    *,
    reveals: Sequence[float] | None = None,
    hold_last: float = 0.0,
    hold_from: date | str | None = None,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> pd.DataFrame:
    """Scores of the posterior and of the baselines on each split, a row for each metric and reveal.

    Trips that the world has learned from are never scored, and the baselines learn from them too.
    A log with labels also gets `oracle` and `constant`. One without gets `markov`, `own-counts` and
    `route-counts`, scores of returns and of new places apart, and `calibration_error`.

    The table's `attrs` has `beta`, which is `informed`'s; `misspecified`, the splits that were not
    drawn from the posterior's prior; and `differences`, paired on the same trips. Where they apply,
    it has `notes` on which trips were scored, the verdicts of `calibration_by_reveal`, and the
    bins of a `reliability` curve.

    Args:
        posterior: the `Posterior` to score. The baselines use its world too.
        logs: a dictionary of logs by the name of their split. "train" and "val" are only learned
            from, unless one is the only log.
        reveals: the shares of each trip after which its goal is predicted. By default they are
            0.25, 0.5, 0.75 and 1. Where a log's earlier trips are not scored they are 0, 0.25, 0.5
            and 0.75, and for a log of visits 0 alone.
        hold_last: score only this last share of each agent's trips.
        hold_from: score only the trips from this date on, such as "2024-05-08".
        workers: the processes or the cluster that compute the posterior.
        progress: draw progress bars.
    """
    division = Division.of([posterior.world], logs, Hold(hold_last, hold_from))
    reveals = division.reveals if reveals is None else reveals
    baselines = Baselines(posterior, division, reveals, workers=workers, progress=progress)
    return _rows(baselines, {*REFERENCES} - {MARGINALS}, [])


def score_run(
    run: Run | Mapping[str, Run],
    logs: Mapping[str, Log],
    *,
    posterior: Posterior | None = None,
    reveals: Sequence[float] | None = None,
    hold_last: float = 0.0,
    hold_from: date | str | None = None,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> pd.DataFrame:
    """Scores of a network beside those of the posterior and the baselines, as from `btom_bound`.

    Trips that a run or its world has learned from are never scored.

    Args:
        run: the trained network, or a dictionary of several under the names for their rows. All are
            scored against one posterior.
        logs: a dictionary of logs by the name of their split. "train" and "val" are only learned
            from, unless one is the only log.
        posterior: the `Posterior` to score against. By default it is that of the run's world.
        reveals: the shares of each trip after which its goal is predicted, with the defaults of
            `btom_bound`.
        hold_last: score only this last share of each agent's trips.
        hold_from: score only the trips from this date on.
        workers: the processes or the cluster that compute the posterior.
        progress: draw progress bars.
    """
    runs = {run.name: run} if isinstance(run, Run) else run
    posterior = posterior or Posterior(next(iter(runs.values())).world)
    for each in runs.values():
        each.require(posterior.world)
    worlds = [posterior.world, *(each.world for each in runs.values())]
    division = Division.of(worlds, logs, Hold(hold_last, hold_from))
    reveals = division.reveals if reveals is None else reveals
    baselines = Baselines(posterior, division, reveals, runs, workers=workers, progress=progress)
    return _rows(baselines, {*contrasts.RIVALS, "posterior", "constant"}, [*runs, "constant"])


def _rows(baselines: Baselines, references: set[str], compared: list[str]) -> pd.DataFrame:
    logs, rows = baselines.division.tested, []
    further: dict[str, list] = {name: [] for name in FURTHER}
    for split, log in logs.items():
        has_no_score = {Constant.name} if is_unlabelled(log) and not compared else set()
        tallies = _tallies(baselines, split, references - has_no_score, compared)
        rows += [tally.rows(name, split) for name, tally in tallies.items()]
        means = {name: tally.means for name, tally in tallies.items()}
        pairs = [(name, Posterior.name) for name in baselines.methods]
        paired = contrasts.differences(means, pairs, contrasts.GOAL_METRICS)
        tables = stacked([paired, contrasts.against_baselines(means)])
        for name, table in zip(further, (tables, *calibration_by_reveal(tallies)), strict=True):
            further[name] += table.assign(split=split).to_dict("records")
    found = stacked(rows)
    found.attrs = {"beta": baselines.informed.beta, "misspecified": misspecified(logs)}
    further["notes"] = baselines.division.notes()
    found.attrs |= {name: own for name, own in further.items() if own}
    return found


def _tallies(
    baselines: Baselines, split: str, references: set[str], compared: list[str]
) -> dict[str, Tally]:
    parts: dict[str, list[Tally]] = {}
    for found, known in baselines.batches(split, references, cells=_CELLS):
        for name, own in found.items():
            exact = found[Posterior.name] if name in compared else None
            parts.setdefault(name, []).append(Tally.of(name, own, known, exact))
    return {name: Tally.joined(own) for name, own in parts.items()}
