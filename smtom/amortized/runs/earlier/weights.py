"""The weights of formats 1 and 2, under today's names and with today's shapes."""

from typing import Any

import torch
from torch import Tensor, nn

from smtom.amortized.networks.counts import Landmarks
from smtom.amortized.networks.goal_heads import LearnedHead

_MOVED = {  # Parts of the network that are now parts of its goal head.
    "evidence_head": "goal_head.evidence",
    "hedge": "goal_head.hedge",
    "correction": "goal_head.correction",
    "since_head": "goal_head.later_evidence",
    "goal_head.0": "goal_head.mlp.0",
    "goal_head.2": "goal_head.mlp.2",
}


def as_today(stored: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Stored weights as a network takes them. Those that it takes already stay as they are."""
    layer = "linear" if isinstance(network.goal_head, LearnedHead) else "evidence"
    moved = _MOVED | {f"goal_head.{n}": f"goal_head.{layer}.{n}" for n in ("weight", "bias")}
    known = network.state_dict().keys()

    def renamed(name: str) -> str:
        for old, new in moved.items():
            if name not in known and f"{name}.".startswith(f"{old}."):
                return new + name.removeprefix(old)
        return name

    return _with_start_embeddings({renamed(n): value for n, value in stored.items()}, network)


def _with_start_embeddings(stored: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """The weights, with each missing embedding added at zero, so that no answer changes.

    A choice rule that declares no `reads` is taken to read the start. These runs left the embedding
    out where such a rule did not seem to use it.
    """
    weights = dict(stored)
    for name, landmarks in network.named_modules():
        if not (isinstance(landmarks, Landmarks) and landmarks.start):
            continue
        if f"{name}.start.weight" in stored:
            continue
        weights[f"{name}.start.weight"] = torch.zeros_like(landmarks.start.weight)
        encoder = name.removesuffix(".landmarks")
        width = 2 * landmarks.start.embedding_dim  # The embedding, and its running mean.
        counts: Any = network.get_submodule(f"{encoder}.counts")
        end = counts.width + landmarks.width
        mix = stored[f"{encoder}.mix.0.weight"]
        before, after = mix.tensor_split([end - width], 1)
        zeros = mix.new_zeros(len(mix), width)
        weights[f"{encoder}.mix.0.weight"] = torch.cat([before, zeros, after], 1)
    return weights
