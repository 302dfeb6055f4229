import gzip
import json
import random
import warnings
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pyproj import Transformer

from smtom.errors import SmtomError, SmtomWarning
from smtom.io.maps import graphs
from smtom.io.maps.graphml import read_graphml, read_map, write_graphml
from smtom.io.worlds.file import load_world
from smtom.io.worlds.init import init_world

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
SHARED = Path(__file__).parents[3] / "shared" / "data" / "maps"
# At 60° north, 0.002° east and 0.001° north are both 111.5 m, to within 0.1 m.
DEGREES = {1: (10.0, 60.0), 2: (10.002, 60.0), 10: (10.002, 60.001)}


def bend(at=DEGREES, *, names=("x", "y"), length=120.0, kind=nx.Graph, **attributes):
    graph = kind(**attributes)
    graph.add_nodes_from((n, dict(zip(names, xy, strict=True))) for n, xy in at.items())
    graph.add_edges_from([(1, 2), (2, 10)], **({} if length is None else {"length": length}))
    return graph


def projected(crs):
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    return {node: project(*at) for node, at in DEGREES.items()}


@pytest.fixture
def read(tmp_path):
    def through_a_file(graph):
        nx.write_graphml(graph, tmp_path / "map.graphml")
        return read_graphml(tmp_path / "map.graphml")

    return through_a_file


@pytest.mark.parametrize(
    "graph",
    [
        bend(crs="epsg:4326"),
        bend(crs="{'init': 'epsg:4326'}"),
        bend(crs="+init=epsg:4326 +no_defs"),
        bend(crs="+proj=longlat +ellps=WGS84 +datum=WGS84 +no_defs"),
        bend({n: tuple(map(str, at)) for n, at in DEGREES.items()}, length="120"),
        bend(names=("lon", "lat")),
        bend(names=("Longitude", "Latitude")),
    ],
)
def test_ways_of_saying_degrees_give_one_map(read, graph):
    streets = read(graph)
    assert (streets.ids, streets.crs) == (("1", "2", "10"), "degrees")
    assert streets.position.tolist() == [[*at] for at in DEGREES.values()]
    assert streets.graph.toarray().tolist() == [[0, 120, 0], [120, 0, 120], [0, 120, 0]]


@pytest.mark.parametrize(
    "crs", ["epsg:4326", "epsg:32632", "epsg:3857", "+proj=utm +zone=32 +datum=WGS84 +units=ft"]
)
def test_missing_lengths_are_true_metres_in_any_projection(read, tmp_path, crs):
    with pytest.warns(SmtomWarning, match="2 of 2 edges have no `length`"):
        streets = read(bend(projected(crs), length=None, crs=crs))
    np.testing.assert_allclose(streets.lengths, 111.5, atol=0.2)
    np.testing.assert_allclose(streets.to_degrees(streets.position), [*DEGREES.values()])
    write_graphml(streets, tmp_path / "again.graphml")
    again = read_graphml(tmp_path / "again.graphml")
    assert (again.fingerprint, again.crs) == (streets.fingerprint, streets.crs)


def test_a_projection_in_feet_is_measured_in_metres(read):
    crs = "+proj=utm +zone=32 +datum=WGS84 +units=ft"
    metres = read(bend(projected(crs), crs=crs)).metres
    assert np.linalg.norm(metres[1] - metres[0]) == pytest.approx(111.5, abs=0.3)


def test_without_a_crs_the_unit_is_inferred_or_the_doubt_is_named(read):
    small = {1: (0, 0), 2: (30, 0), 10: (30, 30)}
    assert read(bend(projected("epsg:32632"))).crs == "metres"
    assert read(bend(small, length=30.0)).crs == "metres"
    with pytest.warns(SmtomWarning) as caught:
        assert read(bend(length=None)).crs == "degrees"
    assert "taken for longitude and latitude" in str(caught[0].message)
    for doubtful in (bend(length=0.12), bend(length=0.0015), bend(small, length=500.0)):
        with pytest.raises(SmtomError, match="whether x and y are degrees or metres"):
            read(doubtful)


