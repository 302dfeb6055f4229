"""A network of your own: BDIBottleneck's wiring, with other encoders.

smtom amortize --plugin examples/own_network.py --model plain-gru --out runs/plain-gru
smtom compare --plugin examples/own_network.py runs/plain-gru
"""

import torch
from torch import nn

from smtom import BDIBottleneck, Encoders


class PlainEncoders(Encoders):
    """A GRU over the nodes of the prefix, and a GRU over where the other trips ended."""

    prefix_width = history_width = 32

    def __init__(self, world):
        super().__init__()
        self.nodes = nn.Embedding(len(world.streets) + 1, 32)  # Row 0 is for the padding, -1.
        self.walk = nn.GRU(32, 32, batch_first=True)
        self.remember = nn.GRU(33, 32, batch_first=True)

    def prefix(self, prefixes):
        states, _ = self.walk(self.nodes(prefixes.nodes + 1))
        return states.take_along_dim(prefixes.seen[..., None] - 1, dim=1)

    def history(self, history, streams):
        if hasattr(history, "random"):  # The paper recipe: contexts, as rows of `routes`.
            ends = self._end(history.routes)
            rows = {"desire": history.random, "recent": history.recent}
            return {
                name: (ends[rows[name]] * (rows[name] >= 0)[..., None]).mean(1) for name in streams
            }
        # The online recipe: entry t is the trip before question t, so a GRU sees no later one.
        states, _ = self.remember(
            torch.cat([self._end(history.route), history.opens[..., None]], -1)
        )
        return dict.fromkeys(streams, states.flatten(0, 1))

    def _end(self, routes):
        last = ((routes >= 0).sum(-1, keepdim=True) - 1).clamp(min=0)
        return self.nodes(routes.take_along_dim(last, dim=-1)[..., 0] + 1)


class PlainGru(BDIBottleneck):
    name = "plain-gru"

    def make_encoders(self):
        return PlainEncoders(self.world)
