"""The six models. They differ only in what reaches the goal head."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from smtom.amortized.guide.network import WIDTH, Guide
from smtom.amortized.networks.batches import Batch, History, Prefixes
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.familiarity import Familiarity
from smtom.amortized.networks.heads import (
    CERTAIN,
    Hedge,
    Mlp,
    Now,
    NowHead,
    Sharpening,
    after_looking,
    liking,
)
from smtom.amortized.networks.layers import linear
from smtom.amortized.networks.precedents import PrecedentHead
from smtom.amortized.networks.prior import prior_minds
from smtom.amortized.networks.traits import TraitHead
from smtom.amortized.settings import Settings
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World
from smtom.errors import SmtomError

MODELS: dict[str, type["Network"]] = {}
_LEAST_CHANCE = 1e-3  # Added to those of a choice, where an agent may choose again.


class Mind(NamedTuple):
    """What a network takes from history. A part that the model or the world lacks is None."""

    desire: Tensor | None  # [question, place] π̂
    belief: Tensor | None  # [question, thing] b̂, 1 for open
    context: Tensor | None  # [question, width] history that bypasses π̂ and b̂
    traits: Tensor | None = None  # [question, width] codes of the traits
    facts: dict[str, Any] | None = None  # [question, ...] the situation, which is observed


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
    goal_head: nn.Module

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
        self.encoders = self.make_encoders()
        places, things = len(world.places), len(world.places.things)
        width, z = self.encoders.history_width, self.encoders.prefix_width
        if self.desire_from:
            self.desire_head = linear(width * len(self.desire_from), places)
        if self.belief_from:
            self.belief_head = linear(width * len(self.belief_from), things)

        extended = settings.recipe_class.is_extended
        self.sharpening = Sharpening() if extended and self.belief_from else nn.Identity()
        self.guide = Guide(world) if extended else None
        self.familiarity = Familiarity(world) if extended else None
        has_traits = extended and self.streams and (world.traits or world.acted_on)
        self.trait_head = TraitHead(world, WIDTH) if has_traits else None
        traits = self.trait_head.width if self.trait_head else 0
        has_now = self.desire_from or self.belief_from or traits or world.sight
        self.now_head = NowHead(world, z, traits) if extended and has_now else None

        self._acted_on = traits if world.acted_on else 0
        channels = sum({"desire": places, "belief": things}[name] for name in self.channels())
        mental = width * len(self.bypass) + channels + self._acted_on
        self.goal_head = (
            linear(z, places) if self.uses_rule or not mental else Mlp(mental, z, places)
        )
        self.evidence_head = linear(z, places) if extended and not self.uses_rule else None
        self.hedge = (
            Hedge(places, things) if extended and self.has_rule and self.belief_from else None
        )
        residual_width = mental if world.decides_on_the_way else self._acted_on
        self.correction = (
            Mlp(residual_width, z, places).near_zero_init()
            if self.uses_rule and residual_width
            else None
        )
        self.since_head = linear(z, places) if self.uses_rule and world.sight else None
        self.precedent_head = PrecedentHead() if settings.tuned else None

        # Where the choice rule needs a channel that the model lacks, it gets the prior's mean.
        desires, beliefs = prior_minds(world)
        self.register_buffer("usual_desire", desires.mean(0))
        self.register_buffer("usual_belief", beliefs.mean(0).clamp(min=1e-4))
        self.register_buffer("closed_weight", torch.tensor(1.0))

    @classmethod
    def channels(cls) -> tuple[str, ...]:
        """Which of "desire" and "belief" the goal head reads, and so can be edited."""
        heads = {"desire": cls.desire_from, "belief": cls.belief_from}
        return tuple(name for name, streams in heads.items() if streams and not cls.bypass)

    @property
    def uses_rule(self) -> bool:
        """Whether the goal head starts from the world's choice rule."""
        wanted = self.settings.head == "rule" and bool(self.channels())
        return wanted and not self.world.obstacle_to_rule

    @property
    def has_rule(self) -> bool:
        """Whether the goal is that rule's one choice, weighed by evidence from the prefix."""
        return self.uses_rule and not self.world.decides_on_the_way

    @property
    def has_own_head(self) -> bool:
        """Whether a subclass makes the goal's logits in its own way, so that they have no parts."""
        return type(self).goal is not Network.goal or type(self).forward is not Network.forward

    def make_encoders(self) -> Encoders:
        """The recipe's encoders."""
        return self.settings.recipe_class.make_encoders(self.world, self.streams)

    def infer_mind(self, batch: Batch) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        """The logits of desire and of belief, and the context that bypasses them."""
        z = self.encoders.history(batch.history, self.streams)

        def read(streams: tuple[str, ...]) -> Tensor:
            return torch.cat([z[name] for name in streams], -1)

        return (
            self.desire_head(read(self.desire_from)) if self.desire_from else None,
            self.sharpening(self.belief_head(read(self.belief_from))) if self.belief_from else None,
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
        mind = as_mind(desire, belief, context)._replace(traits=traits, facts=facts)
        trips = (history.start >= 0).cumsum(1).flatten() if isinstance(history, History) else None
        return Encoded(mind, desire, belief, self.encoders.prefix(batch.prefixes), trips, summaries)

    def choice(self, mind: Mind, start: Tensor) -> Tensor:
        """[question, place] the world's choice rule applied to a mind, at nodes [question]."""
        facts = dict(mind.facts or {})
        if self.trait_head and mind.traits is not None and self._acted_on:
            facts |= self.trait_head.means(mind.traits.detach())
        desire, belief = (part.cpu().double() for part in self._or_usual(mind))
        return self.world.choose(facts | {"desire": desire, "belief": belief, "start": start.cpu()})

    def first_choice(self, mind: Mind, start: Tensor) -> Tensor:
        """[question, place] the rule head's logits before any of the prefix is seen."""
        desire, belief = self._or_usual(mind)
        if self.hedge:
            belief = self.hedge(desire, belief)
        return safe_log(self.choice(mind._replace(belief=belief), start)).to(desire)

    def _logits_with_replanning(self, mind: Mind, z: Tensor, start: Tensor) -> Tensor:
        """[question, cut, place] logits: the first choice, or another if that is really closed."""
        assert self.since_head is not None and mind.facts is not None  # noqa: PT018
        belief = self._or_usual(mind)[1]
        truth = mind.facts["truth"].to(belief)
        visible = torch.from_numpy(self.world.visible[start.cpu().numpy()]).to(belief.device)
        belief = torch.where(visible, truth, belief)
        first, second = (
            (self.choice(mind._replace(belief=held), start) + _LEAST_CHANCE).log().to(z)[:, None]
            for held in (belief, belief * truth)
        )
        closed = truth[:, None, : first.shape[-1]] == 0
        first = (first + self.goal_head(z)).log_softmax(-1)
        second = (second + self.since_head(z)).masked_fill(closed, -CERTAIN).log_softmax(-1)
        given_up = first.masked_fill(~closed, -CERTAIN).logsumexp(-1, keepdim=True)
        return torch.logaddexp(first, given_up + second)

    def evidence(self, z: Tensor) -> Tensor:
        """[question, cut, place] the part of the goal's logits that the prefix alone gives."""
        return (self.evidence_head or self.goal_head)(z)

    def goal(self, mind: Mind, z: Tensor, start: Tensor) -> Tensor:
        """[question, cut, place] logits from a mind, z [question, cut, width] and start nodes."""
        on_the_way = self.world.decides_on_the_way
        desire = liking(mind.desire) if on_the_way and mind.desire is not None else mind.desire
        read = [mind.context] if self.bypass else [desire, mind.belief]
        traits = [mind.traits.detach()] if self._acted_on and mind.traits is not None else []
        mental = [part for part in read if part is not None] + traits
        if self.uses_rule:
            if self.since_head:
                logits = self._logits_with_replanning(mind, z, start)
            else:
                logits = self.first_choice(mind, start)[:, None] + self.goal_head(z)
            if self.correction:  # For what the rule at a mean trait, or one choice, leaves out.
                logits = logits + self.correction(
                    torch.cat(mental if on_the_way else traits, -1), z
                )
        else:
            logits = self.goal_head(torch.cat(mental, -1), z) if mental else self.goal_head(z)
            logits = logits + self.evidence_head(z) if self.evidence_head else logits
        if on_the_way and mind.facts and "truth" in mind.facts:  # No trip ends at a closed place.
            closed = mind.facts["truth"][:, None, : logits.shape[-1]] == 0
            logits = logits.masked_fill(closed.to(z.device), -torch.inf)
        return logits

    def now(self, prefixes: Prefixes, encoded: Encoded, goal: Tensor) -> Now:
        """The intention and the mind at each cut, from the goal's logits [question, cut, place]."""
        assert self.now_head is not None and encoded.trips is not None  # noqa: PT018
        mind, z, questions = encoded.mind, encoded.z, len(goal)
        desire, belief = (part.expand(questions, -1) for part in self._or_usual(mind))
        if encoded.belief is None:
            belief = belief.logit(eps=1e-6)
        else:
            belief = encoded.belief + self.closed_weight.log()
        traits = z.new_zeros(questions, 0) if mind.traits is None else mind.traits
        before = (part.detach() for part in (desire, belief, traits, encoded.trips, goal))
        now = self.now_head(*before, z if self.world.routes_are_evidence else z.detach())
        if (noticed := prefixes.noticed) is None:
            return now
        truth = (mind.facts or {})["truth"][:, None].to(z)
        given_up = (noticed & (truth == 0))[..., : goal.shape[-1]]
        return now._replace(
            belief=after_looking(now.belief, noticed, truth),
            intention=now.intention.masked_fill(given_up, -torch.inf),
        )

    def forward(self, batch: Batch) -> Output:
        mind, desire, belief, z, *_ = self.encode(batch)
        return Output(self.goal(mind, z, batch.prefixes.nodes[:, 0]), desire, belief)

    def _or_usual(self, mind: Mind) -> tuple[Tensor, Tensor]:
        desire = self.usual_desire if mind.desire is None else mind.desire
        return desire, self.usual_belief if mind.belief is None else mind.belief


def as_mind(desire: Tensor | None, belief: Tensor | None, context: Tensor | None) -> Mind:
    """A mind from logits. The bounds keep every place possible in single precision."""
    return Mind(
        None if desire is None else desire.float().softmax(-1).clamp(min=1e-20),
        None if belief is None else belief.float().sigmoid().clamp(min=1e-20),
        context,
    )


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
