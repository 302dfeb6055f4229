"""Fitting how far agents see, by a search over values.

A node is within sight or not, so the likelihood is a step function and has no slope to follow. Each
parameter's posterior is tabulated on a grid, which is refined where it changes most.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from smtom.bdi.world import World
from smtom.btom.fit.mcml import Rounds
from smtom.btom.fit.parameters import COLUMNS, DECLARED_SD, IDENTIFIED, Declared
from smtom.btom.priors import Priors

_FIRST = (-9, -5, -2.5, -1.2, -0.5, 0, 0.5, 1.2, 2.5, 5, 9)  # Logits from the start.
_MOST_PASSES = 9
_HALVED = 4  # Gaps of the grid, at most, in one pass.
_DOUBT = 0.04  # The share of the posterior that the grid may leave uncertain within one gap.


def fit_sight(
    world: World,
    origin: World,
    declared: Sequence[Declared],
    rounds: Rounds,
    key: str,
) -> tuple[World, pd.DataFrame]:
    """The world with each parameter in turn at its mode given the rest, and their table.

    Args:
        origin: the world whose values the prior is centred on.
    """
    rows = []
    for one in declared:
        search = _Search(world, one, one.logit(origin), rounds, f"{key} {one.name}")
        search.add([one.logit(world) + step for step in _FIRST])
        for _ in range(_MOST_PASSES):
            if not (halves := search.doubtful()):
                break
            search.add(halves)
        best, (low, high) = search.mode(), search.interval()
        world, identified = search.world_at(best), (high - low) / (2 * 1.96) < IDENTIFIED
        values = one.value(
            torch.tensor([best, min(low, best), max(high, best)], dtype=torch.float64)
        ).tolist()
        rows.append((one.name, *values, identified, np.nan))
    return world, pd.DataFrame(rows, columns=COLUMNS)


class _Search:
    """The log-likelihood of one parameter, up to a constant, at a growing set of its logits."""

    def __init__(
        self, world: World, one: Declared, centre: float, rounds: Rounds, key: str
    ) -> None:
        self._world, self._one, self._centre = world, one, centre
        # An agent who is impossible under the best value so far may not be under the next.
        self._rounds, self._key = replace(rounds, skip_invalid=True), key
        self._best = self.world_at(one.logit(world))
        self._views: dict[float, bytes] = {}  # What is seen from where, by logit.
        self._log_likelihood = {self._best.visible.tobytes(): 0.0}

    def world_at(self, logit: float) -> World:
        value = float(self._one.value(torch.tensor(logit, dtype=torch.float64)))
        assert self._world.sight is not None
        return self._world.replace(sight=self._world.sight.replace(**{self._one.setting: value}))

    def add(self, logits: Sequence[float]) -> None:
        """Compare some values with the best so far. Those that show the same things are alike."""
        worlds = {logit: self.world_at(logit) for logit in logits}
        self._views |= {logit: world.visible.tobytes() for logit, world in worlds.items()}
        new = {self._views[logit]: world for logit, world in worlds.items()}
        new = {view: world for view, world in new.items() if view not in self._log_likelihood}
        if not new:
            return
        samples = self._rounds.draw([self._best, *new.values()], f"{self._key} {len(self._views)}")
        priors = Priors.of(self._world)
        values = torch.stack([sample.log_likelihood(priors)[0] for sample in samples]).sum(0)
        values += self._log_likelihood[self._best.visible.tobytes()] - float(values[0])
        self._log_likelihood |= dict(zip(new, values[1:].tolist(), strict=True))
        self._best = self.world_at(self.mode())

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
