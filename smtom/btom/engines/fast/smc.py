"""Resample-move sequential Monte Carlo over one agent's preferences, a trip at a time.

The scheme is that of Gilks and Berzuini (2001) and Chopin (2002); see docs/mathematics.md.

A move weighs all trips so far. Where beliefs are sampled, each spell adds noise to the weights that
no move would remove, so moves are spaced geometrically and the time stays in step with the trips.
"""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options, pick
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_sum, safe_log, scaled_exp
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines.batches import by_batch, standard_error, unevenness
from smtom.btom.engines.chain import Latents, MindDraws, accept
from smtom.btom.engines.enumeration import finite_values
from smtom.btom.engines.fast.belief_moves import LONG_SPELL
from smtom.btom.engines.fast.discoveries import Discoveries
from smtom.btom.engines.fast.lattice import Lattice
from smtom.btom.engines.fast.likelihood import shown_by
from smtom.btom.engines.fast.sampled import SampledBeliefs
from smtom.btom.engines.fast.summed import SummedBeliefs
from smtom.btom.engines.minds import Means, MindEdit, Minds, PrefixPosterior, choice_by_batch
from smtom.btom.engines.scouts import Scouts
from smtom.btom.engines.tempering import STUCK, ParticleChain, most_moves, scaled
from smtom.btom.preferences import Preferences
from smtom.btom.priors import visit_counts
from smtom.randomness import threads

_STALE = 0.25  # Moves go on until at most this share of the coordinates is expected to be old,
_USUAL_MOVES = 24  # or until there have been this many and the particles are not stuck.
_FREED = 0.2  # The share of the coordinates that are proposed from the prior after a collapse.
_BELIEFS_EVERY = 6  # Moves of the preferences, for each of the sampled beliefs.
_LEAST_GROWTH = 1.15  # Of the number of trips between two moves, where beliefs are sampled.
_LONG_GROWTH = 1.05  # The same within a long spell, whatever the weights.
_LEAST_TIED_MOVES = 4  # Where such a spell ties its belief to the desire.
_LEAST_PLAIN = 1e-250  # Smaller chances are summed as logarithms.


def beliefs_of(world: World, particles: int) -> SummedBeliefs | SampledBeliefs:
    """The beliefs of some particles before any trip: summed out if they are listed or few."""
    initial = world.beliefs.initial()
    if isinstance(initial, Options):
        return SummedBeliefs(Lattice(world), particles)
    if few := finite_values(initial):
        vectors, log_probs = few
        return SummedBeliefs(Lattice(world, Options(vectors.double(), log_probs.exp())), particles)
    return SampledBeliefs(world, particles)


def _keep_freed_memory() -> None:
    """Stop glibc from handing each array of weights back to the system, and faulting it in again.

    It keeps freed memory up to twice the largest block that it has seen freed (see mallopt(3)).
    This block is never touched, and the faults would take a fifth of the engine's time.
    """
    np.empty(30_000_000, np.uint8)


