"""The state of training, as one file that is replaced whole."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from smtom import files
from smtom.amortized.runs.earlier.weights import as_today
from smtom.amortized.runs.folders import CHECKPOINT, damaged, digest, undamaged


@dataclass
class Progress:
    """Everything that the next step depends on.

    Attributes:
        done: steps taken.
        seconds: spent on them.
        curve: a record for each finished period.
        recent: the losses of each step since.
        best: the weights that validated best.
    """

    network: nn.Module
    optimiser: torch.optim.Optimizer
    done: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    recent: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def weights(self) -> dict[str, Tensor]:
        """A copy of the network's present weights, on the CPU."""
        return _copies(self.network.state_dict())

    def save(self, path: Path) -> None:
        """Write the checkpoint."""
        groups = {"network": self.weights(), "best": self.best}
        groups |= {str(k): _copies(v) for k, v in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{k}": v for group, named in groups.items() for k, v in named.items()}
        plain = json.dumps([self.done, self.seconds, self.curve, self.recent])
        files.write(path, save(tensors, {"progress": plain, "digest": _digest(tensors, plain)}))

    def restore(self, path: Path) -> None:
        """Take up a checkpoint."""
        with undamaged(path), safe_open(path, "pt") as stored:
            tensors = {key: stored.get_tensor(key).clone() for key in stored.keys()}  # noqa: SIM118
            plain, expected = stored.metadata()["progress"], stored.metadata().get("digest")
            if expected not in (None, _digest(tensors, plain)):
                raise damaged(path, "it does not match its digest")
            groups: dict[str, dict[str, Tensor]] = {}
            for key, tensor in tensors.items():
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = tensor
            self.done, self.seconds, self.curve, self.recent = json.loads(plain)
            self.network.load_state_dict(as_today(groups.pop("network"), self.network))
            self.best = as_today(groups.pop("best"), self.network) if "best" in groups else {}
            state = {int(number): values for number, values in groups.items()}
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})


def _digest(tensors: dict[str, Tensor], plain: str) -> str:
    return digest(CHECKPOINT, save(tensors) + plain.encode())


def _copies(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
