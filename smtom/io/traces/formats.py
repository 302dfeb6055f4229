"""Fixes as files hold them: tables, GPX, and GeoLife's PLT."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np
import pandas as pd
import shapely

from smtom import files
from smtom.bdi.maps.streets import METRES_PER_DEGREE
from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_name, as_number, as_position, bare, cleaned, listed
from smtom.io.geojson import as_shape
from smtom.io.tables import GEOJSON, NOT_READ, PARQUET, Row, Source, Table
from smtom.io.text import read_text, uncompressed_name
from smtom.io.times import AmbiguousDate, Clock
from smtom.io.traces.cleaning import OFTEN, zigzags

# Those that are opened in a folder.
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".gpx", ".plt", *PARQUET, *GEOJSON, *NOT_READ)
LARGEST_GPX = 200_000_000  # Bytes. The whole of one is held in memory.
FIELDS = ("agent", "time", "date", "finished", "lat", "lon", "geometry", "accuracy", "ns", "ew")
POSITION = ("lat", "lon", "geometry")  # Places have these too.
_LAYOUTS = [("time", "lat", "lon"), ("time", "geometry")]
_ROWS = 50_000  # Of a table, held at a time.
_BURST = 60  # Fixes, within which zigzags that come `OFTEN` are looked into.
_MEASURED = re.compile("provider|accuracy|activity|dop|sat|^alt|^ele|speed|bearing|battery")
_NO_POSITION = re.compile(r"-?999+(\.\d*)? -?999+(\.\d*)?|181(\.0*)? 91(\.0*)?")
_PLT_HEADER = 6  # Lines.
_PLT_EPOCH = 25_569  # Its day number for 1 January 1970.
_NO_TIME = math.nan, math.nan


class Reading(NamedTuple):
    """How to read traces, as `match_traces` has it."""

    noise: float
    timezone: str | None = None
    utc: bool = False
    date_order: str | None = None
    columns: Columns | None = None


class Batch(NamedTuple):
    """Some of one agent's fixes, in the file's order.

    Attributes:
        agent: None if the file names none.
        fixes: [fix, 5] the `seconds` and `offset` of a `Time`, longitude, latitude, and the stated
            accuracy in metres. What is missing is NaN.
        is_track: they are one whole track of GPX, whose order holds even without times.
    """

    agent: str | None
    fixes: np.ndarray
    is_track: bool = False


def read_fixes(source: Source, how: Reading) -> Iterator[Batch]:
    """The fixes of a file, a data frame or a list of records."""
    if isinstance(source, Path) and suffix_of(source) == ".gpx":
        yield from (Batch(None, np.array(track), True) for track in _Gpx(source).tracks if track)
    elif isinstance(source, Path) and suffix_of(source) == ".plt":
        yield Batch(None, _plt(source))
    else:
        table = Table(source, "The traces", FIELDS, _LAYOUTS, how.columns, shared=POSITION)
        yield from _table(table, how)


def suffix_of(path: Path) -> str:
    """The suffix that says what a file holds."""
    return uncompressed_name(path).suffix.lower()


def _table(table: Table, how: Reading) -> Iterator[Batch]:
    numbered = iter(table)
    while rows := list(islice(numbered, _ROWS)):
        is_movebank = bare(table.headings.get("lat", "")) == "locationlat"  # Its times are UTC.
        table.clock.utc |= how.utc or is_movebank
        table.clock.date_order = table.clock.date_order or how.date_order
        fixes = defaultdict[str | None, list[tuple[float, ...]]](list)
        for number, row in rows:
            try:
                own, agent = _fixes_in(row, table.clock), row.get("agent")
                if agent is None and "agent" in table.headings:
                    if math.isnan(own[0][2]):  # Such as a row of totals.
                        continue
                    raise SmtomError("the fix has no agent. Name one, or remove the row.")
                fixes[None if agent is None else as_name(agent, "agent")] += own
            except SmtomError as error:
                mend = " Or pass --date-order day-first or --date-order month-first."
                text = f"{error}{mend if isinstance(error, AmbiguousDate) else ''}"
                raise SmtomError(f"{table.where(number)}: {text}") from None
        if len(fixes.get(None, ())) == len(rows):
            _refuse_several(table, [row for _, row in rows], np.array(fixes[None]), how.noise)
        yield from (Batch(agent, np.array(own)) for agent, own in fixes.items())


def _fixes_in(row: Row, clock: Clock) -> list[tuple[float, ...]]:
    """A row's fix, or the points of its line, as trackintel's triplegs have."""
    time = _time(clock, row.get("time"))
    accuracy = math.nan if row.get("accuracy") is None else as_number(row["accuracy"])
    given = row.get("geometry")
    # Beside lat and lon, a geometry in text may be in some projection.
    if (
        given is None
        or time is _NO_TIME
        or (isinstance(given, str) and row.keys() >= {"lat", "lon"})
    ):
        lon, lat = _position(row.get("lon"), row.get("lat"))
        lon = -abs(lon) if row.get("ew") == "W" else lon  # Some loggers give the sign apart.
        return [(*time, lon, -abs(lat) if row.get("ns") == "S" else lat, accuracy)]
    if (shape := as_shape(given)).is_empty:
        return [(*time, math.nan, math.nan, accuracy)]
    if max(map(abs, shape.bounds)) > 180:
        raise SmtomError(f"the geometry {shape.wkt:.40} is not in degrees. Export it in WGS 84.")
    points = [_position(*point) for point in shapely.get_coordinates(shape).tolist()]
    if shape.geom_type == "Point":
        return [(*time, *points[0], accuracy)]
    if shape.geom_type != "LineString" or row.get("finished") is None:
        raise SmtomError(
            f"the geometry is a {shape.geom_type}. Give points, or lines that have the columns "
            "started_at and finished_at."
        )
    finished = _time(clock, row["finished"])
    took = finished[0] - time[0] - np.nan_to_num(finished[1] - time[1])
    along = np.append(0, np.hypot(*np.diff(_roughly_in_metres(np.array(points)), axis=0).T))
    seconds = time[0] + took * along.cumsum() / max(along.sum(), 1e-9)  # At an even pace.
    return [(at, time[1], *point, accuracy) for at, point in zip(seconds, points, strict=True)]


def _time(clock: Clock, value: Any) -> tuple[float, float]:
    """A fix's time. A logger that has none may write 0, the year 1, or a date alone."""
    if value is None or str(value) in ("0", "0.0") or str(value).startswith("0001-"):
        return _NO_TIME
    time = clock(value)
    return (time.seconds, time.offset) if time.has_hour else _NO_TIME


