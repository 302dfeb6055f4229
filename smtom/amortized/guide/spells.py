"""The proposal for the belief that a spell opens with, given the desire and the spell's trips."""

from typing import NamedTuple

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from smtom.amortized.guide.families import finite_size, tilted
from smtom.amortized.networks.heads import liking
from smtom.amortized.networks.layers import Residual, linear, silent
from smtom.bdi.assumptions.options import Options
from smtom.bdi.world import World

_HIDDEN, _NOTES = 96, 16


class SpellProposal(NamedTuple):
    """The chance of starting out aware, and otherwise the belief."""

    aware_logit: Tensor
    belief: TorchDistribution


class SpellHead(nn.Module):
    """Adds to the prior's logits: for each thing that a belief holds open, and for each option."""

    membership: Tensor

    def __init__(self, world: World, prior: TorchDistribution, summary: int) -> None:
        super().__init__()
        places, things = len(world.places), len(world.places.things)
        self._sizes = [things, finite_size(prior) if isinstance(prior, Options) else 0, 1]
        self.register_buffer("membership", world.places.membership.float(), persistent=False)
        self.note = linear(summary, _NOTES)
        self.mlp = nn.Sequential(
            linear(5 * places + _NOTES, _HIDDEN),
            Residual(_HIDDEN, _HIDDEN),
            silent(_HIDDEN, sum(self._sizes)),
        )
        self.proof = nn.Parameter(torch.ones(()))  # How surely a visited place was believed open.

    def running_totals(self, summaries: Tensor, goals: Tensor, starts: Tensor) -> Tensor:
        """[agent, trip, feature] sums over the trips before each. A spell's is a difference."""
        return torch.cat([goals, starts, self.note(summaries)], -1).cumsum(1)

    def forward(self, totals: Tensor, desire: Tensor, prior: TorchDistribution) -> SpellProposal:
        """From a spell's totals [..., feature] and a desire [..., place], which broadcast."""
        desire = desire.to(totals)
        goals, starts, notes = totals.split([desire.shape[-1], desire.shape[-1], _NOTES], -1)
        siblings = self.membership @ self.membership.T
        visited = goals.clamp(max=1)
        expected = (goals @ siblings) * desire / (desire @ siblings).clamp(min=1e-20)
        parts = goals.log1p(), visited, starts.log1p(), liking(desire), expected.log1p()
        parts = torch.broadcast_tensors(*parts)
        notes = notes.asinh().expand(*parts[0].shape[:-1], -1)
        by_thing, by_option, aware = self.mlp(torch.cat([*parts, notes], -1)).split(self._sizes, -1)
        direct = 4 * self.proof * visited - expected * (1 - visited)
        logits = by_thing + nn.functional.pad(direct, (0, by_thing.shape[-1] - direct.shape[-1]))
        logits = logits.cpu().double()
        if isinstance(prior, Options):
            logits = (prior.values.double() @ logits[..., None])[..., 0] + by_option.cpu()
        return SpellProposal(aware[..., 0].cpu().double(), tilted(prior, logits))
