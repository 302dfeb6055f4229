"""The planner of a world with no map."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.assumptions.planners import NO_FACTS, Planner
from smtom.bdi.facts import Facts
from smtom.errors import SmtomError


class Direct(Planner):
    """For a world with no map: a trip is its start and its goal, and any place can be reached."""

    kind = "direct"

    def reachable(self) -> np.ndarray:
        return self.allowed.numpy()

    @cached_property
    def allowed(self) -> Tensor:
        return torch.tensor(True).expand(len(self.places.streets), len(self.places))  # No memory.

    def sample(self, start: np.ndarray, goal: np.ndarray, facts: Facts = NO_FACTS) -> np.ndarray:
        return np.column_stack([start, self.places.nodes[goal]]).astype(np.int32)

    def log_prob(self, route: np.ndarray, goal: int, facts: Facts = NO_FACTS) -> Tensor:
        return as_tensor(0.0 if route[1:].tolist() == [self.places.nodes[goal]] else -np.inf)

    def prefix_log_likelihood(
        self, path: np.ndarray, seen: np.ndarray, moment: Moment, facts: Facts = NO_FACTS
    ) -> Tensor:
        fits = (seen[:, None] == 1) | (self.places.nodes == path[-1])
        chance = moment.log_probability(seen, np.full_like(seen, 2))
        return torch.from_numpy(np.where(fits, chance[:, None], -np.inf))

    def check(self) -> None:
        if self.places.has_map:
            raise SmtomError("The planner 'direct' is for a world with no map. Choose another.")
