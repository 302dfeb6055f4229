"""Long tables of scores, laid out as text for people to read."""

import math
import re
from collections.abc import Sequence

import pandas as pd

from smtom.bdi.splits import HELD_OUT_SPLITS
from smtom.evaluation.bound import FURTHER

HEADINGS = {
    "top1": "Top-1",
    "mean_top1": "Top-1, mean over reveals",
    "mean_log_loss": "Log loss",
    "mean_top5": "Top-5",
    "mean_top10": "Top-10",
    "mean_top1_return": "Top-1 on returns",
    "mean_top1_new": "Top-1 on new places",
    "mean_log_loss_return": "Log loss on returns",
    "mean_log_loss_new": "Log loss on new places",
    "kl_to_posterior": "KL from posterior",
    "mean_kl_to_posterior": "Goal KL from posterior",
    "calibration_error": "Calibration error",
    "closed_f1": "Closed F1",
    "closed_pr_auc": "Closed PR-AUC",
    "closed_brier": "Closed Brier",
    "closed_mae_to_posterior": "Closed gap to posterior",
    "desire_kl": "Desire KL",
    "desire_kl_to_posterior": "Desire KL from posterior",
}
GOAL = ("top1", "mean_log_loss", "mean_kl_to_posterior")
MIND = ("closed_f1", "closed_pr_auc", "closed_brier", "closed_mae_to_posterior", "desire_kl")
RANKS = ("mean_top5", "mean_top10")
RETURNS = ("mean_top1_return", "mean_top1_new", "mean_log_loss_return", "mean_log_loss_new")
PAIRED = ("mean_top1", "mean_log_loss", "closed_brier", "desire_kl")


def misspecified_splits(rows: pd.DataFrame) -> list[str]:
    """Those splits of a table of scores that are not drawn from the posterior's prior."""
    outside = rows.attrs.get("misspecified", HELD_OUT_SPLITS)
    return [split for split in rows["split"].unique() if split in outside]


