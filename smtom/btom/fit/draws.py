"""A marginal likelihood near some draws of the agents' minds.

With z an agent's mind, y its trips and q the density that z was drawn from,

    L(θ) = E_q[p(z, y | θ) / q(z)].

The gradient of the logarithm of this mean is the mean of ∇ log p(z, y | θ) over the posterior,
which is Fisher's identity. Its Hessian is Louis's (1982) observed information.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor
from torch.autograd import functional

from smtom.bdi.logspace import safe_log, scaled_exp
from smtom.btom.fit.coordinates import At, Coordinates
from smtom.btom.fit.derivatives import Neighbourhood, Term, derivative
from smtom.btom.fit.exact import IMPOSSIBLE
from smtom.btom.priors import Priors
from smtom.randomness import threads
from smtom.workers import Workers

MOST_CELLS = 2_000_000  # Trips times beliefs times places times draws, in one graph.
_ONE = torch.ones(1, dtype=torch.float64)


class Estimator(Protocol):
    """Turns the densities of some draws into a log-likelihood. Characters enter in closed form."""

    def log_likelihood(self, stack: Tensor, mix: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
        """That, and [row, draw] the draws' weights, where the densities are mix @ stack.

        Args:
            stack: [layer, row, ..., draw] the densities, and then their slopes.
            mix: [layer] one, and then the step in each declared parameter.
        """

    def part(self, kept: slice) -> Self:
        """That for some of the draws."""

    @classmethod
    def joined(cls, each: Sequence[Self]) -> Self:
        """Those of several parts as one."""


class Part(NamedTuple):
    """The draws for one agent, or for a group that shares them.

    Attributes:
        terms: each gives [row, ..., draw] the densities of a run of the draws.
        values: all of those, at the point that the part was last asked for.
    """

    terms: Sequence[Term]
    estimator: Estimator
    values: Tensor

    def densities(self, at: At) -> Tensor:
        """[row, ..., draw] at a point."""
        return densities(self.terms, at)

    def log_likelihood(self, values: Tensor, priors: Priors) -> Tensor:
        """The estimate from some densities."""
        return self.estimator.log_likelihood(values[None], _ONE, priors)[0]

    def effective(self, priors: Priors) -> float:
        """How many draws count, (Σ w)² / Σ w², in the row that has the fewest."""
        weights = self.estimator.log_likelihood(self.values[None], _ONE, priors)[1]
        return float((weights.sum(-1).square() / weights.square().sum(-1)).nan_to_num().min())

    def slope(self, at: At) -> tuple[float, Tensor]:
        """The estimate and its gradient at a point."""
        if len(self.terms) == 1:
            total = self.log_likelihood(self.densities(at), at.priors)
            return float(total.detach()), derivative(total, [at.point])[0]
        values = self.densities(At(at.space, at.point.detach())).requires_grad_()
        total = self.log_likelihood(values, at.priors)
        weights, gradient = derivative(total, [values, at.point])
        for term in self.terms:  # Each graph is let go before the next is made.
            own = term(at).nan_to_num(neginf=0.0)
            gradient += derivative((weights[..., : own.shape[-1]] * own).sum(), [at.point])[0]
            weights = weights[..., own.shape[-1] :]
        return float(total.detach()), gradient


def densities(terms: Sequence[Term], at: At) -> Tensor:
    """[row, ..., draw] those of all runs of the draws."""
    return torch.cat([term(at) for term in terms], -1)


def run_length(draws: int, cells_each: int) -> int:
    """How many draws go in one term. It divides their number about evenly."""
    runs = -(-draws // max(MOST_CELLS // cells_each, 16))
    return -(-draws // runs)


def log_mean(log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Σ log mean(exp(log weights [row, draw])) over the rows, and the normalised weights."""
    scaled, peak = scaled_exp(log_weights, 1)
    total = scaled.sum(1)
    means = safe_log(total / scaled.shape[1]) + peak
    return means.nan_to_num(neginf=IMPOSSIBLE).sum(), scaled / total.clamp(min=1e-300)[:, None]


