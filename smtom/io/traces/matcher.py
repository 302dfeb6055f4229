"""A hidden Markov map matcher, after Newson and Krumm (2009).

The hidden state of a fix is a point on a directed edge near it. The gap between them is normal
with scale σ, but for a heavy tail that allows for paths that the map lacks. A move between two
states costs |route − straight| / β: the way along the streets should be about as long as the
straight line between the fixes. Viterbi's algorithm finds the cheapest sequence, and may pass over
a fix at a fixed cost, as an outlier. Costs are negative log densities.

Where that sequence fits badly and the map has one-way streets, the fixes are matched again with
those open both ways. So a walker is found against the traffic, and is not sent round the block.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from smtom.batching import spans
from smtom.bdi.gaps import Gaps
from smtom.bdi.maps.streets import SHORTEST_EDGE, Streets

NOISE = 10.0  # σ, in metres.
_CORE = 3.0  # The σ beyond which a gap's cost grows only with its logarithm.
_REACH = 10.0  # A fix that is more σ than this from every street is off the map.
_STATES = 12  # The most edges that one fix may lie on.
_PIECE = 20.0  # Metres. Edges are indexed in straight pieces no longer than this.
_NEAREST_PIECES = 48
_BETA, _BETA_PER_METRE = 4.0, 0.3  # β grows with the straight line, as routes wind more.
_U_TURN = 6.0  # The cost of going back along the same street.
_OUTLIER = 8.0  # That of passing over a fix, as any number at either end may be.
_LAGS = 2  # A move passes over fewer fixes than this.
_BREAK = 100.0  # That of starting afresh, where no likely route joins two fixes.
_BRIDGE = 1000.0  # The metres of detour that may join them all the same.
_LOST = 250.0  # Metres between two fixes, beyond which the way between them may count as unseen,
_LOST_STRIDES = 4  # if that is also so many times the trace's usual stride,
_SURELY_LOST = 1000.0  # or else these many metres.
_WINDOW = 7  # Fixes, whose median steadies the one in their middle.
_WRONG_WAY = 1.0  # The cost of a fix against a one-way street, where that is allowed.
_CLEARLY = 8.0  # The cost that going against one must save, beyond 1 for each fix.
_ASTRAY = 5.0  # The σ from the wrong way, beyond which the right way is another route.
_BLOCK = 128  # Fixes whose routes are searched together.
_BEGAN, _BROKE = -1, -2  # In place of the state that a state was reached from.


class Match(NamedTuple):
    """Where a trace went.

    Attributes:
        path: [step] nodes; none if no fix is near a street. An edge leads from each to the next,
            unless the trace goes the wrong way along it.
        share: of the trace's fixes, once thinned, those that lie along the path.
        gap: the mean metres from those fixes to the path, with ten times the noise for any other.
        wrong_way: the first two nodes between which it goes against a one-way street.
        unseen: the stretches of the path where the signal was lost, so that it is a guess.
    """

    path: np.ndarray
    share: float
    gap: float
    wrong_way: tuple[int, int] | None = None
    unseen: Gaps = ()


class _States(NamedTuple):
    """[fix, state] points on edges. A fix with fewer states is padded with an infinite cost."""

    edge: np.ndarray
    along: np.ndarray  # Metres from the edge's first node.
    gap: np.ndarray  # Metres from the fix.
    cost: np.ndarray


class Matcher:
    """Matches traces to one map.

    Args:
        curves: each curved edge, with the positions [point, 2] along it in the map's coordinates.
        noise: σ, the usual distance in metres between a fix and the street that it was taken on.
    """

    def __init__(
        self,
        streets: Streets,
        curves: Iterable[tuple[int, np.ndarray]] = (),
        *,
        noise: float = NOISE,
    ) -> None:
        self.streets, self.noise = streets, noise
        lines = list(streets.metres[np.column_stack([streets.sources, streets.targets])])
        self._curves = dict(curves)
        self._toll = np.zeros(len(lines))  # [edge] the cost of a fix for lying on it.
        for edge, positions in self._curves.items():
            lines[edge] = streets.to_metres(positions)
        self._edge, self._from, self._span = _pieces(lines)
        length = np.hypot(*self._span.T)
        before = length.cumsum() - length
        self._along = before - before[np.searchsorted(self._edge, self._edge)]
        # Lengths as drawn, so that they can be set against straight lines on the same plane.
        self._length = np.bincount(self._edge, length).clip(min=SHORTEST_EDGE)
        self._graph = csr_array(
            (self._length, streets.targets, streets.graph.indptr), shape=streets.graph.shape
        )
        self._tree = KDTree(self._from + self._span / 2)

    def near(self, metres: np.ndarray, within: float) -> np.ndarray:
        """[fix] whether positions [fix, 2] are within about so many metres of a street."""
        return np.isfinite(self._tree.query(metres, distance_upper_bound=within)[0])

    def __call__(self, metres: np.ndarray) -> Match:
        """Match fixes [fix, 2], in order, on the plane of `streets.metres`."""
        metres = _steadied(metres, self.noise)
        metres = metres[thin(metres, 2 * self.noise)]
        near = metres[self.near(metres, _REACH * self.noise)]
        if not len(near):
            return Match(np.empty(0, np.int64), 0.0, _REACH * self.noise)
        match, regret = self._match(near, len(metres))
        if self.streets.two_way or _worst_stretch(regret) < _CLEARLY:
            return match
        free, free_regret = self._both_ways._match(near, len(metres))
        wrong = np.flatnonzero(self.streets.edges(free.path) < 0)
        if not len(wrong) or _worst_stretch(regret - free_regret) < _CLEARLY:
            return match
        walked = np.vstack([near, self.streets.metres[free.path]])
        astray = KDTree(walked).query(self.streets.metres[match.path])[0].max()
        if astray < _ASTRAY * self.noise and match.share > 0.9 * free.share:
            return match  # It is on the other side of the same road.
        return free._replace(wrong_way=(int(free.path[wrong[0]]), int(free.path[wrong[0] + 1])))

    @cached_property
    def _both_ways(self) -> "Matcher":
        """A matcher for the same map, on which one-way streets can be taken either way."""
        one_way = self.streets
        graph = csr_array(one_way.graph.maximum(one_way.graph.T))
        graph.sort_indices()
        streets, curves = replace(one_way, graph=graph), []
        ends = np.column_stack([streets.sources, streets.targets])
        ahead, back = one_way.edges(ends)[:, 0], one_way.edges(ends[:, ::-1])[:, 0]
        for edge, (own, other) in enumerate(zip(ahead.tolist(), back.tolist(), strict=True)):
            if (line := self._curves.get(other if own < 0 else own)) is not None:
                curves.append((edge, line[::-1] if own < 0 else line))
        matcher = Matcher(streets, curves, noise=self.noise)
        matcher._toll[ahead < 0] = _WRONG_WAY
        return matcher

    def _match(self, near: np.ndarray, count: int) -> tuple[Match, np.ndarray]:
        """The match of those of `count` fixes that are near a street.

        Also [fix] what each costs beyond lying on its nearest edge.
        """
        states = self._states(near)
        fixes, chosen, afresh, so_far = _viterbi(states.cost, self._moves(near, states))
        paid = np.interp(np.arange(len(near)), fixes, so_far)
        regret = np.diff(paid, prepend=paid[0]) - states.cost[:, 0]
        regret[: fixes[0]] = regret[fixes[-1] + 1 :] = _OUTLIER
        edges, along = states.edge[fixes, chosen], states.along[fixes, chosen]
        straight = np.linalg.norm(np.diff(near[fixes], axis=0), axis=1)
        longest = self._longest(straight) + _BRIDGE * afresh[1:]
        path, first, last, unseen = self._path(edges, longest, _is_lost(straight))
        # A path runs between the nodes that are nearest to where the trace begins and ends.
        begins_late = along[first] > self._length[edges[first]] / 2
        ends_early = along[last] < self._length[edges[last]] / 2
        trimmed = path[int(begins_late) : len(path) - int(ends_early)] or path[:1]
        gaps = states.gap[fixes, chosen][first : last + 1]
        gap = (gaps.sum() + _REACH * self.noise * (count - len(gaps))) / count
        unseen = tuple((a - int(begins_late), b - int(begins_late)) for a, b in unseen)
        nodes = np.array(trimmed, np.int64)
        return Match(nodes, len(gaps) / count, float(gap), unseen=unseen), regret

    def _states(self, metres: np.ndarray) -> _States:
        """The nearest point of each of the nearest edges."""
        ranks = np.arange(min(_NEAREST_PIECES, self._tree.n)) + 1
        piece = self._tree.query(metres, ranks)[1]
        offset, span = metres[:, None] - self._from[piece], self._span[piece]
        squared = (span**2).sum(-1).clip(min=SHORTEST_EDGE)
        fraction = ((offset * span).sum(-1) / squared).clip(0, 1)
        gap = np.linalg.norm(offset - fraction[..., None] * span, axis=-1) / self.noise
        cost = gap.clip(max=_CORE) ** 2 / 2 + 2 * np.log(gap.clip(min=_CORE) / _CORE)
        cost += self._toll[self._edge[piece]]
        along = self._along[piece] + fraction * np.sqrt(squared)

        rows = np.arange(len(metres))[:, None]
        order = np.lexsort((cost, self._edge[piece]))
        edge, along, cost = self._edge[piece][rows, order], along[rows, order], cost[rows, order]
        cost[:, 1:][edge[:, 1:] == edge[:, :-1]] = np.inf
        best = cost.argsort(axis=1, kind="stable")[:, :_STATES]
        gap = self.noise * gap[rows, order]
        return _States(*(values[rows, best] for values in (edge, along, gap, cost)))

    def _moves(self, metres: np.ndarray, states: _States) -> Iterator[np.ndarray]:
        """For each fix, [lag, earlier state, state] the cost of coming from 1, 2, … fixes back."""
        sources, targets = self.streets.sources, self.streets.targets
        for block in spans(len(metres), _BLOCK):
            fix = np.arange(block.start, block.stop)
            earlier = (fix[:, None] - 1 - np.arange(_LAGS)).clip(min=0)
            straight = np.linalg.norm(metres[fix, None] - metres[earlier], axis=-1)
            old, new = states.edge[earlier][..., None], states.edge[fix][:, None, None]
            left = self._length[old] - states.along[earlier][..., None]
            along = states.along[fix][:, None, None]

            search = _Search(self, targets[old], sources[new], self._longest(straight.max()))
            route = left + search.metres(targets[old], sources[new]) + along
            route = np.where(old == new, left + along - self._length[old], route)
            straight = straight[..., None, None]
            cost = np.abs(route - straight) / (_BETA + _BETA_PER_METRE * straight)
            cost[route > self._longest(straight)] = np.inf
            cost += _U_TURN * ((sources[old] == targets[new]) & (targets[old] == sources[new]))
            yield from cost + _OUTLIER * np.arange(_LAGS)[:, None, None]

    def _longest(self, straight: np.ndarray) -> np.ndarray:
        """The longest route that may join two fixes so many metres apart."""
        return 3 * straight + 4 * _REACH * self.noise

    def _path(
        self, edges: np.ndarray, longest: np.ndarray, lost: np.ndarray
    ) -> tuple[list[int], int, int, Gaps]:
        """The nodes through edges [fix], with the first and last fix that they account for.

        Where no route of `longest` [fix − 1] metres leads on, the part with most fixes is kept.
        Last come its gaps: where fixes are `lost` [fix − 1], and a junction lies between them.
        """
        sources, targets = self.streets.sources, self.streets.targets
        changes = np.flatnonzero(np.diff(edges))
        parts, path, first = [], [sources[edges[0]]], 0
        unseen: Gaps = ()
        for block in spans(len(changes), _BLOCK):
            fixes = changes[block]
            left, entered = targets[edges[fixes]], sources[edges[fixes + 1]]
            search = _Search(self, left, entered, longest[fixes].max())
            joined = search.metres(left, entered) <= longest[fixes]
            for fix, source, target, leads_on in zip(fixes, left, entered, joined, strict=True):
                if leads_on:
                    way = search.nodes(source, target)
                    if lost[fix] and len(way) > 2:
                        unseen += ((len(path), len(path) + len(way) - 1),)
                    path += way
                else:
                    parts.append(([*path, source], first, int(fix), unseen))
                    path, first, unseen = [target], int(fix) + 1, ()
        parts.append(([*path, targets[edges[-1]]], first, len(edges) - 1, unseen))
        return max(parts, key=lambda part: part[2] - part[1])


class _Search:
    """Shortest routes of limited length. Only the map around their ends is searched."""

    def __init__(
        self, matcher: Matcher, sources: np.ndarray, targets: np.ndarray, limit: np.ndarray
    ) -> None:
        streets, self._sources = matcher.streets, np.unique(sources)
        ends = streets.metres[np.union1d(self._sources, targets)]
        middle, radius = (ends.max(0) + ends.min(0)) / 2, np.ptp(ends, axis=0).max() / 2
        around = streets.tree.query_ball_point(middle, radius + limit / 2, p=np.inf)
        self._nodes = np.sort(around)
        self._metres, self._before = dijkstra(
            matcher._graph[self._nodes][:, self._nodes],
            indices=self._nodes.searchsorted(self._sources),
            limit=limit,
            return_predecessors=True,
        )

    def metres(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The lengths of the routes between nodes, which broadcast; infinite beyond the limit."""
        return self._metres[self._sources.searchsorted(sources), self._nodes.searchsorted(targets)]

    def nodes(self, source: int, target: int) -> list[int]:
        """The route between two nodes, with both."""
        before = self._before[self._sources.searchsorted(source)]
        backwards = [self._nodes.searchsorted(target)]
        while before[backwards[-1]] >= 0:
            backwards.append(before[backwards[-1]])
        return self._nodes[backwards[::-1]].tolist()


