"""A goal that is chosen once, and the planner's route to it."""

from functools import partial
from typing import ClassVar

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.nn.functional import pad

from smtom.bdi.facts import Facts
from smtom.bdi.gaps import UNSEEN_START, Gaps, Sightings
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World
from smtom.errors import SmtomError


class Goal(dist.Categorical):
    """A place by its chances [..., place], or "none", one past the last, where all are zero.

    `log_chances` are their logarithms, for chances that may have underflowed.
    """

    def __init__(
        self,
        chances: Tensor | None = None,
        log_chances: Tensor | None = None,
        *,
        logits: Tensor | None = None,
    ) -> None:
        self._log_chances = log_chances
        if chances is not None:
            chances = torch.cat([chances, chances.sum(-1, keepdim=True) == 0], -1)
        super().__init__(chances, logits, validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "Goal":
        return Goal(self.probs[..., :-1].expand(*batch_shape, -1), self._log_chances)

    @property
    def logits(self) -> Tensor:
        logits = safe_log(self.probs)  # Torch would raise a zero to its smallest number.
        if self._log_chances is None:
            return logits
        none = logits[..., -1:]
        return torch.cat([torch.where(none == 0, -torch.inf, self._log_chances), none], -1)

    @logits.setter
    def logits(self, logits: Tensor) -> None:
        self.probs = logits.exp()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._log_chances is None:
            return safe_log(entry(self.probs, value))
        return entry(self.logits, value)


class Route(TorchDistribution):
    """P(route | the facts `start` and `goal`), as nodes padded with -1 to at least `width` steps.

    An agent whose goal is "none" stays on its start.
    """

    arg_constraints: ClassVar[dict[str, object]] = {}
    support = constraints.independent(constraints.integer, 1)

    def __init__(self, world: World, facts: Facts, width: int, shape: tuple[int, ...] = ()) -> None:
        self.world, self.planner, self.width = world, world.planner, width
        self.facts = facts.only(("start", "goal", *self.planner.keywords))
        batch = torch.Size(np.broadcast_shapes(shape, self.facts.shape))
        super().__init__(batch, torch.Size([width]), validate_args=False)

    def expand(self, batch_shape: tuple[int, ...], _instance: None = None) -> "Route":
        return Route(self.world, self.facts, self.width, batch_shape)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        start, goal = (self.facts[n].expand(shape).flatten().numpy() for n in ("start", "goal"))
        going = np.flatnonzero(goal < len(self.world.places))
        if not len(going):
            walked = start[:0, None]
        else:
            read = self.facts.only(self.planner.keywords).take(shape, going)
            walked = self.planner.sample(start[going], goal[going], read)
        routes = walked
        if len(going) < len(goal):
            routes = np.full((len(goal), walked.shape[1]), -1, np.int32)
            routes[going], routes[:, 0] = walked, start
        return to_width(torch.from_numpy(routes).reshape(*shape, -1), self.width)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.dim() == 1 and not (self.facts.shape_of("start") or self.facts.shape_of("goal")):
            return self._score(value.numpy(), self.facts).expand(self.batch_shape)
        shape = np.broadcast_shapes(self.batch_shape, value.shape[:-1])
        routes = value.expand(*shape, -1).reshape(-1, value.shape[-1]).numpy()
        scores = [self._score(r, self.facts.take(shape, np.array(n))) for n, r in enumerate(routes)]
        return torch.stack(scores).reshape(shape)

    def prefix_log_prob(self, path: np.ndarray, seen: np.ndarray, gaps: Gaps = ()) -> Tensor:
        """[cut, ...] log P(exactly path[:seen[cut]] is observed), summed over its gaps."""
        likelihood = partial(self.planner.seen_log_likelihood, path, gaps, seen, self.world.moment)
        if UNSEEN_START not in gaps:
            return self._at_goal(likelihood(self.facts.only(self.planner.keywords)))
        found = torch.tensor(-torch.inf, dtype=torch.float64)
        for start in self.facts["start"].unique():
            read = (self.facts | {"start": start}).only(self.planner.keywords)
            own = self._at_goal(likelihood(read, int(start)))
            found = torch.where(self.facts["start"] == start, own, found)
        return found

    def sightings_log_prob(self, path: np.ndarray, gaps: Gaps) -> Tensor:
        """[...] log P(a whole trip shows this path, but for its gaps)."""
        read = self.facts.only(self.planner.keywords)
        by_goal = self.planner.sightings_log_likelihood(Sightings.of(path, gaps), None, read)
        return self._at_goal(by_goal[-1:])[0]

    def _at_goal(self, by_goal: Tensor) -> Tensor:
        """[cut, ...] from [cut, ..., place]."""
        by_goal = pad(by_goal, (0, 1), value=-torch.inf)
        return torch.stack([entry(cut, self.facts["goal"]) for cut in by_goal])

    def _score(self, padded: np.ndarray, facts: Facts) -> Tensor:
        route, goal = padded[padded >= 0], int(facts["goal"])
        if padded[0] != int(facts["start"]):
            score = -np.inf
        elif goal == len(self.world.places):
            score = 0.0 if len(route) == 1 else -np.inf
        else:
            return self.planner.log_prob(route, goal, facts.only(self.planner.keywords))
        return torch.tensor(score, dtype=torch.float64)


def entry(table: Tensor, index: Tensor) -> Tensor:
    """table[..., index] for a table [..., option] and indices [...] that broadcast."""
    shape = np.broadcast_shapes(table.shape[:-1], index.shape)
    return table.expand(*shape, -1).gather(-1, index.long().expand(shape)[..., None])[..., 0]


def to_width(routes: Tensor, width: int) -> Tensor:
    """Routes [..., step] padded to at least a width."""
    missing = width - routes.shape[-1]
    if width and missing < 0 and pyro.poutine.get_mask() is False:  # As under Pyro's `Predictive`.
        if (routes[..., width:] >= 0).any():
            raise SmtomError(
                f"A route has more nodes than width={width}, so the draws cannot be stacked. "
                f"Call the model with width={2 * routes.shape[-1]} or more."
            )
        return routes[..., :width]
    return pad(routes, (0, missing), value=-1) if missing > 0 else routes
