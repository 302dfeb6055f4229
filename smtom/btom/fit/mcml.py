"""Fitting what a log shows only through minds that must be sampled.

Each round draws minds near every agent's posterior, and climbs the marginal likelihood as far
as those draws can be trusted. The last round has more draws, and also gives the intervals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.autograd import functional
from tqdm import tqdm

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.logs import Trips
from smtom.btom.fit import climbing
from smtom.btom.fit.coordinates import At, Coordinates, Estimate
from smtom.btom.fit.derivatives import derivative
from smtom.btom.fit.draws import Surface
from smtom.btom.fit.samplers import RoundDraws, Sampler
from smtom.btom.priors import Priors, visit_counts
from smtom.errors import UnsupportedError, warn
from smtom.randomness import stream

LAST_ROUND = 4  # Times the draws of the others.
_MOST_ROUNDS = 30
_MOST_TRIES = 5  # Of the last round.
_ADAM_ABOVE = 40  # Declared numbers, beyond which a round's Hessian costs more than it saves.
_ADAM_RATES = (1.0, 0.5, 0.2)  # One for each round.
_REACH = 0.3  # How far a declared parameter may go in one round, in prior standard deviations.
_FAR = 5.0  # The same for the characters, whose steps are limited by `_CAUTION` instead.
_CAUTION = 3.0  # The price of the variance that reweighting adds.
_SMALL_GAIN = 0.2  # Nats.
_PARTS = 8  # Of the last round's draws, whose disagreement is the Monte Carlo error.
_RESTARTS = 8  # Where characters begin alike.
_FEW_DRAWS = 10  # Effective ones. At most a tenth of the agents may have fewer.


@dataclass
class Rounds:
    """A likelihood that is estimated from draws.

    Attributes:
        draws: of each agent's mind, in a round.
        most_draws: as many as fit in memory.
    """

    sampler: Sampler
    draws: int
    most_draws: int
    seed: int
    skip_invalid: bool
    progress: bool

    def first_guess(self, space: Coordinates) -> Tensor:
        """A point to climb from, to which the sampler has adapted."""
        point = _guess(space, self.sampler.log, self.seed)
        if not self.sampler.keeps_draws:
            self._draw(At(space, point), "pilot", skip=True)
        return point

    def compare(self, points: Sequence[At], key: str) -> Tensor:
        """[point] the log-likelihood at each, up to a constant, from draws at the first."""
        parts = self._draw(points[0], key, skip=True).parts
        rows = [[p.log_likelihood(p.densities(at), at.priors) for p in parts] for at in points]
        return torch.tensor(rows, dtype=torch.float64).sum(1)

    def estimate(self, space: Coordinates, start: Tensor, *, rough: bool = False) -> Estimate:
        """The posterior mode. If `rough`, it has no covariance, and may leave agents out unsaid."""
        draw = partial(self._draw, skip=rough or self.skip_invalid)
        key, at = "rough" if rough else "round", At(space, start)
        draws = draw(at, key)
        terms = [part.terms[0] for part in (*draws.others, *draws.own)]
        differentiable = climbing.is_differentiable(space, start, terms)
        surface_of = partial(
            Surface.of, workers=self.sampler.workers, differentiable=differentiable
        )
        if space.in_modules.any() or space.declared_size > _ADAM_ABOVE:
            for number, rate in enumerate(self._shown(_ADAM_RATES)):
                slopes = [part.slope for part in draws.parts]
                own = f"{key} adam {number}"
                at = At(space, climbing.by_adam(space, slopes, at.point, own, rate=rate))
                if _is_thin(draws := draw(at, own), at):
                    draws = draw(at, own, times=LAST_ROUND)
        if not len(space) or space.in_modules.all() or space.declared_size > climbing.MOST_CURVED:
            return self._checked(Estimate(space, at.point), draws, rough)
        if space.in_modules.any():  # A Newton step is no use among a module's many modes.
            covariances = _uncertainty(surface_of(draws.parts, at))
            return self._checked(Estimate(space, at.point, *covariances), draws, rough)

        steps = _Steps(space)
        for number in self._shown(range(_MOST_ROUNDS)):
            surface = surface_of(draws.parts, at)
            at = At(space, steps.take(surface))
            if steps.are_small:
                break
            draws = draw(at, f"{key} {number}")
        if rough:
            return Estimate(space, at.point)
        for number in range(_MOST_TRIES):
            if number or not (self.sampler.keeps_draws and steps.are_small):
                draws = draw(at, f"last {number}", times=LAST_ROUND << max(number - 1, 0))
                surface = surface_of(draws.parts, at)
                at = At(space, steps.take(surface))
            covariance, noise = _uncertainty(surface)
            if steps.have_settled(covariance) and not _is_thin(draws, At(space, surface.centre)):
                return self._checked(Estimate(space, at.point, covariance, noise), draws, rough)
        raise UnsupportedError(
            f"The fit does not settle with {draws.parts[0].values.shape[-1]:,} draws of each "
            "agent's mind. Raise --draws, keep some parameters as they are with --fix, or try "
            "another --engine."
        )

    def _draw(self, at: At, key: str, *, skip: bool, times: int = 1) -> RoundDraws:
        times = max(times, LAST_ROUND) if self.sampler.keeps_draws else times
        draws = min(times * self.draws, self.most_draws)
        return self.sampler(at, draws, f"{self.seed} {key}", skip=skip)

    def _shown(self, rounds: Sequence[float]) -> tqdm:
        return tqdm(iter(rounds), "fit", leave=False, disable=not self.progress, delay=2)

    def _checked(self, estimate: Estimate, draws: RoundDraws, rough: bool) -> Estimate:
        if draws.impossible and not rough:
            warn(f"Left out {len(draws.impossible):,} agents whose trips no mind would make.")
        return estimate


class _Steps:
    """The steps of one climb, each within a reach that shrinks where the climb turns back."""

    def __init__(self, space: Coordinates) -> None:
        self._declared = torch.arange(len(space)) < space.declared_size
        self._reach = torch.where(self._declared, _REACH, _FAR).double()
        self._last, self._gains = space.zero(), [np.inf]

    def take(self, surface: Surface) -> Tensor:
        """The best point that the draws support."""
        start, cautious = surface.centre, surface.cautious(_CAUTION)
        best = _mode(cautious, start, self._reach)
        by_prior = (start @ start - best @ best) / 2
        self._gains.append((cautious(best) - cautious(start) + by_prior).item())
        step = best - start
        self._at_reach = bool((step[self._declared].abs() > 0.999 * _REACH).any())
        turned = self._declared & (step * self._last < 0)
        self._reach = torch.where(turned, (self._reach / 2).clamp(min=_REACH / 4), self._reach)
        self._last = step
        return best

    @property
    def are_small(self) -> bool:
        """Whether the gains are tiny; or small and no longer falling, and so Monte Carlo noise."""
        *earlier, gain = self._gains
        small = gain < _SMALL_GAIN or min(earlier) / 2 < gain < len(self._last) / 2
        return small and not self._at_reach

    def have_settled(self, covariance: Tensor) -> bool:
        """Whether the last step was within the estimate's own uncertainty."""
        distance = self._last @ torch.linalg.solve(covariance, self._last)
        return bool(distance < 2 + len(self._last)) and not self._at_reach


