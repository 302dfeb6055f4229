"""A trip as people write it: its actions, its cells, its states, or a mixture of them."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from smtom.bdi.gaps import is_gap
from smtom.bdi.maps.ids import literal
from smtom.bdi.tasks.forward import Clue, Trellis
from smtom.bdi.tasks.graph import Graph, knowledge_graph
from smtom.bdi.tasks.table import STOP, TaskTable
from smtom.errors import ImpossibleTripError, SmtomError


class PathReader:
    """Turns a path into its first state, and a clue for each step."""

    def __init__(self, table: TaskTable) -> None:
        self._table = table
        self._actions = {name: action for action, name in enumerate(table.actions)}
        self._states = {name: state for state, name in enumerate(table.names)}
        self._states |= {value: state for state, value in enumerate(table.states)}

    @classmethod
    def of(cls, table: TaskTable) -> "PathReader":
        """The one that all paths in a task share."""
        if "reader" not in table.derived:
            table.derived["reader"] = cls(table)
        return table.derived["reader"]

    def entries(self, path: str | Iterable[Any]) -> list[Any]:
        """A path's entries. Text is split at its commas or, if it has none, its spaces."""
        if not isinstance(path, str):
            return [_hashable(entry) for entry in path]
        if path in self._actions or path in self._states:
            return [path]
        return [
            entry.strip() for entry in path.split("," if "," in path else None) if entry.strip()
        ]

    def read(self, entries: list[Any]) -> tuple[int | None, list[Clue]]:
        """A path may leave out its start if the task has only one, or if it begins with a gap."""
        start: int | None
        starts = self._table.starts
        names_start = bool(entries) and self._states.get(entries[0]) in starts.tolist()
        if entries and is_gap(entries[0]):
            start = None
        elif names_start or (entries and entries[0] not in self._actions):
            start, entries = self._start(entries[0]), entries[1:]
        elif len(starts) == 1:
            start = int(starts[0])
        else:
            raise SmtomError(
                f"The task has {len(starts)} starts. Begin the path with one, such as "
                f"{self._table.names[starts[0]]}."
            )
        clues = [
            self._clue(entry)._replace(follows_gap=is_gap(before))
            for before, entry in pairwise([None, *entries])
            if not is_gap(entry)
        ]
        if any(clue.action == STOP for clue in clues[:-1]):
            raise SmtomError('"stop" ends a trip, so it can only be the last entry of a path.')
        return start, clues

    def _start(self, entry: Any) -> int:
        clue = Clue(state=self._states[entry]) if entry in self._states else self._clue(entry)
        if clue.state is not None:
            return clue.state
        there = np.flatnonzero((self._table.position == clue.cell).all(1))
        for states in (np.intersect1d(there, self._table.starts), there):
            if len(states) == 1:
                return int(states[0])
        first = self._table.names[self._table.starts[0]]
        raise SmtomError(f"The path begins at {entry}, but the task begins in {first}.")

    def _clue(self, entry: Any) -> Clue:
        if entry in self._actions:
            return Clue(action=self._actions[entry])
        if entry in self._states:
            return Clue(state=self._states[entry])
        if (cell := _cell(entry)) and (self._table.position == cell).all(1).any():
            return Clue(cell=cell)
        if cell:
            raise SmtomError(
                f"The path has the cell {entry}, where no agent can be. A cell is (row, column), "
                "from (0, 0) at the top left."
            )
        near = get_close_matches(str(entry).lower(), self._actions, 1)
        mend = f"Its actions are {', '.join(list(self._actions)[:30])}."
        raise SmtomError(
            f"The path has {entry!r:.60}, which is no action, cell or state of the task. "
            + (f"Did you mean {near[0]!r}?" if near else mend)
        )

    def require_possible(self, graph: Graph, clues: list[Clue], trellis: Trellis) -> None:
        """Refuse a path that the task does not allow, at its first such step."""
        if (steps := trellis.steps) > len(clues):
            return
        table = self._table
        if not steps:
            raise ImpossibleTripError("The true world never has the state where the path starts.")
        nodes, (action, state, cell, _) = trellis.nodes[steps - 1], clues[steps - 1]
        if action is not None:
            tried = repr(table.actions[action])
        else:
            tried = "to ({:g}, {:g})".format(*cell) if cell else f"to {table.names[state or 0]}"
        could = [table.actions[one] for one in np.unique(graph.action[nodes]) if one >= 0]
        raise ImpossibleTripError(
            f"Step {steps} of the path, {tried}, cannot be made from "
            f"{table.names[graph.state[nodes[0]]]}. The actions there are {', '.join(could)}."
        )

    def states(self, entries: list[Any], worlds: np.ndarray) -> tuple[list[int], list[Clue]]:
        """The states of a path in some worlds [world], and the clue for each step.

        It must say just what its states do, since a log holds nothing else.
        """
        table = self._table
        start, clues = self.read(entries)
        if start is None or any(clue.follows_gap and clue.action is not None for clue in clues):
            raise SmtomError(
                "In a task's log, a gap lies between two cells or states. For a path that begins "
                "with one, or has an action after one, use `observe`."
            )
        graph = knowledge_graph(table, [start])
        self.require_possible(graph, clues, trellis := Trellis.of(graph, start, clues, worlds))
        if all(clue.state is not None for clue in clues):
            return [start, *(clue.state or 0 for clue in clues)], clues
        stops = clues[-1:] == [Clue(STOP)]
        alive, states = np.arange(len(trellis.nodes[-1])), []
        for step in reversed(range(len(clues))):
            edges, source, target, gap = trellis.layers[step]
            edges, source = edges[np.isin(target, alive)], source[np.isin(target, alive)]
            alive, reached = np.unique(source), np.unique(graph.state[graph.target[edges]])
            alive = np.arange(len(trellis.nodes[step])) if gap else alive
            if len(reached) > 1:
                raise SmtomError(
                    f"Step {step + 1} of the path may lead to {table.names[reached[0]]} or to "
                    f"{table.names[reached[1]]}. Give the action, or else the state."
                )
            states.append(int(reached[0]))
            if clues[step].action not in (None, STOP):
                self._require_shown(graph.state[graph.source[edges[0]]], states[-1], step)
        return [start, *states[::-1][: len(states) - stops]], clues

    def _require_shown(self, source: int, target: int, step: int) -> None:
        moves = self._table.moves
        own = slice(*np.searchsorted(moves.source, [source, source + 1]))
        actions = np.unique(moves.action[own][moves.target[own] == target])
        if len(actions := actions[actions != STOP]) > 1:
            first, second = (self._table.actions[action] for action in actions[:2])
            raise SmtomError(
                f"At step {step + 1} of the path, {first!r} and {second!r} can lead to the same "
                "state, and a log holds only states. Give the state, keep the last action in the "
                "task's state, or use `observe`."
            )


def _hashable(entry: Any) -> Any:
    if isinstance(entry, np.ndarray | np.generic):
        entry = entry.tolist()
    if isinstance(entry, str) and (cell := _cell(entry)) and entry != str(cell):
        return cell
    return tuple(map(_hashable, entry)) if isinstance(entry, list) else entry


def _cell(entry: Any) -> tuple[float, float] | None:
    if isinstance(entry, str) and entry.startswith(("(", "[")):
        entry = literal(entry)
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    return (entry[0], entry[1]) if is_pair and all(isinstance(n, Real) for n in entry) else None
