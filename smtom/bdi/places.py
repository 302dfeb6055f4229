"""The places that agents walk to, each in a category and on a node of the map."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from torch import Tensor

from smtom.bdi.streets import Streets
from smtom.errors import SmtomError

FARTHEST_SNAP = 500.0  # Metres from a place to the nearest node.


@dataclass(frozen=True, eq=False)
class Places:
    """Places on a map. Everywhere else a place is its index in `ids`.

    Attributes:
        streets: the map.
        ids: [place] names.
        categories: [category] names, in order of first appearance.
        category: [place] each place's category.
        nodes: [place] each place's node.
    """

    streets: Streets
    ids: tuple[str, ...]
    categories: tuple[str, ...]
    category: np.ndarray
    nodes: np.ndarray

    @classmethod
    def on_nodes(
        cls, streets: Streets, ids: Sequence[str], categories: Sequence[str], nodes: Iterable[int]
    ) -> "Places":
        """Places from a name, a category's name and a node for each."""
        nodes = np.fromiter(nodes, np.int64)
        if len(ids) < 2:
            raise SmtomError("A world needs at least two places.")
        taken: dict[int, str] = {}
        for name, node in zip(ids, nodes.tolist(), strict=True):
            if name in taken.values():
                raise SmtomError(f"Two places are called {name!r}. Rename one.")
            if node in taken:
                raise SmtomError(
                    f"The places {taken[node]!r} and {name!r} are both on node "
                    f"{streets.ids[node]}, so trips to them look alike. Move or remove one."
                )
            taken[node] = name
        names = tuple(dict.fromkeys(categories))
        return cls(streets, tuple(ids), names, np.array([*map(names.index, categories)]), nodes)

    def moved_to(self, streets: Streets) -> "Places":
        """The same places, each on the nearest node of another map."""
        position = self.streets.position[self.nodes]
        if streets.crs != self.streets.crs:
            position = streets.from_degrees(self.streets.to_degrees(position))
        categories = [self.categories[category] for category in self.category]
        return Places.on_nodes(streets, self.ids, categories, snap(streets, self.ids, position))

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, name: str) -> int:
        """The place with this name."""
        return _find(name, self.ids, "place")

    def category_index(self, name: str) -> int:
        """The category with this name."""
        return _find(name, self.categories, "category")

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
        """[node] the place on each node, or -1."""
        place = np.full(len(self.streets), -1)
        place[self.nodes] = np.arange(len(self))
        return place

    @cached_property
    def distance(self) -> np.ndarray:
        """[node, place] metres along the shortest route; infinite where there is none."""
        return np.ascontiguousarray(dijkstra(self.streets.graph.T, indices=self.nodes).T)


def snap(streets: Streets, names: Sequence[str], position: np.ndarray) -> np.ndarray:
    """[place] the nodes nearest to positions [place, 2] in the map's coordinates."""
    gaps, nodes = KDTree(streets.metres).query(streets.to_metres(position))
    for name, gap in zip(names, gaps, strict=True):
        if gap > FARTHEST_SNAP:
            raise SmtomError(
                f"The place {name!r} is {gap / 1000:,.1f} km from the map. Check its position, or "
                "give this map its own places with `world init`."
            )
    return nodes


def _find(name: str, names: tuple[str, ...], what: str) -> int:
    if name in names:
        return names.index(name)
    near = get_close_matches(name.lower(), names, 1)
    mend = f"Did you mean {near[0]!r}?" if near else f"Choose from {', '.join(names[:30])}."
    raise SmtomError(f"The world has no {what} {name!r}. {mend}")
