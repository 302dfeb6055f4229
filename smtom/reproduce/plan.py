"""What a reproduction is asked to do, and which runs that takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from smtom.amortized.runs.run import Run
from smtom.amortized.settings import Settings, recipe_named
from smtom.bdi.world import World
from smtom.errors import SmtomError

SPARSE, DENSE = "sparse", "dense"
SETTINGS = ("default", "low rate", "balanced", "focal")  # Of the robustness sweep.
_SHORT: dict[str, dict[str, int]] = {"online": {"steps": 300}, "paper": {"epochs": 30}}
_TINY_STEPS, _TINY_AGENTS, _TINY_PARTICLES = 1, 2, 20


class Model(NamedTuple):
    """One run that a study reads."""

    method: str  # Its label in tables, which all of its seeds share.
    folder: str
    settings: Settings
    regime: str = SPARSE
    setting: str = "default"


@dataclass(frozen=True, eq=False)
class Plan:
    """The choices that fix a reproduction's numbers.

    Attributes:
        subject: a world, for which runs are trained; or one run, which is then studied alone.
        recipe: the recipe by which runs are trained: "online" or "paper".
        preset: "default", or "tiny" to try the machinery: its numbers mean nothing.
        protocol: "sound", or "published" to keep the published contexts, prototypes and tests.
        data: a folder of `<split>.jsonl` for the sparse regime, in place of simulations.
        skip_invalid: drop the trips of `data` that the world cannot produce.
        agents: how many agents there are in each simulated split. By default 15, or as many as a
            given run had.
        seeds: how many runs of each model are trained. By default 1 under `online`, and as
            published under `paper`.
        seed: fixes the splits, contexts, sampler and tests. Runs have seeds from it in steps of 5.
        particles: how many hypotheses about the mind each run of the sampler keeps; 1,000 if left
            out.
    """

    subject: World | Run
    recipe: str = "online"
    preset: str = "default"
    protocol: str = "sound"
    data: Path | str | None = None
    skip_invalid: bool = False
    agents: int | None = None
    seeds: int | None = None
    seed: int = 0
    particles: int | None = None
    chains: int = 2

    def __post_init__(self) -> None:
        known = {
            "recipe": ("online", "paper"),
            "preset": ("default", "tiny"),
            "protocol": ("sound", "published"),
        }
        for name, choices in known.items():
            if getattr(self, name) not in choices:
                given = getattr(self, name)
                raise SmtomError(f"There is no {name} {given!r}. Choose {' or '.join(choices)}.")
        if self.seeds is not None and not 1 <= self.seeds <= 100:
            raise SmtomError(f"Train each model with 1 to 100 seeds, not {self.seeds}.")
        if self.run:
            object.__setattr__(self, "recipe", self.run.settings.recipe)
        if self.agents is None:
            usual = self.run.settings.agents if self.run else 15
            object.__setattr__(self, "agents", _TINY_AGENTS if self.tiny else usual)
        if self.particles is None:
            object.__setattr__(self, "particles", _TINY_PARTICLES if self.tiny else 1000)

    @property
    def run(self) -> Run | None:
        """The run that is studied alone."""
        return self.subject if isinstance(self.subject, Run) else None

    @property
    def world(self) -> World:
        """The sparse regime's world."""
        return self.subject.world if isinstance(self.subject, Run) else self.subject

    @property
    def tiny(self) -> bool:
        """Whether everything is cut down to a trial."""
        return self.preset == "tiny"

    @property
    def sound(self) -> bool:
        """Whether the published protocol's flaws are mended."""
        return self.protocol == "sound"

    @property
    def data_seed(self) -> int:
        """The seed of the simulated splits. A given run is scored on its own."""
        return self.run.settings.data_seed if self.run else self.seed

    def models(self, group: str, regime: str, data_tag: str = "") -> list[Model]:
        """The runs of a group in a regime. `data_tag` tells apart runs trained on given data.

        The groups are "main" (BDIBottleneck), "baselines", "ablations", "short" (BDIBottleneck,
        briefly trained) and "sweep" (short runs under each of `SETTINGS`).
        """
        if self.run:
            given = Model(self.run.name, str(self.run.path), self.run.settings)
            return [given] if (group, regime) == ("main", SPARSE) else []
        return list(self._models(group, regime, data_tag if regime == SPARSE else ""))

    def _models(self, group: str, regime: str, data_tag: str) -> Iterator[Model]:
        short = group in ("short", "sweep")
        if regime == DENSE and not short:
            return
        published = 5 if short and regime == SPARSE else 3
        count = self.seeds or (published if self.recipe == "paper" and not self.tiny else 1)
        names = {
            "baselines": ("goal", "context", "aux"),
            "ablations": ("bdi-no-desire", "bdi-no-belief"),
            "sweep": ("bdi", "aux"),
        }.get(group, ("bdi",))
        settings: tuple[str, ...] = ("default",)
        if group == "sweep":
            settings = SETTINGS if regime == SPARSE else ("default", "focal")
        for name in names:
            for setting in settings:
                for seed in range(self.seed, self.seed + 5 * count, 5):
                    yield self._model(name, seed, short, regime, setting, data_tag)
        if group == "main" and recipe_named(self.recipe).has_rule_head:
            yield self._model("bdi", self.seed, short, regime, "learned", data_tag)

    def _model(
        self, name: str, seed: int, short: bool, regime: str, setting: str, data_tag: str
    ) -> Model:
        length = {"steps": _TINY_STEPS} if self.tiny else _SHORT[self.recipe] if short else {}
        changes: dict[str, dict[str, Any]] = {
            "default": {},
            "learned": {"head": "learned"},
            "low rate": {"learning_rate": Settings.choose(name, self.recipe).learning_rate / 3},
            "balanced": {"loss": "balanced"},
            "focal": {"loss": "focal"},
        }
        chosen: dict[str, Any] = {"seed": seed, "data_seed": 0, **length, **changes[setting]}
        tags = [self.recipe, name]
        if setting != "default":
            tags.append(setting.replace(" ", "-"))
        if regime == DENSE:
            tags.append(DENSE)
        tags += [f"{number}{unit}" for unit, number in length.items()]
        if recipe_named(self.recipe).splits:  # Only these runs depend on the splits.
            chosen |= {"data_seed": self.seed, "agents": self.agents}
            if self.agents != 15:
                tags.append(f"{self.agents}agents")
            if self.seed:
                tags.append(f"splits{self.seed}")
            if data_tag:
                tags.append(data_tag)
        if seed:
            tags.append(f"seed{seed}")
        folder = "-".join(tags)
        settings = Settings.choose(name, self.recipe, **chosen)
        if setting == "learned":
            return Model(f"{name} (learned head)", folder, settings)
        return Model(f"{name} (short)" if short else name, folder, settings, regime, setting)
