"""From a NetworkX graph, whatever program made it, to a map."""

import ast
import math
import re
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from smtom.bdi.maps.ids import literal, spelled
from smtom.bdi.maps.streets import MOST_NODES, Streets, straight_metres
from smtom.bdi.maps.units import SMALL_STEP, fit, in_degrees, unit_problems
from smtom.errors import SmtomError, warn
from smtom.io.fields import HEADINGS, cleaned

SHAPE_NODES = "shape_nodes"  # The graph's attribute that lists `Streets.shape_nodes`, with spaces.
UNITS = "units"  # The graph's attribute by which a user vouches for odd lengths or positions.
_DEGREES = [(x, y) for x in ("lon", *HEADINGS["lon"]) for y in ("lat", *HEADINGS["lat"])]
_IGRAPH_IDS = ("osmid", "_nx_name", "id", "name")
_LARGE_STEP = 0.5  # A median edge that spans more than this is in metres: 50 cm, not 55 km.
_NO_SHIFT = (
    "No shift is known from the map's datum to WGS 84, so fixes and places may land hundreds of "
    "metres off. Give its `crs` as an EPSG code."
)
_NAME_IT = 'Set the graph\'s attribute `crs` to "epsg:4326", to its projection, or to "metres".'


def from_networkx(
    graph: nx.Graph,
    *,
    source: Path | str = "The graph",
    keep_ids: bool = True,
    lenient: bool = False,
) -> Streets:
    """The map of a graph whose nodes have x and y, or lon and lat.

    Args:
        source: what messages call it.
        keep_ids: whether its nodes are the user's own objects, and not a file's text for them.
        lenient: a sign of a wrong unit is only a warning.
    """
    refuse_large(len(graph), source)
    listed = [(u, v, data) for u, v, data in graph.edges(data=True) if u != v]
    if not listed:
        raise SmtomError(f"{source} has no edge between two nodes. Use a map with streets.")
    _refuse_twins(graph, source)
    index = {node: number for number, node in enumerate(graph)}
    pairs = np.array([(index[u], index[v]) for u, v, _ in listed])
    position, crs, doubts = _positions(graph, source)
    lengths = np.array([_length(graph, *edge, source) for edge in listed])
    crs = crs or _infer_crs(position[pairs], lengths, source)
    if crs == "degrees" and not in_degrees(position):
        raise SmtomError(
            f"{source}: its positions should be degrees, but x reaches "
            f"{np.abs(position[:, 0]).max():,.1f} and y {np.abs(position[:, 1]).max():,.1f}. x is "
            f"the longitude and y the latitude: are they swapped, or projected? {_NAME_IT}"
        )
    straight = straight_metres(position[pairs], crs)
    if not np.isfinite(straight).all():
        raise SmtomError(f"{source}: its positions lie outside its projection. {_NAME_IT}")
    if (missing := np.isnan(lengths)).any():
        warn(
            f"{source}: {missing.sum():,} of {len(lengths):,} edges have no `length`, so they get "
            "that of a straight line. No other attribute, such as `weight`, is taken for one."
        )
    names, metres = [*map(str, graph)], np.where(missing, straight, lengths).tolist()
    edges = [(names[u], names[v], m) for (u, v), m in zip(pairs.tolist(), metres, strict=True)]
    if not graph.is_directed():
        edges += [(v, u, length) for u, v, length in edges]
    streets = Streets.from_edges(dict(zip(names, position.tolist(), strict=True)), edges, crs=crs)
    doubts = [] if graph.graph.get(UNITS) == "checked" else doubts + unit_problems(streets)
    for text in doubts:
        if not lenient:
            raise SmtomError(
                f"{source}: {text} If the map is right as it is, set its attribute `{UNITS}` to "
                '"checked".'
            )
        warn(f"{source}: {text}")
    own = dict(zip(names, graph, strict=True)) if keep_ids else _igraph_ids(graph)
    return replace(
        streets,
        labels=tuple(own[name] for name in streets.ids) if own else None,
        shape_nodes=frozenset(str(graph.graph.get(SHAPE_NODES, "")).split()),
    )


def refuse_large(nodes: int, source: Path | str) -> None:
    """Stop at a map with too many nodes."""
    if nodes > MOST_NODES:
        raise SmtomError(f"{source} has {nodes:,} nodes. Crop or simplify it to {MOST_NODES:,}.")


def _refuse_twins(graph: nx.Graph, source: Path | str) -> None:
    first: dict[str, Hashable] = {}
    for node in graph:
        if (twin := first.setdefault(spelled(node), node)) is not node:
            raise SmtomError(
                f"{source}: {twin!r} and {node!r} are two nodes, which a log cannot tell apart. "
                "Give each node one id, of one type."
            )


def _igraph_ids(graph: nx.Graph) -> dict[str, Hashable]:
    """igraph calls its nodes n0, n1 and so on, and keeps the ids that they had as an attribute."""
    if all(re.fullmatch(r"n\d+", name) for name in graph):
        for key in _IGRAPH_IDS:
            own = {name: spelled(given) for name, given in graph.nodes(data=key) if given}
            if len(set(own.values())) == len(graph) and list(own.values()) != list(own):
                numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", name) for name in own.values())
                return {name: int(given) if numbered else given for name, given in own.items()}
    return {}


