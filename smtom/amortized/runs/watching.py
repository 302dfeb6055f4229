"""A run that was trained under the moment `uniform`, for someone who watches from the start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution, Follower
from smtom.bdi.watching import without_moment
from smtom.bdi.world import World


@dataclass(frozen=True, eq=False)
class WatchingRun:
    """An observer that takes what the moment said of each goal out of a run's answers."""

    run: Any  # A `Run`, whose module imports this one.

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

    def __call__(self, trips: Trips, seen: np.ndarray, *, now: bool = False) -> Attribution:
        return self.many([trips], [seen], now=now)[0]

    def many(
        self, agents: Sequence[Trips], seen: Sequence[np.ndarray], *, now: bool = False
    ) -> list[Attribution]:
        """As `Run.many`."""
        each = zip(self.run.many(agents, seen, now=now), agents, seen, strict=True)
        return [_corrected(self.run.world, one, trips.paths, cuts) for one, trips, cuts in each]

    def follower(self, *, now: bool) -> Follower:
        """As `Run.follower`."""
        return _Follower(self.run.world, self.run.follower(now=now))


@dataclass(frozen=True)
class _Follower:
    world: World
    network: Follower

    def begin(self, trips: Trips) -> None:
        self.network.begin(trips)

    def look(self, trips: Trips) -> Attribution:
        seen = np.array([[len(trips.paths[-1])]])
        return _corrected(self.world, self.network.look(trips), trips.paths[-1:], seen)

    def end(self, trips: Trips) -> None:
        self.network.end(trips)


def _corrected(
    world: World, found: Attribution, paths: Sequence[np.ndarray], seen: np.ndarray
) -> Attribution:
    now = dict(found.now)
    if "intention" in now:
        now["intention"] = without_moment(world, now["intention"], paths, seen)
    goal = without_moment(world, found.goal, paths, seen)
    return replace(found, goal=goal, now=now, log_goal=None)
