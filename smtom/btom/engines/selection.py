"""Which engine answers for a world."""

from weakref import WeakKeyDictionary

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.engines.chain import Chain
from smtom.btom.engines.fast.smc import FastChain
from smtom.btom.engines.general.chain import GeneralChain
from smtom.btom.engines.known import attribute_known
from smtom.btom.engines.scope import fast_gap
from smtom.errors import SmtomError, UnsupportedError, warn

ENGINES: dict[str, type[Chain]] = {"fast": FastChain, "general": GeneralChain}
_OBJECTIONS: WeakKeyDictionary[World, str | None] = WeakKeyDictionary()
_CLOSED_FORMS: WeakKeyDictionary[World, bool] = WeakKeyDictionary()


def choose_engine(world: World, asked: str, trips: Trips | None = None) -> str:
    """The engine that "auto", "fast" or "general" stands for, in a world or for an agent in it."""
    if asked == "general" or (objection := objection_to_fast(world, trips)) is None:
        return "fast" if asked == "auto" else asked
    if asked == "fast":
        raise UnsupportedError(f"{objection} Use --engine general.")
    # It is no slower, or the only one there is.
    if not (world.minds_are_listed or world.task or (trips and trips.is_trace)):
        notice = f"{objection} The general engine answers, which can be slower."
        warn(notice)
    return "general"


def has_closed_form(world: World) -> bool:
    """Whether the minds can be listed, and `known` gives the program's own answers."""
    if world not in _CLOSED_FORMS:
        _CLOSED_FORMS[world] = world.minds_are_listed and _known_agrees(world)
    return _CLOSED_FORMS[world]


def _known_agrees(world: World) -> bool:
    try:
        log = draw(world, 1, (3, 2), seed="closed form").log(world)
    except SmtomError:
        return False
    for trips, _ in log:
        seen = trips.seen([0.3])
        goals = attribute_known(world, trips, seen).goal
        for trip in (chain := GeneralChain(world, trips, particles=10, seed=0)):
            if not np.allclose(chain.during(trip, seen[trip]).means["goal"], goals[trip]):
                return False
    return True


def objection_to_fast(world: World, trips: Trips | None = None) -> str | None:
    """Why the fast engine cannot answer for a world, or for an agent's trips, as a sentence."""
    if world not in _OBJECTIONS:
        _OBJECTIONS[world] = _objection(world, None)
    return _OBJECTIONS[world] or (_objection(world, trips) if trips else None)


def _objection(world: World, trips: Trips | None) -> str | None:
    cause, gap = fast_gap(world, trips)
    if cause:
        return f"The fast engine does not cover {cause}."
    if gap and trips:
        return "The fast engine's log density differs from the program's on this log."
    if gap:
        return f"The fast engine's log density differs from the program's, by up to {gap:.2g}."
    return None
