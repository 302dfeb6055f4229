"""Small layers that several encoders and heads are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.networks.batches import Prefixes


class Residual(nn.Sequential):
    """A vector plus an MLP of it."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width)
        )

    def forward(self, vector: Tensor) -> Tensor:
        return vector + super().forward(vector)


def linear(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer with the paper's initial weights."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def silent(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer whose output begins near zero."""
    layer = linear(inputs, outputs)
    layer.weight.data *= 0.01
    return layer


def table(rows: int, width: int, scale: float) -> nn.Embedding:
    """An embedding whose entries begin with this standard deviation."""
    return nn.Embedding.from_pretrained(torch.randn(rows, width) * scale, freeze=False)


def walked_sum(edges: nn.Embedding, prefixes: Prefixes) -> Tensor:
    """[question, cut, width] the sum of the embeddings of the edges walked by each cut."""
    return running_sum(edges.weight, prefixes.edges, prefixes.seen - 1)


def running_sum(values: Tensor, rows: Tensor, cuts: Tensor) -> Tensor:
    """[path, cut, width] the sum of values [row, width] over the steps before cuts [path, cut].

    `rows` [path, step] is each step's row. It is -1 for a pause, and from a path's last cut on.
    """
    # One bag for each stretch between neighbouring cuts; running sums then give the prefixes.
    moves = functional.pad((rows >= 0).cumsum(1), (1, 0))
    steps, order = moves.gather(1, cuts).sort(dim=1)
    sizes = steps.diff(dim=1, prepend=torch.zeros_like(steps[:, :1])).flatten()
    bags = functional.embedding_bag(rows[rows >= 0], values, sizes.cumsum(0) - sizes, mode="sum")
    rising = bags.unflatten(0, steps.shape).cumsum(1)
    return rising.gather(1, order.argsort(dim=1)[..., None].expand_as(rising))


def latest_edge(prefixes: Prefixes) -> Tensor:
    """[question, cut] one more than the last edge walked; 0 while only the start is seen."""
    return functional.pad(prefixes.edges + 1, (1, 0)).gather(1, prefixes.seen - 1)


def gated_sum(keep: Tensor, values: Tensor) -> Tensor:
    """[agent, trip, width] h such that h[t] = keep[t] · h[t − 1] + values[t].

    The span that each entry covers doubles in every round, so there are log₂(trips) rounds.
    """
    span = 1
    while span < values.shape[1]:
        values = torch.addcmul(values, keep, functional.pad(values, (0, 0, span, -span)))
        keep = keep * functional.pad(keep, (0, 0, span, -span))
        span *= 2
    return values
