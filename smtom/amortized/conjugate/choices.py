"""Trips as choices: what each belief that a world allows makes of the goal that was reached."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from smtom.amortized.networks.batches import History
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.assumptions.beliefs import IndependentClosures
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_normalise, safe_log
from smtom.bdi.world import World

_SECOND_THOUGHTS = 0.02  # Under sight, the chance of a goal that was seen open only on the way.
_MOST_ENUMERATED = 7  # Independent closures, whose combinations are then all listed.
_SURELY = 0.9  # That a place which was headed for, and found closed, had been believed open.


def obstacle_to_conjugate(world: World) -> str | None:
    """What a world has that the conjugate update cannot start from, in words; None if nothing."""
    beliefs = world.beliefs
    if type(world.desires) is not DirichletDesires:
        return f"the desires {world.desires.kind!r}, which are not Dirichlet"
    if world.policy:
        return "a policy in place of a choice rule"
    if world.obstacle_to_rule:
        return "a choice rule that reads the character or a discrete trait"
    if beliefs.learns or beliefs.switch_rate:
        return "beliefs that change within a spell"
    if beliefs.keywords:
        return f"beliefs that read {beliefs.keywords[0]!r}"
    if world.starts_are_evidence:
        return "starts that depend on the mind"
    return None


def cells_a_question(world: World) -> int:
    """The size of the conjugate encoder's largest arrays, for each question of a batch."""
    options = len(Hypotheses.of(world).log_prior)
    return len(world.places.things) * max(options, len(world.characters), 8)


class Hypotheses(NamedTuple):
    """The beliefs that a spell may open with. Where they are too many, their mean stands in."""

    open: Tensor  # [..., option, thing] 1 for open
    log_prior: Tensor  # [option]
    listed: bool = True  # If not, the one option is their mean.

    @classmethod
    def of(cls, world: World) -> "Hypotheses":
        """Those of an agent who is not aware of the truth."""
        if (listed := world.listed_beliefs) is not None:
            return cls(listed.values.detach().double(), listed.probs.detach().log())
        initial, things = world.beliefs.initial(), len(world.places.things)
        if type(world.beliefs) is IndependentClosures and things <= _MOST_ENUMERATED:
            each = (torch.arange(2**things)[:, None] >> torch.arange(things) & 1).double()
            return cls(each, initial.log_prob(each).detach())
        try:
            mean = initial.mean.detach().double()
        except NotImplementedError:
            mean = prior_facts(world)["belief"].mean(0)
        return cls(mean[None], mean.new_zeros(1), listed=False)

    @property
    def mean(self) -> Tensor:
        """[thing] the chance of being believed open."""
        return self.log_prior.exp() @ self.open

    def or_aware(self, truth: Tensor, aware_rate: float) -> "Hypotheses":
        """With the truth [..., thing] as one more option, the last."""
        own = self.open.expand(*truth.shape[:-1], -1, -1)
        rate = torch.tensor([aware_rate], dtype=torch.float64).clamp(max=1 - 1e-9)
        log_prior = torch.cat([self.log_prior + (1 - rate).log(), rate.log()])
        return Hypotheses(torch.cat([own, truth[..., None, :]], -2), log_prior, self.listed)


class Choices(NamedTuple):
    """Some trips [trip], on the CPU. The last two fields are None without sight."""

    goal: Tensor  # [trip] a place, or -1
    facts: Facts  # [trip, 1] the start and the situation
    known: Tensor | None  # [trip, 1, thing] seen earlier in the spell, or from the start
    given_up: Tensor | None  # [trip, 1, place] headed for, and found closed

    @classmethod
    def of(cls, world: World, history: History) -> "Choices":
        """The trip that each question asks about. The last of each log has no goal."""

        def own(entries: Tensor, padding: float) -> Tensor:
            later = functional.pad(entries.cpu().movedim(1, -1), (-1, 1), value=padding)
            return later.movedim(-1, 1).flatten(0, 1)

        start, known, given_up = own(history.start, 0), None, None
        facts = world.facts({**(history.facts or {}), "start": start}).unsqueezed(1)
        if history.noticed is not None and history.given_up is not None:
            in_sight = torch.from_numpy(world.visible[start.numpy()])
            known = (history.noticed.cpu().flatten(0, 1) | in_sight)[:, None]
            given_up = own(history.given_up, 0)[:, None].double()
        return cls(own(history.goal, -1), facts, known, given_up)

    def one(self, trip: int) -> "Choices":
        """One trip, which broadcasts against minds [draw, option]."""
        rows = slice(trip, trip + 1)
        known, given_up = (None if a is None else a[rows] for a in (self.known, self.given_up))
        return Choices(self.goal[rows], self.facts.map(lambda v, _: v[rows]), known, given_up)

    def log_likelihood(self, world: World, desire: Tensor, belief: Tensor) -> Tensor:
        """[trip, option] log P(goal) for desire and belief [trip, option, ...]; 0 with no goal.

        Under sight it is a rough one: the first choice, given that it fell on an open place.
        """
        places, acted_on = len(world.places), belief
        if self.known is not None:
            truth = self.facts["truth"]
            softened = belief.lerp(torch.ones_like(belief), _SECOND_THOUGHTS)
            acted_on = torch.where(self.known, truth, softened)
        facts = self.facts | {"desire": desire, "belief": acted_on}
        goal = self.goal.clamp(min=0)[:, None, None]
        if self.known is not None:
            logs = log_normalise(world.log_choose(facts), self.facts["truth"][..., :places] > 0)
            found = logs.take_along_dim(goal, -1)[..., 0]
        elif world.choice.underflows:
            found = world.log_choose(facts).take_along_dim(goal, -1)[..., 0]
        else:
            found = safe_log(world.choose(facts).take_along_dim(goal, -1)[..., 0])
        found = found.where(self.goal[:, None] >= 0, 0.0)
        if self.given_up is not None:
            found = found + (-_SURELY * self.given_up * (1 - belief[..., :places])).log1p().sum(-1)
        return found


def closure_evidence(slope: Tensor, belief: Tensor) -> Tensor:
    """log P(goal | a thing is closed) − log P(goal | it is open), with the others as they are.

    It is found from the slope of the log-likelihood at a belief between 0 and 1, and is exact for a
    rule that shares a closed place's weight among its rivals.
    """
    rival = (-slope).clamp(min=0)
    return (rival * (1 - belief)).log1p() - (1 - rival * belief).clamp(min=1e-3).log()
