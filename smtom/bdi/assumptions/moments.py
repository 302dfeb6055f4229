"""When an observer catches sight of a trip."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.assumptions.options import Options
from smtom.errors import SmtomError

_CHECKED_LENGTHS = np.r_[1:200, 200:20_001:200]


class Moment(Assumption):
    """How much of a trip is seen."""

    kinds: ClassVar[dict[str, Any]] = {}
    arguments = ("length",)
    takes_arguments = "probability"

    @abstractmethod
    def probability(self, seen: np.ndarray, length: np.ndarray) -> np.ndarray:
        """P(the first `seen` nodes are observed | the route has `length`), for 1 ≤ seen ≤ length.

        The arguments broadcast. Whatever a route's probabilities leave over is the chance that the
        trip ends unobserved.

        Args:
            seen: how many nodes the observer is shown.
            length: how many nodes the whole route has.
        """

    def log_probability(self, seen: np.ndarray, length: np.ndarray) -> np.ndarray:
        """The logarithm of `probability`. Override it too where that may underflow."""
        with np.errstate(divide="ignore"):
            return np.log(self.probability(seen, length))

    @cached_property
    def needs_length(self) -> bool:
        """Whether the chance of being seen depends on how much of the route remains."""
        if "length" in self.inputs:
            return True
        # The length cannot be withheld as a rule's start is, since it gives the result its shape.
        length = _CHECKED_LENGTHS[:, None]
        seen = np.minimum(_CHECKED_LENGTHS, length)
        if not np.allclose(self.probability(seen, length), self.probability(seen, seen), atol=0):
            raise SmtomError(
                f"{type(self).__name__}.probability varies with the length, so its class must "
                'list "length" in `reads`.'
            )
        return False

    def table(self, length: np.ndarray) -> np.ndarray:
        """[..., seen] P(seen | length [...]), from 0 (unobserved) to the greatest length."""
        lengths = np.arange(1, length.max() + 1)
        present = np.flatnonzero(np.bincount(length.ravel()))[:, None]
        chance = self.probability(np.minimum(lengths, present), present) * (lengths <= present)
        rest = 1 - chance.sum(axis=1, keepdims=True)
        rows = np.hstack([np.where(rest > 1e-9, rest, 0), chance])
        return rows[np.searchsorted(present[:, 0], length)]

    def seen(self, route: Tensor) -> Options:
        """P(how many nodes of a padded route [..., step] are observed)."""
        table = self.table((route >= 0).sum(-1).numpy())
        return Options(torch.arange(table.shape[-1]), torch.from_numpy(table))


class UniformMoment(Moment):
    """Every trip is seen once, at a uniformly random one of its nodes."""

    kind = "uniform"
    reads = ("length",)

    def probability(self, seen: np.ndarray, length: np.ndarray) -> np.ndarray:
        return np.ones_like(seen) / length


class LiveMoment(Moment):
    """The observer looks after some number of steps, and sees the walkers who have come so far.

    That number does not depend on the route, so it cancels from the posterior: there is no 1/T.
    Its distribution, a geometric one, matters only to which prefixes networks are trained on.
    """

    kind = "live"
    reads = ()

    mean_seen: float = Field(default=20.0, gt=1, description="The mean number of nodes seen.")

    def probability(self, seen: np.ndarray, length: np.ndarray) -> np.ndarray:
        return np.ones_like(length) * (1 - 1 / self.mean_seen) ** (seen - 1) / self.mean_seen

    def log_probability(self, seen: np.ndarray, length: np.ndarray) -> np.ndarray:
        if self.needs_length:  # A subclass has its own `probability`.
            return super().log_probability(seen, length)
        survived = (seen - 1) * np.log1p(-1 / self.mean_seen)
        return np.zeros_like(length) + survived - np.log(self.mean_seen)
