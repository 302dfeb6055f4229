"""Holding trips out from the assumptions that keep counts of a log.

Counts fit the trips that they were taken from too well. So parameters are chosen by how well the
counts of some trips predict the others, and only then are all trips counted.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.randomness import stream

_LATER = 0.3  # The share of each agent's trips that is predicted.
_MANY = 30  # Agents. Among fewer, chance might leave none of them uncounted.
_MOST_LATER = 30_000  # Trips that are predicted.
_FOLDS = 5


class Scored(NamedTuple):
    """An agent's trips, of which those from `first` on are scored, given the earlier ones."""

    trips: Trips
    first: int = 0

    @property
    def rows(self) -> np.ndarray:
        """The scored trips that arrived."""
        return self.first + np.flatnonzero(self.trips.goals[self.first :] >= 0)


def recounted(world: World, log: Sequence[Trips], roles: Collection[str]) -> dict[str, Assumption]:
    """The assumptions of some roles, with the counts of a log's finished trips."""
    finished = [
        trips if arrived.all() else trips.select(np.flatnonzero(arrived))
        for trips in log
        if (arrived := trips.goals >= 0).any()
    ]
    found = {}
    for role in roles if finished else ():
        old = getattr(world, role)
        if type(new := old.counted(finished)) is not type(old):
            raise SmtomError(
                f"{type(old).__name__}.counted must return a copy that holds the counts, as in "
                "`return self.replace(counts=...)`."
            )
        found[role] = new
    return found


def split_in_time(log: Sequence[Trips]) -> tuple[list[Trips], list[Scored]]:
    """The earlier trips, which are counted, and the agents whose later ones are predicted.

    An agent with a few trips has the right share in each part on average. A fifth of the agents are
    not counted at all, so that the parameters also suit people who have made few trips.
    """
    earlier, later, predicted = [], [], 0
    for number, trips in enumerate(log):
        rounding, chance = stream("later", trips.agent).random(2)
        is_newcomer = chance < 1 / _FOLDS if len(log) >= _MANY else number % _FOLDS == _FOLDS - 2
        first = 0 if is_newcomer and len(trips) > 1 else int((1 - _LATER) * len(trips) + rounding)
        if first:
            earlier.append(trips.select(np.arange(first)) if first < len(trips) else trips)
        if first < len(trips) and predicted < _MOST_LATER:
            later.append(Scored(trips, first))
            predicted += len(trips) - first
    return earlier, later


def split_by_agent(
    world: World, log: Sequence[Trips], roles: Collection[str]
) -> tuple[list[dict[str, Assumption]], list[int]]:
    """For each fold of the agents, some roles with the counts of the others; and [agent] its fold.

    It is for sampled minds, whose likelihood is only estimated for an agent's trips as a whole.
    """
    if not roles:
        return [{}], [0] * len(log)
    fold = [number % _FOLDS for number in range(len(log))]
    others = (
        [trips for trips, own in zip(log, fold, strict=True) if own != left_out]
        for left_out in range(min(_FOLDS, len(log)))
    )
    return [recounted(world, some, roles) for some in others], fold