def thin(metres: np.ndarray, apart: float) -> list[int]:
    """The first and last of fixes [fix, 2], and each that is `apart` metres from the last kept."""
    points, kept = metres.tolist(), [0]
    for fix, point in enumerate(points):
        if math.dist(point, points[kept[-1]]) >= apart:
            kept.append(fix)
    return kept if kept[-1] == len(points) - 1 else [*kept, len(points) - 1]


def _steadied(metres: np.ndarray, noise: float) -> np.ndarray:
    """Fixes [fix, 2] without the jitter of standing still.

    Each is set against the median of those around it, which for steady motion is the fix itself.
    """
    middle = median_filter(metres, size=(_WINDOW, 1), mode="nearest")
    away = np.linalg.norm(metres - middle, axis=1)
    steps = np.linalg.norm(np.diff(metres, axis=0, prepend=metres[:1]), axis=1)
    pace = median_filter(steps[:, None], size=(2 * _WINDOW + 1, 1), mode="mirror")[:, 0]
    jitter = (away < 5 * noise) & (pace < 3 * noise)
    return np.where(jitter[:, None], middle, metres)


def _is_lost(strides: np.ndarray) -> np.ndarray:
    """[fix − 1] whether the signal was lost between fixes that are so many metres apart."""
    usual = np.median(strides) if len(strides) else 0.0
    return strides > np.clip(_LOST_STRIDES * usual, _LOST, _SURELY_LOST)


