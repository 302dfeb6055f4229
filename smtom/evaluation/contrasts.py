"""Tables that set scores against each other: by history, between methods and over seeds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from smtom.evaluation.scores import Scores
from smtom.stats.bootstrap import Estimate, mean_interval, ratio_interval
from smtom.stats.significance import holm, sign_flip

BOUNDS = ["value", "low", "high"]
RIVALS = ("markov", "own-counts", "route-counts", "informed")
GOAL_METRICS = ("top1", "mean_top1", "mean_log_loss")
_POOLED = ("closed_f1", "closed_pr_auc")  # No means over trips, and better when higher.
_MIND = (*_POOLED, "closed_brier", "closed_mae_to_posterior", "desire_kl", "desire_kl_to_posterior")
_UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def against_baselines(scores: Mapping[str, Scores]) -> pd.DataFrame:
    """`differences` of the posterior from each of the `RIVALS`, in top-1 and log loss."""
    pairs = [("posterior", rival) for rival in RIVALS if rival in scores]
    return differences(scores, pairs, GOAL_METRICS)


def breakdown(scores: Mapping[str, Scores], counts: xr.DataArray) -> pd.DataFrame:
    """Metrics within bins of a count [trip] of earlier trips: 0, 1, 2–3, 4–7 and so on."""
    bins, rows = np.ceil(np.log2(counts.values + 1)), []
    for method, own in scores.items():
        for (metric, reveal), (trips, agents, values) in own.items():
            if reveal is not None:
                continue
            for number in np.unique(bins[trips]):
                inside, held = bins[trips] == number, counts.values[bins == number]
                estimate = mean_interval(values[inside], agents[inside])
                rows.append((method, metric, held.min(), held.max(), inside.sum(), *estimate))
    return pd.DataFrame(rows, columns=["method", "metric", "least", "most", "trips", *BOUNDS])


def differences(
    scores: Mapping[str, Scores],
    pairs: Iterable[tuple[str, str]],
    metrics: Collection[str] | None = None,
) -> pd.DataFrame:
    """The first method of each pair minus the second, on the same trips, under some or all metrics.

    The p-value negates whole agents, and `p_holm` allows for all pairs under that metric.
    """
    rows = []
    for method, other in pairs:
        for (metric, reveal), (_, agents, values) in scores[method].items():
            if metrics is not None and metric not in metrics:
                continue
            if (metric, reveal) in scores[other] and (reveal is None or metric == "top1"):
                with np.errstate(invalid="ignore"):  # Both may be infinite.
                    gap = values - scores[other][metric, reveal].values
                    estimate = mean_interval(gap, agents)
                p_value = sign_flip(gap, clusters=agents).p_value
                rows.append((method, other, metric, reveal, *estimate, p_value))
    columns = ["method", "minus", "metric", "reveal", *BOUNDS, "p_value"]
    table = pd.DataFrame(rows, columns=columns).astype({"reveal": float, "p_value": float})
    families = table.groupby(["metric", "reveal"], dropna=False)["p_value"]
    return table.assign(p_holm=families.transform(holm))


def gap_closed(
    scores: Mapping[str, Scores], rows: pd.DataFrame, methods: Sequence[str]
) -> pd.DataFrame:
    """Belief and desire scores, and how far each gets from `constant`'s (0) to `posterior`'s (1).

    The share is undefined where the posterior is no better than the constant. It has bounds for
    metrics that are means over trips, unless the gap's own interval includes zero.
    """
    value = rows[rows["metric"].isin(_MIND)].set_index(["method", "metric"])["value"]
    lines = []
    for metric, method in product(_MIND, methods):
        if (method, metric) not in value.index:
            continue
        own, worst = value[method, metric], value["constant", metric]
        best = value.get(("posterior", metric), 0.0)  # Its distance from itself has no row.
        gap = best - worst if metric in _POOLED else worst - best
        if not gap > 1e-9:
            share = _UNDEFINED
        elif metric in _POOLED:
            share = _UNDEFINED._replace(value=(own - worst) / gap)
        else:
            share = _share_of_gap(scores, method, metric)
        lines.append((method, metric, own, worst, best, *share))
    columns = ["method", "metric", "score", "constant", "posterior", *BOUNDS]
    return pd.DataFrame(lines, columns=columns)


def _share_of_gap(scores: Mapping[str, Scores], method: str, metric: str) -> Estimate:
    """For a metric that is a mean over trips, and is better when lower."""
    _, agents, constant = scores["constant"][metric, None]
    exact = scores["posterior"].get((metric, None))
    gap = constant - (exact.values if exact else 0)
    share = ratio_interval(constant - scores[method][metric, None].values, gap, agents)
    return share if mean_interval(gap, agents).low > 0 else _UNDEFINED._replace(value=share.value)


def seed_spread(rows: pd.DataFrame, setups: Mapping[str, str]) -> pd.DataFrame:
    """The spread of scores among methods that share a setup, for setups that several have."""
    own = rows[rows["method"].isin(list(setups))]
    keys = [own["method"].map(setups), "split", "metric", "reveal"]
    with np.errstate(invalid="ignore"):
        table = own.groupby(keys, sort=False, dropna=False)["value"].agg(
            runs="count", mean="mean", sd="std", min="min", max="max"
        )
    return table[table["runs"] > 1].reset_index()
