"""Fitting what a log shows only through minds: characters, and the parameters that bear on them.

Each round draws minds near every agent's posterior, and climbs the marginal likelihood as far
as those draws can be trusted. The last round has more draws, and also gives the intervals.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.autograd import functional
from tqdm import tqdm

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.fit.parameters import Coordinates
from smtom.btom.fit.samplers import Sample, Sampler
from smtom.btom.priors import Priors, visit_counts
from smtom.errors import SmtomWarning
from smtom.randomness import stream

LAST_ROUND = 4  # Times the draws of the others.
_MOST_ROUNDS = 20
_REACH = 0.3  # How far a declared parameter may go in one round, in prior standard deviations.
_FAR = 5.0  # The same for the characters, whose steps are limited by `_CAUTION` instead.
_CAUTION = 3.0  # The price of the variance that reweighting adds.
_PARTS = 8  # Of the last round's draws, whose disagreement is the Monte Carlo error.
_RESTARTS = 8  # Where characters begin alike.
_BLURRED = -10.0  # Information, which at a true mode is not below −1 in any direction.
_FEW_DRAWS = 10  # Effective ones.


@dataclass
class Rounds:
    """The rounds of one fit.

    Attributes:
        draws: of each agent's mind, in a round.
    """

    sampler: Sampler
    draws: int
    seed: int
    skip_invalid: bool
    progress: bool
    _reach: Tensor = field(init=False)

    def draw(self, variants: list[World], key: str, *, times: int = 1) -> list[Sample]:
        """One round's draws."""
        key = f"{self.seed} {key}"
        return self.sampler(variants, times * self.draws, key, skip=self.skip_invalid)

    def first_guess(self, space: Coordinates) -> Tensor:
        """A point to climb from, to which the sampler has adapted."""
        point = _guess(space, self.sampler.log, self.seed)
        self.sampler.warm_up(space.world(point), self.draws, f"{self.seed} pilot")
        return point

    def climb(self, space: Coordinates, point: Tensor, key: str = "") -> Tensor:
        """A point near the posterior mode."""
        declared = torch.arange(len(space)) < len(space.declared)
        reach = torch.where(declared, _REACH, _FAR).double()
        gains, last = [np.inf], torch.zeros_like(point)
        numbers = iter(range(_MOST_ROUNDS))
        for number in tqdm(numbers, "fit", leave=False, disable=not self.progress, delay=2):
            samples = self.draw(space.variants(point), f"{key}{number}")
            step, gain = _climb(space, samples, point, reach)
            turned = declared & (step * last < 0)
            reach = torch.where(turned, (reach / 2).clamp(min=_REACH / 4), reach)
            point, last = point + step, step
            # Gains that are small and have stopped falling are Monte Carlo noise.
            small = gain < 0.1 or min(gains) / 2 < gain < len(space) / 2
            if small and not _at_reach(space, step):
                break
            gains.append(gain)
        self._reach = reach
        return point

    def conclude(self, space: Coordinates, point: Tensor) -> tuple[World, pd.DataFrame]:
        """After a climb, the world at the mode and the table of estimates, from more draws."""
        samples = self.draw(space.variants(point), "last", times=LAST_ROUND)
        step, _ = _climb(space, samples, point, self._reach)
        covariance, noise = _uncertainty(space, samples, point)
        table = space.table(point + step, covariance, noise)
        settled = step @ torch.linalg.solve(covariance, step) < 2 + len(step)
        _warn(samples, settled=bool(settled) and not _at_reach(space, step))
        return space.world(point + step), table


def _guess(space: Coordinates, log: Sequence[Trips], seed: int) -> Tensor:
    """The mode if goals were drawn straight from the desire, which has a closed form."""
    if len(space) == len(space.declared) or type(space.origin.desires) is not DirichletDesires:
        return torch.zeros(len(space), dtype=torch.float64)
    visits = torch.stack([visit_counts(space.origin, trips.goals) for trips in log])
    counts, agents = visits.unique(dim=0, return_counts=True)

    def log_posterior(point: Tensor) -> Tensor:
        return space.priors(point).log_moment(counts) @ agents.double() - point @ point / 2

    alpha = Priors.of(space.origin).alpha
    starts = np.zeros((1, len(space)))
    if len(alpha.unique(dim=0)) < len(alpha):
        starts = stream(seed, "restarts").normal(0, 0.3, (_RESTARTS, len(space)))
    found = [_maximise(log_posterior, torch.from_numpy(start), _FAR) for start in starts]
    return max(found, key=lambda point: float(log_posterior(point)))


