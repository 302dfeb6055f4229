"""Where trips start. A start that reads the mind is evidence; any other is taken as given."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from smtom.bdi.assumptions.base import MIND, SITUATION, Assumption
from smtom.bdi.assumptions.counting import shared_counts
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logs import Trips
from smtom.errors import SmtomError


class Start(Assumption):
    """Where an agent lives, and where each of its trips begins."""

    kinds: ClassVar[dict[str, Any]] = {}
    readable = (*MIND, *SITUATION)

    def home(self) -> Options:
        """P(the node of an agent's home): any place, unless a subclass says otherwise.

        Without a map it is `nowhere`, since a log does not say where its first visits began.
        """
        if not self.places.has_map:
            return Options(torch.tensor([self.places.nowhere]))
        return Options(torch.from_numpy(self.places.nodes))

    @abstractmethod
    def start(self, home: Tensor, previous: Tensor | None) -> Tensor | Options:
        """The node [agent] where a trip begins, or a distribution over nodes.

        `previous` [agent] is the node where the last trip ended; None at the opening of a spell.

        Args:
            home: [agent] the node of each agent's home.
            previous: [agent] the node at which each agent's last trip ended, or None.
        """


class HomeStart(Start):
    """A spell begins at home, and each later trip where the last one ended."""

    kind = "home"

    category: str | None = Field(
        default=None, description="The category of homes; any place if left out."
    )

    def home(self) -> Options:
        if self.category is None:
            return super().home()
        homes = self.places.members[self.places.category_index(self.category)]
        return Options(torch.from_numpy(self.places.nodes[homes]))

    def start(self, home: Tensor, previous: Tensor | None) -> Tensor:
        return home if previous is None else previous

    def check(self) -> None:
        self.home()


class NodeStart(Start):
    """Every trip begins on a node drawn afresh."""

    kind = "nodes"
    counts_name = "weights"

    weights: dict[str, PositiveFloat] = Field(
        default={},
        description="How often trips start on each node; if empty, any that reaches a place.",
    )

    @cached_property
    def _usable(self) -> np.ndarray:
        """The nodes that reach a place."""
        distance = self.places.distance
        return np.flatnonzero((np.isfinite(distance) & (distance > 0)).any(1))

    @cached_property
    def _options(self) -> Options:
        if not self.weights:
            return Options(torch.from_numpy(self._usable))
        nodes = torch.tensor([self.places.streets.index[name] for name in self.weights])
        return Options(nodes, torch.tensor([*self.weights.values()], dtype=torch.float64))

    def start(self, home: Tensor, previous: Tensor | None) -> Options:
        return self._options

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with each node weighted by the trips that start on it.

        Starts that too few agents share may be homes. Their weight is spread over all nodes.
        """
        streets = self.places.streets
        agent = np.repeat(np.arange(len(log)), [len(trips) for trips in log])
        start = np.concatenate([trips.starts for trips in log])
        nodes, counts = shared_counts(start[:, None], agent)
        _, repeats = np.unique([agent, start], axis=1, return_counts=True)
        rest = max(round(np.sqrt(repeats).sum() - counts.sum()), 1)
        weights = np.bincount(nodes[:, 0], counts, len(streets)) + rest / len(self._usable)
        return self.replace(
            weights={streets.ids[node]: float(f"{weights[node]:.5g}") for node in self._usable}
        )

    def check(self) -> None:
        for name in self.weights:
            if name not in self.places.streets.index:
                raise SmtomError(f"The start node {name} is not on the map. Remove its weight.")


class TaskStart(Start):
    """Every trip begins where the world's task says."""

    kind = "task"

    def start(self, home: Tensor, previous: Tensor | None) -> Options:
        table = self.places.table
        assert table is not None
        return Options(torch.from_numpy(table.starts), torch.from_numpy(table.start_chances))

    def home(self) -> Options:
        return Options(torch.from_numpy(self.places.nodes[:1]))

    def check(self) -> None:
        if self.places.table is None:
            raise SmtomError("This world has no task to say where trips start.")