def _mode(
    log_likelihood: Callable[[Tensor], Tensor], start: Tensor, reach: Tensor | float
) -> Tensor:
    """The posterior mode under a cheap likelihood, within reach of a start."""

    def objective(point: Tensor) -> tuple[float, Tensor]:
        value = log_likelihood(point.requires_grad_()) - point @ point / 2
        return float(value.detach()), derivative(value, [point])[0]

    return climbing.maximise(objective, start, reach=reach)


def _guess(space: Coordinates, log: Sequence[Trips], seed: int) -> Tensor:
    """The mode if goals were drawn straight from the desire, which has a closed form."""
    if len(space) == space.declared_size or type(space.origin.desires) is not DirichletDesires:
        return space.zero()
    visits = torch.stack([visit_counts(space.origin, trips.goals) for trips in log])
    counts, agents = visits.unique(dim=0, return_counts=True)

    def log_likelihood(point: Tensor) -> Tensor:
        return space.priors(point).log_moment(counts) @ agents.double()

    alpha = Priors.of(space.origin).alpha
    starts = np.zeros((1, len(space)))
    if len(alpha.unique(dim=0)) < len(alpha):
        starts = stream(seed, "restarts").normal(0, 0.3, (_RESTARTS, len(space)))
        starts[:, : space.declared_size] = 0
    found = [_mode(log_likelihood, torch.from_numpy(start), _FAR) for start in starts]
    return max(found, key=lambda point: float(log_likelihood(point) - point @ point / 2))


def _uncertainty(surface: Surface) -> tuple[Tensor, Tensor]:
    """The mode's covariance, and that of its Monte Carlo error.

    The first is Laplace's approximation, (I − H)⁻¹, where H is the log-likelihood's Hessian and I
    the precision of the prior.
    """
    point = surface.centre
    parts = [surface.part(number, _PARTS).log_likelihood for number in range(_PARTS)]
    information, axes = torch.linalg.eigh(-functional.hessian(surface.log_likelihood, point))
    by_part = torch.stack(
        [(functional.hessian(part, point) @ axes * axes).sum(0) for part in parts]
    )
    standard_error = by_part.std(0) / np.sqrt(_PARTS)
    # Curvature that may be noise must not pass for information.
    certain = torch.where(information > 3 * standard_error, information, 0.0)
    covariance = (axes / (1 + certain)) @ axes.T
    damped_inverse = (axes / (1 + torch.maximum(information.abs(), standard_error))) @ axes.T
    # Each part's gradient would move the mode by a Newton step. The steps' spread is the noise.
    steps = torch.stack([functional.jacobian(part, point) for part in parts]) @ damped_inverse
    return covariance, torch.atleast_2d(steps.T.cov()) / _PARTS


def _is_thin(draws: RoundDraws, at: At) -> bool:
    """Whether so many agents have so few draws that count, that the estimates would be biased."""
    thin = sum(part.effective(at.priors) < _FEW_DRAWS for part in draws.own)
    return thin > 0.1 * len(draws.own)
