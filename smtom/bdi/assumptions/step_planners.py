"""Planners that choose one step at a time until the goal is reached."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.sparse import csc_array, csr_array, eye_array
from scipy.sparse.csgraph import breadth_first_order, dijkstra
from scipy.sparse.linalg import splu
from torch import Tensor
from torch.nn.functional import pad

from smtom.bdi.assumptions.base import parameter
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.assumptions.options import pick
from smtom.bdi.assumptions.parameters import as_tensor, divided
from smtom.bdi.assumptions.planners import (
    LONGEST_ROUTE,
    NO_FACTS,
    Planner,
    Scorer,
    padded_routes,
    too_long,
    watched_log_chance,
)
from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Sightings, forward_log_likelihood
from smtom.bdi.logspace import safe_log
from smtom.cache import cached
from smtom.errors import SmtomError, UnsupportedError

# A prefix's likelihood needs E[P(seen | seen + R)] over the R steps that remain. That probability
# is written as a sum of exp(−rate · R), since each term's expectation solves one linear system.
_RATES = np.append(0.0, np.geomspace(2e-5, 12.0, 30))
_REMAINING = np.unique(np.rint(np.geomspace(1, LONGEST_ROUTE + 1, 200))).astype(int) - 1
_TOLERANCE = 1e-3  # The largest relative error of that sum.
_SHORTEST_WAY = ("step_logits", "step_log_probs", "reachable")  # What a subclass may change.


class StepPlanner(Planner):
    """A planner with no memory. A subclass gives `step_logits`."""

    @abstractmethod
    def step_logits(self, goal: int) -> np.ndarray | Tensor:
        """[edge] each edge out of a node is taken with probability proportional to exp(this).

        Edges from which the goal cannot be reached are excluded afterwards. `fit` follows the
        gradient of a tensor, and has to search for the parameters behind a NumPy array.

        Args:
            goal: the index of the place that the agent is heading for.
        """

    @cached_property
    def step_log_probs(self) -> Tensor:
        """[place, edge] log P(edge | the node that it leaves, goal). None leaves the goal."""
        self.require_pure("step_logits", 0)
        reachable = self.reachable()
        return torch.stack([self._towards(*each) for each in enumerate(reachable.T)])

    @property
    def plans_many_maps(self) -> bool:
        """Whether `on_maps` is much faster than planning on each map by itself."""
        return False

    def on_maps(self, kept: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """`step_log_probs` and `reachable` [map, ...] on maps with only some edges [map, edge]."""
        tables = torch.full((len(kept), len(self.places), kept.shape[1]), -torch.inf).double()
        reachable = []
        for number, edges in enumerate(kept):
            planner = self if edges.all() else self.bind(self.places.with_edges(edges))
            tables[number, :, torch.from_numpy(np.flatnonzero(edges))] = planner.step_log_probs
            reachable.append(planner.reachable())
        return tables, np.stack(reachable)

    def _towards(self, goal: int, reachable: np.ndarray) -> Tensor:
        """[edge] one goal's `step_log_probs`, given whether each node reaches it."""
        streets, given = self.places.streets, self.step_logits(goal)
        logits = given.double() if torch.is_tensor(given) else torch.tensor(np.array(given, float))
        if logits.shape != streets.lengths.shape:
            raise SmtomError(
                f"{type(self).__name__}.step_logits must return a number for each of the map's "
                f"{len(streets.lengths):,} edges, not an array of shape {tuple(logits.shape)}."
            )
        usable = reachable[streets.targets] & (streets.sources != self.places.nodes[goal])
        usable &= (logits > -torch.inf).numpy()
        self._check_arrives(goal, usable)
        edges = torch.from_numpy(np.flatnonzero(usable))
        sources, kept = torch.from_numpy(streets.sources[usable]).long(), logits[edges]
        nodes = logits.new_zeros(len(streets))
        best = nodes.scatter_reduce(0, sources, kept.detach(), "amax", include_self=False)
        kept = kept - best[sources]
        kept = kept - nodes.index_add(0, sources, kept.exp())[sources].log()
        return torch.full_like(logits, -torch.inf).index_put((edges,), kept)

    @cached_property
    def _by_edge(self) -> Tensor:
        """[place, edge + 1] `step_log_probs`, with −inf for the edge -1."""
        return pad(self.step_log_probs, (0, 1), value=-torch.inf)

    def _check_arrives(self, goal: int, usable: np.ndarray) -> None:
        """Refuse steps, among edges [edge], that leave a walker with no way to the goal."""
        streets = self.places.streets
        edges = streets.targets[usable], streets.sources[usable]
        back = csr_array((np.ones(usable.sum()), edges), shape=streets.graph.shape)
        stuck = self.allowed[:, goal].numpy().copy()
        stuck[breadth_first_order(back, self.places.nodes[goal], return_predecessors=False)] = False
        if stuck.any():
            raise SmtomError(
                f"The planner's steps never lead from node {streets.ids[stuck.argmax()]} to "
                f"{self.places.ids[goal]!r}. Give them finite logits, or rule the pair out in "
                "`reachable`."
            )

    @cached_property
    def _ladder(self) -> np.ndarray:
        """[place · edge] rising keys: a number for goal and node, plus the cumulative chance."""
        streets = self.places.streets
        total = np.exp(self.step_log_probs.detach().numpy()).cumsum(axis=1)
        before = np.pad(total, ((0, 0), (1, 0)))[:, streets.graph.indptr[streets.sources]]
        rung = np.arange(len(self.places))[:, None] * len(streets) + streets.sources
        return (rung + (total - before).clip(max=1)).ravel()

    def sample(self, start: np.ndarray, goal: np.ndarray, facts: Facts = NO_FACTS) -> np.ndarray:
        end, walking, node = self.places.nodes[goal], np.arange(len(start)), start
        steps = [(walking, node)]
        while (going := node != end[walking]).any():
            if len(steps) == LONGEST_ROUTE:
                raise too_long()
            walking = walking[going]
            own = facts.take(start.shape, walking) if facts else facts
            node = self.places.streets.targets[self._next_edge(node[going], goal[walking], own)]
            steps.append((walking, node))
        return padded_routes(steps)

    def _next_edge(self, node: np.ndarray, goal: np.ndarray, facts: Facts) -> np.ndarray:
        """[trip] edges drawn for nodes, goals and facts [trip]."""
        streets = self.places.streets
        if facts:
            chances = self.exit_log_probs(node, goal, facts).exp()
            return streets.exits[node, pick(chances, node.shape).numpy()]
        # The margins keep rounding from reaching a neighbouring node's edges.
        level = 1e-8 + (1 - 2e-8) * torch.rand(len(node), dtype=torch.float64).numpy()
        rung = np.searchsorted(self._ladder, goal * len(streets) + node + level)
        return rung % len(streets.targets)

    def exit_log_probs(self, node: np.ndarray, goal: np.ndarray, facts: Facts) -> Tensor:
        """[..., exit] log P(each of `streets.exits`) for nodes, goals and facts [...]."""
        exits, goals = torch.tensor(self.places.streets.exits[node]), torch.tensor(goal)
        return self.adjusted(self._by_edge[goals[..., None], exits], exits, goals, facts)

    def steps_taken(self, path: np.ndarray, by_exit: Tensor) -> Tensor:
        """[..., step] of log-probabilities [..., step, exit], those of a path's own exits."""
        taken = torch.from_numpy(self.places.streets.neighbours[path[:-1]] == path[1:, None])
        return by_exit.masked_fill(~taken, -torch.inf).amax(-1)

    def _steps(self, path: np.ndarray, goals: np.ndarray, facts: Facts) -> Tensor:
        """[..., goal, step] log P(each step of a path | goal) for facts [...]."""
        if not facts:
            edges = torch.from_numpy(self.places.streets.edges(path))
            return self._by_edge[torch.from_numpy(goals[:, None]), edges]
        by_exit = self.exit_log_probs(path[:-1], goals[:, None], facts.unsqueezed(2))
        return self.steps_taken(path, by_exit)

    def log_prob(self, route: np.ndarray, goal: int, facts: Facts = NO_FACTS) -> Tensor:
        if route[-1] != self.places.nodes[goal]:
            return as_tensor(-torch.inf)
        return self._steps(route, np.array([goal]), facts).sum((-2, -1))

    def route_scorer(
        self, routes: Sequence[np.ndarray], goals: np.ndarray, facts: Facts = NO_FACTS
    ) -> Scorer:
        if facts:
            return super().route_scorer(routes, goals, facts)
        trip = torch.from_numpy(np.repeat(np.arange(len(routes)), [len(r) - 1 for r in routes]))
        edges = torch.from_numpy(np.concatenate([*map(self.places.streets.edges, routes)]))
        goal = torch.tensor(goals)[trip]
        arrives = torch.from_numpy(self.places.nodes[goals] == [route[-1] for route in routes])
        base = safe_log(arrives.double())
        return lambda planner: base.index_add(0, trip, planner._by_edge[goal, edges])

    def prefix_log_likelihood(
        self, path: np.ndarray, seen: np.ndarray, moment: Moment, facts: Facts = NO_FACTS
    ) -> Tensor:
        if not moment.needs_length:
            reachable = self.allowed.numpy()[path[0]]
            chance = np.where(reachable, moment.log_probability(seen, seen)[:, None], -np.inf)
        elif facts:
            raise UnsupportedError(
                f"The planner {self.kind!r} reads {', '.join(self.keywords)}, so each mind has its "
                f"own remaining length, which the moment of observation {moment.kind!r} needs. Use "
                "the moment 'live', or a planner that lists its routes."
            )
        else:
            terms = np.stack([self._exponentials(moment, count) for count in seen.tolist()])
            with np.errstate(divide="ignore"):
                chance = np.log((self._decay[path[seen - 1]] * terms[:, None]).sum(axis=-1))
        steps = self._steps(path[: seen.max()], np.arange(len(self.places)), facts)
        walked = pad(steps.cumsum(-1), (1, 0))[..., torch.from_numpy(seen - 1)]
        return (walked + torch.from_numpy(chance.T)).movedim(-1, 0)

    def sightings_log_likelihood(
        self, sightings: Sightings, moment: Moment | None, facts: Facts = NO_FACTS
    ) -> Tensor:
        streets, goals = self.places.streets, np.arange(len(self.places))[:, None]
        watched = watched_log_chance(self, sightings, moment)

        def chances(state: np.ndarray, exit: np.ndarray) -> Callable[[np.ndarray], Tensor]:
            node = streets.state_ends[1, state]
            by_exit = self.exit_log_probs(node, goals, facts.unsqueezed(2))
            taken = by_exit[..., np.arange(len(exit)), exit].exp().reshape(len(goals), -1)
            table = taken.T.contiguous()[None]
            return lambda _: table

        allowed = self.allowed[int(sightings.nodes[0])]
        return forward_log_likelihood(streets, sightings, allowed, chances, ages=False) + watched

    def expected_steps(self) -> np.ndarray:
        """[node, place] the expected number of steps to each place; NaN where out of reach."""
        steps = np.zeros(self.allowed.shape)
        for goal in range(len(self.places)):
            steps[:, goal] = self._solve(goal, 1.0, self.allowed[:, goal].double().numpy())
        return np.where(self.reachable(), steps, np.nan)

    def _solve(self, goal: int, discount: float, source: np.ndarray) -> np.ndarray:
        """[node] x such that x = source + discount · E[x at the next node]."""
        streets = self.places.streets
        chances = np.exp(self.step_log_probs[goal].numpy())
        step = csc_array((chances, (streets.sources, streets.targets)), shape=streets.graph.shape)
        return splu(csc_array(eye_array(len(streets)) - discount * step)).solve(source)

    @cached_property
    def _decay(self) -> np.ndarray:
        """[node, place, rate] E[exp(−rate · steps that remain)]; zero where out of reach."""
        model = hashlib.sha256(self.step_log_probs.numpy().tobytes() + self.reachable().tobytes())
        key = f"decay 1 {self.places.streets.fingerprint} {model.hexdigest()}"
        return cached(key, self._solve_decay)

    def _solve_decay(self) -> np.ndarray:
        table = np.empty((*self.allowed.shape, len(_RATES)))
        table[..., 0] = self.reachable()
        for goal in range(len(self.places)):
            arrived = (self.places.at_node == goal).astype(float)
            for slot, rate in enumerate(_RATES[1:], start=1):
                table[:, goal, slot] = self._solve(goal, np.exp(-rate), arrived).clip(min=0)
        return table

    @cached_property
    def _fits(self) -> dict[bytes, np.ndarray]:
        return {}

    def _exponentials(self, moment: Moment, seen: int) -> np.ndarray:
        """[rate] coefficients whose sum of exponentials in R is P(seen | seen + R)."""
        chance = moment.probability(np.array(seen), seen + _REMAINING)
        if (chance == chance[0]).all():
            return chance[0] * (_RATES == 0)
        key = chance.tobytes()
        if key not in self._fits:
            basis = np.exp(-np.outer(_REMAINING, _RATES)) / np.maximum(chance, 1e-30)[:, None]
            terms = nnls(basis, np.ones(len(basis)), maxiter=10_000)[0]
            if np.abs(basis @ terms - 1).max() > _TOLERANCE:
                raise UnsupportedError(
                    f"The planner {self.kind!r} cannot be inferred with the moment of observation "
                    f"{moment.kind!r}, whose probability does not fall smoothly with a route's "
                    "length. Use a planner that lists its routes."
                )
            self._fits[key] = terms
        return self._fits[key]