class FastChain(ParticleChain):
    """Each particle is a set of preferences. The character is summed out."""

    factorises = True
    _log_likelihood: Tensor  # [particle]
    _drawn_to: tuple[object, Tensor, Tensor] | None  # What `_choice` computed last.

    def __init__(
        self, world: World, trips: Trips, *, particles: int, seed: int, chain: int = 0
    ) -> None:
        super().__init__(world, trips, particles=particles, seed=seed, chain=chain)
        _keep_freed_memory()
        self._scouts = Scouts.of(Preferences(world).feature_moments())
        self._prior = Preferences(world, boosts=self._scouts.boosts)
        with self.randomness("prior") as rng:
            self._beliefs = beliefs_of(world, particles)
            self._become(
                self._prior.sample(particles, rng), torch.zeros(particles, dtype=torch.float64)
            )
        self._share = 0.5  # Of the coordinates, that a partial move redraws.
        self._moved = 0  # How many trips had been observed at the last move.

    def enter(self, trip: int) -> None:
        if isinstance(self._beliefs, SampledBeliefs):
            with self.randomness(trip) as rng:
                self._refresh_sampled(trip, rng)
                self._beliefs.renew(self.trips, trip, self._desire, self._weight)
                self._beliefs.enter(self.trips, trip)
        else:
            if self._degenerate:
                with self.randomness(trip) as rng:
                    self._rejuvenate(rng)
            with threads(1), torch.no_grad():
                self._beliefs.enter(self.trips, trip)
        self._situation = situation_of(self.world, self.trips, trip)

    @property
    def _present(self) -> Tensor:
        """[belief, particle] the weights of the minds."""
        return (self._beliefs.log_share + self._log_weight).exp()

    def minds(self) -> Minds:
        belief = self._beliefs.vectors
        mind = {"desire": self._desire, "belief": belief, "own_belief": belief}
        noticed = torch.zeros(belief.shape[-1], dtype=torch.bool)  # Only a policy reads it.
        return Minds(self._situation | mind | {"noticed": noticed}, self._present)

    def _during(
        self, trip: int, seen: np.ndarray, *, now: bool, edit: MindEdit | None
    ) -> PrefixPosterior:
        if now or edit or self.world.sight:
            return super()._during(trip, seen, now=now, edit=edit)
        with threads(1), torch.no_grad():
            evidence = torch.from_numpy(self.prefix_evidence(trip, seen))
            log_joint = self._log_choice_by_batch(trip) + evidence[:, None]  # [cut, batch, place]
            log_evidence = log_joint.flatten(1).logsumexp(1)
            sums = (log_joint - log_evidence[:, None, None]).exp().nan_to_num()
            goal, error = sums.sum(1).numpy(), standard_error(sums, mass := sums.sum(2)).numpy()
        means = {"goal": goal, "goal_error": error}
        return PrefixPosterior(log_evidence.numpy(), means, unevenness(mass).numpy())

    def observe(self, trip: int) -> None:
        self.log_evidence.append(self._take_in(trip, f"{trip} observed"))

    def _weigh(self, trip: int) -> None:
        self._of_trip = self._trip_log_likelihood(trip)

    def _gain(self, step: float) -> Tensor:
        return (self._beliefs.log_share + scaled(self._of_trip, step)).logsumexp(0)

    def _absorb(self, step: float, gain: Tensor) -> None:
        joint = self._beliefs.log_share + scaled(self._of_trip, step)
        self._beliefs.log_share = joint - gain.nan_to_num(neginf=0.0)
        self._log_likelihood = self._log_likelihood + gain

    def _move_within(self, trip: int, power: float, rng: np.random.Generator) -> None:
        self._rejuvenate(rng, power=power)

    def _fork(self, edit: MindEdit | None) -> Self | None:
        if edit:  # Its likelihood is not the program's, and cannot take an edit.
            return None
        fork = copy.copy(self)
        fork._beliefs = self._beliefs.copy()
        return fork

    def draws(self) -> MindDraws:
        with self.randomness("draws") as rng:
            self._rejuvenate(rng, stale=0.02, scouts=False)
            beliefs = self._beliefs.sample(self._desire)
            character = pick(self._prior.character_probs(self._x), (len(self._x),))
            order = torch.randperm(len(self._x))  # Resampling leaves relatives side by side.
        sites = {"character": character[order], **self._prior.sites(self._x[order])}
        return MindDraws(sites, self._desire[order], beliefs.transpose(0, 1)[order])

    def latents(self) -> Latents:
        sites, _, belief = self.draws()
        if isinstance(self._beliefs, SummedBeliefs):
            return Latents(sites, {})
        openings = np.flatnonzero(self.trips.opens)
        return Latents(sites, {f"belief_{trip}": belief[:, trip].double() for trip in openings})

    def hindsight(self) -> Means:
        _, desire, belief = self.draws()
        found = {"closed": 1 - belief.numpy().mean(0), "desire": desire.numpy().mean(0)}
        found["closed_error"] = np.sqrt(found["closed"] * (1 - found["closed"]) / len(desire))
        found["desire_error"] = np.sqrt(desire.numpy().var(0) / len(desire))
        for name in ("desire", "desire_error"):  # They are the same before every trip.
            found[name] = np.tile(found[name], (len(self.trips), 1))
        return found

    def _choice_by_batch(self, trip: int) -> Tensor:
        """[batch, place] the parts of E[P(goal | mind, the present trip's start)]."""
        allowed = self.world.planner.allowed[self._situation["start"]]
        return choice_by_batch(self._choice(trip), allowed, self._present)

    def _log_choice_by_batch(self, trip: int) -> Tensor:
        """[batch, place] their logarithms, even where they underflow."""
        log_share = self._beliefs.log_share
        if not self.world.choice.underflows:
            choice = self._choice_by_batch(trip)
            allowed = self.world.planner.allowed[self._situation["start"]]
            tiny = (choice.sum(0) < _LEAST_PLAIN) & allowed
            if not tiny.any() or log_share.nan_to_num(neginf=0.0).min() > np.log(_LEAST_PLAIN):
                return safe_log(choice)
        log_weight = (log_share + self._log_weight)[..., None]
        log_joint = self.world.log_choose(self.minds().facts) + log_weight
        scaled_joint, peak = scaled_exp(log_sum(log_joint, 0), 0)
        return safe_log(by_batch(scaled_joint.T).T) + peak

    def _choice(self, trip: int) -> Tensor:
        """[belief, particle, place] the choice rule's weights."""
        choice, vectors, start = self.world.choice, self._beliefs.vectors, self._situation["start"]
        context = int(start) if choice.uses_start else None, trip if choice.keywords else None
        kept = self._drawn_to
        if kept is None or kept[0] != context or not torch.equal(kept[1], vectors):
            read, belief = choice.read(self._situation), vectors[..., : len(self.world.places)]
            weights = choice.weights(self._desire, belief, choice.declared_start(start), **read)
            kept = context, vectors, weights.expand(len(vectors), *self._desire.shape)
            self._drawn_to = kept
        return kept[2]

    def _trip_log_likelihood(self, trip: int) -> Tensor:
        """[belief, particle]."""
        if isinstance(self._beliefs, SummedBeliefs) and self.world.sight:
            discovery = self._beliefs.lattice.discovery(self.trips, trip)
            return Discoveries(self.world, self.trips, [discovery]).log_likelihoods(self._desire)[0]
        shown, log_scale = shown_by(self.world, self.trips, trip)
        if self.world.choice.underflows:
            log_joint = self.world.log_choose(self.minds().facts) + safe_log(torch.tensor(shown))
            return log_sum(log_joint, -1) + log_scale
        allowed = self.world.planner.allowed[self._situation["start"]].double()
        weights = self._choice(trip)
        wanted, total = (torch.stack([torch.from_numpy(shown), allowed]) @ weights.mT).unbind(1)
        return safe_log((wanted / total).nan_to_num_(0.0)) + log_scale  # No goal gives 0 / 0.

    def _refresh_sampled(self, trip: int, rng: np.random.Generator) -> None:
        """Move or only resample, where beliefs are sampled.

        A long spell is moved even while the weights are even: it may be about to make a belief
        likely that no particle holds.
        """
        grown, degenerate = trip >= _LEAST_GROWTH * self._moved, self._degenerate
        long = trip >= LONG_SPELL and not self.trips.opens[trip - LONG_SPELL + 1 : trip + 1].any()
        overdue = long and trip >= _LONG_GROWTH * self._moved + 1
        if self._collapsed or overdue or (grown and degenerate):
            self._rejuvenate(rng)
        elif degenerate:
            self._become(*self._resample(rng))

    def _resample(self, rng: np.random.Generator, *, scouts: bool = True) -> tuple[Tensor, Tensor]:
        """The preferences that are kept, and their log-likelihood."""
        kept = self._resampled(self._prior.features(self._x, self._desire) if scouts else {}, rng)
        self._prior = self._prior.boosted(self._scouts.boosts)
        self._beliefs.take(kept)
        return self._x[kept], self._log_likelihood[kept]

    def _become(self, x: Tensor, log_likelihood: Tensor) -> None:
        self._x, self._desire, self._log_likelihood = x, self._prior.desire(x), log_likelihood
        self._weigh_by_tilt(self._prior.tilt(x))
        self._drawn_to = None

    def _rejuvenate(
        self,
        rng: np.random.Generator,
        stale: float = _STALE,
        *,
        power: float | None = None,
        scouts: bool = True,
    ) -> None:
        """Resample and move, between two trips or, given a `power`, within the present one."""
        beliefs, self._moved = self._beliefs, len(self.log_evidence) + (power is not None)
        beliefs.condition(self.trips, self._moved, power or 1.0)
        visits = visit_counts(self.world, self.trips.goals[: self._moved])
        sample, collapsed = (self._x, self._log_likelihood, self._weight.sqrt()), self._collapsed
        x, likelihood = self._resample(rng, scouts=scouts)
        if isinstance(beliefs, SampledBeliefs):
            x, likelihood = beliefs.move(self._prior, x)
            if not collapsed:
                # Differences under the same beliefs are free of those beliefs' noise.
                other = x[torch.randperm(len(x))]
                gain = beliefs.evaluate(self._prior.desire(other))[0] - likelihood
                sample = other - x, gain, gain.isfinite().double()
        proposal = self._prior.fitted(*sample, visits)

        # Whole redraws also cross between characters, and are used while they are accepted often.
        old, share = 1.0, 1.0
        tied = isinstance(beliefs, SampledBeliefs) and beliefs.tied
        least = _LEAST_TIED_MOVES if tied else 1
        if collapsed:
            least = _USUAL_MOVES
        for number in range(1, most_moves(self.particles) + 1):
            x, likelihood, rate = self._move(proposal, share, x, likelihood, rng)
            if collapsed:  # The tilt may be wrong. This frees what the trips say nothing about.
                x, likelihood, _ = self._move(self._prior, _FREED, x, likelihood, rng)
            if isinstance(beliefs, SampledBeliefs) and (tied or number % _BELIEFS_EVERY == 0):
                x, likelihood = beliefs.move(self._prior, x)
            old *= 1 - rate * share
            if old <= (stale if number < _USUAL_MOVES else STUCK) and number >= least:
                break
            if share < 1:
                share = self._share = float(np.clip(share * np.exp(2 * (rate - 0.35)), 0.01, 0.9))
            elif rate < 0.15:
                share = self._share
        else:
            raise self.stuck(self._moved - 1, "this agent's preferences")
        self._become(x, likelihood)
        if power is not None and isinstance(beliefs, SampledBeliefs):
            beliefs.look_again()

    def _move(
        self,
        proposal: Preferences,
        share: float,
        x: Tensor,
        likelihood: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Tensor, float]:
        """Redraw a share of the coordinates. Also returns how often that was accepted."""
        offered_x, log_ratio = proposal.refresh(x, share, rng)
        offered, log_share = self._beliefs.evaluate(self._prior.desire(offered_x))
        accepted = accept(offered - likelihood + log_ratio)
        self._beliefs.log_share = torch.where(accepted, log_share, self._beliefs.log_share)
        x = torch.where(accepted[:, None], offered_x, x)
        return x, torch.where(accepted, offered, likelihood), float(accepted.double().mean())
