"""Draws of every agent's mind, from which the marginal likelihood is estimated near a world."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines import choose_engine
from smtom.btom.fit.marginal import OwnDraws, own_draws, shared_draws
from smtom.btom.fit.paths import covariate_log_prob
from smtom.btom.fit.program import ProgramDraws, program_draws
from smtom.btom.priors import Priors, visit_counts
from smtom.errors import ImpossibleTripError
from smtom.workers import Workers

_SHARED = 8  # Times the draws, for the set that all agents of one trip share.


class Sample(Protocol):
    """A part of the log-likelihood, estimated for each variant of a world."""

    def log_likelihood(self, priors: Priors) -> tuple[Tensor, Tensor]:
        """[variant] under other characters; and the variance that reweighting has added."""

    def effective(self) -> Tensor:
        """[agent] how many draws count; NaN for an agent who is impossible."""

    def part(self, kept: slice) -> Self:
        """Some of the draws."""


class Sampler(ABC):
    """Gives fresh draws at each call.

    Attributes:
        log: the agents, in the order of the samples.
    """

    def __init__(self, log: Sequence[Trips], workers: Workers) -> None:
        self.log, self._workers = list(log), workers

    @abstractmethod
    def _draw(self, variants: list[World], draws: int, key: str) -> list[Sample]: ...

    def warm_up(self, world: World, draws: int, key: str) -> None:  # noqa: B027
        """Adapt to a world, before the first draws that count."""

    def __call__(self, variants: list[World], draws: int, key: str, *, skip: bool) -> list[Sample]:
        """Draws under the first variant. Without `skip`, an impossible agent is an error."""
        samples = self._draw(variants, draws, key)
        impossible = torch.cat([sample.effective() for sample in samples]).isnan()
        if impossible.all() or (impossible.any() and not skip):
            trips = self.log[int(impossible.int().argmax())]
            mend = "Allow a belief under which all of a spell's goals are open"
            if variants[0].decides_on_the_way or variants[0].traits:
                mend = "Allow more beliefs, or begin from other values of the parameters"
            raise ImpossibleTripError(
                f"{trips.where(0)}: no mind in this world makes this agent's trips. {mend}"
                + ("." if impossible.all() else ", or pass --skip-invalid.")
            )
        if variants[0].covariates:
            given = [sum(covariate_log_prob(world, t) for t in self.log) for world in variants]
            samples.append(_Known(torch.tensor(given, dtype=torch.float64)))
        return samples


def sampler_for(world: World, log: Sequence[Trips], engine: str, workers: Workers) -> Sampler:
    """The sampler of the engine that answers for a world."""
    if choose_engine(world, engine) == "fast":
        return _TiltedSampler(world, log, workers)
    return _ProgramSampler(log, workers)


def shares_draws(world: World, trips: Trips) -> bool:
    """Whether an agent's likelihood depends on nothing but one start and one goal."""
    plain = not (world.truth or world.choice.keywords or world.places.barriers)
    return plain and len(trips) == 1 and trips.goals[0] >= 0


class _TiltedSampler(Sampler):
    """Draws as in `marginal`. It remembers each agent's pseudo-counts between calls."""

    def __init__(self, world: World, log: Sequence[Trips], workers: Workers) -> None:
        self._single = [trips for trips in log if shares_draws(world, trips)]
        own = [trips for trips in log if not shares_draws(world, trips)]
        self._own = [(trips, visit_counts(world, trips.goals)) for trips in own]
        super().__init__([*own, *self._single], workers)

    def warm_up(self, world: World, draws: int, key: str) -> None:
        self._draw([world], draws, key)

    def _draw(self, variants: list[World], draws: int, key: str) -> list[Sample]:
        samples: list[Sample] = []
        if self._own:
            found = list(self._workers.map(partial(own_draws, variants, draws, key), self._own))
            self._own = [(t, better) for (t, _), (_, better) in zip(self._own, found, strict=True)]
            samples.append(OwnDraws(*map(torch.cat, zip(*(own for own, _ in found), strict=True))))
        if self._single:
            samples.append(shared_draws(variants, _SHARED * draws, key, self._single))
        return samples


class _ProgramSampler(Sampler):
    """Draws as in `program`."""

    def _draw(self, variants: list[World], draws: int, key: str) -> list[Sample]:
        found = self._workers.map(partial(program_draws, variants, draws, key), zip(self.log))
        return [ProgramDraws.joined(list(found))]


class _Known(NamedTuple):
    """A part that needs no draws."""

    by_variant: Tensor

    def log_likelihood(self, priors: Priors) -> tuple[Tensor, Tensor]:
        return self.by_variant, self.by_variant.new_zeros(())

    def effective(self) -> Tensor:
        return self.by_variant[:0]

    def part(self, kept: slice) -> Self:
        return self
