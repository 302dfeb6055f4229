"""Markov moves that leave the posterior over particles, times the scouts' tilt, unchanged."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from smtom.bdi.assumptions.options import pick
from smtom.bdi.logspace import log_sum
from smtom.btom.engines.chain import accept
from smtom.btom.engines.general.forward import Forward
from smtom.btom.engines.general.particles import Particles, where
from smtom.btom.engines.general.prior import MindPrior, PriorTable
from smtom.btom.engines.general.proposal import Proposal, RandomWalk
from smtom.btom.engines.general.redraw import by_particle, redraw, shares
from smtom.btom.engines.tempering import STUCK, most_moves

_USUAL_MOVES = 16  # More are made only while the particles are stuck.
_REFIT_EVERY = 4  # Moves.
_ACCEPTANCE = 0.35  # What the step size is tuned for.
_SLOW, _SMALL_STEP = 0.04, 0.6  # A smaller step that renews less than this gives way to redraws.
_FIRST_MOVES = 2  # That count for nothing after a surprise. A drift in the tails does not show.
_FEW = 10  # Effective particles, to which nothing can be fitted.
_DRIFT = 2.5  # Two independent samples differ by this once in 250 times.
_SAME_FINITE = 0.2  # The share of the proposals that keep the finite sites.


class Target(NamedTuple):
    """The density that the particles are moved under."""

    prior: MindPrior
    table: PriorTable
    replay: Callable[[Particles], Forward]  # The pass over the observed trips.
    tilt: Callable[[Particles, Forward], Tensor]  # [particle]


class Scores(NamedTuple):
    """The parts of the target's logarithm at some particles. The last axis is theirs."""

    table: Tensor  # [combination, particle] the mind's prior
    likelihood: Tensor  # [spell, particle]
    drawn: Tensor  # [spell, particle] the prior of the trips' sampled sites
    tilt: Tensor  # [particle]

    @classmethod
    def of(cls, table: Tensor, forward: Forward, tilt: Tensor) -> "Scores":
        """From a pass over the trips."""
        count = forward.log_share.shape[1]
        likelihood, drawn = (
            torch.stack(logs) if logs else tilt.new_zeros(0, count)
            for logs in (forward.log_likelihood, forward.log_prior)
        )
        return cls(table.expand(-1, count), likelihood, drawn, tilt.log().expand(count))

    @property
    def of_trips(self) -> Tensor:
        """[particle] all but the mind's prior."""
        return (self.likelihood + self.drawn).sum(0) + self.tilt


