"""What kind of value a trait has, and how it is reported."""

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import constraints


def is_continuous(prior: TorchDistribution) -> bool:
    """Whether a distribution's values can be mapped one to one to unconstrained numbers."""
    try:
        torch.distributions.biject_to(prior.support)
    except NotImplementedError:
        return False
    return True


def support_of_entries(prior: TorchDistribution) -> constraints.Constraint:
    """A distribution's support, without the wrappers that join independent entries into one."""
    support = prior.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def listed_values(prior: TorchDistribution) -> Tensor:
    """[value] those of a distribution over a few single numbers; none for any other."""
    if prior.event_shape or not prior.has_enumerate_support:
        return torch.zeros(0)
    return prior.enumerate_support(expand=False).unique()


def summary(prior: TorchDistribution, value: Tensor) -> Tensor:
    """What is averaged over minds: one-hot [..., class] for a `Categorical`, or else the value."""
    if isinstance(prior, torch.distributions.Categorical):
        return torch.nn.functional.one_hot(value.long(), prior.probs.shape[-1]).double()
    return value.double()
