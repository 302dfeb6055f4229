"""Long spells, many spells, tiny concentrations, far places and long walks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from support.brute_force import brute_force
from support.one_haunt import closed_form, even_world, trips_to
from support.worlds import grid, tiny_world

from smtom import (
    Catalogue,
    Character,
    DistanceCost,
    IndependentClosures,
    LiveMoment,
    NodeStart,
    Posterior,
    Stepwise,
    UniformMoment,
)
from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.engines import enumeration
from smtom.btom.engines.evidence import bayes_rule, prefix_evidence
from smtom.btom.engines.fast.likelihood import Visits

ENGINES = ["fast", "general"]


@pytest.fixture
def sampled(monkeypatch):
    """Even six places' beliefs are sampled, so that brute force can check the sampler."""
    monkeypatch.setattr(enumeration, "MOST_VECTORS", 1)


class Notices(IndependentClosures):
    kind = "notices-on-the-way"

    def transition(self, belief, route):
        passed = (route[..., None] == torch.from_numpy(self.places.nodes)).any(-2)
        return torch.where(passed, 1.0, belief)


@pytest.mark.parametrize("beliefs", [IndependentClosures, Notices])
def test_sampled_beliefs_agree_with_brute_force(sampled, beliefs):
    world = tiny_world(beliefs=beliefs(closed_rate=0.3), choice=DistanceCost(cost_per_km=3))
    trips = draw(world, 1, [3, 12, 2], seed=1).log(world)[0].trips
    seen = trips.seen([0.0])
    found = Posterior(world, 700, engine="fast")(trips, seen)
    _, choice, closed, desire = brute_force(world, trips, 12_000)
    expected = bayes_rule(choice, prefix_evidence(world, trips, seen))
    assert np.abs(found.goal - expected).mean() < 0.005
    assert np.abs(found.closed - closed).mean() < 0.01
    assert np.abs(found.desire - desire).mean() < 0.005


@pytest.mark.parametrize(("categories", "size"), [(3, 2), (6, 4)])
def test_a_first_visit_late_in_a_spell_keeps_its_small_chance(categories, size):
    world, visits = even_world(categories, size, 5), 32
    trips = trips_to(world, [0] * visits + [1, 0])
    found = Posterior(world, 300)(trips, trips.seen([0.0]))
    closed, goal = closed_form(categories, size, 5, visits)
    assert found.closed[visits, 1:size].mean() == pytest.approx(closed[0], abs=0.01)
    assert found.closed[visits, size:].mean() == pytest.approx(closed[1], abs=0.03)
    assert (found.goal[visits, 0] > 0).all()
    assert 0.1 < found.goal[visits, 0, 1:size].mean() / goal[0] < 10
    # One neighbour is now known to be open, and the two share their category as a beta does.
    assert found.closed[-1, 1] == 0
    assert found.goal[-1, 0, 1] / found.goal[-1, 0, :2].sum() == pytest.approx(6 / 43, abs=0.02)


def test_a_whole_category_is_found_closed():
    world = even_world(2, 5, 5)  # No move of one place at a time gains anything on the way there.
    trips = trips_to(world, [0] * 81)
    closed = Posterior(world, 150)(trips, trips.seen([0.0])).closed
    assert closed[80, 5:].mean() == pytest.approx(closed_form(2, 5, 5, 80)[0][1], abs=0.1)
    assert closed[80, 5:].mean() > 0.8


def test_the_general_engine_keeps_a_place_that_nearly_all_particles_hold_closed(sampled):
    world = even_world(2, 2, 50)
    trips = trips_to(world, [0] * 14 + [1, 0])
    found = Posterior(world, 200, engine="general")(trips, trips.seen([0.0]))
    closed, goal = closed_form(2, 2, 50, 14)
    assert goal[0] < 0.001
    assert found.closed[14, 1] == pytest.approx(closed[0], abs=0.005)
    assert 0.2 < found.goal[14, 0, 1] / goal[0] < 5
    assert found.closed[-1, 1] == 0


def test_sampled_beliefs_never_depend_on_later_trips(sampled):
    world = tiny_world(beliefs=IndependentClosures())
    trips = draw(world, 1, [2, 10]).log(world)[0].trips
    seen, posterior = trips.seen([0.5]), Posterior(world, 30)
    whole, early = posterior(trips, seen), posterior(trips.select(np.arange(8)), seen[:8])
    np.testing.assert_array_equal(whole.goal[:8], early.goal)


