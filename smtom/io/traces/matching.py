"""Whole traces as paths on a map."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import shapely

from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError, warn
from smtom.io.fields import first_few
from smtom.io.maps.graphml import MapSource, graphml_graph, read_map
from smtom.io.maps.graphs import from_networkx
from smtom.io.maps.osm import extract_graph
from smtom.io.times import iso
from smtom.io.traces.cleaning import recordings
from smtom.io.traces.formats import Reading
from smtom.io.traces.matcher import NOISE, Match, Matcher
from smtom.io.traces.reading import Tally, Trace, read_traces, reasons
from smtom.io.traces.sources import Sources
from smtom.workers import SERIAL, Workers

LEAST_SHARE = 0.5  # Of a trace's fixes, that must lie along its path for it to count as matched.
_PAUSE = 600.0  # Seconds.
_STILL = "in recordings that go nowhere"
_NAMED = 10  # Agents in a warning.
_COLUMNS = ["agent_id", "source", "fixes", "share", "metres", "path", "time"]
_CURVE_GAP = 20.0  # Metres. A geometry that ends further from its edge's nodes is not that edge's.


def match_traces(
    traces: Sources,
    *,
    graph: MapSource | None = None,
    osm: Path | str | None = None,
    timezone: str | None = None,
    utc: bool = False,
    date_order: str | None = None,
    noise: float = NOISE,
    columns: Mapping[str, str] | None = None,
    workers: Workers = SERIAL,
) -> pd.DataFrame:
    """Match each recording to one path on a map.

    A recording is one agent's fixes in one file, up to a pause of ten minutes. If the fixes are
    usually over a minute apart, a pause is ten times as long as that.

    Args:
        traces: files of GPX, CSV, Parquet, GeoJSON or PLT, folders of them, a data frame or a list
            of dictionaries.
        graph: the map, as GraphML or a NetworkX graph.
        osm: the map, as an OpenStreetMap XML extract.
        timezone: the local time zone, such as "Europe/Paris". Times without an offset are taken to
            be in it.
        utc: take times without an offset to be in UTC, and not in `timezone`.
        date_order: "day-first" or "month-first", for a file whose dates are all like 03/04/2024.
        noise: the usual distance in metres between a GPS position and the street that it was
            recorded on.
        columns: your own headings for some fields, as in {"agent": "device"}.
        workers: the processes or the cluster that match the recordings.

    Returns:
        A row for each recording: `agent_id`, `source`, `fixes`, the `share` of them that lie along
        the path, its `metres`, the `path` itself as the map's node ids, and the `time` it began.
    """
    matcher, tally = load_matcher(graph, osm, noise), Tally()
    streets, how = matcher.streets, Reading(noise, timezone, utc, date_order, columns)
    read = read_traces(
        traces, streets, how, tally, pause=_PAUSE, by_file=True, but=paths(graph, osm)
    )
    rows = []
    for agent, source, matches, still in workers.map(partial(_matches, matcher), zip(read)):
        tally.of(agent)[_STILL] += still
        for time, fixes, match in matches:
            _warn_of(match, streets, f"{source}, agent {agent}" + (f", at {time}" if time else ""))
            ahead, back = streets.edges(match.path), streets.edges(match.path[::-1])[::-1]
            metres = float(streets.lengths[np.where(ahead < 0, back, ahead)].sum())
            path = [streets.own_ids[node] for node in match.path]
            rows.append((agent, source, fixes, match.share, metres, path, time))
    lost = [f"{agent}: {text}" for agent, own in tally.fixes.items() if (text := reasons(own))]
    if lost:
        warn("\n".join(["Some fixes were left out.", *first_few(lost, _NAMED)]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def paths(*given: object) -> list[Path]:
    """Those of some arguments that are files or folders."""
    return [Path(one) for one in given if isinstance(one, str | Path)]


def _matches(
    matcher: Matcher, trace: Trace
) -> tuple[str, str, list[tuple[str | None, int, Match]], int]:
    """A trace's agent and file, its recordings' matches, and the fixes of those that go nowhere."""
    waits, matches = np.diff(trace.seconds), []
    pause = max(_PAUSE, 10 * np.median(waits)) if len(waits) > 2 else _PAUSE
    for first, end in pairwise(recordings(trace.seconds, pause)):
        began = trace.seconds[first], trace.offsets[first]
        time = None if np.isnan(began[0]) else iso(*began)
        matches.append((time, end - first, matcher(trace.metres[first:end])))
    moving = [(t, n, match) for t, n, match in matches if n > 1 and len(match.path) != 1]
    kept = moving or matches[:1]
    return trace.agent, trace.source, kept, len(trace.seconds) - sum(n for _, n, _ in kept)


def against_one_way(streets: Streets, nodes: tuple[int, int]) -> str:
    """The words that name a street which was taken the wrong way."""
    return "against the one-way street from node {} to {}".format(*(streets.ids[n] for n in nodes))


def _warn_of(match: Match, streets: Streets, where: str) -> None:
    if match.wrong_way:
        warn(
            f"{where}: the trace goes {against_one_way(streets, match.wrong_way)}, and so does "
            "its path. A log may not: use a map for walking."
        )
    if match.share < LEAST_SHARE:
        warn(
            f"{where}: only {match.share:.0%} of its fixes lie along its path. Does the map cover "
            "the trace, and have its streets?"
        )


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
