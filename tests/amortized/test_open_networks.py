"""Networks in worlds with traits, a situation, sight or a policy."""

from dataclasses import replace

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from support.assumed import seeing
from support.worlds import tiny_world
from torch.overrides import TorchFunctionMode

from smtom import (
    Catalogue,
    Desires,
    LiveMoment,
    Policy,
    Posterior,
    RadiusSight,
    Run,
    Settings,
    Stepwise,
    UnsupportedError,
    WithinCategory,
    train,
)
from smtom.amortized.guide.families import Evidence, Gaussian
from smtom.amortized.networks.features import Logs, online_batch
from smtom.amortized.recipes.online import OnlineRecipe
from smtom.amortized.runs.run import new_network
from smtom.bdi.simulate import draw
from smtom.bdi.situation import situation_of
from smtom.bdi.watching import watching
from smtom.io.logs.situation import situation_fields
from smtom.stats.metrics import kl

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine does not cover")


class Moody(WithinCategory):
    """It reads a covariate, earlier trips and a continuous trait, and declares two more."""

    kind, reads, remembers = "test-moody", ("rain", "earlier", "appetite"), 2

    def covariates(self):
        return {"rain": dist.Bernoulli(0.3)}

    def traits(self, character):
        return {
            "appetite": dist.LogNormal(character.double(), 1.0),
            "sign": dist.Categorical(torch.ones(3)),
            "shy": dist.Bernoulli(0.2),
        }

    def weights(self, desire, belief, start, rain, earlier, appetite):
        again = (earlier.goal[..., None] == torch.arange(6)).any(-2)
        food = (appetite * (1 + rain))[..., None] ** self.places.membership[:, 0]
        return super().weights(desire, belief, start) * food * (1 + 3 * again)


class Daily(Desires):
    kind, reads = "test-daily", ("taste", "time")

    def traits(self, character):
        return {"taste": dist.MultivariateNormal(torch.zeros(6), torch.eye(6) + 0.5)}

    def desire(self, taste, time):
        return (taste + 2 * (time % 24 < 12)[..., None] * (torch.arange(6) < 2)).softmax(-1)


class Drifter(Policy):
    kind, reads = "test-drifter", ("desire",)

    def logits(self, node, moves, desire):
        on_place = torch.from_numpy(self.places.at_node)[node][..., None] == torch.arange(6)
        stop = (desire * on_place).sum(-1, keepdim=True) * 10 + 1e-3
        return torch.where(moves == self.STOP, stop.log(), 0.0)


WALKING = {"planner": Stepwise(temperature=30), "moment": LiveMoment(mean_seen=3)}
WORLDS = {
    "moody": lambda: tiny_world(choice=Moody()),
    "daily": lambda: tiny_world(desires=Daily()),
    "sight": lambda: tiny_world(
        barriers={"gate": [["5", "6"]]},
        beliefs=tiny_world().beliefs.replace(aware_rate=0.3),
        truth=Catalogue(closed={"none": [], "cafe": ["cafe", "gate"], "books": ["library"]}),
        sight=RadiusSight(metres=0),
        **WALKING,
    ),
    "policy": lambda: tiny_world(policy=Drifter(), **WALKING),
}


def untrained(world, model="bdi", encoder=None):
    return Run(None, new_network(world, Settings.choose(model, encoder=encoder)).eval(), [])


@pytest.mark.parametrize("name", ["moody", "sight"])
@pytest.mark.parametrize("model", ["bdi", "aux"])
@pytest.mark.usefixtures("short_training")
def test_the_conjugate_encoder_serves_traits_covariates_and_sight(name, model):
    world = WORLDS[name]()
    run, recipe = (
        untrained(world, model, "conjugate"),
        OnlineRecipe(world, Settings.choose(steps=1)),
    )
    sum(recipe.objective(run.network, *recipe.batch(0)).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in run.network.parameters())

    trips = draw(world, 1, [4, 4, 4], seed=3).log(world)[0].trips
    exact, found, blind = (
        observer(trips, trips.seen([0.5]))
        for observer in (Posterior(world, 200), run, untrained(world, model, "counts"))
    )
    assert kl(exact.desire, found.desire).mean() < kl(exact.desire, blind.desire).mean() / 4
    assert run.log_prob(trips, run.sample(trips, 3)).isfinite().all()
    early = trips.until(5, 1)
    np.testing.assert_allclose(run(early, early.seen([0])).closed, found.closed[:6], atol=1e-5)


