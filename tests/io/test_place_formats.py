"""Places from exports and from memory, and worlds that never were files."""

import json
import random
import warnings
from contextlib import suppress
from dataclasses import replace

import networkx as nx
import pandas as pd
import pytest
from support.tabular import as_csv
from test_world_files import town

from smtom import (
    SmtomError,
    init_world,
    load_world,
    log_frame,
    places_frame,
    read_log,
    save_world,
)
from smtom.io.fields import HEADINGS
from smtom.io.places.file import locate
from smtom.io.places.rows import read_places

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
TOWN = town()
UTM = replace(TOWN, crs="epsg:32632")
UTM = replace(UTM, position=UTM.from_degrees(TOWN.position))
EXPECTED = [["inn", "pub", 0], ["mill", "bakery", 6]]


def geojson(streets=TOWN, **members):
    (x, y), (u, v) = streets.position[[0, 6]].tolist()
    ring = [[u - 1e-4, v - 1e-4], [u + 1e-4, v - 1e-4], [u, v + 1e-4], [u - 1e-4, v - 1e-4]]
    features = [
        ({"name": "inn", "amenity": "pub"}, {"type": "Point", "coordinates": [x, y, 12.0]}),
        ({"name": "mill", "shop": "bakery"}, {"type": "Polygon", "coordinates": [ring]}),
    ]
    features = [{"type": "Feature", "id": "0", "properties": p, "geometry": g} for p, g in features]
    return {"type": "FeatureCollection", "features": features, **members}


@pytest.fixture
def placed(tmp_path):
    def place(given, name="places.csv", graph=TOWN, **options):
        if isinstance(given, str):
            (tmp_path / name).write_text(given, encoding="utf-8")
            given = tmp_path / name
        places = locate(read_places(given, **options), graph, name)
        rows = zip(places.ids, places.category, places.nodes, strict=True)
        return [[place, places.categories[category], node] for place, category, node in rows]

    return place


@pytest.mark.parametrize(
    "text",
    [
        "X,Y,id,category\n10,60,inn,pub\n10.004,60.001,mill,bakery\n",
        "name;category;WKT\ninn;pub;POINT (10 60)\nmill;bakery;POINT Z (10.004 60.001 3)\n",
        "name,category,place,lat,lon\ninn,pub,,60,10\nmill,bakery,square,60.001,10.004\n",
        "type,id,lat,lon,amenity,shop\nnode,inn,60,10,pub,\nway,mill,60.001,10.004,NA,bakery\n",
        "@type\tname\t@lat\t@lon\tshop\nnode\tinn\t60\t10\tpub\nnode\tmill\t60.001\t10.004\tbakery\n",
        '"Place\nID",Type,Latitude (°),Longitude (°)\ninn,pub,60,10\nmill,bakery,60.001,10.004\n',
    ],
)
@pytest.mark.parametrize("graph", [TOWN, UTM])
def test_exported_tables(placed, text, graph):
    assert placed(text, graph=graph) == EXPECTED


def test_exported_json(placed):
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}}
    assert placed(json.dumps(geojson()), "p.geojson") == EXPECTED
    assert placed(json.dumps(geojson(UTM, crs=named)), "p.geojson") == EXPECTED
    inn = {"type": "node", "id": 1, "lat": 60, "lon": 10, "tags": {"name": "inn", "amenity": "pub"}}
    mill = {"type": "way", "id": 2, "center": {"lat": 60.001, "lon": 10.004}}
    mill["tags"] = {"name": "mill", "shop": "bakery"}
    text = json.dumps({"elements": [inn, mill]})
    assert placed(text, "p.json", columns={"id": "name"}) == EXPECTED


def test_a_geodataframe_in_any_projection(placed):
    geopandas = pytest.importorskip("geopandas")
    frame = geopandas.GeoDataFrame.from_features(geojson(), crs=4326).set_index("name")
    assert placed(frame.to_crs(3857)) == placed(frame, graph=UTM) == EXPECTED


def test_x_and_y_may_be_the_maps_own(placed):
    rows = [
        {"id": name, "category": category, "x": UTM.position[n, 0], "y": UTM.position[n, 1]}
        for name, category, n in EXPECTED
    ]
    assert placed(rows, graph=UTM) == placed(rows, graph=replace(UTM, crs="metres")) == EXPECTED
    with pytest.raises(SmtomError, match=r"row 0: 'inn' is at x .* but the map is in degrees"):
        placed(rows)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("type,id,node\nnode,a,1\nway,b,2\n", "p.csv", "no column called 'category'.*of element"),
        ("id,category,node\na,k,1\nb,NA,2\n", "p.csv", "line 3: the place has no category"),
        ("id,category,node\n1.2E+11,k,1\nb,k,2\n", "p.csv", "line 2: .*lost digits"),
        ("id,category,lat,lon\na,k,10,60\nb,k,10.004,60\n", "p.csv", "or else the map has"),
        ("id,category,wkt\na,k,POINT EMPTY\n", "p.csv", "line 2: the position is POINT EMPTY"),
        ("title,east,north\na,1,2\n", "p.csv", "only 'title', 'east', 'north'.*columns="),
        ('{"type": "Point"}', "p.geojson", "cannot be read as GeoJSON"),
        ("PK", "p.xlsx", r"\.xlsx files are not read"),
    ],
)
def test_a_faulty_export_is_named(placed, text, name, message):
    with pytest.raises(SmtomError, match=message):
        placed(text, name)


