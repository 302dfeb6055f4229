"""Logs in memory. What can be seen (`Trips`) is kept apart from what is true (`Labels`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from smtom.bdi.gaps import UNSEEN, UNSEEN_START, Gaps, marked, was_seen
from smtom.bdi.maps.places import Places
from smtom.errors import SmtomError
from smtom.stats.clusters import label_order

MOST_TRIPS = 5_000_000  # In one log.
MOST_TRIPS_AN_AGENT = 20_000
FEWEST_AGENTS = 3  # A fitted world holds no count that rests on fewer.


@dataclass(frozen=True, eq=False, repr=False)
class Trips:
    """One agent's trips in order, with nothing about its mind.

    Attributes:
        agent: the agent's id, as the log gives it.
        paths: [trip][step] the nodes of each trip.
        goals: [trip] the place where each path ends; -1 for a trip that has not arrived.
        opens: [trip] whether the trip opens a spell. The first always does.
        numbers: [trip] each trip's number among the agent's, from 0; skipped trips leave gaps.
        lines: [trip] the line of `source` on which each trip begins. It also orders a log's trips.
        source: the file that they came from, if any.
        covariates: [trip] each further field that the world reads. `time` is in hours on the local
            clock since 1970 began, and `utc_offset` in hours.
        truth: [trip, thing] 1 for really open, in a world that has a truth. Observers are told it.
        numbered_by: the fingerprint of the places that they were read or simulated with, if known.
        gaps: by the number of each trip that has any, the steps of its path between which it was
            not seen. The path goes the shortest way there.
    """

    agent: str | int
    paths: Sequence[np.ndarray]
    goals: np.ndarray
    opens: np.ndarray
    numbers: np.ndarray
    lines: np.ndarray
    source: str = ""
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    truth: np.ndarray | None = None
    numbered_by: str = ""
    gaps: Mapping[int, Gaps] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Trips(agent={self.agent!r}, {len(self)} trips in {self.opens.sum()} spells)"

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def starts(self) -> np.ndarray:
        """[trip] the node at which each trip begins."""
        return np.array([path[0] for path in self.paths], np.int64)

    def gaps_of(self, trip: int) -> Gaps:
        """Those of one trip's path."""
        own = self.gaps.get(int(self.numbers[trip]), ()) if self.gaps else ()
        return tuple(gap for gap in own if gap[1] < len(self.paths[trip]))

    @cached_property
    def has_gaps(self) -> np.ndarray:
        """[trip] whether part of each trip's path was not seen."""
        return np.array([bool(self.gaps_of(trip)) for trip in range(len(self))], bool)

    @property
    def is_trace(self) -> bool:
        """Whether this is a single trip whose start was not seen."""
        return len(self) == 1 and UNSEEN_START in self.gaps_of(0)

    @cached_property
    def trail(self) -> tuple[np.ndarray, np.ndarray]:
        """The finished paths as seen, with -1 around each; and [trip] how much comes earlier."""
        parts = [
            [*marked(path.tolist(), self.gaps_of(trip), UNSEEN), -1] if goal >= 0 else []
            for trip, (path, goal) in enumerate(zip(self.paths, self.goals, strict=True))
        ]
        return np.fromiter(chain([-1], *parts), np.int32), np.cumsum([1, *map(len, parts)])

    @property
    def spells(self) -> np.ndarray:
        """[trip] the number of each trip's spell."""
        return self.opens.cumsum() - 1

    @property
    def spell_positions(self) -> np.ndarray:
        """[trip] how many trips of its spell came before each."""
        return np.arange(len(self)) - np.flatnonzero(self.opens)[self.spells]

    def seen(self, reveals: Sequence[float]) -> np.ndarray:
        """[trip, reveal] how many nodes each reveal shows. An unarrived trip is shown whole.

        The start is always shown. The last node of a finished trip is shown only at reveal 1.
        A reveal that ends in a gap shows the path up to where the gap began.
        """
        if not all(0 <= reveal <= 1 for reveal in reveals):
            raise SmtomError("A reveal is the share of a trip that is shown: give 0 to 1, as 0.5.")
        length = np.array([len(path) for path in self.paths])[:, None]
        shares = np.asarray(reveals, float)
        shown = np.rint(np.round(length * shares, 9))  # Halves go to even.
        shown = np.where(shares < 1, np.minimum(shown, length - 1), shown)
        seen = np.where(self.goals[:, None] < 0, length, shown.clip(min=1)).astype(np.int64)
        for trip in np.flatnonzero(self.has_gaps).tolist():
            seen[trip] = self._before_gaps(trip, seen[trip])
        return seen

    def _before_gaps(self, trip: int, seen: np.ndarray | int) -> np.ndarray:
        """Lengths of a trip's prefixes, each cut back to end on a node that was seen."""
        lengths = 1 + np.flatnonzero(was_seen(len(self.paths[trip]), self.gaps_of(trip)))
        return lengths[lengths.searchsorted(seen, "right") - 1]

    def select(self, kept: np.ndarray) -> "Trips":
        """Only some of the trips. Each stays in its spell.

        Args:
            kept: the indices of the trips to keep, in rising order.
        """
        return replace(
            self,
            paths=[self.paths[trip] for trip in kept],
            goals=self.goals[kept],
            opens=np.diff(self.spells[kept], prepend=-1) > 0,
            numbers=self.numbers[kept],
            lines=self.lines[kept],
            covariates={name: values[kept] for name, values in self.covariates.items()},
            truth=None if self.truth is None else self.truth[kept],
        )

    def until(self, trip: int, seen: int) -> "Trips":
        """The trips before one, and then its first nodes as a trip that has not arrived.

        Args:
            trip: the index of the trip to cut short.
            seen: how many of its nodes to keep.
        """
        trip = range(len(self))[trip]
        kept = self.select(np.arange(trip + 1))
        paths = [*kept.paths[:-1], kept.paths[-1][: self._before_gaps(trip, max(seen, 1))]]
        return replace(kept, paths=paths, goals=np.append(kept.goals[:-1], -1))

    def with_next(self) -> "Trips":
        """These trips and one more, which has just begun where the last one ended."""
        more = self.select(np.append(np.arange(len(self)), len(self) - 1))
        more.numbers[-1], more.goals[-1] = more.numbers[-1] + 1, -1
        return replace(more, paths=[*self.paths, self.paths[-1][-1:]])

    def skipped_before(self, trip: int) -> int:
        """How many trips were left out between one and the one before it."""
        return max(int(self.numbers[trip] - self.numbers[trip - 1]) - 1, 0) if trip else 0

    def where(self, trip: int) -> str:
        """The words with which an error names a trip."""
        place = f"{self.source}, line {self.lines[trip]}: " if self.source else ""
        return f"{place}agent {self.agent}, trip {self.numbers[trip]}"


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The truth about one agent, as far as it is known. It is for scoring and for the oracle.

    Attributes:
        desire: [trip, place].
        belief: [trip, thing] 1 for open, before the trip and before looking.
        character: its name.
        traits: the value of each, by name.
    """

    desire: np.ndarray | None = None
    belief: np.ndarray | None = None
    character: str | None = None
    traits: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __repr__(self) -> str:
        known = [name for name in ("desire", "belief") if getattr(self, name) is not None]
        return f"Labels(character={self.character!r}, known={[*known, *self.traits]})"

    def select(self, kept: np.ndarray) -> "Labels":
        """The labels of the trips with these indices."""
        desire, belief = (None if a is None else a[kept] for a in (self.desire, self.belief))
        return replace(self, desire=desire, belief=belief)


class Agent(NamedTuple):
    """One agent's part of a log.

    Attributes:
        trips: what an observer is shown.
        labels: the agent's true desire, belief, character and traits, as far as they are known.
    """

    trips: Trips
    labels: Labels

    def select(self, kept: np.ndarray) -> "Agent":
        """The same agent with only some of its trips, and their labels.

        Args:
            kept: the indices of the trips to keep, in rising order.
        """
        return Agent(self.trips.select(kept), self.labels.select(kept))


Log = Sequence[Agent]


def in_id_order(log: Log) -> list[Agent]:
    """A log's agents by their ids, for work whose random draws go by position."""
    return sorted(log, key=lambda agent: label_order(agent.trips.agent))


