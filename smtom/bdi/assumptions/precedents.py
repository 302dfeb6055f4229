"""What walkers did at each junction on their own earlier routes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.maps.places import Places


class OwnTurns(NamedTuple):
    """Earlier passes through some junctions, each counted as 1 / √(the trips since, from 1)."""

    towards: Tensor  # [step, goal, option] those on the way to each goal, with their stops
    back: Tensor  # [step, goal, option] those on the way from it, walked backwards
    anywhere: Tensor  # [step, 1, option] those on the way to any goal, without their stops


class Precedents:
    """The fact `trail` [walker, step], indexed by walker and node.

    A pass through a node beside a gap matches no way in, or no way out.

    Args:
        wanted: [node] whether each will be asked about; all if left out.
    """

    def __init__(self, places: Places, trail: np.ndarray, wanted: np.ndarray | None = None) -> None:
        self._places = places
        walker, at = np.nonzero((trail >= 0) & np.logical_or.accumulate(trail == -1, axis=1))
        node, before, after = (trail[walker, at + shift] for shift in (0, -1, 1))
        route, owner = np.cumsum(before == -1) - 1, walker[before == -1]
        age = owner.searchsorted(owner, "right") - np.arange(len(owner))
        origin, goal = places.at_node[node[before == -1]], places.at_node[node[after == -1]]
        kept = np.arange(len(node)) if wanted is None else np.flatnonzero(wanted[node])
        keys = walker[kept] * len(places.streets) + node[kept]
        kept, self._keys = kept[order := keys.argsort(kind="stable")], keys[order]
        self._before, self._after, route = before[kept], after[kept], route[kept]
        self._origin, self._goal, self._weight = origin[route], goal[route], age[route] ** -0.5

    def turns(
        self, walker: np.ndarray, before: np.ndarray, node: np.ndarray, goals: np.ndarray
    ) -> OwnTurns:
        """Those that came the same way as some walkers [step], for goals [step or 1, goal].

        At a start, where `before` is the node itself, every pass through it counts.
        """
        streets = self._places.streets
        keys, width = walker * len(streets) + node, streets.exits.shape[1]
        first = self._keys.searchsorted(keys)
        sizes = self._keys.searchsorted(keys, "right") - first
        step = np.repeat(np.arange(len(keys)), sizes)
        row = np.arange(len(step)) + np.repeat(first - (sizes.cumsum() - sizes), sizes)
        goals, neighbours = np.broadcast_to(goals, (len(keys), goals.shape[1])), streets.neighbours

        def tally(came: np.ndarray, went: np.ndarray, bound_for: np.ndarray | None) -> Tensor:
            same = (came[row] == before[step]) | (before == node)[step]
            own, own_step = row[same], step[same]
            exits = (neighbours[node[own_step]] == went[own, None]) & (went[own, None] >= 0)
            options = np.column_stack([exits, (went[own] == -1) & (bound_for is not None)])
            fits = (
                np.ones((len(own), 1), bool)
                if bound_for is None
                else goals[own_step] == bound_for[own, None]
            )
            event, goal = np.nonzero(fits & options.any(1, keepdims=True))
            found = np.zeros((len(keys), fits.shape[1], width + 1))
            cells = own_step[event], goal, options.argmax(1)[event]
            np.add.at(found, cells, self._weight[own[event]])
            return torch.from_numpy(found)

        return OwnTurns(
            towards=tally(self._before, self._after, self._goal),
            back=tally(self._after, self._before, self._origin),
            anywhere=tally(self._before, self._after, None),
        )
