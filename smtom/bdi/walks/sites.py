"""A trip's sites, drawn or held to what a log shows of it."""

from typing import NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.walks.policy import PolicyWalk
from smtom.bdi.walks.replanning import ReplanningWalk
from smtom.bdi.walks.route import Route
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World


class ObservedTrip(NamedTuple):
    """What an observer has of a trip.

    Attributes:
        goal: where it ended; None if the path is a prefix.
        cuts: [cut] lengths of several prefixes to score at once, along a new first axis.
    """

    path: np.ndarray
    goal: Tensor | None
    cuts: np.ndarray | None = None


def walk_of(world: World, facts: Facts, width: int = 0) -> Walk:
    """The distribution of the trips of an agent who decides on its way."""
    return (PolicyWalk if world.policy else ReplanningWalk)(world, facts, width)


def sample_route(name: str, route: Route, shown: ObservedTrip | None) -> Tensor:
    """[..., step] the nodes that a site draws, or those shown."""
    if shown is None:
        return pyro.sample(name, route)
    if shown.goal is None:
        return _observe_prefix(name, route, shown)
    whole = Route(route.world, route.facts, len(shown.path))
    return pyro.sample(name, whole, obs=torch.tensor(shown.path))


def sample_walk(trip: int, walk: Walk, shown: ObservedTrip | None) -> dict[str, Tensor]:
    """The `route` that a site draws or that is shown, and its `goal` unless it is a prefix."""
    if shown is None:
        value = pyro.sample(f"walk_{trip}", walk)
    elif shown.goal is None:
        return {"route": _observe_prefix(f"walk_{trip}", walk, shown)}
    else:
        whole = type(walk)(walk.world, walk.facts, len(shown.path))
        value = torch.tensor(np.append(int(shown.goal), shown.path))
        pyro.sample(f"walk_{trip}", whole, obs=value)
    return {
        "goal": pyro.deterministic(f"goal_{trip}", value[..., 0].long(), event_dim=0),
        "route": pyro.deterministic(f"route_{trip}", value[..., 1:], event_dim=1),
    }


def _observe_prefix(name: str, trips: Route | Walk, shown: ObservedTrip) -> Tensor:
    if shown.cuts is None:
        pyro.factor(name, trips.prefix_log_prob(shown.path, np.array([len(shown.path)]))[0])
    else:
        pyro.factor(name, trips.prefix_log_prob(shown.path, shown.cuts))
    return torch.tensor(shown.path)
