"""The report of `simulate --days`: synthetic days beside real ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from smtom.evaluation.days import DaysComparison
from smtom.report.page import Section, write_report
from smtom.report.style import COLOURS, INK, PANEL, styled

_LOOKS = {"real": INK, "synthetic": COLOURS[0]}
_TERMS = {
    "synthetic": "made up by the world's model; these agents are no real people",
    "radius of gyration": "how far an agent ranges: the root mean square distance of its trips' "
    "ends from their middle",
    "trip length": "the straight distance between a trip's two ends",
}


def report_days(comparison: DaysComparison, folder: Path | str, *, overwrite: bool = False) -> Path:
    """Draw the result of `compare_days` into a folder, and return the path of its report.html.

    Args:
        comparison: what `compare_days` returned.
        folder: the folder for the page, its figures and its tables.
        overwrite: replace an earlier report.
    """
    table, trips, agents = comparison
    spreads = {
        "Trip length": (trips, "km", "km"),
        "Radius of gyration": (agents, "gyration_km", "km"),
        "Distinct places of an agent": (agents, "places", "places"),
    }
    with styled():
        figures = {"The hours of trips": _hours(trips)} | {
            title: _cumulative(rows, column, unit)
            for title, (rows, column, unit) in spreads.items()
            if rows[column].notna().any()
        }
    table = table.dropna(how="all")
    shown = table.map(_number).rename_axis("measure").reset_index()
    sizes = [
        f"{own.trips.sum():,} {name} trips by {len(own):,} agents"
        for name, own in agents.groupby("log", sort=False)
    ]
    text = (
        "The first figure gives the share of trips in each hour. In the others, a curve gives the "
        "share of trips or agents at or below each value. Curves that lie together are alike."
    )
    return write_report(
        folder,
        "Do the synthetic days look real?" if "real" in table else "Synthetic days",
        [Section("Measures", tables={"Measures": shown}), Section("Distributions", text, figures)],
        answer=_answer(table),
        subtitle=f"There are {', and '.join(sizes)}.",
        terms=_TERMS,
        overwrite=overwrite,
    )


def _answer(table: pd.DataFrame) -> str:
    """The measure in which the two logs differ most. A share's gap in points counts as per cent."""
    if "real" not in table:
        return "No real log was given to set these days against."
    is_share, gap = table.index.str.endswith("%"), table["synthetic"] - table["real"]
    gaps = (gap / table["real"].where(~is_share, 100)).abs().dropna()
    synthetic, real = map(_number, table.loc[gaps.idxmax(), ["synthetic", "real"]])
    return (
        f"Of {len(gaps)} measures, the synthetic days are farthest from the real ones in "
        f"“{gaps.idxmax()}”: {synthetic} against {real}."
    )


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _hours(trips: pd.DataFrame) -> Figure:
    axes = (figure := Figure((PANEL, 2.9))).subplots()
    for name, own in trips.groupby("log"):
        shares, edges = np.histogram(own["hour"], range(25), density=True)
        axes.stairs(shares, edges, color=_LOOKS[name], label=name, linewidth=1.5)
    axes.set(xlabel="hour", xticks=range(0, 25, 6))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend()
    return figure


def _cumulative(rows: pd.DataFrame, column: str, unit: str) -> Figure:
    axes = (figure := Figure((PANEL, 2.9))).subplots()
    levels = np.linspace(0, 0.99, 199)  # The last hundredth would squeeze the rest.
    for name, own in rows.dropna(subset=column).groupby("log"):
        values = np.quantile(own[column], levels, method="inverted_cdf")
        axes.step(values, levels, where="pre", color=_LOOKS[name], label=name)
    axes.set(xlabel=unit, ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower right")
    return figure
