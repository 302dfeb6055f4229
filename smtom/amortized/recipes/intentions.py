"""What an agent with sight may intend, given its true mind. For training targets alone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smtom.amortized.networks.batches import Prefixes, Targets
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import safe_log
from smtom.bdi.walks.replanning import sure_to_arrive
from smtom.bdi.walks.replanning_points import choosable
from smtom.bdi.walks.walk import first_seen
from smtom.bdi.world import World


class Intentions:
    """The distributions of the intention and the goal at each cut of simulated trips.

    Both are also given the step at which the agent last chose. That leaves their means as they
    are, and makes each the chances of one choice times the likelihood of the steps since.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self._steps = torch.zeros(0, len(world.places))  # [set · edge, place]

    def __call__(
        self, targets: Targets, facts: Facts, prefixes: Prefixes, intended: np.ndarray
    ) -> Targets:
        """The targets with those distributions, from facts [trip] and intentions [trip, step].

        An intention that may yet be dropped counts for the goal only if it was the one drawn, and
        then for the goal that was reached. So `goal_probs` sums to one only on average.
        """
        world, nodes, now = self.world, prefixes.nodes.numpy(), prefixes.seen.numpy() - 1
        truth, before = facts["truth"].numpy()[:, None], facts["belief"].numpy()[:, None]
        seen_at = first_seen(world, nodes)

        def situation(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            belief = np.where(seen_at[:, None] <= step[..., None], truth, before)
            return belief, np.take_along_axis(nodes, step, 1)

        changes = np.diff(intended, prepend=-1) != 0
        latest = np.maximum.accumulate(changes * np.arange(intended.shape[1]), axis=1)
        chose = np.take_along_axis(latest, now, 1)
        (belief, node), (belief_then, node_then) = situation(now), situation(chose)
        then = {"belief": torch.from_numpy(belief_then), "start": torch.from_numpy(node_then)}
        options = choosable(world, belief_then, node_then) & choosable(world, belief, node)
        chances = world.choose(facts.unsqueezed(1) | then) * options
        steps = self._likelihood(facts, prefixes, seen_at, chose)
        intention = (safe_log(chances).float() + steps).softmax(-1).nan_to_num()

        places, sure = np.arange(len(world.places)), sure_to_arrive(world, belief, truth, node)
        drawn = torch.from_numpy(np.take_along_axis(intended, now, 1)[..., None] == places)
        reached = targets.goal[:, None, None] == torch.from_numpy(places)
        return targets._replace(
            intention=intention,
            goal_probs=intention * sure + reached * (drawn & ~sure).any(-1, keepdim=True),
            unchanged=chances.float() * torch.from_numpy(chose == 0)[..., None],
        )

    def _likelihood(
        self, facts: Facts, prefixes: Prefixes, seen_at: np.ndarray, since: np.ndarray
    ) -> Tensor:
        """[trip, cut, place] log P(the steps from since [trip, cut] to each cut | intention)."""
        edges, now = prefixes.edges.numpy(), prefixes.seen.numpy() - 1
        step, places = np.arange(edges.shape[1]), len(self.world.places)
        # A belief about the barriers can change only at the start, and where one is first seen.
        turns = np.sort(np.column_stack([np.zeros(len(edges), int), seen_at[:, places:]]))
        known = seen_at[:, None] <= turns[..., None]
        truth, before = facts["truth"].numpy()[:, None], facts["belief"].numpy()[:, None]
        walked = turns < edges.shape[1]
        shut = self.world.detours.index(np.where(known & walked[..., None], truth, before))

        trip, _, step = np.nonzero((since[..., None] <= step) & (step < now[..., None]))
        turn = (turns[trip] <= step[:, None]).sum(1) - 1
        table = self.world.detours.log_probs
        rows = torch.from_numpy(shut[trip, turn] * table.shape[-1] + edges[trip, step])
        if len(self._steps) <= shut.max() * table.shape[-1]:
            self._steps = table[: shut.max() + 1].detach().mT.float().flatten(0, 1)
        sizes = torch.from_numpy(now - since).flatten()
        sums = functional.embedding_bag(rows, self._steps, sizes.cumsum(0) - sizes, mode="sum")
        return sums.unflatten(0, now.shape)
