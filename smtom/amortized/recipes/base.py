"""What the training loop asks of a recipe, and the loss that recipes share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smtom.amortized.networks.batches import Batch, Targets
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.prior import prior_minds
from smtom.amortized.networks.wiring import Network, Output
from smtom.amortized.settings import RECIPES, Settings
from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError

BELIEF_WEIGHT = 5.0  # Of the beliefs' mean cross-entropy, beside the goal and desire losses.


class Recipe(ABC):
    """Encoders, data and a schedule. A step's batch depends only on the settings and its number.

    A subclass that sets `name` can be chosen with `--recipe`.

    Attributes:
        version: raise it when stored runs would no longer load, and keep the earlier class.
        knows: the evidence that its networks have, in words for a table of scores.
        defaults: the settings that `Settings.choose` fills in.
        presets: numbers of steps, by name.
        splits: the logs that it trains on, which its constructor is given after the settings and
            a run keeps. Only a recipe with splits has epochs.
        sees_later_trips: whether its history may include them, so that the posterior is no bound.
        has_rule_head: whether a bottleneck may have the choice rule as its goal head.
        is_extended: whether its batches are `OnlineRecipe`'s, which carry the situation, so that
            its networks also have a guide, traits, the `now` fields and `trusted`.
        gives_now: whether such a network has the `now` fields after all.
        steps: of this training.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    knows: ClassVar[str] = "earlier trips and the prefix"
    defaults: ClassVar[dict[str, Any]]
    presets: ClassVar[dict[str, int]] = {}
    splits: ClassVar[tuple[str, ...]] = ()
    sees_later_trips: ClassVar[bool] = False
    has_rule_head: ClassVar[bool] = True
    is_extended: ClassVar[bool] = False
    gives_now: ClassVar[bool] = True
    steps: int

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            return
        versions = RECIPES.setdefault(cls.name, {})
        if not _is_built_in(cls) and any(map(_is_built_in, versions.values())):
            raise SmtomError(f"{cls.__name__}: the recipe {cls.name!r} is built in. Rename it.")
        versions[cls.version] = cls

    def __init__(self, world: World, settings: Settings) -> None:
        self.world, self.settings = world, settings
        if not self.is_extended and (cause := world.beyond_paths):
            raise UnsupportedError(
                f"The {self.name} recipe (version {self.version}) shows a network nothing but "
                f"paths, and this world has {cause}. Train anew with --recipe online."
            )

    @classmethod
    @abstractmethod
    def make_encoders(cls, world: World, streams: tuple[str, ...]) -> Encoders:
        """The encoders of a network that has none of its own."""

    @classmethod
    def encoders_for(cls, world: World, streams: tuple[str, ...], settings: Settings) -> Encoders:
        """Those of `make_encoders`, unless the settings choose others."""
        return cls.make_encoders(world, streams)

    @classmethod
    def encoder_for(cls, world: World, settings: Settings) -> str | None:
        """`Settings.encoder` as a run records it. It refuses one that the world cannot have."""
        if settings.encoder is not None:
            raise SmtomError(f"The {cls.name} recipe has its own encoders. Drop --encoder.")
        return None

    @staticmethod
    @abstractmethod
    def ask(world: World, trips: Trips, seen: np.ndarray, seed: int) -> Batch:
        """The batch that asks about all of one agent's trips, at cuts [trip, cut]."""

    @abstractmethod
    def batch(self, step: int) -> tuple[Batch, Targets]:
        """The training examples of a step."""

    @abstractmethod
    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        """An optimiser at its peak learning rates."""

    @abstractmethod
    def schedule(self, step: int) -> float:
        """The share of the peak learning rate at a step."""

    @abstractmethod
    def ends_period(self, done: int) -> bool:
        """Whether training is recorded, and validated, after this many steps."""

    def objective(self, network: Network, batch: Batch, targets: Targets) -> dict[str, Tensor]:
        """The terms of a training step's loss, which are added up."""
        return self.losses(network(batch), targets)

    def validate(self, network: Network, done: int) -> dict[str, float]:
        """Validation scores. If there is a "val_top1", the weights with the best one are kept."""
        return {}

    def finish(self, network: Network) -> None:  # noqa: B027
        """Whatever is left to do after the last step."""

    def open_rate(self) -> float:
        """The share of open entries in the beliefs trained on."""
        return float(prior_minds(self.world)[1].mean())

    def closed_weight(self, open_rate: float) -> float:
        """How much a closed place weighs in the loss, given the share of open entries."""
        fixed = {"proper": 1.0, "weighted": 5.0}
        balance = min(max(open_rate / max(1 - open_rate, 1e-9), 1.0), 12.0)
        return fixed.get(self.settings.loss, balance)

    def losses(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        """The loss of each of a network's outputs."""
        losses, asked = {"goal": goal_loss(output.goal, targets)}, targets.asked
        if output.desire is not None:
            guess, truth = output.desire[asked].log_softmax(-1), targets.desire[asked]
            losses["desire"] = functional.kl_div(guess, truth, reduction="batchmean")
        if output.belief is not None:
            guess, truth = output.belief[asked], targets.belief[asked]
            entropy = functional.binary_cross_entropy_with_logits(guess, truth, reduction="none")
            weight = truth + (1 - truth) * self.closed_weight(float(truth.mean()))
            if self.settings.loss == "focal":
                weight = weight * entropy.neg().expm1().square()
            losses["belief"] = BELIEF_WEIGHT * (weight * entropy).mean()
        return losses


def goal_loss(logits: Tensor, targets: Targets) -> Tensor:
    """The cross-entropy of logits [question, cut, place], over the trips that are seen."""
    made = targets.observed > 0
    if targets.goal_probs is None:  # With those, a trip that ends unarrived still might not have.
        made = made & (targets.goal >= 0)
    log_probs, weight = logits[made].log_softmax(-1), targets.observed[made]
    if targets.goal_probs is None:
        surprise = -log_probs.take_along_dim(targets.goal[made, None, None], -1)
    else:
        probs = targets.goal_probs[made]
        surprise = -(probs * log_probs.where(probs > 0, 0.0)).sum(-1, keepdim=True)
    return (surprise.mean((1, 2)) * weight).sum() / (weight.sum() + 1e-9)


def _is_built_in(recipe: type) -> bool:
    return recipe.__module__.startswith("smtom.")
