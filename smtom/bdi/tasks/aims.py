"""What an agent may be making for, and where each aim is met or out of reach."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from smtom.bdi.tasks.graph import certain_graph
from smtom.bdi.tasks.table import GIVE_UP, STOP, TaskTable
from smtom.bdi.tasks.task import Cell


@dataclass(frozen=True, eq=False)
class Aims:
    """An aim is a goal, with a subgoal or none. The axis `aim` is [goal, 1 + subgoal], flattened.

    An agent who weighs rewards, and has no one goal, has a single aim: to end its trip well.
    """

    table: TaskTable
    has_goal: bool
    subgoals: tuple[Cell, ...]

    @classmethod
    def of(cls, table: TaskTable, has_goal: bool, subgoals: tuple[Cell, ...]) -> "Aims":
        """The aims that all such agents in a task share."""
        return table.derived.setdefault((has_goal, subgoals), cls(table, has_goal, subgoals))

    @property
    def shape(self) -> tuple[int, int]:
        """How many goals, and how many choices of a subgoal."""
        return len(self.table.goals) if self.has_goal else 1, 1 + len(self.subgoals)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def at_subgoal(self) -> np.ndarray:
        """[state, 1 + subgoal] whether a state is at each. The first stands for having none."""
        cells = np.array([(np.nan, np.nan), *self.subgoals])
        return (self.table.position[:, None] == cells).all(-1)

    @cached_property
    def onward(self) -> np.ndarray:
        """[state, aim] what an aim becomes on coming to a state: a subgoal there is dropped."""
        aim = np.arange(len(self))
        subgoal = aim % self.shape[1]
        return aim - subgoal * self.at_subgoal[:, subgoal]

    @cached_property
    def arrived(self) -> np.ndarray:
        """[state, aim] whether the goal is reached, with no subgoal left."""
        goal, subgoal = np.divmod(self.onward, self.shape[1])
        return (self.table.goal[:, None] == goal) & (subgoal == 0) & self.has_goal

    @cached_property
    def within_reach(self) -> np.ndarray:
        """[state, world, aim] whether an agent who knew the world could still meet each aim."""
        if not self.table.can_give_up:
            return np.ones((*self.table.view.shape, len(self)), bool)
        graph = certain_graph(self.table)
        acts = graph.edge_action > GIVE_UP
        ends = graph.source[acts], graph.target[acts]
        leads = csr_array((np.ones(acts.sum(), np.float32), ends), shape=(len(graph),) * 2)
        can_stop = (graph.action == STOP).any(1, keepdims=True)
        reach = self.arrived[graph.state] if self.has_goal else can_stop
        while True:
            wider = np.take_along_axis(reach | (leads @ reach > 0), self.onward[graph.state], 1)
            if (wider == reach).all():
                return reach[graph.roots] & (graph.roots >= 0)[..., None]
            reach = wider

    def hopeless(self, state: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[..., row, aim] whether no believed world [..., row, world] has a way from a state."""
        hope = np.einsum("...rw,rwa->...ra", weights, self.within_reach[state], optimize=True)
        return hope <= 1e-50 * weights.sum(-1, keepdims=True)
