"""Stored weights that lack the embedding of starts which their network has today.

A choice rule that declares no `reads` is taken to read the start. Runs of formats 1 and 2 left the
embedding out where such a rule did not seem to use it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from smtom.amortized.networks.counts import Landmarks


def with_start_embeddings(stored: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """The weights, with each missing embedding added at zero, so that no answer changes."""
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
