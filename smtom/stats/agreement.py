"""How well predictions agree with people's mean ratings, and how well they could."""

import numpy as np
from numpy.typing import ArrayLike

from smtom.stats.bootstrap import Estimate, resampled
from smtom.stats.clusters import cluster_sums

_SPLITS = 200


def moments(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[..., row, 6] what `correlation` needs the sums of, for x and y [..., row]."""
    x, y = np.broadcast_arrays(x - x.mean(), y - y.mean())
    return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y], -1)


def correlation(sums: np.ndarray) -> np.ndarray:
    """[...] Pearson's r from summed `moments` [..., 6]; NaN if either side is constant."""
    count, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        spreads = xx - x * x / count, yy - y * y / count
        varies = np.minimum(*spreads) > 1e-20 * count + 1e-14 * np.minimum(xx, yy)
        return np.where(varies, (xy - x * y / count) / np.sqrt(spreads[0] * spreads[1]), np.nan)


def correlation_interval(
    x: ArrayLike, y: ArrayLike, clusters: ArrayLike, seed: int = 0
) -> Estimate:
    """Pearson's r of x and y [row], with an interval from resampling whole clusters [row]."""
    sums = cluster_sums(moments(np.asarray(x, float), np.asarray(y, float)), clusters)
    value = float(correlation(sums.sum(0)))

    def statistic(drawn: np.ndarray) -> np.ndarray:
        return correlation(sums[drawn].sum(-2))

    return resampled(value, statistic, len(sums), sums.size, seed=seed).within(-1, 1)


def noise_ceiling(ratings: np.ndarray, seed: int = 0) -> float:
    """The r that the true means would have with the mean of ratings [rater, item], NaN if missing.

    The raters are halved at random, the halves' means are correlated, and Spearman and Brown's
    formula gives the reliability of the whole. The ceiling is the square root of that.
    """
    if len(ratings) < 2:
        return np.nan
    rng, given = np.random.default_rng(seed), ~np.isnan(ratings)
    found = []
    for _ in range(_SPLITS):
        halves = np.array_split(rng.permutation(len(ratings)), 2)
        counts = np.array([given[half].sum(0) for half in halves])
        if (both := counts.min(0) > 0).sum() > 2:
            x, y = (np.nanmean(ratings[half][:, both], 0) for half in halves)
            found.append(correlation(moments(x, y).sum(0)))
    if not found or np.isnan(found).all():
        return np.nan
    half = max(float(np.nanmean(found)), 0.0)
    return float(np.sqrt(2 * half / (1 + half)))
