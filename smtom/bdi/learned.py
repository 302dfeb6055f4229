"""Which trips a world has learned from, as digests by which a log's trips are known again.

Many people walk the same short path, so a path alone never identifies a trip. The record has three
kinds of digest, and a match with any one is enough.

| Digest | Is of | Finds the trips in a log that is |
|---|---|---|
| history | all of an agent's learned trips together | renamed, extended, or without its times |
| timed mark | a trip and its time, with the id if times are rounded | any part of the learned one |
| run mark | the id and five trips in a row, where there are no times | a long stretch of that one |

None finds visits without times once rows are left out, since a creature of habit would make the
same visits later. `Learned.in_doubt` names those agents, so that scoring can refuse them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import product

import numpy as np

from smtom.bdi.digests import TELLING, Digests, History, find_histories
from smtom.bdi.logs import Trips
from smtom.bdi.maps.streets import Streets

_MANY_MARKS = 10_000  # Among so many, one match amid an agent's other trips is put down to chance.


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
        agents = [agent for trips in log if (agent := Digests(streets, trips)).finished.size]
        seconds = np.concatenate([[], *(agent.local for agent in agents if agent.is_timed)])
        to_the_second = np.count_nonzero(seconds % 60) > len(seconds) / 2
        marks, histories = set[int](), set[History]()
        for agent in agents:
            if agent.is_timed:
                marks.update(agent.timed_marks(agent.universal, named=not to_the_second))
            else:
                marks.update(agent.run_marks())
            # A short history could be guessed from its digest, so it is kept only if it is needed.
            if len(agent.finished) >= TELLING or not (agent.is_timed and to_the_second):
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
        agents = [Digests(streets, trips) for trips in log]
        for number, first, count in self._by_histories(agents):
            found[number][agents[number].finished[first : first + count]] = True
        for own, agent in zip(found, agents, strict=True):
            if not own.any():  # A creature of habit repeats the runs of its history after it.
                own[agent.finished] = self._by_run_marks(agent)
            if agent.is_timed:
                own[agent.finished] |= self._by_timed_marks(agent, own[agent.finished])
        return found

    def in_doubt(self, streets: Streets, log: Sequence[Trips]) -> np.ndarray:
        """[agent] whether it was learned from, and its visits have no times to tell which were."""
        if streets.graph.nnz or not (self.histories and log):
            return np.zeros(len(log), bool)
        agents = [Digests(streets, trips) for trips in log]
        lost = [h for h, found in find_histories(self.histories, agents).items() if not found]
        names, untimed = {h.name for h in lost}, {h.name for h in lost if not h.timed}
        return np.array([one.name in (untimed if one.is_timed else names) for one in agents])

    def _by_timed_marks(self, agent: Digests, known: np.ndarray) -> np.ndarray:
        """[finished trip] those not yet `known` that have a mark, by either clock."""
        found = np.zeros(len(agent.finished), bool)
        for clock, named in product((agent.local, agent.universal), (False, True)):
            found |= [mark in self.marks for mark in agent.timed_marks(clock, named=named)]
        found &= ~known
        is_chance = found.sum() == 1 and not found[0] and len(self.marks) >= _MANY_MARKS
        return found & (not is_chance)

    def _by_run_marks(self, agent: Digests) -> np.ndarray:
        """[finished trip] whether each is in a marked run, or before one. A stray run is chance."""
        found = np.zeros(len(agent.finished), bool)
        for first, mark in enumerate(agent.run_marks()):
            found[first : first + TELLING] |= mark in self.marks
        is_telling = found[: 2 * TELLING].all() or 2 * found.sum() >= len(found)
        return np.logical_or.accumulate(found[::-1])[::-1] & is_telling

    def _by_histories(self, agents: Sequence[Digests]) -> Iterator[tuple[int, int, int]]:
        """The agent, first finished trip and number of trips of each history that a log has."""
        candidates = find_histories(self.histories, agents)
        short = [history for history in self.histories if history.trips < TELLING]
        # Short histories under other ids count only together, as they do in a renamed log.
        renamed = all(candidates[h] for h in short) and sum(h.trips for h in short) >= TELLING
        for history, found in candidates.items():
            named = [n for n in found if agents[n].name == history.name]
            if named or history.trips >= TELLING or renamed:
                yield from ((number, found[number], history.trips) for number in named or found)
