"""The goals of many trips at once, in a world whose minds can be listed and never change.

That is the world of real people: an agent is of one of a few kinds, and all else that bears on a
goal is read from the log. The likelihood is then a sum over the list, and needs no sampler.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.logit.odds import FeatureTable, Odds, Tastes
from smtom.bdi.assumptions.logit.rule import Logit
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_normalise, log_sum, safe_log
from smtom.bdi.situation import situations_of
from smtom.bdi.traits import listed_values
from smtom.bdi.world import World
from smtom.btom.engines.enumeration import log_density

_BLOCK_TRIPS = 1024
_BLOCK_CELLS = 8_000_000  # Trips times minds times the places that each describes.


class Block(NamedTuple):
    """Some trips, with all that is known of them whatever the parameters.

    Attributes:
        agent: [trip] the position of each one's agent in the log.
        number: [trip] its position among the agent's trips.
        goal: [trip] a place, or -1.
        facts: [trip] its start and situation.
        table: the logit's features, if that is the choice rule.
    """

    agent: Tensor
    number: Tensor
    goal: Tensor
    facts: Facts
    table: FeatureTable | None

    def of_own_goals(self, odds: "Odds | DenseOdds") -> Tensor:
        """[trip, mind] log P(each trip's own goal); anything for one that has not arrived."""
        return odds.log_prob(torch.arange(len(self.goal)), self.goal.clamp(min=0))


class DenseOdds:
    """`Odds` that are given for every place, as logarithms [trip, place, mind]."""

    def __init__(self, log_probs: Tensor) -> None:
        self._log_probs = log_probs

    def dense(self) -> Tensor:
        return self._log_probs

    def log_prob(self, trip: Tensor, place: Tensor) -> Tensor:
        return self._log_probs[trip, place]

    def likeliest(self, weight: Tensor, top: int) -> tuple[Tensor, Tensor]:
        chances = (self._log_probs.exp() * weight[:, None]).sum(-1)
        chances, places = chances.sort(descending=True, stable=True)
        return places[:, :top], chances[:, :top]


class ListedMinds:
    """Every mind of a world in which `minds_are_listed`.

    Attributes:
        facts: [mind] the character and the traits, and the one belief.
        log_prior: [mind].
    """

    def __init__(self, world: World) -> None:
        self.world = world
        values = {"character": torch.arange(len(world.characters))}
        values |= {name: listed_values(prior) for name, prior in world.all_traits.items()}
        picks = np.indices([len(own) for own in values.values()]).reshape(len(values), -1)
        minds = {name: own[pick] for (name, own), pick in zip(values.items(), picks, strict=True)}
        self.log_prior = world.character_probs.log()[minds["character"]]
        for name, prior in world.priors(minds["character"]).items():
            self.log_prior = self.log_prior + log_density(prior, minds[name])
        assert world.listed_beliefs is not None
        self.facts = world.facts({**minds, "belief": world.listed_beliefs.values[0].double()})

    def desire(self, block: Block) -> Tensor:
        """[trip, mind, place], or as few of those axes as it varies along."""
        return self.world.desires.invoke("desire", block.facts.unsqueezed(1) | self.facts)

    def odds(self, block: Block) -> Odds | DenseOdds:
        """The chances that each mind gives the places, on each trip of a block."""
        world, table = self.world, block.table
        if table is None:
            facts = block.facts.unsqueezed(1) | self.facts | {"desire": self.desire(block)}
            steep = world.choice.underflows
            logs = world.log_choose(facts) if steep else safe_log(world.choose(facts))
            return DenseOdds(logs.expand(len(block.goal), len(self.log_prior), -1).mT)
        assert isinstance(world.choice, Logit)
        table = world.choice.with_network(table)
        if world.choice.by_desire:
            desire = self.desire(block).expand(len(block.goal), 1, -1)
            table = table._replace(offset=table.offset + safe_log(desire).flatten())
        odds = Odds(table, self._tastes)
        if not world.places.has_map:
            return odds
        allowed = world.planner.allowed[block.facts["start"]]
        return DenseOdds(log_normalise(odds.dense().mT, allowed[:, None]).mT)

    @cached_property
    def _tastes(self) -> Tastes:
        assert isinstance(self.world.choice, Logit)
        belief = self.facts["belief"][: len(self.world.places)]
        return self.world.choice.tastes(self.facts, belief, len(self.log_prior))


class Choices:
    """A log's goals, for `fit`. What depends on no parameter is computed once.

    A trip that has not arrived counts for nothing.

    Args:
        first: [agent] the first trip that is scored. Those before it only tell of the mind.
    """

    def __init__(
        self, world: World, log: Sequence[Trips], first: Sequence[int] | None = None
    ) -> None:
        self._first = torch.tensor([0] * len(log) if first is None else [*first])
        rows = [np.flatnonzero(trips.goals >= 0) for trips in log]
        if world.mind_count == 1:
            pairs = zip(rows, self._first.tolist(), strict=True)
            rows = [own[own >= least] for own, least in pairs]
        self._blocks = [_for_fitting(world, block) for block in blocks(world, log, rows)]

    def log_likelihood(self, world: World) -> Tensor:
        """[agent] log P(the scored goals | the earlier ones), in a world with other parameters."""
        minds = ListedMinds(world)
        total = earlier = minds.log_prior.expand(len(self._first), -1)
        for block in self._blocks:
            each = block.of_own_goals(minds.odds(block))
            total = total.index_add(0, block.agent, each)
            given = block.number < self._first[block.agent]
            earlier = earlier.index_add(0, block.agent[given], each[given])
        return log_sum(total, 1) - log_sum(earlier, 1).nan_to_num(neginf=0.0)

    def log_goal_probs(self, world: World) -> Tensor:
        """[scored trip, place] log P(goal), with minds weighed by the trips before the first."""
        minds, found = ListedMinds(world), []
        weight = minds.log_prior.expand(len(self._first), -1)
        for block in self._blocks:  # An agent's earlier trips come before its scored ones.
            odds, given = minds.odds(block), block.number < self._first[block.agent]
            each = block.of_own_goals(odds)
            weight = weight.index_add(0, block.agent[given], each[given])
            own = log_normalise(weight, weight > -torch.inf)[block.agent]
            found.append(log_sum(odds.dense() + own[:, None], -1)[~given])
        return torch.cat(found)


def blocks(
    world: World, log: Iterable[Trips], rows: Iterable[np.ndarray] | None = None
) -> Iterator[Block]:
    """The trips of a log in order, or some rows [agent][trip] of it, in blocks of bounded size."""
    rule = _tabulated_rule(world)
    width = 256 if rule and rule.geography.has_zones else len(world.places)
    size = int(np.clip(_BLOCK_CELLS // (width * int(world.mind_count)), 1, _BLOCK_TRIPS))
    chosen, pieces, filled = None if rows is None else iter(rows), [], 0
    for agent, trips in enumerate(log):
        left = np.arange(len(trips)) if chosen is None else next(chosen)
        while len(left):
            own, left = left[: size - filled], left[size - filled :]
            pieces.append((agent, trips, own))
            if (filled := filled + len(own)) == size:
                yield _block(world, pieces)
                pieces, filled = [], 0
    if pieces:
        yield _block(world, pieces)


def _block(world: World, pieces: Sequence[tuple[int, Trips, np.ndarray]]) -> Block:
    facts = situations_of(world, ((trips, rows) for _, trips, rows in pieces))
    rule = _tabulated_rule(world)
    table = None if rule is None else rule.table(facts)[0]
    agent = np.concatenate([np.full(len(rows), agent) for agent, _, rows in pieces])
    number = np.concatenate([rows for _, _, rows in pieces])
    goal = np.concatenate([trips.goals[rows] for _, trips, rows in pieces])
    return Block(torch.tensor(agent), torch.tensor(number), torch.tensor(goal), facts, table)


def _tabulated_rule(world: World) -> Logit | None:
    """The choice rule, if it is a logit whose features are the same for every mind."""
    rule = world.choice
    if not isinstance(rule, Logit) or type(rule).weights is not Logit.weights:
        return None
    return None if rule.by_desire and world.reads_mind("desires") else rule


def _for_fitting(world: World, block: Block) -> Block:
    """A block in half the memory, without the earlier trips if only its features read them."""
    if (table := block.table) is None:
        return block
    table = table._replace(listed=table.listed.float(), zones=table.zones.float())
    kept = block.facts.only(("start", *world.desires.keywords))
    return block._replace(facts=kept, table=table)
