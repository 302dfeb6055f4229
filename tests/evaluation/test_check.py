import json
from functools import cached_property
from pathlib import Path

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from support.worlds import tiny_world

import smtom
from smtom import IndependentClosures, KShortest, Posterior, Proportional, Stepwise
from smtom.evaluation import checking, contracts
from smtom.randomness import seeded
from smtom.stats.goodness import goodness_of_fit

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def own_world(world):
    """The tiny world with all three examples in it."""
    choice, planner, beliefs = (
        smtom.load_plugin(EXAMPLES / f"{name}.py") for name in ("decisive", "compass", "walk_past")
    )
    return world.replace(
        choice=choice.Decisive(own_category=0.3),
        planner=planner.Compass(temperature=40),
        beliefs=beliefs.WalkPast(closed=world.beliefs.closed),
    )


def test_the_examples_pass_as_plugins(own_world, cli, tmp_path):
    smtom.save_world(own_world, tmp_path / "own.toml")
    plugins = [f"--plugin={EXAMPLES / name}.py" for name in ("decisive", "compass", "walk_past")]
    result = cli("check", "--world", tmp_path / "own.toml", *plugins, "--agents", 30, "--json")
    assert [row["passed"] for row in json.loads(result.stdout)["rows"]] == [True] * 14


def test_walking_past_opens_a_place(own_world):
    after = own_world.beliefs.transition(torch.zeros(6).double(), torch.tensor([4, 5, 6, -1]))
    assert after.tolist() == [0, 1, 0, 0, 0, 0]


class Lopsided(dist.Bernoulli):
    def sample(self, sample_shape=()):
        return dist.Bernoulli(self.probs - 0.02).sample(sample_shape)


class Misdrawn(IndependentClosures):
    def initial(self):
        return Lopsided(torch.full((6,), 0.8).double()).to_event(1)


class SecretlyRandom(IndependentClosures):
    def transition(self, belief, route):
        return torch.where(torch.rand(belief.shape) < 0.2, 1.0, belief)


class ReadsPadding(IndependentClosures):
    def transition(self, belief, route):
        passed = torch.from_numpy(self.places.at_node)[route][..., None] == torch.arange(6)
        return torch.where(passed.any(-2), 1.0, belief)


class WrongAxis(Proportional):
    def weights(self, desire, belief, start):
        return desire * belief / desire.sum(0)


class Rooted(Proportional):
    def weights(self, desire, belief, start):
        return (desire * belief).sqrt()


class Flies(KShortest):
    def routes(self, start, goal):
        return [[start, int(self.places.nodes[goal])]]


class Hasty(Stepwise):
    @cached_property
    def _other(self):
        return Stepwise(temperature=0.9 * self.temperature).bind(self.places)

    def sample(self, start, goal, facts=None):
        return self._other.sample(start, goal)


class MeanLength(Stepwise):
    """1 / E[T] in place of E[1 / T]."""

    def prefix_log_likelihood(self, path, seen, moment, facts=None):
        walked = self.step_log_probs[:, self.places.streets.edges(path)].sum(1)
        return (walked - torch.tensor(len(path) + self._steps[path[-1]]).log())[None]

    @cached_property
    def _steps(self):
        return self.expected_steps()


class Twice(smtom.UniformMoment):
    def probability(self, seen, length):
        return 2 * super().probability(seen, length)


@pytest.mark.parametrize(
    ("contract", "parts"),
    [
        (contracts.initial_beliefs, {"beliefs": Misdrawn()}),
        (contracts.routes, {"planner": Hasty(temperature=100)}),
        (contracts.prefixes, {"planner": MeanLength(temperature=100)}),
    ],
)
def test_draws_that_differ_from_the_density_are_flagged(contract, parts):
    with seeded("test"):
        assert contract(tiny_world(**parts)) < 1e-4


@pytest.mark.parametrize(
    ("contract", "parts", "words"),
    [
        (contracts.transitions, {"beliefs": SecretlyRandom()}, "between calls"),
        (contracts.transitions, {"beliefs": ReadsPadding()}, "padding"),
        (contracts.choice_weights, {"choice": WrongAxis()}, "last axis"),
        (contracts.choice_gradients, {"choice": Rooted()}, "not finite"),
        (contracts.routes, {"planner": Flies()}, "jumps"),
        (contracts.moments, {"moment": Twice()}, "exceeds one"),
    ],
)
def test_broken_interfaces_are_named(contract, parts, words):
    with seeded("test"), pytest.raises(contracts.BrokenContractError, match=words):
        contract(tiny_world(**parts))


def test_a_posterior_for_the_wrong_world_is_flagged(world, monkeypatch):
    wrong = world.replace(
        characters={"one": smtom.Character(categories={"home": 20}, places={"house": 9})},
        beliefs=world.beliefs.replace(weights={"lunch": 20}),
    )
    monkeypatch.setattr(checking, "Posterior", lambda *_, **__: Posterior(wrong, 100))
    monkeypatch.setattr(checking, "_CONTRACTS", [])
    assert not smtom.check(world, agents=30)["passed"].any()


def test_a_users_exception_is_a_failed_test_with_its_line(monkeypatch):
    class Raises(Proportional):
        def weights(self, desire, belief, start):
            return 1 / 0

    monkeypatch.setattr(checking, "_CONTRACTS", [])
    detail = smtom.check(tiny_world(choice=Raises()))["detail"][0]
    assert "test_check.py, line" in detail
    assert "ZeroDivisionError" in detail


def test_goodness_of_fit_is_uniform_under_the_truth():
    rng = np.random.default_rng(0)
    cases = (
        [(rng.geometric(0.2, 400).tolist(), lambda n: 0.2 * 0.8 ** (n - 1))] for _ in range(500)
    )
    p_values = np.array([*map(goodness_of_fit, cases)])
    assert (p_values < 0.1).mean() == pytest.approx(0.1, abs=0.04)
    assert np.isnan(goodness_of_fit([(range(100), lambda _: 1e-6)]))
    assert np.isnan(goodness_of_fit([([0, 1] * 4, lambda _: 0.5)]))
