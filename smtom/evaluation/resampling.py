"""Draws of a whole mind from a run's guide: as they come, or resampled to be the posterior's."""

import numpy as np
import torch

from smtom.amortized.guide.program import Proposed
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.btom.engines import MindDraws
from smtom.btom.posterior import Posterior
from smtom.evaluation.importance import (
    guide_covers_beliefs,
    scouts_cover_minds,
    smoothed,
)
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
    if not (scouts_cover_minds(run.world, wanted) and guide_covers_beliefs(run.world)):
        return None
    doubts = run(trips, np.ones((len(trips), 1), np.int64)).extras["doubt"]
    if set(doubts[-1]) - {"", "start"}:  # The guide never proposes a start.
        return None
    chains = []
    for chain in range(posterior.chains):
        parts, log_weights, missed = [], [], []
        with seeded(posterior.seed, trips.agent, chain), threads(1):
            for rounds in range(1, _MOST_ROUNDS + 1):
                drawn = proposal.sample(wanted, scored=True, scouts=True)
                parts.append(_as_draws(run, drawn))
                log_weights.append(drawn.log_ratio + drawn.log_likelihood)
                missed.append(drawn.missed)
                weights = smoothed(torch.cat(log_weights), torch.cat(missed))
                if rounds >= _LEAST_ROUNDS and weights.ess * rounds >= 1:
                    break
                if rounds >= _LEAST_ROUNDS and weights.ess * _MOST_ROUNDS < 1:
                    return None
            if not weights.are_sound:
                return None
            kept = torch.multinomial(weights.weight, wanted, replacement=True)
        sites = {name: torch.cat([p.sites[name] for p in parts])[kept] for name in drawn.sites}
        desire = torch.cat([part.desire for part in parts])[kept]
        chains.append(MindDraws(sites, desire, torch.cat([part.belief for part in parts])[kept]))
    return chains


def _as_draws(run: Run, drawn: Proposed) -> MindDraws:
    count = len(drawn.log_ratio)
    belief = torch.stack([facts["belief"].expand(count, -1) for facts in drawn.facts], 1)
    belief = belief.bool() if belief.equal(belief.round()) else belief.float()
    desires = [facts["desire"].expand(count, -1) for facts in drawn.facts]
    desire = torch.stack(desires, 1) if run.world.desire_varies else desires[0]
    return MindDraws(drawn.sites, desire, belief)
