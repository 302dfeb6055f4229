from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pytest
from scipy.sparse.csgraph import yen
from support.worlds import grid

from smtom.bdi.maps.shortest import ShortestPaths
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.campus import campus_streets


def one_way_map(seed):
    rng = np.random.default_rng(seed)
    edges = [(str(u), str(v), rng.integers(1, 4) / 10) for u, v in rng.integers(8, size=(22, 2))]
    return Streets.from_edges({str(n): (n, 0) for n in range(8)}, edges, crs="metres")


@pytest.mark.parametrize("streets", [grid(3, 3, jitter=0), *map(one_way_map, range(8))])
def test_paths_and_ties_match_brute_force(streets):
    graph = nx.from_scipy_sparse_array(streets.graph, create_using=nx.DiGraph)
    search = ShortestPaths(streets)
    for start, goal in permutations(range(len(streets)), 2):
        every = map(tuple, nx.all_simple_paths(graph, start, goal))
        ranked = sorted(every, key=lambda p: (round(nx.path_weight(graph, p, "weight"), 6), p))
        assert search.between(start, goal, 5) == ranked[:5]


def test_lengths_match_scipy_on_the_campus():
    streets = campus_streets()
    search = ShortestPaths(streets)
    for start, goal in np.random.default_rng(0).integers(len(streets), size=(8, 2)).tolist():
        paths = search.between(start, goal, 5)
        lengths = [sum(streets.graph[u, v] for u, v in pairwise(path)) for path in paths]
        assert lengths == pytest.approx(yen(streets.graph, start, goal, 5), abs=1e-3)
