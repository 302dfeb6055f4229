"""The heads that a network is assembled from."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from smtom.amortized.networks.layers import linear, silent, table
from smtom.bdi.world import World

CERTAIN = 30.0  # The log-odds of a belief about something that the agent has seen.
_MOST_SHIFT = 8.0  # Of the hedge, in log-odds.
_RISES = (2.0, 3.0, 4.0, 5.0)  # The log-odds at which the sharpening can rise.


def liking(desire: Tensor) -> Tensor:
    """[..., place] a desire as a layer's input: about zero for an average place."""
    return (desire * desire.shape[-1] + 0.01).log()


def after_looking(belief_logits: Tensor, noticed: Tensor, truth: Tensor) -> Tensor:
    """The logits of a belief [..., thing], made true about what has been noticed."""
    return torch.where(noticed, CERTAIN * (2 * truth.to(belief_logits) - 1), belief_logits)


class Mlp(nn.Sequential):
    """The paper's head on a mind [question, width] joined to prefixes [question, cut, width]."""

    def __init__(self, mental: int, z: int, outputs: int, hidden: int = 256) -> None:
        super().__init__(linear(mental + z, hidden), nn.ReLU(), linear(hidden, outputs))

    def near_zero_init(self) -> "Mlp":
        """Itself, with an output that begins near zero."""
        cast(nn.Linear, self[2]).weight.data *= 0.01
        return self

    def forward(self, mental: Tensor, z: Tensor) -> Tensor:  # type: ignore[override]
        first, last = cast(nn.Linear, self[0]), self[2]
        of_mind, of_prefix = first.weight.split([mental.shape[-1], z.shape[-1]], 1)
        once = nn.functional.linear(mental, of_mind, first.bias)  # For all of a question's cuts.
        return last((once[:, None] + nn.functional.linear(z, of_prefix)).relu())


class Hedge(nn.Sequential):
    """Multiplies each place's odds of being open by a learned function of the desire.

    The choice rule at a mean belief is not the mean of the choice rule. This makes up the
    difference, so that b̂ need not bend and stays calibrated. Certain beliefs pass unchanged.
    """

    def __init__(self, places: int, things: int) -> None:
        super().__init__(linear(places, 64), nn.SiLU(), silent(64, things))

    def forward(self, desire: Tensor, belief: Tensor) -> Tensor:  # type: ignore[override]
        return hedged(belief, super().forward(liking(desire)))


def hedged(belief: Tensor, shift: Tensor) -> Tensor:
    """A belief [..., thing] with a shift added to its log-odds."""
    weighted = belief * shift.clamp(-_MOST_SHIFT, _MOST_SHIFT).exp()
    return weighted / (weighted + (1 - belief))


class Sharpening(nn.Module):
    """Adds a learned curve to high log-odds of being open.

    Many closures are impossible given the log. A linear head takes long to become that sure of
    them, and until then it overstates every small chance.
    """

    def __init__(self) -> None:
        super().__init__()
        self.heights = table(len(_RISES), 1, 0.0)  # A table's weights take the longest steps.

    def forward(self, logits: Tensor) -> Tensor:
        rises = (2 * (logits[..., None] - logits.new_tensor(_RISES))).sigmoid()
        return logits + rises @ self.heights.weight[:, 0]


class Course(NamedTuple):
    """[question, cut, ...] what the steps of a prefix show of an agent with sight."""

    intention: Tensor  # [place] logits
    barriers: Tensor  # [barrier] what they add to the log-odds that it is believed open


class Now(NamedTuple):
    """Logits and codes [question, cut, ...] at a prefix's last node."""

    intention: Tensor
    desire: Tensor
    belief: Tensor
    traits: Tensor


class NowHead(nn.Module):
    """Updates the mind before a trip by what the prefix shows.

    Without sight, a prefix bears on the mind mostly through the goal that it suggests: that place
    is then wanted more, and is not believed closed. The head learns by how much.

    Args:
        guesses: whether it must also find an intention that may differ from the goal.
    """

    def __init__(self, world: World, z: int, traits: int, *, guesses: bool) -> None:
        super().__init__()
        places, things = len(world.places), len(world.places.things)
        self._sizes = [places, 1, things, 1, traits, places if guesses else 0]
        hidden = 192 if world.decides_on_the_way else 64
        self.update = Mlp(
            places + things + traits + 1, places + z, sum(self._sizes), hidden
        ).near_zero_init()
        self.heading = silent(z, places) if guesses else None

    def forward(
        self,
        desire: Tensor,
        belief: Tensor,
        traits: Tensor,
        trips: Tensor,
        goal: Tensor,
        z: Tensor,
        course: Course | None,
    ) -> Now:
        """From π̂, b̂'s logits, trait codes and trips so far [question, ...], and goal logits."""
        intention = goal if course is None else course.intention
        chances, count = intention.detach().softmax(-1).nan_to_num(), trips[:, None].log1p()
        mental = torch.cat([liking(desire), belief.sigmoid(), traits, count / 2], -1)
        updates = self.update(mental, torch.cat([chances, z], -1)).split(self._sizes, -1)
        of_desire, goal_weight, of_belief, goal_proof, of_traits, of_intention = updates
        if self.heading:
            intention = liking(desire)[:, None] + self.heading(z) + of_intention
            chances = intention.softmax(-1).detach()
        weight = goal_weight.clamp(max=10).exp() / (trips[:, None, None] + 20)
        wanted = desire[:, None] * of_desire.clamp(-20, 20).exp() + weight * chances
        barriers = belief.shape[-1] - chances.shape[-1]
        proof = nn.functional.pad(-(1 + 1e-6 - chances).log(), (0, barriers))
        believed = belief[:, None] + of_belief + (1 + goal_proof) * proof
        if course is not None:
            believed = believed + nn.functional.pad(course.barriers, (chances.shape[-1], 0))
        return Now(intention, wanted.log(), believed, traits[:, None] + of_traits)
