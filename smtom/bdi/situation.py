"""What holds before a trip and is no part of the mind: drawn in a simulation, or read from a log.

It is the time, the covariates, the truth and the earlier trips. Observers take all as given, but
for the truth of a task, which they infer where a log leaves it out.
"""

import math
from collections.abc import Iterable, Sequence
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
_GAP = math.log(5.0), 0.8  # The log-normal hours between simulated trips, without a schedule.


def draw_situation(world: World, trips: Sequence[Facts], opens: bool) -> Facts:
    """The situation of the trip that follows some simulated ones."""
    t, found = len(trips), dict[str, Any]()
    if "time" in world.reads:
        found |= _draw_time(world, trips[-1] if trips else None, t)
    for name, prior in world.covariates.items():
        found[name] = pyro.sample(f"{name}_{t}", prior).double()
    found["truth"] = draw_truth(world, t) if opens else trips[-1]["truth"]
    found |= recalled(world, trips[-1] if trips else None, t)
    if t and not world.decides_on_the_way:
        found["active"] = trips[-1]["goal"] < len(world.places)
    return world.facts(found)


def _draw_time(world: World, last: Facts | None, t: int) -> dict[str, Tensor]:
    """The `time` of a trip; and under a schedule, the agent's `trip_rates`."""
    found = {}
    if (schedule := world.schedule) is None:
        gap = pyro.sample(f"gap_{t}", dist.LogNormal(*_GAP) if t else dist.Uniform(0.0, 168.0))
        time = (FIRST_HOUR if last is None else last["time"]) + gap.double()
    elif last is None:
        noise = pyro.sample("trip_rates", dist.Normal(torch.zeros(25), 1.0).to_event(1)).double()
        found["trip_rates"] = own = torch.from_numpy(schedule.own_rates(noise.numpy()))
        share = pyro.sample(f"gap_{t}", dist.Uniform(0.0, 1.0)).double()
        time = torch.as_tensor(schedule.first(FIRST_HOUR, share.numpy(), own.numpy()))
    else:
        found["trip_rates"] = own = last["trip_rates"]
        effort = pyro.sample(f"gap_{t}", dist.Exponential(1.0)).double()
        time = torch.as_tensor(schedule.next(last["time"].numpy(), effort.numpy(), own.numpy()))
    return found | {"time": pyro.deterministic(f"time_{t}", (3600 * time).round() / 3600, 0)}


def recalled(world: World, last: Facts | None, count: int) -> dict[str, Any]:
    """`earlier` and `trail`, where they are read, after so many simulated trips and their last."""
    found: dict[str, Any] = {}
    if "earlier" in world.reads:
        found["earlier"] = _simulated_earlier(world, last, _window(world, count))
    if "trail" in world.reads:
        found["trail"] = _simulated_trail(world, last)
    return found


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
    found = _without_earlier(world, trips, trip)
    if "earlier" in world.reads:
        count = _window(world, int(np.max(trip)))
        times = _times(world, trips)
        found["earlier"] = Earlier.of(trips.starts, trips.goals, times, trip=trip, count=count)
    return world.facts(found)


def _without_earlier(world: World, trips: Trips, trip: int | np.ndarray) -> dict[str, Any]:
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
    if "trail" in world.reads:
        nodes, ends = trips.trail
        at = ends[trip, None] + np.arange(-TRAIL, 0)
        found["trail"] = torch.from_numpy(nodes[at.clip(min=0)])
    return found


def situations_of(world: World, pieces: Iterable[tuple[Trips, np.ndarray]]) -> Facts:
    """[trip] `situation_of` some trips of each of several agents, one agent after another."""
    pieces = list(pieces)
    each = [_without_earlier(world, trips, rows) for trips, rows in pieces]
    found = dict(each[0])
    for name in filter(world.facts(found).shape_of, each[0]):
        found[name] = torch.cat([own[name] for own in each])
    if "earlier" in world.reads:
        found["earlier"] = _earlier_of_all(world, pieces)
    return world.facts(found)


def _earlier_of_all(world: World, pieces: list[tuple[Trips, np.ndarray]]) -> Earlier:
    """They are read from the agents' trips end to end, and other agents' are then blanked."""
    firsts = np.cumsum([0, *(len(trips) for trips, _ in pieces)])[:-1]
    number = np.concatenate([rows for _, rows in pieces])
    trip = number + np.repeat(firsts, [len(rows) for _, rows in pieces])
    columns = [(trips.starts, trips.goals, _times(world, trips)) for trips, _ in pieces]
    start, goal, time = map(np.concatenate, zip(*columns, strict=True))
    count = _window(world, int(number.max()))
    found = Earlier.of(start, goal, time, trip=trip, count=count)
    others = torch.from_numpy(number[:, None] + np.arange(-count, 0) < 0)
    blanks = (-1, -1, torch.nan)
    return Earlier(*(part.masked_fill(others, v) for part, v in zip(found, blanks, strict=True)))


def _times(world: World, trips: Trips) -> np.ndarray:
    return trips.covariates["time"] if "time" in world.reads else np.full(len(trips), np.nan)


def _simulated_earlier(world: World, last: Facts | None, count: int) -> Earlier:
    if last is None:
        return Earlier.of(*torch.zeros(3, 0), trip=0, count=count)
    last = world.facts({"time": torch.tensor(math.nan)}) | last.only(
        ("earlier", "start", "goal", "time")
    )
    goal = last["goal"].masked_fill(last["goal"] == len(world.places), -1)

    def shifted(column: Tensor, new: Tensor) -> Tensor:
        parts = column.expand(*last.shape, -1), new.to(column.dtype).expand(last.shape)[..., None]
        return torch.cat(parts, -1)[..., -count:]

    return Earlier(*map(shifted, last["earlier"], (last["start"], goal, last["time"])))


def _simulated_trail(world: World, last: Facts | None) -> Tensor:
    if last is None:
        return torch.full((TRAIL,), -1, dtype=torch.int32)
    last = last.only(("trail", "route", "goal"))
    trail, route = (last[name].expand(*last.shape, -1) for name in ("trail", "route"))
    added = ((route >= 0).sum(-1) + 1) * (last["goal"] < len(world.places))
    joined = torch.nn.functional.pad(torch.cat([trail, route.int()], -1), (0, 1), value=-1)
    return joined.gather(-1, added[..., None] + torch.arange(TRAIL))


def _window(world: World, count: int) -> int:
    """How many earlier trips are given where there have been some number. It is at least one."""
    return world.remembers or max(count, 1)


def _all_open(world: World) -> Tensor:
    return torch.ones(len(world.places.things), dtype=torch.float64)
