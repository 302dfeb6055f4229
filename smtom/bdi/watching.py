"""Observers who watch a trip from its start, and so learn nothing from when they look.

Under the `uniform` moment a short prefix is evidence of a short trip, since the observer is taken
to have looked once, at a random node. That is false of `watch`, which sees every node, and of a
question before the first step, which every trip has. Both are answered with the moment `live`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch

from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution, Observer
from smtom.bdi.walks.walk import require_live
from smtom.bdi.world import World

_WATCHED: WeakKeyDictionary[World, World] = WeakKeyDictionary()
_Observer = TypeVar("_Observer", bound=Observer)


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


def before_any_step(trips: Trips, reveals: Sequence[float]) -> np.ndarray:
    """[trip, reveal] whether it is reveal 0 of a finished trip, or a trip that has just begun."""
    begun = np.array([len(path) == 1 for path in trips.paths])[:, None]
    return np.where(trips.goals[:, None] < 0, begun, np.asarray(reveals) == 0)


def as_watched(
    world: World, found: Attribution, paths: Sequence[np.ndarray], seen: np.ndarray
) -> Attribution:
    """An attribution whose goals and intentions are `without_moment`."""
    now = dict(found.now)
    if "intention" in now:
        now["intention"] = without_moment(world, now["intention"], paths, seen)
    goal = without_moment(world, found.goal, paths, seen)
    return replace(found, goal=goal, now=now, log_goal=None)


def without_moment(
    world: World, goal: np.ndarray, paths: Sequence[np.ndarray], seen: np.ndarray
) -> np.ndarray:
    """Goals [trip, cut, place] under a world's moment, as they are in the `watched` world.

    The moment enters only through P(prefix | goal), so each goal is scaled by a ratio of the
    planner's likelihoods. That is exact where routes do not depend on the mind.
    """
    if world.decides_on_the_way:
        require_live(world)
    likelihood, live = world.planner.prefix_log_likelihood, watched(world).moment
    with torch.no_grad():
        ratios = [
            likelihood(path, cuts, live) - likelihood(path, cuts, world.moment)
            for path, cuts in zip(paths, seen, strict=True)
        ]
    ratio = torch.stack(ratios).numpy()
    possible = np.isfinite(ratio)  # What a network gives an impossible goal is left as it is.
    ratio = np.where(possible, ratio, -np.inf)
    scaled = goal * np.exp(ratio - np.nan_to_num(ratio.max(-1, keepdims=True), neginf=0.0))
    share, total = (goal * possible).sum(-1, keepdims=True), scaled.sum(-1, keepdims=True)
    return np.where(possible & (total > 0), scaled * share / np.where(total > 0, total, 1.0), goal)
