"""An agent with sight: it forms an intention, and another on finding that closed or cut off."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.planners import LONGEST_ROUTE, padded_routes, too_long
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_normalise, normalise, safe_log
from smtom.bdi.walks.replanning_points import ForwardMessage, ReplanningPoints, choosable
from smtom.bdi.walks.walk import Steps, Walk, Walkers, looked, noticed_along
from smtom.bdi.world import World
from smtom.randomness import systematic

_FEWEST_ROLLOUTS = 16


class ReplanningWalk(Walk):
    """The trips of a choice rule and a step planner under sight. Intentions are summed out.

    Attributes:
        intended: [walker, step] the intention at each node of the last draw, padded with -1.
    """

    intended: np.ndarray

    def _simulate(self, walkers: Walkers) -> tuple[np.ndarray, Steps]:
        rows, none = np.arange(len(walkers.node)), len(self.world.places)
        pursuers = _Pursuers(walkers, np.full(len(rows), -1))
        steps: Steps = []
        aims: Steps = []
        while len(rows):
            if len(steps) == LONGEST_ROUTE:
                raise too_long()
            steps.append((rows, walkers.node[rows]))
            lost = pursuers.reconsider(walkers.look(rows))
            if len(choosing := lost if len(steps) > 1 else rows):
                pursuers.intend(choosing, pursuers.chances(choosing))
            aims.append((rows, pursuers.intention[rows]))
            rows = pursuers.step(rows[pursuers.intention[rows] < none])
        self.intended = padded_routes(aims)
        return pursuers.intention, steps

    def _log_prob_complete(self, path: np.ndarray, goal: int) -> Tensor:
        forward = _Forward(self.world, self.facts, path)
        if goal < len(self.world.places):
            message = forward.points.arriving(goal)
            return safe_log(forward.intending(message, [goal])[..., 0]) + message.log_scale
        message = forward.points.after(len(path))
        return safe_log(forward.stuck(message)) + message.log_scale

    def _log_prob_prefix(self, path: np.ndarray, seen: np.ndarray) -> Tensor:
        found = [safe_log(total) + scale for _, total, scale in self._after(path, seen)]
        return torch.stack([log.expand(self.batch_shape) for log in found])

    def intentions(self, path: np.ndarray, seen: np.ndarray) -> list[Tensor]:
        after = self._after(path, seen)
        return [intending / total.where(total > 0, 1.0)[..., None] for intending, total, _ in after]

    def predict_goal(
        self,
        path: np.ndarray,
        seen: np.ndarray,
        weight: Tensor,
        rollouts: int,
        streams: Sequence[np.random.Generator],
    ) -> tuple[Tensor, Tensor]:
        """An intention that nothing can upset is the goal. Only the others are simulated on."""
        world, noticed = self.world, torch.from_numpy(noticed_along(self.world, path))
        intention, goal = torch.zeros(2, len(seen), len(world.places), dtype=torch.float64)
        minds, aims, shares = [], [], []
        for cut, (intending, total, _) in enumerate(self._after(path, seen)):
            joint = intending * (weight[cut] / torch.where(total > 0, total, 1.0))[..., None]
            belief = looked(self.facts, noticed[seen[cut] - 1])["belief"].numpy()
            sure = sure_to_arrive(world, belief, self.facts["truth"].numpy(), path[seen[cut] - 1])
            by_belief = joint.sum_to_size(sure.shape).reshape(-1, len(world.places))
            intention[cut] = by_belief.sum(0)
            goal[cut] = (by_belief * sure.reshape(by_belief.shape)).sum(0)

            unsure = ((by_belief > 0) & ~sure.reshape(by_belief.shape)).any(0).nonzero()[:, 0]
            left = (joint[..., unsure] * ~sure[..., unsure]).flatten().numpy()
            count = max(math.ceil(left.sum() * rollouts), _FEWEST_ROLLOUTS) if len(unsure) else 0
            drawn = systematic(left, count, streams[cut]) if count else np.zeros(0, int)
            mind, aim = np.divmod(drawn, max(len(unsure), 1))
            minds.append(mind)
            aims.append(unsure.numpy()[aim])
            shares.append(np.full(count, left.sum() / max(count, 1)))
        if any(map(len, minds)):
            walkers, cuts = self._continuations(path, seen, minds, streams)
            ends = _Pursuers(walkers, np.concatenate(aims)).ends()
            np.add.at(goal.numpy(), cuts, ends * np.concatenate(shares)[:, None])
        return intention, goal

    def _after(self, path: np.ndarray, seen: np.ndarray) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each cut: P(prefix, intention) [..., place], P(prefix), and their log scale."""
        key = path.tobytes(), seen.tobytes()
        if key not in self._followed:
            forward, found = _Forward(self.world, self.facts, path[: seen.max()]), []
            for message in map(forward.points.after, seen.tolist()):
                intending = forward.intending(message, slice(None))
                total = intending.sum(-1) + forward.stuck(message)
                found.append((intending, total, message.log_scale))
            self._followed[key] = found
        return self._followed[key]

    @cached_property
    def _followed(self) -> dict[tuple[bytes, bytes], list[tuple[Tensor, Tensor, Tensor]]]:
        return {}


