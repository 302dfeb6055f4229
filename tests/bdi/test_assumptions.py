import networkx as nx
import numpy as np
import pytest
import torch
from scipy.special import softmax
from support.brute_force import brute_force
from support.worlds import tiny_world

import smtom
from smtom import (
    Catalogue,
    DistanceCost,
    IndependentClosures,
    LiveMoment,
    Moment,
    NodeStart,
    Options,
    Posterior,
    Proportional,
    Settings,
    SmtomError,
    StepPlanner,
    Stepwise,
    UniformMoment,
    UnsupportedError,
    train,
)
from smtom.bdi.simulate import draw
from smtom.btom.engines.evidence import bayes_rule, prefix_evidence
from smtom.btom.oracle import oracle

CLOSED = {"none": [], "lunch": ["cafe", "diner"], "books": ["library", "kiosk"]}


def opened(beliefs, belief, route):
    passed = (route[..., None] == torch.from_numpy(beliefs.places.nodes)).any(-2)
    return torch.where(passed, 1.0, belief)


class Notices(Catalogue):
    transition = opened


class NoticesAny(IndependentClosures):
    kind = "notices-any"
    transition = opened


def perhaps_opened(beliefs, belief, route):
    both = torch.stack([belief, opened(beliefs, belief, route)], -2)
    return Options(both, torch.tensor([0.4, 0.6]))


class MayNotice(Catalogue):
    kind = "may-notice"
    transition = perhaps_opened


class MayNoticeAny(IndependentClosures):
    transition = perhaps_opened


WORLDS = {
    "stepwise from nodes": {"planner": Stepwise(temperature=60), "start": NodeStart()},
    "live": {"moment": LiveMoment(mean_seen=3), "choice": Proportional()},
    "independent": {"beliefs": IndependentClosures(closed_rate=0.3)},
    "switching": {"beliefs": Catalogue(closed=CLOSED, switch_rate=0.3)},
    "distance": {"choice": DistanceCost(cost_per_km=6), "start": NodeStart()},
    "learning": {"beliefs": Notices(closed=CLOSED)},
    "random learning": {"beliefs": MayNotice(closed=CLOSED, switch_rate=0.1)},
    "independent random learning": {"beliefs": MayNoticeAny(closed_rate=0.3)},
    "independent learning": {
        "beliefs": NoticesAny(closed_rate=0.3),
        "choice": DistanceCost(cost_per_km=3),
    },
}


@pytest.mark.parametrize("name", WORLDS)
def test_posterior_agrees_with_brute_force(name):
    world = tiny_world(**WORLDS[name])
    ((trips, labels),) = draw(world, 1, [5, 3], seed=name).log(world)
    seen = trips.seen([0.0, 0.5])
    found = Posterior(world, 2000)(trips, seen)
    samples = 20_000 if name == "independent" else 6000  # Its weights are the most uneven.
    _, choice, closed, desire = brute_force(world, trips, samples)
    expected = bayes_rule(choice, prefix_evidence(world, trips, seen))
    assert found.goal == pytest.approx(expected, abs=0.04)
    assert found.closed == pytest.approx(closed, abs=0.05)
    assert found.desire == pytest.approx(desire, abs=0.02)
    assert abs(closed - closed[0]).max() > 0.15  # So the prior would not have passed.
    assert abs(desire - desire[0]).max() > 0.06
    assert (oracle(world, trips, seen, labels).goal[np.arange(8), :, trips.goals] > 0).all()


