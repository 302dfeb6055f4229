"""The terms of a likelihood that need no sampler, in batches of agents."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from smtom.batching import batched
from smtom.bdi.assumptions.options import as_options
from smtom.bdi.assumptions.planners import NO_FACTS
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, safe_log
from smtom.bdi.situation import situation_of, situations_of
from smtom.bdi.world import World
from smtom.btom.engines import Choices, Latents, log_joint, route_log_prob
from smtom.btom.fit.counted import Scored
from smtom.btom.fit.exact import Batch

_BATCH_TRIPS = 400  # Where a batch is scored at once.
_LOOP_TRIPS = 50  # Where it is scored trip by trip, and its graph is far larger.


def route_log_probs(world: World, trips: Trips) -> np.ndarray:
    """[trip] log P(route | start, goal) where that is the same for every mind; otherwise zero."""
    return np.array([route_log_prob(world, trips, trip) for trip in range(len(trips))])


def in_batches(log: Sequence[Scored], size: int = _BATCH_TRIPS) -> Iterator[list[Scored]]:
    """Whole agents, with about so many scored trips in each batch."""
    return batched(log, lambda agent: len(agent.trips) - agent.first, size)


def routes_of(world: World, batch: Sequence[Scored]) -> tuple[list[np.ndarray], np.ndarray, Facts]:
    """[trip] the paths and goals of the scored trips that arrived, and what the planner reads."""
    paths = [agent.trips.paths[trip] for agent in batch for trip in agent.rows]
    goals = np.concatenate([agent.trips.goals[agent.rows] for agent in batch])
    if not (names := world.planner.keywords):
        return paths, goals, NO_FACTS
    pieces = ((agent.trips, agent.rows) for agent in batch if len(agent.rows))
    return paths, goals, situations_of(world, pieces).only(names)


def seen_whole(batch: Sequence[Scored]) -> np.ndarray:
    """The indices, in `routes_of`, of the trips with no gap. The others teach only their goals."""
    return np.flatnonzero(np.concatenate([~agent.trips.has_gaps[agent.rows] for agent in batch]))


def route_batches(world: World, log: Sequence[Scored]) -> list[Batch]:
    """log P(route | start, goal) of each trip, in a world whose routes say no more of the mind."""
    found = []
    for batch in in_batches(log):
        if len(used := seen_whole(batch)):
            owners = [agent.trips for agent in batch for _ in agent.rows]
            paths, goals, facts = routes_of(world, batch)
            own = [paths[row] for row in used], goals[used], facts.take(goals.shape, used)
            score = world.planner.route_scorer(*own)
            found.append(Batch(partial(_of_planner, score), [owners[row] for row in used]))
    return found


def _of_planner(score: Callable[..., Tensor], world: World) -> Tensor:
    return score(world.planner)


def choice_batches(world: World, log: Sequence[Scored]) -> list[Batch]:
    """log P(an agent's goals), in a world whose `minds_are_listed`."""
    found = []
    for batch in in_batches(log):
        owners, first = zip(*batch, strict=True)
        found.append(Batch(Choices(world, owners, first).log_likelihood, owners))
    return found


def agent_batches(log: Sequence[Scored], log_prob: Callable[[World, Trips], Tensor]) -> list[Batch]:
    """The log-probability of each agent's scored trips given the earlier ones."""

    def rows(batch: Sequence[Scored], world: World) -> Tensor:
        found = []
        for trips, first in batch:
            found.append(log_prob(world, trips))
            if first and found[-1] > -torch.inf:
                found[-1] = found[-1] - log_prob(world, trips.select(np.arange(first)))
        return torch.stack(found)

    batches = in_batches(log, _LOOP_TRIPS)
    return [Batch(partial(rows, batch), [trips for trips, _ in batch]) for batch in batches]


def summed_log_prob(minds: Latents, world: World, trips: Trips) -> Tensor:
    """log P(an agent's trips), summed over a list of every mind."""
    return log_sum(log_joint(world, trips, minds), 0)


def given_log_prob(roles: Collection[str], world: World, trips: Trips) -> Tensor:
    """The log-probability of what observers take as given, as far as it bears on some roles."""
    total = torch.zeros((), dtype=torch.float64)
    for role in roles:
        for name, prior in getattr(world, role).covariates().items():
            values = torch.tensor(trips.covariates[name], dtype=torch.float64)
            total = total + prior.log_prob(values[prior.support.check(values)]).sum()
    if "start" in roles and not world.starts_are_evidence:
        total = total + start_log_prob(world, trips)
    if "truth" in roles and world.truth is not None and trips.truth is not None:
        truths = torch.tensor(trips.truth[trips.opens], dtype=torch.float64)
        total = total + world.truth.initial().log_prob(truths[truths.isfinite().all(1)]).sum()
    return total


def has_given_terms(roles: Collection[str], world: World) -> bool:
    """Whether `given_log_prob` has anything to score."""
    if "truth" in roles or ("start" in roles and not world.starts_are_evidence):
        return True
    return any(getattr(world, role).covariates() for role in roles)


def start_log_prob(world: World, trips: Trips) -> Tensor:
    """log P(an agent's starts | where its trips ended), with its home summed out.

    It is for starts that do not read the mind. One after a skipped or unarrived trip is not scored.
    """
    homes = world.start.home()
    total, nodes = safe_log(homes.probs), torch.from_numpy(trips.starts)
    for trip, node in enumerate(nodes):
        ended = None
        if not trips.opens[trip]:
            if trips.skipped_before(trip) or trips.goals[trip - 1] < 0:
                continue
            ended = torch.full_like(homes.values, int(trips.paths[trip - 1][-1]))
        facts = situation_of(world, trips, trip) if world.start.keywords else {}
        start = as_options(world.start.invoke("start", facts, homes.values, ended), 0)
        total = total + start.log_prob(node)
    return log_sum(total, 0)
