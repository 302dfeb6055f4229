"""Three ways up a log posterior: L-BFGS, Adam on batches of agents, and a search without slopes."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from smtom.btom.fit.coordinates import At, Coordinates
from smtom.btom.fit.derivatives import Term, lost_gradients
from smtom.errors import UnsupportedError
from smtom.randomness import stream

Slope = Callable[[At], tuple[float, Tensor]]  # A batch's log-likelihood, and its gradient.
MOST_CURVED = 200  # Declared numbers and weights in a Hessian. Each costs a pass over the log.
_MOST_SEARCHED = 30  # Declared numbers that are fitted without a gradient.
_STEPS_AN_EPOCH = 64  # Of Adam, at most.
_REFUSED = 1e12  # The loss at a point that makes the log impossible.


def is_differentiable(space: Coordinates, point: Tensor, terms: Sequence[Term]) -> bool:
    """Whether the gradient can be followed. If not, there must be few enough numbers to search."""
    lost = lost_gradients(space, point, terms)
    if lost and (space.declared_size > _MOST_SEARCHED or space.in_modules.any()):
        raise UnsupportedError(
            f"The likelihood has no sound gradient in {', '.join(lost)}, and "
            f"{space.declared_size:,} numbers are too many to fit without one. Compute with torch "
            "alone, since NumPy, `math`, `float` and `torch.tensor` lose a gradient, and keep "
            f"infinities out of products. Or pass --fix {lost[0]}."
        )
    return not lost


def maximise(
    objective: Callable[[Tensor], tuple[float, Tensor]],
    start: Tensor,
    *,
    reach: Tensor | float = math.inf,
    tolerance: float = 0.02,
    steps: int = 200,
) -> Tensor:
    """A local maximum of a function that also gives its gradient, by L-BFGS.

    Args:
        reach: how far each coordinate may go.
        tolerance: the slope that counts as none.
    """
    first: float | None = None  # Progress is judged against the gain since this value.

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal first
        value, gradient = objective(torch.tensor(values))
        if not (math.isfinite(value) and gradient.isfinite().all()):
            return _REFUSED, np.zeros_like(values)
        first = value if first is None else first
        return first - value, -gradient.numpy()

    bounds = np.column_stack([start - reach, start + reach])
    options = {"maxiter": steps, "maxcor": 30, "ftol": 1e-6, "gtol": tolerance}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return torch.from_numpy(found.x)


def log_posterior(
    space: Coordinates, batches: Sequence[Slope], point: Tensor, scale: float = 1.0
) -> tuple[float, Tensor]:
    """Its value and gradient, with the likelihood times a scale. One batch's graph is held."""
    at = At(space, point.detach().requires_grad_())
    values, gradients = zip(*(batch(at) for batch in batches), strict=True)
    return scale * sum(values) - float(point @ point) / 2, scale * sum(gradients) - point


def by_adam(
    space: Coordinates, batches: Sequence[Slope], start: Tensor, key: str, *, rate: float = 1.0
) -> Tensor:
    """Where Adam ends, with a learning rate that falls to zero. It is for modules and large arrays.

    Args:
        rate: multiplies the learning rate, which is the smaller the more weights there are.
    """
    groups = min(len(batches), _STEPS_AN_EPOCH)
    epochs = max(8, math.ceil(300 / groups))
    rate *= min(0.05, 0.5 / math.sqrt(max(int(space.in_modules.sum()), 1)))
    pace = torch.where(space.in_modules, 1.0, 1 / 3)  # A number's unit is three times a weight's.
    moved = torch.zeros_like(start)
    optimiser = torch.optim.Adam([moved], rate, betas=(0.9, 0.99), maximize=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * groups)
    for epoch in range(epochs):
        for group in np.array_split(stream(key, epoch).permutation(len(batches)), groups):
            some = [batches[number] for number in group]
            _, gradient = log_posterior(space, some, start + pace * moved, groups)
            if not gradient.isfinite().all():
                raise UnsupportedError(
                    "The likelihood's gradient is not finite at some values of the parameters. "
                    "Keep zeros out of logarithms and powers, and infinities out of products."
                )
            moved.grad = gradient * pace
            optimiser.step()
            schedule.step()
    return start + pace * moved


def by_search(log_likelihood: Callable[[Tensor], float], start: Tensor) -> Tensor:
    """The posterior mode by Nelder and Mead's simplex, which needs no slopes."""

    def loss(values: np.ndarray) -> float:
        return float(values @ values / 2 - log_likelihood(torch.tensor(values)))

    simplex = start.numpy() + 0.3 * np.eye(len(start) + 1, len(start), -1)
    options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 0.002}
    return torch.from_numpy(minimize(loss, simplex[0], method="Nelder-Mead", options=options).x)
