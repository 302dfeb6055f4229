"""A run's guide as the proposal of importance sampling, whose target is the posterior."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from pyro.ops.stats import fit_generalized_pareto
from scipy.stats import genpareto
from torch import Tensor

from smtom.amortized.guide.program import Proposal
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.simulate import on_its_own
from smtom.bdi.watching import watching
from smtom.bdi.world import World
from smtom.btom.engines import Minds, Weighing, condition_on_prefix, stacked
from smtom.btom.posterior import ChainResult, Posterior, pooled
from smtom.evaluation.pilot import far_apart, pilot_of
from smtom.randomness import seeded, threads

HIGHEST_K_HAT = 0.7  # Beyond it, smoothed weights converge too slowly to rely on.
_WORST_K_HAT = 99.0  # Reported for a tail that cannot be fitted, since JSON has no infinity.
_FEWEST = 5  # Weights, that a tail can be fitted to.
_LEAST_ESS = 0.02  # Of the draws. So few can have a light tail and still say little.
_KEPT_SHARE, _LEAST_KEPT_ESS = 0.4, 0.1  # Of new draws' effective size, and of their number.


class Weights(NamedTuple):
    """Pareto-smoothed importance weights."""

    weight: Tensor  # [draw] summing to one
    khat: float  # The shape of their tail; infinite if it is too short to fit, and 0 if tied.

    @property
    def ess(self) -> float:
        """The effective sample size, as a share of the draws."""
        return float(1 / self.weight.square().sum() / len(self.weight))


def smoothed(log_weight: Tensor) -> Weights:
    """Replace the largest weights by quantiles of a generalised Pareto (Vehtari et al., 2024)."""
    draws = len(log_weight)
    if not log_weight.max() > -torch.inf:
        return Weights(torch.full_like(log_weight, 1 / draws), np.inf)
    size = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))
    weight = (log_weight - log_weight.max()).exp()
    largest, order = weight.topk(size + 1)
    cutoff, above = largest[-1], largest[:-1] > largest[-1] * (1 + 1e-9)
    excess, khat = (largest[:-1] - cutoff)[above].flip(0), 0.0
    if size < _FEWEST or 0 < len(excess) < _FEWEST:
        khat = np.inf
    elif len(excess.log().round(decimals=6).unique()) >= _FEWEST:  # Or else the mind is finite.
        khat, scale = fit_generalized_pareto(excess)
        tail = genpareto.ppf((np.arange(len(excess)) + 0.5) / len(excess), khat, scale=scale)
        weight[order[:-1][above].flip(0)] = (cutoff + torch.from_numpy(tail)).clamp(max=1)
    return Weights(weight / weight.sum(), khat)


@dataclass(frozen=True, eq=False)
class Corrected:
    """An observer that weights a run's draws by the program's density, before each trip.

    Beliefs that can be listed are summed out, and others are drawn from the guide. Its extras are
    `ess`, `khat`, and `answered_by`: "guide", or "sampler" where the weights failed, or where a
    small run of the sampler gives another answer.

    Attributes:
        run: the trained network whose guide draws the minds.
        posterior: the sampler to fall back on. Its `particles` are the number of draws too.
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
        proposal, key = self.run.proposal(trips), (self.posterior.seed, trips.agent, "corrected")
        draws = _WeightedDraws(proposal, self.posterior)
        weights, before, during = [], [], []
        for trip in range(len(trips)):
            with seeded(*key, trip), threads(1), torch.no_grad(), on_its_own():
                minds, own = draws.before(trip)
                weights.append(own)
                minds = minds._replace(weight=minds.weight * own.weight)
                before.append(minds.means(self.world, errors=True))
                rollouts, cuts = self.posterior.particles, seen[trip]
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
        failed = (khat > HIGHEST_K_HAT) | (ess < _LEAST_ESS) | np.isneginf(log_evidence).any(1)
        collapsed = np.stack([one.unevenness for one in during]) * self.posterior.particles
        failed |= (collapsed * _LEAST_ESS > 1).any(1)
        failed |= _contradicted(found, pilot_of(self.posterior)(trips, seen, now=now))
        if failed.any():
            rows = np.flatnonzero(failed)
            early = np.arange(rows[-1] + 1)
            _copy_rows(self.posterior(trips.select(early), seen[early], now=now), found, rows)
        answered_by = np.where(failed, "sampler", "guide")
        return replace(
            found,
            extras={"ess": ess, "khat": khat.clip(max=_WORST_K_HAT), "answered_by": answered_by},
        )


class _WeightedDraws:
    """The guide's draws before each trip in turn.

    New draws must be weighed by all earlier trips. So the old ones are kept, and weighed by one
    more trip, for as long as enough of them count. The cost is then linear in the log's length.
    """

    def __init__(self, proposal: Proposal, posterior: Posterior) -> None:
        self._proposal, self._count = proposal, posterior.particles
        self._weighing = Weighing(posterior.world, proposal.trips, self._count, posterior.engine)
        self._log_ratio = torch.zeros(())  # [draw] log prior − log q
        self._fresh_ess = 1.0

    def before(self, trip: int) -> tuple[Minds, Weights]:
        """The minds before a trip, each draw weighing one, and the draws' weights."""
        if carried := self._weighing.onward(trip):
            weights = smoothed(self._log_ratio + carried[1])
            enough = max(_KEPT_SHARE * self._fresh_ess, _LEAST_KEPT_ESS)
            if weights.ess >= enough and weights.khat <= HIGHEST_K_HAT:
                return carried[0], weights
        proposal = self._proposal.before(trip)
        drawn = proposal.sample(self._count, beliefs=False)
        if self._weighing.needs_beliefs(drawn.mind):
            drawn = proposal.sample(self._count)
        sampled = {name: value for name, value in drawn.sites.items() if name not in drawn.mind}
        minds, log_likelihood = self._weighing.before(trip, drawn.mind, sampled)
        weights = smoothed(drawn.log_ratio + log_likelihood)
        self._log_ratio, self._fresh_ess = drawn.log_ratio, weights.ess
        return minds, weights


def _contradicted(found: Attribution, pilot: Attribution) -> np.ndarray:
    """[trip] whether any field differs by more than the two Monte Carlo errors allow."""
    theirs, apart = _arrays(pilot), []
    for name, ours in _arrays(found).items():
        field = "intention" if name == "intention_now" else name
        error = np.hypot(found.extras[f"{field}_error"], pilot.extras[f"{field}_error"])
        apart.append(far_apart(name.removesuffix("_now"), ours, theirs[name], error))
    return np.any(apart, axis=0)


def _copy_rows(source: Attribution, target: Attribution, rows: np.ndarray) -> None:
    exact = _arrays(source)
    for name, values in _arrays(target).items():
        values[rows] = exact[name][rows]


def _arrays(one: Attribution) -> dict[str, np.ndarray]:
    assert one.closed is not None and one.desire is not None  # noqa: PT018
    now = {f"{name}_now": values for name, values in one.now.items()}
    return {"goal": one.goal, "closed": one.closed, "desire": one.desire, **one.traits, **now}
