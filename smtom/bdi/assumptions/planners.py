"""What the simulator and the observers ask of a planner."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.base import MIND, SITUATION, Assumption
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_normalise
from smtom.errors import SmtomError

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

    def adjust(self, log_probs: Tensor, options: Tensor, goal: Tensor, **read: Any) -> Tensor:
        """[..., option] logits: what a planner that reads something makes of its own choices.

        Args:
            log_probs: [..., option] those that `utility` or `step_logits` gives everyone.
            options: routes [..., option, step] of nodes, or edges [..., option], padded with -1.
            goal: [...] a place.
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
        logits = self.ask("adjust", facts, log_probs.masked_fill(~possible, 0.0), options, goal)
        return log_normalise(logits, possible)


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
