"""The `online` recipe's summary of an agent's earlier trips."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.networks.batches import History
from smtom.amortized.networks.counts import Counts, Landmarks, log_share, totals
from smtom.amortized.networks.features import feature_widths
from smtom.amortized.networks.layers import Residual, gated_sum
from smtom.bdi.world import World

_MEMORY = 32
_OCCASIONS = 6  # Kinds of situation that visits are counted under, where tastes vary with it.


class HistoryEncoder(nn.Module):
    """An MLP over running counts, with a memory of what it made of them at earlier trips.

    The memory has a mean over the whole log, and a gated sum that can forget. Both are computed
    for all trips at once.
    """

    def __init__(self, world: World, width: int) -> None:
        super().__init__()
        _, situation, walked = feature_widths(world)
        self.counts = Counts(world.places)
        # Routes and exact starts are noise unless the world's minds or choices depend on them.
        self.landmarks = Landmarks(
            world.streets,
            routes=world.beliefs.learns or world.policy is not None,
            starts=world.choice.uses_start,
        )
        self.occasion = nn.Linear(situation, _OCCASIONS) if world.fields else None
        inputs = self.counts.width + self.landmarks.width + 2 * situation + 4 * walked
        inputs += len(world.places) if self.occasion else 0
        self.mix = nn.Sequential(nn.Linear(inputs, width), Residual(width, width))
        self.store = nn.Linear(width, 3 * _MEMORY)
        self.recall = nn.Linear(2 * _MEMORY, width)

    def forward(self, history: History) -> Tensor:
        """[agent, trip, width]."""
        trips = (history.start >= 0).cumsum(1)[..., None]
        mixed = self.mix(self._features(history, trips))
        lasting, fading, gate = self.store(mixed).chunk(3, -1)
        keep = (gate + 2).sigmoid()
        memory = [lasting.cumsum(1) / (trips + 8), gated_sum(keep, (1 - keep) * fading)]
        return mixed + self.recall(torch.cat(memory, -1))

    def _features(self, history: History, trips: Tensor) -> Tensor:
        situation, walked = history.situation, history.walked
        assert situation is not None and walked is not None  # noqa: PT018
        in_log, in_spell = totals(walked, history)
        features = [self.counts(history), *self.landmarks(history)]
        features += [situation, situation.cumsum(1) / (trips + 1)]
        features += [walked, in_log / trips.clamp(min=1), in_log.log1p() / 2, in_spell.log1p() / 2]
        if self.occasion:  # Each earlier goal counts by how like the present its occasion was.
            now = self.occasion(situation).softmax(-1)[..., None]
            then = functional.pad(now, (0, 0, 0, 0, 1, -1))
            visits = (then * self.counts.visits(history)[0][:, :, None]).cumsum(1)
            features.append(log_share((now * visits).sum(2)))
        return torch.cat(features, -1)
