"""The agent who plans."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi.assumptions.base import parameter
from smtom.bdi.assumptions.options import Options
from smtom.bdi.assumptions.policy import Policy
from smtom.bdi.tasks.aims import Aims
from smtom.bdi.tasks.graph import certain_graph
from smtom.bdi.tasks.listing import END
from smtom.bdi.tasks.memo import Memo
from smtom.bdi.tasks.numbers import Number, is_prior
from smtom.bdi.tasks.table import TaskTable, table_of
from smtom.bdi.tasks.task import Cell
from smtom.errors import SmtomError

UNIT_COSTS = ("step", "stay")  # The features that cost 1 unless `costs` says otherwise.
TABLES = {"rewards": "reward", "costs": "cost"}  # With the word that begins their traits' names.
_SCALARS = ("beta", "slip", "lookahead", "persistence", "switch_rate", "subgoal_rate", "give_up")


class Rational(Policy):
    """An agent who plans in a task, and takes each action the more often the more it is worth.

    It has one goal, drawn from `goals`, and stops on reaching it. But if `rewards` names any goal,
    or the task has none, it weighs all rewards, and stopping at a goal is one of its actions.

    `beta`, `slip`, `lookahead`, `persistence`, `give_up`, the two rates, and each reward and cost
    may be a Pyro distribution. That makes it a trait, named as "beta", "reward.K" or "cost.mud".
    """

    kind = "rational"
    pauses = True

    goals: dict[str, NonNegativeFloat] = Field(
        default={},
        description="The prior weight of each goal, which multiplies its desire; 0 for one that "
        "is left out. If empty, all have 1.",
    )
    rewards: dict[str, Number] = parameter(
        {}, description="The gain for a unit of each feature, or for stopping at each goal."
    )
    costs: dict[str, Number] = parameter(
        {}, description='The loss for a unit of each feature. "step" and "stay" cost 1 if left out.'
    )
    beta: Number = parameter(
        1.0, low=0.0, high=1e4, description="An action is taken ∝ exp(beta × its value)."
    )
    slip: Number = parameter(
        0.0, low=0.0, high=1.0, description="Chance that it takes any action, whatever its value."
    )
    planning: Literal["beliefs", "qmdp", "likeliest"] = Field(
        default="beliefs",
        description='"beliefs" counts on what it may find out. "qmdp" averages the values of '
        'knowing each world. "likeliest" acts as if its likeliest world were true.',
    )
    lookahead: Number | None = Field(
        default=None, description="How many steps it searches before it guesses; all if left out."
    )
    persistence: Number = parameter(
        0.0,
        low=0.0,
        high=0.999,
        description="Chance that a search goes each further step beyond `lookahead`, up to 100. "
        "It is drawn afresh before each action.",
    )
    switch_rate: Number = parameter(
        0.0, low=0.0, high=1.0, description="Chance that it takes up another goal between actions."
    )
    subgoal_rate: Number = parameter(
        0.0, low=0.0, high=1.0, description="Chance that it must pass a subgoal on its way."
    )
    subgoals: list[tuple[float, float]] = Field(
        default=[], description="The (row, column) of each, equally likely. If empty, anywhere."
    )
    discount: float = Field(
        default=1.0, gt=0, le=1, description="What a gain or loss counts for one step later."
    )
    failure: NonNegativeFloat = Field(
        default=1000.0, description="The loss when it ends without its goal, or gives it up."
    )
    give_up: Number = parameter(
        0.1,
        low=0.0,
        high=1.0,
        description="Chance at each step that it gives up, while it believes its goal out of "
        "reach, or that going on would cost more than `failure`.",
    )

    @property
    def table(self) -> TaskTable:
        """That of the world's task."""
        return table_of(self.places)

    @cached_property
    def has_goal(self) -> bool:
        """Whether it makes for one goal, rather than weighing rewards."""
        names_none = not self.table.task.goal_names() and self.table.goals == (END,)
        return not (names_none or self.rewards.keys() & self.table.goals)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """Each setting that may be a trait, by its trait's name."""
        found = {name: getattr(self, name) for name in _SCALARS if getattr(self, name) is not None}
        for table, word in TABLES.items():
            found |= {f"{word}.{feature}": value for feature, value in getattr(self, table).items()}
        return found

    @cached_property
    def subgoal_cells(self) -> tuple[Cell, ...]:
        """Where a subgoal may be."""
        return tuple(self.subgoals or sorted(set(map(tuple, self.table.position.tolist()))))

    @cached_property
    def memo(self) -> Memo:
        """Where its trips end, for the minds that have been met."""
        return Memo()

    @cached_property
    def small_policies(self) -> dict[Any, Tensor]:
        """Its whole policies for the batches of minds that it met last, in a small task."""
        return {}

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        mind = ["desire"] if self.has_goal else []
        mind += ["belief", "noticed"] if self.table.has_world_axis else []
        return (*mind, *self.traits(torch.tensor(0)))

    def traits(self, character: Tensor) -> dict[str, TorchDistribution]:
        return {name: prior for name, prior in self.numbers.items() if is_prior(prior)}

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        """Those that have no effect here, and the chances that are turned off by being zero."""
        chances = ("slip", "persistence", "switch_rate", "subgoal_rate")
        unused = [name for name in chances if getattr(self, name) == 0]
        reach = np.asarray(Aims.of(self.table, self.has_goal, ()).within_reach.all(-1))
        graph = certain_graph(self.table)
        unused += ["give_up"] if reach[graph.roots >= 0][~graph.is_end].all() else []
        unused += ["costs.step"] if not is_prior(self.beta) else []  # It is the unit of value.
        return tuple(unused)

    def logits(self, node: Tensor, moves: Tensor, *, values: Tensor, beta: Tensor) -> Tensor:
        """[..., row, action] each action is taken with probability ∝ exp(this), unless it slips.

        Args:
            node: [row] the states that the agent may be in.
            moves: [row, action] the number of each action, padded with -1.
            values: [..., row, action] what each action is worth.
            beta: [..., 1, 1] the agent's own `beta`.
        """
        return beta * values

    def check(self) -> None:
        if self.places.table is None:
            raise SmtomError(
                "Rational plans in a task. Use task_world(task, Rational()), or "
                "grid_world(text, policy=Rational())."
            )
        table = self.table
        _require_among(self.goals, table.goals, "goal")
        for weights in (self.rewards, self.costs):
            _require_among(weights, sorted({*table.features, *UNIT_COSTS}), "feature or goal")
        if self.goals and not any(self.goals.values()):
            raise SmtomError("Give at least one of the 'goals' a weight above zero.")
        if self.has_goal and (named := self.costs.keys() & table.goals):
            raise SmtomError(f"The goal {min(named)!r} has a cost. Give it a negative reward.")
        for name in ("goals", "switch_rate", "subgoal_rate"):
            if getattr(self, name) and not self.has_goal:
                raise SmtomError(
                    f"{name!r} is for an agent with one goal at a time, and this one weighs "
                    "rewards: `rewards` names a goal, or the task has none. Remove one of them."
                )
        if self.persistence and self.lookahead is None:
            raise SmtomError("'persistence' lengthens a limited search. Give a `lookahead` too.")
        cells = set(map(tuple, table.position.tolist()))
        if astray := [cell for cell in self.subgoals if cell not in cells]:
            raise SmtomError("No state is at the subgoal ({:g}, {:g}).".format(*astray[0]))
        for name, number in self.numbers.items():
            self.require_valid(name, _extremes(number))
        if is_prior(self.lookahead) and not self.lookahead.has_enumerate_support:  # type: ignore[union-attr]
            raise SmtomError("A trait 'lookahead' needs whole numbers, as in Options([2, 4, 8]).")

    def require_valid(self, name: str, values: Tensor) -> None:
        """Refuse values [...] that one of the `numbers` cannot have."""
        if name == "lookahead" and not ((values >= 1) & (values <= 1000) & (values % 1 == 0)).all():
            raise SmtomError(
                "'lookahead' must be a whole number of steps from 1 to 1,000, or Options of them."
            )
        low, high = self.parameters().get(name, (-math.inf, math.inf))
        high = {"beta": math.inf, "persistence": 1.0}.get(name, high)
        if not ((values >= low) & (values <= high)).all():
            raise SmtomError(
                f"Every value that {name!r} may have must be from {low:g} to {high:g}."
            )


def _require_among(given: Mapping[str, Any], known: Any, what: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise SmtomError(f"The task has no {what} {unknown[0]!r}. It has {', '.join(known)}.")


def _extremes(number: Any) -> Tensor:
    """The values of a number or a finite distribution, and the bounds of any other."""
    if isinstance(number, Options):
        return number.values
    if not is_prior(number):
        return torch.as_tensor(number)
    if number.has_enumerate_support:
        return number.enumerate_support()
    low = getattr(number.support, "lower_bound", -math.inf)
    high = getattr(number.support, "upper_bound", math.inf)
    return torch.tensor([low, high], dtype=torch.float64)
