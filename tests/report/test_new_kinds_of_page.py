"""The pages of tasks, experiments and visits, in a browser."""

import numpy as np
import pandas as pd
import pytest
from support.pages import mapped_goal, on_a_phone, section
from support.visitors import busy_city

import smtom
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
