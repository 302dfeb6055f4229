"""A run with the posterior behind it, which answers whatever the run does not trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution, Follower, Observer
from smtom.bdi.watching import watching
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.fallback import with_posterior, with_rows
from smtom.io.logs.watch import Watcher

NETWORK, POSTERIOR = "network", "posterior"  # The values of `answered_by`.


class Amortized(Observer, Protocol):
    """What is needed here of a `Run`, whose `watch` comes back to this module."""

    @property
    def lacks(self) -> tuple[str, ...]: ...

    def require(self, world: World) -> None: ...

    def gives_now(self, asked: bool | None) -> bool: ...

    def many(
        self, agents: Sequence[Trips], seen: Sequence[np.ndarray], *, now: bool = False
    ) -> list[Attribution]: ...

    def follower(self, *, now: bool) -> Follower: ...


@dataclass(frozen=True, eq=False)
class Guarded:
    """An observer that gives a run's answers, and the posterior's for trips that the run doubts.

    A trip that is doubted at one of its reveals is the posterior's at all of them. The extra
    `answered_by` [trip] says whose each is.

    Attributes:
        posterior: None leaves every answer to the network.
    """

    run: Amortized
    posterior: Posterior | None

    @classmethod
    def of(cls, run: Amortized, posterior: Posterior | None, *, uncorrected: bool) -> "Guarded":
        """A run with this posterior, or the default one. If `uncorrected`, with none."""
        if posterior is not None:
            run.require(posterior.world)
        return cls(run, None if uncorrected else posterior or Posterior(run.world))

    @property
    def name(self) -> str:
        """The run's."""
        return self.run.name

    @property
    def world(self) -> World:
        """The run's."""
        return self.run.world

    @property
    def lacks(self) -> tuple[str, ...]:
        """The run's."""
        return self.run.lacks

    @property
    def watching(self) -> "Guarded":
        """The same for someone who watches each trip from its start."""
        return Guarded(watching(self.run), self.posterior and watching(self.posterior))

    def __call__(self, trips: Trips, seen: np.ndarray, *, now: bool = False) -> Attribution:
        return self.many([trips], [seen], now=now)[0]

    def many(
        self, agents: Sequence[Trips], seen: Sequence[np.ndarray], *, now: bool = False
    ) -> list[Attribution]:
        """The attributions of several agents, whom the network may read in one batch."""
        found = self.run.many(agents, seen, now=now)
        return [self._checked(*own) for own in zip(found, agents, seen, strict=True)]

    def watch(
        self, agent: str | int, *, now: bool | None = None, restore: Path | str | None = None
    ) -> Watcher:
        """As `Run.watch`."""
        now = self.run.gives_now(now)
        return Watcher(self.world, agent, partial(_GuardedFollower, self.watching, now), restore)

    def doubted(self, found: Attribution) -> np.ndarray:
        """[trip] whether each of the network's answers is to be replaced."""
        if self.posterior is None or "trusted" not in found.extras:
            return np.zeros(len(found.goal), bool)
        return np.asarray(~found.extras["trusted"].all(1))

    def _checked(self, found: Attribution, trips: Trips, seen: np.ndarray) -> Attribution:
        doubted = self.doubted(found)
        if self.posterior:
            doubted = doubted | trips.has_gaps  # A network reads a gap's guess as if it were seen.
            found = with_posterior(found, self.posterior, trips, seen, doubted)
        return _marked(found, doubted)


class _GuardedFollower:
    """Follows by the network. The posterior catches up only when one of its answers is needed."""

    def __init__(self, guarded: Guarded, now: bool) -> None:
        self._guarded, self._now = guarded, now
        self._network = guarded.run.follower(now=now)
        self._exact: Follower | None = None
        self._begun = 0  # The trips that the posterior has begun. It has ended all but the last.

    def begin(self, trips: Trips) -> None:
        self._network.begin(trips)

    def look(self, trips: Trips) -> Attribution:
        found = self._network.look(trips)
        if (doubted := self._guarded.doubted(found)).any():
            found = with_rows(found, self._caught_up(trips).look(trips), np.flatnonzero(doubted))
        return _marked(found, doubted)

    def end(self, trips: Trips) -> None:
        self._network.end(trips)

    def _caught_up(self, trips: Trips) -> Follower:
        assert self._guarded.posterior is not None
        exact = self._exact = self._exact or self._guarded.posterior.follower(now=self._now)
        try:
            for trip in range(self._begun, len(trips)):
                if trip:
                    exact.end(trips.select(np.arange(trip)))
                exact.begin(trips.until(trip, 1))
        except SmtomError:
            self._exact, self._begun = None, 0
            raise
        self._begun = len(trips)
        return exact


def _marked(found: Attribution, doubted: np.ndarray) -> Attribution:
    answered_by = np.where(doubted, POSTERIOR, NETWORK)
    return replace(found, extras=found.extras | {"answered_by": answered_by})
