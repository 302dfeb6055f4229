"""A run as q(mind | log): drawn from, scored, used by Pyro, corrected, and doubted."""

import json
from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
import xarray as xr
from pyro.infer import SVI, Importance, Trace_ELBO
from scipy.stats import genpareto
from support.worlds import tiny_world

from smtom import (
    Corrected,
    IndependentClosures,
    NodeStart,
    Posterior,
    Run,
    Settings,
    UnsupportedError,
    conditioned,
    infer,
    write_log,
)
from smtom.amortized.guide.families import Evidence
from smtom.amortized.runs.run import new_network
from smtom.bdi.logs import Agent, Labels
from smtom.bdi.simulate import draw, on_its_own
from smtom.btom.engines import Weighing
from smtom.evaluation.corrected import _WeightedDraws
from smtom.evaluation.guide_calibration import guide_calibration
from smtom.evaluation.importance import smoothed
from smtom.evaluation.inference import records
from smtom.randomness import seeded
from smtom.stats.metrics import total_variation


def untrained(world, **settings):
    return Run(None, new_network(world, Settings.choose(**settings)).eval(), [])


@pytest.fixture(scope="module")
def log(world):
    return draw(world, 1, [3, 3], seed=4).log(world)


@pytest.fixture(scope="module")
def trips(log):
    return log[0].trips


def test_the_guide_has_the_programs_sites_and_one_density(run, world, trips):
    with seeded(0):
        traced = pyro.poutine.trace(run.guide(trips)).get_trace()
        program = pyro.poutine.trace(conditioned(world, trips)).get_trace()
    latent = {name for name in program.stochastic_nodes if not name.startswith("_")}
    sites = {name: traced.nodes[name]["value"][None].detach() for name in traced.stochastic_nodes}
    assert set(sites) == latent == set(run.sample(trips, 2))
    assert run.log_prob(trips, sites).item() == pytest.approx(traced.log_prob_sum().item())

    proposal = run.proposal(trips)  # What training maximises is the density of what is drawn.
    drawn, evidence = (
        proposal.sample(5, beliefs=False),
        Evidence(*(p[-1] for p in proposal.evidence)),
    )
    guide, character = proposal.guide, drawn.sites["character"]
    parts = {"character": guide.character(evidence), **guide.traits(evidence, character)}
    expected = sum(q.log_prob(drawn.sites[name]) for name, q in parts.items())
    torch.testing.assert_close(guide.log_prob(evidence, drawn.sites), expected)


def test_importance_sampling_with_the_guide_finds_the_evidence(run, world, trips):
    for _ in (chain := Posterior(world, 3000).chain(trips, 0)):
        pass
    routes = sum(map(world.planner.log_prob, trips.paths, trips.goals))
    with seeded(0):
        found = Importance(conditioned(world, trips), run.guide(trips), num_samples=40).run()
        many = run.proposal(trips).sample(4000, scored=True)
    log_weight, expected = (
        many.log_ratio + many.log_likelihood,
        sum(chain.log_evidence) + float(routes),
    )
    assert float(log_weight.logsumexp(0)) - np.log(4000) == pytest.approx(expected, abs=0.06)
    assert found.get_log_normalizer().item() == pytest.approx(expected, abs=0.5)  # Of 40 draws.


def test_svi_refines_the_guide_and_leaves_the_run(trips):
    world = tiny_world(beliefs=tiny_world().beliefs.replace(closed={"none": []}))
    run = untrained(world)
    with pyro.get_param_store().scope() as store, seeded(0):
        svi = SVI(conditioned(world, trips), run.guide(trips), pyro.optim.Adam({}), Trace_ELBO())
        assert np.isfinite([svi.step() for _ in range(2)]).all()
    [offset] = store["params"].values()
    assert offset.any()
    assert all(weight.grad is None for weight in run.network.parameters())


def test_calibration_tells_a_trained_guide_from_one_that_ignores_the_log(run, monkeypatch):
    trained = guide_calibration(run, agents=12)
    evidence = run.network.guide.evidence

    def blind(*arguments):
        return Evidence(*map(torch.zeros_like, evidence(*arguments)))

    monkeypatch.setattr(run.network.guide, "evidence", blind)
    tests = guide_calibration(run, agents=12)
    assert tests["joint"].p_value < 0.003 < min(tests["traits"].p_value, trained["joint"].p_value)


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_smoothing_finds_the_shape_of_a_pareto_tail(shape):
    weights = genpareto.ppf((np.arange(4000) + 0.5) / 4000, shape)
    found = smoothed(torch.tensor(weights).log())
    assert found.khat == pytest.approx(shape, abs=0.05)
    np.testing.assert_allclose(found.weight, weights / weights.sum(), rtol=0.25)


