"""What a network asks of its encoders."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from smtom.amortized.guide.counted import CountingGuide
from smtom.amortized.guide.network import Guide
from smtom.amortized.networks.batches import Prefixes
from smtom.amortized.networks.familiarity import Familiarity, Trust
from smtom.amortized.networks.goal_heads import (
    GoalHead,
    LearnedHead,
    ReplanningHead,
    RuleHead,
    Widths,
)
from smtom.amortized.networks.heads import Hedge, Sharpening
from smtom.amortized.networks.layers import linear
from smtom.amortized.networks.mind import Mind
from smtom.bdi.world import World


class Encoders(nn.Module, ABC):
    """Turns the current trip and the agent's other trips into vectors.

    A subclass gives `prefix` and `history`. The `make_` methods build the parts that read those
    vectors, and suit any.

    Attributes:
        prefix_width: the size of z, the prefix's embedding.
        history_width: the size of each embedding of history.
        starts_calibrated: whether the belief head gives true chances before any training.
        follows_course: whether, under sight, its goal heads also give a `Course`.
    """

    prefix_width: int
    history_width: int
    starts_calibrated = False
    follows_course = False

    @abstractmethod
    def prefix(self, prefixes: Prefixes) -> Tensor:
        """[question, cut, prefix_width]."""

    @abstractmethod
    def history(self, history: Any, streams: tuple[str, ...]) -> dict[str, Tensor]:
        """[question, history_width] for each stream asked for: "desire" (z_d) or "recent" (z_r).

        `history` is a `History` under the `online` recipe, and `Contexts` under `paper`.
        """

    def slow_parameters(self) -> list[nn.Parameter]:
        """Those that start near their optimum, so that the `online` recipe takes shorter steps."""
        return []

    def completed(self, mind: Mind, history: Any) -> Mind:
        """A mind with whatever else its goal head reads."""
        return mind

    def make_desire_head(self, streams: int, places: int) -> nn.Module:
        """From so many streams, joined, to the logits of π̂."""
        return linear(self.history_width * streams, places)

    def make_belief_head(self, streams: int, things: int) -> nn.Module:
        """From so many streams, joined, to the logits of b̂."""
        return linear(self.history_width * streams, things)

    def make_sharpening(self) -> nn.Module:
        """What the logits of b̂ then pass through, under the `online` recipe."""
        return Sharpening()

    def make_rule_head(self, world: World, widths: Widths, *, hedged: bool) -> GoalHead:
        """The goal head that applies the choice rule."""
        if world.sight:
            return ReplanningHead(world, widths)
        evidence = linear(self.prefix_width, len(world.places))
        return RuleHead(world, widths, evidence, self.make_hedge(world) if hedged else None)

    def make_hedge(self, world: World) -> nn.Module:
        """From π̂ and b̂ to the belief that a rule head gives to the choice rule."""
        return Hedge(len(world.places), len(world.places.things))

    def make_learned_head(
        self, world: World, widths: Widths, bypass: int, *, with_evidence: bool
    ) -> GoalHead:
        """The goal head of a model without the choice rule, which reads `bypass` streams."""
        return LearnedHead(world, widths, with_evidence=with_evidence)

    def make_guide(self, world: World) -> Guide:
        """q(mind | log)."""
        return CountingGuide(world)

    def make_trust(self, world: World) -> Trust:
        """What tells the questions that are unlike those of training."""
        return Familiarity(world)
