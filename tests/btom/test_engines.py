"""The posterior inverts the program, whatever is assumed in it."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from support.assumed import WORLDS, Gloomy, Hurried, ThreeTastes
from support.brute_force import brute_force
from support.worlds import tiny_world

import smtom
from smtom import Posterior, SmtomError, SmtomWarning, UnsupportedError
from smtom.bdi import model
from smtom.bdi.simulate import draw
from smtom.bdi.traits import summary
from smtom.btom.engines.evidence import bayes_rule, prefix_evidence
from smtom.stats.metrics import total_variation

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine")


def same_situation(world, agents):
    """Interventions that give all agents one situation for two trips."""
    fixed = {"gap_0": torch.tensor(11.0), "gap_1": torch.tensor(9.0)}
    fixed |= {"rain_0": torch.tensor(0.0), "rain_1": torch.tensor(1.0)}
    if world.truth:
        fixed["truth_0"] = world.truth.initial().values[0]
    if not world.starts_are_evidence:
        fixed["home"] = torch.tensor(0)
    return {name: value.expand(agents, *value.shape) for name, value in fixed.items()}


def assert_mean(found, sample, slack):
    """A posterior mean is that of a sample [agent, ...], within four standard errors."""
    sample = np.asarray(sample, float)
    assert len(sample) > 300
    assert (
        abs(found - sample.mean(0)) <= 4 * sample.std(0) / len(sample) ** 0.5 + slack + 0.003
    ).all()


@pytest.mark.parametrize("name", WORLDS)
def test_the_posterior_is_the_mean_of_the_simulated_agents_who_did_the_same(name):
    world, agents = WORLDS[name](), 60_000
    draws = draw(world, agents, [2], do=same_situation(world, agents))
    first, second = draws.routes
    shown = np.column_stack([first[:, :12], draws.goal[:, 0], second[:, :2]])
    usable = (draws.goal[:, 0] >= 0) & (second[:, 1] >= 0) & ((first >= 0).sum(1) > 2)
    _, kind, counts = np.unique(shown, axis=0, return_inverse=True, return_counts=True)
    agent = int((counts[kind] * usable).argmax())
    before = (shown[:, :-2] == shown[agent, :-2]).all(1)
    during = (kind == kind[agent]) & ((draws.seen[:, 1] == 2) | (not world.moment.needs_length))

    one = replace(draws, made=draws.made & (np.arange(agents) == agent)[:, None])
    trips = one.log(world)[0].trips.until(1, 2)
    found = Posterior(world, 1500)(trips, trips.seen([1]), now=True, hindsight=True)
    arrives = during & (draws.goal[:, 1] >= 0)
    assert_mean(found.goal[1, 0], np.eye(6)[draws.goal[arrives, 1]], 0.02)
    assert_mean(found.closed[1], 1 - draws.belief[before, 1], 0.02)
    assert_mean(found.desire[1], draws.trip_desire[before, 1], 0.012)
    assert_mean(found.now["desire"][1, 0], draws.trip_desire[during, 1], 0.012)
    assert_mean(found.hindsight["closed"], 1 - draws.belief[during], 0.03)
    assert_mean(found.hindsight["desire"], draws.trip_desire[during], 0.012)
    for trait, prior in world.traits.items():
        values = summary(prior, draws.mind[trait]).numpy()
        assert_mean(found.traits[trait][1], values[before], 0.12 * values[before].std(0))
        assert_mean(found.hindsight[trait][0], values[during], 0.12 * values[during].std(0))


def test_the_general_engine_moves_its_particles_to_the_right_posterior():
    beliefs = smtom.Catalogue(closed={"a": [], "b": ["cafe", "diner"]}, switch_rate=0.2)
    world = tiny_world(beliefs=beliefs)
    trips = draw(world, 1, [6, 4], seed="moves").log(world)[0].trips
    seen, posterior = trips.seen([0.3]), Posterior(world, 500, engine="general")
    found = posterior(trips, seen)
    evidence, choice, closed, desire = brute_force(world, trips)
    assert found.goal == pytest.approx(
        bayes_rule(choice, prefix_evidence(world, trips, seen)), abs=0.05
    )
    assert found.closed == pytest.approx(closed, abs=0.04)
    assert found.desire == pytest.approx(desire, abs=0.03)
    list(chain := posterior.chain(trips, 0))
    assert sum(chain.log_evidence) == pytest.approx(evidence, abs=0.4)


def test_beliefs_that_are_too_many_to_list_are_moved_too(monkeypatch):
    monkeypatch.setattr("smtom.btom.engines.enumeration.MOST_VECTORS", 2)
    world = tiny_world(beliefs=smtom.IndependentClosures(closed_rate=0.3))
    trips = draw(world, 1, [5, 3], seed="many").log(world)[0].trips
    found = Posterior(world, 1500, engine="general")(trips, trips.seen([0.3]))
    _, _, closed, desire = brute_force(world, trips)
    assert found.closed == pytest.approx(closed, abs=0.07)
    assert found.desire == pytest.approx(desire, abs=0.025)
    switching = world.replace(beliefs=world.beliefs.replace(switch_rate=0.1))
    with pytest.raises(UnsupportedError, match="switch at unknown times"):
        Posterior(switching, 50)(trips, trips.seen([0.3]))


def test_a_finite_world_is_enumerated_exactly():
    world = tiny_world(desires=ThreeTastes())
    trips = draw(world, 1, [4, 3]).log(world)[0].trips
    few, many = (Posterior(world, n, seed=n)(trips, trips.seen([0.5])) for n in (10, 500))
    assert (few.goal == many.goal).all()
    assert not few.extras["goal_error"].any()


@pytest.mark.parametrize("engine", ["fast", "general"])
def test_an_unarrived_trip_is_evidence_wherever_it_stands(world, engine):
    trips = draw(world, 1, [3], seed=8).log(world)[0].trips
    prefix = trips.until(1, len(trips.paths[1]) - 1)
    paths, goals = [*prefix.paths, trips.paths[2]], np.append(prefix.goals, trips.goals[2])
    middle, posterior = (
        replace(trips, paths=paths, goals=goals),
        Posterior(world, 8000, engine=engine),
    )
    found = posterior(middle, middle.seen([0.5]), now=True)
    assert found.desire[2] == pytest.approx(found.now["desire"][1, 0], abs=0.015)
    assert found.closed[2] == pytest.approx(found.now["closed"][1, 0], abs=0.01)
    assert abs(found.desire[2] - found.desire[1]).max() > 0.02


def squared(original):
    def goal_probs(self, desire, belief, start):
        chances = original(self, desire, belief, start).square()
        return chances / chances.sum(-1, keepdim=True).clamp(min=1e-300)

    return goal_probs


def test_an_edit_to_the_model_changes_the_posterior(monkeypatch):
    trips = draw(tiny_world(), 1, [4]).log(tiny_world())[0].trips
    seen = trips.seen([0.0])
    before = Posterior(tiny_world())(trips, seen)
    monkeypatch.setattr(smtom.World, "goal_probs", squared(smtom.World.goal_probs))
    world = tiny_world()
    with pytest.warns(SmtomWarning, match="differs from the program's"):
        after = Posterior(world)(trips, seen)
    expected = bayes_rule(brute_force(world, trips)[1], prefix_evidence(world, trips, seen))
    assert after.goal == pytest.approx(expected, abs=0.03)
    assert total_variation(after.goal, before.goal).max() > 0.06
    with pytest.raises(UnsupportedError, match="differs from the program's"):
        Posterior(world, engine="fast")(trips, seen)


def test_a_new_site_in_the_model_is_inferred_without_being_named(monkeypatch):
    def update_mind(world, facts, last, t, skipped=0):
        facts = original(world, facts, last, t, skipped)
        fasting = pyro.sample(f"fasting_{t}", dist.Bernoulli(0.5))[..., None] * (
            torch.arange(6) == 0
        )
        return facts | {"belief": facts["belief"] * (1 - fasting)}

    original = model.update_mind
    monkeypatch.setattr(model, "update_mind", update_mind)
    world = tiny_world()
    trips = draw(world, 1, [2]).log(world)[0].trips
    assert (posterior := Posterior(world, 50)).engine_used == "general"
    assert posterior(trips, trips.seen([0.5])).closed[0, 0] == pytest.approx(2 / 3)


def test_auto_is_fast_where_it_can_be():
    used = {name: Posterior(make()).engine_used for name, make in WORLDS.items()}
    assert [n for n in used if used[n] == "fast"] == ["habit", "time of day", "sight", "aware"]


class Unsure(smtom.Beliefs):
    kind = "unsure"

    def initial(self):
        return dist.Beta(torch.ones(6).double(), torch.ones(6).double()).to_event(1)


class Dice(smtom.WithinCategory):
    def weights(self, desire, belief, start):
        return desire * pyro.sample("whim", dist.Uniform(1.0, 2.0).expand([6]).to_event(1))


class Noisy(smtom.Stepwise):
    def step_logits(self, goal):
        logits = super().step_logits(goal)
        return logits + np.random.default_rng().normal(size=len(logits))


class Rarely(smtom.WithinCategory):
    def weights(self, desire, belief, start):
        return desire if torch.rand(()) < 1e-9 else desire * belief


class Seldom(smtom.WithinCategory):
    def weights(self, desire, belief, start):
        return desire if random.uniform(0, 1) < 1e-9 else desire * belief


class BesideAHeartbeat(smtom.WithinCategory):
    """It draws nothing, but another thread does while it runs, as on a Dask worker."""

    def weights(self, desire, belief, start):
        with ThreadPoolExecutor(1) as other:
            other.submit(random.random).result()
        return super().weights(desire, belief, start)


def test_a_rule_is_not_blamed_for_what_another_thread_draws(world):
    drawn = [draw(tiny_world(choice=c), 3, [2]) for c in (BesideAHeartbeat(), world.choice)]
    assert (drawn[0].goal == drawn[1].goal).all()


class Undeclared(smtom.WithinCategory):
    reads = ("desire", "belief")

    def weights(self, desire, belief, start):
        return desire * belief * (torch.arange(6) + start[..., None] + 1)


class Counting(ThreeTastes):
    def traits(self, character):
        return super().traits(character) | {"children": dist.Poisson(2.0)}


@pytest.mark.parametrize(
    ("parts", "engine", "words"),
    [
        ({"beliefs": Unsure()}, "fast", "Unsure, whose entries are fractions"),
        ({"beliefs": Gloomy()}, "fast", "the trait 'gloom'"),
        ({"choice": Dice()}, "auto", "Dice.weights draws random numbers"),
        ({"choice": Rarely()}, "general", "Rarely.weights draws random numbers"),
        ({"choice": Seldom()}, "general", "Seldom.weights draws random numbers"),
        ({"planner": Noisy()}, "auto", "Noisy.step_logits draws random numbers"),
        ({"choice": Undeclared()}, "auto", 'must list "start" in `reads`'),
        ({"planner": Hurried()}, "auto", "'hurried' reads hurry.*'uniform'"),
        ({"desires": Counting()}, "auto", "The trait 'children' is not continuous"),
    ],
)
def test_what_cannot_be_inferred_is_refused_by_name(world, parts, engine, words):
    trips = draw(world, 1, [2]).log(world)[0].trips
    with pytest.raises(SmtomError, match=words):
        Posterior(tiny_world(**parts), 20, engine=engine)(trips, trips.seen([0.5]))


def test_an_assumption_reads_only_what_exists():
    class Misspelt(smtom.WithinCategory):
        reads = ("desire", "belief", "erlier")

    with pytest.raises(UnsupportedError, match=r"reads 'erlier'.* may read .*earlier"):
        tiny_world(choice=Misspelt())
