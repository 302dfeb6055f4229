import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate
from support.worlds import tiny_world

from smtom import Catalogue, ImpossibleTripError, Posterior, infer, load_world, model, read_log
from smtom.bdi.simulate import draw
from smtom.btom.counts import RouteCounts
from smtom.btom.engines.fast.likelihood import Visits
from smtom.btom.engines.fast.smc import beliefs_of
from smtom.btom.heuristics import Informed, VisitFrequency
from smtom.btom.oracle import oracle
from smtom.randomness import seeded
from smtom.stats.calibration import calibration_test, random_ranks, uniformity_test
from smtom.stats.metrics import total_variation

UCSD = Path(__file__).parents[3] / "shared/data/ucsd"


def test_density_equals_the_pyro_trace(world):
    with seeded(1):
        trace = pyro.poutine.trace(model).get_trace(world, 1, [3, 4])
    value = {name: site.get("value") for name, site in trace.nodes.items()}
    trips = as_trips(world, value, [3, 4])
    beliefs = torch.stack([value["belief_0"], value["belief_3"]])
    ours = Visits(world, trips, trips.spells).under_own(value["desire"], beliefs)
    routes = sum(map(world.planner.log_prob, trips.paths, trips.goals))
    theirs = trace.log_prob_sum(lambda name, _: name.startswith(("goal", "route")))
    assert float(ours.sum()) + routes == pytest.approx(float(theirs), abs=1e-10)


def as_trips(world, value, spells):
    trips = draw(world, 1, spells).log(world)[0].trips
    routes = [value[f"route_{t}"][0].numpy() for t in range(sum(spells))]
    goals = np.array([int(value[f"goal_{t}"]) for t in range(sum(spells))])
    return replace(trips, paths=[route[route >= 0] for route in routes], goals=goals)


def observed(trips, count, agents=1):
    """The model, given the starts, and conditioned on the goals of the first trips."""
    starts = {f"start_{t}": torch.tensor(s).expand(agents) for t, s in enumerate(trips.starts)}
    goals = {f"goal_{t}": torch.tensor(trips.goals[t]).expand(agents) for t in range(count)}
    return pyro.condition(pyro.do(model, starts), goals)


def test_summing_beliefs_out_equals_pyros_enumeration(world):
    trips, labels = draw(world, 1, [3, 2, 3], seed=2).log(world)[0]
    desire = torch.tensor(labels.desire[:1])
    beliefs = beliefs_of(world, 1)
    beliefs.condition(trips, len(trips))
    ours, _ = beliefs.evaluate(desire)
    given = pyro.do(observed(trips, 8), {"desire": desire})
    exposed = pyro.poutine.block(
        given, expose_fn=lambda s: s["name"].startswith(("belief", "goal", "agents"))
    )
    loss = TraceEnum_ELBO(max_plate_nesting=1).loss(
        config_enumerate(exposed), lambda *_: None, world, 1, [3, 2, 3]
    )
    assert float(ours) == pytest.approx(-loss, abs=1e-9)


def test_agrees_with_importance_sampling_of_the_pyro_model(world):
    trips, draws = draw(world, 1, [4, 4], seed=3).log(world)[0].trips, 150_000
    with seeded(0):
        trace = pyro.poutine.trace(observed(trips, 7, draws)).get_trace(
            world, draws, [4, 4], width=0
        )
    goals = [trace.nodes[f"goal_{t}"] for t in range(7)]
    weight = sum(site["fn"].log_prob(site["value"]) for site in goals).softmax(0)
    value = {name: site.get("value") for name, site in trace.nodes.items()}
    same = (value["route_7"][:, :2] == torch.tensor(trips.paths[7][:2])).all(1) & (
        value["seen_7"] == 2
    )
    goal = np.bincount(value["goal_7"], weight * same, minlength=6)

    found = Posterior(world, particles=4000)(trips, np.full((8, 1), 2))
    assert (goal > 0).sum() > 1
    assert total_variation(found.goal[7, 0], goal / goal.sum()) < 0.03
    assert total_variation(found.desire[7], weight @ value["desire"]) < 0.01
    assert found.closed[7] == pytest.approx((weight @ (1 - value["belief_4"])).numpy(), abs=0.015)


def test_is_calibrated_on_draws_from_the_prior(world):
    draws, posterior = draw(world, 120, [4, 5], seed=4), Posterior(world, particles=150)
    log = draws.log(world)
    found = [posterior(a.trips, seen[:, None]) for a, seen in zip(log, draws.seen, strict=True)]
    agents = np.repeat(np.arange(120), 9)
    goal, closed = np.vstack([f.goal[:, 0] for f in found]), np.vstack([f.closed for f in found])
    assert calibration_test(goal, draws.goal.ravel(), agents).p_value > 1e-3
    is_closed = draws.belief.reshape(-1, 6) == 0
    assert calibration_test(closed, is_closed, agents).p_value > 1e-3
    # The prior is calibrated too. The posterior must also be nearer the truth.
    assert np.mean((closed - is_closed) ** 2) < 0.8 * np.mean((closed[0] - is_closed) ** 2)

    chains = [posterior.chain(trips, 0) for trips, _ in log]
    desires = np.stack([list(chain) and chain.draws().desire[:30].T for chain in chains])
    assert uniformity_test(random_ranks(desires, draws.desire)).p_value > 1e-3


