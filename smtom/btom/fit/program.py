"""Draws of an agent's mind in any world, from the general engine's posterior.

With z an agent's sampled sites, y its trips and p the program's density, for any parameters θ

    L(θ) / L(θ₀) = E[p(z, y | θ) / p(z, y | θ₀)],   where z ~ p(z | y, θ₀).

The mean over draws is Monte Carlo maximum likelihood (Geyer, 1994). Finite sites of trips are
summed out of p, as in the engine.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.btom.engines import ENGINES, Latents, log_joint
from smtom.btom.fit.coordinates import At
from smtom.btom.fit.draws import Part, densities, log_mean, run_length
from smtom.btom.fit.marginal import belief_count
from smtom.btom.priors import Priors
from smtom.errors import ImpossibleTripError
from smtom.randomness import threads

_STILL_GOOD = 0.5  # The share of an agent's draws that must count, for them to serve again.


class ProgramDraws(NamedTuple):
    """Posterior draws for each agent. Their densities [agent, draw] are log p(z, y).

    Those are under the characters that the fit began with. Any others enter by their ratio.
    """

    character: Tensor  # [agent, draw]
    x: Tensor  # [agent, draw, category + place] log preferences; none unless desires are Dirichlet
    drawn: Tensor  # [agent, draw] the density plus the priors' `log_joint`, when they were drawn

    def log_likelihood(self, stack: Tensor, mix: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
        """As in `Estimator`, up to a constant."""
        by_priors = priors.log_joint(self.character, self.x if self.x.numel() else None)
        return log_mean(torch.tensordot(mix, stack, 1) + by_priors - self.drawn)

    def part(self, kept: slice) -> "ProgramDraws":
        """As in `Estimator`."""
        return ProgramDraws(*(own[:, kept] for own in self))

    @classmethod
    def joined(cls, each: Sequence["ProgramDraws"]) -> "ProgramDraws":
        """As in `Estimator`."""
        return cls(*map(torch.cat, zip(*each, strict=True)))


def program_draws(
    at: At, draws: int, key: str, fold: int, trips: Trips, old: Part | None
) -> Part | None:
    """Draws for one agent, or None if it is impossible. The old ones are kept if they serve."""
    with threads(1):
        if old and old.values.shape[-1] == draws:
            old = old._replace(values=old.densities(at))
            if old.effective(at.priors) >= _STILL_GOOD * draws:
                return old
        world = at.world(fold)
        chain = ENGINES["general"](world, trips, particles=draws, seed=key)
        try:
            list(chain)
        except ImpossibleTripError:
            return None
        mind, _ = latents = chain.latents()
        length = run_length(draws, len(trips) * len(world.places) * belief_count(world))
        terms = [
            partial(_log_joint, fold, trips, _some(latents, run)) for run in spans(draws, length)
        ]
        values = densities(terms, at)
        character, x = mind["character"][None], _log_preferences(world, mind)
        drawn = values + at.priors.log_joint(character, x if x.numel() else None)
    return Part(terms, ProgramDraws(character, x, drawn), values)


def _log_joint(fold: int, trips: Trips, latents: Latents, at: At) -> Tensor:
    return log_joint(at.world(fold, characters=False), trips, latents)[None]


def _some(latents: Latents, run: slice) -> Latents:
    return Latents(*({name: value[run] for name, value in own.items()} for own in latents))


def _log_preferences(world: World, mind: dict[str, Tensor]) -> Tensor:
    """[1, draw, category + place], in which a place that is alone in its category has zero."""
    if type(world.desires) is not DirichletDesires:
        return torch.zeros(1, len(mind["character"]), 0, dtype=torch.float64)
    theta, *within = (mind[name].clamp(min=1e-300).log() for name in world.desires.unreported)
    phi = theta.new_zeros(len(theta), len(world.places))
    several = [members for members in world.places.members if len(members) > 1]
    for members, logs in zip(several, within, strict=True):
        phi[:, members] = logs
    return torch.cat([theta, phi], 1)[None]
