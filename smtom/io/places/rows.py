"""Places as people list or export them, not yet on a map."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

import shapely
from shapely.geometry import shape

from smtom.bdi.maps.ids import is_rounded, spelled
from smtom.bdi.maps.places import MOST_PLACES
from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_decimal, as_degrees, as_list, bare, lost_digits
from smtom.io.geojson import BAD_GEOMETRY
from smtom.io.tables import Row, Source, Table

# The keys that a world file may give a place.
COLUMNS = ("id", "category", "lat", "lon", "node", "area_nodes")
_OSM_KEYS = ("amenity", "shop", "leisure", "tourism", "office", "historic", "building")
_FIELDS = (*COLUMNS, "x", "y", "geometry", *_OSM_KEYS)
_LAYOUTS = [("id", "lat", "lon"), ("id", "node"), ("id", "x", "y"), ("id", "geometry")]
_ELEMENTS = {"node", "way", "relation", "feature"}  # What `type` holds in an export.


class Entry(NamedTuple):
    """One place as a file gives it.

    Attributes:
        where: the file and line.
        degrees: longitude first.
        geometry: for a place with neither `node` nor `degrees`: in degrees, or as the map's are.
        area_nodes: its further nodes, if it is an area that lists them.
    """

    where: str
    id: str
    category: str
    node: str | None
    degrees: tuple[float, float] | None
    geometry: shapely.Geometry | None = None
    area_nodes: Sequence[object] = ()

    @classmethod
    def parse(cls, where: str, cells: Mapping[str, Any]) -> "Entry":
        """From a row of a table, or a table of a world file."""
        text = {key: "" if cells.get(key) is None else str(cells[key]) for key in COLUMNS}
        needed = ["id", "category"] + (["lat", "lon"] if text["lat"] or text["lon"] else [])
        for key in needed:
            if not text[key]:
                raise SmtomError(f"{where}: the place has no {key}. Give it one.")
        degrees = geometry = None
        if text["lat"]:
            try:
                degrees = as_degrees(text["lon"], "lon"), as_degrees(text["lat"], "lat")
            except SmtomError as error:
                raise SmtomError(f"{where}: {error}") from None
        elif not text["node"] and (geometry := geometry_of(where, cells)) is None:
            raise SmtomError(f"{where}: give the place {text['id']!r} a node, or lat and lon.")
        area = as_list(cells["area_nodes"]) if text["area_nodes"] else ()
        node = text["node"] or None
        return cls(where, text["id"], text["category"], node, degrees, geometry, area)


def source_name(source: Source) -> str:
    """What messages call a list of places."""
    return str(source) if isinstance(source, str | os.PathLike) else "The places"


def read_places(
    source: Source, columns: Columns | None = None, *, category: str | None = None
) -> list[Entry]:
    """The places of a CSV or GeoJSON file, of a data frame or of a list of dictionaries.

    Args:
        category: that of a place which has none. Without it, each must have one.
    """
    table = Table(source, source_name(source), _FIELDS, _LAYOUTS, columns)
    numbered = dict(islice(table, MOST_PLACES + 1))
    _mend_osm_export(table, list(numbered.values()), columns or {}, category)
    entries = []
    for number, row in numbered.items():
        if is_rounded(row.get("id")):
            raise SmtomError(f"{table.where(number)}: the id {lost_digits(row['id'])}")
        if row.get("category") is None:
            row["category"] = category
        for key in ("id", "category"):
            if (given := row.get(key)) is not None:
                row[key] = normalize("NFC", given) if isinstance(given, str) else spelled(given)
        entries.append(Entry.parse(table.where(number), row))
    return entries


def _mend_osm_export(table: Table, rows: list[Row], columns: Columns, default: str | None) -> None:
    """In OpenStreetMap `place` is a rare tag, `type` a kind of element, and a category any tag."""
    by_place_tag = "id" not in columns and bare(table.headings.get("id", "")) == "place"
    if by_place_tag and not all(row.get("id") for row in rows):
        for row in rows:
            row["id"] = next((row[key] for key in row if bare(key) == "name"), row.get("id"))
    categories = {str(row.get("category")).lower() for row in rows}
    elements = bare(table.headings.get("category", "")) == "type" and categories <= _ELEMENTS
    if not rows or "category" in columns or ("category" in table.headings and not elements):
        return
    if default is None and not table.headings.keys() & _OSM_KEYS:
        why = " Its `type` is a kind of element in an export, not of place." if elements else ""
        raise SmtomError(f"{table.name}: {table.no_column(['category'])}{why}")
    for row in rows:
        tags = (key if row[key] == "yes" else row[key] for key in _OSM_KEYS if row.get(key))
        row["category"] = next(tags, None)


def geometry_of(where: str, cells: Mapping[str, Any]) -> shapely.Geometry | None:
    """The shape that a row gives as `geometry`, or as `x` and `y`; None if it has neither."""
    if (given := cells.get("geometry")) is None:
        if cells.get("x") is None or cells.get("y") is None:
            return None
        given = "POINT ({} {})".format(*(as_decimal(str(cells[key])) for key in "xy"))
    try:
        geometry = shapely.from_wkt(given) if isinstance(given, str) else shape(given)
        if geometry.is_empty or not all(map(math.isfinite, geometry.bounds)):
            raise ValueError
    except BAD_GEOMETRY:
        raise SmtomError(
            f"{where}: the position is {given!s:.60}. Give numbers, or WKT such as POINT (11.5 48)."
        ) from None
    return geometry
