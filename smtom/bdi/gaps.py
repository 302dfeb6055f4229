"""Evidence with gaps: what was seen of a trip, and the sum over all that may lie between.

A path with gaps is stored with a shortest way through each, so that it can be drawn and cut like
any other. The likelihood reads only its `Sightings`. A gap is one step or more, and its length is
taken to say nothing of the goal.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from smtom.bdi.logspace import safe_log
from smtom.bdi.maps.streets import Streets

GAP = "..."  # Its mark in a path, as people write it.
UNSEEN = -2  # Its mark in the fact `trail`.
UNSEEN_START = (-1, 0)  # The gap before a path whose start was not seen.
# For each gap, the steps of the path at which the walker was last seen, and was seen again.
Gaps = tuple[tuple[int, int], ...]
# From states and exits [move], a function from numbers of steps [number] to the chances
# [number or 1, move, place]. States are those of `Streets.state_ends`.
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


def was_walked(steps: int, gaps: Gaps) -> np.ndarray:
    """[step] whether a stored path's ways into and out of each node were both seen."""
    walked = np.ones(steps, bool)
    for last, again in gaps:
        walked[max(last, 0) : again + 1] = False
    return walked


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


def marked(entries: Sequence[object], gaps: Gaps, mark: object = GAP) -> list[object]:
    """A stored path's entries as people write them, with a mark in place of each guess."""
    written = list(entries)
    for last, again in reversed(gaps):
        written[last + 1 : again] = [mark]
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

    weight: Tensor  # [number, state, place] of having made `fewest` + number steps
    states: np.ndarray  # [state]
    fewest: int

    def normalised(self) -> tuple["_Message", Tensor]:
        """With weights that sum to one for each goal; and [place] the log of their old sums."""
        total = self.weight.sum((0, 1))
        return self._replace(weight=self.weight / total.where(total > 0, 1.0)), safe_log(total)


def forward_log_likelihood(
    streets: Streets, sightings: Sightings, allowed: Tensor, chances: MoveChances, *, ages: bool
) -> Tensor:
    """[sighting, place] log P(the sightings up to each | goal), for a walker who goes step by step.

    Args:
        allowed: [place] the goals that it may have.
        ages: whether its chances depend on the number of steps that it has made.
    """
    first = np.array([len(streets.lengths) + sightings.nodes[0]])
    message = _Message(allowed.double()[None, None], first, 0)
    gains, last = [safe_log(allowed.double())], None
    for stretch in np.split(sightings.nodes, np.flatnonzero(sightings.after_gap)):
        if last is not None:
            message = _across_gap(streets, chances, message, last, stretch[0])
            if not ages:
                message = message._replace(weight=message.weight.sum(0, keepdim=True))
            message, gain = message.normalised()
            gains.append(gain)
        for edge, chance in _seen_steps(streets, chances, message, stretch):
            weight = (message.weight * chance).sum(1, keepdim=True)
            message, gain = _Message(weight, np.array([edge]), message.fewest + 1).normalised()
            gains.append(gain)
        last = stretch[-1]
    return torch.stack(gains).cumsum(0)


def _seen_steps(
    streets: Streets, chances: MoveChances, message: _Message, stretch: np.ndarray
) -> list[tuple[int, Tensor]]:
    """Each edge of a stretch, with its chances [number, state, place]. One call gives them all."""
    if not len(edges := streets.edges(stretch)):
        return []
    numbers, ways_in = message.weight.shape[:2]
    exits = edges - streets.graph.indptr[stretch[:-1]]
    states = np.append(message.states, edges[:-1])
    of_moves = chances(states, np.append(exits[:1].repeat(ways_in), exits[1:]))
    table = of_moves(message.fewest + np.arange(numbers + len(edges)))
    by_step = table.expand(numbers + len(edges), -1, -1).split([ways_in] + [1] * len(exits[1:]), 1)
    return [(edge, by_step[step][step : step + numbers]) for step, edge in enumerate(edges)]


def _across_gap(
    streets: Streets, chances: MoveChances, message: _Message, last: int, node: int
) -> _Message:
    """The sum over every number of steps, which goes on until further ones add nothing."""
    inside = _surroundings(streets, last, node)
    edges = np.flatnonzero(inside[streets.sources] & inside[streets.targets])
    states = np.union1d(edges, message.states)
    at = streets.state_ends[1, states]
    source, exit = np.nonzero((streets.exits[at] >= 0) & inside[streets.neighbours[at]])
    target = torch.from_numpy(states.searchsorted(streets.exits[at[source], exit]))
    of_step = chances(states[source], exit)
    entries = torch.from_numpy(states.searchsorted(message.states))
    ends = np.flatnonzero(at == node)

    tolerance = _TOLERANCE if len(streets) <= _NEAREST else _LOOSE_TOLERANCE
    walking = message.weight.new_zeros(len(states), message.weight.shape[-1])
    sources = torch.from_numpy(source)
    arrivals: list[Tensor] = []
    earliest = 0  # The first step at which any walker arrives.
    for step in range(1, _LONGEST_GAP + len(message.weight)):
        if step <= len(message.weight):
            walking = walking.index_add(0, entries, message.weight[step - 1])
        moved = walking.index_select(0, sources) * of_step(np.array([message.fewest + step - 1]))[0]
        walking = torch.zeros_like(walking).index_add_(0, target, moved)
        arrivals.append(walking[ends])
        earliest = earliest or (step if arrivals[-1].any() else 0)
        if step % _ROUND == 0 and step >= len(message.weight):
            arrived = torch.stack(arrivals).sum(1)
            negligible = tolerance * arrived.sum(0)
            done = walking.sum(0) <= negligible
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
