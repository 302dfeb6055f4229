"""The posterior of a world whose minds can be listed and never change. It is Bayes' rule."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, safe_log
from smtom.bdi.observer import Attribution
from smtom.bdi.traits import summary
from smtom.bdi.world import World
from smtom.btom.engines.choices import Block, ListedMinds, blocks
from smtom.btom.engines.evidence import no_mind, trip_evidence
from smtom.btom.engines.minds import Means


class Forecast(NamedTuple):
    """What is expected of some trips before they begin, given each agent's earlier ones.

    Attributes:
        agent: [trip] the position of each one's agent in the log.
        number: [trip] its position among the agent's trips.
        places: [trip, rank] the likeliest goals.
        chances: [trip, rank] theirs.
        log_prob: [trip] that of the goal that it had; NaN if it has not arrived.
        traits: [trip, ...] the expected value of each.
        traits_after: [trip, ...] the same, given that trip too.
    """

    agent: np.ndarray
    number: np.ndarray
    places: np.ndarray
    chances: np.ndarray
    log_prob: np.ndarray
    traits: Means
    traits_after: Means


def attribute_known(
    world: World, trips: Trips, seen: np.ndarray, *, now: bool = False, hindsight: bool = False
) -> Attribution:
    """What the general engine gives for such a world, for all of an agent's trips at once."""
    minds = ListedMinds(world)
    running, goals, before, during, desires = _Running(minds), [], [], [], []
    for block in blocks(world, [trips]):
        choice = minds.odds(block).dense()  # [trip, place, mind]
        weight, _ = running.around(block, choice[torch.arange(len(choice)), block.goal], [trips])
        each = [trip_evidence(world, trips, n, seen[n]) for n in block.number.tolist()]
        evidence = torch.from_numpy(np.stack(each))  # [trip, reveal, place]
        joint = choice + safe_log(weight)[:, None]
        goal = (log_sum(joint, -1)[:, None] + evidence).softmax(-1)
        if (impossible := goal.isnan().flatten(1).any(1)).any():
            raise no_mind(world, trips, int(block.number[impossible][0]))
        goals.append(goal)
        before.append(weight)
        desires.append(minds.desire(block))
        if now:
            during.append(goal @ joint.softmax(-1).nan_to_num())  # [trip, reveal, mind]
    sizes, chances = [len(weight) for weight in before], torch.cat(goals).numpy()

    def means(weight: Tensor) -> Means:
        return _means(minds, desires, weight.split(sizes))

    traits = means(torch.cat(before))
    errors: Means = {f"{name}_error": np.zeros(len(trips)) for name in traits}
    errors["goal_error"] = np.zeros(seen.shape)
    present, later = {}, {}
    if now:
        present = means(torch.cat(during))
        errors |= {f"{name}_now_error": np.zeros(seen.shape) for name in present}
        present["intention"], errors["intention_error"] = chances, np.zeros(seen.shape)
    if hindsight:
        later = means(running.after.expand(len(trips), -1))
        errors |= {f"{name}_hindsight_error": np.zeros(len(trips)) for name in later}
    closed, desire = traits.pop("closed"), traits.pop("desire")
    return Attribution(chances, closed, desire, errors, traits, present, later)


def forecasts(world: World, log: Iterable[Trips], top: int) -> Iterator[Forecast]:
    """The likeliest goals of a log's trips, in its order.

    Under a logit without a map, the cost of a trip does not grow with the number of places.
    """
    log, minds = list(log), ListedMinds(world)
    running = _Running(minds)
    for block in blocks(world, log):
        odds = minds.odds(block)
        each = block.of_own_goals(odds)
        weight, after = running.around(block, each, log)
        log_prob = log_sum(each + safe_log(weight), 1).where(block.goal >= 0, torch.nan)
        parts = block.agent, block.number, *odds.likeliest(weight, top), log_prob
        agent, number, places, chances, log_probs = (part.numpy() for part in parts)
        traits = _traits(minds, weight), _traits(minds, after)
        yield Forecast(agent, number, places, chances, log_probs, *traits)


