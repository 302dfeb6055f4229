"""Exact enumeration where every latent site is finite, and otherwise resample-move SMC.

The second is Chopin's (2002) iterated batch importance sampling, with the finite sites of each
spell summed out for every particle.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines.chain import Latents, MindDraws
from smtom.btom.engines.evidence import route_log_prob
from smtom.btom.engines.general.forward import Forward, spells_of
from smtom.btom.engines.general.moves import Mover, Scores, Target
from smtom.btom.engines.general.particles import (
    MIND_FAMILIES,
    UNUSUAL,
    Particles,
    Regions,
    with_unusual,
)
from smtom.btom.engines.general.prior import MindPrior
from smtom.btom.engines.minds import (
    Means,
    MindEdit,
    Minds,
    PrefixPosterior,
    require_numbers,
    stacked,
)
from smtom.btom.engines.scouts import SHARE, Scouts
from smtom.btom.engines.tempering import ParticleChain, scaled
from smtom.errors import ImpossibleTripError, UnsupportedError
from smtom.randomness import systematic

_Result = TypeVar("_Result")
MOST_MOVED = 2_000  # Combinations of the mind's finite sites, where particles are moved.
# The share of scouts with unusual beliefs, where one route can show many of their entries at once.
_SEARCHING = 0.3
_TABLES = 5  # About how many sets of shut barriers one particle's belief passes through in a spell.
_SCOUTS_EACH = 2  # For each combination of the mind's finite sites.
# How much of a particle may be old after moving: usually, after a surprise, and for draws.
_STALE, _STALE_CAREFUL, _STALE_DRAWS = 0.4, 0.2, 0.1
_MANY_COPIES = 0.025  # Of one particle, as a share of all. It is then far from the others.


class GeneralChain(ParticleChain):
    """The particles are draws of the mind or, if it is finite, all of its values."""

    _forward: Forward  # The pass so far.
    _observed: Forward  # The same after the present trip, once that has been weighed.
    _edit: MindEdit | None = None  # Of the minds on the present trip.

    def __init__(
        self, world: World, trips: Trips, *, particles: int, seed: int | str, chain: int = 0
    ) -> None:
        super().__init__(world, trips, particles=particles, seed=seed, chain=chain)
        self._draws = particles
        self._begin(stretch=True)
        self.exact = not (self.sampled or world.goals_are_rolled_out)

    def enter(self, trip: int) -> None:
        self._guarded(partial(self._enter, trip), trip, entered=False)

    def during(
        self, trip: int, seen: np.ndarray, *, now: bool = False, edit: MindEdit | None = None
    ) -> PrefixPosterior:
        work = partial(super().during, trip, seen, now=now, edit=edit)
        return self._guarded(work, trip, entered=True)

    def observe(self, trip: int) -> None:
        take_in = partial(self._take_in, trip, f"{trip} observed")
        log_evidence = self._guarded(take_in, trip, entered=True)
        self.log_evidence.append(log_evidence - route_log_prob(self.world, self.trips, trip))
        self._forward = self._observed

    def minds(self) -> Minds:
        return Minds(self._forward.facts, self._forward.log_share.exp() * self._weight)

    def hindsight(self) -> Means:
        with self.randomness("hindsight") as rng:
            if self.sampled:
                self._rejuvenate(rng, _STALE)
            histories = self._histories(self._particles, sample=False)
            minds = [Minds(facts, share * self._weight) for facts, share in histories]
            return stacked([own.means(self.world, errors=self.sampled) for own in minds])

    def draws(self) -> MindDraws:
        with self.randomness("draws") as rng:
            particles = self._equally_weighted(rng)
            beliefs, desires = [], []
            for facts, chosen in self._histories(particles, sample=True):
                belief = (facts["belief"] * chosen[..., None]).sum(0)
                beliefs.append(belief.bool() if belief.equal(belief.round()) else belief.float())
                desires.append(facts["desire"].expand(self._draws, -1))
        desire = torch.stack(desires, 1) if self.world.desire_varies else desires[0]
        return MindDraws(particles.sites(self._table), desire, torch.stack(beliefs, 1))

    def latents(self) -> Latents:
        with self.randomness("draws") as rng:
            particles = self._equally_weighted(rng)
        return Latents(particles.sites(self._table), particles.drawn)

    def _begin(self, *, stretch: bool) -> None:
        """Draw the particles of the prior, with or without scouts in the traits' tails."""
        self._step_size, self._scouts, self.log_evidence = 0.7, Scouts(), []
        with self.randomness("prior") as rng:
            self._prior = MindPrior(self.world)
            self.sampled = bool(self._prior.continuous) or self._trips_draw()
            self._table = self._prior.table(self._prior.sample(16))
            if self.sampled:
                self._require_movable()
                # No combination of the finite sites may be without a particle.
                self.particles = max(self._draws, 2 * _SCOUTS_EACH * self._prior.combinations)
                each = _SCOUTS_EACH * self._prior.combinations / self.particles
                self._shares = {"finite": each} if each > SHARE else {}
                stretched = self.world.traits if stretch else ()
                self._regions = Regions(self._prior, self._table, stretched)
                self._particles, log_weight = self._regions.first(self.particles, self._shares, rng)
                self._tilt = (-log_weight).nan_to_num(posinf=0.0).softmax(0)
            else:
                combination = (self._table.log_prob[:, 0] > -torch.inf).nonzero()[:, 0]
                self._particles = Particles({}, combination, {})
                log_weight = self._table.log_prob[combination, 0]
            self._log_weight = log_weight.log_softmax(0)
            self._forward = self._replay(self._particles)

    def _guarded(self, work: Callable[[], _Result], trip: int, *, entered: bool) -> _Result:
        """Do some work. If an assumption fails, begin again without scouts in the traits' tails.

        A rule may overflow at values that no agent has. Any other fault then comes a second time.
        """
        try:
            return work()
        except (ImpossibleTripError, UnsupportedError):
            raise
        except Exception:
            if not (self.sampled and self._regions.stretches):
                raise
        self._begin(stretch=False)
        for earlier in range(trip):
            self.enter(earlier)
            self.observe(earlier)
        if entered:
            self.enter(trip)
        return work()

    def _enter(self, trip: int) -> None:
        with self.randomness(trip) as rng:
            if self.sampled and self._degenerate:
                self._rejuvenate(rng, _STALE)
            forward = self._forward.copy()
            forward.enter(self.trips, trip)
            if new := forward.drawn.keys() - self._forward.drawn.keys():
                share = _SEARCHING if self.world.routes_are_evidence else SHARE
                self._shares = {**self._shares, UNUSUAL: share}
                for name in sorted(new):
                    _, prior = forward.priors[name]
                    value, weight = with_unusual(prior, forward.drawn[name], share)
                    self._forward.drawn[name], self._tilt = value, self._tilt / weight
                    self._log_weight = (self._log_weight + weight.log()).log_softmax(0)
                forward = self._forward.copy()
                forward.enter(self.trips, trip)
            self._forward, self._particles = forward, self._particles._replace(drawn=forward.drawn)
        require_numbers(forward.facts["desire"], self.trips, trip)
        if self.world.sight and not self.world.policy:
            self._require_room()

    def _weigh(self, trip: int) -> None:
        with self.randomness(f"{trip} weighed"):
            self._observed = self._forward.copy()
            self._of_trip = self._observed.observe(self.trips, trip, self._edit)

    def _gain(self, step: float) -> Tensor:
        return scaled(self._of_trip, step)

    def _absorb(self, step: float, gain: Tensor) -> None:
        """The likelihood is tempered after its sum over the beliefs, which are left as they are."""

    def _move_within(self, trip: int, power: float, rng: np.random.Generator) -> None:
        self._rejuvenate(rng, _STALE, power=power)

    def _fork(self, edit: MindEdit | None) -> Self:
        fork = copy.copy(self)
        fork._edit = edit
        return fork

    def _equally_weighted(self, rng: np.random.Generator) -> Particles:
        if self.sampled:
            self._rejuvenate(rng, _STALE_DRAWS, scouts=False)
        kept = systematic(self._weight.numpy(), self._draws, rng)
        return self._particles.take(torch.from_numpy(rng.permutation(kept)))

    def _replay(self, particles: Particles, power: float | None = None) -> Forward:
        """The pass over the observed trips, and then over a power of the present one."""
        forward = Forward(self.world, self._mind(particles), particles.drawn)
        trip = len(self.log_evidence)
        forward.through(self.trips, range(trip))
        if power is not None:
            forward.enter(self.trips, trip)
            earlier = forward.log_likelihood[-1]
            of_trip = forward.observe(self.trips, trip, self._edit)
            forward.log_likelihood[-1] = earlier + scaled(of_trip, power)
        return forward

    def _mind(self, particles: Particles) -> Facts:
        return self._prior.facts(particles.sites(self._table))

    def _histories(self, particles: Particles, *, sample: bool) -> Iterator[tuple[Facts, Tensor]]:
        mind = self._mind(particles)
        for spell in spells_of(self.trips):
            forward = Forward(self.world, mind, particles.drawn, smoothing=True)
            yield from forward.through(self.trips, spell).smoothed(sample=sample)

    def _rejuvenate(
        self,
        rng: np.random.Generator,
        stale: float,
        *,
        power: float | None = None,
        scouts: bool = True,
    ) -> None:
        """Resample and move, between two trips or, given a `power`, within the present one."""
        forward, trip = self._forward.copy(), len(self.log_evidence)
        if power is not None:
            forward.log_likelihood[-1] = forward.log_likelihood[-1] + scaled(self._of_trip, power)
        features = self._regions.features(self._particles, forward) if scouts else {}
        if power is None and self.trips.opens[trip : trip + 1].any():  # The last spell is over.
            features = {family: features[family] for family in MIND_FAMILIES if family in features}
        effective, kept = float(1 / self._weight.square().sum()), self._resampled(features, rng)

        def tilt(particles: Particles, own: Forward) -> Tensor:
            return self._scouts.tilt(self._regions.features(particles, own, self._scouts.boosts))

        table = self._prior.table(self._particles.continuous).log_prob
        scores = Scores.of(table, forward, self._scouts.tilt(features))
        target = Target(self._prior, self._table, partial(self._replay, power=power), tilt)
        scores = Scores(*(part[..., kept] for part in scores))
        mover = Mover(target, self._particles.take(kept), scores, forward)
        copies = int(torch.bincount(kept).max())
        if careful := power is not None or copies > max(_MANY_COPIES * self.particles, 10):
            stale = min(stale, _STALE_CAREFUL)
        self._step_size, site = mover.run(self._step_size, stale, effective, careful=careful)
        if site:
            is_trait = site in self.world.all_traits
            what = f"the trait {site!r}" if is_trait else "this agent's beliefs"
            raise self.stuck(trip if power else trip - 1, what)
        self._particles = mover.particles
        self._weigh_by_tilt(mover.scores.tilt.exp())
        self._resume(mover.scores, entered=power is not None)

    def _resume(self, scores: Scores, *, entered: bool) -> None:
        """Make the pass of particles that have moved. Only their last spell is run again."""
        trip = len(self.log_evidence)
        forward = Forward(self.world, self._mind(self._particles), self._particles.drawn)
        if len(scores.likelihood):
            forward.log_likelihood = [*scores.likelihood[:-1]]
            forward.log_prior = [*scores.drawn[:-1]]
            forward.priors = dict(self._forward.priors)
            last = trip if entered else trip - 1
            forward.through(self.trips, range(last - self.trips.spell_positions[last], trip))
        if entered:
            forward.enter(self.trips, trip)
        self._forward = forward

    def _trips_draw(self) -> bool:
        """Whether a trip has a site that is too large to sum over."""
        table = self._prior.table({})
        likeliest = Particles({}, table.log_prob.argmax()[None], {})
        forward = Forward(self.world, self._prior.facts(likeliest.sites(table)), {})
        forward.enter(self.trips, 0)
        return bool(forward.drawn)

    def _require_room(self) -> None:
        """Refuse at once if sampled beliefs will need more of the planner's tables than fit."""
        detours, barriers = self.world.detours, len(self.world.places.barriers)
        detours.make_room()
        foreseen = _TABLES * self.particles * int(self.trips.opens.sum())
        if self._forward.drawn and min(2**barriers, foreseen) > detours.room:
            raise detours.too_many()

    def _require_movable(self) -> None:
        if self._prior.combinations > MOST_MOVED:
            raise UnsupportedError(
                f"The finite parts of this mind ({', '.join(self._table.finite)}) have "
                f"{self._prior.combinations:,} combinations, and beside sampled ones they may have "
                f"{MOST_MOVED:,}. Give them fewer values, or make every latent variable finite."
            )
