"""Draws of every agent's mind, from which the marginal likelihood is estimated near a point."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.fit.coordinates import At
from smtom.btom.fit.draws import Part
from smtom.btom.fit.exact import IMPOSSIBLE, Batch
from smtom.btom.fit.marginal import own_draws, shared_draws
from smtom.btom.fit.program import program_draws
from smtom.btom.priors import Priors, visit_counts
from smtom.errors import ImpossibleTripError
from smtom.workers import Workers

_SHARED = 8  # Times the draws, for the set that all agents of one trip share.


class RoundDraws(NamedTuple):
    """One round's draws.

    Attributes:
        own: the parts of the agents who have draws of their own.
        others: those that are shared, or need no draws.
        impossible: the agents whose trips no mind makes. They are in no part.
    """

    own: list[Part]
    others: list[Part]
    impossible: list[Trips]

    @property
    def parts(self) -> list[Part]:
        """All of them."""
        return [*self.own, *self.others]


class Sampler(ABC):
    """Gives draws for the point that it is called with.

    Args:
        folds: [agent] the fold of each.
        given: the likelihood of what observers take as given, which needs no draws.

    Attributes:
        keeps_draws: whether draws are dear, and so serve for as many rounds as they can.
    """

    keeps_draws = False

    def __init__(
        self, log: Sequence[Trips], folds: Sequence[int], given: Sequence[Batch], workers: Workers
    ) -> None:
        self.log, self._folds, self._given, self.workers = list(log), folds, given, workers

    @abstractmethod
    def _draw(self, at: At, draws: int, key: str) -> RoundDraws: ...

    def __call__(self, at: At, draws: int, key: str, *, skip: bool) -> RoundDraws:
        """Without `skip`, an impossible agent is an error."""
        found = self._draw(at, draws, key)
        if found.impossible and (not skip or len(found.impossible) == len(self.log)):
            mend = "Allow a belief under which all of a spell's goals are open"
            if at.world().decides_on_the_way or at.world().traits:
                mend = "Allow more beliefs, or begin from other values of the parameters"
            raise ImpossibleTripError(
                f"{found.impossible[0].where(0)}: no mind in this world makes this agent's trips. "
                + (f"{mend}." if skip else f"{mend}, or pass --skip-invalid.")
            )
        for batch in self._given:
            term = partial(_given, batch)
            found.others.append(Part([term], _NoDraws(), term(at)))
        return found


def shares_draws(world: World, trips: Trips) -> bool:
    """Whether an agent's likelihood depends on nothing but one start and one goal."""
    plain = not (world.truth or world.choice.keywords or world.places.barriers)
    return plain and len(trips) == 1 and trips.goals[0] >= 0


class TiltedSampler(Sampler):
    """Draws as in `marginal`. It remembers each agent's pseudo-counts between calls."""

    _counts: Sequence[Tensor] = ()

    def _draw(self, at: At, draws: int, key: str) -> RoundDraws:
        world = at.world()
        single = np.array([shares_draws(world, trips) for trips in self.log])
        folds, log = list(compress(self._folds, ~single)), list(compress(self.log, ~single))
        counts = self._counts or [visit_counts(world, trips.goals) for trips in log]
        tasks = zip(folds, log, counts, strict=True)
        own = list(self.workers.map(partial(own_draws, at, draws, key), tasks))
        self._counts = [better for _, better in own]
        found = _sorted(log, [part for part, _ in own])
        if single.any():
            folds, log = list(compress(self._folds, single)), list(compress(self.log, single))
            shared, possible = shared_draws(at, _SHARED * draws, key, folds, log)
            found.others.extend(shared)
            found.impossible.extend(compress(log, ~possible))
        return found


class ProgramSampler(Sampler):
    """Draws as in `program`."""

    keeps_draws = True
    _parts: Sequence[Part | None] = ()

    def _draw(self, at: At, draws: int, key: str) -> RoundDraws:
        tasks = zip(self._folds, self.log, self._parts or [None] * len(self.log), strict=True)
        self._parts = list(self.workers.map(partial(program_draws, at, draws, key), tasks))
        return _sorted(self.log, self._parts)


def _sorted(log: Sequence[Trips], parts: Sequence[Part | None]) -> RoundDraws:
    impossible = [trips for trips, part in zip(log, parts, strict=True) if part is None]
    return RoundDraws([part for part in parts if part is not None], [], impossible)


def _given(batch: Batch, at: At) -> Tensor:
    return batch.log_likelihood(at.world(characters=False))[:, None]


class _NoDraws:
    """The `Estimator` of log-likelihoods [agent, 1] that are known."""

    def log_likelihood(self, stack: Tensor, mix: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
        rows = torch.tensordot(mix, stack, 1)
        return rows.nan_to_num(neginf=IMPOSSIBLE).sum(), torch.ones_like(rows)

    def part(self, kept: slice) -> "_NoDraws":
        return self

    @classmethod
    def joined(cls, each: Sequence["_NoDraws"]) -> "_NoDraws":
        return cls()