def test_work_grows_in_step_with_the_spells(sampled, monkeypatch):
    world, weighed, under_own = even_world(3, 2, 1), [], Visits.under_own

    def counted(visits, desire, beliefs):
        weighed.append(len(beliefs))
        return under_own(visits, desire, beliefs)

    monkeypatch.setattr(Visits, "under_own", counted)
    trips = draw(world, 1, [2] * 160).log(world)[0].trips
    spells_weighed = [sum(weighed) for _ in Posterior(world, 60).chain(trips, 0)]
    assert 0 < spells_weighed[-1] < 11 * spells_weighed[len(trips) // 4]  # Quadratic would be 16.


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("closed", [[], ["p2"]])
def test_a_tiny_concentration_gives_polyas_urn(engine, closed):
    world = even_world(1, 2 + len(closed), 0.01).replace(beliefs=Catalogue(closed={"one": closed}))
    trips = trips_to(world, [0, 1])
    goal = Posterior(world, 20_000, engine=engine)(trips, trips.seen([0.0])).goal
    assert goal[1, 0, 1] == pytest.approx(0.01 / 1.02, abs=0.0015)


def test_the_simulator_draws_tiny_concentrations():
    desire = draw(even_world(1, 2, 0.01), 40_000, [1]).desire
    assert 2 * desire.prod(1).mean() == pytest.approx(0.01 / 1.02, abs=0.001)


def far_world(scale):
    """A grid of long streets, on which the desire is as good as known to be even."""
    small = grid()
    at = {str(node): np.array([node % 4, node // 4]) * 100.0 * scale for node in range(16)}
    edges = zip(small.sources, small.targets, small.lengths, strict=True)
    streets = Streets.from_edges(
        at, [(str(u), str(v), d * scale) for u, v, d in edges], crs="metres"
    )
    places = Places.on_nodes(streets, list("abcd"), list("wxyz"), [0, 1, 11, 15])
    return World(
        places,
        {"one": Character(categories=dict.fromkeys("wxyz", 1e6))},
        Catalogue(closed={"none": [], "near": ["b"]}),
        NodeStart(),
        DistanceCost(cost_per_km=20),
        Stepwise(temperature=20),
        LiveMoment(),
    )


def test_a_steep_cost_leaves_elsewhere_a_goal_for_a_trip_that_starts_there():
    places = far_world(scale=500).places.with_elsewhere()
    rule, even = DistanceCost(cost_per_km=20).bind(places), torch.ones(5, dtype=torch.float64)
    assert rule.underflows
    found = rule.log_weights(even / 5, even, torch.tensor(6)).numpy()
    assert found == pytest.approx(np.log(1 / 5) - 0.02 * places.distance[6])


@pytest.mark.parametrize("engine", ENGINES)
def test_far_goals_keep_their_odds(engine):
    world = far_world(scale=500)  # Each street costs about 1,000 nats.
    trips = trips_to(world, [1, 3, 2])  # From a. The first trip shows that b is open.
    seen = trips.seen([0.0, 0.5, 1.0])
    found = Posterior(world, 50, engine=engine)(trips, seen, now=True)
    log_choice = log_softmax(np.append(-np.inf, -0.02 * world.places.distance[0, 1:]))
    assert log_choice[2] < -1000
    expected = softmax(log_choice + prefix_evidence(world, trips, seen), axis=-1)
    assert found.goal[1:] == pytest.approx(expected[1:], abs=0.01)
    plain = Posterior(world, 50, engine=engine)(trips, seen)
    assert plain.goal == pytest.approx(found.goal, abs=1e-6)
    chain = Posterior(world, 50, engine=engine).chain(trips, 0)
    list(chain)
    assert chain.log_evidence[1:] == pytest.approx(log_choice[[3, 2]], abs=0.01)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_live_prefix_does_not_underflow(engine):
    world = tiny_world(planner=Stepwise(temperature=300), moment=LiveMoment(mean_seen=1.5))
    trips = trips_to(world, [0], start=1)
    trips = replace(trips, paths=[np.tile([1, 2], 400)], goals=np.array([-1]))  # (1/3)^800 = 0.
    seen = trips.seen([1.0])
    patient = world.replace(moment=LiveMoment(mean_seen=1000))
    found, expected = (Posterior(w, 20, engine=engine)(trips, seen).goal for w in (world, patient))
    assert found.sum() == pytest.approx(1)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_skipped_trips_keep_their_chance_of_a_switch(engine):
    beliefs = Catalogue(closed={"none": [], "lunch": ["cafe"]}, switch_rate=0.3)
    world = tiny_world(beliefs=beliefs, start=NodeStart())
    trips = trips_to(world, [0, 1, 1, 1], start=1).select(np.array([0, 3]))
    closed = Posterior(world, 20, engine=engine)(trips, trips.seen([0.0])).closed
    assert closed[1, 0] == pytest.approx((1 - 0.7**3) / 2)


def test_stepwise_tables_are_solved_once_and_only_if_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SMTOM_CACHE", str(tmp_path))
    solved, solve = [], StepPlanner._solve
    monkeypatch.setattr(StepPlanner, "_solve", lambda *given: solved.append(1) or solve(*given))

    def evidence(moment):
        planner = tiny_world(planner=Stepwise()).planner
        return planner.prefix_log_likelihood(np.array([1, 2]), np.array([2]), moment)

    evidence(LiveMoment())
    assert not solved
    first, count = evidence(UniformMoment()), len(solved)
    np.testing.assert_array_equal(evidence(UniformMoment()), first)
    assert len(solved) == count > 0
