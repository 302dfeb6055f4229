"""Distances to places, at a cost for each trip that does not grow with their number.

Where there are many places, a trip knows the exact distance to those nearest to its start, and
takes each of the others to be as far as its zone, as models of transport do.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from smtom.bdi.maps.places import Places

FEW_PLACES = 128  # Without a map, a world of more places has zones.
NEAREST = 32
_HALVINGS = 6  # So there are 64 zones.
_DOORSTEP = 50.0  # Metres added to each distance, so that its logarithm is finite.


class Geography:
    """Where a world's nodes and places are.

    Attributes:
        points: [node, axis] positions in metres; NaN where unknown.
    """

    def __init__(self, places: Places) -> None:
        self._places, self.points = places, places.streets.points
        self._of_places = self.points[places.nodes]
        if places.elsewhere >= 0:
            self._of_places[places.elsewhere] = np.nan
        self._placed = np.flatnonzero(np.isfinite(self._of_places[:, 0]))

    @property
    def has_positions(self) -> bool:
        """Whether any two places are known to be apart."""
        return len(self._placed) > 1 and self._typical > 0

    @property
    def has_zones(self) -> bool:
        """Whether there are too many places to describe each of them to each trip."""
        return not self._places.has_map and len(self._places) > FEW_PLACES

    @cached_property
    def zone(self) -> np.ndarray:
        """[place] zones of equally many places. Those with no position have one of their own."""
        groups = [self._placed] if len(self._placed) else []
        for _ in range(_HALVINGS):
            groups = [half for group in groups for half in self._halves(group) if len(half)]
        zone = np.full(len(self._places), len(groups))
        for number, group in enumerate(groups):
            zone[group] = number
        return zone

    def nearest(self, start: np.ndarray) -> np.ndarray:
        """[trip, rank] the places nearest to nodes [trip]; -1 where the start has no position."""
        count = min(NEAREST, len(self._placed))
        found = np.full((len(start), count), -1)
        if count and (known := np.isfinite(self.points[start, 0])).any():
            ranks = np.arange(count) + 1
            found[known] = self._placed[self._tree.query(self.points[start[known]], ranks)[1]]
        return found

    def from_node(self, node: np.ndarray, place: np.ndarray) -> np.ndarray:
        """[...] the log distance from nodes to places: along the streets, if there is a map."""
        places = self._places
        if not places.has_map:
            return self.from_point(self.points[node], place)
        return self._log(np.where(place == places.elsewhere, np.nan, places.distance[node, place]))

    def from_point(self, point: np.ndarray, place: np.ndarray) -> np.ndarray:
        """[...] the log distance in a straight line from points [..., axis] to places."""
        return self._log(np.linalg.norm(point - self._of_places[place], axis=-1))

    def to_zones(self, point: np.ndarray) -> np.ndarray:
        """[trip, zone] the log of the root mean square distance from points [trip, axis]."""
        centre, variance = self._zones
        squares = sum((point[:, None, axis] - own) ** 2 for axis, own in enumerate(centre.T))
        return self._log(np.sqrt(squares + variance))

    def _log(self, metres: np.ndarray) -> np.ndarray:
        """Zero for a typical distance, which also stands for one that is unknown."""
        logs = np.log((metres + _DOORSTEP) / (self._typical + _DOORSTEP))
        return np.where(np.isfinite(logs), logs, 0.0)

    def _halves(self, group: np.ndarray) -> list[np.ndarray]:
        points = self._of_places[group]
        order = points[:, np.ptp(points, axis=0).argmax()].argsort(kind="stable")
        return np.array_split(group[order], 2)

    @cached_property
    def _typical(self) -> float:
        """The mean distance of places from their middle."""
        if not len(points := self._of_places[self._placed]):
            return 0.0
        return float(np.linalg.norm(points - np.median(points, axis=0), axis=1).mean())

    @cached_property
    def _zones(self) -> tuple[np.ndarray, np.ndarray]:
        """Each zone's centre [zone, axis], and its places' mean square distance from it [zone]."""
        members = [self._of_places[self.zone == zone] for zone in range(self.zone.max() + 1)]
        centres = np.array([own.mean(axis=0) for own in members])
        return centres, np.array([own.var(axis=0).sum() for own in members])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._of_places[self._placed])
