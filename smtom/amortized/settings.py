"""What defines a run, besides its world."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from smtom.errors import SmtomError

RECIPES: dict[str, dict[int, Any]] = {}  # Subclasses of `Recipe`, by name and then version.


def recipe_named(name: str, version: int | None = None) -> Any:
    """A built-in subclass of `Recipe`, or a loaded plugin's; by default its latest version."""
    if name not in RECIPES:
        raise SmtomError(
            f"There is no recipe {name!r}. Choose from {', '.join(RECIPES)}, or load the file "
            "that defines it with --plugin."
        )
    versions = RECIPES[name]
    if version is not None and version not in versions:
        raise SmtomError(
            f"The recipe {name!r} has no version {version} here. Upgrade smtom, or the plugin "
            "that defines the recipe."
        )
    return versions[max(versions) if version is None else version]


class Settings(BaseModel):
    """The choices that fix a run's weights. `Settings.choose` fills in a recipe's defaults.

    Attributes:
        model: the name of the network's wiring, such as "bdi" or "aux".
        recipe: the name of the recipe, which chooses the encoders, the training data and the
            schedule.
        version: the version of that recipe; its latest if left out.
        head: a bottleneck's goal head: the world's choice rule, or the paper's MLP.
        encoder: the `online` recipe's encoder of history; by default the better for the world.
        worlds: the family of worlds that the `many-worlds` recipe trains on, by name.
        steps: how many optimiser steps to take; if None, as many as `epochs` take.
        epochs: passes over the training split, for a recipe that has one.
        learning_rate: the peak of the learning rate.
        loss: how the loss weights closed places against open ones. Only "proper" makes the
            network's own belief a probability.
        sampled_goals: train towards the goal that was drawn, even where the recipe could use the
            goal's distribution given the true mind and the prefix.
        tuned: after its simulations, go on learning from the goals of a log, the split "tune".
        seed: fixes the initial weights, the batches and dropout.
        data_seed: fixes the simulated splits, which a run is scored on and `paper` is trained on.
        agents: how many agents there are in each of those splits.
        threads: how many CPU threads train it. Rounding depends on that, so it is part of the run.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str
    recipe: str
    version: int = Field(default_factory=lambda given: recipe_named(given["recipe"]).version)
    head: Literal["rule", "learned"]
    encoder: Literal["conjugate", "counts"] | None = None
    worlds: str | None = None
    steps: int | None = Field(None, ge=1, le=10**8)
    epochs: int | None = Field(None, ge=1, le=10**5)
    learning_rate: float = Field(gt=0, le=1)
    loss: Literal["proper", "weighted", "balanced", "focal"]
    sampled_goals: bool = False
    tuned: bool = False
    seed: int = 0
    data_seed: int = 0
    agents: int = Field(15, ge=1)
    threads: int = Field(1, ge=1, le=256)

    @model_validator(mode="after")
    def _require_a_length(self) -> Self:
        if not self.recipe_class.splits and self.steps is None:
            raise SmtomError(
                f"The {self.recipe} recipe needs steps. `Settings.choose` fills in the default."
            )
        if (self.worlds is None) == ("worlds" in self.recipe_class.defaults):
            raise SmtomError(
                "--worlds goes with the many-worlds recipe, and no other. Drop --recipe."
            )
        if self.steps is None and self.epochs is None:
            raise SmtomError("Give steps or epochs. `Settings.choose` fills in the default.")
        return self

    @property
    def splits(self) -> tuple[str, ...]:
        """The logs that training reads. A run keeps all but "tune"."""
        return (*self.recipe_class.splits, *(["tune"] if self.tuned else []))

    @property
    def recipe_class(self) -> Any:
        """The subclass of `Recipe` that `recipe` and `version` name."""
        return recipe_named(self.recipe, self.version)

    @classmethod
    def choose(
        cls, model: str = "bdi", recipe: str = "online", *, preset: str | None = None, **given: Any
    ) -> "Settings":
        """Settings with the recipe's defaults for whatever is left out or None.

        A preset, such as the `online` recipe's "default" or "long", names a number of steps.
        Giving `worlds` chooses the `many-worlds` recipe.

        Args:
            model: the name of the network's wiring, such as "bdi" or "aux".
            recipe: the name of the recipe, such as "online" or "paper".
            preset: the name of one of the recipe's lengths of training.
            given: any other arguments of `Settings`, such as `steps=200`.
        """
        given = {name: value for name, value in given.items() if value is not None}
        if "worlds" in given and recipe == "online":
            recipe = "many-worlds"
        chosen = recipe_named(recipe, given.get("version"))
        defaults = {"data_seed": given.get("seed", 0), **chosen.defaults}
        if preset is not None:
            if preset not in chosen.presets:
                known = f"Choose {' or '.join(chosen.presets)}" if chosen.presets else "Drop it"
                raise SmtomError(f"The {recipe} recipe has no preset {preset!r}. {known}.")
            defaults["steps"] = chosen.presets[preset]
        if "epochs" in given and not chosen.splits:
            raise SmtomError(f"The {recipe} recipe has no epochs. Give --steps instead.")
        if {"steps", "epochs"} <= given.keys():
            raise SmtomError("Give --steps or --epochs, not both.")
        if given.keys() & {"steps", "epochs"}:
            defaults |= {"steps": None, "epochs": None}
        if given.get("head") == "rule" and not chosen.has_rule_head:
            raise SmtomError(f"The {recipe} recipe has only the learned head. Drop --head rule.")
        try:
            return cls.model_validate({"model": model, "recipe": recipe} | defaults | given)
        except ValidationError as error:
            first = error.errors()[0]
            raise SmtomError(f"The setting {first['loc'][0]}: {first['msg']}.") from None
