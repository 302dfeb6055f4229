"""What every guide is, and its loss: −log q of the minds that were simulated."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, cast

import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from smtom.amortized.guide.families import Dirichlets, Evidence, families_of, finite_size
from smtom.amortized.guide.spells import SpellProposal
from smtom.amortized.networks.batches import Batch, History, Targets
from smtom.amortized.networks.numerics import on_device
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.world import World

SUMMARY = 64  # The width of a summary of a log.
_STRIDE = 4  # Neighbouring lengths of one log teach much the same, so only some are scored.


class Guide(nn.Module, ABC):
    """q(character) · q(traits | character) · Π q(a spell's belief | desire), given a log.

    Attributes:
        sizes: of the parts of `Evidence.raw`: one for each family, and one for the character.
        obstacle_to_traits: why it has no proposal for the traits; None if it has one.
        obstacle_to_beliefs: likewise.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        self.world, characters = world, len(world.characters)
        self.families, unsuited = families_of(world)
        self.tilts = nn.ModuleList(self.families)
        conjugate = all(isinstance(family, Dirichlets) for family in self.families)
        self._learns_character = not conjugate or "character" in world.reads
        self.sizes = [*(family.size for family in self.families), characters]
        self.obstacle_to_traits = None
        if unsuited:
            self.obstacle_to_traits = f"the trait {unsuited[0]!r} is neither continuous nor listed"

        prior = world.beliefs.invoke("initial", prior_facts(world))
        self.obstacle_to_beliefs = _obstacle_to_beliefs(world, prior)

    @abstractmethod
    def slow_parameters(self) -> list[nn.Parameter]:
        """The weights that learn from one mind for each log, and so should take short steps."""

    @abstractmethod
    def summaries(self, history: History) -> Tensor:
        """[agent, trip, SUMMARY] of the trips before each. The traits' means are read from it."""

    @abstractmethod
    def evidence(self, summaries: Tensor, history: History) -> Evidence:
        """[agent, trip, ...] what the trips before each say of the traits."""

    @abstractmethod
    def spell_evidence(self, summaries: Tensor, history: History) -> Any:
        """What `propose_spell` needs to know of one agent's log."""

    @abstractmethod
    def propose_spell(
        self, evidence: Any, trips: range, mind: Mapping[str, Tensor], prior: TorchDistribution
    ) -> SpellProposal:
        """q(the belief that opens a spell | its trips), for a mind's desire and traits [...]."""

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

    def scouts(self, character: Tensor) -> dict[str, TorchDistribution]:
        """By name, wide distributions for the traits that have one."""
        priors = self.world.priors(character)
        each = (family.scouts(priors, character) for family in self.families)
        return {name: wide for found in each for name, wide in found.items()}

    def log_prob(self, evidence: Evidence, sites: Mapping[str, Tensor]) -> Tensor:
        """[...] log q(character, traits | log)."""
        total = self.character(evidence).log_prob(sites["character"])
        priors = self.world.priors(sites["character"])
        for family, part in zip(self.families, self._split(evidence), strict=False):
            total = total + family.log_prob(part, priors, sites)
        return total

    def loss(self, summaries: Tensor, batch: Batch, targets: Targets) -> Tensor:
        """−log q(traits) for a log of random length."""
        history, sites = cast(History, batch.history), targets.sites or {}
        agents, trips = history.goal.shape
        asked = targets.asked.reshape(agents, trips).cpu()
        scored = (torch.arange(agents)[:, None] + torch.arange(trips)) % _STRIDE == 0
        agent, trip = (asked & scored).nonzero().T
        evidence = Evidence(*(part[agent, trip] for part in self.evidence(summaries, history)))
        loss = -self.log_prob(evidence, {name: v[agent] for name, v in sites.items()}).mean()
        return on_device(loss, summaries.device)

    def _split(self, evidence: Evidence) -> list[Evidence]:
        return [evidence._replace(raw=raw) for raw in evidence.raw.split(self.sizes, -1)]


def _obstacle_to_beliefs(world: World, prior: TorchDistribution) -> str | None:
    beliefs = world.beliefs
    if beliefs.switch_rate:
        return "beliefs switch at unknown times"
    if not finite_size(prior):
        return f"the beliefs {beliefs.kind!r} are neither listed nor independent"
    return None
