"""Every observer answers a watcher, and reveal 0, without the uniform moment's 1/T."""

import numpy as np
import pytest
import torch
from support.worlds import tiny_world

import smtom
from smtom.bdi.simulate import draw
from smtom.bdi.watching import watched, without_moment
from smtom.evaluation.attributions import attribute, attribute_oracle


@pytest.mark.parametrize("planner", [smtom.KShortest(k=3), smtom.Stepwise(temperature=40)])
def test_taking_the_moment_out_of_a_goal_gives_the_live_posterior(planner):
    world = tiny_world(planner=planner)
    trips = draw(world, 1, [4]).log(world)[0].trips
    seen = trips.seen([0, 0.5])
    uniform, live = (smtom.Posterior(w, 50)(trips, seen).goal for w in (world, watched(world)))
    assert abs(uniform - live).max() > 0.05
    np.testing.assert_allclose(without_moment(world, uniform, trips.paths, seen), live, atol=1e-9)


def test_the_oracle_at_reveal_0_is_the_choice_rule(world):
    ((trips, labels),) = log = draw(world, 1, [4]).log(world)
    mind = (torch.tensor(part).double() for part in (labels.desire, labels.belief))
    choice = world.goal_probs(*mind, torch.tensor(trips.starts))
    np.testing.assert_allclose(attribute_oracle(world, log, [0, 0.5]).goal[:, 0], choice)


def test_a_network_answers_alike_in_watch_whatif_and_at_reveal_0(run, world):
    ((trips, _),) = log = draw(world, 1, [1]).log(world)
    seen, own = trips.seen([0]), {"uncorrected": True}
    raw = run(trips, seen).goal
    expected = without_moment(world, raw, trips.paths, seen)[0, 0]
    assert abs(expected - raw).max() > 0.03
    answers = [
        attribute(run, log, [0, 1]).goal[0, 0],
        smtom.infer(run, log, reveal=0, **own).goal[0],
        smtom.whatif(run, log, open=["flat"], reveal=0, **own).before[0],
        [*run.watch("ann", **own)(node=world.streets.ids[trips.starts[0]])["goal"].values()],
    ]
    np.testing.assert_allclose(answers, [expected] * 4, atol=1e-5)


def test_the_planner_lends_a_network_none_of_its_knowledge(world):
    even, path = np.full((1, 1, 6), 1 / 6), np.array([0, 1, 2, 3])  # To the cafe, or to the house.
    cafe, *impossible, house = without_moment(world, even, [path], np.array([[4]]))[0, 0]
    assert impossible == pytest.approx([1 / 6] * 4)
    assert (cafe, house) == pytest.approx([4 / 11 / 3, 7 / 11 / 3])  # Routes of 4 and 7 nodes.
