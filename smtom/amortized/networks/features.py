"""Whole logs as a batch of the `online` recipe, with whatever the world's assumptions read.

Routes are described by distances on the map, and never by a planner's likelihood.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.nn import functional

from smtom.amortized.networks.batches import Batch, History, Prefixes, PrefixFeatures, padded
from smtom.amortized.networks.counts import totals
from smtom.bdi.facts import Earlier
from smtom.bdi.logs import Trips
from smtom.bdi.situation import situation_of
from smtom.bdi.walks.walk import NEVER, first_seen
from smtom.bdi.world import World

_RECENT = 3  # The most earlier goals that an encoder is shown one by one.
_FAR, _ASTRAY = 1e4, 40.0  # In edges: a place out of reach, and a detour that rules a place out.


class Logs(NamedTuple):
    """What is seen of some agents with the same spells."""

    routes: np.ndarray  # [agent, trip, step] nodes, padded with -1
    goals: np.ndarray  # [agent, trip] places, or -1
    opens: np.ndarray  # [trip]
    covariates: Mapping[str, np.ndarray]  # [agent, trip] for each of the world's `fields`
    truth: np.ndarray | None  # [agent, trip, thing]

    @classmethod
    def of(cls, world: World, trips: Trips) -> "Logs":
        """One agent's."""
        situation_of(world, trips, 0)  # It refuses trips that lack what the world reads.
        covariates = {name: trips.covariates[name][None] for name in world.fields}
        truth = trips.truth[None] if world.truth and trips.truth is not None else None
        return cls(padded(trips.paths)[None], trips.goals[None], trips.opens, covariates, truth)


def online_batch(world: World, logs: Logs, seen: np.ndarray) -> Batch:
    """The batch that asks about every trip of some logs, at cuts [question, cut]."""
    routes = logs.routes.reshape(-1, logs.routes.shape[-1])
    prefixes = Prefixes.cut(world.streets, routes, seen)
    facts = _facts(world, logs)
    situation = _situation(world, facts, len(routes))
    paths = _Paths(world, prefixes.nodes, prefixes.edges, facts.get("truth"))
    steady = torch.cat([situation, *_recent(world, facts)], -1)[:, None]
    measured = paths.measured(prefixes.seen, steady.expand(-1, seen.shape[1], -1))
    prefixes = prefixes._replace(
        measured=measured, noticed=paths.noticed(prefixes.seen), facts=facts
    )

    history = _with_routes(world, History.before(logs.routes, logs.goals, logs.opens), logs.truth)
    situation = situation.unflatten(0, logs.goals.shape)
    if (noticed := history.noticed) is not None:
        closed = facts["truth"].unflatten(0, logs.goals.shape) == 0
        situation = torch.cat([situation, noticed, noticed & closed], -1)
    return Batch(prefixes, history._replace(situation=situation, facts=facts))


def feature_widths(world: World) -> tuple[int, int, int]:
    """The widths of `Prefixes.features`, `History.situation` and `History.walked`."""
    nowhere, things = np.zeros((1, 1), int), len(world.places.things)
    covariates = dict.fromkeys(world.fields, nowhere)
    truth = np.ones((1, 1, things)) if world.truth else None
    logs = Logs(nowhere[..., None], nowhere, np.ones(1, bool), covariates, truth)
    prefixes, history = online_batch(world, logs, nowhere + 1)
    parts: Any = prefixes.features, history.situation, history.walked  # type: ignore[union-attr]
    return tuple(part.shape[-1] for part in parts)


def _facts(world: World, logs: Logs) -> dict[str, Any]:
    """[question, ...] the situation, as assumptions read it."""
    given = {**logs.covariates, **({} if logs.truth is None else {"truth": logs.truth})}
    facts: dict[str, Any] = {n: torch.tensor(v).double().flatten(0, 1) for n, v in given.items()}
    if "earlier" in world.reads:
        trips = logs.goals.shape[1]
        times = logs.covariates.get("time", np.full(logs.goals.shape, np.nan))
        columns = logs.routes[..., 0], logs.goals, times
        earlier = Earlier.of(*columns, trip=np.arange(trips), count=world.remembers or trips)
        facts["earlier"] = Earlier(*(part.flatten(0, 1) for part in earlier))
    return facts


