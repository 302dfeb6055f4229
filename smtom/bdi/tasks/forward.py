"""The forward algorithm along one trip, over what the agent knows and what it aims at."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.logspace import log_sum, log_sum_by, safe_log
from smtom.bdi.tasks.graph import Graph
from smtom.bdi.tasks.plan import Plan
from smtom.bdi.tasks.table import GIVE_UP, STOP


class Clue(NamedTuple):
    """What an observer sees of one step: an action, the next state, or where that is."""

    action: int | None = None
    state: int | None = None
    cell: tuple[float, float] | None = None

    def allows(self, graph: Graph, edges: np.ndarray) -> np.ndarray:
        """[edge] whether each would show this."""
        action, state = graph.edge_action[edges], graph.state[graph.target[edges]]
        if self.action is not None:
            return action == self.action
        if self.state is not None:
            return (state == self.state) & (action != STOP)
        return (graph.table.position[state] == self.cell).all(-1) & (action > GIVE_UP)


class Layer(NamedTuple):
    """The edges that fit one clue."""

    edges: np.ndarray  # [edge]
    source: np.ndarray  # [edge] in the nodes before
    target: np.ndarray  # [edge] in the nodes after


@dataclass(frozen=True, eq=False)
class Trellis:
    """The ways through a graph that fit some clues, whatever the agent wants.

    Attributes:
        nodes: [step][row] where it may be. It has none from the first clue that nothing fits.
        layers: [step] the edges from each step to the next.
    """

    nodes: list[np.ndarray]
    layers: list[Layer]

    @classmethod
    def of(cls, graph: Graph, start: int, clues: list[Clue], worlds: np.ndarray) -> "Trellis":
        """The ways from a state, in some worlds [world]."""
        roots = graph.roots[start, worlds]
        nodes, layers = [np.unique(roots[roots >= 0])], []
        for clue in clues:
            edges, source = graph.edges_from(nodes[-1])
            fits = clue.allows(graph, edges)
            if not worlds.all():
                fits &= graph.likelihood[graph.target[edges]][:, worlds].any(1)
            after, target = np.unique(graph.target[edges[fits]], return_inverse=True)
            nodes.append(after)
            layers.append(Layer(edges[fits], source[fits], target))
        return cls(nodes, layers)

    @property
    def steps(self) -> int:
        """How many steps have any node, the start included."""
        return sum(len(nodes) > 0 for nodes in self.nodes)


class Forward:
    """A trellis weighed by the plan of some minds [...].

    The true world only enters at the end: in world w, the chance of the clues so far and of an aim
    and a node is exp(message) × the node's likelihood of w.
    """

    def __init__(self, plan: Plan, trellis: Trellis, *, chooses: bool = True) -> None:
        self.plan, self.trellis, self._graph, self._chooses = plan, trellis, plan.graph, chooses

    def without_choices(self, steps: int) -> "Forward":
        """The same over some first steps, if they were no evidence of what the agent prefers."""
        nodes, layers = self.trellis.nodes[: steps + 1], self.trellis.layers[:steps]
        return Forward(self.plan, Trellis(nodes, layers), chooses=False)

    @cached_property
    def _log_policy(self) -> tuple[np.ndarray, Tensor]:
        """The nodes [row] at which the agent acts, and [..., aim, row, slot] how."""
        met = np.unique(np.concatenate(self.trellis.nodes[: self.trellis.steps - 1]))
        if self._chooses:
            return met, self.plan.log_policy(met)
        return met, torch.zeros(self._graph.action[met].shape, dtype=torch.float64)

    @cached_property
    def messages(self) -> list[Tensor]:
        """[step][..., aim, row] with the aim behind the last action, while there are nodes."""
        return self.passed(safe_log(self.plan.first_aim))

    def passed(self, first: Tensor) -> list[Tensor]:
        """`messages` from the log weights [..., aim] of the first aims."""
        nodes, graph = self.trellis.nodes[: self.trellis.steps], self._graph
        if not nodes:
            return []
        messages = [self._arriving(first[..., None].expand(*first.shape, len(nodes[0])), nodes[0])]
        if len(nodes) == 1:
            return messages
        met, log_policy = self._log_policy
        for step, (edges, source, target) in enumerate(self.trellis.layers[: len(nodes) - 1]):
            row = np.searchsorted(met, graph.source[edges])
            ways = self.before_acting(messages[-1], step)[..., source]
            ways = ways + log_policy[..., row, graph.slot[edges]]
            ways = ways + torch.from_numpy(np.log(graph.scale[edges]))
            merged = log_sum_by(ways, torch.from_numpy(target), len(nodes[step + 1]), dim=-1)
            messages.append(self._arriving(merged, nodes[step + 1]))
        return messages

    def before_acting(self, message: Tensor, step: int) -> Tensor:
        """A step's message, once the agent has had its chance to change goals."""
        if step == 0 or (switching := self.plan.switching) is None:
            return message
        stops = torch.from_numpy(self.plan.must_stop(self.trellis.nodes[step]))
        free = message.masked_fill(stops, -torch.inf).unflatten(-2, self.plan.aims.shape)
        switched = log_sum(free.unsqueeze(-3) + safe_log(switching)[..., None, None], -4)
        switched = switched.flatten(-3, -2)
        if not stops.any():
            return switched
        both = torch.broadcast_tensors(switched, message.masked_fill(~stops, -torch.inf))
        return log_sum(torch.stack(both), 0)

    def _arriving(self, message: Tensor, nodes: np.ndarray) -> Tensor:
        """A message without the subgoals that are at its nodes."""
        aims = self.plan.aims
        if not aims.subgoals:
            return message
        there = torch.from_numpy(aims.at_subgoal[self._graph.state[nodes]].T)
        message = message.unflatten(-2, aims.shape)
        is_none = torch.arange(aims.shape[1])[:, None] == 0
        without = log_sum(message.masked_fill(~(there | is_none), -torch.inf), -2).unsqueeze(-2)
        return torch.where(is_none, without, message.masked_fill(there, -torch.inf)).flatten(-3, -2)

    def in_truth(self, step: int, truth: Tensor) -> Tensor:
        """[..., 1, row] what a truth [..., world] adds to a step's message."""
        likelihood = torch.from_numpy(self._graph.likelihood[self.trellis.nodes[step]])
        return safe_log(truth @ likelihood.T).unsqueeze(-2)

    def log_likelihood(self, step: int, truth: Tensor) -> Tensor:
        """[...] log P(the clues up to a step | mind, truth [..., world])."""
        if step >= len(self.messages):
            return torch.tensor(-torch.inf, dtype=torch.float64)
        by_node = log_sum(self.messages[step], -2) + self.in_truth(step, truth).squeeze(-2)
        return log_sum(by_node, -1)

    def filtered(self, step: int, truth: Tensor) -> Tensor:
        """[..., aim, row] P(aim, node | mind, truth, the clues up to a step)."""
        return shares(self.messages[step] + self.in_truth(step, truth))

    def smoothed(self, truth: Tensor) -> list[Tensor]:
        """[step][..., aim, row] the same given all clues.

        They are the gradients of the log-likelihood by the messages (Eisner, 2016).
        """
        last = len(self.trellis.layers)
        shape = self.log_likelihood(last, truth).shape
        with torch.enable_grad():
            first = safe_log(self.plan.first_aim).detach().expand(*shape, -1).clone()
            messages = self.passed(first.requires_grad_())
            total = log_sum((messages[-1] + self.in_truth(last, truth)).flatten(-2), -1)
            return list(torch.autograd.grad(total[total > -torch.inf].sum(), messages))


def shares(logs: Tensor) -> Tensor:
    """[..., aim, row] exp(logs), summing to one over both axes, or all zero."""
    total = log_sum(logs.flatten(-2), -1).nan_to_num(neginf=0.0)
    return (logs - total[..., None, None]).exp()
