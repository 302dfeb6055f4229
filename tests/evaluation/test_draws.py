import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr

from smtom.bdi.assumptions.beliefs import Catalogue, IndependentClosures
from smtom.bdi.simulate import draw
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomWarning
from smtom.evaluation.draws import convergence, posterior_draws
from smtom.io.logs.file import write_log

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*ArviZ is undergoing:FutureWarning")


@pytest.fixture(scope="module")
def log(world):
    return draw(world, 2, [3, 4], seed="draws").log(world)


@pytest.mark.parametrize("listed", [True, False])
def test_draws_agree_with_weighted_draws_from_the_prior(world, listed):
    """The reference sums over all 64 beliefs, and weights desires from the Pyro model."""
    world = world if listed else world.replace(beliefs=IndependentClosures())
    log = draw(world, 1, [2, 3], seed="short").log(world)
    trips, prior = log[0].trips, draw(world, 5000, [1], seed="reference")
    beliefs = torch.cartesian_prod(*[torch.tensor([0.0, 1.0], dtype=torch.float64)] * 6)
    desires = torch.tensor(prior.desire, dtype=torch.float64)[:, None]
    joint = np.tile(world.beliefs.initial().log_prob(beliefs).exp().numpy(), (2, len(desires), 1))
    for spell, start, goal in zip(trips.spells, trips.starts, trips.goals, strict=True):
        joint[spell] *= world.goal_probs(desires, beliefs, torch.tensor(start))[..., goal].numpy()
    closed = joint @ (1 - beliefs.numpy()) / joint.sum(-1, keepdims=True)
    expected = {
        "desire": prior.desire,
        "closed": closed[trips.spells].swapaxes(0, 1),
        "character": np.eye(len(world.characters))[prior.character],
    }
    drawn = posterior_draws(Posterior(world, 2000, 4), log)["posterior"].ds.mean(("chain", "draw"))
    for name, values in expected.items():
        reference = np.average(values, 0, joint.sum(-1).prod(0))
        np.testing.assert_allclose(drawn[name].fillna(0), reference, atol=0.025)


def test_draws_agree_with_the_filter_and_leave_out_a_trip_under_way(world, log):
    trips, posterior = log[0].trips, Posterior(world, 2000)
    begun = replace(trips, goals=np.append(trips.goals[:-1], -1))
    with pytest.warns(SmtomWarning, match="under way"):
        drawn = posterior_draws(posterior, [log[0]._replace(trips=begun)])["posterior"].ds
    filtered, means = posterior(trips, trips.seen([0.5])), drawn.mean(("chain", "draw"))
    assert drawn.sizes["trip"] == len(trips) - 1
    np.testing.assert_allclose(means["desire"], filtered.desire[-1], atol=0.015)
    np.testing.assert_allclose(means["closed"][-1].fillna(0), filtered.closed[-1], atol=0.03)
    theta = drawn["category_preferences"].values[..., world.places.category]
    np.testing.assert_allclose(theta * drawn["place_preferences"], drawn["desire"])
    assert not np.array_equal(*drawn["desire"])


def test_chains_that_disagree_are_reported():
    values = np.random.default_rng(0).normal(size=(2, 200)) + np.array([[0], [1]])
    parts = {"desire": values, "closed": np.zeros_like(values)}
    drawn = xr.Dataset({name: (("chain", "draw"), part) for name, part in parts.items()})
    with pytest.warns(SmtomWarning, match="disagree about desire:"):
        table = convergence(xr.DataTree.from_dict({"posterior": drawn}))
    assert table["r_hat"].isna().tolist() == [False, True]


def test_arviz_opens_the_file(cli, world, world_file, log, tmp_path):
    import arviz

    write_log(log, path := tmp_path / "log.jsonl", world)
    command = "draws", path, "--world", world_file, "--out", tmp_path / "a.nc"
    assert "several agents" in cli(*command, fails=True).stderr
    assert "no agent 'x'" in cli(*command, "--agent", "x", fails=True).stderr
    printed = json.loads(cli(*command, "--agent", log[1].trips.agent, "--json").stdout)
    assert "--overwrite" in cli(*command, fails=True).stderr
    opened = arviz.from_netcdf(tmp_path / "a.nc")
    assert opened.posterior["closed"].shape == (4, 1000, 7, 6)
    assert opened.posterior["place"].values.tolist() == list(world.places.ids)
    r_hat = {row["variable"]: row["r_hat"] for row in printed["convergence"]}
    assert r_hat["desire"] == pytest.approx(arviz.rhat(opened, var_names="desire")["desire"].max())
    assert max(r_hat.values()) < 1.01


def test_a_thing_that_the_world_cannot_close_has_no_draws_of_being_closed(world):
    world = world.replace(beliefs=Catalogue(closed={"none": [], "lunch": ["cafe"]}))
    drawn = posterior_draws(Posterior(world), draw(world, 1, [1, 1, 1]).log(world))
    closed = drawn["posterior"]["closed"].mean(("chain", "draw", "trip")).to_series()
    assert closed.dropna().index.tolist() == ["cafe"]
    assert convergence(drawn).set_index("variable")["r_hat"]["closed"] < 1.01
