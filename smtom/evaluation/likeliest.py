"""Answers that name only the likeliest places.

In place of the axis `place`, a field has the axis `rank`, and `<field>_place` names its entries.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from smtom.batching import batched
from smtom.bdi.logs import Log
from smtom.bdi.observer import Observer
from smtom.bdi.world import World
from smtom.btom.engines import forecasts, has_closed_form
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import frame
from smtom.io.logs.answers import NAMES, trait_axes
from smtom.randomness import threads

MOST_CELLS = 100_000_000  # Trips times places, in one answer.
_ASK_FOR_FEWER = "Ask for each trip's likeliest places alone, as with --top 10."
_FEW = 100  # Places, for which no log is refused.
_BATCH_CELLS = 5_000_000


def require_room(log: Log, places: int, mend: str = _ASK_FOR_FEWER) -> None:
    """Refuse an answer with so many places for each trip, if memory could not hold it."""
    if places > _FEW and (cells := places * sum(len(trips) for trips, _ in log)) > MOST_CELLS:
        raise SmtomError(
            f"The answer would have {cells:,} chances, and the limit is {MOST_CELLS:,}. {mend}"
        )


def forecasts_visits(observer: Observer) -> bool:
    """Whether `visit_forecasts` gives an observer's answers."""
    if not isinstance(observer, Posterior) or observer.world.places.has_map:
        return False
    return observer.engine == "auto" and has_closed_form(observer.world)


def visit_forecasts(
    world: World, log: Log, top: int, *, hindsight: bool, surprise: bool
) -> xr.Dataset:
    """The closed form's `goal` and traits before each visit, with no pass over all the places."""
    with threads(1):
        parts = list(forecasts(world, (trips for trips, _ in log), min(top, len(world.places))))
    found, ids = frame(world, log).drop_vars("place"), np.array(world.places.ids, dtype=object)
    found["goal"] = ("trip", "rank"), np.concatenate([part.chances for part in parts])
    found[f"goal{NAMES}"] = ("trip", "rank"), ids[np.concatenate([part.places for part in parts])]
    agent = np.concatenate([part.agent for part in parts])
    for name in world.traits:
        before = np.concatenate([part.traits[name] for part in parts])
        found[name] = (axes := ("trip", *trait_axes(name, before.ndim - 1))), before
        if hindsight:
            after = np.concatenate([part.traits_after[name] for part in parts])
            found[f"{name}_hindsight"] = axes, after[agent.searchsorted(agent, "right") - 1]
    if surprise:
        found["goal_surprise"] = "trip", 0.0 - np.concatenate([part.log_prob for part in parts])
    return found


def likeliest(answer: Callable[[Log], xr.Dataset], world: World, log: Log, top: int) -> xr.Dataset:
    """What some function answers for a log, cut to the likeliest places a few agents at a time."""
    batches = batched(log, lambda agent: len(agent.trips) * len(world.places), _BATCH_CELLS)
    parts = [_cut(answer(batch), top) for batch in batches]
    return xr.concat(parts, "trip", data_vars="minimal", coords="minimal", compat="override")


def _cut(whole: xr.Dataset, top: int) -> xr.Dataset:
    named = [axis for axis in ("place", "thing") if axis in whole.dims]
    found, top = whole.drop_dims(named), min(top, whole.sizes["place"])
    for name, field in whole.data_vars.items():
        if (axis := field.dims[-1]) in named:
            order = np.argsort(-field.values, kind="stable")[..., :top]
            axes = (*field.dims[:-1], "rank")
            found[name] = axes, np.take_along_axis(field.values, order, -1)
            found[f"{name}{NAMES}"] = axes, whole[axis].values.astype(object)[order]
    return found
