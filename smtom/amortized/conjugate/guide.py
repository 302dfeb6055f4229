"""The guide that shares the conjugate encoder."""

from collections.abc import Mapping

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from smtom.amortized.conjugate.choices import Choices, closure_evidence
from smtom.amortized.conjugate.encoder import WIDTH, ConjugateEncoder
from smtom.amortized.conjugate.update import Level
from smtom.amortized.guide.families import Dirichlets, Evidence, tilted
from smtom.amortized.guide.network import SUMMARY, Guide
from smtom.amortized.guide.spells import SpellProposal
from smtom.amortized.networks.batches import History
from smtom.amortized.networks.layers import Residual, silent
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logspace import log_sum, safe_log

_OF_ROUTES = 3 * 4 + 1  # Three summaries of `History.detours`, and the number of trips.
_MOST_LOGIT = 30.0


class SharedGuide(Guide):
    """Corrects the first estimate's pseudo-counts, and weighs a spell's beliefs by the choice rule.

    Other traits are read from the mean embedding of the places, and from the routes' detours.
    """

    def __init__(self, encoder: ConjugateEncoder) -> None:
        super().__init__(world := encoder.world)
        self._shared = (encoder,)  # In a tuple, so that its weights are stored only once.
        self.of_place, self.of_category = silent(WIDTH, 2), silent(WIDTH, 2)
        self.block: nn.Module | None = None
        if world.traits or world.acted_on:
            first = nn.Linear(WIDTH + _OF_ROUTES, SUMMARY)
            self.block = nn.Sequential(first, Residual(SUMMARY, SUMMARY))
            self.head = silent(SUMMARY, sum(self.sizes))

    def slow_parameters(self) -> list[nn.Parameter]:
        return list(self.parameters())

    def summaries(self, history: History) -> Tensor:
        trips = (history.start >= 0).cumsum(1)[..., None].float()
        if self.block is None:
            return trips[..., :0]
        (encoder,) = self._shared
        desire = encoder.described(history).desire
        places = encoder.mlp.means(encoder.embedded(history), desire)[1].view(*trips.shape[:2], -1)
        detours = (
            trips.new_zeros(*trips.shape[:2], 4) if history.detours is None else history.detours
        )
        sums = detours.cumsum(1)
        parts = [places, sums / trips.clamp(min=1), sums / (trips + 4), sums.log1p() / 2]
        return self.block(torch.cat([*parts, trips.log1p() / 2], -1))

    def evidence(self, summaries: Tensor, history: History) -> Evidence:
        (encoder,), shape = self._shared, history.goal.shape
        described, embedded = encoder.described(history), encoder.embedded(history)
        tastes, places = described.estimate.tastes, len(self.world.places)
        by_category = self.of_category(encoder.mlp.means(embedded, described.desire)[0])
        counts = [
            _pseudo_counts(tastes.places, self.of_place(embedded[:, :places])),
            _pseudo_counts(tastes.categories, by_category),
        ]
        raw = torch.zeros(*shape, sum(self.sizes))
        if self.block is not None:
            own = torch.ones(sum(self.sizes))
            if isinstance(first := self.families[0], Dirichlets):
                own[: first.size] = ~first.is_preference.repeat(2)
            raw = self.head(summaries).cpu() * own
        trips = (history.start >= 0).cumsum(1)[..., None].cpu()
        return Evidence(raw.double(), torch.cat(counts, -1).double(), trips.double())

    def spell_evidence(self, summaries: Tensor, history: History) -> Choices:
        return Choices.of(self.world, history)

    def propose_spell(
        self, evidence: Choices, trips: range, mind: Mapping[str, Tensor], prior: TorchDistribution
    ) -> SpellProposal:
        """It is the posterior given the mind, if beliefs are listed and there is no sight."""
        world, desire = self.world, mind["desire"][..., None, :]
        traits = {name: mind[name] for name in world.acted_on if name in world.choice.keywords}
        given = world.facts(traits).unsqueezed(1)

        def log_likelihood(belief: Tensor) -> Tensor:
            """[draw, option] of the spell's goals."""
            each = (evidence.one(trip) for trip in trips)
            parts = [
                c._replace(facts=c.facts | given).log_likelihood(world, desire, belief)
                for c in each
            ]
            return torch.stack(parts).sum(0).view(*desire.shape[:-2], -1)

        if isinstance(prior, Options):
            logits = log_likelihood(prior.values.double()[None])
            unaware = log_sum(safe_log(prior.probs) + logits, -1)
            logits = logits.where(unaware[..., None] > -torch.inf, 0.0)
        else:
            logits, likely = self._by_thing(evidence, trips, desire.detach(), given)
            unaware = log_likelihood(likely)[..., 0]
        aware = torch.zeros_like(unaware)
        if world.beliefs.aware_rate:
            as_truth = log_likelihood(evidence.one(trips[0]).facts["truth"])[..., 0]
            at_first = torch.as_tensor(float(world.beliefs.aware_rate)).logit()
            aware = at_first + (as_truth - unaware).nan_to_num(0.0).clamp(-_MOST_LOGIT, _MOST_LOGIT)
        return SpellProposal(aware.clamp(-_MOST_LOGIT, _MOST_LOGIT), tilted(prior, logits))

    def _by_thing(
        self, evidence: Choices, trips: range, desire: Tensor, given: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Independent beliefs: logits [..., thing] for being open, and the mean that they give."""
        world, mean = self.world, self._shared[0].update.hypotheses.mean[None]
        goals = evidence.goal[trips.start : trips.stop, None]
        visited = (goals == torch.arange(mean.shape[-1])).any(0)
        proof = visited * (4.0 if world.sight else _MOST_LOGIT)
        logits = proof.double().expand(max(desire[..., 0].numel(), 1), 1, -1)
        for _ in range(2):  # The second round weighs each closure with the others as then known.
            belief, logits = (mean.logit() + logits).sigmoid(), proof
            for trip in trips:
                choice = evidence.one(trip)
                with torch.enable_grad():
                    held = belief.detach().requires_grad_()
                    choice = choice._replace(facts=choice.facts | given)
                    logs = choice.log_likelihood(world, desire, held) + 0 * held.sum(-1)
                    (slope,) = torch.autograd.grad(logs.sum(), held)
                logits = logits - closure_evidence(slope.nan_to_num(), belief)
        return logits.view(*desire.shape[:-2], -1), (mean.logit() + logits).sigmoid()


def _pseudo_counts(level: Level, raw: Tensor) -> Tensor:
    """[agent, trip, entry] counts whose conjugate update has the first estimate as its mean.

    The network's output [question, entry, 2] scales them, and shifts them.
    """
    counts = level.visits + level.share * (level.usual - level.exposure)
    scale, shift = raw.cpu().view(*counts.shape, 2).unbind(-1)
    return counts * (1 + scale / 4) + shift * (level.share * level.usual).sqrt() / 8
