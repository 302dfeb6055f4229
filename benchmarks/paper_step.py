"""A training step of the `paper` recipe, against a plainly padded one.

The baseline is the same BDIBottleneck with the same losses and optimiser. Its encoders are
`nn.TransformerEncoder`s, each of its 32 examples is drawn alone and has its own 15 context trips,
and each stream is padded to its longest trip in the batch. Making its batches is not timed.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.measure import timed
from smtom.amortized.networks.batches import Batch, Contexts, Prefixes, Targets, padded
from smtom.amortized.networks.wiring import BDIBottleneck, Network
from smtom.amortized.recipes.paper import RANDOM, RECENT, Paper
from smtom.amortized.recipes.paper_encoders import PaperEncoders
from smtom.amortized.recipes.transformer import WIDTH, sinusoids
from smtom.amortized.settings import Settings
from smtom.bdi.splits import simulate
from smtom.bdi.world import World
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.io.worlds.file import load_world


class PaddedEncoders(PaperEncoders):
    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__(world, streams)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 256, 0.1, batch_first=True, norm_first=True)
        for name in list(self.streams):
            self.streams[name] = nn.TransformerEncoder(
                layer, 3, nn.LayerNorm(WIDTH), enable_nested_tensor=False
            )

    def _encode(self, stream: str, nodes: Tensor, lengths: Tensor) -> Tensor:
        step = torch.arange(int(lengths.max()))
        real = step < lengths[:, None]
        tokens = self.projection(self.position[nodes[:, : len(step)]]) + sinusoids(step)
        tokens = self.streams[stream](
            nn.functional.dropout(tokens, 0.1), src_key_padding_mask=~real
        )
        return (tokens * real[..., None]).sum(1) / lengths[:, None]


class Padded(BDIBottleneck):
    def make_encoders(self) -> PaddedEncoders:
        return PaddedEncoders(self.world, self.streams)


def unshared(recipe: Paper, rng: np.random.Generator) -> tuple[Batch, Targets]:
    """A batch of independent examples, in which no context trip is used twice."""
    agents = [recipe.train[agent] for agent in rng.integers(len(recipe.train), size=recipe.size)]
    asked = [(*agent, rng.integers(RECENT, len(agent.trips))) for agent in agents]
    context = [
        trips.paths[other]
        for trips, _, trip in asked
        for other in (*rng.choice(len(trips), RANDOM, replace=False), *range(trip - RECENT, trip))
    ]
    rows = torch.arange(len(context)).reshape(recipe.size, -1).split([RANDOM, RECENT], 1)
    routes = padded([trips.paths[trip] for trips, _, trip in asked])
    seen = rng.integers(1, (routes >= 0).sum(axis=1, keepdims=True), endpoint=True)
    labels = [(trips.goals[t], truth.desire[t], truth.belief[t]) for trips, truth, t in asked]
    goal, desire, belief = (torch.tensor(np.array(part)) for part in zip(*labels, strict=True))
    contexts = Contexts(torch.tensor(padded(context)), *rows)
    targets = Targets(goal, desire.float(), belief.float(), goal >= 0, torch.ones(len(goal)))
    return Batch(Prefixes.cut(recipe.world.streets, routes, seen), contexts), targets


@click.command(help=__doc__)
@options.graph
@click.option("--steps", default=5, help="Timed steps of the baseline; ours gets eight times more.")
def main(graph: Path | None, steps: int) -> None:
    torch.set_num_threads(1)
    world, settings = load_world(graph=graph), Settings.choose("bdi", "paper")
    recipe = Paper(world, settings, **simulate(world, splits=["train", "val"]))
    rng = np.random.default_rng(0)
    batches = [unshared(recipe, rng) for _ in range(steps + 1)]

    def mean_step(
        network: Network, batch_of: Callable[[int], tuple[Batch, Targets]], count: int
    ) -> float:
        optimiser = recipe.optimiser(network)

        def step(number: int) -> None:
            batch, targets = batch_of(number)
            optimiser.zero_grad()
            torch.stack(list(recipe.losses(network(batch), targets).values())).sum().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()

        step(count)
        return fmean(timed(partial(step, number))[0] for number in range(count))

    plain = mean_step(Padded(world, settings), batches.__getitem__, steps)
    ours = mean_step(BDIBottleneck(world, settings), recipe.batch, 8 * steps)
    rows = [
        [name, f"{seconds:.3f}", f"{seconds * recipe.steps / 3600:.1f}", f"{plain / seconds:.1f}"]
        for name, seconds in {"plainly padded": plain, "paper recipe": ours}.items()
    ]
    print_table([["", "seconds a step", f"hours for {recipe.steps:,}", "times faster"], *rows])


if __name__ == "__main__":
    main()
