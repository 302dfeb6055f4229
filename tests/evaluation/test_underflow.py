"""Scores of a goal whose chance is too small for a float."""

import math

import pytest

import smtom


@pytest.fixture(scope="module")
def detour():
    """A world, and a trip that walks nearly to B before it turns back to A."""
    town = smtom.grid_world("A" + "." * 39 + "B", sight=None, metres=100)
    town = town.replace(planner=smtom.Stepwise(temperature=5), desires=smtom.EqualDesires())
    path = [(0, column) for column in [*range(1, 39), *range(39, -1, -1)]]
    return town, [
        {"agent": "ann", "path": path, "desire_vector": [0.5, 0.5], "belief_vector": [1, 1]}
    ]


def log_losses(scores):
    return scores.query("metric == 'log_loss'").set_index(["method", "reveal"])["value"]


def test_the_oracle_and_the_posterior_have_a_finite_log_loss_on_a_long_detour(detour):
    town, rows = detour
    log = smtom.read_log(rows, town)
    loss = log_losses(smtom.btom_bound(smtom.Posterior(town, 10), {"test": log}, reveals=[0.5]))
    assert 745 < loss["oracle", 0.5] < 10_000  # Beyond the least float.
    assert loss["oracle", 0.5] == pytest.approx(loss["posterior", 0.5], rel=0.01)


@pytest.mark.parametrize("moment", [smtom.LiveMoment(), smtom.UniformMoment()])
def test_so_has_a_network(detour, moment):
    town = detour[0].replace(desires=smtom.DirichletDesires(), moment=moment)
    run, log = smtom.load_run("pretrained", town), smtom.read_log(detour[1], town)
    posterior = smtom.Posterior(town, 200)
    loss = log_losses(smtom.score_run(run, {"test": log}, posterior=posterior, reveals=[0, 0.5]))
    assert 745 < loss[run.name, 0.5] == pytest.approx(loss["posterior", 0.5], rel=0.01)
    for method in (run.name, "posterior"):  # Before a step, the two places are alike.
        assert loss[method, 0] == pytest.approx(math.log(2), abs=0.01)
