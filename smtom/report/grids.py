"""A state of a task, drawn as its grid."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Circle, Rectangle, RegularPolygon

from smtom.bdi.tasks.grid import Grid
from smtom.bdi.tasks.listing import GaveUp, OutOfReach
from smtom.bdi.tasks.table import TaskTable
from smtom.bdi.tasks.task import Cell
from smtom.errors import SmtomError
from smtom.report.style import FAINT, GREY, INK, colour

Truth = str | Sequence[str] | None
KINDS = ("wall", "terrain", "goal", "thing", "key", "door", "box", "open box", "unknown")
_WALL, _WOOD = "#3e4c59", "#a67c52"
_GROUNDS = ("#d9c3a3", "#b9dcf2", "#c5e3bd", "#eadff2")
_LOCKS = ("#b3261e", "#1f5fbf", "#b8860b", "#2e7d32")


class Mark(NamedTuple):
    """Something on a cell. A key has the colour of its door."""

    cell: Cell
    kind: str
    label: str
    colour: str


def scene(table: TaskTable, state: int, truth: Truth = None) -> tuple[list[Cell], list[Mark]]:
    """The cells that an agent can be on, and what there is in a state.

    Args:
        truth: the true world, or all that may be it. What they do not agree on stays hidden.
    """
    value, first = table.states[state], table.states[table.starts[0]]
    value = first if isinstance(value, GaveUp | OutOfReach) else value
    names = [truth] if isinstance(truth, str) else truth or []
    shown = [table.task.picture(value, table.worlds[name]) for name in names]
    hidden = table.task.picture(value, None)
    drawn = {}
    for cell in dict.fromkeys(cell for picture in (hidden, *shown) for cell in picture):
        versions = {picture.get(cell) for picture in shown}
        if mark := (versions.pop() if len(versions) == 1 else hidden.get(cell)):
            drawn[cell] = mark
    at_first = table.task.picture(first, None)
    floor = sorted({(row, column) for row, column in table.position.tolist()})
    if not isinstance(table.task, Grid):
        kinds = {kind for kind, _ in at_first.values()}
        drawn = ({} if "goal" in kinds else _plain_goals(table)) | drawn
        drawn = ({} if "wall" in kinds else _plain_walls(floor)) | drawn
    if odd := [kind for kind, _ in drawn.values() if kind not in KINDS]:
        raise SmtomError(f"A task's picture has the kind {odd[0]!r}. Use {', '.join(KINDS)}.")

    def shade(kind: str, label: str) -> str:
        if kind in ("goal", "thing"):
            return colour(table.goals.index(label)) if label in table.goals else GREY
        if kind not in ("terrain", "key", "door"):
            return {"wall": _WALL, "unknown": GREY}.get(kind, _WOOD)
        family, shades = (("terrain",), _GROUNDS) if kind == "terrain" else (("door",), _LOCKS)
        labels = sorted({text for own, text in at_first.values() if own in family})
        return shades[(labels.index(label) if label in labels else len(labels)) % len(shades)]

    return floor, [
        Mark(cell, kind, text, shade(kind, text)) for cell, (kind, text) in drawn.items()
    ]


def _plain_walls(floor: list[Cell]) -> dict[Cell, tuple[str, str]]:
    """The cells among a task's positions that no agent comes to, if those lie on a grid."""
    cells = np.array(floor)
    if (cells % 1).any() or np.prod(np.ptp(cells, axis=0) + 1) > 4 * len(floor):
        return {}
    rows, columns = (range(int(own.min()), int(own.max()) + 1) for own in cells.T)
    return dict.fromkeys(sorted(set(product(rows, columns)).difference(floor)), ("wall", ""))


def _plain_goals(table: TaskTable) -> dict[Cell, tuple[str, str]]:
    """The goals of a task that does not draw them, where each is at one position."""
    found = {}
    for goal, name in enumerate(table.goals):
        if len(cells := np.unique(table.position[table.goal == goal], axis=0)) == 1:
            found[cells[0, 0], cells[0, 1]] = "goal", name
    return found


