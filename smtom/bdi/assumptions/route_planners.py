"""Planners that choose among a few whole routes."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from smtom.bdi.assumptions.base import is_built_in, parameter, shared_property
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.assumptions.parameters import as_tensor, divided
from smtom.bdi.assumptions.planners import NO_FACTS, Planner, watched_log_chance
from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Sightings, alignments
from smtom.bdi.logspace import log_normalise, log_sum, safe_log
from smtom.bdi.maps.shortest import ShortestPaths
from smtom.cache import cached
from smtom.errors import SmtomError

_KEPT_PAIRS = 100_000  # Of start and goal, whose routes stay in memory.
_Value = TypeVar("_Value")


class _Menu(NamedTuple):
    """All routes from one node. Unused slots have no nodes."""

    nodes: np.ndarray  # [place, route, step], padded with -1
    steps: np.ndarray  # [place, route] number of nodes

    def find(self, route: np.ndarray, goal: int) -> int | None:
        """The slot of a route to a goal, if it has one."""
        for slot in np.flatnonzero(self.steps[goal] == len(route)):
            if (self.nodes[goal, slot, : len(route)] == route).all():
                return int(slot)
        return None

    def sighting(self, path: np.ndarray, seen: np.ndarray, moment: Moment) -> np.ndarray:
        """[cut, place, route] log P(exactly path[:seen[cut]] is observed | the route)."""
        path = path[: min(seen.max(), self.nodes.shape[-1])]
        shared = np.logical_and.accumulate(self.nodes[..., : len(path)] == path, axis=-1).sum(-1)
        cut = seen[:, None, None]
        chance = moment.log_probability(cut, np.maximum(self.steps, cut))
        return np.where(shared >= cut, chance, -np.inf)


class RoutePlanner(Planner):
    """A planner that lists its routes. A subclass gives `routes` and `utility`."""

    @abstractmethod
    def routes(self, start: int, goal: int) -> Sequence[Sequence[int]]:
        """The distinct routes, as nodes, from a node to a place that it can reach.

        Args:
            start: the node that the routes leave.
            goal: the index of the place that they go to.
        """

    @abstractmethod
    def utility(self, route: np.ndarray) -> float | Tensor:
        """A route [step] is taken with probability proportional to exp(this).

        Args:
            route: [step] the nodes of one of the `routes`.
        """

    def _all_routes(self, start: int) -> np.ndarray:
        """[place, route, step] padded with -1."""
        goals = np.flatnonzero(self.allowed[start]).tolist()
        if goals:
            self.require_pure("routes", start, goals[0])
        found = {goal: self.routes(start, goal) for goal in goals}
        most = max(map(len, found.values()), default=1)
        longest = max((len(route) for routes in found.values() for route in routes), default=1)
        nodes = np.full((len(self.places), most, longest), -1, np.int32)
        for goal, routes in found.items():
            if not len(routes):
                raise SmtomError(
                    f"The planner has no route from node {self.places.streets.ids[start]} to "
                    f"{self.places.ids[goal]!r}. Give one, or rule the pair out in `reachable`."
                )
            for slot, route in enumerate(routes):
                nodes[goal, slot, : len(route)] = route
        return nodes

    def _make_menu(self, start: int) -> _Menu:
        nodes = self._all_routes(start)
        return _Menu(nodes, (nodes >= 0).sum(axis=-1))

    def _utilities(self, start: int) -> Tensor:
        """[place, route] the `utility` of each route from a node, and anything in unused slots."""
        nodes, steps = self._menu(start)
        routes = [nodes[goal, slot, : steps[goal, slot]] for goal, slot in np.argwhere(steps)]
        utilities = torch.zeros(steps.shape, dtype=torch.float64)
        if routes:
            self.require_pure("utility", routes[0])
            utilities[torch.from_numpy(steps > 0)] = as_tensor([*map(self.utility, routes)])
        return utilities

    def _make_log_probs(self, start: int) -> Tensor:
        return log_normalise(self._utilities(start), torch.from_numpy(self._menu(start).steps > 0))

    def _remembered(self, make: Callable[[int], _Value]) -> Callable[[int], _Value]:
        return lru_cache(max(len(self.places), _KEPT_PAIRS // len(self.places)))(make)

    @cached_property
    def _menu(self) -> Callable[[int], _Menu]:
        return self._remembered(self._make_menu)

    @cached_property
    def _shared_log_probs(self) -> Callable[[int], Tensor]:
        """[place, route] for a node, before `adjust`."""
        return self._remembered(self._make_log_probs)

    def _log_probs(self, start: int, goal: np.ndarray, facts: Facts) -> Tensor:
        """[..., route] for goals [...] and facts [...]."""
        goals = torch.tensor(goal)
        shared = self._shared_log_probs(start)[goals]
        if not facts:
            return shared
        routes = torch.tensor(self._menu(start).nodes[goal]).long()
        return self.adjusted(shared, routes, goals, facts)

    def sample(self, start: np.ndarray, goal: np.ndarray, facts: Facts = NO_FACTS) -> np.ndarray:
        level = 1 - torch.rand(len(start), dtype=torch.float64).numpy()
        order = np.argsort(start, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(start[order])) + 1)
        menus = [self._menu(int(start[trips[0]])).nodes for trips in groups]
        routes = np.full((len(start), max(nodes.shape[-1] for nodes in menus)), -1, np.int32)
        for trips, nodes in zip(groups, menus, strict=True):
            own = facts.take(start.shape, trips) if facts else facts
            log_probs = self._log_probs(int(start[trips[0]]), goal[trips], own)
            cumulative = np.exp(log_probs.detach().numpy()).cumsum(axis=1)
            slot = (cumulative < level[trips, None] * cumulative[:, -1:]).sum(axis=1)
            routes[trips, : nodes.shape[-1]] = nodes[goal[trips], slot]
        return routes

    def log_prob(self, route: np.ndarray, goal: int, facts: Facts = NO_FACTS) -> Tensor:
        if (slot := self._menu(int(route[0])).find(route, goal)) is None:
            return as_tensor(-torch.inf)
        return self._log_probs(int(route[0]), np.array(goal), facts)[..., slot]

    def prefix_log_likelihood(
        self, path: np.ndarray, seen: np.ndarray, moment: Moment, facts: Facts = NO_FACTS
    ) -> Tensor:
        shown = self._menu(int(path[0])).sighting(path, seen, moment)
        return self._over_routes(int(path[0]), torch.from_numpy(shown), facts)

    def sightings_log_likelihood(
        self, sightings: Sightings, moment: Moment | None, facts: Facts = NO_FACTS
    ) -> Tensor:
        nodes, steps = self._menu(start := int(sightings.nodes[0]))
        seen, length = 1 + np.arange(nodes.shape[-1]), steps[..., None]
        if moment is None:
            chance = seen == length
        elif moment.needs_length:
            chance = moment.probability(seen, np.maximum(length, seen))
        else:
            chance = np.ones(())
        shown = safe_log(torch.from_numpy((alignments(nodes, sightings) * chance).sum(-1)))
        if moment is not None and not moment.needs_length:
            shown = shown + watched_log_chance(self, sightings, moment)[..., None]
        return self._over_routes(start, shown, facts)

    def _over_routes(self, start: int, shown: Tensor, facts: Facts) -> Tensor:
        """[cut, ..., place] from log P(what is seen | route) [cut, place, route]."""
        log_probs = self._log_probs(start, np.arange(len(self.places)), facts.unsqueezed(1))
        for _ in range(log_probs.dim() - 2):
            shown = shown[:, None]
        return log_sum(log_probs + shown, -1)


class KShortest(RoutePlanner):
    """The paper's planner: one of the k shortest simple paths, the shorter the likelier."""

    kind = "k-shortest"

    k: int = Field(default=5, ge=1, le=100, description="How many routes are considered.")
    temperature: float = parameter(
        100.0, low=0.1, high=1e5, description="Metres of extra length that cost a factor of e."
    )

    @shared_property
    def _search(self) -> ShortestPaths:
        return ShortestPaths(self.places.streets)

    def routes(self, start: int, goal: int) -> Sequence[Sequence[int]]:
        return self._search.between(start, int(self.places.nodes[goal]), self.k)

    def utility(self, route: np.ndarray) -> float | Tensor:
        return divided(-self._metres(route), self.temperature)

    def _metres(self, routes: np.ndarray) -> np.ndarray:
        """[...] the lengths of routes [..., step], which may be padded."""
        edges = self.places.streets.edges(routes)
        return np.where(edges >= 0, self.places.streets.lengths[edges], 0.0).sum(axis=-1)

    def _utilities(self, start: int) -> Tensor:
        if type(self).utility is not KShortest.utility:
            return super()._utilities(start)
        return as_tensor(self.utility(self._menu(start).nodes))

    @shared_property
    def _shortest(self) -> Callable[[int], _Menu]:
        return self._remembered(self._make_menu)

    @cached_property
    def _menu(self) -> Callable[[int], _Menu]:
        # A subclass's own routes may depend on its parameters.
        own = (type(self).routes, type(self).reachable) != (KShortest.routes, KShortest.reachable)
        return self._remembered(self._make_menu) if own else self._shortest

    def _all_routes(self, start: int) -> np.ndarray:
        search = super()._all_routes
        if not is_built_in(self.routes):  # The disk cannot tell if it changes.
            return search(start)
        goals = np.where(self.allowed[start], self.places.nodes, -1).tolist()
        key = f"k-shortest 1 {self.places.streets.fingerprint} {self.k} {start} {goals}"
        return cached(key, lambda: search(start))
