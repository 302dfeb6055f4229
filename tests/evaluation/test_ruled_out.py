"""A thing that the world cannot close gets no P(closed)."""

import json
from dataclasses import replace

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from support.assumed import seeing
from support.worlds import tiny_world

import smtom
from smtom.bdi.simulate import draw

FIELDS = ("closed", "closed_now", "closed_hindsight")


class OnlyTheCafe(smtom.Beliefs):
    def initial(self):
        return dist.Bernoulli(torch.tensor([0.5, 1, 1, 1, 1, 1]).double()).to_event(1)


def blank(values):
    """The things that have no number anywhere, having checked that the others always have one."""
    missing = values.isnull().values.reshape(-1, values.shape[-1])
    assert (missing == missing[0]).all()
    return values[values.dims[-1]].values[missing[0]].tolist()


@pytest.mark.parametrize(
    ("beliefs", "expected"),
    [
        (tiny_world().beliefs, ["flat", "house"]),
        (smtom.Catalogue(), ["cafe", "library", "diner", "flat", "kiosk", "house"]),
        (smtom.IndependentClosures(), []),
        (OnlyTheCafe(), ["library", "diner", "flat", "kiosk", "house"]),
    ],
)
def test_infer_leaves_out_what_no_belief_closes(beliefs, expected):
    world = tiny_world(beliefs=beliefs)
    log = draw(world, 1, [3]).log(world)
    found = smtom.infer(smtom.Posterior(world, 50), log, now=True, hindsight=True)
    assert [blank(found[field]) for field in FIELDS] == [expected] * 3
    assert found.closed_error.isnull().all() == (len(expected) == 6)


def test_the_error_is_a_mean_over_the_things_that_have_a_number(world):
    posterior, log = smtom.Posterior(world, 50), draw(world, 1, [4]).log(world)
    over_all = posterior(log[0].trips, log[0].trips.seen([0.5])).extras["closed_error"]
    assert over_all.max() > 0
    np.testing.assert_allclose(smtom.infer(posterior, log).closed_error, over_all * 6 / 4)


def test_a_watcher_leaves_them_out(world):
    line = smtom.Posterior(world, 20).watch("ann")(node=0)
    for field in ("closed", "closed_now"):
        assert [name for name, share in line[field].items() if share is None] == ["flat", "house"]


def test_a_network_leaves_them_out_too(run, world):
    found = smtom.infer(run, draw(world, 1, [3]).log(world), uncorrected=True)
    assert blank(found.closed) == ["flat", "house"]


def test_a_closure_that_only_the_log_has_is_given_once_it_is_seen():
    world = seeing(1e4)
    ((trips, _),) = log = draw(world, 1, [1]).log(world)
    truth = trips.truth.copy()
    truth[:, house := world.places.index("house")] = 0
    assert trips.goals[0] != house
    logs = log, [log[0]._replace(trips=replace(trips, truth=truth))]
    usual, shut = (smtom.infer(smtom.Posterior(world, 50), own, now=True) for own in logs)
    assert np.isnan(usual.closed_now[0, house])
    assert shut.closed_now[0, house] == pytest.approx(1)


def test_the_commands_print_no_number(cli, tmp_path):
    world = tiny_world(beliefs=smtom.Catalogue())
    smtom.save_world(world, tmp_path / "w.toml")
    smtom.write_log(draw(world, 1, [2]).log(world), tmp_path / "log.jsonl", world)
    command = "infer", tmp_path / "log.jsonl", "--world", tmp_path / "w.toml", "--particles", 20
    line = json.loads(cli(*command, "--json").stdout.splitlines()[0])
    assert line["closed"] == dict.fromkeys(world.places.ids)
    assert "closed" not in cli(*command).output
