"""A step planner on the map without the barriers that an agent believes shut."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from smtom.batching import spans
from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.facts import Facts
from smtom.errors import UnsupportedError

MOST_NUMBERS = 150_000_000  # In the tables of all the sets of shut barriers that have been met.
_MOST_ONE_BY_ONE = 10_000  # Sets, for a planner that takes several milliseconds for each.
_CHUNK = 1_000_000  # Numbers in the tables that are made together.


class Detours:
    """Tables for each set of shut barriers, which are made when a belief first needs them.

    Attributes:
        log_probs: [set, place, edge + 1] log P(edge | the node it leaves, goal); −inf for edge -1.
        reachable: [set, node, place].
        room: how many sets it can hold.
    """

    def __init__(self, planner: StepPlanner) -> None:
        self._planner, self._sets = planner, dict[bytes, int]()
        self._places = places = planner.places
        self.log_probs = torch.empty(1, len(places), len(places.streets.lengths) + 1).double()
        self.reachable = np.empty((1, len(places.streets), len(places)), bool)
        self.room = MOST_NUMBERS // self.log_probs[0].numel()
        if not planner.plans_many_maps:
            self.room = min(self.room, _MOST_ONE_BY_ONE)

    def make_room(self) -> None:
        """Forget the tables if they take over half the room. No set's number may be in use."""
        if 2 * len(self._sets) > self.room:
            self._sets.clear()

    def too_many(self) -> UnsupportedError:
        """The refusal of more sets than there is room for."""
        return UnsupportedError(
            f"These {len(self._places.barriers)} barriers can be believed shut in too many "
            f"ways: the planner needs a table for each, and has room for {self.room:,}. Use at "
            f"most {int(math.log2(max(self.room, 1)))} barriers (one may shut several edges), or "
            "list the beliefs in a catalogue."
        )

    def index(self, belief: np.ndarray) -> np.ndarray:
        """[...] the set for each belief [..., thing]. Read the tables after this, as they grow."""
        shut = belief[..., len(self._places) :] == 0
        if not shut.shape[-1]:
            return np.full(shut.shape[:-1], self._numbers(np.zeros((1, 0), bool))[0])
        rows = np.ascontiguousarray(shut).reshape(-1, shut.shape[-1])
        keys = rows.view(f"V{rows.shape[1]}")[:, 0]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        return self._numbers(rows[first])[which].reshape(shut.shape[:-1])

    def exit_log_probs(
        self, shut: np.ndarray, node: np.ndarray, goal: np.ndarray, facts: Facts
    ) -> Tensor:
        """[..., exit] the planner's `exit_log_probs`, with the sets [...] of barriers shut."""
        planner, exits = self._planner, self._places.streets.exits[node]
        at = shut[..., None], goal[..., None], exits
        if not (planner.keywords or self.log_probs.requires_grad):  # A rollout's inner loop.
            return torch.from_numpy(self.log_probs.numpy()[at])
        shared, read = self.log_probs[tuple(map(torch.tensor, at))], facts.only(planner.keywords)
        return planner.adjusted(shared, torch.tensor(exits), torch.tensor(goal), read)

    def steps_given(self, shut: np.ndarray, path: np.ndarray, facts: Facts) -> Tensor:
        """[..., place, step] log P(each step of a path | goal), for sets and facts [...]."""
        planner, places = self._planner, self._places
        shut, goals = shut[..., None, None], np.arange(len(places))[:, None]
        if not planner.keywords:
            at = shut, goals, places.streets.edges(path)
            return self.log_probs[tuple(map(torch.tensor, at))]
        read = facts.only(planner.keywords).unsqueezed(2)
        return planner.steps_taken(path, self.exit_log_probs(shut, path[:-1], goals, read))

    def _numbers(self, shut: np.ndarray) -> np.ndarray:
        """[set] the numbers of distinct sets [set, barrier]."""
        keys = [row.tobytes() for row in shut]
        if new := [row for row, key in enumerate(keys) if key not in self._sets]:
            self._grow(len(self._sets) + len(new))
            blocks = self._places.blocks
            for span in spans(len(new), _CHUNK // self.log_probs[0].numel()):
                rows = new[span]
                at = slice(len(self._sets), len(self._sets) + len(rows))
                log_probs, self.reachable[at] = self._planner.on_maps(~(shut[rows] @ blocks))
                self.log_probs[at] = pad(log_probs, (0, 1), value=-torch.inf)
                self._sets |= {keys[row]: number for number, row in enumerate(rows, at.start)}
        return np.array([self._sets[key] for key in keys], int)

    def _grow(self, needed: int) -> None:
        if needed > self.room:
            raise self.too_many()
        if needed > (size := len(self.log_probs)):
            more = min(max(needed, 2 * size), self.room) - size
            self.log_probs = torch.cat(
                [self.log_probs, self.log_probs.new_empty(more, *self.log_probs.shape[1:])]
            )
            self.reachable = np.pad(self.reachable, ((0, more), (0, 0), (0, 0)))
