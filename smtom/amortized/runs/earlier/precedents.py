"""How a trip under way resembles the agent's earlier ones, place by place.

A real log is too small to teach a network each place and street apart. So tuned runs of format 2
describe every place in the same terms, and have one small MLP that scores them all.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from smtom.bdi.logs import Trips
from smtom.bdi.world import World

REMEMBERED = 256  # Earlier trips.
FEATURES = 42
_HIDDEN = 48
_SIMULATIONS_WORTH = 800  # Real trips, in the pool of the two answers.
_FAR = 1e4  # In edges: a place out of reach.


class PrecedentHead(nn.Module):
    """Scores each place by its precedents, and pools that with what a network says.

    The pool's weights follow from the size of the log. They are not learned, because a fitted world
    has counted the same trips, and a network of that world looks too good on them.
    """

    trips: Tensor  # That it has learned from.

    def __init__(self) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(FEATURES, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, 1, bias=False),
        )
        self.register_buffer("trips", torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        """[..., place] logits from `Precedents` [..., place, feature]."""
        return self.mlp(features)[..., 0]

    def score(self, world: World, trips: Trips, seen: np.ndarray) -> Tensor:
        """[trip, cut, place] logits for an agent's last trips, one for each row of `seen`."""
        precedents, first = Precedents(world, trips), len(trips) - len(seen)
        return torch.stack([self(precedents(first + row, cuts)) for row, cuts in enumerate(seen)])

    def pool(self, own: Tensor, network: Tensor) -> Tensor:
        """The logits of a weighted geometric mean. What the network rules out stays so."""
        share = _SIMULATIONS_WORTH / (_SIMULATIONS_WORTH + self.trips)
        return share * network + (1 - share) * own


class Precedents:
    """Features of one agent's trips. Distances are in units of the map's median edge."""

    def __init__(self, world: World, trips: Trips) -> None:
        streets, places = world.streets, np.arange(len(world.places))
        self._world, self._trips, self._unit = world, trips, np.median(streets.lengths)
        self._went = trips.goals[:, None] == places
        self._left = world.places.at_node[trips.starts, None] == places
        self._starts = streets.metres[trips.starts] / self._unit
        self._ends = streets.metres[[path[-1] for path in trips.paths]] / self._unit
        self._hours = trips.covariates["time"] if "time" in world.fields else np.zeros(len(trips))
        self._edges = [streets.edges(path) for path in trips.paths]
        owner = np.repeat(np.arange(len(trips)), [len(edges) for edges in self._edges])
        edges = np.concatenate(self._edges)
        taken = np.ones((edges >= 0).sum(), bool), (owner[edges >= 0], edges[edges >= 0])
        self._took = csr_array(taken, shape=(len(trips), len(streets.lengths) + 1))

    def __call__(self, trip: int, seen: np.ndarray) -> Tensor:
        """[cut, place, feature] from the earlier trips, and seen [cut] nodes of this one."""
        earlier = slice(max(trip - REMEMBERED, 0), trip)
        went, left = self._went[earlier], self._left[earlier]
        age = np.arange(len(went), 0, -1)
        features = [(age == 1) @ went, (age == 1) @ left, np.log1p(0.85**age @ left)]
        for likeness in self._likenesses(trip, earlier, seen):
            counts = likeness @ went
            features += [np.log(counts + 0.02) / 3 + 1, counts / (counts.sum(-1)[..., None] + 0.1)]
        hours_since = max(self._hours[trip] - self._hours[max(trip - 1, 0)], 0)
        features += [np.log1p(hours_since) / 3, np.log1p(len(went)) / 3]
        features += self._progress(trip, seen - 1)
        return torch.from_numpy(np.stack(np.broadcast_arrays(*features), -1, dtype=np.float32))

    def _likenesses(self, trip: int, earlier: slice, seen: np.ndarray) -> list[np.ndarray]:
        """[kind][..., earlier trip] how much each counts: by age, start, hour, route and end."""
        start, ends = self._starts[trip], self._ends[earlier]
        age = np.arange(len(ends), 0, -1)
        near = np.exp(-np.linalg.norm(self._starts[earlier] - start, axis=-1) / 3)
        off_hour = 1 - np.cos((self._hours[earlier] - self._hours[trip]) * np.pi / 12)
        punctual, timely = np.exp(-16 * off_hour), np.exp(-3 * off_hour)

        # The share of the prefix's edges that each took: of all, and mostly of the latest.
        edges = self._edges[trip][: seen.max() - 1]
        took = self._took[earlier][:, edges].toarray().T
        steps_ago = seen[:, None] - 2 - np.arange(len(edges))
        walked = (steps_ago >= 0) & (edges >= 0)
        shared, lately = (
            weight @ took / weight.sum(1, keepdims=True).clip(min=1e-9)
            for weight in (1.0 * walked, 0.6 ** steps_ago.clip(min=0) * walked)
        )

        # Whether the walker is on the straight way to where each ended.
        here = self._world.streets.metres[self._trips.paths[trip][seen - 1], None] / self._unit
        moved, to_go = (np.linalg.norm(here - there, axis=-1) for there in (start, ends))
        aside = moved + to_go - np.linalg.norm(ends - start, axis=-1)
        ahead = np.exp(-aside / (1 + 0.15 * moved))

        by_occasion = [1.0, near, punctual, near * punctual, near * timely]
        by_route = [shared**2, lately**2, lately * near, lately * timely]
        by_end = [ahead, ahead * near * timely, ahead * np.exp(-to_go / 8)]
        return [0.85**age, *(age**-0.4 * like for like in (*by_occasion, *by_route, *by_end))]

    def _progress(self, trip: int, step: np.ndarray) -> list[np.ndarray]:
        """[feature][cut, place] how the walk up to step [cut] stands to each place."""
        streets, places = self._world.streets, self._world.places
        path, edges = self._trips.paths[trip], self._edges[trip]
        along = np.append(0, streets.lengths[edges] * (edges >= 0)).cumsum()[:, None] / self._unit
        before = (step - 3).clip(min=0)
        whole, left, left_before = (
            (places.distance[path[at]] / self._unit).clip(max=_FAR) for at in (0, step, before)
        )
        walked = along[step]
        moved = np.linalg.norm(streets.metres[path[step]] / self._unit - self._starts[trip], axis=1)
        return [
            *(np.log1p(distance) / 2 - 1 for distance in (whole, left, walked)),
            np.log1p((walked + left - whole).clip(min=0)) / 2,
            ((whole - left) / (walked + 1)).clip(-2, 2),
            ((left_before - left) / (walked - along[before] + 0.5)).clip(-2, 2),
            walked / (walked + left + 1),
            moved[:, None] / (walked + 1),
            left == 0,
            step[:, None] == 0,
            np.arange(len(places)) == places.elsewhere,
        ]
