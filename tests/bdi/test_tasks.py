"""Tasks, grids and the settings of `Rational`."""

import pickle
from collections import Counter
from functools import cache

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from pydantic import ValidationError
from scipy.special import log_softmax

import smtom
from smtom import Rational, SmtomError
from smtom.bdi.tasks import listing
from smtom.bdi.walks.sites import walk_of
from smtom.stats.goodness import goodness_of_fit

KEYS = {
    "text": "A.@1 \n #D.2 \n #B##",
    "keys": {"k": "D"},
    "boxes": "12",
    "worlds": {"near": {"1": "k"}, "far": {"2": "k"}, "lost": {}},
}


class Counting(smtom.Task):
    def start(self):
        return 0

    def actions(self, state, world):
        return {"up": state + 1}


class Jammed(smtom.Task):
    """A door that opens at every other try, or never."""

    def start(self):
        return "outside"

    def possible_worlds(self):
        return {"stiff": 0.5, "locked": 0.0}

    def actions(self, state, world):
        return {"push": {"inside": world, "outside": 1 - world}} if state == "outside" else {}

    def goal(self, state):
        return "in" if state == "inside" else None


def task_with(**methods):
    return type("Mine", (Counting,), {"__module__": __name__, **methods})()


def test_a_task_with_too_many_states_is_refused_with_its_count(monkeypatch):
    monkeypatch.setattr(listing, "MOST_STATES", 1000)
    with pytest.raises(SmtomError, match=r"Counting has too many states.* 1,001 states"):
        smtom.task_world(Counting())


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (None, "Give a dictionary from each action"),
        ({"go": [1, 2]}, "Give one hashable state"),
        ({"go": (1, [2])}, "must be hashable"),
        ({"go": {1: 0.5, 2: 0.4}}, "must sum to 1"),
        ({"stop": 1}, "which every agent has"),
    ],
)
def test_mistakes_in_a_task_are_named(outcomes, message):
    with pytest.raises(SmtomError, match=message):
        smtom.task_world(task_with(actions=lambda self, state, world: outcomes))


def test_rewards_without_end_need_a_discount():
    task = task_with(actions=lambda self, state, world: {"eat": 0, "go": 1} if state == 0 else {})
    world = smtom.task_world(task, Rational(rewards={"step": 2}))
    with pytest.raises(SmtomError, match="discount below 1"):
        smtom.observe(world, ["eat"])
    # Eating for ever is worth 1 / (1 − 0.9), and going is worth 1.
    assert smtom.observe(world, ["go"], discount=0.9).log_likelihood == pytest.approx(
        -np.log1p(np.exp(9))
    )


def test_one_who_keeps_failing_comes_to_believe_the_door_locked_and_gives_up():
    world = smtom.task_world(Jammed(), Rational(failure=20, give_up=1))
    seen = smtom.observe(world, ["outside"] * 3)
    assert seen.online("belief", -1).probability.tolist() == pytest.approx([0.2, 0.8])
    # A push is worth it while its chance, 1 / (2 + 2^(k + 1)) after k failures, is over 1 / 20.
    assert smtom.observe(world, [*["outside"] * 5, "give up"]).log_likelihood > -np.inf
    with pytest.raises(smtom.ImpossibleTripError, match="step 4"):
        smtom.observe(world, [*["outside"] * 4, "give up"])


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("A@ \n ...", {}, "Row 1 of the grid has 3 cells"),
        ("A@~B", {}, "The grid has '~'"),
        ("A@kB", {"keys": {"k": "D"}, "things": "k"}, "both the things and the keys"),
        ("A@B", {"boxes": "1"}, "'1' is nowhere"),
        ("A@B", {"beta": 2}, "go in policy=Rational"),
        ("A@B", {"policy": Rational(costs={"mud": 1})}, "no feature or goal 'mud'"),
        ("A@B", {"policy": Rational(rewards={"A": 1}, switch_rate=0.1)}, "one goal at a time"),
        ("A@B", {"policy": Rational(beta=dist.Normal(1.0, 1.0))}, "'beta' may have must be from 0"),
        ("A@B", {"policy": Rational(lookahead=1.5)}, "whole number"),
        ("A@1", {"worlds": {"A": {"1": "B"}, "none": {}}}, "both a goal and a possible world"),
        ("A@B", {"beliefs": smtom.Catalogue()}, "Use ListedBeliefs"),
    ],
)
def test_mistakes_in_a_grid_world_are_named(text, settings, message):
    with pytest.raises(SmtomError, match=message):
        smtom.grid_world(text, **settings)


