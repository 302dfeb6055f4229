"""How a mind and a prefix become the logits of a goal. These heads suit any encoders."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from smtom.amortized.networks.heads import CERTAIN, Course, Mlp
from smtom.amortized.networks.layers import linear
from smtom.amortized.networks.mind import Mind, apply_rule
from smtom.amortized.networks.numerics import on_device
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World

_LEAST_CHANCE = 1e-3  # Added to those of a choice, where an agent may choose again.


class Question(NamedTuple):
    """What a goal head reads."""

    mind: Mind  # With the prior's mean for a channel that the model lacks.
    history: Tensor  # [question, width] the model's channels, or the context that bypasses them
    traits: Tensor  # [question, width] codes of the traits, if goals or routes depend on any
    z: Tensor  # [question, cut, width] the prefix
    start: Tensor  # [question] a node

    @property
    def mental(self) -> Tensor:
        """[question, width] the history and the traits."""
        return torch.cat([self.history, self.traits], -1)


class Widths(NamedTuple):
    """The sizes of a `Question`'s vectors."""

    history: int
    traits: int
    z: int


class GoalHead(nn.Module, ABC):
    """Gives logits [question, cut, place].

    Attributes:
        evidence: the part of them that z alone gives.
    """

    evidence: nn.Module

    @abstractmethod
    def forward(self, question: Question) -> Tensor: ...

    def with_course(self, question: Question) -> tuple[Tensor, Course | None]:
        """The logits, and the agent's present course if the head follows it."""
        return self(question), None


class LearnedHead(GoalHead):
    """The paper's MLP of the mind and z, or a linear layer of z if the model has no mind."""

    def __init__(self, world: World, widths: Widths, *, with_evidence: bool) -> None:
        super().__init__()
        places, mental = len(world.places), widths.history + widths.traits
        self.mlp = Mlp(mental, widths.z, places) if mental else None
        self.linear = None if mental else linear(widths.z, places)
        self._with_evidence = with_evidence
        if with_evidence:
            self.evidence = linear(widths.z, places)

    def forward(self, question: Question) -> Tensor:
        z = question.z
        logits = self.mlp(question.mental, z) if self.mlp else self.linear(z)  # type: ignore[misc]
        return logits + self.evidence(z) if self._with_evidence else logits


class RuleHead(GoalHead):
    """The world's choice rule applied to the mind, plus the evidence of the prefix.

    Attributes:
        correction: for what the rule at the traits' means leaves out, if there are such traits.
    """

    def __init__(
        self, world: World, widths: Widths, evidence: nn.Module, hedge: nn.Module | None
    ) -> None:
        super().__init__()
        self.world, places = world, len(world.places)
        self.evidence, self.hedge = evidence, hedge
        self.correction = (
            Mlp(widths.traits, widths.z, places).near_zero_init() if widths.traits else None
        )

    def choice(self, mind: Mind, start: Tensor) -> Tensor:
        """[question, place] the logits before any of the prefix is seen."""
        if self.hedge:
            mind = mind._replace(belief=self.hedge(mind.desire, mind.belief))
        return on_device(safe_log(apply_rule(self.world, mind, start)), start.device)

    def forward(self, question: Question) -> Tensor:
        logits = self.choice(question.mind, question.start)[:, None] + self.evidence(question.z)
        return logits + self.correction(question.traits, question.z) if self.correction else logits


class ReplanningHead(GoalHead):
    """Under sight: a first choice by the rule, and a second one if the first is really closed."""

    def __init__(self, world: World, widths: Widths) -> None:
        super().__init__()
        self.world, places = world, len(world.places)
        self.evidence = linear(widths.z, places)
        self.correction = Mlp(widths.history + widths.traits, widths.z, places).near_zero_init()
        self.later_evidence = linear(widths.z, places)

    def forward(self, question: Question) -> Tensor:
        mind, z, start = question.mind, question.z, question.start
        assert mind.belief is not None and mind.facts is not None  # noqa: PT018
        truth = on_device(mind.facts["truth"], z.device)
        visible = torch.from_numpy(self.world.visible[start.cpu().numpy()]).to(z.device)
        belief = torch.where(visible, truth, mind.belief)
        closed = truth[:, None, : len(self.world.places)] == 0

        first = (self._choice(mind, belief, start) + self.evidence(z)).log_softmax(-1)
        second = self._choice(mind, belief * truth, start) + self.later_evidence(z)
        second = second.masked_fill(closed, -CERTAIN).log_softmax(-1)
        given_up = first.masked_fill(~closed, -CERTAIN).logsumexp(-1, keepdim=True)
        return torch.logaddexp(first, given_up + second) + self.correction(question.mental, z)

    def _choice(self, mind: Mind, belief: Tensor, start: Tensor) -> Tensor:
        """[question, 1, place] the logits of one choice."""
        chances = apply_rule(self.world, mind._replace(belief=belief), start)
        return on_device((chances + _LEAST_CHANCE).log(), start.device)[:, None]
