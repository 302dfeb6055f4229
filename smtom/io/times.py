"""Times as loggers and spreadsheets write them: the one reader, for traces and logs alike."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from smtom.errors import SmtomError

DATE_ORDERS = ("day-first", "month-first")
_EARLIEST, _LATEST = 3e8, 5e9  # Seconds from 1970, to 1979 and 2128. No two units overlap.
_PER_SECOND = (1, 1e3, 1e6, 1e9)
_YEARS = range(1700, 2250)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# pandas makes up the day, month or year that a text lacks, so a text must show all three.
_DATED = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?|(?:19|20)\d{{6}}(?![.,])"
    rf"|.*?(?:\d\W*{_MONTH}\W*\d\d|{_MONTH}\W*\d\d?(?!\d))",
    re.IGNORECASE,
)
_HOUR = re.compile(r"(?<![+\d])\d\d?:\d\d|\dT\d|\d{8} ?\d{4}|-\d\d \d|\d ?[ap]\.?m", re.IGNORECASE)
# With dashes, a year of two digits may as well be the first number.
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!-)\d\d)(?!\d)")
_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")  # pandas takes UTC+2 for two hours behind.
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*\s*(?:[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?[-+\d:]*", re.I)


class Time(NamedTuple):
    """A time as it was written.

    Attributes:
        seconds: since 1970 began, on its own clock.
        offset: the seconds by which that clock is ahead of UTC; NaN if it does not say.
        has_hour: False for a date alone, which stands at midnight.
    """

    seconds: float
    offset: float
    has_hour: bool = True

    @property
    def instant(self) -> float:
        """Seconds by which to put times in order: in UTC if the offset is known."""
        return self.seconds if math.isnan(self.offset) else self.seconds - self.offset


class AmbiguousDate(SmtomError):
    """A date such as 03/04/2024, in a column that does not show whether the day comes first."""


class Clock:
    """Reads the times of one column. A value that cannot be read raises `SmtomError`.

    Args:
        column: all of its values. They are looked at only if a date could be read in two ways.
        date_order: one of `DATE_ORDERS`, if it is known.
        utc: whether a time without an offset is in UTC.
    """

    def __init__(
        self, column: Iterable[Any] = (), *, date_order: str | None = None, utc: bool = False
    ) -> None:
        if date_order not in (None, *DATE_ORDERS):
            raise SmtomError(f"--date-order is {' or '.join(DATE_ORDERS)}, not {date_order!r}.")
        self.date_order, self.utc, self._column = date_order, utc, column

    def __call__(self, value: Any) -> Time:
        if isinstance(value, datetime):
            stamp, has_hour = value, True
        elif (counted := _counted(text := str(value).strip())) is not None:
            return Time(counted, 0.0)
        else:
            stamp, has_hour = self._parsed(text), bool(_HOUR.search(text))
        days = stamp.toordinal() - date(1970, 1, 1).toordinal()
        minutes = (24 * days + stamp.hour) * 60 + stamp.minute
        seconds = 60 * minutes + stamp.second + stamp.microsecond / 1e6
        if (offset := stamp.utcoffset()) is None:
            return Time(seconds, 0.0 if self.utc else math.nan, has_hour)
        return Time(seconds, offset.total_seconds(), has_hour)

    def _parsed(self, given: str) -> datetime:
        text = given
        if parts := _YEAR_LAST.match(text):
            text = self._year_first(parts) + text[parts.end() :]
        with suppress(ValueError, OverflowError):
            if _DATED.match(text):
                stamp = pd.Timestamp(_BEFORE_OFFSET.sub("", text))
                if stamp.year in _YEARS:
                    return stamp
        raise SmtomError(
            f"the time is {given!r:.40}. Give a date and a time, best in ISO 8601, as in "
            "2024-03-31T08:15:00+02:00, or seconds or milliseconds since 1970."
        )

    def _year_first(self, parts: re.Match[str]) -> str:
        """A date such as 25/03/2024, as 2024-03-25."""
        first, mark, second, year = parts.groups()
        shown = _order_shown(parts)
        if self.date_order is None and (shown or int(first) != int(second)):
            column, self._column = self._column, ()
            orders = (_order_shown(_YEAR_LAST.match(str(value))) for value in column)
            by_custom = "day-first" if mark == "." else None  # No country writes 03.25.2024.
            self.date_order = shown or next(filter(None, orders), by_custom)
            if self.date_order is None:
                raise AmbiguousDate(
                    f"the date {parts[0]} may have its day or its month first, and no other date "
                    "shows which. Write the year first, as in 2024-03-31."
                )
        if shown not in (None, self.date_order):
            raise SmtomError(
                f"the date {parts[0]} is {shown}, but the others are {self.date_order}. Write them "
                "all with the year first, as in 2024-03-31."
            )
        day, month = (first, second) if self.date_order == "day-first" else (second, first)
        century = "" if len(year) == 4 else "20" if year < "69" else "19"
        return f"{century}{year}-{month:0>2}-{day:0>2}"


def _order_shown(parts: re.Match[str] | None) -> str | None:
    """The order of a date in which one number is too high for a month."""
    if parts is None or (int(parts[1]) > 12) == (int(parts[3]) > 12):
        return None
    return "day-first" if int(parts[1]) > 12 else "month-first"


def _counted(text: str) -> float | None:
    """The seconds that a number stands for, in whichever unit makes it a time of GPS."""
    if ":" not in text:
        with suppress(ValueError):
            number = float(text.replace(",", "."))
            return next((number / n for n in _PER_SECOND if _EARLIEST < number / n < _LATEST), None)
    return None


def is_time_of_day(value: Any) -> bool:
    """Whether a value is a time without its date, such as 08:15 or 8:15:30 PM."""
    return bool(_TIME_OF_DAY.fullmatch(str(value)))


def on_day(day: Any, time_of_day: Any) -> str:
    """A date and a time of day as one text. A spreadsheet may have put midnight after the date."""
    return f"{re.sub(r'[T ]0?0:00[:.0]*$', '', str(day))} {time_of_day}"


def zone_named(name: str | None) -> ZoneInfo | None:
    """The time zone of --timezone."""
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SmtomError(
            f"There is no time zone {name!r}. Give a name such as Europe/Paris, or UTC."
        ) from None


def in_zone(times: np.ndarray, zone: ZoneInfo | None, where: str) -> np.ndarray:
    """[fix, 2] seconds in UTC and the local clock's lead, from each fix's `Time`.

    A local time in the hour that the clocks repeat is placed by the order of the fixes, and is NaN
    if that does not show which is meant.
    """
    seconds, local = times[:, 0] - times[:, 1], np.isnan(times[:, 1])
    if zone is None:
        if local.any():
            raise SmtomError(
                f"{where}: the time {_stamps(times[local, 0])[0]} has no offset from UTC. Name the "
                "local time zone, as in --timezone Europe/Paris. If the times are in UTC and not "
                "on the local clock, pass --utc as well."
            )
        return np.column_stack([seconds, times[:, 1]])
    seconds[local] = _from_local(times[local, 0], zone, where)
    utc = _stamps(np.nan_to_num(seconds))
    ahead = utc.tz_localize(UTC).tz_convert(zone).tz_localize(None) - utc
    return np.column_stack([seconds, ahead.total_seconds()])


def _from_local(wall: np.ndarray, zone: ZoneInfo, where: str) -> np.ndarray:
    """[fix] seconds in UTC, from seconds on a zone's clock."""
    stamps = _stamps(wall)
    first, second = (
        stamps.tz_localize(zone, ambiguous=np.full(len(wall), summer), nonexistent="NaT")
        for summer in (True, False)
    )
    if first.hasnans:
        raise SmtomError(
            f"{where}: there was no {stamps[first.isna()][0]} in {zone}, as the clocks went "
            "forward. If these times are in UTC, pass --utc."
        )
    seconds = wall - (stamps - first.tz_convert(None)).total_seconds().to_numpy()
    repeat = (second - first).total_seconds().to_numpy()
    twice = np.flatnonzero(repeat)
    for day in np.unique(wall[twice] // 86_400):
        fixes = twice[wall[twice] // 86_400 == day]
        steps_back = np.flatnonzero(np.diff(wall[fixes]) < 0)
        if len(steps_back) == 1 and len(fixes) > 2:
            later = fixes[steps_back[0] + 1 :]
            seconds[later] += repeat[later]
        else:
            seconds[fixes] = np.nan
    return seconds


def _stamps(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))


def iso(seconds: float, offset: float) -> str:
    """ISO 8601, to the second, on the local clock and with its offset."""
    return datetime.fromtimestamp(int(seconds), timezone(timedelta(seconds=offset))).isoformat()
