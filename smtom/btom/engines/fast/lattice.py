"""Every belief that one agent may hold before each trip. It does not depend on desire."""

import copy
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options, as_options
from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.logs import Trips
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines.evidence import no_mind, require_few_beliefs
from smtom.btom.engines.fast.discoveries import Discovery
from smtom.btom.engines.fast.limits import require_whole

_Chances = dict[int, Any]  # By row of the lattice's vectors: floats, or tensors with gradients.


class Segment(NamedTuple):
    """A run of trips within which no belief changes."""

    states: list[int]  # The beliefs possible in it, as rows of the lattice's vectors.
    entry: Tensor  # [state, previous segment's state] the chance of each


class Lattice:
    """It grows a trip at a time.

    Attributes:
        vectors: [belief, thing] all that have been met.
        segment: [trip] the number of each trip's segment.
    """

    def __init__(self, world: World, initial: Options | None = None) -> None:
        self.world, self._beliefs = world, world.beliefs
        self._rows: dict[tuple[float, ...], int] = {}
        self._discoveries: dict[int, Discovery] = {}
        self.vectors = torch.zeros(0, len(world.places.things), dtype=torch.float64)
        self._initial = self._spread(initial or world.beliefs.initial(), 1)[0]
        self.segments: list[Segment] = []
        self.segment = np.zeros(0, np.int64)

    def copy(self) -> "Lattice":
        """One that keeps its own account of the last trip. It must not be extended."""
        other = copy.copy(self)
        other._discoveries = dict(self._discoveries)
        return other

    def extend(self, trips: Trips, count: int) -> None:
        """Reach as far as an agent's first trips."""
        for trip in range(len(self.segment), count):
            old = self.segments[-1].states if trip else [-1]
            opens = trips.opens[trip]
            moves = [self._opening(trips, trip)] * len(old) if opens else self._after(trips, trip)
            if opens or any(list(move) != [s] for s, move in zip(old, moves, strict=True)):
                self.segments.append(self._segment(moves, trips, trip))
            self.segment = np.append(self.segment, len(self.segments) - 1)

    def discovery(self, trips: Trips, trip: int) -> Discovery:
        """A trip that is over, under sight, for the beliefs of its segment."""
        if trip not in self._discoveries:
            beliefs = self.vectors[self.segments[self.segment[trip]].states]
            shared, key = _discoveries_of(self.world, trips), (trip, beliefs.numpy().tobytes())
            if key not in shared or torch.is_grad_enabled():
                shared[key] = Discovery.of(self.world, trips, trip, beliefs)
            self._discoveries[trip] = shared[key]
        return self._discoveries[trip]

    def _segment(self, moves: list[_Chances], trips: Trips, trip: int) -> Segment:
        states = sorted({state for move in moves for state in move})
        if not states:
            raise no_mind(self.world, trips, trip - 1)
        require_few_beliefs(self.world, trips, trip, len(states))
        distinct = {id(move): move for move in moves}  # As a spell opens, they are all one.
        columns = {n: as_tensor([own.get(s, 0.0) for s in states]) for n, own in distinct.items()}
        return Segment(states, torch.stack([columns[id(move)] for move in moves], 1))

    def _opening(self, trips: Trips, trip: int) -> _Chances:
        if not self._beliefs.aware_rate:
            return self._initial
        truth = as_options(situation_of(self.world, trips, trip)["truth"], 1)
        return _mixture(self._initial, self._spread(truth, 1)[0], self._beliefs.aware_rate)

    def _after(self, trips: Trips, trip: int) -> list[_Chances]:
        """What each belief of the trip before this one becomes."""
        states = self.segments[-1].states
        moves: list[_Chances] = [{state: 1.0} for state in states]
        if self.world.sight or self._beliefs.learns:
            vectors, path = self.vectors[states], torch.tensor(trips.paths[trip - 1])
            truth = situation_of(self.world, trips, trip - 1)["truth"]
            vectors = torch.where(self.world.visible_along(path), truth, vectors)
            changed = self._beliefs.invoke("transition", {}, vectors, path.expand(len(states), -1))
            moves = self._spread(as_options(changed, 1), len(states))
        if rate := self._beliefs.switch_chance(1 + trips.skipped_before(trip)):
            moves = [_mixture(move, self._initial, rate) for move in moves]
        if self.world.sight:  # A belief that could not have made the trip leads nowhere.
            possible = (self.discovery(trips, trip - 1).log_scale > -torch.inf).tolist()
            moves = [move if made else {} for move, made in zip(moves, possible, strict=True)]
        return moves

    def _spread(self, options: Options, count: int) -> list[_Chances]:
        """For each of a batch of distributions, the chance of each distinct vector."""
        moves: list[_Chances] = [defaultdict(float) for _ in range(count)]
        values, probs = options.values.expand(count, -1, -1), options.probs.expand(count, -1)
        known = len(self._rows)
        rows = probs if probs.requires_grad else probs.tolist()
        for move, vectors, chances in zip(moves, values.tolist(), rows, strict=True):
            for vector, chance in zip(vectors, chances, strict=True):
                if chance > 0:
                    move[self._rows.setdefault(tuple(vector), len(self._rows))] += chance
        if new := list(self._rows)[known:]:
            require_whole(self.world, added := torch.tensor(new, dtype=torch.float64))
            self.vectors = torch.cat([self.vectors, added])
        return moves


@lru_cache(maxsize=1)
def _discoveries_of(world: World, trips: Trips) -> dict[tuple[int, bytes], Discovery]:
    """Those that have been computed for the latest agent, which its chains share."""
    return {}


def _mixture(first: _Chances, second: _Chances, share: float) -> _Chances:
    """With the second in this share."""
    return {s: (1 - share) * first.get(s, 0) + share * second.get(s, 0) for s in first | second}