def _position(lon: Any, lat: Any) -> tuple[float, float]:
    if lon is None or lat is None or _NO_POSITION.fullmatch(f"{lon} {lat}"):
        return math.nan, math.nan
    return as_position(lon, lat)


def _roughly_in_metres(degrees: np.ndarray) -> np.ndarray:
    return degrees * METRES_PER_DEGREE * np.array([np.cos(np.radians(degrees[0, 1])), 1])


def _refuse_several(table: Table, rows: list[Row], fixes: np.ndarray, noise: float) -> None:
    """Refuse rows that name no agent, if they keep jumping but for a column that could name one."""
    whole = np.flatnonzero(np.isfinite(fixes[:, [0, 2]]).all(axis=1) & fixes[:, 2:4].any(axis=1))
    if not len(whole):
        return
    order = whole[fixes[whole, 0].argsort(kind="stable")]
    seconds, metres = fixes[order, 0], _roughly_in_metres(fixes[order, 2:4])
    turns = zigzags(seconds, metres, noise)
    if not (turns[OFTEN - 1 :] - turns[: 1 - OFTEN] < _BURST).any():
        return
    explaining = []
    for name, heading in table.headings.items():
        if name in FIELDS or _MEASURED.search(heading.lower()):
            continue
        values = pd.Series([str(rows[row].get(name)) for row in order])
        groups = [*values.groupby(values).indices.values()]
        if np.median([len(own) for own in groups]) < OFTEN:  # Such parts are too short to turn.
            continue
        if sum(len(zigzags(seconds[own], metres[own], noise)) for own in groups) < len(turns) / 4:
            explaining.append(heading)
    if explaining:
        raise SmtomError(
            f"{table.name}: the trace keeps jumping to and fro, but not within one value of "
            f"{listed(explaining)}. If that tells people apart, pass --column "
            f"agent={explaining[0]}. If not, remove it."
        )


def _plt(path: Path) -> np.ndarray:
    files.note_input(path)
    try:
        table = pd.read_csv(path, skiprows=_PLT_HEADER, header=None, usecols=[0, 1, 4], dtype=float)
    except pd.errors.EmptyDataError:
        return np.empty((0, 5))
    except ValueError as error:
        raise SmtomError(f"{path} cannot be read as one of GeoLife's files ({error}).") from error
    lat, lon, days = table.to_numpy().T
    seconds = np.rint((days - _PLT_EPOCH) * 86_400)
    return np.column_stack([seconds, np.zeros(len(days)), lon, lat, np.full(len(days), np.nan)])


class _Gpx:
    """The tracks of a GPX file, or its routes if it has none. Other fields are never looked at.

    Attributes:
        tracks: [track][point] the five numbers of a fix.
    """

    def __init__(self, path: Path) -> None:
        self._found: dict[str, list[list[list[float]]]] = {"trk": [], "rte": []}
        self._open: list[str] = []  # Elements, without their namespace's prefix.
        self._text: list[str] = []
        self._clock = Clock(utc=True)  # As the specification has it.
        parser, text = expat.ParserCreate(), read_text(path, LARGEST_GPX)
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        try:
            if content := text.lstrip():
                parser.Parse(content, True)
        except (expat.ExpatError, SmtomError) as error:
            line = parser.CurrentLineNumber + text.count("\n", 0, len(text) - len(content))
            if isinstance(error, SmtomError):
                raise SmtomError(f"{path}, line {line}: {error}") from None
            raise SmtomError(
                f"{path}, line {line}: this is not XML ({expat.ErrorString(error.code)}). Is the "
                "file cut short, or not GPX?"
            ) from None
        self.tracks = self._found["trk"] if any(self._found["trk"]) else self._found["rte"]

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(name := tag.rpartition(":")[2].lower())
        self._text.clear()
        if len(self._open) == 1 and name != "gpx":
            raise SmtomError(f"this is <{tag}>, and not <gpx>. Convert it with GPSBabel.")
        if len(self._open) == 2 and name in self._found:
            self._found[name].append([])
        elif self._is_point(len(self._open) - 1):
            lon, lat = (attributes.get(key, "").strip() for key in ("lon", "lat"))
            position = _position(cleaned(lon), cleaned(lat))
            self._found[self._open[1]][-1].append([*_NO_TIME, *position, math.nan])

    def _end(self, _tag: str) -> None:
        if self._open.pop() == "time" and self._is_point(len(self._open) - 1):
            time = _time(self._clock, cleaned("".join(self._text)))
            self._found[self._open[1]][-1][-1][:2] = time

    def _is_point(self, depth: int) -> bool:
        return depth > 1 and (self._open[1], self._open[depth]) in (
            ("trk", "trkpt"),
            ("rte", "rtept"),
        )
