"""Families of proposals for an agent's traits. Each is the prior times a learned factor.

The factor stands for the likelihood, so it is the same for all characters, and one at first.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn
from torch.distributions import AffineTransform, ReshapeTransform, biject_to

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logspace import safe_log
from smtom.bdi.traits import is_continuous
from smtom.bdi.world import World
from smtom.randomness import seeded

_DRAWS = 4096  # For each character, to find a prior's moments.
_REACH = 3.0  # Scouts for a single number spread so many times further than its prior, besides.


class Evidence(NamedTuple):
    """What some logs [...] say, in double precision on the CPU."""

    raw: Tensor  # [..., size] the network's output for one family
    visits: Tensor  # [..., place + category] counts, or pseudo-counts
    trips: Tensor  # [..., 1]


class Family(nn.Module, ABC):
    """The proposal for one or more traits, from `size` outputs of a network."""

    size: int

    @abstractmethod
    def given(
        self, evidence: Evidence, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        """q(trait | character, log) by name, where `priors` are those of the characters [...]."""

    @abstractmethod
    def scouts(
        self, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        """By name, a wide distribution that reaches the values which the proposal might miss."""

    def character_logits(self, evidence: Evidence) -> Tensor | float:
        """[..., character] log E[the factor | character], where it has a closed form."""
        return 0.0

    def log_prob(
        self,
        evidence: Evidence,
        priors: Mapping[str, TorchDistribution],
        sites: Mapping[str, Tensor],
    ) -> Tensor:
        """[...] log q(its traits | character, log)."""
        proposals = self.given(evidence, priors, sites["character"])
        return torch.stack([q.log_prob(sites[name]) for name, q in proposals.items()]).sum(0)


def families_of(world: World) -> tuple[list[Family], list[str]]:
    """The families for a world's traits, and the names of the traits that none suits."""
    priors = world.priors(torch.arange(len(world.characters)))
    simplices = {name: p for name, p in priors.items() if isinstance(p, dist.Dirichlet)}
    found: list[Family] = [Dirichlets(world, simplices)] if simplices else []
    unsuited = []
    for name, prior in priors.items():
        if name in simplices:
            continue
        if finite_size(prior):
            found.append(Finite(name, prior))
        elif is_continuous(prior):
            found.append(Gaussian(name, prior.expand([len(world.characters)])))
        else:
            unsuited.append(name)
    return found, unsuited