@pytest.mark.parametrize("name", [lambda node: node, lambda node: str(4 * node[0] + node[1])])
def test_objects_in_memory_keep_their_own_ids(tmp_path, name):
    graph = nx.grid_2d_graph(4, 4)
    nx.set_node_attributes(graph, {node: node for node in graph}, "pos")
    nx.set_edge_attributes(graph, 1.0, "length")
    graph, path = nx.relabel_nodes(graph, name), [name((0, n)) for n in range(3)]
    places = pd.DataFrame({"id": ["a", "b"], "category": "k", "node": [path[-1], name((3, 3))]})
    world = load_world(graph=graph, places=places)
    pd.testing.assert_frame_equal(places_frame(world)[places.columns], places)
    assert log_frame(read_log([{"agent": 1, "path": path}], world), world)["path"][0] == path
    assert load_world(graph=graph, places=places_frame(world)).differences(world) == []
    init_world(tmp_path / "w.toml", graph=graph, places=places)
    saved = load_world(tmp_path / "w.toml")
    assert saved.differences(world) == []
    assert read_log([{"agent": 1, "path": path}], saved)[0].trips.goals == [0]
    assert load_world(tmp_path / "w.toml", places=places[::-1]).places.ids == ("b", "a")
    assert load_world(tmp_path / "w.toml", graph=graph).streets.own_ids == world.streets.own_ids


def test_places_are_read_as_written_or_refused(placed):
    rng = random.Random(0)
    for _ in range(100):
        call = {f: rng.choice([f, *HEADINGS[f]]) for f in ("id", "category", "node", "lat", "lon")}
        names = rng.sample(["inn", "a, b", 'the "x"', "two\nlines", "咖啡", "007", "Nan"], 3)
        truth = [
            [name, rng.choice("ab"), n]
            for name, n in zip(names, rng.sample(range(16), 3), strict=True)
        ]
        by, rows = rng.choice(["node", "degrees", "wkt"]), []
        for name, category, node in truth:
            x, y = TOWN.position[node].tolist()
            at = {"node": {call["node"]: float(node)}, "wkt": {"geometry": f"POINT ({x} {y})"}}
            at["degrees"] = {call["lon"]: x, call["lat"]: y}
            rows.append({call["id"]: name, call["category"]: category} | at[by])
        features = [{"properties": row, "geometry": row.get("geometry")} for row in rows]
        for feature, (*_, node) in zip(features, truth, strict=True):
            feature["geometry"] = {"type": "Point", "coordinates": TOWN.position[node].tolist()}
        files = {"p.csv": as_csv(rows, rng.choice(",;\t|")).replace("\r", "")}
        files["p.geojson"] = json.dumps({"features": features})
        name, text = rng.choice([*files.items()])
        assert placed(text, name) == placed(pd.DataFrame(rows)) == truth
        at = rng.randrange(len(text))
        with warnings.catch_warnings(action="ignore"), suppress(SmtomError):
            assert len(placed(text[:at] + rng.choice([*'",\n[e', ""]) + text[at + 1 :], name)) == 3


def test_a_world_file_is_read_as_written_or_refused(tmp_path, world):
    rng, path = random.Random(0), tmp_path / "w.toml"
    save_world(world, path)
    lines = path.read_text(encoding="utf-8").splitlines()
    settings = [n for n, line in enumerate(lines) if " = " in line and not line.startswith("#")]
    for _ in range(40):
        ending = rng.choice(["\n", "\r\n", "  \n\n", " # note\n"])
        path.write_bytes(("\ufeff" + ending.join(lines)).encode())
        assert load_world(path).differences(world) == []
        damaged, line = list(lines), rng.choice(settings)
        value = rng.choice(['""', '"x"', "-1", "nan", "true", "[]", "[[1]]", "{}", "2024-01-01"])
        damaged[line] = f"{lines[line].rsplit(' = ', 1)[0]} = {value}"
        damaged[line] += " }," if lines[line].endswith("},") else ""
        path.write_text("\n".join(damaged), encoding="utf-8")
        with warnings.catch_warnings(action="ignore"), suppress(SmtomError):
            assert load_world(path).places.ids == world.places.ids