def _log_likelihood(
    space: Coordinates, samples: list[Sample], drawn_at: Tensor, point: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The estimate, linear in the declared parameters; its Hessian in them; the added variance."""
    priors, moved = space.priors(point), (point - drawn_at)[: len(space.declared)]
    found = zip(*(sample.log_likelihood(priors) for sample in samples), strict=True)
    values, variance = (torch.stack(part).sum(0) for part in found)
    gradient, hessian = space.derivatives(values)
    return values[0] + gradient @ moved, hessian, variance


def _surface(
    space: Coordinates, samples: list[Sample], drawn_at: Tensor, caution: float = 0.0
) -> Callable[[Tensor], Tensor]:
    """The log-likelihood near the draws' point, to second order in the declared parameters."""
    hessian = _log_likelihood(space, samples, drawn_at, drawn_at)[1]

    def surface(point: Tensor) -> Tensor:
        linear, _, variance = _log_likelihood(space, samples, drawn_at, point)
        moved = (point - drawn_at)[: len(hessian)]
        return linear + moved @ hessian @ moved / 2 - caution * variance

    return surface


def _climb(
    space: Coordinates, samples: list[Sample], start: Tensor, reach: Tensor
) -> tuple[Tensor, float]:
    """The best step that the draws support, and its gain in log posterior."""
    surface = _surface(space, samples, start, _CAUTION)

    def objective(point: Tensor) -> Tensor:
        return surface(point) - point @ point / 2

    best = _maximise(objective, start, reach)
    return best - start, float(objective(best) - objective(start))


def _uncertainty(space: Coordinates, samples: list[Sample], point: Tensor) -> tuple[Tensor, Tensor]:
    """The mode's covariance, and that of its Monte Carlo error.

    The first is Laplace's approximation, (I − H)⁻¹, where H is the log-likelihood's Hessian and I
    the precision of the prior.
    """
    slices = (slice(number, None, _PARTS) for number in range(_PARTS))
    parts = [_surface(space, [sample.part(kept) for sample in samples], point) for kept in slices]
    information, axes = torch.linalg.eigh(
        -functional.hessian(_surface(space, samples, point), point)
    )
    by_part = torch.stack(
        [(functional.hessian(part, point) @ axes * axes).sum(0) for part in parts]
    )
    standard_error = by_part.std(0) / np.sqrt(_PARTS)
    if information.min() < _BLURRED:
        message = "Monte Carlo noise blurs the curvature, so intervals are rough. Raise --draws."
        warnings.warn(message, SmtomWarning, stacklevel=4)
    # Curvature that may be noise must not pass for information.
    certain = torch.where(information > 3 * standard_error, information, 0.0)
    covariance = (axes / (1 + certain)) @ axes.T
    damped_inverse = (axes / (1 + torch.maximum(information.abs(), standard_error))) @ axes.T
    # Each part's gradient would move the mode by a Newton step. The steps' spread is the noise.
    steps = torch.stack([functional.jacobian(part, point) for part in parts]) @ damped_inverse
    return covariance, torch.atleast_2d(steps.T.cov()) / _PARTS


def _maximise(
    objective: Callable[[Tensor], Tensor], start: Tensor, reach: Tensor | float
) -> Tensor:
    """A local maximum, with each coordinate within reach of its start."""
    level = float(objective(start))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(values, requires_grad=True)
        value = level - objective(point)
        return value.item(), torch.autograd.grad(value, point)[0].numpy()

    bounds = np.column_stack([start - reach, start + reach])
    options = {"maxiter": 200, "maxcor": 30, "ftol": 1e-6, "gtol": 0.02}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return torch.from_numpy(found.x)


def _at_reach(space: Coordinates, step: Tensor) -> bool:
    return bool((step[: len(space.declared)].abs() > 0.999 * _REACH).any())


def _warn(samples: list[Sample], *, settled: bool) -> None:
    effective = torch.cat([sample.effective() for sample in samples])
    agents, skipped = len(effective), int(effective.isnan().sum())
    thin = int((effective < _FEW_DRAWS).sum())
    messages = []
    if skipped:
        messages.append(
            f"Left out the goals of {skipped:,} agents, which no mind in this world has."
        )
    if thin > 0.1 * agents:
        messages.append(
            f"{thin:,} of {agents:,} agents have under {_FEW_DRAWS} effective draws, so the "
            "estimates may be biased. Raise --draws."
        )
    if not settled:
        messages.append("The fit had not settled. Raise --draws, or fit again from its result.")
    for message in messages:
        warnings.warn(message, SmtomWarning, stacklevel=4)
