"""The log-likelihood of trips' goals, from counts, so that repeats cost nothing."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, safe_log
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines.evidence import trip_evidence

# Stand-ins for log 0 that survive being multiplied by a count of zero. Where a goal's weight and
# the total are both zero, the first outweighs the second. Any sum below `_IMPOSSIBLE` means −inf.
_NO_WEIGHT, _NO_TOTAL, _IMPOSSIBLE = -1e200, -1e100, -1e150
_CHUNK = 500_000  # Numbers in the choice rule's weights for several trips.


class _Groups(NamedTuple):
    """Each context of each segment, with its own terms alone, padded with counts of zero."""

    segment: Tensor  # [group]
    example: np.ndarray  # [group] a trip in its context
    terms: Tensor  # [group, slot]
    counts: Tensor  # [group, slot]


class Visits:
    """An agent's trips from `first` on, in segments [trip], each a run of trips under one belief.

    A trip's likelihood is (weights · shown) / (weights · allowed), where `shown` marks its goal or,
    if it has not arrived, is its prefix's likelihood. Each distinct product is one term. The last
    trip's likelihood is raised to a `power`.
    """

    def __init__(
        self, world: World, trips: Trips, segments: np.ndarray, first: int = 0, power: float = 1.0
    ) -> None:
        self.world, self._trips, count = world, trips, len(segments)
        indices = first + np.arange(count)
        shown, log_scale = zip(*(shown_by(world, trips, int(t)) for t in indices), strict=True)
        allowed = world.planner.allowed.numpy()[trips.starts[indices]]
        # Trips in one context share the choice rule's weights.
        if world.choice.keywords:
            context = indices
        else:
            context = trips.starts[indices] if world.choice.uses_start else np.zeros(count, int)
        _, examples, context = np.unique(context, return_index=True, return_inverse=True)
        self._examples = indices[examples]
        rows = np.column_stack([np.tile(context, 2), np.repeat([1, -1], count), [*shown, *allowed]])
        terms, term = distinct_rows(rows)
        self._context, self._vectors = terms[:, 0].astype(int), torch.tensor(terms[:, 2:])
        self._at_zero = torch.from_numpy(np.where(terms[:, 1] > 0, _NO_WEIGHT, _NO_TOTAL))
        counts = np.zeros((segments[-1] + 1, len(terms)))
        powers = np.append(np.ones(count - 1), power)
        np.add.at(counts, (np.tile(segments, 2), term.ravel()), rows[:, 1] * np.tile(powers, 2))
        self.counts = torch.from_numpy(counts)
        self._offset = torch.from_numpy(np.bincount(segments, powers * log_scale))

    def under_each(self, desire: Tensor, beliefs: Tensor) -> Tensor:
        """[segment, belief, particle] for desire [particle, place] and beliefs [belief, thing]."""
        parts = []
        for contexts in spans(len(self._examples), _CHUNK // (len(beliefs) * desire.numel())):
            weights = self._weights(desire, beliefs[None, :, None], self._examples[contexts])
            for context, own in enumerate(weights, contexts.start):
                rows = slice(*np.searchsorted(self._context, [context, context + 1]))
                parts.append(self._terms(own, self._vectors[rows], self._at_zero[rows]))
        terms = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        sums = _with_zeros(self.counts @ terms.flatten(0, 1).T + self._offset[:, None])
        return sums.unflatten(1, terms.shape[:2])

    def under_own(self, desire: Tensor, beliefs: Tensor) -> Tensor:
        """[segment, particle] for each particle's own beliefs [segment, particle, thing]."""
        groups, sums = self._groups, self._offset[:, None].repeat(1, beliefs.shape[1])
        for part in spans(len(groups.segment), _CHUNK // beliefs[0].numel()):
            segment, terms = groups.segment[part], groups.terms[part]
            weights = self._weights(desire, beliefs[segment].double(), groups.example[part])
            logs = self._terms(weights, self._vectors[terms], self._at_zero[terms][:, None])
            sums.index_add_(0, segment, (logs @ groups.counts[part, :, None])[..., 0])
        return _with_zeros(sums)

    @cached_property
    def _groups(self) -> _Groups:
        segment, term = self.counts.numpy().nonzero()
        pairs = np.column_stack([segment, self._context[term]])
        pairs, first, group = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        group = group.ravel()
        slot = np.arange(len(term)) - first[group]  # Terms are in the order of their contexts.
        terms = np.zeros((len(pairs), slot.max() + 1), np.int64)
        counts = np.zeros(terms.shape)
        terms[group, slot], counts[group, slot] = term, self.counts.numpy()[segment, term]
        examples = self._examples[pairs[:, 1]]
        return _Groups(torch.tensor(pairs[:, 0]), examples, *map(torch.from_numpy, (terms, counts)))

    def _weights(self, desire: Tensor, belief: Tensor, trips: np.ndarray) -> Tensor:
        """[trip, ..., place] the choice rule's weights; their logarithms if it underflows."""
        choice, belief = self.world.choice, belief[..., : len(self.world.places)]
        facts = situation_of(self.world, self._trips, trips.reshape(-1, *[1] * (belief.dim() - 2)))
        rule = choice.log_weights if choice.underflows else choice.weights
        weights = rule(desire, belief, facts["start"], **choice.read(facts))
        return weights.expand(len(trips), *np.broadcast_shapes(desire.shape, belief.shape[1:]))

    def _terms(self, weights: Tensor, vectors: Tensor, at_zero: Tensor) -> Tensor:
        """[..., particle, term] logarithms, for `_weights` and vectors [..., term, place]."""
        if self.world.choice.underflows:
            rows = safe_log(vectors).split(1, -2)
            logs = torch.stack([log_sum(weights + row, -1) for row in rows], -1)
            return torch.where(logs == -torch.inf, at_zero, logs)
        values = weights @ vectors.mT
        # The logarithm of zero takes a slow path in the vector maths library.
        zero = values == 0
        if values.requires_grad:
            return torch.where(zero, at_zero, values.masked_fill(zero, 1.0).log())
        return torch.where(zero, at_zero, values.clamp_(min=1e-300).log_(), out=values)


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, in order of their first column, and [row] which each is.

    NumPy's `unique` along an axis does this, and takes longer than the likelihood itself.
    """
    numbers: dict[bytes, int] = {}
    order, which = np.argsort(rows[:, 0], kind="stable"), np.empty(len(rows), np.int64)
    which[order] = [numbers.setdefault(row.tobytes(), len(numbers)) for row in rows[order]]
    distinct = np.empty((len(numbers), rows.shape[1]))
    distinct[which] = rows
    return distinct, which


def shown_by(world: World, trips: Trips, trip: int) -> tuple[np.ndarray, float]:
    """[place] what a trip shows of its goal, as multiples of a scale, and the scale's logarithm."""
    if trips.goals[trip] >= 0:
        allowed = world.planner.allowed.numpy()[trips.starts[trip]]
        return allowed * (np.arange(len(allowed)) == trips.goals[trip]).astype(float), 0.0
    evidence = trip_evidence(world, trips, trip, np.array([len(trips.paths[trip])]))[0]
    return np.exp(evidence - evidence.max()), float(evidence.max())


def _with_zeros(sums: Tensor) -> Tensor:
    return sums.masked_fill_(sums < _IMPOSSIBLE, -torch.inf)
