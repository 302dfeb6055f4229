"""The exact and heuristic observers, and networks beside them, scored on the test splits."""

from collections.abc import Mapping, Sequence

import pandas as pd

from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Log
from smtom.btom.posterior import Posterior
from smtom.evaluation.attributions import default_reveals
from smtom.evaluation.baselines import Baselines, stacked
from smtom.evaluation.datasets import misspecified, tested
from smtom.evaluation.diagnosis import calibration_by_reveal
from smtom.evaluation.floor import MARGINALS
from smtom.evaluation.methods import REFERENCES
from smtom.evaluation.misfit import is_unlabelled
from smtom.stats.bootstrap import warn_of_few_agents
from smtom.workers import SERIAL, Workers


def btom_bound(
    posterior: Posterior,
    logs: Mapping[str, Log],
    *,
    reveals: Sequence[float] | None = None,
    hold_last: float = 0.0,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> pd.DataFrame:
    """Scores of `visit-frequency`, `informed`, `posterior`, `oracle` and `constant` on each split.

    The oracle is left out where labels are missing. `attrs["beta"]` is `informed`'s β, and
    `attrs["misspecified"]` lists the splits that were not drawn from the posterior's prior.

    A log without labels also gets `own-counts` and `route-counts`, the metric `calibration_error`,
    and the bins of a curve in `attrs["reliability"]`. For such a log, or with `hold_last`,
    `attrs["notes"]` says which trips were scored.

    Args:
        reveals: 25, 50, 75 and 100% if left out; with `hold_last`, 0, 25, 50 and 75%.
        hold_last: score only this last share of each agent's trips.
    """
    reveals = default_reveals(hold_last) if reveals is None else reveals
    lineup = Baselines(
        posterior, logs, reveals, workers=workers, progress=progress, hold_last=hold_last
    )
    return _rows(lineup, [name for name in REFERENCES if name != MARGINALS], [])


def score_run(
    run: Run | Mapping[str, Run],
    logs: Mapping[str, Log],
    *,
    posterior: Posterior | None = None,
    reveals: Sequence[float] | None = None,
    hold_last: float = 0.0,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> pd.DataFrame:
    """Scores of a network beside those of `informed`, `posterior` and `constant` on each split.

    Several runs, each under the name for its rows, are scored against one posterior. `attrs` is as
    from `btom_bound`.
    """
    runs = {run.name: run} if isinstance(run, Run) else run
    posterior = posterior or Posterior(next(iter(runs.values())).world)
    for each in runs.values():
        each.require(posterior.world)
    reveals = default_reveals(hold_last) if reveals is None else reveals
    lineup = Baselines(
        posterior, logs, reveals, runs, workers=workers, progress=progress, hold_last=hold_last
    )
    return _rows(
        lineup,
        ["own-counts", "route-counts", "informed", "posterior", "constant"],
        [*runs, "constant"],
    )


def _rows(lineup: Baselines, references: list[str], compared: list[str]) -> pd.DataFrame:
    logs = tested(lineup.logs)
    warn_of_few_agents({split: len(log) for split, log in logs.items()})
    tables, curves = [], []
    for split, log in logs.items():
        found = lineup.attributions(split, references)
        tables.append(lineup.scores(split, found, compared))
        if is_unlabelled(log):
            odds = {n: own for n, own in found.items() if n not in ("visit-frequency", "constant")}
            errors, curve = calibration_by_reveal(odds, lineup.truth(split))
            tables.append(errors.assign(split=split))
            curves += curve.assign(split=split).to_dict("records")
    rows = stacked(tables)
    rows.attrs = {"beta": lineup.informed.beta, "misspecified": misspecified(logs)}
    if notes := [note for split in logs for note in lineup.notes(split)]:
        rows.attrs["notes"] = notes
    if curves:
        rows.attrs["reliability"] = curves
    return rows
