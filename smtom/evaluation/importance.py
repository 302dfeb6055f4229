"""Importance weights for a guide's draws, and when they can be relied on."""

from typing import NamedTuple

import numpy as np
import torch
from pyro.ops.stats import fit_generalized_pareto
from scipy.stats import genpareto
from torch import Tensor

from smtom.amortized.guide.program import SCOUTS
from smtom.bdi.assumptions.choice import DistanceCost, Proportional, WithinCategory
from smtom.bdi.traits import is_continuous, listed_values
from smtom.bdi.world import World
from smtom.btom.engines import has_atoms

_HIGHEST_K_HAT = 0.7  # Beyond it, smoothed weights converge too slowly to rely on.
_FEWEST = 5  # Weights, that a tail can be fitted to.
_MOST_MISSED = 0.02  # Of the posterior. Scouts are too few to measure more of it.
_SCOUTS_EACH = 8  # That each value of a finite trait must be expected to get.


class Weights(NamedTuple):
    """Pareto-smoothed importance weights."""

    weight: Tensor  # [draw] summing to one
    khat: float  # The shape of their tail; infinite if it is too short to fit, and 0 if tied.
    missed: float = 0.0  # The share of the posterior that only scouts have drawn.

    @property
    def are_sound(self) -> bool:
        """Whether their tail is light enough, and the guide has missed next to nothing."""
        return self.khat <= _HIGHEST_K_HAT and self.missed <= _MOST_MISSED

    @property
    def ess(self) -> float:
        """The effective sample size, as a share of the draws."""
        return float(1 / self.weight.square().sum() / len(self.weight))


def smoothed(log_weight: Tensor, missed: Tensor | bool = False) -> Weights:
    """Replace the largest weights by quantiles of a generalised Pareto (Vehtari et al., 2024).

    `missed` [draw] marks the draws of a kind that only scouts make. They are no part of the tail.
    """
    draws = len(log_weight)
    if not log_weight.max() > -torch.inf:
        return Weights(torch.full_like(log_weight, 1 / draws), np.inf)
    size = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))
    weight = (log_weight - log_weight.max()).exp()
    share = float((weight * missed).sum() / weight.sum())
    largest, order = weight.masked_fill(torch.as_tensor(missed), 0.0).topk(size + 1)
    cutoff, above = largest[-1], largest[:-1] > largest[-1] * (1 + 1e-9)
    excess, khat = (largest[:-1] - cutoff)[above].flip(0), 0.0
    if size < _FEWEST or 0 < len(excess) < _FEWEST:
        khat = np.inf
    elif len(excess.log().round(decimals=6).unique()) >= _FEWEST:  # Or else the mind is finite.
        khat, scale = fit_generalized_pareto(excess)
        tail = genpareto.ppf((np.arange(len(excess)) + 0.5) / len(excess), khat, scale=scale)
        weight[order[:-1][above].flip(0)] = (cutoff + torch.from_numpy(tail)).clamp(max=1)
    return Weights(weight / weight.sum(), khat, share)


def scouts_cover_minds(world: World, draws: int) -> bool:
    """Whether so many of a guide's draws, with their scouts, reach every kind of mind."""
    finite = [prior for prior in world.all_traits.values() if not is_continuous(prior)]
    sizes = [len(world.characters), *(len(listed_values(prior)) or np.inf for prior in finite)]
    return max(sizes) * _SCOUTS_EACH <= draws * SCOUTS and not (world.traits and has_atoms(world))


def guide_covers_beliefs(world: World) -> bool:
    """Whether beliefs, which have no scouts, show only in the ways that every guide allows for."""
    plain_choice = type(world.choice) in (WithinCategory, DistanceCost, Proportional)
    shown = world.decides_on_the_way or "belief" in {*world.planner.keywords, *world.start.keywords}
    return plain_choice and not shown
