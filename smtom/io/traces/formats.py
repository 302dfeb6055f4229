"""Fixes as files hold them: CSV and other tables, GPX, and GeoLife's PLT."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import gpxpy
import numpy as np
import pandas as pd

from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_degrees, as_name
from smtom.io.tables import Row, Source, Table
from smtom.io.text import read_text, uncompressed_name
from smtom.io.times import Clock

SUFFIXES = (".csv", ".tsv", ".gpx", ".plt")  # Those that are looked for in a folder.
LARGEST_GPX = 200_000_000  # Bytes. The whole of one is held in memory.
_FIELDS = ("agent", "time", "lat", "lon", "geometry")
_LAYOUTS = [("time", "lat", "lon"), ("time", "geometry")]
_POINT = re.compile(r"(?:SRID=4326;)?POINT\s*Z?\s*\(\s*(\S+)\s+([^\s)]+)[^)]*\)", re.IGNORECASE)
_ROWS = 200_000  # Of a table, held at a time.
_PLT_HEADER = 6  # Lines.
_PLT_EPOCH = 25_569  # Its day number for 1 January 1970.

# An agent, and some of its fixes [fix, 4]: the two numbers of `clock`, longitude and latitude.
# A fix that lacks its time or position has NaN there.
Batch = tuple[str, np.ndarray]


def files_under(path: Path) -> list[tuple[Path, str]]:
    """The files that a path stands for, each with its agent unless its own rows name one.

    A file is its own agent. Those in a subfolder are that subfolder's, and GeoLife's are those of
    the folder that holds `Trajectory`.
    """
    found = [path]
    if path.is_dir():
        known = (f for f in sorted(path.rglob("*")) if _suffix(f) in SUFFIXES and f.is_file())
        found = [f for f in known if not _is_hidden(f.relative_to(path))]
    if not found:
        raise SmtomError(f"{path} holds no file whose name ends in {', '.join(SUFFIXES)}.")

    def agent(file: Path) -> str:
        if (folder := file.absolute().parent).name == "Trajectory":
            return folder.parent.name
        subfolders = file.relative_to(path).parts[:-1]
        return subfolders[0] if subfolders else uncompressed_name(file).stem

    return [(file, agent(file)) for file in found]


def read_fixes(source: Source, agent: str, columns: Columns | None) -> Iterator[Batch]:
    """The fixes of a file, a data frame or a list of records, in their own order."""
    if isinstance(source, Path) and _suffix(source) == ".gpx":
        yield agent, _gpx(source)
    elif isinstance(source, Path) and _suffix(source) == ".plt":
        yield agent, _plt(source)
    else:
        yield from _table(Table(source, "The traces", _FIELDS, _LAYOUTS, columns), agent)


def _suffix(path: Path) -> str:
    return uncompressed_name(path).suffix.lower()


def _is_hidden(path: Path) -> bool:
    """Such as the copies that Jupyter keeps in .ipynb_checkpoints."""
    return any(part.startswith(".") for part in path.parts)


def _table(table: Table, unnamed: str) -> Iterator[Batch]:
    rows = iter(table)
    while True:
        fixes = defaultdict(list)
        for number, row in islice(rows, _ROWS):
            try:
                fix = (
                    *((math.nan,) * 2 if row.get("time") is None else table.clock(row["time"])[:2]),
                    *_position(row),
                )
                if (agent := row.get("agent", unnamed)) is None and not math.isnan(fix[2]):
                    raise SmtomError("the fix has no agent. Name one, or remove the row.")
                fixes[unnamed if agent is None else as_name(agent, "agent")].append(fix)
            except SmtomError as error:
                raise SmtomError(f"{table.where(number)}: {error}") from None
        if not fixes:
            return
        yield from ((agent, np.array(own)) for agent, own in fixes.items())


def _position(row: Row) -> tuple[float, float]:
    """Longitude and latitude."""
    lon, lat = row.get("lon"), row.get("lat")
    if lon is None and lat is None and row.get("geometry") is not None:
        if not (point := _POINT.fullmatch(str(row["geometry"]))):
            raise SmtomError(f"the geometry {row['geometry']!s:.40} is not POINT (lon lat).")
        lon, lat = point.groups()
    if lon is None or lat is None:
        return math.nan, math.nan
    lon, lat = as_degrees(lon, "lon"), as_degrees(lat, "lat")
    if abs(lat) > 90:
        raise SmtomError(f"lat is {lat}, beyond the pole. Are latitude and longitude swapped?")
    return lon, lat


def _gpx(path: Path) -> np.ndarray:
    try:
        gpx = gpxpy.parse(read_text(path, LARGEST_GPX))
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise SmtomError(f"{path} cannot be read as GPX ({error}).") from error
    points = list(gpx.walk(only_points=True))
    if not any(point.time for point in points):
        raise SmtomError(f"{path} has no track point with a time. Export a recorded track.")
    return np.array(
        [
            (*(Clock(utc=True)(p.time)[:2] if p.time else (math.nan,) * 2), p.longitude, p.latitude)
            for p in points
        ]
    )


def _plt(path: Path) -> np.ndarray:
    try:
        table = pd.read_csv(path, skiprows=_PLT_HEADER, header=None, usecols=[0, 1, 4], dtype=float)
    except pd.errors.EmptyDataError:
        return np.empty((0, 4))
    except ValueError as error:
        raise SmtomError(f"{path} cannot be read as one of GeoLife's files ({error}).") from error
    lat, lon, days = table.to_numpy().T
    seconds = np.rint((days - _PLT_EPOCH) * 86_400)
    return np.column_stack([seconds, np.zeros(len(days)), lon, lat])
