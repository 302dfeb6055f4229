"""Where on a known path an agent with sight may have changed its mind, whatever it desires.

Given the first belief and the path, every later belief is certain. The intention is a hidden Markov
chain that can change only where the agent is surprised, so with q_i the chances of the choice at
turn i, the forward algorithm is

    a_0 = 1,    a_j = Σ_{i<j} a_i (q_i · dropped_ij),
    P(path, intention) = Σ_i a_i q_i ⊙ ongoing_i.

`dropped` and `ongoing` are the planner's probabilities of the steps in between, for each intention.
They are kept as multiples of one scale, since a long path's would underflow.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.logspace import scaled_exp
from smtom.bdi.walks.walk import looked, noticed_along
from smtom.bdi.world import World
from smtom.errors import UnsupportedError


class Turn(NamedTuple):
    """A node at which the agent may choose."""

    step: int
    belief: Tensor  # [..., thing] after looking
    options: Tensor  # [..., place] whether it believes each open and within reach
    dropped: list[Tensor]  # [earlier turn][..., place] P(the steps since, and giving up here)
    log_scale: Tensor  # [...] of `dropped`


class ForwardMessage(NamedTuple):
    """The ways to have walked a prefix."""

    ongoing: list[Tensor]  # [turn][..., place] P(the steps since, and still intending the place)
    stuck: Tensor | None  # [...] what the last turn weighs, if it is here and has nothing to choose
    log_scale: Tensor  # [...] of both


class _Leg(NamedTuple):
    """A stretch under one belief."""

    step: int
    kept: list[Tensor]  # [turn][..., place] the logarithm of `ongoing` at its first node
    walked: Tensor  # [..., place, node] log P(the steps from its first node to each)


class ReplanningPoints:
    """The turns of one path, for beliefs [..., thing] before looking.

    Args:
        log_chances: from a turn's step, belief and options, [..., place] log q. If it is given,
            `dropped` and `ongoing` include q, which by itself may underflow.
    """

    def __init__(
        self,
        world: World,
        facts: Facts,
        path: np.ndarray,
        log_chances: Callable[[int, Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self.turns: list[Turn] = []
        self._legs: list[_Leg] = []
        self._world, self._path = world, path
        noticed, things = noticed_along(world, path), len(world.places.things)
        wrong = (facts["belief"] != facts["truth"]).reshape(-1, things).any(0).numpy()
        surprises = sorted({0, *noticed.argmax(0)[wrong & noticed[-1]].tolist()})
        kept: list[Tensor] = []
        for step, end in zip(surprises, [*surprises[1:], len(path) - 1], strict=True):
            now = looked(facts, torch.from_numpy(noticed[step]))
            options = choosable(world, now["belief"].detach().numpy(), path[step])
            dropped = [log.masked_fill(options, -torch.inf) for log in kept]
            kept = [log.masked_fill(~options, -torch.inf) for log in kept]
            if not step or any((log > -torch.inf).any() for log in dropped):
                dropped, scale = _rescaled(dropped)
                self.turns.append(Turn(step, now["belief"], options, dropped, scale))
                chosen = 0.0 if log_chances is None else log_chances(step, now["belief"], options)
                kept.append(torch.where(options, scale[..., None] + chosen, -torch.inf))
            walked = self._walked(now, path[step : end + 1])
            self._legs.append(_Leg(step, kept, walked))
            kept = [log + walked[..., -1] for log in kept]

    def after(self, seen: int) -> ForwardMessage:
        """How the first nodes may have been walked, by an agent who may go on."""
        logs = self._log_ongoing(seen)
        if self.turns[len(logs) - 1].step < seen - 1:
            ongoing, scale = _rescaled(logs)
            return ForwardMessage(ongoing, None, scale)
        last = self.turns[len(logs) - 1].log_scale[..., None]
        (*ongoing, stuck), scale = _rescaled([*logs, last])
        return ForwardMessage(ongoing, stuck[..., 0], scale)

    def arriving(self, goal: int) -> ForwardMessage:
        """How the whole path may have been walked, by an agent who ends it at a place."""
        places = self._world.places
        ends = (np.arange(len(places)) == goal) & (places.at_node[self._path[-1]] == goal)
        logs, others = self._log_ongoing(len(self._path)), torch.from_numpy(~ends)
        ongoing, scale = _rescaled([log.masked_fill(others, -torch.inf) for log in logs])
        return ForwardMessage(ongoing, None, scale)

    def _log_ongoing(self, seen: int) -> list[Tensor]:
        leg = next(leg for leg in reversed(self._legs) if leg.step < seen)
        return [log + leg.walked[..., seen - 1 - leg.step] for log in leg.kept]

    def _walked(self, facts: Facts, path: np.ndarray) -> Tensor:
        detours = self._world.detours
        steps = detours.steps_given(detours.index(facts["belief"].detach().numpy()), path, facts)
        return torch.nn.functional.pad(steps.cumsum(-1), (1, 0))


def choosable(world: World, belief: np.ndarray, node: np.ndarray) -> Tensor:
    """[..., place] whether beliefs [..., thing] hold each open and within reach of nodes [...]."""
    if ((belief != 0) & (belief != 1)).any():
        raise UnsupportedError(
            f"The beliefs {world.beliefs.kind!r} are fractions, and an agent with sight needs each "
            "thing believed open or closed. For graded beliefs, write a policy with traits."
        )
    shut = world.detours.index(belief)
    reachable = world.detours.reachable[shut, node]
    return torch.from_numpy(reachable & (belief[..., : len(world.places)] > 0))


def _rescaled(logs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
    """Logarithms [..., any] as multiples of a common scale, and its logarithm [...]."""
    if not logs:
        return [], torch.zeros((), dtype=torch.float64)
    shape = np.broadcast_shapes(*(log.shape[:-1] for log in logs))
    scaled, peak = scaled_exp(torch.cat([log.expand(*shape, -1) for log in logs], -1), -1)
    peak = peak.masked_fill(~scaled.any(-1), -torch.inf)
    return list(scaled.split([log.shape[-1] for log in logs], -1)), peak
