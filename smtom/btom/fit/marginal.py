"""Draws of an agent's preferences, where the fast engine sums over its beliefs.

With x an agent's log preferences, p their prior and L the likelihood of its goals, L(x) is close to
exp(m · x) for some pseudo-counts m. So

    ∫ p(x) L(x) dx = E_p[exp(m · x)] · E_q[L(x) / exp(m · x)],   where q(x) ∝ p(x) exp(m · x).

The first factor has a closed form under Dirichlet priors. The second is estimated by importance
sampling, with draws that are reweighted as the priors change.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines import DesireLikelihood
from smtom.btom.fit.coordinates import At
from smtom.btom.fit.draws import MOST_CELLS, Part, densities, log_mean, run_length
from smtom.btom.preferences import Preferences
from smtom.btom.priors import Priors, single_visits, visit_counts
from smtom.randomness import seeded, stream, threads

_MOST_SHARED = 30_000_000  # Numbers in the table of one-trip agents' likelihoods and its slopes.
# Shares of the draws that come from weaker tilts. They bound the weights where the full one errs:
# a defensive mixture (Hesterberg, 1995).
_WEAKER = {0.5: 0.17, 0.0: 0.03}


class OwnDraws(NamedTuple):
    """Draws for each agent, from the prior times Σ exp(offset + counts · x) over a few tilts.

    Their densities [agent, draw] are log L(x).
    """

    counts: Tensor  # [agent, tilt, category + place]
    offset: Tensor  # [agent, tilt]
    x: Tensor  # [agent, draw, category + place]
    drawn: Tensor  # [agent, draw] the prior's `log_density`, when they were drawn
    tilt: Tensor  # [agent, draw] the logarithm of that sum

    def log_likelihood(self, stack: Tensor, mix: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
        """As in `Estimator`."""
        reweighted = (priors.log_density(self.x) - self.drawn).log_softmax(1)
        total, weights = log_mean(torch.tensordot(mix, stack, 1) - self.tilt + reweighted)
        tilted = (priors.log_moment(self.counts) + self.offset).logsumexp(1)
        return total + (tilted + math.log(weights.shape[1])).sum(), weights

    def part(self, kept: slice) -> "OwnDraws":
        """As in `Estimator`."""
        return self._replace(x=self.x[:, kept], drawn=self.drawn[:, kept], tilt=self.tilt[:, kept])

    @classmethod
    def joined(cls, each: Sequence["OwnDraws"]) -> "OwnDraws":
        """As in `Estimator`."""
        return cls(*map(torch.cat, zip(*each, strict=True)))


class SharedDraws(NamedTuple):
    """One set of draws from the prior, for all agents of one trip.

    Such agents leave much unidentified. With shared draws the estimate is a proper distribution
    over goals, so that its noise cannot pass for information, as that of separate draws would.
    Their densities [start, place + 1, draw] are P(goal | draw, start) times the weight of the
    draw's belief, and last that weight.
    """

    visit: Tensor  # [place, category + place] the counts of one trip to each
    x: Tensor  # [draw, category + place]
    drawn: Tensor  # [draw] the prior's `log_density`, when they were drawn
    desire: Tensor  # [draw, place]
    agents: Tensor  # [start, place] how many, of those who are possible

    def log_likelihood(self, stack: Tensor, mix: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
        """As in `Estimator`. The mean desire is known, and corrects the draws' mean."""
        weight = (priors.log_density(self.x) - self.drawn).softmax(0)
        means = torch.tensordot(mix, stack @ weight, 1).clamp(min=1e-100)
        plain = means[:, :-1] / means[:, -1:]
        known = plain * priors.log_moment(self.visit).exp() / (weight @ self.desire)
        known = known * (plain.sum(1) / known.sum(1))[:, None]
        # Every agent bears the noise of the one set of weights.
        return (self.agents * known.log()).sum(), self.agents.sum().sqrt() * weight[None]

    def part(self, kept: slice) -> "SharedDraws":
        """As in `Estimator`."""
        return self._replace(x=self.x[kept], drawn=self.drawn[kept], desire=self.desire[kept])

    @classmethod
    def joined(cls, each: Sequence["SharedDraws"]) -> "SharedDraws":
        """As in `Estimator`, for parts with the same draws."""
        return each[0]._replace(agents=torch.cat([one.agents for one in each]))


