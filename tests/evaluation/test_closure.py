import json

import numpy as np
import pytest
from support.visitors import city
from support.worlds import grid, tiny_world

import smtom
from smtom.bdi.presets.people import people_world
from smtom.evaluation.closure import _table, without_streets


def test_a_closed_places_visits_go_to_its_nest_as_the_formula_says():
    world = city(6, coefficients={"popularity": 0.0}, nested=True, nesting=0.5)
    log = smtom.simulate_days(world, 1, agents=10)
    found = smtom.closure(world, log, close=["p0"], days=1, draws=5).places.set_index("place")
    shares = (found.after / found.after.sum()).sort_index()
    alone = 1 / (1 + 2 * 2**0.5)
    assert shares.tolist() == pytest.approx(
        [0, *[(1 - alone) / 4] * 2, alone, *[(1 - alone) / 4] * 2]
    )
    assert found.before.tolist() == pytest.approx([found.after.sum() / 6] * 6)


def test_the_intervals_hold_the_true_worlds_totals_and_are_wider_for_a_fitted_world():
    truth = city(6, coefficients={"visited": 1.0, "distance": -1.0}, nested=True, nesting=0.6)
    log = smtom.simulate_days(truth, 3, agents=40)
    guess = truth.replace(
        choice=truth.choice.replace(coefficients={"visited": 0.0, "distance": 0.0})
    )
    fitted = smtom.fit(guess, log, fix=["schedule"]).world
    true, found = (
        smtom.closure(world, log, close=["p1"], days=1, draws=10)
        .places.set_index("place")
        .sort_index()
        for world in (truth, fitted)
    )
    for case in ("before", "after", "change"):
        assert true[case].between(found[f"{case}_low"], found[f"{case}_high"]).all()
    assert (found.change_high - found.change).sum() > 1.3 * (true.change_high - true.change).sum()
    with pytest.raises(smtom.SmtomError, match="log has none of"):
        smtom.closure(fitted, smtom.simulate_days(truth, 3, agents=3, seed=1), close=["p1"])


@pytest.fixture(scope="module")
def town():
    places = smtom.Places.on_nodes(grid(), ["home", "work", "shop"], ["place"] * 3, [0, 15, 3])
    world = people_world(places).replace(
        planner=smtom.LearnedRoutes(wander=0.01, stop=0.95, temperature=20, personal=True)
    )
    log = smtom.simulate_days(world, 2, agents=20)
    return world.replace(planner=world.planner.counted([trips for trips, _ in log])), log


def test_counted_turns_keep_their_meaning_on_a_map_without_a_street(town):
    world, _ = town
    kept = np.ones(len(world.streets.lengths), bool)
    kept[world.streets.edges(np.array([[4, 5], [5, 4], [5, 6], [6, 5]]))[:, 0]] = False
    route = np.array([15, 11, 7, 3])
    chance = world.planner.replace(wander=0.99, personal=False).bind(world.places)
    shut = without_streets(world.replace(planner=chance), kept).planner
    assert float(shut.log_prob(route, 2)) == pytest.approx(
        float(chance.log_prob(route, 2)), abs=0.01
    )
    assert shut.log_prob(np.array([0, 4, 5, 1, 2, 3]), 2) == -np.inf


def test_nobody_walks_a_closed_street_or_starts_from_a_closed_place(town, cli, tmp_path):
    world, log = town
    smtom.save_world(world, tmp_path / "w.toml")
    smtom.write_log(log[:5], tmp_path / "log.jsonl", world)
    given = tmp_path / "log.jsonl", "--world", tmp_path / "w.toml", "--days", 1, "--draws", 5
    found = json.loads(
        cli("closure", *given, "--close", "shop", "--street", "0,1,2", "--json").stdout
    )
    assert found["shut"] == [[0, 1], [1, 2]]
    streets = {(row["u"], row["v"]): row for row in found["streets"]}
    assert streets[0, 1]["after"] == streets[1, 2]["after"] == 0 < streets[0, 1]["before_low"]
    assert streets[0, 4]["change_low"] > 0
    assert streets[3, 7]["after"] < streets[3, 7]["before"] / 2
    assert sum(row["change"] for row in found["places"]) == pytest.approx(0, abs=1e-6)
    assert "no edge joins" in cli("closure", *given, "--street", "0,5", fails=True).output


def test_minds_that_must_be_sampled_have_an_answer_and_agents_with_sight_are_refused():
    world = tiny_world()
    log = smtom.simulate_days(world, 1, agents=2)
    found = smtom.closure(world, log, close="cafe", days=1, draws=5).places.set_index("place")
    assert found.after["cafe"] == 0 < found.change["kiosk"]
    seeing = world.replace(planner=smtom.Stepwise(), sight=smtom.RadiusSight())
    with pytest.raises(smtom.UnsupportedError, match="really-close"):
        smtom.closure(seeing, log, close="cafe")


def test_a_closed_places_interval_allows_no_gain():
    totals = np.array([[[before, 1.0], [0.0, 1 + before]] for before in (0.1, 0.2, 0.1, 0.3, 4.0)])
    found = _table({"place": ["closed", "open"]}, totals).set_index("place")
    assert found.change_high["closed"] == 0
    assert found.change_low["open"] < 0 < found.change_high["open"]


def test_an_unfitted_world_is_refused_for_real_visits_even_if_they_name_a_character():
    rows = [{"agent": "ann", "place": place, "character": "student"} for place in "abab"]
    world = smtom.world_of_visits(rows)
    with pytest.raises(smtom.SmtomError, match="learned nothing"):
        smtom.closure(world, smtom.read_log(rows, world), close=["a"])
