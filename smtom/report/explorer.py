"""The interactive part of a page: pick a trip, slide the reveal, and watch the answers move."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from smtom.bdi.logs import Log, Trips
from smtom.bdi.observer import Observer
from smtom.bdi.tasks.table import table_of
from smtom.bdi.world import World
from smtom.errors import UnsupportedError
from smtom.evaluation.attributions import attribute, truth
from smtom.report.ground import Scenes, ground
from smtom.report.maps import really_closed, thing_order, true_world

SLIDER = tuple(step / 20 for step in range(21))  # The reveals of a trip that is shown in full.
SHARES = ("goal", "intention", "closed", "closed_now", "desire", "desire_now")
VISITS = (
    "Each visit is predicted from its time and from the agent's earlier visits. The black dot is "
    "where the agent was, and the dotted line leads to where it went, which is the goal. A "
    "circle's area is the probability that the agent goes there next."
)
_CLEAR = 0.25  # The least clarity of a change of mind that is marked.
_MOST_ENTRIES = 12  # Of a trait that is written out.


class Side(NamedTuple):
    """One set of answers that a map can show. A pale one is the "before" of another."""

    name: str
    colour: str
    pale: bool = False


@dataclass(frozen=True, eq=False)
class MappedTrip:
    """A trip, and the answers about it.

    Attributes:
        trips: its agent's.
        index: its position among them.
        answers: for each side, the trip's part of each of `SHARES` and each trait that it has.
            NaN is no answer.
        mind: the same, from its labels.
        name: what the menu calls it.
        ranked: [reveal, rank] the places that `goal` is for, if it has only the likeliest.
    """

    trips: Trips
    index: int
    reveals: list[float]
    answers: list[dict[str, np.ndarray]]
    mind: dict[str, np.ndarray]
    name: str
    note: str = ""
    ranked: np.ndarray | None = None

    @property
    def path(self) -> np.ndarray:
        """[step] nodes."""
        return self.trips.paths[self.index]


class Listing(NamedTuple):
    """An entry of the first menu. If its trips are one agent's, unbroken, it has a timeline."""

    name: str
    trips: Sequence[MappedTrip]
    timeline: bool = True


def introduction(world: World) -> str:
    """How to read the map."""
    text = "The solid line is the prefix, and the dotted line the rest of the route. "
    if not world.decides_on_the_way:
        text += "A circle's area is the probability that the place is the goal. "
    else:
        text += "A circle's area is the probability that the place is the intention, or the goal. "
        text += "A ★ in the menus marks a clear change of mind. "
    return f"{text}Move the reveal to show the observer more.\n\n{closures_text(world)}"


def closures_text(world: World) -> str:
    """How the map shows what is really closed, and what the agent has seen."""
    if world.places.possible_worlds:
        return (
            "The grid is as it is at the prefix's end, in the true world if the log gives that. "
            "The agent's belief is over the possible worlds."
        )
    sentences = []
    if world.truth is not None:
        sentences.append("A red cross is a place that is really closed.")
    if world.places.barriers:
        sentences.append("A thick line is a barrier, which is red if it is really shut.")
    if world.sight is not None:
        sentences.append(
            "A green ring marks what the agent has seen so far in this spell, and so knows. A "
            "closure that it has not seen is pale."
        )
    return " ".join(sentences)


def along_trips(observer: Observer, log: Log, reveals: Sequence[float] = SLIDER) -> xr.Dataset:
    """An observer's answers at some reveals, with the mind at each if agents can change it."""
    if observer.world.sight is not None or observer.world.task is not None:
        with suppress(UnsupportedError):  # The page then shows this observer's goals alone.
            return attribute(observer, log, reveals, now=True)
    return attribute(observer, log, reveals)