@pytest.mark.parametrize(("name", "steps"), [("moody", 40), ("daily", 40), ("sight", 20)])
def test_training_brings_every_field_nearer_to_the_posterior(name, steps, tmp_path):
    world = WORLDS[name]()
    run, gaps = train(world, Settings.choose(steps=steps), tmp_path), {}
    blind = untrained(world, encoder="counts")
    for trips, _ in draw(world, 4, [4, 4, 4], seed=3).log(world):
        seen = trips.seen([0.6])
        exact = Posterior(world, 200)(trips, seen, now=True)
        found = [observer(trips, seen, now=True) for observer in (blind, run)]
        assert found[1].now.keys() == exact.now.keys()
        assert found[1].traits.keys() == exact.traits.keys()
        before, after = (distances(exact, one) for one in found)
        for field in before:
            gaps.setdefault(field, []).append((before[field], after[field]))
    before_and_after = {field: np.mean(own, axis=0) for field, own in gaps.items()}
    assert {field: own for field, own in before_and_after.items() if own[1] > 0.8 * own[0]} == {}
    assert run.log_prob(trips, run.sample(trips, 3)).isfinite().all()
    if world.sight:  # The planner's is 3.3, and training starts from 1.
        assert run.network.goal_head.steps.sharpness > 1.3


def distances(exact, found):
    """The mean distance of each field from the posterior's, for the traits that trips can show."""
    shown = {"appetite", "taste"} & found.traits.keys()
    gaps = {
        "goal": kl(exact.goal, found.goal),
        "desire": kl(exact.desire, found.desire),
        "intention": kl(exact.now["intention"], found.now["intention"]),
        "closed now": abs(exact.now["closed"] - found.now["closed"]),
        **{name: abs(exact.traits[name] - found.traits[name]) for name in sorted(shown)},
    }
    return {field: gap.mean() for field, gap in gaps.items()}


class OneCopyCasts(TorchFunctionMode):
    """Counts tensors with a gradient that one call both takes from double precision and moves.

    On `mps`, the backward pass of such a call fails.
    """

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.to and args[0].dtype == torch.float64 and args[0].requires_grad:
            targets = [*args[1:], *(kwargs or {}).values()]
            self.count += any(isinstance(one, torch.Tensor | torch.device) for one in targets)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["moody", "sight"])
@pytest.mark.usefixtures("short_training")
def test_values_are_cast_before_they_move_to_a_device(name):
    world = WORLDS[name]()
    network, recipe = untrained(world).network, OnlineRecipe(world, Settings.choose(steps=1))
    batch = recipe.batch(0)
    with OneCopyCasts() as casts:
        recipe.objective(network, *batch)
        torch.ones(1, dtype=torch.float64, requires_grad=True).to(torch.ones(1))  # The only one.
    assert casts.count == 1


@pytest.mark.parametrize("name", WORLDS)
def test_an_answer_uses_no_later_trip_and_no_unrevealed_node(name):
    world = WORLDS[name]()
    run, trips = untrained(world), draw(world, 1, [4, 4], seed=1).log(world)[0].trips
    for weight in run.network.parameters():
        weight.data += torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)) / 20
    whole = run(trips, np.minimum([[2, 99]], [[len(path)] for path in trips.paths]), now=True)
    early = trips.until(5, 2)
    cut = run(early, early.seen([0.5]), now=True)
    for field, values in {"goal": cut.goal, **cut.now}.items():
        expected = {"goal": whole.goal, **whole.now}[field][5, 0]
        np.testing.assert_allclose(values[5, 0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "model", "encoder"),
    [
        ("moody", "aux", "counts"),
        ("moody", "bdi-no-desire", "conjugate"),
        ("sight", "bdi", "counts"),
        ("sight", "bdi-no-desire", "conjugate"),
        ("sight", "goal", "conjugate"),
        ("policy", "aux", "counts"),
    ],
)
@pytest.mark.usefixtures("short_training")
def test_every_model_has_finite_gradients(name, model, encoder):
    world = WORLDS[name]()
    network = untrained(world, model, encoder).network
    recipe = OnlineRecipe(world, Settings.choose(steps=1))
    sum(recipe.objective(network, *recipe.batch(0)).values()).backward()
    unused = {name for name, weight in network.named_parameters() if weight.grad is None}
    assert all(model == "goal" and name.startswith("now_head") for name in unused)
    assert all(w.grad.isfinite().all() for w in network.parameters() if w.grad is not None)


@pytest.mark.parametrize("name", ["moody", "sight"])
def test_watching_gives_the_answers_for_the_whole_log(name):
    world = WORLDS[name]()
    run, trips = untrained(world), draw(world, 1, [3, 3], seed=2).log(world)[0].trips
    so_far, watcher = trips.until(5, 3), run.watch("ann", uncorrected=True)
    for trip, (first, *rest) in enumerate(so_far.paths):
        given = situation_fields(world, trips, trip) | {
            "episode_idx": int(trips.spell_positions[trip])
        }
        line = watcher(node=int(first), **given)
        for node in rest:
            line = watcher(node=int(node))
        if trip < 5:
            watcher(arrived=bool(trips.goals[trip] >= 0))
    whole = watching(run)(so_far, so_far.seen([1]), now=True)
    np.testing.assert_allclose([*line["goal"].values()], whole.goal[5, 0], atol=1e-5)
    closed = np.array([*line["closed_now"].values()], float)[world.closable]
    np.testing.assert_allclose(closed, whole.now["closed"][5, 0, world.closable], atol=1e-5)
    assert line["doubt"] == whole.extras["doubt"][5, 0]


