"""The prior over preferences, and proposals for moving particles that need no conjugacy.

A particle is one vector of logarithms, log θ and then log φ. The character is summed out.

A proposal leaves prior(x) · exp(m · x) unchanged, which is again a mixture of Dirichlets. The
pseudo-counts m are a regression of the particles' log-likelihoods on x. Metropolis-Hastings then
corrects for whatever the regression misses, so any choice rule gets an exact move.
"""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from smtom.bdi.assumptions.options import pick
from smtom.bdi.world import World
from smtom.btom.priors import Priors, single_visits

_TINY = 1e-100  # Smaller gamma variates are drawn again, as logarithms.
_LEAST_LOG = -400.0  # Of a desire, so that a choice rule's products stay above zero.
_WIDEST_GAP = 25.0  # Nats. A share that is this much smaller than another is as good as nothing.


class Preferences:
    """prior(x) · exp(counts · x) · tilt(x), normalised.

    The tilt is one, plus `boosts` times the `features`. It gives rare minds more of the draws.
    """

    def __init__(
        self, world: World, counts: Tensor | float = 0.0, boosts: Mapping[str, Tensor] | None = None
    ) -> None:
        self._boosts = boosts or {}
        self.world, self.categories = world, len(world.places.categories)
        self._priors = priors = Priors.of(world)
        # Negative counts are allowed, as long as every concentration stays well above zero.
        self.counts = torch.maximum(torch.as_tensor(counts), -priors.alpha.amin(0) / 2)
        self.alpha, self.groups = priors.alpha + self.counts, priors.groups
        self._character_probs = priors.tilted(self.counts).softmax(0)

    def boosted(self, boosts: Mapping[str, Tensor]) -> "Preferences":
        """The same with another tilt."""
        other = copy.copy(self)
        other._boosts = boosts
        return other

    def desire(self, x: Tensor) -> Tensor:
        """[particle, place] π = θ · φ."""
        logs = x[:, : self.categories] @ self.world.places.membership.T + x[:, self.categories :]
        if logs.min() < _LEAST_LOG:
            logs = torch.where(logs.amin(1, keepdim=True) < _LEAST_LOG, _narrowed(logs), logs)
        return logs.exp()

    def character_probs(self, x: Tensor) -> Tensor:
        """[particle, character] P(character | preferences), which trips do not change."""
        return self._priors.by_character(x).softmax(1)

    def log_density(self, x: Tensor) -> Tensor:
        """[particle] of the prior, over the preferences themselves rather than their logarithms."""
        return self._priors.log_density(x) - x.sum(1)

    def features(self, x: Tensor, desire: Tensor) -> dict[str, Tensor]:
        """[particle, ...] the chance of each character, and the desire for each place."""
        return {"character": self.character_probs(x), "place": desire}

    def feature_moments(self) -> dict[str, tuple[Tensor, Tensor]]:
        """The features' means and mean squares, without the tilt. A character's is a bound."""
        chances = self._character_probs
        mean, onward = self._mean_desire(0), self._mean_desire(1)
        return {
            "character": (chances, chances),
            "place": (chances @ mean, chances @ (mean * onward)),
        }

    def tilt(self, x: Tensor) -> Tensor:
        """[particle]."""
        found = x.new_ones(len(x))
        for family, feature in (("character", self.character_probs), ("place", self.desire)):
            if family in self._boosts:
                found += feature(x) @ self._boosts[family]
        return found

    def sites(self, x: Tensor) -> dict[str, Tensor]:
        """[particle, ...] the preferences under the model's names."""
        theta, phi = x[:, : self.categories].exp(), x[:, self.categories :].exp()
        within = (phi[:, members] for members in self.world.places.members if len(members) > 1)
        return dict(zip(self.world.desires.unreported, (theta, *within), strict=True))

    def sample(self, particles: int, rng: np.random.Generator) -> Tensor:
        """[particle, category + place]."""
        # Tilting by a place's desire is the same as one more visit there, so the mixture grows.
        chances = (self._character_probs * (1 + self._boosts.get("character", 0)))[:, None]
        if "place" in self._boosts:
            by_place = self._character_probs[:, None] * self._mean_desire(0) * self._boosts["place"]
            chances = torch.cat([chances, by_place], 1)
        drawn = pick(chances.flatten(), (particles,))
        alpha, visit = self.alpha[drawn // chances.shape[1]], drawn % chances.shape[1]
        if "place" in self._boosts:
            alpha = alpha + pad(single_visits(self.world), (0, 0, 1, 0))[visit]
        return self._normalise(_log_gamma(alpha, rng))

    def refresh(self, x: Tensor, share: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A Gibbs step that redraws this share of the underlying gamma variates.

        Also returns [particle] the log of tilted prior ratio × reverse proposal ratio.
        """
        if share >= 1:
            moved = self.sample(len(x), rng)
            return moved, (x - moved) @ self.counts
        character = pick(self.character_probs(x), (len(x),))
        gammas = x + _log_gamma((self.alpha @ self.groups)[character], rng) @ self.groups.T
        redrawn = torch.from_numpy(rng.random(x.shape) < share)
        gammas[redrawn] = _log_gamma(self.alpha[character][redrawn], rng)
        moved = self._normalise(gammas)
        return moved, (x - moved) @ self.counts + (self.tilt(moved) / self.tilt(x)).log()

    def shifted(self, x: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """The preferences × exp(shift), and [particle] the log of tilted prior ratio × Jacobian."""
        moved = self._normalise(x + shift)
        gain = self._priors.log_density(moved) - self._priors.log_density(x)
        return moved, gain + (self.tilt(moved) / self.tilt(x)).log()

    def fitted(
        self, x: Tensor, log_likelihood: Tensor, weight: Tensor, guess: Tensor
    ) -> "Preferences":
        """The prior tilted to mimic a likelihood. The regression is shrunk towards a guess.

        The guess [category + place] is of the pseudo-counts, such as `visit_counts`.
        """
        kept = weight > 0
        x, weight = x[kept], weight[kept] / weight.sum()
        left = log_likelihood[kept] - x @ guess
        x, left = x - weight @ x, left - weight @ left
        gram = (x.T * weight) @ x
        ridge = torch.diag(gram.diagonal() * 0.01 * len(guess) * weight.square().sum() + 1e-9)
        counts = guess + torch.linalg.solve(gram + ridge, (weight * left) @ x)
        return Preferences(self.world, counts, self._boosts)

    def _mean_desire(self, visits: int) -> Tensor:
        """[character, place] E[π] without the tilt, after so many more visits to that place."""
        shares = (self.alpha + visits) / (self.alpha @ self.groups @ self.groups.T + visits)
        by_category = shares[:, : self.categories] @ self.world.places.membership.T
        return by_category * shares[:, self.categories :]

    def _normalise(self, gammas: Tensor) -> Tensor:
        if gammas.min() < _LEAST_LOG:  # A whole Dirichlet's variates may underflow.
            group = self.groups.argmax(1).expand_as(gammas)
            peak = gammas.scatter_reduce(1, group, gammas, "amax", include_self=False)
            gammas = gammas - peak.gather(1, group)
        return gammas - (gammas.exp() @ self.groups).log() @ self.groups.T


def _log_gamma(alpha: Tensor, rng: np.random.Generator) -> Tensor:
    """Logarithms of gamma variates. Below a tiny ε, a variate is distributed as ε · U^(1/α)."""
    gammas = torch.from_numpy(rng.standard_gamma(alpha.numpy()))
    if not gammas.numel() or gammas.min() >= _TINY:
        return gammas.log_()
    logs = gammas.clamp(min=_TINY).log()
    tiny = gammas < _TINY
    logs[tiny] -= torch.from_numpy(rng.standard_exponential(int(tiny.sum()))) / alpha[tiny]
    return logs


def _narrowed(logs: Tensor) -> Tensor:
    """[particle, place] log desires with their wide gaps narrowed.

    A floor alone would tie the small ones, and their order decides once the large ones are closed.
    """
    falling, order = logs.sort(1, descending=True)
    gaps = falling.diff(dim=1, prepend=falling[:, :1]).clamp(min=-_WIDEST_GAP)
    return logs.scatter(1, order, falling[:, :1] + gaps.cumsum(1)).clamp(min=_LEAST_LOG)
