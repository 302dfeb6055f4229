"""The places that each of some trips describes one by one, and all that is known of them.

Arrays run over *entries*, each a trip and a place, or over *memories*, each a trip and one of its
agent's earlier trips. Where a world has zones, a trip lists only the places that its agent knows,
those near its start, and those that others go to from there.
"""

from functools import cached_property

import numpy as np
from torch import Tensor

from smtom.bdi.assumptions.logit.crowd import ORIGINS, Crowd
from smtom.bdi.assumptions.logit.geography import Geography
from smtom.bdi.facts import Earlier
from smtom.bdi.maps.places import Places

_USUAL_GAP = 5.0  # Hours between trips, which also stand for a gap that is unknown.
_LONG_AGO = 2000.0  # Hours.
_NEAR = 200.0  # Metres, over which the likeness of two starts falls by e.


class Menu:
    """The entries and memories of some trips.

    Args:
        start, earlier, time: the facts of those names, whose leading axes broadcast.

    Attributes:
        shape: those axes. Trips are numbered along them.
        trip: [entry] in rising order.
        place: [entry] rising within each trip.
        age: [memory] how many trips ago it was, from 1.
    """

    def __init__(
        self,
        places: Places,
        geography: Geography,
        crowd: Crowd,
        start: Tensor,
        earlier: Earlier,
        time: Tensor | None,
    ) -> None:
        self.places, self._geography, self._crowd = places, geography, crowd
        now = start.long().numpy(), np.array(np.nan) if time is None else time.numpy()
        self.shape = np.broadcast_shapes(*(part.shape for part in now), earlier.goal.shape[:-1])
        self.start, self.time = (np.broadcast_to(part, self.shape).ravel() for part in now)
        whole = (np.broadcast_to(part.numpy(), (*self.shape, part.shape[-1])) for part in earlier)
        starts, goals, times = (part.reshape(len(self.start), -1) for part in whole)
        self._last_time = times[:, -1]
        self._owner, column = np.nonzero(goals >= 0)
        self.age = goals.shape[1] - column
        self._start, self._goal = starts[self._owner, column], goals[self._owner, column]
        self._time = times[self._owner, column]
        self._time_before = np.where(column > 0, times[self._owner, column - 1], np.nan)
        self._keys = self._listed()
        self.trip, self.place = np.divmod(self._keys, len(places))

    def _listed(self) -> np.ndarray:
        """[entry] trip · places + place."""
        trips, count = np.arange(len(self.start)), len(self.places)
        if not self._geography.has_zones:
            return np.arange(len(trips) * count)
        nearest = self._geography.nearest(self.start)
        pairs = [
            (self._owner, self._goal),
            (self._owner, self._origin),
            (trips, self.places.at_node[self.start]),
            (trips, np.full_like(trips, self.places.elsewhere)),
            (trips.repeat(nearest.shape[1]), nearest.ravel()),
            *((trip, place) for trip, place, _ in self._leaving.values()),
        ]
        return np.unique(np.concatenate([(t * count + place)[place >= 0] for t, place in pairs]))

    def entry_of(self, trip: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The entries of trips and places, which broadcast; -1 for a place that is not listed."""
        keys = trip * len(self.places) + place
        found = self._keys.searchsorted(keys)
        return np.where((np.append(self._keys, -1)[found] == keys) & (place >= 0), found, -1)

    # Sums over memories and counts, for each entry.

    def went(self, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """[entry] the sum of weights [memory] over the earlier trips that ended at the place."""
        return self._tally(self._went, weight)

    def left(self, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """[entry] the same over those that began there."""
        return self._tally(self._left, weight)

    def total(self, weight: np.ndarray) -> np.ndarray:
        """[trip] the sum of weights [memory] over all of its earlier trips."""
        return np.bincount(self._owner, weight, len(self.start))

    def crowd(self, origin: str) -> np.ndarray:
        """[entry] the agents who went to the place from the start's own place, or its square."""
        trip, place, agents = self._leaving[origin]
        return self._tally(self.entry_of(trip, place), agents)

    def _tally(self, entry: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
        weights = np.broadcast_to(weight, entry.shape).astype(float)
        return np.bincount(entry + 1, weights, len(self._keys) + 1)[1:]

    @cached_property
    def _origin(self) -> np.ndarray:
        return self.places.at_node[self._start]

    @cached_property
    def _went(self) -> np.ndarray:
        return self.entry_of(self._owner, self._goal)

    @cached_property
    def _left(self) -> np.ndarray:
        return self.entry_of(self._owner, self._origin)

    @cached_property
    def _leaving(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return {origin: self._crowd.leaving(self.start, origin) for origin in ORIGINS}

    # How much each memory is like the present trip, from 0 to 1.

    @cached_property
    def recency(self) -> np.ndarray:
        """A weight that falls slowly with age."""
        return 1 / np.sqrt(self.age)

    @cached_property
    def hours_ago(self) -> np.ndarray:
        """The hours since it."""
        return (self.time[self._owner] - self._time).clip(min=0)

    @cached_property
    def same_start(self) -> np.ndarray:
        """Whether it began where this one does. On a map, how near it began."""
        here = self.start[self._owner]
        if not self.places.has_map:
            return self._start == here
        points = self._geography.points
        return np.exp(-np.linalg.norm(points[self._start] - points[here], axis=1) / _NEAR)

    @cached_property
    def off_hour(self) -> np.ndarray:
        """1 − cos(the angle between the two times on a 24-hour dial)."""
        return 1 - np.cos(((self.time[self._owner] - self._time) * (np.pi / 12)).astype(np.float32))

    @cached_property
    def same_part_of_day(self) -> np.ndarray:
        """A likeness of the times of day, which falls by e in under three hours."""
        return np.exp(-4 * self.off_hour)

    @cached_property
    def same_weekday(self) -> np.ndarray:
        """Whether it was a whole number of weeks ago."""
        return (self.days_ago % 7 == 0) & (self.days_ago > 0)

    @cached_property
    def repeated_that_day(self) -> np.ndarray:
        """Whether the agent had been to its goal earlier on its day."""
        order = self._went.argsort(kind="stable")
        same = (np.diff(self._went[order]) == 0) & (np.diff(self.days_ago[order]) == 0)
        repeated = np.zeros(len(order), bool)
        repeated[order[1:]] = same
        return repeated

    @cached_property
    def days_ago(self) -> np.ndarray:
        """The midnights since it."""
        return (np.floor(self.time / 24)[self._owner] - np.floor(self._time / 24)).astype(int)

    @cached_property
    def same_part_of_week(self) -> np.ndarray:
        """Whether both are at a weekend, or neither is."""
        return _at_weekend(self.time)[self._owner] == _at_weekend(self._time)

    @cached_property
    def same_gap(self) -> np.ndarray:
        """How alike the times since the trip before are."""
        return np.exp(-((_log_gap(self._time - self._time_before) - self.gap[self._owner]) ** 2))

    # What holds for each trip.

    @cached_property
    def gap(self) -> np.ndarray:
        """[trip] the log time since the last trip."""
        return _log_gap(self.time - self._last_time)

    @cached_property
    def hurry(self) -> np.ndarray:
        """[trip] 1 just after the last trip. It falls by e in an hour."""
        return np.exp(-_USUAL_GAP * np.exp(self.gap))

    @cached_property
    def experience(self) -> np.ndarray:
        """[trip] the number of memories."""
        return np.bincount(self._owner, minlength=len(self.start))

    @cached_property
    def novelty(self) -> np.ndarray:
        """[trip] the log odds that an earlier trip was the only one to its place."""
        once = np.bincount(self.trip, self.visits == 1, len(self.start))
        return np.log((once + 1) / (self.experience - once + 1))

    @cached_property
    def accessibility(self) -> np.ndarray:
        """[trip] the log mean of 1 / distance from the start, with places weighted by popularity.

        A plain logit has people explore in proportion to this, and real ones do not.
        """
        weight = np.bincount(self._geography.zone, 1 + self._crowd.anywhere)
        return np.log(np.exp(-self.zone_distance) @ weight / weight.sum())

    @cached_property
    def centre(self) -> np.ndarray:
        """[trip, axis] the mean position of its start and of the earlier ones."""
        points = self._geography.points[np.append(self._start, self.start)]
        known = np.isfinite(points[:, 0])
        owner = np.append(self._owner, np.arange(len(self.start)))[known]
        sums = [np.bincount(owner, axis, len(self.start)) for axis in points[known].T]
        counts = np.bincount(owner, minlength=len(self.start))
        return np.column_stack(sums) / np.where(counts > 0, counts, np.nan)[:, None]

    # What holds for each entry.

    @cached_property
    def visits(self) -> np.ndarray:
        """[entry] the earlier trips to the place."""
        return self.went()

    @cached_property
    def visited(self) -> np.ndarray:
        """[entry] whether there was any."""
        return self.visits > 0

    @cached_property
    def visited_today(self) -> np.ndarray:
        """[entry] whether there was one since midnight."""
        return self.went(self.days_ago == 0) > 0

    @cached_property
    def hours_since(self) -> np.ndarray:
        """[entry] the hours since the latest of them, up to 2,000."""
        hours = np.full(len(self.trip), _LONG_AGO)
        np.minimum.at(hours, self._went, self.hours_ago)
        return hours

    @cached_property
    def is_elsewhere(self) -> np.ndarray:
        """[entry] whether the place is `elsewhere`."""
        return self.place == self.places.elsewhere

    @cached_property
    def is_here(self) -> np.ndarray:
        """[entry] whether the trip starts at the place."""
        return self.places.at_node[self.start][self.trip] == self.place

    @cached_property
    def distance(self) -> np.ndarray:
        """[entry] the log distance from the start. Staying has none, and counts as typical."""
        return self._geography.from_node(self.start[self.trip], self.place) * ~self.is_here

    @cached_property
    def from_centre(self) -> np.ndarray:
        """[entry] the log distance from the agent's centre."""
        return self._geography.from_point(self.centre[self.trip], self.place)

    @cached_property
    def popularity(self) -> np.ndarray:
        """[entry] the log of 1 + the agents who went to the place, over its mean for all places.

        So the odds of returning stay the same when more agents are counted.
        """
        return np.log1p(self._crowd.anywhere[self.place]) - np.log1p(self._crowd.usual)

    # What holds for each trip and zone.

    @cached_property
    def zone_distance(self) -> np.ndarray:
        """[trip, zone] the log distance from the start."""
        return self._geography.to_zones(self._geography.points[self.start])

    @cached_property
    def zone_from_centre(self) -> np.ndarray:
        """[trip, zone] the log distance from the agent's centre."""
        return self._geography.to_zones(self.centre)


def _log_gap(hours: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.log((hours.clip(min=0) + 0.1) / _USUAL_GAP))


def _at_weekend(time: np.ndarray) -> np.ndarray:
    return (np.floor(time / 24).astype(int) + 3) % 7 >= 5  # 1970 began on a Thursday.
