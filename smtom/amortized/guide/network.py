"""The guide's own encoder and heads, and their loss: −log q of the minds that were simulated."""

from collections.abc import Mapping
from typing import cast

import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from smtom.amortized.guide.families import Dirichlets, Evidence, families_of, finite_size
from smtom.amortized.guide.spells import SpellHead
from smtom.amortized.networks.batches import Batch, History, Targets
from smtom.amortized.networks.history import HistoryEncoder
from smtom.amortized.networks.layers import Residual, silent
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.assumptions.options import Options
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World

WIDTH = 64
_STRIDE = 4  # Neighbouring lengths of one log teach much the same, so only some are scored.


class Guide(nn.Module):
    """q(character) · q(traits | character) · Π q(a spell's belief | desire), given a log.

    Attributes:
        obstacle_to_traits: why it has no proposal for the traits; None if it has one.
        obstacle_to_beliefs: likewise.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        self.world, characters = world, len(world.characters)
        self.encoder = HistoryEncoder(world, WIDTH)
        self.block = Residual(WIDTH, WIDTH)
        self.families, unsuited = families_of(world)
        self.tilts = nn.ModuleList(self.families)
        conjugate = all(isinstance(family, Dirichlets) for family in self.families)
        self._learns_character = not conjugate or "character" in world.reads
        self._sizes = [*(family.size for family in self.families), characters]
        self.head = silent(WIDTH, sum(self._sizes))
        self.obstacle_to_traits = None
        if unsuited:
            self.obstacle_to_traits = f"the trait {unsuited[0]!r} is neither continuous nor listed"

        prior = world.beliefs.ask("initial", prior_facts(world))
        self.obstacle_to_beliefs = _obstacle_to_beliefs(world, prior)
        self.spells = None if self.obstacle_to_beliefs else SpellHead(world, prior, WIDTH)

    def summaries(self, history: History) -> Tensor:
        """[agent, trip, WIDTH] of the trips before each."""
        return self.block(self.encoder(history))

    def evidence(self, summaries: Tensor, history: History) -> Evidence:
        """[agent, trip, ...] what the trips before each say of the traits."""
        visits = self.encoder.counts.visits(history)[0].cumsum(1)
        trips = (history.start >= 0).cumsum(1)[..., None]
        return Evidence(*(part.cpu().double() for part in (self.head(summaries), visits, trips)))

    def running_totals(self, summaries: Tensor, history: History) -> Tensor:
        """[agent, trip, feature] what `spells` reads."""
        assert self.spells is not None
        return self.spells.running_totals(summaries, *self.encoder.counts.visits(history))

    def character(self, evidence: Evidence) -> TorchDistribution:
        """q(character | log)."""
        *parts, own = self._split(evidence)
        logits = self.world.character_probs.log()
        for family, part in zip(self.families, parts, strict=True):
            logits = logits + family.character_logits(part)
        if self._learns_character:
            logits = logits + own.raw * own.trips.sqrt() / 2
        return dist.Categorical(logits=logits)

    def traits(self, evidence: Evidence, character: Tensor) -> dict[str, TorchDistribution]:
        """q(trait | character, log), by name."""
        priors, pairs = self.world.priors(character), zip(self.families, self._split(evidence))  # noqa: B905
        proposals = (family.given(part, priors, character) for family, part in pairs)
        return {name: proposal for each in proposals for name, proposal in each.items()}

    def log_prob(self, evidence: Evidence, sites: Mapping[str, Tensor]) -> Tensor:
        """[...] log q(character, traits | log)."""
        total = self.character(evidence).log_prob(sites["character"])
        priors = self.world.priors(sites["character"])
        for family, part in zip(self.families, self._split(evidence), strict=False):
            total = total + family.log_prob(part, priors, sites)
        return total

    def loss(self, summaries: Tensor, batch: Batch, targets: Targets) -> Tensor:
        """−log q(traits) for a log of random length, plus −log q(belief) for four spells."""
        history, sites = cast(History, batch.history), targets.sites or {}
        agents, trips = history.goal.shape
        asked = targets.asked.reshape(agents, trips).cpu()
        scored = (torch.arange(agents)[:, None] + torch.arange(trips)) % _STRIDE == 0
        agent, trip = (asked & scored).nonzero().T
        evidence = Evidence(*(part[agent, trip] for part in self.evidence(summaries, history)))
        loss = -self.log_prob(evidence, {name: v[agent] for name, v in sites.items()}).mean()
        if self.spells is not None:
            loss = loss + 4 * self._belief_loss(summaries, batch, targets)
        return loss.float().to(summaries.device)

    def _belief_loss(self, summaries: Tensor, batch: Batch, targets: Targets) -> Tensor:
        """The history lacks each log's last trip, so the last spell is taken to end before it."""
        assert self.spells is not None
        history = cast(History, batch.history)
        agents, trips = history.goal.shape
        first = history.opens[0].nonzero()[:, 0].cpu()
        end = torch.cat([first[1:], torch.tensor([trips - 1])])
        running = self.running_totals(summaries, history)
        totals = (running[:, end] - running[:, first]).flatten(0, 1)
        rows = (torch.arange(agents)[:, None] * trips + first).flatten()

        situation = self.world.facts(batch.prefixes.facts or {}).take((agents * trips,), rows)
        sites = self.world.facts(targets.sites or {}).take((agents,), rows // trips)
        desire, belief = (part.cpu()[rows].double() for part in (targets.desire, targets.belief))
        facts = situation | sites | {"desire": desire}
        if "truth" not in facts:
            facts |= {"truth": torch.ones_like(belief)}
        aware, proposal = self.spells(totals, desire, self.world.beliefs.ask("initial", facts))
        log_prob = _log_chance(proposal, belief)
        if self.world.beliefs.aware_rate:
            as_truth = logsigmoid(aware).where((belief == facts["truth"]).all(-1), -torch.inf)
            log_prob = torch.logaddexp(as_truth, logsigmoid(-aware) + log_prob)
        return -log_prob[targets.asked.cpu()[rows]].mean()

    def _split(self, evidence: Evidence) -> list[Evidence]:
        return [evidence._replace(raw=raw) for raw in evidence.raw.split(self._sizes, -1)]


def _log_chance(proposal: TorchDistribution, belief: Tensor) -> Tensor:
    """`log_prob`, with a finite gradient for an unlisted belief, as an aware one may be."""
    if not isinstance(proposal, Options):
        return proposal.log_prob(belief)
    same = (belief[..., None, :].float() == proposal.values.float()).all(-1)
    return safe_log((same * proposal.probs).sum(-1))


def _obstacle_to_beliefs(world: World, prior: TorchDistribution) -> str | None:
    beliefs = world.beliefs
    if beliefs.switch_rate:
        return "beliefs switch at unknown times"
    if not finite_size(prior):
        return f"the beliefs {beliefs.kind!r} are neither listed nor independent"
    return None
