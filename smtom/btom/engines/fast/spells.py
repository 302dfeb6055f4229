"""The density of some spells' trips, given the belief that each particle began each spell with."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Bernoulli, Independent

from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines.enumeration import log_density
from smtom.btom.engines.fast.likelihood import Visits
from smtom.btom.engines.fast.limits import OutOfScope, require_whole

_CHUNK = 8_000_000  # Numbers in the beliefs of all trips, where those change on the way.


class Spells:
    """Some consecutive trips, of which the first opens a spell. The last counts by a `power`.

    Attributes:
        lengths: [spell] in trips.
        visited: [spell, thing] whether a trip of the spell arrived there.
    """

    def __init__(self, world: World, trips: Trips, indices: range, power: float = 1.0) -> None:
        self._world, self._trips, self._indices = world, trips, indices
        spell = trips.spells[indices] - trips.spells[indices[0]]
        self._spell, self.lengths = torch.from_numpy(spell), torch.from_numpy(np.bincount(spell))
        segments = np.arange(len(indices)) if world.beliefs.learns else spell
        self._visits = Visits(world, trips, segments, indices[0], power)
        goals = trips.goals[indices]
        self.visited = torch.zeros(len(self.lengths), len(world.places.things), dtype=torch.bool)
        self.visited[spell[goals >= 0], goals[goals >= 0]] = True

    def log_likelihood(self, desire: Tensor, first: Tensor) -> Tensor:
        """[spell, particle] for desire [particle, place] and first [spell, particle, thing]."""
        if not self._world.beliefs.learns:
            return self._visits.under_own(desire, first)
        size = max(1, _CHUNK // (len(self._indices) * first.shape[-1]))
        parts = zip(desire.split(size), first.split(size, 1), strict=True)
        each = [self._visits.under_own(own, self.before_each(begun)) for own, begun in parts]
        by_trip = torch.cat(each, 1)
        return by_trip.new_zeros(first.shape[:2]).index_add(0, self._spell, by_trip)

    def before_each(self, first: Tensor) -> Tensor:
        """[trip, particle, thing] the belief before each trip."""
        if not self._world.beliefs.learns:
            return first[self._spell]
        beliefs: list[Tensor] = []
        for trip, spell in zip(self._indices, self._spell, strict=True):
            if self._trips.opens[trip]:
                beliefs.append(first[spell])
            else:
                beliefs.append(after(self._world, beliefs[-1], self._trips.paths[trip - 1]).bool())
        return torch.stack(beliefs)

    def before_last(self, first: Tensor) -> Tensor:
        """[particle, thing] the belief before the last trip."""
        belief = first[-1].double()
        if self._world.beliefs.learns:
            for trip in self._indices[-int(self.lengths[-1]) : -1]:
                belief = after(self._world, belief, self._trips.paths[trip])
        return belief


def after(world: World, belief: Tensor, path: np.ndarray) -> Tensor:
    """What beliefs [particle, thing] become after a trip."""
    route = torch.tensor(path).expand(len(belief), -1)
    changed = world.beliefs.invoke("transition", {}, belief.double(), route)
    if not isinstance(changed, Tensor):
        raise OutOfScope("beliefs that are not listed and change at random")
    require_whole(world, changed)
    return changed


def log_prior(world: World, first: Tensor) -> Tensor:
    """[spell, particle] of beliefs [spell, particle, thing] as spells open."""
    initial = world.beliefs.initial()
    if isinstance(initial, Independent) and type(initial.base_dist).log_prob is Bernoulli.log_prob:
        open_rate = initial.base_dist.probs.double()
        if ((open_rate > 0) & (open_rate < 1)).all():
            return log_chance(open_rate.expand(len(first), -1), first)
    return log_density(initial, first.double())


def log_chance(open_rate: Tensor, first: Tensor) -> Tensor:
    """[spell, particle] of independent entries, at rates [spell, thing] strictly within (0, 1)."""
    closed = (1 - open_rate).log().sum(1, keepdim=True)
    return (first.double() @ open_rate.logit()[..., None])[..., 0] + closed
