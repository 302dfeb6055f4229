"""Places as sets of nodes: inside a polygon, around a point, or around where trips end."""

from collections.abc import Sequence

import numpy as np
import shapely

from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError
from smtom.io.places.rows import Entry
from smtom.io.places.shapes import Claim, claim, on_plane

CATEGORY = "place"  # Of a place that is given none.
RADIUS = 150.0  # Metres.


def widened(places: Places, entries: Sequence[Entry], radius: float) -> Places:
    """Places with the nodes of their shapes, or those within `radius` metres of their points.

    A place that lists its nodes keeps them.
    """
    require_radius(radius)
    streets, claims = places.streets, []
    for place, entry in enumerate(entries):
        at_node = shapely.Point(streets.metres[places.nodes[place]])
        if (nodes := places.areas.get(place)) is not None:
            claims.append(Claim(at_node, 0.0, nodes, np.zeros(len(nodes))))
            continue
        shape = entry.geometry
        if shape is None and entry.degrees and not entry.node:
            shape = shapely.Point(entry.degrees)
        shape = None if shape is None else on_plane(streets, shape)
        claims.append(claim(streets, shape or at_node, radius))
    return _shared_out(places, claims)


def found_places(streets: Streets, ends: np.ndarray, count: int, radius: float) -> Places:
    """Up to `count` places where most of the nodes [trip] lie, by mean shift, the busiest first."""
    from sklearn.cluster import MeanShift

    require_radius(radius)
    centres = np.empty((0, 2))
    if len(ends):
        points = streets.metres[np.sort(ends)]
        seeds = np.unique(points, axis=0)
        seeds = seeds[np.unique(seeds // max(radius / 2, 1), axis=0, return_index=True)[1]]
        centres = MeanShift(bandwidth=max(radius, 1), seeds=seeds).fit(points).cluster_centers_
    middles: dict[int, np.ndarray] = {}  # Of centres that share a nearest node, the busiest.
    for node, centre in zip(streets.tree.query(centres)[1].tolist(), centres, strict=True):
        middles.setdefault(node, centre)
    nodes = list(middles)[:count]
    if len(nodes) < 2:
        raise SmtomError(
            "The trips end in fewer than two places. Lower --radius, or give more traces."
        )
    names = [f"place_{number:0{len(str(count))}}" for number in range(1, len(nodes) + 1)]
    places = Places.on_nodes(streets, names, [CATEGORY] * len(nodes), nodes)
    return _shared_out(places, [claim(streets, shapely.Point(middles[n]), radius) for n in nodes])


def _shared_out(places: Places, claims: Sequence[Claim]) -> Places:
    """Places with their nodes. A node that two claim goes to the nearer, or else to the smaller.

    But a place that lies within a larger one has all of its claim, margin and all.
    """
    owner, nearest = np.full(len(places.streets), -1), np.full(len(places.streets), np.inf)
    for place in sorted(range(len(claims)), key=lambda place: (-claims[place].size, -place)):
        shape, _, nodes, gaps = claims[place]
        inside = shape.representative_point()
        around = [o for o in set(owner[nodes]) - {-1} if claims[o].shape.contains(inside)]
        won = (gaps <= nearest[nodes]) | np.isin(owner[nodes], around)
        owner[nodes[won]], nearest[nodes[won]] = place, gaps[won]
    owner[places.nodes] = np.arange(len(places))
    return places.with_areas(
        {place: np.flatnonzero(owner == place) for place in range(len(places))}
    )


def require_radius(radius: float) -> None:
    """Refuse a radius that no place has."""
    if not 0 <= radius <= 5000:
        raise SmtomError(f"--radius is from 0 to 5,000 metres, not {radius}.")
