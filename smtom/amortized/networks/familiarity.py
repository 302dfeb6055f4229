"""Whether a question is like those that a network was trained on.

It counts what training showed, and so never needs the right answer. A question is unfamiliar if one
of a few scores is beyond what all but a small share of fresh simulations reach.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.networks.batches import Batch, History, Prefixes, PrefixFeatures
from smtom.amortized.networks.counts import totals
from smtom.amortized.networks.features import feature_widths
from smtom.amortized.networks.prior import prior_minds
from smtom.bdi.world import World

_PAIRS = 65_521  # Slots for the pairs of a start and an edge, at most. A prime.
_WELL_KNOWN = 30  # Meetings in training, after which nothing counts as rare.


class Doubt(NamedTuple):
    """One way of being unfamiliar."""

    what: str
    share: float  # Of ordinary questions, that may be doubted for it.


DOUBTS = {
    "start": Doubt("start where few training trips did", 0.002),
    "streets": Doubt("take streets that few training trips did", 0.008),
    "detour": Doubt("wander more than training trips did", 0.008),
    "length": Doubt("come after a longer log or spell than any in training", 0.0),
    "tastes": Doubt("come after visits that few characters make", 0.012),
    "favourite": Doubt("come after many returns to one favourite place", 0.0),
    "situation": Doubt("have a time, covariate or truth that training lacked", 0.0),
    "unfinished": Doubt("come after a trip that did not arrive", 0.0),
    "world": Doubt("are in a world unlike any in training", 0.0),
}


class Trust(nn.Module, ABC):
    """Doubts a question if one of its scores is over a limit.

    Attributes:
        names: of the scores, among `DOUBTS`.
        limits: [doubt] for the first of them. The others' are zero.
    """

    names: ClassVar[tuple[str, ...]]
    limits: Tensor

    @abstractmethod
    def meet(self, batch: Batch) -> None:
        """Take note of a training batch."""

    @abstractmethod
    def of_history(self, batch: Batch) -> Tensor:
        """[question, doubt] the last scores, which do not depend on the prefix."""

    @abstractmethod
    def scores(self, prefixes: Prefixes, of_history: Tensor) -> Tensor:
        """[question, cut, doubt] the higher, the stranger."""

    def forward(self, prefixes: Prefixes, of_history: Tensor) -> np.ndarray:
        """[question, cut] the name of the first doubt that holds, or an empty one."""
        limits = functional.pad(self.limits, (0, len(self.names) - len(self.limits)))
        doubted = (self.scores(prefixes, of_history) > limits).cpu().numpy()
        return np.where(doubted.any(-1), np.array(self.names)[doubted.argmax(-1)], "")


class Familiarity(Trust):
    """What training in one world has shown, and the limits of each score."""

    names = ("start", "streets", "detour", "length", "tastes", "situation", "unfinished")
    starts: Tensor
    pairs: Tensor
    longest: Tensor
    extent: Tensor
    tastes: Tensor

    def __init__(self, world: World) -> None:
        super().__init__()
        self._places, self._edges = len(world.places), len(world.streets.lengths)
        desires, situation = prior_minds(world)[0], feature_widths(world)[1]
        self.register_buffer("starts", torch.zeros(len(world.streets)))
        self.register_buffer("pairs", torch.zeros(min(len(world.streets) * self._edges, _PAIRS)))
        self.register_buffer("longest", torch.zeros(2))  # Log and spell.
        self.register_buffer("extent", torch.zeros(2, situation))  # Least and greatest.
        self.register_buffer("tastes", torch.stack([desires.mean(0), desires.var(0)]))
        self.register_buffer("limits", torch.zeros(len(self.names) - 1))
        # Trips that do not arrive are simulated in the one case, and no evidence in the other.
        self._meets_unfinished = world.decides_on_the_way or world.mind_count == 1

    @torch.no_grad()
    def meet(self, batch: Batch) -> None:
        prefixes, history = batch.prefixes, cast(History, batch.history)
        met = prefixes.nodes[:, 0], self._pair(prefixes)[prefixes.edges >= 0]
        for counts, index in zip((self.starts, self.pairs), met, strict=True):
            counts += index.bincount(minlength=len(counts))
        self.longest.clamp_(min=lengths_so_far(history).amax(0))
        situation = cast(Tensor, history.situation).flatten(0, 1)
        self.extent[0].clamp_(max=situation.amin(0))
        self.extent[1].clamp_(min=situation.amax(0))

    @torch.no_grad()
    def calibrate(self, batches: Iterable[Batch]) -> None:
        """Set the limits, from simulations that were not trained on."""
        scores = torch.cat(
            [self.scores(batch.prefixes, self.of_history(batch)).flatten(0, 1) for batch in batches]
        )
        for column, name in enumerate(self.names):
            if share := DOUBTS[name].share:
                self.limits[column] = scores[:, column].quantile(1 - share)
        self.limits[:2].clamp_(min=-_WELL_KNOWN)

    def of_history(self, batch: Batch) -> Tensor:
        history = cast(History, batch.history)
        situation = cast(Tensor, history.situation).flatten(0, 1)
        outside = (situation < self.extent[0] - 0.1) | (situation > self.extent[1] + 0.1)
        longer = lengths_so_far(history) > self.longest
        unfinished = after_unfinished(history) & (not self._meets_unfinished)
        scores = [longer.any(-1), self._oddness(history), outside.any(-1), unfinished]
        return torch.column_stack(scores)

    def scores(self, prefixes: Prefixes, of_history: Tensor) -> Tensor:
        along = functional.pad(self.pairs[self._pair(prefixes)], (1, 0), value=_WELL_KNOWN)
        rarest = along.cummin(1).values.gather(1, prefixes.seen - 1)
        detours = cast(PrefixFeatures, prefixes.measured).detour
        wandering = (2 * detours.amin(-1)).expm1() / (prefixes.seen + 5)
        scores = -self.starts[prefixes.nodes[:, :1]], -rarest, wandering, *of_history.split(1, -1)
        return torch.stack([score.float().expand(prefixes.seen.shape) for score in scores], -1)

    def _pair(self, prefixes: Prefixes) -> Tensor:
        return (prefixes.nodes[:, :1] * self._edges + prefixes.edges) % len(self.pairs)

    def _oddness(self, history: History) -> Tensor:
        """[question, 1] the mean squared z-score of the visits so far, under the prior."""
        places = torch.arange(self._places, device=history.goal.device)
        visits = (history.goal[..., None] == places).cumsum(1).flatten(0, 1)
        trips, (mean, variance) = visits.sum(-1, keepdim=True), self.tastes
        spread = trips.square() * variance + trips * mean + 1
        return ((visits - trips * mean).square() / spread).mean(-1, keepdim=True)


def after_unfinished(history: History) -> Tensor:
    """[question] whether an earlier trip did not arrive. Networks count no visit for it."""
    return ((history.start >= 0) & (history.goal < 0)).cumsum(1).flatten() > 0


def lengths_so_far(history: History) -> Tensor:
    """[question, 2] earlier trips: in the log, and in the spell."""
    return torch.cat(totals((history.start >= 0).float()[..., None], history), -1).flatten(0, 1)