class Mover:
    """Moves particles that have just been resampled.

    The main move proposes the smooth sites and the finite ones together: the second from their
    prior given the first, reweighted by how common each combination has become. A finite site that
    no trip reads is thereby summed out. Where that is slow, parts of the mind are also redrawn.
    """

    def __init__(self, target: Target, particles: Particles, scores: Scores, last: Forward) -> None:
        """`last` is the latest pass over the same trips, for any particles."""
        self._target, self._prior, self._priors = target, target.prior, last.priors
        self.particles, self.scores, self._count = particles, scores, len(particles.combination)

    def run(
        self, step: float, stale: float, effective: float, *, careful: bool
    ) -> tuple[float, str | None]:
        """Move until at most a share of each site is expected to be old.

        Returns the step, and the site that is stuck if there is one.

        Args:
            effective: how many independent particles these are worth.
            careful: they may not show the posterior's shape. So also take steps that are not
                fitted to them, and go on for as long as they drift or spread.
        """
        prior, proposal, slow = self._prior, None, False
        old = dict.fromkeys([*prior.continuous, *self.particles.drawn] or ["mind"], 1.0)
        lumpy = effective < _FEW or prior.smooth != prior.continuous
        careful = careful and bool(prior.smooth)
        for number in range(most_moves(self._count)):
            before, done = self.particles, []
            if careful:
                self._move_mind(RandomWalk(prior.scale()), step)
            if not slow or number % _REFIT_EVERY == 0:
                if prior.smooth and (careful or number % _REFIT_EVERY == 0):
                    proposal = Proposal(prior.unconstrained(self.particles.continuous), effective)
                rate = self._move_mind(proposal, step)
                renewed = rate * (1 - math.sqrt(1 - step**2))
                done += [dict.fromkeys(prior.smooth, renewed), {"mind": rate}]
                crawls = renewed < _SLOW and step < _SMALL_STEP
                slow = crawls and prior.independent and bool(prior.smooth)
                step = min(max(step * math.exp(1.5 * (rate - _ACCEPTANCE)), 0.02), 1.0)
            if prior.continuous and prior.independent and (slow or lumpy):
                done.append(self._redraw_mind())
            if self.particles.drawn:
                done.append(self._redraw_trips())
            for part in done:
                old = {name: share * (1 - part.get(name, 0)) for name, share in old.items()}
            if careful and (number < _FIRST_MOVES or self._has_drifted(before)):
                old |= dict.fromkeys(prior.smooth, 1.0)
            if max(old.values()) <= (stale if number + 1 < _USUAL_MOVES else STUCK):
                return step, None
        return step, max(old, key=old.__getitem__)

    def _has_drifted(self, before: Particles) -> bool:
        """Whether some coordinate's distribution has changed, by Kolmogorov and Smirnov's test."""
        old, new = (self._prior.unconstrained(p.continuous).T for p in (before, self.particles))
        old, new = old.sort(1).values.contiguous(), new.sort(1).values.contiguous()
        gap = torch.searchsorted(new, old) - torch.searchsorted(old, old)
        return bool(gap.abs().max() > _DRIFT * math.sqrt(self._count))

    def _move_mind(self, proposal: Proposal | RandomWalk | None, step: float) -> float:
        """Returns the share that was accepted."""
        prior, old, now = self._prior, self.particles, self.scores
        continuous, gain = old.continuous, torch.zeros(self._count, dtype=torch.float64)
        if proposal is not None:
            free = prior.unconstrained(old.continuous)
            offered, log_ratio = proposal.offer(free, step)
            moved, log_jacobian = prior.constrained(offered)
            gain = log_ratio + log_jacobian - prior.constrained(free)[1]
            inside = gain.isfinite()  # A value on the edge of its support has no density.
            continuous, gain = where(inside, moved, old.continuous), gain.where(inside, -torch.inf)
        table = prior.table(continuous).log_prob.expand(-1, self._count)
        possible = table.amax(0).isfinite()  # Assumptions never meet any other value.
        continuous = where(possible, continuous, old.continuous)
        table = torch.where(possible, table, now.table)

        combination, of_finite = self._propose_finite(table)
        offer = Particles(continuous, combination, old.drawn)
        gain = (gain + of_finite).where(possible, -torch.inf)
        return self._decide(offer, table, gain).mean().item()

    def _propose_finite(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """[particle] combinations, and the log of the mind's prior ratio × their proposal's."""
        old, before = self.particles.combination, self.scores.table
        expected = before.softmax(0).nan_to_num().sum(1).clamp(min=1e-250)
        counts, doubt = torch.bincount(old, minlength=len(expected)), expected.clamp(max=3)
        boost = ((counts + doubt + 0.01 * self._count / len(counts)) / (expected + doubt)).log()
        onward, back = table + boost[:, None], before + boost[:, None]
        new = pick(onward.softmax(0).nan_to_num(1.0).T, (self._count,))
        gain = log_sum(onward, 0) - boost[new] - log_sum(back, 0) + boost[old]
        kept = (table - before).gather(0, old[None])[0]
        same = (torch.rand(self._count) < _SAME_FINITE) & (len(counts) > 1)
        return torch.where(same & kept.isfinite(), old, new), torch.where(same, kept, gain)

    def _redraw_mind(self) -> dict[str, float]:
        """Returns the share of each site that is new."""
        prior, table, old = self._prior, self._target.table, self.particles
        priors, offered, drawn = prior.priors(old.sites(table)), {}, {}
        gain = torch.zeros(self._count, dtype=torch.float64)
        share = shares(self._count, max(value[0].numel() for value in old.continuous.values()))
        for name, value in old.continuous.items():
            drawn[name] = share * (torch.rand(self._count) < max(0.4, 1 / len(old.continuous)))
            offered[name], ratio = redraw(priors[name], value, drawn[name])
            gain = gain + ratio
        offer = old._replace(continuous=offered)
        accepted = self._decide(offer, prior.table(offered).log_prob, gain)
        return {name: float((accepted * own).mean()) for name, own in drawn.items()}

    def _decide(self, offer: Particles, table: Tensor, gain: Tensor) -> Tensor:
        """Accept or reject minds, whose log ratio but for the trips is `gain`. Ones if accepted."""
        old, scores = self.particles, self._score(offer, table)
        accepted = accept(gain + scores.of_trips - self.scores.of_trips)
        continuous = where(accepted, offer.continuous, old.continuous)
        combination = offer.combination.where(accepted, old.combination)
        self.particles = Particles(continuous, combination, old.drawn)
        pairs = zip(scores, self.scores, strict=True)
        self.scores = Scores(*(new.where(accepted, kept) for new, kept in pairs))
        return accepted.double()

    def _redraw_trips(self) -> dict[str, float]:
        """All spells at once, each accepted by itself. Returns the share of each that is new."""
        old, now = self.particles, self.scores
        if any(prior.batch_shape for _, prior in self._priors.values()):
            self._priors = self._target.replay(old).priors  # They depend on minds that have moved.
        share = shares(self._count, max(value[0].numel() for value in old.drawn.values()))
        gain, offered = torch.zeros_like(now.likelihood), {}
        for name, (spell, prior) in self._priors.items():
            value, ratio = redraw(prior, old.drawn[name], share)
            offered[name] = by_particle(ratio > -torch.inf, value, old.drawn[name])
            gain[spell] += ratio
        scores = self._score(old._replace(drawn=offered), now.table)
        gain[-1] += scores.tilt - now.tilt  # Of the spells, it reads only the last.
        accepted = accept(gain + scores.likelihood - now.likelihood)

        taken = {name: accepted[spell] for name, (spell, _) in self._priors.items()}
        drawn = {name: by_particle(taken[name], offered[name], old.drawn[name]) for name in taken}
        self.particles = old._replace(drawn=old.drawn | drawn)
        self.scores = now._replace(
            likelihood=scores.likelihood.where(accepted, now.likelihood),
            drawn=scores.drawn.where(accepted, now.drawn),
            tilt=scores.tilt.where(accepted[-1], now.tilt),
        )
        return {name: float((own * share).mean()) for name, own in taken.items()}

    def _score(self, particles: Particles, table: Tensor) -> Scores:
        forward = self._target.replay(particles)
        return Scores.of(table, forward, self._target.tilt(particles, forward))
