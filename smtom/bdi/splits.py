"""The paper's six splits (its Table 5), or as many of them as a world can have."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options
from smtom.bdi.attrition import check_split
from smtom.bdi.logs import Agent
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.randomness import stream

TEST_SPLITS = ("test", "test_new_agent", "test_bh", "test_new_agent_bh")
HELD_OUT_SPLITS = ("test_bh", "test_new_agent_bh")
SPLITS = ("train", "val", *TEST_SPLITS)
MOST_AGENTS = 20_000

# For each group of agents: its splits with their trips a spell, then its held-out split.
_GROUPS = {
    "agent": ({"train": 17, "val": 4, "test": 4}, "test_bh"),
    "new_agent": ({"test_new_agent": 4}, "test_new_agent_bh"),
}
_HELD_OUT_TRIPS = 16
_PRIOR_SPELLS = 8
_LARGEST_CATALOGUE = 32  # Beyond it, an agent does not meet every belief.
_Made = tuple[list[Agent], int]  # A split's log, and the trips that each agent was to make in it.


def simulate(
    world: World, *, agents: int = 15, seed: int = 0, splits: Iterable[str] = SPLITS
) -> dict[str, list[Agent]]:
    """Labelled logs by split, each of `agents` agents. Held-out splits need held-out beliefs.

    Equally common characters take turns, and each agent meets each of a catalogue's equally common
    beliefs once, in its own order. Anything else is drawn from the prior. It warns of a split in
    which logs ended early, and refuses an empty one.

    Args:
        agents: how many agents there are in each split.
        splits: the names of the splits to make.
    """
    if not 1 <= agents <= MOST_AGENTS:
        raise SmtomError(f"A split has from 1 to {MOST_AGENTS:,} agents, not {agents:,}.")
    wanted, logs = set(splits), dict[str, _Made]()
    if unknown := wanted - set(SPLITS):
        raise SmtomError(f"There is no split {min(unknown)!r}. Choose from {', '.join(SPLITS)}.")
    for group, (cuts, held_out) in _GROUPS.items():
        key = f"{seed} {group}"
        minds = _minds(world, agents, key)
        if wanted & cuts.keys():
            logs |= _cut(world, agents, cuts, minds, group, key)
        if held_out in wanted and world.beliefs.held_out:
            vectors = world.beliefs.vectors(world.beliefs.held_out.values())
            beliefs = _each_once(vectors, agents, _HELD_OUT_TRIPS, f"{key} held out")
            steady = world.replace(beliefs=world.beliefs.replace(switch_rate=0.0, aware_rate=0.0))
            spells = [_HELD_OUT_TRIPS] * len(vectors)
            draws = draw(steady, agents, spells, seed=f"{key} held out", do=minds | beliefs)
            logs[held_out] = draws.log(world, name=group), sum(spells)
    made = {split: logs[split] for split in SPLITS if split in logs and split in wanted}
    for split, (log, planned) in made.items():
        check_split(world, split, log, agents, planned)
    return {split: log for split, (log, _) in made.items()}


def _minds(world: World, agents: int, key: str) -> dict[str, Tensor]:
    """Interventions that give a group of agents the same characters, traits and homes anywhere."""
    fixed = {}
    if _even(world.character_probs) and agents >= len(world.characters):
        fixed["character"] = torch.arange(agents) % len(world.characters)
    return draw(world, agents, [1], seed=f"{key} minds", do=fixed).mind


def _cut(
    world: World, agents: int, cuts: dict[str, int], minds: dict[str, Tensor], name: str, key: str
) -> dict[str, _Made]:
    # A log must hold all that its agents recall, so each split is then simulated by itself.
    if {"earlier", "trail"} & world.reads and len(cuts) > 1:
        return {
            split: _cut(world, agents, {split: length}, minds, name, f"{key} {split}")[split]
            for split, length in cuts.items()
        }
    whole, count, beliefs = sum(cuts.values()), _PRIOR_SPELLS, {}
    if world.spells_can_be_cut:
        initial = world.beliefs.initial()
        listed = isinstance(initial, Options) and 1 < len(initial.values) <= _LARGEST_CATALOGUE
        if listed and _even(initial.probs):
            count = len(initial.values)
            beliefs = _each_once(initial.values, agents, whole, key)
        spells = [whole] * count
        owner = np.tile(np.repeat([*cuts], [*cuts.values()]), count)
    else:
        spells = [length for length, _ in product(cuts.values(), range(count))]
        owner = np.repeat([*cuts], [length * count for length in cuts.values()])
        if world.beliefs.switch_rate:
            spells = [length * count for length in cuts.values()]
    draws = draw(world, agents, spells, seed=key, do=minds | beliefs)
    trips = {split: np.flatnonzero(owner == split) for split in cuts}
    return {split: (draws.log(world, own, name=name), len(own)) for split, own in trips.items()}


def _each_once(vectors: Tensor, agents: int, length: int, key: str) -> dict[str, Tensor]:
    """Interventions that lead each agent through all beliefs, one a spell, in its own order."""
    orders = stream("order", key).random((agents, len(vectors))).argsort(axis=1)
    return {f"belief_{spell * length}": vectors[order] for spell, order in enumerate(orders.T)}


def _even(probs: Tensor) -> bool:
    return bool((probs == probs[0]).all())
