"""`fit` on worlds with traits, a situation, sight and other desires."""

from pathlib import Path

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy.special import logsumexp
from support.worlds import tiny_world
from test_fit import ONE, at, covers, estimated, simulated

import smtom
from smtom import Catalogue, Character, IndependentClosures, LiveMoment, Posterior, Stepwise
from smtom.btom.fit.marginal import own_draws
from smtom.btom.fit.paths import start_log_prob
from smtom.btom.fit.program import program_draws
from smtom.btom.priors import Priors, visit_counts

pytestmark = pytest.mark.filterwarnings("ignore::smtom.SmtomWarning")
OTHERS = {
    "glutton": Character(categories={"food": 3}, places={"cafe": 2, "flat": 1.5}),
    "scholar": Character(weight=2, categories={"study": 2}, places={"kiosk": 1.5}),
}


def example(name, **settings):
    """The assumption that an example defines."""
    module = smtom.load_plugin(Path(__file__).parents[2] / "examples" / f"{name}.py")
    [kind] = [v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__]
    return kind(**settings)


def seeing(metres=120.0, temperature=30.0, aware_rate=0.0, **parts):
    """Agents who believe everything open, where half of the places often are not."""
    return tiny_world(
        characters=ONE,
        beliefs=Catalogue(aware_rate=aware_rate),
        truth=Catalogue(closed={"lunch": ["cafe", "diner"], "late": ["kiosk", "library", "cafe"]}),
        sight=smtom.RadiusSight(metres=metres),
        planner=Stepwise(temperature=temperature),
        moment=LiveMoment(),
    ).replace(**parts)


def only(world, log, *names, **options):
    found = smtom.fit(world, log, fix=["all"], free=names, **{"draws": 32} | options)
    return found.estimates.set_index("parameter")


def log_evidence(world, trips):
    return float(smtom.log_predictive(Posterior(world, 4000), [trips]).sum())


@pytest.mark.parametrize("beliefs", ["listed", "sampled"])
def test_the_programs_likelihood_ratios_agree_with_the_fast_engines_evidence(world, beliefs):
    if beliefs == "sampled":  # With a barrier there are too many vectors for the general engine.
        world = world.replace(
            beliefs=IndependentClosures(closed_rate=0.3), barriers={"b": [[0, 1]]}
        )
    change = {"closed_rate": 0.25} if beliefs == "sampled" else {"weights": {"lunch": 3}}
    variant = world.replace(beliefs=world.beliefs.replace(**change), planner=smtom.KShortest(k=4))
    [agent] = simulated(world, 1, [3, 2])
    part = program_draws(at(world), 2000, "key", 0, agent.trips, None)
    moved = [each.replace(characters=OTHERS) for each in (world, variant)]
    densities = [part.densities(at(each)) for each in (world, variant)]
    found = torch.stack([part.log_likelihood(own, Priors.of(moved[0])) for own in densities])
    expected = np.array([log_evidence(each, agent) for each in moved]) - log_evidence(world, agent)
    assert found.tolist() == pytest.approx(expected, abs=0.12)


def test_a_traits_likelihood_agrees_with_quadrature(world):
    worlds = [
        world.replace(planner=example("route_temperature", temperature=t, spread=s))
        for t, s in [(30, 1.0), (45, 0.8)]
    ]
    [(trips, _)] = simulated(worlds[0], 1, [8])
    grid = np.linspace(-1, 9, 60)  # Log temperatures. Routes given goals depend on nothing else.
    planners = (smtom.KShortest(temperature=t).bind(world.places) for t in np.exp(grid))
    routes = np.array([sum(map(p.log_prob, trips.paths, trips.goals)) for p in planners])
    first, second = (
        logsumexp(routes - ((grid - np.log(p.temperature)) / p.spread) ** 2 / 2) - np.log(p.spread)
        for p in (each.planner for each in worlds)
    )
    found = estimated(program_draws(at(worlds[0]), 2000, "key", 0, trips, None), worlds)
    assert float(found[1] - found[0]) == pytest.approx(second - first, abs=0.05)


def test_under_sight_both_estimators_and_the_predictive_density_agree():
    worlds = [seeing(), seeing(150.0, 40.0, 0.3)]
    [agent] = simulated(worlds[0], 1, [2, 2])
    first, counts = at(worlds[0]), visit_counts(worlds[0], agent.trips.goals)
    tilted = estimated(own_draws(first, 4000, "key", 0, agent.trips, counts)[0], worlds)
    ratios = estimated(program_draws(first, 2000, "key", 0, agent.trips, None), worlds)
    assert tilted == pytest.approx([log_evidence(w, agent) for w in worlds], abs=0.1)
    assert float(ratios[1]) == pytest.approx(float(tilted[1] - tilted[0]), abs=0.1)