def _situation(world: World, facts: Mapping[str, Any], questions: int) -> Tensor:
    """[question, feature] the time, the covariates and the truth."""
    parts = [torch.zeros(questions, 0)]
    if "time" in facts:
        hours = facts["time"][:, None]
        angle = 2 * torch.pi / 24 * (hours % 24) * torch.tensor([1, 2])
        hour, weekday = (hours % 24).floor(), (hours / 24).floor() % 7
        parts += [angle.sin(), angle.cos(), hour == torch.arange(24), weekday == torch.arange(7)]
    parts += [_covariate(prior, facts[name][:, None]) for name, prior in world.covariates.items()]
    if world.truth:
        parts.append(1 - facts["truth"])
    return torch.cat([part.float() for part in parts], -1)


def _covariate(prior: TorchDistribution, values: Tensor) -> Tensor:
    """[question, feature] one-hot if there are few values, and otherwise on a standard scale."""
    if prior.has_enumerate_support:
        return values == prior.enumerate_support().flatten()
    try:
        mean, spread = (torch.as_tensor(moment) for moment in (prior.mean, prior.stddev))
    except NotImplementedError:
        return values.asinh()
    return ((values - mean) / spread if 0 < spread < torch.inf else values).asinh()


def _recent(world: World, facts: Mapping[str, Any]) -> list[Tensor]:
    """[question, feature] the last few goals and the hours since, if an assumption reads them."""
    if "earlier" not in facts:
        return []
    earlier = facts["earlier"]
    goals = functional.pad(earlier.goal, (_RECENT, 0), value=-1)[:, -_RECENT:]
    parts = [(goals[..., None] == torch.arange(len(world.places))).flatten(1).float()]
    if "time" in facts:
        gap = (facts["time"] - earlier.time[:, -1]).nan_to_num()
        parts.append(gap.asinh().float()[:, None])
    return parts


def _with_routes(world: World, history: History, truth: np.ndarray | None) -> History:
    """The history with `walked`, and with whatever else the routes say of the mind."""
    shape, goal = history.goal.shape, history.goal[..., None]
    parts = [torch.zeros(*shape, 0)]
    if "earlier" in world.reads:
        before = [functional.pad(goal, (0, 0, back, 0), value=-2) for back in range(1, _RECENT + 1)]
        again = torch.cat([earlier[:, : shape[1]] == goal for earlier in before], -1)
        parts += [again, again.any(-1, keepdim=True) & (goal == torch.arange(len(world.places)))]
    if world.routes_are_evidence:
        nodes = history.route.flatten(0, 1).long()
        edges = torch.from_numpy(world.streets.edges(nodes.numpy()))
        was = None if truth is None else torch.tensor(np.roll(truth, 1, axis=1)).flatten(0, 1)
        paths, steps = _Paths(world, nodes, edges, was), (edges >= 0).sum(1, keepdim=True)
        detour = paths.detour(steps)[:, 0].gather(1, goal.flatten(0, 1).clamp(min=0))
        detour = detour * (goal.flatten(0, 1) >= 0)
        own = [detour.log1p(), detour.sqrt(), (detour / (steps + 1)).sqrt(), steps.log1p() / 3]
        parts.append(torch.cat(own, -1).unflatten(0, shape).float())
        history = history._replace(detours=parts[-1])
        if (seen := paths.noticed(steps + 1)) is not None:
            seen = seen[:, 0].unflatten(0, shape)
            noticed = totals(seen.int(), history)[1] > 0
            news = seen & ~functional.pad(noticed, (0, 0, 1, -1))
            gave_up = paths.headed_for_closed().unflatten(0, shape)
            parts.append(gave_up * news[..., : len(world.places)])
            history = history._replace(noticed=noticed, given_up=parts[-1].float())
    return history._replace(walked=torch.cat([part.float() for part in parts], -1))


