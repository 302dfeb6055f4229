"""For agents from outside the prior, the printed error is honest, or the answer is refused."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from support import outliers
from support.outliers import FORK, answers, errors

import smtom
from smtom import Posterior, UnsupportedError
from smtom.amortized.runs.run import new_network
from smtom.btom import counterfactuals

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine")


def assert_honest(found, exact, most):
    """Within three times the printed error, which is itself small enough to be of use."""
    for field, real, printed in errors(found, exact):
        assert (real <= 3 * printed + 1e-3).all(), (field, real, printed)
        assert printed.max() < most, field


@pytest.mark.parametrize(
    ("case", "settings", "most"),
    [
        (outliers.in_the_tail, {"trips": 3}, 0.1),
        (outliers.beyond_a_threshold, {}, 0.4),
        (outliers.in_a_heavy_tail, {}, 0.5),
        (outliers.rare_type, {}, 0.1),
        (outliers.with_an_atom, {}, 0.1),
        (outliers.on_the_edges, {"concentration": 0.3}, 0.03),
        (outliers.on_the_edges, {"concentration": 0.05}, 0.03),
        (outliers.under_a_rule_that_overflows, {}, 0.2),
        (outliers.behind_shut_doors, {}, 0.05),
        (outliers.in_many_dimensions, {"places": 40, "goals": (3, 17)}, 0.1),
        (outliers.of_a_changed_character, {}, 0.05),
        (outliers.against_a_steep_rule, {}, 0.01),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_real_error_is_within_three_times_the_printed_one(case, settings, most):
    world, log, exact = case(**settings)
    assert_honest(answers(Posterior(world, 600), log), exact, most)


@pytest.mark.parametrize(
    ("case", "by_guide"),
    [
        (outliers.beyond_a_threshold, True),
        (outliers.rare_type, True),
        (outliers.of_a_changed_character, True),
        (outliers.with_an_atom, False),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_corrected_run_is_as_honest_though_its_guide_is_untrained(case, by_guide):
    world, log, exact = case()
    run = smtom.Run(None, new_network(world, smtom.Settings.choose()).eval(), [])
    found = smtom.infer(smtom.Corrected(run, Posterior(world, 600)), log, now=True)
    assert_honest(found, {name: exact[name] for name in exact if name in found}, 0.4)
    assert ("guide" in found.answered_by) == by_guide


def test_a_stuck_sampler_refuses_and_more_particles_mend_it(monkeypatch):
    monkeypatch.setattr("smtom.btom.engines.general.moves.most_moves", lambda n: n // 50)
    world, log, exact = outliers.on_a_comb()
    with pytest.raises(UnsupportedError, match=r"trip 0: .*cannot reach.*trait 'x'.*Raise"):
        smtom.infer(Posterior(world, 500), log)
    found = smtom.infer(Posterior(world, 3000), log)
    assert_honest(found, {"desire": exact["desire"], "x": exact["x"]}, 0.1)


def test_a_surprising_prefix_is_tempered_under_an_edit_too():
    world, log, _ = outliers.in_the_tail(steps=200, trips=1)
    trips, posterior = log[0].trips, Posterior(world, 200)
    edit, seen = counterfactuals.Edit(desire=np.array([0.3, 0.7])), np.array([150])
    chain, z = posterior.chain(trips, 0), np.linspace(-5, 14, 2001)
    chain.enter(0)
    found = chain.during(0, seen, now=True, edit=lambda facts: edit.on_facts(world.places, facts))
    weight = np.exp(-(z**2) / 2 - 148 * np.log1p(np.exp(-np.exp(z / 4))))
    assert found.means["hurry"][0] == pytest.approx(weight @ np.exp(z / 4) / weight.sum(), abs=0.1)


def test_an_atom_that_differs_between_characters_is_refused():
    class Lazy(outliers.Even):
        def traits(self, character):
            gate = torch.tensor([0.2, 0.6])[character]
            return {"x": dist.ZeroInflatedDistribution(dist.Normal(0 * gate, 1.0), gate=gate)}

    characters = {"a": smtom.Character(), "b": smtom.Character()}
    world = FORK.replace(desires=Lazy(), characters=characters)
    log = smtom.read_log([{"agent_id": "a", "path": [(0, 1), (0, 0)]}], world)
    with pytest.raises(UnsupportedError, match=r"'x' has both a density.*Bernoulli"):
        smtom.infer(Posterior(world, 50), log)


class SeldomThird(smtom.Desires):
    kind = "seldom-third"
    reads = ("taste",)

    def traits(self, character):
        return {"taste": dist.Categorical(torch.tensor([0.5, 0.5, 1e-6]).double())}

    def desire(self, *, taste):
        return torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.02, 0.98]]).double()[taste]


def test_a_corrected_run_finds_a_type_that_its_guide_never_draws():
    world = FORK.replace(desires=SeldomThird(), start=smtom.NodeStart(weights={"(0, 1)": 1}))
    run = smtom.Run(None, new_network(world, smtom.Settings.choose()).eval(), [])
    log = smtom.read_log([{"agent_id": "a", "path": [(0, 1), (0, 2)]}] * 14, world)
    found = smtom.infer(smtom.Corrected(run, Posterior(world)), log, reveal=0)
    odds = np.array([0.5, 0.5, 1e-6]) * np.array([0.1, 0.2, 0.98]) ** np.arange(14)[:, None]
    assert found.taste.values[:, 2] == pytest.approx(odds[:, 2] / odds.sum(1), abs=0.03)
    assert found.taste.values[-1, 2] > 0.99
    assert list(found.answered_by.values[[0, -1]]) == ["guide", "sampler"]
