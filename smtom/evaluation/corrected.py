"""A run's guide as the proposal of importance sampling, whose target is the posterior."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from smtom.amortized.guide.program import Proposal
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.simulate import on_its_own
from smtom.bdi.watching import watching
from smtom.bdi.world import World
from smtom.btom.engines import Minds, Weighing, condition_on_prefix, stacked
from smtom.btom.posterior import ChainResult, Posterior, pooled
from smtom.errors import SmtomError
from smtom.evaluation.fallback import with_posterior
from smtom.evaluation.importance import (
    Weights,
    guide_covers_beliefs,
    scouts_cover_minds,
    smoothed,
)
from smtom.randomness import seeded, threads

_WORST_K_HAT = 99.0  # Reported for a tail that cannot be fitted, since JSON has no infinity.
# Of the draws, before a trip and after its prefix. So few can have a light tail and say little.
_LEAST_ESS, _LEAST_PREFIX_ESS = 0.05, 0.02
_KEPT_SHARE, _LEAST_KEPT_ESS = 0.4, 0.1  # Of new draws' effective size, and of their number.


@dataclass(frozen=True, eq=False)
class Corrected:
    """An observer that weights a run's draws by the program's density, before each trip.

    Beliefs that can be listed are summed out, and others are drawn from the guide. Its extras are
    the Monte Carlo errors, `ess`, `khat`, and `answered_by`: "guide", or "sampler" where the
    weights failed. The sampler answers throughout in a world whose minds the draws might miss.

    Attributes:
        run: the trained network whose guide draws the minds.
        posterior: the sampler to fall back on. Its `particles` times `chains` are the draws.
    """

    run: Run
    posterior: Posterior

    def __post_init__(self) -> None:
        # The weights come from the posterior's world, so the run's moment does not matter.
        self.run.require(self.posterior.world.replace(moment=self.run.world.moment))

    @property
    def name(self) -> str:
        """The model's name, marked."""
        return f"{self.run.name} (corrected)"

    @property
    def world(self) -> World:
        """That of the run and of the posterior."""
        return self.posterior.world

    @property
    def watching(self) -> "Corrected":
        """The same for someone who watches each trip from its start."""
        return replace(self, posterior=watching(self.posterior))

    def __call__(self, trips: Trips, seen: np.ndarray, *, now: bool = False) -> Attribution:
        draws = _WeightedDraws(self.run.proposal(trips), self.posterior)
        if self._covers_minds and (guide_covers_beliefs(self.world) or not draws.have_beliefs):
            # A rule may overflow for a scout. The sampler copes, or meets any other fault again.
            with suppress(SmtomError, ArithmeticError, ValueError):
                return self._corrected(draws, trips, seen, now=now)
        unweighted = np.zeros(len(trips))
        return _noted(self.posterior(trips, seen, now=now), unweighted, unweighted + np.inf, True)

    @cached_property
    def _covers_minds(self) -> bool:
        return scouts_cover_minds(self.world, self.posterior.particles * self.posterior.chains)

    def _corrected(
        self, draws: "_WeightedDraws", trips: Trips, seen: np.ndarray, *, now: bool
    ) -> Attribution:
        key = self.posterior.seed, trips.agent, "corrected"
        weights, before, during = [], [], []
        for trip in range(len(trips)):
            with seeded(*key, trip), threads(1), torch.no_grad(), on_its_own():
                minds, own = draws.before(trip)
                weights.append(own)
                minds = minds._replace(weight=minds.weight * own.weight)
                before.append(minds.means(self.world, errors=True))
                rollouts, cuts = draws.count, seen[trip]
                during.append(
                    condition_on_prefix(
                        self.world,
                        minds,
                        trips,
                        trip,
                        cuts,
                        rollouts=rollouts,
                        key=key,
                        now=now,
                        sampled=True,
                    )
                )
        log_evidence = np.stack([one.log_evidence for one in during])
        means = stacked([one.means for one in during])
        found = pooled([ChainResult(stacked(before), np.zeros(seen.shape), means, {})])

        ess, khat = np.array([(own.ess, own.khat) for own in weights]).T
        failed = np.array([not own.are_sound for own in weights]) | (ess < _LEAST_ESS)
        failed |= np.isneginf(log_evidence).any(1)
        collapsed = np.stack([one.unevenness for one in during]) * draws.count
        failed |= (collapsed * _LEAST_PREFIX_ESS > 1).any(1)
        return _noted(with_posterior(found, self.posterior, trips, seen, failed), ess, khat, failed)


class _WeightedDraws:
    """The guide's draws before each trip in turn.

    New draws must be weighed by all earlier trips. So the old ones are kept, and weighed by one
    more trip, for as long as enough of them count. The cost is then linear in the log's length.
    """

    def __init__(self, proposal: Proposal, posterior: Posterior) -> None:
        self._proposal, self.count = proposal, posterior.particles * posterior.chains
        self._weighing = Weighing(posterior.world, proposal.trips, self.count, posterior.engine)
        self._fresh_ess = 1.0
        with seeded("trial"), torch.no_grad(), on_its_own():
            self._drawn = proposal.before(0).sample(self.count, beliefs=False)
            self.have_beliefs = self._weighing.needs_beliefs(self._drawn.mind)

    def before(self, trip: int) -> tuple[Minds, Weights]:
        """The minds before a trip, each draw weighing one, and the draws' weights."""
        if carried := self._weighing.onward(trip):
            weights = smoothed(self._drawn.log_ratio + carried[1], self._drawn.missed)
            enough = max(_KEPT_SHARE * self._fresh_ess, _LEAST_KEPT_ESS)
            if weights.ess >= enough and weights.are_sound:
                return carried[0], weights
        drawn = self._proposal.before(trip).sample(
            self.count, beliefs=self.have_beliefs, scouts=True
        )
        sampled = {name: value for name, value in drawn.sites.items() if name not in drawn.mind}
        minds, log_likelihood = self._weighing.before(trip, drawn.mind, sampled)
        weights = smoothed(drawn.log_ratio + log_likelihood, drawn.missed)
        self._drawn, self._fresh_ess = drawn, weights.ess
        return minds, weights


def _noted(
    found: Attribution, ess: np.ndarray, khat: np.ndarray, failed: np.ndarray | bool
) -> Attribution:
    answered_by = np.where(np.broadcast_to(failed, ess.shape), "sampler", "guide")
    extras = {"ess": ess, "khat": khat.clip(max=_WORST_K_HAT), "answered_by": answered_by}
    return replace(found, extras=found.extras | extras)
