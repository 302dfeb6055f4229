"""Each feature of `Rational`, and each pair of them, against an observer in plain Python."""

from collections import defaultdict
from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest

import smtom
from tests.support.planning import Agent

KEYS = smtom.Grid(
    rows="A.@1 \n #D.2 \n #B##",
    keys={"k": "D"},
    boxes="12",
    worlds={"near": {"1": "k"}, "far": {"2": "k"}, "lost": {}},
)
BELIEFS = {"sure": {"near": 1}, "leaning": {"near": 1, "far": 3, "lost": 1}}
SEARCH = ["open 1", "down", "open 2", "right", "take k", "left", "unlock left"]

FEATURES = {
    "slip": {"slip": 0.1},
    "qmdp": {"planning": "qmdp"},
    "likeliest": {"planning": "likeliest"},
    "lookahead": {"lookahead": 2},
    "persistence": {"lookahead": 1, "persistence": 0.2},
    "switching": {"switch_rate": 0.2, "goals": {"A": 1, "B": 3}},
    "subgoals": {"subgoal_rate": 0.4, "subgoals": [(1, 3), (0, 1)]},
    "cost": {"costs": {"k": 2.5}},
    "discount": {"discount": 0.9},
    "rewards": {"rewards": {"A": 2.0, "B": 9.0}},
}
_AIMED = ("switching", "subgoals")
PAIRS = [
    (a, b)
    for a, b in combinations(FEATURES, 2)
    if not FEATURES[a].keys() & FEATURES[b].keys() and not (b == "rewards" and a in _AIMED)
]


class Ice(smtom.Task):
    """A row of cells that may be slippery. Waiting looks like a slip, and teaches nothing."""

    def start(self):
        return 1, 0

    def possible_worlds(self):
        return {"dry": 0.1, "icy": 0.6}

    def actions(self, state, world):
        at, time = state
        if time == 3:
            return {}
        moves = {name: at + way for name, way in (("back", -1), ("on", 1)) if 0 <= at + way <= 3}
        found = {n: {(to, time + 1): 1 - world, (at, time + 1): world} for n, to in moves.items()}
        return found | {"wait": (at, time + 1)}

    def goal(self, state):
        return {0: "home", 3: "shop"}.get(state[0])

    def position(self, state):
        return 9, state[0]


def reference(task, settings, beliefs, states, actions=None):
    """What `answers` should be, from every history of every mind in every world."""
    agent, names = Agent(task, **settings), list(task.possible_worlds())
    places = list(smtom.task_world(task).places.ids)
    goals = (
        {None: 1.0} if "rewards" in settings else settings.get("goals", dict.fromkeys(places, 1))
    )
    found, middle = defaultdict(lambda: defaultdict(float)), len(states) // 2
    for name, weights in beliefs.items():
        belief = np.array([weights.get(world, 0) for world in names]) / sum(weights.values())
        for w, truth in enumerate(names):
            last = defaultdict(float)
            for chance, nodes in agent.histories(states, belief, w, goals, actions):
                last[nodes[-1]] += chance
                found["truth"][truth] += chance
                found["listed_belief"][name] += chance
                found["intention"][nodes[-1][2][0]] += chance
                found["earlier intention"][nodes[middle][2][0]] += chance
                for world, now, then in zip(
                    names, nodes[-1][1][0], nodes[middle][1][0], strict=True
                ):
                    found["belief"][world] += chance * now
                    found["earlier belief"][world] += chance * then
            for goal, chance in agent.endings(last, w, goals).items():
                found["goal"][goal or "none"] += chance
    total = sum(found["truth"].values())
    if "rewards" in settings:
        del found["intention"], found["earlier intention"]
    shares = {name: {v: c / total for v, c in own.items()} for name, own in found.items()}
    return shares, np.log(total / len(names) / len(beliefs))


