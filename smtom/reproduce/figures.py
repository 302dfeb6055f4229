"""The three forms of figure, each drawn from a study's rows with the published values in them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from smtom.report.style import EXACT as EXACT_COLOUR, GREY, INK, colour, styled
from smtom.reproduce.rows import EXACT
from smtom.reproduce.tables import label

_PANELS = ("split", "condition", "target", "metric")


def draw(rows: pd.DataFrame, form: str, across: str) -> Figure:
    """Rows as "curves" or "bars" along a key, or as "matrices" of group by target."""
    with styled():
        return {"curves": _curves, "bars": _bars, "matrices": _matrices}[form](rows, across)


def _curves(rows: pd.DataFrame, across: str) -> Figure:
    figure = Figure()
    for axes, panel in _panels(figure, rows, _PANELS, 2, (4.6, 3.0)):
        for method, shade, own in _methods(rows, panel):
            x, value = own[across], own["value"]
            axes.plot(x, value, color=shade, label=method, marker="." if len(own) == 1 else "")
            if own["sd"].notna().any():
                axes.fill_between(x, value - own["sd"], value + own["sd"], color=shade, alpha=0.2)
            if method == own["model"].iloc[0]:
                axes.plot(x, own["published_value"], "D", color=shade, fillstyle="none", ms=5)
        axes.set(xlabel="step" if across == "n" else across, ylabel=panel["metric"].iloc[0])
    return _with_legend(figure, rows)


def _bars(rows: pd.DataFrame, across: str) -> Figure:
    figure, names = Figure(), list(rows[across].unique())
    width = 0.8 / rows["method"].nunique()
    for axes, panel in _panels(figure, rows, _PANELS, 2, (5.2, 3.2)):
        for number, (method, shade, own) in enumerate(_methods(rows, panel)):
            x = own[across].map(names.index).to_numpy(float) - 0.4 + (number + 0.5) * width
            axes.bar(x, own["value"].fillna(0), width, color=shade, label=method)
            axes.vlines(x, own["low"], own["high"], color=GREY, linewidth=1)
            if method == own["model"].iloc[0]:
                axes.plot(x, own["published_value"], "D", color=INK, fillstyle="none", ms=5)
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_ylabel(panel["metric"].iloc[0])
    return _with_legend(figure, rows)


def _matrices(rows: pd.DataFrame, across: str) -> Figure:
    figure, down, along = Figure(), rows["group"].unique(), rows["target"].unique()
    reach = np.nan_to_num(rows["value"].abs().max()) or 1.0
    columns, size = rows[across].nunique(), (2.6 if len(along) <= 8 else 4.2, 2.1)
    for axes, panel in _panels(figure, rows, ("condition", "split", across), columns, size):
        cells = panel.pivot(index="group", columns="target", values="value").loc[down, along]
        image = axes.imshow(cells, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        position: Any = axes.get_subplotspec()
        beside = down if position.is_first_col() else []
        below = along if position.is_last_row() else []
        axes.set_yticks(range(len(beside)), beside, size=7)
        axes.set_xticks(range(len(below)), below, size=7, rotation=90)
        axes.set_title(axes.get_title("left").replace(", ", ",\n", 1), size=8)
    figure.colorbar(image, ax=figure.axes, shrink=0.4)
    return figure


def _panels(
    figure: Figure, rows: pd.DataFrame, keys: Sequence[str], columns: int, size: tuple[float, float]
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Axes for each combination of those keys that vary."""
    keys = [key for key in keys if rows[key].nunique() > 1] or ["split"]
    panels = list(rows.groupby(keys, sort=False))
    if "method" in keys or "reveal" in keys:  # These run along a line of panels.
        panels.sort(key=lambda panel: panel[0][:-1])
    columns = min(columns, len(panels))
    lines = math.ceil(len(panels) / columns)
    figure.set_size_inches(size[0] * columns + 1.5, size[1] * lines + 0.5)
    for number, (values, panel) in enumerate(panels, start=1):
        title = ", ".join(map(label, keys, values))
        yield figure.add_subplot(lines, columns, number, title=title), panel


def _methods(rows: pd.DataFrame, panel: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    others = [method for method in rows["method"].unique() if method != EXACT]
    for method, own in panel.groupby("method", sort=False):
        yield str(method), EXACT_COLOUR if method == EXACT else colour(others.index(method)), own


def _with_legend(figure: Figure, rows: pd.DataFrame) -> Figure:
    if rows["published_value"].notna().any():
        figure.axes[0].plot([], [], "D", color=GREY, fillstyle="none", ms=5, label="published")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure
