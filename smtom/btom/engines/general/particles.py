"""The general engine's particles: where they begin, and which of them are scouts."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.nn.functional import one_hot

from smtom.btom.engines.enumeration import log_density
from smtom.btom.engines.general.forward import Forward
from smtom.btom.engines.general.prior import MindPrior, PriorTable
from smtom.btom.engines.general.redraw import by_particle, is_binary
from smtom.btom.engines.scouts import SHARE, Features, Scouts
from smtom.randomness import systematic

MIND_FAMILIES = ("finite", "tails")  # The other features are of the present spell.
UNUSUAL = "unusual belief"
_FLIPPED = 3  # How many entries of the mildest scouts' beliefs differ from a draw of the prior.
_CLOSED_RATES = (0.5, 0.85)  # Of the others.
_LARGEST_LOG = 300.0  # Of a feature, so that its square is finite.


class Particles(NamedTuple):
    """Values of all sites that are not summed over."""

    continuous: dict[str, Tensor]  # [particle, ...] the mind's
    combination: Tensor  # [particle] a row of the prior's `PriorTable`
    drawn: dict[str, Tensor]  # [particle, ...] the trips'

    def take(self, kept: Tensor) -> "Particles":
        """Those with some indices."""
        continuous = {name: values[kept] for name, values in self.continuous.items()}
        drawn = {name: values[kept] for name, values in self.drawn.items()}
        return Particles(continuous, self.combination[kept], drawn)

    def sites(self, table: PriorTable) -> dict[str, Tensor]:
        """[particle, ...] the values of the mind's sites."""
        return self.continuous | {n: values[self.combination] for n, values in table.finite.items()}


class Regions:
    """The regions that scouts are kept in. Each is a family of features.

    They are each combination of the mind's finite sites; the tails of the reported traits, by the
    prior stretched about its median; and in the present spell's sampled belief, each value of each
    entry, and beliefs that are unusual in several entries at once.
    """

    def __init__(self, prior: MindPrior, table: PriorTable, stretched: Collection[str]) -> None:
        self._prior, self._table = prior, table
        self._stretch = prior.stretch(stretched)

    @property
    def stretches(self) -> bool:
        """Whether some scouts have values that the prior all but rules out."""
        return self._stretch is not None

    def first(
        self, count: int, shares: Mapping[str, float], rng: np.random.Generator
    ) -> tuple[Particles, Tensor]:
        """Draws from the prior with scouts among them, and [particle] their log weights."""
        chances = self._table.log_finite.softmax(0).mean(1)
        boost = Scouts.of({"finite": (chances, chances)}, shares).boosts.get("finite", 0.0)
        chances = chances * (1 + boost)
        combination = torch.from_numpy(rng.permutation(systematic(chances.numpy(), count, rng)))
        finite = Particles({}, combination, {}).sites(self._table)
        particles = Particles(self._prior.sample(count, finite), combination, {})
        log_weight = -chances[combination].log()
        if self._stretch is not None:
            far, log_jacobian = self._prior.stretched(particles.continuous, self._stretch)
            chosen = torch.rand(count) < SHARE
            possible = (self._prior.log_prob(finite | far) + log_jacobian).isfinite()
            continuous = where(chosen & possible, far, particles.continuous)
            particles = particles._replace(continuous=continuous)
            log_weight = log_weight - (1 - SHARE + SHARE * self._tails(particles)).log()
            log_weight = log_weight.masked_fill(chosen & ~possible, -torch.inf)
        log_finite = self._prior.table(particles.continuous).log_finite.expand(-1, count)
        return particles, log_weight + log_finite.gather(0, combination[None])[0]

    def features(
        self, particles: Particles, forward: Forward, only: Collection[str] | None = None
    ) -> Features:
        """Those of particles whose pass has been made; or only some families of them."""
        found = {}
        if (only is None or "finite" in only) and len(self._table.log_prob) > 1:
            found["finite"] = one_hot(particles.combination, len(self._table.log_prob)).double()
        if (only is None or "tails" in only) and self.stretches:
            found["tails"] = self._tails(particles)[:, None]
        for name, prior in forward.present_priors().items():
            if is_binary(prior):
                value = particles.drawn[name].double()
                found[name] = torch.cat([value.flatten(1), 1 - value.flatten(1)], 1)
                found[UNUSUAL] = _unusual(prior, value)[:, None]
        return found

    def _tails(self, particles: Particles) -> Tensor:
        """[particle] the density of the stretched prior, over the prior's."""
        assert self._stretch is not None
        sites = particles.sites(self._table)
        near, log_jacobian = self._prior.stretched(particles.continuous, self._stretch, back=True)
        both = {n: torch.cat([near.get(n, value), value]) for n, value in sites.items()}
        stretched, plain = self._prior.log_prob(both).chunk(2)
        ratio = (stretched + log_jacobian - plain).nan_to_num(-math.inf, -math.inf, -math.inf)
        return ratio.clamp(max=_LARGEST_LOG).exp()


def with_unusual(prior: TorchDistribution, value: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Draws [particle, ...] of a site with a share of scouts, and [particle] their weights."""
    if not is_binary(prior):
        return value, torch.ones(len(value), dtype=torch.float64)
    scout = torch.rand(len(value)) < share
    rates = _flattened(prior, value)
    rate = rates[torch.randint(len(rates), (len(value),)), torch.arange(len(value))]
    value = by_particle(scout, (torch.rand(value.shape) < rate).to(value.dtype), value)
    return value, 1 / (1 - share + share * _unusual(prior, value))


def _flattened(prior: TorchDistribution, value: Tensor) -> Tensor:
    """[level, particle, ...] the scouts' chances of a one. What is certain stays so."""
    rate = prior.base_dist.probs.double().expand(value.shape)
    mild = rate + min(0.3, _FLIPPED / prior.event_shape.numel()) * (1 - 2 * rate)
    levels = torch.stack([mild, *(torch.full_like(rate, 1 - closed) for closed in _CLOSED_RATES)])
    return torch.where((rate > 0) & (rate < 1), levels, rate)


def _unusual(prior: TorchDistribution, value: Tensor) -> Tensor:
    """[particle] the probability of values among the scouts, over the prior's."""
    rates = _flattened(prior, value)
    flat = torch.where(value > 0, rates, 1 - rates).log().flatten(2).sum(2)
    flat = flat.logsumexp(0) - math.log(len(rates))
    ratio = (flat - log_density(prior, value)).nan_to_num(-math.inf, -math.inf, -math.inf)
    return ratio.clamp(max=_LARGEST_LOG).exp()


def where(chosen: Tensor, new: dict[str, Tensor], old: dict[str, Tensor]) -> dict[str, Tensor]:
    """`by_particle` for each site that has new values."""
    return old | {name: by_particle(chosen, value, old[name]) for name, value in new.items()}
