"""The characters' Dirichlets in closed form, over x: the logarithms of θ and then of φ."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.world import World


class Priors(NamedTuple):
    """The characters, as tensors that may carry gradients."""

    log_weight: Tensor  # [character]
    alpha: Tensor  # [character, category + place]
    groups: Tensor  # [category + place, Dirichlet] one where an entry belongs to it

    @classmethod
    def of(cls, world: World) -> "Priors":
        """Those of a world."""
        theta = torch.ones(len(world.places.categories), 1, dtype=torch.float64)
        alpha = torch.cat([world.category_alpha, world.place_alpha], 1)
        groups = torch.block_diag(theta, world.places.membership)
        return cls(world.character_probs.log(), alpha, groups)

    def by_character(self, x: Tensor) -> Tensor:
        """[..., character] the joint log density of it and x [..., category + place]."""
        return self.log_weight - self._log_beta(self.alpha) + x @ self.alpha.T

    def log_density(self, x: Tensor) -> Tensor:
        """[...] the same, with the character summed out."""
        return self.by_character(x).logsumexp(-1)

    def log_joint(self, character: Tensor, x: Tensor | None) -> Tensor:
        """[...] the same at a character [...]; without x, of that alone."""
        if x is None:
            return self.log_weight[character]
        return self.by_character(x).gather(-1, character[..., None])[..., 0]

    def tilted(self, counts: Tensor) -> Tensor:
        """[..., character] each one's part of `log_moment`, for counts [..., category + place]."""
        gain = self._log_beta(self.alpha + counts[..., None, :]) - self._log_beta(self.alpha)
        return self.log_weight + gain

    def log_moment(self, counts: Tensor) -> Tensor:
        """[...] log E[exp(counts · x)]."""
        return self.tilted(counts).logsumexp(-1)

    def _log_beta(self, alpha: Tensor) -> Tensor:
        return alpha.lgamma().sum(-1) - (alpha @ self.groups).lgamma().sum(-1)


def mean_desire(world: World) -> Tensor:
    """[place] E[θ · φ]."""
    return Priors.of(world).log_moment(single_visits(world)).exp()


def single_visits(world: World) -> Tensor:
    """[place, category + place] the counts of one trip to each place."""
    return torch.cat([world.places.membership, torch.eye(len(world.places))], 1)


def visit_counts(world: World, goals: np.ndarray) -> Tensor:
    """[category + place] how often each is among goals [trip], in which -1 is none."""
    visits = torch.from_numpy(np.bincount(goals[goals >= 0], minlength=len(world.places))).double()
    return torch.cat([visits @ world.places.membership, visits])
