"""Maps as GraphML files."""

from pathlib import Path

import networkx as nx
from pyproj import CRS

from smtom import files
from smtom.bdi.streets import Streets


def read_graphml(path: Path) -> Streets:
    """Read a map saved by OSMnx or NetworkX."""
    graph = nx.read_graphml(path, force_multigraph=True).to_directed()
    crs = str(graph.graph.get("crs", "degrees"))
    if crs not in ("degrees", "metres") and CRS(crs).is_geographic:
        crs = "degrees"
    positions = {node: (float(at["x"]), float(at["y"])) for node, at in graph.nodes(data=True)}
    edges = [(u, v, float(length)) for u, v, length in graph.edges(data="length")]
    return Streets.from_edges(positions, edges, crs=crs)


def write_graphml(streets: Streets, path: Path) -> None:
    """Write a map so that `read_graphml` gives exactly the same one."""
    graph = nx.DiGraph(crs="epsg:4326" if streets.crs == "degrees" else streets.crs)
    for name, (x, y) in zip(streets.ids, streets.position.tolist(), strict=True):
        graph.add_node(name, x=x, y=y)
    for u, v, length in zip(streets.sources, streets.targets, streets.lengths, strict=True):
        graph.add_edge(streets.ids[u], streets.ids[v], length=float(length))
    with files.atomic(path) as scratch:
        nx.write_graphml_xml(graph, scratch)
