"""What the simulator and the observers ask of a planner."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.base import MIND, SITUATION, Assumption
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Gaps, Sightings, was_seen
from smtom.bdi.logspace import log_normalise
from smtom.bdi.maps.places import Places
from smtom.errors import SmtomError, UnsupportedError

LONGEST_ROUTE = 20_000  # Nodes.
NO_FACTS = Facts({}, {})
Scorer = Callable[[Any], Tensor]  # It takes a planner that differs only in its parameters.


class Planner(Assumption):
    """How an agent gets to its goal. Subclass `RoutePlanner` or `StepPlanner` to write one.

    The `facts` that its methods take are those that it reads. Without them, it answers with the
    probabilities that everyone shares. Log-probabilities carry the gradients of its parameters.
    """

    kinds: ClassVar[dict[str, Any]] = {}
    readable = (*MIND, "start", "trail", *SITUATION)
    takes_areas: ClassVar[bool] = False  # Whether its trips may end on any of a place's nodes.
    # The parameters that say how much a step tells of the goal. See `step_scorer`.
    of_trust: ClassVar[tuple[str, ...]] = ()

    def reachable(self) -> np.ndarray:
        """[node, place] whether this planner finds a way."""
        return np.isfinite(self.places.distance)

    @cached_property
    def allowed(self) -> Tensor:
        """[node, place] which goals a trip from each node may have: reachable, and not its own."""
        own = self.places.own_place[:, None] == np.arange(len(self.places))
        return torch.tensor(self.reachable()) & torch.from_numpy(~own)

    @abstractmethod
    def sample(self, start: np.ndarray, goal: np.ndarray, facts: Facts = NO_FACTS) -> np.ndarray:
        """[trip, step] routes, padded with -1, for nodes, places and facts [trip].

        Randomness comes from torch's generator, as everywhere in Pyro.
        """

    @abstractmethod
    def log_prob(self, route: np.ndarray, goal: int, facts: Facts = NO_FACTS) -> Tensor:
        """[...] log P(route [step] | its first node, goal, facts [...]); −inf if impossible."""

    @abstractmethod
    def prefix_log_likelihood(
        self, path: np.ndarray, seen: np.ndarray, moment: Moment, facts: Facts = NO_FACTS
    ) -> Tensor:
        """[cut, ..., place] log P(exactly path[:seen[cut]] is seen | start, goal, facts [...])."""

    def sightings_log_likelihood(
        self, sightings: Sightings, moment: Moment | None, facts: Facts = NO_FACTS
    ) -> Tensor:
        """[sighting, ..., place] log P(the sightings up to each | start, goal, facts [...]).

        It sums over all that may have happened in the gaps. With no moment, the trip ends there.
        """
        raise UnsupportedError(
            f"The planner {self.kind!r} cannot sum over a gap. Use a RoutePlanner or a StepPlanner."
        )

    def seen_log_likelihood(
        self,
        path: np.ndarray,
        gaps: Gaps,
        seen: np.ndarray,
        moment: Moment,
        facts: Facts = NO_FACTS,
        start: int | None = None,
    ) -> Tensor:
        """`prefix_log_likelihood` of a path that may have gaps, and a `start` that was not seen."""
        if all(again >= seen.max() for _, again in gaps):
            return self.prefix_log_likelihood(path, seen, moment, facts)
        path = path[: seen.max()]
        sightings, count = Sightings.of(path, gaps), was_seen(len(path), gaps).cumsum()[seen - 1]
        if start is not None:
            sightings, count = sightings.from_start(start), count + 1
        return self.sightings_log_likelihood(sightings, moment, facts)[torch.from_numpy(count - 1)]

    def route_scorer(
        self, routes: Sequence[np.ndarray], goals: np.ndarray, facts: Facts = NO_FACTS
    ) -> Scorer:
        """A function that gives [trip] `log_prob` of many routes, with goals and facts [trip].

        `fit` calls it at each step, so a subclass does here what depends on no parameter.
        """
        own = [facts.take(goals.shape, np.array(trip)) for trip in range(len(goals))]
        return lambda planner: torch.stack([*map(planner.log_prob, routes, goals.tolist(), own)])

    def step_scorer(self, routes: Sequence[np.ndarray], facts: Facts = NO_FACTS) -> Scorer:
        """A function that gives [node, place] log P(what each route does at each node | goal).

        Only a planner that has parameters `of_trust` needs it, and only those vary between calls.
        `fit` chooses them by how well the prefixes of routes then predict their goals.
        """
        raise NotImplementedError

    def on_fewer_streets(self, places: Places) -> Self:
        """This planner for the same places, on the map without some edges."""
        return self

    def adjust(self, log_probs: Tensor, options: Tensor, goal: Tensor, **read: Any) -> Tensor:
        """[..., option] logits: what a planner that reads something makes of its own choices.

        Args:
            log_probs: [..., option] the log-probabilities that `utility` or `step_logits` gives
                everyone.
            options: routes [..., option, step] of nodes, or edges [..., option], padded with -1.
            goal: [...] the index of the place that the agent is heading for.
        """
        raise SmtomError(
            f"{type(self).__name__} reads {', '.join(self.keywords)}, so it needs a method "
            "`adjust(log_probs, options, goal, ...)`."
        )

    def adjusted(self, log_probs: Tensor, options: Tensor, goal: Tensor, facts: Facts) -> Tensor:
        """[..., option] log-probabilities for these facts. What was impossible stays so."""
        if not facts:
            return log_probs
        possible = log_probs > -torch.inf
        logits = self.invoke("adjust", facts, log_probs.masked_fill(~possible, 0.0), options, goal)
        return log_normalise(logits, possible)


def watched_log_chance(planner: Planner, sightings: Sightings, moment: Moment | None) -> Tensor:
    """[sighting, 1] the moment's part in the likelihood of sightings, if it needs no length."""
    if moment is None or moment.needs_length:
        raise UnsupportedError(
            f"The planner {planner.kind!r} cannot sum over a gap under a moment of observation "
            'that needs the length of a trip. Set kind = "live" under [moment].'
        )
    count = 1 + np.arange(len(sightings.nodes))
    return torch.from_numpy(moment.log_probability(count, count))[:, None]


def too_long() -> SmtomError:
    """The error for a simulated trip that does not end."""
    return SmtomError(
        f"A simulated trip had not arrived after {LONGEST_ROUTE:,} steps. Lower the planner's "
        "temperature, or let the policy stop; `world check` shows the expected length of a trip."
    )


def padded_routes(steps: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """[trip, step] nodes, padded with -1, from each step's walking trips and their nodes."""
    routes = np.full((len(steps[0][0]), len(steps)), -1, np.int32)
    for step, (walking, node) in enumerate(steps):
        routes[walking, step] = node
    return routes