@pytest.mark.parametrize(
    "name", ["stepwise from nodes", "live", "random learning", "independent learning"]
)
@pytest.mark.usefixtures("short_training")
def test_a_network_trains_and_answers(name, tmp_path):
    world = tiny_world(**WORLDS[name])
    run = train(world, Settings.choose(steps=2), tmp_path)
    ((trips, _),) = draw(world, 1, [3, 2]).log(world)
    assert run(trips, trips.seen([0.5])).goal.sum(-1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("moment", [UniformMoment(), LiveMoment()])
def test_stepwise_prefixes_agree_with_powers_of_the_step_matrix(moment):
    world = tiny_world(planner=Stepwise(temperature=150))
    lengths, places = world.streets.graph.toarray(), world.places
    path, seen = np.array([1, 2, 6, 5, 9, 8, 9]), np.arange(1, 8)
    found = np.exp(world.planner.prefix_log_likelihood(path, seen, moment).numpy())
    for goal, node in enumerate(places.nodes):
        step = softmax(
            np.where(lengths > 0, -(lengths + places.distance[:, goal]) / 150, -np.inf), 1
        )
        step[node] = 0
        arrival = [np.eye(len(step))[node]]
        for _ in range(400):
            arrival.append(step @ arrival[-1])
        walked = np.append(1, step[path[:-1], path[1:]].cumprod())
        chance = moment.probability(seen, seen + np.arange(401)[:, None])
        expected = walked * (np.array(arrival)[:, path] * chance).sum(0)
        assert found[:, goal] == pytest.approx(expected, rel=1e-3, abs=0)
        steps = np.arange(401) @ np.array(arrival)
        assert world.planner.expected_steps()[:, goal] == pytest.approx(steps)
    assert (found[4:, places.index("library")] == 0).all()  # The path has passed it.


def test_choice_rules_follow_their_formulas(world):
    desire = torch.tensor([0.1, 0.2, 0.3, 0.1, 0.2, 0.1]).double()
    belief, start = torch.tensor([1, 1, 0, 1, 1, 1]).double(), torch.tensor(0)  # At the flat.
    found = world.replace(choice=Proportional()).goal_probs(desire, belief, start)
    assert found.numpy() == pytest.approx(np.array([1, 2, 0, 0, 2, 1]) / 6)
    found = world.replace(choice=DistanceCost(cost_per_km=5)).goal_probs(desire, belief, start)
    weights = np.array([2, 2, 0, 0, 4, 1]) * np.exp(-0.005 * world.places.distance[0])
    assert found.numpy() == pytest.approx(weights / weights.sum())


def test_node_starts_follow_their_weights():
    world = tiny_world(start=NodeStart(weights={"1": 3, "7": 1}))
    starts = np.concatenate([route[:, 0] for route in draw(world, 1000, [2]).routes])
    assert set(starts) == {1, 7}
    assert (starts == 1).mean() == pytest.approx(0.75, abs=0.035)


class LastNode(Moment):
    kind = "last-node"

    def probability(self, seen, length):
        return (seen == length) * 1.0


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"beliefs": IndependentClosures(switch_rate=0.1)}, "switch at unknown times"),
        ({"beliefs": MayNoticeAny()}, "change at random"),
        ({"planner": Stepwise(), "moment": LastNode()}, "'stepwise' .* 'last-node'"),
    ],
)
def test_combinations_without_a_correct_answer_are_refused(parts, words, monkeypatch):
    monkeypatch.setattr("smtom.btom.engines.enumeration.MOST_VECTORS", 1)  # As with many places.
    world = tiny_world(**parts)
    ((trips, _),) = draw(world, 1, [3]).log(world)
    with pytest.raises(UnsupportedError, match=words):
        Posterior(world, 50, engine="fast")(trips, trips.seen([0.5]))


def test_a_step_planner_with_a_dead_end_is_refused():
    class Stranded(StepPlanner):
        def step_logits(self, goal):
            return np.where(self.places.streets.sources == 6, -np.inf, 0.0)

    with pytest.raises(SmtomError, match="never lead from node 6"):
        draw(tiny_world(planner=Stranded()), 1, [1])


class FewestSteps(smtom.RoutePlanner):
    def routes(self, start, goal):
        streets = self.places.streets
        graph = nx.DiGraph(zip(streets.sources.tolist(), streets.targets.tolist(), strict=True))
        return sorted(nx.all_shortest_paths(graph, start, int(self.places.nodes[goal])))[:3]

    def utility(self, route):
        return -sum(route) / 10


class Halving(Moment):
    def probability(self, seen, length):
        return 0.5**seen / (1 - 0.5**length)


def test_a_users_routes_and_moment_give_the_goals_of_the_agents_who_were_seen_so():
    world = tiny_world(planner=FewestSteps(), moment=Halving(), start=NodeStart(weights={"6": 1}))
    draws = draw(world, 40_000, [1])
    alike = (draws.routes[0][:, 1] == 5) & (draws.seen[:, 0] == 2)
    log = smtom.read_log([{"agent": "a", "path": [6, 5], "arrived": False}], world)
    expected = np.bincount(draws.goal[alike, 0], minlength=6) / alike.sum()
    assert (expected > 0.05).sum() > 1
    assert smtom.infer(Posterior(world, 4000), log).goal[0].values == pytest.approx(
        expected, abs=0.025
    )
