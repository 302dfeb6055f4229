"""The kinds of agent in a population."""

from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat
from torch import Tensor

from smtom.bdi.maps.places import Places

LEAST_CONCENTRATION = 0.01  # Below it, preferences underflow double precision.
Concentration = Annotated[float, Field(ge=LEAST_CONCENTRATION, le=1e6)]


class Character(BaseModel):
    """A kind of agent.

    Attributes:
        weight: how common this kind is. Shares of the population are in proportion to the weights.
        categories: how much it tends to like each category, by name, as a Dirichlet concentration;
            1 where left out.
        places: how much it tends to like each place within its category, in the same way.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    weight: PositiveFloat = 1.0
    categories: dict[str, Concentration] = {}
    places: dict[str, Concentration] = {}


def concentrations(characters: Mapping[str, Character], places: Places) -> tuple[Tensor, Tensor]:
    """Dirichlet concentrations [character, category], and [character, place] within categories."""
    theta = [[c.categories.get(k, 1.0) for k in places.categories] for c in characters.values()]
    phi = [[c.places.get(j, 1.0) for j in places.ids] for c in characters.values()]
    return torch.tensor(theta, dtype=torch.float64), torch.tensor(phi, dtype=torch.float64)
