"""Whether a question to a run for many worlds is like those of its training."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.conjugate.encoder import ConjugateEncoder
from smtom.amortized.networks.batches import Batch, History, Prefixes
from smtom.amortized.networks.familiarity import Trust, after_unfinished, lengths_so_far
from smtom.amortized.networks.prior import prior_minds
from smtom.bdi.world import World

DOUBTED_TASTES = 0.02  # The share of ordinary questions whose first estimate is called unsettled.


class WorldsTrust(Trust):
    """Doubts long logs, hard worlds, and a first estimate that its last round still moved far.

    Routes need no doubt, since the planner weighs them exactly.
    """

    names = ("tastes", "world", "length", "unfinished", "streets")
    longest: Tensor
    hardest: Tensor
    hardness: Tensor

    def __init__(self, encoder: ConjugateEncoder) -> None:
        super().__init__()
        self._shared = (encoder,)  # In a tuple, so that its weights are stored only once.
        self.register_buffer("limits", torch.zeros(1))
        self.register_buffer("longest", torch.zeros(2))  # Log and spell.
        self.register_buffer("hardest", torch.zeros(3))
        self.register_buffer("hardness", _hardness(encoder.world), persistent=False)

    @torch.no_grad()
    def meet(self, batch: Batch) -> None:
        self.longest.clamp_(min=lengths_so_far(cast(History, batch.history)).amax(0))
        self.hardest.clamp_(min=self.hardness)

    def of_history(self, batch: Batch) -> Tensor:
        history = cast(History, batch.history)
        estimate = self._shared[0].described(history).estimate
        moved = (estimate.tastes.desire - estimate.previous).abs().sum(-1) / 2
        moved = moved.where(estimate.explained, 1.0).nan_to_num(1.0).flatten().to(self.limits)
        harder = (self.hardness > self.hardest).any().expand(len(moved))
        longer = (lengths_so_far(history) > self.longest).any(-1)
        return torch.column_stack([moved, harder, longer, after_unfinished(history)])

    def scores(self, prefixes: Prefixes, of_history: Tensor) -> Tensor:
        impossible = cast(Tensor, prefixes.evidence).isneginf().all(-1, keepdim=True)
        return torch.cat([of_history[:, None].expand(-1, impossible.shape[1], -1), impossible], -1)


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
