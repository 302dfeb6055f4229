"""The pages of tasks, experiments, visits, closures and synthetic days, in a browser."""

import json

import numpy as np
import pandas as pd
import pytest
from support.pages import mapped_goal, on_a_phone, section
from support.visitors import busy_city
from support.worlds import tiny_world

import smtom
from smtom.io.geojson import feature_collection
from smtom.report.page import Section, write_report


def test_a_task_is_drawn_as_its_grid_with_beliefs_about_its_worlds(page, tmp_path):
    worlds = {"near": {"1": "k"}, "far": {"2": "k"}}
    world = smtom.grid_world("A.@1\n#D.2\n#B##", keys={"k": "D"}, boxes="12", worlds=worlds)
    log = smtom.simulate(world, agents=1, splits=["test"])["test"]
    trips = log[0].trips
    trip = int(np.argmax((trips.goals == 1) & (trips.spell_positions == 0)))
    assert trips.goals[trip] == 1  # It goes through the door.
    log, posterior = [log[0].select(np.array([trip]))], smtom.Posterior(world, 10)
    found = smtom.infer(posterior, log, reveal=[0, 1], now=True)
    on_a_phone(page, smtom.report_inference(posterior, log, found, tmp_path))
    assert page.locator(".is-wall").count() == 4
    for slot, (step, doors) in enumerate([(0, 1), (20, 0)]):
        page.locator(".reveal").fill(str(step))
        own = found.isel(trip=0, reveal=slot)
        assert page.locator(".is-door").count() == doors
        np.testing.assert_allclose(mapped_goal(page, ".first"), own.intention, atol=0.003)
        bar = page.locator(".belief", has_text="near").locator("span")
        assert bar.inner_text() == f"{1 - own.closed_now.sel(thing='near'):.1%}"
    walker, goal = page.locator(".walker").bounding_box(), page.locator(".is-goal").last
    assert goal.bounding_box()["x"] < walker["x"] < goal.bounding_box()["x"] + 60
    assert ">D<" in smtom.plot_trip(posterior, log, reveal=0)._repr_svg_()


def test_an_experiments_page_sets_models_against_people(page, tmp_path):
    world = smtom.grid_world("A..@..B")
    cells = [[3, 4], [3, 2], [3, 4, 3], [3, 2, 1], [3, 4, 5]]
    stimuli = {n: smtom.Stimulus(world, [(0, c) for c in own]) for n, own in enumerate(cells)}
    experiment = smtom.Experiment(stimuli, models={"vague": {"beta": 0.2}, "sharp": {"beta": 2}})
    ratings = experiment.predictions().query("model == 'sharp'")
    agreement = experiment.fit(ratings.rename(columns={"prediction": "rating"}))
    assert on_a_phone(page, smtom.report_experiment(experiment, tmp_path, agreement)) >= 2
    assert page.locator(".answer").inner_text().startswith("The best model, sharp, reaches r = 1")
    stimulus = section(page, "Stimuli")
    stimulus.locator(".menu").select_option(label="Stimulus 1")
    expected = ratings.query("stimulus == 1 and value == 'A'").prediction.item()
    shown = stimulus.locator(".choice:visible").inner_text()
    assert f"A\t{expected:.3f}\t{expected:.3f}\tsharp" in shown


@pytest.mark.parametrize("has_positions", [True, False])
def test_any_visit_can_be_looked_up_with_its_likeliest_places(page, has_positions, tmp_path):
    world, log = busy_city(120)
    if not has_positions:
        rows = [{"agent": "ann", "place": place} for place in "abacabad"]
        world = smtom.world_of_visits(rows)
        world = world.having_learned([], ["choice.counts"])
        log = smtom.read_log(rows, world)
    posterior, log = smtom.Posterior(world), log[:2]
    found = smtom.infer(posterior, log)
    on_a_phone(page, smtom.report_inference(posterior, log, found, tmp_path))
    assert page.locator(".panel svg").is_visible() == has_positions
    assert page.locator(".reveal").is_hidden()
    for visit in (0, 5):
        page.select_option(".trip", label=f"visit {visit}")
        own = found.goal.isel(trip=found.agent.values == log[0].trips.agent)[visit].to_series()
        name, share = page.locator(".numbers tbody tr").first.inner_text().split("\t")
        assert share == f"{own.max():.1%}" == f"{own[name.split()[0]]:.1%}"
    origin = world.places.ids[log[0].trips.goals[4]]
    assert page.locator(".note").inner_text().startswith(f"The agent was at {origin}.")
    saved = pd.read_csv(tmp_path / "attributions.csv").query("rank == 1")
    np.testing.assert_allclose(saved.goal, found.goal.max("place"))


