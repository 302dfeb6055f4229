"""Days that hold together: each trip starts where the last one ended, at an hour that people keep.

It is the model's own trip, run for whichever agents still have one to make.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi import model
from smtom.bdi.assumptions.schedules import Schedule
from smtom.bdi.facts import Facts
from smtom.bdi.logs import MOST_TRIPS, MOST_TRIPS_AN_AGENT, Agent, Labels, Trips
from smtom.bdi.simulate import repeatably
from smtom.bdi.situation import FIRST_HOUR, draw_truth, recalled
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import stream

MOST_DAYS = 3660
_BATCH_CELLS = 2_000_000  # Agents times places.
_BATCH_AGENTS = 1000


class Round(NamedTuple):
    """One more trip of some agents.

    Attributes:
        agents: [agent] which.
        facts: [agent] of the trip.
        chances: [agent, place] those that its goal was drawn from; None if it decides on its way.
    """

    agents: np.ndarray
    facts: Facts
    chances: Tensor | None


def simulate_days(world: World, days: int, *, agents: int = 15, seed: int = 0) -> list[Agent]:
    """A log of new agents over some days, from a Monday on.

    Each trip starts where the last one ended. The hours are those of the world's schedule, which
    `fit` counts in a log with times; without one they are daytime hours. The labels hold each
    agent's character and traits.

    Args:
        world: the world to simulate. For people like real ones, give a fitted world.
        days: how many days each agent lives.
        agents: how many agents to make up.
        seed: fixes everything random.
    """
    if world.task is not None:
        raise UnsupportedError("A task's trips begin in its first state, so they make no days.")
    if not (1 <= days <= MOST_DAYS and agents >= 1):
        raise SmtomError(f"Simulate 1 to {MOST_DAYS:,} days, of at least one agent.")
    log: list[Agent] = []
    for batch in batches(world, agents):
        rng = stream("days", seed, batch.start)
        own = schedule_of(world).own_rates(rng.normal(size=(len(batch), 25)))
        first = schedule_of(world).first(FIRST_HOUR, rng.random(len(batch)), own)
        times = trip_times(world, first, np.full(len(batch), FIRST_HOUR + 24 * days), own, rng)
        if np.isfinite(times).sum() / len(batch) * agents > MOST_TRIPS:
            raise SmtomError(f"That would be over {MOST_TRIPS:,} trips. Lower --days or --agents.")
        log += _as_log(world, batch, times, rounds(world, times, ("days", seed, batch.start)))
    if not log:
        raise SmtomError("No simulated agent has a goal. Open more places, or connect them.")
    return log


def batches(world: World, agents: int) -> list[range]:
    """Some agents in groups that are simulated together."""
    size = min(_BATCH_CELLS // len(world.places), _BATCH_AGENTS)
    return [range(agents)[span] for span in spans(agents, size)]


def schedule_of(world: World) -> Schedule:
    """A world's schedule, or daytime hours."""
    return world.schedule or Schedule()


