"""The history encoder: a learned embedding of each place's part of the first estimate."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.conjugate.layers import PooledMlp
from smtom.amortized.conjugate.update import ConjugateUpdate, Estimate, Level
from smtom.amortized.networks.batches import History
from smtom.amortized.networks.counts import totals
from smtom.amortized.networks.heads import CERTAIN
from smtom.bdi.world import World

WIDTH = 24
LOG_DESIRE, LOG_ODDS_OPEN = 0, 1  # The columns with which each thing's part of a stream begins.
STREAM = 2 + 8  # Those, and the learned ones.
_FEATURES, _FEATURES_OF_SIGHT = 22, 6


class Described(NamedTuple):
    """A history as the encoder reads it, on the network's device."""

    estimate: Estimate  # On the CPU.
    rows: Tensor  # [question, thing, feature]
    desire: Tensor  # [question, place]
    logits: Tensor  # [question, thing, 2] the log desire, and the log-odds of being open


class ConjugateEncoder(nn.Module):
    """Embeds each thing in the same way, from the priors, the counts and the first estimate."""

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__()
        self.world, self.update = world, ConjugateUpdate(world)
        self.mlp = PooledMlp(
            world.places, _FEATURES + _FEATURES_OF_SIGHT * bool(world.sight), WIDTH
        )
        self.streams = nn.ModuleDict({name: nn.Linear(WIDTH, STREAM - 2) for name in streams})
        self._last: tuple[History, Described] | None = None

    def forward(self, history: History) -> dict[str, Tensor]:
        """[question, thing · STREAM] for each stream."""
        logits, embedded = self.described(history).logits, self.embedded(history)
        parts = {name: layer(embedded) for name, layer in self.streams.items()}
        return {name: torch.cat([logits, part], -1).flatten(1) for name, part in parts.items()}

    def embedded(self, history: History) -> Tensor:
        """[question, thing, WIDTH]."""
        described = self.described(history)
        return self.mlp(described.rows, described.desire)

    def described(self, history: History) -> Described:
        """It is kept for the latest history, which the guide and the heads all ask about."""
        if self._last is None or self._last[0] is not history:
            self._last = history, self._describe(history)
        return self._last[1]

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_last": None}

    def _describe(self, history: History) -> Described:
        estimate, device = self.update(history), history.goal.device
        desire, closed = estimate.tastes.desire, estimate.closed
        things = closed.shape[-1]

        def as_things(parts: list[Tensor]) -> Tensor:
            wide = (functional.pad(part, (0, things - part.shape[-1])) for part in parts)
            return torch.stack(list(wide), -1).flatten(0, 1).to(device)

        odds = ((1 - closed).clamp(min=0).log() - closed.log()).clamp(-CERTAIN, CERTAIN)
        features = self._of_desire(estimate) + self._of_belief(estimate, odds)
        if self.world.sight:
            features += self._of_sight(history)
        logits = as_things([desire.clamp(min=1e-30).log(), odds])
        return Described(estimate, as_things(features), desire.flatten(0, 1).to(device), logits)

    def _of_desire(self, estimate: Estimate) -> list[Tensor]:
        """[feature][agent, trip, place]."""
        tastes, category = estimate.tastes, self.update.category
        sizes = self.update.membership.sum(0)
        return [
            tastes.spread.log1p(),
            (tastes.desire / estimate.conjugate).log() * 2,
            (tastes.desire / estimate.previous).log() * 4,
            *_of_level(tastes.places, sizes[category]),
            *(part[..., category] for part in _of_level(tastes.categories, len(sizes))),
        ]

    def _of_belief(self, estimate: Estimate, odds: Tensor) -> list[Tensor]:
        """[feature][agent, trip, place or thing]."""
        update, closed, visits = self.update, estimate.closed, estimate.spell_visits
        at_first = (1 - update.hypotheses.mean).float()
        of_places = closed[..., : len(update.category)]
        return [
            closed,
            closed - at_first,
            odds.clamp(-8, 8) / 4,
            (1 - of_places).clamp(min=0.01).log() / 2,
            of_places * estimate.tastes.places.share,
            visits.clamp(max=1),
            (visits @ update.membership).log1p()[..., update.category] / 2,
            visits.sum(-1, keepdim=True).log1p().expand_as(visits) / 2,
            torch.full_like(visits, not update.hypotheses.listed),
        ]

    def _of_sight(self, history: History) -> list[Tensor]:
        """[feature][agent, trip, place or thing]."""
        assert history.noticed is not None and history.given_up is not None  # noqa: PT018
        noticed = history.noticed.cpu().float()
        shut = 1 - (history.facts or {})["truth"].float().view_as(noticed)
        in_log, in_spell = (part.cpu().log1p() for part in totals(history.given_up, history))
        return [noticed, shut, noticed * shut, in_log, in_spell, torch.ones_like(in_log)]


def _of_level(level: Level, rivals: Tensor | int) -> list[Tensor]:
    """[feature][agent, trip, entry]."""
    total = level.total + level.usual
    return [
        (level.share * rivals).clamp(min=1e-4).log() / 2,
        (level.share * total).rsqrt().clamp(max=4),  # The relative width of its posterior.
        total.rsqrt().clamp(max=4),
        level.usual / total,
        ((level.total + level.exposure) / total).clamp(min=0.05).log(),
    ]
