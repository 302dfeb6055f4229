import pytest
from scipy.stats import beta

import smtom


def test_likes_have_the_conjugate_posteriors_mean_and_interval():
    world = smtom.grid_world("A.B\n.C.", sight=None)  # A flat Dirichlet, and nothing closed.
    to = {"A": (0, 0), "B": (0, 2)}
    log = smtom.read_log([{"agent": "a", "path": [(0, 1), to[g]]} for g in "BABBBBBA"], world)
    found = smtom.likes(smtom.Posterior(world, 4000), log)
    assert found[["place", "trips"]].values.tolist() == [["B", 6], ["A", 2], ["C", 0]]
    for row in found.itertuples():
        exact = beta(1 + row.trips, 2 + 8 - row.trips)
        expected = exact.mean(), *exact.interval(0.95)
        assert (row.desire, row.low, row.high) == pytest.approx(expected, abs=0.02)
