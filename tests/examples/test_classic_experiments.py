"""The four experiments with people, on their own stimuli and on small files like the authors'."""

import json
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat
from scipy.special import logsumexp

import smtom
from examples import doors_keys, food_carts, food_trucks, hidden_keys


def lines_of(example, *arguments):
    arguments = [*map(str, arguments), "--json"]
    result = CliRunner().invoke(example.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def trucks_by_hand(rows, cells, beta, cost):
    """Both ratings when L is there, from values in closed form. It is seen from the top row."""
    marks = {(r, c): mark for r, row in enumerate(rows) for c, mark in enumerate(row)}
    graph = nx.grid_2d_graph(len(rows), len(rows[0])).subgraph(c for c in marks if marks[c] != "#")
    steps, at = dict(nx.shortest_path_length(graph)), {mark: c for c, mark in marks.items()}
    liking = np.array([*product(range(1, 8), repeat=3)])
    guess = 0.925 * np.array([s for s in product(range(7), repeat=3) if sum(s) == 6]) / 6 + 0.025
    near, *far = (0.99 * 20.0 * (liking.T - 2) - cost)[..., None]

    def walk(cell, to, reward):
        return 0.99 ** steps[cell][to] * (reward + 100 * cost) - 100 * cost

    def knowing(cell, meal):
        return np.maximum(walk(cell, at["K"], near), walk(cell, at["?"], meal)).clip(min=0)

    def value(cell):
        if has_seen:
            return knowing(cell, far[0])
        lookout = cell if cell[0] == 0 else (0, 0)
        expected = np.hstack([knowing(lookout, meal) for meal in (*far, 0)]) @ guess.T
        return np.maximum(knowing(cell, 0), walk(cell, lookout, expected))

    log_joint, has_seen = np.zeros((len(liking), len(guess))), False
    for cell, made in pairwise([*cells, "eat"]):
        has_seen |= cell[0] == 0
        worth = {to: 0.99 * value(to) - cost for to in graph[cell]} | {cell: 0.99 * value(cell)}
        worth |= {"eat": near} if marks[cell] == "K" else {}
        every = np.array(np.broadcast_arrays(*worth.values()))
        log_joint = log_joint + beta * worth[made] - logsumexp(beta * every, 0)
    joint = np.exp(log_joint - logsumexp(log_joint))
    return joint.sum(1) @ liking, joint.sum(0) @ guess


def test_food_trucks_in_the_authors_files_have_the_closed_form_ratings(tmp_path, monkeypatch):
    def layout(far):
        poses = np.array([[1, 1], far, []], dtype=object)
        return {"graph_sz": [4, 3], "obst_pose": [2, 2], "obst_sz": [3, 1], "goal_pose": poses}

    worlds = np.array([layout([4, 3]), layout([])], dtype=object)
    videos = [(1, [2, 1, 5, 9, 9, 5, 1, 13], 1), (2, [2, 1, 5, 9, 9], 0)]
    scenarios = [
        {"world": worlds, "world_ind": real, "path": path, "finished": eats, "irrational": 0}
        for real, path, eats in videos
    ]
    savemat(tmp_path / "stimuli.mat", {"scenario": np.array(scenarios, dtype=object)})
    means = np.array([[2.0, 6.0, 3.0], [2.0, 4.0, 4.0]]).T
    savemat(tmp_path / "human_data.mat", {"des_inf_mean": means, "bel_inf_mean_norm": means / 11})
    monkeypatch.chdir(tmp_path)
    (back, stops), notes = lines_of(food_trucks, tmp_path, "--cost", 2, "--hope", 0)

    cells = [(2, 1), (2, 0), (1, 0), (0, 0), (0, 0), (1, 0), (2, 0)]
    desire, belief = trucks_by_hand(["...?", ".###", "K..."], cells, beta=2.5, cost=2)
    np.testing.assert_allclose(list(back["desire"].values()), desire, atol=1e-9)
    np.testing.assert_allclose(list(back["belief"].values()), belief, atol=1e-9)
    assert back["desire"]["M"] > back["desire"]["K"] > back["desire"]["L"]
    assert stops["scenario"] == 2
    assert notes.count("Knows the truth") == 2
    assert (tmp_path / "food_trucks.png").read_bytes().startswith(b"\x89PNG")


def test_food_carts_are_numbered_as_the_rows_of_the_ratings(tmp_path):
    def script(*paths):
        return "".join(f"o.action_array=[6 {a} -1];\no=o.observe_action({b});\n" for a, b in paths)

    files = {
        "run_btom_train.m": script(("", 4), ("2 2", 4), ("1 1 1", 4)),
        "run_btom.m": script(("", 2), ("", 4)),
        "bscv_analysis.m": "completes = [2]+3;\nincompletes = [1]+3;",
    }
    write(tmp_path, files)
    lines, _ = lines_of(food_carts, tmp_path)
    assert [line["condition"] for line in lines] == [1, 2, 3, 4, 5]
    in_the_middle = [sum(line["arrangement"][:2]) for line in lines]  # A is there.
    assert min(in_the_middle[0], in_the_middle[3]) > 0.5 > 1 / 3 > in_the_middle[4]


def test_doors_and_keys_count_their_moments_from_one(tmp_path):
    problem = """; (wall 9 9)
        (= (width) 3) (= height 3) (= (xpos) 2) (= ypos 1) (wall 2 3) (door 1 2) (at key1 1 1)
        (at gem1 1 3) (at gem2 3 3) (at gem3 3 1)"""
    files = {
        doors_keys.SCRIPT: "judgement_points =\n[[1,4]\n]",
        "new-scenarios/scenario-1-1.pddl": problem,
        "new-scenarios/actions/1_1.dat": "(left)\n(pickup key1)\n(unlock key1 up)\n(up)",
    }
    write(tmp_path, files)
    (first, later), _ = lines_of(doors_keys, tmp_path)
    assert first == {"stimulus": "1_1", "step": 1, "goal": pytest.approx([1 / 3] * 3)}
    assert later["step"] == 4
    assert later["goal"][0] > 0.95


def test_a_formula_means_what_a_claim_written_in_python_does():
    seen = hidden_keys.own_stimuli()["current", "two boxes"].observe()
    in_box = "exists(and(key(K), iscolor(K, blue)), inside(K, box{}))".format
    formula = f"and(>(prob_of(player, {in_box(1)}), prob_of(player, {in_box(3)})), empty(box2))"

    def claim(mind):
        first, last = (mind.belief(lambda world, box=box: world[box] == "b") for box in "13")
        return (first > last) & mind.truth(lambda world: world["2"] == ".")

    found = seen.probability(hidden_keys.Claim(formula, False, "123", []))
    assert found == pytest.approx(seen.probability(claim))
    assert 0.5 < found < 1


def test_one_who_walks_to_the_far_box_wanted_the_locked_gem_and_believed_the_key_there():
    lines, _ = lines_of(hidden_keys)
    (line,) = (
        x for x in lines if (x["beliefs"], x["stimulus"], x["moment"]) == ("initial", "far box", 2)
    )
    assert line["goal"][1] > 0.5
    assert line["statements"][2] > 0.5 > line["statements"][1]


@pytest.mark.parametrize("example", [food_carts, doors_keys])
def test_an_experiment_runs_without_a_folder_and_names_a_wrong_one(example, tmp_path):
    lines, _ = lines_of(example)
    assert all(sum(line.get("goal") or line["arrangement"]) == pytest.approx(1) for line in lines)
    assert "has no" in CliRunner().invoke(example.main, [str(tmp_path)]).output


def test_the_food_trucks_own_walks_are_possible():
    for stimulus in food_trucks.own_stimuli().values():
        world = stimulus.world.replace(policy=smtom.Rational(beta=0.1, rewards={"K": 1}))
        assert smtom.observe(world, stimulus.path, truth=stimulus.truth).log_likelihood > -50