@pytest.mark.parametrize("metres", [0.0, 110.0])
def test_the_targets_under_sight_are_calibrated_for_what_the_simulator_drew(metres):
    world, expected, drawn = seeing(metres), [], []
    for sampled, found in ((False, expected), (True, drawn)):
        recipe = OnlineRecipe(world, Settings.choose(steps=60, sampled_goals=sampled))
        found += [recipe.batch(step)[1] for step in range(0, 72, 6)]
    chances, intended = (torch.cat([t.intention for t in own]) for own in (expected, drawn))
    goals = torch.cat([t.goal_probs for t in expected])
    reached = (torch.cat([t.goal for t in drawn])[:, None, None] == torch.arange(6)).float()
    assert chances[intended > 0].min() > 0
    assert (chances.amax(-1) < 0.9).float().mean() > 0.2
    bins = (4 * chances).floor()[..., None] == torch.arange(5)
    for gap in (intended - chances, reached - goals):
        by_trip = (gap[..., None] * bins).sum(1)
        assert (by_trip.sum(0).abs() <= 4 * by_trip.square().sum(0).sqrt() + 1).all()


def test_the_choice_rule_gets_the_programs_own_situation():
    world = WORLDS["moody"]()
    trips = draw(world, 1, [5]).log(world)[0].trips
    facts = online_batch(world, Logs.of(world, trips), trips.seen([1])).prefixes.facts
    expected = situation_of(world, trips, np.arange(5))
    torch.testing.assert_close(facts["rain"], expected["rain"])
    torch.testing.assert_close(tuple(facts["earlier"]), tuple(expected["earlier"]), equal_nan=True)


def test_what_has_been_seen_is_known_and_no_trip_ends_at_a_closed_place():
    world = WORLDS["sight"]()
    trips = next(t for t, _ in draw(world, 9, [6]).log(world) if not t.truth.all())
    found = untrained(world)(trips, trips.seen([1]), now=True)
    noticed = np.logical_or.accumulate([world.visible[path].any(0) for path in trips.paths])
    np.testing.assert_allclose(
        found.now["closed"][:, 0][noticed], 1 - trips.truth[noticed], atol=1e-6
    )
    assert not found.goal[:, 0][trips.truth[:, :6] == 0].any()


def test_the_normal_family_is_bayes_rule_for_a_normal_likelihood():
    prior = dist.LogNormal(torch.tensor([0.0, 1.0]), 1.0)
    family = Gaussian("x", prior)
    evidence = Evidence(
        torch.tensor([0.5, 1.0, -50.0]).double(), None, torch.tensor([3.0]).double()
    )
    found = family.given(evidence, {"x": prior}, torch.tensor([1]))["x"]
    logs = torch.linspace(-6, 6, 2001).double()
    standard = (logs - family.centre) / family.spread
    expected = (-((logs - 1) ** 2) / 2 - 3 * (standard - 0.5) ** 2 / 2).softmax(0)
    density = (found.log_prob(logs.exp()) + logs).exp() * (logs[1] - logs[0])
    assert (density - expected).abs().sum() < 0.03


@pytest.mark.parametrize("recipe", ["online", "paper"])
def test_an_unarrived_trip_may_come_anywhere(world, recipe):
    run = Run(None, new_network(world, Settings.choose("bdi", recipe)).eval(), [])
    trips = draw(world, 1, [6]).log(world)[0].trips
    paths = [*trips.paths[:2], trips.paths[2][:1], *trips.paths[3:]]
    broken = replace(trips, paths=paths, goals=np.where(np.arange(6) == 2, -1, trips.goals))
    reading = run.read(broken, broken.seen([0.5]))
    np.testing.assert_allclose(reading.goal().sum(-1), 1)
    if recipe == "paper":
        assert 2 not in torch.cat(
            run.settings.recipe_class.ask(world, broken, broken.seen([1]), 0).history[1:], 1
        )


@pytest.mark.parametrize(("name", "cause"), [("moody", "'rain'"), ("sight", "a truth")])
def test_the_paper_recipe_refuses_what_it_cannot_be_told(name, cause, tmp_path):
    with pytest.raises(UnsupportedError, match=f"paper recipe .* {cause}"):
        train(WORLDS[name](), Settings.choose("bdi", "paper", agents=1), tmp_path)
