"""Whether events happen as often as forecasts say.

Forecasts come in two kinds, told apart by the truth. Binary: probabilities [row] or [row, place],
with a boolean truth of the same shape. Categorical: probabilities [row, place] that sum to one,
with the index of the true place [row].

The tests take clusters to be independent, and assume nothing about rows within a cluster. Their
p-values are large-sample approximations, which need some tens of clusters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from scipy.stats import t as student

from smtom.stats.bootstrap import FEWEST_CLUSTERS, Estimate, mean_interval, resampled
from smtom.stats.clusters import cluster_index, cluster_sums

_EXTREME = 1e-3  # Forecasts beyond this weigh no more in a test, so that no few of them decide it.
_ENOUGH_SURPRISES = 10  # Expected, in whole clusters, before their spread is trusted.


class Reliability(NamedTuple):
    """A reliability curve. An empty bin has size zero and NaN elsewhere.

    Attributes:
        edges: [bin + 1] a bin holds its lower edge, and the last bin both.
        size: [bin] forecasts.
        forecast: [bin] their mean.
        observed: [bin] the share that came true.
        low: [bin] the lower bound of that share's 95% interval.
        high: [bin] its upper bound.
    """

    edges: np.ndarray
    size: np.ndarray
    forecast: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Calibration(NamedTuple):
    """A test's p-value over all its checks, the check that fared worst, and its z-score."""

    p_value: float
    check: str
    z: float


def reliability(
    probabilities: ArrayLike,
    truth: ArrayLike,
    clusters: ArrayLike | None = None,
    *,
    bins: int = 10,
    resamples: int = 2000,
    seed: int = 0,
) -> Reliability:
    """Bin all forecasts by probability. Intervals resample the clusters [row] in each bin."""
    forecast, happened, _ = _events(probabilities, truth)
    owner = np.broadcast_to(cluster_index(clusters, len(forecast))[:, None], forecast.shape)
    edges = np.arange(bins + 1) / bins
    slot = np.digitize(forecast, edges[1:-1])
    count = np.bincount(slot.ravel(), minlength=bins)
    curve = np.full((bins, 4), np.nan)
    for number in np.flatnonzero(count):
        inside = slot == number
        share = mean_interval(happened[inside], owner[inside], resamples=resamples, seed=seed)
        curve[number] = forecast[inside].mean(), *share
    return Reliability(edges, count, *curve.T)


def calibration_error_interval(
    probabilities: ArrayLike, happened: ArrayLike, clusters: ArrayLike | None, *, bins: int = 10
) -> Estimate:
    """The mean gap between forecasts [row] and the share that came true in their bin (the ECE).

    Its 95% interval is for what it would be with endless clusters [row].

    Chance alone makes the error positive, so a percentile interval would never hold zero. The lower
    bound instead takes off all that chance could add: the bins' absolute deviations, summed.
    """
    forecast = np.asarray(probabilities, float)
    inside = np.digitize(forecast, np.arange(1, bins) / bins)[:, None] == np.arange(bins)
    sums = cluster_sums(inside * (forecast - np.asarray(happened))[:, None], clusters)
    sizes = cluster_sums(np.ones(len(forecast)), clusters)
    gaps = sums.sum(axis=0) / sizes.sum()
    error = float(np.abs(gaps).sum())

    def deviations(drawn: np.ndarray) -> np.ndarray:
        return sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1, keepdims=True) - gaps

    shape = len(sizes), sums.size
    least = resampled(error, lambda drawn: error - np.abs(deviations(drawn)).sum(axis=1), *shape)
    most = resampled(error, lambda drawn: error - deviations(drawn) @ np.sign(gaps), *shape)
    # A few rows in a bin may all have come out alike, and then resampling shows no spread.
    spread = np.sqrt(forecast * (1 - forecast).clip(0) @ inside) / len(forecast)
    chance = np.quantile(np.abs(np.random.default_rng(0).normal(size=(2000, bins))) @ spread, 0.975)
    return Estimate(error, np.minimum(least.low, error - chance), most.high).within(0, 1)