def test_one_way_parallel_and_looping_edges_and_islands(read):
    graph = nx.relabel_nodes(bend(kind=nx.MultiDiGraph, crs="epsg:4326"), {1: "a", 2: "b", 10: "c"})
    graph.add_edges_from([("a", "b", {"length": 115.0}), ("a", "b", {"length": 200.0})])
    graph.add_edge("b", "b", length=5.0)
    graph.add_node("island", x=10.0, y=60.002)
    streets = read(graph)
    assert streets.json_ids == ["a", "b", "c", "island"]
    assert dict(streets.graph.todok().items()) == {(0, 1): 115, (1, 2): 120}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.path_graph(3), "node 0 has no position"),
        (nx.empty_graph(3), "has no edge"),
        (bend(length=-1.0), "from 1 to 2 has the length -1.0"),
        (bend(length="far"), "has the length far"),
        (bend(crs="mars"), "crs 'mars' is not known"),
        (bend(projected("epsg:32632"), crs="epsg:4326"), "swapped, or projected"),
    ],
)
def test_a_faulty_map_is_named(read, graph, message):
    with pytest.raises(SmtomError, match=f"map.graphml.*{message}"):
        read(graph)


@pytest.mark.parametrize("content", [b"", b"<graphml><graph>", b"<osm/>", b"\x89PNG\0"])
def test_other_files_are_not_maps(tmp_path, content):
    (tmp_path / "map.graphml").write_bytes(content)
    with pytest.raises(SmtomError, match="cannot be read as GraphML"):
        read_graphml(tmp_path / "map.graphml")


def test_too_many_nodes_are_refused(read, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_NODES", 2)
    with pytest.raises(SmtomError, match="has 3 nodes"):
        read(bend())


@pytest.mark.skipif(not SHARED.exists(), reason="needs the real maps")
@pytest.mark.parametrize(("name", "nodes"), [("punggol", 1364), ("campinas", 2181)])
def test_maps_of_old_and_new_osmnx(name, nodes):
    streets = read_graphml(SHARED / f"{name}.graphml")
    assert (len(streets), streets.crs) == (nodes, "degrees")


@pytest.mark.parametrize("crs", ["epsg:4301", "+init=epsg:4230", "epsg:4807"])
def test_another_datum_is_shifted_to_wgs84(read, crs):
    """Tokyo's, Europe's of 1950, and one in grads from Paris."""
    lon, lat = {"4301": (139.76, 35.68), "4230": (10.0, 50.0), "4807": (2.35, 48.85)}[crs[-4:]]
    true = {n: (x - 10 + lon, y - 60 + lat) for n, (x, y) in DEGREES.items()}
    shift = Transformer.from_crs(4326, int(crs[-4:]), always_xy=True).transform
    streets = read(bend({n: shift(*at) for n, at in true.items()}, length=150.0, crs=crs))
    assert streets.crs == "degrees"
    np.testing.assert_allclose(streets.position, [*true.values()], atol=1e-6, rtol=0)


def test_an_unknown_datum_gets_a_warning(read):
    with pytest.raises(SmtomError, match="No shift is known"):
        read(bend(crs="+proj=longlat +ellps=bessel"))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (bend(length=0.12, crs="epsg:4326"), "about 0.0011 times the straight"),
        (bend(projected("epsg:32632"), length=0.12), "about 0.0011 times the straight"),
        (bend(projected("epsg:32632"), length=366.0, crs="metres"), "about 3.3 times"),
        (bend(length=0.0015, crs="epsg:3857"), "look like degrees"),
        (bend(length=None, crs="metres"), "look like degrees"),
        (bend(projected("epsg:32632"), crs="epsg:2263", length=35.0), "far outside the area"),
    ],
)
def test_a_unit_that_contradicts_the_crs_is_refused(tmp_path, cli, graph, message):
    places = [{"id": node, "category": "k", "node": node} for node in (1, 10)]
    with warnings.catch_warnings(action="ignore"):  # Of missing lengths.
        with pytest.raises(SmtomError, match=message):
            read_map(graph)
        graph.graph["units"] = "checked"
        init_world(tmp_path / "w.toml", graph=graph, places=places)
    found = json.loads(cli("world", "check", tmp_path / "w.toml", "--json", fails=True).stdout)
    assert message in found["problems"][0]
    assert message not in str(found["notes"])

    world, drawn = tmp_path / "w.toml", tmp_path / "w.graphml"
    drawn.write_text(drawn.read_text().replace("checked", ""))
    with pytest.raises(SmtomError, match=message):
        load_world(world)
    world.write_text(world.read_text().replace("format = 3", "format = 2"))
    with pytest.warns(SmtomWarning, match=message):
        load_world(world)


