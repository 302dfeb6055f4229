"""The likelihood of any world near a given one, from the general engine's posterior draws.

With z an agent's sampled sites, y its trips and p the program's density, for any parameters θ

    L(θ) / L(θ₀) = E[p(z, y | θ) / p(z, y | θ₀)],   where z ~ p(z | y, θ₀).

The mean over draws is Monte Carlo maximum likelihood (Geyer, 1994; see docs/fit.md#method). Finite
sites of trips are summed out of p, as in the engine. Assumptions' parameters enter as variants of
the world, all on the same draws.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines import ENGINES, log_joint
from smtom.btom.fit.marginal import LARGEST_LOG, added_variance
from smtom.btom.priors import Priors
from smtom.errors import ImpossibleTripError


class ProgramDraws(NamedTuple):
    """Equally weighted posterior draws for each agent. An impossible agent has ratios of zero."""

    character: Tensor  # [agent, draw]
    x: Tensor | None  # [agent, draw, category + place] log preferences, if desires are Dirichlet
    drawn: Tensor  # [agent, draw] the priors' `log_joint`, when they were drawn
    ratios: Tensor  # [agent, variant, draw] p(z, y | variant) / p(z, y | the first variant)

    @classmethod
    def joined(cls, each: Sequence["ProgramDraws"]) -> "ProgramDraws":
        """Those of several agents as one."""
        x = None if each[0].x is None else torch.cat([one.x for one in each if one.x is not None])
        character, _, drawn, ratios = zip(*each, strict=True)
        return cls(torch.cat(character), x, torch.cat(drawn), torch.cat(ratios))

    def log_likelihood(self, priors: Priors) -> tuple[Tensor, Tensor]:
        """[variant] up to a constant; and the variance that reweighting has added."""
        log_weight = priors.log_joint(self.character, self.x) - self.drawn
        weight = log_weight.softmax(1)
        log_mean = (self.ratios @ weight[..., None])[..., 0].clamp(min=1e-300).log()
        by_priors = log_weight.logsumexp(1) - math.log(weight.shape[1])
        possible = self.ratios[:, 0].any(1).double()
        return possible @ (by_priors[:, None] + log_mean), possible @ added_variance(weight)

    def effective(self) -> Tensor:
        """[agent] how many draws count; NaN for an agent who is impossible."""
        return self.ratios[:, 0].sum(1).where(self.ratios[:, 0].any(1), torch.nan)

    def part(self, kept: slice) -> "ProgramDraws":
        """Some of the draws."""
        x = None if self.x is None else self.x[:, kept]
        return ProgramDraws(self.character[:, kept], x, self.drawn[:, kept], self.ratios[..., kept])


def program_draws(variants: Sequence[World], draws: int, key: str, trips: Trips) -> ProgramDraws:
    """Draws for one agent under the first variant, with their density under each."""
    world = variants[0]
    chain = ENGINES["general"](world, trips, particles=draws, seed=key)
    try:
        list(chain)
    except ImpossibleTripError:
        chain = ENGINES["general"](world, trips, particles=draws, seed=key)
        mind, _ = chain.latents()  # Any values will do.
        ratios = torch.zeros(len(variants), draws, dtype=torch.float64)
    else:
        mind, _ = latents = chain.latents()
        with chain.randomness("variants"):
            logs = torch.stack([log_joint(variant, trips, latents) for variant in variants])
        ratios = (logs - logs[0]).clamp(max=LARGEST_LOG).exp()
    character, x = mind["character"][None], _log_preferences(world, mind)
    return ProgramDraws(character, x, Priors.of(world).log_joint(character, x), ratios[None])


def _log_preferences(world: World, mind: dict[str, Tensor]) -> Tensor | None:
    """[1, draw, category + place], in which a place that is alone in its category has zero."""
    if type(world.desires) is not DirichletDesires:
        return None
    theta, *within = (mind[name].clamp(min=1e-300).log() for name in world.desires.unreported)
    phi = theta.new_zeros(len(theta), len(world.places))
    several = [members for members in world.places.members if len(members) > 1]
    for members, logs in zip(several, within, strict=True):
        phi[:, members] = logs
    return torch.cat([theta, phi], 1)[None]
