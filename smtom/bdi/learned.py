"""Which trips a world has learned from, as digests by which a log's trips are known again.

Many people walk the same short path, so a path alone never identifies a trip. There are two ways to
know one, and either is enough:

- By a *mark*: a short digest of its path with its time. If times are rounded to the minute or more,
  the agent's id goes in too. Without times, a mark covers the id and several trips in a row.
  Marks find any part of a log. A visit with a time is marked by its place alone, since its start
  is only the row before, and changes when rows are left out.
- By its agent's *history*: one digest of all the trips that were learned, in any order. It needs no
  id, and no time, and it is found among any earlier and later trips.

Neither finds visits without times once rows are left out, since a creature of habit would make the
same visits later. `Learned.in_doubt` names those agents, so that scoring can refuse them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from hashlib import blake2b
from itertools import product
from typing import NamedTuple

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.maps.ids import spelled
from smtom.bdi.maps.streets import Streets

_TELLING = 5  # So many trips in a row are not another agent's by chance.
_MARK_BYTES = 4  # Few enough that guessing at paths and times finds mostly false matches.
_MANY_MARKS = 10_000  # Among so many, one match amid an agent's other trips is put down to chance.


class History(NamedTuple):
    """Digests of all of one agent's learned trips.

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


@dataclass(frozen=True, repr=False)
class Learned:
    """The record of the trips that a world, or a run, has learned from.

    Attributes:
        trips: how many there are.
        until: the day of the last of them, if they had times.
        fitted: whether `fit` learned from any of them, and not only the search for places.
        unrecorded: the counts, such as "choice.counts", that came from a file without a record.
    """

    marks: frozenset[int] = frozenset()
    histories: frozenset[History] = frozenset()
    trips: int = 0
    until: date | None = None
    fitted: bool = False
    unrecorded: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"Learned(trips={self.trips})"

    def __bool__(self) -> bool:
        return bool(self.marks or self.histories or self.unrecorded)

    @classmethod
    def of(cls, streets: Streets, log: Iterable[Trips]) -> "Learned":
        """The record of the finished trips of some agents."""
        agents = [agent for trips in log if (agent := _Digests(streets, trips)).finished.size]
        seconds = np.concatenate([[], *(agent.local for agent in agents if agent.is_timed)])
        to_the_second = np.count_nonzero(seconds % 60) > len(seconds) / 2
        marks, histories = set[int](), set[History]()
        for agent in agents:
            if agent.is_timed:
                marks.update(agent.timed_marks(agent.universal, named=not to_the_second))
            else:
                marks.update(agent.untimed_marks())
            # A short history could be guessed from its digest, so it is kept only if it is needed.
            if len(agent.finished) >= _TELLING or not (agent.is_timed and to_the_second):
                histories.add(agent.history())
        until = np.datetime64(int(seconds.max()), "s").item().date() if len(seconds) else None
        count = sum(len(agent.finished) for agent in agents)
        return cls(frozenset(marks), frozenset(histories), count, until)

    def plus(self, streets: Streets, log: Iterable[Trips], fitted: Iterable[str] = ()) -> "Learned":
        """This record with the finished trips of some agents, of which it may have some already.

        Args:
            fitted: the names of what was estimated from them. Counts among those were replaced.
        """
        log, fitted = list(log), set(fitted)
        more, had = Learned.of(streets, log), sum(own.sum() for own in self.among(streets, log))
        return replace(
            self,
            marks=self.marks | more.marks,
            histories=self.histories | more.histories,
            trips=self.trips + more.trips - int(had),
            until=max(filter(None, (self.until, more.until)), default=None),
            fitted=self.fitted or bool(fitted),
            unrecorded=self.unrecorded - fitted,
        )

    def among(self, streets: Streets, log: Sequence[Trips]) -> list[np.ndarray]:
        """[agent][trip] whether each trip of a log is one that was learned from."""
        found = [np.zeros(len(trips), bool) for trips in log]
        if not ((self.marks or self.histories) and log):
            return found
        agents = [_Digests(streets, trips) for trips in log]
        for number, first, count in self._histories_among(agents):
            found[number][agents[number].finished[first : first + count]] = True
        for own, agent in zip(found, agents, strict=True):
            if not own.any():  # A creature of habit repeats the runs of its history after it.
                own[agent.finished[self._in_marked_runs(agent)]] = True
            if agent.is_timed:
                more = self._marked(agent) & ~own[agent.finished]
                if more.sum() > 1 or more[0] or len(self.marks) < _MANY_MARKS:
                    own[agent.finished[more]] = True
        return found

    def in_doubt(self, streets: Streets, log: Sequence[Trips]) -> np.ndarray:
        """[agent] whether it was learned from, and its visits have no times to tell which were."""
        if streets.graph.nnz or not (self.histories and log):
            return np.zeros(len(log), bool)
        agents = [_Digests(streets, trips) for trips in log]
        lost = [h for h, found in _Windows(agents).matching(self.histories).items() if not found]
        names, untimed = {h.name for h in lost}, {h.name for h in lost if not h.timed}
        return np.array([one.name in (untimed if one.is_timed else names) for one in agents])

    def _marked(self, agent: "_Digests") -> np.ndarray:
        """[finished trip] whether each has a mark, by either clock, with or without the id."""
        found = np.zeros(len(agent.finished), bool)
        for clock, named in product((agent.local, agent.universal), (False, True)):
            found |= [mark in self.marks for mark in agent.timed_marks(clock, named=named)]
        return found

    def _in_marked_runs(self, agent: "_Digests") -> np.ndarray:
        """[finished trip] whether each is in a marked run, or before one. A stray run is chance."""
        found = np.zeros(len(agent.finished), bool)
        for first, mark in enumerate(agent.untimed_marks()):
            found[first : first + _TELLING] |= mark in self.marks
        is_telling = found[: 2 * _TELLING].all() or 2 * found.sum() >= len(found)
        return np.logical_or.accumulate(found[::-1])[::-1] & is_telling

    def _histories_among(self, agents: Sequence["_Digests"]) -> Iterator[tuple[int, int, int]]:
        """The agent, first finished trip and number of trips of each history that a log has."""
        candidates = _Windows(agents).matching(self.histories)
        short = [history for history in self.histories if history.trips < _TELLING]
        # Short histories under other ids count only together, as they do in a renamed log.
        renamed = all(candidates[h] for h in short) and sum(h.trips for h in short) >= _TELLING
        for history, found in candidates.items():
            named = [n for n in found if agents[n].name == history.name]
            if named or history.trips >= _TELLING or renamed:
                yield from ((number, found[number], history.trips) for number in named or found)


