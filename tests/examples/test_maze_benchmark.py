"""The maze benchmark, against a separate implementation."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from scipy.io import savemat
from scipy.special import logsumexp

import smtom
from benchmarks import maze

WALL = [(2, 2), (2, 3), (2, 4), (3, 4), (4, 4)]
ROUTES = [
    [(0, 3), (1, 3), (1, 4), (1, 5), (2, 5), (3, 5)],  # It never arrives.
    [(0, 2), (1, 2), (1, 1), (2, 1), (3, 1), (3, 2), (3, 3), (4, 3)],  # It passes the goal.
]


def steps_by_hand(sight, temperature):
    """[trial] the log probability of ROUTES, as far as the goal."""
    graph, totals = nx.grid_2d_graph(10, 10), [0.0, 0.0]
    for trial, route in enumerate([ROUTES[0], ROUTES[1][:-1]]):
        for cell, onward in pairwise(route):
            seen = [w for w in WALL if sight is None or np.hypot(*np.subtract(w, cell)) <= sight]
            graph.remove_nodes_from(seen)
            left = nx.shortest_path_length(graph, target=maze.GOAL)
            logits = {to: -left[to] / temperature for to in graph[cell]}
            totals[trial] += logits[onward] - logsumexp([*logits.values()])
    return totals


def test_maze_trials_have_the_density_of_their_steps(tmp_path):
    mazes, trials = np.empty(2, object), np.empty((2, 2, 2), object)
    mazes[0] = mazes[1] = -np.array([cell in WALL for cell in np.ndindex(10, 10)], int).reshape(
        10, 10
    )
    for index in np.ndindex(trials.shape):
        trials[index] = np.array([10 * row + column + 1 for row, column in ROUTES[index[2]]])
    savemat(tmp_path / "mazes.mat", {"mazes": mazes})
    savemat(tmp_path / "humans.mat", {"humans": trials})
    world = maze.open_maze()
    log = smtom.read_log(maze.read_trials(tmp_path), world)
    for sight in (None, 1.0, 1.5):
        found = maze.log_densities(maze.agent(world, sight, 0.8), log)
        assert found.steps.tolist() == [5, 6] * 4
        np.testing.assert_allclose(found.log_density, steps_by_hand(sight, 0.8) * 4)


@pytest.mark.parametrize("engine", ["general", "fast"])
def test_an_aware_rate_of_one_leaves_no_chance_of_ignorance(engine):
    """The first step is likely only for one who thinks the door open, and no such mind exists."""
    world = smtom.grid_world("....1.a\n.#####.\n......b", sight=0, metres=10).replace(
        truth=smtom.Catalogue(closed={"shut": ["1"]}),
        beliefs=smtom.Catalogue(aware_rate=1),
        planner=smtom.Stepwise(temperature=0.5),
    )
    trip = {"agent_id": 0, "path": [(0, 0), (0, 1), (0, 2)], "arrived": False}
    observer = smtom.Posterior(world, particles=20, engine=engine)
    found = smtom.infer(observer, smtom.read_log([trip], world), now=True)
    assert found.closed_now.sel(thing="1").item() == pytest.approx(1)
