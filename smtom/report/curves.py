"""Scores as curves, a line for each method. A method has one look in all of a report's figures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from smtom.report.style import COLOURS, EXACT, FAINT, GREY, INK, PANEL, colour
from smtom.report.tables import HEADINGS, split_title

Looks = Mapping[str, dict[str, Any]]
_REFERENCES: dict[str, dict[str, Any]] = {
    "oracle": {"color": INK, "linestyle": "--", "linewidth": 1.2},
    "posterior": {"color": EXACT, "linewidth": 2.4, "zorder": 1.9},
    "marginals": {"color": GREY, "linewidth": 1.2},
    "informed": {"color": GREY, "linestyle": "--", "linewidth": 1.2},
    "visit-frequency": {"color": GREY, "linestyle": ":"},
    "markov": {"color": COLOURS[-2], "linestyle": "-.", "linewidth": 1.2},
    "own-counts": {"color": COLOURS[-3], "linestyle": ":"},
    "route-counts": {"color": COLOURS[-3], "linestyle": "--", "linewidth": 1.2},
    "constant": {"color": GREY, "linestyle": "-.", "linewidth": 1.2},
}
FEWEST = 20  # Forecasts in a reliability bin that is drawn.


def looks(methods: Sequence[str] = ()) -> Looks:
    """How each line is drawn: these methods in colour, and the references in fixed looks."""
    own = {
        name: {"color": colour(n), "marker": "os^Dv"[n // len(COLOURS) % 5], "markersize": 3.5}
        for n, name in enumerate(methods)
    }
    bounds = {name: _REFERENCES[name] for name in ("oracle", "posterior")}  # They head a legend.
    return bounds | own | _REFERENCES


def observer_colour(name: str) -> str:
    """The colour of an observer on a page that has no other network."""
    return str(looks([name])[name]["color"])


def by_reveal(rows: pd.DataFrame, metric: str, look: Looks, misspecified: Sequence[str]) -> Figure:
    """A goal metric against the reveal, a panel for each split."""
    own = rows[rows["metric"] == metric]
    if metric == "top1":
        own = own[own["method"] != "marginals"]  # It would lie on the posterior.
    splits = own.groupby("split", sort=False)
    figure, panels = _panels(own["method"], look, len(splits))
    for axes, (split, table) in zip(panels, splits, strict=True):
        _lines(axes, table, "reveal", look)
        axes.set(title=split_title(split, misspecified) if len(splits) > 1 else "", xlabel="reveal")
        axes.set_xticks(table["reveal"].unique()[:: table["reveal"].nunique() // 7 + 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        _scale(axes, metric)
        if metric == "top1" and len(oracle := table[table["method"] == "oracle"]):
            axes.fill_between(oracle["reveal"], oracle["value"], 1, color=FAINT, alpha=0.45, lw=0)
    panels[0].set(ylabel=HEADINGS[metric], ylim=(0, 1 if metric == "top1" else None))
    return figure


def by_count(table: pd.DataFrame, metric: str, look: Looks, counted: str) -> Figure:
    """One metric of one split's breakdown, against the count."""
    own = table[(table["metric"] == metric) & (table["method"] != "marginals")]
    bins = own[["least", "most"]].drop_duplicates().sort_values("least")
    ticks = [str(low) if low == high else f"{low}–{high}" for low, high in bins.values]
    figure, (axes,) = _panels(own["method"], look)
    _lines(axes, own.assign(slot=np.searchsorted(bins["least"], own["least"])), "slot", look)
    axes.set_xlabel(counted)
    axes.set_xticks(range(len(ticks)), ticks, rotation=45 if len(ticks) > 6 else 0)
    _scale(axes, metric)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    return figure


def reliability_curves(table: pd.DataFrame, look: Looks) -> Figure:
    """The reliability curves of one kind of forecast on one split."""
    figure, (axes,) = _panels(table["method"], look)
    axes.axline((0, 0), slope=1, color=FAINT, zorder=0)
    _lines(axes, table[table["forecasts"] >= FEWEST], "probability", look)
    axes.set(xlabel="probability given", ylabel="share that came true")
    axes.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    return figure


def training_curves(table: pd.DataFrame, column: str, look: Looks) -> Figure:
    """One term of the loss, or the validation score, against the step."""
    table = table.dropna(subset=column)
    figure, (axes,) = _panels(table["method"], look)
    for method, own in table.groupby("method", sort=False):
        (line,) = axes.plot(own["step"], own[column], **look[method])
        line.set_markersize(4 if len(own) == 1 else 0)
    axes.set_xlabel("step")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _panels(methods: Iterable[str], look: Looks, count: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure with axes side by side, and under them a legend of these methods."""
    present = set(methods)
    names = [name for name in look if name in present]
    column_inches = 0.5 + 0.07 * max(map(len, names))
    columns = max(1, int(PANEL * count / column_inches))
    # Margins are fixed, in inches: working them out takes as long as drawing does.
    below = 0.65 + 0.19 * math.ceil(len(names) / columns)
    width, height = PANEL * count, below + 2.8
    figure = Figure((width, height), layout="none")  # type: ignore[arg-type]
    above = 0.5 if count == 1 else 0.58
    figure.subplots_adjust(0.72 / width, below / height, 1 - 0.2 / width, 1 - above / height, 0.1)
    lines = [Line2D([], [], **look[name]) for name in names]
    figure.legend(lines, names, loc="lower center", ncols=columns, columnspacing=1, borderpad=0)
    return figure, [*figure.subplots(1, count, sharey=True, squeeze=False)[0]]


def _scale(axes: Axes, metric: str) -> None:
    if metric.endswith("top1"):
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    elif metric.endswith("kl_to_posterior"):  # Logarithmic, but for a last step down to zero.
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.4, subs=(2, 5))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if x > 0.01 else "")


def _lines(axes: Axes, table: pd.DataFrame, x: str, look: Looks) -> None:
    """Each method's finite values, over a band of their 95% intervals."""
    axes.grid(axis="y", color=FAINT, linewidth=0.5)
    groups = table.replace([np.inf, -np.inf], np.nan).groupby("method", sort=False)
    for number, (method, own) in enumerate(groups):
        at, drawn = own[x].to_numpy(), look[method]
        if table[x].nunique() == 1:  # With no curve to draw, the methods stand side by side.
            at = at + 0.02 * (number - len(groups) / 2 + np.array([0.1, 0.9]))
            own = own.iloc[[0, 0]]
        axes.plot(at, own["value"], **drawn)
        axes.fill_between(at, own["low"], own["high"], color=drawn["color"], alpha=0.08, lw=0)
