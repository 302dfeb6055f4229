"""Scouts: a few particles that are kept where the posterior is thin, with small weights.

Plain resampling forgets a kind of mind that is rare today, and no weight then shows that later
trips favour it. So the particles are drawn from the posterior times a tilt

    h(x) = 1 + Σ_j boost_j · feature_j(x),

and weighted by 1 / h. A feature marks a region, such as one character or the tails of a trait. Its
boost gives it a fixed share of the particles however unlikely it has become. This is a defensive
mixture (Hesterberg, 1995) whose weights are set afresh at each resampling.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

SHARE = 0.04  # Of the particles, for all the rare features of one family.
_RARE = 0.02  # A feature is rare if weighting by it would leave this share of effective particles.
_LEAST_MEAN = 1e-250
Features = Mapping[str, Tensor]  # By family, [particle, feature] numbers that are not negative.


class Scouts(NamedTuple):
    """The tilt, and what it was set from. Both are by family, [feature]."""

    boosts: Mapping[str, Tensor] = {}  # Only the families that have a rare feature.
    means: Mapping[str, Tensor] = {}

    @classmethod
    def of(
        cls, moments: Mapping[str, tuple[Tensor, Tensor]], shares: Mapping[str, float] = {}
    ) -> "Scouts":
        """For features with these means and mean squares. Some families may have other `shares`."""
        means = {family: mean.clamp(min=_LEAST_MEAN) for family, (mean, _) in moments.items()}
        boosts = {}
        for family, (_, square) in moments.items():
            mean = means[family]
            if (rare := mean < _RARE * square / mean).any():
                share = shares.get(family, SHARE)
                boosts[family] = rare * (share / (1 - share) / int(rare.sum()) / mean)
        return cls(boosts, means)

    def refitted(self, features: Features, weight: Tensor, shares: Mapping[str, float]) -> "Scouts":
        """For particles with normalised weights [particle].

        A feature that no particle has is taken to be rarer each time, until a move finds it.
        """
        moments = {}
        for family, values in features.items():
            mean, square = weight @ values, weight @ values.square()
            if (absent := mean == 0).any():
                known = self.means.get(family, torch.ones_like(mean))
                guess = (known.clamp(max=1 / len(weight)) / 4).clamp(min=_LEAST_MEAN)
                mean, square = mean.where(~absent, guess), square.where(~absent, guess)
            moments[family] = mean, square
        return Scouts.of(moments, shares)

    def tilt(self, features: Features) -> Tensor:
        """[particle] h; or just one, if no feature is rare."""
        one = torch.ones((), dtype=torch.float64)
        return sum((features[family] @ boost for family, boost in self.boosts.items()), one)
