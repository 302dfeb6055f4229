"""The weights of a world's modules, as safetensors files beside it that are named by digest."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from smtom import files
from smtom.bdi.assumptions.parameters import state_name, weights_name
from smtom.bdi.world import World
from smtom.io.worlds.tomlfile import Keys, TomlFile


def write_weights(world: World, folder: Path) -> None:
    """Write those of each module. A file of the same name can only be meant to hold the same."""
    for assumption in world.assumptions.values():
        for _, module in assumption:
            if isinstance(module, nn.Module):
                state = {name: w.contiguous().clone() for name, w in module.state_dict().items()}
                files.write(folder / weights_name(module), save(state))


def read_weights(file: TomlFile, keys: Keys, name: object) -> dict[str, Tensor]:
    """The state dictionary in the file that a world file names at some keys."""
    mend = "Restore it from a copy, or remove this line and fit again."
    path = file.path.parent / str(name)
    if not path.is_file():
        raise file.error(keys, f"there is no file {path}, which holds the weights. {mend}")
    try:
        state = load(path.read_bytes())
    except SafetensorError:
        state = {}
    if state_name(state) != path.name:
        raise file.error(keys, f"{path} does not hold the weights whose digest names it. {mend}")
    return state
