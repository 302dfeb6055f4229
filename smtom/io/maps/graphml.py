"""Maps as GraphML files."""

from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

import networkx as nx

from smtom import files
from smtom.bdi.maps.ids import spelled
from smtom.bdi.maps.streets import Streets
from smtom.bdi.maps.units import unit_problems
from smtom.errors import SmtomError
from smtom.io.maps.graphs import SHAPE_NODES, UNITS, from_networkx, refuse_large
from smtom.io.text import UNPACK_IT, read_bytes

LARGEST_FILE = 500_000_000  # Bytes.
MapSource: TypeAlias = Path | str | nx.Graph | Streets


def read_map(source: MapSource) -> Streets:
    """The map of a GraphML file or of a NetworkX graph."""
    if isinstance(source, Streets):
        return source
    if isinstance(source, nx.Graph):
        return from_networkx(source)
    if not isinstance(source, str | Path):
        raise SmtomError(
            f"The map is a {type(source).__name__}. Give a GraphML file's path or a NetworkX graph."
        )
    files.note_input(Path(source))
    return read_graphml(Path(source))


def read_graphml(path: Path, *, lenient: bool = False) -> Streets:
    """Read a map saved by OSMnx, NetworkX or igraph. A world's own may be saved again."""
    with files.own_inputs():
        return from_networkx(graphml_graph(path), source=path, keep_ids=False, lenient=lenient)


def graphml_graph(path: Path) -> nx.MultiGraph:
    """A file's graph, with every edge, and every attribute as text.

    NetworkX's own reader keeps one edge for each id, and fails on attributes that we never read.
    """
    content = read_bytes(path, LARGEST_FILE)
    refuse_large(content.count(b"<node "), path)
    try:
        return _graph(ElementTree.fromstring(content))
    except (SyntaxError, ValueError, LookupError) as error:
        raise SmtomError(
            f"{path} cannot be read as GraphML ({error}). Save it with OSMnx's save_graphml or "
            "NetworkX's write_graphml; `world init --osm` reads OpenStreetMap's own XML. "
            + UNPACK_IT
        ) from error


def write_graphml(streets: Streets, path: Path) -> None:
    """Write a map so that `read_graphml` gives exactly the same one."""
    graph = nx.DiGraph(crs="epsg:4326" if streets.crs == "degrees" else streets.crs)
    if unit_problems(streets):
        graph.graph[UNITS] = "checked"
    if streets.shape_nodes:
        graph.graph[SHAPE_NODES] = " ".join(sorted(streets.shape_nodes))
    for name, own, (x, y) in zip(
        streets.ids, streets.own_ids, streets.position.tolist(), strict=True
    ):
        graph.add_node(name, x=x, y=y)
        if spelled(own) != spelled(name):
            graph.nodes[name]["name"] = str(own)
    for u, v, length in zip(streets.sources, streets.targets, streets.lengths, strict=True):
        graph.add_edge(streets.ids[u], streets.ids[v], length=float(length))
    with files.atomic(path) as scratch:
        nx.write_graphml_xml(graph, scratch)


def _graph(root: ElementTree.Element) -> nx.MultiGraph:
    if (top := root.find("{*}graph")) is None:
        raise ValueError("it has no <graph>")
    if top.find("{*}hyperedge") is not None:
        raise ValueError("it has hyperedges")
    names, defaults = {}, {"node": dict[str, str](), "edge": dict[str, str]()}
    for key in root.iterfind("{*}key"):
        name = names[key.get("id")] = key.get("attr.name") or key.get("id", "")
        for kind, values in defaults.items():
            if key.get("for", "all") in (kind, "all") and key.findtext("{*}default"):
                values[name] = key.findtext("{*}default", "")

    def data(element: ElementTree.Element) -> dict[str, str]:
        found = (child for child in element if child.tag.endswith("data"))
        return {names.get(d.get("key"), d.get("key", "")): d.text or "" for d in found}

    edges = top.findall(".//{*}edge")
    default = str(top.get("edgedefault") == "directed")
    one_way = [edge.get("directed", default).lower() in ("true", "1") for edge in edges]
    graph = nx.MultiDiGraph() if any(one_way) else nx.MultiGraph()
    graph.graph.update(data(top))
    for node in top.iterfind(".//{*}node"):
        name, values = node.attrib["id"], defaults["node"] | data(node)
        if "x" not in values and (drawn := node.find(".//{*}Geometry")) is not None:  # yEd's.
            values |= drawn.attrib
        if name in graph and graph.nodes[name] != values:
            raise ValueError(f"two different nodes have the id {name}")
        graph.add_nodes_from([(name, values)])
    declared = {spelled(name): name for name in graph}  # An edge may call 12 by 12.0.
    for edge, directed in zip(edges, one_way, strict=True):
        ends = edge.attrib["source"], edge.attrib["target"]
        u, v = (end if end in graph else declared.get(spelled(end), end) for end in ends)
        for pair in [(u, v), (v, u)] if graph.is_directed() and not directed else [(u, v)]:
            key = graph.add_edge(*pair)
            graph.edges[*pair, key].update(defaults["edge"] | data(edge))
    return graph
