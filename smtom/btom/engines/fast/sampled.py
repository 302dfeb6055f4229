"""Beliefs that are too many to list. A particle has one for each spell that is over.

For the present spell it has several weighted candidates, so that a new spell adds little noise to
the particles' weights. As the spell goes on, one candidate is chosen by its weight and the others
are drawn afresh. That is iterated sampling importance resampling, a Gibbs step that is exact for
any number of candidates. The fresh ones often open a place that every chosen belief holds closed,
and their weights then give it its true, small probability: a first visit is never impossible.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import pick
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum
from smtom.bdi.world import World
from smtom.btom.engines.fast import belief_moves
from smtom.btom.engines.fast.limits import require_whole
from smtom.btom.engines.fast.spells import Spells, after, log_chance, log_prior
from smtom.btom.preferences import Preferences

_CANDIDATES = 16
_MOST_ENTRIES = 8_000_000  # Of all candidates. Beyond it a particle has fewer, and at least two.
_GROWTH, _WAIT = 1.3, 4  # Candidates from a spell's trip n serve until trip 1.3 n + 4.
_SWEEPS, _SWAPS = 3, 4  # In one move.
_TRIES = 4  # Beliefs drawn for each desire and spell, where they are summed out.


class SampledBeliefs:
    """The counterpart of `SummedBeliefs`.

    Attributes:
        vectors: [candidate, particle, thing] the beliefs now.
        log_share: [candidate, particle] log P(each | particle, the trips so far).
    """

    def __init__(self, world: World, particles: int) -> None:
        self._world, self._initial = world, world.beliefs.initial()
        things = len(world.places.things)
        self._count = int(np.clip(_MOST_ENTRIES // (particles * things), 2, _CANDIDATES))
        # Both are as a spell opens. The present spell's row is only up to date after `_choose`.
        self._first = torch.zeros(0, particles, things, dtype=torch.bool)
        self._candidates = self._first
        self.vectors = self._first.double()
        self.log_share = torch.zeros(1, particles, dtype=torch.float64)
        self._opened, self._due = 0, 0.0  # The trips of the spell's opening and next renewal.

    def copy(self) -> "SampledBeliefs":
        """One that can be resampled and moved by itself."""
        return copy.copy(self)

    def enter(self, trips: Trips, trip: int) -> None:
        """Go on to a trip."""
        if trips.opens[trip]:
            self._choose()
            self.vectors = self._initial.sample([self._count, self.log_share.shape[1]]).double()
            require_whole(self._world, self.vectors)
            self._candidates = self.vectors > 0
            self._first = torch.cat([self._first, self._candidates[:1]])
            self.log_share = self.log_share.new_full(self.vectors.shape[:2], -np.log(self._count))
            self._opened, self._due = trip, trip + _WAIT
        elif self._world.beliefs.learns:
            changed = after(self._world, self.vectors.flatten(0, 1), trips.paths[trip - 1])
            self.vectors = changed.reshape(self.vectors.shape)

    def renew(self, trips: Trips, trip: int, desire: Tensor, weight: Tensor) -> None:
        """Before entering a trip, draw new candidates if it is time. `weight` is [particle]."""
        if trips.opens[trip] or (len(self.log_share) > 1 and trip < self._due):
            return
        spell = Spells(self._world, trips, range(self._opened, trip))
        share = (self.log_share.exp() * weight).flatten()
        open_share = share @ self._candidates.flatten(0, 1).double()
        rate = belief_moves.defensive(open_share[None], spell.visited)
        self._choose()
        fresh = torch.rand(self._count - 1, *self._first.shape[1:]) < rate.float()
        self._candidates = torch.cat([self._first[-1:], fresh])
        first = self._candidates.flatten(0, 1)[None]
        log_weight = spell.log_likelihood(desire.repeat(self._count, 1), first)
        log_weight += log_prior(self._world, first) - log_chance(rate, first)
        log_weight = log_weight.reshape(self._count, -1)
        self.log_share = log_weight - log_sum(log_weight, 0).nan_to_num(neginf=0.0)
        self.vectors = spell.before_last(first).reshape(self._candidates.shape)
        self._due = self._opened + _GROWTH * (trip - self._opened) + _WAIT

    def condition(self, trips: Trips, count: int, power: float = 1.0) -> None:
        """Let the methods below weigh an agent's first trips, the last of them by a power."""
        self._spells = Spells(self._world, trips, range(count), power)

    def look_again(self) -> None:
        """Bring `vectors` up to date, after a move within the last of those trips."""
        self.vectors = self._spells.before_last(self._first)[None]

    def evaluate(self, desire: Tensor) -> tuple[Tensor, Tensor]:
        """The log-likelihood [particle] of the trips, and `log_share` after them."""
        return self.by_spell(desire, self._first).sum(0), self.log_share

    def take(self, particles: Tensor) -> None:
        """Keep these particles, each with one candidate."""
        self._first, self.log_share = self._first[:, particles], self.log_share[:, particles]
        self._candidates = self._candidates[:, particles]
        self._choose()

    @property
    def tied(self) -> bool:
        """Whether a spell is so long that its belief and the desire must move together."""
        return bool(belief_moves.long_spells(self._spells).any())

    def move(self, prior: Preferences, x: Tensor) -> tuple[Tensor, Tensor]:
        """Move the beliefs, some with the preferences. Returns those, and the log-likelihood."""
        spells = self._spells
        first, likelihood = belief_moves.redraw(
            self._world, spells, prior.desire(x), self._first, _SWEEPS
        )
        if self.tied:
            for _ in range(_SWAPS):
                x, first, likelihood = belief_moves.swap(prior, spells, x, first, likelihood)
        self._first, self._candidates = first, first[-1:]
        return x, likelihood

    def sample(self, desire: Tensor) -> Tensor:
        """[trip, particle, thing] beliefs given all the trips."""
        return self._spells.before_each(self._first)

    def by_spell(self, desire: Tensor, first: Tensor) -> Tensor:
        """[spell, particle] the log-likelihood under each spell's first beliefs."""
        return self._spells.log_likelihood(desire, first.bool())

    def summed_out(self, desire: Tensor, open_rate: Tensor) -> Tensor:
        """[particle] the log of an unbiased estimate of the visits' likelihood given the desire.

        Each spell's beliefs are importance samples, drawn with open_rate [spell, thing].
        """
        spells, things = open_rate.shape
        first = torch.rand(spells, _TRIES * len(desire), things) < open_rate[:, None]
        weight = log_prior(self._world, first) - log_chance(open_rate, first)
        weight += self.by_spell(desire.repeat(_TRIES, 1), first)
        return (log_sum(weight.unflatten(1, (_TRIES, -1)), 1) - np.log(_TRIES)).sum(0)

    def likely_open(self, desire: Tensor) -> Tensor:
        """[spell, thing] roughly P(open | visits, desire [place]), from closing one at a time."""
        spells, things = self._spells.visited.shape
        single = 1 - torch.eye(things + 1, things, dtype=torch.float64).expand(spells, -1, -1)
        likelihood = self.by_spell(desire.expand(things + 1, -1), single)
        evidence = (likelihood[:, -1:] - likelihood[:, :-1]).nan_to_num()
        prior = self._initial.sample([1000]).double().mean(0).clamp(0.01, 0.99)
        return (prior.logit() + evidence.clamp(min=-3.0)).sigmoid().clamp(0.01, 0.998)

    def _choose(self) -> None:
        """Keep one candidate for each particle."""
        if len(self.log_share) > 1:
            particles = torch.arange(self.log_share.shape[1])
            chosen = pick(self.log_share.exp().T, particles.shape)
            self._first[-1] = self._candidates[chosen, particles]
            self._candidates = self._first[-1:]
            self.log_share = torch.zeros_like(self.log_share[:1])
