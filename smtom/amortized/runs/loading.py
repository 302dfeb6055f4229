"""Opening a run's folder. It executes nothing."""

import json
from pathlib import Path

from safetensors.torch import load_file

from smtom.amortized.runs.earlier.opening import opened
from smtom.amortized.runs.folders import (
    CURVE,
    FORMAT,
    WEIGHTS,
    WORLD,
    read_config,
    undamaged,
)
from smtom.amortized.runs.run import Run, new_network, take_weights
from smtom.amortized.worlds.recipe import require_taken
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.worlds.file import load_world, map_beside

PRETRAINED = "pretrained"  # The name of the run in this package.


def load_run(path: Path | str, world: World | None = None) -> Run:
    """Open a run, on the CPU whatever it was trained on.

    Args:
        path: the run's folder, or the text "pretrained" for the run that comes with smtom.
        world: the world to answer for. A run for many worlds takes any that it can, and another
            run only its own. If left out it is the run's own, or the built-in world.
    """
    shipped = path == PRETRAINED
    path = Path(__file__).parents[1] / PRETRAINED if shipped else Path(path)
    config = read_config(path)
    if not (path / WEIGHTS).exists():
        raise SmtomError(f"{path} has not finished training. Run `amortize --resume --out {path}`.")
    config.verify(path, without=(WORLD, map_beside(path / WORLD).name) if shipped else ())
    if config.settings.worlds is not None and world is not None:
        require_taken(own := world, config.settings)
    else:
        own = load_world(None if shipped else path / WORLD)
    if world is not None and (differences := own.differences(world)):
        raise SmtomError(f"The run {path} is for another world: {'; '.join(differences)}.")
    network = new_network(own, config.settings)
    with undamaged(path / WEIGHTS):
        weights = load_file(path / WEIGHTS)
    with undamaged(path / CURVE):
        run = Run(path, network.eval(), json.loads((path / CURVE).read_bytes()))
    if config.format < FORMAT:
        return opened(run, config, weights)
    take_weights(network, weights, path)
    return run
