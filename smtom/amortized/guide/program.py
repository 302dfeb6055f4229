"""The guide as a Pyro program: the agent's own, with the prior of each latent site replaced."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.amortized.guide.families import Evidence, flattened
from smtom.amortized.guide.network import Guide
from smtom.amortized.guide.spells import SpellProposal
from smtom.amortized.networks.batches import History
from smtom.amortized.networks.features import Logs, online_batch
from smtom.amortized.networks.numerics import single_precision
from smtom.bdi.conditioned import before_trip, observed_mind, observed_trip
from smtom.bdi.facts import Facts
from smtom.bdi.handlers import Site, SiteHandler, is_deterministic
from smtom.bdi.logs import Trips
from smtom.bdi.simulate import on_its_own
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError

SCOUTS = 0.1  # The share of each site's draws that are scouts, where there are any.
_MISSED = 0.01  # The guide all but misses a value that it draws so much less often than scouts do.


def replay(world: World, trips: Trips) -> tuple[Facts, list[Facts]]:
    """Run the sites of `conditioned`. Returns the mind, and the facts before each trip."""
    mind, last, found = observed_mind(world), None, []
    for trip in range(len(trips)):
        found.append(before_trip(world, mind, last, trips, trip))
        last, _ = observed_trip(world, found[-1], trips, trip)
    return mind, found


class Proposed(NamedTuple):
    """Draws from a proposal."""

    sites: dict[str, Tensor]  # [draw, ...]
    mind: Facts  # [draw]
    facts: list[Facts]  # [trip][draw] before each, if beliefs were drawn
    log_ratio: Tensor  # [draw] log prior − log q
    log_likelihood: Tensor  # [draw] of the trips, if it was asked for
    missed: Tensor  # [draw] whether each is of a kind that only scouts draw


@dataclass(frozen=True, eq=False)
class Proposal:
    """q(mind | an agent's trips). `before` gives the same for its first trips, at no further cost.

    Attributes:
        evidence: [trip + 1, ...] on the traits, from the trips before each.
        spells: the guide's `spell_evidence`, if it proposes beliefs.
    """

    guide: Guide
    trips: Trips
    evidence: Evidence
    spells: Any

    @classmethod
    def of(cls, guide: Guide, trips: Trips) -> "Proposal":
        """Encode a log."""
        if guide.obstacle_to_traits:
            raise _no_guide(guide.obstacle_to_traits)
        again = np.append(np.arange(len(trips)), len(trips) - 1)  # A question after the last trip.
        with single_precision():
            logs = Logs.of(guide.world, trips.select(again))
            history = online_batch(guide.world, logs, np.ones((len(again), 1), int)).history
            assert isinstance(history, History)
            summaries = guide.summaries(history)
            evidence = Evidence(*(part[0] for part in guide.evidence(summaries, history)))
            spells = None if guide.obstacle_to_beliefs else guide.spell_evidence(summaries, history)
        return cls(guide, trips, evidence, spells)

    def before(self, trip: int) -> "Proposal":
        """The proposal given only the trips before one."""
        return replace(self, trips=self.trips.select(np.arange(trip)))

    def sample(
        self, draws: int, *, beliefs: bool = True, scored: bool = False, scouts: bool = False
    ) -> Proposed:
        """Draw minds by torch's generator, with or without their beliefs and their likelihood.

        Importance weights say nothing of a kind of mind that is never drawn. With `scouts`, the
        character and each trait are now and then drawn from a wide distribution instead, and q is
        that defensive mixture (Hesterberg, 1995).
        """
        trips = self.trips if beliefs else self.trips.select(np.arange(0))
        run = _Proposing(self, scored=scored, scouts=scouts)
        with torch.no_grad(), on_its_own(), pyro.plate("draws", draws), run:
            mind, facts = replay(self.guide.world, trips)
        log_ratio, missed = run.log_prior - run.log_q, run.missed.expand(draws)
        return Proposed(run.sites, mind, facts, log_ratio, run.log_likelihood, missed)

    def log_prob(self, sites: Mapping[str, Tensor]) -> Tensor:
        """[draw] log q of values [draw, ...] for each site that `sample` proposes."""
        with torch.no_grad(), on_its_own(), _Proposing(self, given=sites) as run:
            replay(self.guide.world, self.trips)
        return run.log_q

    def program(self) -> Callable[[], None]:
        """A Pyro guide for `conditioned`, with one parameter of its own for `SVI` to refine."""
        if self.guide.obstacle_to_beliefs:
            raise _no_guide(self.guide.obstacle_to_beliefs)
        name = f"guide_offset_{uuid.uuid4().hex}"  # Pyro's store is shared by all guides.

        def guide() -> None:
            offset = pyro.param(name, lambda: torch.zeros_like(self.evidence.raw[0]))
            evidence = self.evidence._replace(raw=self.evidence.raw + offset)
            with _Proposing(replace(self, evidence=evidence)):
                replay(self.guide.world, self.trips)

        return guide


class _Proposing(SiteHandler):
    """Replaces priors by a proposal's distributions, and hides what is observed.

    A home, and the goal of a trip that has not arrived, keep their priors and are not recorded.

    Attributes:
        sites: the value of each proposed site.
        log_q: the log density of those values under the proposal.
        log_prior: and under the program.
        log_likelihood: the log density of what is observed, if it is `scored`.
        missed: whether some site has a value that only scouts draw.
    """

    def __init__(
        self,
        proposal: Proposal,
        given: Mapping[str, Tensor] | None = None,
        *,
        scored: bool = False,
        scouts: bool = False,
    ) -> None:
        super().__init__()
        self._scored, self._has_scouts = scored, scouts
        self._wide: dict[str, TorchDistribution] = {}
        self._proposal, self._guide, self._given = proposal, proposal.guide, given
        self._evidence = Evidence(*(part[len(proposal.trips)] for part in proposal.evidence))
        self._waiting: dict[str, TorchDistribution] = {}
        self._priors: dict[str, TorchDistribution] = {}
        self._desire = torch.zeros(0)
        self.sites: dict[str, Tensor] = {}
        self.log_q = self.log_prior = self.log_likelihood = torch.zeros((), dtype=torch.float64)
        self.missed = torch.tensor(False)

    def before_sample(self, site: Site) -> None:
        name = site["name"]
        if site["is_observed"]:
            if name == "desire" or name.removeprefix("desire_").isdigit():
                self._desire = site["value"]
            if self._scored and not is_deterministic(site):
                self.log_likelihood = self.log_likelihood + site["fn"].log_prob(site["value"])
            site["stop"] = True
        elif name != "home" and not name.removeprefix("goal_").isdigit():
            self._priors[name], site["fn"] = site["fn"], self._propose(name, site["fn"])
            if self._given is not None:
                if name not in self._given:
                    raise SmtomError(f"The mind has no {name!r}. Give every site of `run.sample`.")
                site["value"] = torch.as_tensor(self._given[name])

    def after_sample(self, site: Site) -> None:
        name = site["name"]
        if (prior := self._priors.pop(name, None)) is None:
            return
        wide = flattened(prior) if name == "character" else self._wide.get(name)
        if self._has_scouts and wide is not None:
            site["value"] = _with_scouts(site["value"], wide)
            own, scouting = (q.log_prob(site["value"]) for q in (site["fn"], wide))
            log_q = torch.logaddexp(own + np.log(1 - SCOUTS), scouting + np.log(SCOUTS))
            self.missed = self.missed | (own < scouting + np.log(_MISSED))
        else:
            log_q = site["fn"].log_prob(site["value"])
        value = self.sites[name] = site["value"]
        self.log_q = self.log_q + log_q
        self.log_prior = self.log_prior + prior.log_prob(value)
        if name == "character":
            self._waiting |= self._guide.traits(self._evidence, value)
            self._wide = self._guide.scouts(value) if self._has_scouts else {}

    def _propose(self, name: str, prior: TorchDistribution) -> TorchDistribution:
        if name == "character":
            return self._guide.character(self._evidence)
        if name in self._waiting:
            return self._waiting.pop(name)
        if self._guide.obstacle_to_beliefs:
            raise _no_guide(self._guide.obstacle_to_beliefs)
        kind, _, trip = name.rpartition("_")
        if kind != "belief":
            raise _no_guide(f"beliefs change by chance within a spell, as at the site {name!r}")
        aware, belief = self._spell(int(trip), prior)
        self._waiting[f"aware_{trip}"] = dist.Bernoulli(logits=aware)
        return belief

    def _spell(self, first: int, prior: TorchDistribution) -> SpellProposal:
        spells, mind = self._proposal.trips.spells, self.sites | {"desire": self._desire}
        trips = range(first, first + int((spells == spells[first]).sum()))
        return self._guide.propose_spell(self._proposal.spells, trips, mind, prior)


def _with_scouts(drawn: Tensor, wide: TorchDistribution) -> Tensor:
    """Draws [draw, ...], of which some are replaced by those of a wide distribution."""
    is_scout = (torch.rand(len(drawn)) < SCOUTS).view(-1, *[1] * (drawn.dim() - 1))
    return torch.where(is_scout, wide.expand([len(drawn)]).sample().to(drawn), drawn)


def _no_guide(cause: str) -> UnsupportedError:
    return UnsupportedError(f"A run has no guide in this world: {cause}. Use the posterior.")
