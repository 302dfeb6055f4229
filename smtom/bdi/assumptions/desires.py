"""What agents want. A desire is a distribution over the places."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyro.distributions as dist
import torch
from pydantic import PrivateAttr
from torch import Tensor

from smtom.bdi.assumptions.base import SITUATION, Assumption, is_built_in
from smtom.bdi.characters import Character, concentrations
from smtom.errors import SmtomError


class Desires(Assumption):
    """The prior over desire: some traits, and the desire that follows from them."""

    kinds: ClassVar[dict[str, Any]] = {}
    readable = ("character", "traits", *SITUATION)
    _characters: Mapping[str, Character] = PrivateAttr()

    @abstractmethod
    def desire(self, *args: Any, **read: Any) -> Tensor:
        """[..., place] shares that sum to one, from what it reads."""

    def shares(self, facts: Mapping[str, Any]) -> Tensor:
        """[..., place] the `desire` of some facts. One that does not sum to one is refused."""
        desire = self.invoke("desire", facts)
        if not is_built_in(self.desire) and ((desire.sum(-1) - 1).abs() > 1e-4).any():
            raise SmtomError(
                f"{type(self).__name__}.desire must sum to one over the places, for each agent. "
                "Divide it by its sum(-1, keepdim=True)."
            )
        return desire

    @property
    def characters(self) -> Mapping[str, Character]:
        """Those of the world that this is part of."""
        return self._characters

    @property
    def unreported(self) -> tuple[str, ...]:
        """Those of its traits that logs and attributions leave out, as the desire says the same."""
        return ()

    def among(self, characters: Mapping[str, Character]) -> Self:
        """A copy that knows the characters too."""
        bound = self.replace().bind(self.places)
        bound._characters = characters
        return bound


class EqualDesires(Desires):
    """Every place is wanted alike. It is for a choice rule that has reasons of its own."""

    kind = "equal"

    def desire(self) -> Tensor:
        return torch.full((len(self.places),), 1 / len(self.places), dtype=torch.float64)


class DirichletDesires(Desires):
    """The paper's: a character's Dirichlet over categories, times one within each category."""

    kind = "dirichlet"

    @cached_property
    def _within(self) -> dict[str, np.ndarray]:
        """The members of each category that has several, by the name of its trait."""
        pairs = zip(self.places.categories, self.places.members, strict=True)
        return {f"place_preferences_{k}": members for k, members in pairs if len(members) > 1}

    @cached_property
    def _alpha(self) -> dict[str, Tensor]:
        theta, phi = concentrations(self.characters, self.places)
        within = {name: phi[:, members] for name, members in self._within.items()}
        return {"category_preferences": theta, **within}

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("category_preferences", *self._within)

    @property
    def unreported(self) -> tuple[str, ...]:
        return tuple(self._alpha)

    def traits(self, character: Tensor) -> dict[str, dist.TorchDistribution]:
        return {name: dist.Dirichlet(alpha[character]) for name, alpha in self._alpha.items()}

    def desire(self, **read: Tensor) -> Tensor:
        """π = θ · φ: how much each category is wanted, times how much each place is within it."""
        theta, places = read["category_preferences"], self.places
        parts = [
            theta[..., k, None] * read.get(f"place_preferences_{name}", 1.0)
            for k, name in enumerate(places.categories)
        ]
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        joined = torch.cat([part.expand(*shape, -1) for part in parts], -1)
        return joined[..., np.argsort(np.concatenate(places.members))]