def find_agent(log: Log, agent: str | int | None) -> Agent:
    """The agent with this id, which can be left out if the log has no other."""
    named = [one for one in log if agent is None or str(one.trips.agent) == str(agent)]
    if len(named) != 1:
        some = ", ".join(str(trips.agent) for trips, _ in log[:10])
        if len(log) > 10:
            some += ", …"
        problem = "several agents" if named else f"no agent {agent!r}"
        raise SmtomError(f"The log has {problem}. Give --agent one of: {some}.")
    return named[0]


def held_from(trips: int, share: float) -> int:
    """Where the last share of so many trips begins. It is rounded, and never has the first."""
    if not 0 <= share < 1:
        raise SmtomError(f"--hold-last is a share from 0 to below 1, such as 0.3, not {share}.")
    return max(trips - int(share * trips + 0.5 + 1e-9), min(trips, 1))


def without_last(log: Log, share: float) -> list[Agent]:
    """A log without the last share of each agent's trips, which `--hold-last` holds out.

    Args:
        share: the share of each agent's trips to drop, from 0 to below 1. An agent's first trip is
            always kept.
    """
    return [agent.select(np.arange(held_from(len(agent.trips), share))) for agent in log]


def require_log(log: Log, places: Places) -> None:
    """Refuse anything but a log whose nodes and goals are numbered as these places are."""
    if not (isinstance(log, Sequence) and len(log) and isinstance(log[0], Agent)):
        raise SmtomError(
            'Give one log with at least one agent: what `read_log` returns, or logs["test"].'
        )
    for trips, _ in log:
        require_trips(trips, places)


def require_trips(trips: Trips, places: Places) -> None:
    """Refuse trips whose nodes and goals are not numbered as these places are."""
    if trips.numbered_by:
        fits = trips.numbered_by == places.fingerprint
    else:  # Trips that were made by hand can only be checked for contradictions.
        ends = np.array([path[-1] for path in trips.paths])
        fits = bool((ends < len(places.streets)).all())
        fits = fits and bool(((places.at_node[ends] == trips.goals) | (trips.goals < 0)).all())
    if not fits:
        raise SmtomError(
            f"The trips of agent {trips.agent} were read or simulated with another map or "
            "other places. Read the log again with this world."
        )
