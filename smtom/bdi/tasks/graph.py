"""A task's states, each with what an agent may have learned on its way there.

What it has learned is the likelihood of all that it has seen, in each possible world. Its belief
is its first belief times that, so one graph serves agents of every first belief.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from smtom.bdi.tasks.table import GIVE_UP, TaskTable
from smtom.errors import SmtomError

MOST_NODES = 500_000
_LEAST = 1e-14  # Chance evidence rules a world out once it is so much less likely than the best.


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Nodes, and the edges between them by source and action.

    In world w, an edge has the chance scale × likelihood[target, w] / likelihood[source, w].

    Attributes:
        state: [node].
        likelihood: [node, world] with a greatest entry of one.
        source, target: [edge] nodes.
        move: [edge] in the table's moves.
        scale: [edge].
        roots: [state, world] the node of an agent who sets out there, or -1.
    """

    table: TaskTable
    state: np.ndarray
    likelihood: np.ndarray
    source: np.ndarray
    target: np.ndarray
    move: np.ndarray
    scale: np.ndarray
    roots: np.ndarray

    def __len__(self) -> int:
        return len(self.state)

    @cached_property
    def edge_action(self) -> np.ndarray:
        """[edge]."""
        return self.table.moves.action[self.move]

    @cached_property
    def first_edge(self) -> np.ndarray:
        """[node + 1] where each node's edges begin."""
        return np.searchsorted(self.source, np.arange(len(self) + 1))

    @cached_property
    def slot(self) -> np.ndarray:
        """[edge] its action's place among its source's."""
        is_new = (np.diff(self.source) != 0) | (np.diff(self.edge_action) != 0)
        count = np.append(0, is_new.cumsum())
        return count - count[self.first_edge[self.source]]

    @cached_property
    def action(self) -> np.ndarray:
        """[node, slot] each node's actions, padded with -1."""
        action = np.full((len(self), self.slot.max() + 1), -1)
        action[self.source, self.slot] = self.edge_action
        return action

    @cached_property
    def is_end(self) -> np.ndarray:
        """[node] whether the task has no action there."""
        return self.action.max(1) <= GIVE_UP

    @cached_property
    def is_noisy(self) -> bool:
        """Whether any action's outcome is left to chance, even in a known world."""
        return bool((self.table.moves.chances % 1).any())

    def edges_from(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges that leave some nodes [row], and the row of each."""
        return _ranges(self.first_edge[nodes], self.first_edge[nodes + 1])

    def chance(self, edges: np.ndarray, world: np.ndarray | int) -> np.ndarray:
        """[...] the chance of some edges in a world, given their actions."""
        is_possible = self.likelihood[self.target[edges], world] > 0
        return self.table.moves.chances[self.move[edges], world] * is_possible


def certain_graph(table: TaskTable) -> Graph:
    """The graph of an agent who knows the true world. It may set out anywhere."""
    if "certain" not in table.derived:
        state, world = np.nonzero(table.view >= 0)
        node = np.full(table.view.shape, -1)
        node[state, world] = np.arange(len(state))
        move, own = np.nonzero(table.moves.chances)
        source = node[table.moves.source[move], own]
        order = np.argsort(source, kind="stable")
        move, own, source = move[order], own[order], source[order]
        likelihood = np.eye(table.view.shape[1])[world]
        target, scale = node[table.moves.target[move], own], table.moves.chances[move, own]
        table.derived["certain"] = Graph(
            table, state, likelihood, source, target, move, scale, node
        )
    return table.derived["certain"]


def knowledge_graph(table: TaskTable, starts: Iterable[int]) -> Graph:
    """The graph of an agent who sets out in one of some states, knowing only what it sees there."""
    if not table.has_world_axis:
        return certain_graph(table)
    own = set(table.starts.tolist())
    key = "knowledge", frozenset(own if own.issuperset(starts := set(starts)) else starts)
    if key not in table.derived:
        table.derived[key] = _Search(table).from_states(sorted(key[1]))
    return table.derived[key]


class _Search:
    """A breadth-first search, a whole level at a time."""

    def __init__(self, table: TaskTable) -> None:
        self._table = table
        self._first_move = np.searchsorted(table.moves.source, np.arange(len(table.names) + 1))
        self._known: dict[bytes, int] = {}
        self._likelihoods: list[np.ndarray] = []
        self._nodes: dict[int, int] = {}  # By the number of its likelihood × states + its state.

    def from_states(self, starts: list[int]) -> Graph:
        table, moves, states = self._table, self._table.moves, len(self._table.names)
        roots = np.full(table.view.shape, -1)
        for start in starts:
            view = table.view[start]
            alike = (view[view >= 0, None] == view).astype(float)
            roots[start, view >= 0] = self._number(self._learned(alike) * states + start)
        levels, done = [], 0
        while done < len(self._nodes):
            keys = np.fromiter(islice(reversed(self._nodes), len(self._nodes) - done), int)[::-1]
            known, state = np.divmod(keys, states)
            move, row = _ranges(self._first_move[state], self._first_move[state + 1])
            before = np.array([self._likelihoods[k] for k in known.tolist()])[row]
            after = before * moves.chances[move]
            scale = after.max(1)
            move, row, before, after, scale = (
                part[scale > 0] for part in (move, row, before, after, scale)
            )
            after, known = after / scale[:, None], known[row]
            teaches = (after != before).any(1)
            known[teaches] = self._learned(after[teaches])
            levels.append(
                (done + row, self._number(known * states + moves.target[move]), move, scale)
            )
            done += len(keys)
            self._require_few()
        known, state = np.divmod(np.fromiter(self._nodes, int), states)
        source, target, move, scale = map(np.concatenate, zip(*levels, strict=True))
        likelihood = np.array(self._likelihoods)[known]
        return Graph(table, state, likelihood, source, target, move, scale, roots)

    def _learned(self, likelihoods: np.ndarray) -> np.ndarray:
        """[row] the number of each likelihood [row, world]. Rounding errors are ignored."""
        likelihoods = likelihoods * (likelihoods > _LEAST)
        keys = np.log(likelihoods.clip(min=1e-300)).round(10) + 0.0
        numbers = []
        for key, likelihood in zip(keys, likelihoods, strict=True):
            numbers.append(self._known.setdefault(key.tobytes(), len(self._known)))
            if numbers[-1] == len(self._likelihoods):
                self._likelihoods.append(likelihood)
        return np.array(numbers, int)

    def _number(self, keys: np.ndarray) -> np.ndarray:
        nodes = self._nodes
        return np.array([nodes.setdefault(key, len(nodes)) for key in keys.tolist()], int)

    def _require_few(self) -> None:
        most = min(MOST_NODES, 40 * MOST_NODES // len(self._table.worlds))
        if len(self._nodes) > most:
            raise SmtomError(
                f"{type(self._table.task).__name__} has too many states of knowledge: its "
                f"{len(self._table.names):,} states, with what an agent may have learned in each, "
                f"came to {len(self._nodes):,}, and the limit is {most:,}. List fewer possible "
                "worlds, or put a bound on how often chance evidence can be gathered."
            )


def _ranges(begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All numbers from each beginning [row] to before its end, and the row of each."""
    counts = ends - begins
    row = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(row)) + (begins - counts.cumsum() + counts)[row], row
