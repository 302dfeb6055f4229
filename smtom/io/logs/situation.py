"""A trip's time, covariates and truth, as a log's fields give them."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np

from smtom.bdi.assumptions.options import Options
from smtom.bdi.logs import Trips
from smtom.bdi.maps.ids import spelled
from smtom.bdi.tasks.beliefs import true_things
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.fields import as_list, as_number, suggestion
from smtom.io.logs.labels import Vectors
from smtom.io.logs.records import Misfit, Record
from smtom.io.times import Clock

_EPOCH = datetime(1970, 1, 1)


class SituationChecker:
    """Reads what holds before a record's trip, or raises `Misfit`.

    Args:
        live: the records come from a watcher's events, which have no columns to choose from.

    Attributes:
        names: the covariates, in the order in which `covariates` gives them.
        truths: [row, thing] the distinct truths.
    """

    def __init__(self, world: World, *, live: bool = False) -> None:
        self._world, self._things, self._live = world, world.places.things, live
        self._by_spelling = {spelled(name): thing for thing, name in enumerate(self._things)}
        self.names = ("time", "utc_offset", *world.covariates)
        self.truths = Vectors(len(self._things))
        prior = world.truth.initial() if world.truth else None
        self._only_truth = None  # A log need not give a truth that never varies.
        if isinstance(prior, Options) and len(prior.values) == 1:
            self._only_truth = self._row(np.flatnonzero(prior.values[0].numpy() == 0).tolist())

    def covariates(self, record: Record) -> list[float]:
        """The values of `names`. A time that the world does not read is NaN if it is unreadable."""
        for name in self._world.fields:
            if record.fields.get(name) is None:
                mend = (
                    f'Send "{name}" with the trip\'s first node.'
                    if self._live
                    else f"Give it one, or name its column with --column {name}=HEADING."
                )
                raise Misfit(f"it has no {name}, which this world reads. {mend}", f"with no {name}")
        values = [math.nan, math.nan]
        try:
            if (time := record.fields.get("time")) is not None:
                values = _hours(time, record.clock)
        except SmtomError as error:
            if "time" in self._world.fields:
                raise Misfit(str(error)) from None
        for name in self._world.covariates:
            values.append(as_number(given := record.fields[name]))
            if not math.isfinite(values[-1]):
                raise Misfit(f"its {name} is {given!r:.40}. Give a number, as in 1500 or 1.5.")
        return values

    def truth(self, record: Record, in_spell: int | None) -> int:
        """The row of `truths`, or -1 if the world has none. `in_spell` is that of its spell."""
        if self._world.truth is None:
            return -1
        if self._world.task is not None:
            return self._true_world(record, in_spell)
        if (given := record.fields.get("really_closed")) is None:
            if (row := self._only_truth if in_spell is None else in_spell) is None:
                raise Misfit(
                    "it has no really_closed, which this world's [truth] needs. List the places "
                    "and barriers that were closed, or write [] for none."
                )
            return row
        if in_spell not in (None, row := self._row(self._closed(given))):
            raise Misfit(
                f"really_closed changes to {given!s:.60} within a spell, and the truth holds for "
                "a whole one. Open a new spell here, with `spell` or `episode_idx`."
            )
        return row

    def _true_world(self, record: Record, in_spell: int | None) -> int:
        """A task's truth is the name of a possible world. Where it is left out, it is all NaN."""
        if record.fields.get("really_closed"):
            raise Misfit("in a task, name the true world under `truth`, and not really_closed.")
        if (name := record.fields.get("truth")) is None and in_spell is not None:
            return in_spell
        if (row := self.truths.rows.get(key := name if name is None else spelled(name))) is None:
            try:
                unknown = np.full(len(self._things), np.nan)
                things = unknown if name is None else true_things(self._world.places, name)
            except SmtomError as error:
                raise Misfit(str(error).replace("The", "the", 1)) from None
            row = self.truths.add(key, things)
        if in_spell is not None and list(self.truths[in_spell]) != list(self.truths[row]):
            raise Misfit(
                f"the truth becomes {name!r:.40} within a spell, and it holds for a whole one. "
                "Give it with the spell's first trip, or open a new spell with `spell`."
            )
        return row

    def _closed(self, given: Any) -> list[int]:
        if isinstance(given, Mapping):  # As in {"gym": true, "bridge": false}.
            if any(as_number(shut) not in (0, 1) for shut in given.values()):
                raise Misfit(f'really_closed is {given!s:.60}. List what was closed, as ["gym"].')
            self._closed(list(given))  # It refuses an unknown name.
            given = [name for name, shut in given.items() if as_number(shut)]
        if isinstance(given, str) and spelled(one := given.strip("[]'\" ")) in self._by_spelling:
            given = [one]  # One name, which may have spaces or commas in it.
        closed = []
        for name in [] if given == "none" else as_list(given):
            if name in self._things:
                closed.append(self._things.index(name))
            elif spelled(name) in self._by_spelling:
                closed.append(self._by_spelling[spelled(name)])
            else:
                raise Misfit(
                    f"really_closed lists {name!r:.40}, which is no place or barrier. "
                    + suggestion(str(name), self._things)
                )
        return closed

    def _row(self, closed: list[int]) -> int:
        if (row := self.truths.rows.get(key := frozenset(closed))) is None:
            row = self.truths.add(key, np.isin(range(len(self._things)), closed, invert=True) * 1.0)
        return row


def situation_fields(world: World, trips: Trips, trip: int) -> dict[str, Any]:
    """One trip's time, covariates and truth as a log gives them."""
    fields: dict[str, Any] = {name: float(row[trip]) for name, row in trips.covariates.items()}
    offset = fields.pop("utc_offset", None)
    if "time" in fields:
        clock = _EPOCH + timedelta(seconds=round(fields["time"] * 3600))
        zone = None if offset is None else timezone(timedelta(seconds=round(offset * 3600)))
        fields["time"] = clock.replace(tzinfo=zone).isoformat()
    if trips.truth is not None and world.task is not None:
        for true in np.flatnonzero(trips.truth[trip, len(world.places) :] == 1):
            fields["truth"] = world.places.possible_worlds[true]
    elif trips.truth is not None:
        things = world.places.things
        fields["really_closed"] = [things[j] for j in np.flatnonzero(trips.truth[trip] == 0)]
    return fields


def _hours(given: Any, clock: Clock) -> list[float]:
    """The hours on a time's own clock since 1970 began, and its offset from UTC or NaN."""
    if not (time := clock(given)).has_hour:
        raise SmtomError(
            f"the time {given!r:.40} has no hour. Give ISO 8601, as in 2024-05-01T08:30:00+02:00."
        )
    return [time.seconds / 3600, time.offset / 3600]
