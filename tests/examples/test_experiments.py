"""The food-truck example and the maze benchmark, against separate implementations."""

import json
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat
from scipy.special import logsumexp

import smtom
from benchmarks import food_trucks as search, maze
from examples import food_trucks as trucks

SHARED = Path(__file__).parents[3] / "shared" / "data"
SETTINGS = {"beta": 1.5, "cost": 2.0, "hope": 1.0}


def by_hand(scenario, beta, cost, hope):
    """Both ratings, from values in closed form. The far spot is seen from the top row alone."""
    rows = scenario.grid.splitlines()
    marks = {(r, c): mark for r, row in enumerate(rows) for c, mark in enumerate(row)}
    graph = nx.grid_2d_graph(len(rows), len(rows[0])).subgraph(c for c in marks if marks[c] != "#")
    steps, at = dict(nx.shortest_path_length(graph)), {mark: c for c, mark in marks.items()}
    liking, guess = trucks.LIKINGS.numpy(), trucks.GUESSES.numpy()
    near, *far = (20.0 * (liking.T - 2) - cost)[..., None]

    def walk(cell, to, reward):
        return 0.99 ** steps[cell][to] * (reward + 100 * cost) - 100 * cost

    def knowing(cell, meal):
        return np.maximum(walk(cell, at["K"], near), walk(cell, at["L"], meal)).clip(min=0)

    def value(cell, seen):
        if seen:
            return knowing(cell, 0 if scenario.empty else far[0])
        lookout = cell if cell[0] == 0 else (0, 0)
        expected = np.hstack([knowing(lookout, meal) for meal in (*far, 0)]) @ guess.T
        return np.maximum(knowing(cell, 0), walk(cell, lookout, expected))

    log_joint, seen = np.zeros((len(liking), 1)) + hope * np.log(1 - guess[:, 2]), False
    for cell, made in pairwise(scenario.path + ["stop"] * scenario.eats):
        seen |= cell[0] == 0
        worth = {to: 0.99 * value(to, seen) - cost for to in graph[cell]}
        worth[cell] = 0.99 * value(cell, seen)
        worth["stop"] = {"K": near, "L": far[0]}.get(marks[cell], 0)
        every = np.array(np.broadcast_arrays(*worth.values()))
        log_joint = log_joint + beta * worth[made] - logsumexp(beta * every, 0)
    joint = np.exp(log_joint - logsumexp(log_joint))
    return {"desire": joint.sum(1) @ liking, "belief": joint.sum(0) @ guess}


def test_the_engine_inverts_the_food_truck_agent_exactly():
    scenarios = trucks.OWN[1:]  # Going on, not looking, finding nothing, and a video that stops.
    found = trucks.ratings(scenarios, **SETTINGS)
    searched = search.ratings_by_hope(scenarios, beta=1.5, cost=2.0)[1.0]
    for kind in trucks.RATED:
        expected = [by_hand(one, **SETTINGS)[kind] for one in scenarios]
        np.testing.assert_allclose(found[kind], expected, atol=1e-8)
        np.testing.assert_allclose(searched[kind], expected, atol=1e-8)


def lines_of(*arguments):
    result = CliRunner().invoke(trucks.main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def test_one_who_looks_and_turns_back_wanted_and_expected_the_absent_truck():
    (back, on, straight, *_), _ = lines_of("--json")
    assert back["desire"]["M"] > back["desire"]["K"] > back["desire"]["L"]
    assert back["belief"]["M"] > 0.5
    assert max(on["desire"], key=on["desire"].get) == "L"
    assert max(straight["desire"], key=straight["desire"].get) == "K"


def test_stimuli_in_the_authors_layout_are_explained_and_plotted(tmp_path, monkeypatch):
    def layout(far):
        poses = np.array([[1, 1], far, []], dtype=object)
        return {"graph_sz": [4, 3], "obst_pose": [2, 2], "obst_sz": [3, 1], "goal_pose": poses}

    worlds = np.array([layout([4, 3]), layout([])], dtype=object)
    videos = [(1, [2, 1, 5, 9, 9, 10, 11, 12, 13], 1), (2, [2, 1, 5, 9, 9], 0)]
    scenarios = [
        {"world": worlds, "world_ind": real, "path": path, "finished": eats, "irrational": 0}
        for real, path, eats in videos
    ]
    savemat(tmp_path / "stimuli.mat", {"scenario": np.array(scenarios, dtype=object)})
    means = np.array([[2.0, 6.0, 3.0], [2.0, 4.0, 4.0]]).T
    savemat(tmp_path / "human_data.mat", {"des_inf_mean": means, "bel_inf_mean_norm": means / 11})
    path = [(2, 1), (2, 0), (1, 0), (0, 0), (0, 0)]
    stops = trucks.Scenario("...L\n.###\nK...", path, empty=True, eats=False)
    assert trucks.read_scenarios(tmp_path)[1] == stops

    monkeypatch.chdir(tmp_path)
    lines, notes = lines_of(tmp_path, "--json")
    assert [line["scenario"] for line in lines] == [1, 2]
    assert sum(lines[1]["belief"].values()) == pytest.approx(1)
    assert notes.count("r = ") == 4
    assert (tmp_path / "food_trucks.png").read_bytes().startswith(b"\x89PNG")


def test_a_group_plays_no_part_in_choosing_its_settings():
    rng, groups = np.random.default_rng(0), np.repeat(["a", "b", "c"], 4)
    people = {kind: rng.normal(size=(12, 3)) for kind in trucks.RATED}
    noisy = {kind: means + rng.normal(0, 0.5, means.shape) for kind, means in people.items()}
    flawed = {k: np.where(groups[:, None] == "a", -means, means) for k, means in people.items()}
    held_out, chosen = search.left_out({"noisy": noisy, "flawed": flawed}, people, groups)
    assert chosen == {"a": "flawed", "b": "noisy", "c": "noisy"}
    assert (held_out["belief"] == np.vstack([flawed["belief"][:4], noisy["belief"][4:]])).all()


@pytest.mark.skipif(not (SHARED / "food-trucks").is_dir(), reason="needs the authors' data")
def test_the_food_truck_agent_agrees_with_people():
    scenarios = trucks.read_scenarios(folder := SHARED / "food-trucks")
    converted = json.loads((folder / "stimuli.json").read_text())["scenarios"]
    assert [[[c + 1, 5 - r] for r, c in s.path] for s in scenarios] == [
        s["path"] for s in converted
    ]
    named = {(search.group(one), s["group"]) for one, s in zip(scenarios, converted, strict=True)}
    assert len(named) == len(dict(named)) == 7

    found = search.ratings_by_hope(scenarios)[0.0]  # The example's own, in a sixth of the passes.
    scores = search.correlations(found, trucks.read_people(folder), [s.scored for s in scenarios])
    assert scores["desire"] >= 0.90
    assert scores["belief"] >= 0.75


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
