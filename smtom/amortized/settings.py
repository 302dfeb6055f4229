"""What defines a run, besides its world."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smtom.errors import SmtomError

ONLINE_STEPS = {"default": 4000, "long": 16_000}
PAPER_EPOCHS = 300


class Settings(BaseModel):
    """The choices that fix a run's weights. `Settings.choose` fills in a recipe's defaults.

    Attributes:
        model: the wiring, by name.
        recipe: encoders, data and schedule.
        head: a bottleneck's goal head: the world's choice rule, or the paper's MLP.
        steps: optimiser steps; if None, as many as `epochs` take.
        epochs: passes over the `paper` recipe's training split.
        learning_rate: its peak.
        loss: how closed places are weighted. Only "proper" makes b̂ a probability.
        seed: of the initial weights, the batches and dropout.
        data_seed: of the simulated splits, which a run is scored on and `paper` is trained on.
        agents: in each of those splits.
        threads: on the CPU. Rounding depends on it, so it is part of the run.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str
    recipe: Literal["online", "paper"]
    head: Literal["rule", "learned"]
    steps: int | None = Field(None, ge=1, le=10**8)
    epochs: int | None = Field(None, ge=1, le=10**5)
    learning_rate: float = Field(gt=0, le=1)
    loss: Literal["proper", "weighted", "balanced", "focal"]
    seed: int = 0
    data_seed: int = 0
    agents: int = Field(15, ge=1)
    threads: int = Field(1, ge=1, le=256)

    @classmethod
    def choose(
        cls, model: str = "bdi", recipe: str = "online", *, preset: str | None = None, **given: Any
    ) -> "Settings":
        """Settings with the recipe's defaults for whatever is left out or None.

        A preset, "default" or "long", sets the `online` recipe's steps.
        """
        if preset is not None and (recipe != "online" or preset not in ONLINE_STEPS):
            raise SmtomError(f"The presets, {' and '.join(ONLINE_STEPS)}, are for --recipe online.")
        given = {name: value for name, value in given.items() if value is not None}
        defaults: dict[str, Any] = {"data_seed": given.get("seed", 0)}
        if recipe == "paper":
            defaults |= {"head": "learned", "learning_rate": 3e-4, "loss": "weighted"}
            defaults |= {} if "steps" in given else {"epochs": PAPER_EPOCHS}
            if {"steps", "epochs"} <= given.keys():
                raise SmtomError("Give --steps or --epochs, not both.")
            if given.get("head") == "rule":
                raise SmtomError("The paper recipe has the paper's learned head. Drop --head rule.")
        else:
            defaults |= {"head": "rule", "learning_rate": 3e-3, "loss": "proper"}
            defaults |= {"steps": ONLINE_STEPS[preset or "default"]}
            if "epochs" in given:
                raise SmtomError("The online recipe has no epochs. Give --steps instead.")
        try:
            return cls.model_validate({"model": model, "recipe": recipe} | defaults | given)
        except ValidationError as error:
            first = error.errors()[0]
            raise SmtomError(f"The setting {first['loc'][0]}: {first['msg']}.") from None
