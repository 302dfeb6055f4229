import json

import numpy as np
import pytest
import torch
from support.brute_force import brute_force
from support.worlds import tiny_world

import smtom
from smtom import (
    Catalogue,
    Character,
    DistanceCost,
    IndependentClosures,
    NodeStart,
    Options,
    Posterior,
    Proportional,
    SmtomError,
    SmtomWarning,
    Stepwise,
)
from smtom.bdi.simulate import draw
from smtom.btom.fit.coordinates import At, Coordinates
from smtom.btom.fit.marginal import own_draws, shared_draws
from smtom.btom.priors import Priors, visit_counts

ONE = {"all": Character(categories={"food": 4, "home": 0.6}, places={"cafe": 3, "diner": 0.5})}
NEUTRAL = {"all": Character()}


def simulated(world, agents, spells, seed=0):
    return draw(world, agents, spells, seed=seed).log(world)


def at(world):
    space = Coordinates(world, [])
    return At(space, space.zero())


def estimated(part, worlds):
    """The log-likelihood of each world, from one part's draws."""
    return [float(part.log_likelihood(part.densities(at(w)), Priors.of(w))) for w in worlds]


def covers(row, truth):
    """Within an interval half as wide again, which is three standard errors."""
    return (
        row.value - 1.5 * (row.value - row.low) < truth < row.value + 1.5 * (row.high - row.value)
    )


@pytest.mark.parametrize("spells", [[1], [3, 3]])
@pytest.mark.parametrize("independent", [False, True])
def test_marginal_likelihood_of_nearby_worlds_agrees_with_brute_force(world, spells, independent):
    world = world.replace(beliefs=IndependentClosures(closed_rate=0.3)) if independent else world
    change = {"closed_rate": 0.2} if independent else {"weights": {"lunch": 3}}
    variant = world.replace(beliefs=world.beliefs.replace(**change), choice=DistanceCost())
    characters = {**world.characters, "scholar": Character(weight=3, categories={"study": 2})}
    ((trips, _),) = simulated(world, 1, spells)
    if spells == [1]:
        [part], _ = shared_draws(at(world), 8000, "key", [0], [trips])
    else:
        _, counts = own_draws(at(world), 1000, "pilot", 0, trips, visit_counts(world, trips.goals))
        part, _ = own_draws(at(world), 8000, "key", 0, trips, counts)
    moved = [each.replace(characters=characters) for each in (world, variant)]
    assert estimated(part, moved) == pytest.approx(
        [brute_force(w, trips)[0] for w in moved], abs=0.1
    )


def test_log_predictive_agrees_with_brute_force(world):
    ((trips, _),) = log = simulated(world, 1, [3, 3])
    goals, routes = smtom.log_predictive(Posterior(world, 4000), log).values[0]
    assert goals == pytest.approx(brute_force(world, trips)[0], abs=0.1)
    assert routes == pytest.approx(sum(map(world.planner.log_prob, trips.paths, trips.goals)))


def test_parameters_are_recovered():
    parts = {"choice": DistanceCost(cost_per_km=4), "planner": Stepwise(temperature=40)}
    world = tiny_world(characters=ONE, **parts)
    start = tiny_world(characters=NEUTRAL, choice=DistanceCost(), planner=Stepwise())
    fitted, estimates = smtom.fit(start, simulated(world, 50, [6] * 3), draws=64)
    rows = estimates.set_index("parameter")
    truths = {"choice.cost_per_km": 4, "planner.temperature": 40}
    truths |= {"characters.all.categories.food": 4, "mean of characters.all.places.cafe": 3 / 4.5}
    for name, truth in truths.items():
        assert covers(rows.loc[name], truth), name
        assert rows.identified[name]
    assert fitted.choice.cost_per_km == pytest.approx(rows.value["choice.cost_per_km"])
    assert fitted.beliefs.switch_rate == 0


def test_a_switch_rate_is_fitted_only_on_request(world):
    truth = world.replace(beliefs=world.beliefs.replace(switch_rate=0.2))
    log = simulated(truth, 12, [30])
    found = smtom.fit(world, log, fix=["all"], free=["beliefs.switch_rate"], draws=32)
    assert found.estimates.parameter.tolist() == ["beliefs.switch_rate"]
    assert covers(found.estimates.iloc[0], 0.2)
    assert found.world.characters == world.characters


