"""Finding the fixes that put a person where they cannot have been.

A *jump* is a step between two fixes that is far longer than the pace around it would give. Jumps
cut a recording into runs of fixes. Of the ways to leave out runs, the one that leaves the fewest
jumps is chosen, by dynamic programming. Only two kinds of run may go: an excursion from which the
trace jumps back, and a few fixes at either end. A person who boards a bus makes neither.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SHORTEST_JUMP = 10.0  # In multiples of the noise.
OFTEN = 8  # So many zigzags are no chance.
_FASTER = 2.5  # A jump is so many times the pace.
_AROUND, _QUANTILE = 7, 0.7  # The pace is this quantile of so many steps on either side.
_TOP_SPEED, _ACCELERATION = 70.0, 1.0  # Of people: m/s, and m/s² averaged over a step.
_MOST_RUNS = 12  # That are left out in a row.
_FEW, _SEVERAL, _BRIEF = 3, 10, 120.0  # Fixes, fixes and seconds, at an end of a recording.
_BRISK = 2.5  # m/s. Nobody keeps turning back at such a speed.


class _Jump(NamedTuple):
    """A step from one run to the next.

    Attributes:
        fix: the one that it leaves.
        pace: the usual m/s around it.
        possible: whether a vehicle could have made it, starting at that pace.
        steady: it is possible, and a step beside it has about its direction and speed.
        like_last, like_next: it is possible, and that step is not much slower.
    """

    fix: int
    metres: float
    seconds: float
    pace: float
    possible: bool
    steady: bool
    like_last: bool
    like_next: bool


def wild_fixes(seconds: np.ndarray, metres: np.ndarray, noise: float, pause: float) -> np.ndarray:
    """[fix] which of a trace's fixes are wild, from their times [fix] and positions [fix, 2].

    Args:
        noise: the usual error of a fix, in metres.
        pause: the seconds without a fix that end a recording. An excursion that lasts as long is
            a visit, if it can have been made.
    """
    wild, shortest = np.zeros(len(seconds), bool), SHORTEST_JUMP * noise
    jumps = _jumps(seconds, metres, shortest, pause)
    fixes = [jump.fix for jump in jumps]
    bounds = recordings(seconds, pause)
    spans = pairwise(np.searchsorted(fixes, bounds))
    for (first, end), (a, b) in zip(pairwise(bounds), spans, strict=True):
        if a < b:
            runs = _Runs(seconds, metres, jumps[a:b], first, end, shortest, pause)
            wild[first:end] = True
            for run in runs.kept():
                wild[runs.starts[run] : runs.starts[run + 1]] = False
    return wild


def recordings(seconds: np.ndarray, pause: float) -> list[int]:
    """The first fix of each stretch that has no pause in it, and then the number of fixes."""
    return [0, *(np.flatnonzero(np.diff(seconds) >= pause) + 1).tolist(), len(seconds)]


def extent(metres: np.ndarray) -> float:
    """How far positions [fix, 2] get from the first."""
    return float(np.hypot(*(metres - metres[0]).T).max())


def zigzags(seconds: np.ndarray, metres: np.ndarray, noise: float) -> np.ndarray:
    """The fixes from which a trace leaps back just after a leap, as two people's together do."""
    steps = np.diff(metres, axis=0)
    length = np.hypot(*steps.T)
    leaps = np.flatnonzero(length > np.maximum(SHORTEST_JUMP * noise, _BRISK * np.diff(seconds)))
    heading = steps[leaps] / length[leaps, None]
    back = (heading[1:] * heading[:-1]).sum(axis=1) < -0.5
    return leaps[1:][back & (np.diff(leaps) <= _FEW)]


def _jumps(seconds: np.ndarray, metres: np.ndarray, shortest: float, pause: float) -> list[_Jump]:
    steps, took = np.diff(metres, axis=0), np.diff(seconds).clip(min=1.0)
    length = np.hypot(*steps.T)
    long = np.flatnonzero((length > shortest) & (took < pause))
    if not len(long):
        return []
    pace = _pace(seconds, metres, long)
    is_jump = length[long] > _FASTER * pace * took[long]
    fix, pace = long[is_jump], pace[is_jump]
    fastest = np.minimum(pace + _ACCELERATION * took[fix], np.maximum(_TOP_SPEED, pace))
    possible = length[fix] <= shortest + fastest * took[fix]

    around = np.stack([fix - 1, fix + 1])
    exists, around = (around >= 0) & (around < len(steps)), around.clip(0, len(steps) - 1)
    own, beside = steps[fix] / took[fix, None], steps[around] * (exists / took[around])[..., None]
    speeds = np.maximum(np.hypot(*own.T), np.linalg.norm(beside, axis=-1))
    steady = possible & (np.linalg.norm(beside - own, axis=-1) < 0.75 * speeds).any(axis=0)
    alike = possible & (np.hypot(*own.T) < _FASTER * np.linalg.norm(beside, axis=-1))
    columns = fix, length[fix], took[fix], pace, possible, steady, *alike
    return [*map(_Jump, *(column.tolist() for column in columns))]


