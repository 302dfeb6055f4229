"""The places that agents walk to, each in a category, and each a node or an area of the map."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from smtom.bdi.maps.streets import Streets, straight_metres
from smtom.errors import SmtomError, UnsupportedError

FARTHEST_SNAP = 500.0  # Metres from a place to the nearest node.
ELSEWHERE = "elsewhere"
CATEGORY = "place"  # Of a place that is given none.
MOST_PLACES = 2_000
MOST_WITHOUT_MAP = 100_000
MOST_PAIRS = 20_000_000  # Of a node and a place. The planners keep tables of them.


class ListedTask(Protocol):
    """The part of a `TaskTable` that the modules beneath it use. `table_of` gives the whole."""

    @property
    def worlds(self) -> Mapping[str, Any]: ...

    @property
    def has_world_axis(self) -> bool: ...

    @property
    def starts(self) -> np.ndarray: ...

    @property
    def start_chances(self) -> np.ndarray: ...

    def told(self, belief: Tensor, entries: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False, repr=False)
class Places:
    """Places, on a map or without one. Everywhere else a place is its index in `ids`.

    Attributes:
        streets: the map.
        ids: [place] the names of the places.
        categories: [category] the names of the categories, in order of first appearance.
        category: [place] each place's category, as an index into `categories`.
        nodes: [place] each place's node. An area is drawn there.
        barriers: by name, the pairs of nodes [pair, 2] whose edges each shuts in both directions.
        areas: for each place that covers several nodes, all of those nodes.
        elsewhere: the index of the place that stands for every node of no other place. It is the
            last, or -1 if there is none.
        table: in a task's world, the listed states and actions of that task.
    """

    streets: Streets
    ids: tuple[str, ...]
    categories: tuple[str, ...]
    category: np.ndarray
    nodes: np.ndarray
    barriers: Mapping[str, np.ndarray] = field(default_factory=dict)
    areas: Mapping[int, np.ndarray] = field(default_factory=dict)
    elsewhere: int = -1
    table: ListedTask | None = None

    @classmethod
    def on_nodes(
        cls, streets: Streets, ids: Sequence[str], categories: Sequence[str], nodes: Iterable[int]
    ) -> "Places":
        """Places from a name, a category's name and a node for each."""
        nodes = np.fromiter(nodes, np.int64)
        if not 2 <= len(ids) <= MOST_PLACES:
            raise SmtomError(f"A world needs at least two places, and at most {MOST_PLACES:,}.")
        if len(ids) * len(streets) > MOST_PAIRS:
            raise SmtomError(
                f"{len(ids):,} places on {len(streets):,} nodes are too many: their product may be "
                f"{MOST_PAIRS:,}. Use fewer places or a smaller map."
            )
        if clash := next(clashes(streets, ids, nodes.tolist()), None):
            _, text = clash
            raise SmtomError(text[0].upper() + text[1:])
        names = tuple(dict.fromkeys(categories))
        return cls(streets, tuple(ids), names, np.array([*map(names.index, categories)]), nodes)

    @classmethod
    def without_map(
        cls,
        ids: Sequence[str],
        categories: Sequence[str] | None = None,
        position: np.ndarray | None = None,
        crs: str = "degrees",
    ) -> "Places":
        """Places for logs of visits. Each is a node of its own, and no streets join them.

        One more node, `nowhere`, is where an agent is before its first visit.

        Args:
            ids: [place] names.
            categories: [place] the name of each one's category.
            position: [place, 2] with NaN where it is unknown. Places may share one.
            crs: "degrees" for longitude and latitude, or "metres".
        """
        if not 2 <= len(ids) <= MOST_WITHOUT_MAP:
            raise SmtomError(f"A world without a map needs 2 to {MOST_WITHOUT_MAP:,} places.")
        if "" in ids:
            raise SmtomError("A place has an empty id. Name it.")
        if len(set(ids)) < len(ids):
            raise SmtomError(f"Two places are called {Counter(ids).most_common(1)[0][0]!r}.")
        positions = np.full((len(ids) + 1, 2), np.nan)
        positions[:-1] = np.nan if position is None else position
        streets = Streets.without_edges([*ids, ""], positions, crs)
        categories = [CATEGORY] * len(ids) if categories is None else categories
        number = {name: k for k, name in enumerate(dict.fromkeys(categories))}
        category = np.array([number[name] for name in categories])
        return cls(streets, tuple(ids), tuple(number), category, np.arange(len(ids)))

    @property
    def has_map(self) -> bool:
        """Whether streets join the places. If not, a trip is only its two ends."""
        return self.streets.graph.nnz > 0 or self.table is not None

    @property
    def nowhere(self) -> int:
        """Without a map, the node that stands for a start which is not known."""
        return len(self)

    def require_map(self, what: str) -> None:
        """Refuse something that needs streets, in a world that has none."""
        if not self.has_map:
            raise UnsupportedError(f"{what} needs a map, and this world has only places.")

    def moved_to(self, streets: Streets) -> "Places":
        """The same places, each on the nearest node of another map."""
        self.require_map("Moving places to another map")
        if self.table is not None:
            raise UnsupportedError("This world's map is its task's states. Change the task.")
        if self.has_areas:
            if streets.fingerprint != self.streets.fingerprint:
                raise SmtomError(
                    "Areas are sets of one map's nodes, and cannot move to another. Run `import` "
                    "or `world init` again with that map."
                )
            return replace(self, streets=streets)
        position = self.streets.position[self.nodes]
        if streets.crs != self.streets.crs:
            position = streets.from_degrees(self.streets.to_degrees(position))
        nodes = snap(streets, self.ids, position)
        moved = Places.on_nodes(streets, self.ids, self.category_names, nodes)
        return moved.with_barriers(self.named_barriers())

    def with_areas(self, areas: Mapping[int, Iterable[int]]) -> "Places":
        """These places, of which some have further nodes. No node may be in two."""
        whole = {p: np.union1d(np.fromiter(own, int), self.nodes[p]) for p, own in areas.items()}
        places = replace(self, areas={p: nodes for p, nodes in whole.items() if len(nodes) > 1})
        for place, nodes in enumerate(self.nodes):
            nodes = places.areas.get(place, nodes[None])
            if len(lost := nodes[places.at_node[nodes] != place]):
                raise SmtomError(
                    f"The node {self.streets.ids[lost[0]]} is in both {self.ids[place]!r} and "
                    f"{self.ids[places.at_node[lost[0]]]!r}. Leave it in one."
                )
        return places

    def with_elsewhere(self) -> "Places":
        """These places and `elsewhere`, the goal of a trip that ends at none of them.

        It is left out if they cover the map.
        """
        if not len(left := np.flatnonzero(self.at_node < 0)):
            return self
        if ELSEWHERE in self.things:
            raise SmtomError(f"The name {ELSEWHERE!r} is for trips to no listed place. Rename it.")
        categories = [*self.category_names, ELSEWHERE]
        if not self.has_map:  # It takes the place of `nowhere`, which has no position.
            given = [*self.ids, ELSEWHERE], categories, self.streets.position, self.streets.crs
            return replace(Places.without_map(*given), elsewhere=len(self))
        corner = left[(self.streets.metres[left] @ [-1, 1]).argmax()]  # It is drawn there.
        ids, nodes = [*self.ids, ELSEWHERE], [*self.nodes, corner]
        places = Places.on_nodes(self.streets, ids, categories, nodes)
        return replace(places, barriers=self.barriers, areas=self.areas, elsewhere=len(self))

    @property
    def has_areas(self) -> bool:
        """Whether any place is more than one node."""
        return bool(self.areas) or (self.elsewhere >= 0 and self.has_map)

    @property
    def listed(self) -> range:
        """The places but `elsewhere`."""
        return range(len(self) if self.elsewhere < 0 else self.elsewhere)

    def with_barriers(self, barriers: Mapping[str, Iterable[Sequence[Hashable]]]) -> "Places":
        """These places, beside barriers that are each a list of pairs of the map's node ids."""
        if barriers and self.table is not None:
            raise UnsupportedError("A task has no barriers. Shut a way in its possible worlds.")
        if taken := [name for name in barriers if name in self.ids]:
            raise SmtomError(f"The barrier {taken[0]!r} has the name of a place. Rename one.")
        if len(self) + len(barriers) > MOST_PLACES:
            raise SmtomError(f"A world may have {MOST_PLACES:,} places and barriers in all.")
        found = {name: _pairs(self.streets, name, pairs) for name, pairs in barriers.items()}
        return replace(self, barriers=found)

    def named_barriers(self) -> dict[str, list[list[int | str]]]:
        """The barriers as `with_barriers` takes them."""
        ids = self.streets.json_ids
        return {n: [[ids[u], ids[v]] for u, v in pairs] for n, pairs in self.barriers.items()}

    def with_edges(self, kept: np.ndarray) -> "Places":
        """These places on the map with only some edges [edge], which keep their order."""
        streets = self.streets
        ends = streets.sources[kept].astype(np.int32), streets.targets[kept]
        graph = csr_array((streets.lengths[kept], ends), shape=streets.graph.shape)
        graph.sort_indices()
        return replace(self, streets=replace(streets, graph=graph))

    def __repr__(self) -> str:
        barriers = f", {len(self.barriers)} barriers" if self.barriers else ""
        sizes = f"{len(self)} places in {len(self.categories)} categories{barriers}"
        return f"Places({sizes}, {f'on {self.streets!r}' if self.has_map else 'with no map'})"

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, name: str) -> int:
        """The index of a place.

        Args:
            name: the place's id.
        """
        if 0 <= (place := self._numbers.get(name, -1)) < len(self):
            return place
        return _find(name, self.ids, "place")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: thing for thing, name in enumerate(self.things)}

    @cached_property
    def things(self) -> tuple[str, ...]:
        """[thing] what beliefs range over: the places, then the barriers or possible worlds."""
        return (*self.ids, *self.barriers, *self.possible_worlds)

    @property
    def possible_worlds(self) -> tuple[str, ...]:
        """The names of a task's possible worlds, if it has several."""
        return tuple(self.table.worlds) if self.table and self.table.has_world_axis else ()

    def told(self, belief: Tensor, entries: Tensor) -> Tensor:
        """[..., thing] a belief with some entries [..., thing] set, and -1 for the others."""
        if self.table is not None:
            return self.table.told(belief, entries)
        return torch.where(entries < 0, belief, entries)

    def thing(self, name: str) -> int:
        """The index, among `things`, of a place, a barrier or a possible world.

        Args:
            name: its id.
        """
        if self.possible_worlds:
            return _find(name, self.things, "goal or possible world")
        return _find(name, self.things, "place or barrier" if self.barriers else "place")

    @cached_property
    def thing_nodes(self) -> list[np.ndarray]:
        """[thing][node] a place's own nodes, or the ends of a barrier's edges."""
        own = [np.flatnonzero(self.at_node == place) for place in range(len(self))]
        return own + [np.unique(pairs) for pairs in self.barriers.values()]

    @cached_property
    def blocks(self) -> np.ndarray:
        """[barrier, edge] whether each barrier shuts each edge."""
        blocks = np.zeros((len(self.barriers), len(self.streets.lengths)), bool)
        for row, pairs in zip(blocks, self.barriers.values(), strict=True):
            edges = self.streets.edges(np.vstack([pairs, pairs[:, ::-1]]))
            row[edges[edges >= 0]] = True
        return blocks

    @property
    def category_names(self) -> list[str]:
        """[place] the name of each one's category."""
        return [self.categories[category] for category in self.category]

    def category_index(self, name: str) -> int:
        """The index of a category.

        Args:
            name: the category's name.
        """
        return _find(name, self.categories, "category")

    @cached_property
    def order_digest(self) -> str:
        """A short digest of the ids in order, by which a log says how its labels are laid out."""
        return hashlib.sha256("\n".join(self.things).encode()).hexdigest()[:8]

    @cached_property
    def members(self) -> list[np.ndarray]:
        """[category][member] the places in each category."""
        return [np.flatnonzero(self.category == k) for k in range(len(self.categories))]

    @cached_property
    def membership(self) -> Tensor:
        """[place, category] one where the place is in the category."""
        return torch.eye(len(self.categories), dtype=torch.float64)[self.category]

    @cached_property
    def at_node(self) -> np.ndarray:
        """[node] the goal of a trip that ends on each node, or -1."""
        at_node = np.full(len(self.streets), self.elsewhere if self.has_map else -1)
        at_node[self.nodes] = np.arange(len(self))
        for place, nodes in self.areas.items():
            at_node[nodes] = place
        return at_node

    @cached_property
    def own_place(self) -> np.ndarray:
        """[node] the listed place that is no goal for a trip from each node, or -1.

        On a map it is the node's own. Without one there is none, since a visit may be repeated.
        """
        return np.where((self.at_node != self.elsewhere) & self.has_map, self.at_node, -1)

    @cached_property
    def area_digest(self) -> str:
        """A short digest of `at_node`, with each place by its name, whatever their order."""
        names = np.array([*self.ids, ""], dtype=object)[self.at_node]
        return hashlib.sha256("\n".join(names).encode()).hexdigest()[:8]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the numbers of nodes and of places stand for."""
        digest = hashlib.sha256("\0".join([self.streets.fingerprint, *self.ids]).encode())
        digest.update(self.at_node.astype("<i8").tobytes())
        return digest.hexdigest()

    @cached_property
    def distance(self) -> np.ndarray:
        """[node, place] metres by the shortest route to any of its nodes; infinite if none."""
        self.require_map("The length of a route")
        backwards = self.streets.graph.T.tocsr()
        own = self.thing_nodes[: len(self)]
        return np.column_stack([dijkstra(backwards, indices=n, min_only=True) for n in own])

    def cut_off(self) -> list[str]:
        """A sentence for each place that under half as many nodes reach as reach another."""
        if not self.has_map or self.table is not None:  # In a task, some steps are final.
            return []
        reach = np.isfinite(self.distance).sum(axis=0) - 1
        return [
            f"The place {self.ids[place]!r} is unreachable from all but {reach[place]:,} of the "
            f"map's {len(self.streets) - 1:,} other nodes. Move it off node "
            f"{self.streets.ids[self.nodes[place]]}, or connect that node."
            for place in np.flatnonzero(2 * reach < max(reach.max(), 1))
        ]


def clashes(
    streets: Streets, ids: Sequence[str], nodes: Sequence[int]
) -> Iterator[tuple[int, str]]:
    """Each place that has the name or the node of an earlier one, with what to do about it."""
    names, taken = set[str](), dict[int, str]()
    for place, (name, node) in enumerate(zip(ids, nodes, strict=True)):
        if name in names:
            yield place, f"two places are called {name!r}. Rename one."
        elif node in taken:
            both = f"the places {taken[node]!r} and {name!r} are both on node {streets.ids[node]}"
            yield place, f"{both}, so trips to them look alike. Move or remove one."
        names.add(name)
        taken.setdefault(node, name)


def nearest(streets: Streets, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[place] the metres to the nearest node, and that node, for positions [place, 2] on a map."""
    metres = streets.to_metres(position)
    finite = np.isfinite(metres).all(axis=1)  # A projection may not cover a position.
    nodes = streets.tree.query(np.where(finite[:, None], metres, 0))[1]
    gaps = straight_metres(np.stack([position, streets.position[nodes]], axis=1), streets.crs)
    return np.where(np.isfinite(gaps), gaps, np.inf), nodes