def test_a_list_is_no_setting():
    with pytest.raises(ValidationError, match=r"smtom\.Options"):
        Rational(beta=[1, 2])


def test_diagonals_are_longer_and_cut_no_corner():
    grid = smtom.Grid(rows="@~ \n .# \n .A", moves=8, terrain={"~": "mud"})
    (start,) = grid.start()
    assert set(grid.actions(start, None)) == {"down", "right"}
    below = grid.actions(start, None)["down"]
    assert set(grid.actions(below, None)) == {"up", "down"}
    open_grid = grid.replace(rows="@. \n .~ \n .A")
    after = open_grid.actions(start, None)["down-right"]
    assert open_grid.features(start, "down-right", after, None) == {"step": 2**0.5, "mud": 2**0.5}


def test_things_on_the_way_are_rewarded_once():
    agent = Rational(rewards={"c": 6}, beta=8)
    world = smtom.grid_world("c.@.E", things="c", goals="E", policy=agent)
    assert smtom.observe(world, "left, left, take c, right").log_likelihood > -0.01
    assert smtom.observe(world, "left", rewards={"c": 4}).log_likelihood < -7


def test_a_goal_out_of_reach_is_still_a_goal():
    world = smtom.grid_world("A.@#B", policy=Rational(beta=50, give_up=0.25))
    assert smtom.observe(world, "give up").online("intention", -1).probability.tolist() == [0, 1]
    goal = smtom.observe(world, []).online("goal")
    assert dict(zip(goal.value, goal.probability.round(9), strict=True)) == {
        "A": 0.5,
        "B": 0,
        "none": 0.5,
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"switch_rate": 0.2, "subgoal_rate": 0.3, "subgoals": [(1, 3)], "slip": 0.1},
        {"lookahead": 2, "persistence": 0.5, "planning": "qmdp"},
        {"rewards": {"A": 1, "B": 8}},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_simulated_trips_follow_their_density(settings):
    world = smtom.grid_world(**KEYS, policy=Rational(beta=2, failure=20, give_up=0.5, **settings))
    table = world.places.table
    belief, truth = table.as_things(torch.tensor([[0.6, 0.3, 0.1], [0, 1, 0]]).double())
    facts = {
        "belief": belief,
        "truth": truth,
        "noticed": belief < 0,
        "start": torch.tensor(table.starts[0]),
    }
    walk = walk_of(world, world.facts(facts | {"desire": torch.tensor([0.3, 0.7]).double()}))
    torch.manual_seed(0)
    drawn = [tuple(value[value >= 0].tolist()) for value in walk.sample((1500,))]
    assert len(Counter(drawn)) > 20
    assert (
        goodness_of_fit([(drawn, lambda value: float(walk.log_prob(torch.tensor(value)).exp()))])
        > 0.001
    )


