"""What a path says whatever the mind, in a world whose planner reads nothing of it.

Both engines also take from here their errors for a trip that they cannot explain.
"""

import numpy as np
from scipy.special import softmax

from smtom.bdi.assumptions.planners import NO_FACTS
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.errors import ImpossibleTripError, UnsupportedError

MOST_BELIEFS = 512  # That are possible before any one trip.


def route_log_prob(world: World, trips: Trips, trip: int) -> float:
    """log P(route | start, goal) of a trip seen whole; zero if that depends on the mind."""
    if trips.goals[trip] < 0 or world.routes_are_evidence or trips.gaps_of(trip):
        return 0.0
    return float(
        world.planner.log_prob(trips.paths[trip], int(trips.goals[trip]), _read(world, trips, trip))
    )


def trip_evidence(world: World, trips: Trips, trip: int, seen: np.ndarray) -> np.ndarray:
    """[cut, place] log P(the prefix of seen [cut] nodes | its start, goal)."""
    path, read = trips.paths[trip], _read(world, trips, trip)
    evidence = world.planner.seen_log_likelihood(
        path, trips.gaps_of(trip), seen, world.moment, read
    ).numpy()
    evidence = np.where(world.planner.allowed.numpy()[path[0]], evidence, -np.inf)
    if np.isneginf(evidence).all(-1).any():
        raise _no_route(world, trips, trip)
    return evidence


def prefix_evidence(world: World, trips: Trips, seen: np.ndarray) -> np.ndarray:
    """[trip, reveal, place] `trip_evidence` for seen [trip, reveal]."""
    return np.stack([trip_evidence(world, trips, trip, cuts) for trip, cuts in enumerate(seen)])


def bayes_rule(choice: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """[..., trip, reveal, place] goals for choice [..., trip, place]; NaN if none fits."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return softmax(np.log(choice)[..., None, :] + evidence, axis=-1)


def no_mind(world: World, trips: Trips, trip: int) -> ImpossibleTripError:
    """The error for a trip that no mind in the sample would make."""
    if route_log_prob(world, trips, trip) == -np.inf:
        return _no_route(world, trips, trip)
    mend = "Allow a belief under which all of the spell's goals are open"
    if world.decides_on_the_way:
        mend = "Check its `really_closed` and the sight, allow more beliefs"
    if world.task is not None:
        mend = "An agent with one goal stops when it gets there, and only then. Check `arrived`"
        mend += " and the spell's truth, or allow more goals"
    if world.starts_are_evidence:
        mend = "Check that its start is one that the world allows, allow more beliefs"
    if world.traits or world.starts_are_evidence or world.listed_beliefs is None:
        mend += ", or raise --particles"
    return ImpossibleTripError(
        f"{trips.where(trip)}: no mind in this world makes this trip after the earlier ones. "
        f"{mend}."
    )


def require_few_beliefs(world: World, trips: Trips, trip: int, count: int) -> None:
    """Refuse more possible beliefs before a trip than can be summed over."""
    if count > MOST_BELIEFS:
        raise UnsupportedError(
            f"{trips.where(trip)}: the beliefs {world.beliefs.kind!r} allow more than "
            f"{MOST_BELIEFS} vectors here, too many to sum over. List fewer, or make their "
            "changes certain."
        )


def _read(world: World, trips: Trips, trip: int) -> Facts:
    """What the planner reads of a trip's situation."""
    names = world.planner.keywords
    return situation_of(world, trips, trip).only(names) if names else NO_FACTS


def _no_route(world: World, trips: Trips, trip: int) -> ImpossibleTripError:
    return ImpossibleTripError(
        f"{trips.where(trip)}: the planner {world.planner.kind!r} cannot produce this path."
    )
