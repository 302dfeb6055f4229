"""The `online` recipe, our extension: fresh simulations at every step, and proper scoring rules.

This is the objective of inference compilation (Pyro's `CSIS`), with batched simulation.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from smtom.amortized.conjugate.choices import cells_a_question, obstacle_to_conjugate
from smtom.amortized.conjugate.encoders import ConjugateEncoders
from smtom.amortized.networks.batches import Batch, Targets, moved
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.familiarity import Familiarity
from smtom.amortized.networks.features import Logs, online_batch
from smtom.amortized.networks.wiring import Network
from smtom.amortized.recipes.base import Recipe
from smtom.amortized.recipes.evidence import RouteEvidence
from smtom.amortized.recipes.intentions import Intentions
from smtom.amortized.recipes.online_encoders import OnlineEncoders, PrefixEncoder
from smtom.amortized.recipes.online_losses import further_losses, goal_terms
from smtom.amortized.settings import Settings
from smtom.amortized.training.muon import MuonAdamW
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import safe_log
from smtom.bdi.simulate import Draws, draw
from smtom.bdi.world import World
from smtom.errors import UnsupportedError
from smtom.randomness import seeded, stream

LONGEST_LOG = 200  # Trips in a training log.
# Trips a step. There are fewer where the prefix's evidence is easily learned, and more where a
# change of mind must be learned from z alone.
_TRIPS, _FEWER_TRIPS, _MORE_TRIPS = 1024, 768, 1536
_CONJUGATE_SHARE = 0.7  # Of those. That encoder has less to learn, and a trip costs it more.
_MOST_CELLS = 2_000_000  # In a step's largest arrays under that encoder.
LAYOUTS, _STEPS_PER_LAYOUT = 6, 34  # Simulated at once, and then taken in turns.
# Multiples of the learning rate. An embedding's row is met in few examples, so it steps furthest.
_HEAD_BOOST, _MUON_BOOST, _EMBEDDING_BOOST = 3.0, 4.0, 12.0
_GUIDE_BRAKE = 4.0  # A step shows the guide only one mind for each log, so it steps less far.
_CALIBRATION_STEPS = 18  # Batches on which the limits of `trusted` are set.
_LEAST_HIDDEN = 32  # Narrower matrices are heads, which AdamW trains.


class OnlineRecipe(Recipe):
    """Trains on logs of varied length, with spells of varied length.

    Attributes:
        cuts: prefixes of each trip in a step.
    """

    name, version = "online", 2
    knows = "what the posterior knows; a network trained on fresh simulations"
    presets: ClassVar[dict[str, int]] = {"default": 1000, "long": 5000}
    defaults: ClassVar[dict[str, Any]] = {
        "head": "rule",
        "learning_rate": 3e-3,
        "loss": "proper",
        "steps": presets["default"],
    }
    is_extended = True
    cuts = 2

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.steps = settings.steps or 0
        self._drawn: dict[int, tuple[int, Draws]] = {}
        self._evidence = RouteEvidence(world)
        self._intentions = Intentions(world)

    @cached_property
    def _turns(self) -> int:
        """The steps that one simulation lasts for. A short training needs only one of each."""
        return min(_STEPS_PER_LAYOUT, (self.steps + _CALIBRATION_STEPS) // LAYOUTS + 1)

    @cached_property
    def _expects(self) -> bool:
        """Whether a target may be the goal's distribution given the true mind, for less noise."""
        return not self.settings.sampled_goals

    @cached_property
    def _has_exact_goals(self) -> bool:
        """Whether the goal's target is its whole distribution given the true mind and prefix."""
        shared_routes = not (self.world.routes_are_evidence or self.world.planner.keywords)
        return self._expects and shared_routes and self._evidence.pays

    @cached_property
    def _trips(self) -> int:
        trips = _FEWER_TRIPS if self._has_exact_goals else _TRIPS
        if self.encoder_for(self.world, self.settings) != "conjugate":
            return _MORE_TRIPS if self.world.sight else trips
        trips = _FEWER_TRIPS if self.world.sight else trips
        return min(round(trips * _CONJUGATE_SHARE), _MOST_CELLS // cells_a_question(self.world))

    @classmethod
    def make_encoders(cls, world: World, streams: tuple[str, ...]) -> Encoders:
        return OnlineEncoders(world, streams)

    @classmethod
    def encoders_for(cls, world: World, streams: tuple[str, ...], settings: Settings) -> Encoders:
        if cls.encoder_for(world, settings) != "conjugate":
            return cls.make_encoders(world, streams)
        prefixes = PrefixEncoder(world)
        return ConjugateEncoders(world, streams, prefixes, prefixes.width)

    @classmethod
    def encoder_for(cls, world: World, settings: Settings) -> str | None:
        maker = next(base for base in cls.__mro__ if "make_encoders" in vars(base))
        if maker is not OnlineRecipe:  # A subclass has its own. Its stored runs may say "counts".
            stored = settings.encoder == "counts"
            return "counts" if stored else super().encoder_for(world, settings)
        obstacle = obstacle_to_conjugate(world)
        if obstacle and settings.encoder == "conjugate":
            raise UnsupportedError(
                f"The conjugate encoder cannot serve a world with {obstacle}. Drop --encoder."
            )
        return settings.encoder or ("counts" if obstacle or settings.tuned else "conjugate")

    @staticmethod
    def ask(world: World, trips: Trips, seen: np.ndarray, seed: int) -> Batch:
        return online_batch(world, Logs.of(world, trips), seen)

    def batch(self, step: int) -> tuple[Batch, Targets]:
        turn, slot = divmod(step, LAYOUTS)
        cycle, part = divmod(turn, self._turns)
        if slot not in self._drawn or self._drawn[slot][0] != cycle:
            self._drawn[slot] = cycle, self._simulate(cycle, slot)
        draws = self._drawn[slot][1]
        size = len(draws.goal) // self._turns
        agents = slice(part * size, (part + 1) * size)

        goals, made = draws.goal[agents], draws.made[agents]
        routes = _stacked(draws.routes, agents)
        covariates = {name: values[agents] for name, values in draws.covariates.items()}
        truth = None if draws.truth is None else draws.truth[agents]
        flat = routes.reshape(goals.size, -1)
        seen, observed = self._cuts((flat >= 0).sum(axis=1), step)
        batch = online_batch(self.world, Logs(routes, goals, draws.opens, covariates, truth), seen)
        targets = Targets(
            goal=torch.from_numpy(goals).flatten(),
            desire=torch.tensor(draws.trip_desire[agents]).float().flatten(0, 1),
            belief=torch.from_numpy(draws.belief[agents]).flatten(0, 1),
            asked=torch.from_numpy(np.column_stack([np.ones(size, bool), made[:, :-1]])).flatten(),
            observed=torch.from_numpy(observed * made.ravel()).float(),
            sites={name: value[agents] for name, value in draws.mind.items() if name != "home"},
        )
        if draws.intentions is not None:
            intended = _stacked(draws.intentions, agents).reshape(goals.size, -1)
            if self._expects and not self.world.planner.keywords:
                facts = self._true_facts(batch, targets)
                return batch, self._intentions(targets, facts, batch.prefixes, intended)
            drawn = np.take_along_axis(intended, seen - 1, 1)[..., None]
            intention = torch.from_numpy(drawn == np.arange(len(self.world.places)))
            return batch, targets._replace(intention=intention.float())
        if self._expects and not self.world.routes_are_evidence:
            targets = self._with_expectations(batch, targets, flat)
        return batch, targets

    def _true_facts(self, batch: Batch, targets: Targets) -> Facts:
        """[question] each trip's mind and situation."""
        trips = batch.history.route.shape[1]  # type: ignore[union-attr]
        facts = {name: v.repeat_interleave(trips, 0) for name, v in (targets.sites or {}).items()}
        facts |= {"desire": targets.desire.double(), "belief": targets.belief.double()}
        start = batch.prefixes.nodes[:, 0]
        return self.world.facts({**facts, **(batch.prefixes.facts or {}), "start": start})

    def _with_expectations(self, batch: Batch, targets: Targets, routes: np.ndarray) -> Targets:
        """Add the goal's distribution given the true mind, before and after the prefix is seen."""
        choice = self.world.choose(self._true_facts(batch, targets))
        targets = targets._replace(choice=choice.float())
        if not self._has_exact_goals:
            return targets
        evidence = torch.from_numpy(self._evidence(routes, batch.prefixes.seen.numpy()))
        logits = safe_log(choice).float()[:, None] + evidence
        return targets._replace(goal_probs=logits.softmax(-1).nan_to_num())

    def objective(self, network: Network, batch: Batch, targets: Targets) -> dict[str, Tensor]:
        encoded = network.encode(batch, for_guide=True)
        output, course, parts = goal_terms(network, batch, encoded, targets)
        if network.familiarity:
            network.familiarity.meet(batch)
        further = further_losses(network, batch, encoded, output, targets, course)
        return self.losses(output, targets) | parts | further

    def finish(self, network: Network) -> None:
        if isinstance(network.familiarity, Familiarity):
            fresh = range(self.steps, self.steps + min(self.steps, _CALIBRATION_STEPS))
            device = network.closed_weight.device
            network.familiarity.calibrate(moved(self.batch(step)[0], device) for step in fresh)

    def _cuts(self, lengths: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Moments [trip, cut], one from each equal slice of their distribution, and P(observed)."""
        steps = torch.from_numpy(self.world.moment.table(lengths)[:, 1:].cumsum(axis=1))
        jitter = stream("cuts", self.settings.seed, step).random((len(lengths), self.cuts))
        levels = torch.from_numpy((np.arange(self.cuts) + 1 - jitter) / self.cuts) * steps[:, -1:]
        return torch.searchsorted(steps, levels).numpy() + 1, steps[:, -1].numpy()

    def _simulate(self, cycle: int, slot: int) -> Draws:
        key = f"online {self.settings.seed} {cycle} {slot}"
        spells = list(self._spells(cycle, slot, stream(key)))
        agents = max(self._trips // sum(spells), 1) * self._turns
        if self.world.starts_are_evidence:
            return draw(self.world, agents, spells, seed=key)
        with seeded(key):  # A log may open a spell wherever an earlier, unlogged trip ended.
            anywhere = torch.from_numpy(self.world.places.nodes)
            elsewhere = anywhere[torch.randint(len(anywhere), [agents])]
            home = (
                self.world.start.home().sample((agents,)).where(torch.rand(agents) > 0.3, elsewhere)
            )
        return draw(self.world, agents, spells, seed=key, do={"home": home})

    def _spells(self, cycle: int, slot: int, rng: np.random.Generator) -> Iterator[int]:
        """Spell lengths. Half of the logs have 32 trips, like the test splits."""
        if slot % 2 == 0:
            trips, typical = 32, 4.0 if slot % 4 == 0 else 2.0 ** rng.integers(1, 6)
        else:
            # The cycles go through the lengths evenly, and begin with the longest.
            least, most = (48, LONGEST_LOG) if slot == 1 else (8, 64)
            trips = round(_log_uniform(most, least, u=_golden_sequence(cycle * slot)))
            typical = np.exp(rng.uniform(0, np.log(2 * trips)))
        if self.world.beliefs.switch_rate and rng.random() < 0.7:
            typical = np.inf
        while trips:
            length = typical if slot % 2 == 0 else np.ceil(typical * rng.uniform(0.3, 1.7))
            yield (length := int(min(length, trips)))
            trips -= length

    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        tables = {m.weight for m in network.modules() if isinstance(m, nn.Embedding)}
        matrices = (m.weight for m in network.modules() if isinstance(m, nn.Linear))
        hidden = {weight for weight in matrices if min(weight.shape) >= _LEAST_HIDDEN} - tables
        slow = set(network.guide.slow_parameters() if network.guide else ())
        slow |= set(network.encoders.slow_parameters())
        if network.encoders.starts_calibrated:
            # What is left to learn is small beside the noise of the simulated minds.
            for part in (network.desire_head, network.belief_head):
                slow |= set(part.parameters() if part else ())
        if head := getattr(network.guide, "head", None):
            hidden -= {head.weight}
        kinds = defaultdict(list)
        for weight in network.parameters():
            boost = _EMBEDDING_BOOST if weight in tables else _HEAD_BOOST
            boost = _MUON_BOOST if weight in hidden else boost
            kinds[boost / _GUIDE_BRAKE if weight in slow else boost, weight in hidden].append(
                weight
            )
        groups = [
            {"params": weights, "lr": self.settings.learning_rate * boost, "muon": muon}
            for (boost, muon), weights in kinds.items()
        ]
        return MuonAdamW(groups, betas=(0.9, 0.99), weight_decay=0.01, fused=True)

    def schedule(self, step: int) -> float:
        return min((step + 1) / min(100, 1 + self.steps // 10), 1.0, (1 - step / self.steps) / 0.7)

    def ends_period(self, done: int) -> bool:
        return done % (LAYOUTS * max(1, min(8, self.steps // 120))) == 0 or done == self.steps


def _stacked(by_trip: list[np.ndarray], agents: slice) -> np.ndarray:
    """[agent, trip, step] for some agents, from [trip][agent, step]. Both are padded with -1."""
    parts = [part[agents] for part in by_trip]
    stacked = np.full((len(parts[0]), len(parts), max(p.shape[1] for p in parts)), -1, np.int32)
    for trip, part in enumerate(parts):
        stacked[:, trip, : part.shape[1]] = part
    return stacked[..., : (stacked >= 0).any(axis=(0, 1)).sum()]


def _golden_sequence(index: int) -> float:
    """Numbers that cover 0 to 1 evenly, however many of them are taken."""
    return index * 0.618034 % 1


def _log_uniform(first: float, last: float, *, u: float) -> float:
    """The number a share `u` of the way from one to another, on a logarithmic scale."""
    return first * (last / first) ** u
