"""Whether a question to a run for many worlds is like those of its training."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.conjugate.encoder import ConjugateEncoder
from smtom.amortized.conjugate.update import Tastes
from smtom.amortized.networks.batches import Batch, History, Prefixes
from smtom.amortized.networks.familiarity import Trust, after_unfinished, lengths_so_far
from smtom.amortized.networks.prior import prior_minds
from smtom.bdi.world import World

# Beyond these the first estimate's approximations fail. They were chosen against the posterior on
# 60 random worlds, to leave about one trusted desire in a hundred over 0.1 from it.
_MOST_MOVED, _MOST_WITHHELD = 0.025, 0.1


class WorldsTrust(Trust):
    """Doubts long logs, hard worlds, and histories that the first estimate is not made for.

    Routes need no doubt, since the planner weighs them exactly.
    """

    names = ("world", "length", "unfinished", "favourite", "tastes", "streets")
    longest: Tensor
    hardest: Tensor
    hardness: Tensor

    def __init__(self, encoder: ConjugateEncoder) -> None:
        super().__init__()
        self._shared = (encoder,)  # In a tuple, so that its weights are stored only once.
        limits = torch.tensor([0, 0, 0, _MOST_WITHHELD, _MOST_MOVED])
        self.register_buffer("limits", limits, persistent=False)
        self.register_buffer("longest", torch.zeros(2))  # Log and spell.
        self.register_buffer("hardest", torch.zeros(3))
        self.register_buffer("hardness", _hardness(encoder.world), persistent=False)

    @torch.no_grad()
    def meet(self, batch: Batch) -> None:
        self.longest.clamp_(min=lengths_so_far(cast(History, batch.history)).amax(0))
        self.hardest.clamp_(min=self.hardness)

    def of_history(self, batch: Batch) -> Tensor:
        history = cast(History, batch.history)
        (encoder,) = self._shared
        estimate = encoder.described(history).estimate
        moved = (estimate.tastes.desire - estimate.previous).abs().sum(-1) / 2
        moved = moved.where(estimate.explained, 1.0).nan_to_num(1.0).flatten().to(self.limits)
        withheld = _withheld(encoder.world, history, estimate.tastes).flatten().to(self.limits)
        harder = (self.hardness > self.hardest).any().expand(len(moved))
        longer = (lengths_so_far(history) > self.longest).any(-1)
        return torch.column_stack([harder, longer, after_unfinished(history), withheld, moved])

    def scores(self, prefixes: Prefixes, of_history: Tensor) -> Tensor:
        impossible = cast(Tensor, prefixes.evidence).isneginf().all(-1, keepdim=True)
        return torch.cat([of_history[:, None].expand(-1, impossible.shape[1], -1), impossible], -1)


def _withheld(world: World, history: History, tastes: Tastes) -> Tensor:
    """[agent, trip] the most that one place's desire was off the menu, since trips began there.

    An agent who returns to one place on every other trip may want it far more than its visits
    show. The first estimate is linear in such a share, and falls short where it is large.
    """
    start = history.start.cpu()[..., None]
    began_there = (start == torch.tensor(world.places.nodes)).cumsum(1)
    evidence = tastes.categories.total[..., :1] + (start >= 0).cumsum(1)
    return (tastes.desire * began_there / evidence).amax(-1)


def _hardness(world: World) -> Tensor:
    """How uneven tastes can be, how much is closed, and how much the rule favours near places."""
    places = world.places
    rivalled = places.membership.sum(0)[places.category] > 1
    alphas = [world.place_alpha[:, rivalled].flatten(), torch.ones(1)]
    if len(places.categories) > 1:
        alphas.append(world.category_alpha.flatten())
    even, starts = torch.ones(len(places), dtype=torch.float64), np.unique(places.nodes)[:32]
    chances = world.goal_probs(even / len(places), even, torch.from_numpy(starts)).detach()
    logs = chances.clamp(min=1e-300).log().where(world.planner.allowed[starts], torch.nan)
    steepness = (logs - logs.nanmean(-1, keepdim=True)).abs().nanmean().nan_to_num()
    closed = 1 - prior_minds(world)[1][:, : len(places)].mean()
    return torch.tensor([1 / torch.cat(alphas).min(), closed, steepness]).float()
