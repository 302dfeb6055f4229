"""The forward algorithm along one trip, over what the agent knows and what it aims at."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.logspace import log_sum, log_sum_by, safe_log
from smtom.bdi.tasks.graph import Graph
from smtom.bdi.tasks.plan import RationalPlan
from smtom.bdi.tasks.table import GIVE_UP, STOP
from smtom.errors import UnsupportedError

_NEGLIGIBLE = -32.0  # The log of what a further step in a gap may add to the visits so far.


class Clue(NamedTuple):
    """What an observer sees of one step: an action, the next state, or where that is.

    After a gap, any number of steps may have gone unseen before it, and all are summed over.
    """

    action: int | None = None
    state: int | None = None
    cell: tuple[float, float] | None = None
    follows_gap: bool = False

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
    source: np.ndarray  # [edge] in the nodes before, or in those of the gap
    target: np.ndarray  # [edge] in the nodes after
    gap: "Gap | None" = None


class Gap(NamedTuple):
    """All that may happen unseen before a clue."""

    nodes: np.ndarray  # [row] in rising order
    steps: Layer  # From those nodes to them again.

    @classmethod
    def after(cls, graph: Graph, nodes: np.ndarray, worlds: np.ndarray) -> "Gap":
        """What can follow some nodes, in some worlds [world]."""
        while True:
            edges, source = _edges_within(graph, nodes, worlds)
            goes_on = graph.edge_action[edges] != STOP
            edges, source = edges[goes_on], source[goes_on]
            if len(wider := np.union1d(nodes, graph.target[edges])) == len(nodes):
                return cls(nodes, Layer(edges, source, np.searchsorted(nodes, graph.target[edges])))
            nodes = wider


def _edges_within(
    graph: Graph, nodes: np.ndarray, worlds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`Graph.edges_from`, with only those that are possible in some worlds [world]."""
    edges, source = graph.edges_from(nodes)
    if worlds.all():
        return edges, source
    possible = graph.likelihood[graph.target[edges]][:, worlds].any(1)
    return edges[possible], source[possible]


@dataclass(frozen=True, eq=False)
class Trellis:
    """The ways through a graph that fit some clues, whatever the agent wants.

    Attributes:
        nodes: [step][row] where it may be. It has none from the first clue that nothing fits.
        layers: [step] the edges from each step to the next.
        first: [row] the chance of each first node's state.
    """

    nodes: list[np.ndarray]
    layers: list[Layer]
    first: np.ndarray

    @classmethod
    def of(
        cls, graph: Graph, start: int | None, clues: list[Clue], worlds: np.ndarray
    ) -> "Trellis":
        """The ways from a state, or else from any of the task's starts, in some worlds [world]."""
        table = graph.table
        if start is None:
            starts = dict(zip(table.starts.tolist(), table.start_chances.tolist(), strict=True))
        else:
            starts = {start: 1.0}
        roots = graph.roots[list(starts)][:, worlds]
        nodes, layers = [np.unique(roots[roots >= 0])], []
        for clue in clues:
            gap = Gap.after(graph, nodes[-1], worlds) if clue.follows_gap else None
            edges, source = _edges_within(graph, gap.nodes if gap else nodes[-1], worlds)
            fits = clue.allows(graph, edges)
            after, target = np.unique(graph.target[edges[fits]], return_inverse=True)
            nodes.append(after)
            layers.append(Layer(edges[fits], source[fits], target, gap))
        return cls(nodes, layers, np.array([starts[state] for state in graph.state[nodes[0]]]))

    @property
    def steps(self) -> int:
        """How many steps have any node, the start included."""
        return sum(len(nodes) > 0 for nodes in self.nodes)


