"""The forward algorithm over the finite sites of an agent's trips, for fixed particles.

A branch is one value of all that a spell has drawn and still depends on. Each finite site splits
the branches, and those that agree again are merged, so nothing needs to know what a site means.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.assumptions.options import pick
from smtom.bdi.conditioned import before_trip, observed_trip
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, log_sum_by
from smtom.bdi.world import World
from smtom.btom.engines.enumeration import Enumeration
from smtom.btom.engines.evidence import require_few_beliefs
from smtom.btom.engines.minds import MindEdit, require_numbers
from smtom.errors import UnsupportedError

_MOST_IN_A_TASK = 500_000  # Branches times particles. There, each truth makes branches too.


class _Split(NamedTuple):
    """How one part of the program led from old branches to new ones."""

    log_joint: Tensor  # [way, particle]
    source: Tensor  # [way] the old branch
    target: Tensor  # [way] the new one
    sources: int
    log_total: Tensor  # [target, particle] `log_joint` summed


class Forward:
    """One pass over an agent's trips.

    Attributes:
        facts: [branch, particle] those of the present trip.
        log_share: [branch, particle] log P(branch | particle, what has been observed).
        drawn: [particle, ...] the sites that are too large to sum over, and so part of a particle.
        priors: for each of those that was met, its spell's place in this pass and its distribution.
        log_likelihood: [spell][particle] of what has been observed.
        log_prior: [spell][particle] of the `drawn` sites.
    """

    def __init__(
        self,
        world: World,
        mind: Facts,
        drawn: Mapping[str, Tensor],
        *,
        smoothing: bool = False,
    ) -> None:
        self._world, self._mind, self.facts, self.drawn = world, mind, mind, dict(drawn)
        self._particles = math.prod(mind.shape)
        self._splits: list[tuple[_Split, Facts]] | None = [] if smoothing else None
        self.log_share = torch.zeros(1, self._particles, dtype=torch.float64)
        self.priors: dict[str, tuple[int, TorchDistribution]] = {}
        self.log_likelihood: list[Tensor] = []
        self.log_prior: list[Tensor] = []

    def through(self, trips: Trips, indices: range) -> "Forward":
        """Enter and observe some trips in turn, of which the first opens a spell."""
        for trip in indices:
            self.enter(trips, trip)
            self.observe(trips, trip)
        return self

    def copy(self) -> "Forward":
        """One that can go on, and leave this pass as it is."""
        other = copy.copy(self)
        for name in ("drawn", "priors", "log_likelihood", "log_prior"):
            setattr(other, name, copy.copy(getattr(self, name)))
        return other

    def present_priors(self) -> dict[str, TorchDistribution]:
        """Those of the `drawn` sites of the last spell that was entered."""
        present = len(self.log_prior) - 1
        return {name: prior for name, (spell, prior) in self.priors.items() if spell == present}

    def enter(self, trips: Trips, trip: int) -> None:
        """Go on to a trip."""
        if trips.opens[trip]:
            nothing = torch.zeros(self._particles, dtype=torch.float64)
            self.log_share = nothing[None]
            self.log_likelihood.append(nothing)
            self.log_prior.append(nothing)
        with Enumeration(self._particles, rank=2, given=self.drawn) as run:
            facts = before_trip(self._world, self._mind, self.facts, trips, trip)
        self._split(run, facts, ("belief", *model.CARRIED), trips, trip)

    def observe(self, trips: Trips, trip: int, edit: MindEdit | None = None) -> Tensor:
        """Take in the present trip. Returns [particle] its log-likelihood."""
        with Enumeration(self._particles, rank=2, given=self.drawn) as run:
            facts, _ = observed_trip(self._world, self.facts, trips, trip, edit)
        return self._split(run, facts.only(model.CARRIED), model.CARRIED, trips, trip)

    def smoothed(self, *, sample: bool) -> list[tuple[Facts, Tensor]]:
        """For each trip of a pass over one spell, its facts and [branch, particle] their chances.

        These are given the whole spell. With `sample`, each particle has drawn one history.
        """
        assert self._splits is not None
        share, found = self.log_share.exp(), []
        for split, facts in reversed(self._splits):
            found.append((facts, _one_hot(share) if sample else share))
            total = split.log_total.nan_to_num(neginf=0.0)[split.target]
            ways = found[-1][1][split.target] * (split.log_joint - total).exp()
            share = ways.new_zeros(split.sources, self._particles).index_add(0, split.source, ways)
        found.reverse()
        pairs = zip(found[::2], found[1::2], strict=True)  # Each trip has two splits.
        return [before for before, _on_the_way in pairs]

    def _split(
        self, run: Enumeration, facts: Facts, state: tuple[str, ...], trips: Trips, trip: int
    ) -> Tensor:
        """Weigh the branches by a part of the program, and merge those with the same state."""
        self._keep_drawn(run, trips, trip)
        log_joint = self.log_share + run.log_weight
        require_numbers(log_joint, trips, trip)
        varying = facts.only(name for name in state if name == "belief" or facts.shape_of(name))
        if self._splits is None and self._keeps_branches(run, varying):
            self.facts = facts
            return torch.zeros_like(self.log_share[0])
        ways = np.broadcast_shapes(log_joint.shape, varying.shape)[:-1]
        log_joint = log_joint.expand(*ways, -1).reshape(-1, self._particles)
        flat = {name: _by_way(varying, name, ways) for name in varying}

        alive = (log_joint.amax(1) > -torch.inf).nonzero()[:, 0]
        alive = alive if len(alive) else torch.zeros(1, dtype=torch.long)
        target, first = _merged([values[alive] for values in flat.values()])
        if self._world.task is None or len(first) * self._particles > _MOST_IN_A_TASK:
            require_few_beliefs(self._world, trips, trip, len(first))
        log_total = log_sum_by(log_joint[alive], target, len(first), dim=0)
        gained = log_sum(log_total, 0)
        self.facts = facts | {name: values[alive[first]] for name, values in flat.items()}
        if self._splits is not None:
            sources = len(self.log_share)
            split = _Split(log_joint[alive], alive % sources, target, sources, log_total)
            self._splits.append((split, self.facts))
        self.log_share = log_total - gained.nan_to_num(neginf=0.0)
        self.log_likelihood[-1] = self.log_likelihood[-1] + gained
        return gained

    def _keeps_branches(self, run: Enumeration, varying: Facts) -> bool:
        """Whether a part of the program has neither weighed the branches nor made new ones."""
        if run.priors or run.log_weight.dim() or run.log_weight or run.log_weight.requires_grad:
            return False
        return all(varying.shape_of(name)[:-1] == self.log_share.shape[:1] for name in varying)

    def _keep_drawn(self, run: Enumeration, trips: Trips, trip: int) -> None:
        spell = len(self.log_prior) - 1
        for name, prior in run.priors.items():
            if name in run.listed:
                continue
            again = any(own == spell for own, _ in self.priors.values())
            if name in run.drawn and (again or len(prior.batch_shape) > 1):
                raise UnsupportedError(
                    f"{trips.where(trip)}: the posterior cannot infer {self._world.beliefs.kind!r} "
                    f"beliefs that also switch at unknown times, as at the site {name!r}: they are "
                    "too many to sum over, and would mix too slowly if sampled. Use a catalogue."
                )
            self.priors[name] = spell, prior
        self.drawn |= run.drawn
        self.log_prior[-1] = self.log_prior[-1] + run.log_prior


def spells_of(trips: Trips) -> Iterator[range]:
    """The trips of each spell."""
    bounds = [*np.flatnonzero(trips.opens).tolist(), len(trips)]
    return map(range, bounds, bounds[1:])


def _by_way(facts: Facts, name: str, ways: tuple[int, ...]) -> Tensor:
    """[way, 1 or particle, ...] a fact, with all axes but the particles' made one."""
    value, batch = facts[name], facts.shape_of(name)
    rest = (batch[-1] if batch else 1, *value.shape[len(batch) :])
    return value.expand(*ways, *rest).reshape(-1, *rest)


def _merged(states: list[Tensor]) -> tuple[Tensor, Tensor]:
    """For states [way, ...]: [way] each one's branch, and [branch] its first way."""
    rows = torch.cat([state.flatten(1) for state in states], 1).numpy()
    branches: dict[bytes, int] = {}
    branch = np.array([branches.setdefault(row.tobytes(), len(branches)) for row in rows])
    return torch.from_numpy(branch), torch.from_numpy(np.unique(branch, return_index=True)[1])


def _one_hot(share: Tensor) -> Tensor:
    """[branch, particle] one branch for each particle, drawn by its share."""
    return torch.zeros_like(share).scatter(0, pick(share.T, share.shape[1:])[None], 1.0)
