"""Logarithms of probabilities, with −inf at zero and finite gradients there."""

import torch
from torch import Tensor


def safe_log(probability: Tensor) -> Tensor:
    """The logarithm."""
    impossible = probability == 0
    return probability.masked_fill(impossible, 1.0).log().masked_fill(impossible, -torch.inf)


def scaled_exp(logs: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """exp(logs − peak), and that peak along an axis, which it loses."""
    peak = logs.detach().amax(dim, keepdim=True).nan_to_num(neginf=0.0)
    return (logs - peak).exp(), peak.squeeze(dim)


def log_sum(logs: Tensor, dim: int) -> Tensor:
    """log Σ exp(logs) along an axis."""
    scaled, peak = scaled_exp(logs, dim)
    return safe_log(scaled.sum(dim)) + peak


def log_normalise(logits: Tensor, possible: Tensor) -> Tensor:
    """Log-probabilities along the last axis, among the possible entries; −inf if none is."""
    logits = torch.where(possible, logits, -torch.inf)
    return logits - log_sum(logits, -1).nan_to_num(nan=torch.nan, neginf=0.0)[..., None]


def normalise(weights: Tensor) -> Tensor:
    """Probabilities along the last axis; all zeros if the weights are."""
    total = weights.sum(-1, keepdim=True)
    return weights / torch.where(total > 0, total, 1.0)


def log_sum_by(logs: Tensor, group: Tensor, groups: int, *, dim: int) -> Tensor:
    """log Σ exp(logs) within groups along an axis, given each entry's group; −inf if empty."""
    if groups == len(group) and (groups == 1 or len(group.unique()) == groups):
        return logs if groups == 1 else logs.index_select(dim, group.argsort())
    shape, along = list(logs.shape), [1] * logs.dim()
    shape[dim], along[dim] = groups, -1
    index = group.reshape(along).expand_as(logs)
    peak = logs.new_full(shape, -torch.inf).scatter_reduce(dim, index, logs.detach(), "amax")
    peak = peak.nan_to_num(neginf=0.0)
    scaled = (logs - peak.index_select(dim, group)).exp()
    return safe_log(torch.zeros_like(peak).index_add(dim, group, scaled)) + peak
