"""Places as people list or export them, not yet on a map."""

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import shapely

from smtom.bdi.maps.ids import is_rounded, spelled
from smtom.bdi.maps.places import MOST_PLACES
from smtom.bdi.maps.units import in_degrees
from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_decimal, as_degrees, as_list, bare, lost_digits
from smtom.io.geojson import as_shape
from smtom.io.tables import Row, Source, Table

# The keys that a world file may give a place.
COLUMNS = ("id", "category", "lat", "lon", "node", "area_nodes")
_OSM_KEYS = ("amenity", "shop", "leisure", "tourism", "office", "historic", "building")
_FIELDS = (*COLUMNS, "x", "y", "geometry", *_OSM_KEYS)
_LAYOUTS = [("id", "lat", "lon"), ("id", "node"), ("id", "x", "y"), ("id", "geometry")]
_SHAPE = re.compile(r"(POINT|POLYGON|LINESTRING) ?[ZM]* ?\(|'coordinates'", re.IGNORECASE)
_ELEMENTS = {"node", "way", "relation", "feature"}  # What `type` holds in an export.


class Entry(NamedTuple):
    """One place as a file gives it.

    Attributes:
        where: the file and line.
        degrees: longitude first.
        geometry: in degrees, or as the map's are. It counts before `degrees`.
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
        given = cells.get("geometry")
        is_shape = isinstance(given, shapely.Geometry | bytes) or _SHAPE.search(str(given))
        if is_shape or not (text["lat"] or text["node"]):
            geometry = geometry_of(where, cells)
        if text["lat"]:
            try:
                degrees = as_degrees(text["lon"], "lon"), as_degrees(text["lat"], "lat")
            except SmtomError as error:
                raise SmtomError(f"{where}: {error}") from None
            if isinstance(geometry, shapely.Point) and not in_degrees(
                np.array(geometry.bounds[:2])
            ):
                geometry = None  # The same point, in some projection.
        elif not text["node"] and geometry is None:
            raise SmtomError(f"{where}: give the place {text['id']!r} a node, or lat and lon.")
        area = as_list(cells["area_nodes"]) if text["area_nodes"] else ()
        node = text["node"] or None
        return cls(where, text["id"], text["category"], node, degrees, geometry, area)

    def as_point(self) -> "Entry":
        """The place as world formats 1 and 2 have it: a shape counts last, and as its centroid."""
        unused = self.geometry is None or self.degrees or self.node
        return self._replace(geometry=None if unused else shapely.centroid(self.geometry))


def source_name(source: Source) -> str:
    """What messages call a list of places."""
    return str(source) if isinstance(source, str | os.PathLike) else "The places"


def read_places(
    source: Source,
    columns: Columns | None = None,
    *,
    category: str | None = None,
    shared: Collection[str] = (),
) -> list[Entry]:
    """The places of a CSV or GeoJSON file, of a data frame or of a list of dictionaries.

    Args:
        category: that of a place which has none. Without it, each must have one.
        shared: as for `Table`.
    """
    table = Table(source, source_name(source), _FIELDS, _LAYOUTS, columns, shared=shared)
    numbered = dict(islice(table, MOST_PLACES + 1))
    _mend_osm_export(table, list(numbered.values()), columns or {}, category)
    _mend_ids(table, list(numbered.values()), columns or {})
    entries: dict[object, Entry] = {}
    for number, row in numbered.items():
        if bare(table.headings.get("geometry", "")) == "center":  # trackintel's locations.
            row["geometry"] = row.get("extent") or row.get("geometry")
        if is_rounded(row.get("id")):
            raise SmtomError(f"{table.where(number)}: the id {lost_digits(row['id'])}")
        if row.get("category") is None:
            row["category"] = category
        for key in ("id", "category"):
            if (given := row.get(key)) is not None:
                row[key] = normalize("NFC", given) if isinstance(given, str) else spelled(given)
        entry = Entry.parse(table.where(number), row)
        # trackintel lists a location once for each user who goes there.
        entries.setdefault((entry.id, entry.geometry) if "user_id" in row else number, entry)
    return list(entries.values())


def _mend_ids(table: Table, rows: list[Row], columns: Columns) -> None:
    """Names serve as ids if `id` was never filled in, or is OpenStreetMap's rare tag `place`."""
    given = [row.get("id") is not None for row in rows]
    by_place_tag = bare(table.headings.get("id", "")) == "place"
    if "id" not in columns and not (all(given) if by_place_tag else any(given)):
        for row in rows:
            row["id"] = next((row[key] for key in row if bare(key) == "name"), row.get("id"))


def _mend_osm_export(table: Table, rows: list[Row], columns: Columns, default: str | None) -> None:
    """In OpenStreetMap `type` is a kind of element, and a category may be any tag."""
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
        geometry = as_shape(given)
    except SmtomError as error:
        raise SmtomError(f"{where}: {error}") from None
    if geometry.is_empty or not all(map(math.isfinite, geometry.bounds)):
        raise SmtomError(f"{where}: the position is {given!s:.60}. Give one that is on the map.")
    return geometry
