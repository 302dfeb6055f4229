"""Which nodes of a map belong to a shape."""

from typing import NamedTuple

import numpy as np
import shapely

from smtom.bdi.maps.places import FARTHEST_SNAP
from smtom.bdi.maps.streets import Streets
from smtom.bdi.maps.units import in_degrees

MARGIN = 30.0  # Metres around a shape, since a map's streets pass a building and do not enter it.
_ALONG = 1000  # Points on an outline, at which its nearest nodes are looked for.
_FURTHER = 100.0  # Metres beyond the nearest of those nodes, within which the others count.


class Claim(NamedTuple):
    """The nodes of a place, before they are shared out with others.

    Attributes:
        shape: on the plane of the map's `metres`.
        size: its square metres. For a point, those of its disc.
        nodes: [node].
        gaps: [node] the metres from each to the shape, which are 0 inside it.
    """

    shape: shapely.Geometry
    size: float
    nodes: np.ndarray
    gaps: np.ndarray


def on_plane(streets: Streets, shape: shapely.Geometry) -> shapely.Geometry | None:
    """A shape in the map's `metres`, from degrees or the map's coordinates; else None."""
    points = shapely.get_coordinates(shape)
    if streets.crs != "metres" and in_degrees(points):
        points = streets.from_degrees(points)
    elif streets.crs == "degrees":
        return None
    if not np.isfinite(points).all():
        return None
    return shapely.make_valid(shapely.transform(shape, lambda _: streets.to_metres(points)))


def claim(streets: Streets, shape: shapely.Geometry, radius: float) -> Claim:
    """The nodes within `radius` metres of a point, or within `MARGIN` of any other shape.

    A part that holds no node, such as a building between streets, also gets those that are nearest
    to its outline: a trip into it is matched to one of them.
    """
    is_point = shapely.get_dimensions(shape) == 0
    reach, found = radius if is_point else MARGIN, [np.empty(0, int)]
    for part in shapely.get_parts(shapely.get_parts(shape)):  # A collection may hold a multi-part.
        low, high = np.reshape(part.bounds, (2, 2))
        half = (high - low).max() / 2 + reach
        around = np.array(streets.tree.query_ball_point((low + high) / 2, half, p=np.inf), int)
        gaps = shapely.distance(part, shapely.points(streets.metres[around]))
        found.append(around[gaps <= reach])
        if gaps.all():
            outline = shapely.segmentize(part, max(part.length / _ALONG, 1.0))
            away, nearest = streets.tree.query(shapely.get_coordinates(outline))
            found.append(nearest[away <= min(away.min() + _FURTHER, FARTHEST_SNAP)])
    nodes = np.unique(np.concatenate(found))
    size = np.pi * radius**2 if is_point else shape.area
    return Claim(shape, size, nodes, shapely.distance(shape, shapely.points(streets.metres[nodes])))
