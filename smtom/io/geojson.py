"""Shapes as cells hold them, and GeoJSON's features as rows that each have a `geometry`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError
from shapely.geometry import shape

from smtom.errors import SmtomError
from smtom.io.text import read_text

LARGEST_FILE = 100_000_000  # Bytes. The whole of one is held in memory.
_BAD_GEOMETRY = (shapely.errors.ShapelyError, ValueError, TypeError, LookupError, AttributeError)
_TAKEOUT = {"locations", "timelineObjects", "semanticSegments"}  # The keys of Google's exports.


def as_shape(given: Any) -> shapely.Geometry:
    """A shape from WKT, from WKB, from GeoJSON's dictionary, or from Shapely."""
    try:
        if isinstance(given, shapely.Geometry):
            return given
        if isinstance(given, bytes) or (isinstance(given, str) and given.startswith(("00", "01"))):
            return shapely.from_wkb(given)
        if isinstance(given, str):
            return shapely.from_wkt(given.removeprefix("SRID=4326;"))
        return shape(given)
    except _BAD_GEOMETRY:
        raise SmtomError(
            f"the position is {given!s:.60}. Give numbers, or WKT such as POINT (11.5 48)."
        ) from None


def json_rows(path: Path) -> list[Any]:
    """The rows of GeoJSON, of Overpass's JSON, or of a list of objects."""
    try:
        content = json.loads(read_text(path, LARGEST_FILE))
        if isinstance(content, list):
            return content
        if "elements" in content:
            return [e.get("tags", {}) | e.get("center", {}) | e for e in content["elements"]]
        if _TAKEOUT & content.keys():
            raise SmtomError(
                f"{path}: Google's location history is not read. Make a table of it with "
                "pandas.json_normalize, with columns for time, lat and lon in degrees."
            )
        features = [content] if content.get("type") == "Feature" else content["features"]
        shapes = [_shape_of(one, f"{path}, feature {n}") for n, one in enumerate(features)]
        if content.get("crs"):  # GeoJSON of before 2016 may name one, and QGIS still writes it.
            crs = content["crs"]["properties"]["name"]
            project = Transformer.from_crs(crs, "epsg:4326", always_xy=True).transform
            shapes = list(shapely.transform(shapes, project, interleaved=False))
        rows = []
        for feature, geometry in zip(features, shapes, strict=True):
            row = dict(feature.get("properties") or {}) | {"geometry": geometry}
            # A feature's own id is often only its row number.
            rows.append(row | {"feature_id": feature["id"]} if "id" in feature else row)
    except (*_BAD_GEOMETRY, ProjError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise SmtomError(
            f"{path} cannot be read as GeoJSON ({problem:.100}). Give a FeatureCollection."
        ) from error
    return rows


def _shape_of(feature: dict[str, Any], where: str) -> shapely.Geometry | None:
    try:
        return as_shape(feature["geometry"]) if feature.get("geometry") else None
    except SmtomError as error:
        raise SmtomError(f"{where}: {error}") from None


def feature_collection(features: Iterable[tuple[np.ndarray, dict[str, Any]]], crs: str) -> str:
    """GeoJSON of points [2] or lines [point, 2] in a map's coordinates, each with its properties.

    A projection is turned into longitude and latitude. Plain metres, which are nowhere on Earth,
    stay as they are. A position of NaN gives no geometry.
    """
    projected = crs not in ("degrees", "metres")
    to_degrees = Transformer.from_crs(crs, "EPSG:4326", always_xy=True) if projected else None

    def geometry(at: np.ndarray) -> dict[str, Any] | None:
        if np.isnan(at).any():
            return None
        at = np.stack(to_degrees.transform(*at.T), axis=-1) if to_degrees else at
        return {"type": "Point" if at.ndim == 1 else "LineString", "coordinates": at.tolist()}

    listed = [{"type": "Feature", "geometry": geometry(at), "properties": p} for at, p in features]
    return json.dumps({"type": "FeatureCollection", "features": listed}, allow_nan=False)
