"""The answers about one path."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_sum
from smtom.bdi.tasks.beliefs import WorldBeliefs
from smtom.bdi.tasks.endings import expected_goal
from smtom.bdi.tasks.forward import TrellisPass
from smtom.bdi.tasks.memo import distinct
from smtom.bdi.walks.task import TaskWalk
from smtom.btom.stimulus.mind import Mind
from smtom.errors import ImpossibleTripError, SmtomError, UnsupportedError

NOT_ARRIVING = "none"  # The `goal` of a trip that ends at no goal.
_FEWEST_EFFECTIVE = 50


class Hypotheses(NamedTuple):
    """Minds and truths on the last axes, after an axis for each setting that has several values."""

    facts: Facts
    log_prior: Tensor  # On the minds' axes, of which the last has the draws.
    grid: Mapping[str, np.ndarray]
    is_sampled: bool


class _Variable(NamedTuple):
    """Something that has one of a few values in each hypothesis."""

    values: Sequence[Any]
    which: Tensor  # [..., aim or 1, row or 1]


class Observed:
    """What `observe` makes of a path. Step 0 is the start, and step 3 is after three more entries.

    `online` and `smoothed` take any of these names, and `joint` those of the first six rows.

    | Name | Its values | Its probability |
    |---|---|---|
    | "intention" | the goals | that it was the aim of the last action |
    | "subgoal" | cells, and "none" | that the agent has yet to pass it |
    | "position" | cells | that the agent is there |
    | "truth" | the possible worlds | that it is the true one |
    | "listed_belief" | the names of the first beliefs | that the agent set out with it |
    | "character", or a trait such as "cost.mud" | its own | that the agent has it |
    | "goal" | the goals, and "none" | that the trip will end there |
    | "belief" | the possible worlds | that the agent gives it at that step, on average |
    | "first_belief" | the possible worlds | the same before it saw anything |
    | "closed" | the goals | that the agent gives to its being out of reach, on average |
    | "desire" | the goals | its expected share |

    Attributes:
        world: the world that was asked, with the settings that were given.
        steps: how many steps the path has.
        varied: the settings that have several values, and so a column in the answers.
    """

    def __init__(
        self, minds: Hypotheses, walk: TaskWalk, forward: TrellisPass, *, shares_view: bool
    ) -> None:
        self._minds, self._walk, self._forward = minds, walk, forward
        self._table, self._aims = walk.plan.table, walk.plan.aims
        self._settings = tuple(map(len, minds.grid.values()))
        self._shape = (*self._settings, *minds.log_prior.shape)
        self.world, self.steps = walk.world, len(forward.trellis.layers)
        self.varied, self._shares_view = list(minds.grid), shares_view
        self._require_explained()

    def __repr__(self) -> str:
        return f"Observed({self.steps} steps, of {', '.join(self.names)})"

    @property
    def names(self) -> list[str]:
        """What can be asked about in this world."""
        names = ["intention", "goal", "position", *(["subgoal"] if self._aims.subgoals else [])]
        if self._table.has_world_axis:
            names += ["truth", "belief", "first_belief", "listed_belief", "closed"]
        names += ["desire"] if self.world.desires.keywords else []
        names += ["character"] if len(self.world.characters) > 1 else []
        return [*names, *self.world.traits]

    @property
    def log_likelihood(self) -> "float | pd.Series":
        """log P(all that is seen after the start | the start); a series for a grid of settings."""
        found = self._log_evidence(self.steps) - self._log_evidence(0)
        return self._by_setting(found, "log_likelihood")

    @property
    def effective_particles(self) -> float:
        """How many of the draws count after the whole path; infinite if the answers are exact."""
        if not self._minds.is_sampled:
            return math.inf
        weight = self._weight(self.steps)
        by_draw = weight.reshape(math.prod(self._settings), -1, weight.shape[-1]).sum(1)
        return float((1 / by_draw.square().sum(1)).nan_to_num(math.inf).min())

    def online(self, name: str, step: int | Iterable[int] | None = None) -> pd.DataFrame:
        """The columns `step`, `value` and `probability`, each given the path up to that step.

        Args:
            name: what to ask about, from the table above.
            step: the step to ask about, or a list of them. -1 is the last. All if left out.
        """
        return self._frame(name, self._steps(step), hindsight=False)

    def smoothed(self, name: str, step: int | Iterable[int] | None = None) -> pd.DataFrame:
        """Like `online`, but with each probability given the whole path, later steps included.

        Args:
            name: what to ask about, from the table above.
            step: the step to ask about, or a list of them. -1 is the last. All if left out.
        """
        return self._frame(name, self._steps(step), hindsight=True)

    def joint(self, *names: str, step: int = -1, hindsight: bool = False) -> pd.DataFrame:
        """A column for each name, and the `probability` of each combination.

        With continuous traits, the rows are weighted draws.

        Args:
            names: what to ask about, from the first six rows of the table above.
            step: the step to ask about. -1 is the end of the path.
            hindsight: whether the later steps count as evidence too.
        """
        (step,) = self._steps(step)
        variables = [self._variable(name, step) for name in names]
        if not names or None in variables:
            odd = next((n for n, v in zip(names, variables, strict=True) if v is None), None)
            raise SmtomError(f"joint takes names that have one value in a mind, and not {odd!r}.")
        indices = [variable.which[..., None] for variable in variables if variable]
        rows, _, which = distinct(indices)
        order = np.lexsort(rows.T[::-1])
        both = _Variable(range(len(order)), torch.from_numpy(np.argsort(order)[which]))
        columns = {
            name: [variable.values[int(index)] for index in rows[order, column]]
            for column, (name, variable) in enumerate(zip(names, variables, strict=True))
            if variable
        }
        return self._tidy(columns, self._chances(both, self._posterior(step, hindsight)))

    def mean(self, name: str, step: int = -1) -> "float | pd.Series":
        """The expected value of a trait, given the path up to a step.

        Args:
            name: the name of a trait that is one number, such as "cost.mud".
            step: the last step that counts as evidence. -1 is the end of the path.
        """
        if name not in self.world.traits or self.world.traits[name].event_shape:
            raise SmtomError(f"{name!r} is no trait that is one number. There are {self.names}.")
        weight = self._weight(self._steps(step)[0])
        return self._by_setting(self._summed(weight * self._minds.facts[name]), name)

    def probability(
        self, claim: Callable[[Mind], Any], *, step: int = -1, hindsight: bool = False
    ) -> "float | pd.Series":
        """The chance that a claim about the agent is true.

        Args:
            claim: a function of a `Mind` that says whether the claim holds, as in `lambda mind:
                mind.belief("in basket") > 0.75`. It gets all minds at once, as arrays, so join its
                parts with `&`, `|` and `~`. If it returns numbers, the result is their mean.
            step: the step to ask about. -1 is the end of the path.
            hindsight: whether the later steps count as evidence too.
        """
        (step,) = self._steps(step)
        holds = self._claimed(claim, step)
        chance = self._summed((self._posterior(step, hindsight) * holds).sum((-2, -1)))
        return self._by_setting(chance, "probability")

    def support(
        self, claim: Callable[[Mind], Any], *, step: int = -1, hindsight: bool = False
    ) -> "float | pd.Series":
        """`probability` for one who would have given the claim even odds, but for the choices made.

        It is the Bayes factor B of those choices as B / (1 + B), and so does not count against a
        claim that it is specific. A claim that the steps alone settle has 0 or 1.

        Args:
            claim: a function of a `Mind`, as for `probability`.
            step: the step to ask about. -1 is the end of the path.
            hindsight: whether the later steps count as evidence too.
        """
        (step,) = self._steps(step)
        holds, last = self._claimed(claim, step), self.steps if hindsight else step
        unchosen = self._forward.without_choices(last)
        log_prior = self._minds.log_prior + unchosen.log_likelihood(last, self._walk.truth)
        within = unchosen.smoothed(self._walk.truth)[step]
        before = self._normalised(log_prior)[..., None, None] * within
        after = self._posterior(step, hindsight)
        ratios = []
        for case in (holds, 1 - holds):
            posterior, prior = (self._summed((w * case).sum((-2, -1))) for w in (after, before))
            ratios.append(torch.where(prior > 0, posterior / prior, 0.0))
        return self._by_setting(ratios[0] / sum(ratios), "support")

    def states(self) -> list[Any]:
        """[step] the task's likeliest state, which is the only one if the path settles it."""
        found = []
        for step, nodes in enumerate(self._forward.trellis.nodes):
            row = 0
            if len(np.unique(states := self._forward.plan.graph.state[nodes])) > 1:
                chances = self._posterior(step, True).nan_to_num().reshape(-1, len(nodes)).sum(0)
                row = int(np.bincount(states, chances.numpy())[states].argmax())
            found.append(self._table.states[states[row]])
        return found

    def shown_worlds(self, step: int) -> list[str]:
        """The possible worlds that fit what the observer has been shown of the truth by a step.

        Args:
            step: when.
        """
        fits = self._walk.truth.reshape(-1, self._walk.truth.shape[-1]).any(0).numpy()
        if self._shares_view:
            nodes = self._forward.trellis.nodes[self._steps(step)[0]]
            fits = fits & self._forward.plan.graph.likelihood[nodes].any(0)
        return [name for name, own in zip(self._table.worlds, fits, strict=False) if own]

    # The posterior.

    def _log_joint(self, step: int) -> Tensor:
        return self._minds.log_prior + self._forward.log_likelihood(step, self._walk.truth)

    def _log_evidence(self, step: int) -> Tensor:
        """[*settings]."""
        return log_sum(self._log_joint(step).expand(self._shape).flatten(len(self._settings)), -1)

    def _normalised(self, logs: Tensor) -> Tensor:
        flat = logs.expand(self._shape).flatten(len(self._settings))
        return flat.softmax(-1).reshape(self._shape)

    def _weight(self, step: int) -> Tensor:
        """[...] P(mind, truth | the path up to a step); NaN for settings that rule the path out."""
        if step not in self._weights:
            self._weights[step] = self._normalised(self._log_joint(step))
        return self._weights[step]

    @cached_property
    def _weights(self) -> dict[int, Tensor]:
        return {}

    @cached_property
    def _smoothed(self) -> list[Tensor]:
        return self._forward.smoothed(self._walk.truth)

    def _posterior(self, step: int, hindsight: bool) -> Tensor:
        """[..., aim, row] the same with the aim and the node at that step."""
        if hindsight and step < self.steps:
            return self._weight(self.steps)[..., None, None] * self._smoothed[step]
        return self._weight(step)[..., None, None] * self._forward.filtered(step, self._walk.truth)

    def _summed(self, values: Tensor, own_axes: int = 0) -> Tensor:
        """Values [..., *own] summed over minds and truths."""
        return values.sum(tuple(range(len(self._settings), values.dim() - own_axes)))

    def _require_explained(self) -> None:
        def is_impossible(step: int) -> bool:
            return bool(self._log_evidence(step).max() == -torch.inf)

        if is_impossible(self.steps):
            step = next(filter(is_impossible, range(self.steps + 1)))
            raise ImpossibleTripError(
                f"No mind in this world makes step {step} of the path. An agent with one goal "
                'stops when it gets there, and only then. Check any "stop", or allow more goals.'
            )
        if (effective := self.effective_particles) < _FEWEST_EFFECTIVE:
            raise UnsupportedError(
                f"Only about {effective:.0f} draws of the traits count after this path, too few "
                "to answer from. Raise `particles`, widen the traits' priors, or list each "
                "trait's values with smtom.Options."
            )

    # Names and values.

    def _claimed(self, claim: Callable[[Mind], Any], step: int) -> Tensor:
        """[..., aim, row] whether a claim holds."""
        try:
            holds = claim(Mind(self._walk, self._forward.trellis.nodes[step]))
        except ValueError as error:
            if "truth value of an array" not in str(error):
                raise
            raise SmtomError(
                "A claim gets all minds at once. Write (a > 0.5) & (b < 0.2), with | for `or` and "
                "~ for `not`."
            ) from error
        return torch.from_numpy(np.array(holds, float))

    def _variable(self, name: str, step: int) -> _Variable | None:
        """None for what is a distribution in each mind."""
        if name not in self.names:
            raise SmtomError(f"There is no {name!r} to ask about. Ask for {', '.join(self.names)}.")
        facts, aims, table = self._minds.facts, self._aims, self._table
        aim = torch.arange(len(aims))[:, None]
        if name == "intention" and aims.has_goal:
            return _Variable(table.goals, aim // aims.shape[1])
        if name == "subgoal":
            return _Variable([NOT_ARRIVING, *map(_plain, aims.subgoals)], aim % aims.shape[1])
        if name == "position":
            states = self._walk.plan.graph.state[self._forward.trellis.nodes[step]]
            cells, which = np.unique(table.position[states], axis=0, return_inverse=True)
            return _Variable([*map(_plain, cells.tolist())], torch.from_numpy(which).reshape(1, -1))
        if name == "truth":
            return _Variable(list(table.worlds), self._walk.truth.argmax(-1)[..., None, None])
        if name == "character":
            return _Variable(list(self.world.characters), facts[name][..., None, None])
        if name == "listed_belief":
            beliefs = self.world.beliefs
            assert isinstance(beliefs, WorldBeliefs)
            rows, first, which = distinct([table.as_worlds(facts["belief"])])
            order = np.argsort(first)
            names = [beliefs.name_of(row) for row in torch.from_numpy(rows[order])]
            return _Variable(names, torch.from_numpy(np.argsort(order)[which])[..., None, None])
        if name not in self.world.traits:
            return None
        value = facts[name].reshape(*facts.shape_of(name), -1)
        rows, which = np.unique(value.reshape(-1, value.shape[-1]), axis=0, return_inverse=True)
        values = [tuple(row) if len(row) > 1 else row[0] for row in rows.tolist()]
        return _Variable(values, torch.from_numpy(which).reshape(*value.shape[:-1], 1, 1))

    def _chances(self, variable: _Variable, posterior: Tensor) -> Tensor:
        """[*settings, value]."""
        missing = posterior.dim() - len(self._settings) - variable.which.dim()
        index = variable.which.reshape(*[1] * missing, *variable.which.shape)
        by_index = posterior.sum_to_size(*self._settings, *index.shape).flatten(len(self._settings))
        chances = by_index.new_zeros(*self._settings, len(variable.values))
        return chances.index_add(-1, index.flatten(), by_index)

    def _marginal(self, name: str, step: int, hindsight: bool) -> tuple[Sequence[Any], Tensor]:
        """The values of a name, and [*settings, value] their probabilities."""
        table, walk = self._table, self._walk
        changes = name in ("subgoal", "position", "belief", "closed")
        changes |= name == "intention" and walk.plan.switching is not None
        if hindsight and not changes:
            step = self.steps
        if variable := self._variable(name, step):
            return variable.values, self._chances(variable, self._posterior(step, hindsight))
        weight = self._weight(step)
        if name in ("goal", "intention"):
            ends = expected_goal(self._forward, step, walk.truth, weight.nan_to_num())
            ruled_out = self._summed(weight).isnan()[..., None]
            ends = self._summed(ends, 1).masked_fill(ruled_out, torch.nan)
            rest = (1 - ends.sum(-1, keepdim=True)).clamp(min=0)
            return [*table.goals, NOT_ARRIVING], torch.cat([ends, rest], -1)
        if name == "desire":
            return table.goals, self._summed(weight[..., None] * walk.facts["desire"], 1)
        if name == "first_belief":
            things = self._summed(weight[..., None] * walk.facts["belief"], 1)
        else:
            beliefs = walk.beliefs_at(self._forward.trellis.nodes[step])
            by_node = self._posterior(step, hindsight).sum(-2)
            things = self._summed(torch.einsum("...r,...rt->...t", by_node, beliefs), 1)
        if name == "closed":
            return table.goals, (1 - things[..., : len(table.goals)]).clamp(min=0)
        return list(table.worlds), table.as_worlds(things)

    # Tables.

    def _steps(self, step: int | Iterable[int] | None) -> list[int]:
        every = range(self.steps + 1)
        asked = every if step is None else step if isinstance(step, Iterable) else [step]
        try:
            return [every[one] for one in asked]
        except (IndexError, TypeError):
            raise SmtomError(f"The path's steps are 0 to {self.steps}, and not {step}.") from None

    def _frame(self, name: str, steps: list[int], *, hindsight: bool) -> pd.DataFrame:
        found = [self._marginal(name, step, hindsight) for step in steps]
        values = [value for own, _ in found for value in own]
        columns = {"step": np.repeat(steps, [len(own) for own, _ in found]), "value": values}
        return self._tidy(columns, torch.cat([chances for _, chances in found], -1))

    def _tidy(self, columns: Mapping[str, Any], chances: Tensor) -> pd.DataFrame:
        """Some columns [row] for each setting, with chances [*settings, row]."""
        *settings, row = np.indices(chances.shape).reshape(chances.dim(), -1)
        grid = zip(self._minds.grid.items(), settings, strict=True)
        table: dict[str, Any] = {name: values[at] for (name, values), at in grid}
        table |= {name: [values[at] for at in row.tolist()] for name, values in columns.items()}
        return pd.DataFrame(table | {"probability": chances.detach().flatten().numpy()})

    def _by_setting(self, values: Tensor, name: str) -> "float | pd.Series":
        if not (grid := self._minds.grid):
            return float(values)
        index = pd.MultiIndex.from_product(list(grid.values()), names=list(grid))
        index = index if len(grid) > 1 else index.get_level_values(0)
        return pd.Series(values.detach().flatten().numpy(), index, name=name)


def _plain(cell: Sequence[float]) -> tuple[float, ...]:
    return tuple(int(number) if number % 1 == 0 else number for number in cell)
