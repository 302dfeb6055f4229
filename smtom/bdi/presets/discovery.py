"""A world in which places and paths are really closed, and agents find out as they walk."""

import math

import numpy as np
import shapely
from scipy.sparse.csgraph import dijkstra

from smtom.bdi.assumptions.beliefs import Catalogue
from smtom.bdi.assumptions.sight import RadiusSight
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.maps.places import Places
from smtom.bdi.presets.neutral import sampled_nodes, suited_temperature
from smtom.bdi.watching import watched
from smtom.bdi.world import World

_BARRIERS = 3
_FENCE = 0.25  # A fence's length, over the median route between two places.
_CANDIDATES = 60  # The busiest edges, apart from each other, across which a fence is tried.
_CLOSED_CATEGORIES, _CLOSED_IN_EACH = 4, 3


def discovery_world(world: World) -> World:
    """A world's places, characters and starts, with sight, fences, and closures to be wrong about.

    Each spell's truth and first belief are drawn, independently, from one catalogue: nothing
    closed, one fence, or all but one of a category's first few places.
    """
    places = world.places
    fences = {f"fence_{n}": pairs for n, pairs in enumerate(_fences(places), start=1)}
    closed: dict[str, list[str]] = {"usual": [], **{name: [name] for name in fences}}
    groups = [group for group in places.members if len(group) > 1][:_CLOSED_CATEGORIES]
    for group in groups or [np.arange(2)]:
        ids = [places.ids[place] for place in group[:-1][:_CLOSED_IN_EACH]]
        closed[f"{places.categories[places.category[group[0]]]}_closed"] = ids
    held_out = {"all_fences": list(fences)} if len(fences) > 1 else {}
    return world.replace(
        barriers=fences,
        beliefs=Catalogue(closed=closed, held_out=held_out),
        truth=Catalogue(closed=closed),
        sight=RadiusSight(metres=50.0),
        planner=Stepwise(temperature=suited_temperature(places)),
        moment=watched(world).moment,
    )


def _fences(places: Places) -> list[list[tuple[str, str]]]:
    """Straight fences across busy paths, each as the edges that it crosses.

    They are those that most lengthen the routes between places, stand apart, and together cut no
    node off from a place.
    """
    streets = places.streets
    nodes = sampled_nodes(places)
    direct, before = dijkstra(streets.graph, indices=nodes, return_predecessors=True)
    routed = np.isfinite(direct[:, nodes]) & (direct[:, nodes] > 0)
    if not routed.any():
        return []
    length = _FENCE * np.median(direct[:, nodes][routed])
    ends = streets.metres[np.column_stack([streets.sources, streets.targets])]  # [edge, 2, 2]
    middles, lines = ends.mean(axis=1), shapely.STRtree(shapely.linestrings(ends))

    def added_metres(shut: np.ndarray) -> float:
        """To the mean route, by shutting edges [edge]; 0 if that cuts any node off."""
        around = dijkstra(places.with_edges(~shut).streets.graph, indices=nodes)
        if (np.isfinite(around) != np.isfinite(direct)).any():
            return 0.0
        return float((around[:, nodes][routed] - direct[:, nodes][routed]).mean())

    def apart(edge: int, others: list[int], metres: float) -> bool:
        return bool((np.linalg.norm(middles[others] - middles[edge], axis=1) > metres).all())

    crossed: dict[int, np.ndarray] = {}
    for edge in _by_traffic(places, nodes, before):
        east, north = ends[edge, 1] - ends[edge, 0]
        if len(crossed) < _CANDIDATES and (east or north) and apart(edge, [*crossed], length / 4):
            half = np.array([-north, east]) / math.hypot(east, north) * length / 2
            fence = shapely.linestrings([middles[edge] - half, middles[edge] + half])
            crossed[edge] = np.isin(range(len(ends)), lines.query(fence, predicate="intersects"))
    added = {edge: added_metres(shut) for edge, shut in crossed.items()}
    chosen: list[int] = []
    for edge in sorted(filter(added.get, added), key=lambda edge: -added[edge]):
        fits = len(chosen) < _BARRIERS and apart(edge, chosen, length)
        if fits and added_metres(np.any([crossed[e] for e in (*chosen, edge)], axis=0)):
            chosen.append(edge)
    pairs = np.sort(np.column_stack([streets.sources, streets.targets]), axis=1)
    return [
        [(streets.ids[u], streets.ids[v]) for u, v in np.unique(pairs[crossed[edge]], axis=0)]
        for edge in chosen
    ]


def _by_traffic(places: Places, nodes: np.ndarray, before: np.ndarray) -> list[int]:
    """The edges of the shortest routes between some nodes, the busiest first.

    `before` [source, node] is the node before each on the route from each of them.
    """
    steps = []
    for previous in before:
        for node in nodes:
            while previous[node] >= 0:
                steps.append((previous[node], node))
                node = previous[node]
    edges, counts = np.unique(places.streets.edges(np.array(steps)), return_counts=True)
    return edges[np.argsort(-counts, kind="stable")].tolist()
