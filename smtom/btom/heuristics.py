"""The paper's two observers that need no training. Both may look at later trips."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.observer import Attribution
from smtom.bdi.world import World
from smtom.randomness import stream

CONTEXT = 10  # Trips.
BETAS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5)  # Per metre; the paper's grid.
_OUT_OF_REACH = 1e8  # Metres.


@dataclass(frozen=True)
class VisitFrequency:
    """Ranks places by visits, then by their category's visits. Its numbers are ranks, not odds."""

    name: ClassVar[str] = "visit-frequency"
    world: World
    seed: int = 0

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        visits = _context_visits(self.world, trips, self.seed)
        membership = self.world.places.membership.numpy()
        score = visits + (visits @ membership @ membership.T + 1) / (CONTEXT + 2)
        ranking = score / score.sum(axis=1, keepdims=True)
        return Attribution(np.repeat(ranking[:, None], seen.shape[1], axis=1))


@dataclass(frozen=True)
class Informed:
    """The paper's BToM (Informed): smoothed visit counts times a likelihood for each step.

    Attributes:
        beta: a step's odds fall by exp(−beta) for each metre that it leaves to the goal.
    """

    name: ClassVar[str] = "informed"
    world: World
    beta: float = 0.05
    seed: int = 0

    @cached_property
    def _step_log_probs(self) -> np.ndarray:
        places = _two_way(self.world.places)
        streets = places.streets
        logits = -self.beta * places.distance.clip(max=_OUT_OF_REACH)[streets.targets]
        _, first, source = np.unique(streets.sources, return_index=True, return_inverse=True)
        return logits - np.logaddexp.reduceat(logits, first)[source]

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        streets = _two_way(self.world.places).streets
        walked = []
        for edges, cuts in zip(map(streets.edges, trips.paths), seen, strict=True):
            steps = np.where(edges[:, None] >= 0, self._step_log_probs[edges], 0.0)  # Or a pause.
            walked.append(np.pad(steps.cumsum(0), ((1, 0), (0, 0)))[cuts - 1])
        prior = np.log1p(_context_visits(self.world, trips, self.seed))
        return Attribution.of_logits(prior[:, None] + np.stack(walked))


@lru_cache(1)
def _two_way(places: Places) -> Places:
    old = places.streets
    ids = np.array(old.ids, dtype=object)
    ends = np.append(old.sources, old.targets), np.append(old.targets, old.sources)
    edges = zip(ids[ends[0]], ids[ends[1]], np.tile(old.lengths, 2), strict=True)
    streets = Streets.from_edges(dict(zip(old.ids, old.position, strict=True)), edges, crs=old.crs)
    return replace(places, streets=streets)


def _context_visits(world: World, trips: Trips, seed: int) -> np.ndarray:
    """[trip, place] the goals of ten of the agent's other finished trips, or of all if fewer."""
    finished = np.flatnonzero(trips.goals >= 0)
    visits = np.zeros((len(trips), len(world.places)))
    for trip in range(len(trips)):
        others = stream("context", seed, trips.agent, trip).permutation(finished)
        np.add.at(visits[trip], trips.goals[others[others != trip][:CONTEXT]], 1)
    return visits