def mapped_trips(
    world: World, log: Log, answers: Sequence[xr.Dataset], rows: Iterable[int] | None = None
) -> list[MappedTrip]:
    """Trips of a log, with each side's answers.

    Args:
        answers: attributions with a `reveal` axis, all for the same trips in the same order.
        rows: which of those trips; all if left out.
    """
    known, where = truth(world, log), by_key(log)
    in_log = {key: row for row, key in enumerate(where)}
    keys, reveals = trip_keys(answers[0]), answers[0].reveal.values.tolist()
    names = *SHARES, *world.traits
    sides = [{name: _values(side, name) for name in names if name in side} for side in answers]
    labels = {name: known[name].values for name in ("closed", "desire", *world.traits)}
    return [
        MappedTrip(
            *where[keys[row]],
            reveals,
            [{name: values[row] for name, values in side.items()} for side in sides],
            {name: values[in_log[keys[row]]] for name, values in labels.items()},
            f"trip {keys[row][1]}",
        )
        for row in (range(len(keys)) if rows is None else rows)
    ]


def _values(side: xr.Dataset, name: str) -> np.ndarray:
    """A field, with zero for what the world cannot close. The page shows that as "ruled out"."""
    return (side[name].fillna(0) if name.startswith("closed") else side[name]).values


def learned_notes(found: xr.Dataset) -> list[str]:
    """For each trip of `infer`'s result, a warning if the observer has learned from it."""
    marks = found["learned"].values if "learned" in found.coords else [False] * found.sizes["trip"]
    return ["The observer has learned from this one." if mark else "" for mark in marks]


def trip_keys(dataset: xr.Dataset) -> list[tuple[str | int, int]]:
    """The agent and the number of each trip of a result."""
    return [*zip(dataset.agent.values.tolist(), dataset.number.values.tolist(), strict=True)]


def by_key(log: Log) -> dict[tuple[str | int, int], tuple[Trips, int]]:
    """For each of the `trip_keys` of a log, the agent's trips and the position among them."""
    return {
        (trips.agent, number): (trips, index)
        for trips, _ in log
        for index, number in enumerate(trips.numbers.tolist())
    }


def true_goals(log: Log, found: xr.Dataset) -> np.ndarray:
    """[trip] the goal of each trip of a result, or -1."""
    where = by_key(log)
    return np.array([trips.goals[index] for trips, index in (where[k] for k in trip_keys(found))])


def by_agent(trips: Iterable[MappedTrip]) -> dict[str | int, list[MappedTrip]]:
    """Each agent's trips, in its own order."""
    found: dict[str | int, list[MappedTrip]] = {}
    for trip in trips:
        found.setdefault(trip.trips.agent, []).append(trip)
    return {agent: sorted(own, key=lambda trip: trip.index) for agent, own in found.items()}


def change_of_mind(trip: MappedTrip) -> tuple[float, int]:
    """How clearly a sighting turns the agent, from 0 to 1, and the last reveal before it does.

    The observer's intention must move at the same step as its belief: away from a place that is
    found closed, towards one that is found open, or anywhere when a barrier is seen.
    """
    answer = trip.answers[0]
    if not ("intention" in answer and "closed_now" in answer and len(trip.reveals) > 1):
        return 0.0, 0
    turn, news = (np.diff(np.nan_to_num(answer[n]), axis=0) for n in ("intention", "closed_now"))
    places = turn.shape[1]
    by_place = (-turn * news[:, :places]).max(axis=1)
    by_barrier = turn.clip(min=0).sum(axis=1) * np.abs(news[:, places:]).max(axis=1, initial=0)
    clarity = np.maximum(by_place, by_barrier)
    return float(clarity.max()), int(clarity.argmax())


