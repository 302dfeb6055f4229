"""Pyro's own algorithms, on `conditioned` as it is, agree with the posterior."""

import pickle

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import MCMC, NUTS, SVI, Importance, Predictive, TraceEnum_ELBO
from pyro.infer.autoguide import AutoNormal
from support.assumed import WORLDS, ThreeTastes, seeing
from support.worlds import grid, tiny_world

import smtom
from smtom.bdi.simulate import draw
from smtom.randomness import seeded


@pytest.fixture(scope="module")
def case():
    """A world of three places, three trips and a prefix, and the desire that they imply."""
    places = smtom.Places.on_nodes(grid(3, 3), ["a", "b", "c"], ["x", "x", "y"], [0, 2, 7])
    characters = {
        "one": smtom.Character(categories={"x": 4, "y": 2}, places={"a": 4, "b": 2}),
        "other": smtom.Character(categories={"x": 2, "y": 3}, places={"a": 2, "b": 3}),
    }
    beliefs = smtom.Catalogue(closed={"none": [], "b": ["b"]})
    parts = smtom.NodeStart(), smtom.WithinCategory(), smtom.KShortest(k=2), smtom.UniformMoment()
    world = smtom.World(places, characters, beliefs, *parts)
    wants_b = {"desire": torch.tensor([[0.01, 0.98, 0.01]]).double()}
    wants_b |= {f"belief_{t}": torch.ones(1, 3).double() for t in (0, 2)}
    wants_b |= {f"start_{t}": torch.tensor([4]) for t in range(4)}
    trips = draw(world, 1, [2, 2], do=wants_b).log(world)[0].trips.until(3, 2)
    found = smtom.Posterior(world, 20_000)(trips, trips.seen([1]), now=True)
    assert abs(found.now["desire"][-1, 0] - found.desire[0]).max() > 0.12
    return world, trips, found


def desire(sites):
    theta, phi = sites["category_preferences"], sites["place_preferences_x"]
    return torch.cat([theta[..., :1] * phi, theta[..., 1:]], -1).reshape(-1, 3)


def test_importance(case):
    world, trips, found = case
    with seeded(0):
        sampler = Importance(smtom.conditioned(world, trips), num_samples=500).run()
    weight = sampler.get_normalized_weights().double()
    values = {
        name: torch.stack([trace.nodes[name]["value"] for trace in sampler.exec_traces])
        for name in ("desire", "goal_3")
    }
    assert weight @ values["desire"] == pytest.approx(found.now["desire"][-1, 0], abs=0.06)
    goal = np.bincount(values["goal_3"], weight, 3)
    assert goal == pytest.approx(found.goal[-1, 0], abs=0.1)
    unweighted = np.bincount(values["goal_3"], minlength=3) / 500
    assert goal != pytest.approx(unweighted, abs=0.2)


def test_svi(case):
    world, trips, found = case
    program = smtom.conditioned(world, trips)
    guide, elbo = AutoNormal(program.continuous), TraceEnum_ELBO(max_plate_nesting=0)
    with seeded(0), pyro.get_param_store().scope():
        svi = SVI(program, guide, pyro.optim.ClippedAdam({"lr": 0.1, "lrd": 0.98}), elbo)
        for _ in range(150):
            svi.step()
        mean = torch.cat([desire(guide()) for _ in range(300)]).mean(0).detach()
    assert mean == pytest.approx(found.now["desire"][-1, 0], abs=0.06)


def test_nuts(case):
    world, trips, found = case
    kernel = NUTS(smtom.conditioned(world, trips), max_tree_depth=2, adapt_mass_matrix=False)
    with seeded(0):
        (mcmc := MCMC(kernel, 130, 25, disable_progbar=True)).run()
    assert mcmc.get_samples()["category_preferences"].shape == (130, 2)
    assert desire(mcmc.get_samples()).mean(0) == pytest.approx(found.now["desire"][-1, 0], abs=0.06)


def test_a_pickled_program_has_the_same_density(case):
    def density(program):
        with seeded(0), pyro.condition(data={"belief_0": torch.ones(3).double()}):
            return pyro.poutine.trace(program).get_trace().log_prob_sum()

    program = smtom.conditioned(case[0], case[1].select(np.arange(2)))
    assert -np.inf < density(pickle.loads(pickle.dumps(program))) == density(program)


@pytest.mark.parametrize("make", [tiny_world, seeing])
def test_enumeration_gives_the_exact_evidence_and_marginals(make):
    world = make(desires=ThreeTastes())
    trips = draw(world, 1, [2, 2], seed=3).log(world)[0].trips.until(3, 2)
    program, elbo = smtom.conditioned(world, trips), TraceEnum_ELBO(max_plate_nesting=0)
    found = smtom.Posterior(world, engine="general")(trips, trips.seen([1]), hindsight=True)
    marginals = elbo.compute_marginals(program, lambda: None)
    assert marginals["taste"].probs == pytest.approx(found.hindsight["taste"][0], abs=1e-5)
    closed = marginals["belief_0"].probs @ (1 - world.beliefs.initial().values)
    assert closed == pytest.approx(found.hindsight["closed"][0], abs=1e-5)


@pytest.mark.parametrize("name", WORLDS)
def test_the_latent_sites_are_the_mind_and_its_density_has_gradients(name):
    world = WORLDS[name]()
    trips, labels = (draws := draw(world, 1, [2], seed=1)).log(world)[0]
    mind = {site: value[0] for site, value in draws.mind.items()}
    mind["belief_0"] = torch.tensor(labels.belief[0])
    continuous = [value.requires_grad_() for value in mind.values() if value.is_floating_point()]
    mind["belief_0"].requires_grad_(False)
    program = smtom.conditioned(world, trips)
    latent = set(pyro.poutine.trace(program).get_trace().stochastic_nodes)
    assert latent - {"aware_0"} == mind.keys() - (set() if world.starts_are_evidence else {"home"})
    density = pyro.poutine.trace(pyro.condition(program, mind)).get_trace().log_prob_sum()
    if len(continuous) > 1 and name != "aware":
        assert all(g.isfinite().all() for g in torch.autograd.grad(density, continuous[:-1]))


def test_simulating_leaves_the_users_pyro_alone(world):
    def users():
        smtom.simulate(world, agents=1, splits=["test_new_agent"])
        pyro.sample("own", pyro.distributions.Normal(0.0, 1.0))

    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        trace = pyro.poutine.trace(users).get_trace()
        assert not torch.distributions.Distribution._validate_args
    finally:
        torch.distributions.Distribution.set_default_validate_args(True)
    assert trace.stochastic_nodes == ["own"]


def test_predictive_says_how_wide_routes_must_be(world):
    with pytest.raises(smtom.SmtomError, match=r"width=\d+ or more"):
        Predictive(smtom.model, num_samples=3)(world, 20, [2], width=3)