def _worst_stretch(costs: np.ndarray) -> float:
    """The most by which the costs [fix] of some fixes in a row exceed 1 each."""
    total = np.append(0, costs - 1).cumsum()
    return float((total - np.minimum.accumulate(total)).max())


def _pieces(lines: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut lines [edge][point, 2] into short pieces: each one's edge, first point and span."""
    points = np.concatenate(lines)
    owner = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    segments = np.flatnonzero(owner[1:] == owner[:-1])
    vectors = points[segments + 1] - points[segments]
    parts = np.ceil(np.hypot(*vectors.T) / _PIECE).astype(int).clip(min=1)
    segment = np.repeat(np.arange(len(segments)), parts)
    part = np.arange(len(segment)) - (parts.cumsum() - parts)[segment]
    span = (vectors / parts[:, None])[segment]
    return owner[segments][segment], points[segments][segment] + part[:, None] * span, span


def _viterbi(cost: np.ndarray, moves: Iterable[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The cheapest sequence [used]: fixes, states, 1 where it starts afresh, and the cost so far.

    Args:
        cost: [fix, state].
        moves: [fix][lag, earlier state, state].
    """
    count, width = cost.shape
    total = np.full((count + _LAGS, width), np.inf)  # Row `fix + _LAGS` is that of a fix.
    came_from, columns = np.empty((count, width), np.int64), np.arange(width)
    for fix, move in enumerate(moves):
        recent = total[fix : fix + _LAGS][::-1]
        reached = (recent[:, :, None] + move).reshape(-1, width)
        best = reached.argmin(axis=0)
        cheapest = reached[best, columns]
        unjoined, how = min((_OUTLIER * fix, _BEGAN), (recent[0].min() + _BREAK, _BROKE))
        came_from[fix] = np.where(cheapest < unjoined, best, how)
        total[fix + _LAGS] = np.minimum(cheapest, unjoined) + cost[fix]

    ending = total[_LAGS:] + _OUTLIER * np.arange(count)[::-1, None]
    fix, state = divmod(int(ending.argmin()), width)
    chosen = []
    while True:
        how = int(came_from[fix, state])
        chosen.append((fix, state, how == _BROKE))
        if how == _BEGAN:
            fixes, states, afresh = np.array(chosen[::-1]).T
            return fixes, states, afresh, total[fixes + _LAGS, states]
        if how == _BROKE:
            fix, state = fix - 1, int(total[fix - 1 + _LAGS].argmin())
        else:
            lag, state = divmod(how, width)
            fix -= 1 + lag
