"""What agents believe is open. A belief is a vector over things: 1 for open, 0 for closed."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from smtom.bdi.assumptions.base import SITUATION, Assumption, parameter
from smtom.bdi.assumptions.options import Options
from smtom.errors import SmtomError


class Beliefs(Assumption):
    """How a belief begins, at the opening of a spell, and how it changes after each trip."""

    kinds: ClassVar[dict[str, Any]] = {}
    arguments = ("belief", "route")
    readable = ("character", "traits", "desire", "truth", *SITUATION)

    switch_rate: float = parameter(
        0.0, low=0.0, high=1.0, description="Chance that the belief is drawn afresh before a trip."
    )
    aware_rate: float = parameter(
        0.0, low=0.0, high=1.0, description="Chance that a spell's belief begins as the truth."
    )
    held_out: dict[str, list[str]] = Field(
        default={}, description="Sets of closed places that only the held-out splits use."
    )

    @abstractmethod
    def initial(self) -> dist.TorchDistribution:
        """P(belief [thing]). The posterior sums over `Options`, and samples any other kind."""

    def transition(self, belief: Tensor, route: Tensor, **read: Any) -> Tensor | Options:
        """What belief [..., thing] becomes after a route [..., step] of nodes, padded with -1.

        Args:
            route: [..., step] the nodes of the trip that has just ended.
        """
        return belief

    @property
    def learns(self) -> bool:
        """Whether a route can change a belief."""
        return type(self).transition is not Beliefs.transition

    def closable(self) -> np.ndarray:
        """[thing] whether any belief can have each closed. Observers give no P(closed) otherwise.

        Beliefs that read something or learn are taken to close anything, unless they override this.
        """
        anything = np.ones(len(self.places.things), bool)
        if self.keywords or self.learns:
            return anything
        initial = self.initial()
        if isinstance(initial, Options):
            return (initial.values[initial.probs > 0] < 1).any(0).numpy()
        try:
            return (initial.mean < 1).numpy()
        except NotImplementedError:
            return anything

    def switch_chance(self, trips: int) -> float:
        """The chance that the belief is drawn afresh before at least one of some trips."""
        return self.switch_rate if trips == 1 else 1 - (1 - self.switch_rate) ** trips

    def vectors(self, closed: Iterable[Iterable[str]]) -> Tensor:
        """[belief, thing] from the names of each belief's closed things."""
        sets = [[self.places.thing(name) for name in names] for names in closed]
        vectors = torch.ones(len(sets), len(self.places.things), dtype=torch.float64)
        for vector, things in zip(vectors, sets, strict=True):
            vector[things] = 0
        return vectors

    def named(self) -> dict[str, list[str]]:
        """The beliefs that have a name, each with its closed places."""
        return self.held_out

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if v or k != "aware_rate"}

    def check(self) -> None:
        self.vectors(self.named().values())


class Catalogue(Beliefs):
    """One of a few named sets of closed places."""

    kind = "catalogue"

    closed: dict[str, list[str]] = Field(
        default={"B0": []}, min_length=1, description="The closed places of each belief."
    )
    weights: dict[str, PositiveFloat] = Field(
        default={}, description="How common each belief is; 1 where left out."
    )

    @cached_property
    def _options(self) -> Options:
        weights = [self.weights.get(name, 1.0) for name in self.closed]
        return Options(
            self.vectors(self.closed.values()), torch.tensor(weights, dtype=torch.float64)
        )

    def initial(self, **read: Any) -> Options:
        return self._options

    def named(self) -> dict[str, list[str]]:
        return {**self.closed, **self.held_out}

    def check(self) -> None:
        super().check()
        if unlisted := self.weights.keys() - self.closed.keys():
            raise SmtomError(
                f"The belief {min(unlisted)!r} has a weight but is not listed under `closed`."
            )
        if both := self.held_out.keys() & self.closed.keys():
            raise SmtomError(
                f"{min(both)!r} is listed under both `closed` and `held_out`. Keep one."
            )
        first: dict[frozenset[str], str] = {}
        for name, closed in self.named().items():
            if (other := first.setdefault(frozenset(closed), name)) != name:
                raise SmtomError(f"The beliefs {other!r} and {name!r} are the same. Keep one.")


class IndependentClosures(Beliefs):
    """Each place is believed closed or open independently of the others."""

    kind = "independent"

    closed_rate: float = parameter(
        0.135, low=0.001, high=0.9, description="Chance that a place is believed closed."
    )

    def initial(self, **read: Any) -> dist.TorchDistribution:
        things = len(self.places.things)
        open_rate = (1 - self.closed_rate) * torch.ones(things, dtype=torch.float64)
        return dist.Bernoulli(open_rate).to_event(1)
