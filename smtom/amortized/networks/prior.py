"""A fixed sample of minds from a world's prior, by which networks scale their inputs."""

from weakref import WeakKeyDictionary

import pyro
import torch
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
            _PRIOR_FACTS[world] = model.update_mind(world, facts, None, 0)
    return _PRIOR_FACTS[world]


def prior_minds(world: World) -> tuple[Tensor, Tensor]:
    """The desires [agent, place] and beliefs [agent, thing] of `prior_facts`."""
    facts = prior_facts(world)
    return facts["desire"].expand(PRIOR_AGENTS, -1).float(), facts["belief"].float()
