"""The likelihood of a world near a given one, where the fast engine covers both.

With x an agent's log preferences, p their prior and L the likelihood of its goals, L(x) is close to
exp(m · x) for some pseudo-counts m. So

    ∫ p(x) L(x) dx = E_p[exp(m · x)] · E_q[L(x) / exp(m · x)],   where q(x) ∝ p(x) exp(m · x).

The first factor has a closed form under Dirichlet priors. The second is estimated by importance
sampling, with draws that are reweighted as the priors change, so the estimate is differentiable in
them. Assumptions' parameters enter as variants of the world, all evaluated on the same draws.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines import DesireLikelihood
from smtom.btom.preferences import Preferences
from smtom.btom.priors import Priors, single_visits, visit_counts
from smtom.randomness import seeded, stream, threads

LARGEST_LOG = 600.0  # Of a weight, so that sums of weights stay finite.
_MOST_SHARED = 30_000_000  # Numbers in the table of one-trip agents' likelihoods.
# Shares of the draws that come from weaker tilts. They bound the weights where the full one errs:
# a defensive mixture (Hesterberg, 1995).
_WEAKER = {0.5: 0.17, 0.0: 0.03}


class OwnDraws(NamedTuple):
    """Draws for each agent, from the prior times Σ exp(offset + counts · x) over a few tilts."""

    counts: Tensor  # [agent, tilt, category + place]
    offset: Tensor  # [agent, tilt]
    x: Tensor  # [agent, draw, category + place]
    drawn: Tensor  # [agent, draw] the prior's `log_density`, when they were drawn
    importance_weights: Tensor  # [agent, variant, draw] likelihood / that sum / exp(scale)
    scale: Tensor  # [agent]

    def log_likelihood(self, priors: Priors) -> tuple[Tensor, Tensor]:
        """[variant] of all possible agents' goals; and the variance that reweighting has added."""
        weight = (priors.log_density(self.x) - self.drawn).softmax(1)
        log_mean = (self.importance_weights @ weight[..., None])[..., 0].clamp(min=1e-300).log()
        tilted = (priors.log_moment(self.counts) + self.offset).logsumexp(1) + self.scale
        possible = self.importance_weights[:, 0].any(1).double()
        return possible @ (tilted[:, None] + log_mean), possible @ added_variance(weight)

    def effective(self) -> Tensor:
        """[agent] how many draws count; NaN for an agent who is impossible."""
        return _effective_size(self.importance_weights[:, 0])

    def part(self, kept: slice) -> "OwnDraws":
        """Some of the draws."""
        x, drawn, weights = self.x[:, kept], self.drawn[:, kept], self.importance_weights[..., kept]
        return self._replace(x=x, drawn=drawn, importance_weights=weights)


class SharedDraws(NamedTuple):
    """One set of draws from the prior, for all agents of one trip.

    Such agents leave much unidentified. With shared draws the estimate is a proper distribution
    over goals, so that its noise cannot pass for information, as that of separate draws would.
    """

    visit: Tensor  # [place, category + place] the counts of one trip to each
    x: Tensor  # [draw, category + place]
    drawn: Tensor  # [draw] the prior's `log_density`, when they were drawn
    desire: Tensor  # [draw, place]
    mass: Tensor  # [variant, draw] the weight of each draw's belief
    chances: Tensor  # [variant, start, place, draw] P(goal | draw, start) · mass
    trips: Tensor  # [agent, 2] start and goal
    agents: Tensor  # [start, place] how many, of those who are possible

    def log_likelihood(self, priors: Priors) -> tuple[Tensor, Tensor]:
        """As `OwnDraws.log_likelihood`. The mean desire is known, and corrects the draws' mean."""
        weight = (priors.log_density(self.x) - self.drawn).softmax(0)
        plain = self.chances @ weight / (self.mass @ weight)[:, None, None]
        known = plain * priors.log_moment(self.visit).exp() / (weight @ self.desire)
        known = known * (plain.sum(2) / known.sum(2).clamp(min=1e-100))[..., None]
        total = (self.agents * known.clamp(min=1e-300).log()).sum((1, 2))
        return total, self.agents.sum() * added_variance(weight)

    def effective(self) -> Tensor:
        """As `OwnDraws.effective`."""
        return _effective_size(self.chances[0])[self.trips.unbind(1)]

    def part(self, kept: slice) -> "SharedDraws":
        """Some of the draws."""
        x, drawn, desire = self.x[kept], self.drawn[kept], self.desire[kept]
        mass, chances = self.mass[:, kept], self.chances[..., kept]
        return self._replace(x=x, drawn=drawn, desire=desire, mass=mass, chances=chances)


