"""Evidence with gaps: what was seen of a trip, and the sum over all that may lie between.

A path with gaps is stored with a shortest way through each, so that it can be drawn and cut like
any other. The likelihood reads only its `Sightings`. A gap is one step or more, and its length is
taken to say nothing of the goal.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from smtom.bdi.logspace import safe_log
from smtom.bdi.maps.streets import Streets

GAP = "..."  # Its mark in a path, as people write it.
UNSEEN_START = (-1, 0)  # The gap before a path whose start was not seen.
# For each gap, the steps of the path at which the walker was last seen, and was seen again.
Gaps = tuple[tuple[int, int], ...]
# From states and exits [move], a function from numbers of steps [number] to the chances
# [number or 1, place, move]. A state is the edge just walked or, at a start, the node plus the
# number of edges.
MoveChances = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], Tensor]]

_NEAREST = 200  # So many nodes around a gap count, however short it is.
_TOLERANCE = 1e-12  # The share of a gap's likelihood that a further round of steps may add,
_LOOSE_TOLERANCE = 1e-3  # or this, where the sum leaves out a part of the map anyway.
_ROUND = 10  # Steps, after which that is checked.
_LONGEST_GAP = 5_000  # Steps.


class Sightings(NamedTuple):
    """The nodes [sighting] at which a walker was seen, and whether a gap comes before each."""

    nodes: np.ndarray
    after_gap: np.ndarray

    @classmethod
    def of(cls, path: np.ndarray, gaps: Gaps) -> "Sightings":
        """Those of a stored path."""
        steps = np.flatnonzero(was_seen(len(path), gaps))
        return cls(path[steps], np.isin(steps, [again for _, again in gaps]))

    def from_start(self, start: int) -> "Sightings":
        """The same, after a start that was not seen."""
        return Sightings(np.append(start, self.nodes), np.append(False, self.after_gap))


def is_gap(entry: object) -> bool:
    """Whether an entry of a path marks a gap. Spreadsheets turn three dots into an ellipsis."""
    return entry is Ellipsis or (isinstance(entry, str) and entry.strip() in (GAP, "…"))


def was_seen(steps: int, gaps: Gaps) -> np.ndarray:
    """[step] whether each node of a stored path was seen."""
    seen = np.ones(steps, bool)
    for last, again in gaps:
        seen[last + 1 : again] = False
    return seen


def bridged(streets: Streets, parts: Sequence[Sequence[int]]) -> tuple[list[int], Gaps] | int:
    """The path through some stretches that were seen, and its gaps.

    If no way leads to a stretch from the one before, this is that stretch's index.
    """
    path, gaps = list(parts[0]), []
    for index, part in enumerate(parts[1:], start=1):
        if part[0] != path[-1]:  # Otherwise it may have stood still, and that is no step.
            _, before = dijkstra(streets.graph, indices=path[-1], return_predecessors=True)
            if before[part[0]] < 0:
                return index
            way = [part[0]]
            while before[way[-1]] != path[-1]:
                way.append(int(before[way[-1]]))
            gaps.append((len(path) - 1, len(path) - 1 + len(way)))
            path += way[::-1]
        path += part[1:]
    return path, tuple(gaps)


def marked(entries: Sequence[object], gaps: Gaps) -> list[object]:
    """A stored path's entries as people write them, with `GAP` in place of each guess."""
    written = list(entries)
    for last, again in reversed(gaps):
        written[last + 1 : again] = [GAP]
    return written


def alignments(routes: np.ndarray, sightings: Sightings) -> np.ndarray:
    """[sighting, ..., step] in how many ways routes [..., step] show the sightings up to each.

    The last axis is the step of the route at which that sighting is made.
    """
    ways = [(routes == sightings.nodes[0]) * (np.arange(routes.shape[-1]) == 0) * 1.0]
    for node, after_gap in zip(sightings.nodes[1:], sightings.after_gap[1:], strict=True):
        before = ways[-1].cumsum(-1) if after_gap else ways[-1]
        ways.append(np.zeros_like(before))
        ways[-1][..., 1:] = before[..., :-1] * (routes[..., 1:] == node)
    return np.stack(ways)


class _Message(NamedTuple):
    """The forward algorithm's weights at a node that was seen."""

    weight: Tensor  # [number, place, state] of having made `fewest` + number steps
    states: np.ndarray  # [state]
    fewest: int


