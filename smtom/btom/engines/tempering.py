"""What both samplers do with evidence that few of their particles expected.

Taken at once, such a trip would leave all the weight on a few particles, far from the posterior.
It is taken in stages instead: its likelihood is raised to a power that grows from zero to one, and
the particles move after each stage. Each stage is as large as keeps half of the effective particles
(Jasra, Stephens, Doucet and Tsagaris, 2011). A surprising prefix is treated alike, on a copy.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor

from smtom.btom.engines.chain import Chain
from smtom.btom.engines.evidence import no_mind
from smtom.btom.engines.minds import MindEdit, PrefixPosterior
from smtom.btom.engines.scouts import Features, Scouts
from smtom.errors import UnsupportedError
from smtom.randomness import systematic, threads

# Effective particles, as shares of all.
_RESAMPLE_BELOW = 0.4
_TILTED_BELOW = 0.2  # Counting scouts as the others, so that it falls when their fortunes change.
_SURPRISE_BELOW = 0.04
_COLLAPSED_BELOW = 0.02

_MOST_ASKED = 50  # Effective particles, that a prefix must leave however many there are.
_MOST_STAGES = 200
_LEAST_STEP = 1e-12
STUCK = 0.6  # How much of a particle may still be old when the moves give up.


class ParticleChain(Chain):
    """Sequential Monte Carlo with weighted particles, resampling, scouts and tempering."""

    _log_weight: Tensor  # [particle] normalised
    _tilt: Tensor = torch.ones((), dtype=torch.float64)  # [particle] when they were last moved
    _scouts = Scouts()
    _shares: Mapping[str, float] = {}  # Of the particles, for families of scouts that need more.

    @abstractmethod
    def _weigh(self, trip: int) -> None:
        """Compute the present trip's likelihood under the particles, for the two methods below."""

    @abstractmethod
    def _gain(self, step: float) -> Tensor:
        """[particle] what the log weights would gain if that likelihood's power grew by a step."""

    @abstractmethod
    def _absorb(self, step: float, gain: Tensor) -> None:
        """Let all but the weights follow such a step. A step of -1 takes the trip out again."""

    @abstractmethod
    def _move_within(self, trip: int, power: float, rng: np.random.Generator) -> None:
        """Resample and move, given the earlier trips and a power of the present one."""

    @abstractmethod
    def _fork(self, edit: MindEdit | None) -> Self | None:
        """A copy that can take in the present trip, as made by edited minds; None if it cannot."""

    def _during(
        self, trip: int, seen: np.ndarray, *, now: bool, edit: MindEdit | None
    ) -> PrefixPosterior:
        """`during`, from the particles as they are."""
        return super().during(trip, seen, now=now, edit=edit)

    def during(
        self, trip: int, seen: np.ndarray, *, now: bool = False, edit: MindEdit | None = None
    ) -> PrefixPosterior:
        found = self._during(trip, seen, now=now, edit=edit)
        least = np.clip(_COLLAPSED_BELOW * self.particles, min(3, self.particles / 8), _MOST_ASKED)
        for count in np.unique(seen[found.unevenness * least > 1]).tolist():
            if (fork := self._fork(edit)) is None:
                break
            fork.trips = self.trips.until(trip, count)
            log_evidence = fork._take_in(trip, stage=f"{trip} prefix {count}", undo=True)
            tempered = fork._during(trip, np.array([count]), now=now, edit=edit)
            found.log_evidence[seen == count] = log_evidence
            for name, values in tempered.means.items():
                found.means[name][seen == count] = values
        return found

    def _take_in(self, trip: int, stage: str, *, undo: bool = False) -> float:
        """Condition on the present trip, and return its log evidence.

        With `undo`, the particles stay where the trip has led them, but are weighted as before it.
        """
        with threads(1), torch.no_grad():
            self._weigh(trip)
            if not ((log_weight := self._log_weight + (gain := self._gain(1.0))) > -np.inf).any():
                raise no_mind(self.world, self.trips, trip)
            surprise = _effective_share(log_weight.softmax(0)) < _SURPRISE_BELOW
            if not (self.sampled and (surprise or undo)):
                return self._step(1.0, gain)
        power, log_evidence = 0.0, 0.0
        with self.randomness(stage) as rng:
            for _ in range(_MOST_STAGES):
                step = self._next_step(1 - power)
                log_evidence += self._step(step, self._gain(step))
                power = 1.0 if step == 1 - power else power + step
                if power < 1 or undo:
                    self._move_within(trip, power, rng)
                    self._weigh(trip)
                if power == 1:
                    if undo:
                        self._step(-1.0, self._gain(-1.0))
                    return log_evidence
        raise self.stuck(trip)

    def _step(self, step: float, gain: Tensor) -> float:
        log_weight = self._log_weight + gain
        total = log_weight.logsumexp(0)
        self._log_weight = log_weight - total
        self._absorb(step, gain)
        return float(total)

    def _next_step(self, left: float) -> float:
        """The largest step of the power that keeps half of the particles that are possible."""

        def effective(step: float) -> float:
            return _effective_share((self._log_weight + self._gain(step)).softmax(0))

        low, high, needed = _LEAST_STEP * left, left, effective(_LEAST_STEP * left) / 2
        if effective(left) >= needed:
            return left
        while high > 1.05 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if effective(middle) >= needed else (low, middle)
        return low

    @property
    def _weight(self) -> Tensor:
        return self._log_weight.exp()

    @property
    def _degenerate(self) -> bool:
        """Whether it is time to resample."""
        return (
            _effective_share(self._weight) < _RESAMPLE_BELOW * (1 - sum(self._shares.values()))
            or _effective_share(self._weight * self._tilt) < _TILTED_BELOW
        )

    @property
    def _collapsed(self) -> bool:
        """Whether so few particles are left that they do not show the posterior's shape."""
        return _effective_share(self._weight) < _COLLAPSED_BELOW

    def _resampled(self, features: Features, rng: np.random.Generator) -> Tensor:
        """[particle] the indices of those to keep, with scouts for some features."""
        self._scouts = self._scouts.refitted(features, self._weight, self._shares)
        chances = self._weight * self._scouts.tilt(features)
        return torch.from_numpy(systematic(chances.numpy(), self.particles, rng))

    def _weigh_by_tilt(self, tilt: Tensor) -> None:
        """Set the weights of particles that are draws from the posterior times a tilt."""
        self._tilt = tilt.expand(self.particles)
        self._log_weight = (-self._tilt.log()).log_softmax(0)

    def stuck(self, trip: int, what: str = "this agent's mind") -> UnsupportedError:
        """The refusal where the moves cannot reach the posterior."""
        return UnsupportedError(
            f"{self.trips.where(trip)}: the sampler cannot reach the posterior of {what}, which "
            "is far from the prior or has many dimensions. Raise --particles, which also allows "
            "more moves, or give it a wider prior or fewer dimensions."
        )


def most_moves(particles: int) -> int:
    """How many moves may follow one resampling, before the sampler gives up."""
    return max(100, particles // 10)


def scaled(log_likelihood: Tensor, power: float) -> Tensor:
    """The logarithm of a likelihood to a power. What is impossible stays so, at any power."""
    if power == 1:
        return log_likelihood
    return torch.where(log_likelihood > -torch.inf, power * log_likelihood, -torch.inf)


def _effective_share(weight: Tensor) -> float:
    """The effective sample size (Σ w)² / Σ w², as a share of all particles."""
    return float(weight.sum().square() / weight.square().sum()) / len(weight)
