"""Proposals that draw some of a site's entries again, from its prior bent towards the particles.

They need no density that is smooth, so they also serve beliefs and traits with an atom.
"""

import math

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Bernoulli, Dirichlet, Gamma, Independent

from smtom.btom.engines.enumeration import log_density

_NEWTON_STEPS = 30


def shares(particles: int, entries: int) -> Tensor:
    """[particle] how much to redraw: from about one entry to all, evenly in the logarithm."""
    level = torch.rand(particles, dtype=torch.float64)
    return (2 * torch.exp(-level * math.log(2 * entries))).clamp(max=1)


def is_binary(prior: TorchDistribution) -> bool:
    """Whether a site is a vector of independent entries that are 0 or 1."""
    return isinstance(prior, Independent) and isinstance(prior.base_dist, Bernoulli)


def by_particle(chosen: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """The new values [particle, ...] for the chosen [particle], and the old for the rest."""
    return torch.where(chosen.reshape(-1, *[1] * (new.dim() - 1)), new, old)


def redraw(prior: TorchDistribution, value: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Redraw a share [particle] of equally weighted values [particle, ...].

    Returns the new values, and [particle] the log of prior ratio × reverse proposal ratio.
    """
    if is_binary(prior):
        return _binary(prior, value, share)
    if isinstance(prior, Dirichlet):
        return _dirichlet(prior, value, share)
    fresh = prior.expand([len(value)]).sample().to(value.dtype)
    separate = isinstance(prior, Independent) and not prior.base_dist.event_shape
    shape = value.shape if separate else (len(value), *[1] * (value.dim() - 1))
    return torch.where(_chosen(shape, share), fresh, value), torch.zeros_like(share)


def _binary(prior: TorchDistribution, value: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """Each entry is proposed as often as the particles have it, and never much too seldom."""
    least = 1 / (3 + value[0].numel())
    rate = value.double().mean(0).clamp(least, 1 - least)
    offered = torch.where(_chosen(value.shape, share), torch.rand(value.shape) < rate, value > 0)
    offered = offered.to(value.dtype)
    back = ((value - offered) * rate.logit()).flatten(1).sum(1)
    return offered, log_density(prior, offered) - log_density(prior, value) + back


def _dirichlet(prior: Dirichlet, value: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """A Gibbs step on the gamma variates behind a Dirichlet with pseudo-counts added."""
    alpha, logs = prior.concentration.double().expand(value.shape), value.double().log()
    # As in `Proposal`, each half of the particles is moved by a fit to the other.
    halves = logs.chunk(2)
    fits = [_counts(*half, alpha.amin(0)) for half in zip(alpha.chunk(2), halves, strict=True)]
    counts = torch.cat([fit.expand_as(own) for fit, own in zip(fits[::-1], halves, strict=True)])
    total = Gamma((alpha + counts).sum(1, keepdim=True), 1.0).sample()
    fresh = Gamma(alpha + counts, 1.0).sample()
    gammas = torch.where(_chosen(value.shape, share), fresh, total * value)
    offered = (gammas / gammas.sum(1, keepdim=True)).to(value.dtype)
    offered = offered.clamp(min=torch.finfo(value.dtype).tiny)
    return offered, ((logs - offered.double().log()) * counts).sum(1)


def _counts(alpha: Tensor, logs: Tensor, least: Tensor) -> Tensor:
    """[entry] what, added to concentrations [particle, entry], gives these mean logarithms.

    It is Newton's method as in Minka (2000), in steps that keep each concentration positive.
    """
    # There is a row for each character. Torch's `unique` along an axis takes longer than the fit.
    key = alpha.log() @ torch.arange(1, alpha.shape[1] + 1).double().sqrt()
    _, first, many = np.unique(key.numpy(), return_index=True, return_counts=True)
    alphas, weight = alpha[first], torch.from_numpy(many / len(alpha))
    wanted, counts = logs.mean(0), torch.zeros_like(least)
    for _ in range(_NEWTON_STEPS):
        own, total = alphas + counts, (alphas + counts).sum(1)
        gap = wanted - weight @ own.digamma() + weight @ total.digamma()
        slope, shared = weight @ own.polygamma(1), weight @ total.polygamma(1)
        common = (gap / slope).sum() / (1 / shared - (1 / slope).sum()).clamp(min=1e-9)
        step = (gap + common) / slope
        counts = counts + step.clamp(-(least + counts) / 2, 3 * (least + counts) + 1)
        counts = counts.maximum(-least / 2)
        if (step.abs() < 0.05 * (least + counts)).all():
            break
    return counts


def _chosen(shape: tuple[int, ...], share: Tensor) -> Tensor:
    return torch.rand(shape, dtype=torch.float64) < share.reshape(-1, *[1] * (len(shape) - 1))