class Stepwise(StepPlanner):
    """Each step is the likelier the less it adds to the shortest way to the goal."""

    kind = "stepwise"

    temperature: float = parameter(
        10.0, low=0.1, high=1e5, description="τ: metres of detour that cost a step a factor of e."
    )

    def step_logits(self, goal: int) -> np.ndarray | Tensor:
        streets = self.places.streets
        way = streets.lengths + self.places.distance[streets.targets, goal]
        # The planner excludes what is out of reach, and an infinity would spoil the gradient.
        return divided(-np.nan_to_num(way, posinf=0.0), self.temperature)

    @property
    def plans_many_maps(self) -> bool:
        own = (getattr(type(self), name) is getattr(Stepwise, name) for name in _SHORTEST_WAY)
        return all(own) and not self.places.has_areas

    def on_maps(self, kept: np.ndarray) -> tuple[Tensor, np.ndarray]:
        if not self.plans_many_maps:
            return super().on_maps(kept)
        # The maps lie side by side in one graph, so one search for each place serves them all.
        streets, nodes = self.places.streets, self.places.nodes
        which, edge = np.nonzero(kept)
        size, first = len(kept) * len(streets), np.arange(len(kept)) * len(streets)
        ends = (first[which] + own[edge] for own in (streets.targets, streets.sources))
        back = csr_array(
            (streets.lengths[edge], tuple(e.astype(np.int32) for e in ends)), (size, size)
        )
        distance = np.stack([dijkstra(back, indices=first + n, min_only=True) for n in nodes])
        distance = distance.reshape(len(nodes), len(kept), -1).swapaxes(0, 1)  # [map, place, node]

        way = streets.lengths + distance[..., streets.targets]
        usable = kept[:, None] & np.isfinite(way) & (streets.sources != nodes[:, None])
        detour = np.subtract(way, distance[..., streets.sources], np.zeros_like(way), where=usable)
        logits, open_to = torch.as_tensor(divided(-detour, self.temperature)), torch.tensor(usable)
        sources = torch.from_numpy(streets.sources).long()
        totals = logits.new_zeros(distance.shape).index_add(2, sources, logits.exp() * open_to)
        log_probs = torch.where(
            open_to, logits - totals.clamp(min=1e-300).log()[..., sources], -torch.inf
        )
        return log_probs, np.isfinite(distance).swapaxes(1, 2)
