"""A log's rows as trips, one at a time and not yet held against a world."""

import math
import re
import sys
from array import array
from collections.abc import Iterable, Iterator, MutableSequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from smtom.bdi.gaps import Gaps
from smtom.bdi.maps.ids import spelled
from smtom.errors import SmtomError, warn
from smtom.io.fields import Columns, as_list, as_name, as_number, listed, lost_digits
from smtom.io.logs.order import OutOfOrder, goes_back, is_day_number, runs_back
from smtom.io.tables import Row, Source, Table
from smtom.io.times import Clock

# A row is a node, a whole trip or an edge.
_LAYOUTS = [("agent", "trip", "node"), ("agent", "path"), ("agent", "trip", "from_node", "to_node")]
_OFTEN_MISSPELT = (
    "spell",
    "episode_idx",
    "arrived",
    "really_closed",
    "desire_vector",
    "belief_vector",
)
FIELDS = (
    *("agent", "trip", "node", "path", "from_node", "to_node", "step", "time", *_OFTEN_MISSPELT),
    *("false_beliefs", "place_order", "goal_poi", "character", "truth"),
)
_FIFTEEN_DIGITS = re.compile(r"\d{15}00+")  # What a spreadsheet keeps of a long number.


@dataclass(slots=True)
class Record:
    """One trip as a log gives it.

    Attributes:
        nodes: the ids or edges of its path, with None for a missing one.
        lines: the line on which it begins, or that of each node.
        fields: all of its fields, with None for a missing value. Those that its table looks
            for have that name, and the rest the log's heading.
            A value from CSV is text. Where a trip has several rows,
            the first value of each field counts.
        name: what the log calls it.
        spell: what the log calls its spell.
        clock: reads its time.
        gaps: those of its path, once that has been checked.
    """

    agent: str | int
    nodes: list[Any]
    lines: MutableSequence[int]
    fields: dict[str, Any]
    arrived: bool = True
    name: str | None = None
    spell: str | None = None
    clock: Clock = field(default_factory=Clock)
    gaps: Gaps = ()


class Misfit(Exception):
    """What is wrong with a trip, before its place in the file is added.

    Attributes:
        reason: under which it is counted if skipped; None if it cannot be skipped.
        step: the entry of the path that shows it.
    """

    def __init__(self, text: str, reason: str | None = None, step: int = 0) -> None:
        super().__init__(text)
        self.reason, self.step = reason, step


def log_table(source: Source, columns: Columns | None = None, more: Iterable[str] = ()) -> Table:
    """A log's rows, with `more` fields than `FIELDS`. A file is JSON Lines unless named as CSV."""
    return Table(source, "The log", [*more, *FIELDS], _LAYOUTS, columns, csv=False)


def read_records(table: Table, rows: Iterable[tuple[int, Row]] | None = None) -> Iterator[Record]:
    """The trips of a log, or of its rows in another order. Rows must not go back in time."""
    trips = _Trips(table)
    for line, row in table if rows is None else rows:
        try:
            whole = trips.add(line, row)
        except OutOfOrder:
            raise
        except SmtomError as error:
            raise SmtomError(f"{table.where(line)}: {error}") from None
        yield from whole
    last = [record for agent in trips.agents.values() for record in trips.close(agent)]
    trips.refuse_falling_days()
    trips.refuse_countdown()
    yield from last


@dataclass(slots=True)
class _Agent:
    """Where an agent's rows have come to. Later ones may continue its `record`."""

    record: Record | None = None
    trip: str | None = None
    spell: str | None = None
    began: Any = None  # The time of its latest trip's first row, and of the last.
    ended: Any = None
    step: float = -math.inf
    earlier: set[tuple[str | None, str | None]] | None = None


