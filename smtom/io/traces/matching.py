"""Whole traces as paths on a map."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import shapely

from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError, SmtomWarning
from smtom.io.maps.graphml import MapSource, graphml_graph, read_map
from smtom.io.maps.graphs import from_networkx
from smtom.io.maps.osm import extract_graph
from smtom.io.traces.matcher import NOISE, Match, Matcher
from smtom.io.traces.reading import Sources, Trace, read_traces
from smtom.workers import SERIAL, Workers

LEAST_SHARE = 0.5  # Of a trace's fixes, that must lie along its path for it to count as matched.
_CURVE_GAP = 20.0  # Metres. A geometry that ends further from its edge's nodes is not that edge's.


def match_traces(
    traces: Sources,
    *,
    graph: MapSource | None = None,
    osm: Path | str | None = None,
    timezone: str | None = None,
    noise: float = NOISE,
    columns: Mapping[str, str] | None = None,
    workers: Workers = SERIAL,
) -> pd.DataFrame:
    """Match each trace, which is one agent's fixes in one file, to one path on a map.

    Args:
        traces: GPX, CSV or PLT files, folders of them, a data frame or a list of dictionaries.
        graph: the map, as GraphML or a NetworkX graph.
        osm: the map, as an OpenStreetMap XML extract.
        timezone: that of times without an offset, such as "Europe/Paris".
        noise: the usual metres between a fix and its street.
        columns: your own headings for some fields, as in {"agent": "device"}.

    Returns:
        A row for each trace: `agent_id`, `source`, `fixes`, the `share` of them that lie along
        the path, its `metres`, and the `path` itself as the map's node ids.
    """
    matcher = load_matcher(graph, osm, noise)
    streets = matcher.streets
    read = read_traces(traces, streets, Counter(), timezone=timezone, columns=columns, by_file=True)

    def match_one(trace: Trace) -> tuple[str, str, int, Match]:
        return trace.agent, trace.source, len(trace.metres), matcher(trace.metres)

    rows = []
    for agent, source, fixes, (path, share) in workers.map(match_one, ((t,) for t in read)):
        if share < LEAST_SHARE:
            warnings.warn(
                f"{source}, agent {agent}: only {share:.0%} of its fixes lie along its path. Does "
                "the map cover the trace, and have its streets?",
                SmtomWarning,
                stacklevel=2,
            )
        metres = float(streets.lengths[streets.edges(path)].sum())
        rows.append((agent, source, fixes, share, metres, [streets.own_ids[n] for n in path]))
    return pd.DataFrame(rows, columns=["agent_id", "source", "fixes", "share", "metres", "path"])


def load_matcher(graph: MapSource | None, osm: Path | str | None, noise: float) -> Matcher:
    """A matcher for a map, which follows the `geometry` of those edges that have one."""
    if (graph is None) == (osm is None):
        raise SmtomError("Give one map: --graph or --osm.")
    if not 1 <= noise <= 200:
        raise SmtomError(f"--noise is from 1 to 200 metres, not {noise}.")
    drawn = graph
    if osm is not None:
        drawn = extract_graph(Path(osm))
        streets = from_networkx(drawn, source=osm)
    elif isinstance(graph, str | Path):
        drawn = graphml_graph(Path(graph))
        streets = from_networkx(drawn, source=graph, keep_ids=False)
    else:
        streets = read_map(graph)
    if streets.crs == "metres":
        raise SmtomError(
            "The map is in metres and names no projection, so GPS fixes cannot be placed on it. "
            "Give the graph a `crs` attribute."
        )
    curves = _curves(drawn, streets) if isinstance(drawn, nx.Graph) else ()
    return Matcher(streets, curves, noise=noise)


def _curves(graph: nx.Graph, streets: Streets) -> Iterator[tuple[int, np.ndarray]]:
    """Each curved edge with its positions [point, 2]. Of parallel edges, it is the shortest."""
    lines: dict[tuple[int, int], tuple[float, np.ndarray]] = {}
    for u, v, geometry in graph.edges(data="geometry"):
        if u == v:
            continue
        pair = streets.index[str(u)], streets.index[str(v)]
        for nodes in [pair] if graph.is_directed() else [pair, pair[::-1]]:
            line = _line(streets, streets.position[list(nodes)], geometry)
            length = np.linalg.norm(np.diff(streets.to_metres(line), axis=0), axis=1).sum()
            if nodes not in lines or length < lines[nodes][0]:
                lines[nodes] = length, line
    for edge, (_, line) in zip(streets.edges(np.array(list(lines))), lines.values(), strict=True):
        if len(line) > 2:
            yield int(edge[0]), line


def _line(streets: Streets, ends: np.ndarray, geometry: object) -> np.ndarray:
    """[point, 2] a geometry, from the first of ends [2, 2] to the second; else just those."""
    if isinstance(geometry, str):
        geometry = shapely.from_wkt(geometry, on_invalid="ignore")
    if isinstance(geometry, shapely.LineString) and not geometry.is_empty:
        points = shapely.get_coordinates(geometry)
        for line in (points, points[::-1]):
            drawn, wanted = streets.to_metres(np.stack([line[[0, -1]], ends]))
            if np.abs(drawn - wanted).max() < _CURVE_GAP:
                return line
    return ends
