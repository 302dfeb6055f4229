"""When trips happen. Observers take a trip's time as given, so this matters only to simulations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.logs import FEWEST_AGENTS, Trips
from smtom.errors import SmtomError
from smtom.randomness import stream

WEEK = 168  # Hours.
_MONDAY = 96  # The first hour of a Monday. 1970 began on a Thursday.
_KIND_OF_HOUR = np.arange(WEEK) % 24 + 24 * (np.arange(WEEK) >= 120)  # Weekends are from 24.
_WAITS = np.array([0, 1 / 12, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512])  # Hours.
_DAYTIME = [0.005] * 7 + [0.25] * 15 + [0.005] * 2  # Trips an hour, until a log is counted.
_RARELY = 1e-6  # Trips an hour, so that every wait ends.
_MOST_AGENTS = 2000  # That are counted.


class Schedule(Assumption):
    """When an agent makes its trips: by the hour, the time since its last one, and its own pace.

    The rate of trips is the product of a rate for the hour, a factor for the wait, and the agent's
    own factors, which are log-normal. `fit` counts them by iterative proportional fitting.
    """

    kinds: ClassVar[dict[str, Any]] = {}
    kind = "rhythm"
    counts_name = "hours"

    hours: list[NonNegativeFloat] = Field(
        default=[], description="Trips an hour, from midnight: 24 for weekdays, 24 for weekends."
    )
    waits: list[NonNegativeFloat] = Field(
        default=[], description="Factors from 0, 5, 15 and 30 minutes, and 1, 2, 4 … 512 hours on."
    )
    spread: NonNegativeFloat = Field(
        default=0.0, le=5, description="The standard deviation of the log of an agent's factor."
    )
    hour_spread: NonNegativeFloat = Field(
        default=0.0, le=5, description="The same for its further factor at each hour of the day."
    )

    def own_rates(self, noise: np.ndarray) -> np.ndarray:
        """[..., 24] an agent's factors by the hour, from standard normal noise [..., 25]."""
        hourly = np.exp(self.hour_spread * noise[..., 1:])
        hourly /= np.average(hourly, -1, self._rates[:24], keepdims=True)
        return np.exp(self.spread * noise[..., :1]) * hourly

    def likely_rates(self, time: np.ndarray) -> np.ndarray:
        """[24] the factors of an agent whose trips had these times [trip]."""
        if not (self.hours and self.waits):
            return np.ones(24)
        trips, hours = _tallies(*_unrounded([time]))
        made = _by_hour_of_day(trips.sum(1))
        expected = _by_hour_of_day(hours @ self.waits * self.hours)
        own = _shrunk(made.sum(), expected.sum(), self.spread**2)
        return own * _shrunk(made, own * expected, np.expm1(self.hour_spread**2))

    def first(self, midnight: float, share: np.ndarray, own: np.ndarray) -> np.ndarray:
        """[...] the times by which agents [..., 24] have made shares [...] of a day's trips."""
        week = self._week(own)
        ends = _expected(week, np.broadcast_to([midnight, midnight + 24], (*share.shape, 2)))
        return _when(week, ends[..., :1] + share[..., None] * np.diff(ends))

    def next(self, last: np.ndarray, effort: np.ndarray, own: np.ndarray) -> np.ndarray:
        """[...] the next times of agents [..., 24], for efforts [...] that are exponential.

        A trip is made once the rate, summed since the `last` one [...], reaches the effort.
        """
        factors = np.array(self.waits or [0.05, 0.05, 0.3, *[1.0] * 11])
        factors[-1] = max(factors[-1], _RARELY)
        expected = _expected(week := self._week(own), last[..., None] + _WAITS)
        summed = np.insert((np.diff(expected) * factors[:-1]).cumsum(-1), 0, 0.0, axis=-1)
        wait = (summed <= effort[..., None]).sum(-1, keepdims=True) - 1
        left = (effort[..., None] - np.take_along_axis(summed, wait, -1)) / factors[wait]
        return _when(week, np.take_along_axis(expected, wait, -1) + left)

    @cached_property
    def _rates(self) -> np.ndarray:
        return np.array(self.hours or _DAYTIME * 2).clip(min=_RARELY)

    def _week(self, own: np.ndarray) -> np.ndarray:
        """[..., WEEK + 1] the trips that are expected by each hour of the week."""
        rates = self._rates[_KIND_OF_HOUR] * np.tile(own, 7)
        return np.insert(rates.cumsum(-1), 0, 0.0, axis=-1)

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with the rates of a log, if at least three of its agents have two timed trips."""
        times = [trips.covariates.get("time", np.zeros(0)) for trips in log]
        times = [own for own in times if len(own) > 1 and own[-1] > own[0]][:_MOST_AGENTS]
        if len(times) < FEWEST_AGENTS:
            return self.replace(hours=[], waits=[], spread=0.0, hour_spread=0.0)
        trips, exposure = map(np.stack, zip(*map(_tallies, _unrounded(times)), strict=True))
        by_hour, by_wait, made = trips.sum(2), trips.sum(1), _by_hour_of_day(trips.sum(2))
        own, waits = np.ones((len(times), 48)), np.ones(len(_WAITS))
        variance = hourly = 1.0
        for _ in range(30):
            hours = _rates(by_hour, (own * (exposure @ waits)).sum(0))
            waits = _rates(by_wait, np.einsum("ah,ahw->w", own * hours, exposure))
            expected = _by_hour_of_day(hours * (exposure @ waits))
            pace = _shrunk(made.sum(1), expected.sum(1), variance)
            variance = np.log(pace).var() + np.mean(variance / (1 + variance * made.sum(1)) ** 2)
            expected *= pace[:, None]
            hourly = float(
                np.clip(((made - expected) ** 2 - made).sum() / (expected**2).sum(), 0, 20)
            )
            own = np.tile(pace[:, None] * _shrunk(made, expected, hourly), 2)
        # An agent who has waited longer than anyone did is as ready as those who waited longest.
        longest = np.flatnonzero(_is_shared(by_wait)).max(initial=0)
        waits[longest:] = waits[longest]
        scale = waits @ by_wait.sum(0) / made.sum()  # So that the factors are about 1.
        hours, waits = hours * scale * np.exp(np.log(pace).mean()), waits / scale
        spread, hour_spread = _rounded(np.sqrt([variance, np.log1p(hourly)]).clip(max=5))
        return self.replace(
            hours=_rounded(hours), waits=_rounded(waits), spread=spread, hour_spread=hour_spread
        )

    def check(self) -> None:
        for name, count in {"hours": 48, "waits": len(_WAITS)}.items():
            if len(getattr(self, name)) not in (0, count):
                raise SmtomError(f"The schedule's {name!r} must list {count} numbers, or none.")


def _expected(week: np.ndarray, time: np.ndarray) -> np.ndarray:
    """[..., time] the trips that are expected by some times, under a `_week` [..., WEEK + 1]."""
    weeks, hour = np.divmod(time - _MONDAY, WEEK)
    low, high = (np.take_along_axis(week, hour.astype(int) + n, -1) for n in (0, 1))
    return weeks * week[..., -1:] + low + hour % 1 * (high - low)


def _when(week: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """[...] the inverse of `_expected`, for one number [..., 1] each."""
    weeks, rest = np.divmod(expected, week[..., -1:])
    hour = (week[..., 1:-1] <= rest).sum(-1, keepdims=True)
    low, high = (np.take_along_axis(week, hour + n, -1) for n in (0, 1))
    return (_MONDAY + weeks * WEEK + hour + (rest - low) / (high - low).clip(min=1e-300))[..., 0]


def _by_hour_of_day(counts: np.ndarray) -> np.ndarray:
    return counts[..., :24] + counts[..., 24:]


def _shrunk(made: Any, expected: Any, variance: float) -> Any:
    """Trips over those expected. It is drawn to 1 where factors vary little, or trips are few."""
    return (1 + variance * made) / (1 + variance * expected)


def _unrounded(times: Sequence[np.ndarray]) -> list[np.ndarray]:
    """[agent][trip] times, each spread evenly over the hour, day or other unit that it stands for.

    A trip at 8:00 sharp would be made in no time at all, and so at an infinite rate.
    """
    seconds = np.rint(np.concatenate(times) * 3600).astype(np.int64)
    unit = np.gcd.reduce(seconds, initial=24 * 3600) / 3600
    return [np.sort(own + unit * stream("unrounded", own[0]).random(len(own))) for own in times]


def _tallies(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[kind of hour, wait] one agent's trips after its first, and the hours that it waited."""
    time = time - _MONDAY
    last, then = time[:-1, None], time[1:, None]
    trips, hours = np.zeros((2, 48, len(_WAITS)))
    wait = _WAITS.searchsorted(np.diff(time), "right") - 1
    np.add.at(trips, (_KIND_OF_HOUR[(time[1:] % WEEK).astype(int)], wait), 1)
    weeks, hour = np.divmod(np.minimum(last + np.append(_WAITS, np.inf), then), WEEK)
    for edge in range(len(_WAITS) + 1):  # The hours of each kind up to there, summed over waits.
        whole, part = hour[:, edge].astype(int), hour[:, edge] % 1
        later = len(whole) - np.bincount(whole, minlength=WEEK).cumsum()
        spent = weeks[:, edge].sum() + later + np.bincount(whole, part, WEEK)
        until = np.bincount(_KIND_OF_HOUR, spent)
        hours[:, edge : edge + 1] -= until[:, None]
        hours[:, max(edge - 1, 0) : edge] += until[:, None]
    return trips, hours.clip(min=0)


def _is_shared(trips: np.ndarray) -> np.ndarray:
    """[...] whether enough agents have any of trips [agent, ...]."""
    return (trips > 0).sum(0) >= FEWEST_AGENTS


def _rates(trips: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """[cell] from trips [agent, cell]. Those that too few agents share get one rate together."""
    rare, total = ~_is_shared(trips), trips.sum(0)
    shared = _is_shared(trips[:, rare].sum(1))
    pooled = (total[rare].sum() if shared else 0.5) / max(exposure[rare].sum(), 1.0)
    return np.where(rare, pooled, total / exposure.clip(min=1e-3))


def _rounded(numbers: np.ndarray) -> list[float]:
    return [float(f"{number:.4g}") for number in numbers]
