"""What holds before a trip and is no part of the mind: drawn in a simulation, or read from a log.

It is the time, the covariates, the truth and the earlier trips. Observers take all as given, but
for the truth of a task, which they infer where a log leaves it out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from smtom.bdi.facts import Earlier, Facts
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError

FIRST_HOUR = 473_352.0  # Of simulated time: Monday, 1 January 2024.
TRAIL = 4096  # The nodes of its earlier routes that an agent remembers.
_GAP = math.log(5.0), 0.8  # The log-normal hours between simulated trips.


def draw_situation(world: World, trips: Sequence[Facts], opens: bool) -> Facts:
    """The situation of the trip that follows some simulated ones."""
    t, found = len(trips), dict[str, Any]()
    if "time" in world.reads:
        gap = pyro.sample(f"gap_{t}", dist.LogNormal(*_GAP) if t else dist.Uniform(0.0, 168.0))
        seconds = ((trips[-1]["time"] if t else FIRST_HOUR) + gap.double()).mul(3600).round()
        found["time"] = pyro.deterministic(f"time_{t}", seconds / 3600, event_dim=0)
    for name, prior in world.covariates.items():
        found[name] = pyro.sample(f"{name}_{t}", prior).double()
    found["truth"] = draw_truth(world, t) if opens else trips[-1]["truth"]
    if "earlier" in world.reads:
        found["earlier"] = _simulated_earlier(world, trips)
    if "trail" in world.reads:
        found["trail"] = _simulated_trail(world, trips)
    if t and not world.decides_on_the_way:
        found["active"] = trips[-1]["goal"] < len(world.places)
    return world.facts(found)


def draw_truth(world: World, t: int) -> Tensor:
    """[..., thing] the truth of the spell that a trip opens."""
    if world.truth is None:
        return _all_open(world)
    return pyro.sample(f"truth_{t}", world.truth.initial()).double()


def require_truth(trips: Trips, who: str) -> None:
    """Refuse trips that leave their truth to be inferred, for an observer who cannot do so."""
    if trips.truth is not None and (unknown := np.isnan(trips.truth).any(1)).any():
        raise UnsupportedError(
            f"{trips.where(int(unknown.argmax()))}: {who} must be told the true world. Give the "
            "trip its `truth`, or ask the posterior, which infers it."
        )


def situation_of(world: World, trips: Trips, trip: int | np.ndarray) -> Facts:
    """The start and the situation of one trip of a log, or of several along a leading axis.

    A truth that the log leaves out is not among them.
    """
    found: dict[str, Any] = {"start": torch.tensor(trips.starts[trip])}
    for name in world.fields:
        if name not in trips.covariates:
            raise SmtomError(
                f"{trips.where(0)}: this world reads {name!r}, which the trips lack. Give each "
                "trip that field, and read the log with this world."
            )
        found[name] = torch.tensor(trips.covariates[name][trip], dtype=torch.float64)
    if world.truth is None:
        found["truth"] = _all_open(world)
    elif trips.truth is None or trips.truth.shape[1] != len(world.places.things):
        raise SmtomError(
            f"{trips.where(0)}: this world has a truth, which the trips lack. Give each trip its "
            "`really_closed`, and read the log with this world."
        )
    elif not np.isnan(trips.truth[trip]).any():
        found["truth"] = torch.tensor(trips.truth[trip], dtype=torch.float64)
    if "earlier" in world.reads:
        found["earlier"] = _logged_earlier(world, trips, trip)
    if "trail" in world.reads:
        nodes, ends = trips.trail
        at = ends[trip, None] + np.arange(-TRAIL, 0)
        found["trail"] = torch.from_numpy(nodes[at.clip(min=0)])
    return world.facts(found)


def _logged_earlier(world: World, trips: Trips, trip: int | np.ndarray) -> Earlier:
    times = trips.covariates["time"] if "time" in world.reads else np.full(len(trips), np.nan)
    count = _window(world, int(np.max(trip)))
    return Earlier.of(trips.starts, trips.goals, times, trip=trip, count=count)


def _simulated_earlier(world: World, trips: Sequence[Facts]) -> Earlier:
    count = _window(world, len(trips))
    recent = [world.facts({"time": torch.tensor(math.nan)}) | trip for trip in trips[-count:]]
    names = ("start", "goal", "time")
    shape = np.broadcast_shapes(*(trip.only(names).shape for trip in recent))

    def column(name: str) -> Tensor:
        values = [trip[name].expand(shape) for trip in recent]
        return torch.stack(values, -1) if values else torch.zeros(0)

    start, goal, time = map(column, names)
    goal = goal.masked_fill(goal == len(world.places), -1)
    return Earlier.of(start, goal, time, trip=len(recent), count=count)


def _simulated_trail(world: World, trips: Sequence[Facts]) -> Tensor:
    if not trips:
        return torch.full((TRAIL,), -1, dtype=torch.int32)
    last = trips[-1].only(("trail", "route", "goal"))
    trail, route = (last[name].expand(*last.shape, -1) for name in ("trail", "route"))
    added = ((route >= 0).sum(-1) + 1) * (last["goal"] < len(world.places))
    joined = torch.nn.functional.pad(torch.cat([trail, route.int()], -1), (0, 1), value=-1)
    return joined.gather(-1, added[..., None] + torch.arange(TRAIL))


def _window(world: World, count: int) -> int:
    """How many earlier trips are given where there have been some number. It is at least one."""
    return world.remembers or max(count, 1)


def _all_open(world: World) -> Tensor:
    return torch.ones(len(world.places.things), dtype=torch.float64)
