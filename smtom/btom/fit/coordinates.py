"""A world's fitted numbers as one vector, whose weak prior is the standard normal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.characters import LEAST_CONCENTRATION, Character
from smtom.bdi.world import World
from smtom.btom.fit.parameters import DECLARED_SD, Declared
from smtom.btom.priors import Priors

COLUMNS = ["parameter", "value", "low", "high", "identified", "mc_share"]
# The prior's standard deviations, about the values that the world had.
_ALPHA_SD = 1.5  # Of each log concentration, and again of a term that its whole Dirichlet shares.
_WEIGHT_SD = 1.5  # Of each character's log weight.
IDENTIFIED = _ALPHA_SD / 2  # The largest standard error, on the scale of a log or a logit.
_Back = Callable[[Tensor], Tensor]


class Coordinates:
    """Vectors [declared + weight + concentration] in which zero stands for a given world.

    Attributes:
        sizes: how many numbers each of the `declared` has. They come first in a vector.
        folds: for each group of agents, the assumptions that take the place of the world's.
    """

    def __init__(
        self,
        world: World,
        declared: Sequence[Declared],
        *,
        weights: bool = False,
        concentrations: bool = False,
        folds: Sequence[Mapping[str, Assumption]] = ({},),
    ) -> None:
        self.origin, self.declared, self.folds = world, declared, folds
        self.sizes = [one.start.numel() for one in declared]
        characters = len(world.characters)
        self._weights = characters if weights and characters > 1 else 0
        self._free = torch.zeros(0, dtype=torch.bool)  # [category + place]
        self._spread = torch.zeros(0, 0, dtype=torch.float64)
        if concentrations:
            groups = self._priors.groups
            self._free = groups @ groups.sum(0) > 1  # A Dirichlet of one entry has nothing to fit.
            together = groups[self._free] @ groups[self._free].T
            self._spread = _ALPHA_SD * torch.linalg.cholesky(together + torch.eye(len(together)))
        self._blocks = [sum(self.sizes), self._weights, characters * len(self._spread)]

    @cached_property
    def _priors(self) -> Priors:
        return Priors.of(self.origin)

    def beside(self, **parts: Any) -> "Coordinates":
        """The same coordinates, in a world with other assumptions."""
        moved = copy(self)
        moved.origin = self.origin.replace(**parts) if parts else self.origin
        return moved

    def __len__(self) -> int:
        return sum(self._blocks)

    @property
    def declared_size(self) -> int:
        """How many coordinates belong to declared parameters."""
        return self._blocks[0]

    def among(self, chosen: Callable[[Declared], bool]) -> Tensor:
        """[coordinate] whether each belongs to one of some declared parameters."""
        own = torch.tensor([*map(chosen, self.declared), False])
        return own.repeat_interleave(torch.tensor([*self.sizes, len(self) - self.declared_size]))

    @property
    def settings(self) -> list[str]:
        """The settings that the declared parameters are parts of."""
        return list(dict.fromkeys(one.setting for one in self.declared))

    def of_setting(self, setting: str) -> Tensor:
        """[coordinate] whether each belongs to one of those."""
        return self.among(lambda one: one.setting == setting)

    @cached_property
    def in_modules(self) -> Tensor:
        """[coordinate] whether each is a module's weight."""
        return self.among(lambda one: one.in_module)

    def zero(self) -> Tensor:
        """The point that stands for the given world."""
        return torch.zeros(len(self), dtype=torch.float64)

    def priors(self, point: Tensor) -> Priors:
        """The characters at a point."""
        _, weights, entries = point.split(self._blocks)
        log_weight, alpha, groups = self._priors
        if self._weights:
            log_weight = (log_weight + _WEIGHT_SD * weights).log_softmax(0)
        if len(entries):
            factor = (entries.reshape(len(alpha), -1) @ self._spread.T).exp()
            above = (alpha[:, self._free] - LEAST_CONCENTRATION).clamp(min=1e-3)
            alpha = alpha.clone()
            alpha[:, self._free] = (LEAST_CONCENTRATION + above * factor).clamp(max=1e6)
        return Priors(log_weight, alpha, groups)

    def world(self, point: Tensor, *, characters: bool = True) -> World:
        """The world at a point. Its parameters and characters' weights keep their gradients."""
        values: dict[str, dict[str, Tensor]] = {one.role: {} for one in self.declared}
        for one, unbounded in self._unbounded(point):
            values[one.role][one.leaf] = one.value(unbounded)
        parts = {r: getattr(self.origin, r).with_parameters(own) for r, own in values.items()}
        if characters and len(self) > self.declared_size:
            parts["characters"] = self._characters(point)
        return self.origin.replace(**parts) if parts else self.origin

    def _characters(self, point: Tensor) -> dict[str, Character]:
        places, (log_weight, alpha, _) = self.origin.places, self.priors(point)
        found = {}
        for number, (name, character) in enumerate(self.origin.characters.items()):
            changes: dict[str, Any] = {}
            if self._weights:
                weight = log_weight[number].exp()
                changes["weight"] = weight if weight.requires_grad else float(weight)
            if len(self._spread):
                row = alpha[number].tolist()
                changes["categories"] = dict(zip(places.categories, row, strict=False))
                changes["places"] = dict(zip(places.ids, row[-len(places) :], strict=True))
            found[name] = character.model_copy(update=changes)
        return found

    def _unbounded(self, point: Tensor) -> Iterator[tuple[Declared, Tensor]]:
        pieces = point[: self.declared_size].split(self.sizes)
        for one, piece in zip(self.declared, pieces, strict=True):
            yield one, one.centre + one.spread * piece.reshape(one.start.shape)

    def table(self, point: Tensor, covariance: Tensor | None, noise: Tensor | None) -> pd.DataFrame:
        """Estimates with 95% intervals, from the point's covariance and its Monte Carlo part.

        Without a covariance they have none. A module's weights are left out.
        """
        rows = []
        for name, value, back, unit, gradient in self._quantities(point):
            sampling, added = (
                torch.nan if covariance is None else 0.0 if part is None else _along(part, gradient)
                for part in (covariance, noise)
            )
            spread = (sampling + added) ** 0.5
            ends = back(value + 1.96 * spread * value.new_tensor([-1.0, 1.0])).tolist()
            identified = spread < IDENTIFIED * unit
            rows.append((name, float(back(value)), *ends, identified, added**0.5 / spread))
        return pd.DataFrame(rows, columns=COLUMNS)

    def _quantities(self, point: Tensor) -> Iterator[tuple[str, Tensor, _Back, float, Tensor]]:
        """What is reported: a name, an unbounded value, the way back, its unit and its gradient."""
        numbers = iter(range(len(self)))
        for one, unbounded in self._unbounded(point):
            columns = one.entries, unbounded.flatten(), one.spread.flatten(), numbers
            for name, value, spread, number in zip(*columns, strict=False):
                if not one.in_module:
                    gradient = self.zero().index_fill(0, torch.tensor(number), spread)
                    yield name, value, one.value, float(spread) / DECLARED_SD, gradient
        if own := list(self._of_characters(point)):
            jacobian = torch.autograd.functional.jacobian(
                lambda at: torch.stack([value for _, value, _ in self._of_characters(at)]),
                point,
                vectorize=True,
            )
            yield from ((*row, 1.0, slope) for row, slope in zip(own, jacobian, strict=True))

    def _of_characters(self, point: Tensor) -> Iterator[tuple[str, Tensor, _Back]]:
        if len(self) == self.declared_size:
            return
        places, (log_weight, alpha, groups) = self.origin.places, self.priors(point)
        entries = [f"categories.{k}" for k in places.categories]
        entries += [f"places.{j}" for j in places.ids]
        totals = ["categories", *(f"places in {k}" for k in places.categories)]
        dirichlets = groups.T.bool() & self._free if len(self._spread) else groups.T[:0]
        for number, character in enumerate(self.origin.characters):
            name = f"characters.{character}"
            if self._weights:
                yield f"{name}.weight", log_weight[number].exp().logit(1e-12), torch.sigmoid
            for title, members in zip(totals, dirichlets, strict=False):
                if not members.any():
                    continue
                total = alpha[number, members].sum()
                yield f"total of {name}.{title}", total.log(), torch.exp
                for entry in members.nonzero()[:, 0].tolist():
                    own = alpha[number, entry]
                    yield f"{name}.{entries[entry]}", own.log(), torch.exp
                    yield f"mean of {name}.{entries[entry]}", (own / total).logit(), torch.sigmoid


class At:
    """The worlds at one point, each built once for all the terms that need it."""

    def __init__(self, space: Coordinates, point: Tensor) -> None:
        self.space, self.point = space, point
        self._worlds: dict[tuple[int, bool], World] = {}

    def world(self, fold: int = 0, *, characters: bool = True) -> World:
        """That of a fold of the agents; without `characters`, with those of the given world."""
        key = fold, characters and len(self.space) > self.space.declared_size
        if key not in self._worlds:
            space = self.space.beside(**self.space.folds[fold])
            self._worlds[key] = space.world(self.point, characters=characters)
        return self._worlds[key]

    @cached_property
    def priors(self) -> Priors:
        """The characters."""
        return self.space.priors(self.point)


class Estimate(NamedTuple):
    """A posterior mode, with its covariance and that of its Monte Carlo error, where known."""

    space: Coordinates
    point: Tensor
    covariance: Tensor | None = None
    noise: Tensor | None = None


def _along(covariance: Tensor, gradient: Tensor) -> float:
    """The variance of a quantity with some gradient."""
    used = gradient.nonzero()[:, 0]
    return max(float(gradient[used] @ covariance[used][:, used] @ gradient[used]), 0.0)
