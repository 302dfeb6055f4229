"""Draws of a whole mind from a run's guide: as they come, or resampled to be the posterior's."""

import numpy as np
import torch

from smtom.amortized.guide.program import Proposed
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.bdi.traits import summary
from smtom.btom.engines import MindDraws
from smtom.btom.posterior import Posterior, distance
from smtom.evaluation.corrected import HIGHEST_K_HAT, smoothed
from smtom.evaluation.pilot import far_apart, pilot_of
from smtom.randomness import seeded, threads

_LEAST_ROUNDS, _MOST_ROUNDS = 4, 16  # For a chain. Each proposes as many draws as are wanted.


def guide_draws(run: Run, posterior: Posterior, trips: Trips) -> list[MindDraws]:
    """[chain] the guide's own draws, as many as the posterior has particles."""
    proposal, chains = run.proposal(trips), []
    for chain in range(posterior.chains):
        with seeded(posterior.seed, trips.agent, chain), threads(1):
            chains.append(_as_draws(run, proposal.sample(posterior.particles)))
    return chains


def resampled_draws(run: Run, posterior: Posterior, trips: Trips) -> list[MindDraws] | None:
    """[chain] draws by sampling importance resampling; None if they cannot be relied on.

    A chain proposes until its effective sample size is the number of draws that it keeps.
    """
    proposal, wanted = run.proposal(trips), posterior.particles
    doubts = run(trips, np.ones((len(trips), 1), np.int64)).extras["doubt"]
    if set(doubts[-1]) - {"", "start"}:  # The guide never proposes a start.
        return None
    chains = []
    for chain in range(posterior.chains):
        parts, log_weights = [], []
        with seeded(posterior.seed, trips.agent, chain), threads(1):
            for rounds in range(1, _MOST_ROUNDS + 1):
                drawn = proposal.sample(wanted, scored=True)
                parts.append(_as_draws(run, drawn))
                log_weights.append(drawn.log_ratio + drawn.log_likelihood)
                weights = smoothed(torch.cat(log_weights))
                if rounds >= _LEAST_ROUNDS and weights.ess * rounds >= 1:
                    break
                if rounds >= _LEAST_ROUNDS and weights.ess * _MOST_ROUNDS < 1:
                    return None
            if weights.khat > HIGHEST_K_HAT:
                return None
            kept = torch.multinomial(weights.weight, wanted, replacement=True)
        sites = {name: torch.cat([p.sites[name] for p in parts])[kept] for name in drawn.sites}
        desire = torch.cat([part.desire for part in parts])[kept]
        chains.append(MindDraws(sites, desire, torch.cat([part.belief for part in parts])[kept]))
    return None if _contradicted(posterior, trips, chains[0]) else chains


def _contradicted(posterior: Posterior, trips: Trips, draws: MindDraws) -> bool:
    """Whether a small run of the sampler finds another mind than the draws' mean."""
    pilot = pilot_of(posterior)(trips, np.ones((len(trips), 1), np.int64), hindsight=True)
    values = {"closed": 1 - draws.belief.double(), "desire": draws.desire}
    values |= {n: summary(prior, draws.sites[n]) for n, prior in posterior.world.traits.items()}
    for name, own in values.items():
        theirs = pilot.hindsight[name]
        mean, spread = (np.broadcast_to(v.numpy(), theirs.shape) for v in (own.mean(0), own.std(0)))
        ours = distance(name, spread * np.sqrt(2 / len(own)), 1)  # Resampling adds as much again.
        error = np.hypot(ours, pilot.extras[f"{name}_hindsight_error"])
        if far_apart(name, mean, theirs, error).any():
            return True
    return False


def _as_draws(run: Run, drawn: Proposed) -> MindDraws:
    count = len(drawn.log_ratio)
    belief = torch.stack([facts["belief"].expand(count, -1) for facts in drawn.facts], 1)
    belief = belief.bool() if belief.equal(belief.round()) else belief.float()
    desires = [facts["desire"].expand(count, -1) for facts in drawn.facts]
    desire = torch.stack(desires, 1) if run.world.desire_varies else desires[0]
    return MindDraws(drawn.sites, desire, belief)