def _positions(graph: nx.Graph, source: Path | str) -> tuple[np.ndarray, str | None, list[str]]:
    """[node, 2] positions, their `crs` if the graph tells it, and any doubt. Degrees are WGS 84."""
    crs = _stated_crs(_lowered(graph.graph).get("crs"), source)
    defaults = graph.graph.get("node_default", {})
    nodes = [_lowered(defaults | data) for data in graph.nodes.values()]
    # OSMnx's projected graphs have both. Unless the projection is named, degrees say more.
    choices = [("x", "y"), *_DEGREES] if crs else [*_DEGREES, ("x", "y")]
    x, y = max(choices, key=lambda pair: sum(pair[0] in at and pair[1] in at for at in nodes))
    if any(x in at for at in nodes):
        pairs = [(at.get(x), at.get(y)) for at in nodes]
    else:  # NetworkX's generators give a `pos`, and the ids of a grid or of momepy are positions.
        x, pairs = "x", [_pair(at.get("pos", node)) for node, at in zip(graph, nodes, strict=True)]
    position = np.array([[*map(_number, pair)] for pair in pairs])
    if (unknown := ~np.isfinite(position).all(axis=1)).any():
        raise SmtomError(
            f"{source}: node {[*graph][unknown.argmax()]} has no position. Give every node the "
            "numbers x and y, or lon and lat."
        )
    if crs not in (None, "metres", "degrees") and CRS(crs).is_geographic:
        shifted = _in_wgs84(position, CRS(crs))
        return (position, "degrees", [_NO_SHIFT]) if shifted is None else (shifted, "degrees", [])
    return position, crs if x == "x" else "degrees", []


def _pair(given: Any) -> Any:
    pair = literal(given) if isinstance(given, str) else cleaned(given)
    return pair if isinstance(pair, tuple | list) and len(pair) == 2 else (None, None)


def _in_wgs84(position: np.ndarray, crs: CRS) -> np.ndarray | None:
    """Longitudes and latitudes [node, 2] of another datum; None if no shift from it is known."""
    # With no published shift, PROJ guesses none. That is close only for a modern datum.
    modern = crs.ellipsoid is not None and crs.ellipsoid.semi_major_metre == 6_378_137
    try:
        shift = Transformer.from_crs(crs, "epsg:4326", always_xy=True, allow_ballpark=modern)
    except ProjError:
        return None
    shifted = np.column_stack(shift.transform(*position.T))
    return shifted if np.isfinite(shifted).all() else position  # They are no degrees: refused next.


def _stated_crs(stated: object, source: Path | str) -> str | None:
    text = str(stated or "").strip()
    if text.lower() in ("", "none"):
        return None
    if text.lower() in ("metres", "meters", "degrees"):
        return text.lower().replace("meters", "metres")
    try:
        # Early versions of OSMnx wrote a Python dictionary, or the deprecated "+init=".
        if text.startswith("{'"):
            parts = ast.literal_eval(text)
            text = parts.get("init") or CRS(parts).to_wkt()
        text = text.removeprefix("+init=").split()[0] if text.startswith("+init=") else text
        crs = CRS(text)
    except (CRSError, ValueError, SyntaxError, AttributeError, IndexError) as error:
        raise SmtomError(f"{source}: its crs {text!r:.60} is not known. {_NAME_IT}") from error
    if not (crs.is_geographic or crs.is_projected):
        raise SmtomError(f"{source}: its crs {text!r:.60} is not that of a map. {_NAME_IT}")
    return text


def _infer_crs(ends: np.ndarray, lengths: np.ndarray, source: Path | str) -> str:
    """Whether the ends [edge, 2, 2] of edges are in degrees or in metres."""
    if not in_degrees(ends):
        return "metres"
    spans = straight_metres(ends, "metres")
    step, as_degrees = np.median(spans), fit(lengths, straight_metres(ends, "degrees"))
    if as_degrees:
        return "degrees"
    if step >= _LARGE_STEP and fit(lengths, spans) is not False:
        return "metres"
    if step < SMALL_STEP and as_degrees is None:
        warn(f"{source} names no `crs`. Its x and y are taken for longitude and latitude.")
        return "degrees"
    raise SmtomError(
        f"{source} names no `crs`, and its positions and lengths do not show whether x and y are "
        f"degrees or metres. {_NAME_IT} Lengths must be in metres."
    )


def _length(graph: nx.Graph, u: object, v: object, data: dict, source: Path | str) -> float:
    """An edge's metres, or NaN if it has none."""
    given = _lowered(graph.graph.get("edge_default", {}) | data).get("length")
    if cleaned(given) is None or str(given).lower() in ("none", "nan"):
        return math.nan
    if not 0 <= (length := _number(given)) < math.inf:
        raise SmtomError(
            f"{source}: the edge from {u} to {v} has the length {given!s:.40}. Give it in metres, "
            "as a number that is not negative."
        )
    return length


def _lowered(data: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in data.items()}


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
