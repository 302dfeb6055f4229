"""The trips of an agent who follows a policy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from smtom.batching import spans
from smtom.bdi.assumptions.planners import LONGEST_ROUTE, too_long
from smtom.bdi.assumptions.policy import Policy
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_normalise
from smtom.bdi.walks.walk import Steps, Walk, Walkers, looked, noticed_along
from smtom.errors import SmtomError
from smtom.randomness import systematic

_CHUNK = 500_000  # Minds times steps, that the policy is asked about at once.


class PolicyWalk(Walk):
    """Each move is drawn from the world's policy, until that is to stop."""

    @property
    def _policy(self) -> Policy:
        assert self.world.policy is not None
        return self.world.policy

    def _simulate(self, walkers: Walkers) -> tuple[np.ndarray, Steps]:
        rows = np.arange(len(walkers.node))
        steps: Steps = []
        while len(rows):
            if len(steps) == LONGEST_ROUTE:
                raise too_long()
            node = walkers.node[rows]
            steps.append((rows, node))
            walkers.look(rows)
            facts = walkers.facts(rows, ("truth", *self._policy.keywords))
            moves, log_probs = self._moves(node, facts)
            chances = log_probs.detach().exp().numpy()
            if not (chances.sum(1) > 0).all():
                raise SmtomError(
                    f"The policy {self._policy.kind!r} allows no move at node "
                    f"{self.world.streets.ids[node[chances.sum(1).argmin()]]}. Let it stop there."
                )
            move = moves[np.arange(len(rows)), walkers.pick(rows, chances)]
            rows = rows[move != Policy.STOP]
            walkers.move(rows, move[move != Policy.STOP])
        return self._goal(walkers.node, walkers.truth), steps

    def _log_prob_complete(self, path: np.ndarray, goal: int) -> Tensor:
        total = self._along(path, np.array([len(path)]))[0]
        ends = self._goal(path[-1:], self.facts["truth"].numpy()[None])[0]
        return total if ends == goal else torch.full_like(total, -torch.inf)

    def _log_prob_prefix(self, path: np.ndarray, seen: np.ndarray) -> Tensor:
        return self._along(path[: seen.max()], seen - 1)

    def predict_goal(
        self,
        path: np.ndarray,
        seen: np.ndarray,
        weight: Tensor,
        rollouts: int,
        streams: Sequence[np.random.Generator],
    ) -> tuple[Tensor, Tensor]:
        """A policy has no intention apart from where it ends."""
        minds = [
            systematic(own.flatten().numpy(), rollouts, rng)
            for own, rng in zip(weight, streams, strict=True)
        ]
        walkers, cuts = self._continuations(path, seen, minds, streams)
        ends = np.zeros((len(seen), len(self.world.places) + 1))
        np.add.at(ends, (cuts, self._simulate(walkers)[0]), 1 / rollouts)
        goal = torch.from_numpy(ends[:, :-1])
        return goal, goal

    def _along(self, path: np.ndarray, counts: np.ndarray) -> Tensor:
        """[cut, ...] log P(the first counts [cut] moves of a path, whose last move is to stop)."""
        facts = self.facts.only(("truth", "noticed", "belief", *self._policy.keywords))
        noticed, previous = noticed_along(self.world, path), np.append(-1, path[:-1])
        made = np.append(path[1:], Policy.STOP)
        sums = torch.zeros(len(counts), *facts.shape, dtype=torch.float64)
        for steps in spans(counts.max(), _CHUNK // math.prod(facts.shape)):
            now = looked(facts.unsqueezed(1), torch.from_numpy(noticed[steps]))
            now |= {"previous": torch.from_numpy(previous[steps])}
            moves, log_probs = self._moves(path[steps], now)
            other = torch.from_numpy(moves != made[steps, None])
            taken = log_probs.masked_fill(other, -torch.inf).amax(-1).expand(*facts.shape, -1)
            within = (counts - steps.start).clip(min=0)
            sums = sums + torch.stack([taken[..., :count].sum(-1) for count in within])
        return sums

    def _moves(self, node: np.ndarray, facts: Facts) -> tuple[np.ndarray, Tensor]:
        """The moves [row, move] from nodes [row], and their log-probabilities [..., row, move]."""
        streets, places, policy = self.world.streets, self.world.places, self._policy
        exits, stays = streets.exits[node], [node] if policy.pauses else []
        onward = np.where(exits >= 0, streets.neighbours[node], node[:, None])
        moves = np.column_stack([onward, *stays, np.full(len(node), Policy.STOP)])
        shut = facts["truth"].numpy()[..., len(places) :] == 0
        blocked = (places.blocks.T[exits] & shut[..., None, :]).any(-1)
        possible = np.ones(moves.shape, bool)
        possible[:, : exits.shape[1]] = (exits >= 0) & ~blocked

        logits = policy.invoke("logits", facts, *(torch.tensor(a).long() for a in (node, moves)))
        if logits.shape[-1:] != moves.shape[-1:] or not (logits < torch.inf).all():
            raise SmtomError(
                f"{type(policy).__name__}.logits must give a number, or −inf, for each move."
            )
        return moves, log_normalise(logits.double(), torch.from_numpy(possible))

    def _goal(self, node: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """[row] the open place on each node, or one past the last."""
        place = self.world.places.at_node[node]
        arrived = (place >= 0) & (truth[np.arange(len(node)), place] > 0)
        return np.where(arrived, place, len(self.world.places))
