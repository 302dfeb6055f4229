import math
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from support.worlds import grid

import smtom
from smtom.bdi import model, situation
from smtom.bdi.presets.people import people_world
from smtom.bdi.simulate import as_draws
from smtom.bdi.situation import situation_of
from smtom.randomness import seeded

WORK = 1
PATHS = [[0, 4, 8, 9, 13, 14], [15, 11, 7, 6, 5, 1], [1, 5, 6, 2, 3], [0, 4, 5, 6, 10, 14], [0, 4]]


@pytest.fixture(scope="module")
def world():
    places = smtom.Places.on_nodes(grid(), ["home", "work", "shop"], ["place"] * 3, [0, 15, 3])
    world = people_world(places.with_areas({0: [1], WORK: [11, 14]}).with_elsewhere())
    return world.replace(planner=world.planner.replace(own_routes=3, own_way_back=2, own_turns=0.5))


@pytest.fixture(scope="module")
def read(world):
    rows = [{"agent_id": 1, "path": path, "arrived": len(path) > 2} for path in PATHS]
    return situation_of(world, smtom.read_log(rows, world)[0].trips, 4).only(["trail"])


def test_a_step_is_the_mixture_beside_the_own_trips_that_came_that_way(world, read):
    def step(path, facts):
        both = world.planner.prefix_log_likelihood(
            np.array(path), np.array([2, 3]), world.moment, facts
        )
        return math.exp(both[1, WORK] - both[0, WORK]) / (1 - 1 / world.moment.mean_seen)

    none = read.only([])
    old, new = 4**-0.5, 1.0  # Two trips to work came from 0 to 4, and parted there.
    total = 1 + (3 + 0.5) * (old + new)
    assert step([0, 4, 8], read) == pytest.approx((step([0, 4, 8], none) + 3.5 * old) / total)
    back, other = 3**-0.5, 2**-0.5  # From 1 to 5 to 6: the way from work, and a trip to the shop.
    extra = 2 * back + 0.5 * other
    assert step([1, 5, 6], read) == pytest.approx((step([1, 5, 6], none) + extra) / (1 + extra))


def test_the_seen_stretches_of_a_trip_with_a_gap_teach_and_its_guess_does_not(world):
    def taught(path):
        rows = [{"agent_id": agent, "path": path} for agent in range(3)]
        log = [t for t, _ in smtom.read_log([*rows, {"agent_id": 0, "path": PATHS[1]}], world)]
        facts = situation_of(world, log[0], 1).only(["trail"])
        own = world.planner.step_scorer([np.array(PATHS[0])], facts)(world.planner)[:, WORK]
        return own.numpy(), world.planner.counted([log[0].select([0]), *log[1:]]).counts["work"]

    (whole, all_turns), (gapped, turns) = taught(PATHS[0]), taught([0, 4, "...", 9, 13, 14])
    unread = world.planner.step_scorer([np.array(PATHS[0])])(world.planner)[:, WORK].numpy()
    seen = np.array([True, False, False, False, True, True])  # The ways in and out of each node.
    assert (whole > unread + 0.05).all()
    np.testing.assert_allclose(gapped, np.where(seen, whole, unread))
    assert len(turns.split()) == 3
    assert set(turns.split()) < set(all_turns.split())


def test_own_routes_are_drawn_as_they_are_scored(world, read):
    planner, count = world.planner, 3000
    with seeded(0):
        drawn = planner.sample(np.zeros(count, int), np.full(count, WORK), read)
    common = Counter(tuple(route[route >= 0]) for route in drawn).most_common(12)
    assert common[0][0] == tuple(PATHS[3])
    expected = [count * math.exp(planner.log_prob(np.array(r), WORK, read)) for r, _ in common]
    observed = [times for _, times in common]
    rest = count - sum(observed), count - sum(expected)
    assert chisquare([*observed, rest[0]], [*expected, rest[1]]).pvalue > 0.001


def test_a_simulated_agent_remembers_what_its_log_shows(world, monkeypatch):
    monkeypatch.setattr(situation, "TRAIL", 30)
    with seeded(0):
        life = model.life(world, 3, [8], 0)
    for agent, (trips, _) in enumerate(as_draws(world, life, 3, [8]).log(world)):
        logged = situation_of(world, trips, np.arange(8))["trail"]
        assert logged.equal(torch.stack([trip["trail"].expand(3, -1)[agent] for trip in life]))
        assert logged[-1, -3:].tolist() == [*trips.paths[-2][-2:], -1]