def _pace(seconds: np.ndarray, metres: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """[step] the usual m/s around some steps."""
    # A speed is taken over one, two and three steps. The least is not raised by a wild fix.
    speed = np.full(len(seconds) - 1, np.inf, np.float32)
    for lag in range(1, min(4, len(seconds))):
        apart = np.hypot(*(metres[lag:] - metres[:-lag]).T)
        over = apart / (seconds[lag:] - seconds[:-lag]).clip(min=1.0)
        speed[: len(over)] = np.minimum(speed[: len(over)], over)
    width = min(2 * _AROUND + 1, len(speed))
    windows = sliding_window_view(speed, width)[(steps - _AROUND).clip(0, len(speed) - width)]
    return np.sort(windows)[:, int(_QUANTILE * (width - 1))]


class _Runs:
    """One recording, cut at its jumps. Jump `r` leads from run `r` to run `r + 1`."""

    def __init__(
        self,
        seconds: np.ndarray,
        metres: np.ndarray,
        jumps: list[_Jump],
        first: int,
        end: int,
        shortest: float,
        pause: float,
    ) -> None:
        self._seconds, self._metres, self._jumps = seconds, metres, jumps
        self._shortest, self._pause = shortest, pause
        self.starts = [first, *(jump.fix + 1 for jump in jumps), end]

    def kept(self) -> Iterator[int]:
        """The runs that stay: those with the fewest jumps between them, and then the most fixes."""
        starts, count = self.starts, len(self._jumps) + 1
        best: list[tuple[int, int, int]] = []  # Jumps, fixes left out, and the run before.
        for run in range(count):
            ways = [(0, starts[run] - starts[0], -1)] if self._may_begin(run) else []
            for before in range(max(0, run - 1 - _MOST_RUNS), run):
                if (jumps := self._jumps_between(before, run)) is not None:
                    lost = starts[run] - starts[before + 1]
                    ways.append((best[before][0] + jumps, best[before][1] + lost, before))
            best.append(min(ways))
        endings = (run for run in range(count) if self._may_end(run))
        run = min(endings, key=lambda r: (best[r][0], best[r][1] + starts[-1] - starts[r + 1]))
        while run >= 0:
            yield run
            run = best[run][2]

    def _jumps_between(self, before: int, run: int) -> int | None:
        """Whether two runs are a jump apart; None if those between them are no excursion."""
        if run == before + 1:
            return 1
        out, back = self._jumps[before], self._jumps[run - 1]
        is_visit = self._seconds[back.fix] - self._seconds[out.fix + 1] >= self._pause
        is_driven = (out.steady and back.steady) or out.like_last or back.like_next
        if is_driven or (is_visit and (out.possible or back.possible)):
            return None
        if self._is_journey(range(before + 1, run)):
            # Only a short while of walking that is shifted far off, and back again, is no journey.
            covered = extent(self._metres[out.fix + 1 : back.fix + 1])
            if (
                is_visit
                or out.possible
                or back.possible
                or 2 * covered > min(out.metres, back.metres)
            ):
                return None
        direct = math.dist(self._metres[out.fix], self._metres[back.fix + 1])
        took = self._seconds[back.fix + 1] - self._seconds[out.fix]
        if direct <= max(self._shortest, _FASTER * max(out.pace, back.pace) * took):
            return 0 if direct < out.metres + back.metres else None
        return 1 if direct < min(out.metres, back.metres) else None

    def _may_begin(self, run: int) -> bool:
        if run == 0:
            return True
        jump = self._jumps[run - 1]
        return not jump.like_next and self._is_stray(range(run), jump)

    def _may_end(self, run: int) -> bool:
        if run == len(self._jumps):
            return True
        jump, after = self._jumps[run], range(run + 1, len(self._jumps) + 1)
        return not jump.like_last and self._is_stray(after, jump)

    def _is_stray(self, runs: range, jump: _Jump) -> bool:
        """Whether the runs at an end of the recording, beyond a jump, may be left out."""
        first, end = self.starts[runs.start], self.starts[runs.stop]
        if jump.possible:
            return end - first <= _FEW and jump.seconds <= _BRIEF and not jump.steady
        lasted = self._seconds[end - 1] - self._seconds[first]
        # A receiver may repeat the position that it remembers for some minutes.
        is_stale = runs == range(1) and lasted < self._pause and extent(self._metres[first:end]) < 1
        is_brief = end - first <= _SEVERAL or lasted < _BRIEF or is_stale
        return is_brief and len(runs) <= _MOST_RUNS and not self._is_journey(runs)

    def _is_journey(self, runs: range) -> bool:
        """Whether some runs hold more than a few fixes, and move along without jumping."""
        bounds = self.starts[runs.start : runs.stop + 1]
        moves = (extent(self._metres[a:b]) >= self._shortest for a, b in pairwise(bounds))
        return bounds[-1] - bounds[0] > _FEW and any(moves)
