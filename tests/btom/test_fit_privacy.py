"""A fitted world holds no count that rests on fewer than three agents."""

import warnings
from collections import defaultdict

import numpy as np
import pytest
from support.worlds import grid

import smtom
from smtom.bdi.assumptions.counting import is_shared, shared_counts
from smtom.bdi.presets.people import people_world
from smtom.bdi.simulate import draw

SHARED = [[0, 1, 2, 3], [3, 7, 11, 15]]
FROM_HOME = [[13, 9, 5, 6, 2, 3], [13, 12]]  # Two people share this home, and the place at 12.


@pytest.fixture(scope="module", params=["preset", "habits"])
def world(request):
    places = smtom.Places.on_nodes(grid(), ["a", "b", "c", "own"], ["place"] * 4, [0, 3, 15, 12])
    if request.param == "preset":
        return people_world(places)
    return people_world(places).replace(
        desires=smtom.DriftingDesires(), choice=smtom.CountedHabit()
    )


def log_of(world, private):
    rows = [
        {"agent_id": agent, "path": path}
        for agent in range(4)
        for path in SHARED * 2 + (private * 3 if agent < 2 else [])
    ]
    return smtom.read_log(rows, world)


def counts_fitted(world, private):
    counts = [
        f"{role}.{one.counts_name}" for role, one in world.assumptions.items() if one.is_counted
    ]
    return smtom.fit(world, log_of(world, private), fix=["all"], free=counts).world


def test_shared_counts_are_those_of_a_plain_loop():
    rng = np.random.default_rng(0)
    keys, agent = rng.integers(-1, 5, (150, 2)), rng.integers(0, 6, 150)
    agents = defaultdict(list)
    for key, one in zip(map(tuple, keys.tolist()), agent.tolist(), strict=True):
        agents[key].append(one)
    kept = {key: own for key, own in agents.items() if len(set(own)) >= 3}
    expected = {key: sum(own.count(one) ** 0.5 for one in set(own)) for key, own in kept.items()}
    kinds, counts = shared_counts(keys, agent)
    assert 5 < len(kept) < len(agents)
    assert dict(zip(map(tuple, kinds.tolist()), counts, strict=True)) == pytest.approx(expected)
    assert is_shared(keys, agent).tolist() == [tuple(key) in kept for key in keys.tolist()]


def test_where_two_people_live_and_go_leaves_no_mark_on_the_counts(world):
    here = counts_fitted(world, FROM_HOME)
    there = counts_fitted(world, [[4, 8, 9, 10, 6, 2, 3], [4, 8, 12]])
    assert here.choice.counts
    assert here.planner.counts
    assert here.differences(there) == []
    assert "own" not in here.planner.counts


def test_simulated_trips_start_at_a_home_no_more_than_anywhere_else(world):
    fitted = counts_fitted(world, FROM_HOME)
    starts = np.concatenate([trips.starts for trips, _ in draw(fitted, 300, [1]).log(fitted)])
    counts = np.bincount(starts, minlength=16)
    assert fitted.start.weights["13"] == fitted.start.weights["10"]
    assert counts[13] < counts[0] / 3


def test_a_world_whose_planner_was_kept_is_not_said_to_have_learned_nothing(world):
    log = log_of(world, FROM_HOME)
    fitted = smtom.fit(world, log, fix=["planner"]).world
    with warnings.catch_warnings(record=True, action="always") as caught:
        smtom.infer(smtom.Posterior(fitted), log)
    assert not [one for one in caught if "learned nothing" in str(one.message)]
