"""Priors over a task's possible worlds: for the truth, and for what an agent first believes."""

import math
from abc import abstractmethod
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logspace import normalise
from smtom.bdi.maps.ids import spelled
from smtom.bdi.maps.places import Places
from smtom.bdi.tasks.table import TaskTable, table_of
from smtom.errors import SmtomError

MOST_BELIEFS = 50_000


class WorldBeliefs(Beliefs):
    """A list of beliefs, each a distribution over the possible worlds of a task."""

    @abstractmethod
    def listed(self) -> tuple[Tensor, Tensor]:
        """[belief, world] each belief's weights for the worlds, and [belief] its own weight."""

    @property
    def table(self) -> TaskTable:
        """That of the world's task."""
        return table_of(self.places)

    @cached_property
    def _options(self) -> Options:
        beliefs, weights = self.listed()
        return Options(self.table.as_things(normalise(beliefs.double())), weights)

    def initial(self, **read: Any) -> Options:
        return self._options

    def name_of(self, chances: Tensor) -> str:
        """What a belief [world] is called."""
        pairs = zip(self.table.worlds, chances.tolist(), strict=False)
        return ", ".join(f"{world}: {chance:.3g}" for world, chance in pairs if chance > 0)

    def over_worlds(self, weights: dict[str, float]) -> Tensor:
        """[world] weights by name, with 0 where one is left out; all 1 if there are none."""
        worlds = list(self.table.worlds) or [""]
        if unknown := [name for name in weights if name not in worlds]:
            known = f"It has {', '.join(map(repr, worlds[:30]))}." if self.table.worlds else ""
            raise SmtomError(f"The task has no possible world {unknown[0]!r}. {known}")
        if weights and not any(weights.values()):
            raise SmtomError("Give at least one possible world a weight above zero.")
        return torch.tensor([weights.get(w, not weights) for w in worlds], dtype=torch.float64)

    def check(self) -> None:
        if self.places.table is None:
            raise SmtomError(f"{type(self).__name__} is about the possible worlds of a task.")
        if self.held_out:
            raise SmtomError("'held_out' lists closed places, which a task has not. Remove it.")
        self.initial()


class ListedBeliefs(WorldBeliefs):
    """One of a few named beliefs about the possible worlds. By default, that all are as likely."""

    kind = "listed"

    beliefs: dict[str, dict[str, NonNegativeFloat]] = Field(
        default={"unsure": {}},
        min_length=1,
        description="Each belief's weight for each possible world; 0 for one that is left out. "
        "A belief that names none holds all equally likely.",
    )
    weights: dict[str, PositiveFloat] = Field(
        default={}, description="How common each belief is; 1 where left out."
    )

    def listed(self) -> tuple[Tensor, Tensor]:
        if unlisted := self.weights.keys() - self.beliefs.keys():
            raise SmtomError(f"{min(unlisted)!r} has a weight but is not among the `beliefs`.")
        weights = [self.weights.get(name, 1.0) for name in self.beliefs]
        vectors = torch.stack([self.over_worlds(one) for one in self.beliefs.values()])
        return vectors, torch.tensor(weights, dtype=torch.float64)

    def name_of(self, chances: Tensor) -> str:
        listed = self.table.as_worlds(self._options.values).reshape(-1, len(chances))
        same = ((listed - chances).abs() < 1e-12).all(1).nonzero()
        return list(self.beliefs)[same[0]] if len(same) else super().name_of(chances)


class SimplexBeliefs(WorldBeliefs):
    """Any way to share a few equal parts of belief among the possible worlds, all as likely."""

    kind = "simplex"

    parts: PositiveInt = Field(
        default=4,
        description="How many parts. With 1, the agent is sure of one world, rightly or not.",
    )
    doubt: float = Field(
        default=0.0, ge=0, le=1, description="The share of each belief that is spread evenly."
    )

    def listed(self) -> tuple[Tensor, Tensor]:
        worlds = max(len(self.table.worlds), 1)
        if (count := math.comb(worlds + self.parts - 1, self.parts)) > MOST_BELIEFS:
            raise SmtomError(
                f"{self.parts} parts among {worlds} possible worlds make {count:,} beliefs, and "
                f"there may be {MOST_BELIEFS:,}. Use fewer 'parts'."
            )
        shared = torch.tensor([*combinations_with_replacement(range(worlds), self.parts)])
        beliefs = torch.eye(worlds, dtype=torch.float64)[shared].mean(1)
        return (1 - self.doubt) * beliefs + self.doubt / worlds, torch.ones(count)


class TrueWorld(WorldBeliefs):
    """One of the possible worlds."""

    kind = "world"

    weights: dict[str, NonNegativeFloat] = Field(
        default={},
        description="How often each is true; 0 for one that is left out. If empty, all have 1.",
    )

    def listed(self) -> tuple[Tensor, Tensor]:
        weights = self.over_worlds(self.weights)
        return torch.eye(len(weights))[weights > 0], weights[weights > 0]


def true_things(places: Places, name: str) -> np.ndarray:
    """[thing] the truth in which a named possible world holds."""
    worlds = {} if places.table is None else places.table.worlds
    same = [own for own in worlds if own == str(name)]
    same = same or [own for own in worlds if spelled(own).casefold() == spelled(name).casefold()]
    if len(same) != 1:
        known = (
            f"Give one of {', '.join(map(repr, list(worlds)[:30]))}." if worlds else "It has none."
        )
        raise SmtomError(f"The truth {name!r:.40} is no possible world of the task. {known}")
    one_hot = torch.tensor([own == same[0] for own in worlds], dtype=torch.float64)
    return table_of(places).as_things(one_hot).numpy()
