"""A network that follows one agent as it walks."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from smtom.amortized.networks.numerics import single_precision
from smtom.amortized.networks.wiring import Network
from smtom.amortized.runs.reading import Reading
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.watching import as_watched


class NetworkFollower:
    """Encodes the history once, at a trip's first node. Later nodes cost only their prefix."""

    def __init__(
        self, network: Network, *, seed: int = 0, now: bool = False, live: bool = False
    ) -> None:
        self._network, self._seed, self._now, self._live = network, seed, now, live

    def begin(self, trips: Trips) -> None:
        """The present trip has its first node."""
        whole = Reading.of(self._network, self._ask(trips))
        encoded = _last_question(whole.encoded._replace(summaries=None))
        self._reading = replace(
            whole, encoded=encoded, strangeness=_last_question(whole.strangeness)
        )

    def look(self, trips: Trips) -> Attribution:
        """What to make of all the present trip's nodes so far."""
        found, path = self.reading(trips).attribution(now=self._now), trips.paths[-1]
        if not self._live:
            return found
        return as_watched(self._network.world, found, [path], np.array([[len(path)]]))

    def reading(self, trips: Trips) -> Reading:
        """The reading of the present trip alone."""
        world = self._network.world
        earlier = (world.remembers or len(trips)) if "earlier" in world.reads else 0
        prefixes = _last_question(self._ask(latest(trips, earlier)).prefixes)
        mind = self._reading.mind._replace(prefixes=prefixes)
        with single_precision():
            z = self._network.encoders.prefix(prefixes)
        encoded = self._reading.encoded._replace(mind=mind, z=z)
        return replace(self._reading, prefixes=prefixes, encoded=encoded)

    def end(self, trips: Trips) -> None:
        """Nothing is kept between trips."""

    def _ask(self, trips: Trips) -> Any:
        seen = np.ones((len(trips), 1), np.int64)
        seen[-1] = len(trips.paths[-1])
        with single_precision():
            return self._network.settings.recipe_class.ask(
                self._network.world, trips, seen, self._seed
            )


def latest(trips: Trips, earlier: int) -> Trips:
    """The present trip, and at most so many before it."""
    return trips.select(np.arange(max(len(trips) - 1 - earlier, 0), len(trips)))


def _last_question(parts: Any) -> Any:
    """Nested tensors [question, ...] with only their last row."""
    if isinstance(parts, dict):
        return {name: _last_question(part) for name, part in parts.items()}
    if isinstance(parts, tuple):
        return type(parts)(*map(_last_question, parts))
    return parts[-1:].clone() if torch.is_tensor(parts) else parts
