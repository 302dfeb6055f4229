"""Exact enumeration where every latent site is finite, and otherwise resample-move SMC.

The second is Chopin's (2002) iterated batch importance sampling, with the finite sites of each
spell summed out for every particle.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import pick
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum
from smtom.bdi.walks.walk import systematic
from smtom.bdi.world import World
from smtom.btom.engines.chain import Chain, Latents, MindDraws, is_degenerate
from smtom.btom.engines.evidence import no_mind, route_log_prob
from smtom.btom.engines.general.forward import Forward, spells_of
from smtom.btom.engines.general.moves import Mover, Particles
from smtom.btom.engines.general.prior import MindPrior
from smtom.btom.engines.minds import Means, Minds, stacked
from smtom.errors import UnsupportedError

MOST_MOVED = 2_000  # Combinations of the mind's finite sites, where particles are moved.
_STALE, _STALE_DRAWS = 0.3, 0.1  # How much of a particle may be old after moving.


class GeneralChain(Chain):
    """The particles are draws of the mind or, if it is finite, all of its values."""

    def __init__(
        self, world: World, trips: Trips, *, particles: int, seed: int | str, chain: int = 0
    ) -> None:
        super().__init__(world, trips, particles=particles, seed=seed, chain=chain)
        self._step = 0.7
        with self.randomness("prior"):
            self._prior = MindPrior(world)
            self._exhaustive = not self._prior.continuous and not self._trips_draw()
            continuous = self._prior.sample(particles)
            self._table = self._prior.table(continuous)
            if self._exhaustive:
                combination = (self._table.log_prob[:, 0] > -torch.inf).nonzero()[:, 0]
                self._log_weight = self._table.log_prob[combination, 0].log_softmax(0)
            else:
                self._require_movable()
                combination = pick(self._table.log_prob.softmax(0).T, (particles,))
                self._log_weight = _even(particles)
            self._particles = Particles(continuous, combination, {})
            self._forward = self._replay(self._particles)
        self.exact = self._exhaustive and not world.decides_on_the_way

    def enter(self, trip: int) -> None:
        with self.randomness(trip) as rng:
            if not self._exhaustive and is_degenerate(self._log_weight.exp()):
                self._rejuvenate(rng, _STALE)
            self._forward.enter(self.trips, trip)
        self._require_variety(trip)

    def observe(self, trip: int) -> None:
        with self.randomness(f"{trip} observed"):
            log_weight = self._log_weight + self._forward.observe(self.trips, trip)
        if (evidence := log_sum(log_weight, 0)) == -torch.inf:
            raise no_mind(self.world, self.trips, trip)
        self._log_weight = log_weight - evidence
        self.log_evidence.append(float(evidence) - route_log_prob(self.world, self.trips, trip))

    def minds(self) -> Minds:
        return Minds(self._forward.facts, (self._forward.log_share + self._log_weight).exp())

    def hindsight(self) -> Means:
        with self.randomness("hindsight") as rng:
            if not self._exhaustive:
                self._rejuvenate(rng, _STALE)
            weight, particles = self._log_weight.exp(), self._current()
            histories = self._histories(particles, sample=False)
            return stacked([Minds(f, share * weight).means(self.world) for f, share in histories])

    def draws(self) -> MindDraws:
        with self.randomness("draws") as rng:
            particles = self._equally_weighted(rng)
            beliefs, desires = [], []
            for facts, chosen in self._histories(particles, sample=True):
                belief = (facts["belief"] * chosen[..., None]).sum(0)
                beliefs.append(belief.bool() if belief.equal(belief.round()) else belief.float())
                desires.append(facts["desire"].expand(self.particles, -1))
        desire = torch.stack(desires, 1) if self.world.desire_varies else desires[0]
        return MindDraws(particles.sites(self._table), desire, torch.stack(beliefs, 1))

    def latents(self) -> Latents:
        with self.randomness("draws") as rng:
            particles = self._equally_weighted(rng)
        return Latents(particles.sites(self._table), particles.drawn)

    def _equally_weighted(self, rng: np.random.Generator) -> Particles:
        if not self._exhaustive:
            self._rejuvenate(rng, _STALE_DRAWS)
        kept = systematic(self._log_weight.exp().numpy(), self.particles, rng)
        return self._current().take(torch.from_numpy(rng.permutation(kept)))

    def _current(self) -> Particles:
        return self._particles._replace(drawn=self._forward.drawn)

    def _replay(self, particles: Particles) -> Forward:
        forward = Forward(self.world, self._mind(particles), particles.drawn)
        return forward.through(self.trips, range(len(self.log_evidence)))

    def _mind(self, particles: Particles) -> Facts:
        return self._prior.facts(particles.sites(self._table))

    def _histories(self, particles: Particles, *, sample: bool) -> Iterator[tuple[Facts, Tensor]]:
        mind = self._mind(particles)
        for spell in spells_of(self.trips):
            forward = Forward(self.world, mind, particles.drawn, smoothing=True)
            yield from forward.through(self.trips, spell).smoothed(sample=sample)

    def _rejuvenate(self, rng: np.random.Generator, stale: float) -> None:
        weight = self._log_weight.exp()
        kept = torch.from_numpy(systematic(weight.numpy(), self.particles, rng))
        mover = Mover(self._prior, self._replay, self._current(), self._forward, kept)
        self._step = mover.run(self._step, stale, effective=float(1 / weight.square().sum()))
        self._particles, self._forward = mover.particles, self._replay(mover.particles)
        self._log_weight = _even(self.particles)

    def _trips_draw(self) -> bool:
        """Whether a trip has a site that is too large to sum over."""
        table = self._prior.table({})
        likeliest = Particles({}, table.log_prob.argmax()[None], {})
        forward = Forward(self.world, self._prior.facts(likeliest.sites(table)), {})
        forward.enter(self.trips, 0)
        return bool(forward.drawn)

    def _require_variety(self, trip: int) -> None:
        """Refuse to go on once sampled beliefs give no chance to a place that may be open."""
        opening = trip - self.trips.spell_positions[trip]
        belief = self._forward.drawn.get(f"belief_{opening}")
        if belief is None:
            return
        held_open = (belief[self._log_weight > -torch.inf] > 0).any(0)
        if self.trips.opens[trip]:
            self._may_be_open = held_open
        elif (lost := self._may_be_open & ~held_open).any():
            raise UnsupportedError(
                f"{self.trips.where(trip)}: the general engine samples the beliefs "
                f"{self.world.beliefs.kind!r}, and every particle now holds "
                f"{self.world.places.things[int(lost.nonzero()[0])]!r} closed, so it would call a "
                "trip there impossible. Use --engine fast if that covers this world. Otherwise "
                "raise --particles, cut the log into shorter spells, or use a catalogue."
            )

    def _require_movable(self) -> None:
        if self._prior.combinations > MOST_MOVED:
            raise UnsupportedError(
                f"The finite parts of this mind ({', '.join(self._table.finite)}) have "
                f"{self._prior.combinations:,} combinations, and beside sampled ones they may have "
                f"{MOST_MOVED:,}. Give them fewer values, or make every latent variable finite."
            )


def _even(particles: int) -> Tensor:
    return torch.full((particles,), -np.log(particles), dtype=torch.float64)
