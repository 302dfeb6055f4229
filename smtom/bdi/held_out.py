"""Which trips of a log may be scored: those that are held out, and that nothing learned from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import numpy as np

from smtom.bdi.learned import Learned
from smtom.bdi.logs import Agent, Log, Trips, held_from
from smtom.bdi.world import World
from smtom.errors import SmtomError

Masks = list[np.ndarray]  # [agent][trip]


@dataclass(frozen=True)
class Hold:
    """The trips that `--hold-last` or `--hold-from` keeps back from learning.

    Attributes:
        last: the last share of each agent's trips.
        since: the trips from this date, or date and time, on. It is on the log's local clock
            unless it has an offset from UTC.
    """

    last: float = 0.0
    since: date | str | None = None

    def __post_init__(self) -> None:
        held_from(1, self.last)  # It refuses a bad share.
        if self.since is not None and self.last:
            raise SmtomError("Give --hold-last or --hold-from, not both.")
        if self.since is not None:
            _moment(self.since)

    def __bool__(self) -> bool:
        return bool(self.last) or self.since is not None

    def __str__(self) -> str:
        return f"--hold-last {self.last:g}" if self.since is None else f"--hold-from {self.since}"

    def held(self, trips: Trips) -> np.ndarray:
        """[trip] whether each of an agent's trips is kept back."""
        if self.since is None:
            return np.arange(len(trips)) >= held_from(len(trips), self.last)
        cut, unknown = _moment(self.since), np.full(len(trips), np.nan)
        hours, needed = trips.covariates.get("time", unknown), "a `time`"
        if cut.tzinfo is not None:
            hours = hours - trips.covariates.get("utc_offset", unknown)
            needed = "a `time` that, like the date, has an offset from UTC"
        if np.isnan(hours).any():
            where = trips.where(int(np.isnan(hours).argmax()))
            raise SmtomError(f"{where}: --hold-from needs every trip to have {needed}.")
        seconds = cut.replace(tzinfo=cut.tzinfo or UTC).timestamp()
        return np.logical_or.accumulate(hours * 3600 > seconds - 1e-3)

    def first_held(self, times: Sequence[str]) -> int:
        """Where the held trips begin, among an agent's that have these times in ISO 8601."""
        if self.since is None:
            return held_from(len(times), self.last)
        cut = _moment(self.since)
        moments = map(datetime.fromisoformat, times)
        # A time without an offset is taken to be on the date's clock, and the reverse.
        on_clock = (m if m.tzinfo and cut.tzinfo else m.replace(tzinfo=cut.tzinfo) for m in moments)
        return next((number for number, m in enumerate(on_clock) if m >= cut), len(times))

    def earlier(self, log: Log) -> list[Agent]:
        """A log without the trips that are kept back, and without agents who have no others."""
        kept = [agent.select(np.flatnonzero(~self.held(agent.trips))) for agent in log]
        if not any(len(trips) for trips, _ in kept):
            raise SmtomError(f"{self} leaves no trip to learn from. Give a later date.")
        return [agent for agent in kept if len(agent.trips)]


def trips_before(log: Log, day: date | str) -> list[Agent]:
    """A log without the trips that `--hold-from` holds out, to fit a world to.

    Args:
        log: a log in which every trip has a time.
        day: the first day that is held out, as a date or as text such as "2024-05-08". It may have
            a time of day, which is on the log's local clock unless it has an offset from UTC.
    """
    return Hold(since=day).earlier(log)


def _moment(since: date | str) -> datetime:
    try:
        return datetime.fromisoformat(str(since).strip())
    except ValueError:
        raise SmtomError(
            f"--hold-from cannot read {since!r}. Give the year first, as in 2024-05-08 or "
            "2024-05-08T12:00."
        ) from None


def is_unlabelled(log: Log) -> bool:
    """Whether a log lacks the true desires and beliefs that a simulated one has."""
    return all(labels.desire is None and labels.belief is None for _, labels in log)


def is_unfitted(world: World) -> bool:
    """Whether a world rests on counts of a log, as the `people` preset does, and has none yet."""
    counts = [one.counts for one in world.assumptions.values() if hasattr(one, "counts")]
    return bool(counts) and not (any(counts) or world.learned.fitted)


