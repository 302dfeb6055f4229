"""What a page's maps stand on: streets or a task's grid, and the places, on a plane of integers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from smtom.bdi.tasks.table import TaskTable, table_of
from smtom.bdi.world import World
from smtom.report.grids import Mark, scene
from smtom.report.maps import street_ends, thing_positions
from smtom.report.style import EXACT

_SIDE = 4000  # The places and trips fill a square of this many whole units.
_Plane = Callable[[np.ndarray], np.ndarray]


def ground(world: World, walked: np.ndarray, edited: Sequence[str] = ()) -> dict[str, Any]:
    """The streets, places and barriers, and the walked nodes. What stands nowhere is at None."""
    places, plane = world.places, _plane(world, walked)
    xy = plane(world.streets.metres)
    things = [
        {"name": name, "at": at, "edited": name in edited}
        for name, at in zip(places.things, _points(plane(thing_positions(world))), strict=True)
    ]
    edges = [xy[pairs].tolist() for pairs in places.barriers.values()]
    edges += [[]] * len(places.possible_worlds)
    return {
        "side": _SIDE,
        "streets": "" if places.table else _streets(xy[street_ends(world.streets)]),
        "grid": places.table and _grid(world, table_of(places), plane),
        "nodes": dict(zip(walked.tolist(), _points(xy[walked]), strict=True)),
        "places": things[: len(places)],
        "barriers": [t | {"edges": e} for t, e in zip(things[len(places) :], edges, strict=True)],
        "elsewhere": places.elsewhere,
    }


def can_map(world: World) -> bool:
    """Whether any of a world's places stands anywhere."""
    return not np.isnan(thing_positions(world)).all()


def atlas(world: World, layers: Mapping[str, pd.Series]) -> dict[str, Any]:
    """What a `Section` needs to show one of several named sets of shares, by place, on a map."""
    index = {name: number for number, name in enumerate(world.places.ids)}
    return ground(world, np.zeros(0, int)) | {
        "colour": EXACT,
        "layers": [
            {"name": name, "shares": {index[place]: round(1000 * v) for place, v in own.items()}}
            for name, own in layers.items()
        ],
    }


class Scenes:
    """The pictures of a task's states, each listed once, as the numbers of their marks."""

    def __init__(self, table: TaskTable) -> None:
        self._table = table
        self._numbers: dict[tuple[int, str | None], int] = {}
        self.marks: dict[Mark, int] = {}
        self.pictures: dict[tuple[int, ...], int] = {}

    def number(self, state: int, truth: str | None) -> int:
        """That of the picture of a state, with the true world if it is known."""
        if (state, truth) not in self._numbers:
            _, marks = scene(self._table, state, truth)
            picture = tuple(self.marks.setdefault(mark, len(self.marks)) for mark in marks)
            self._numbers[state, truth] = self.pictures.setdefault(picture, len(self.pictures))
        return self._numbers[state, truth]

    def plain(self) -> dict[str, list]:
        """Those that have been asked for."""
        marks = [mark._asdict() | {"cell": [*map(float, mark.cell)]} for mark in self.marks]
        return {"marks": marks, "pictures": list(self.pictures)}


def _grid(world: World, table: TaskTable, plane: _Plane) -> dict[str, Any]:
    """The cells [row, column], where the middle of (0, 0) is, and how long a cell's side is."""
    floor, marks = scene(table, int(table.starts[0]))
    origin, far = plane(world.streets.to_metres(np.array([[0.0, 0.0], [1000.0, 0.0]])))
    cells = np.array(sorted({*floor, *(mark.cell for mark in marks)}), float)
    return {"cells": cells.tolist(), "origin": origin.tolist(), "step": (far - origin)[0] / 1000}


def _plane(world: World, nodes: np.ndarray) -> _Plane:
    """Metres [..., 2] to rounded numbers, in which the places and these nodes fill a square."""
    held = world.streets.metres[np.concatenate([world.places.nodes[world.places.listed], nodes])]
    held = held[~np.isnan(held[:, 0])] if can_map(world) else np.zeros((1, 2))
    middle, span = (held.min(axis=0) + held.max(axis=0)) / 2, np.ptp(held, axis=0).max()
    return lambda metres: np.rint((metres - middle) * [1, -1] * _SIDE / (span or 1))


def _points(xy: np.ndarray) -> list[list[int] | None]:
    return [None if np.isnan(x) else [int(x), int(y)] for x, y in xy.tolist()]


def _streets(ends: np.ndarray) -> str:
    """An SVG path along those of the streets [street, end, 2] that may come into view."""
    ends = ends[((ends.max(axis=1) >= -_SIDE) & (ends.min(axis=1) <= _SIDE)).all(axis=1)]
    return "".join(f"M{x} {y}l{u - x} {v - y}" for (x, y), (u, v) in ends.astype(int).tolist())
