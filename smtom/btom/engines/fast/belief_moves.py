"""Metropolis-Hastings moves of sampled beliefs, which are [spell, particle, thing] as spells open.

Given the desire, spells are independent, so `redraw` moves them all at once. But a place that a
long spell avoids is either closed or unwanted, and a move of the belief alone cannot cross from
one to the other. `swap` changes both together.
"""

import torch
from torch import Tensor

from smtom.bdi.assumptions.options import pick
from smtom.bdi.world import World
from smtom.btom.engines.chain import accept
from smtom.btom.engines.fast.spells import Spells, log_chance, log_prior
from smtom.btom.preferences import Preferences
from smtom.btom.priors import single_visits

LONG_SPELL = 8  # Trips, from which on avoidance ties a belief to the desire.
_LONG_SHARE = 0.15  # Of all trips. Otherwise the other spells fix the desire.
_SELDOM = 0.1  # A thing that is open in fewer beliefs than this is proposed more often than that.
_MOST_OPEN, _MOST_OPEN_VISITED = 0.95, 0.998
_REOPENED = 0.85  # The chance of each of a category's places, when it is proposed open.


def defensive(open_share: Tensor, visited: Tensor) -> Tensor:
    """[spell, thing] rates at which to propose things as open, given how often they are.

    About one of those that are seldom open is open in each proposal.
    """
    least = 1 / (3 + (open_share < _SELDOM).sum(-1, keepdim=True))
    return open_share.maximum(least).minimum(torch.where(visited, _MOST_OPEN_VISITED, _MOST_OPEN))


def redraw(
    world: World, spells: Spells, desire: Tensor, first: Tensor, sweeps: int
) -> tuple[Tensor, Tensor]:
    """Propose some entries afresh. Returns the beliefs, and their log-likelihood [particle]."""
    rate = defensive(first.sum(1).double() / first.shape[1], spells.visited)

    def weigh(beliefs: Tensor) -> tuple[Tensor, Tensor]:
        likelihood = spells.log_likelihood(desire, beliefs)
        return likelihood, likelihood + log_prior(world, beliefs) - log_chance(rate, beliefs)

    likelihood, log_weight = weigh(first)
    for _ in range(sweeps):
        redrawn = 1 - torch.rand(*first.shape[:2], 1)  # The share of the entries.
        level = torch.rand(first.shape) / redrawn
        proposed = torch.where(level < 1, level < rate.float()[:, None], first)
        offered, offered_weight = weigh(proposed)
        accepted = accept(offered_weight - log_weight)
        first = torch.where(accepted[..., None], proposed, first)
        likelihood = torch.where(accepted, offered, likelihood)
        log_weight = torch.where(accepted, offered_weight, log_weight)
    return first, likelihood.sum(0)


def long_spells(spells: Spells) -> Tensor:
    """[spell] whether `swap` applies."""
    return spells.lengths >= max(LONG_SPELL, _LONG_SHARE * int(spells.lengths.sum()))


def swap(
    prior: Preferences, spells: Spells, x: Tensor, first: Tensor, log_likelihood: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """In one long spell, close a place or category and want it more, or open it and want it less.

    Returns the preferences, the beliefs and their log-likelihood [particle].
    """
    places, particles = prior.world.places, len(x)
    spell = int(pick(long_spells(spells).double(), ()))
    # Each coordinate of the preferences governs a block of things: a category's, or one place.
    blocks = torch.zeros(x.shape[1], first.shape[-1], dtype=torch.bool)
    blocks[:, : len(places)] = single_visits(prior.world).T > 0
    avoided = ~(blocks & spells.visited[spell]).any(1)
    if not avoided.any():
        return x, first, log_likelihood
    coordinate = pick(blocks.sum(1).double() * avoided, (particles,))
    block, old = blocks[coordinate], first[spell]

    closing = (old & block).any(1)
    rate = torch.where(block.sum(1) > 1, _REOPENED, 1.0).double()[:, None]
    reopened = torch.rand(old.shape) < rate
    new = torch.where(block, reopened & ~closing[:, None], old)
    opened = torch.where(closing[:, None], old, new)
    log_opening = torch.where(opened, rate, 1 - rate).where(block, 1.0).log().sum(1)
    sign = torch.where(closing, 1.0, -1.0)
    size = torch.rand(particles, dtype=torch.float64) * spells.lengths[spell].double().log1p()
    shift = torch.zeros_like(x).scatter(1, coordinate[:, None], (sign * size)[:, None])
    offered_x, gain = prior.shifted(x, shift)

    proposed = first.clone()
    proposed[spell] = new
    offered = spells.log_likelihood(prior.desire(offered_x), proposed).sum(0)
    before, later = log_prior(prior.world, torch.stack([old, new]))
    gain = gain + offered - log_likelihood + later - before + sign * log_opening
    accepted = accept(gain) & (opened & block).any(1)
    return (
        torch.where(accepted[:, None], offered_x, x),
        torch.where(accepted[:, None], proposed, first),
        torch.where(accepted, offered, log_likelihood),
    )