def own_draws(
    at: At, draws: int, key: str, fold: int, trips: Trips, counts: Tensor
) -> tuple[Part | None, Tensor]:
    """Draws for one agent, or None if it is impossible; and better pseudo-counts for next time."""
    world, rng = at.world(fold), stream(key, trips.agent)
    sizes = [math.ceil(share * draws) for share in _WEAKER.values()]
    sizes = [draws - sum(sizes), *sizes]
    tilts = torch.stack([strength * counts for strength in (1, *_WEAKER)])
    with seeded(key, trips.agent), threads(1):
        proposals, priors = [Preferences(world, tilt) for tilt in tilts], Priors.of(world)
        x = torch.cat([q.sample(size, rng) for q, size in zip(proposals, sizes, strict=True)])
        desire = proposals[0].desire(x)
        proposal = DesireLikelihood.proposal(world, trips, desire)
        contexts = len(trips) if world.choice.keywords else min(len(trips), len(world.places))
        length = run_length(draws, contexts * len(world.places) * belief_count(world))
        terms = [
            partial(_given_desire, fold, trips, some, proposal, f"{key} {number}")
            for number, some in enumerate(desire.split(length))
        ]
        if not ((values := densities(terms, at)) > -torch.inf).any():
            return None, counts
        offset = (torch.tensor(sizes).double() / draws).log() - priors.log_moment(tilts)
        tilt = (offset + x @ tilts.T).logsumexp(1)
        weight = (values[0] - tilt).softmax(0).clamp(max=0.5 / draws**0.5)
        better = proposals[0].fitted(x, values[0], weight, visit_counts(world, trips.goals))
    estimator = OwnDraws(*(own[None] for own in (tilts, offset, x, priors.log_density(x), tilt)))
    return Part(terms, estimator, values), better.counts.clamp(min=0)


def _given_desire(
    fold: int, trips: Trips, desire: Tensor, proposal: Tensor | None, key: str, at: At
) -> Tensor:
    """[1, draw] the log-likelihood of goals, and under sight routes, over all beliefs."""
    with seeded(key, trips.agent, "beliefs"):
        return DesireLikelihood(at.world(fold, characters=False), trips)(desire, proposal)[None]


def belief_count(world: World) -> int:
    """Roughly how many beliefs each draw is weighed under."""
    listed = world.listed_beliefs
    return len(listed.values) if listed else min(2 ** len(world.places.things), 64)


def shared_draws(
    at: At, draws: int, key: str, folds: Sequence[int], log: Sequence[Trips]
) -> tuple[list[Part], np.ndarray]:
    """Up to this many draws, for agents who each have one finished trip; and who is possible."""
    world = at.world()
    places, initial = world.places, world.beliefs.initial()
    nodes, goals = np.array([(trips.paths[0][0], trips.goals[0]) for trips in log]).T
    alike = nodes if world.choice.uses_start else world.planner.allowed.numpy()[nodes]
    kinds = np.column_stack([folds, alike])
    _, first, start = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
    layers = 1 + min(at.space.declared_size, 8)
    draws = min(draws, max(128, _MOST_SHARED // (layers * len(first) * len(places))))
    prior = Preferences(world)
    with seeded(key):
        x, sampled = prior.sample(draws, stream(key)), initial.sample([draws]).double()
    desire, drawn = prior.desire(x), Priors.of(world).log_density(x)
    beliefs = sampled, initial.log_prob(sampled)
    agents = np.zeros((len(first), len(places)))
    np.add.at(agents, (start.ravel(), goals), 1)
    listed = len(initial.values) if isinstance(initial, Options) else 1
    parts = []
    for rows in spans(len(first), MOST_CELLS // (listed * desire.numel())):
        starts = [(folds[agent], int(nodes[agent])) for agent in first[rows]]
        term = partial(_goal_chances, starts, desire, *beliefs)
        agents[rows] *= (values := term(at))[:, :-1].any(-1).numpy()
        estimator = SharedDraws(single_visits(world), x, drawn, desire, torch.tensor(agents[rows]))
        parts.append(Part([term], estimator, values))
    return parts, agents[start.ravel(), goals] > 0


def _goal_chances(
    starts: Sequence[tuple[int, int]], desire: Tensor, sampled: Tensor, drawn: Tensor, at: At
) -> Tensor:
    """The densities of `SharedDraws` for some folds and nodes. Listed beliefs are summed over."""
    found = []
    for fold, node in starts:
        world = at.world(fold, characters=False)
        if isinstance(beliefs := world.beliefs.initial(), Options):
            vectors, weight = beliefs.values.double()[:, None], beliefs.probs[:, None]
        else:
            vectors, weight = sampled[None], (beliefs.log_prob(sampled) - drawn).exp()[None]
        chances = world.goal_probs(desire, vectors, torch.tensor(node)) * weight[..., None]
        found.append(torch.cat([chances.sum(0).T, weight.sum(0).expand(1, len(desire))]))
    return torch.stack(found)
