"""A Metropolis-Hastings proposal for any continuous target, fitted to the particles.

Each coordinate is sent through a monotone map that makes its quantiles a normal distribution's, and
the result is whitened. There a preconditioned Crank-Nicolson step (Cotter, Roberts, Stuart and
White, 2013) leaves the standard normal unchanged, so it is accepted as often as that fits.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from smtom.btom.engines.general.redraw import shares

_SCALES = 3.0  # The logarithm of the ratio of a random walk's largest step to its smallest.
_LEVELS = torch.linspace(-2.0, 2.0, 7, dtype=torch.float64)  # Normal quantiles that are matched.
_STRAIGHT = 0.1  # The share of a plain normal fit in the map, which keeps it strictly rising.


class Proposal:
    """Each half of the particles is moved by a fit to the other half.

    A fit to a particle itself would drive it away too readily, which biases every chain alike and
    so escapes the reported error. Resampling leaves relatives side by side, in the same half.
    """

    def __init__(self, free: Tensor, effective: float) -> None:
        """Fit to particles [particle, coordinate] that are worth so many independent ones."""
        self._fits = [_Copula(half, effective / 2) for half in reversed(free.chunk(2))]

    def offer(self, free: Tensor, step: float) -> tuple[Tensor, Tensor]:
        """New values, and [particle] log q(old | new) − log q(new | old). A step is at most 1."""
        pairs = zip(self._fits, free.chunk(2), strict=True)
        offered, log_ratio = zip(*(fit.offer(half, step) for fit, half in pairs), strict=True)
        return torch.cat(offered), torch.cat(log_ratio)


class Scale(NamedTuple):
    """A map of each coordinate that is linear within the prior's bulk, and logarithmic beyond."""

    centre: Tensor  # [coordinate]
    spread: Tensor

    @classmethod
    def of(cls, free: Tensor) -> "Scale":
        """For draws [draw, coordinate]. The spread is a standard deviation, if they are normal."""
        centre = free.median(0).values
        return cls(centre, (free - centre).abs().median(0).values / 0.67)

    def changed(self, free: Tensor, factor: float, shift: Tensor | float) -> tuple[Tensor, Tensor]:
        """Values after a linear change on this scale, and [particle] the log of its Jacobian."""
        old = ((free - self.centre) / self.spread).asinh()
        new = factor * old + shift
        log_slopes = new.cosh().log() - old.cosh().log() + math.log(factor)
        return self.centre + self.spread * new.sinh(), log_slopes.sum(1)


class RandomWalk(NamedTuple):
    """Steps of many sizes on the prior's scale, which owe nothing to the particles.

    They spread out the copies of a lone particle, and reach the tails that a fit cuts off.
    """

    scale: Scale

    def offer(self, free: Tensor, step: float) -> tuple[Tensor, Tensor]:
        """As `Proposal.offer`."""
        moved = torch.rand(free.shape) < shares(*free.shape)[:, None]
        size = torch.exp(-_SCALES * torch.rand(len(free), 1))
        return self.scale.changed(free, 1.0, moved * size * torch.randn_like(free))


class _Copula:
    """A Gaussian copula with piecewise linear margins."""

    def __init__(self, free: Tensor, effective: float) -> None:
        spread = free.std(0).clamp(min=1e-6)
        straight = free.mean(0) + spread * _LEVELS[:, None]
        quantiles = free.quantile(torch.special.ndtr(_LEVELS), dim=0)
        self._knots = ((1 - _STRAIGHT) * quantiles + _STRAIGHT * straight).T.contiguous()
        self._levels = _LEVELS.expand_as(self._knots).contiguous()

        normal, _ = _piecewise(free, self._knots, self._levels)
        self._mean, identity = normal.mean(0), torch.eye(free.shape[1], dtype=torch.float64)
        covariance = torch.atleast_2d(normal.T.cov())
        # Shrinkage by as much as the correlations are noise, after Ledoit and Wolf (2004).
        off_diagonal = (covariance * (1 - identity)).square().sum() + 1e-12
        noise = (identity.numel() - len(identity)) / effective
        shrinkage = float((noise / off_diagonal).clamp(0.01, 1.0))
        self._factor = torch.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * identity)

    def offer(self, free: Tensor, step: float) -> tuple[Tensor, Tensor]:
        normal, log_slope = _piecewise(free, self._knots, self._levels)
        old = torch.linalg.solve_triangular(self._factor, (normal - self._mean).T, upper=False).T
        new = math.sqrt(1 - step**2) * old + step * torch.randn_like(old)
        offered, log_back = _piecewise(self._mean + new @ self._factor.T, self._levels, self._knots)
        return offered, log_slope + log_back + (new.square() - old.square()).sum(1) / 2


def _piecewise(values: Tensor, inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Values [particle, coordinate] through the lines between knots [coordinate, knot].

    The outer lines go on for ever. Also returns [particle] the summed logarithms of the slopes.
    """
    values = values.T.contiguous()
    piece = (torch.searchsorted(inputs, values) - 1).clamp(0, inputs.shape[1] - 2)
    slope = (outputs.diff(dim=1) / inputs.diff(dim=1)).gather(1, piece)
    mapped = outputs.gather(1, piece) + slope * (values - inputs.gather(1, piece))
    return mapped.T, slope.log().sum(0)
