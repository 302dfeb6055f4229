"""Fitting how far agents see, by a search over values.

A node is within sight or not, so the likelihood is a step function and has no slope to follow. Each
parameter's posterior is tabulated on a grid, which is refined where it changes most.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smtom.btom.fit.coordinates import COLUMNS, IDENTIFIED, At, Coordinates
from smtom.btom.fit.parameters import DECLARED_SD, Declared
from smtom.errors import UnsupportedError

_Compare = Callable[[Sequence[At], str], Tensor]  # Log-likelihoods, up to a constant.
_FIRST = (-9, -5, -2.5, -1.2, -0.5, 0, 0.5, 1.2, 2.5, 5, 9)  # From the start, as logits.
_MOST_PASSES = 9
_HALVED = 4  # Gaps of the grid, at most, in one pass.
_DOUBT = 0.04  # The share of the posterior that the grid may leave uncertain within one gap.


def fit_sight(
    at: At, declared: Sequence[Declared], compare: _Compare, key: str
) -> tuple[Coordinates, pd.DataFrame]:
    """The coordinates with each parameter in turn at its mode given the rest, and their table."""
    rows = []
    for one in declared:
        if one.start.dim():
            raise UnsupportedError(
                f"A sight is fitted one number at a time, and {one.name} has several. Declare "
                f"them apart, or pass --fix {one.name}."
            )
        search = _Search(at, one, compare, f"{key} {one.name}")
        search.add([search.first + step for step in _FIRST])
        for _ in range(_MOST_PASSES):
            if not (halves := search.doubtful()):
                break
            search.add(halves)
        best, (low, high) = search.mode(), search.interval()
        at, identified = search.at(best), (high - low) / (2 * 1.96) < IDENTIFIED
        values = [float(search.value(logit)) for logit in (best, min(low, best), max(high, best))]
        rows.append((one.name, *values, identified, np.nan))
    return at.space, pd.DataFrame(rows, columns=COLUMNS)


class _Search:
    """The log-likelihood of one parameter, up to a constant, at a growing set of its logits.

    A parameter without two bounds has its unbounded values in place of logits.
    """

    def __init__(self, at: At, one: Declared, compare: _Compare, key: str) -> None:
        self._at, self._one, self._compare, self._key = at, one, compare, key
        self._sight, self._unit = getattr(at.space.origin, one.role), one.spread / DECLARED_SD
        present = one._replace(start=self._sight.parameter_values()[one.leaf])
        self._centre = float(one.centre / self._unit)
        self.first = float(present.centre / self._unit)
        self._best = self.at(self.first)
        self._views: dict[float, bytes] = {}  # What is seen from where, by logit.
        self._log_likelihood = {_view(self._best): 0.0}

    def value(self, logit: float) -> Tensor:
        return self._one.value(torch.as_tensor(logit * self._unit))

    def at(self, logit: float) -> At:
        sight = self._sight.with_parameters({self._one.leaf: self.value(logit)})
        return At(self._at.space.beside(sight=sight), self._at.point)

    def add(self, logits: Sequence[float]) -> None:
        """Compare some values with the best so far. Those that show the same things are alike."""
        points = {logit: self.at(logit) for logit in logits}
        self._views |= {logit: _view(at) for logit, at in points.items()}
        new = {self._views[logit]: at for logit, at in points.items()}
        new = {view: at for view, at in new.items() if view not in self._log_likelihood}
        if not new:
            return
        values = self._compare([self._best, *new.values()], f"{self._key} {len(self._views)}")
        values += self._log_likelihood[_view(self._best)] - float(values[0])
        self._log_likelihood |= dict(zip(new, values[1:].tolist(), strict=True))
        self._best = self.at(self.mode())

    def mode(self) -> float:
        """The middle of the values that show the same things as the likeliest."""
        logits, density = self._posterior()
        view = self._views[logits[density.argmax()]]
        alike = [logit for logit in logits if self._views[logit] == view]
        if logits[0] in alike or logits[-1] in alike:  # They have no end, so the prior decides.
            return float(logits[density.argmax()])
        return float(alike[len(alike) // 2])

    def doubtful(self) -> list[float]:
        """The middles of the gaps within which the posterior is least certain."""
        logits, density = self._posterior()
        widths = np.diff(logits)
        doubt = widths * abs(np.diff(density)) / np.trapezoid(density, logits)
        worst = [gap for gap in np.argsort(-doubt)[:_HALVED] if doubt[gap] > _DOUBT]
        return [float(logits[gap] + widths[gap] / 2) for gap in worst]

    def interval(self) -> tuple[float, float]:
        """The nearest points of the grid outside the posterior's central 95%."""
        logits, density = self._posterior()
        mass = np.cumsum(np.diff(logits) * (density[1:] + density[:-1]))
        first, last = np.searchsorted(mass / mass[-1], [0.025, 0.975])
        return float(logits[first]), float(logits[last + 1])

    def _posterior(self) -> tuple[np.ndarray, np.ndarray]:
        logits = np.array(sorted(self._views))
        log_density = np.array([self._log_likelihood[self._views[logit]] for logit in logits])
        log_density -= ((logits - self._centre) / DECLARED_SD) ** 2 / 2
        return logits, np.exp(log_density - log_density.max())


def _view(at: At) -> bytes:
    return at.space.origin.visible.tobytes()
