"""Footpaths from OpenStreetMap, through the optional OSMnx."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import networkx as nx
from platformdirs import user_cache_path

from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError, warn
from smtom.io.maps.graphml import LARGEST_FILE
from smtom.io.maps.graphs import SHAPE_NODES, from_networkx
from smtom.io.text import read_bytes

# Tags of a highway that is not there to walk on, whatever its `foot` says.
_UNBUILT = {
    "highway": "abandoned construction demolished destroyed dismantled disused no planned proposed "
    "razed removed",
    **dict.fromkeys(["abandoned", "area", "construction", "proposed"], "yes"),
}
# Tags that close a highway to walkers, unless its `foot` lets them in.
_CLOSED = {
    "highway": "bus_guideway busway cycleway motorway motorway_link platform raceway rest_area "
    "services",
    "access": "military no private",
    "foot": "no private",
    "motorroad": "yes",
    "service": "private",
}
_ON_FOOT = {"foot": "customers designated destination official permissive yes"}
_MOST_REFUSALS = 3  # By a busy server. OSMnx waits 55 s after each.
_MOST_POLLS = 24  # Of Overpass's status, in a row. OSMnx waits 5 s after each.


def read_extract(path: Path) -> Streets:
    """The largest connected part of the ways that can be walked in an OpenStreetMap XML file."""
    return from_networkx(extract_graph(path), source=path)


def download_streets(name: str) -> Streets:
    """The same for a named area, from OpenStreetMap's public servers."""
    return from_networkx(download_graph(name), source=f"The map of {name!r}")


def extract_graph(path: Path) -> nx.MultiDiGraph:
    """The graph of `read_extract`, as OSMnx simplifies it."""
    if path.suffix == ".pbf":
        raise SmtomError(f"{path} is not XML. Convert it: osmium cat {path.name} -o extract.osm")
    with _osmnx() as osmnx:
        try:
            nodes, ways = _parse(read_bytes(path, LARGEST_FILE))
        except (SyntaxError, ValueError, LookupError) as error:
            raise SmtomError(
                f"{path} cannot be read as OpenStreetMap XML ({error}). Export it again."
            ) from error
        graph = nx.MultiDiGraph(crs="epsg:4326")
        for way in ways:
            for u, v in pairwise(way):
                if u != v and u in nodes and v in nodes:
                    graph.add_edges_from([(u, v), (v, u)])
        nx.set_node_attributes(graph, nodes)
        if graph.edges:
            graph = osmnx.distance.add_edge_lengths(graph)
        graph = _simplified(osmnx, graph, str(path))
    if clipped := sum(not all(node in nodes for node in way) for way in ways):
        warn(
            f"{path} lacks some nodes of {clipped:,} of its {len(ways):,} streets, which are cut "
            "there. To keep them, export it with whole ways."
        )
    return graph


def download_graph(name: str) -> nx.MultiDiGraph:
    """The graph of `download_streets`, as OSMnx simplifies it."""
    with _osmnx() as osmnx:
        try:
            # Every highway is fetched, so that one rule decides here and in an extract.
            graph = osmnx.graph_from_place(
                name,
                network_type="walk",
                custom_filter='["highway"]',
                simplify=False,
                retain_all=True,
            )
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise SmtomError(
                f"No map of {name!r} could be downloaded ({error!s:.200}). Check the connection, "
                "and name a small area that has a boundary on openstreetmap.org, or use --osm."
            ) from error
        graph.remove_edges_from([edge for edge, tags in graph.edges.items() if not _walked(tags)])
        return _simplified(osmnx, graph, f"The map of {name!r}")


def _walked(tags: Mapping[str, Any]) -> bool:
    def has(listed: Mapping[str, str]) -> bool:
        given = ((tag, value.strip()) for tag in listed for value in tags.get(tag, "").split(";"))
        return any(value in listed[tag].split() for tag, value in given)

    return "highway" in tags and not has(_UNBUILT) and (has(_ON_FOOT) or not has(_CLOSED))


def _parse(content: bytes) -> tuple[dict[int, dict[str, float]], list[list[int]]]:
    """Each node's position, and the nodes of each way that can be walked."""
    nodes: dict[int, dict[str, float]] = {}
    ways: dict[int, list[int]] = {}
    for _, element in iterparse(BytesIO(content)):
        if element.tag == "remark" and "error" in (element.text or ""):
            raise ValueError(f"Overpass did not finish it: {element.text!s:.100}")
        if element.tag not in ("node", "way"):
            continue
        number = int(element.attrib["id"])
        # An editor's file keeps what was deleted, and a history ends with the deletion.
        (nodes if element.tag == "node" else ways).pop(number, None)
        if element.get("action") != "delete" and element.get("visible") != "false":
            tags = {tag.attrib["k"]: tag.attrib["v"] for tag in element.iterfind("tag")}
            if element.tag == "way" and _walked(tags):
                ways[number] = [int(step.attrib["ref"]) for step in element.iterfind("nd")]
            for at in (element, *element.iterfind("nd")):  # Overpass's `out geom` has them in ways.
                if "lat" in at.attrib:
                    position = {"x": float(at.attrib["lon"]), "y": float(at.attrib["lat"])}
                    nodes[int(at.get("ref", number))] = position
        element.clear()
    if not (nodes and ways):
        raise ValueError(f"it has no {'way that can be walked' if nodes else 'nodes'}")
    return nodes, list(ways.values())


def _simplified(osmnx: Any, graph: nx.MultiDiGraph, source: str) -> nx.MultiDiGraph:
    """The junctions and dead ends of the largest connected part, with a note of its other nodes."""
    if not graph.edges:
        raise SmtomError(f"{source} has no way that can be walked. Use an area with streets.")
    whole = osmnx.truncate.largest_component(graph)
    graph = osmnx.simplify_graph(whole)
    graph.graph[SHAPE_NODES] = " ".join(str(node) for node in whole if node not in graph)
    return graph


def _watch() -> Callable[..., None]:
    """A hook for each response. OSMnx would retry for ever, and take part of a map for all."""
    count = Counter[str]()

    def hook(response: Any, **_: Any) -> None:
        polled = response.url.endswith("/status")
        count["polls"] = count["polls"] + 1 if polled else 0
        count["refusals"] += not polled and response.status_code in (429, 504)
        if count["refusals"] >= _MOST_REFUSALS or count["polls"] >= _MOST_POLLS:
            raise ConnectionError("the server is too busy: try later")
        answered = response.ok and response.url.endswith("/interpreter")
        if answered and b'"remark"' in response.content and "remark" in response.json():
            raise ConnectionError(f"Overpass did not finish: {response.json()['remark']}")

    return hook


@contextmanager
def _osmnx() -> Iterator[Any]:
    """OSMnx, set to read our tags, to give up, and to keep its cache out of the working folder."""
    try:
        import osmnx
    except ImportError as error:
        raise SmtomError(
            "--osm and --place need OSMnx: in a checkout, pip install '.[osm]'"
        ) from error
    ours = {
        "useful_tags_way": [*_UNBUILT, *_CLOSED],
        "cache_folder": user_cache_path("smtom") / "osm",
        "requests_kwargs": osmnx.settings.requests_kwargs | {"hooks": {"response": _watch()}},
    }
    before = {name: getattr(osmnx.settings, name) for name in ours}
    vars(osmnx.settings).update(ours)
    try:
        yield osmnx
    finally:
        vars(osmnx.settings).update(before)
