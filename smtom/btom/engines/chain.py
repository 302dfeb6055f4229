"""What both engines are: a filter over one agent's trips."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.conditioned import require_summable
from smtom.bdi.logs import Trips
from smtom.bdi.simulate import repeatably
from smtom.bdi.world import World
from smtom.btom.engines.evidence import trip_evidence
from smtom.btom.engines.minds import Means, MindEdit, Minds, PrefixPosterior, condition_on_prefix
from smtom.randomness import stream


class MindDraws(NamedTuple):
    """Equally weighted draws given all of an agent's trips."""

    sites: dict[str, Tensor]  # [draw, ...] the character and all traits, the preferences included
    desire: Tensor  # [draw, place], or [draw, trip, place] where it varies
    belief: Tensor  # [draw, trip, thing] before looking


class Latents(NamedTuple):
    """Values [draw, ...] of the program's sites, by name."""

    mind: dict[str, Tensor]  # Those that an agent draws once.
    sampled: dict[str, Tensor]  # Those of its trips that have too many values to sum over.


class Chain(ABC):
    """One run of an engine. Iterating it stops before each trip, with the earlier ones observed.

    To follow an agent as it goes, set `trips` to the log so far before each call.

    Attributes:
        log_evidence: for each observed trip, log P(it | the earlier ones), without its given start
            and without `route_log_prob`.
        exact: whether nothing in it is random, so that a second chain would add nothing.
        sampled: whether its minds are random draws, rather than all that there are.
        factorises: whether the mind is known to bear on a trip through the choice rule's weights
            alone, so that without sight P(goal, prefix) is the mean choice × `prefix_evidence`.
        prefixes: what `prefix_evidence` has computed. The chains of one agent may share it.
    """

    exact = factorises = False
    sampled = True

    def __init__(
        self, world: World, trips: Trips, *, particles: int, seed: int | str, chain: int = 0
    ) -> None:
        require_summable(world, trips)
        self.world, self.trips, self.particles = world, trips, particles
        self.key = seed, trips.agent, chain
        self.log_evidence: list[float] = []
        self.prefixes: dict[tuple[bytes, ...], np.ndarray] = {}

    def __iter__(self) -> Iterator[int]:
        for trip in range(len(self.trips)):
            self.enter(trip)
            yield trip
            self.observe(trip)

    @abstractmethod
    def enter(self, trip: int) -> None:
        """Go on to a trip, of which only the situation is used."""

    @abstractmethod
    def observe(self, trip: int) -> None:
        """Take in the present trip, whole if it has arrived and otherwise as a prefix."""

    @abstractmethod
    def minds(self) -> Minds:
        """The minds before the present trip."""

    @abstractmethod
    def draws(self) -> MindDraws:
        """Draws of the whole mind, once all trips have been observed."""

    @abstractmethod
    def latents(self) -> Latents:
        """Equally weighted draws as `log_joint` takes them, once all trips have been observed."""

    @abstractmethod
    def hindsight(self) -> Means:
        """[trip, ...] the means before each trip, once all have been observed."""

    def during(
        self, trip: int, seen: np.ndarray, *, now: bool = False, edit: MindEdit | None = None
    ) -> PrefixPosterior:
        """What seen [cut] nodes of the present trip imply."""
        with self.randomness(trip):
            return condition_on_prefix(
                self.world,
                self.minds(),
                self.trips,
                trip,
                seen,
                rollouts=self.particles,
                key=self.key,
                now=now,
                edit=edit,
                sampled=self.sampled,
            )

    def before(self) -> Means:
        """The means before the present trip, with their standard errors."""
        return self.minds().means(self.world, errors=self.sampled)

    def prefix_evidence(self, trip: int, seen: np.ndarray) -> np.ndarray:
        """[cut, place] `trip_evidence`, computed once for each path and seen [cut]."""
        gaps = np.array(self.trips.gaps_of(trip)).tobytes()
        key = self.trips.paths[trip].tobytes(), seen.tobytes(), gaps
        if key not in self.prefixes:
            self.prefixes[key] = trip_evidence(self.world, self.trips, trip, seen)
        return self.prefixes[key]

    @contextmanager
    def randomness(self, stage: int | str) -> Iterator[np.random.Generator]:
        """A block whose random numbers depend on nothing but this chain and a stage."""
        with repeatably(*self.key, stage):
            yield stream(*self.key, stage)


def accept(log_ratio: Tensor) -> Tensor:
    """[...] whether Metropolis-Hastings accepts each proposal, for its log ratio [...]."""
    return torch.rand(log_ratio.shape, dtype=torch.float64).log() < log_ratio
