import itertools

import numpy as np
import pytest
from scipy import stats

from smtom.stats.significance import (
    cluster_means,
    holm,
    mcnemar,
    shuffle_test,
    sign_flip,
    sign_test,
    slope,
)


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_sign_flip_agrees_with_enumeration_despite_ties(alternative):
    values = np.array([0.1, 0.2, -0.3, 0.1, 0.3, 0.0, 0.2, -0.1])
    exact = stats.permutation_test(
        ((10 * values).round(),), np.sum, permutation_type="samples", alternative=alternative
    )
    found = sign_flip(values, alternative=alternative, resamples=40_000)
    assert found == pytest.approx((values.mean(), exact.pvalue), abs=0.01)


def test_sign_flip_negates_whole_clusters():
    values, agents = np.ones(60), np.repeat(["a", "b", "c"], [10, 20, 30])
    found = sign_flip(values, clusters=agents, alternative="greater")
    assert found.p_value == pytest.approx(1 / 8, abs=0.015)
    assert sign_flip(values, resamples=100).p_value == 1 / 101
    assert sign_flip(values, resamples=100, add_one=False).p_value == 1 / 100


def test_sign_test_and_its_zeros():
    values = np.array([1, 2, 3, 4, 0, 0])
    assert sign_test(values) == pytest.approx((4, 2 / 16))
    assert sign_test(values, alternative="greater") == pytest.approx((4, 1 / 16))
    assert sign_test(values, alternative="greater", zeros="fail") == pytest.approx((4, 22 / 64))
    assert sign_test(-values, alternative="less", zeros="fail") == pytest.approx((4, 22 / 64))
    with pytest.raises(ValueError, match="one-sided"):
        sign_test(values, zeros="fail")


@pytest.mark.parametrize("test", [sign_flip, sign_test])
def test_no_evidence_is_never_significant(test):
    assert test([0, 0, 0]).p_value == 1
    assert np.isnan(test([]).p_value)
    assert np.isnan(test([1] * 20 + [np.nan]).p_value)
    with pytest.raises(ValueError, match="alternative"):
        test([1, 2], alternative="more")


@pytest.mark.parametrize(("u", "v"), [(0, 0), (3, 3), (12, 2), (1, 9)])
def test_mcnemar_is_twice_the_binomial_tail(u, v):
    first, second = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [u, v, 7, 5], axis=1)
    expected = min(1, 2 * stats.binom.sf(max(u, v) - 1, u + v, 0.5))
    assert mcnemar(first, second) == pytest.approx((u, v, expected))


def test_holm_is_closed_testing_with_bonferroni():
    p = np.random.default_rng(0).random(6) ** 3
    subsets = [list(s) for n in range(1, 7) for s in itertools.combinations(range(6), n)]
    expected = [min(1, max(len(s) * p[s].min() for s in subsets if i in s)) for i in range(6)]
    np.testing.assert_allclose(holm(p.reshape(2, 3)), np.reshape(expected, (2, 3)))
    np.testing.assert_allclose(holm([np.nan, 0.011, 0.01]), [np.nan, 0.03, 0.03])


def test_cluster_means_come_in_the_order_of_their_labels():
    np.testing.assert_allclose(cluster_means([1, 5, 2], ["z", "a", "z"]), [5, 1.5])


def test_shuffling_within_agents_ignores_differences_between_them():
    agents = np.tile(np.arange(5), 8)
    x = agents + np.random.default_rng(0).random(40)
    assert shuffle_test(lambda v: v @ agents, x, resamples=200).p_value == 1 / 201
    assert shuffle_test(lambda v: v @ agents, x, within=agents, resamples=200).p_value == 1
    assert shuffle_test(lambda v: v @ x, x, within=agents, resamples=200).p_value == 1 / 201
    assert shuffle_test(lambda v: v @ x, x, alternative="less", resamples=200).p_value == 1


def test_slope_takes_out_the_controls():
    rng = np.random.default_rng(0)
    agents, places = rng.integers(4, size=(2, 50))
    x = agents + rng.random(50)
    y = 2 * x - 5 * agents**2 + np.sin(places)
    assert slope(y, x) == pytest.approx(stats.linregress(x, y).slope)
    assert slope(y, x, controls=[agents, places]) == pytest.approx(2)
    assert np.isnan(slope(y, agents, controls=[agents]))
