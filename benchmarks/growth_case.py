"""One case of `benchmarks.growth`, which starts it in a process of its own. It prints JSON."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.larger import with_more_nodes, with_more_places
from benchmarks.measure import timed
from smtom.amortized.runs.loading import load_run
from smtom.amortized.settings import Settings
from smtom.amortized.training.loop import train
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.evaluation.attributions import attribute
from smtom.io.logs.file import read_log, write_log
from smtom.io.worlds.file import load_world

STEPS = 8


def stages(world: World, agents: int, trips: int, spell: int, folder: Path) -> dict[str, float]:
    """The CPU seconds of each stage, with nothing in the route cache at first."""
    spells, file = [spell] * (trips // spell), folder / "log.jsonl"
    restarted = world.replace(planner=world.planner.replace())  # It has only the cache on disk.

    def route(of: World) -> None:
        for node in of.places.nodes:
            of.planner.prefix_log_likelihood(np.array([node]), np.array([1]), of.moment)

    seconds = {"routes, cold": timed(lambda: route(world))[0]}
    seconds["routes, warm"], _ = timed(lambda: route(restarted))
    seconds["simulate"], _ = timed(
        lambda: write_log(draw(world, agents, spells).log(world), file, world)
    )
    seconds["read"], log = timed(lambda: read_log(file, world))
    seconds["posterior"], _ = timed(lambda: attribute(Posterior(world), log))
    train(world, Settings.choose(steps=1), folder / "first")  # Torch imports more at first use.
    settings = Settings.choose(steps=STEPS)
    seconds[f"train {STEPS} steps"], run = timed(lambda: train(world, settings, folder / "run"))
    seconds["network"], _ = timed(lambda: attribute(run, log))
    pretrained = load_run("pretrained", world)
    seconds["pretrained"], _ = timed(lambda: attribute(pretrained, log))
    return seconds


def main(graph: str | None, stepwise: bool, nodes: int, places: int, **sizes: int) -> None:
    world = load_world(graph=graph)
    world = with_more_nodes(world, nodes) if nodes > 1 else world
    world = with_more_places(world, places) if places > 1 else world
    world = world.replace(planner=Stepwise()) if stepwise else world
    with TemporaryDirectory() as folder:
        seconds = stages(world, folder=Path(folder), **sizes)
    size = {"nodes": len(world.streets), "places": len(world.places), **sizes}
    print(json.dumps({"size": size, "seconds": seconds}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
