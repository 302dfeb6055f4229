"""What the agents who decide on their way have in common: they look, and end where they end."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from smtom.bdi.assumptions.planners import padded_routes
from smtom.bdi.facts import Facts
from smtom.bdi.walks.route import to_width
from smtom.bdi.world import World
from smtom.errors import UnsupportedError

NEVER = 1 << 30  # The step at which a thing that stays out of sight is seen.
Dice = Callable[[np.ndarray], np.ndarray]  # A uniform number in (0, 1] for each of some walkers.
Steps = list[tuple[np.ndarray, np.ndarray]]  # At each step, who is walking and on which nodes.


class Walkers:
    """Simulated agents on their way, each a row of flat arrays."""

    def __init__(self, world: World, facts: Facts, node: np.ndarray, dice: Dice) -> None:
        self.world, self._facts, self._dice = world, facts, dice
        self._views, self._nothing = world.visible.sum(1) > 0, facts.only(())
        self.node, self.previous = node.copy(), np.full(len(node), -1)
        self.belief, self.truth, self.noticed = (
            facts[name].detach().expand(len(node), -1).numpy().copy()
            for name in ("belief", "truth", "noticed")
        )

    def look(self, rows: np.ndarray) -> np.ndarray:
        """Let some walkers look round. Returns those whose belief has changed."""
        rows = rows[self._views[self.node[rows]]]
        if not len(rows):
            return rows
        visible = self.world.visible[self.node[rows]]
        self.noticed[rows] |= visible
        surprised = rows[(visible & (self.belief[rows] != self.truth[rows])).any(1)]
        self.belief[surprised] = np.where(
            self.world.visible[self.node[surprised]], self.truth[surprised], self.belief[surprised]
        )
        return surprised

    def facts(self, rows: np.ndarray, names: Sequence[str]) -> Facts:
        """Some facts of some walkers, as they stand now."""
        if not names:
            return self._nothing
        changing = {"belief": self.belief, "noticed": self.noticed, "previous": self.previous}
        steady = self._facts.only(set(names) - changing.keys()).take(self.node.shape, rows)
        return steady | {n: torch.from_numpy(a[rows]) for n, a in changing.items() if n in names}

    def pick(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[row] an option for each, drawn by weights [row, option]."""
        steps = weights.cumsum(1)
        return (steps < self._dice(rows)[:, None] * steps[:, -1:]).sum(1)

    def move(self, rows: np.ndarray, node: np.ndarray) -> None:
        """Put some walkers on their next nodes."""
        self.previous[rows], self.node[rows] = self.node[rows], node


