"""What each prefix of a simulated route says about its goal, for training targets alone."""

from functools import cached_property

import numpy as np

from smtom.bdi.simulate import draw
from smtom.bdi.world import World

_MOST_ENTRIES = 50_000_000  # In the tables kept, at four bytes each.
_TRIAL_AGENTS, _TRIAL_TRIPS = 1024, 8


class RouteEvidence:
    """The planner's likelihood of every prefix of a route, computed once for each route."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._tables: dict[bytes, np.ndarray] = {}
        self._entries = 0

    @cached_property
    def pays(self) -> bool:
        """Whether routes recur often enough: most in a trial simulation are met more than once."""
        trial = draw(self.world, _TRIAL_AGENTS, [_TRIAL_TRIPS], seed="recurring routes")
        routes = [route[route >= 0].tobytes() for trip in trial.routes for route in trip]
        return len(set(routes)) < len(routes) / 2

    def __call__(self, routes: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """[trip, cut, place] log P(prefix | goal), for padded routes and seen [trip, cut]."""
        lengths, found = (routes >= 0).sum(axis=1).tolist(), []
        for route, length, cuts in zip(routes, lengths, (seen - 1).tolist(), strict=True):
            table = self._table(route[:length])
            found += [table[cut] for cut in cuts]
        return np.concatenate(found).reshape(*seen.shape, -1)

    def _table(self, route: np.ndarray) -> np.ndarray:
        table = self._tables.get(key := route.tobytes())
        if table is None:
            cuts = np.arange(1, len(route) + 1)
            exact = self.world.planner.prefix_log_likelihood(route, cuts, self.world.moment)
            table = exact.float().numpy()
            if self._entries < _MOST_ENTRIES:
                self._tables[key] = table
                self._entries += table.size
        return table