def edited(tmp_path, graph, *changes):
    text = "\n".join(nx.generate_graphml(graph))
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "map.graphml.gz").write_bytes(gzip.compress(text.encode()))
    return read_graphml(tmp_path / "map.graphml.gz")


def test_parallel_edges_with_one_id_keep_the_shortest(tmp_path):
    graph = bend(kind=nx.MultiDiGraph, crs="epsg:4326")
    graph.add_edge(1, 2, length=200.0)
    assert (
        edited(tmp_path, graph, ('id="1">\n      <data key="d3', 'id="0"><data key="d3')).graph[
            0, 1
        ]
        == 120
    )


@pytest.mark.parametrize(
    "change",
    [
        (">12345<", ">3.0<"),
        (">True<", ">yes<"),
        ('<node id="1">', '<node id="1"><data key="undeclared">?</data>'),
        ('source="1"', 'source="1.0"'),
        ('xmlns="http://graphml.graphdrawing.org/xmlns"', ""),
    ],
)
def test_what_is_never_read_does_not_matter(tmp_path, change):
    graph = bend(crs="epsg:4326")
    graph.nodes[1].update(count=12345, lit=True)
    assert edited(tmp_path, graph, change).fingerprint == read_map(graph).fingerprint


def test_ids_from_igraph_and_floats_are_found(read, tmp_path):
    graph = nx.relabel_nodes(bend(crs="epsg:4326"), {1: "n0", 2: "n1", 10: "n2"})
    nx.set_node_attributes(graph, {"n0": 30.0, "n1": 10.0, "n2": 20.0}, "id")
    write_graphml(read(graph), tmp_path / "copy.graphml")
    for streets in (read(graph), read_graphml(tmp_path / "copy.graphml")):
        assert [streets.find(name) for name in (10, "30", "n2")] == [1, 0, 2]
        assert streets.own_ids == (30, 10, 20)
    floats = read(nx.relabel_nodes(bend(crs="epsg:4326"), float))
    assert floats.ids[floats.find(10)] == "10.0"
    with pytest.raises(SmtomError, match="1 and '1' are two nodes"):
        read_map(nx.relabel_nodes(bend(crs="epsg:4326"), {2: "1"}))


def test_a_map_is_read_as_written_or_refused(tmp_path):
    rng, path = random.Random(0), tmp_path / "map.graphml"
    for _ in range(50):
        name = rng.choice([int, float, "a & {}".format, lambda n: (n, -n)])
        graph = rng.choice([nx.MultiGraph, nx.MultiDiGraph])(crs="metres")
        for node in range(5):
            graph.add_node(name(node), x=100.0 * node, y=rng.choice([int, float, str])(node))
        shortest = np.zeros((5, 5))
        for u, v in (rng.sample(range(5), 2) for _ in range(8)):
            graph.add_edge(name(u), name(v), length=(length := abs(u - v) * rng.uniform(100, 150)))
            for pair in [(u, v)] if graph.is_directed() else [(u, v), (v, u)]:
                shortest[pair] = min(length, shortest[pair] or length)
        nx.write_graphml_xml(graph, path)
        for streets in (read_graphml(path), read_map(graph)):
            order = [streets.find(name(node)) for node in range(5)]
            assert streets.position[order].tolist() == [[100 * n, n] for n in range(5)]
            np.testing.assert_array_equal(streets.graph.toarray()[np.ix_(order, order)], shortest)
        text = path.read_text()
        at = rng.randrange(len(text))
        path.write_text(text[:at] + rng.choice([*'<"e-x', "", "nan"]) + text[at + 1 :])
        with warnings.catch_warnings(action="ignore"), suppress(SmtomError):
            assert np.isfinite(read_graphml(path).lengths).all()