@pytest.mark.parametrize("case", ["fast", "general", "independent"])
def test_correcting_an_untrained_guide_gives_the_posterior(world, trips, case):
    if case == "independent":
        world = world.replace(beliefs=IndependentClosures())
    seen, engine = trips.seen([0.5]), "general" if case == "general" else "auto"
    found = Corrected(untrained(world), Posterior(world, 1500, engine=engine))(trips, seen)
    exact = Posterior(world, 3000)(trips, seen)
    assert (found.extras["answered_by"] == "guide").sum() >= 4
    assert total_variation(found.goal, exact.goal).mean() < 0.015
    assert abs(found.closed - exact.closed).mean() < 0.015
    assert total_variation(found.desire, exact.desire).mean() < 0.025


def test_the_sampler_answers_where_the_weights_fail(world, trips, monkeypatch):
    monkeypatch.setattr("smtom.evaluation.corrected._LEAST_KEPT_ESS", 2)  # Always draw afresh.
    run, posterior, seen = untrained(world), Posterior(world, 200), trips.seen([0.5])
    for layer in (run.network.guide.of_category, run.network.guide.of_place):
        layer.bias.data += 4000
    found, exact = Corrected(run, posterior)(trips, seen), posterior(trips, seen)
    fell_back = found.extras["answered_by"] == "sampler"
    assert fell_back[-1]
    assert not fell_back[0]
    np.testing.assert_array_equal(found.goal[fell_back], exact.goal[fell_back])


def test_correcting_weighs_each_trip_a_bounded_number_of_times(run, world, monkeypatch):
    trips, weighed = draw(world, 1, [4] * 10, seed=5).log(world)[0].trips, []
    before = Weighing.before
    monkeypatch.setattr(Weighing, "before", lambda w, t, *a: weighed.append(t) or before(w, t, *a))
    draws = _WeightedDraws(run.proposal(trips), Posterior(world, 200, engine="general"))
    with seeded(0), torch.no_grad(), on_its_own():
        assert np.median([draws.before(trip)[1].ess for trip in range(40)]) > 0.15
    assert sum(weighed) < 5 * 40  # Drawing afresh for every trip would make it 780.


def test_the_commands_correct_and_draw(cli, run, world, log, tmp_path):
    write_log(log, path := tmp_path / "log.jsonl", world)
    line = cli("infer", path, "--run", run.path, "--correct", "--json").stdout.splitlines()[-1]
    assert json.loads(line)["answered_by"] == "guide"
    assert json.loads(line)["ess"] > 0.2
    assert json.loads(line)["khat"] <= 0.7
    assert "needs a network" in cli("infer", path, "--correct", fails=True).stderr

    cli(
        "draws", path, "--run", run.path, "--uncorrected", "--chains", 2, "--out", tmp_path / "a.nc"
    )
    drawn = xr.load_datatree(tmp_path / "a.nc")["posterior"].mean(("chain", "draw"))
    sites = run.sample(log[0].trips, 2000)
    believed = torch.stack([sites[f"belief_{trip // 3 * 3}"].mean(0) for trip in range(6)])
    np.testing.assert_allclose(
        drawn["closed"], np.where(world.closable, 1 - believed, np.nan), atol=0.05
    )
    expected = sites["category_preferences"].mean(0)
    np.testing.assert_allclose(drawn["category_preferences"], expected, atol=0.02)


def test_runs_without_a_guide_say_so(world, log, trips):
    old = untrained(world, recipe="paper")
    with pytest.raises(
        UnsupportedError, match="has no guide: it was trained by version 1 of the paper"
    ):
        old.sample(trips)
    assert next(records(infer(old, log)))["trusted"] is None
    switching = untrained(world.replace(beliefs=world.beliefs.replace(switch_rate=0.1)))
    with pytest.raises(UnsupportedError, match="switch at unknown times"):
        switching.guide(trips)


def test_ordinary_trips_are_trusted(run, world):
    assert infer(run, draw(world, 20, [4] * 4).log(world), uncorrected=True).trusted.mean() >= 0.95


def test_each_kind_of_unfamiliar_trip_is_doubted(run, world, trips):
    elsewhere = world.replace(start=NodeStart(weights={"6": 1}))
    long = draw(world, 1, [4] * 55).log(world)[0].trips
    to_and_fro = [np.array([12, 13, 14, 15]), np.array([15, 14, 13, 12])] * 20
    odd = replace(long.select(np.arange(40)), paths=to_and_fro, goals=np.array([5, 4] * 20))
    log = [*draw(elsewhere, 1, [2]).log(world), Agent(replace(long, agent="long"), Labels())]
    found = infer(run, log, uncorrected=True)
    assert list(found.doubt[found.agent == "agent_0"]) == ["start"] * 2
    assert found.doubt[found.agent == "long"][-1] == "length"
    assert run(odd, np.ones((40, 1), int)).extras["doubt"][-1, 0] == "tastes"