class Surface(NamedTuple):
    """The estimate near a point: exact in the characters, and of second order in the rest.

    Attributes:
        pieces: estimators, each with its stack of densities and slopes.
        curvature: the mean over the posterior of the densities' Hessian.
    """

    space: Coordinates
    centre: Tensor
    pieces: Sequence[tuple[Estimator, Tensor]]
    curvature: Tensor

    @classmethod
    def of(cls, parts: Sequence[Part], at: At, workers: Workers, differentiable: bool) -> "Surface":
        """That of parts which were asked for at a point."""
        count = at.space.declared_size
        found = [(part.values[None], at.point.new_zeros(0, 0)) for part in parts]
        if count:
            axes = torch.eye(count, len(at.space), dtype=torch.float64)
            near = Neighbourhood(at.space, at.point, axes, differentiable=differentiable)
            found = list(workers.map(partial(_expanded, near, at.priors), zip(parts)))
        pieces = []
        for kind in dict.fromkeys(type(part.estimator) for part in parts):
            own = [number for number, part in enumerate(parts) if type(part.estimator) is kind]
            estimator = kind.joined([parts[number].estimator for number in own])
            pieces.append((estimator, torch.cat([found[number][0] for number in own], 1)))
        return cls(at.space, at.point, pieces, torch.stack([own for _, own in found]).sum(0))

    def log_likelihood(self, point: Tensor) -> Tensor:
        """The estimate, with each draw's density followed along its slopes."""
        moved = (point - self.centre)[: len(self.curvature)]
        return self._at(self.space.priors(point), moved)[0]

    def cautious(self, caution: float) -> Callable[[Tensor], Tensor]:
        """A function to climb. It is quadratic in the declared parameters, as Newton's method is.

        Far from the centre, the draws with the steepest slopes would promise gains that are not
        there. For the same reason, the variance that other characters add to the weights costs
        `caution` nats.
        """
        priors, still = self.space.priors(self.centre), self.centre.new_zeros(len(self.curvature))
        before, hessian = self._at(priors, still)[1], self.curvature
        if len(still):
            hessian = functional.hessian(lambda moved: self._at(priors, moved)[0], still)

        def function(point: Tensor) -> Tensor:
            here = still.clone().requires_grad_(len(still) > 0)
            value, weights = self._at(self.space.priors(point), here)
            if len(moved := (point - self.centre)[: len(still)]):
                slope = derivative(value, [here], again=True)[0]
                value = value + slope @ moved + moved @ hessian @ moved / 2
            pairs = zip(weights, before, strict=True)
            return value - caution * sum((new - old).square().sum() for new, old in pairs)

        return function

    def _at(self, priors: Priors, moved: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The log-likelihood, and the weights of each piece's draws."""
        mix = torch.cat([_ONE, moved])
        found = [one.log_likelihood(stack, mix, priors) for one, stack in self.pieces]
        bend = moved @ self.curvature @ moved / 2
        return sum((total for total, _ in found), bend), [weights for _, weights in found]

    def part(self, number: int, count: int) -> "Surface":
        """That of one in so many of the draws. What needs no draws stays whole."""
        kept = slice(number, None, count)
        pieces = [
            (one.part(kept), stack[..., kept].contiguous() if stack.shape[-1] > 1 else stack)
            for one, stack in self.pieces
        ]
        return self._replace(pieces=pieces)


def _expanded(near: Neighbourhood, priors: Priors, part: Part) -> tuple[Tensor, Tensor]:
    """A part's stack, and its share of the curvature."""
    values = part.values.clone().requires_grad_()
    with threads(1):
        weights = derivative(part.log_likelihood(values, priors), [values])[0]
        runs = weights.split(-(-weights.shape[-1] // len(part.terms)), -1)
        found = [near.expand(term, own) for term, own in zip(part.terms, runs, strict=True)]
    stack = torch.cat([part.values[None], torch.cat([one.slopes for one in found], -1)])
    return stack, torch.stack([one.curvature for one in found]).sum(0)
