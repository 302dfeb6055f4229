"""A step planner on the map without the barriers that an agent believes shut."""

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.facts import Facts
from smtom.errors import UnsupportedError

MOST_NUMBERS = 200_000_000  # In the tables of all the sets of shut barriers that have been met.


class Detours:
    """Tables for each set of shut barriers, which are made when a belief first needs them.

    Attributes:
        log_probs: [set, place, edge + 1] log P(edge | the node it leaves, goal); −inf for edge -1.
        reachable: [set, node, place].
    """

    def __init__(self, planner: StepPlanner) -> None:
        self._planner, self._sets = planner, dict[bytes, int]()
        places = planner.places
        self.log_probs = torch.empty(1, len(places), len(places.streets.lengths) + 1).double()
        self.reachable = np.empty((1, len(places.streets), len(places)), bool)

    def index(self, belief: np.ndarray) -> np.ndarray:
        """[...] the set for each belief [..., thing]. Read the tables after this, as they grow."""
        shut = belief[..., len(self._planner.places) :] == 0
        if not shut.shape[-1]:
            return np.full(shut.shape[:-1], self._number(np.zeros(0, bool)))
        rows = np.ascontiguousarray(shut).reshape(-1, shut.shape[-1])
        keys = rows.view(f"V{rows.shape[1]}")[:, 0]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        numbers = np.array([self._number(row) for row in rows[first]], int)
        return numbers[which].reshape(shut.shape[:-1])

    def exit_log_probs(
        self, shut: np.ndarray, node: np.ndarray, goal: np.ndarray, facts: Facts
    ) -> Tensor:
        """[..., exit] the planner's `exit_log_probs`, with the sets [...] of barriers shut."""
        exits, goals = torch.tensor(self._planner.places.streets.exits[node]), torch.tensor(goal)
        shared = self.log_probs[torch.tensor(shut)[..., None], goals[..., None], exits]
        return self._planner.adjusted(shared, exits, goals, facts.only(self._planner.keywords))

    def steps_given(self, shut: np.ndarray, path: np.ndarray, facts: Facts) -> Tensor:
        """[..., place, step] log P(each step of a path | goal), for sets and facts [...]."""
        planner, places = self._planner, self._planner.places
        shut, goals = shut[..., None, None], np.arange(len(places))[:, None]
        if not planner.keywords:
            at = shut, goals, places.streets.edges(path)
            return self.log_probs[tuple(map(torch.tensor, at))]
        read = facts.only(planner.keywords).unsqueezed(2)
        return planner.steps_taken(path, self.exit_log_probs(shut, path[:-1], goals, read))

    def _number(self, shut: np.ndarray) -> int:
        if shut.tobytes() in self._sets:
            return self._sets[shut.tobytes()]
        number, places = len(self._sets), self._planner.places
        if (number + 1) * self.log_probs[0].numel() > MOST_NUMBERS:
            raise UnsupportedError(
                f"Agents believe over {number:,} different sets of barriers shut, and the planner "
                "needs a table for each. Use fewer barriers, or a catalogue of beliefs."
            )
        if number == len(self.log_probs):
            self.log_probs = torch.cat([self.log_probs, torch.empty_like(self.log_probs)])
            self.reachable = np.concatenate([self.reachable, np.empty_like(self.reachable)])
        kept = ~places.blocks[shut].any(0)
        planner = self._planner.bind(places.with_edges(kept)) if shut.any() else self._planner
        self.log_probs[number] = -np.inf
        self.log_probs[number, :, torch.from_numpy(np.flatnonzero(kept))] = planner.step_log_probs
        self.reachable[number] = planner.reachable()
        self._sets[shut.tobytes()] = number
        return number