def require_agreement(task, settings, beliefs, path, *, by_action=True):
    world = smtom.task_world(
        task, smtom.Rational(**settings), beliefs=smtom.ListedBeliefs(beliefs=beliefs)
    )
    seen = smtom.observe(world, path)
    expected, log_likelihood = reference(
        task, settings, beliefs, seen.states(), path if by_action else None
    )
    assert seen.log_likelihood == pytest.approx(log_likelihood, abs=1e-9)
    for name, shares in expected.items():
        if name.startswith("earlier"):
            frame = seen.smoothed(name.split()[1], (seen.steps + 1) // 2)
        else:
            frame = seen.online(name, -1)
        wanted = [shares.get(value, 0.0) for value in frame.value]
        np.testing.assert_allclose(frame.probability, wanted, atol=1e-9, rtol=0, err_msg=name)


@pytest.mark.parametrize("features", [(), *zip(FEATURES), *PAIRS], ids="+".join)
def test_a_search_for_a_key(features):
    settings = {"beta": 0.9, "failure": 12.0, "give_up": 0.3}
    for feature in features:
        settings |= FEATURES[feature]
    require_agreement(
        KEYS, settings, BELIEFS, SEARCH[:4] if "switching" in features else SEARCH[:2]
    )


@pytest.mark.parametrize("planning", ["beliefs", "qmdp"])
def test_a_whole_search(planning):
    require_agreement(KEYS, {"failure": 20.0, "planning": planning}, BELIEFS, SEARCH)


@pytest.mark.parametrize("discount", [1.0, 0.8])
def test_a_guess_counts_no_reward_on_the_way(discount):
    """A gem can be taken once, so its cell is no place to stay."""
    task = smtom.Grid(rows="A.@g..B", things="g", goals="AB", worlds={"one": {}, "other": {}})
    settings = {"rewards": {"g": 3.0, "A": 1.0, "B": 2.0}, "lookahead": 2, "discount": discount}
    require_agreement(task, settings, {"unsure": {"one": 1, "other": 1}}, ["right", "take g"])


@pytest.mark.parametrize("feature", ["slip", "qmdp", "likeliest", "discount"])
def test_chance_outcomes_with_the_actions_unseen(feature):
    beliefs = {"hopes": {"dry": 4, "icy": 1}, "fears": {"dry": 1, "icy": 2}}
    settings = {"failure": 5.0, **FEATURES[feature]}
    require_agreement(Ice(), settings, beliefs, [(1, 0), (1, 1), (2, 2)], by_action=False)


def test_a_gap_sums_over_all_that_may_have_happened_in_it():
    agent = smtom.Rational(failure=5, switch_rate=0.2, slip=0.1)
    world = smtom.task_world(Ice(), agent, beliefs=smtom.SimplexBeliefs(parts=2, doubt=0.2))
    fillers = [[(a, 1), (b, 2), (2, 3)] for a, b in product(range(4), repeat=2)]
    fillers += [[(a, 1), (2, 2)] for a in range(4)] + [[(2, 1)]]
    total = np.zeros(2)
    for states in fillers:
        with suppress(smtom.SmtomError):
            seen = smtom.observe(world, [(1, 0), *states])
            total += np.exp(seen.log_likelihood) * seen.online("truth", -1).probability.to_numpy()
    seen = smtom.observe(world, [..., (9, 2)])
    assert seen.log_likelihood == pytest.approx(np.log(total.sum()), abs=1e-9)
    np.testing.assert_allclose(seen.online("truth", -1).probability, total / total.sum(), atol=1e-9)


def test_a_trace_tells_where_a_walker_came_from():
    world = smtom.grid_world("@.A.@", policy=smtom.Rational(beta=1))
    # From the left, each visit to (0, 1) is followed by another with chance 1 / (1 + e²).
    seen = smtom.observe(world, [..., (0, 1)])
    assert np.exp(seen.log_likelihood) == pytest.approx((1 + np.exp(-2)) / 2, abs=1e-9)
    assert seen.smoothed("position", 0).probability.tolist() == pytest.approx([1, 0])
