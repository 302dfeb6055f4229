"""Agents who find out, against a plain recursion that follows the rules one by one."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.special import softmax
from support.assumed import BARRIERS, TASTES, ThreeTastes, seeing

import smtom
from smtom import Posterior, UnsupportedError
from smtom.bdi.simulate import draw
from smtom.stats.metrics import total_variation

TOWN = Path(__file__).parents[3] / "shared/data/town"


class Rules:
    """A mind is (taste, belief), and a belief is the set of things held closed."""

    def __init__(self, world):
        self.world, self.things = world, world.places.things
        at, metres = world.streets.metres, world.sight.metres
        nodes = [*([n] for n in world.places.nodes), *map(np.ravel, BARRIERS.values())]
        self.sees = [
            {
                t
                for t, own in zip(self.things, nodes, strict=True)
                if min(np.hypot(*(at[own] - p).T)) <= metres
            }
            for p in at
        ]
        self.streets = cache(self._streets)

    def _streets(self, belief):
        graph = nx.from_scipy_sparse_array(self.world.streets.graph, create_using=nx.DiGraph)
        for u, v in (pair for name in belief & BARRIERS.keys() for pair in BARRIERS[name]):
            graph.remove_edges_from([(u, v), (v, u)])
        ways = [
            nx.shortest_path_length(graph, target=n, weight="weight")
            for n in self.world.places.nodes
        ]
        return graph, ways

    def at_node(self, states, node, truth):
        """Look, and choose if need be. States are (taste, first belief, belief, intention)."""
        after = defaultdict(float)
        for (taste, first, belief, aim), chance in states.items():
            belief = frozenset(belief - self.sees[node] | truth & self.sees[node])
            reach = [node in way for way in self.streets(belief)[1]]
            if aim is not None and self.things[aim] not in belief and reach[aim]:
                after[taste, first, belief, aim] += chance
                continue
            is_open = torch.tensor([name not in belief for name in self.things[:6]]).double()
            weights = self.world.choice.weights(TASTES[taste], is_open, None).numpy() * reach
            weights[self.world.places.nodes == node] = 0
            for place in np.flatnonzero(weights):
                after[taste, first, belief, place] += chance * weights[place] / weights.sum()
        return after

    def steps(self, belief, aim, node):
        graph, ways = self.streets(belief)
        onward = [v for v in graph[node] if v in ways[aim] and node != self.world.places.nodes[aim]]
        logits = [-(graph[node][v]["weight"] + ways[aim][v]) / 30 for v in onward]
        return dict(zip(onward, softmax(logits) if onward else [], strict=True))

    def along(self, states, path, truth):
        states = self.at_node(states, path[0], truth)
        for u, v in pairwise(path):
            moved = {s: p * self.steps(*s[2:], u).get(v, 0) for s, p in states.items()}
            states = self.at_node({s: p for s, p in moved.items() if p}, v, truth)
        return states

    def goals(self, states, node, truth):
        ends, walking = np.zeros(6), {node: states}
        for _ in range(25):
            onward = defaultdict(lambda: defaultdict(float))
            for u, own in walking.items():
                for state, chance in own.items():
                    ends[state[3]] += chance * (u == self.world.places.nodes[state[3]])
                    for v, step in self.steps(*state[2:], u).items():
                        if chance * step > 1e-5:
                            onward[v][state[0], None, *state[2:]] += chance * step
            walking = {v: self.at_node(own, v, truth) for v, own in onward.items()}
        return ends / ends.sum()

    def closed(self, states, part):
        return sum(p * np.isin(self.things, list(s[part])) for s, p in states.items())


def normalised(states):
    return {state: chance / sum(states.values()) for state, chance in states.items()}


@pytest.mark.parametrize(("metres", "one_way"), [(0, False), (110, False), (110, True)])
def test_every_field_agrees_with_the_rules(metres, one_way):
    world = seeing(metres, desires=ThreeTastes())
    if one_way:
        kept = np.arange(48) != world.streets.edges(np.array([7, 3]))[0]
        world = world.replace(places=world.places.with_edges(kept))
    rules, prior = Rules(world), np.array([0.6 + 0.25, 0.2 + 0.25, 0.2 + 0.5])
    for trips, _ in draw(world, 3, [3], seed=metres).log(world):
        seen = trips.seen([0.4])
        found = Posterior(world, 4000, engine="general")(trips, seen, now=True, hindsight=True)
        truth = {name for name, o in zip(rules.things, trips.truth[0], strict=True) if not o}
        beliefs = [frozenset(closed) for closed in world.beliefs.closed.values()]
        states = normalised({(k, b, b, None): prior[k] for k in range(3) for b in beliefs})
        for trip, path in enumerate(map(np.ndarray.tolist, trips.paths)):
            assert found.closed[trip] == pytest.approx(rules.closed(states, 2))
            now = normalised(rules.along(states, path[: seen[trip, 0]], truth))
            intention = np.bincount([s[3] for s in now], list(now.values()), 6)
            assert found.now["intention"][trip, 0] == pytest.approx(intention, abs=1e-6)
            assert found.now["closed"][trip, 0] == pytest.approx(rules.closed(now, 2), abs=1e-6)
            goal = rules.goals(now, path[seen[trip, 0] - 1], truth)
            assert found.goal[trip, 0] == pytest.approx(goal, abs=0.015)
            ended = rules.along(states, path, truth)
            states = normalised(
                {(*s[:3], None): p for s, p in ended.items() if s[3] == trips.goals[trip]}
            )
        assert found.hindsight["closed"][0] == pytest.approx(rules.closed(states, 1), abs=1e-6)
        desire = sum(chance * TASTES[state[0]].numpy() for state, chance in states.items())
        assert found.hindsight["desire"][0] == pytest.approx(desire, abs=1e-6)


def log_of(world, path, closed, **more):
    return smtom.read_log(
        [{"agent_id": "ann", "path": path, "really_closed": closed, **more}], world
    )


def test_turning_back_from_a_shut_place_shows_that_it_was_believed_open():
    world = seeing(0.0)
    posterior = Posterior(world)
    turned, direct = (
        smtom.infer(posterior, log_of(world, path, ["cafe"]), hindsight=True).sel(thing="cafe")
        for path in ([1, 2, 3, 2, 6, 10], [1, 2, 6, 10])
    )
    assert turned.closed_hindsight < 0.01 < direct.closed_hindsight
    assert turned.desire_hindsight.sel(place="cafe") > direct.desire_hindsight.sel(place="cafe")


def test_an_agent_with_nothing_to_choose_ends_unarrived_and_goes_on_with_its_log():
    shut = smtom.Catalogue(closed={"all": ["cafe", "library", "diner", "kiosk", "house"]})
    world = seeing(1e4, truth=shut, start=smtom.NodeStart(weights={"0": 1, "1": 1}))
    trips = draw(world, 1, [6], seed=1).log(world)[0].trips
    assert (trips.goals == np.where(trips.starts == 0, -1, 3)).all()
    assert {0, 1} == set(trips.starts)
    for engine in ("fast", "general"):
        goal = Posterior(world, 20, engine=engine)(trips, trips.seen([0.5])).goal[:, 0]
        assert goal[:, 3] == pytest.approx(trips.starts)


def test_an_obstacle_hides_what_lies_behind_it():
    world = seeing(1e4)
    middle = world.streets.position[[1, 2]].mean(0)[0]
    wall = smtom.LineOfSight(metres=1e4, obstacles=[[(middle, -100), (middle, 45)]])
    assert world.visible[:16].all()
    visible = world.replace(sight=wall).visible[:, world.places.index("cafe")]
    assert visible[[0, 1, 2, 3, 13]].tolist() == [False, False, True, True, True]


def test_whatif_edits_a_belief_about_a_barrier_and_the_truth():
    world = seeing(0.0, desires=ThreeTastes())
    log, posterior = log_of(world, [0, 1], [], arrived=False), Posterior(world, engine="general")
    edited = smtom.whatif(posterior, log, close=["wall", "gate"], really_close=["wall", "gate"])
    assert (
        edited.after.sel(place=["cafe", "diner", "house"]).sum()
        == 0
        < edited.before.sel(place="cafe")
    )
    closed = smtom.whatif(posterior, log, really_close=["cafe"]).after[0]
    told = smtom.infer(posterior, log_of(world, [0, 1], ["cafe"], arrived=False)).goal[0]
    assert closed.values == pytest.approx(told.values)
    knowing = world.replace(beliefs=smtom.Catalogue(closed={"only": ["wall"]}))
    only = {"close": ["wall"], "open": ["gate", "cafe", "diner"], "question": "replan"}
    afresh = smtom.infer(
        Posterior(knowing, engine="general"), log_of(world, [1], [], arrived=False)
    )
    assert smtom.whatif(posterior, log, **only).after.values == pytest.approx(afresh.goal.values)


def test_what_sight_cannot_go_with_is_refused():
    with pytest.raises(UnsupportedError, match="'k-shortest' lists whole routes"):
        seeing(planner=smtom.KShortest())
    world = seeing(moment=smtom.UniformMoment())
    log = draw(world, 1, [2]).log(world)
    with pytest.raises(UnsupportedError, match="'uniform' needs a trip's remaining length"):
        smtom.infer(Posterior(world, 20), log)
    with pytest.raises(smtom.SmtomError, match="really_closed"):
        Posterior(seeing(), 20)(replace(log[0].trips, truth=None), np.ones((2, 1), int))


@pytest.mark.skipif(not TOWN.exists(), reason="needs the town and its reference answers")
def test_the_town_matches_an_independent_implementation(cli):
    printed = cli("infer", TOWN / "log.jsonl", "--world", TOWN / "world.toml", "--now", "--json")
    ours, theirs = (
        [*map(json.loads, text.splitlines())]
        for text in (printed.stdout, (TOWN / "log.expected.jsonl").read_text())
    )
    limits = {"goal": 0.03, "intention": 0.02, "desire_now": 0.025}
    for name, limit in (limits | {"closed": 0.005, "closed_now": 0.005}).items():
        pairs = zip(ours, theirs, strict=True)
        both = np.array([[(a[name][k] or 0, b[name][k]) for k in b[name]] for a, b in pairs])
        gaps = total_variation(both[..., 0], both[..., 1]) if name in limits else abs(np.diff(both))
        assert gaps.mean() <= limit
