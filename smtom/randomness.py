"""Random streams named by keys, so that a result depends on nothing but its own key."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_TORCH = threading.RLock()  # Torch's generator and Pyro's handler stack are shared by threads.


def stream(*key: str | int) -> np.random.Generator:
    """NumPy's generator for a key such as (seed, agent, trip)."""
    return np.random.default_rng(_number(key))


@contextmanager
def seeded(*key: str | int) -> Iterator[None]:
    """Run a block with torch's CPU generator set by a key, and put the generator back after."""
    with _TORCH, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_number(key))
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Fix torch's thread count for a block. Rounding, and so every later draw, depends on it."""
    with _TORCH:
        if (before := torch.get_num_threads()) == count:  # Setting it is slow.
            yield
            return
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count] indices drawn by weights [option], by systematic resampling."""
    steps = weights.cumsum()
    return np.searchsorted(steps, (np.arange(count) + 1 - rng.random()) / max(count, 1) * steps[-1])


def _number(key: tuple[str | int, ...]) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(map(str, key)).encode()).digest()[:7])