class _Trips:
    """Gathers rows into trips, and watches for rows out of order and for slips of spelling."""

    def __init__(self, table: Table) -> None:
        self.agents: dict[str, _Agent] = {}
        self._table, self._warned, self._headings = table, set[str](), set(FIELDS)
        self._spellings: dict[str, str] = {}
        self._latest = _Agent()  # That of the last row, and the cells that named its trip.
        self._cells: tuple[Any, ...] = ()
        self._first_fall: tuple[int, str] | None = None  # Of the numbers of trips or spells.
        self._has_risen = False
        self._all_days = True  # Whether every time so far could be a spreadsheet's day number.
        self._first_earlier_day: tuple[int, str] | None = None

    def add(self, line: int, row: Row) -> list[Record]:
        """Take a row, and return the trips that are now whole."""
        cells = row.get("agent"), row.get("trip"), row.get("spell"), len(row)
        if cells == self._cells and self._latest.record and "path" not in row:
            _extend(self._latest, self._latest.record, line, row)  # As most rows of a long file do.
            return []
        self._cells = cells
        if not self._headings.issuperset(row) and len(self._headings) < 100:  # This is slow.
            self._check_headings(line, row)
        name = agent_id(row)
        # Any one id may end in zeros, but a spreadsheet does it to all, and so to the first.
        if not self.agents and (cut := [c for c in cells if _FIFTEEN_DIGITS.fullmatch(str(c))]):
            self._warn("digits", line, f"if a spreadsheet saved this, {lost_digits(cut[0])}")
        if (agent := self.agents.get(key := str(name))) is None:
            agent = self.agents[key] = _Agent()
            if (first := self._spellings.setdefault(key.casefold().lstrip("0"), key)) != key:
                self._warn("agents", line, f"{key!r} and {first!r} count as two agents.")
        self._latest = agent
        spell = agent.spell if row.get("spell") is None else _name(str(row["spell"]), "spell")
        by_step = "trip" in row and ("node" in row or ("to_node" in row and "path" not in row))
        if not by_step or isinstance(row.get("path"), list):
            whole = self.close(agent)
            trip = None if row.get("trip") is None else spelled(row["trip"])
            record = self._begin(agent, name, trip, spell, line, row)
            record.nodes = [] if row.get("path") is None else as_list(row["path"])
            record.lines.append(line)
            return [*whole, record]
        if row["trip"] is None:
            raise SmtomError("the trip is empty. Fill it in.")
        whole, trip = [], _name(str(row["trip"]), "trip")
        if agent.record is None or trip != agent.trip or spell != agent.spell:
            agent.earlier = agent.earlier or set()
            if (spell, trip) in agent.earlier:
                raise SmtomError(
                    f"agent {name}, trip {trip} goes on after trip {agent.trip} began. Put each "
                    "agent's rows in the order of its visits."
                )
            agent.earlier.add((spell, trip))
            whole = self.close(agent)
            agent.record = self._begin(agent, name, trip, spell, line, row)
        _extend(agent, agent.record, line, row)
        return whole

    def close(self, agent: _Agent) -> list[Record]:
        """The agent's trip of several rows, if it has one, which now has them all."""
        record, agent.record = agent.record, None
        if record is not None and runs_back(self._table, record.fields.get("time"), agent.ended):
            raise OutOfOrder(
                f"{self._table.where(record.lines[0])}: agent {record.agent}, trip {record.name} "
                f"runs back in time, from {record.fields['time']} to {agent.ended}."
            )
        return [] if record is None else [record]

    def refuse_falling_days(self) -> None:
        """Day numbers are not read as dates, since they could as well be seconds of the day."""
        if self._all_days and self._first_earlier_day:
            line, text = self._first_earlier_day
            raise SmtomError(
                f"{self._table.where(line)}: {text}, if those are a spreadsheet's day numbers. "
                "Format the column as dates, or remove it if it holds none."
            )

    def refuse_countdown(self) -> None:
        """Without times, numbers are the only sign that a log has its newest trips first."""
        if self._first_fall is None:
            return
        line, text = self._first_fall
        if not self._has_risen:
            raise SmtomError(
                f"{self._table.where(line)}: {text}, and no number ever rises. Sort the log with "
                "the oldest rows first. If it is so already, give it times or rising numbers."
            )
        self._warn("order", line, f"{text}. Trips and spells are taken in the log's order.")

    def _begin(
        self,
        agent: _Agent,
        name: str | int,
        trip: str | None,
        spell: str | None,
        line: int,
        row: Row,
    ) -> Record:
        before, after = (agent.trip, trip) if spell == agent.spell else (agent.spell, spell)
        opens = row.get("episode_idx") in (0, "0")  # Trips may be numbered anew in each spell.
        if goes_back(self._table, agent.began, row.get("time")):
            raise OutOfOrder(
                f"{self._table.where(line)}: agent {name} goes back in time, from {agent.began} "
                f"to {row['time']}."
            )
        if self._all_days and (time := row.get("time")) is not None:
            self._all_days = is_day_number(time)
            if as_number(time) < as_number(agent.began) and not self._first_earlier_day:
                text = f"agent {name} goes back in time, from {agent.began} to {time}"
                self._first_earlier_day = line, text
        if before is not None and after is not None and not opens:
            if _is_lower(before, after):
                self._has_risen = True
            elif _is_lower(after, before) and not goes_back(
                self._table, row.get("time"), agent.began
            ):
                text = f"agent {name} goes from number {before} back to {after}"
                self._first_fall = self._first_fall or (line, text)
            elif before.casefold() == after.casefold():
                what = "trips" if spell == agent.spell else "spells"
                self._warn(what, line, f"agent {name}: {before!r} and {after!r} are two {what}.")
        agent.trip, agent.spell, agent.step = trip, spell, -math.inf
        agent.began, agent.ended = row.get("time"), None
        arrived = row.get("arrived") is None or _arrived(row["arrived"])
        return Record(name, [], array("i"), row, arrived, trip, spell, self._table.clock)

    def _check_headings(self, line: int, row: Row) -> None:
        for heading in sorted(row.keys() - self._headings):
            self._headings.add(heading)
            for meant in get_close_matches(heading.lower(), _OFTEN_MISSPELT, 1, cutoff=0.8):
                if meant not in row:
                    self._warn(heading, line, f"{heading!r} is ignored. Did you mean {meant!r}?")

    def _warn(self, kind: str, line: int, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(f"{self._table.where(line)}: {text}")


def _extend(agent: _Agent, record: Record, line: int, row: Row) -> None:
    """Add a row's node or edge to its trip."""
    node = row.get("node")
    if "node" not in row and "to_node" in row:
        node = row.get("from_node"), row["to_node"]
    if "step" in row and node is not None:
        if not (step := as_number(row["step"])) > agent.step:
            raise SmtomError(
                f"agent {record.agent}, trip {record.name}: the step {row['step']!r:.40} is not a "
                "number above the last one. Put the rows in the order of the visits."
            )
        agent.step = step
    record.nodes.append(sys.intern(node) if type(node) is str else node)
    record.lines.append(line)
    if None in record.fields.values() or len(row) > len(record.fields):
        record.fields |= {key: row[key] for key in row if record.fields.get(key) is None}
    if row.get("time") is not None:
        agent.ended = row["time"]
    if row.get("arrived") is not None:  # A trip's last word on it counts.
        record.arrived = _arrived(row["arrived"])


_name = lru_cache(maxsize=4096)(as_name)  # Row after row repeats a name.


def agent_id(row: Row) -> str | int:
    """The agent that a row names."""
    if "agent" not in row:
        raise SmtomError(
            f'the trip has no "agent_id", only {listed(row)}. Add it, or name the key that holds '
            "it with --column agent=KEY."
        )
    if (given := row["agent"]) is None:
        raise SmtomError("the agent is empty, or marked as missing. Give every row its agent_id.")
    if isinstance(given, bool | list | dict) or (isinstance(given, float) and given % 1 != 0):
        raise SmtomError(f"the agent_id is {given!r:.40}. Give text or a whole number.")
    name = _name(str(given), "agent")
    return int(name) if isinstance(given, int | float) else name


def _arrived(value: object) -> bool:
    if (truth := as_number(value)) not in (0, 1):
        raise SmtomError(f"`arrived` is {value!r:.40}. Give true or false.")
    return bool(truth)


def _is_lower(name: str, other: str) -> bool:
    with suppress(ValueError):
        return float(name) < float(other)
    return False
