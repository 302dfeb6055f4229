"""What a new world makes of a list of places."""

import warnings

import networkx as nx
import pytest

import smtom


def street_and_island(metres):
    """A street of ten nodes, and two nodes beside it that are joined only to each other."""
    graph = nx.path_graph(10)
    graph.graph["crs"] = "metres"
    nx.set_node_attributes(graph, {n: {"x": 1000 + 50.0 * n, "y": 1000.0} for n in range(10)})
    graph.add_node(10, x=1200.0, y=1000 + metres)
    graph.add_node(11, x=1250.0, y=1000 + metres)
    graph.add_edge(10, 11)
    nx.set_edge_attributes(graph, 50.0, "length")
    return graph


def places(metres):
    return [
        {"id": "home", "category": "Fast food", "x": 1000, "y": 1000},
        {"id": "cafe", "category": "fast_food", "x": 1200, "y": 1000 + metres},
        {"id": "shop", "category": "shop", "x": 1450, "y": 1000},
    ]


def test_a_place_avoids_a_node_that_is_cut_off_and_categories_ignore_case(tmp_path):
    with warnings.catch_warnings(action="error"):
        world = smtom.init_world(
            tmp_path / "w.toml", graph=street_and_island(30), places=places(30)
        )
    assert world.places.nodes.tolist() == [0, 4, 9]
    assert world.places.categories == ("Fast food", "shop")
    assert smtom.load_world(tmp_path / "w.toml").differences(world) == []


def test_a_place_far_from_the_rest_stays_where_it_is():
    with pytest.warns(smtom.SmtomWarning, match="'cafe' is unreachable"):
        world = smtom.load_world(graph=street_and_island(300), places=places(300))
    assert world.streets.own_ids[world.places.nodes[1]] == 10


def test_the_live_moment_covers_the_long_trips_of_a_large_map(tmp_path):
    graph = nx.grid_2d_graph(2, 200)
    nx.set_edge_attributes(graph, 1.0, "length")
    ends = [{"id": str(column), "category": "end", "node": (0, column)} for column in (0, 199)]
    world = smtom.init_world(tmp_path / "w.toml", graph=graph, places=ends)
    assert world.moment.mean_seen == pytest.approx(1.45 * 100, rel=0.05)
    text = (tmp_path / "w.toml").read_text()
    (tmp_path / "w.toml").write_text(text[: text.index("\n[moment]")])
    assert smtom.load_world(tmp_path / "w.toml").moment == world.moment
