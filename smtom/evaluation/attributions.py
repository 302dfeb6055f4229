"""Observers applied to whole logs, as arrays with named axes.

Every dataset here has one `trip` axis over all agents, in the order of the log's agents.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
import xarray as xr
from tqdm import tqdm

from smtom.bdi.logs import Labels, Log, Trips, require_log
from smtom.bdi.observer import Attribution, Observer, asking
from smtom.bdi.traits import summary
from smtom.bdi.watching import before_any_step, watched, watching
from smtom.bdi.world import World
from smtom.btom.oracle import oracle
from smtom.io.logs.answers import thing_axis, trait_axes, variables
from smtom.stats.metrics import log_of
from smtom.workers import SERIAL, Workers

REVEALS = (0.25, 0.5, 0.75, 1.0)
_TOGETHER = 64  # Agents that go to a worker at once, for an observer that has a method `many`.


def default_reveals(held_back: bool) -> Sequence[float]:
    """Held-out trips are predicted, so they are scored from the start alone, and never whole."""
    return (0.0, *REVEALS[:-1]) if held_back else REVEALS


def attribute(
    observer: Observer,
    log: Log,
    reveals: Sequence[float] = REVEALS,
    *,
    now: bool = False,
    hindsight: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> xr.Dataset:
    """An observer's `goal` [trip, reveal, place], and whatever else of `variables` it gives."""
    require_log(log, observer.world.places)
    ask = partial(_attribute, log=log, reveals=reveals, workers=workers, progress=progress)
    ask = partial(ask, now=now, hindsight=hindsight)
    return watched_at_start(ask, observer, watching(observer), _at_start(log, reveals))


def watched_at_start(
    ask: Callable[[Any], xr.Dataset], usual: Any, watcher: Any, at_start: xr.Variable
) -> xr.Dataset:
    """What is asked of an observer or a world, and of its watching self where `at_start` holds."""
    if watcher is usual or not at_start.any():
        return ask(usual)
    if at_start.all():
        return ask(watcher)
    found, started = ask(usual), ask(watcher)
    if "log_goal" in found and "log_goal" not in started:
        started["log_goal"] = started.goal.dims, log_of(started.goal.values)
    cut = [name for name in found if name in started and {*at_start.dims} <= {*found[name].dims}]
    return found.assign({n: found[n].variable.where(~at_start, started[n].variable) for n in cut})


def _at_start(log: Log, reveals: Sequence[float]) -> xr.Variable:
    return xr.Variable(("trip", "reveal"), np.vstack([before_any_step(t, reveals) for t, _ in log]))


def _attribute(
    observer: Observer,
    log: Log,
    reveals: Sequence[float],
    workers: Workers,
    progress: bool,
    **fields: bool,
) -> xr.Dataset:
    ask = asking(observer, **fields)
    parts: Iterable[Attribution]
    if many := getattr(observer, "many", None):
        groups = (log[first : first + _TOGETHER] for first in range(0, len(log), _TOGETHER))
        tasks = (([t for t, _ in group], [t.seen(reveals) for t, _ in group]) for group in groups)
        workers = workers if len(log) > _TOGETHER else SERIAL
        parts = chain.from_iterable(workers.map(partial(many, now=fields["now"]), tasks))
    else:
        parts = workers.map(ask, ((trips, trips.seen(reveals)) for trips, _ in log))
    shown = tqdm(
        parts,
        observer.name,
        len(log),
        leave=False,
        disable=not progress,
        unit="agent",
        delay=2,
        mininterval=1,
    )
    return as_dataset(observer.world, log, reveals, shown)


def attribute_oracle(world: World, log: Log, reveals: Sequence[float] = REVEALS) -> xr.Dataset:
    """The oracle's `goal` [trip, reveal, place], for a labelled log."""

    def ask(world: World) -> xr.Dataset:
        parts = (oracle(world, trips, trips.seen(reveals), labels) for trips, labels in log)
        return as_dataset(world, log, reveals, parts)

    return watched_at_start(ask, world, watched(world), _at_start(log, reveals))


def as_dataset(
    world: World, log: Log, reveals: Sequence[float], attributions: Iterable[Attribution]
) -> xr.Dataset:
    """Join the attributions of a log's agents."""
    parts, dataset = list(attributions), frame_at(world, log, reveals)
    each = [variables(world, part) for part in parts]
    for name, (axes, _) in each[0].items():
        dataset[name] = axes, np.concatenate([own[name][1] for own in each])
    if any(part.log_goal is not None for part in parts):
        logs = [log_of(part.goal) if part.log_goal is None else part.log_goal for part in parts]
        dataset["log_goal"] = dataset.goal.dims, np.concatenate(logs)
    return dataset


def truth(world: World, log: Log) -> xr.Dataset:
    """`goal` [trip] as an index or -1; `closed`, `desire` and each trait, NaN if unlabelled."""
    require_log(log, world.places)

    def gather(pick: Callable[[Labels], np.ndarray | None], *shape: int) -> np.ndarray:
        known = ((pick(labels), (len(trips), *shape)) for trips, labels in log)
        return np.concatenate([np.broadcast_to(np.nan if a is None else a, s) for a, s in known])

    belief = gather(lambda labels: labels.belief, len(world.places.things))
    known = frame(world, log).assign(
        goal=("trip", np.concatenate([trips.goals for trips, _ in log])),
        closed=(("trip", thing_axis(world)), 1 - belief),
        desire=(("trip", "place"), gather(lambda labels: labels.desire, len(world.places))),
    )
    for name, prior in world.traits.items():
        shape = summary(prior, torch.zeros(prior.event_shape)).shape
        values = gather(partial(_trait_label, world, name), *shape)
        known[name] = ("trip", *trait_axes(name, len(shape))), values
    return known


def _trait_label(world: World, name: str, labels: Labels) -> np.ndarray | None:
    if name not in labels.traits:
        return None
    return summary(world.traits[name], torch.tensor(labels.traits[name])).numpy()


def frame_at(world: World, log: Log, reveals: Sequence[float]) -> xr.Dataset:
    """`frame`, with the axis `reveal` and the number of nodes that are `seen` at each."""
    seen = np.vstack([trips.seen(reveals) for trips, _ in log])
    return frame(world, log).assign_coords(reveal=list(reveals), seen=(("trip", "reveal"), seen))


def frame(world: World, log: Log) -> xr.Dataset:
    """The coordinates of a log's trips.

    They are `agent`, `number` (among the agent's trips), `line` (in the file), `history` (earlier
    trips that an observer has), `spell` and `spell_position`.
    """
    columns: dict[str, Callable[[Trips], np.ndarray]] = {
        "agent": lambda trips: np.full(len(trips), trips.agent, dtype=object),
        "number": lambda trips: trips.numbers,
        "line": lambda trips: trips.lines,
        "history": lambda trips: np.arange(len(trips)),
        "spell": lambda trips: trips.spells,
        "spell_position": lambda trips: trips.spell_positions,
    }
    coords = {k: ("trip", np.concatenate([of(t) for t, _ in log])) for k, of in columns.items()}
    names = {"place": list(world.places.ids), thing_axis(world): list(world.places.things)}
    if world.places.possible_worlds:
        names["world"] = list(world.places.possible_worlds)
    return xr.Dataset(coords={**coords, **names})