def unpacked(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The result of `btom_bound` without its `attrs`, and the further tables that those hold."""
    further = {name: pd.DataFrame(rows.attrs.get(name, [])) for name in FURTHER}
    bare = rows.copy()
    bare.attrs = {}  # pandas would copy them at every step.
    return bare, {n: own if len(own) else bare[:0] for n, own in further.items()}


def split_title(split: str, misspecified: Sequence[str]) -> str:
    """A split's name, marked if its beliefs are outside the posterior's prior."""
    return f"{split} (misspecified)" if split in misspecified else split


def score_grid(rows: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """One split's scores, a row for each method."""
    return _grid(rows, metrics, [_estimate(row) for _, row in rows.iterrows()])


def further_grid(rows: pd.DataFrame) -> pd.DataFrame:
    """One split's scores of traits and of the `now` fields, averaged over any reveals."""
    headings = {}
    for metric in rows["metric"][rows["reveal"].isna()].unique():
        parts = re.fullmatch(r"(.+)_(mae|kl)(_to_posterior)?", metric.removeprefix("mean_"))
        if parts and metric not in HEADINGS:
            field, measure, to_posterior = parts.groups()
            against = "posterior" if to_posterior else "label"
            headings[metric] = f"{field}: {measure.upper()} from {against}"
    own = rows[rows["metric"].isin(headings) & rows["reveal"].isna()]
    cells = [_estimate(row) for _, row in own.iterrows()]
    return _pivot(own["method"], own["metric"].map(headings), cells, [*headings.values()])


def split_grid(rows: pd.DataFrame, metric: str, misspecified: Sequence[str]) -> pd.DataFrame:
    """One metric, with a row for each method and a column for each split."""
    own = rows[rows["metric"] == metric]
    titles = [split_title(split, misspecified) for split in own["split"]]
    return _pivot(own["method"], titles, [_estimate(row) for _, row in own.iterrows()], titles)


def gap_grid(gaps: pd.DataFrame) -> pd.DataFrame:
    """One split's shares of the gap from the constant to the posterior."""
    return _grid(gaps, MIND, [_estimate(row, "{:z.0%}") for _, row in gaps.iterrows()])


def difference_grid(differences: pd.DataFrame) -> pd.DataFrame:
    """One split's paired differences, starred where Holm's p-value is below 0.05."""
    if differences.empty:
        return differences
    pairs = differences.assign(method=differences["method"] + " minus " + differences["minus"])
    cells = [
        f"{_estimate(row)} *" if row["p_holm"] < 0.05 else _estimate(row)
        for _, row in pairs.iterrows()
    ]
    return _grid(pairs, PAIRED, cells)


def spread_grid(spread: pd.DataFrame) -> pd.DataFrame:
    """One split's means and standard deviations over seeds."""
    cells = [
        f"{_form(row.metric)} ± {_form(row.metric)} ({row.runs} runs)".format(row.mean, row.sd)
        for row in spread.itertuples()
    ]
    return _grid(spread, PAIRED, cells)


def calibration_grid(tests: pd.DataFrame) -> pd.DataFrame:
    """One split's calibration tests, with the worst check where one fails at the 5% level."""

    def verdict(row: pd.Series) -> str:
        if math.isnan(row["p_value"]):
            return str(row["check"])
        level, check = _p_value(row["p_value"]), row["check"]
        if check == "sharpness":
            check = "too wide" if row["z"] > 0 else "too narrow"
        return f"{level}: {check}" if row["p_value"] < 0.05 else level

    headings = {"goal": "Goal calibration", "closed": "Closed calibration"}
    cells = [verdict(row) for _, row in tests.iterrows()]
    return _pivot(tests["method"], tests["forecast"].map(headings), cells, [*headings.values()])


def verdict_grid(tests: pd.DataFrame) -> pd.DataFrame:
    """One split's calibration errors, each with the verdict of its test, by method and reveal."""
    return pd.DataFrame(
        {
            "Method": row["method"],
            "Reveal": f"{100 * row['reveal']:g}%",
            "Verdict": row["verdict"],
            "Calibration error": _estimate(row, _form("calibration_error")),
            "Test": _p_value(row["p_value"]),
        }
        for _, own in reversed([*tests.groupby("method", sort=False)])  # The posterior first.
        for _, row in own.iterrows()
    )


def brief_verdict_grid(tests: pd.DataFrame) -> pd.DataFrame:
    """One split's verdicts alone, with a column for each reveal."""
    headings = [f"At {100 * reveal:g}%" for reveal in tests["reveal"]]
    return _pivot(tests["method"], headings, list(tests.get("verdict", [])), headings)


def _p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def _form(metric: str) -> str:
    if re.search("top[0-9]|calibration_error", metric):
        return "{:z.1%}"
    return "{:z.4f}" if metric == "closed_brier" else "{:z.3f}"


def _estimate(row: pd.Series, form: str | None = None) -> str:
    form = form or _form(row["metric"])
    value, low, high = (form.format(row[name]) for name in ("value", "low", "high"))
    if math.isnan(row["value"]):
        return "undefined"
    if math.isinf(row["value"]) or math.isnan(row["low"]):
        return value
    return f"{value} [{low.strip('%')}, {high.strip('%')}]"


def _grid(rows: pd.DataFrame, metrics: Sequence[str], cells: list[str]) -> pd.DataFrame:
    reveals = rows["reveal"] if "reveal" in rows else [math.nan] * len(rows)
    headings = [
        HEADINGS.get(metric, "") + ("" if math.isnan(reveal) else f" at {100 * reveal:g}%")
        for metric, reveal in zip(rows["metric"], reveals, strict=True)
    ]
    order = [
        h for m in metrics for h, own in zip(headings, rows["metric"], strict=True) if own == m
    ]
    return _pivot(rows["method"], headings, cells, order)


def _pivot(
    methods: Sequence[str], headings: Sequence[str], cells: list[str], order: list[str]
) -> pd.DataFrame:
    table: dict[str, dict[str, str]] = {}
    for method, heading, cell in zip(methods, headings, cells, strict=True):
        if heading in order:
            table.setdefault(method, {"Method": method})[heading] = cell
    columns = [heading for heading in dict.fromkeys(order) if heading in set(headings)]
    return pd.DataFrame([*table.values()], columns=["Method", *columns]).fillna("")
