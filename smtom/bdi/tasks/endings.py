"""Where trips end: the absorption chances of a Markov chain, by a sparse linear solve."""

from functools import partial

import numpy as np
import torch
from scipy.sparse import coo_array, eye_array, sparray
from scipy.sparse.linalg import splu
from torch import Tensor

from smtom.bdi.tasks.forward import TrellisPass, shares
from smtom.bdi.tasks.memo import distinct
from smtom.bdi.tasks.plan import RationalPlan, batches
from smtom.bdi.tasks.table import STOP

_LEAK = 1e-13  # At each step. An agent who would wander for longer than its inverse never arrives.


def expected_goal(forward: TrellisPass, step: int, truth: Tensor, weight: Tensor) -> Tensor:
    """[..., goal] the chance of ending at each goal after a step, times each mind's weight [...].

    What they lack of one is the chance of not arriving.
    """
    plan, nodes = forward.plan, forward.trellis.nodes[step]
    if step and (plan.graph.edge_action[forward.trellis.layers[step - 1].edges] == STOP).all():
        goal = plan.table.goal[plan.graph.state[nodes], None] == np.arange(len(plan.table.goals))
        by_node = forward.filtered(step, truth).sum(-2) * weight[..., None]
        return by_node @ torch.from_numpy(goal).double()
    acting = shares(
        forward.before_acting(forward.messages[step], step) + forward.in_truth(step, truth)
    )
    acting = acting.detach() * weight[..., None, None]
    if plan.aims.has_goal and plan.switching is None and not plan.table.can_give_up:
        return acting.sum(-1).unflatten(-1, plan.aims.shape).sum(-1)

    rows, first, which = distinct([*plan.description, truth])
    shape, which = which.shape, np.broadcast_to(which, acting.shape[:-2])
    needed = np.unique(which[(acting.sum((-2, -1)) > 0).numpy()])
    world = rows[:, -truth.shape[-1] :].argmax(1)
    endings = np.zeros((len(rows), len(plan.aims), len(nodes), len(plan.table.goals)))

    def solve(minds: np.ndarray, true: int, new: np.ndarray) -> np.ndarray:
        return AbsorbingChain(plan.of_some(shape, minds[new]), len(new), true).endings()

    label = "endings", plan.graph, plan.aims
    for true in np.unique(world[needed]).tolist():
        own = needed[world[needed] == true]
        possible = np.flatnonzero(plan.graph.likelihood[:, true])
        at = np.searchsorted(possible, nodes).clip(max=len(possible) - 1)
        for batch in batches(len(own), plan.policy_size):
            some = own[batch]
            solved = plan.agent.memo(label, rows[some], partial(solve, first[some], true))
            endings[some] = solved[:, :, at]
    return torch.einsum("...ar,...arg->...g", acting, torch.from_numpy(endings[which]))


class AbsorbingChain:
    """The steps of some minds in one true world. A state is [mind, aim, node], flattened.

    Attributes:
        nodes: those of the graph that are possible in that world.
        acting: [state, state] from before an action to after it, for all but stopping.
        switching: [state, state] from there to before the next action.
    """

    def __init__(self, plan: RationalPlan, minds: int, world: int) -> None:
        graph, aims = plan.graph, plan.aims
        self._plan, self.nodes = plan, np.flatnonzero(graph.likelihood[:, world])
        self.shape = minds, len(aims), len(self.nodes)
        self._states = np.arange(np.prod(self.shape)).reshape(self.shape)
        self._policy = plan.policies(minds)[:, :, self.nodes]

        edges, source = graph.edges_from(self.nodes)
        kept = (graph.chance(edges, world) > 0) & (graph.edge_action[edges] != STOP)
        edges, source = edges[kept], source[kept]
        target = np.searchsorted(self.nodes, graph.target[edges])
        chances = self._policy[:, :, source, graph.slot[edges]] * graph.chance(edges, world)
        onward = aims.onward[graph.state[graph.target[edges]]].T
        self.acting = self._matrix(
            chances, self._states[..., source], self._states[:, onward, target]
        )
        self.switching = self._switching()

    def endings(self) -> np.ndarray:
        """[mind, aim, node, goal] the chance of each end, for an agent about to act."""
        graph = self._plan.graph
        stops = (self._policy * (graph.action[self.nodes] == STOP)).sum(-1, keepdims=True)
        goal = graph.table.goal[graph.state[self.nodes], None] == np.arange(len(graph.table.goals))
        step = (1 - _LEAK) * self.acting @ self.switching
        solver = splu((eye_array(self._states.size) - step).tocsc())
        found = solver.solve((stops * goal).reshape(self._states.size, -1))
        return found.reshape(*self.shape, -1).clip(0, 1)

    def _switching(self) -> sparray:
        if self._plan.switching is None:
            return eye_array(self._states.size)
        goals, subgoals = self._plan.aims.shape
        states = self._states.reshape(-1, goals, subgoals, len(self.nodes))
        stops = self._plan.must_stop(self.nodes).reshape(goals, 1, subgoals, -1)
        switching = self._plan.switching.detach().numpy()[..., None, None]
        chances = np.where(stops, np.eye(goals)[..., None, None], switching)
        return self._matrix(chances, states[:, :, None], states[:, None])

    def _matrix(self, chances: np.ndarray, source: np.ndarray, target: np.ndarray) -> sparray:
        chances, source, target = np.broadcast_arrays(chances, source, target)
        kept, size = chances > 0, self._states.size
        return coo_array((chances[kept], (source[kept], target[kept])), shape=(size, size)).tocsr()
