"""Muon for hidden matrices, and AdamW for the other weights, as one optimiser.

Muon (Jordan et al., 2024) steps along the nearest orthogonal matrix to the momentum. Torch's own
`Muon` finds that matrix in bfloat16, which is slow on processors that lack it.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Newton-Schulz coefficients, as in `torch.optim.Muon`.
_ITERATIONS = 5


class MuonAdamW(torch.optim.AdamW):
    """AdamW, but for the groups of matrices marked `"muon": True`."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("muon"):
                self._muon_step(group)
        super().step()

    def _muon_step(self, group: dict[str, Any]) -> None:
        alike = defaultdict(list)  # Matrices of one shape are orthogonalised together.
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:  # AdamW expects a `step` in every state that it loads.
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            nesterov = weight.grad.lerp(momentum, _MOMENTUM)
            weight.grad = None  # So that AdamW passes over it.
            tall = weight.shape[0] > weight.shape[1]
            wide, direction = (weight.T, nesterov.T) if tall else (weight, nesterov)
            alike[wide.shape].append((wide, direction))
        for (_, columns), pairs in alike.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            rate = group["lr"] * 0.2 * columns**0.5  # Steps then have about the size of AdamW's.
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Wide matrices [matrix, row, column], with their singular values moved to about one."""
    a, b, c = _QUINTIC
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if matrices.shape[2] < 2 * matrices.shape[1]:
        for _ in range(_ITERATIONS):
            gram = matrices @ matrices.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
            matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
        return matrices
    # The same iteration on the small Gram matrix, so that the wide ones are multiplied only twice.
    gram = matrices @ matrices.mT
    factors: list[Tensor] = []
    for number in range(_ITERATIONS):
        gram = factors[-1] @ gram @ factors[-1] if number else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    return reduce(torch.matmul, factors) @ matrices
