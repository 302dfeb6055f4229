"""The log-likelihood of trips under sight, with the intentions summed out (`replanning_points`)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import safe_log
from smtom.bdi.situation import situation_of
from smtom.bdi.walks.replanning_points import ReplanningPoints
from smtom.bdi.walks.walk import require_live
from smtom.bdi.world import World
from smtom.btom.engines.fast.likelihood import distinct_rows

_CHUNK = 200_000  # Numbers in the choice rule's weights for several beliefs.


class Discovery(NamedTuple):
    """All of one trip that does not depend on the desire, for each belief that it may begin with.

    Attributes:
        columns: [turn][belief, column, place] what the choice rule's weights at a turn are
            multiplied by: the options, then `dropped` at each later turn, and last `ongoing`.
        stuck: [belief] what the last turn weighs if it has nothing to choose.
    """

    trip: int
    nodes: list[int]
    beliefs: list[np.ndarray]  # [turn][belief, place]
    columns: list[Tensor]
    stuck: Tensor | None
    log_scale: Tensor  # [belief]

    @classmethod
    def of(cls, world: World, trips: Trips, trip: int, beliefs: Tensor) -> "Discovery":
        """For beliefs [belief, thing] before looking."""
        path, noticed = trips.paths[trip], torch.tensor([False])
        facts = situation_of(world, trips, trip) | {"belief": beliefs, "noticed": noticed}
        points = ReplanningPoints(world, facts, path)
        if trips.goals[trip] >= 0:
            ongoing, stuck, log_scale = points.arriving(int(trips.goals[trip]))
        else:
            require_live(world)
            ongoing, stuck, log_scale = points.after(len(path))
            seen = np.array(len(path))
            log_scale = log_scale + float(world.moment.log_probability(seen, seen))
        turns, columns = points.turns, []
        for number, turn in enumerate(turns):
            options = turn.options & world.planner.allowed[path[turn.step]]
            later = [other.dropped[number] for other in turns[number + 1 :]]
            columns.append(torch.stack([options, *later, ongoing[number]], 1) * options[:, None])
        nodes = [int(path[turn.step]) for turn in turns]
        at_turns = [turn.belief[:, : len(world.places)].numpy() for turn in turns]
        return cls(trip, nodes, at_turns, columns, stuck, log_scale)


class Discoveries:
    """Several trips, with the choice rule evaluated once for each distinct belief and context."""

    def __init__(self, world: World, trips: Trips, each: Sequence[Discovery]) -> None:
        self._world, self._trips, self._each = world, trips, each
        contexts: dict[tuple[bytes, int, int], int] = {}
        examples: list[tuple[np.ndarray, int, int]] = []
        owners, columns = [], []
        for one in each:
            for node, beliefs, block in zip(one.nodes, one.beliefs, one.columns, strict=True):
                at = (
                    node if world.choice.uses_start else -1,
                    one.trip if world.choice.keywords else -1,
                )
                for belief in beliefs:
                    context = contexts.setdefault((belief.tobytes(), *at), len(contexts))
                    if context == len(examples):
                        examples.append((belief, node, one.trip))
                    owners += [context] * block.shape[1]
                columns.append(block.reshape(-1, block.shape[-1]))
        self._beliefs, self._nodes, self._of_trip = map(np.array, zip(*examples, strict=True))
        # Equal columns of one context are computed once, unless their gradients may differ.
        joined = torch.cat(columns)
        keys = np.arange(len(joined)) if joined.requires_grad else joined.numpy()
        distinct, position = distinct_rows(np.column_stack([owners, keys]))
        sizes = np.bincount(distinct[:, 0].astype(int)).tolist()
        self._columns = joined[np.unique(position, return_index=True)[1]].split(sizes)
        self._positions = torch.from_numpy(position).split([len(c) for c in columns])

    def log_likelihoods(self, desire: Tensor) -> list[Tensor]:
        """[trip][belief, particle] for desire [particle, place]."""
        products, positions, found = self._products(desire), iter(self._positions), []
        for one in self._each:
            beliefs = len(one.log_scale)
            # The chance of choosing at each turn, and last that of the whole trip.
            reached = [desire.new_ones(())] + [desire.new_zeros(())] * len(one.nodes)
            for turn in range(len(one.nodes)):
                total, *onward = products[next(positions)].unflatten(0, (beliefs, -1)).unbind(1)
                share = reached[turn] / torch.where(total > 0, total.clamp(min=1e-300), 1.0)
                for later, product in enumerate(onward, start=turn + 1):
                    reached[later] = reached[later] + share * product
            chance = reached[-1]
            if one.stuck is not None:
                chance = chance + reached[-2] * (total == 0) * one.stuck[:, None]
            found.append(safe_log(chance) + one.log_scale[:, None])
        return found

    def _products(self, desire: Tensor) -> Tensor:
        """[column, particle] each column times the weights of its context."""
        world, products = self._world, []
        for part in spans(len(self._beliefs), _CHUNK // desire.numel()):
            belief, start = (torch.from_numpy(a[part, None]) for a in (self._beliefs, self._nodes))
            read = world.choice.read(situation_of(world, self._trips, self._of_trip[part, None]))
            weights = world.choice.weights(
                desire, belief, world.choice.declared_start(start), **read
            )
            weights = weights.expand(len(belief), *desire.shape)
            products += [c @ w.T for c, w in zip(self._columns[part], weights, strict=True)]
        return torch.cat(products)