class _Paths:
    """The geometry of paths [path, step], in units of the map's median edge."""

    def __init__(self, world: World, nodes: Tensor, edges: Tensor, truth: Tensor | None) -> None:
        self._distance, lengths = _scaled_map(world)
        self._nodes, self._places = nodes, len(world.places)
        self._walked = functional.pad((lengths[edges] * (edges >= 0)).cumsum(1), (1, 0))
        self._closed = None if truth is None else truth == 0
        self._first_seen = None
        if world.sight:
            self._first_seen = torch.from_numpy(first_seen(world, nodes.numpy()))

    def noticed(self, seen: Tensor) -> Tensor | None:
        """[path, cut, thing] whether each has been in sight by seen [path, cut] nodes."""
        return None if self._first_seen is None else self._first_seen[:, None] < seen[..., None]

    def detour(self, step: Tensor) -> Tensor:
        """[path, cut, place] how much the steps before [path, cut] add to the way to each place."""
        left = functional.embedding(self._nodes.gather(1, step).clamp(min=0), self._distance)
        at_first = self._distance[self._nodes[:, :1]]
        return (self._walked.gather(1, step)[..., None] + left - at_first).clamp(min=0)

    def measured(self, seen: Tensor, situation: Tensor) -> PrefixFeatures:
        """The features of the first seen [path, cut] nodes."""
        detour, nothing = self.detour(seen - 1), situation[..., :0]
        left = functional.embedding(self._nodes.gather(1, seen - 1), self._distance)
        features = PrefixFeatures(
            nearness=_nearness(detour),
            detour=detour.log1p() / 2,
            detour_since_surprise=nothing,
            distance_left=left.log1p() / 3,
            steps=(seen[..., None].log() / 3).float(),
            noticed=nothing,
            found_closed=nothing,
            given_up=nothing,
            situation=situation,
        )
        if (noticed := self.noticed(seen)) is None:
            return features
        assert self._closed is not None and self._first_seen is not None  # noqa: PT018
        surprises = noticed & self._closed[:, None]
        latest = (self._first_seen[:, None] * surprises).amax(-1)
        since = (detour - self.detour(latest)).clamp(min=0)
        # Nobody makes for a place after finding it closed, so its detour stays as it was.
        until_seen = self._detour_when_seen()[:, None]
        return features._replace(
            nearness=_nearness(until_seen.where(surprises[..., : self._places], detour)),
            detour_since_surprise=(since * (latest > 0)[..., None]).asinh() / 2,
            noticed=noticed.float(),
            found_closed=surprises.float(),
            given_up=self.headed_for_closed()[:, None] * noticed[..., : self._places],
        )

    def headed_for_closed(self) -> Tensor:
        """[path, place] near one for a closed place that the path led straight to, until seen."""
        assert self._closed is not None and self._first_seen is not None  # noqa: PT018
        step = self._first_seen[:, : self._places]
        found = self._closed[:, : self._places] & (step > 0) & (step < NEVER)
        return found / (1 + self._detour_when_seen() / 3)

    def _detour_when_seen(self) -> Tensor:
        """[path, place] each place's detour at the step where it came into sight, if it has."""
        assert self._first_seen is not None
        step = self._first_seen[:, : self._places]
        step = step * (step < NEVER)
        left = self._distance[self._nodes.gather(1, step), torch.arange(self._places)]
        at_first = self._distance[self._nodes[:, 0]]
        return (self._walked.gather(1, step) + left - at_first).clamp(min=0)


def _nearness(detour: Tensor) -> Tensor:
    """[..., place] zero for the place with the least detour, and below it for the others."""
    return -(detour - detour.amin(-1, keepdim=True)).clamp(max=_ASTRAY) / 10


@lru_cache(maxsize=4)
def _scaled_map(world: World) -> tuple[Tensor, Tensor]:
    """Distances [node, place], and lengths [edge + 1] with zero for padding."""
    unit = np.median(world.streets.lengths)
    distance = np.minimum(world.places.distance / unit, _FAR)
    lengths = np.append(world.streets.lengths / unit, 0.0)
    return torch.tensor(distance).float(), torch.tensor(lengths).float()
