"""Which things an agent can see from each node."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import shapely
from pydantic import Field

from smtom.bdi.assumptions.base import Assumption, parameter
from smtom.errors import SmtomError

_ROUNDING = 1e-6  # Metres. A thing at just the radius is within it.
_STRETCH = 4  # Of a line of sight, in mean distances between neighbouring walls.


class Sight(Assumption):
    """What an agent sees. At every node, its belief about each visible thing becomes the truth."""

    kinds: ClassVar[dict[str, Any]] = {}

    @abstractmethod
    def visible(self) -> np.ndarray:
        """[node, thing] whether each of `places.things` is seen from each node."""

    @cached_property
    def table(self) -> np.ndarray:
        """[node + 1, thing] with each thing visible from its own nodes, and none from node -1."""
        shape = len(self.places.streets), len(self.places.things)
        visible = np.asarray(self.invoke("visible", {}), bool)
        if visible.shape != shape:
            raise SmtomError(
                f"{type(self).__name__}.visible must return an array [node, thing] of shape "
                f"{shape}, not {visible.shape}. The things are the places and then the barriers."
            )
        table = np.pad(visible, ((0, 1), (0, 0)))
        for thing, nodes in enumerate(self.places.thing_nodes):
            table[nodes, thing] = True
        return table


class RadiusSight(Sight):
    """A thing is seen when one of its nodes is within some distance, in a straight line."""

    kind = "radius"

    metres: float = parameter(50.0, low=0.0, high=1e5, description="How far an agent sees.")

    def visible(self) -> np.ndarray:
        streets = self.places.streets
        visible = np.zeros((len(streets), len(self.places.things)), bool)
        for thing, nodes in enumerate(self.places.thing_nodes):
            around = streets.tree.query_ball_point(streets.metres[nodes], self.metres + _ROUNDING)
            for node, near in zip(nodes, around, strict=True):
                visible[self._with_a_view(np.array(near), node), thing] = True
        return visible

    def _with_a_view(self, near: np.ndarray, node: int) -> np.ndarray:
        """Those of some nodes within the radius from which a node is seen."""
        return near


class LineOfSight(RadiusSight):
    """A thing is seen from within some distance, unless an obstacle is in the way."""

    kind = "line-of-sight"

    obstacles: list[list[tuple[float, float]]] = Field(
        default=[],
        description="Walls and outlines, each a list of the map's [x, y] or [lon, lat] points.",
    )

    @cached_property
    def _walls(self) -> shapely.STRtree:
        """The straight pieces of the obstacles, in metres."""
        outlines = (self.places.streets.to_metres(np.array(points)) for points in self.obstacles)
        pieces = [np.stack([points[:-1], points[1:]], 1) for points in outlines]
        return shapely.STRtree(shapely.linestrings(np.concatenate(pieces)) if pieces else [])

    @cached_property
    def _stretch(self) -> float:
        """The metres of a line of sight that are tested at once."""
        side = np.ptp(self.places.streets.metres, axis=0).max() + _ROUNDING
        return float(_STRETCH * side / np.sqrt(max(len(self._walls), 1)))

    def _with_a_view(self, near: np.ndarray, node: int) -> np.ndarray:
        # A long line passes near most walls, but most lines soon meet one. So each line is followed
        # in short stretches, and is dropped at the first one that touches a wall.
        streets = self.places.streets
        origin = streets.metres[node]
        lines = streets.metres[near] - origin
        length = np.linalg.norm(lines, axis=1).clip(min=_ROUNDING)
        clear = np.ones(len(near), bool)
        begin = 0.0
        while len(rows := np.flatnonzero(clear & (length > begin))):
            end = begin + self._stretch
            shares = (np.array([begin, end]) / length[rows, None]).clip(max=1)
            stretches = shapely.linestrings(origin + shares[..., None] * lines[rows, None])
            blocked, _ = self._walls.query(stretches, predicate="dwithin", distance=_ROUNDING)
            clear[rows[blocked]] = False
            begin = end
        return near[clear]

    def check(self) -> None:
        if any(len(points) < 2 for points in self.obstacles):
            raise SmtomError("Each of the 'obstacles' needs at least two points.")
        if self.obstacles:
            extent = shapely.multipoints(self.places.streets.metres).envelope
            if not len(self._walls.query(extent, predicate="dwithin", distance=1000.0)):
                raise SmtomError(
                    "None of the 'obstacles' is near the map. Give points in the map's own "
                    "coordinates, with the longitude first."
                )