class TrellisPass:
    """A trellis weighed by the plan of some minds [...].

    The true world only enters at the end: in world w, the chance of the clues so far and of an aim
    and a node is exp(message) × the node's likelihood of w.
    """

    def __init__(self, plan: RationalPlan, trellis: Trellis, *, chooses: bool = True) -> None:
        self.plan, self.trellis, self._graph, self._chooses = plan, trellis, plan.graph, chooses

    def without_choices(self, steps: int) -> "TrellisPass":
        """The same over some first steps, if they were no evidence of what the agent prefers."""
        nodes, layers = self.trellis.nodes[: steps + 1], self.trellis.layers[:steps]
        if any(layer.gap for layer in layers):
            raise UnsupportedError("This needs every step of the path, and it has a gap.")
        return TrellisPass(self.plan, Trellis(nodes, layers, self.trellis.first), chooses=False)

    @cached_property
    def _log_policy(self) -> tuple[np.ndarray, Tensor]:
        """The nodes [row] at which the agent acts, and [..., aim, row, slot] how."""
        acting = self.trellis.steps - 1
        unseen = [layer.gap.nodes for layer in self.trellis.layers[:acting] if layer.gap]
        met = np.unique(np.concatenate([*self.trellis.nodes[:acting], *unseen]))
        if self._chooses:
            return met, self.plan.log_policy(met)
        return met, torch.zeros(self._graph.action[met].shape, dtype=torch.float64)

    @cached_property
    def messages(self) -> list[Tensor]:
        """[step][..., aim, row] with the aim behind the last action, while there are nodes."""
        return self.passed(safe_log(self.plan.first_aim))

    def passed(self, first: Tensor) -> list[Tensor]:
        """`messages` from the log weights [..., aim] of the first aims."""
        nodes = self.trellis.nodes[: self.trellis.steps]
        if not nodes:
            return []
        at_start = first[..., None] + torch.from_numpy(np.log(self.trellis.first))
        messages = [self._arriving(at_start, nodes[0])]
        for step, layer in enumerate(self.trellis.layers[: len(nodes) - 1]):
            acting = self.before_acting(messages[-1], step)
            if layer.gap:
                acting = self._visits(acting, nodes[step], layer.gap)
            messages.append(self._moved(acting, layer, self._log_chances(layer), nodes[step + 1]))
        return messages

    def _log_chances(self, layer: Layer) -> Tensor:
        """[..., aim, edge]."""
        graph, edges, (met, log_policy) = self._graph, layer.edges, self._log_policy
        chosen = log_policy[..., np.searchsorted(met, graph.source[edges]), graph.slot[edges]]
        return chosen + torch.from_numpy(np.log(graph.scale[edges]))

    def _moved(
        self, acting: Tensor, layer: Layer, log_chances: Tensor, after: np.ndarray
    ) -> Tensor:
        ways = acting[..., layer.source] + log_chances
        merged = log_sum_by(ways, torch.from_numpy(layer.target), len(after), dim=-1)
        return self._arriving(merged, after)

    def _visits(self, acting: Tensor, nodes: np.ndarray, gap: Gap) -> Tensor:
        """[..., aim, row] the log of how often each of a gap's nodes is acted at, from now on."""
        rows = torch.from_numpy(np.searchsorted(gap.nodes, nodes))
        total = latest = log_sum_by(acting, rows, len(gap.nodes), dim=-1)
        log_chances = self._log_chances(gap.steps)
        for _ in range(LONGEST_ROUTE):
            latest = self._switched(
                self._moved(latest, gap.steps, log_chances, gap.nodes), gap.nodes
            )
            total = log_sum(torch.stack(torch.broadcast_tensors(total, latest)), 0)
            if (latest <= total + _NEGLIGIBLE).all():
                return total
        raise UnsupportedError(
            f"Some minds may wander for over {LONGEST_ROUTE:,} steps in a gap of the path. Raise "
            "beta, let every mind gain by ending its trip, or give the task a deadline."
        )

    def before_acting(self, message: Tensor, step: int) -> Tensor:
        """A step's message, once the agent has had its chance to change goals."""
        return self._switched(message, self.trellis.nodes[step]) if step else message

    def _switched(self, message: Tensor, nodes: np.ndarray) -> Tensor:
        if (switching := self.plan.switching) is None:
            return message
        stops = torch.from_numpy(self.plan.must_stop(nodes))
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
