"""The paper's three transformers over latitude and longitude."""

import numpy as np
import torch
from torch import Tensor, nn

from smtom.amortized.networks.batches import Contexts, Prefixes
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.recipes.transformer import WIDTH, Transformer
from smtom.bdi.world import World

_BUCKET = 16  # Trips of similar length that are padded and encoded together, on the CPU.


class PaperEncoders(Encoders):
    """One transformer for each stream. They share only the projection of positions."""

    prefix_width = history_width = WIDTH
    position: Tensor

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__()
        position = world.streets.position[:, ::-1]
        scaled = (position - position.min(axis=0)) / np.ptp(position, axis=0).clip(min=1e-12)
        self.register_buffer("position", torch.tensor(scaled).float(), persistent=False)
        self.projection = nn.Linear(2, WIDTH)
        nn.init.xavier_uniform_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)
        self.streams = nn.ModuleDict({name: Transformer() for name in ("prefix", *streams)})

    def prefix(self, prefixes: Prefixes) -> Tensor:
        nodes = prefixes.nodes.repeat_interleave(prefixes.seen.shape[1], dim=0)
        encoded = self._encode("prefix", nodes, prefixes.seen.flatten())
        return encoded.unflatten(0, prefixes.seen.shape)

    def history(self, history: Contexts, streams: tuple[str, ...]) -> dict[str, Tensor]:
        rows = {"desire": history.random, "recent": history.recent}
        return {name: self._mean(name, history.routes, rows[name]) for name in streams}

    def _mean(self, stream: str, routes: Tensor, rows: Tensor) -> Tensor:
        """The mean embedding of rows [question, context], each distinct row encoded once."""
        distinct, slot = rows.clamp(min=0).unique(return_inverse=True)
        encoded = self._encode(stream, routes[distinct], (routes[distinct] >= 0).sum(1))
        return (nn.functional.embedding(slot, encoded) * (rows >= 0)[..., None]).mean(1)

    def _encode(self, stream: str, nodes: Tensor, lengths: Tensor) -> Tensor:
        order = lengths.argsort(stable=True)
        means = []
        for rows in order.split(_BUCKET if nodes.device.type == "cpu" else 1024):
            tokens = self.projection(self.position[nodes[rows, : int(lengths[rows[-1]])]])
            means.append(self.streams[stream](tokens, lengths[rows]))
        return torch.cat(means)[order.argsort()]
