"""Trained runs and outside models, set against the posterior and the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from smtom.amortized.runs.folders import own_log
from smtom.amortized.runs.run import Run
from smtom.bdi.held_out import Hold
from smtom.bdi.logs import Log
from smtom.btom.heuristics import VisitFrequency
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, warn
from smtom.evaluation import contrasts, diagnosis
from smtom.evaluation.baselines import Baselines, Batch, stacked
from smtom.evaluation.datasets import headline, load_splits, misspecified, tested
from smtom.evaluation.division import Division
from smtom.evaluation.guide_calibration import guide_notes, guide_tests
from smtom.evaluation.methods import REFERENCES, name_files, name_runs, name_setups
from smtom.evaluation.predictions import read_predictions
from smtom.evaluation.scores import Tally
from smtom.workers import SERIAL, Workers

NO_BOUND = "It was tuned on a log, so the posterior is no bound for it."
_FEW_AGENTS = 30


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found.

    Attributes:
        tables: "rows" (the scores), "by_history", "by_spell_position", "differences", "gap_closed",
            "calibration", "reliability", "disagreements", "seed_spread", "runs",
            "guide_calibration" and, for a log without labels, "calibration_by_reveal".
        attributions: each method's answers, by split and then by method, with a `trip` axis over
            the scored trips.
        logs: the logs that were scored, by split.
        runs: the runs that were compared, by their names in the tables.
        posterior: the observer that they were set against.
        beta: the β that was chosen for the baseline `informed`.
        notes: what a reader must know to interpret the numbers.
    """

    tables: dict[str, pd.DataFrame]
    attributions: dict[str, dict[str, xr.Dataset]]
    logs: dict[str, Log]
    runs: dict[str, Run]
    posterior: Posterior
    beta: float
    notes: list[str]

    @property
    def rows(self) -> pd.DataFrame:
        """A score, with its interval, for each method, split, metric and reveal."""
        return self.tables["rows"]

    @property
    def methods(self) -> list[str]:
        """The runs and predictions files, without the observers that they are set against."""
        return [name for name in next(iter(self.attributions.values())) if name not in REFERENCES]

    @property
    def misspecified(self) -> list[str]:
        """The splits that were not drawn from the posterior's prior."""
        return misspecified(self.logs)

    @property
    def headline(self) -> str:
        """The split to look at first."""
        return headline(self.logs)


