"""Derivatives of a likelihood's terms, by automatic differentiation of the program's density.

An assumption may pass a parameter through NumPy, `math` or `float`, which loses its gradient, often
in silence. `lost_gradients` finds such parameters. Their slope and curvature are then read from
the term's values nearby.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from smtom.btom.fit.coordinates import At, Coordinates
from smtom.randomness import stream

Term = Callable[[At], Tensor]  # Log densities, or any numbers that a likelihood is made of.
_NEARBY = 0.01  # Prior standard deviations.
_CHECKED_AT = (3e-3, 1e-5)  # The same. Single precision needs the first, and steep terms the other.
_MOST_CHECKED = 20  # Terms, in search of one on which a parameter has an effect.


class Expansion(NamedTuple):
    """A term near a point, along some directions."""

    values: Tensor  # [...]
    slopes: Tensor  # [direction, ...] of each value; zero where that is −inf
    curvature: Tensor  # [direction, direction] the Hessian of the values' weighted sum


class Neighbourhood:
    """Expands terms around one point, along directions [direction, coordinate]."""

    def __init__(
        self, space: Coordinates, point: Tensor, directions: Tensor, *, differentiable: bool
    ) -> None:
        self._space, self._point, self._directions = space, point, directions
        self._differentiable = differentiable
        self._nearby: dict[tuple[float, ...], At] = {}

    def expand(self, term: Term, weights: Tensor | None = None) -> Expansion:
        """Weights [...] are those of the curvature: by default one for each finite value."""
        if self._differentiable:
            found = self.by_gradients(term, weights)
            if found.slopes.isfinite().all() and found.curvature.isfinite().all():
                return found
        return self.by_values(term, weights, _NEARBY)

    def by_gradients(self, term: Term, weights: Tensor | None = None) -> Expansion:
        """One pass backwards for each direction gives a row of both the slopes and the curvature.

        The gradient of weights · values is linear in the weights, with the slopes as coefficients.
        """
        moved, at = self._tracked
        values = term(at)
        finite = values.isfinite()
        weights = (finite.double() if weights is None else weights.clone()).requires_grad_()
        gradient = derivative((weights * values.where(finite, 0.0)).sum(), [moved], again=True)[0]
        rows = [derivative(entry, [weights, moved]) for entry in gradient]
        slopes, curvature = map(torch.stack, zip(*rows, strict=True))
        return Expansion(values.detach(), slopes.where(finite, 0.0), (curvature + curvature.T) / 2)

    def by_values(self, term: Term, weights: Tensor | None, step: float) -> Expansion:
        """The quadratic through a term's values along each direction, and each pair of them."""
        axes = step * torch.eye(len(self._directions), dtype=torch.float64)
        values = term(self._at(0 * axes[0]))
        weights = values.isfinite().double() if weights is None else weights

        def along(axis: Tensor) -> tuple[Tensor, Tensor]:
            up, down = (term(self._at(side)) - values for side in (axis, -axis))
            known = (up + down).isfinite()
            bend = (weights * (up + down).where(known, 0.0)).sum() / step**2
            return (up - down).where(known, 0.0) / (2 * step), bend

        slopes, bends = map(torch.stack, zip(*map(along, axes), strict=True))
        curvature = bends.diag()
        for i, j in combinations(range(len(axes)), 2):
            both = along(axes[i] + axes[j])[1]  # It is H_ii + 2 H_ij + H_jj.
            curvature[i, j] = curvature[j, i] = (both - bends[i] - bends[j]) / 2
        return Expansion(values, slopes, curvature)

    def ahead(self, term: Term) -> Tensor:
        """A term a little way along the first direction."""
        return term(self._at(_CHECKED_AT[0] * torch.eye(len(self._directions)).double()[0]))

    @cached_property
    def _tracked(self) -> tuple[Tensor, At]:
        moved = torch.zeros(len(self._directions), dtype=torch.float64, requires_grad=True)
        return moved, At(self._space, self._point + moved @ self._directions)

    def _at(self, moved: Tensor) -> At:
        if (key := tuple(moved.tolist())) not in self._nearby:
            self._nearby[key] = At(self._space, self._point + moved @ self._directions)
        return self._nearby[key]


def derivative(value: Tensor, inputs: list[Tensor], *, again: bool = False) -> tuple[Tensor, ...]:
    """The gradients of a number, which are zero where it depends on nothing.

    The graph is kept, since terms share the part of it that made their world's tables.
    """
    if not value.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(
        value, inputs, retain_graph=True, create_graph=again, materialize_grads=True
    )


def lost_gradients(space: Coordinates, point: Tensor, terms: Sequence[Term]) -> list[str]:
    """The declared settings whose derivatives cannot be had, or differ from the terms' changes."""
    lost = []
    # At the start itself, one parameter may be multiplied by another that is zero.
    point = point + torch.from_numpy(stream("gradients").normal(0, 0.02, len(space)))
    # Terms of another kind, such as those of covariates, stand at one end or the other.
    terms = [*terms[:1], *terms[1:][-1:], *terms[1:-1]][:_MOST_CHECKED]
    at, here = At(space, point), dict[int, Tensor]()
    for setting in space.settings:
        own = space.of_setting(setting)
        direction = own * torch.from_numpy(stream(setting).normal(size=len(space)))
        near = Neighbourhood(space, point, direction[None] / direction.norm(), differentiable=True)
        for number, term in enumerate(terms):  # It is judged on the first term that changes.
            if number not in here:
                here[number] = term(at)
            if not near.ahead(term).equal(here[number]):
                break
        if not _is_differentiable(near, term, smooth=not space.in_modules[own].any()):
            lost.append(setting)
    return lost


def _is_differentiable(near: Neighbourhood, term: Term, *, smooth: bool) -> bool:
    """Unless `smooth`, the curvature is not compared."""
    observed = near.by_values(term, None, _CHECKED_AT[0])
    try:
        with warnings.catch_warnings(action="ignore"):  # Torch's own, of a lost gradient.
            found = near.by_gradients(term)
    except Exception:  # It has just worked with floats, so whatever failed needs them.
        return False
    return _agree(found, observed, smooth) or _agree(
        found, near.by_values(term, None, _CHECKED_AT[1]), smooth
    )


def _agree(found: Expansion, observed: Expansion, smooth: bool) -> bool:
    slopes, curvature = observed.slopes, observed.curvature
    size = curvature.abs() + slopes.abs().sum() + 1e-3
    bends_alike = bool((found.curvature - curvature).abs() <= 0.05 * size)
    return bool((found.slopes - slopes).norm() <= 0.01 * slopes.norm() + 1e-7) and (
        bends_alike or not smooth
    )