def test_any_row_of_a_long_table_can_be_found(page, tmp_path):
    table = pd.DataFrame({"agent": np.arange(600) // 5, "trip": np.arange(600) % 5})
    on_a_phone(page, write_report(tmp_path, "Title", [Section("All", tables={"Matches": table})]))
    for text, agents in (("3", ["3"] * 5), ("119", ["119"] * 5), ("nobody", [])):
        page.fill(".search input", text)
        assert page.locator("td:first-child").all_text_contents() == agents
    page.fill(".search input", "")
    assert page.locator("tbody tr").count() == 200


def test_a_closure_has_maps_tables_and_geojson(page, cli, tmp_path):
    world = tiny_world(planner=smtom.Stepwise(), beliefs=smtom.Catalogue())
    smtom.save_world(world, tmp_path / "world.toml")
    smtom.write_log(smtom.simulate_days(world, 1, agents=3), tmp_path / "log.jsonl", world)
    given = tmp_path / "log.jsonl", "--world", tmp_path / "world.toml", "--out", tmp_path / "out"
    asked = "--close", "cafe", "--street", "5,6", "--days", 1, "--draws", 5, "--json"
    found = json.loads(cli("closure", *given, *asked).stdout)
    assert on_a_phone(page, tmp_path / "out/report.html") == 2
    assert page.locator("h1").inner_text() == "What if cafe and a street closed?"
    cafe = next(row for row in found["places"] if row["place"] == "cafe")
    assert f"cafe would lose {cafe['before']:.1f} visits" in page.locator(".answer").inner_text()
    assert f"{cafe['change']:.1f} [" in page.locator("tr", has_text="cafe").inner_text()
    assert page.locator("img").count() == 2

    features = json.loads((tmp_path / "out/closure.geojson").read_text())["features"]
    assert len(features) == len(found["places"]) + len(found["streets"])
    point, line = (one for one in features if one["properties"]["closed"])
    assert point["properties"] == cafe | {"closed": True}
    assert point["geometry"]["coordinates"] == world.streets.position[3].tolist()
    assert line["geometry"]["coordinates"] == world.streets.position[[5, 6]].tolist()


def test_geojson_is_in_degrees():
    at = np.array([500_000.0, 0.0])  # Where the middle of UTM's zone 32 meets the equator.
    text = feature_collection([(at, {}), (at * np.nan, {})], "EPSG:32632")
    placed, unplaced = (one["geometry"] for one in json.loads(text)["features"])
    assert (placed["coordinates"], unplaced) == (pytest.approx([9, 0]), None)


def test_synthetic_days_stand_beside_real_ones(page, cli, tmp_path):
    world, _ = busy_city()
    smtom.save_world(world, tmp_path / "world.toml")
    smtom.write_log(smtom.simulate_days(world, 2, agents=5, seed=1), tmp_path / "real.csv", world)
    given = "--world", tmp_path / "world.toml", "--against", tmp_path / "real.csv"
    found = cli("simulate", "--days", 2, *given, "--out", tmp_path / "out", "--json")
    assert on_a_phone(page, tmp_path / "out/report/report.html") == 1
    own = json.loads(found.stdout)["measures"]["median trip length, km"]
    cells = page.locator("tr", has_text="median trip length").locator("td").all_text_contents()
    assert cells[1:] == [f"{own['synthetic']:.3g}", f"{own['real']:.3g}"]
    assert page.locator("img").count() == 4


@pytest.mark.parametrize("placed", ["", "cd"])
def test_whatif_has_a_page_where_places_have_no_positions(page, placed, tmp_path):
    rows = [{"agent": "ann", "place": place} for place in "abab"]
    places = [{"id": p, **({"x": 100 * ord(p), "y": 0} if p in placed else {})} for p in "abcd"]
    world = smtom.world_of_visits(rows, places)
    log = smtom.read_log(rows, world)
    found = smtom.whatif(smtom.Posterior(world, 10), log, close=["a"], reveal=0)
    on_a_phone(page, smtom.write_whatif(found, world, log, tmp_path))
    assert "earlier visits" in page.locator("body").inner_text()
    table = pd.read_csv(tmp_path / "goal-probabilities.csv")
    np.testing.assert_allclose(table["after"], found.after.values.ravel())
