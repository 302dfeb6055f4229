"""Layers that treat all places alike, and so have no weight that belongs to one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.networks.layers import silent
from smtom.bdi.maps.places import Places


class PooledMlp(nn.Module):
    """An MLP for each thing, which also reads the means over its category and over all places.

    The means are weighted by a desire. Barriers have no desire and no category.
    """

    membership: Tensor
    category: Tensor

    def __init__(self, places: Places, inputs: int, width: int) -> None:
        super().__init__()
        self.register_buffer("membership", places.membership.float(), persistent=False)
        self.register_buffer("category", torch.tensor(places.category), persistent=False)
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.of_category = nn.Linear(width, width, bias=False)
        self.of_all = nn.Linear(width, width, bias=False)

    def forward(self, rows: Tensor, desire: Tensor) -> Tensor:
        """[question, thing, width] from rows [question, thing, input] and a desire."""
        hidden = functional.silu(self.first(rows))
        by_category, overall = self.means(hidden, desire)
        context = self.of_category(by_category).index_select(1, self.category)
        if barriers := rows.shape[1] - len(self.category):
            context = functional.pad(context, (0, 0, 0, barriers))
        return functional.silu(self.second(hidden) + context + self.of_all(overall)[:, None])

    def means(self, rows: Tensor, desire: Tensor) -> tuple[Tensor, Tensor]:
        """[question, category, width] and [question, width]."""
        weighted = rows[:, : len(self.category)] * desire[..., None]
        sums = rows.new_zeros(len(rows), self.membership.shape[1], rows.shape[-1])
        sums = sums.index_add(1, self.category, weighted)
        return sums / (desire @ self.membership).clamp(min=1e-20)[..., None], sums.sum(1)


class Correction(nn.Module):
    """One of the first estimates that streams begin with, plus a linear function of the streams."""

    def __init__(self, estimate: int, streams: int, width: int, outputs: int) -> None:
        super().__init__()
        self._estimate, self._shape, self._outputs = estimate, (streams, -1, width), outputs
        self.layer = silent(streams * width, 1)

    def forward(self, streams: Tensor) -> Tensor:
        """[question, output] from some streams, joined."""
        rows = by_thing(streams, self._shape)[:, : self._outputs]
        learned = self.layer(rows.index_fill(-1, self._estimates(rows), 0.0))[..., 0]
        return rows[..., self._estimate] + learned / 4

    def _estimates(self, rows: Tensor) -> Tensor:
        """The columns that hold logits, which are too large to be a layer's inputs."""
        first = torch.arange(0, rows.shape[-1], self._shape[-1], device=rows.device)
        return torch.cat([first, first + 1])


def by_thing(streams: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """[question, thing, stream · width] from streams that were joined as [stream, thing, width]."""
    return streams.unflatten(-1, shape).transpose(1, 2).flatten(2)