def draw_grid(
    axes: Axes, table: TaskTable, state: int, truth: Truth = None, origin: Sequence[float] = (0, 0)
) -> None:
    """Draw a `scene` without the agent. A cell's middle is at origin + (column, −row)."""
    floor, marks = scene(table, state, truth)

    def middle(cell: Cell) -> tuple[float, float]:
        return origin[0] + cell[1], origin[1] - cell[0]

    def square(cell: Cell, side: float, **style: object) -> Rectangle:
        x, y = middle(cell)
        return Rectangle((x - side / 2, y - side / 2), side, side, **style)  # type: ignore[arg-type]

    cells = {*floor, *(mark.cell for mark in marks)}
    shapes: list = [square(cell, 1, fc="white", ec=FAINT, lw=0.6) for cell in cells]
    span = np.ptp(np.array(list(cells)), axis=0) + 1
    size = float(np.clip(75 / span.max(), 5, 11))
    named = set()
    for cell, kind, label, shade in marks:
        x, y = middle(cell)
        ink = "white"
        if kind in ("wall", "terrain"):
            shapes.append(square(cell, 1, fc=shade, ec=shade if kind == "wall" else FAINT, lw=0.6))
            label, ink = ("" if (kind, label) in named or kind == "wall" else label), INK
            named.add((kind, label))
        elif kind == "goal":
            shapes.append(Circle((x, y), 0.38, fc=shade, ec="none"))
        elif kind == "thing":
            shapes.append(RegularPolygon((x, y), 4, radius=0.4, fc=shade, ec="none"))
        elif kind == "key":
            shapes.append(Circle((x - 0.18, y), 0.13, fc="none", ec=shade, lw=2))
            shapes.append(Rectangle((x - 0.06, y - 0.04), 0.42, 0.08, fc=shade, ec="none"))
            shapes.append(Rectangle((x + 0.24, y - 0.18), 0.08, 0.18, fc=shade, ec="none"))
            label = ""
        elif kind in ("door", "box"):
            shapes.append(square(cell, 0.92 if kind == "door" else 0.66, fc=shade, ec="none"))
        else:
            line = "--" if kind == "unknown" else "-"
            shapes.append(square(cell, 0.66, fc="none", ec=shade, lw=1.4, ls=line))
            ink = shade
        if label:
            fits = len(label) < 3
            style = {"size": size if fits else 0.7 * size, "color": ink if fits else INK}
            axes.text(x, y, label, ha="center", va="center_baseline", zorder=2.5, **style)  # type: ignore[arg-type]
    axes.add_collection(PatchCollection(shapes, match_original=True, zorder=0))
    corners = np.array([middle(cell) for cell in cells])
    (west, south), (east, north) = corners.min(0) - 0.55, corners.max(0) + 0.55
    axes.set(xlim=(west, east), ylim=(south, north), aspect="equal")
    axes.set_axis_off()


def draw_walk(axes: Axes, cells: np.ndarray) -> None:
    """Draw the way through some cells [step, 2], with the agent on the last."""
    points = cells[:, ::-1] * [1, -1]
    heading = np.diff(points, axis=0)
    aside = 0.09 * heading[:, ::-1] * [1, -1]  # Keeping right shows a way that is walked back.
    legs = np.stack([points[:-1] + aside + 0.1 * heading, points[1:] + aside - 0.1 * heading], 1)
    legs = legs[heading.any(1)]
    axes.plot(*legs.reshape(-1, 2).T, color=INK, lw=1.4, alpha=0.7, zorder=2)
    axes.add_patch(Circle(points[0], 0.1, fc="white", ec=INK, zorder=3))
    axes.add_patch(Circle(points[-1], 0.24, fc=INK, ec="white", zorder=4))
