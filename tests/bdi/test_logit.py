import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.visitors import busy_city, city

import smtom
from smtom.bdi.assumptions.logit.crowd import count_agents
from smtom.bdi.assumptions.logit.geography import FEW_PLACES
from smtom.bdi.simulate import draw
from smtom.btom.engines import Choices, forecasts, has_closed_form

KINDS = {"other_kinds": {"rover": {"visited": -2.0}}, "odds": {"rover": 0.5}}


def visits(world, *agents):
    rows = [
        {"agent": n, "place": place, "time": f"2024-01-01T{8 + hour:02}:00"}
        for n, own in enumerate(agents)
        for hour, place in enumerate(own.split())
    ]
    return [trips for trips, _ in smtom.read_log(rows, world)]


def at_start(world, trips, **asked):
    return smtom.Posterior(world, **asked)(trips, trips.seen([0])).goal[:, 0]


def test_the_chances_are_those_of_a_nested_logit_worked_by_hand():
    coefficients = {"visited": 1.2, "visits": 0.7, "stay": -0.9, "size": 0.3}
    size = {"p1": 2.0, "p4": -1.0}
    settings = {"nested": True, "nesting": 0.5, "attributes": {"size": size}}
    world = city(6, coefficients=coefficients, **settings)
    (trips,) = visits(world, "p0 p1 p0 p2 p5")
    utility = [1.2 + 0.7 * math.log(2), 1.2 + 0.6, 1.2 - 0.9, 0, -0.3, 0]
    within = np.exp(np.array(utility) / 0.5)
    nests = np.tile(within[:3] + within[3:], 2)
    expected = within / nests * nests**0.5 / (nests[:3] ** 0.5).sum()
    assert at_start(world, trips)[-1] == pytest.approx(expected, rel=1e-12)


def test_the_odds_of_returning_follow_what_is_in_reach():
    counts = {"anywhere": {"p1": 9, "p4": 3}}
    world = city(6, coefficients={"visited_by_accessibility": 1.0}, counts=counts)
    (trips,) = visits(world, "p0 p2 p5")
    chances = at_start(world, trips)
    points = world.streets.points[world.places.nodes]
    metres = np.linalg.norm(points[[0, 2], None] - points, axis=-1)
    in_reach = (np.array([1, 10, 1, 1, 4, 1]) / (metres + 50)).sum(1)
    odds = chances[1:, 0] / chances[1:, 3]
    assert odds[0] / odds[1] == pytest.approx(in_reach[0] / in_reach[1], rel=1e-9)


@pytest.mark.parametrize("count", [8, FEW_PLACES + 60])
@pytest.mark.parametrize("settings", [{}, KINDS | {"spreads": {"distance": 0.5}, "hidden": 4}])
def test_the_closed_form_is_the_programs_posterior(count, settings):
    world, log = busy_city(count, **settings)
    if world.choice.network:
        world.choice.network[-1].weight.fill_(0.3)
    trips = log[0].trips.select(np.arange(5))
    seen = trips.seen([0])
    assert has_closed_form(world)
    fast, general = (
        smtom.Posterior(world, engine=engine)(trips, seen, now=True, hindsight=True)
        for engine in ("auto", "general")
    )
    assert fast.goal.sum(-1) == pytest.approx(1)
    assert fast.goal == pytest.approx(general.goal, rel=1e-6)
    assert fast.extras.keys() == general.extras.keys()
    for part in ("traits", "now", "hindsight"):
        assert getattr(fast, part).keys() == getattr(general, part).keys()
        for name, values in getattr(general, part).items():
            assert getattr(fast, part)[name] == pytest.approx(values, abs=1e-6), name

    chances = fast.goal[np.arange(5), 0, trips.goals]
    whole, later = (Choices(world, [trips], [first]).log_likelihood(world) for first in (0, 3))
    assert float(whole) == pytest.approx(np.log(chances).sum(), rel=1e-5)
    assert float(later) == pytest.approx(np.log(chances[3:]).sum(), rel=1e-5)


@pytest.mark.parametrize("top", [10, 600])
def test_the_likeliest_places_are_found_without_trying_all(top):
    world, log = busy_city(700, **KINDS)
    agents = [trips for trips, _ in log[:4]]
    dense = np.concatenate([at_start(world, trips) for trips in agents])
    (found,) = forecasts(world, agents, top)
    assert found.chances == pytest.approx(-np.sort(-dense)[:, :top], rel=1e-9)
    assert np.take_along_axis(dense, found.places, 1) == pytest.approx(found.chances, rel=1e-9)
    goals = np.concatenate([trips.goals for trips in agents])
    assert found.log_prob == pytest.approx(np.log(dense[np.arange(len(goals)), goals]))