def own_draws(
    variants: Sequence[World], draws: int, key: str, trips: Trips, counts: Tensor
) -> tuple[OwnDraws, Tensor]:
    """Draws for one agent's trips, and better pseudo-counts for the next time."""
    world, rng = variants[0], stream(key, trips.agent)
    sizes = [math.ceil(share * draws) for share in _WEAKER.values()]
    sizes = [draws - sum(sizes), *sizes]
    tilts = torch.stack([strength * counts for strength in (1, *_WEAKER)])
    with seeded(key, trips.agent), threads(1), torch.no_grad():
        proposals, priors = [Preferences(world, tilt) for tilt in tilts], Priors.of(world)
        x = torch.cat([q.sample(size, rng) for q, size in zip(proposals, sizes, strict=True)])
        offset = (torch.tensor(sizes).double() / draws).log() - priors.log_moment(tilts)
        likelihood = _given_desire(variants, trips, proposals[0].desire(x), key)
        log_weights = likelihood - (offset + x @ tilts.T).logsumexp(1)
        scale = log_weights[0].max().nan_to_num(neginf=0.0)
        importance_weights = (log_weights - scale).clamp(max=LARGEST_LOG).exp()
        if importance_weights[0].any():
            visits = visit_counts(world, trips.goals)
            cap = float(importance_weights[0].mean()) * draws**0.5 / 2
            weight = importance_weights[0].clamp(max=cap)
            counts = proposals[0].fitted(x, likelihood[0], weight, visits).counts.clamp(min=0)
        parts = tilts, offset, x, priors.log_density(x), importance_weights, scale
    return OwnDraws(*(part[None] for part in parts)), counts


def shared_draws(
    variants: Sequence[World], draws: int, key: str, log: Sequence[Trips]
) -> SharedDraws:
    """Up to this many draws, for agents who each have one finished trip."""
    world, places = variants[0], variants[0].places
    nodes, goals = np.array([(trips.paths[0][0], trips.goals[0]) for trips in log]).T
    uses_start = any(variant.choice.uses_start for variant in variants)
    alike = nodes if uses_start else world.planner.allowed.numpy()[nodes]
    _, first, start = np.unique(alike, axis=0, return_index=True, return_inverse=True)
    draws = min(draws, max(128, _MOST_SHARED // (len(variants) * len(first) * len(places))))
    prior, initial = Preferences(world), world.beliefs.initial()
    with seeded(key):
        x, sampled = prior.sample(draws, stream(key)), initial.sample([draws]).double()
    desire, mass = prior.desire(x), x.new_ones(len(variants), draws)
    chances = x.new_empty(len(variants), len(first), len(places), draws)
    for number, variant in enumerate(variants):
        if isinstance(beliefs := variant.beliefs.initial(), Options):
            vectors, weight = beliefs.values.double()[:, None], beliefs.probs[:, None]
        else:
            mass[number] = (beliefs.log_prob(sampled) - initial.log_prob(sampled)).exp()
            vectors, weight = sampled[None], mass[number, None]
        for row, node in enumerate(torch.from_numpy(nodes[first])):
            each = variant.goal_probs(desire, vectors, node)
            chances[number, row] = (each * weight[..., None]).sum(0).T
    trips = torch.from_numpy(np.column_stack([start.ravel(), goals]))
    agents = x.new_zeros(chances.shape[1:3]).index_put(trips.unbind(1), x.new_ones(()), True)
    visit, drawn = single_visits(world), Priors.of(world).log_density(x)
    return SharedDraws(visit, x, drawn, desire, mass, chances, trips, agents * chances[0].any(-1))


def _effective_size(weight: Tensor) -> Tensor:
    """The effective sample size, (Σ w)² / Σ w²."""
    return weight.sum(-1).square() / weight.square().sum(-1)


def added_variance(weight: Tensor) -> Tensor:
    """Σ w² − 1/n for normalised weights: their mean's variance, less that of equal weights."""
    return weight.square().sum(-1) - 1 / weight.shape[-1]


def _given_desire(variants: Sequence[World], trips: Trips, desire: Tensor, key: str) -> Tensor:
    """[variant, draw] the log-likelihood of goals, and under sight routes, over all beliefs."""
    found, likelihoods = [], [DesireLikelihood(world, trips) for world in variants]
    for likelihood in likelihoods:
        with seeded(key, trips.agent, "beliefs"):
            found.append(likelihood(desire, like=likelihoods[0]))
    return torch.stack(found)
