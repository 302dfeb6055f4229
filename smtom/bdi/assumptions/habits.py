"""Desires and choices that follow from an agent's own earlier trips, and from the population's.

Neither has a latent variable: weighted counts of earlier trips are part of the situation.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from smtom.bdi.assumptions.base import parameter, shared_property
from smtom.bdi.assumptions.choice import ChoiceRule
from smtom.bdi.assumptions.counting import finished_trips, shared_counts
from smtom.bdi.assumptions.desires import Desires
from smtom.bdi.facts import Earlier
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import normalise
from smtom.errors import SmtomError

REMEMBERED = 256  # Trips.
_UNSEEN = 0.5  # The trips that every place is given before any are counted.
_FAR = 1e9  # Metres that stand for out of reach, since an infinity would spoil the gradient.
_DRIFT = "A trip counts (1 + the number of trips since) to the power of minus this."


class DriftingDesires(Desires):
    """An agent wants what it has lately chosen, and at first what the population does."""

    kind = "drifting"
    reads = ("earlier",)
    remembers = REMEMBERED

    drift: float = parameter(0.4, low=0.0, high=3.0, description=_DRIFT)
    prior_trips: float = parameter(
        2.0, low=0.01, high=1000.0, description="How many own trips the population is worth."
    )
    counts: dict[str, NonNegativeFloat] = Field(
        default={}, description="The population's trips to each place, which `fit` counts."
    )

    @shared_property
    def population(self) -> Tensor:
        """[place] the desire of an agent who has made no trip."""
        counts = [self.counts.get(name, 0.0) + _UNSEEN for name in self.places.ids]
        return normalise(torch.tensor(counts, dtype=torch.float64))

    def concentration(self, earlier: Earlier) -> Tensor:
        """[..., place] the weighted counts whose shares are the desire."""
        own = _tally(earlier.goal, _recency(earlier, self.drift), len(self.places))
        return own + self.prior_trips * self.population

    def desire(self, earlier: Earlier) -> Tensor:
        return normalise(self.concentration(earlier))

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with the counts of a log."""
        agent, _, goal = finished_trips(log)
        goals, counts = shared_counts(goal[:, None], agent)
        names = [self.places.ids[place] for place in goals[:, 0]]
        return self.replace(counts=dict(zip(names, counts.round(3).tolist(), strict=True)))

    def check(self) -> None:
        for name in self.counts:
            self.places.index(name)