def forward_log_likelihood(
    streets: Streets, sightings: Sightings, allowed: Tensor, chances: MoveChances, *, ages: bool
) -> Tensor:
    """[sighting, place] log P(the sightings up to each | goal), for a walker who goes step by step.

    Args:
        allowed: [place] the goals that it may have.
        ages: whether its chances depend on the number of steps that it has made.
    """
    first = np.array([len(streets.lengths) + sightings.nodes[0]])
    message = _Message(allowed.double()[None, :, None], first, 0)
    gains = [safe_log(allowed.double())]
    for (last, node), after_gap in zip(
        pairwise(sightings.nodes.tolist()), sightings.after_gap[1:], strict=True
    ):
        advance = _across_gap if after_gap else _one_step
        weight, states, fewest = advance(streets, chances, message, last, node)
        weight = weight if ages else weight.sum(0, keepdim=True)
        total = weight.sum((0, 2))
        message = _Message(weight / torch.where(total > 0, total, 1.0)[:, None], states, fewest)
        gains.append(safe_log(total))
    return torch.stack(gains).cumsum(0)


def _one_step(
    streets: Streets, chances: MoveChances, message: _Message, last: int, node: int
) -> _Message:
    weight, states, fewest = message
    (exit,) = np.flatnonzero(streets.neighbours[last] == node)
    of_step = chances(states, np.full(len(states), exit))(fewest + np.arange(len(weight)))
    return _Message((weight * of_step).sum(-1, True), streets.exits[last, [exit]], fewest + 1)


def _across_gap(
    streets: Streets, chances: MoveChances, message: _Message, last: int, node: int
) -> _Message:
    """The sum over every number of steps, which goes on until further ones add nothing."""
    inside = _surroundings(streets, last, node)
    edges = np.flatnonzero(inside[streets.sources] & inside[streets.targets])
    states = np.union1d(edges, message.states)
    at = np.append(streets.targets, np.arange(len(streets)))[states]
    source, exit = np.nonzero((streets.exits[at] >= 0) & inside[streets.neighbours[at]])
    target = torch.from_numpy(states.searchsorted(streets.exits[at[source], exit]))
    of_step = chances(states[source], exit)
    entries = torch.from_numpy(states.searchsorted(message.states))
    ends = np.flatnonzero(at == node)

    tolerance = _TOLERANCE if len(streets) <= _NEAREST else _LOOSE_TOLERANCE
    walking = message.weight.new_zeros(message.weight.shape[1], len(states))
    sources = torch.from_numpy(source).expand(len(walking), -1)
    arrivals: list[Tensor] = []
    earliest = 0  # The first step at which any walker arrives.
    for step in range(1, _LONGEST_GAP + len(message.weight)):
        if step <= len(message.weight):
            walking = walking.index_add(1, entries, message.weight[step - 1])
        moved = walking.gather(1, sources) * of_step(np.array([message.fewest + step - 1]))[0]
        walking = torch.zeros_like(walking).scatter_add(1, target.expand_as(moved), moved)
        arrivals.append(walking[:, ends])
        earliest = earliest or (step if arrivals[-1].any() else 0)
        if step % _ROUND == 0 and step >= len(message.weight):
            arrived = torch.stack(arrivals).sum(-1)
            negligible = tolerance * arrived.sum(0)
            done = walking.sum(1) <= negligible
            # Walkers who linger far from the node are not waited for once arrivals have died away.
            if earliest and step >= max(len(message.weight), 3 * earliest + 6 * _ROUND):
                done |= arrived[-_ROUND:].sum(0) <= negligible
            if done.all():
                break
    skipped = max(earliest - 1, 0)
    return _Message(torch.stack(arrivals[skipped:]), states[ends], message.fewest + skipped + 1)


def _surroundings(streets: Streets, last: int, node: int) -> np.ndarray:
    """[node] where a gap may lead: along any way up to twice the shortest, or to nearby nodes."""
    through = dijkstra(streets.graph, indices=last) + dijkstra(streets.graph.T, indices=node)
    nearest = np.sort(through)[min(_NEAREST, len(through)) - 1]
    inside = np.isfinite(through) & (through <= max(2 * through[node], nearest))
    inside[last] = True
    return inside
