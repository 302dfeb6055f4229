"""The map: a directed graph with a position for each node and a length for each edge."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from pyproj import CRS, Geod, Transformer
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from smtom.bdi.maps.ids import is_rounded, literal, spelled
from smtom.errors import SmtomError

MOST_NODES = 250_000
METRES_PER_DEGREE = 111_195.0
SHORTEST_EDGE = 1e-6  # Metres. Sparse matrices take an edge of length zero for no edge.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False, repr=False)
class Streets:
    """A map. Everywhere else a node is its index in `ids`, which are sorted.

    Attributes:
        ids: [node] the names that logs and files use.
        position: [node, 2] longitude and latitude if `crs` is "degrees", otherwise x and y.
        crs: "degrees", "metres" for a plane that is not tied to the Earth, or a projection.
        graph: [node, node] edge lengths in metres. An edge's index is its position in `graph.data`.
        labels: [node] the user's own ids, where `ids` alone would not give them back.
        shape_nodes: the ids of nodes between junctions that were simplified away. A log may list
            them.
    """

    ids: tuple[str, ...]
    position: np.ndarray
    crs: str
    graph: csr_array
    labels: tuple[Hashable, ...] | None = None
    shape_nodes: frozenset[str] = frozenset()

    @classmethod
    def from_edges(
        cls,
        positions: Mapping[str, Sequence[float]],
        edges: Iterable[tuple[str, str, float]],
        *,
        crs: str,
    ) -> "Streets":
        """Build a map from one-way edges. Self-loops go, and the shortest parallel edge stays."""
        numbered = all(_INTEGER.fullmatch(name) for name in positions)
        ids = sorted(positions, key=int) if numbered else sorted(positions)
        index = {name: node for node, name in enumerate(ids)}
        shortest: dict[tuple[int, int], float] = {}
        for source, target, length in edges:
            if source != target:
                pair = index[source], index[target]
                shortest[pair] = min(max(length, SHORTEST_EDGE), shortest.get(pair, np.inf))
        ends = np.array(list(shortest), dtype=np.int32).reshape(-1, 2)
        graph = csr_array((list(shortest.values()), tuple(ends.T)), shape=(len(ids), len(ids)))
        graph.sort_indices()
        return cls(tuple(ids), np.array([positions[name] for name in ids], float), crs, graph)

    @classmethod
    def without_edges(cls, ids: Sequence[str], position: np.ndarray, crs: str) -> "Streets":
        """Nodes in the given order, with positions [node, 2] that are NaN where unknown."""
        return cls(tuple(ids), position, crs, csr_array((len(ids), len(ids))))

    def __repr__(self) -> str:
        return f"Streets({len(self):,} nodes, {len(self.lengths):,} edges, crs={self.crs!r:.40})"

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def index(self) -> dict[str, int]:
        """A dictionary from each node's id to its index."""
        return {name: node for node, name in enumerate(self.ids)}

    def find(self, name: object) -> int | None:
        """The node with an id, even if 12 has become 12.0, or (0, 1) a list; None if none has."""
        if (node := self.index.get(str(name))) is not None or is_rounded(name):
            return node
        return self._by_spelling.get(spelled(name))

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        both = (self.labels or (), self.ids)
        return {spelled(name): node for names in both for node, name in enumerate(names)}

    @cached_property
    def own_ids(self) -> Sequence[Hashable]:
        """[node] the ids as the user's graph has them, be they numbers, text or tuples."""
        if self.labels is not None:
            return self.labels
        tuples = [literal(name) for name in self.ids if name.startswith("(")]
        return tuples if len(tuples) == len(self) and all(tuples) else self.json_ids

    @cached_property
    def json_ids(self) -> list[int] | list[str]:
        """The ids as logs write them: numbers if they all are."""
        if all(_INTEGER.fullmatch(name) for name in self.ids):
            return [int(name) for name in self.ids]
        return list(self.ids)

    @cached_property
    def metres(self) -> np.ndarray:
        """[node, 2] positions on a plane, in metres east and north of the map's middle."""
        return self.to_metres(self.position)

    @cached_property
    def points(self) -> np.ndarray:
        """[node, axis] positions in metres, whose distances hold however large the map is."""
        if self.crs != "degrees":
            return self.metres
        lon, lat = np.radians(self.position).T
        on_sphere = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
        return np.degrees(METRES_PER_DEGREE) * np.column_stack(on_sphere)

    @cached_property
    def tree(self) -> KDTree:
        """The nodes' `metres`, for finding the nearest."""
        return KDTree(self.metres)

    def to_metres(self, position: np.ndarray) -> np.ndarray:
        """Put positions [..., 2] in this map's coordinates on the plane of `metres`."""
        middle, scale = self._plane
        return self._from(middle, position) * scale

    def _from(self, origin: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Positions [..., 2] less an origin, the short way round across the 180th meridian."""
        offset = position - origin
        if self.crs == "degrees":
            offset[..., 0] -= 360 * np.round(offset[..., 0] / 360)
        return offset

    @cached_property
    def _plane(self) -> tuple[np.ndarray, np.ndarray | float]:
        """The middle of the map, and the metres in a unit of its coordinates."""
        known = self.position[~np.isnan(self.position[:, 0])]
        middle = known.mean(axis=0) if len(known) else np.zeros(2)
        if self.crs == "degrees" and len(known) and np.ptp(known[:, 0]) > 180:
            middle = known[0] + self._from(known[0], known).mean(axis=0)
        if self.crs == "metres":
            return middle, 1.0
        if self.crs != "degrees":
            return middle, CRS(self.crs).axis_info[0].unit_conversion_factor
        return middle, METRES_PER_DEGREE * np.array([np.cos(np.radians(middle[1])), 1.0])

    def from_degrees(self, position: np.ndarray) -> np.ndarray:
        """Put longitudes and latitudes [..., 2] in this map's coordinates."""
        return self._project(position, "FORWARD")

    def to_degrees(self, position: np.ndarray) -> np.ndarray:
        """The longitudes and latitudes of positions [..., 2] in this map's coordinates."""
        return self._project(position, "INVERSE")

    def _project(self, position: np.ndarray, direction: str) -> np.ndarray:
        if self.crs == "degrees":
            return position
        if self.crs == "metres":
            raise SmtomError(
                "The map is in metres and names no projection, so latitudes and longitudes cannot "
                "be placed on it. Give places by node, or add a `crs` attribute to the graph."
            )
        project = _from_degrees(self.crs).transform
        return np.stack(project(position[..., 0], position[..., 1], direction=direction), axis=-1)

    @cached_property
    def sources(self) -> np.ndarray:
        """[edge] the node that each edge leaves."""
        return np.repeat(np.arange(len(self)), np.diff(self.graph.indptr))

    @property
    def targets(self) -> np.ndarray:
        """[edge] the node that each edge reaches."""
        return self.graph.indices

    @property
    def lengths(self) -> np.ndarray:
        """[edge] metres."""
        return self.graph.data

    @cached_property
    def exits(self) -> np.ndarray:
        """[node, exit] the edges that leave each node, padded with -1."""
        first, counts = self.graph.indptr[:-1, None], np.diff(self.graph.indptr)[:, None]
        slots = np.arange(counts.max())
        return np.where(slots < counts, first + slots, -1)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """[node, exit] the nodes that `exits` reach, padded with -1."""
        return np.where(self.exits >= 0, self.targets[self.exits], -1).astype(np.int64)

    @cached_property
    def state_ends(self) -> np.ndarray:
        """[2, state] the node before, and the present one, for each state of a walker.

        A state is the edge just walked or, at a start, the node plus the number of edges. Both ends
        of a start are its node.
        """
        starts = np.arange(len(self))
        return np.stack([np.append(self.sources, starts), np.append(self.targets, starts)])

    @cached_property
    def two_way(self) -> bool:
        """Whether every edge has one that leads back."""
        return bool((self.edges(np.column_stack([self.targets, self.sources])) >= 0).all())

    @cached_property
    def _edge_keys(self) -> np.ndarray:
        return self.sources * len(self) + self.targets

    def edges(self, paths: np.ndarray) -> np.ndarray:
        """[..., n - 1] the edges along some paths; -1 at a jump, and in their padding.

        Args:
            paths: [..., n] nodes, padded with -1.
        """
        keys = paths[..., :-1].astype(np.int64) * len(self) + paths[..., 1:]
        real = paths[..., 1:] >= 0
        edges = np.full(keys.shape, -1)
        if not len(self._edge_keys):
            return edges
        found = np.searchsorted(self._edge_keys, keys[real]).clip(max=len(self._edge_keys) - 1)
        edges[real] = np.where(self._edge_keys[found] == keys[real], found, -1)
        return edges

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the ids, positions and edges, whatever their order in a file."""
        digest = hashlib.sha256("\0".join(self.ids).encode())
        for array in (self.position, self._edge_keys, self.lengths):
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()


def straight_metres(ends: np.ndarray, crs: str) -> np.ndarray:
    """[...] the distance between two positions [..., 2, 2], on the Earth if `crs` is tied to it."""
    x, y = ends[..., 0], ends[..., 1]
    if crs == "metres":
        return np.hypot(x[..., 1] - x[..., 0], y[..., 1] - y[..., 0])
    if crs != "degrees":  # A projection may be in feet, or stretch distances.
        x, y = _from_degrees(crs).transform(x, y, direction="INVERSE")
    return Geod(ellps="WGS84").inv(x[..., 0], y[..., 0], x[..., 1], y[..., 1])[2]


@cache
def _from_degrees(crs: str) -> Transformer:
    return Transformer.from_crs("EPSG:4326", crs, always_xy=True)