def needs_fitting(world: World, log: Log) -> bool:
    """Whether an unfitted world meets real trips, and not those that it simulated."""
    simulated = not is_unlabelled(log) or log[0].labels.character in world.characters
    return is_unfitted(world) and not simulated


def learned_trips(worlds: Iterable[World], logs: Sequence[Log]) -> list[Masks]:
    """[log][agent][trip] whether any of the worlds learned from a trip.

    It refuses to tell, for a real log, if a world is unfitted, has counts of unknown trips, or has
    learned from visits that cannot be told from these.

    """
    found = [[np.zeros(len(trips), bool) for trips, _ in log] for log in logs]
    is_real = any(map(is_unlabelled, logs))
    agents = [trips for log in logs for trips, _ in log]
    for world in worlds:
        if any(needs_fitting(world, log) for log in logs):
            raise SmtomError(
                "This world is a preset that has not been fitted, so its scores would mean "
                "nothing. Run `smtom fit LOG --world WORLD --hold-last 0.3 --out fitted.toml`, "
                "and score fitted.toml."
            )
        record = record_of(world, logs)
        if is_real and record.unrecorded:
            raise SmtomError(
                "This world has counts of trips but no record of which, and they are not the "
                "counts of this log or of its earlier trips. Give the log that it was fitted to "
                "as --train LOG, or fit it again."
            )
        if is_real and (doubted := record.in_doubt(world.streets, agents)).any():
            raise SmtomError(
                f"This world has learned from visits of agent {agents[doubted.argmax()].agent}, "
                "and the log lacks some of them. Without times, the rest cannot be told from later "
                "visits. Keep every row that it learned from, or give the visits times. If these "
                "are all later visits, give the log that it was fitted to as --train LOG."
            )
        for masks, log in zip(found, logs, strict=True):
            among = record.among(world.streets, [trips for trips, _ in log])
            for mask, own in zip(masks, among, strict=True):
                mask |= own
    return found


def nothing_left(trips: int) -> SmtomError:
    """The error for a log whose trips to score have all been learned from."""
    return SmtomError(
        f"No trip is left to score: the world or the run has learned from all {trips:,} that were "
        "asked for. Score other trips, or start again from the unfitted world with --hold-last 0.3 "
        "or --hold-from DATE on each of `import --find-places`, `fit` and `amortize --tune`."
    )


def record_of(world: World, logs: Iterable[Log]) -> Learned:
    """A world's record. If its file had none, the trips are sought in some logs by their counts."""
    for log in logs if world.learned.unrecorded else ():
        if counted := _counted_trips(world, log):
            return replace(world.learned.plus(world.streets, counted), unrecorded=frozenset())
    return world.learned


def _counted_trips(world: World, log: Log) -> list[Trips]:
    """The trips that some `--hold-last` leaves, if they give the counts of a world of format 2.

    Those are by goal. An agent's n trips with the same start and goal count √n.
    """
    stored = getattr(world.desires, "counts", {})
    wanted = np.array([stored.get(name, 0.0) for name in world.places.ids])
    rows = []  # For each finished trip: the least share that holds it out, its goal, what it adds.
    for trips, _ in log:
        alike = Counter[tuple[int, int]]()
        for trip in np.flatnonzero(trips.goals >= 0).tolist():
            pair = trips.starts[trip], trips.goals[trip]
            alike[pair] += 1
            share = (len(trips) - trip - 0.5) / len(trips) if trip else 1.0
            rows.append((share, pair[1], alike[pair] ** 0.5 - (alike[pair] - 1) ** 0.5))
    if not (rows and stored):
        return []
    share, goal, added = np.array(sorted(rows, reverse=True)).T
    least = share[np.abs(added.cumsum() - wanted.sum()).argmin()]
    counts = np.bincount(goal.astype(int), added * (share >= least), len(wanted))
    if not np.allclose(counts, wanted, rtol=0, atol=1e-3):
        return []
    return [trips for trips, _ in Hold(max(least - 1e-7, 0)).earlier(log)]
