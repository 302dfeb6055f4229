"""The `many-worlds` recipe: the conjugate encoder, trained on a new world every few steps."""

from functools import cache
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.conjugate.choices import obstacle_to_conjugate
from smtom.amortized.networks.batches import Batch, Targets
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.familiarity import Trust
from smtom.amortized.networks.goal_heads import RuleHead
from smtom.amortized.networks.wiring import Network, Output, model_named
from smtom.amortized.recipes.online import LAYOUTS, OnlineRecipe
from smtom.amortized.recipes.online_losses import further_losses
from smtom.amortized.settings import Settings
from smtom.amortized.worlds.asking import ask_many, mind_batch
from smtom.amortized.worlds.encoders import MindEncoders
from smtom.amortized.worlds.families import Worlds, family_named
from smtom.bdi.logs import Trips
from smtom.bdi.simulate import Draws, draw
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import seeded, stream

_STEPS_A_WORLD = 4
_CELLS = 24_000  # Trips times places, in a step.


class _Simulated(NamedTuple):
    cycle: int
    world: World
    draws: Draws


class ManyWorlds(OnlineRecipe):
    """Amortizes the mind alone. Its own world is only the one that a run opens with by default."""

    name, version = "many-worlds", 1
    knows = "the earlier trips, by a network trained on other worlds; the planner weighs the prefix"
    presets: ClassVar[dict[str, int]] = {"default": 720, "long": 3600}
    defaults: ClassVar[dict[str, Any]] = OnlineRecipe.defaults | {
        "learning_rate": 8e-3,
        "steps": presets["default"],
        "worlds": "random",
    }
    gives_now = False

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        if settings.tuned or settings.head != "rule" or not model_named(settings.model).channels():
            raise UnsupportedError(
                "A run for many worlds is a bottleneck with the rule head, and is not tuned. Use "
                "--model bdi, bdi-no-desire or bdi-no-belief, without --head and --tune."
            )
        self._family = family_named(settings.worlds or "")
        self._simulated: dict[int, _Simulated] = {}
        self._twins: dict[World, Network] = {}

    @classmethod
    def encoders_for(cls, world: World, streams: tuple[str, ...], settings: Settings) -> Encoders:
        if obstacle := _obstacle(world):
            raise _not_taken(obstacle)
        return MindEncoders(world, streams)

    @classmethod
    def encoder_for(cls, world: World, settings: Settings) -> str | None:
        if settings.encoder == "counts":
            raise SmtomError("The counts encoder is tied to one world. Drop --encoder.")
        require_taken(world, settings)
        return "conjugate"

    @staticmethod
    def ask(world: World, trips: Trips, seen: np.ndarray, seed: int) -> Batch:
        return ask_many(world, [trips], [seen])

    def batch(self, step: int) -> tuple[Batch, Targets]:
        turn, slot = divmod(step, LAYOUTS)
        cycle, part = divmod(turn, _STEPS_A_WORLD)
        if slot not in self._simulated or self._simulated[slot].cycle != cycle:
            self._simulated[slot] = self._in_new_world(cycle, slot)
        _, world, draws = self._simulated[slot]
        size = len(draws.goal) // _STEPS_A_WORLD
        agents = slice(part * size, (part + 1) * size)

        goals, made = draws.goal[agents], draws.made[agents]
        starts = np.column_stack([route[agents, 0] for route in draws.routes]).clip(min=0)
        nothing = np.zeros((goals.size, 1, len(world.places)), np.float32)
        batch = mind_batch(starts, goals, draws.opens, nothing)
        desire = torch.tensor(draws.trip_desire[agents]).flatten(0, 1)
        belief = torch.from_numpy(draws.belief[agents]).flatten(0, 1)
        true = {"desire": desire, "belief": belief.double(), "start": batch.prefixes.nodes[:, 0]}
        asked = np.column_stack([np.ones(size, bool), made[:, :-1]])
        return batch, Targets(
            goal=torch.from_numpy(goals).flatten(),
            desire=desire.float(),
            belief=belief,
            asked=torch.from_numpy(asked).flatten(),
            observed=torch.from_numpy(made).flatten().float(),
            goal_probs=world.choose(true).float()[:, None],
            sites={name: value[agents] for name, value in draws.mind.items() if name != "home"},
            world=world,
        )

    def objective(self, network: Network, batch: Batch, targets: Targets) -> dict[str, Tensor]:
        twin = self._twin(network, targets)
        encoded = twin.encode(batch, for_guide=True)
        mind = twin.with_both_channels(encoded.mind)
        choice = cast(RuleHead, twin.goal_head).choice(mind, batch.prefixes.nodes[:, 0])[:, None]
        cast(Trust, twin.familiarity).meet(batch)
        output = Output(choice, encoded.desire, encoded.belief)
        return self.losses(output, targets) | further_losses(twin, batch, encoded, output, targets)

    def _twin(self, network: Network, targets: Targets) -> Network:
        """The network in a batch's world."""
        assert targets.world is not None
        if targets.world not in self._twins:
            present = {one.world for one in self._simulated.values()}
            self._twins = {world: twin for world, twin in self._twins.items() if world in present}
            with seeded("twin"):
                self._twins[targets.world] = network.in_world(targets.world)
        return self._twins[targets.world]

    def _in_new_world(self, cycle: int, slot: int) -> _Simulated:
        key = f"many worlds {self.settings.seed} {cycle} {slot}"
        rng = stream(key)
        world, spells = self._family.world(rng), list(self._spells(cycle, slot, rng))
        agents = max(min(_CELLS // len(world.places), 2048) // sum(spells), 1) * _STEPS_A_WORLD
        return _Simulated(cycle, world, draw(world, agents, spells, seed=key))


def require_taken(world: World, settings: Settings) -> None:
    """Refuse a world that a run for many worlds cannot answer for, and name the cause."""
    for role, kinds in _kinds(type(family_named(settings.worlds or ""))).items():
        if type(part := getattr(world, role)) not in kinds:
            raise _not_taken(f'[{role}] kind = "{part.kind}", which its training never had')
    if obstacle := _obstacle(world):
        raise _not_taken(obstacle)


@cache
def _kinds(family: type[Worlds]) -> dict[str, set[type]]:
    return family().kinds()


def _obstacle(world: World) -> str | None:
    if not world.places.has_map:
        return "no map"
    if world.sight:
        return "sight"
    if world.traits:
        return f"the trait {next(iter(world.traits))!r}"
    if world.planner.keywords and not world.policy:
        return f"a planner that reads {world.planner.keywords[0]!r}"
    return obstacle_to_conjugate(world) or world.beyond_paths


def _not_taken(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"This run cannot answer in a world that has {cause}. Leave out --run to ask the "
        "posterior, or train a run for this world with `amortize`."
    )
