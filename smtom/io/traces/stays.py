"""Cutting a trace into trips, wherever its agent stays or its recording stops."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from smtom.io.traces.cleaning import extent, recordings

STAY_METRES = 100.0
STAY_MINUTES = 10.0
_BLOCK = 512  # Fixes that are searched together for the end of a stay.


def cut_trips(
    seconds: np.ndarray,
    metres: np.ndarray,
    *,
    stay_metres: float = STAY_METRES,
    stay_minutes: float = STAY_MINUTES,
) -> Iterator[slice]:
    """The stretches of fixes between stays, from their rising times [fix] and positions [fix, 2].

    A stay is `stay_minutes` spent within `stay_metres` of one fix (Li et al., 2008), or as long
    without any fix. A stretch that keeps within half that radius is standing still, and no trip.
    """
    for first, end in pairwise(recordings(seconds, 60 * stay_minutes)):
        if end - first < 2:
            continue
        smooth = median_filter(metres[first:end], size=(3, 1), mode="nearest")  # Against jitter.
        stays = _stays(seconds[first:end], smooth, stay_metres, 60 * stay_minutes)
        bounds = [0, *(fix for stay in stays for fix in stay), end - first - 1]
        for left, arrived in zip(bounds[::2], bounds[1::2], strict=True):
            if extent(smooth[left : arrived + 1]) > stay_metres / 2:
                yield slice(first + left, first + arrived + 1)


def _stays(
    seconds: np.ndarray, metres: np.ndarray, radius: float, duration: float
) -> Iterator[tuple[int, int]]:
    """The fixes at which each stay's middle is reached and left."""
    until = seconds.searchsorted(seconds + duration)  # [fix] the first that is so much later.
    anchors = np.flatnonzero(until < len(seconds))
    for part in (1, 0.5, 0.25, 0.75):  # Most anchors fail these quick tests.
        later = anchors + (part * (until[anchors] - anchors)).astype(int)
        anchors = anchors[_away(metres[later], metres[anchors]) <= radius]
    number = 0
    while number < len(anchors):
        anchor = int(anchors[number])
        early = metres[anchor : until[anchor] + 1]
        if _away(early, early[0]).max() > radius:
            number += 1
            continue
        end = _leaves(metres, until[anchor] + 1, np.median(early, axis=0), radius)
        late = max(anchor, int(seconds.searchsorted(seconds[end - 1] - duration)) - 1)
        # The radius also holds the end of one trip and the beginning of the next.
        arrived = anchor + _in_middle(early, radius)[0]
        yield arrived, max(arrived, late + _in_middle(metres[late:end], radius)[-1])
        number = int(anchors.searchsorted(end))


def _leaves(metres: np.ndarray, first: int, middle: np.ndarray, radius: float) -> int:
    """The first fix from `first` on that lies outside a circle, or else the number of fixes."""
    for block in range(first, len(metres), _BLOCK):
        if (outside := _away(metres[block : block + _BLOCK], middle) > radius).any():
            return block + int(outside.argmax())
    return len(metres)


def _in_middle(metres: np.ndarray, radius: float) -> list[int]:
    """Those of a stay's fixes [fix, 2] that lie near their median."""
    away = _away(metres, np.median(metres, axis=0))
    return np.flatnonzero(away <= max(radius / 4, away.min())).tolist()


def _away(metres: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.hypot(*(metres - other).T)
