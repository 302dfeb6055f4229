"""Logs of visits: a row for each, with an agent, a place and perhaps the time of the arrival."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_name, as_number
from smtom.io.logs.records import FIELDS, Misfit, Record, agent_id
from smtom.io.logs.situation import situation_fields
from smtom.io.tables import Source, Table
from smtom.io.times import AmbiguousDate

_OF_PATHS = ("trip", "node", "path", "from_node", "to_node", "step", "arrived", "goal_poi")
_FIELDS = ("agent", "place", *(field for field in FIELDS if field not in _OF_PATHS))


def visit_table(source: Source, columns: Columns | None = None, more: Iterable[str] = ()) -> Table:
    """The rows of a log of visits, with `more` fields than the usual ones."""
    return Table(source, "The visits", [*more, *_FIELDS], [("agent", "place")], columns)


def visit_records(table: Table, world: World, most: int) -> Iterator[Record]:
    """Each agent's visits in order: by their times if all have one, and otherwise as listed."""
    agents = defaultdict[str, list[Record]](list)
    for count, (line, row) in enumerate(table):
        try:
            if count == most:
                raise SmtomError(f"a log may have {most:,} visits. Split it by agent.")
            spell = None if row.get("spell") is None else as_name(row["spell"], "spell")
            given = agent_id(row), [row.get("place")], array("i", [line]), row
            record = Record(*given, spell=spell, clock=table.clock)
        except SmtomError as error:
            raise SmtomError(f"{table.where(line)}: {error}") from None
        agents[str(record.agent)].append(record)
    for records in agents.values():
        yield from (records[row] for row in _order(table, records, "time" in world.fields))


def _order(table: Table, records: list[Record], needs_times: bool) -> np.ndarray:
    """The order of one agent's visits. If their times leave it in doubt, they are refused."""
    dates = np.array([_instant(table, record) for record in records])
    numbers = np.array([as_number(record.fields.get("time")) for record in records])
    numbers[np.isfinite(dates)] = np.nan
    times = dates if np.isfinite(dates).any() else numbers
    order, timed = np.arange(len(records)), np.isfinite(times)
    if timed.all() or needs_times:  # The reader refuses those that have no time.
        order[timed] = order[timed][times[timed].argsort(kind="stable")]
        return order
    if (plain := np.isfinite(numbers) & ~timed).any():
        raise SmtomError(
            f"{table.where(records[plain.argmax()].lines[0])}: this time is a plain number, and "
            "others are dates, so their order is unknown. Format the whole column as dates."
        )
    if (np.diff(times[timed]) < 0).any():
        raise SmtomError(
            f"{table.where(records[timed.argmin()].lines[0])}: this visit has no time that can be "
            "read, and its agent's others go back in time. Give it one, or sort the rows."
        )
    return order


def visit_fields(log: Log, world: World) -> Iterator[dict[str, Any]]:
    """A log's rows. Desires and beliefs are left out, as they have a number for every place."""
    for trips, labels in log:
        traits = {name: value.tolist() for name, value in labels.traits.items()}
        spells = trips.spells.tolist()
        for trip in np.flatnonzero(trips.goals >= 0).tolist():
            row = {"agent_id": trips.agent, "place": world.places.ids[trips.goals[trip]]}
            row |= {"spell": spells[trip]} if spells[-1] else {}
            yield row | situation_fields(world, trips, trip) | traits


def has_hours(table: Table) -> bool:
    """Whether any visit has a date with a time of day."""
    for line, row in table:
        try:
            if row.get("time") is not None and table.clock(row["time"]).has_hour:
                return True
        except AmbiguousDate as error:
            raise SmtomError(f"{table.where(line)}: {error}") from None
        except SmtomError:
            continue
    return False


def _instant(table: Table, record: Record) -> float:
    """A visit's time in seconds; NaN if it has none that can be read."""
    if (time := record.fields.get("time")) is None:
        return math.nan
    try:
        return table.clock(time).instant
    except AmbiguousDate as error:
        raise SmtomError(f"{table.where(record.lines[0])}: {error}") from None
    except SmtomError:
        return math.nan


class VisitChecker:
    """Turns a visit into a trip from its agent's last place, or raises `Misfit`."""

    def __init__(self, world: World) -> None:
        self._places = world.places
        self._numbers = {name: place for place, name in enumerate(world.places.ids)}
        self._last: dict[str, int] = {}

    def __call__(self, record: Record, truth: Sequence[float] | None) -> tuple[np.ndarray, int]:
        places, (given,) = self._places, record.nodes
        start = self._last.pop(str(record.agent), places.nowhere)  # Unknown after a skipped visit.
        try:
            name = None if given is None else as_name(given, "place")
        except SmtomError as error:
            raise Misfit(str(error)) from None
        if (place := self._numbers.get(name or "", places.elsewhere)) < 0:
            mend = "or make the world with --elsewhere, which takes every other place."
            if name is None:
                raise Misfit(f"its place is empty. Fill it in, {mend}", "with no place")
            raise Misfit(f"the world has no place {name!r}. Add it, {mend}", "at an unknown place")
        if truth is not None and not truth[place]:
            raise Misfit(f"it visits {name!r}, which is really closed.", "at a closed place")
        self._last[str(record.agent)] = place
        return np.array([start, place], np.int32), place