def calibration_test(
    probabilities: ArrayLike,
    truth: ArrayLike,
    clusters: ArrayLike | None = None,
    *,
    rare: bool = True,
) -> Calibration:
    """Test binary or categorical forecasts, which may be dependent within clusters [row].

    For calibrated forecasts, outcome minus forecast averages zero under any weight that depends on
    the forecasts alone. The checks are such weights: "bias" (binary only; z > 0 if events are
    commoner than forecast), "sharpness" (z > 0 if forecasts are too wide, z < 0 if too narrow),
    "curvature", and "place j" for the bias of each column. An outcome that was given probability
    zero is "impossible", with p-value zero.

    Args:
        rare: allow for events that few clusters may have seen. It costs power with few clusters.
    """
    forecast, happened, categorical = _events(probabilities, truth)
    residual = happened - forecast
    impossible = happened & (forecast == 0)
    if not categorical:
        impossible |= ~happened & (forecast == 1)
    if impossible.any():
        return Calibration(0.0, "impossible", -np.inf)

    bounded = forecast.clip(_EXTREME, 1 - _EXTREME)
    spread = forecast * (1 - forecast)
    level = np.log(bounded) if categorical else logit(bounded)
    level = level - (level * spread).sum() / max(spread.sum(), 1e-300)
    weights = {"sharpness": level, "curvature": level**2}
    if not categorical:
        weights["bias"] = np.ones_like(level)

    def variance(weight: np.ndarray) -> np.ndarray:
        if not categorical:
            return (weight**2 * spread).sum(axis=1)
        centred = weight - (weight * forecast).sum(axis=1, keepdims=True)
        return (centred**2 * forecast).sum(axis=1)

    scores = np.column_stack([*((w * residual).sum(axis=1) for w in weights.values()), residual])
    variances = np.column_stack([*map(variance, weights.values()), spread])
    surprises = np.column_stack([*[spread.sum(axis=1)] * len(weights), spread])

    # A rare event may not have happened yet, and then the clusters' spread says nothing about it.
    # Where few surprises are expected, allow for the worst: that all of a cluster's rows agree.
    index = cluster_index(clusters, len(forecast))
    size = np.bincount(index)[index, None]
    if rare:
        variances *= np.where((surprises / size).sum(axis=0) < _ENOUGH_SURPRISES, size, 1)

    # Half of the false-alarm rate goes to the pooled checks, and half to the places.
    places = forecast.shape[1]
    names = [*weights, *(f"place {place}" for place in range(places))]
    factors = 2 * np.repeat([len(weights), places], [len(weights), places])
    return _zero_means(names, cluster_sums(scores, index), variances.sum(axis=0), factors)


def random_ranks(draws: ArrayLike, truth: ArrayLike, *, seed: int = 0) -> np.ndarray:
    """[...] where truth [...] falls among independent draws [..., draw], from 0 to 1.

    Ties are broken at random, and so is the position within a rank. The result is exactly uniform
    if the truth is distributed as the draws are, for discrete variables too.
    """
    draws, truth = np.asarray(draws), np.asarray(truth)[..., None]
    below, tied = (draws < truth).sum(axis=-1), (draws == truth).sum(axis=-1)
    jitter = np.random.default_rng(seed).random(below.shape)
    return (below + jitter * (tied + 1)) / (draws.shape[-1] + 1)


def uniformity_test(ranks: ArrayLike, clusters: ArrayLike | None = None) -> Calibration:
    """Test whether ranks [row, ...] are uniform on 0 to 1. A row's entries may be dependent too.

    The checks are the first four cosine waves: "shift" (z > 0 if ranks are too low), "spread"
    (z > 0 if they pile up at both ends), "skew" and "tails".
    """
    ranks = np.asarray(ranks, float)
    if not ranks.size or not ((ranks >= 0) & (ranks <= 1)).all():
        raise ValueError("Ranks must lie from 0 to 1, as those of random_ranks do.")
    names = ["shift", "spread", "skew", "tails"]
    waves = np.cos(np.pi * ranks.reshape(len(ranks), -1, 1) * np.arange(1, len(names) + 1))
    return _zero_means(names, cluster_sums(waves.sum(axis=1), clusters), ranks.size / 2, len(names))


def _zero_means(
    names: list[str], sums: np.ndarray, floor: np.ndarray | float, factors: np.ndarray | int
) -> Calibration:
    """t-tests of sums [cluster, check], with a floor on each total's variance, and Bonferroni."""
    count = len(sums)
    if count < FEWEST_CLUSTERS:
        return Calibration(np.nan, "too few agents", np.nan)
    variance = np.maximum(count * sums.var(axis=0, ddof=1), floor)
    z = sums.sum(axis=0) / np.sqrt(variance + 1e-12)
    p_values = 2 * student.sf(np.abs(z), count - 1) * factors
    worst = np.lexsort((-np.abs(z), p_values))[0]
    return Calibration(min(1.0, float(p_values[worst])), names[worst], float(z[worst]))


def _events(probabilities: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray, bool]:
    """Forecasts [row, place], which of them came true, and whether they are categorical."""
    forecast, truth = np.asarray(probabilities, float), np.asarray(truth)
    if not forecast.size or not ((forecast >= 0) & (forecast <= 1 + 1e-5)).all():
        raise ValueError("Give at least one forecast, and only probabilities from 0 to 1.")
    if truth.shape == forecast.shape and np.isin(truth, (0, 1)).all():
        rows = len(forecast)
        return forecast.reshape(rows, -1).clip(max=1), truth.reshape(rows, -1).astype(bool), False
    if forecast.ndim == 2 and truth.shape == forecast.shape[:1]:
        happened = truth[:, None] == np.arange(forecast.shape[1])
        total = forecast.sum(axis=1, keepdims=True)
        if happened.any(axis=1).all() and np.allclose(total, 1, atol=1e-3):
            return forecast / total, happened, True
    raise ValueError(
        "Give a boolean truth for each probability, or an index for each row that sums to one."
    )
