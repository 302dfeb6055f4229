"""The six models. They differ only in what reaches the goal head."""

from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from smtom.amortized.guide.network import SUMMARY, Guide
from smtom.amortized.networks.batches import Batch, History, Prefixes
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.familiarity import Trust
from smtom.amortized.networks.goal_heads import GoalHead, Question, RuleHead, Widths
from smtom.amortized.networks.heads import Course, Now, NowHead, after_looking, liking
from smtom.amortized.networks.mind import Mind, apply_rule, as_mind
from smtom.amortized.networks.prior import prior_minds
from smtom.amortized.networks.traits import TraitHead
from smtom.amortized.settings import Settings
from smtom.bdi.world import World
from smtom.errors import SmtomError

MODELS: dict[str, type["Network"]] = {}


class Encoded(NamedTuple):
    """A batch as the heads read it."""

    mind: Mind
    desire: Tensor | None  # [question, place] the logits of π̂
    belief: Tensor | None  # [question, thing] those of b̂
    z: Tensor  # [question, cut, width]
    trips: Tensor | None  # [question] how many came before, under `online`
    summaries: Tensor | None  # [agent, trip, width] the guide's, if they were needed


class Output(NamedTuple):
    """Logits, for the loss."""

    goal: Tensor  # [question, cut, place]
    desire: Tensor | None  # [question, place]
    belief: Tensor | None  # [question, thing]


