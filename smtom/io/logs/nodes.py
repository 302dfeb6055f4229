"""From the entries of a path in a log to nodes of the map."""

from collections.abc import Sequence
from typing import Any

from smtom.bdi.maps.ids import is_rounded, spelled
from smtom.bdi.maps.streets import Streets
from smtom.io.fields import as_list, cleaned, listed, lost_digits
from smtom.io.logs.records import Misfit, Record


class NodeFinder:
    """Turns a record's ids or edges into nodes, each with its entry, or raises `Misfit`."""

    def __init__(self, streets: Streets) -> None:
        self._streets = streets
        self._index: dict[Any, int] = streets.index | {n: i for i, n in enumerate(streets.json_ids)}

    def __call__(self, record: Record) -> tuple[list[int], Sequence[int]]:
        entries = record.nodes
        if len(entries) == 1 and str(entries[0]).startswith("[") and self._find(entries[0]) is None:
            entries = as_list(entries[0])  # A whole path under the heading `node`.
        if not entries or entries == [None]:
            raise Misfit(self._no_path(record), "with no path")
        try:
            return [self._index[name] for name in entries], range(len(entries))
        except (KeyError, TypeError):
            named = self._ends(entries) if self._are_edges(entries) else list(enumerate(entries))
        nodes, steps = [], []
        for step, name in named:
            if (node := self._find(name)) is not None:
                nodes.append(node)
                steps.append(step)
            elif spelled(name) not in self._streets.shape_nodes:
                raise self._unknown(name, step, some_known=bool(nodes))
        step, last = named[-1]
        if not nodes or (record.arrived and self._find(last) is None):
            raise Misfit(
                f"the trip ends on node {last}, which lies between junctions and so is no place. "
                "End it on its place's node.",
                "ending at no place",
                step,
            )
        return nodes, steps

    def _find(self, name: object) -> int | None:
        key = name if isinstance(name, str) else repr(name)
        if key not in self._index and (node := self._streets.find(name)) is not None:
            self._index[key] = node
        return self._index.get(key)

    def _are_edges(self, entries: list[Any]) -> bool:
        """Whether entries are (u, v) or (u, v, key), and not themselves the ids of nodes."""
        if not all(isinstance(entry, list | tuple) and len(entry) in (2, 3) for entry in entries):
            return False
        return any(self._find(end) is not None for entry in entries for end in entry[:2])

    def _ends(self, edges: list[Any]) -> list[tuple[int, Any]]:
        named = [(0, edges[0][0])]
        for step, (source, target, *_) in enumerate(edges):
            if spelled(source) != spelled(reached := named[-1][1]):
                raise Misfit(
                    f"the path jumps from node {reached} to an edge that leaves {source}. List "
                    "every edge, in the direction of travel.",
                    "with a jump",
                    step,
                )
            named.append((step, target))
        return named

    def _no_path(self, record: Record) -> str:
        if record.nodes or "path" in record.fields:
            return "its path is empty, as when matching or routing has failed. Give its nodes."
        return (
            f'the trip has no "path", only {listed(record.fields)}. Add it, or name the key that '
            "holds it with --column path=KEY."
        )

    def _unknown(self, name: object, step: int, *, some_known: bool) -> Misfit:
        if cleaned(name) is None:
            return Misfit("a node of its path is empty. Fill it in.", "with an empty node", step)
        if is_rounded(name):
            return Misfit(f"the node {lost_digits(name)}", "with a rounded node", step)
        text = (
            f"the node {name!r:.60} is not on the map, whose nodes are "
            f"{listed(self._streets.own_ids[:4], 3)}. Use the map that the log was made on, with "
            "--world or --graph."
        )
        if some_known:
            text += " A simplified map lacks the nodes between junctions, which matchers list."
        return Misfit(text, "with an unknown node", step)
