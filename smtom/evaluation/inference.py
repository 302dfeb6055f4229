"""Attributions for one log, and their layout as JSON Lines."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from smtom.amortized.runs.run import Run
from smtom.bdi.assumptions.logit.rule import KIND, Logit
from smtom.bdi.held_out import record_of
from smtom.bdi.logs import Agent, Log, require_log
from smtom.bdi.observer import Observer
from smtom.bdi.ruled_out import without_ruled_out
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import attribute
from smtom.evaluation.guarded import Guarded
from smtom.evaluation.likeliest import forecasts_visits, likeliest, require_room, visit_forecasts
from smtom.evaluation.misfit import warn_of_misfit
from smtom.evaluation.surprise import surprises
from smtom.io.logs.answers import fields, trait_axes
from smtom.workers import SERIAL, Workers

_CELLS_A_PART = 1_000_000  # Trips times things.


def infer(
    observer: Observer,
    log: Log,
    *,
    reveal: float | Sequence[float] = 0.5,
    now: bool = False,
    hindsight: bool = False,
    surprise: bool = False,
    top: int | None = None,
    posterior: Posterior | None = None,
    uncorrected: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> xr.Dataset:
    """What an observer makes of each trip of a log: its goal, and the mind behind it.

    The result has `goal`, `closed`, `desire` and each trait, in the log's order.

    Each has the axis `trip`. `closed` is NaN for a thing that no belief of the world closes. The
    coordinate `true_goal` is where each trip ended, or None. A run adds `trusted` and `doubt`. The
    posterior answers the trips that it does not trust, and `answered_by` is "network" or
    "posterior". If the world or the run has learned from a log, the coordinate `learned` marks that
    log's trips, on which the answers are too good.

    Args:
        reveal: the share of each finished trip that the observer is shown, from 0 to 1. A list of
            shares gives the result an axis `reveal`.
        now: also give the mind at the last node that is shown: `intention`, `closed_now`,
            `desire_now` and `<trait>_now`.
        hindsight: also give the mind before each trip in the light of the agent's whole log:
            `closed_hindsight`, `desire_hindsight` and `<trait>_hindsight`.
        surprise: also the posterior's `goal_surprise` and, on a map, `route_surprise`: minus the
            log-probability of the goal given the earlier trips, and of the route given that too.
        top: give only so many of each field's likeliest places, along the axis `rank`. The field
            `<field>_place` names them.
        posterior: the `Posterior` that answers where a run does not trust itself. By default it is
            that of the run's world.
        uncorrected: give a run's own answers, even where it does not trust them.
    """
    if not hasattr(observer, "world"):
        raise SmtomError("Give an observer first, such as smtom.Posterior(world) or a run.")
    if isinstance(observer, Run):
        observer = Guarded.of(observer, posterior, uncorrected=uncorrected)
    if not (reveals := list(dict.fromkeys(np.ravel(reveal).tolist()))):
        raise SmtomError("Give at least one reveal.")
    require_log(log, observer.world.places)
    warn_of_misfit(observer.world, log)
    world = observer.world
    if top is not None and top < 1:
        raise SmtomError("--top must be at least 1.")
    require_room(log, len(reveals) * min(top or len(world.places), len(world.places)))

    def answer(agents: Log) -> xr.Dataset:
        found = attribute(
            observer,
            agents,
            reveals,
            now=now,
            hindsight=hindsight,
            workers=workers,
            progress=progress,
        )
        return _without_ruled_out(world, agents, found.drop_vars("log_goal", errors="ignore"))

    if top is None:
        found = answer(log)
    elif forecasts_visits(observer) and not (now or np.ndim(reveal) or reveal == 1):
        found = visit_forecasts(world, log, top, hindsight=hindsight, surprise=surprise)
    else:
        found = likeliest(answer, world, log, top)
    if surprise and "goal_surprise" not in found:
        exact = observer if isinstance(observer, Posterior) else posterior or Posterior(world)
        found = found.assign({n: ("trip", v) for n, v in surprises(exact, log, workers).items()})
    if isinstance(world.choice, Logit) and KIND in found:
        found.coords[trait_axes(KIND, 1)[0]] = world.choice.kind_names
    if isinstance(observer, Guarded) and "trusted" not in found:
        found.attrs["trusted"] = "unknown"
    if observer.world.learned:
        found.coords["learned"] = "trip", _learned(observer.world, log)
    ends = np.array([*observer.world.places.ids, None], dtype=object)
    found.coords["true_goal"] = "trip", ends[np.concatenate([trips.goals for trips, _ in log])]
    return (found if np.ndim(reveal) else found.isel(reveal=0, missing_dims="ignore")).sortby(
        "line"
    )


def in_parts(log: Log, world: World, top: int | None = None) -> Iterator[Log]:
    """A log as several, whose answers each fit in memory and follow each other in the log's order.

    A part ends only where all of its agents' trips come before the next agent's first.
    """
    part: list[Agent] = []
    cells = last_line = 0
    for agent in log:
        if cells > _CELLS_A_PART and agent.trips.lines.min() > last_line:
            yield part
            part, cells = [], 0
        part.append(agent)
        cells += len(agent.trips) * (top or len(world.places.things))
        last_line = max(last_line, int(agent.trips.lines.max()))
    yield part


def _without_ruled_out(world: World, log: Log, found: xr.Dataset) -> xr.Dataset:
    truths = [trips.truth for trips, _ in log if trips.truth is not None]
    arrays = {name: (values.dims, values.values) for name, values in found.items()}
    return found.assign(without_ruled_out(world, arrays, np.vstack(truths) if truths else None))


def _learned(world: World, log: Log) -> np.ndarray:
    """[trip] whether the world learned from each; None where that cannot be told."""
    record, agents = record_of(world, [log]), [trips for trips, _ in log]
    found = np.concatenate(record.among(world.streets, agents))
    doubted = record.in_doubt(world.streets, agents) | bool(record.unrecorded)
    unknown = doubted.repeat([len(trips) for trips in agents]) & ~found
    return np.where(unknown, np.array(None), found) if unknown.any() else found


def records(attribution: xr.Dataset) -> Iterator[dict[str, Any]]:
    """A record for each trip of `infer`'s result, and for each reveal if it has several."""
    names = {
        axis: attribution[axis].values.tolist()
        for axis in map(str, attribution.indexes)
        if axis not in ("trip", "reveal")
    }
    arrays = {str(n): (tuple(map(str, v.dims)), v.values) for n, v in attribution.data_vars.items()}
    reveals = attribution.reveal.values.tolist() if "reveal" in attribution.dims else [None]
    columns = (attribution[name].values.tolist() for name in ("agent", "number", "true_goal"))
    learned = attribution["learned"].values.tolist() if "learned" in attribution.coords else []
    for row, (agent, number, goal) in enumerate(zip(*columns, strict=True)):
        for cut, reveal in enumerate(reveals):
            record = {"agent_id": agent, "trip": number}
            if reveal is not None:
                record["reveal"] = reveal
            record |= fields(arrays, names, row, cut)
            if learned:
                record["learned"] = learned[row]
            if "trusted" in attribution.attrs:  # A run that cannot tell.
                record["trusted"] = None
            yield record if goal is None else record | {"true_goal": goal}
