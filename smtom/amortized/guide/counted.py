"""The guide of a network that has no conjugate encoder. It has a counting one of its own."""

from collections.abc import Mapping
from typing import cast

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from smtom.amortized.guide.families import Evidence
from smtom.amortized.guide.network import SUMMARY, Guide
from smtom.amortized.guide.spells import SpellHead, SpellProposal
from smtom.amortized.networks.batches import Batch, History, Targets
from smtom.amortized.networks.history import HistoryEncoder
from smtom.amortized.networks.layers import Residual, silent
from smtom.amortized.networks.numerics import on_device
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World


class CountingGuide(Guide):
    """Learns how the pseudo-counts depart from the visits, and learns each spell's belief."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.encoder = HistoryEncoder(world, SUMMARY)
        self.block = Residual(SUMMARY, SUMMARY)
        self.head = silent(SUMMARY, sum(self.sizes))
        prior = world.beliefs.invoke("initial", prior_facts(world))
        self.spells = None if self.obstacle_to_beliefs else SpellHead(world, prior, SUMMARY)

    def slow_parameters(self) -> list[nn.Parameter]:
        return [*self.encoder.parameters(), *self.block.parameters(), *self.head.parameters()]

    def summaries(self, history: History) -> Tensor:
        return self.block(self.encoder(history))

    def evidence(self, summaries: Tensor, history: History) -> Evidence:
        visits = self.encoder.counts.visits(history)[0].cumsum(1)
        visits = torch.cat([visits, visits @ self.encoder.counts.membership], -1)
        trips = (history.start >= 0).cumsum(1)[..., None]
        return Evidence(*(part.cpu().double() for part in (self.head(summaries), visits, trips)))

    def spell_evidence(self, summaries: Tensor, history: History) -> Tensor:
        """[agent, trip, feature] running totals."""
        assert self.spells is not None
        return self.spells.running_totals(summaries, *self.encoder.counts.visits(history))

    def propose_spell(
        self, evidence: Tensor, trips: range, mind: Mapping[str, Tensor], prior: TorchDistribution
    ) -> SpellProposal:
        assert self.spells is not None
        frozen = {name: weight.detach() for name, weight in self.spells.named_parameters()}
        arguments = evidence[0, trips.stop] - evidence[0, trips.start], mind["desire"], prior
        return torch.func.functional_call(self.spells, frozen, arguments)

    def loss(self, summaries: Tensor, batch: Batch, targets: Targets) -> Tensor:
        """That of the traits, plus −log q(belief) for four spells."""
        loss = super().loss(summaries, batch, targets)
        if self.spells is None:
            return loss
        return loss + 4 * on_device(self._belief_loss(summaries, batch, targets), loss.device)

    def _belief_loss(self, summaries: Tensor, batch: Batch, targets: Targets) -> Tensor:
        """The history lacks each log's last trip, so the last spell is taken to end before it."""
        assert self.spells is not None
        history = cast(History, batch.history)
        agents, trips = history.goal.shape
        first = history.opens[0].nonzero()[:, 0].cpu()
        end = torch.cat([first[1:], torch.tensor([trips - 1])])
        running = self.spell_evidence(summaries, history)
        totals = (running[:, end] - running[:, first]).flatten(0, 1)
        rows = (torch.arange(agents)[:, None] * trips + first).flatten()

        situation = self.world.facts(batch.prefixes.facts or {}).take((agents * trips,), rows)
        sites = self.world.facts(targets.sites or {}).take((agents,), rows // trips)
        desire, belief = (part.cpu()[rows].double() for part in (targets.desire, targets.belief))
        facts = situation | sites | {"desire": desire}
        if "truth" not in facts:
            facts |= {"truth": torch.ones_like(belief)}
        aware, proposal = self.spells(totals, desire, self.world.beliefs.invoke("initial", facts))
        log_prob = _log_chance(proposal, belief)
        if self.world.beliefs.aware_rate:
            as_truth = logsigmoid(aware).where((belief == facts["truth"]).all(-1), -torch.inf)
            log_prob = torch.logaddexp(as_truth, logsigmoid(-aware) + log_prob)
        return -log_prob[targets.asked.cpu()[rows]].mean()


def _log_chance(proposal: TorchDistribution, belief: Tensor) -> Tensor:
    """`log_prob`, with a finite gradient for an unlisted belief, as an aware one may be."""
    if not isinstance(proposal, Options):
        return proposal.log_prob(belief)
    same = (belief[..., None, :].float() == proposal.values.float()).all(-1)
    return safe_log((same * proposal.probs).sum(-1))
