"""Fitting where the likelihood can be computed: no mind bears on it, or all are summed over."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.fit import climbing
from smtom.btom.fit.coordinates import At, Coordinates, Estimate
from smtom.btom.fit.derivatives import Neighbourhood, derivative
from smtom.errors import ImpossibleTripError, UnsupportedError, warn

IMPOSSIBLE = -1e5  # Stands for the log of zero, where worlds are ranked by a sum over agents.
_STRIDES = (16, 4)  # A large log is first climbed on one in so many of its batches.
_MOST_CLIMBS = 5  # On the whole log.
_SETTLED = 0.05  # Nats that a Newton step would still gain.


class Batch(NamedTuple):
    """Some rows of a log-likelihood. A row is a trip, or all of an agent's trips.

    Attributes:
        log_likelihood: gives [row] in a world.
        owners: [row] the agent of each.
        possible: [row] those that count; all if None.
    """

    log_likelihood: Callable[[World], Tensor]
    owners: Sequence[Trips]
    possible: Tensor | None = None

    def rows(self, at: At) -> Tensor:
        """[row] at a point, with zero for those that do not count."""
        rows = self.log_likelihood(at.world())
        return rows if self.possible is None else rows.where(self.possible, 0.0)

    def slope(self, at: At) -> tuple[float, Tensor]:
        """Their sum, and its gradient."""
        total = self.rows(at).sum()
        return float(total.detach()), derivative(total, [at.point])[0]


class Exact:
    """A likelihood in batches of agents.

    Args:
        subject: what its rows are about, for messages, as in "routes".
    """

    def __init__(self, batches: Sequence[Batch], subject: str, *, skip_invalid: bool) -> None:
        self._batches, self._subject, self._skip = list(batches), subject, skip_invalid

    def first_guess(self, space: Coordinates) -> Tensor:
        """A point to climb from."""
        return space.zero()

    def compare(self, points: Sequence[At], key: str) -> Tensor:
        """[point] the log-likelihood at each."""
        rows = (torch.cat([batch.rows(at) for batch in self._batches]) for at in points)
        return torch.stack([own.nan_to_num(neginf=IMPOSSIBLE).sum() for own in rows])

    def estimate(self, space: Coordinates, start: Tensor, *, rough: bool = False) -> Estimate:
        """The posterior mode. If `rough`, it has no covariance, and may leave agents out unsaid."""
        batches = self._possible(At(space, start), quietly=rough)
        if not (batches and len(space)):
            return Estimate(space, start, torch.eye(len(space), dtype=torch.float64))
        slopes = [batch.slope for batch in batches]
        differentiable = climbing.is_differentiable(space, start, [b.rows for b in batches])
        curved = space.declared_size <= climbing.MOST_CURVED and not space.in_modules.all()
        if space.in_modules.any():
            start = self._without_modules(space, start)
            point = climbing.by_adam(space, slopes, start, "modules")
        elif not curved:
            point = _climb(space, batches, start, None)
        elif differentiable and (found := _by_gradient(space, batches, start)):
            return found
        else:
            differentiable = False
            point = climbing.by_search(lambda to: _total(batches, At(space, to)), start)
        if rough or not curved:
            return Estimate(space, point)
        return Estimate(space, point, _Curvature(space, batches, point, differentiable).covariance)

    def _without_modules(self, space: Coordinates, start: Tensor) -> Tensor:
        """A start at which the declared numbers are fitted, as the modules are."""
        numbers = Coordinates(space.origin, [one for one in space.declared if not one.in_module])
        chosen = space.among(lambda one: not one.in_module)
        return start.masked_scatter(chosen, self.estimate(numbers, start[chosen], rough=True).point)

    def _possible(self, at: At, *, quietly: bool) -> list[Batch]:
        """The batches without the rows that the world rules out, if those may be left out."""
        found, left_out = [], 0
        for batch in self._batches:
            if (rows := batch.rows(at)).isnan().any():
                trips = batch.owners[int(rows.isnan().int().argmax())]
                raise UnsupportedError(
                    f"{trips.where(0)}: the likelihood of this agent's {self._subject} is not a "
                    "number. `smtom check` tests the assumptions."
                )
            possible = rows > -torch.inf
            if not (possible.all() or self._skip or quietly):
                raise ImpossibleTripError(
                    f"{batch.owners[int(possible.int().argmin())].where(0)}: this world cannot "
                    f"produce this agent's {self._subject}. Change that assumption, or pass "
                    "--skip-invalid."
                )
            left_out += int((~possible).sum())
            found.append(batch._replace(possible=possible))
        if left_out and not quietly:
            message = f"Left out {left_out:,} cases of {self._subject} that this world rules out."
            warn(message)
        return found


class _Curvature:
    """The log-likelihood's Hessian at a point, and each agent's gradient."""

    def __init__(
        self, space: Coordinates, batches: Sequence[Batch], point: Tensor, differentiable: bool
    ) -> None:
        axes = torch.eye(len(space), dtype=torch.float64)
        near = Neighbourhood(space, point, axes, differentiable=differentiable)
        found = [near.expand(batch.rows) for batch in batches]
        ids = [id(trips) for batch in batches for trips in batch.owners]
        agent = torch.from_numpy(np.unique(ids, return_inverse=True)[1])
        slopes = torch.cat([one.slopes for one in found], 1).T
        self.scores = slopes.new_zeros(int(agent.max()) + 1, len(space)).index_add(0, agent, slopes)
        self._information, self._axes = torch.linalg.eigh(-sum(one.curvature for one in found))

    def whitening(self, scale: float = 1.0) -> Tensor:
        """[coordinate, coordinate] steps of a standard error, in a log so many times as large."""
        return self._axes / (1 + scale * self._information.abs()).sqrt()

    @property
    def covariance(self) -> Tensor:
        """Laplace's, widened where agents disagree more than the model predicts (White, 1982)."""
        plain = (self._axes / (1 + self._information.clamp(min=0))) @ self._axes.T
        sandwich = ((self.scores - self.scores.mean(0)) @ plain).square().sum(0)
        wider = (sandwich / plain.diagonal()).clamp(min=1).sqrt()
        return wider[:, None] * plain * wider


