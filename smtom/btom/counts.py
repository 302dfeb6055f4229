"""Observers that only count. On real logs they are the ones to beat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.world import World
from smtom.stats.metrics import log_of

_PARTS_OF_DAY = 6


@dataclass(frozen=True, eq=False)
class Markov:
    """Where the population has gone from the place that a trip starts in: a Markov chain.

    It knows nothing of the agent or the route. An origin's counts have one more trip for each
    place that was reached from it (Witten and Bell's smoothing), shared out as all trips are.
    Starts at no place count as one origin.

    Attributes:
        world: the world whose places are counted.
        others: the trips to count, such as the part of a log that is not held out.
    """

    name: ClassVar[str] = "markov"
    world: World
    others: Sequence[Trips] = ()

    @cached_property
    def _counts(self) -> csr_array:
        """[origin + 1, place] finished trips. The first row is for starts at no place."""
        places, nothing = self.world.places, np.zeros(0, int)
        origins = np.hstack([nothing, *(places.at_node[trips.starts] for trips in self.others)])
        goals = np.hstack([nothing, *(trips.goals for trips in self.others)])
        cells = origins[goals >= 0] + 1, goals[goals >= 0]
        return csr_array((np.ones(len(cells[0])), cells), shape=(len(places) + 1, len(places)))

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        allowed = self.world.planner.allowed.numpy()[trips.starts]
        counts = self._counts[self.world.places.at_node[trips.starts] + 1].toarray() * allowed
        unseen = np.count_nonzero(counts, axis=1).clip(min=1)[:, None]
        shares = _normalised(counts + unseen * _normalised((1 + self._counts.sum(0)) * allowed))
        return Attribution(np.repeat(shares[:, None], seen.shape[1], axis=1))


@dataclass(frozen=True, eq=False)
class OwnCounts:
    """Where the agent has gone from the place that it starts in. It ignores the route.

    Those counts have one more trip, shared out as all of the agent's are. These have one more,
    shared out as the `others`' are. Starts at no place count as one origin.

    Attributes:
        others: trips that are known beforehand, such as the part of a log that is not held out.
    """

    name: ClassVar[str] = "own-counts"
    world: World
    others: Sequence[Trips] = ()

    @cached_property
    def _population(self) -> np.ndarray:
        goals = np.concatenate([[-1], *(trips.goals for trips in self.others)])
        return 1.0 + np.bincount(goals[goals >= 0], minlength=len(self.world.places))

    def _contexts(self, trips: Trips) -> list[np.ndarray]:
        """[trip] keys, each finer than the last. Counts under one are shrunk to the one before."""
        return [np.zeros(len(trips), int), self.world.places.at_node[trips.starts]]

    def prior(self, trips: Trips) -> np.ndarray:
        """[trip, place] P(goal | start, earlier trips)."""
        allowed = self.world.planner.allowed.numpy()[trips.starts]
        visited = np.unique(trips.goals[trips.goals >= 0])
        went = trips.goals[:, None] == visited
        shares = _normalised(self._population * allowed)
        for keys in self._contexts(trips):
            counts = np.zeros(went.shape)
            for key in np.unique(keys):
                counts[keys == key] = went[keys == key].cumsum(axis=0) - went[keys == key]
            shares[:, visited] += counts * allowed[:, visited]
            shares = _normalised(shares)
        return shares

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        return Attribution(np.repeat(self.prior(trips)[:, None], seen.shape[1], axis=1))


@dataclass(frozen=True, eq=False)
class RouteCounts(OwnCounts):
    """`OwnCounts` by time of day too, times a tempered likelihood from counts of edges.

    For each goal, an edge's chance is its share of the trips that left its node: the agent's own
    earlier ones and the `others`', with `prior_trips` more that are shared out as for any goal.

    Attributes:
        power: the power to which the route's likelihood is raised. Steps are far from independent,
            so it is below one.
        prior_trips: the weight, in trips, of the edges' shares over all goals.
    """

    name: ClassVar[str] = "route-counts"
    power: float = 0.4
    prior_trips: float = 3.0

    def _contexts(self, trips: Trips) -> list[np.ndarray]:
        contexts = super()._contexts(trips)
        if "time" in trips.covariates:
            part = np.nan_to_num(trips.covariates["time"]) % 24 * _PARTS_OF_DAY // 24
            contexts.append(contexts[-1] * _PARTS_OF_DAY + part)
        return contexts

    @cached_property
    def _edge_counts(self) -> np.ndarray:
        """[edge + 1, place] the trips of `others`. The last row, for padding, stays empty."""
        counts = np.zeros((len(self.world.streets.lengths) + 1, len(self.world.places)))
        for trips in self.others:
            for trip in np.flatnonzero(trips.goals >= 0).tolist():
                edges = self.world.streets.edges(trips.paths[trip])
                counts[edges[edges >= 0], trips.goals[trip]] += 1
        return counts

    def evidence(self, trips: Trips, seen: np.ndarray) -> np.ndarray:
        """[trip, reveal, place] the log-likelihood of each prefix, before it is tempered."""
        streets, own, found = self.world.streets, dict[int, np.ndarray](), []
        nothing = np.zeros(len(self.world.places))
        for path, goal, cuts in zip(trips.paths, trips.goals, seen, strict=True):
            exits, edges = streets.exits[path[:-1]], streets.edges(path)
            counts = self._edge_counts[exits]
            counts += np.reshape([own.get(e, nothing) for e in exits.flat], counts.shape)
            anyone = _normalised(counts.sum(-1) + (exits >= 0))[..., None]
            counts += self.prior_trips * anyone
            taken = (counts * (exits == edges[:, None])[..., None]).sum(1) / counts.sum(1)
            taken[edges < 0] = 1  # A pause says nothing.
            found.append(np.vstack([nothing, np.log(taken)]).cumsum(axis=0)[cuts - 1])
            if goal >= 0:
                for edge in set(edges[edges >= 0].tolist()):
                    own.setdefault(edge, nothing.copy())[goal] += 1
        return np.stack(found)

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        prior = log_of(self.prior(trips))[:, None]
        return Attribution.of_logits(prior + self.power * self.evidence(trips, seen))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
