"""A Pyro handler that scores part of the program for many particles, summing over finite sites."""

import math
from collections.abc import Mapping
from itertools import product

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import Bernoulli, Categorical, Independent

from smtom.bdi.assumptions.options import Options
from smtom.bdi.handlers import Site, SiteHandler, is_deterministic
from smtom.bdi.logspace import safe_log
from smtom.bdi.walks.route import Goal, entry

MOST_VECTORS = 64  # Of independent finite entries, that are listed rather than drawn.


class Enumeration(SiteHandler):
    """Runs a block with particles on the last batch axis, and a new axis for each finite site.

    A site that is neither observed, given nor finite is drawn for each particle.

    Args:
        rank: how many batch axes are in use already.
        listing: whether to list finite sites, as long as they have at `most` so many combinations.
        scoring: whether to compute `log_prior`.

    Attributes:
        log_weight: the log density of the observed and the listed sites.
        log_prior: that of the given and the drawn ones.
        listed: the values of each finite site, along its own axis.
        drawn: the values [particle, ...] of the sites that were drawn here.
        priors: the distribution of each latent site.
    """

    def __init__(
        self,
        particles: int,
        *,
        rank: int,
        given: Mapping[str, Tensor] | None = None,
        listing: bool = True,
        scoring: bool = True,
        most: float = math.inf,
    ) -> None:
        super().__init__()
        self._particles, self._rank, self._listing = particles, rank, listing
        self._given, self._scoring, self._room = given or {}, scoring, most
        self.log_weight = self.log_prior = torch.zeros((), dtype=torch.float64)
        self.listed: dict[str, Tensor] = {}
        self.drawn: dict[str, Tensor] = {}
        self.priors: dict[str, TorchDistribution] = {}

    def before_sample(self, site: Site) -> None:
        name, prior = site["name"], site["fn"]
        site["stop"] = True  # The caller's own handlers see nothing.
        if is_deterministic(site):
            return
        if site["is_observed"]:
            self.log_weight = self.log_weight + prior.log_prob(site["value"])
            return
        self.priors[name] = prior
        options = finite_values(prior) if self._listing and name not in self._given else None
        if options and len(options[0]) <= self._room:
            values, log_probs = options
            self._rank, self._room = self._rank + 1, self._room / len(values)
            site["value"] = self.listed[name] = self._on_new_axis(values, prior.event_dim)
            self.log_weight = self.log_weight + self._on_new_axis(log_probs, 0)
            return
        if name in self._given:
            site["value"] = self._given[name]
        else:
            site["value"] = self.drawn[name] = _draw(prior, self._particles)
        if self._scoring:
            self.log_prior = self.log_prior + log_density(prior, site["value"])

    def _on_new_axis(self, values: Tensor, event_dim: int) -> Tensor:
        missing = self._rank + event_dim - values.dim()
        return values.reshape(len(values), *[1] * missing, *values.shape[1:])


def _draw(prior: TorchDistribution, particles: int) -> Tensor:
    """[particle, ...] values. Where the prior differs between listed values, it is the first's."""
    batch = (*prior.batch_shape[:-1], particles)
    return prior.expand(batch).sample()[(0,) * (len(batch) - 1)]


def finite_values(prior: TorchDistribution) -> tuple[Tensor, Tensor] | None:
    """The values [option, ...] of a finite distribution, and their log-probabilities."""
    if isinstance(prior, Options):  # By position, since a value may be listed twice.
        values = prior.values.movedim(-1 - prior.event_dim, 0)
        probs = prior.probs.expand(*prior.probs.shape[:-1], len(values))
        return values, safe_log(probs.movedim(-1, 0))
    if prior.has_enumerate_support:
        values = prior.enumerate_support(expand=False)
    elif isinstance(prior, Independent) and prior.base_dist.has_enumerate_support:
        each, entries = prior.base_dist.enumerate_support(expand=False), prior.event_shape.numel()
        if prior.base_dist.event_shape or len(each) ** min(entries, 64) > MOST_VECTORS:
            return None
        values = torch.tensor([*product(each.flatten().tolist(), repeat=entries)], dtype=each.dtype)
        values = values.reshape(-1, *[1] * len(prior.batch_shape), *prior.event_shape)
    else:
        return None
    return values, log_density(prior, values)


def log_density(prior: TorchDistribution, value: Tensor) -> Tensor:
    """`log_prob`, with −inf wherever it is zero, which Torch does not always say."""
    if isinstance(prior, Options | Goal):
        return prior.log_prob(value)
    if isinstance(prior, Categorical):
        return safe_log(entry(prior.probs.double(), value))
    if isinstance(prior, Bernoulli):
        return safe_log(torch.where(value > 0, prior.probs.double(), 1 - prior.probs.double()))
    if isinstance(prior, Independent):
        entries = log_density(prior.base_dist, value)
        return entries.sum(tuple(range(-prior.reinterpreted_batch_ndims, 0)))
    log_prob = prior.log_prob(value).double()
    return torch.where(prior.support.check(value) & ~log_prob.isnan(), log_prob, -torch.inf)
