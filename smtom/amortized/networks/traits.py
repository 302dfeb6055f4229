"""A network's expected value of each trait."""

from collections.abc import Mapping

import torch
from pyro.distributions import Categorical, TorchDistribution
from torch import Tensor, nn
from torch.distributions import biject_to

from smtom.amortized.networks.layers import silent
from smtom.amortized.networks.numerics import on_device
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.traits import is_continuous, summary
from smtom.bdi.world import World


class TraitHead(nn.Module):
    """Predicts the traits that a world reports, and those that its goals and routes depend on.

    Attributes:
        width: of its codes, which are unconstrained and on the scale of the prior.
    """

    def __init__(self, world: World, inputs: int) -> None:
        super().__init__()
        priors = {"character": Categorical(world.character_probs), **world.all_traits}
        self.names = list(dict.fromkeys([*world.traits, *world.acted_on]))
        self.links = nn.ModuleList(_Link(priors[n], prior_facts(world)[n]) for n in self.names)
        self._sizes = [link.centre.numel() for link in self.links]  # type: ignore[operator]
        self.width = sum(self._sizes)
        self.head = silent(inputs, self.width)

    def forward(self, summaries: Tensor) -> Tensor:
        """[..., width] codes."""
        return self.head(summaries)

    def means(self, codes: Tensor) -> dict[str, Tensor]:
        """[..., *the trait's shape] each one's expected value or, if categorical, its chances."""
        parts = zip(self.names, self.links, codes.split(self._sizes, -1), strict=True)
        return {name: link(code) for name, link, code in parts}

    def loss(self, codes: Tensor, true: Mapping[str, Tensor], weight: Tensor) -> Tensor:
        """The squared error of codes [row, ..., width], as a share of the prior's variance."""
        pairs = zip(self.means(codes).items(), self.links, strict=True)
        errors = [link.error(mean, true[name]) for (name, mean), link in pairs]  # type: ignore[operator]
        return torch.stack(errors).sum(0) @ weight / (weight.sum() + 1e-9)


class _Link(nn.Module):
    """From a code to a mean that the trait can have."""

    centre: Tensor
    spread: Tensor
    variance: Tensor

    def __init__(self, prior: TorchDistribution, drawn: Tensor) -> None:
        super().__init__()
        self._prior, values = prior, summary(prior, drawn)
        self._is_categorical = isinstance(prior, torch.distributions.Categorical)
        # The prior is the first character's, and another's may have a wider support.
        self._is_constrained = is_continuous(prior) and bool(prior.support.check(drawn).all())
        self._is_binary = bool(((values == 0) | (values == 1)).all())
        if self._is_binary:
            free = 2 * values - 1
        else:
            free = biject_to(prior.support).inv(values) if self._is_constrained else values
        self.register_buffer("centre", free.mean(0).float())
        self.register_buffer("spread", free.std(0).float().clamp(min=1e-6))
        self.register_buffer("variance", values.var(0).mean().float().clamp(min=1e-12))

    def forward(self, code: Tensor) -> Tensor:
        code = code.reshape((*code.shape[:-1], *self.centre.shape))
        free = (self.centre + self.spread * code).cpu().double()
        if self._is_categorical:
            return free.softmax(-1)
        if self._is_binary:
            return free.sigmoid()
        return biject_to(self._prior.support)(free) if self._is_constrained else free

    def error(self, mean: Tensor, true: Tensor) -> Tensor:
        """[row]."""
        squares = (mean - summary(self._prior, true)).square().reshape(len(mean), -1)
        return on_device(squares.mean(1), self.variance.device) / self.variance
