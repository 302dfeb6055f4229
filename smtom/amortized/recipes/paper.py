"""The `paper` recipe: a fixed training split, the paper's losses, and its checkpoint selection.

Batching departs from the paper, to encode a quarter as many trips. A batch is made of blocks of
eight consecutive trips of one agent, whose recent contexts overlap. An agent's random contexts in
a batch are each ten of the same eleven trips. Each example still has the paper's distribution, but
those in a batch are correlated, and share the dropout of their context trips.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import rel_entr

from smtom.amortized.networks.batches import Batch, Contexts, Prefixes, Targets, moved, padded
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.wiring import Network, model_named
from smtom.amortized.recipes.base import Recipe
from smtom.amortized.recipes.paper_encoders import PaperEncoders
from smtom.amortized.settings import Settings
from smtom.bdi.logs import Log, Trips, in_id_order
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.randomness import stream

RANDOM, RECENT = 10, 5  # Trips in each context.
_BLOCK = 8


class Paper(Recipe):
    """Trains for epochs on `train`, and keeps the weights that do best on `val`."""

    name = "paper"
    knows = "10 random and 5 recent trips, and the prefix; trained as in the paper"
    defaults: ClassVar[dict[str, Any]] = {
        "head": "learned",
        "learning_rate": 3e-4,
        "loss": "weighted",
        "epochs": 300,
    }
    splits = ("train", "val")
    sees_later_trips, has_rule_head = True, False

    def __init__(self, world: World, settings: Settings, train: Log, val: Log) -> None:
        super().__init__(world, settings)
        if any(labels.desire is None or labels.belief is None for _, labels in train):
            raise SmtomError("The train split needs desire_vector and belief_vector on every trip.")
        self.train, self.val = (
            [a.select(np.flatnonzero(a.trips.goals >= 0)) for a in log if a.trips.goals.max() >= 0]
            for log in map(in_id_order, (train, val))
        )
        if not self.train or not self.val:
            raise SmtomError("The paper recipe needs finished trips in both train and val.")
        model = model_named(settings.model)
        self.shares = bool(model.desire_from or model.belief_from or model.bypass)
        self.size = 32 if self.shares else 64
        self.epoch = math.ceil(sum(len(trips) for trips, _ in self.train) / self.size)
        self.steps = settings.steps or self.epoch * (settings.epochs or 0)

    @classmethod
    def make_encoders(cls, world: World, streams: tuple[str, ...]) -> Encoders:
        return PaperEncoders(world, streams)

    @staticmethod
    def ask(world: World, trips: Trips, seen: np.ndarray, seed: int) -> Batch:
        finished, routes = np.flatnonzero(trips.goals >= 0), padded(trips.paths)
        random = [
            _others(stream("context", seed, trips.agent, trip).permutation(finished), trip)
            for trip in range(len(trips))
        ]
        ranks = np.searchsorted(finished, np.arange(len(trips))).tolist()
        recent = [np.append(finished, -1)[_recent(rank, len(finished))] for rank in ranks]
        contexts = Contexts(*(torch.tensor(np.array(a)) for a in (routes, random, recent)))
        return Batch(Prefixes.cut(world.streets, routes, seen), contexts)

    def batch(self, step: int) -> tuple[Batch, Targets]:
        epoch, number = divmod(step, self.epoch)
        asked = self._order(epoch)[number * self.size :][: self.size].tolist()
        rng, rows = stream("batch", self.settings.seed, step), dict[tuple[int, int], int]()
        pools = {agent: rng.permutation(len(self.train[agent].trips)) for agent, _ in asked}

        def enter(agent: int, trips: np.ndarray) -> list[int]:
            return [
                rows.setdefault((agent, t), len(rows)) if t >= 0 else -1 for t in trips.tolist()
            ]

        def paths(trips: Sequence[Sequence[int]]) -> np.ndarray:
            return padded([self.train[agent].trips.paths[trip] for agent, trip in trips])

        enter(asked[0][0], np.array(asked[0][1:]))  # So that there is a row even with no context.
        random = [enter(a, _others(rng.permutation(pools[a][: RANDOM + 1]), t)) for a, t in asked]
        recent = [enter(a, _recent(t, len(pools[a]))) for a, t in asked]
        contexts = Contexts(*map(torch.tensor, (paths(list(rows)), random, recent)))
        routes = paths(asked)
        seen = rng.integers(1, (routes >= 0).sum(axis=1, keepdims=True), endpoint=True)
        desire, belief = (
            torch.tensor(
                np.array([getattr(self.train[a].labels, name)[t] for a, t in asked])
            ).float()
            for name in ("desire", "belief")
        )
        goal = torch.tensor([self.train[agent].trips.goals[trip] for agent, trip in asked])
        targets = Targets(goal, desire, belief, goal >= 0, torch.ones(len(goal)))
        return Batch(Prefixes.cut(self.world.streets, routes, seen), contexts), targets

    def _order(self, epoch: int) -> np.ndarray:
        """[trip, 2] agents and trips in the order of an epoch."""
        rng, blocks = stream("epoch", self.settings.seed, epoch), []
        length = _BLOCK if self.shares else 1
        for agent, (trips, _) in enumerate(self.train):
            turned = np.roll(np.arange(len(trips)), rng.integers(len(trips)))
            pairs = np.column_stack([np.full(len(trips), agent), turned])
            blocks += [pairs[first : first + length] for first in range(0, len(trips), length)]
        return np.vstack([blocks[block] for block in rng.permutation(len(blocks))])

    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        return torch.optim.AdamW(network.parameters(), rate, weight_decay=1e-4, fused=True)

    def schedule(self, step: int) -> float:
        progress = (step // self.epoch) / math.ceil(self.steps / self.epoch)
        return 0.1 + 0.9 * (1 + math.cos(math.pi * progress)) / 2

    def ends_period(self, done: int) -> bool:
        return done % self.epoch == 0 or done == self.steps

    def validate(self, network: Network, done: int) -> dict[str, float]:
        """Full-path top-1, and the belief and desire scores of the paper's Figure 5."""
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        for trips, labels in self.val:
            batch = self.ask(self.world, trips, trips.seen([1.0]), done)
            goal, desire, belief = network(moved(batch, network.closed_weight.device))
            parts["val_top1"].append(goal[:, 0].argmax(-1).cpu().numpy() == trips.goals)
            if desire is not None and labels.desire is not None:
                guess = desire.softmax(-1).cpu().numpy()
                parts["val_desire_kl"].append(rel_entr(labels.desire, guess).sum(-1))
            if belief is not None and labels.belief is not None:
                called, closed = belief.cpu().numpy() <= 0, labels.belief == 0
                parts["val_belief_accuracy"].append((called == closed).ravel())
                # F1 is the share of hits among the entries called closed and those that are.
                parts["val_closed_f1"] += [closed[called], called[closed]]
        pooled = {name: np.concatenate(values) for name, values in parts.items()}
        scores = {name: float(values.mean()) for name, values in pooled.items() if len(values)}
        return {"epoch": done / self.epoch, **scores}

    def open_rate(self) -> float:
        return float(np.vstack([np.asarray(labels.belief) for _, labels in self.train]).mean())


def _others(shuffled: np.ndarray, trip: int) -> np.ndarray:
    return _fill(shuffled[shuffled != trip], RANDOM)


def _recent(trip: int, trips: int) -> np.ndarray:
    """The preceding trips; an agent's first trip borrows the following ones."""
    return _fill(np.arange(max(trip - RECENT, 0), trip) if trip else np.arange(1, trips), RECENT)


def _fill(trips: np.ndarray, size: int) -> np.ndarray:
    return np.resize(trips, size) if len(trips) else np.full(size, -1)
