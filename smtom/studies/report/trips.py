"""The interactive map: pick a trip, slide the reveal, and watch goal distributions move."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.studies.report.maps import street_ends
from smtom.studies.report.page import Section

MOST_TRIPS = 200
_SIDE = 2000  # The longer side of the drawing, whose coordinates are whole numbers.
_MARGIN = 0.09
_TEXT = (
    "Pick a trip and slide the reveal. The solid line is the prefix, and the dotted line is the "
    "rest of the route. A circle's area is the probability that the place is the goal."
)


def trip_map(
    world: World,
    log: Log,
    goals: Mapping[str, np.ndarray],
    reveals: Sequence[float],
    *,
    title: str = "Trips on the map",
    text: str = _TEXT,
    notes: Sequence[str] | None = None,
    shown: Sequence[int] | None = None,
) -> Section:
    """A section with two maps side by side, each of which shows one of some goal distributions.

    Args:
        goals: by name, [trip, reveal, place] over all of the log's agents in order. The first two
            are shown at first. A row of NaN is shown as no answer.
        reveals: what the reveal axis stands for.
        notes: [trip] a line of text to show with each.
        shown: which trips are offered, in what order; at most the first 200 are.
    """
    trips = [(own, trip) for own, _ in log for trip in range(len(own))]
    shape = len(trips), len(reveals), len(world.places)
    if not goals or any(np.shape(goal) != shape for goal in goals.values()):
        raise ValueError(f"Give at least one goal distribution, each of shape {shape}.")
    rows = [*(range(len(trips)) if shown is None else shown)]
    if len(rows) > MOST_TRIPS:
        rows, text = rows[:MOST_TRIPS], f"{text} These are {MOST_TRIPS} of {len(rows):,} trips."
    picked = [trips[row] for row in rows]
    xy, size = _plane(world, np.concatenate([own.paths[trip] for own, trip in picked]))
    seen = np.vstack([own.seen(reveals) for own, _ in log])
    data: dict[str, Any] = {
        "size": size.tolist(),
        "streets": _streets(xy[street_ends(world.streets)], size),
        "places": [*zip(world.places.ids, xy[world.places.nodes].tolist(), strict=True)],
        "reveals": [*map(float, reveals)],
        "names": list(goals),
        "trips": [
            {
                "name": f"agent {own.agent}, trip {own.numbers[trip]}",
                "note": "" if notes is None else notes[row],
                "path": xy[own.paths[trip]].tolist(),
                "goal": int(own.goals[trip]),
                "seen": seen[row].tolist(),
                "thousandths": [_thousandths(np.asarray(goal)[row]) for goal in goals.values()],
            }
            for row, (own, trip) in zip(rows, picked, strict=True)
        ],
    }
    return Section(title, text, trips=data)


def _plane(world: World, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions [node, 2] in a drawing that holds the places and these nodes, and its size."""
    at = world.streets.metres * [1, -1]
    held = at[np.concatenate([world.places.nodes, nodes])]
    span = max(np.ptp(held, axis=0).max(), 1.0)
    size = np.maximum(np.ptp(held, axis=0), span / 2) + 2 * _MARGIN * span
    corner = (held.min(axis=0) + held.max(axis=0) - size) / 2
    scale = _SIDE / size.max()
    return np.rint((at - corner) * scale).astype(int), np.rint(size * scale).astype(int)


def _streets(ends: np.ndarray, size: np.ndarray) -> str:
    """An SVG path along those of the streets [street, end, 2] that may cross the drawing."""
    ends = ends[((ends.max(axis=1) >= -size / 4) & (ends.min(axis=1) <= 1.25 * size)).all(axis=1)]
    return "".join(f"M{x} {y}l{u - x} {v - y}" for (x, y), (u, v) in ends.tolist())


def _thousandths(goal: np.ndarray) -> list[list[int] | None]:
    return [None if np.isnan(p).any() else np.rint(1000 * p).astype(int).tolist() for p in goal]