class Dirichlets(Family):
    """prior(x) · exp(m · log x) for all Dirichlet traits x at once, with pseudo-counts m.

    For the built-in preferences, the network learns how m departs from the counts of visits.
    """

    def __init__(self, world: World, priors: Mapping[str, TorchDistribution]) -> None:
        super().__init__()
        characters, places = len(world.characters), world.places
        parts = [prior.concentration.double().expand(characters, -1) for prior in priors.values()]
        self._sizes = {name: part.shape[1] for name, part in zip(priors, parts, strict=True)}
        self._alpha = torch.cat(parts, 1)
        self._groups = torch.block_diag(*(part.new_ones(part.shape[1], 1) for part in parts))
        each = torch.eye(len(places) + len(places.categories), dtype=torch.float64)
        counted = {}  # [place + category, entry] which of the visits each entry counts.
        if isinstance(world.desires, DirichletDesires):
            pairs = zip(places.categories, places.members, strict=True)
            counted = {f"place_preferences_{name}": each[:, members] for name, members in pairs}
            counted["category_preferences"] = each[:, len(places) :]
        of_places = each[:, : len(places)].sum(1, keepdim=True)
        evenly = {name: of_places.expand(-1, size) / 2 / size for name, size in self._sizes.items()}
        self._counted = torch.cat([counted.get(name, evenly[name]) for name in priors], 1)
        marks = [name in counted for name, size in self._sizes.items() for _ in range(size)]
        self.is_preference = torch.tensor(marks)  # [entry]
        self._others = [name for name in priors if name not in counted]
        self.size = 2 * self._alpha.shape[1]

    def _pseudo_counts(self, evidence: Evidence) -> Tensor:
        scale, offset = evidence.raw.chunk(2, -1)
        counts = (evidence.visits @ self._counted) * (1 + scale / 2)
        counts = counts + offset * evidence.trips.sqrt() / 4
        least = 0.9 * self._alpha.amin(0)  # Negative counts leave every concentration positive.
        return torch.where(counts > 0, counts, least * (counts / least).tanh())

    def _log_beta(self, alpha: Tensor) -> Tensor:
        return alpha.lgamma().sum(-1) - (alpha @ self._groups).lgamma().sum(-1)

    def character_logits(self, evidence: Evidence) -> Tensor:
        tilted = self._alpha + self._pseudo_counts(evidence)[..., None, :]
        return self._log_beta(tilted) - self._log_beta(self._alpha)

    def given(
        self, evidence: Evidence, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        alpha = self._alpha[character] + self._pseudo_counts(evidence)
        parts = alpha.split(list(self._sizes.values()), -1)
        return {name: dist.Dirichlet(part) for name, part in zip(self._sizes, parts, strict=True)}

    def scouts(
        self, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        """The preferences need none: their proposal follows the visits, however odd those are."""
        return {name: priors[name] for name in self._others}

    def log_prob(
        self,
        evidence: Evidence,
        priors: Mapping[str, TorchDistribution],
        sites: Mapping[str, Tensor],
    ) -> Tensor:
        alpha = self._alpha[sites["character"]] + self._pseudo_counts(evidence)
        values = torch.cat([sites[name] for name in self._sizes], -1)
        return ((alpha - 1) * values.clamp(min=1e-300).log()).sum(-1) - self._log_beta(alpha)


class Finite(Family):
    """The prior's logits plus the network's."""

    def __init__(self, name: str, prior: TorchDistribution) -> None:
        super().__init__()
        self._name, self.size = name, finite_size(prior)

    def given(
        self, evidence: Evidence, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        return {self._name: tilted(priors[self._name], evidence.raw * evidence.trips.sqrt() / 2)}

    def scouts(
        self, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        return {self._name: flattened(priors[self._name])}


def finite_size(prior: TorchDistribution) -> int:
    """How many logits `tilted` takes for a distribution; zero if it cannot tilt it."""
    if isinstance(prior, Options | torch.distributions.Categorical):
        return prior.probs.shape[-1]
    inner = prior.base_dist if isinstance(prior, torch.distributions.Independent) else prior
    return prior.event_shape.numel() if isinstance(inner, torch.distributions.Bernoulli) else 0


def tilted(prior: TorchDistribution, logits: Tensor) -> TorchDistribution:
    """A finite distribution with logits [..., size] added to its own."""
    if isinstance(prior, Options):
        return Options(prior.values, (safe_log(prior.probs) + logits).softmax(-1))
    if isinstance(prior, torch.distributions.Categorical):
        return dist.Categorical(logits=safe_log(prior.probs.double()) + logits, validate_args=False)
    inner = prior.base_dist if isinstance(prior, torch.distributions.Independent) else prior
    logits = inner.logits.double() + logits.reshape((*logits.shape[:-1], *prior.event_shape))
    return dist.Bernoulli(logits=logits).to_event(prior.event_dim)


def flattened(prior: TorchDistribution) -> TorchDistribution:
    """A finite distribution with all of its possible values equally likely."""
    if isinstance(prior, Options | torch.distributions.Categorical):
        return tilted(prior, -safe_log(prior.probs.double()).nan_to_num(neginf=0.0))
    inner = prior.base_dist if isinstance(prior, torch.distributions.Independent) else prior
    probs = inner.probs.double()
    return dist.Bernoulli(probs.masked_fill((probs > 0) & (probs < 1), 0.5)).to_event(
        prior.event_dim
    )


class Gaussian(Family):
    """In unconstrained space, a normal with the prior's moments, times a normal likelihood.

    The likelihood's precision is diagonal, less a learned share along the direction that moves all
    entries together, about which the choices of a softmax say nothing.
    """

    centre: Tensor
    spread: Tensor
    mean: Tensor
    precision: Tensor

    def __init__(self, name: str, prior: TorchDistribution) -> None:
        super().__init__()
        with seeded("moments", name):
            free = biject_to(prior.support).inv(prior.sample((_DRAWS,))).double()
        self._name, self._shape = name, free.shape[2:]
        free = free.reshape(*free.shape[:2], -1)
        entries = free.shape[-1]
        self.size = 2 * entries + 1
        self.register_buffer("centre", free.mean((0, 1)).float())
        self.register_buffer("spread", free.std((0, 1)).float().clamp(min=1e-9))
        free = ((free - self.centre) / self.spread).transpose(0, 1)  # [character, draw, entry]
        offsets = free - free.mean(1, keepdim=True)
        covariance = offsets.mT @ offsets / _DRAWS + 1e-4 * torch.eye(entries)
        self.register_buffer("mean", free.mean(1).float())
        self.register_buffer("precision", covariance.inverse().float().contiguous())

    def given(
        self, evidence: Evidence, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        centre, spread, mean, prior_precision = self._moments()
        observed, strength, blindness = evidence.raw.split([len(centre), len(centre), 1], -1)
        weight = evidence.trips * (strength.clamp(-12, 12) - 1).exp() / len(centre)
        shared = (
            weight / spread / (weight / spread.square()).sum(-1, keepdim=True).add(1e-12).sqrt()
        )
        together = blindness.sigmoid()[..., None] * shared[..., None] * shared[..., None, :]
        likelihood = weight.diag_embed() - together
        precision = prior_precision[character] + likelihood
        pull = (prior_precision @ mean[..., None])[character] + likelihood @ observed[..., None]
        covariance = torch.cholesky_inverse(torch.linalg.cholesky(precision))
        normal = dist.MultivariateNormal(
            (covariance @ pull)[..., 0], scale_tril=torch.linalg.cholesky(covariance)
        )
        return self._constrained(normal, priors)

    def scouts(
        self, priors: Mapping[str, TorchDistribution], character: Tensor
    ) -> dict[str, TorchDistribution]:
        centre, _, mean, precision = self._moments()
        wider = precision / (1 + _REACH / len(centre) ** 0.5) ** 2
        scale = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(wider)))
        normal = dist.MultivariateNormal(mean[character], scale_tril=scale[character])
        return self._constrained(normal, priors)

    def _moments(self) -> list[Tensor]:
        return [p.cpu().double() for p in (self.centre, self.spread, self.mean, self.precision)]

    def _constrained(
        self, normal: TorchDistribution, priors: Mapping[str, TorchDistribution]
    ) -> dict[str, TorchDistribution]:
        """The trait's distribution, from that of its standardised, unconstrained values."""
        centre, spread, *_ = self._moments()
        transforms = [
            AffineTransform(centre, spread, event_dim=1),
            ReshapeTransform(centre.shape, self._shape),
            biject_to(priors[self._name].support),
        ]
        return {self._name: dist.TransformedDistribution(normal, transforms)}
