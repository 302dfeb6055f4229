"""The posterior answers whatever a run does not trust, and resamples its guide's draws."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import smtom
from smtom.bdi.simulate import draw
from smtom.cli import main

DOUBTED = [False, False, True, False, True, False]


@pytest.fixture(scope="module")
def log(world):
    """One agent, whose third and fifth trips start where no training trip did."""
    usual = draw(world, 1, [6], seed=4).log(world)[0].trips.paths
    elsewhere = world.replace(start=smtom.NodeStart(weights={"6": 1}))
    new = draw(elsewhere, 1, [6], seed=4).log(world)[0].trips.paths
    paths = [(new if doubted else usual)[trip] for trip, doubted in enumerate(DOUBTED)]
    rows = [{"agent": "ann", "path": [world.streets.ids[n] for n in path]} for path in paths]
    return smtom.read_log(rows, world)


@pytest.fixture(scope="module")
def posterior(world):
    return smtom.Posterior(world, 100)


def test_infer_gives_the_posteriors_answer_where_the_run_has_doubts(run, posterior, log):
    found = smtom.infer(run, log, now=True, posterior=posterior)
    own = smtom.infer(run, log, now=True, uncorrected=True)
    exact = smtom.infer(posterior, log, now=True)
    assert list(found.answered_by == "posterior") == DOUBTED == list(~own.trusted)
    assert set(own.answered_by.values) == {"network"}
    for field in ("goal", "closed", "desire", "intention", "closed_now", "desire_now"):
        expected = np.where(np.array(DOUBTED)[:, None], exact[field], own[field])
        np.testing.assert_array_equal(found[field], expected, err_msg=field)
    assert not np.allclose(found.goal, own.goal)


def test_a_watcher_catches_the_posterior_up(run, posterior, log):
    trips, watcher, lines = log[0].trips, run.watch("ann", posterior=posterior), []
    for first, *rest in trips.paths:
        lines.append(watcher(node=int(first)))
        for node in rest:
            watcher.take({"node": int(node)})
        watcher(arrived=True)
    assert [line["answered_by"] == "posterior" for line in lines] == DOUBTED
    for trip in np.flatnonzero(DOUBTED):
        so_far = trips.until(trip, 1)
        exact = posterior.watching(so_far, so_far.seen([0]))
        np.testing.assert_allclose([*lines[trip]["goal"].values()], exact.goal[-1, 0], atol=1e-9)
    assert run.watch("ann")(node=6)["answered_by"] == "posterior"
    assert run.watch("ann", uncorrected=True)(node=6)["answered_by"] == "network"


def test_whatif_gives_the_exact_answer_where_the_run_has_doubts(run, posterior, log):
    found = smtom.whatif(run, log, close=["kiosk"], posterior=posterior)
    own = smtom.whatif(run, log, close=["kiosk"], posterior=posterior, uncorrected=True)
    assert list(found.answered_by == "posterior") == DOUBTED
    for name in ("before", "after"):
        expected = np.where(np.array(DOUBTED)[:, None], own[f"exact_{name}"], own[name])
        np.testing.assert_array_equal(found[name], expected)
    assert not np.allclose(found.before, own.before)


def test_the_commands_say_who_answered(cli, run, world, log, tmp_path):
    smtom.write_log(log, path := tmp_path / "log.jsonl", world)
    given = "--run", run.path, "--particles", 20
    for command in (["infer", path], ["whatif", path, "--close", "cafe"]):
        for flags, expected in (([], DOUBTED), (["--uncorrected"], [False] * 6)):
            lines = cli(*command, *given, *flags, "--json").stdout.splitlines()
            assert [json.loads(line)["answered_by"] == "posterior" for line in lines] == expected
    assert "The posterior answered 2 of 6 trips: 2 start" in cli("infer", path, *given).stderr
    assert "needs --run" in cli("infer", path, "--uncorrected", fails=True).stderr
    event = '{"agent_id": "ann", "node": 6}\n'
    line = CliRunner().invoke(main, ["watch", *map(str, given)], input=event).stdout
    assert json.loads(line)["answered_by"] == "posterior"


@pytest.mark.parametrize(("flaw", "drawn_by"), [(-3.0, "resampled guide"), (4000.0, "sampler")])
def test_a_flawed_guides_draws_become_the_posteriors(run, world, flaw, drawn_by):
    log = draw(world, 1, [3, 3], seed=4).log(world)
    flawed, posterior = (
        replace(run, network=copy.deepcopy(run.network)),
        smtom.Posterior(world, 4000),
    )
    flawed.network.guide.of_category.bias.data[0] += flaw  # It scales the pseudo-counts.
    exact, own, found = (
        smtom.posterior_draws(posterior, log, **options)["posterior"]
        for options in ({}, {"run": flawed, "uncorrected": True}, {"run": flawed})
    )

    def error(draws, name):
        means = (one[name].mean(("chain", "draw")) for one in (draws, exact))
        return float(abs(np.subtract(*means)).max())

    assert found.attrs["drawn_by"] == drawn_by
    assert error(found, "desire") < 0.012
    assert error(found, "closed") < 0.05
    assert error(own, "desire") > 0.025


def test_the_posterior_answers_a_trip_with_gaps_in_whatif_as_in_infer(cli, tmp_path):
    town = smtom.grid_world("C...D\n.....\n..L..", sight=None)
    path = [(0, 4), "...", (1, 2)]
    log = smtom.read_log([{"agent": "ann", "path": path, "arrived": False}], town)
    run = smtom.load_run("pretrained", town)
    found = smtom.whatif(run, log, want={"C": 3, "L": 1})
    assert found.answered_by.values.tolist() == ["posterior"]
    np.testing.assert_array_equal(found.after, found.exact_after)
    np.testing.assert_allclose(found.before, smtom.infer(run, log).goal)
    smtom.save_world(town, world := tmp_path / "town.toml")
    smtom.write_log(log, file := tmp_path / "log.jsonl", town)
    printed = cli("infer", file, "--world", world, "--run", "pretrained").stderr
    assert "The posterior answered 1 of 1 trips: 1 have gaps." in printed
