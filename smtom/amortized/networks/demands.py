"""What a world's declarations ask of a network."""

from weakref import WeakKeyDictionary

import pyro
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.facts import Facts
from smtom.bdi.simulate import on_its_own
from smtom.bdi.situation import draw_situation
from smtom.bdi.world import World
from smtom.randomness import seeded

PRIOR_AGENTS = 4096
_PRIOR_FACTS: WeakKeyDictionary[World, Facts] = WeakKeyDictionary()


def prior_facts(world: World) -> Facts:
    """The facts of some agents before their first trip, always the same ones."""
    if world not in _PRIOR_FACTS:
        with seeded("usual mind"), torch.no_grad(), on_its_own(), pyro.plate("prior", PRIOR_AGENTS):
            facts = model.draw_mind(world) | draw_situation(world, [], opens=True)
            _PRIOR_FACTS[world] = model.think(world, facts, None, 0)
    return _PRIOR_FACTS[world]


def prior_minds(world: World) -> tuple[Tensor, Tensor]:
    """The desires [agent, place] and beliefs [agent, thing] of `prior_facts`."""
    facts = prior_facts(world)
    return facts["desire"].expand(PRIOR_AGENTS, -1).float(), facts["belief"].float()


def acted_on(world: World) -> tuple[str, ...]:
    """The traits, and the character, that bear on a trip other than through desire and belief."""
    roles = ("policy",) if world.policy else ("choice", "planner")
    read = {name for role in roles for name in getattr(world, role).keywords}
    return tuple(name for name in ("character", *world.all_traits) if name in read)


def routes_are_evidence(world: World) -> bool:
    """Whether a route says more of the mind than its start and goal do."""
    return world.decides_on_the_way or world.reads_mind("planner")


def is_continuous(prior: TorchDistribution) -> bool:
    """Whether a distribution's values can be mapped one to one to unconstrained numbers."""
    try:
        torch.distributions.biject_to(prior.support)
    except NotImplementedError:
        return False
    return True


def obstacle_to_rule(world: World) -> str | None:
    """Why the choice rule cannot be applied to a network's estimates; None if it can."""
    if world.policy:
        return "a policy takes the place of the choice rule"
    for name in acted_on(world):
        discrete = name == "character" or not is_continuous(world.all_traits[name])
        if discrete and name in world.choice.keywords:
            return f"the choice rule reads {name!r}, which has no mean to apply it to"
    return None


def beyond_paths(world: World) -> str | None:
    """What a network must be told of a trip besides its path, in words; None if nothing."""
    if world.truth:
        return "a truth"
    if world.policy:
        return "a policy"
    if read := [*world.fields, *({"earlier"} & world.reads), *acted_on(world)]:
        return f"an assumption that reads {read[0]!r}"
    return None