def test_reported_error_is_the_real_one_on_long_logs(world):
    real, reported = [], []
    for trips, _ in draw(world, 4, [17] * 8, seed=5).log(world):
        seen = trips.seen([0.3])
        quick, slow = (
            Posterior(world, 200)(trips, seen),
            Posterior(world, 3000, seed=1)(trips, seen),
        )
        real.append(total_variation(quick.desire, slow.desire).mean())
        reported.append(quick.extras["desire_error"].mean())
    assert np.mean(real) < 0.02
    assert 0.6 < np.mean(reported) / np.mean(real) < 1.5


def test_oracle_is_bayes_rule_over_listed_routes(world):
    trips, labels = draw(world, 1, [6], seed=6).log(world)[0]
    found = oracle(world, trips, np.full((6, 1), 2), labels).goal[:, 0]
    for trip, path in enumerate(trips.paths):
        mind = torch.tensor(labels.desire[trip]), torch.tensor(labels.belief[trip])
        joint = world.goal_probs(*mind, torch.tensor(path[0])).numpy()
        for goal in np.flatnonzero(joint):
            routes = world.planner.routes(path[0], goal)
            metres = np.array([world.streets.graph[r[:-1], r[1:]].sum() for r in routes])
            odds = np.exp(-metres / 100)
            joint[goal] *= odds @ [(r[1] == path[1]) / len(r) for r in routes] / odds.sum()
        assert found[trip] == pytest.approx(joint / joint.sum())


def test_impossible_trips_are_named(world):
    trips = draw(world, 1, [3]).log(world)[0].trips
    trips.paths[1] = np.array([0, 1, 0, 1, 2, 3])
    with pytest.raises(ImpossibleTripError, match=r"agent_0, trip 1: the planner"):
        Posterior(world, 20)(
            replace(trips, goals=np.array([trips.goals[0], 0, -1])), np.full((3, 1), 3)
        )
    trips = draw(world, 1, [3]).log(world)[0].trips
    closed = tiny_world(beliefs=Catalogue(closed={"one": [world.places.ids[trips.goals[0]]]}))
    with pytest.raises(ImpossibleTripError, match="trip 0: no mind"):
        Posterior(closed, 20)(trips, trips.seen([0.5]))


def test_heuristics_follow_the_paper(world):
    trips = (
        draw(world, 1, [7], seed=7).log(world)[0].trips
    )  # So short that the context is all others.
    visits = np.bincount(trips.goals[1:], minlength=6)
    category = world.places.category
    ranked = sorted(range(6), key=lambda j: (-visits[j], -visits[category == category[j]].sum(), j))
    ranking = VisitFrequency(world)(trips, trips.seen([1])).goal[0, 0]
    assert np.argsort(-ranking, kind="stable").tolist() == ranked

    joint, path = visits + 1.0, trips.paths[0]
    for u, v in pairwise(path[:3]):
        odds = np.exp(-0.01 * world.places.distance)
        joint *= odds[v] / odds[world.streets.targets[world.streets.sources == u]].sum(axis=0)
    found = Informed(world, 0.01)(trips, trips.seen([1]).clip(max=3)).goal[0, 0]
    assert found == pytest.approx(joint / joint.sum())


@pytest.mark.skipif(not UCSD.exists(), reason="needs the real map and its reference answers")
@pytest.mark.parametrize("name", ["short", "long"])
def test_matches_an_independent_implementation(name):
    world = load_world(graph=UCSD / "walk.graphml")
    found = infer(Posterior(world), read_log(UCSD / f"check/{name}.jsonl", world))
    lines = [*map(json.loads, (UCSD / f"check/{name}.expected.jsonl").read_text().splitlines())]
    expected = {k: [[*line[k].values()] for line in lines] for k in ("goal", "closed", "desire")}
    assert total_variation(found.goal, expected["goal"]).mean() <= 0.015
    assert total_variation(found.desire, expected["desire"]).mean() <= 0.025
    assert np.abs(found.closed.fillna(0).values - expected["closed"]).mean() <= 0.003


def test_a_pause_tells_the_heuristics_nothing(world):
    trips = draw(world, 1, [4], seed=7).log(world)[0].trips
    paused = replace(trips, paths=[np.append(path[0], path) for path in trips.paths])
    for observer in (Informed(world, 0.01), RouteCounts(world)):
        plain = observer(trips, np.full((4, 1), 2)).goal
        assert observer(paused, np.full((4, 1), 3)).goal == pytest.approx(plain)
