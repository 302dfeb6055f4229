"""What a claim about an agent is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from smtom.bdi.walks.task import TaskWalk
from smtom.errors import SmtomError

Event = str | Callable[[Any], Any]


class Mind:
    """All minds at one step of a path. Each answer is an array with an entry for each mind.

    `mind["cost.mud"]` is a trait. An event is the name of a possible world, or a function that says
    of a possible world whether the event holds there.
    """

    def __init__(self, walk: TaskWalk, nodes: np.ndarray) -> None:
        self._walk, self._nodes, self._table = walk, nodes, walk.plan.table

    def belief(self, event: Event) -> np.ndarray:
        """The chance that the agent gives an event now.

        Args:
            event: a possible world's name, or a function of a possible world.
        """
        if not self._table.has_world_axis:
            return self.truth(event) * 1.0
        return self._chance(self._walk.beliefs_at(self._nodes), event)[..., None, :]

    def first_belief(self, event: Event) -> np.ndarray:
        """The chance that it gave an event before it saw anything.

        Args:
            event: a possible world's name, or a function of a possible world.
        """
        return self._chance(self._walk.facts["belief"], event)[..., None, None]

    def truth(self, event: Event) -> np.ndarray:
        """Whether an event really holds.

        Args:
            event: a possible world's name, or a function of a possible world.
        """
        return self._chance(self._walk.facts["truth"], event)[..., None, None] > 0

    def intends(self, goal: str) -> np.ndarray:
        """Whether a goal was the aim of its last action.

        Args:
            goal: the goal's name.
        """
        aims = self._walk.plan.aims
        if not aims.has_goal:
            raise SmtomError('This agent weighs rewards. Ask for one, as in mind["reward.K"].')
        number = self._walk.world.places.index(goal)
        return np.arange(len(aims))[:, None] // aims.shape[1] == number

    def state(self, read: Callable[[Any], Any]) -> np.ndarray:
        """Something about the task's state now.

        Args:
            read: a function that takes one of the task's states, and returns a number or a truth
                value.
        """
        states = self._walk.plan.graph.state[self._nodes]
        return np.array([read(self._table.states[state]) for state in states])

    def __getitem__(self, name: str) -> np.ndarray:
        known = self._walk.plan.numbers | dict(self._walk.facts.only(self._walk.world.traits))
        if name not in known:
            raise SmtomError(f"The mind has no {name!r}. It has {', '.join(known)}.")
        prior = self._walk.world.traits.get(name)
        after = -1 - (0 if prior is None else prior.event_dim)
        return known[name].unsqueeze(after).unsqueeze(after).numpy()

    def _chance(self, things: Tensor, event: Event) -> np.ndarray:
        worlds = self._table.worlds
        if not worlds:
            raise SmtomError("This task has no possible worlds to hold beliefs about.")
        if isinstance(event, str) and event not in worlds:
            raise SmtomError(f"There is no possible world {event!r}. There are {list(worlds)}.")
        holds = [n == event if isinstance(event, str) else event(w) for n, w in worlds.items()]
        chance = self._table.as_worlds(things).numpy() @ np.array([*map(bool, holds)], float)
        return chance.round(12)  # So that three quarters are not just short of 0.75.
