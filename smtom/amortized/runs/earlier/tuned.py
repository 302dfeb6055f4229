"""A tuned run of format 2, whose goal is pooled with that of a predictor beside the network."""

from dataclasses import dataclass, field, fields

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.networks.mind import Mind
from smtom.amortized.networks.numerics import single_precision
from smtom.amortized.runs.earlier.precedents import REMEMBERED, PrecedentHead
from smtom.amortized.runs.following import NetworkFollower, latest
from smtom.amortized.runs.reading import Reading
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Follower


@dataclass(frozen=True, eq=False, repr=False)
class RunWithPrecedents(Run):
    """A run whose readings are pooled with the predictor's."""

    predictor: PrecedentHead = field(kw_only=True)

    def read(self, trips: Trips, seen: np.ndarray, *, seed: int = 0) -> Reading:
        return _pooled(super().read(trips, seen, seed=seed), self.predictor, trips, seen)

    def follower(self, *, now: bool) -> Follower:
        return _Follower(self, now)


@dataclass(frozen=True, eq=False)
class _PooledReading(Reading):
    predictor: PrecedentHead = field(kw_only=True)
    logits: Tensor = field(kw_only=True)  # [trip, reveal, place] the predictor's

    def goal_logits(self, mind: Mind) -> Tensor:
        allowed = self.network.world.planner.allowed[self.start, None]
        return self.predictor.pool(
            self.logits.where(allowed, -torch.inf), super().goal_logits(mind)
        )


class _Follower(NetworkFollower):
    def __init__(self, run: RunWithPrecedents, now: bool) -> None:
        super().__init__(run.network, seed=run.seed, now=now)
        self._predictor = run.predictor

    def reading(self, trips: Trips) -> Reading:
        seen = np.array([[len(trips.paths[-1])]])
        return _pooled(super().reading(trips), self._predictor, latest(trips, REMEMBERED), seen)


def _pooled(reading: Reading, predictor: PrecedentHead, trips: Trips, seen: np.ndarray) -> Reading:
    """A reading of an agent's last trips, at cuts [trip, reveal], with the predictor's logits."""
    with single_precision():
        logits = predictor.score(reading.network.world, trips, seen)
    own = {one.name: getattr(reading, one.name) for one in fields(reading)}
    return _PooledReading(**own, predictor=predictor, logits=logits)