def compare(
    runs: Run | Sequence[Run],
    logs: Mapping[str, Log] | None = None,
    *,
    posterior: Posterior | None = None,
    predictions: Sequence[Path | str] = (),
    reveals: Sequence[float] | None = None,
    hold_last: float = 0.0,
    hold_from: date | str | None = None,
    now: bool = False,
    skip_invalid: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> Comparison:
    """Score runs and predictions files against the posterior, the truth and each other.

    Trips that a run or the world has learned from are never scored.

    Args:
        runs: the trained networks. The list may be empty if there are `predictions`.
        logs: a dictionary of logs by the name of their split. "val" only tunes `informed`. If left
            out, 15 agents are simulated for each split, or a `paper` run's own splits are made
            again.
        posterior: the `Posterior` to score against. By default it is that of the first run's world,
            so it is needed if there is no run.
        predictions: files with an outside model's answers, laid out as `infer --json` writes them.
            They answer one log at one reveal.
        reveals: the shares of each trip after which its goal is predicted. The defaults are those
            of `btom_bound`, or 0.5 with `predictions`.
        hold_last: score only this last share of each agent's trips.
        hold_from: score only the trips from this date on, such as "2024-05-08".
        now: also score the `now` fields against the posterior's. With sight, they always are.
        skip_invalid: pass over predictions for trips that the log lacks.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    if not runs and not (predictions and posterior):
        raise SmtomError("There is nothing to compare. Give a run, or --predictions and a world.")
    named, data = name_runs(runs), default_data(runs)
    posterior = posterior or Posterior(runs[0].world, seed=data["seed"])
    world = posterior.world
    for run in runs:
        run.require(world)
    if predictions and (logs is None or len(tested(logs)) > 1 or len(set(reveals or ())) > 1):
        raise SmtomError(
            "Predictions answer one log at one reveal. Give --data LOG and --reveal F."
        )
    if logs is None:
        logs = load_splits(world, agents=data["agents"], seed=data["seed"])
    division = Division.of([world, *(run.world for run in runs)], logs, Hold(hold_last, hold_from))
    usual = [0.5] if predictions and world.places.has_map else division.reveals
    reveals, scored = sorted(set(reveals or usual)), division.tested
    outside = {
        name: read_predictions(
            path, world, log, division.scored[split], reveal=reveals[0], skip_invalid=skip_invalid
        )
        for name, path in name_files(predictions, named).items()
        for split, log in scored.items()
    }
    baselines = Baselines(
        posterior,
        division,
        reveals,
        {**named, **outside},
        sighted=True,
        workers=workers,
        progress=progress,
        now=now or world.sight is not None,
    )
    batches = {split: next(baselines.batches(split, REFERENCES)) for split in scored}
    attributions = {split: batch.attributions for split, batch in batches.items()}
    parts = [_tables(list(baselines.methods), split, batch) for split, batch in batches.items()]
    tables = {name: stacked([part[name] for part in parts]) for name in parts[0]}
    setups = dict(zip(named, name_setups(runs), strict=True))
    tables["seed_spread"] = contrasts.seed_spread(tables["rows"], setups)
    tables["runs"] = pd.DataFrame(
        {"method": name, "folder": str(run.path), **run.settings.model_dump(exclude={"threads"})}
        for name, run in named.items()
    )
    tables["guide_calibration"] = guide_tests(named, max(map(len, scored.values())), posterior.seed)
    notes = division.notes()
    notes += _notes(named, scored, tables["rows"]) + guide_notes(tables["guide_calibration"])
    return Comparison(
        tables, attributions, scored, named, posterior, baselines.informed.beta, notes
    )


def default_data(runs: Sequence[Run]) -> dict[str, int]:
    """The `seed` and `agents` to simulate with: the first `paper` run's own, or else 0 and 15.

    Only then do `test` and `test_bh` hold the agents that such a run was trained on.
    """
    if fixed := [run.settings for run in runs if run.settings.recipe_class.splits]:
        return {"seed": fixed[0].data_seed, "agents": fixed[0].agents}
    return {"seed": 0, "agents": 15}


def _tables(methods: list[str], split: str, batch: Batch) -> dict[str, pd.DataFrame]:
    found, known = batch
    exact, compared = found[Posterior.name], [*methods, "informed", "marginals", "constant"]
    tallies = {
        name: Tally.of(name, own, known, exact if name in compared else None)
        for name, own in found.items()
    }
    rows = stacked([tally.rows(name, split) for name, tally in tallies.items()])
    scores = {name: tally.means for name, tally in tallies.items() if name != VisitFrequency.name}
    differences = contrasts.differences(scores, combinations([*methods, Posterior.name], 2))
    if "returns" in known.coords:
        differences = stacked([differences, contrasts.against_baselines(scores)])
    tests, curves = diagnosis.calibration(found, known)
    tables = {
        "by_history": contrasts.breakdown(scores, known["history"]),
        "by_spell_position": contrasts.breakdown(scores, known["spell_position"]),
        "differences": differences,
        "gap_closed": contrasts.gap_closed(scores, rows, methods),
        "calibration": tests,
        "calibration_by_reveal": diagnosis.calibration_by_reveal(tallies)[0],
        "reliability": curves,
        "disagreements": diagnosis.disagreements({m: found[m] for m in methods}, exact, known),
    }
    for table in tables.values():
        table.insert(0, "split", split)
    return {"rows": rows, **tables}


def _notes(runs: Mapping[str, Run], logs: Mapping[str, Log], rows: pd.DataFrame) -> list[str]:
    goal, closed = (rows["value"][rows["metric"] == f"{n}_mc_error"] for n in ("goal", "closed"))
    notes = [
        f"The posterior's mean Monte Carlo error is {goal.mean():.3f} in total variation for "
        f"goals, and {closed.mean():.4f} for P(closed)."
    ]
    if min(map(len, logs.values())) < _FEW_AGENTS:
        notes.append(f"With fewer than {_FEW_AGENTS} agents, calibration tests are weak.")
    if outside := misspecified(logs):
        notes.append(
            f"Misspecified: {' and '.join(outside)}. Held-out beliefs, or another world's trips, "
            "are outside the prior, so the posterior is neither a bound nor calibrated there."
        )
    for name, run in runs.items():
        if run.settings.worlds is not None:
            notes.append(
                f"{name} was trained on other worlds, and infers the mind alone. The planner "
                "weighs each prefix for it, exactly."
            )
        if run.settings.tuned:
            notes.append(f"{name}: {NO_BOUND}")
        if run.settings.recipe_class.sees_later_trips and run.network.streams:
            notes.append(
                f"{name} has the {run.settings.recipe} recipe, whose context may include later "
                "trips. The posterior sees only earlier ones, and so does not bound it."
            )
            if "test" in logs and _are_new(logs["test"], run):
                notes.append(f"{name} was not trained on the agents of this test split.")
    for name in rows["method"][np.isinf(rows["value"])].unique():
        if name not in REFERENCES:
            notes.append(
                f"{name} gives probability zero to something possible, so some of its log losses "
                "or KLs are infinite. Total variation (tv_to_posterior) stays finite."
            )
            warn(notes[-1])
    return notes


def _are_new(log: Log, run: Run) -> bool:
    """Whether the desires show that a log has agents other than those of a run's own splits."""
    if not (run.path / "val.jsonl").is_file():
        return False
    met, asked = (
        {labels.desire[0].round(6).tobytes() for _, labels in agents if labels.desire is not None}
        for agents in (own_log(run.path, "val", run.world), log)
    )
    return not asked <= met
