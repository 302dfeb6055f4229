"""Where the population goes: how many agents went to each place, from anywhere and from nearby."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from smtom.bdi.assumptions.counting import finished_trips, shared_counts
from smtom.bdi.logs import Trips
from smtom.bdi.maps.places import Places

Counts = Mapping[str, Mapping[str, int]]  # Agents, by the name of an origin and then of a goal.
ANYWHERE = "anywhere"
ORIGINS = ("place", "near", "district")
_SQUARE_METRES = {"near": 400, "district": 1600}  # The side of the squares that starts fall in.
_MOST_GOALS = 32  # That are kept for one origin.


def count_agents(log: Sequence[Trips], places: Places) -> dict[str, dict[str, int]]:
    """How many agents went to each place: from anywhere, and from each origin."""
    agent, start, goal = finished_trips(log)
    starts, slot = np.unique(start, return_inverse=True)
    counts: dict[str, dict[str, int]] = {}
    for each in [[ANYWHERE] * len(starts), *(_origin_names(places, starts, o) for o in ORIGINS)]:
        names, origin = np.unique(each, return_inverse=True)
        once = np.unique(np.column_stack([origin[slot], goal, agent]), axis=0)
        pairs, agents = shared_counts(once[:, :2], once[:, 2])
        for row in np.lexsort([-agents, pairs[:, 0]]):
            if name := str(names[pairs[row, 0]]):
                goals = counts.setdefault(name, {})
                if name == ANYWHERE or len(goals) < _MOST_GOALS:
                    goals[places.ids[pairs[row, 1]]] = round(agents[row])
    return counts


class Crowd:
    """Counts as tables.

    Attributes:
        anywhere: [place] the agents who went to each.
        usual: their mean.
    """

    def __init__(self, counts: Counts, places: Places) -> None:
        self._places, self._row = places, {name: row for row, name in enumerate(counts)}
        rows = np.repeat(np.arange(len(counts)), [len(goals) for goals in counts.values()])
        goals = [places.index(name) for own in counts.values() for name in own]
        agents = [count for own in counts.values() for count in own.values()]
        shape = len(counts) + 1, len(places)  # The last row is for an origin with no counts.
        self._table = csr_array((np.array(agents, float), (rows, np.array(goals, int))), shape)
        self.anywhere = self._table[[self._row.get(ANYWHERE, len(counts))]].toarray()[0]
        self.usual = float(self.anywhere.mean())

    def leaving(self, start: np.ndarray, origin: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trip, place and agents [count] of the counts from one kind of origin of nodes."""
        names = _origin_names(self._places, start, origin)
        found = self._table[[self._row.get(name, len(self._row)) for name in names]]
        return np.repeat(np.arange(len(start)), np.diff(found.indptr)), found.indices, found.data


def _origin_names(places: Places, nodes: np.ndarray, origin: str) -> list[str]:
    """The place or the square that each node is in, by name; empty if it is in none."""
    if origin == "place":
        own = places.at_node[nodes].tolist()
        return [f"place {places.ids[p]}" if p in places.listed else "" for p in own]
    squares = np.floor(places.streets.metres[nodes] / _SQUARE_METRES[origin]).tolist()
    return ["" if np.isnan(x) else f"{origin} {x:.0f} {y:.0f}" for x, y in squares]