class _Forward:
    """The forward algorithm of `replanning_points`, with the world's choice rule."""

    def __init__(self, world: World, facts: Facts, path: np.ndarray) -> None:
        steep: dict[int, Tensor] = {}  # By step, one for each place that may be chosen.

        def log_chances(step: int, belief: Tensor, options: Tensor) -> Tensor:
            here = facts | {"belief": belief, "start": torch.tensor(int(path[step]))}
            logs = log_normalise(world.log_choose(here), options)
            steep[step] = (logs > -torch.inf).double()
            return logs

        self.points = ReplanningPoints(
            world, facts, path, log_chances if world.choice.underflows else None
        )
        self._chosen: list[Tensor] = []  # [turn][..., place] a_i q_i
        self._reached: list[Tensor] = []  # [turn][...] a_i
        for turn in self.points.turns:
            here = facts | {"belief": turn.belief, "start": torch.tensor(int(path[turn.step]))}
            chances = steep[turn.step] if steep else normalise(world.choose(here) * turn.options)
            ways = [(q * d).sum(-1) for q, d in zip(self._chosen, turn.dropped, strict=True)]
            self._reached.append(sum(ways[1:], ways[0]) if ways else chances.new_ones(()))
            self._chosen.append(chances * self._reached[-1][..., None] if ways else chances)

    def intending(self, message: ForwardMessage, places: list[int] | slice) -> Tensor:
        """[..., place] P(the nodes, and intending each of some places after them), unscaled."""
        pairs = zip(self._chosen, message.ongoing, strict=False)
        ways = [chosen[..., places] * ongoing[..., places] for chosen, ongoing in pairs]
        return sum(ways[1:], ways[0])

    def stuck(self, message: ForwardMessage) -> Tensor:
        """[...] P(the nodes, and nothing to choose after them), unscaled."""
        if message.stuck is None:
            return message.log_scale.new_zeros(())
        last = len(message.ongoing) - 1
        return self._reached[last] * (self._chosen[last].sum(-1) == 0) * message.stuck


class _Pursuers:
    """Walkers with intentions: a place, -1 before the first choice, or one past the last."""

    def __init__(self, walkers: Walkers, intention: np.ndarray) -> None:
        self._walkers, self._world, self.intention = walkers, walkers.world, intention
        self._shut = self._world.detours.index(walkers.belief)

    def reconsider(self, surprised: np.ndarray) -> np.ndarray:
        """Those of some walkers, whose beliefs have just changed, who must choose again."""
        if not len(surprised):
            return surprised
        belief, node = self._walkers.belief[surprised], self._walkers.node[surprised]
        self._shut[surprised] = self._world.detours.index(belief)
        options = choosable(self._world, belief, node).numpy()
        return surprised[~options[np.arange(len(surprised)), self.intention[surprised]]]

    def chances(self, rows: np.ndarray) -> np.ndarray:
        """[row, place] those of a fresh choice."""
        walkers, node = self._walkers, self._walkers.node[rows]
        facts = walkers.facts(rows, ("desire", "belief", *self._world.choice.keywords))
        facts |= {"start": torch.from_numpy(node).long()}
        options = choosable(self._world, walkers.belief[rows], node)
        if self._world.choice.underflows:
            return log_normalise(self._world.log_choose(facts), options).exp().numpy()
        return normalise(self._world.choose(facts) * options).numpy()

    def intend(self, rows: np.ndarray, weights: np.ndarray) -> None:
        """Draw new intentions by weights [row, place]."""
        drawn = self._walkers.pick(rows, weights)
        self.intention[rows] = np.where(weights.any(1), drawn, len(self._world.places))

    def step(self, rows: np.ndarray) -> np.ndarray:
        """Move those of some walkers who have not arrived, and return them."""
        walkers, world = self._walkers, self._world
        rows = rows[world.places.at_node[walkers.node[rows]] != self.intention[rows]]
        if len(rows):
            node, read = walkers.node[rows], walkers.facts(rows, world.planner.keywords)
            logs = world.detours.exit_log_probs(self._shut[rows], node, self.intention[rows], read)
            exit = walkers.pick(rows, np.exp(logs.detach().numpy()))
            walkers.move(rows, world.streets.neighbours[node, exit])
        return rows

    def ends(self) -> np.ndarray:
        """[walker, place] an unbiased estimate of where each trip ends.

        At each choice, the intentions that are sure to be reached count with their chances, and
        the walker goes on with one of the others, and with their share of its weight.
        """
        walkers, world = self._walkers, self._world
        rows, weight = np.arange(len(self.intention)), np.ones(len(self.intention))
        ends = np.zeros((len(rows), len(world.places) + 1))
        while len(rows := self._until_surprised(rows[self.intention[rows] < len(world.places)])):
            if len(lost := self.reconsider(rows)):
                chances, at = self.chances(lost), walkers.node[lost]
                sure = sure_to_arrive(world, walkers.belief[lost], walkers.truth[lost], at).numpy()
                ends[lost, :-1] += weight[lost, None] * chances * sure
                weight[lost] *= (chances * ~sure).sum(1)
                self.intend(lost, chances * ~sure)
        ends[np.arange(len(ends)), self.intention] += weight
        return ends[:, :-1]

    def _until_surprised(self, rows: np.ndarray) -> np.ndarray:
        """Walk each of some walkers on until it arrives or is surprised. Returns the latter.

        They wait for each other, since the choice rule costs as much for one as for many.
        """
        waiting = np.zeros(len(self.intention), bool)
        for _ in range(LONGEST_ROUTE):
            if not len(rows := self.step(rows[~waiting[rows]])):
                return np.flatnonzero(waiting)
            waiting[self._walkers.look(rows)] = True
        raise too_long()


def sure_to_arrive(world: World, belief: np.ndarray, truth: np.ndarray, node: np.ndarray) -> Tensor:
    """[..., place] whether an intention, if held at a node, is certain to be reached."""
    sure = choosable(world, np.minimum(belief, truth), node)
    if world.streets.two_way:
        return sure
    # Past a one-way street, a shut barrier may leave no way back.
    unsuspected = (belief > truth)[..., len(world.places) :].any(-1, keepdims=True)
    return sure & torch.from_numpy(~unsuspected)
