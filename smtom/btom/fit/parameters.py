"""A world's fitted numbers as one vector, whose weak prior is the standard normal."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smtom.bdi.characters import LEAST_CONCENTRATION, Character
from smtom.bdi.world import World
from smtom.btom.priors import Priors

COLUMNS = ["parameter", "value", "low", "high", "identified", "mc_share"]
# The prior's standard deviations, about the values that the world had.
DECLARED_SD = 3.0  # Of the logit of a declared parameter's position between its bounds.
_ALPHA_SD = 1.5  # Of each log concentration, and again of a term that its whole Dirichlet shares.
_WEIGHT_SD = 1.5  # Of each character's log weight.
IDENTIFIED = _ALPHA_SD / 2  # The largest standard error, on the scale of a log or a logit.
_ON_BOUND = 3.0  # The logit that stands for a value on its upper bound.
_STEP = 0.01  # Of finite differences.
_Back = Callable[[Tensor], Tensor]


class Declared(NamedTuple):
    """A setting that an assumption declares with `parameter`."""

    role: str
    setting: str
    low: float
    high: float

    @property
    def name(self) -> str:
        """As in a world file."""
        return f"{self.role}.{self.setting}"

    def logit(self, world: World) -> float:
        """Its value in a world, unbounded. One that is on a bound is moved a little inside."""
        value = getattr(getattr(world, self.role), self.setting)
        share = (value - self.low) / (self.high - self.low)
        if share in (0, 1):
            return _ON_BOUND if share else -_ON_BOUND
        return float(np.log(share / (1 - share)))

    def value(self, logit: Tensor) -> Tensor:
        """The inverse of `logit`."""
        return (self.low + (self.high - self.low) * logit.sigmoid()).clamp(self.low, self.high)


class Coordinates:
    """Vectors [declared + weight + concentration] in which zero stands for a given world.

    Attributes:
        stencil: [variant, declared] the small steps from which `derivatives` takes derivatives.
    """

    def __init__(
        self,
        world: World,
        declared: Sequence[Declared],
        *,
        weights: bool = False,
        concentrations: bool = False,
    ) -> None:
        self.origin, self.declared, self._priors = world, declared, Priors.of(world)
        characters, groups = len(world.characters), self._priors.groups
        self._weights = characters if weights and characters > 1 else 0
        self._free = torch.zeros(len(groups), dtype=torch.bool)  # [category + place]
        if concentrations:
            self._free = groups @ groups.sum(0) > 1  # A Dirichlet of one entry has nothing to fit.
        together = (groups @ groups.T)[self._free][:, self._free]
        self._spread = _ALPHA_SD * torch.linalg.cholesky(together + torch.eye(len(together)))
        self._sizes = [len(declared), self._weights, characters * len(together)]
        self._logits = torch.tensor([d.logit(world) for d in declared], dtype=torch.float64)
        axes = list(_STEP * torch.eye(len(declared), dtype=torch.float64))
        steps = [*axes, *(a + b for a, b in combinations(axes, 2))]
        self.stencil = torch.stack(
            [torch.zeros_like(self._logits), *steps, *(-step for step in steps)]
        )

    def beside(self, **parts: Any) -> "Coordinates":
        """The same coordinates, in a world with other assumptions that have none of them."""
        moved = copy(self)
        moved.origin = self.origin.replace(**parts)
        return moved

    def __len__(self) -> int:
        return sum(self._sizes)

    def priors(self, point: Tensor) -> Priors:
        """The characters at a point."""
        _, weights, entries = point.split(self._sizes)
        log_weight, alpha, groups = self._priors
        if self._weights:
            log_weight = (log_weight + _WEIGHT_SD * weights).log_softmax(0)
        if len(entries):
            factor = (entries.reshape(len(alpha), -1) @ self._spread.T).exp()
            above = (alpha[:, self._free] - LEAST_CONCENTRATION).clamp(min=1e-3)
            alpha = alpha.clone()
            alpha[:, self._free] = (LEAST_CONCENTRATION + above * factor).clamp(max=1e6)
        return Priors(log_weight, alpha, groups)

    def world(self, point: Tensor) -> World:
        """The world at a point."""
        world, places = self.origin, self.origin.places
        changes: dict[str, dict[str, float]] = {declared.role: {} for declared in self.declared}
        for declared, logit in zip(self.declared, self._declared(point), strict=True):
            changes[declared.role][declared.setting] = float(declared.value(logit))
        if changes:
            parts = {role: getattr(world, role).replace(**own) for role, own in changes.items()}
            world = world.replace(**parts)
        if len(self) == len(self.declared):
            return world
        log_weight, alpha, _ = self.priors(point)
        rows = zip(world.characters, log_weight.exp().tolist(), alpha.tolist(), strict=True)
        characters = {
            name: Character(
                weight=weight if self._weights else world.characters[name].weight,
                categories=dict(zip(places.categories, row, strict=False)),
                places=dict(zip(places.ids, row[len(places.categories) :], strict=True)),
            )
            for name, weight, row in rows
        }
        return world.replace(characters=characters)

    def variants(self, point: Tensor) -> list[World]:
        """The worlds at the stencil's steps from a point, beginning with the point's own."""
        steps = torch.nn.functional.pad(self.stencil, (0, len(self) - len(self.declared)))
        return [self.world(point + step) for step in steps]

    def derivatives(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient [declared] and Hessian of a function, from its values [variant].

        They are central differences. The curvature along the sum of axes i and j is
        H_ii + 2 H_ij + H_jj, which gives the Hessian's other entries.
        """
        count = len(self.declared)
        up, down = (values[1:] - values[0]).reshape(2, len(values) // 2)
        curvature = (up + down) / _STEP**2
        hessian = torch.diag(curvature[:count])
        for (i, j), both in zip(combinations(range(count), 2), curvature[count:], strict=True):
            hessian[i, j] = hessian[j, i] = (both - curvature[i] - curvature[j]) / 2
        return (up - down)[:count] / (2 * _STEP), hessian

    def table(self, point: Tensor, covariance: Tensor, noise: Tensor) -> pd.DataFrame:
        """Estimates with 95% intervals, from the point's covariance and its Monte Carlo part."""

        def unbounded(at: Tensor) -> Tensor:
            return torch.stack([value for _, value, _ in self._quantities(at)])

        jacobian = torch.autograd.functional.jacobian(unbounded, point, vectorize=True)
        sampling, added = (((jacobian @ part) * jacobian).sum(1) for part in (covariance, noise))
        spread, rows = (sampling + added).sqrt(), []
        for row, (name, value, back) in enumerate(self._quantities(point)):
            ends = back(value + 1.96 * spread[row] * torch.tensor([0, -1, 1])).tolist()
            identified = bool(spread[row] < IDENTIFIED)
            rows.append((name, *ends, identified, float(added[row].sqrt() / spread[row])))
        return pd.DataFrame(rows, columns=COLUMNS)

    def _declared(self, point: Tensor) -> Tensor:
        return self._logits + DECLARED_SD * point[: len(self.declared)]

    def _quantities(self, point: Tensor) -> Iterator[tuple[str, Tensor, _Back]]:
        """What is reported: a name, a value on a scale without bounds, and the way back from it."""
        for declared, logit in zip(self.declared, self._declared(point), strict=True):
            yield declared.name, logit, declared.value
        places, (log_weight, alpha, groups) = self.origin.places, self.priors(point)
        entries = [f"categories.{k}" for k in places.categories]
        entries += [f"places.{j}" for j in places.ids]
        totals = ["categories", *(f"places in {k}" for k in places.categories)]
        for number, character in enumerate(self.origin.characters):
            name = f"characters.{character}"
            if self._weights:
                yield f"{name}.weight", log_weight[number].exp().logit(1e-12), torch.sigmoid
            for title, members in zip(totals, groups.T.bool() & self._free, strict=True):
                if not members.any():
                    continue
                total = alpha[number, members].sum()
                yield f"total of {name}.{title}", total.log(), torch.exp
                for entry in members.nonzero()[:, 0].tolist():
                    own = alpha[number, entry]
                    yield f"{name}.{entries[entry]}", own.log(), torch.exp
                    yield f"mean of {name}.{entries[entry]}", (own / total).logit(), torch.sigmoid
