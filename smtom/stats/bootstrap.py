"""95% percentile intervals that resample whole clusters, such as agents.

Plain percentile intervals are too narrow with few clusters. These are expanded: with n clusters,
each tail is Φ(−√(n / (n − 1)) · t) in place of 2.5%, where t is Student's 97.5% quantile on n − 1
degrees of freedom. For a normal mean, that is as wide as the t interval. No resample goes beyond
the clusters themselves, though, so with under ten clusters an interval is widened to hold the
jackknife's t interval too.

Bounds are NaN with fewer than `FEWEST_CLUSTERS`. Resamples on which a statistic is undefined are
left out.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtrit

from smtom.stats.clusters import cluster_index, cluster_sums
from smtom.stats.metrics import average_precision

FEWEST_CLUSTERS = 5  # For an interval, a standard error or a test that rests on their spread.
_ENOUGH_TO_RESAMPLE = 10
_BATCH_ENTRIES = 1_000_000


class Estimate(NamedTuple):
    """A statistic of the data, with the bounds of its 95% interval."""

    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> "Estimate":
        """The estimate with its bounds kept to the values that the statistic can take."""
        return Estimate(self.value, *np.clip([self.low, self.high], least, most).tolist())


def mean_interval(
    values: ArrayLike,
    clusters: ArrayLike | None = None,
    *,
    resamples: int = 2000,
    seed: int = 0,
    expanded: bool = True,
) -> Estimate:
    """The pooled mean of values [row]. Without clusters [row], single rows are resampled."""
    values = np.asarray(values, float)
    if values.ndim != 1:
        raise ValueError(f"Give one value a row, not an array of shape {values.shape}.")
    return ratio_interval(
        values, np.ones(len(values)), clusters, resamples=resamples, seed=seed, expanded=expanded
    )


def ratio_interval(
    numerator: ArrayLike,
    denominator: ArrayLike,
    clusters: ArrayLike | None = None,
    *,
    resamples: int = 2000,
    seed: int = 0,
    expanded: bool = True,
) -> Estimate:
    """The sum of numerator [row] over the sum of denominator [row]."""
    above, below = cluster_sums(np.column_stack([numerator, denominator]), clusters).T.copy()

    def ratio(drawn: np.ndarray) -> np.ndarray:
        return above[drawn].sum(axis=-1) / below[drawn].sum(axis=-1)

    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(above.sum() / below.sum())
        found = resampled(value, ratio, len(above), len(above), resamples, seed, expanded)
    # What is a share, or is never negative, in every cluster is taken to be so in all.
    is_positive, is_share = (above >= 0).all(), (np.abs(above) <= below).all()
    return found.within(0 if is_positive else -np.inf, 1 if is_share else np.inf)


def f1_interval(
    predicted: ArrayLike,
    truth: ArrayLike,
    clusters: ArrayLike | None,
    *,
    resamples: int = 2000,
    seed: int = 0,
) -> Estimate:
    """F1 of predicted [row, place] against truth [row, place], with clusters [row]."""
    predicted, truth = np.broadcast_arrays(np.asarray(predicted, bool), np.asarray(truth, bool))
    places = tuple(range(1, truth.ndim))
    hits = (predicted & truth).sum(axis=places)
    positives = predicted.sum(axis=places) + truth.sum(axis=places)
    return ratio_interval(2 * hits, positives, clusters, resamples=resamples, seed=seed)


def average_precision_interval(
    score: ArrayLike,
    truth: ArrayLike,
    clusters: ArrayLike | None,
    *,
    resamples: int = 1000,
    seed: int = 0,
) -> Estimate:
    """Average precision of score [row, place] for truth [row, place], with clusters [row]."""
    score, truth = np.broadcast_arrays(np.asarray(score, float), np.asarray(truth, bool))
    index = cluster_index(clusters, len(truth))
    value = average_precision(score, truth)
    if np.isnan(value):
        return Estimate(value, np.nan, np.nan)

    # Recall moves only at the scores of true entries. Count, once, what each cluster adds at each
    # of those thresholds; a resample is then a weighted sum of the counts, with nothing to sort.
    thresholds = np.unique(-score[truth])
    step = np.searchsorted(thresholds, -score.ravel())
    owner = np.repeat(index, truth[0].size)
    count = int(index.max()) + 1

    def tally(kept: np.ndarray) -> csr_array:
        ones = np.ones(kept.sum(), np.float32)
        return csr_array((ones, (step[kept], owner[kept])), shape=(len(thresholds), count))

    true, flagged = tally(truth.ravel()), tally(step < len(thresholds))

    def precision(drawn: np.ndarray) -> np.ndarray:
        weights = np.stack([np.bincount(row, minlength=count) for row in drawn], axis=1)
        gained = (true @ weights.astype(np.float32)).astype(float)  # [threshold, resample]
        called = (flagged @ weights.astype(np.float32)).astype(float).cumsum(axis=0)
        found = gained.cumsum(axis=0)
        return np.einsum("tr,tr->r", gained, found / np.maximum(called, 1)) / found[-1]

    with np.errstate(invalid="ignore"):
        entries = max(count, len(thresholds))
        return resampled(value, precision, count, entries, resamples, seed).within(0, 1)


def few_agents_note(counts: Mapping[str, int]) -> str:
    """The words for those of some named logs that have too few agents for an interval, if any."""
    few = [f"{name} has {count}" for name, count in counts.items() if count < FEWEST_CLUSTERS]
    if not few:
        return ""
    return f"There is no interval over fewer than {FEWEST_CLUSTERS} agents ({', '.join(few)})."


def resampled(
    value: float,
    statistic: Callable[[np.ndarray], np.ndarray],
    clusters: int,
    entries: int,
    resamples: int = 2000,
    seed: int = 0,
    expanded: bool = True,
) -> Estimate:
    """Bound a statistic of drawn clusters [resample, cluster] that holds `entries` a resample."""
    if clusters < FEWEST_CLUSTERS or np.isnan(value):
        return Estimate(value, np.nan, np.nan)
    rng = np.random.default_rng(seed)
    batch = max(1, _BATCH_ENTRIES // entries)
    sizes = [min(batch, resamples - done) for done in range(0, resamples, batch)]
    draws = np.concatenate([statistic(rng.integers(clusters, size=(n, clusters))) for n in sizes])
    t = stdtrit(clusters - 1, 0.975)
    tail = ndtr(-np.sqrt(clusters / (clusters - 1)) * t) if expanded else 0.025
    # Order statistics, since interpolating between infinite draws gives NaN.
    low, high = np.nanquantile(draws, [tail, 1 - tail], method="inverted_cdf")
    if expanded and clusters < _ENOUGH_TO_RESAMPLE:
        all_but_one = np.array([np.delete(np.arange(clusters), n) for n in range(clusters)])
        margin = t * np.sqrt(clusters - 1) * statistic(all_but_one).std()
        low, high = np.fmin(low, value - margin), np.fmax(high, value + margin)
    return Estimate(value, float(low), float(high))