def trip_times(
    world: World,
    first: np.ndarray,
    end: np.ndarray,
    own: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """[agent, trip] the times from a `first` [agent] until an `end` [agent], padded with NaN.

    Args:
        own: [agent, 24] each one's factors in the schedule.
    """
    schedule, times = schedule_of(world), [first]
    while (times[-1] < end).any() and len(times) < MOST_TRIPS_AN_AGENT:
        later = schedule.next(times[-1], rng.exponential(size=len(first)), own)
        times.append(np.maximum(later, times[-1] + 1 / 3600).clip(max=end))
    table = np.column_stack(times)
    return np.where(table < end[:, None], np.floor(table * 3600) / 3600, np.nan)


def rounds(
    world: World,
    times: np.ndarray,
    key: Sequence[str | int],
    *,
    mind: Mapping[str, Tensor] | None = None,
    past: Facts | None = None,
    closed: Sequence[int] = (),
) -> Iterator[Round]:
    """The trips of some agents at times [agent, trip], which are padded with NaN.

    An agent that finds no goal makes no more trips.

    Args:
        key: of the randomness.
        mind: [agent, ...] the character and traits; drawn from the prior if left out.
        past: [agent] the first trip's `start`, and what the agents recall; nothing if left out.
        closed: the places that every agent knows to be closed.
    """
    agents, last = np.arange(len(times)), None
    with repeatably(*key, "minds"), pyro.plate("agents", len(agents)):
        facts = pyro.poutine.condition(model.draw_mind, data=dict(mind or {}))(world)
        facts |= {"home": pyro.sample("home", world.start.home()), "truth": draw_truth(world, 0)}
    known = 0 if past is None or "earlier" not in past else past["earlier"].goal.shape[-1]
    for t in range(times.shape[1]):
        going = np.isfinite(times[agents, t])
        if last is not None and not world.decides_on_the_way:
            going &= last["goal"].numpy() < len(world.places)
        if not going.any():
            return
        kept, shape = np.flatnonzero(going), (len(agents),)
        agents, facts = agents[kept], facts.take(shape, kept)
        with repeatably(*key, t), pyro.plate("agents", len(agents)):
            now = facts | {"time": torch.from_numpy(times[agents, t])}
            now |= {name: pyro.sample(name, p).double() for name, p in world.covariates.items()}
            if last is not None:
                last = last.take(shape, kept)
                now |= recalled(world, last, known + t) | {"start": world.end_of(last)}
            else:
                now |= recalled(world, None, 0) if past is None else past.take(shape, kept)
            now = model.update_mind(world, now, last, t)
            if "start" not in now:
                now = model.draw_start(world, now, None, t)
            now |= {"belief": now["belief"].index_fill(-1, torch.tensor(closed).long(), 0.0)}
            sites = pyro.poutine.trace(model.act).get_trace(world, now, t).nodes
        last, _ = sites["_RETURN"]["value"]
        chances = None if world.decides_on_the_way else sites[f"goal_{t}"]["fn"].probs[..., :-1]
        yield Round(agents, last, chances)


def _as_log(world: World, batch: range, times: np.ndarray, made: Iterator[Round]) -> list[Agent]:
    paths, goals = ([list[np.ndarray]() for _ in batch] for _ in range(2))
    columns = {name: np.full(times.shape, np.nan) for name in world.covariates} | {"time": times}
    minds, truth = [Labels()] * len(batch), None
    for t, (agents, facts, _) in enumerate(made):
        kept = ("route", "goal", "character", "truth", *world.traits, *world.covariates)
        each = {name: facts.for_each(name, len(agents)).numpy() for name in kept}
        if t == 0:
            names, truth = list(world.characters), each["truth"] if world.truth else None
            traits = [{name: np.array(each[name][n]) for name in world.traits} for n in agents]
            minds = [
                Labels(character=names[each["character"][n]], traits=traits[n]) for n in agents
            ]
        for name in world.covariates:
            columns[name][agents, t] = each[name]
        for agent, route, goal in zip(agents, each["route"], each["goal"], strict=True):
            if goal < len(world.places) or world.decides_on_the_way:
                paths[agent].append(route[route >= 0])
                goals[agent].append(goal if goal < len(world.places) else -1)
    log = []
    for row, agent in enumerate(batch):
        if count := len(paths[row]):
            numbers = np.arange(count)
            trips = Trips(
                agent=f"agent_{agent}",
                paths=paths[row],
                goals=np.array(goals[row]),
                opens=numbers == 0,
                numbers=numbers,
                lines=agent * MOST_TRIPS_AN_AGENT + numbers,
                covariates={name: values[row, :count] for name, values in columns.items()},
                truth=None if truth is None else np.tile(truth[row], (count, 1)),
                numbered_by=world.places.fingerprint,
            )
            log.append(Agent(trips, minds[row]))
    return log
