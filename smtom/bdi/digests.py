"""Digests of an agent's trips that no file format, and no numbering of nodes, changes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.maps.ids import spelled
from smtom.bdi.maps.streets import Streets

TELLING = 5  # So many trips in a row are not another agent's by chance.
_MARK_BYTES = 4  # Few enough that guessing at paths and times finds mostly false matches.


class History(NamedTuple):
    """Digests of several trips of one agent. They are sums, so the order does not matter.

    Attributes:
        trips: how many there are.
        paths: of their paths.
        timed: of their paths and minutes; 0 without times.
        name: of the agent's id.
    """

    trips: int
    paths: int
    timed: int
    name: int


class Digests:
    """Those of one agent's finished trips.

    Attributes:
        finished: [trip] their indices among all of the agent's.
        local, universal: [trip] their times in whole seconds, on the local clock and in UTC.
    """

    def __init__(self, streets: Streets, trips: Trips) -> None:
        self.finished = np.flatnonzero(trips.goals >= 0)
        self.name = _digest(spelled(trips.agent))
        paths = [trips.paths[trip].tolist() for trip in self.finished.tolist()]
        self.paths = [_digest(*(streets.ids[node] for node in path)) for path in paths]
        # A visit's start is only the row before, which changes when rows are left out.
        are_visits = not streets.graph.nnz
        self._shown = [_digest(streets.ids[p[-1]]) for p in paths] if are_visits else self.paths
        unknown = np.full(len(trips), np.nan)
        hours = trips.covariates.get("time", unknown)[self.finished]
        offsets = np.nan_to_num(trips.covariates.get("utc_offset", unknown)[self.finished])
        self.is_timed = bool(len(hours) and np.isfinite(hours).all())
        # The thousandth of a second mends what was lost by storing times as hours.
        self.local = np.floor(np.nan_to_num(hours) * 3600 + 1e-3).astype(np.int64)
        self.universal = self.local - np.rint(offsets * 3600).astype(np.int64)

    def timed_marks(self, seconds: np.ndarray, *, named: bool) -> list[int]:
        """[trip] short digests of each path or visit, its time by one clock, and perhaps the id."""
        name = self.name if named else ""
        trips = zip(self._shown, seconds.tolist(), strict=True)
        return [_digest(name, *trip, size=_MARK_BYTES) for trip in trips]

    def run_marks(self) -> list[int]:
        """[first trip] short digests of the id and each `TELLING` paths in a row."""
        return [
            _digest(self.name, *self.paths[first : first + TELLING], size=_MARK_BYTES)
            for first in range(len(self.paths) - TELLING + 1)
        ]

    def timed_paths(self) -> list[int]:
        """[trip] digests of the path and the minute, which survives a spreadsheet; or zeros."""
        trips = zip(self.paths, (self.local // 60).tolist(), strict=True)
        return [_digest(*trip) if self.is_timed else 0 for trip in trips]

    def history(self) -> History:
        """All of the trips as one history."""
        paths, timed = sum(self.paths) % 2**64, sum(self.timed_paths()) % 2**64
        return History(len(self.paths), paths, timed, self.name)


def find_histories(
    histories: Iterable[History], agents: Sequence[Digests]
) -> dict[History, dict[int, int]]:
    """For each history, the agents who have its trips in a row, with the first of those trips.

    The sum over any run of trips is a difference of running totals. Where both the history and the
    agent have times, those must agree too.
    """
    sizes = [len(one.paths) for one in agents]
    agent = np.repeat(np.arange(len(agents)), sizes)
    trip = np.concatenate([np.arange(size) for size in sizes])
    left = np.repeat(sizes, sizes) - trip  # The trips from each one on.
    paths = _running_total(one.paths for one in agents)
    timed = _running_total(one.timed_paths() for one in agents)

    found: dict[History, dict[int, int]] = {history: {} for history in histories}
    wanted = defaultdict[int, dict[int, list[History]]](dict)
    for history in found:
        wanted[history.trips].setdefault(history.paths, []).append(history)
    for count, by_paths in wanted.items():
        # Short histories are looked for only where an agent's trips begin.
        rows = np.flatnonzero((left >= count) & ((count >= TELLING) | (trip == 0)))
        rows = rows[np.isin(paths[rows + count] - paths[rows], np.array([*by_paths], np.uint64))]
        sums = ((total[rows + count] - total[rows]).tolist() for total in (paths, timed))
        for row, of_paths, of_times in zip(rows, *sums, strict=True):
            for history in by_paths[of_paths]:
                if of_times == history.timed or not (of_times and history.timed):
                    found[history].setdefault(int(agent[row]), int(trip[row]))
    return found


def _running_total(digests: Iterable[Sequence[int]]) -> np.ndarray:
    """[trip + 1] over all agents' trips, modulo 2⁶⁴."""
    return np.array([0, *(digest for own in digests for digest in own)], np.uint64).cumsum()


def _digest(*parts: str | int, size: int = 8) -> int:
    text = "\0".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=size).digest(), "little")