class Network(nn.Module):
    """A model: encoders, linear heads for desire and belief, and a goal head.

    A subclass that sets `name` can be chosen with `--model`. It may change the wiring below, or
    override `make_encoders`, `infer_mind` or `goal`.

    Attributes:
        desire_from: the streams of history that the desire head reads; none if there is no head.
        belief_from: those that the belief head reads.
        bypass: those that the goal head reads directly. Without any, π̂ and b̂ are its channels.
        closed_weight: how much more the loss weighted closed places than open ones.
    """

    name: ClassVar[str]
    desire_from: ClassVar[tuple[str, ...]] = ()
    belief_from: ClassVar[tuple[str, ...]] = ()
    bypass: ClassVar[tuple[str, ...]] = ()
    closed_weight: Tensor
    usual_desire: Tensor
    usual_belief: Tensor

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" in vars(cls):
            if cls.name in MODELS and MODELS[cls.name].__module__ == __name__:
                raise SmtomError(f"{cls.__name__}: the model {cls.name!r} is built in. Rename it.")
            MODELS[cls.name] = cls

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__()
        self.world, self.settings = world, settings
        self.streams = tuple(sorted({*self.desire_from, *self.belief_from, *self.bypass}))
        self.encoders = encoders = self.make_encoders()
        places, things = len(world.places), len(world.places.things)
        desire, belief = len(self.desire_from), len(self.belief_from)
        self.desire_head = encoders.make_desire_head(desire, places) if desire else None
        self.belief_head = encoders.make_belief_head(belief, things) if belief else None
        self.sharpening: nn.Module = nn.Identity()
        self.guide: Guide | None = None
        self.familiarity: Trust | None = None
        self.trait_head: TraitHead | None = None
        self.now_head: NowHead | None = None
        if settings.recipe_class.is_extended:
            self._extend()
        self.goal_head = self._make_goal_head()

        # Where the choice rule needs a channel that the model lacks, it gets the prior's mean.
        desires, beliefs = prior_minds(world)
        stored = settings.worlds is None  # A run for many worlds stores nothing of any.
        self.register_buffer("usual_desire", desires.mean(0), persistent=stored)
        self.register_buffer("usual_belief", beliefs.mean(0).clamp(min=1e-4), persistent=stored)
        self.register_buffer("closed_weight", torch.tensor(1.0))

    def _extend(self) -> None:
        """Add the parts that the paper's networks lack, as far as the model and world need them."""
        world = self.world
        if self.belief_head:
            self.sharpening = self.encoders.make_sharpening()
        self.guide = self.encoders.make_guide(world)
        self.familiarity = self.encoders.make_trust(world)
        if self.streams and (world.traits or world.acted_on):
            self.trait_head = TraitHead(world, SUMMARY)
        changes = self.desire_head or self.belief_head or self.trait_head or world.sight
        if changes and self.settings.recipe_class.gives_now:
            traits = self.trait_head.width if self.trait_head else 0
            is_told = self.encoders.follows_course and not self.has_own_head
            guesses = bool(world.sight) and not (world.policy or is_told)
            self.now_head = NowHead(world, self.encoders.prefix_width, traits, guesses=guesses)

    def _make_goal_head(self) -> GoalHead:
        world, encoders = self.world, self.encoders
        extended = self.settings.recipe_class.is_extended
        sizes = {"desire": len(world.places), "belief": len(world.places.things)}
        channels = sum(sizes[name] for name in self.channels())
        widths = Widths(
            history=channels + self.encoders.history_width * len(self.bypass),
            traits=self.trait_head.width if self.trait_head and world.acted_on else 0,
            z=self.encoders.prefix_width,
        )
        if self.settings.head != "rule" or not channels or world.obstacle_to_rule:
            return encoders.make_learned_head(
                world, widths, len(self.bypass), with_evidence=extended
            )
        return encoders.make_rule_head(world, widths, hedged=extended and bool(self.belief_from))

    @classmethod
    def channels(cls) -> tuple[str, ...]:
        """Which of "desire" and "belief" the goal head reads, and so can be edited."""
        heads = {"desire": cls.desire_from, "belief": cls.belief_from}
        return tuple(name for name, streams in heads.items() if streams and not cls.bypass)

    @property
    def has_rule(self) -> bool:
        """Whether the goal is the choice rule's one choice, weighed by the prefix's evidence."""
        return isinstance(self.goal_head, RuleHead)

    @property
    def has_own_head(self) -> bool:
        """Whether a subclass makes the goal's logits in its own way, so that they have no parts."""
        return type(self).goal is not Network.goal or type(self).forward is not Network.forward

    def make_encoders(self) -> Encoders:
        """The recipe's encoders."""
        return self.settings.recipe_class.encoders_for(self.world, self.streams, self.settings)

    def in_world(self, world: World) -> Self:
        """A network for another world that shares these weights, if none is tied to this one."""
        twin = type(self)(world, self.settings).to(self.closed_weight.device)
        twin.load_state_dict(self.state_dict(keep_vars=True), assign=True)
        return twin.train(self.training)

    def infer_mind(self, batch: Batch) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The logits of desire and of belief, and the context that bypasses them."""
        z = self.encoders.history(batch.history, self.streams)

        def read(streams: tuple[str, ...]) -> Tensor:
            return torch.cat([z[name] for name in streams], -1)

        belief = None
        if self.belief_head:
            belief = self.sharpening(self.belief_head(read(self.belief_from)))
            if self.encoders.starts_calibrated:  # So it starts where a weighted loss would take it.
                belief = belief - self.closed_weight.log()
        return (
            self.desire_head(read(self.desire_from)) if self.desire_head else None,
            belief,
            read(self.bypass) if self.bypass else None,
        )

    def encode(self, batch: Batch, *, for_guide: bool = False) -> Encoded:
        """The mind before each trip, and the embedding of each prefix."""
        desire, belief, context = self.infer_mind(batch)
        history, facts, beliefs = batch.history, batch.prefixes.facts, self.world.beliefs
        noticed = history.noticed if isinstance(history, History) else None
        remembered = not (beliefs.switch_rate or beliefs.learns)
        if belief is not None and noticed is not None and facts and remembered:
            belief = after_looking(belief, noticed.flatten(0, 1), facts["truth"])
        summaries = traits = None
        if self.guide and isinstance(history, History) and (for_guide or self.trait_head):
            summaries = self.guide.summaries(history)
            traits = self.trait_head(summaries.flatten(0, 1)) if self.trait_head else None
        if self.trait_head and traits is not None and self.world.acted_on:
            facts = (facts or {}) | self.trait_head.means(traits.detach())
        mind = as_mind(desire, belief, context)._replace(traits=traits, facts=facts)
        mind = self.encoders.completed(mind._replace(prefixes=batch.prefixes), history)
        trips = (history.start >= 0).cumsum(1).flatten() if isinstance(history, History) else None
        return Encoded(mind, desire, belief, self.encoders.prefix(batch.prefixes), trips, summaries)

    def choice(self, mind: Mind, start: Tensor) -> Tensor:
        """[question, place] the world's choice rule applied to a mind, at nodes [question]."""
        return apply_rule(self.world, self.with_both_channels(mind), start)

    def with_both_channels(self, mind: Mind) -> Mind:
        """A mind with the prior's mean for each channel that it lacks."""
        return mind._replace(
            desire=self.usual_desire if mind.desire is None else mind.desire,
            belief=self.usual_belief if mind.belief is None else mind.belief,
        )

    def goal(self, mind: Mind, z: Tensor, start: Tensor) -> Tensor:
        """[question, cut, place] logits from a mind, z [question, cut, width] and start nodes."""
        return self._goal_and_course(mind, z, start)[0]

    def _goal_and_course(
        self, mind: Mind, z: Tensor, start: Tensor
    ) -> tuple[Tensor, Course | None]:
        on_the_way, nothing = self.world.decides_on_the_way, z.new_zeros(len(z), 0)
        desire = liking(mind.desire) if on_the_way and mind.desire is not None else mind.desire
        read = [mind.context] if self.bypass else [desire, mind.belief]
        history = torch.cat([nothing, *(part for part in read if part is not None)], -1)
        traits = (
            mind.traits.detach() if mind.traits is not None and self.world.acted_on else nothing
        )
        question = Question(self.with_both_channels(mind), history, traits, z, start)
        logits, course = self.goal_head.with_course(question)
        if on_the_way and mind.facts and "truth" in mind.facts:  # No trip ends at a closed place.
            closed = mind.facts["truth"][:, None, : logits.shape[-1]] == 0
            logits = logits.masked_fill(closed.to(z.device), -torch.inf)
        return logits, course

    def output(self, encoded: Encoded, start: Tensor) -> tuple[Output, Course | None]:
        """The logits for an encoded batch, and the agent's course if the goal head follows it."""
        mind, desire, belief, z, *_ = encoded
        if self.has_own_head:
            return Output(self.goal(mind, z, start), desire, belief), None
        goal, course = self._goal_and_course(mind, z, start)
        return Output(goal, desire, belief), course

    def now(self, prefixes: Prefixes, encoded: Encoded, goal: Tensor, course: Course | None) -> Now:
        """The intention and the mind at each cut, from the goal's logits [question, cut, place]."""
        assert self.now_head is not None and encoded.trips is not None  # noqa: PT018
        mind, z, questions = encoded.mind, encoded.z, len(goal)
        desire = (self.usual_desire if mind.desire is None else mind.desire).expand(questions, -1)
        if encoded.belief is None:
            belief = self.usual_belief.logit(eps=1e-6).expand(questions, -1)
        else:
            belief = encoded.belief + self.closed_weight.log()
        traits = z.new_zeros(questions, 0) if mind.traits is None else mind.traits
        before = (part.detach() for part in (desire, belief, traits, encoded.trips, goal))
        z = z if self.world.routes_are_evidence else z.detach()
        now = self.now_head(*before, z, course)
        if (noticed := prefixes.noticed) is None:
            return now
        truth = (mind.facts or {})["truth"][:, None].to(z)
        given_up = (noticed & (truth == 0))[..., : goal.shape[-1]]
        return now._replace(
            belief=after_looking(now.belief, noticed, truth),
            intention=now.intention.masked_fill(given_up, -torch.inf),
        )

    def forward(self, batch: Batch) -> Output:
        return self.output(self.encode(batch), batch.prefixes.nodes[:, 0])[0]


def model_named(name: str) -> type[Network]:
    """A built-in model, or one that a loaded plugin defines."""
    if name not in MODELS:
        raise SmtomError(
            f"There is no model {name!r}. Choose from {', '.join(MODELS)}, or load the file that "
            "defines it with --plugin."
        )
    return MODELS[name]


class BDIBottleneck(Network):
    """History reaches the goal only as a desire and a belief."""

    name = "bdi"
    desire_from, belief_from = ("desire",), ("desire", "recent")


class AuxContext(Network):
    """The same desire and belief losses, but the goal head reads history directly."""

    name = "aux"
    desire_from, belief_from, bypass = ("desire",), ("desire", "recent"), ("desire", "recent")


class ContextGoalPredictor(Network):
    """History, with no desire or belief."""

    name = "context"
    bypass = ("desire", "recent")


class GoalPredictor(Network):
    """The prefix alone."""

    name = "goal"


class NoDesire(Network):
    """BDIBottleneck without its desire channel."""

    name = "bdi-no-desire"
    belief_from = ("recent",)


class NoBelief(Network):
    """BDIBottleneck without its belief channel."""

    name = "bdi-no-belief"
    desire_from = ("desire",)
