"""Things that a world cannot close. A P(closed) of zero is then an assumption, not a finding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from smtom.bdi.world import World

_FIELDS = ("closed", "closed_now", "closed_hindsight")
_ZERO = 1e-9
_Variables = Mapping[Any, tuple[tuple[Any, ...], np.ndarray]]  # Each array with its axes' names.


def ruled_out(world: World, truth: np.ndarray | None) -> np.ndarray:
    """[trip or 1, thing] whether no agent can believe each closed, given a log's `Trips.truth`."""
    never = ~world.closable[None]
    if truth is None or not (world.sight or world.beliefs.aware_rate):
        return never
    return never & (truth != 0)  # A log may have a closure that the world would not have drawn.


def without_ruled_out(world: World, variables: _Variables, truth: np.ndarray | None) -> _Variables:
    """An observer's variables, with NaN for P(closed) of each thing that is `ruled_out`."""
    never, found = ruled_out(world, truth), dict(variables)
    for name in (name for name in _FIELDS if name in variables):
        axes, values = variables[name]
        blank = never.reshape(len(never), *[1] * (values.ndim - 2), -1)
        if f"{name}_error" in variables:
            blank = blank & (values < _ZERO)  # The posterior follows an edited program too.
            kept = np.where(blank.all(-1), np.nan, 1 - blank.mean(-1))
            error_axes, error = variables[f"{name}_error"]
            found[f"{name}_error"] = error_axes, error / kept  # It was a mean over all things.
        found[name] = axes, np.where(blank, np.nan, values)
    return found