class Walk(TorchDistribution):
    """P(goal, route | facts). A value is the goal and then the nodes, padded with -1.

    The goal is the place where the trip ends, or one past the last if it ends unarrived.
    """

    arg_constraints: ClassVar[dict[str, object]] = {}
    support = constraints.independent(constraints.integer, 1)
    same_for_all: ClassVar[tuple[str, ...]] = ("start", "truth", "noticed")  # To score at once.

    def __init__(self, world: World, facts: Facts, width: int, shape: tuple[int, ...] = ()) -> None:
        self.world, self.facts, self.width = world, facts, width
        batch = torch.Size(np.broadcast_shapes(shape, facts.shape))
        super().__init__(batch, torch.Size([1 + width]), validate_args=False)

    @abstractmethod
    def _simulate(self, walkers: Walkers) -> tuple[np.ndarray, Steps]:
        """The goals [walker] of walkers who have just set out, and their steps."""

    @abstractmethod
    def _log_prob_complete(self, path: np.ndarray, goal: int) -> Tensor:
        """[...] log P(the trip is this path, and ends with this goal)."""

    @abstractmethod
    def _log_prob_prefix(self, path: np.ndarray, seen: np.ndarray) -> Tensor:
        """[cut, ...] log P(the trip begins with path[:seen[cut]])."""

    @abstractmethod
    def predict_goal(
        self,
        path: np.ndarray,
        seen: np.ndarray,
        weight: Tensor,
        rollouts: int,
        streams: Sequence[np.random.Generator],
    ) -> tuple[Tensor, Tensor]:
        """[cut, place] twice: the chance of each intention after a prefix, and of each goal.

        Args:
            weight: [cut, ...] that of each mind, given the prefix.
            rollouts: the most continuations that are simulated for one cut.
            streams: [cut] their randomness.
        """

    def intentions(self, path: np.ndarray, seen: np.ndarray) -> list[Tensor] | None:
        """[cut][..., place] P(intention | mind, prefix); None if only simulation could tell."""
        return None

    def facts_after(self, route: Tensor, site: str, *, stopped: bool) -> Facts:
        """The facts once routes [..., step] have been walked, and all on them has been seen.

        Args:
            site: the name for what was learned, if the routes leave that to chance.
            stopped: whether the trips ended there.
        """
        return looked(self.facts, self.world.visible_along(route))

    def facts_after_prefix(self, path: np.ndarray, seen: np.ndarray) -> list[Facts]:
        """[cut] the facts at the last node of each prefix."""
        noticed = torch.from_numpy(noticed_along(self.world, path)[seen - 1])
        return [looked(self.facts, things) for things in noticed]

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> Self:
        return type(self)(self.world, self.facts, self.width, batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        start = self.facts["start"].expand(shape).flatten().numpy()
        facts = self.facts.take(shape, np.arange(len(start)))
        goal, steps = self._simulate(Walkers(self.world, facts, start, _torch_dice))
        routes = to_width(torch.from_numpy(padded_routes(steps)), self.width)
        return torch.column_stack([torch.from_numpy(goal).int(), routes]).reshape(*shape, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.dim() == 1 and not any(map(self.facts.shape_of, self.same_for_all)):
            path = value[1:][value[1:] >= 0].numpy()
            if path[0] != int(self.facts["start"]):
                return torch.full(self.batch_shape, -torch.inf, dtype=torch.float64)
            return self._log_prob_complete(path, int(value[0])).expand(self.batch_shape)
        shape = np.broadcast_shapes(self.batch_shape, value.shape[:-1])
        scores = [
            type(self)(self.world, self.facts.take(shape, np.array(row)), 0).log_prob(one)
            for row, one in enumerate(value.expand(*shape, -1).reshape(-1, value.shape[-1]))
        ]
        return torch.stack(scores).reshape(shape)

    def prefix_log_prob(self, path: np.ndarray, seen: np.ndarray) -> Tensor:
        """[cut, ...] log P(exactly path[:seen[cut]] is observed), for a path from the start."""
        require_live(self.world)
        chances = self.world.moment.log_probability(seen, seen).tolist()
        begins = self._log_prob_prefix(path, seen)
        return torch.stack(
            [(log + c).expand(self.batch_shape) for log, c in zip(begins, chances, strict=True)]
        )

    def _continuations(
        self,
        path: np.ndarray,
        seen: np.ndarray,
        minds: Sequence[np.ndarray],
        streams: Sequence[np.random.Generator],
    ) -> tuple[Walkers, np.ndarray]:
        """Walkers at each prefix's end, with the minds at some flat indices, and their cuts."""
        sizes = [len(chosen) for chosen in minds]
        cut = np.repeat(np.arange(len(seen)), sizes)

        def dice(rows: np.ndarray) -> np.ndarray:  # No cut's numbers depend on the other cuts.
            counts = np.bincount(cut[rows], minlength=len(seen)).tolist()
            return 1 - np.concatenate([s.random(n) for s, n in zip(streams, counts, strict=True)])

        facts = self.facts.take(self.batch_shape, np.concatenate(minds))
        noticed = torch.from_numpy(noticed_along(self.world, path)[seen - 1][cut])
        walkers = Walkers(self.world, looked(facts, noticed), path[seen - 1][cut], dice)
        walkers.previous = np.append(-1, path)[seen - 1][cut]
        return walkers, cut


def require_live(world: World) -> None:
    """Refuse a moment of observation that needs to know how long a walk will be."""
    if world.moment.needs_length:
        cause = "a policy" if world.policy else "sight"
        raise UnsupportedError(
            f"The moment of observation {world.moment.kind!r} needs a trip's remaining length, "
            f'which is not known in a world with {cause}. Set kind = "live" under [moment].'
        )


def noticed_along(world: World, path: np.ndarray) -> np.ndarray:
    """[step, thing] whether each thing has been visible by each step of a path."""
    return np.logical_or.accumulate(world.visible[path], axis=0)


def first_seen(world: World, paths: np.ndarray) -> np.ndarray:
    """[path, thing] the step of padded paths [path, step] at which each is visible, or `NEVER`."""
    path, step = np.nonzero(world.visible.sum(1)[paths])
    view, thing = np.nonzero(world.visible[paths[path, step]])
    first = np.full((len(paths), world.visible.shape[1]), NEVER)
    np.minimum.at(first, (path[view], thing), step[view])
    return first


def looked(facts: Facts, noticed: Tensor) -> Facts:
    """The facts once some things [..., thing] have been seen: the belief about them is true."""
    beliefs = facts.only(("belief", "own_belief"))
    corrected = {name: torch.where(noticed, facts["truth"], old) for name, old in beliefs.items()}
    return facts | corrected | {"noticed": facts["noticed"] | noticed}


def _torch_dice(rows: np.ndarray) -> np.ndarray:
    return 1 - torch.rand(len(rows), dtype=torch.float64).numpy()