def test_one_trip_agents_identify_only_the_mean_desire():
    world = tiny_world(
        characters=ONE, beliefs=Catalogue(), start=NodeStart(weights={"1": 3, "7": 1})
    )
    log = simulated(world, 2000, [1])
    fitted, estimates = smtom.fit(world.replace(characters=NEUTRAL), log, fix=["planner"])
    rows = estimates.set_index("parameter")
    assert (rows.identified == rows.index.str.startswith("mean")).all()
    # With no start on a place, this is a binomial proportion.
    share = np.mean([world.places.category[trips.goals[0]] == 0 for trips, _ in log])
    food = rows.loc["mean of characters.all.categories.food"]
    assert food.value == pytest.approx(share, abs=0.015)
    assert food.high - food.low >= 3.9 * np.sqrt(share * (1 - share) / 2000)
    assert food.high - food.low < 0.07
    assert fitted.start.weights["1"] / fitted.start.weights["7"] == pytest.approx(3, rel=0.15)
    assert 0 < fitted.start.weights["2"] < 1


def test_characters_are_found(world):
    kinds = {k: Character(categories={k: 12}) for k in ("food", "home")}
    log = simulated(world.replace(characters=kinds, start=NodeStart()), 40, [5] * 3)
    found = smtom.fit(world, log, characters=2, fix=["planner"], draws=32).world
    assert sorted(found.category_alpha.argmax(1).tolist()) == [0, 2]


def test_a_users_start_parameter_is_recovered():
    class GoesHome(smtom.HomeStart):
        rate: float = smtom.parameter(0.5, low=0, high=1)

        def start(self, home, previous):
            both = torch.stack([home, home if previous is None else previous], -1)
            return Options(both, torch.tensor([self.rate, 1 - self.rate]))

    log = simulated(tiny_world(start=GoesHome(rate=0.2)), 20, [10])
    found = smtom.fit(tiny_world(start=GoesHome()), log, fix=["all"], free=["start"])
    assert covers(found.estimates.iloc[0], 0.2)
    assert found.estimates.high[0] < 0.35


def test_the_comparison_picks_the_world_that_made_the_log():
    world = tiny_world(
        characters=ONE,
        start=NodeStart(),
        planner=Stepwise(temperature=60),
        choice=DistanceCost(cost_per_km=12),
    )
    worlds = {
        "no cost": world.replace(choice=Proportional()),
        "three routes": world.replace(planner=smtom.KShortest(k=3)),
        "true": world,
    }
    log = simulated(world, 20, [8])
    options = {"held_out_share": 0.5, "draws": 32, "particles": 200}
    with pytest.warns(SmtomWarning, match="Left out"):
        table, density, _ = smtom.compare_worlds(worlds, log, **options)
    assert table.world.tolist() == ["true", "no cost", "three routes"]
    paired = (density.sel(world="no cost") - density.sel(world="true")).sum("part").values
    assert table.standard_error[1] == pytest.approx(paired.std(ddof=1) / np.sqrt(10))
    assert table.difference[1] < -2 * table.standard_error[1]
    assert table.log_density[2] == -np.inf
    assert table.impossible[2] > 0


def test_bad_requests_are_refused(world):
    log = simulated(world, 6, [12])
    with pytest.raises(SmtomError, match=r"no 'temperature' .* planner\.temperature"):
        smtom.fit(world, log, fix=["temperature"])
    with pytest.raises(SmtomError, match="Lower `draws`"):
        smtom.fit(world, log, draws=10**7)
    with pytest.raises(smtom.ImpossibleTripError, match=r"agent_\d.*no mind"):
        smtom.fit(world.replace(beliefs=Catalogue(closed={"shut": ["cafe", "flat"]})), log)


def test_the_command_writes_a_world_and_compares(world, world_file, cli, tmp_path):
    log, out, other = tmp_path / "log.jsonl", tmp_path / "fitted.toml", tmp_path / "other.toml"
    smtom.write_log(simulated(world, 8, [4]), log, world)
    smtom.save_world(world.replace(choice=Proportional()), other)
    common = "fit", log, "--world", world_file, "--fix", "characters", "--particles", 100
    found = json.loads(cli(*common, "--out", out, "--against", other, "--json").stdout)
    assert found["agents"] == 8
    assert len(found["comparison"]) == 2
    assert smtom.load_world(out).planner.temperature == found["estimates"][0]["value"]
    assert "already exists" in cli(*common, "--out", out, fails=True).output
    assert "No trip is left" in cli(*common, "--held-out", log, fails=True).output
    assert "paired s.e." in cli(*common, "--against", other).stdout