class CountedHabit(ChoiceRule):
    """Besides its desire, an agent follows what it and others did from near here, at this hour.

    A place's weight is its desire, plus `crowd` times its share of the population's trips from
    near the start, plus a term for each earlier trip to it:

        recency · (same_start · near + same_hour · timely + same_both · near · timely)

    where near = exp(−metres between the two starts / near_metres) and timely = exp(punctuality ·
    (cos(the angle between the two times on a 24-hour dial) − 1)). An earlier trip that ended near
    the start also adds recency · way_back to the place where it began.
    """

    kind = "counted-habit"
    remembers = REMEMBERED

    crowd: float = parameter(
        1.0,
        low=0.0,
        high=1e4,
        description="The weight of other people's trips from near the start.",
    )
    crowd_metres: float = parameter(
        400.0,
        low=5.0,
        high=2e4,
        description="Metres from the start that divide others' trips' weight by e.",
    )
    same_start: float = parameter(
        0.5, low=0.0, high=1e3, description="The weight of an own trip from the same start."
    )
    near_metres: float = parameter(
        200.0,
        low=5.0,
        high=2e4,
        description="Metres from the start that divide an own trip's weight by e.",
    )
    way_back: float = parameter(
        0.3, low=0.0, high=1e3, description="The weight of going back where a trip here came from."
    )
    drift: float = parameter(0.4, low=0.0, high=3.0, description=_DRIFT)
    timed: bool = Field(default=False, description="Whether trips have a `time`, which is read.")
    same_hour: float = parameter(
        0.5, low=0.0, high=1e3, description="The weight of an own trip at the same time of day."
    )
    same_both: float = parameter(
        4.0,
        low=0.0,
        high=1e3,
        description="The further weight of an own trip with that start and hour.",
    )
    punctuality: float = parameter(
        8.0, low=0.0, high=200.0, description="How sharply times of day are told apart."
    )
    counts: dict[str, dict[str, PositiveFloat]] = Field(
        default={}, description="The population's trips from each node, which `fit` counts."
    )
    of_time: ClassVar[tuple[str, ...]] = ("same_hour", "same_both", "punctuality")

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("desire", "belief", "start", "earlier", *(["time"] if self.timed else []))

    def weights(  # type: ignore[override]
        self,
        desire: Tensor,
        belief: Tensor,
        start: Tensor,
        earlier: Earlier,
        time: Tensor | None = None,
    ) -> Tensor:
        places, here = self.places, start.long()[..., None]
        metres = torch.from_numpy(places.streets.metres)
        apart = (metres[earlier.start] - metres[here]).norm(dim=-1)
        near = torch.exp(-apart / self.near_metres)
        alike = self.same_start * near
        if time is not None:
            angle = (time[..., None] - earlier.time).nan_to_num() * (math.tau / 24)
            timely = torch.exp(self.punctuality * (angle.cos() - 1))
            alike = alike + timely * (self.same_hour + self.same_both * near)
        recency = _recency(earlier, self.drift)
        again = _tally(earlier.goal, recency * alike, len(places))

        to_its_goal = torch.from_numpy(places.distance)[here, earlier.goal]
        ended_near = torch.exp(-to_its_goal.clamp(max=_FAR) / self.near_metres)
        ended_near = ended_near * (earlier.goal != places.elsewhere)
        origin = torch.from_numpy(places.at_node)[earlier.start].where(earlier.goal >= 0, -1)
        back = _tally(origin, self.way_back * recency * ended_near, len(places))
        return belief * (desire + self.crowd * self._crowd(start) + again + back)

    def _crowd(self, start: Tensor) -> Tensor:
        """[..., place] the shares of the population's trips from around nodes [...]."""
        origins, counts = self._table
        nodes, slot = start.long().unique(return_inverse=True)
        metres = torch.from_numpy(self.places.streets.metres)
        around = torch.exp(-torch.cdist(metres[nodes], metres[origins]) / self.crowd_metres)
        trips = around @ counts + normalise(counts.sum(0) + _UNSEEN)
        own = torch.from_numpy(self.places.own_place)[nodes, None] == torch.arange(counts.shape[1])
        return normalise(trips * ~own)[slot]

    @shared_property
    def _table(self) -> tuple[Tensor, Tensor]:
        """The nodes [origin] that trips were counted from, and their counts [origin, place]."""
        places = self.places
        if unknown := [name for name in self.counts if name not in places.streets.index]:
            raise SmtomError(
                f"Trips were counted from the node {unknown[0]!r}, which is not on the map. Remove "
                "`counts`, and fit again."
            )
        counts = np.zeros((len(self.counts), len(places)))
        for row, goals in zip(counts, self.counts.values(), strict=True):
            row[[places.index(name) for name in goals]] = list(goals.values())
        origins = [places.streets.index[name] for name in self.counts]
        return torch.tensor(origins, dtype=torch.int64), torch.from_numpy(counts)

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with the counts of a log, which reads the time of day if every trip has one."""
        places, counts = self.places, dict[str, dict[str, float]]()
        agent, start, goal = finished_trips(log)
        for (node, place), count in zip(*shared_counts(np.c_[start, goal], agent), strict=True):
            goals = counts.setdefault(places.streets.ids[node], {})
            goals[places.ids[place]] = round(float(count), 3)
        timed = all(np.isfinite(trips.covariates.get("time", np.nan)).all() for trips in log)
        return self.replace(counts=counts, timed=self.timed or timed)

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        return () if self.timed else self.of_time

    def check(self) -> None:
        _ = self._table


def _recency(earlier: Earlier, drift: float) -> Tensor:
    """[trip] the weight of each earlier trip. The latest has 1."""
    return torch.arange(earlier.goal.shape[-1], 0, -1, dtype=torch.float64) ** -drift


def _tally(place: Tensor, weight: Tensor, places: int) -> Tensor:
    """[..., place] the sum of weights [..., trip] for each place [..., trip] that is not -1."""
    place, weight = torch.broadcast_tensors(place.long() + 1, weight)
    return weight.new_zeros(*place.shape[:-1], places + 1).scatter_add(-1, place, weight)[..., 1:]