def opening(listings: Sequence[Listing], reveal: float = 0.5) -> dict[str, float]:
    """Where a page opens: just before the clearest change of mind, if there is a clear one.

    Otherwise it opens at this reveal, on a long trip of the first listing that is in doubt halfway.
    """
    changes = {
        (number, index): change_of_mind(trip)
        for number, listing in enumerate(listings)
        for index, trip in enumerate(listing.trips)
    }
    number, index = max(changes, key=changes.__getitem__)
    clarity, slot = changes[number, index]
    if clarity >= _CLEAR:
        before = listings[number].trips[index].reveals[slot]
        return {"listing": number, "trip": index, "reveal": before}

    def doubt(trip: MappedTrip) -> float:
        halfway = np.nan_to_num(trip.answers[0]["goal"][(len(trip.reveals) - 1) // 2])
        return float(np.sort(halfway)[-2:].min()) * len(trip.path)

    return {"trip": int(np.argmax([*map(doubt, listings[0].trips)])), "reveal": reveal}


def explorer(
    world: World,
    sides: Sequence[Side],
    listings: Sequence[Listing],
    *,
    first: Mapping[str, float] | None = None,
    edited: Sequence[str] = (),
) -> dict[str, Any]:
    """What a `Section` needs to show trips on two maps, with bars, timelines and numbers.

    Args:
        sides: the first two are shown at first.
        first: the `listing`, `trip` and `reveal` to open on, as from `opening`.
        edited: the things to mark.
    """
    walked = np.unique(np.concatenate([t.path for listing in listings for t in listing.trips]))
    scenes = Scenes(table_of(world.places)) if world.places.table else None
    return ground(world, walked, edited) | {
        "visits": not world.places.has_map,
        "worlds": bool(world.places.possible_worlds),
        "ruledOut": np.flatnonzero(~_believable(world)).tolist(),
        "rowOrder": thing_order(world).tolist(),
        "sides": [side._asdict() for side in sides],
        "listings": [
            listing._asdict() | {"trips": [_plain(world, trip, scenes) for trip in listing.trips]}
            for listing in listings
        ],
        "first": {"trip": 0, "reveal": 0.5, "aim": "intention", **(first or {})},
        "scenes": scenes and scenes.plain(),
    }


def _believable(world: World) -> np.ndarray:
    """[thing] whether a belief about each is shown. In a task, only those about possible worlds."""
    if world.places.possible_worlds:
        return np.arange(len(world.places.things)) >= len(world.places)
    return world.closable


def _plain(world: World, trip: MappedTrip, scenes: Scenes | None) -> dict[str, Any]:
    trips, index = trip.trips, trip.index
    plain = {
        "name": trip.name,
        "note": trip.note,
        "path": trip.path.tolist(),
        "goal": int(trips.goals[index]),
        "opens": bool(trips.opens[index]),
        "reveals": trip.reveals,
        "seen": trips.select(np.array([index])).seen(trip.reveals)[0].tolist(),
        "answers": [_plain_fields(world, side) for side in trip.answers],
        "mind": _plain_fields(world, trip.mind),
    }
    if trip.ranked is not None:
        plain["ranked"] = trip.ranked.tolist()
    if scenes:
        plain["scenes"] = [scenes.number(n, true_world(world, trips, index)) for n in trip.path]
    if trips.truth is not None and not np.isnan(trips.truth[index]).any():
        plain["shut"] = really_closed(trips, index)
    if world.sight is not None:
        plain["sighted"] = _sighted(world, trips, index).tolist()
    clarity, slot = change_of_mind(trip)
    if clarity >= _CLEAR:
        plain["turn"] = slot
    return plain


def _sighted(world: World, trips: Trips, index: int) -> np.ndarray:
    """[thing] the nodes of a trip after which it is seen; 0 if earlier in the spell, or -1."""
    visible = world.visible[trips.paths[index]]
    sighted = np.where(visible.any(axis=0), visible.argmax(axis=0) + 1, -1)
    for path in trips.paths[index - trips.spell_positions[index] : index]:
        sighted[world.visible[path].any(axis=0)] = 0
    return sighted


def _plain_fields(world: World, fields: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Shares in thousandths, which keep the page small, and traits as text. NaN is left out.

    A belief about possible worlds is turned round, to say how likely the agent finds each.
    """
    plain: dict[str, Any] = {}
    for name, values in fields.items():
        if np.isnan(values).any():
            continue
        if name.startswith("closed") and world.places.possible_worlds:
            values = np.where(np.arange(values.shape[-1]) < len(world.places), 0, 1 - values)
        if name in SHARES:
            plain[name] = np.rint(1000 * values).astype(int).tolist()
        else:
            entries = [f"{value:.3g}" for value in np.ravel(values)[:_MOST_ENTRIES]]
            more = ["…"] if np.size(values) > _MOST_ENTRIES else []
            plain.setdefault("traits", {})[name] = ", ".join([*entries, *more])
    return plain
