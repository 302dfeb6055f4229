"""Version 1 of the `online` recipe, with which runs of format 1 are opened."""

import torch
from torch import Tensor, nn

from smtom.amortized.networks.batches import History, Prefixes
from smtom.amortized.networks.counts import Counts, Landmarks
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.layers import Residual, latest_edge, table, walked_sum
from smtom.amortized.recipes.online import OnlineRecipe
from smtom.amortized.settings import Settings
from smtom.bdi.world import World
from smtom.errors import SmtomError

_EMBEDDING, _WIDTH = 64, 128


class FirstOnline(OnlineRecipe):
    """Wider encoders with a GRU, and no guide."""

    name, version = "online", 1
    is_extended = False

    def __init__(self, world: World, settings: Settings) -> None:
        raise SmtomError(
            "Runs of version 1 of the online recipe open, but that version no longer trains. "
            "Train anew, without `version`."
        )

    @classmethod
    def make_encoders(cls, world: World, streams: tuple[str, ...]) -> Encoders:
        return _FirstEncoders(world, streams)


class _FirstEncoders(Encoders):
    prefix_width = history_width = _WIDTH

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__()
        self.prefixes = _PrefixEncoder(world)
        self.histories = _HistoryEncoder(world, streams) if streams else None

    def prefix(self, prefixes: Prefixes) -> Tensor:
        return self.prefixes(prefixes)

    def history(self, history: History, streams: tuple[str, ...]) -> dict[str, Tensor]:
        return self.histories(history) if self.histories else {}


class _PrefixEncoder(nn.Module):
    """The sum of the edges walked, with the start and the latest edge, through an MLP."""

    def __init__(self, world: World) -> None:
        super().__init__()
        edges = len(world.streets.lengths)
        self.walked = table(edges, _EMBEDDING, 0.02)
        self.latest = table(edges + 1, _EMBEDDING, 0.05)
        self.start = table(len(world.streets), _WIDTH, 0.3)
        self.mix = nn.Linear(2 * _EMBEDDING, _WIDTH)
        self.blocks = nn.Sequential(Residual(_WIDTH, 2 * _WIDTH))

    def forward(self, prefixes: Prefixes) -> Tensor:
        parts = [walked_sum(self.walked, prefixes), self.latest(latest_edge(prefixes))]
        return self.blocks(self.mix(torch.cat(parts, -1)) + self.start(prefixes.nodes[:, :1]))


class _HistoryEncoder(Landmarks):
    """A GRU over running counts, and over routes and starts where they bear on the mind."""

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__(world.streets, routes=world.beliefs.learns, starts=world.choice.uses_start)
        self.counts = Counts(world.places)
        self.mix = nn.Sequential(
            nn.Linear(self.counts.width + self.width, _WIDTH), Residual(_WIDTH, 2 * _WIDTH)
        )
        self.memory = nn.GRU(_WIDTH, _WIDTH // 2, batch_first=True)
        self.recall = nn.Linear(_WIDTH // 2, _WIDTH)
        self.streams = nn.ModuleDict({name: Residual(_WIDTH, 2 * _WIDTH) for name in streams})

    def forward(self, history: History) -> dict[str, Tensor]:  # type: ignore[override]
        mixed = self.mix(torch.cat([self.counts(history), *super().forward(history)], -1))
        mixed = (mixed + self.recall(self.memory(mixed)[0])).flatten(0, 1)
        return {name: block(mixed) for name, block in self.streams.items()}
