"""Scores of forecasts against the truth, and distances between distributions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

# A calibrated P(closed) above this counts as "closed". It is where a loss that weights closed
# places five times, as the paper's does, puts its output at one half.
CLOSED_THRESHOLD = 1 / 6


def top_k(probabilities: ArrayLike, truth: ArrayLike, k: int) -> np.ndarray:
    """[...] whether truth [...] is among the k likeliest of probabilities [..., place].

    Ties go to the lower index. A truth of probability zero is never a hit.
    """
    probabilities, truth = np.asarray(probabilities), np.asarray(truth)
    own = _probability_of(probabilities, truth)[..., None]
    earlier = np.arange(probabilities.shape[-1]) < truth[..., None]
    ahead = (probabilities > own) | ((probabilities == own) & earlier)
    return (ahead.sum(axis=-1) < k) & (own[..., 0] > 0)


def log_of(probabilities: ArrayLike) -> np.ndarray:
    """Logarithms, with −inf at zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


def log_loss(probabilities: ArrayLike, truth: ArrayLike, *, logs: bool = False) -> np.ndarray:
    """[...] −log probabilities[..., truth] in nats; infinite for a truth that was ruled out.

    With `logs`, the probabilities are given as their logarithms.
    """
    own = _probability_of(np.asarray(probabilities), np.asarray(truth))
    return 0.0 - (own if logs else log_of(own))


def kl(p: ArrayLike, q: ArrayLike, *, logs: bool = False) -> np.ndarray:
    """[...] KL(p ‖ q) in nats, over the last axis; infinite where q rules out what p allows.

    With `logs`, q is given as its logarithms.
    """
    p, q = np.asarray(p, float), np.asarray(q, float)
    terms = rel_entr(p, 1) - p * np.where(p > 0, q, 0) if logs else rel_entr(p, q)
    return terms.sum(axis=-1).clip(min=0)


def total_variation(p: ArrayLike, q: ArrayLike) -> np.ndarray:
    """[...] the largest difference in the probability of an event, over the last axis."""
    return np.abs(np.asarray(p, float) - np.asarray(q, float)).sum(axis=-1) / 2


def f1(predicted: ArrayLike, truth: ArrayLike) -> float:
    """F1 of boolean arrays, pooled over all entries; NaN if neither has a positive."""
    predicted, truth = np.broadcast_arrays(np.asarray(predicted, bool), np.asarray(truth, bool))
    positives = predicted.sum() + truth.sum()
    return float(2 * (predicted & truth).sum() / positives) if positives else np.nan


def average_precision(score: ArrayLike, truth: ArrayLike) -> float:
    """Area under the precision-recall steps, pooled over all entries.

    Tied scores share one threshold. NaN if nothing is true, or if a score is NaN.
    """
    score, truth = np.broadcast_arrays(np.asarray(score, float), np.asarray(truth, bool))
    if not truth.any() or np.isnan(score).any():
        return np.nan
    ranked, hits = np.sort(-score, axis=None), np.sort(-score[truth])
    precision = np.searchsorted(hits, hits, "right") / np.searchsorted(ranked, hits, "right")
    return float(precision.mean())


def _probability_of(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    places = probabilities.shape[-1]
    if ((truth < 0) | (truth >= places)).any():  # NumPy would read padding of -1 as the last place.
        raise ValueError(f"Every truth must be an index from 0 to {places - 1}.")
    shape = np.broadcast_shapes(probabilities.shape[:-1], truth.shape)
    index = np.broadcast_to(truth, shape)[..., None]
    rows = np.broadcast_to(probabilities, (*shape, places))
    return np.take_along_axis(rows, index, axis=-1)[..., 0].astype(float)
