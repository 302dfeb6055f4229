"""Scores of a goal whose chance is too small for a float."""

import pytest

import smtom


def test_the_oracle_and_the_posterior_have_a_finite_log_loss_on_a_long_detour():
    town = smtom.grid_world("A" + "." * 39 + "B", sight=None, metres=100)
    town = town.replace(planner=smtom.Stepwise(temperature=5), desires=smtom.EqualDesires())
    path = [(0, column) for column in [*range(1, 39), *range(39, -1, -1)]]
    mind = {"desire_vector": [0.5, 0.5], "belief_vector": [1, 1]}
    log = smtom.read_log([{"agent": "ann", "path": path, **mind}], town)
    scores = smtom.btom_bound(smtom.Posterior(town, 10), {"test": log}, reveals=[0.5])
    loss = scores.query("metric == 'log_loss'").set_index("method")["value"]
    assert 745 < loss["oracle"] < 10_000  # Beyond the least float.
    assert loss["oracle"] == pytest.approx(loss["posterior"], rel=0.01)
