"""The order of a log's rows, as far as their times show it."""

import math
from contextlib import suppress
from itertools import pairwise
from typing import Any

from smtom.bdi.maps.ids import spelled
from smtom.errors import SmtomError
from smtom.io.fields import as_number
from smtom.io.tables import Row, Table
from smtom.io.times import DATE_ORDERS, AmbiguousDate, Clock, is_time_of_day, on_day

_HALF_A_DAY = 43_200  # Seconds.
_FIRST_DAY, _LAST_DAY = 32_874, 54_789  # A spreadsheet's numbers for 1990 and 2050.


class OutOfOrder(SmtomError):
    """Rows that go back in time. `in_time_order` may be able to sort them."""


def goes_back(table: Table, first: Any, second: Any) -> bool:
    """Whether the second time is before the first, however 01/02 is read. Both need a date."""
    if first is None or second is None or first is second:
        return False
    both = zip(_instants(table, first), _instants(table, second), strict=True)
    return all(later < earlier for earlier, later in both)


def is_day_number(value: Any) -> bool:
    """Whether a time could be a spreadsheet's number for a date, as 45376.5 is."""
    return _FIRST_DAY <= as_number(value) < _LAST_DAY


def runs_back(table: Table, first: Any, last: Any) -> bool:
    """`goes_back` for the two ends of a trip, where a number or a time of day will do too."""
    if is_time_of_day(first) and is_time_of_day(last):
        began, ended = (_instants(table, on_day("2000-01-01", time))[0] for time in (first, last))
        return (ended - began) % (2 * _HALF_A_DAY) > _HALF_A_DAY  # A trip may pass midnight.
    began, ended = as_number(first), as_number(last)
    passes_midnight = began - ended > 12 and 23 <= began < 24  # In hours.
    return (ended < began and not passes_midnight) or goes_back(table, first, last)


def in_time_order(table: Table, problem: OutOfOrder) -> list[tuple[int, Row]]:
    """All rows, each agent's by their times. If those leave a doubt, the problem is refused."""
    agents: dict[str, list[tuple[int, Row]]] = {}
    if table.can_repeat:
        for line, row in table:
            agents.setdefault(spelled(row.get("agent")), []).append((line, row))
    ordered = [_sorted(table, rows) for rows in agents.values()]
    if not ordered or None in ordered:
        raise SmtomError(
            f"{problem} Sort the rows with the oldest first, or give each a date and a time of "
            "its own, by which they are then sorted."
        )
    return [row for rows in ordered for row in rows or ()]


def _sorted(table: Table, rows: list[tuple[int, Row]]) -> list[tuple[int, Row]] | None:
    """One agent's rows by time and then by step; None if two cannot be told apart so."""
    times = [_instants(table, row.get("time")) for _, row in rows]
    if all(a <= b for pair in pairwise(times) for a, b in zip(*pair, strict=True)):
        return rows
    steps = [as_number(row.get("step", 0)) for _, row in rows]
    order = sorted(range(len(rows)), key=lambda row: (times[row][0], steps[row]))
    for before, after in pairwise(order):
        readings = zip(times[before], times[after], strict=True)
        if not all(a < b or (a == b and steps[before] < steps[after]) for a, b in readings):
            return None
    return [rows[row] for row in order]


def _instants(table: Table, value: Any) -> tuple[float, ...]:
    """A time's instant with the day first and with the month first; NaN if it cannot be read."""
    with suppress(SmtomError):
        try:
            return (table.clock(value).instant,) * len(DATE_ORDERS)
        except AmbiguousDate:
            return tuple(Clock(date_order=order)(value).instant for order in DATE_ORDERS)
    return (math.nan,) * len(DATE_ORDERS)