class _Digests:
    """One agent's finished trips, in terms that no file format or numbering of nodes changes."""

    def __init__(self, streets: Streets, trips: Trips) -> None:
        self.finished = np.flatnonzero(trips.goals >= 0)
        self.name = _digest(spelled(trips.agent))
        nodes = (trips.paths[trip].tolist() for trip in self.finished.tolist())
        self.paths = [_digest(*(streets.ids[node] for node in path)) for path in nodes]
        self._marked_by = self.paths
        if not streets.graph.nnz:
            ends = (trips.paths[trip][-1] for trip in self.finished.tolist())
            self._marked_by = [_digest(streets.ids[end]) for end in ends]
        unknown = np.full(len(trips), np.nan)
        hours = trips.covariates.get("time", unknown)[self.finished]
        offsets = np.nan_to_num(trips.covariates.get("utc_offset", unknown)[self.finished])
        self.is_timed = bool(len(hours) and np.isfinite(hours).all())
        # In whole seconds. The thousandth mends what was lost by storing them as hours.
        self.local = np.floor(np.nan_to_num(hours) * 3600 + 1e-3).astype(np.int64)
        self.universal = self.local - np.rint(offsets * 3600).astype(np.int64)

    def timed_marks(self, seconds: np.ndarray, *, named: bool) -> list[int]:
        """[trip] marks, by one of the two clocks."""
        name = self.name if named else ""
        trips = zip(self._marked_by, seconds.tolist(), strict=True)
        return [_digest(name, *trip, size=_MARK_BYTES) for trip in trips]

    def untimed_marks(self) -> list[int]:
        """[trip] the mark of each trip with those that follow it, as far as there are enough."""
        return [
            _digest(self.name, *self.paths[first : first + _TELLING], size=_MARK_BYTES)
            for first in range(len(self.paths) - _TELLING + 1)
        ]

    def timed_paths(self) -> list[int]:
        """[trip] digests of the path and the minute, which survives a spreadsheet; or zeros."""
        trips = zip(self.paths, (self.local // 60).tolist(), strict=True)
        return [_digest(*trip) if self.is_timed else 0 for trip in trips]

    def history(self) -> History:
        """All of the trips as one history."""
        paths, timed = sum(self.paths) % 2**64, sum(self.timed_paths()) % 2**64
        return History(len(self.paths), paths, timed, self.name)


class _Windows:
    """The sums of digests over every run of one agent's trips, from running totals over a log."""

    def __init__(self, agents: Sequence[_Digests]) -> None:
        sizes = [len(agent.paths) for agent in agents]
        self._agent = np.repeat(np.arange(len(agents)), sizes)
        self._trip = np.concatenate([np.arange(size) for size in sizes])
        self._left = np.repeat(sizes, sizes) - self._trip  # The trips from each one on.
        self._paths = np.array([0, *(d for a in agents for d in a.paths)], np.uint64).cumsum()
        self._timed = np.array(
            [0, *(d for a in agents for d in a.timed_paths())], np.uint64
        ).cumsum()

    def matching(self, histories: Iterable[History]) -> dict[History, dict[int, int]]:
        """For each history, the agents that have it, with the first trip of its earliest run.

        Where both have times, those must agree too.
        """
        found: dict[History, dict[int, int]] = {history: {} for history in histories}
        wanted = defaultdict[int, dict[int, list[History]]](dict)
        for history in found:
            wanted[history.trips].setdefault(history.paths, []).append(history)
        for count, by_paths in wanted.items():
            # Short histories are looked for only where an agent's trips begin.
            rows = np.flatnonzero((self._left >= count) & ((count >= _TELLING) | (self._trip == 0)))
            sums = self._paths[rows + count] - self._paths[rows]
            hit = np.isin(sums, np.array(list(by_paths), np.uint64))
            rows, sums = rows[hit], sums[hit]
            timed = self._timed[rows + count] - self._timed[rows]
            for row, paths, own in zip(rows, sums.tolist(), timed.tolist(), strict=True):
                for history in by_paths[paths]:
                    if own == history.timed or not (own and history.timed):
                        found[history].setdefault(int(self._agent[row]), int(self._trip[row]))
        return found


def _digest(*parts: str | int, size: int = 8) -> int:
    text = "\0".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=size).digest(), "little")
