"""A place that is a shape has the nodes of that shape, and not those of its centroid."""

import json

import numpy as np
import pytest
import shapely
from shapely import LineString, MultiPolygon, Point, box
from support.gps import CORNER, SCALE

import smtom
from smtom.bdi.maps.streets import Streets

# Node 10 * x + y is 100 * x metres east and 100 * y north.
AT = {str(10 * x + y): CORNER + np.array([x, y]) * 100 / SCALE for x in range(5) for y in range(5)}
EDGES = [(a, b, 100.0) for a in AT for b in AT if abs(int(a) - int(b)) in (1, 10)]
STREETS = Streets.from_edges(AT, EDGES, crs="degrees")
RING = box(50, 50, 350, 350) - box(150, 150, 250, 250)
AROUND = {11, 12, 13, 21, 23, 31, 32, 33}


def in_degrees(shape):
    return shapely.transform(shape, lambda points: CORNER + points / SCALE)


def nodes_of(rows, tmp_path, radius=50):
    world = smtom.init_world(
        tmp_path / "w.toml", graph=STREETS, places=rows, preset="people", radius=radius
    )
    owner = world.places.at_node
    return [{int(STREETS.ids[n]) for n in np.flatnonzero(owner == p)} for p in world.places.listed]


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([box(110, 110, 190, 190)], [{11, 12, 21, 22}]),  # A building between streets.
        ([box(135, 135, 165, 165)], [{11, 12, 21, 22}]),  # Further from them than the margin.
        ([RING], [AROUND]),
        ([RING, box(160, 160, 240, 240)], [AROUND, {22}]),
        ([MultiPolygon([box(-50, 150, 50, 250), box(350, 150, 450, 250)])], [{2, 42}]),
        ([box(50, 50, 350, 350), box(150, 150, 350, 250)], [AROUND - {32}, {22, 32}]),
        (
            [box(50, 50, 350, 350), box(110, 110, 190, 190)],
            [AROUND - {11, 12, 21}, {11, 12, 21, 22}],
        ),
        ([box(50, 50, 350, 350), Point(200, 200)], [AROUND, {22}]),
        ([box(90, 90, 210, 110), box(215, 90, 310, 110)], [{11, 21}, {31}]),  # Neighbours.
        ([box(250, 250, 9000, 9000)], [{33, 34, 43, 44}]),  # Over the map's edge.
        ([LineString([(100, 400), (300, 400)])], [{14, 24, 34}]),
        (
            [shapely.Polygon([(90, 90), (310, 310), (310, 90), (90, 310)])],
            [{11, 12, 13, 22, 31, 32, 33}],
        ),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_shape_has_its_own_nodes(shapes, expected, order, tmp_path):
    middle = dict(zip(("lon", "lat"), AT["40"], strict=True))  # The geometry counts before these.
    rows = [{"id": f"p{n}", "wkt": in_degrees(s).wkt} | middle for n, s in enumerate(shapes)]
    found = nodes_of([{"id": "home", "node": 0}, *rows[::order]], tmp_path)
    assert found[1:] == expected[::order]


def test_a_point_reaches_from_where_it_is_and_not_from_its_node(tmp_path):
    rows = [{"id": "home", "node": 0}, {"id": "cafe", "wkt": in_degrees(Point(245, 245)).wkt}]
    assert nodes_of(rows, tmp_path, radius=90) == [{0}, {22, 23, 32, 33}]


def test_trackintels_locations_are_places(tmp_path):
    shapes = [box(-10, -10, 10, 110), RING, RING]
    rows = [
        {"id": min(n, 1), "user_id": n, "center": s.centroid.wkt, "extent": s.wkt}
        for n, s in enumerate(map(in_degrees, shapes))
    ]
    assert nodes_of(rows, tmp_path) == [{0, 1}, AROUND]


@pytest.mark.parametrize(("version", "nodes"), [(2, {22}), (3, {12, 21, 23, 32})])
def test_a_world_of_an_earlier_format_keeps_its_centroids(version, nodes, tmp_path):
    rows = [{"id": None, "name": name, "type": "k"} for name in ("home", "park")]
    shapes = (in_degrees(shape).__geo_interface__ for shape in (Point(0, 0), RING))
    features = [{"properties": r, "geometry": s} for r, s in zip(rows, shapes, strict=True)]
    (tmp_path / "p.geojson").write_text(json.dumps({"features": features}))
    (tmp_path / "w.toml").write_text(f'format = {version}\nplaces = "p.geojson"')
    places = smtom.load_world(tmp_path / "w.toml", graph=STREETS).places
    assert int(STREETS.ids[places.nodes[places.index("park")]]) in nodes
