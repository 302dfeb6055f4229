"""A trip's sites, drawn or conditioned on what a log shows of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Gaps
from smtom.bdi.walks.policy import PolicyWalk
from smtom.bdi.walks.replanning import ReplanningWalk
from smtom.bdi.walks.route import Route
from smtom.bdi.walks.task import TaskWalk
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World


class ObservedTrip(NamedTuple):
    """What an observer has of a trip.

    Attributes:
        goal: where it ended; None if the path is a prefix.
        prefix_lengths: [cut] those of several prefixes to score at once, along a new first axis.
    """

    path: np.ndarray
    goal: Tensor | None
    prefix_lengths: np.ndarray | None = None
    gaps: Gaps = ()


def walk_of(world: World, facts: Facts, width: int = 0, gaps: Gaps = ()) -> Walk:
    """The distribution of the trips of an agent who decides on its way."""
    if world.places.table is not None:
        walk = TaskWalk(world, facts, width)
        walk.gaps = gaps
        return walk
    return (PolicyWalk if world.policy else ReplanningWalk)(world, facts, width)


def sample_route(name: str, route: Route, observed: ObservedTrip | None) -> Tensor:
    """[..., step] the nodes that a site draws, or those observed."""
    if observed is None:
        return pyro.sample(name, route)
    if observed.goal is None:
        return _observe_prefix(name, partial(route.prefix_log_prob, gaps=observed.gaps), observed)
    if observed.gaps:
        # Otherwise the sum is the same for every mind, and the trip counts for its goal alone.
        if route.world.routes_are_evidence:
            pyro.factor(name, route.sightings_log_prob(observed.path, observed.gaps))
        return torch.tensor(observed.path)
    whole = Route(route.world, route.facts, len(observed.path))
    return pyro.sample(name, whole, obs=torch.tensor(observed.path))


def sample_walk(trip: int, walk: Walk, observed: ObservedTrip | None) -> dict[str, Tensor]:
    """The `route` that a site draws or that is observed, and its `goal` unless it is a prefix."""
    if observed is None:
        value = pyro.sample(f"walk_{trip}", walk)
    elif observed.goal is None:
        return {"route": _observe_prefix(f"walk_{trip}", walk.prefix_log_prob, observed)}
    else:
        value = torch.tensor(np.append(int(observed.goal), observed.path))
        if observed.gaps:
            pyro.factor(f"walk_{trip}", walk.log_prob(value))
        else:
            whole = type(walk)(walk.world, walk.facts, len(observed.path))
            pyro.sample(f"walk_{trip}", whole, obs=value)
    return {
        "goal": pyro.deterministic(f"goal_{trip}", value[..., 0].long(), event_dim=0),
        "route": pyro.deterministic(f"route_{trip}", value[..., 1:], event_dim=1),
    }


def _observe_prefix(
    name: str, log_prob: Callable[[np.ndarray, np.ndarray], Tensor], observed: ObservedTrip
) -> Tensor:
    if observed.prefix_lengths is None:
        pyro.factor(name, log_prob(observed.path, np.array([len(observed.path)]))[0])
    else:
        pyro.factor(name, log_prob(observed.path, observed.prefix_lengths))
    return torch.tensor(observed.path)
