"""The trips in a trace, what becomes of each, and their counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.maps.places import FARTHEST_SNAP
from smtom.bdi.maps.streets import Streets
from smtom.io.times import iso
from smtom.io.traces.cleaning import extent
from smtom.io.traces.matcher import Match, Matcher, thin
from smtom.io.traces.matching import LEAST_SHARE
from smtom.io.traces.reading import Tally, Trace
from smtom.io.traces.stays import cut_trips
from smtom.randomness import stream

KEPT, _MATCHED = "kept", "matched"
SHORT, _OFF_MAP = "too short", "beginning or ending off the map"
_OFF_STREETS, WRONG_WAY = "not along the map's streets", "against a one-way street"
ROUND, _COPY = "ending in the place where they began", "copies of another agent's"
_TRIP_COUNTS = ("found", SHORT, _OFF_MAP, _OFF_STREETS, WRONG_WAY, _MATCHED, _COPY, ROUND, KEPT)
_EXAMPLES = 12  # Of each kind, whose fixes are kept for drawing.


@dataclass(eq=False, slots=True)
class Trip:
    """A stretch of a trace between two stays.

    Attributes:
        time: when it began, in ISO 8601.
        signature: the times and positions of its first and last fix, by which a copy is known.
        outcome: "kept", or why it is left out.
        match: None if it is left out before it is matched.
        metres: [fix, 2] its thinned fixes, if it is one of the few that may be drawn.
    """

    agent: str
    time: str
    signature: tuple[float, ...]
    outcome: str = KEPT
    match: Match | None = None
    metres: np.ndarray | None = None

    @property
    def path(self) -> np.ndarray:
        """[step] nodes."""
        return self.match.path if self.match else np.empty(0, np.int64)

    @property
    def gap(self) -> float:
        """The mean metres from its fixes to its path."""
        return self.match.gap if self.match else math.nan

    @property
    def lot(self) -> float:
        """A random number of its own. The trips with the lowest are a random sample."""
        return stream("example", self.agent, self.time).random()


def trips_of(
    matcher: Matcher, trace: Trace, *, stay_metres: float, stay_minutes: float
) -> list[Trip]:
    """All of an agent's trips. Those that may be drawn keep their fixes."""
    trips, seconds = [], trace.seconds
    for fixes in cut_trips(
        seconds, trace.metres, stay_metres=stay_metres, stay_minutes=stay_minutes
    ):
        metres, first, last = trace.metres[fixes], fixes.start, fixes.stop - 1
        signature = seconds[first], seconds[last], *metres[0], *metres[-1]
        trip = Trip(trace.agent, iso(seconds[first], trace.offsets[first]), signature)
        trips.append(trip)
        if extent(metres) <= 2 * stay_metres:
            trip.outcome = SHORT
        elif not matcher.near(metres[[0, -1]], FARTHEST_SNAP).all():
            trip.outcome = _OFF_MAP
        else:
            trip.match, trip.metres = matcher(metres), metres
            trip.outcome = _outcome(trip.match, matcher.streets, metres)
    _keep_few_drawn(trips)
    for trip in trips:
        if trip.metres is not None:
            trip.metres = trip.metres[thin(trip.metres, 10)]
    return trips


def _outcome(match: Match, streets: Streets, metres: np.ndarray) -> str:
    if match.share < LEAST_SHARE or not 1 < len(match.path) <= LONGEST_ROUTE:
        return _OFF_STREETS
    short = streets.metres[match.path[[0, -1]]] - metres[[0, -1]]
    if np.hypot(*short.T).max() > FARTHEST_SNAP:
        return _OFF_STREETS
    return WRONG_WAY if match.wrong_way else KEPT


def _keep_few_drawn(trips: Sequence[Trip]) -> None:
    """Drop the fixes of all but a random few trips, the worst matches, and each agent's worst."""
    drawn = sorted((trip for trip in trips if trip.metres is not None), key=lambda trip: trip.lot)
    matched, lost = kept_trips(drawn), [trip for trip in drawn if trip.outcome != KEPT]
    by_gap = sorted(matched, key=lambda trip: trip.gap)
    worst_of_each = {trip.agent: trip for trip in by_gap}.values()
    few = {*matched[:_EXAMPLES], *lost[:_EXAMPLES], *by_gap[-_EXAMPLES:]}
    few |= {*sorted(worst_of_each, key=lambda trip: trip.gap)[-_EXAMPLES:]}
    for trip in {*drawn} - few:
        trip.metres = None


def gathered(done: Iterable[list[Trip]]) -> list[Trip]:
    """All agents' trips in one list, in which only a few keep their fixes."""
    trips, drawn = list[Trip](), list[Trip]()
    for own in done:
        trips += own
        drawn = [trip for trip in drawn + own if trip.metres is not None]
        _keep_few_drawn(drawn)
    return trips


def kept_trips(trips: Iterable[Trip]) -> list[Trip]:
    """Those that have not been left out so far."""
    return [trip for trip in trips if trip.outcome == KEPT]


def by_agent(trips: Iterable[Trip]) -> list[list[Trip]]:
    """Each agent's kept trips."""
    return [[*own] for _, own in groupby(kept_trips(trips), lambda trip: trip.agent)]


def trip_counts(trips: Sequence[Trip]) -> Counter[str]:
    """How many were found, matched and kept, and how many were left out for each reason."""
    counts = Counter(dict.fromkeys(_TRIP_COUNTS, 0))
    counts.update(trip.outcome for trip in trips)
    counts["found"], counts[_MATCHED] = len(trips), counts[KEPT] + counts[_COPY] + counts[ROUND]
    return counts


def agent_table(trips: Sequence[Trip], tally: Tally) -> pd.DataFrame:
    """The counts of trips and of fixes, with a row for each agent."""
    found = {agent: [*own] for agent, own in groupby(trips, lambda trip: trip.agent)}
    return pd.DataFrame(
        {"agent": agent}
        | {f"trips {what}": count for what, count in trip_counts(found.get(agent, [])).items()}
        | {f"fixes {what}": count for what, count in fixes.items()}
        for agent, fixes in tally.fixes.items()
    )


def outcome_table(trips: Sequence[Trip]) -> pd.DataFrame:
    """A row for each trip."""
    rows = (
        (t.agent, t.time, t.outcome, t.match.share if t.match else math.nan, t.gap) for t in trips
    )
    return pd.DataFrame(rows, columns=["agent", "time", "outcome", "share", "gap"])


def mark_copies(trips: Sequence[Trip], *, drop: bool) -> pd.DataFrame:
    """How many trips each pair of agents has in common. With `drop`, the first agent's is kept."""
    same = defaultdict(list)
    for trip in kept_trips(trips):
        same[trip.signature].append(trip)
    pairs = Counter[tuple[str, str]]()
    for first, *copies in same.values():
        pairs.update((first.agent, copy.agent) for copy in copies)
        if drop:
            for copy in copies:
                copy.outcome = _COPY
    rows = [(*pair, count) for pair, count in pairs.most_common()]
    return pd.DataFrame(rows, columns=["agent", "other", "trips"])
