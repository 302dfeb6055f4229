"""The `online` recipe's encoders: running counts for history, and a bag of edges for the prefix."""

import torch
from torch import Tensor, nn

from smtom.amortized.networks.batches import History, Prefixes
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.features import feature_widths
from smtom.amortized.networks.history import HistoryEncoder
from smtom.amortized.networks.layers import Residual, latest_edge, table, walked_sum
from smtom.bdi.world import World

_EMBEDDING = 16
_PREFIX = 64  # Twice this where a route is evidence of the mind.
_HISTORY = 96
_PAIRS = 32_749  # Rows of the hashed table, at most. A prime, so that pairs spread over them.


class OnlineEncoders(Encoders):
    """Encoders that use no later trip and no unrevealed node."""

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__()
        self.prefixes = PrefixEncoder(world)
        self.prefix_width, self.history_width = self.prefixes.width, _HISTORY
        self.histories = HistoryEncoder(world, _HISTORY) if streams else None
        self.streams = nn.ModuleDict({name: Residual(_HISTORY, _HISTORY) for name in streams})

    def prefix(self, prefixes: Prefixes) -> Tensor:
        return self.prefixes(prefixes)

    def history(self, history: History, streams: tuple[str, ...]) -> dict[str, Tensor]:
        if self.histories is None:
            return {}
        summary = self.histories(history).flatten(0, 1)
        return {name: block(summary) for name, block in self.streams.items()}


class PrefixEncoder(nn.Module):
    """An MLP over the start, the edges walked, the latest edge, that edge from that start, and
    the prefix's features.

    Where routes are few, the last pair all but names the prefix. Pairs share a table by hashing.
    Where routes are many, each place's detour says most, so it also passes by the MLP. Under
    sight, so do two more measures of it, and a sum over edges for each place.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        width = 2 * _PREFIX if world.routes_are_evidence else _PREFIX
        self.places = len(world.places)
        nodes, self.edges = len(world.streets), len(world.streets.lengths) + 1
        self.walked = table(self.edges, _EMBEDDING, 0.02)
        self.latest = table(self.edges, _EMBEDDING, 0.05)
        self.start = table(nodes, _EMBEDDING, 0.3)
        self.pair = table(min(nodes * self.edges, _PAIRS), _EMBEDDING, 0.02)
        inputs = 4 * _EMBEDDING + feature_widths(world)[0] - self.places
        self.mix = nn.Sequential(nn.Linear(inputs, width), Residual(width, 2 * width))
        self.votes = table(self.edges, self.places, 0.01) if world.sight else None
        self.width = width + (4 if self.votes else 1) * self.places

    def forward(self, prefixes: Prefixes) -> Tensor:
        assert prefixes.measured is not None
        nearness, *others = prefixes.measured
        latest = latest_edge(prefixes)
        start = prefixes.nodes[:, :1].expand_as(latest)
        pair = (start * self.edges + latest) % self.pair.num_embeddings
        parts = [
            walked_sum(self.walked, prefixes),
            self.latest(latest),
            self.start(start),
            self.pair(pair),
            *others,
        ]
        outputs = [self.mix(torch.cat(parts, -1)), nearness]
        if self.votes:
            since = 2 * prefixes.measured.detour_since_surprise
            outputs += [(10 * nearness).asinh(), since, walked_sum(self.votes, prefixes)]
        return torch.cat(outputs, -1)
