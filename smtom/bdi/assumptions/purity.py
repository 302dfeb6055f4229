"""A guard against randomness inside an assumption, which no observer could account for."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch

from smtom.bdi.handlers import Site, SiteHandler
from smtom.errors import UnsupportedError
from smtom.randomness import seeded


class _Drew(Exception):
    """A call reached `pyro.sample`."""


class _NoSampling(SiteHandler):
    def before_sample(self, site: Site) -> None:
        raise _Drew


def require_pure(name: str, *calls: Callable[[], Any]) -> None:
    """Refuse calls that use a random generator, or whose results differ."""
    try:
        with seeded("purity"), _NoSampling(), _python_draws() as draws:
            before = _generators()
            first, *others = [call() for call in calls]
            untouched = not draws and before == _generators()
        pure = untouched and all(_same(first, other) for other in others)
    except _Drew:
        pure = False
    if not pure:
        raise UnsupportedError(
            f"{name} draws random numbers or changes between calls, which the posterior cannot "
            "see. Return probabilities instead, and declare what varies between agents as a trait."
        )


@contextmanager
def _python_draws() -> Iterator[list[object]]:
    """The calls that this thread makes to the generator behind the `random` module.

    That generator's state would not tell, since other threads move it: a Dask worker does so with
    every heartbeat. A profiler that is already running is left in place, and no calls are listed.
    """
    draws: list[object] = []
    generator = random.random.__self__  # type: ignore[attr-defined]

    def note(frame: FrameType, event: str, called: object) -> None:
        if event == "c_call" and getattr(called, "__self__", None) is generator:
            draws.append(called)

    if sys.getprofile() is not None:
        yield draws
        return
    sys.setprofile(note)
    try:
        yield draws
    finally:
        sys.setprofile(None)


def _generators() -> tuple[Any, ...]:
    _, key, *position = np.random.get_state()
    return torch.get_rng_state().numpy().tobytes(), bytes(key), position  # type: ignore[arg-type]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, torch.Tensor):
        first, second = first.detach().cpu().numpy(), second.detach().cpu().numpy()
    if not isinstance(first, np.ndarray | float):
        return True
    return np.array_equal(first, second, equal_nan=True)
