import numpy as np
import pytest
from scipy import stats

from smtom.stats.bootstrap import average_precision_interval, f1_interval, mean_interval
from smtom.stats.metrics import average_precision, f1


def test_the_plain_interval_agrees_with_scipy():
    values = np.random.default_rng(0).exponential(size=100)
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=1).confidence_interval
    assert mean_interval(values, resamples=9999, expanded=False)[1:] == pytest.approx(
        expected, abs=0.015
    )


def test_clustered_intervals_cover_and_plain_ones_do_not():
    rng = np.random.default_rng(0)
    agents = np.repeat(np.arange(40), rng.integers(5, 15, size=40))
    covered = []
    for _ in range(200):
        values = rng.normal(size=40)[agents] + rng.normal(size=len(agents)) / 2
        intervals = [mean_interval(values, labels, resamples=300) for labels in (agents, None)]
        covered.append([low < 0 < high for _, low, high in intervals])
    clustered, plain = np.mean(covered, axis=0)
    assert 0.88 < clustered < 0.99
    assert plain < 0.7


@pytest.mark.parametrize(("agents", "least"), [(5, 0.935), (15, 0.93)])
def test_intervals_cover_with_few_agents(agents, least):
    samples = np.random.default_rng(0).normal(size=(1000, agents))
    intervals = [mean_interval(values, resamples=1000) for values in samples]
    assert least < np.mean([low < 0 < high for _, low, high in intervals]) < 0.97


@pytest.mark.parametrize(
    ("interval", "metric", "decimals"),
    [
        (f1_interval, f1, 0),
        (average_precision_interval, average_precision, 1),
        (average_precision_interval, average_precision, 8),
    ],
)
def test_intervals_equal_rescoring_each_resample(interval, metric, decimals):
    rng = np.random.default_rng(1)
    agents = np.repeat(np.arange(12), rng.integers(1, 9, size=12))
    score = rng.random((len(agents), 4)).round(decimals)
    truth = rng.random(score.shape) < 0.1 + score / 2
    scores = []
    for drawn in np.random.default_rng(3).integers(12, size=(199, 12)):
        rows = np.concatenate([np.flatnonzero(agents == agent) for agent in drawn])
        scores.append(metric(score[rows], truth[rows]))
    # With 12 clusters, each tail is 1.08%, and holds two of the resamples.
    expected = metric(score, truth), *np.sort(scores)[[2, -3]]
    assert interval(score, truth, agents, resamples=199, seed=3) == pytest.approx(expected)


def test_labels_can_be_anything():
    values = np.random.default_rng(0).normal(size=40)
    expected = mean_interval(values, [0, 1, 2, 3, 4] * 8)
    assert mean_interval(values, [1, "1", "z", None, "zzzzz"] * 8) == expected
    assert mean_interval(values, [(0, "a"), (0, "b"), (5, "a"), (5, "b"), (6, "a")] * 8) == expected
    with pytest.raises(ValueError, match="40 rows"):
        mean_interval(values, [0, 1])


def test_degenerate_data():
    np.testing.assert_equal(tuple(mean_interval([1, 3] * 4, [*"abcd"] * 2)), (2, np.nan, np.nan))
    assert mean_interval([1, 1, 1, 1, 0]).high == 1
    assert np.isnan(mean_interval([])).all()
    assert np.isnan(mean_interval([1, np.nan, 2])).all()
    assert mean_interval([1, 1, 1, 1, np.inf]) == (np.inf, 1, np.inf)
    nothing = np.zeros((4, 2), bool)
    assert np.isnan(f1_interval(nothing, nothing, range(4))).all()
    assert np.isnan(average_precision_interval(nothing, nothing, range(4))).all()
    once = np.eye(5, 1, dtype=bool)
    assert average_precision_interval(once, once, range(5)) == (1, 1, 1)
