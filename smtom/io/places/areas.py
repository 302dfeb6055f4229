"""Places as sets of nodes: inside a polygon, around a point, or around where trips end."""

from collections.abc import Sequence

import numpy as np
import shapely

from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.maps.units import in_degrees
from smtom.errors import SmtomError
from smtom.io.places.rows import Entry

CATEGORY = "place"  # Of a place that is given none.
RADIUS = 150.0  # Metres.


def widened(places: Places, entries: Sequence[Entry], radius: float) -> Places:
    """Places with the nodes inside their polygons, or else within `radius` metres of their own.

    A place that lists its nodes keeps them. A node that two would share goes to the nearer.
    """
    require_radius(radius)
    streets, claims = places.streets, []
    for place, entry in enumerate(entries):
        if place in places.areas:
            claims.append(places.areas[place])
        elif entry.geometry is not None and entry.geometry.area:
            position = streets.position
            if in_degrees(np.reshape(entry.geometry.bounds, (2, 2))) and streets.crs != "metres":
                position = streets.to_degrees(position)
            claims.append(np.flatnonzero(shapely.intersects_xy(entry.geometry, *position.T)))
        else:
            claims.append(
                streets.tree.query_ball_point(streets.metres[places.nodes[place]], radius)
            )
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
    return _shared_out(places, [streets.tree.query_ball_point(middles[n], radius) for n in nodes])


def _shared_out(places: Places, claims: Sequence[Sequence[int] | np.ndarray]) -> Places:
    """Places with the nodes that each claims, where no nearer one does."""
    metres = places.streets.metres
    owner, nearest = np.full(len(metres), -1), np.full(len(metres), np.inf)
    for place, claim in enumerate(claims):
        nodes = np.asarray(claim, int)
        away = np.linalg.norm(metres[nodes] - metres[places.nodes[place]], axis=1)
        nearer = away < nearest[nodes]
        owner[nodes[nearer]], nearest[nodes[nearer]] = place, away[nearer]
    owner[places.nodes] = np.arange(len(places))
    return places.with_areas(
        {place: np.flatnonzero(owner == place) for place in range(len(places))}
    )


def require_radius(radius: float) -> None:
    """Refuse a radius that no place has."""
    if not 0 <= radius <= 5000:
        raise SmtomError(f"--radius is from 0 to 5,000 metres, not {radius}.")