def test_the_sight_is_recovered():
    row = only(seeing(30.0), simulated(seeing(150.0), 6, [1] * 5), "sight", draws=16).iloc[0]
    assert 100 < row.low < 150 < row.high < 220
    assert row.identified


def test_a_sight_that_shows_nothing_new_is_not_identified():
    world = seeing(truth=Catalogue())
    row = only(world, simulated(world, 2, [2]), "sight", draws=16).iloc[0]
    assert not row.identified
    assert row.value == pytest.approx(120)


def test_awareness_is_recovered_but_only_on_request():
    log = simulated(seeing(0.0, aware_rate=0.6), 6, [1] * 6)
    assert "beliefs.aware_rate" not in only(seeing(0.0), log, "beliefs").index
    row = only(seeing(0.0), log, "beliefs.aware_rate", draws=16).iloc[0]
    assert covers(row, 0.6)
    assert row.low > 0.15


def test_the_truths_rate_is_a_binomial_proportion():
    log = simulated(seeing(truth=IndependentClosures(closed_rate=0.3)), 15, [1, 1])
    row = only(seeing(truth=IndependentClosures()), log, "truth").loc["truth.closed_rate"]
    closed = 1 - np.vstack([trips.truth for trips, _ in log])
    assert row.value == pytest.approx(closed.mean(), abs=0.005)
    assert row.high - row.low > 3.8 * closed.std() / np.sqrt(closed.size)


@pytest.mark.parametrize(
    ("name", "settings", "parameter", "truth"),
    [
        ("habit", {"strength": 0.5}, "strength", 10.0),
        ("time_of_day", {"peaks": {"food": 12.0}}, "swing", 3.0),
    ],
)
def test_a_rule_that_reads_the_situation_is_recovered(name, settings, parameter, truth):
    world = tiny_world(characters=ONE, choice=example(name, **settings), start=smtom.NodeStart())
    made = world.replace(choice=world.choice.replace(**{parameter: truth}))
    log = [*simulated(made, 10, [12]), *smtom.simulate(made, agents=1)["test_new_agent"]]
    log[-1] = log[-1].select(np.arange(1))  # An agent of one trip has a situation too.
    row = only(world, log, "choice").iloc[0]
    assert covers(row, truth)
    assert row.low > getattr(world.choice, parameter)


def test_the_prior_of_other_desires_is_recovered():
    world = tiny_world(desires=example("logistic_normal", scale=0.8), beliefs=Catalogue())
    log = simulated(world.replace(desires=world.desires.replace(scale=2.5)), 5, [8])
    row = only(world, log, "desires.scale", draws=256).iloc[0]
    assert covers(row, 2.5)
    assert row.low > 0.8
    with pytest.raises(smtom.UnsupportedError, match="LogisticNormal"):
        smtom.fit(world, log, characters=2)
    with pytest.raises(smtom.UnsupportedError, match='engine="general"'):
        only(world, log, "desires.scale", engine="fast")


def test_a_covariates_own_parameter_is_recovered():
    class Weather(smtom.WithinCategory):
        wet: float = smtom.parameter(0.5, low=0, high=1)

        def covariates(self):
            return {"rain": dist.Bernoulli(torch.tensor(self.wet, dtype=torch.float64))}

    log = simulated(tiny_world(choice=Weather(wet=0.2)), 5, [10])
    share = np.mean([trips.covariates["rain"] for trips, _ in log])
    row = only(tiny_world(choice=Weather()), log, "choice").iloc[0]
    assert row.value == pytest.approx(share, abs=0.02)


def test_worlds_are_compared_on_the_same_data():
    blind = seeing().replace(sight=None, truth=None)
    worlds, quick = {"blind": blind, "seeing": seeing()}, {"fix": ["all"], "particles": 50}
    log = simulated(seeing(), 3, [1] * 4)
    assert smtom.compare_worlds(worlds, log[:1], log[1:], **quick).table.world[0] == "seeing"

    # Only one of these explains where spells start, so the other is charged for its starts too.
    worlds = {"favourite": tiny_world(start=example("favourite_home", category="home"))}
    worlds["any"] = tiny_world()
    log = simulated(worlds["favourite"], 3, [1] * 2)
    density = smtom.compare_worlds(worlds, log[:1], log[1:], **quick).log_density
    given_starts = smtom.log_predictive(Posterior(worlds["any"], 50), log[1:])
    assert float(start_log_prob(worlds["any"], log[1].trips)) == pytest.approx(np.log(0.5))
    charged = (density.sel(world="any") - given_starts).sum("part")
    assert charged.values.tolist() == pytest.approx([np.log(0.5)] * 2)
