"""Times as loggers write them: with an offset, on the local clock, or counted from 1970."""

import math
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from smtom.errors import SmtomError

_EARLIEST, _LATEST = 3e8, 5e9  # Seconds from 1970, to 1979 and 2128. No two units overlap.
_PER_SECOND = (1, 1e3, 1e6, 1e9)


def clock(value: Any) -> tuple[float, float]:
    """A time as the seconds from 1970 on its own clock, and that clock's seconds ahead of UTC.

    The second is NaN for a local time, and both are for a missing one.
    """
    if value is None:
        return math.nan, math.nan
    if isinstance(value, datetime):
        time = value
    elif (counted := _counted(str(value))) is not None:
        return counted, 0.0
    else:
        try:
            time = datetime.fromisoformat(str(value).replace(" UTC", "Z").replace("/", "-"))
        except ValueError:
            raise SmtomError(
                f"the time is {value!r:.40}. Give ISO 8601, as in 2024-03-31T08:15:00+02:00, or "
                "seconds or milliseconds since 1970."
            ) from None
    offset = time.utcoffset()
    ahead = math.nan if offset is None else offset.total_seconds()
    return time.replace(tzinfo=UTC).timestamp(), ahead


def _counted(text: str) -> float | None:
    """The seconds that a number stands for, in whichever unit makes it a time of GPS."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return next((number / n for n in _PER_SECOND if _EARLIEST < number / n < _LATEST), None)


def zone_named(name: str | None) -> ZoneInfo | None:
    """The time zone of --timezone."""
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SmtomError(
            f"There is no time zone {name!r}. Give a name such as Europe/Paris, or UTC."
        ) from None


def in_zone(times: np.ndarray, zone: ZoneInfo | None, where: str) -> np.ndarray:
    """[fix, 2] seconds in UTC and the local clock's lead, from what `clock` gave for each fix.

    A local time in the hour that the clocks repeat is placed by the order of the fixes.
    """
    seconds, local = times[:, 0] - times[:, 1], np.isnan(times[:, 1])
    if zone is None:
        if local.any():
            raise SmtomError(
                f"{where}: the time {_stamps(times[local, 0])[0]} has no offset from UTC. Name its "
                "time zone, as in --timezone Europe/Paris or --timezone UTC."
            )
        return np.column_stack([seconds, times[:, 1]])
    seconds[local] = _from_local(times[local, 0], zone, where)
    utc = _stamps(seconds)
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
            "forward. Check --timezone: are these times in UTC?"
        )
    seconds = wall - (stamps - first.tz_convert(None)).total_seconds().to_numpy()
    repeat = (second - first).total_seconds().to_numpy()
    twice = np.flatnonzero(repeat)
    for day in np.unique(wall[twice] // 86_400):
        fixes = twice[wall[twice] // 86_400 == day]
        steps_back = np.flatnonzero(np.diff(wall[fixes]) < 0)
        if len(steps_back) != 1:
            raise SmtomError(
                f"{where}: {stamps[fixes[0]]} came twice in {zone}, as the clocks went back, and "
                "the order of the rows does not show which is meant. Export the times with their "
                "offsets or in UTC, or remove that hour."
            )
        later = fixes[steps_back[0] + 1 :]
        seconds[later] += repeat[later]
    return seconds


def _stamps(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))


def iso(seconds: float, offset: float) -> str:
    """ISO 8601, to the second, on the local clock and with its offset."""
    return datetime.fromtimestamp(int(seconds), timezone(timedelta(seconds=offset))).isoformat()
