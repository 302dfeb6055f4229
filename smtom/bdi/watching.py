"""Observers who watch a trip from its start, and so learn nothing from when they look.

Under the `uniform` moment a short prefix is evidence of a short trip, since the observer is taken
to have looked once, at a random node. That is false of `watch`, which sees every node, and of
reveal 0, which every trip has. Both are answered with the moment `live`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution, Observer
from smtom.bdi.world import World

_WATCHED: WeakKeyDictionary[World, World] = WeakKeyDictionary()
_Observer = TypeVar("_Observer", bound=Observer)
_Ask = Callable[[Trips, np.ndarray], Attribution]


def watched(world: World) -> World:
    """A world with a moment that says nothing of a trip's length. It may be the world itself."""
    if not world.moment.needs_length:
        return world
    if world not in _WATCHED:
        _WATCHED[world] = world.replace(moment=LiveMoment())
    return _WATCHED[world]


def watching(observer: _Observer) -> _Observer:
    """An observer in its `watched` world. One that uses the moment has a property `watching`."""
    if not observer.world.moment.needs_length:
        return observer
    return getattr(observer, "watching", observer)


def at_reveals(
    ask: _Ask, ask_watching: _Ask, trips: Trips, reveals: Sequence[float]
) -> Attribution:
    """What an observer makes of some reveals, where its `watching` self answers for reveal 0."""
    seen, at_start = trips.seen(reveals), np.asarray(reveals) == 0
    if ask_watching is ask or not at_start.any():
        return ask(trips, seen)
    started = ask_watching(trips, seen)
    if at_start.all():
        return started
    found = ask(trips, seen)

    def joined(values: np.ndarray, first: np.ndarray) -> np.ndarray:
        return np.where(at_start.reshape(-1, *[1] * (values.ndim - 2)), first, values)

    extras = {
        name: joined(values, started.extras[name]) if values.ndim > 1 else values
        for name, values in found.extras.items()
    }
    now = {name: joined(values, started.now[name]) for name, values in found.now.items()}
    goal = joined(found.goal, started.goal)
    return replace(found, goal=goal, extras=extras, now=now, log_goal=None)
