from collections import Counter

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components, dijkstra

from smtom.bdi.presets.campus import PLACES, campus_streets


@pytest.fixture
def streets():
    return campus_streets()


@pytest.fixture
def nodes(streets):
    at = {tuple(position): node for node, position in enumerate(streets.position.tolist())}
    return [at[lon, lat] for _, _, lat, lon in PLACES]


def test_the_map_never_changes(streets):
    expected = "0c57cee5f18abff98fc23666c1d4276c3c0625f75182051661cefb9bd80f70f7"
    assert streets.fingerprint == expected


def test_each_place_has_its_own_node_at_its_position(nodes):
    assert len(set(nodes)) == len({place[0] for place in PLACES}) == 24
    assert list(Counter(place[1] for place in PLACES).values()) == [4] * 6


def test_paths_are_connected_and_two_way(streets):
    assert streets.crs == "degrees"
    assert streets.json_ids == list(range(len(streets)))
    assert connected_components(streets.graph, connection="strong")[0] == 1
    assert (streets.graph != streets.graph.T).nnz == 0


def test_no_edge_is_shorter_than_the_straight_line(streets):
    spans = streets.metres[streets.sources] - streets.metres[streets.targets]
    assert (streets.lengths > np.linalg.norm(spans, axis=1) - 0.03).all()


def test_it_has_the_shape_of_a_campus(streets):
    degrees = np.bincount(np.diff(streets.graph.indptr)) / len(streets)
    assert len(streets) == pytest.approx(2800, rel=0.02)
    assert degrees[1] == pytest.approx(0.27, abs=0.02)
    assert degrees[3] > 0.5
    assert np.median(streets.lengths) == pytest.approx(20, abs=2)


def test_trips_have_the_length_of_campus_trips(streets, nodes):
    metres, previous = dijkstra(streets.graph, indices=nodes, return_predecessors=True)
    trips = len(nodes) * (len(nodes) - 1)
    steps = 0
    for row in previous:
        for node in nodes:
            while (node := row[node]) >= 0:
                steps += 1
    assert steps / trips + 1 == pytest.approx(34, abs=2)
    assert metres[:, nodes].sum() / trips == pytest.approx(980, rel=0.03)
