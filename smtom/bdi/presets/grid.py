"""Small worlds, drawn as text."""

import math
from collections.abc import Mapping
from typing import Any

import shapely

from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.assumptions.sight import LineOfSight
from smtom.bdi.assumptions.starts import NodeStart
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.neutral import neutral_world
from smtom.bdi.presets.tasks import task_world
from smtom.bdi.tasks.beliefs import TrueWorld
from smtom.bdi.tasks.grid import START, Grid, grid_rows
from smtom.bdi.tasks.rational import Rational
from smtom.bdi.world import World
from smtom.errors import SmtomError

_Cell = tuple[int, int]


def grid_world(
    text: str,
    *,
    categories: Mapping[str, str] | None = None,
    sight: float | None = math.inf,
    metres: float = 1.0,
    policy: Rational | None = None,
    beliefs: Beliefs | None = None,
    truth: TrueWorld | None = None,
    **task: Any,
) -> World:
    """A world on a grid. A cell is (row, column), from (0, 0) at the top left.

    With a policy, a start marked `@`, or any setting of `Grid`, it is the world of that task, in
    which agents plan. Otherwise it is a small town with neutral priors, whose nodes are the cells.

    Args:
        text: a line for each row. `.` is floor, `#` a wall, and a letter a place of that name. In
            a town, a digit is a door: a barrier of that name, which shuts all its cells. Spaces are
            ignored.
        categories: in a town, a dictionary with a category for each letter; "place" where left out.
        sight: how many cells far agents see, unless a wall is in the way. With None, those in a
            town never find out.
        metres: in a town, the length of a cell's side.
        policy: in a task, how agents choose their actions; `Rational()` if left out.
        beliefs: in a task, what agents may first believe about its possible worlds, as
            `ListedBeliefs` or `SimplexBeliefs`.
        truth: in a task, how often each possible world is the true one, as a `TrueWorld`.
        task: the settings of `Grid`: `moves`, `stay`, `terrain`, `things`, `keys`, `boxes`,
            `worlds` and `goals`.
    """
    if not metres >= 0.1 or not (sight is None or sight >= 0):
        raise SmtomError("A cell needs at least 0.1 metres, and a sight cannot be negative.")
    if not (task or policy or beliefs or truth or START in text):
        return _town(text, categories, sight, metres)
    if categories or metres != 1 or sight is None:
        raise SmtomError("`categories`, `metres` and sight=None are for a town, and not a task.")
    if unknown := task.keys() - Grid.model_fields.keys():
        raise SmtomError(
            f"A grid has no setting {min(unknown)!r}. It has {', '.join(Grid.model_fields)}. Those "
            "of the agent go in policy=Rational(...)."
        )
    grid = Grid(rows=grid_rows(text), sight=None if sight == math.inf else sight, **task)
    return task_world(grid, policy, beliefs=beliefs, truth=truth)


def _town(
    text: str, categories: Mapping[str, str] | None, sight: float | None, metres: float
) -> World:
    cells = _cells(text)
    floor = {cell: mark for cell, mark in cells.items() if mark != "#"}
    at = {(row, column): (column * metres, -row * metres) for row, column in cells}
    steps = [(u, v) for u in floor for v in [(u[0] + 1, u[1]), (u[0], u[1] + 1)] if v in floor]
    if not steps:
        raise SmtomError("The grid has no two cells of floor side by side. Draw floor with dots.")
    edges = [(str(u), str(v), metres) for step in steps for u, v in (step, step[::-1])]
    streets = Streets.from_edges({str(cell): at[cell] for cell in floor}, edges, crs="metres")

    marked = sorted((mark, cell) for cell, mark in floor.items() if mark.isalpha())
    letters, categories = [mark for mark, _ in marked], categories or {}
    if unknown := sorted(categories.keys() - set(letters)):
        raise SmtomError(f"{unknown[0]!r} has a category, but is no letter of the grid.")
    nodes = [streets.index[str(cell)] for _, cell in marked]
    places = Places.on_nodes(streets, letters, [categories.get(m, "place") for m in letters], nodes)
    doors = {
        door: [step for step in steps if door in (floor[step[0]], floor[step[1]])]
        for door in sorted(set(filter(str.isdigit, floor.values())))
    }
    world = neutral_world(places.with_barriers(doors))
    if doors:  # Nobody starts inside a door that may be shut.
        shut = {str(cell) for cell, mark in floor.items() if mark.isdigit()}
        rows = zip(streets.ids, places.distance.tolist(), strict=True)
        usable = (name for name, row in rows if any(0 < distance < math.inf for distance in row))
        starts = {name: 1.0 for name in usable if name not in shut}
        world = world.replace(start=NodeStart(weights=starts))
    if sight is None:
        return world
    walls = _outlines([at[cell] for cell in cells if cell not in floor], metres)
    farthest = min(sight, math.hypot(*max(cells)) + 1) * metres
    return world.replace(sight=LineOfSight(metres=farthest, obstacles=walls))


def _cells(text: str) -> dict[_Cell, str]:
    rows = grid_rows(text)
    for number, row in enumerate(rows):
        if odd := [mark for mark in row if not (mark in ".#" or mark.isalpha() or mark.isdigit())]:
            raise SmtomError(
                f"Row {number} of the grid has {odd[0]!r}. Use . for floor, # for a wall, a letter "
                "for a place and a digit for a door."
            )
    return {(r, c): mark for r, row in enumerate(rows) for c, mark in enumerate(row)}


def _outlines(middles: list[tuple[float, float]], side: float) -> list[list[tuple[float, float]]]:
    """The points round each block of square cells."""
    half = side / 2
    squares = [shapely.box(x - half, y - half, x + half, y + half) for x, y in middles]
    blocks = shapely.get_parts(shapely.union_all(squares).simplify(0))
    return [list(ring.coords) for ring in shapely.get_rings(blocks)]