def test_the_gradient_by_each_number_is_that_of_finite_differences():
    numbers = {"beta": 1.3, "slip": 0.1, "switch_rate": 0.1, "subgoal_rate": 0.2, "give_up": 0.3}
    agent = Rational(**numbers, costs={"k": 1.7}, lookahead=3, persistence=0.4, failure=15)
    world = smtom.grid_world(**KEYS, policy=agent)
    path = ["open 1", "down", "open 2", "right", "take k", "left", "unlock left", "left", "down"]
    ((trips, _),) = smtom.read_log([{"agent_id": 0, "path": path, "truth": "far"}], world)
    names = [*numbers, "costs.k", "persistence"]

    def log_likelihood(*values):
        varied = world.replace(
            policy=world.policy.with_parameters(dict(zip(names, values, strict=True)))
        )
        facts = {"belief": varied.beliefs.initial().values[0], "desire": varied.desires.desire()}
        facts |= {"truth": torch.tensor(trips.truth[0]), "start": torch.tensor(trips.starts[0])}
        walk = walk_of(varied, varied.facts(facts | {"noticed": facts["belief"] < 0}))
        return walk.log_prob(torch.tensor([1, *trips.paths[0]]))

    values = [world.policy.parameter_values()[name].requires_grad_() for name in names]
    slopes = torch.autograd.grad(log_likelihood(*values), values, create_graph=True)
    for number, slope in enumerate(slopes):
        ends = (
            [v.detach() + step * (n == number) for n, v in enumerate(values)]
            for step in (1e-6, -1e-6)
        )
        above, below = (log_likelihood(*end) for end in ends)
        assert slope.item() == pytest.approx((above - below).item() / 2e-6, rel=1e-5, abs=1e-7)
    assert all(second.isfinite() for second in torch.autograd.grad(sum(slopes), values))


def test_a_world_goes_to_a_worker_without_its_solutions():
    world = smtom.grid_world(**KEYS)
    before = smtom.observe(world, "open 1").log_likelihood
    copy = pickle.loads(pickle.dumps(world))
    assert not copy.places.table.derived
    assert smtom.observe(copy, "open 1").log_likelihood == before


def test_a_reward_cannot_count_as_both_a_goal_and_a_feature():
    task = task_with(
        actions=lambda self, state, world: {} if state else {"eat": 1},
        goal=lambda self, state: "cake" if state else None,
        features=lambda self, state, action, outcome, world: {"cake": 1},
    )
    with pytest.raises(SmtomError, match="count twice"):
        smtom.task_world(task)


class Tiger(smtom.Task):
    def start(self):
        return "quiet"

    def possible_worlds(self):
        return ["left", "right"]

    def actions(self, state, world):
        other = {"left": "right", "right": "left"}[world]
        listen = {f"growl {world}": 0.85, f"growl {other}": 0.15}
        doors = {f"open {world}": "eaten", f"open {other}": "rich"}
        return {} if self.goal(state) else {"listen": listen, **doors}

    def goal(self, state):
        return state if state in ("eaten", "rich") else None


@pytest.mark.parametrize("left", [0.5, 0.9, 1e-15])
def test_the_tiger_problem_has_the_values_of_a_search_over_counts_of_growls(left):
    @cache
    def values(count, depth):
        odds = left / (1 - left) * (0.85 / 0.15) ** count
        chance = odds / (1 + odds)
        heard = 0.15 + 0.7 * chance
        after = [max(values(count + way, depth - 1)) if depth else -100 for way in (1, -1)]
        listen = -1 + heard * after[0] + (1 - heard) * after[1]
        return listen, 9 - 110 * chance, 9 - 110 * (1 - chance)

    beliefs = smtom.ListedBeliefs(beliefs={"one": {"left": left, "right": 1 - left}})
    agent = Rational(rewards={"eaten": -100, "rich": 10}, beta=0.1)
    seen = smtom.observe(smtom.task_world(Tiger(), agent, beliefs=beliefs), ["listen"])
    expected = log_softmax(0.1 * np.array(values(0, 100)))[0]
    assert seen.log_likelihood == pytest.approx(expected, abs=1e-9)


def test_costs_of_any_size_are_solved():
    world = smtom.grid_world("A~@ \n ~~.", terrain={"~": "mud"})
    assert smtom.observe(world, "left", costs={"mud": 1e12}).log_likelihood > -1


def test_a_subclass_may_choose_from_the_values_in_its_own_way():
    class Satisficing(Rational):
        def logits(self, node, moves, *, values, beta):
            return beta * (values > -2.5)

    seen = smtom.observe(smtom.grid_world("A.@..", policy=Satisficing(beta=3)), "left")
    assert seen.log_likelihood == pytest.approx(-np.log1p(np.exp(-3)))