def _by_gradient(space: Coordinates, batches: Sequence[Batch], point: Tensor) -> Estimate | None:
    """The mode by L-BFGS, in units of standard errors; None if the climb does not settle."""
    strides = [stride for stride in _STRIDES if len(batches) >= stride]
    few = batches[:: max(strides, default=1)]
    rough = _Curvature(space, few, point, True)
    for stride in [*strides, 1]:
        some = batches[::stride]
        whitening = rough.whitening(len(some) / len(few))
        point = _climb(space, some, point, whitening, rough=stride > 1)
    for _ in range(_MOST_CLIMBS):
        curvature = _Curvature(space, batches, point, True)
        whitening = curvature.whitening()
        if ((curvature.scores.sum(0) - point) @ whitening).square().sum() / 2 < _SETTLED:
            return Estimate(space, point, curvature.covariance)
        better = _climb(space, batches, point, whitening)
        gain = _total(batches, At(space, better)) - _total(batches, At(space, point))
        if not better.equal(point) and gain - (better @ better - point @ point) / 2 < _SETTLED:
            return Estimate(space, better, curvature.covariance)  # It has met a kink.
        point = better
    return None


def _climb(
    space: Coordinates,
    batches: Sequence[Batch],
    start: Tensor,
    whitening: Tensor | None,
    *,
    rough: bool = False,
) -> Tensor:
    log_posterior = partial(climbing.log_posterior, space, [batch.slope for batch in batches])
    if whitening is None:
        return climbing.maximise(log_posterior, start, steps=1000)

    def objective(moved: Tensor) -> tuple[float, Tensor]:
        value, gradient = log_posterior(start + whitening @ moved)
        return value, gradient @ whitening

    tolerance = 0.3 if rough else 0.02
    return start + whitening @ climbing.maximise(objective, space.zero(), tolerance=tolerance)


def _total(batches: Sequence[Batch], at: At) -> float:
    return float(sum(batch.rows(at).sum() for batch in batches))
