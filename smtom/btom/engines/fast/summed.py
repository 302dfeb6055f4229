"""Beliefs that can be listed, and so are summed out exactly, as in a hidden Markov model."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from smtom.bdi.assumptions.options import pick
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, safe_log, scaled_exp
from smtom.btom.engines.fast.discoveries import Discoveries
from smtom.btom.engines.fast.lattice import Lattice
from smtom.btom.engines.fast.likelihood import Visits
from smtom.btom.engines.tempering import scaled

_CHUNK = 700_000  # Numbers in the largest temporary array. Larger ones outgrow the CPU's cache.
# [segment][belief, particle] the observed trips' log-likelihood, given desire [particle, place].
_Likelihood = Callable[[Tensor], list[Tensor]]


class SummedBeliefs:
    """Each particle's exact distribution over beliefs.

    Attributes:
        vectors: [belief, 1, thing] those that are possible now.
        log_share: [belief, particle] log P(each | particle, the trips so far).
    """

    def __init__(self, lattice: Lattice, particles: int) -> None:
        self.lattice = lattice
        self.vectors = lattice.vectors[:1, None]
        self.log_share = torch.zeros(1, particles, dtype=torch.float64)
        self._likelihood: _Likelihood = lambda _: []
        self._size = particles  # Of the chunks in which particles are evaluated.

    def copy(self) -> "SummedBeliefs":
        """One that can be conditioned on another ending of the present trip."""
        other = copy.copy(self)
        other.lattice = self.lattice.copy()
        return other

    def enter(self, trips: Trips, trip: int) -> None:
        """Go on to a trip."""
        self.lattice.extend(trips, trip + 1)
        segment = self.lattice.segment
        if trip and segment[trip] == segment[trip - 1]:
            return
        states, entry = self.lattice.segments[segment[trip]]
        self.vectors = self.lattice.vectors[states, None]
        self.log_share = _through(entry, self.log_share)

    def condition(self, trips: Trips, count: int, power: float = 1.0) -> None:
        """Let the methods below weigh an agent's first trips, the last of them by a power."""
        lattice, world = self.lattice, self.lattice.world
        lattice.extend(trips, count)
        segment = lattice.segment[:count]
        if world.sight:
            each = Discoveries(world, trips, [lattice.discovery(trips, t) for t in range(count)])
            self._size = max(1, 10 * _CHUNK // (count * len(lattice.segments[0].states)))

            def under_sight(desire: Tensor) -> list[Tensor]:
                sums: dict[int, Tensor] = {}
                *logs, last = each.log_likelihoods(desire)
                for own, log in zip(segment.tolist(), [*logs, scaled(last, power)], strict=True):
                    sums[own] = sums[own] + log if own in sums else log
                return list(sums.values())

            self._likelihood = under_sight
            return
        visits = Visits(world, trips, segment, power=power)
        widest = max(*visits.counts.shape, len(world.places))
        self._size = max(1, _CHUNK // (len(lattice.vectors) * widest))

        def blind(desire: Tensor) -> list[Tensor]:
            pairs = zip(visits.under_each(desire, lattice.vectors), lattice.segments, strict=False)
            return [own if len(own) == len(states) else own[states] for own, (states, _) in pairs]

        self._likelihood = blind

    def evaluate(self, desire: Tensor) -> tuple[Tensor, Tensor]:
        """The log-likelihood [particle] of the trips, and `log_share` after them."""
        joint = torch.cat([self._forward(part)[-1] for part in desire.split(self._size)], 1)
        total = log_sum(joint, 0)
        return total, joint - total

    def take(self, particles: Tensor) -> None:
        """Keep these particles."""
        self.log_share = self.log_share[:, particles]

    def sample(self, desire: Tensor) -> Tensor:
        """[trip, particle, thing] beliefs given all the trips, drawn from last to first."""
        drawn, onward, lattice = [], torch.tensor(0.0), self.lattice
        pairs = zip(self._forward(desire), lattice.segments, strict=False)
        for joint, (states, entry) in reversed(list(pairs)):
            state = pick((joint.T + onward).softmax(1), (len(desire),))
            drawn.append(lattice.vectors[states].bool()[state])
            onward = entry[state].log()
        return torch.stack(drawn[::-1])[lattice.segment]

    def _forward(self, desire: Tensor) -> list[Tensor]:
        """[segment][belief, particle] log P(the trips up to a segment's end, its belief)."""
        joints = [torch.zeros(1, len(desire), dtype=torch.float64)]
        for own, (_, entry) in zip(self._likelihood(desire), self.lattice.segments, strict=False):
            joints.append(_through(entry, joints[-1]) + own)
        return joints[1:]


def _through(entry: Tensor, logs: Tensor) -> Tensor:
    """[new belief, particle] log(entry @ exp(logs)), for logs [old belief, particle]."""
    scaled, peak = scaled_exp(logs, 0)
    return safe_log(entry @ scaled) + peak