def snap(streets: Streets, names: Sequence[str], position: np.ndarray) -> np.ndarray:
    """[place] the nodes nearest to positions [place, 2] in the map's coordinates."""
    gaps, nodes = nearest(streets, position)
    for name, gap in zip(names, gaps, strict=True):
        if gap > FARTHEST_SNAP:
            raise SmtomError(
                f"The place {name!r} is {gap / 1000:,.1f} km from the map. Check its position, or "
                "give this map its own places with `world init --places`."
            )
    return nodes


def _pairs(streets: Streets, name: str, given: Iterable[Sequence[Hashable]]) -> np.ndarray:
    """[pair, 2] the nodes of a barrier."""
    listed = list(given) if isinstance(given, Iterable) else []
    if not listed or not all(isinstance(p, list | tuple) and len(p) == 2 for p in listed):
        raise SmtomError(
            f"The barrier {name!r} must list pairs of neighbouring nodes, as in [[12, 13]]."
        )
    pairs = []
    for pair in listed:
        u, v = map(streets.find, pair)
        if u is None or v is None:
            missing = pair[0] if u is None else pair[1]
            raise SmtomError(f"The barrier {name!r} names node {missing}, which is not on the map.")
        if (streets.edges(np.array([[u, v], [v, u]])) < 0).all():
            raise SmtomError(
                f"The barrier {name!r} names nodes {pair[0]} and {pair[1]}, which no edge joins. "
                "Give the two ends of each edge."
            )
        pairs.append((u, v))
    return np.array(pairs, np.int64)


def _find(name: str, names: tuple[str, ...], what: str) -> int:
    if name in names:
        return names.index(name)
    near = get_close_matches(name.lower(), names, 1)
    mend = f"Did you mean {near[0]!r}?" if near else f"Choose from {', '.join(names[:30])}."
    raise SmtomError(f"The world has no {what} {name!r}. {mend}")
