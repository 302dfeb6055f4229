"""An attribution's arrays under the names that datasets and lines of JSON give them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from smtom.bdi.observer import Attribution
from smtom.bdi.world import World

NAMES = "_place"  # After a field of the likeliest places alone, it is the field that names them.


def variables(world: World, found: Attribution) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """An attribution's arrays under the names that users meet, each with the names of its axes."""
    before = {"closed": found.closed, "desire": found.desire, **found.traits}
    groups = [
        ("", ("trip", "reveal"), {"goal": found.goal}),
        ("", ("trip",), {name: values for name, values in before.items() if values is not None}),
        ("_now", ("trip", "reveal"), found.now),
        ("_hindsight", ("trip",), found.hindsight),
    ]
    last = {"closed": thing_axis(world), "goal": "place", "intention": "place", "desire": "place"}
    last["truth"] = "world"
    named = {}
    for ending, axes, arrays in groups:
        for name, values in arrays.items():
            own = [last[name]] if name in last else trait_axes(name, values.ndim - len(axes))
            named[name if name == "intention" else name + ending] = (*axes, *own), values
    extras = {name: (("trip", "reveal")[: a.ndim], a) for name, a in found.extras.items()}
    return named | extras


def thing_axis(world: World) -> str:
    """The name of the axis of beliefs, which is that of the places unless there are more things."""
    return "thing" if len(world.places.things) > len(world.places) else "place"


def trait_axes(name: str, count: int) -> list[str]:
    """The names of a trait's own axes, as ArviZ would make them."""
    return [f"{name}_dim_{number}" for number in range(count)]


def fields(
    arrays: Mapping[str, tuple[tuple[str, ...], np.ndarray]],
    names: Mapping[str, Sequence[str]],
    trip: int,
    cut: int,
) -> dict[str, Any]:
    """One trip's and cut's entries of some `variables`, by the names along their last axes.

    What an observer does not attribute is None, and Monte Carlo errors are left out.
    """
    found: dict[str, Any] = dict.fromkeys(("goal", "closed", "desire"))
    for name, (axes, values) in arrays.items():
        if not (name.endswith("_error") or (name.endswith(NAMES) and axes[-1] == "rank")):
            at = (trip, cut) if "reveal" in axes else trip
            own = np.asarray(values[at])
            if name.startswith("closed") or name.endswith("_surprise"):  # NaN for no answer.
                own = np.where(np.isnan(own), np.array(None), own)
            own = own.tolist()
            keys = arrays[name + NAMES][1][at] if axes[-1] == "rank" else names.get(axes[-1])
            found[name] = own if keys is None else dict(zip(keys, own, strict=True))
    return found
