"""A distribution over a short list of beliefs, nodes or other values."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from smtom.bdi.logspace import safe_log


class Options(TorchDistribution):
    """One of several values. The posterior sums over whatever is given this way.

    Args:
        values: [..., option, *event]; the options' own numbers if left out. A list of plain
            numbers, as in Options([0.5, 1, 2]), is of single values.
        weights: [..., option] proportional to the probabilities; equal if left out.
        logits: their logarithms, in place of `weights`.
        event_dim: how many axes one value has. By default floats are vectors, such as beliefs
            [thing], and integers are single nodes.
        shape: batch axes to broadcast to, beyond those of `values` and `weights`. Pyro sets it.
    """

    arg_constraints: ClassVar[dict[str, object]] = {}

    def __init__(
        self,
        values: Tensor | Sequence[float] | np.ndarray | None = None,
        weights: Tensor | Sequence[float] | None = None,
        *,
        logits: Tensor | None = None,
        event_dim: int | None = None,
        shape: tuple[int, ...] = (),
    ) -> None:
        if logits is not None:
            weights = logits.softmax(-1)
        if values is None:
            values = torch.arange(torch.as_tensor(weights).shape[-1])
        if not isinstance(values, Tensor):
            values = torch.tensor(np.array(values, float))
            event_dim = values.dim() - 1 if event_dim is None else event_dim
        if event_dim is None:
            event_dim = 1 if values.is_floating_point() else 0
        rank = values.dim() - event_dim
        listed, event = values.shape[:rank], values.shape[rank:]
        weights = torch.ones(listed[-1]) if weights is None else weights
        weights = torch.as_tensor(weights, dtype=torch.float64)
        self.values = values
        self.probs = weights / weights.sum(-1, keepdim=True)
        # Torch's own `broadcast_shapes` imports SymPy, which takes a second.
        batch = torch.Size(np.broadcast_shapes(shape, listed[:-1], weights.shape[:-1]))
        super().__init__(batch, event, validate_args=False)

    @property
    def support(self) -> object:
        return constraints.independent(constraints.nonnegative_integer, self.event_dim)

    @property
    def has_enumerate_support(self) -> bool:
        return self.values.dim() == 1 + self.event_dim

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = self.values.reshape(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(-1, *self.shape()) if expand else values

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "Options":
        return Options(self.values, self.probs, event_dim=self.event_dim, shape=batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        option = pick(self.probs, shape)
        if self.has_enumerate_support:
            return self.values[option]
        values = self.values.expand(*shape, self.probs.shape[-1], *self.event_shape)
        option = option.reshape(*shape, *[1] * (1 + self.event_dim))
        return values.take_along_dim(option, len(shape)).squeeze(len(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        same = value.unsqueeze(-1 - self.event_dim) == self.values
        for _ in range(self.event_dim):
            same = same.all(-1)
        total = (same * self.probs).sum(-1)
        return safe_log(total).expand(np.broadcast_shapes(total.shape, self.batch_shape))


def as_options(given: Tensor | Options, event_dim: int) -> Options:
    """An assumption's answer as a distribution, even where it gave one certain value."""
    if isinstance(given, Options):
        return given
    return Options(given.unsqueeze(-1 - event_dim), event_dim=event_dim)


def pick(probs: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[*shape] indices drawn from probs [..., option], never one of probability zero."""
    steps = probs.cumsum(-1)
    level = (1 - torch.rand(*shape, 1, dtype=torch.float64)) * steps[..., -1:]
    if steps.dim() > 1:
        steps = steps.expand(*shape, -1).contiguous()
    return torch.searchsorted(steps, level)[..., 0]
