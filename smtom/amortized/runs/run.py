"""A trained network with its world."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from smtom.amortized.guide.program import Proposal
from smtom.amortized.networks.numerics import single_precision
from smtom.amortized.networks.wiring import Network, model_named
from smtom.amortized.runs.folders import (
    WEIGHTS,
    damaged,
    undamaged,
)
from smtom.amortized.runs.following import NetworkFollower
from smtom.amortized.runs.reading import Reading
from smtom.amortized.runs.together import attribute_together
from smtom.amortized.settings import Settings
from smtom.amortized.worlds.recipe import require_taken
from smtom.bdi.logs import Trips, require_trips
from smtom.bdi.observer import Attribution, Follower
from smtom.bdi.watching import as_watched
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError
from smtom.io.logs.watch import Watcher
from smtom.randomness import seeded, threads


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A trained network. It is an observer: call it with an agent's trips.

    Attributes:
        path: the run's folder.
        network: its `Network`, on the CPU and ready to predict.
        curve: losses and validation scores through training, a record for each period.
        seed: draws the `paper` recipe's contexts, when it is called as an observer.
    """

    path: Path
    network: Network
    curve: list[dict[str, float]]
    seed: int = 0
    live: bool = False  # Whether it is `watching`.

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, model={self.name!r}, recipe={self.settings.recipe!r})"

    @property
    def name(self) -> str:
        """The model's name."""
        return self.settings.model

    @property
    def settings(self) -> Settings:
        """How it was trained."""
        return self.network.settings

    @property
    def world(self) -> World:
        """The world that it answers for."""
        return self.network.world

    @property
    def lacks(self) -> tuple[str, ...]:
        """The groups of fields that its recipe did not train."""
        recipe = self.settings.recipe_class
        return () if recipe.is_extended and recipe.gives_now else ("now",)

    @property
    def watching(self) -> "Run":
        """It as an observer who watches each trip from its start."""
        return replace(self, live=True)

    def in_world(self, world: World) -> "Run":
        """This run for another world. Only a run for many worlds takes one that is not its own.

        Args:
            world: the world to answer for. It is refused, with the cause, if the run cannot answer
                for it.
        """
        if self.settings.worlds is None:
            self.require(world)
            return self
        require_taken(world, self.settings)
        with seeded("weights"), single_precision():
            return replace(self, network=self.network.in_world(world))

    def require(self, world: World) -> None:
        """Refuse a world that this run was not trained for."""
        if not (differences := self.world.differences(world)):
            return
        if self.settings.worlds is not None:
            raise SmtomError(
                f"The run {self.path} was opened for another world. They differ in: "
                f"{'; '.join(differences)}. Open it with load_run(..., world)."
            )
        raise SmtomError(
            f"The run {self.path} was trained for another world. They differ in: "
            f"{'; '.join(differences)}. A run carries its world, so drop --world and --graph."
        )

    def read(self, trips: Trips, seen: np.ndarray, *, seed: int = 0) -> Reading:
        """Encode an agent's trips at cuts [trip, reveal]. The seed draws `paper`'s contexts."""
        require_trips(trips, self.world.places)
        with single_precision():
            batch = self.settings.recipe_class.ask(self.world, trips, seen, seed)
        return Reading.of(self.network, batch)

    def __call__(self, trips: Trips, seen: np.ndarray, *, now: bool = False) -> Attribution:
        found = self.read(trips, seen, seed=self.seed).attribution(now=self.gives_now(now))
        return as_watched(self.world, found, trips.paths, seen) if self.live else found

    def many(
        self, agents: Sequence[Trips], seen: Sequence[np.ndarray], *, now: bool = False
    ) -> list[Attribution]:
        """The network's own attributions for several agents, each at its cuts [trip, reveal]."""
        if self.settings.worlds is None or self.gives_now(now):
            return [self(trips, cuts, now=now) for trips, cuts in zip(agents, seen, strict=True)]
        for trips in agents:
            require_trips(trips, self.world.places)
        found = attribute_together(self.network, agents, seen)
        if not self.live:
            return found
        each = zip(found, agents, seen, strict=True)
        return [as_watched(self.world, one, trips.paths, cuts) for one, trips, cuts in each]

    def watch(
        self,
        agent: str | int,
        *,
        now: bool | None = None,
        restore: Path | str | None = None,
        posterior: Any = None,
        uncorrected: bool = False,
    ) -> Watcher:
        """Follow an agent a node at a time, with the answers of `infer`.

        Args:
            agent: the id of the agent to follow.
            now: also give the intention and the mind at each node; by default, if the run can.
            restore: a file that a watcher saved, to carry on from.
            posterior: the `Posterior` that answers where the run does not trust itself.
            uncorrected: give the network's own answers there too.
        """
        # The one call up from this package. The network itself never reads the posterior.
        from smtom.evaluation.guarded import Guarded

        guarded = Guarded.of(self, posterior, uncorrected=uncorrected)
        return guarded.watch(agent, now=now, restore=restore)

    def follower(self, *, now: bool) -> Follower:
        """The filter behind one watcher, with the network's own answers."""
        return NetworkFollower(self.network, seed=self.seed, now=now, live=self.live)

    def gives_now(self, asked: bool | None) -> bool:
        """Whether to give the `now` fields: as asked, or by default if it can."""
        if asked and "now" in self.lacks:
            self._require_extended("`now` fields")
            raise UnsupportedError("A run for many worlds has no `now` fields. Ask the posterior.")
        return "now" not in self.lacks if asked is None else asked

    def sample(self, trips: Trips, draws: int = 1000, *, seed: int = 0) -> dict[str, Tensor]:
        """Draws [draw, ...] from the guide, q(mind | all the trips), by the sites of `conditioned`.

        They are the character, each trait and preference, and the belief that opens each spell.

        Args:
            draws: how many minds to draw.
        """
        proposal = self.proposal(trips)
        with seeded("guide", seed, trips.agent), threads(1):
            return proposal.sample(draws).sites

    def log_prob(self, trips: Trips, mind: Mapping[str, Tensor]) -> Tensor:
        """[draw] the guide's log-density of some minds, given all of an agent's trips.

        Args:
            mind: a tensor [draw, ...] for each of the sites that `sample` gives.
        """
        return self.proposal(trips).log_prob(mind)

    def guide(self, trips: Trips) -> Callable[[], None]:
        """A Pyro guide for `conditioned(run.world, trips)`, as `Importance` and `SVI` take it.

        `SVI` refines it for these trips, through a parameter of its own. The run does not change.
        """
        return self.proposal(trips).program()

    def proposal(self, trips: Trips) -> Proposal:
        """What the guide makes of an agent's trips."""
        self._require_extended("guide")
        assert self.network.guide is not None
        if not isinstance(trips, Trips):
            raise SmtomError("Give one agent's trips, as in log[0].trips.")
        return Proposal.of(self.network.guide, trips)

    def _require_extended(self, what: str) -> None:
        if not self.settings.recipe_class.is_extended:
            raise UnsupportedError(
                f"The run {self.path} has no {what}: it was trained by version "
                f"{self.settings.version} of the {self.settings.recipe} recipe. Train a new one "
                "with `amortize --recipe online`."
            )


def take_weights(module: nn.Module, weights: dict[str, Tensor], folder: Path) -> None:
    """Load the weights that came from a run's folder, or refuse them as damaged."""
    with undamaged(folder / WEIGHTS):
        module.load_state_dict(weights)
    if not all(weight.isfinite().all() for weight in module.parameters()):
        raise damaged(folder / WEIGHTS, "some weights are not finite")


def new_network(world: World, settings: Settings) -> Network:
    """An untrained network."""
    with seeded("weights", settings.seed), single_precision(gradients=True):
        return model_named(settings.model)(world, settings)
