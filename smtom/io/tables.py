"""Rows with named fields, from CSV, JSON Lines, GeoJSON, Parquet, a data frame or records."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from smtom import files
from smtom.bdi.maps.ids import is_rounded
from smtom.errors import SmtomError
from smtom.io.csvfile import csv_rows
from smtom.io.fields import MISSING, Columns, bare, cleaned, field_names, listed, lost_digits
from smtom.io.geojson import json_rows
from smtom.io.text import text_lines, uncompressed_name
from smtom.io.times import Clock, is_time_of_day, on_day

Source: TypeAlias = Path | str | pd.DataFrame | Iterable[Mapping[str, Any]]
Row = dict[str, Any]
_JSON_LINES = (".jsonl", ".ndjson")
PARQUET, GEOJSON = (".parquet", ".pq", ".geoparquet"), (".geojson", ".json")
NOT_READ = {  # With what converts each.
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "Save the sheet as CSV"),
    **dict.fromkeys([".tcx", ".fit", ".nmea"], "Convert it to GPX with GPSBabel"),
    **dict.fromkeys(
        [".kml", ".kmz"], "Convert tracks to GPX with GPSBabel, and places to GeoJSON with ogr2ogr"
    ),
    **dict.fromkeys([".shp", ".gpkg"], "Convert it to GeoJSON with GDAL's ogr2ogr"),
    **dict.fromkeys([".feather", ".arrow"], "Convert it to Parquet with pandas"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z"], "Unpack it"),
    ".rec": "Convert it to GPX with OwnTracks' ocat",
}
_PARQUET_ROWS = 20_000  # Held at a time.
_IN_UTC = re.compile(r"(?<![a-z])(utc|gmt)(?![a-z]|\s*[-+]\s*\d)", re.IGNORECASE)  # In a heading.
_IDS = ("agent", "trip", "spell", "node", "from_node", "to_node", "id")
_EXACT_IN_FLOAT32 = 2**24
_EXPONENT = re.compile(r"[eE]\+?\d\d?\s*[],}]")
# A number that has lost digits stays text, by which it can be told from an exact id.
_CAREFUL_JSON = json.JSONDecoder(parse_float=lambda text: text if is_rounded(text) else float(text))


class MissingColumn(SmtomError):
    """A table whose headings fit none of the layouts."""


class Table:
    """Iterates over each row's number and its values by name, with None for a missing value.

    A number is a line of a file, from 1, or a position in memory, from 0. A value from CSV is text.
    If `fields` has "time", a time of day is joined to the `date` beside it.

    Args:
        what: the name in messages of a source that is no file, such as "The log".
        fields: those to look for under their other headings. Other columns keep their own.
        layouts: the sets of fields that would do. Headings must include one of them.
        columns: the user's headings for some fields.
        csv: whether a file is CSV or JSON Lines, if its name does not say. With False, so is one
            whose name ends in .json.
        shared: those of `columns` that may be meant for another table, and so need not be here.

    Attributes:
        headings: the heading under which each name has been found so far.
    """

    def __init__(
        self,
        source: Source,
        what: str,
        fields: Sequence[str],
        layouts: Sequence[Sequence[str]],
        columns: Columns | None = None,
        *,
        csv: bool = True,
        shared: Collection[str] = (),
    ) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.name = str(self.path or what)
        self.headings: dict[str, str] = {}
        self._format = _format(self.path, csv) if self.path else None
        self._source: Any = source
        self._fields = [*fields, "date"] if "time" in fields else fields
        self._shared = shared
        # A field may be given by any of its names, as in agent_id=uid.
        chosen = field_names(list(columns or {}), fields, {})
        self._columns = dict(zip(chosen, (columns or {}).values(), strict=True))
        demanded = [field for field in self._columns if field not in shared]
        self._layouts = [dict.fromkeys([*layout, *demanded]) for layout in layouts]

    def where(self, number: int) -> str:
        """The words with which a message names a row."""
        unit = {"csv": "line", "lines": "line", "geojson": "feature"}.get(self._format or "", "row")
        return f"{self.name}, {unit} {number}"

    @property
    def can_repeat(self) -> bool:
        """Whether the rows can be gone through again, unlike a pipe's or a generator's."""
        return self.path.is_file() if self.path else not isinstance(self._source, Iterator)

    @cached_property
    def clock(self) -> Clock:
        """Reads the values of "time", once the first row has come."""
        in_utc = bool(_IN_UTC.search(self.headings.get("time", "")))
        return Clock(self._times() if self.can_repeat else (), utc=in_utc)

    def _times(self) -> Iterator[Any]:
        with suppress(SmtomError):  # It is raised in its turn, by the rows themselves.
            yield from (row.get("time") for _, row in copy(self))

    def no_column(self, fields: Sequence[str]) -> str:
        """What to say when the headings lack some fields."""
        called = " or ".join(repr(self._columns.get(field, field)) for field in fields)
        return (
            f"there is no column called {called}, only {listed(self.headings.values())}. Rename "
            f"one, or name it with --column {fields[0]}=HEADING."
        )

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        rows = self._rows()
        return map(_with_date, rows) if "time" in self._fields else rows

    def _rows(self) -> Iterator[tuple[int, Row]]:
        if self.path is not None:
            if self._format == "csv":
                return self._from_csv(self.path)
            if self._format == "parquet":
                return self._from_parquet(self.path)
            if self._format == "geojson":
                return self._from_records(enumerate(json_rows(self.path)))
            return self._from_records(self._json_lines(self.path))
        if getattr(self._source, "crs", None) is not None and "geometry" in self._fields:
            return self._from_frame(self._source.to_crs("epsg:4326"))
        if hasattr(self._source, "itertuples"):
            return self._from_frame(self._source)
        if isinstance(self._source, Mapping) or not isinstance(self._source, Iterable):
            raise SmtomError(
                f"{self.name} is a {type(self._source).__name__}. Give a file's path, a pandas "
                "data frame or a list of dictionaries."
            )
        return self._from_records(enumerate(self._source))

    def _from_csv(self, path: Path) -> Iterator[tuple[int, Row]]:
        def lacks(headings: list[str]) -> int:
            distinct = list({heading.strip().lower(): None for heading in headings})
            try:
                return len(
                    self._lacking(field_names(distinct, self._fields, self._chosen(distinct)))
                )
            except SmtomError:  # It is raised again, with the line.
                return 0

        rows = csv_rows(path, lacks)
        line, headings = next(rows, (1, []))
        names = self._names(headings, self.where(line))
        if self._lacking(names) and "".join(headings).startswith(("<", "{", "[")):
            raise SmtomError(
                f"{path} holds XML or JSON, and is read as CSV. If it is GPX, GeoJSON or JSON "
                "Lines, end its name in .gpx, .geojson or .jsonl. GPSBabel converts other tracks."
            )
        self._require(self.where(line))
        for line, cells in rows:
            row: Row = dict(zip(names, cells, strict=False))
            if not MISSING.isdisjoint(cells):
                row = {name: None if cell in MISSING else cell for name, cell in row.items()}
            yield line, row

    def _from_parquet(self, path: Path) -> Iterator[tuple[int, Row]]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        files.note_input(path)
        try:
            with pq.ParquetFile(path) as file:
                first = 0
                for batch in file.iter_batches(_PARQUET_ROWS):
                    frame = batch.to_pandas(integer_object_nulls=True, ignore_metadata=True)
                    yield from self._from_frame(frame, first)
                    first += len(frame)
        except (pa.ArrowException, OSError) as error:
            raise SmtomError(f"{path} cannot be read as Parquet ({error}).") from error

    def _from_frame(self, frame: pd.DataFrame, first: int = 0) -> Iterator[tuple[int, Row]]:
        if levels := [n for n in frame.index.names if n is not None and n not in frame.columns]:
            frame = frame.reset_index(levels)
        headings = [str(heading) for heading in frame.columns]
        names = self._names(headings, self.name)
        self._require(self.name)
        for name, (heading, column) in zip(names, frame.items(), strict=True):
            single = str(column.dtype).lower() == "float32"
            if single and name in _IDS and (column.abs() >= _EXACT_IN_FLOAT32).any():
                raise SmtomError(f"{self.name}: the float32 column {lost_digits(repr(heading))}")
        for number, values in enumerate(frame.itertuples(index=False, name=None), first):
            yield number, dict(zip(names, map(cleaned, values), strict=True))

    def _from_records(self, records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Row]]:
        @lru_cache(maxsize=256)
        def names_of(keys: tuple[Any, ...]) -> list[str]:
            headings = [str(key) for key in keys]
            # Among keys, unlike columns, `agent_id` has always come before `agent`.
            first = {"agent": "agent_id"} if "agent_id" in keys and "agent" in self._fields else {}
            return self._names(headings, self.where(number), first)

        for number, record in records:
            if not isinstance(record, Mapping):
                raise SmtomError(f"{self.where(number)}: {record!r:.40} is not a dictionary.")
            names = names_of(tuple(record))
            yield number, dict(zip(names, map(cleaned, record.values()), strict=True))
        if self.headings:  # Any one record may lack a key.
            self._require(self.name)

    def _json_lines(self, path: Path) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(text_lines(path), start=1):
            if line.isspace():
                continue
            try:
                record = _CAREFUL_JSON.decode(line) if _EXPONENT.search(line) else json.loads(line)
                problem = None if isinstance(record, dict) else "not a JSON object"
            except (ValueError, RecursionError) as error:
                problem = f"not JSON ({getattr(error, 'msg', error)})"
            if problem:
                raise SmtomError(
                    f"{self.where(number)}: this is {problem}. Write one object on each line, as "
                    "pandas does with lines=True, or end the name of a CSV file in .csv."
                )
            yield number, record

    def _names(self, headings: list[str], where: str, first: Columns | None = None) -> list[str]:
        try:
            names = field_names(headings, self._fields, {**(first or {}), **self._chosen(headings)})
        except SmtomError as error:
            raise SmtomError(f"{where}: {error}") from None
        self.headings.update(zip(names, headings, strict=True))
        return names

    def _chosen(self, headings: list[str]) -> Columns:
        """The user's headings, but for the shared ones that are not among these."""
        here = {bare(heading) for heading in headings}
        return {f: h for f, h in self._columns.items() if f not in self._shared or bare(h) in here}

    def _lacking(self, names: list[str]) -> list[str]:
        """The fewest fields that would complete a layout. A geometry is asked for last."""
        lacking = ([field for field in layout if field not in names] for layout in self._layouts)
        return min(lacking, key=lambda fields: ("geometry" in fields, len(fields)))

    def _require(self, where: str) -> None:
        if lacking := self._lacking(list(self.headings)):
            raise MissingColumn(f"{where}: {self.no_column(lacking)}")


def _format(path: Path, csv: bool) -> str:
    """How a file is read, by its name."""
    suffix = uncompressed_name(path).suffix.lower()
    if suffix in NOT_READ:
        raise SmtomError(f"{path}: {suffix} files are not read. {NOT_READ[suffix]}.")
    if suffix in PARQUET:
        return "parquet"
    if suffix in GEOJSON and csv:
        return "geojson"
    return "csv" if suffix in (".csv", ".tsv") or (csv and suffix not in _JSON_LINES) else "lines"


def _with_date(numbered: tuple[int, Row]) -> tuple[int, Row]:
    _, row = numbered
    if row.get("date") is not None and is_time_of_day(row.get("time")):
        row["time"] = on_day(row["date"], row["time"])
    return numbered