def last_goals(world: World, variants: Sequence[Trips]) -> np.ndarray:
    """[variant, place] P(goal) of the last trips of some logs that differ in nothing else."""
    minds, last = ListedMinds(world), len(variants[0]) - 1
    weight = _after(minds, variants[0], last)
    ends = blocks(world, variants, [np.array([last])] * len(variants))
    return torch.cat([minds.odds(block).dense().exp() @ weight for block in ends]).numpy()


def listed_draws(world: World, log: Iterable[Trips], count: int) -> dict[str, Tensor]:
    """[agent, draw] characters and traits, given all of each agent's trips."""
    minds = ListedMinds(world)
    weights = torch.stack([_after(minds, trips, len(trips)) for trips in log])
    drawn = torch.multinomial(weights, count, replacement=True)
    return {name: minds.facts[name][drawn] for name in ("character", *world.all_traits)}


def _after(minds: ListedMinds, trips: Trips, count: int) -> Tensor:
    """[mind] the weights once so many of an agent's trips are seen."""
    running = _Running(minds)
    rows = np.arange(count if minds.world.mind_count > 1 else 0)  # One mind has nothing to learn.
    for block in blocks(minds.world, [trips], [rows]):
        each = block.of_own_goals(minds.odds(block))
        running.around(block, each, [trips])
    return running.after


class _Running:
    """The weights of the minds, from block to block of a log."""

    def __init__(self, minds: ListedMinds) -> None:
        self._minds, self._agent, self._logs = minds, -1, minds.log_prior

    @property
    def after(self) -> Tensor:
        """[mind] given all of the last agent's trips so far."""
        return self._logs.softmax(0)

    def around(self, block: Block, of_goals: Tensor, log: Sequence[Trips]) -> tuple[Tensor, Tensor]:
        """[trip, mind] before each trip and after it, from log P(its goal) [trip, mind]."""
        world, likelihood = self._minds.world, of_goals.clone()
        if len(unfinished := (block.goal < 0).nonzero()[:, 0]):
            odds, places = self._minds.odds(block), torch.arange(len(world.places))
            for row in unfinished:
                trips, trip = log[int(block.agent[row])], int(block.number[row])
                shown = trip_evidence(world, trips, trip, np.array([len(trips.paths[trip])]))
                likelihood[row] = log_sum(odds.log_prob(row, places) + torch.tensor(shown).T, 0)
        weights, first = [], 0
        for agent, own in groupby(block.agent.tolist()):
            count = len([*own])
            logs = self._logs if agent == self._agent else self._minds.log_prior
            logs = torch.cat([logs[None], likelihood[first : first + count]]).cumsum(0)
            if (impossible := ~(logs[1:] > -torch.inf).any(1)).any():
                trip = int(block.number[first + impossible.int().argmax()])
                raise no_mind(world, log[agent], trip)
            weights.append(logs.softmax(1))
            self._agent, self._logs, first = agent, logs[-1], first + count
        return torch.cat([own[:-1] for own in weights]), torch.cat([own[1:] for own in weights])


def _traits(minds: ListedMinds, weight: Tensor) -> Means:
    """[..., ...] each trait's expected summary, for weights [..., mind]."""
    values = {n: summary(prior, minds.facts[n]) for n, prior in minds.world.traits.items()}
    return {name: torch.tensordot(weight, own, 1).numpy() for name, own in values.items()}


def _means(minds: ListedMinds, desires: list[Tensor], weights: Iterable[Tensor]) -> Means:
    """The expected mind, from each block's desires and its weights [trip, ..., mind]."""
    weights = list(weights)
    whole = torch.cat(weights)

    def everywhere(value: Tensor) -> np.ndarray:  # A view, since there may be very many places.
        return value.expand(*whole.shape[:-1], -1).numpy()

    def expected(desire: Tensor, weight: Tensor) -> Tensor:
        desire = desire.expand(len(weight), weight.shape[-1], -1)
        return torch.einsum("t...m,tmp->t...p", weight, desire)

    if desires[0].dim() == 1:
        desire = everywhere(desires[0])
    else:
        desire = torch.cat([*map(expected, desires, weights)]).numpy()
    closed = everywhere(1 - minds.facts["belief"])
    return {"closed": closed, "desire": desire, **_traits(minds, whole)}
