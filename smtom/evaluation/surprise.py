"""How unexpected each trip is, given its agent's earlier ones."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from smtom.bdi.logs import Log, Trips
from smtom.btom.engines import route_log_prob
from smtom.btom.posterior import Posterior, chains_of
from smtom.workers import SERIAL, Workers


def surprises(posterior: Posterior, log: Log, workers: Workers = SERIAL) -> dict[str, np.ndarray]:
    """[trip] `goal_surprise` and, on a map, `route_surprise`, in nats.

    They are −log P(goal | start, earlier trips) and −log P(route | goal, start, earlier trips).
    Both are NaN for a trip that has not arrived, and for one whose goal is found by simulating
    continuations, if none of those ended there. A route with gaps was not seen, so its own is NaN.
    """
    world, posterior = posterior.world, posterior.watching
    each = workers.map(partial(_log_probs, posterior), ((trips,) for trips, _ in log))
    goal, route = 0.0 - np.concatenate(list(each), axis=1)
    return {"goal_surprise": goal} | ({"route_surprise": route} if world.places.has_map else {})


def _log_probs(posterior: Posterior, trips: Trips) -> np.ndarray:
    """[2, trip] those of each goal, and of each route given its goal."""
    world, found = posterior.world, np.full((2, len(trips)), np.nan)
    chance = posterior(trips, np.ones((len(trips), 1), int)).goal[:, 0]
    chance = chance[np.arange(len(trips)), trips.goals]
    known = np.flatnonzero((trips.goals >= 0) & (chance > 0))
    found[0, known] = np.log(chance[known])
    if world.routes_are_evidence:
        found[1] = _whole_trips(posterior, trips) - found[0]
    elif world.places.has_map:
        found[1, known] = [route_log_prob(world, trips, trip) for trip in known.tolist()]
    found[1, trips.has_gaps] = np.nan
    return found


def _whole_trips(posterior: Posterior, trips: Trips) -> np.ndarray:
    """[trip] log P(goal, route | start, earlier trips), as a mean over the chains."""
    world, first, wholes, starts = posterior.world, np.array([1]), [], []
    for chain in chains_of(posterior, trips):
        if world.starts_are_evidence:
            seen = [chain.during(trip, first).log_evidence[0] for trip in chain]
            starts.append(np.array(seen) - world.moment.log_probability(first, first))
        else:
            starts.append(np.zeros(len([*chain])))
        wholes.append(chain.log_evidence)
    return logsumexp(wholes, axis=0) - logsumexp(starts, axis=0)
