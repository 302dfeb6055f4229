"""A task as arrays. Its states are the nodes of a map, and its goals are the places."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from smtom.bdi.logspace import normalise
from smtom.bdi.maps.places import CATEGORY, Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.tasks.task import Task

OWN_ACTIONS = ("stop", "give up")  # Those of every agent. They are the first actions of any table.
STOP, GIVE_UP = 0, 1
_DOUBT = 1e-100  # The weight that a belief keeps for a world that it holds impossible.


class Moves(NamedTuple):
    """All that can happen in one step and be told apart by the agent, by source and action.

    Stopping is a move from a state to itself, whose one feature is that state's goal.
    """

    source: np.ndarray  # [move] a state
    action: np.ndarray  # [move]
    target: np.ndarray  # [move] a state
    amounts: np.ndarray  # [move, feature]
    chances: np.ndarray  # [move, world] given the source and the action


@dataclass(frozen=True, eq=False, repr=False)
class TaskTable:
    """The states that a task can reach. One without possible worlds has one on the axis `world`.

    Attributes:
        worlds: the possible worlds, by name.
        states: [state] the task's own values.
        names: [state] what logs call them.
        position: [state, 2] a row and a column.
        goals: [goal] names.
        goal: [state] the goal that is reached there, or -1.
        starts: [start] states.
        start_chances: [start].
        actions: [action] names.
        features: [feature] names, among which are the goals'.
        view: [state, world] a number for what the agent sees there; -1 where it cannot come.
    """

    task: Task
    worlds: Mapping[str, Any]
    states: list[Any]
    names: tuple[str, ...]
    position: np.ndarray
    goals: tuple[str, ...]
    goal: np.ndarray
    starts: np.ndarray
    start_chances: np.ndarray
    actions: tuple[str, ...]
    features: tuple[str, ...]
    view: np.ndarray
    moves: Moves

    def __getstate__(self) -> dict[str, Any]:
        # Workers solve for themselves.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Graphs and solutions, kept here so that all agents in this task share them."""
        return {}

    @cached_property
    def has_world_axis(self) -> bool:
        """Whether there is anything to be wrong about."""
        return len(self.worlds) > 1

    @cached_property
    def can_give_up(self) -> bool:
        """Whether any goal or subgoal is ever out of reach."""
        return bool((self.moves.action == GIVE_UP).any())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what can be done and seen, which changes with a task's code."""
        digest = hashlib.sha256("\0".join([*self.worlds, *self.features]).encode())
        action = np.argsort(np.argsort(self.actions))[self.moves.action]
        rows = np.column_stack([*self.moves._replace(action=action)]).astype("<f8")
        digest.update(np.unique(rows.round(12), axis=0).tobytes())
        return digest.hexdigest()

    def as_places(self) -> Places:
        """The goals on the map of states, whose edges are each one step long."""
        moving = self.moves.source != self.moves.target
        pairs = np.unique(self.moves.source[moving] * len(self.names) + self.moves.target[moving])
        ends = np.array(np.divmod(pairs, len(self.names)), np.int32)
        graph = csr_array((np.ones(len(pairs)), tuple(ends)), shape=(len(self.names),) * 2)
        streets = Streets(self.names, self.position[:, ::-1] * [1, -1] + 0.0, "metres", graph)
        own = [np.flatnonzero(self.goal == goal) for goal in range(len(self.goals))]
        return Places(
            streets,
            self.goals,
            (CATEGORY,),
            np.zeros(len(own), int),
            np.array([nodes[0] for nodes in own]),
            areas={goal: nodes for goal, nodes in enumerate(own) if len(nodes) > 1},
            table=self,
        )

    # A belief or a truth is a vector over things: the goals, and then the possible worlds.

    @cached_property
    def _open(self) -> Tensor:
        """[world, goal] whether each goal can be reached in each world."""
        can_come = (self.view >= 0) & np.isin(range(len(self.names)), self._reached)[:, None]
        at_goal = self.goal[:, None] == np.arange(len(self.goals))
        return torch.from_numpy(can_come.T @ at_goal).double()

    @cached_property
    def _reached(self) -> np.ndarray:
        return np.union1d(self.starts, self.moves.target[self.moves.action != STOP])

    def as_things(self, chances: Tensor) -> Tensor:
        """[..., thing] for chances [..., world]. A goal is open if it can be reached."""
        if not self.has_world_axis:
            return chances.new_ones(*chances.shape[:-1], len(self.goals))
        return torch.cat([1 - (chances @ (1 - self._open)).clamp(max=1), chances], -1)

    def as_worlds(self, things: Tensor) -> Tensor:
        """[..., world] the entries of a vector [..., thing] that are about possible worlds."""
        if not self.has_world_axis:
            return torch.ones(1, dtype=torch.float64)
        return things[..., len(self.goals) :].double()

    def with_doubt(self, belief: Tensor, noticed: Tensor) -> Tensor:
        """[..., world] weights that are never zero, for a belief and what it has ruled out.

        So an agent who sees what it held impossible believes equally in all that it has not seen
        to be false.
        """
        doubt = _DOUBT * (1 - self.as_worlds(noticed)) + _DOUBT**2
        return self.as_worlds(belief) + doubt

    def conditioned(self, belief: Tensor, noticed: Tensor, likelihood: Tensor) -> Tensor:
        """[..., thing] a belief after evidence with a likelihood [..., world]."""
        chances = normalise(self.with_doubt(belief, noticed) * likelihood)
        return self.as_things(chances * (chances > _DOUBT**0.5))

    def told(self, belief: Tensor, entries: Tensor) -> Tensor:
        """[..., thing] a belief on being told some entries [..., thing]; -1 says nothing.

        Each entry moves that much of the belief onto the worlds in which its thing holds.
        """
        if not self.has_world_axis or not (entries >= 0).any():
            return belief
        holds = self.as_things(torch.eye(len(self.worlds), dtype=torch.float64)).T  # [thing, world]
        chances = self.as_worlds(belief) + _DOUBT
        for thing in (entries >= 0).reshape(-1, len(holds)).any(0).nonzero()[:, 0].tolist():
            entry, own = entries[..., thing, None], holds[thing]
            moved = entry * normalise(chances * own) + (1 - entry) * normalise(chances * (1 - own))
            chances = torch.where((entry >= 0) & moved.any(-1, keepdim=True), moved, chances)
        chances = normalise(chances)
        return self.as_things(chances * (chances > _DOUBT**0.5))


def table_of(places: Places) -> TaskTable:
    """That of a task's world."""
    assert isinstance(places.table, TaskTable)
    return places.table
