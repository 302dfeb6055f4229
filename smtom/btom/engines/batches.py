"""The Monte Carlo error within one chain, from how batches of its particles differ.

Resampling leaves relatives side by side, so a batch of neighbours holds most of what they share.
"""

from functools import cache

import torch
from torch import Tensor

_MOST, _FEWEST = 40, 10


@cache
def batch_count(particles: int) -> int:
    """How many equal batches some particles are split into."""
    return next((n for n in range(_MOST, _FEWEST - 1, -1) if particles % n == 0), particles)


def by_batch(values: Tensor) -> Tensor:
    """[..., batch] the sums of values [..., particle]."""
    return values.unflatten(-1, (batch_count(values.shape[-1]), -1)).sum(-1)


def weighted_by_batch(weight: Tensor, values: Tensor) -> Tensor:
    """[batch, entry] Σ weight [belief, particle] · values [1 or belief, 1 or particle, entry]."""
    if values.shape[1] == 1:
        return by_batch(weight).T @ values[:, 0].expand(len(weight), -1)
    if len(values) == 1:
        weight = weight.sum(0, keepdim=True)
    batches = batch_count(weight.shape[1]), -1
    products = weight.unflatten(1, batches)[:, :, None] @ values.unflatten(1, batches)
    return products.sum(0)[:, 0]


def standard_error(sums: Tensor, mass: Tensor) -> Tensor:
    """[..., entry] that of Σ sums [..., batch, entry], where batches weigh mass [..., batch]."""
    residual = sums - mass[..., None] * sums.sum(-2, keepdim=True)
    return torch.linalg.vector_norm(residual, dim=-2)


def unevenness(mass: Tensor) -> Tensor:
    """[...] about one over the effective number of particles, from normalised mass [..., batch]."""
    return (mass - mass.mean(-1, keepdim=True)).square().sum(-1)
