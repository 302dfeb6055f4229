import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.calibration import calibration_curve

from smtom.stats.calibration import (
    calibration_error_interval,
    calibration_test,
    random_ranks,
    reliability,
    uniformity_test,
)

TRIPS = 8
REPEATS = 300
MOST_ALARMS = stats.binom.isf(1e-3, REPEATS, 0.05)


def posterior(rng, agents, places=5):
    """An exact posterior over each agent's one hidden place, after each of its noisy hints."""
    truth = rng.integers(places, size=agents)
    hints = 0.5 * np.eye(places)[truth, None] + rng.normal(size=(agents, TRIPS, places))
    probabilities = softmax(0.5 * hints.cumsum(axis=1), axis=-1).reshape(-1, places)
    return probabilities, truth.repeat(TRIPS), np.arange(agents).repeat(TRIPS)


def categorical(rng, agents, power=1.0, bias=0.0):
    probabilities, truth, clusters = posterior(rng, agents)
    return softmax(power * np.log(probabilities) + bias * np.eye(5)[0], axis=1), truth, clusters


def binary(rng, agents, power=1.0, bias=0.0):
    probabilities, truth, clusters = posterior(rng, agents, places=2)
    return expit(power * logit(probabilities[:, 0]) + bias), truth == 0, clusters


def rare(rng, agents):
    """Events that most samples never see, each repeated on all of an agent's trips."""
    chance = np.tile([0.0, 0.001, 0.01, 0.03, 0.99], (agents, 1))
    truth = rng.random(chance.shape) < chance
    return chance.repeat(25, axis=0), truth.repeat(25, axis=0), np.arange(agents).repeat(25)


@pytest.mark.parametrize("world", [binary, categorical, rare])
def test_false_alarms_are_rare_with_dependent_forecasts(world):
    rng = np.random.default_rng(0)
    tests = (calibration_test(*world(rng, 60)) for _ in range(REPEATS))
    assert sum(test.p_value < 0.05 for test in tests) <= MOST_ALARMS


def test_false_alarms_are_rare_with_ranks_that_repeat_within_agents():
    rng, agents = np.random.default_rng(0), np.arange(60).repeat(25)
    tests = (uniformity_test(rng.random(60)[agents], agents) for _ in range(REPEATS))
    assert sum(test.p_value < 0.05 for test in tests) <= MOST_ALARMS


def test_calibration_error_is_the_mean_gap_within_bins():
    given, happened = [0.9] * 4 + [0.25] * 4, [1, 1, 0, 0, 1, 0, 0, 0]
    assert calibration_error_interval(given, happened, None).value == pytest.approx(0.2)


def test_ignoring_the_clusters_raises_false_alarms():
    rng = np.random.default_rng(0)
    assert sum(calibration_test(*binary(rng, 60)[:2]).p_value < 0.05 for _ in range(100)) > 20


@pytest.mark.parametrize("world", [binary, categorical])
@pytest.mark.parametrize("fault", [{"bias": 0.7}, {"power": 0.5}, {"power": 2}, {"power": 12}])
def test_biased_wide_and_narrow_forecasts_are_flagged(world, fault):
    rng = np.random.default_rng(0)
    assert sum(calibration_test(*world(rng, 500, **fault)).p_value < 0.05 for _ in range(20)) >= 18


def test_the_result_names_the_fault():
    rng = np.random.default_rng(0)
    wide, narrow = (calibration_test(*binary(rng, 2000, power=power)) for power in (0.5, 2))
    assert wide.check == narrow.check == "sharpness"
    assert narrow.z < 0 < wide.z
    assert calibration_test(*categorical(rng, 2000, bias=0.7)).check == "place 0"
    assert calibration_test([[0, 1], [0.5, 0.5]], [0, 1])[:2] == (0, "impossible")
    assert calibration_test([0, 1] * 3, [False, True] * 3).p_value == 1
    assert np.isnan(calibration_test([0.5, 0.5], [False, True], ["a", "a"]).p_value)


@pytest.mark.parametrize(
    ("mean", "width", "check"), [(0.4, 1, "shift"), (0, 1.5, "spread"), (0, 0.6, "spread")]
)
def test_ranks_flag_biased_wide_and_narrow_draws(mean, width, check):
    rng = np.random.default_rng(0)
    ranks = random_ranks(rng.normal(mean, width, size=(500, 30)), rng.normal(size=500))
    found = uniformity_test(ranks)
    assert found.p_value < 1e-4
    assert found.check == check


def test_ranks_of_discrete_variables_are_uniform():
    draws = np.random.default_rng(1).random((5000, 4)) < 0.2
    assert stats.kstest(random_ranks(draws[:, 1:], draws[:, 0]), "uniform").pvalue > 1e-3


def test_reliability_agrees_with_scikit_learn():
    probabilities, truth, agents = binary(np.random.default_rng(0), 200)
    curve = reliability(probabilities, truth, agents, bins=5)
    expected = calibration_curve(truth, probabilities, n_bins=5)
    np.testing.assert_allclose((curve.observed, curve.forecast), expected)
    np.testing.assert_array_equal(curve.size, np.histogram(probabilities, curve.edges)[0])
    plain = reliability(probabilities, truth, bins=5)
    assert (curve.high - curve.low > plain.high - plain.low).all()


def test_reliability_of_categorical_forecasts_with_an_empty_bin():
    curve = reliability([[0, 1], [0.2, 0.8]], [1, 0], bins=3)
    np.testing.assert_array_equal(curve.size, [2, 0, 2])
    np.testing.assert_array_equal(curve.observed, [0.5, np.nan, 0.5])


@pytest.mark.parametrize(
    ("probabilities", "truth"),
    [([np.nan], [True]), ([[0.2, 0.2]], [0]), ([[0.5, 0.5]], [2]), ([0.5], [0.5]), ([], [])],
)
def test_what_is_no_forecast_is_refused(probabilities, truth):
    with pytest.raises(ValueError, match="Give"):
        calibration_test(probabilities, truth)


@pytest.mark.parametrize(("excess", "least_found"), [(0.0, 0.0), (0.15, 0.9)])
def test_the_calibration_errors_interval_holds_the_truth(excess, least_found):
    rng, agents, found = np.random.default_rng(0), np.arange(30).repeat(30), []
    for _ in range(60):
        given = rng.uniform(0.3, 0.9, len(agents))
        happened = rng.random(len(agents)) < given - excess + rng.uniform(-0.1, 0.1, 30)[agents]
        found.append(calibration_error_interval(given, happened, agents))
    _, low, high = np.transpose(found)
    assert np.mean((low <= excess) & (excess <= high)) > 0.9
    assert np.mean(low > 0) >= least_found