def test_a_forecast_reads_neither_its_own_visit_nor_later_ones():
    world, log = busy_city(200)
    trips = log[0].trips
    goals = np.append(trips.goals[:4], [7] * 4)
    paths = [np.array(pair) for pair in zip([200, *goals], goals, strict=False)]
    other = replace(trips, goals=goals, paths=paths)
    assert at_start(world, other)[:5] == pytest.approx(at_start(world, trips)[:5], rel=1e-12)
    assert not np.allclose(at_start(world, other)[5], at_start(world, trips)[5])


def test_a_place_that_few_people_visit_is_no_likelier_than_one_that_nobody_does():
    world = city(5, coefficients={"popularity": 1.0, "crowd_from_place": 1.0})
    log = visits(world, "p0 p1 p2 p1 p2 p2 p2", "p0 p1 p3", "p0 p1 p3")
    counts = count_agents(log, world.places)
    assert {goal for own in counts.values() for goal in own} == {"p0", "p1"}
    world = world.replace(choice=world.choice.replace(counts=counts))
    chances = at_start(world, visits(world, "p1 p0")[0])[1]
    assert chances[2] == chances[3] == chances[4] < chances[0]


def test_the_gradient_is_that_of_the_likelihood():
    world, log = busy_city(200, **KINDS)
    choices = Choices(world, [trips for trips, _ in log[:3]])
    names = ["coefficients.distance", "nesting", "odds.rover", "other_kinds.rover.visited"]

    def total(*values):
        variant = world.choice.with_parameters(dict(zip(names, values, strict=True)))
        return choices.log_likelihood(world.replace(choice=variant)).sum()

    point = [world.choice.parameter_values()[name].clone().requires_grad_() for name in names]
    assert torch.autograd.gradcheck(total, point, eps=1e-3, atol=1e-2, rtol=1e-2)


def test_simulated_visits_follow_the_chances_and_begin_where_the_last_ended():
    world = city(4, coefficients={"visited": 1.5})
    log = draw(world, 3000, [2]).log(world)
    assert all(t.starts.tolist() == [world.places.nowhere, t.goals[0]] for t, _ in log)
    again = np.mean([trips.goals[0] == trips.goals[1] for trips, _ in log])
    assert again == pytest.approx(math.exp(1.5) / (math.exp(1.5) + 3), abs=0.03)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"coefficients": {"today": 1.0}}, "timed = true"),
        ({"coefficients": {"distanse": 1.0}}, "Choose from"),
        ({"coefficients": {"visited": 1.0}, "spreads": {"stay": 1.0}}, "'stay' varies"),
        ({"odds": {"rover": 1.0}}, "not under `other_kinds`"),
        ({"attributes": {"size": {"p99": 1.0}}}, "no place 'p99'"),
    ],
)
def test_settings_that_do_not_fit_are_named(settings, words):
    with pytest.raises(smtom.SmtomError, match=words):
        city(**settings)


def test_fit_recovers_coefficients_nests_and_kinds():
    kinds = {"other_kinds": {"kind_2": {"visited": -0.5}}, "odds": {"kind_2": 0.5}}
    true = {"visited": 2.0, "distance": -1.0}
    world = city(15, coefficients=true, nested=True, nesting=0.6, **kinds)
    log = draw(world, 80, [15]).log(world)
    guess = smtom.Logit(coefficients=dict.fromkeys(true, 0.0), nested=True, timed=False)
    fitted, estimates = smtom.fit(world.replace(choice=guess.with_kinds(2, ["visited"])), log)
    values = world.choice.parameter_values()
    assert len(estimates) == 5
    for row in estimates.itertuples():
        assert row.low < values[row.parameter.removeprefix("choice.")] < row.high < row.low + 1.2
    found = smtom.infer(smtom.Posterior(fitted), log, top=1, hindsight=True)
    kind = found.kind_hindsight.values[::15].argmax(1)
    assert np.mean(kind == [labels.traits["kind"] for _, labels in log]) > 0.9
    assert not smtom.check_world(fitted).attrs["problems"]


def test_all_features_are_not_overfitted_to_a_few_trips():
    truth = city(timed=True, coefficients={"visited": 1.0, "distance": -0.5})
    log = draw(truth, 5, [60]).log(truth)
    fitted = smtom.fit(city(timed=True), [agent.select(np.arange(14)) for agent in log]).world
    later = [trips for trips, _ in log], [14] * 5
    best, ours = (Choices(w, *later).log_likelihood(w).sum() / (5 * 46) for w in (truth, fitted))
    assert best - ours < 0.4  # Under the weak prior it is 0.7.
