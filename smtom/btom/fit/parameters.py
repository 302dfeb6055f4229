"""The parameters that assumptions declare: their names, their scales and their weak prior."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.world import World

# The prior's standard deviations, about the values that the world had.
DECLARED_SD = 3.0  # Of a number, on its `unbounded` scale.
WEIGHT_SD = 1.0  # Of each weight of a module.
_ON_BOUND = 3.0  # How far from zero the unbounded value is that stands for one on a bound.
_FAR = 2.5  # Prior standard deviations.
_AMPLE = 200  # Trips for each number of a setting that is `shrunk`. With fewer, its prior narrows.


class Declared(NamedTuple):
    """One tensor of a setting that an assumption declares with `parameter`.

    Attributes:
        leaf: its name among the assumption's `parameter_values`.
        start: its value in the world that is fitted.
        in_module: whether it is a module's weight.
        narrowing: a factor on the prior's standard deviation, for a number without bounds.
    """

    role: str
    leaf: str
    low: float
    high: float
    start: Tensor
    in_module: bool
    narrowing: float = 1.0

    @property
    def setting(self) -> str:
        """The role and the setting that it is part of, as in "choice.coefficients"."""
        return f"{self.role}.{self.leaf.partition('.')[0]}"

    @property
    def name(self) -> str:
        """What `fix` and `free` call it. A module is fixed or freed as a whole."""
        return self.setting if self.in_module else f"{self.role}.{self.leaf}"

    @property
    def entries(self) -> list[str]:
        """The name of each of its numbers, as in "choice.appeal[2]"."""
        return [f"{self.name}{list(at) or ''}" for at in np.ndindex(*self.start.shape)]

    @property
    def has_no_bounds(self) -> bool:
        """Whether its numbers may be anything."""
        return math.isinf(self.low) and math.isinf(self.high)

    @property
    def is_on_a_bound(self) -> bool:
        """Whether any of its numbers is."""
        return bool(((self.start == self.low) | (self.start == self.high)).any())

    @property
    def centre(self) -> Tensor:
        """`start` without bounds: a logit between two, a logarithm beside one, or else as it is.

        A value that is on a bound is moved a little inside.
        """
        above, below = self.start - self.low, self.high - self.start
        if self.has_no_bounds:
            return self.start
        logs = (above.log() if self.low > -math.inf else 0) - (
            below.log() if self.high < math.inf else 0
        )
        return torch.as_tensor(logs).nan_to_num(neginf=-_ON_BOUND, posinf=_ON_BOUND)

    @property
    def spread(self) -> Tensor:
        """The prior's standard deviation. Without bounds it grows with the size of `start`."""
        if self.in_module:
            return torch.full_like(self.start, WEIGHT_SD)
        if self.has_no_bounds:
            return self.narrowing * DECLARED_SD * self.start.abs().clamp(min=1.0)
        return torch.full_like(self.start, DECLARED_SD)

    def recentred(self, estimate: Tensor) -> "Declared":
        """With the prior moved to an estimate, for numbers without bounds that ended far from it.

        Such a number has no natural scale, so the prior must not hold it near a poor first guess.
        """
        far = (estimate - self.start).abs() > _FAR * self.spread
        if self.in_module or not (self.has_no_bounds and far.any()):
            return self
        return self._replace(start=torch.where(far, estimate, self.start))

    def value(self, unbounded: Tensor) -> Tensor:
        """The inverse of `centre`."""
        if math.isinf(self.low):
            return unbounded if math.isinf(self.high) else self.high - _exp(-unbounded)
        if math.isinf(self.high):
            return self.low + _exp(unbounded)
        return (self.low + (self.high - self.low) * unbounded.sigmoid()).clamp(self.low, self.high)


def declared_in(world: World) -> list[Declared]:
    """All of a world's declared parameters that have an effect."""
    found = []
    for role, assumption in world.assumptions.items():
        bounds, modules = assumption.parameters(), assumption.modules()
        for leaf, value in assumption.parameter_values().items():
            if not is_named(leaf, _unused(world, role)):
                setting = leaf.partition(".")[0]
                found.append(Declared(role, leaf, *bounds[setting], value, setting in modules))
    return found


def narrowed(declared: Sequence[Declared], world: World, trips: int) -> list[Declared]:
    """Free parameters, with a narrower prior for the `shrunk` settings if the trips are few.

    Under the weak prior, forty coefficients would fit a hundred trips by chance. This is a ridge
    penalty whose weight is in proportion to the numbers for each trip.
    """
    counts = Counter(one.setting for one in declared)
    shrunk = {f"{role}.{name}" for role, one in world.assumptions.items() for name in one.shrunk}
    return [
        one._replace(narrowing=min(math.sqrt(trips / (_AMPLE * counts[one.setting])), 1.0))
        if one.setting in shrunk
        else one
        for one in declared
    ]


def is_named(name: str, given: Collection[str]) -> bool:
    """Whether a dotted name is among some, or is a part of one of them."""
    return any(name == whole or name.startswith(f"{whole}.") for whole in given)


def _unused(world: World, role: str) -> tuple[str, ...]:
    own = getattr(world, role).unused_parameters
    if role == "truth":  # It never switches or becomes aware.
        return (*own, *Beliefs.model_fields)
    return (*own, "aware_rate") if role == "beliefs" and world.truth is None else own


def _exp(logs: Tensor) -> Tensor:
    return logs.clamp(-200, 200).exp()  # A trial step may be wild, and a value must stay finite.
