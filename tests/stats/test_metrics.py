import numpy as np
import pytest
from scipy.stats import entropy
from sklearn import metrics as reference

from smtom.stats.metrics import average_precision, f1, kl, log_loss, top_k, total_variation


@pytest.mark.parametrize("k", [1, 2, 5, 9])
def test_top_k_agrees_with_a_stable_sort(k):
    rng = np.random.default_rng(0)
    probabilities, truth = rng.integers(3, size=(4, 50, 6)) / 10, rng.integers(6, size=50)
    hits = top_k(probabilities, truth, k)
    for (reveal, trip), hit in np.ndenumerate(hits):
        row = probabilities[reveal, trip]
        assert hit == (truth[trip] in np.argsort(-row, kind="stable")[:k] and row[truth[trip]] > 0)


def test_log_loss_has_no_floor():
    losses = log_loss([[0.25, 0.75], [0, 1], [1e-300, 1]], [0, 0, 0])
    np.testing.assert_allclose(losses, [np.log(4), np.inf, 300 * np.log(10)])


@pytest.mark.parametrize("truth", [-1, 2])
def test_a_truth_that_is_no_place_is_refused(truth):
    with pytest.raises(ValueError, match="0 to 1"):
        log_loss([0.5, 0.5], truth)


def test_distances():
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), size=(2, 7))
    np.testing.assert_allclose(kl(p, q), entropy(p, q, axis=-1))
    np.testing.assert_allclose(total_variation(p, q), 1 - np.minimum(p, q).sum(axis=-1))
    assert kl([0, 1], [0, 1]) == 0
    assert kl([0.5, 0.5], [0, 1]) == np.inf


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_pooled_scores_agree_with_scikit_learn(decimals):
    rng = np.random.default_rng(decimals)
    score = rng.random((60, 5)).round(decimals)
    truth = rng.random(score.shape) < 0.1 + score / 2
    expected = reference.average_precision_score(truth.ravel(), score.ravel())
    assert average_precision(score, truth) == pytest.approx(expected)
    expected = reference.f1_score(truth.ravel(), score.ravel() > 0.4)
    assert f1(score > 0.4, truth) == pytest.approx(expected)


def test_undefined_scores_are_nan():
    assert np.isnan(average_precision([0.1, 0.2], [False, False]))
    assert np.isnan(average_precision([np.nan, 0.2], [False, True]))
    assert np.isnan(f1([False], [False]))
    assert f1([True], [False]) == 0
