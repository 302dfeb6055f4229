"""What rational agents with some minds would do: their aims, and the chance of each action."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.facts import Facts
from smtom.bdi.logspace import log_sum, normalise, safe_log
from smtom.bdi.tasks.aims import Aims
from smtom.bdi.tasks.graph import Graph, certain_graph
from smtom.bdi.tasks.memo import Memo, distinct
from smtom.bdi.tasks.rational import UNIT_COSTS, Rational
from smtom.bdi.tasks.solver import Problem
from smtom.bdi.tasks.table import GIVE_UP, STOP
from smtom.errors import SmtomError

_SMALL, _MOST_KEPT = 60_000, 200  # Numbers in some minds' whole policies, and such batches.
_FURTHER = 100  # The most steps that persistence adds to a search.


class RationalPlan:
    """A `Rational` policy on a graph, for minds [...]. Its numbers come from the facts if there."""

    def __init__(self, agent: Rational, graph: Graph, facts: Facts) -> None:
        self.agent, self.graph, self.facts, self.table = agent, graph, facts, graph.table
        self.numbers = {
            name: facts[name].double() if name in facts else as_tensor(number)
            for name, number in agent.numbers.items()
        }
        subgoals = agent.subgoal_cells if self.uses("subgoal_rate") else ()
        self.aims = Aims.of(self.table, agent.has_goal, subgoals)

    def uses(self, name: str) -> bool:
        """Whether a chance is above zero for any mind, or is being differentiated."""
        return self.numbers[name].requires_grad or bool(self.numbers[name].any())

    # Aims.

    @cached_property
    def goal_prior(self) -> Tensor:
        """[..., goal] the chance of each first goal."""
        if not self.aims.has_goal:
            return torch.ones(1, dtype=torch.float64)
        stated = [self.agent.goals.get(goal, not self.agent.goals) for goal in self.table.goals]
        weights = self.facts["desire"] * torch.tensor(stated, dtype=torch.float64)
        if not weights.any(-1).all():
            raise SmtomError("A desire leaves none of Rational's `goals` with any weight.")
        return normalise(weights)

    @cached_property
    def first_aim(self) -> Tensor:
        """[..., aim] the chance of each, before the agent knows where it stands."""
        if not (count := len(self.aims.subgoals)):
            return self.goal_prior
        rate = self.numbers["subgoal_rate"][..., None]
        subgoal = torch.cat([1 - rate, rate.expand(*rate.shape[:-1], count) / count], -1)
        return (self.goal_prior[..., None] * subgoal[..., None, :]).flatten(-2)

    @cached_property
    def switching(self) -> Tensor | None:
        """[..., goal, next goal] the chances between two actions; None if no goal is changed."""
        if not self.uses("switch_rate"):
            return None
        same = torch.eye(self.aims.shape[0], dtype=torch.float64)
        others = normalise(self.goal_prior[..., None, :] * (1 - same))
        rate = self.numbers["switch_rate"][..., None, None] * others.any(-1, keepdim=True)
        return (1 - rate) * same + rate * others

    def must_stop(self, nodes: np.ndarray) -> np.ndarray:
        """[aim, row] whether an agent at nodes [row] has arrived, or can do nothing."""
        return (self.aims.arrived[self.graph.state[nodes]] | self.graph.is_end[nodes, None]).T

    # Actions.

    @cached_property
    def belief(self) -> Tensor:
        """[..., world] the weights with which a trip begins."""
        if not self.table.has_world_axis:
            return torch.ones(1, dtype=torch.float64)
        return self.table.with_doubt(self.facts["belief"], self.facts["noticed"])

    @cached_property
    def description(self) -> list[Tensor]:
        """Vectors [..., number] that settle all that a mind does, once it has its first aim."""
        switching = [] if self.switching is None else [self.goal_prior]
        return [self.belief, *switching, *(number[..., None] for number in self.numbers.values())]

    def log_policy(self, nodes: np.ndarray) -> Tensor:
        """[..., aim, row, slot] log P(action | aim) at nodes [row]."""
        mind = [self.belief, *(self.facts[name] for name in self.facts.only(self.numbers))]
        count = math.prod(np.broadcast_shapes(self.belief.shape[:-1], *(n.shape for n in mind[1:])))
        if count * self.policy_size > _SMALL or any(part.requires_grad for part in mind):
            return self._log_policy(nodes)
        # The same few minds come back trip after trip, so their whole policies are kept.
        key = self.graph, torch.is_grad_enabled(), *self.facts.only(self.numbers)
        key += tuple((part.shape, part.numpy().tobytes()) for part in mind)
        kept = self.agent.small_policies
        if key not in kept:
            if len(kept) == _MOST_KEPT:
                del kept[next(iter(kept))]
            kept[key] = self._log_policy(np.arange(len(self.graph)))
        return kept[key][..., torch.from_numpy(nodes), :]

    def _log_policy(self, nodes: np.ndarray) -> Tensor:
        action = self.graph.action[nodes]
        choices = torch.from_numpy(self._problem.is_choice(action))
        state, moves = torch.from_numpy(self.graph.state[nodes]), torch.from_numpy(action)
        beta = self._number("beta", axes=4)
        values = self._values(nodes)
        logits = self.agent.logits(state, moves, values=values, beta=beta)
        if not choices.all():  # A row without a choice stays finite, for the sake of gradients.
            logits = logits.masked_fill(~choices & choices.any(-1, keepdim=True), -torch.inf)
        by_depth = logits.log_softmax(-1).masked_fill(~choices, 0.0)
        if by_depth.shape[-4] == 1:
            log_probs = by_depth.squeeze(-4)
        else:
            log_probs = log_sum(by_depth + safe_log(self._depths[1])[..., None, None, None], -4)
        if self.uses("slip"):
            slip = self._number("slip", axes=3)
            slipped = safe_log(slip / choices.sum(-1, keepdim=True).clamp(min=1))
            both = torch.broadcast_tensors(safe_log(1 - slip) + log_probs, slipped)
            log_probs = log_sum(torch.stack(both), 0)
        log_probs = log_probs.masked_fill(~choices, -torch.inf)
        if self._problem.can_be_hopeless:
            hopeless = self.aims.hopeless(state.numpy(), self._believed(nodes).detach().numpy())
            despairs = torch.from_numpy(hopeless).mT
            if not self._problem.depths:
                best = values.squeeze(-4).masked_fill(~choices, -torch.inf).amax(-1)
                despairs = despairs | (best < -self.agent.failure - 1e-9)
            quits = self._number("give_up", axes=3) * despairs[..., None]
            goes_on = log_probs + safe_log(1 - quits)
            log_probs = torch.where(moves == GIVE_UP, safe_log(quits), goes_on)
        stopping = torch.from_numpy(np.where(action == STOP, 0.0, -np.inf))
        return torch.where(torch.from_numpy(self.must_stop(nodes))[..., None], stopping, log_probs)

    def _number(self, name: str, axes: int) -> Tensor:
        return self.numbers[name][(..., *[None] * axes)]

    def _believed(self, nodes: np.ndarray) -> Tensor:
        """[..., row, world] the belief that is acted on at nodes [row]."""
        belief = normalise(
            self.belief[..., None, :] * torch.from_numpy(self.graph.likelihood[nodes])
        )
        if self.agent.planning != "likeliest":
            return belief
        return normalise((belief >= belief.amax(-1, keepdim=True) * (1 - 1e-9)).double())

    def _values(self, nodes: np.ndarray) -> Tensor:
        """[..., depth, aim, row, slot] what each action is worth."""
        if self._problem.graph is self.graph:
            return self._solved(nodes)
        certain = self._problem.graph.roots[self.graph.state[nodes]]  # [row, world]
        needed, at = np.unique(certain.clip(min=0), return_inverse=True)
        values = self._solved(needed)[..., torch.from_numpy(at.reshape(certain.shape)), :]
        values = torch.einsum("...darws,...rw->...dars", values, self._believed(nodes))
        return torch.nn.functional.pad(values, (0, self.graph.action.shape[1] - values.shape[-1]))

    def _solved(self, nodes: np.ndarray) -> Tensor:
        """`_values` at nodes [row] of the graph that is solved."""
        which, *solution = self._solution
        values = torch.from_numpy(self._problem.action_values(nodes, *solution)[which])
        if not self._problem.derivatives:
            return values[..., 0]
        change = (self._weights - self._weights.detach())[..., None, None, None, None, :]
        return values[..., 0] + (values[..., 1:] * change).sum(-1)

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """[...] each mind's row, and by row what `Problem.action_values` takes."""
        problem, worlds = self._problem, self.graph.likelihood.shape[1]
        belief = self.belief if problem.graph is self.graph else torch.ones(worlds)
        rows, _, which = distinct([self._weights, belief])
        weights, beliefs = rows[:, :-worlds], rows[:, -worlds:]
        memo = self.table.derived.setdefault("values", Memo())
        values = memo(problem, rows, lambda new: problem.solve(weights[new], beliefs[new]))
        return which, values, weights, beliefs

    @cached_property
    def _problem(self) -> Problem:
        agent = self.agent
        graph = self.graph if agent.planning == "beliefs" else certain_graph(self.table)
        settings = agent.discount, agent.failure, self._depths[0], self._weights.requires_grad
        return Problem(graph, self.aims, *settings)

    @cached_property
    def _weights(self) -> Tensor:
        """[..., feature] the reward less the cost."""
        zero, one = (torch.tensor(number, dtype=torch.float64) for number in (0.0, 1.0))
        each = [
            self.numbers.get(f"reward.{name}", zero)
            - self.numbers.get(f"cost.{name}", one if name in UNIT_COSTS else zero)
            for name in self.table.features
        ]
        return torch.stack(torch.broadcast_tensors(*each), -1)

    @cached_property
    def _depths(self) -> tuple[tuple[int, ...], Tensor]:
        """The depths that any mind may search to, and [..., depth] the chance of each."""
        if "lookahead" not in self.numbers:
            return (), torch.ones(1, dtype=torch.float64)
        least, persistence = self._number("lookahead", 1), self._number("persistence", 1)
        depths = least.unique()
        if not self.uses("persistence"):
            return tuple(map(int, depths)), (least == depths).double()
        depths = torch.arange(int(depths[0]), int(depths[-1]) + _FURTHER + 1)
        further = depths - least
        last = torch.where(further == _FURTHER, 1.0, 1 - persistence)
        chances = persistence ** further.clamp(min=0) * last
        return tuple(depths.tolist()), chances * ((further >= 0) & (further <= _FURTHER))

    # Whole policies, for simulating and for solving where a trip ends.

    @property
    def policy_size(self) -> int:
        """How many numbers it takes to compute one mind's whole policy."""
        return self.graph.action.size * len(self.aims) * max(len(self._depths[0]), 1)

    def of_some(self, shape: tuple[int, ...], index: np.ndarray) -> "RationalPlan":
        """That of the minds at flat positions [mind] of the leading axes, broadcast to a shape."""
        names = {"desire", "belief", "noticed", *self.numbers}
        facts = self.facts.only(names).map(lambda value, _: value.detach())
        if "desire" in facts and self.switching is None:
            facts = facts.only(names - {"desire"})
        if not self.table.has_world_axis:
            facts = facts.only(set(facts) - {"belief", "noticed"})
        plan = RationalPlan(self.agent, self.graph, facts.take(shape, index))
        plan.aims = self.aims
        return plan

    def policies(self, minds: int) -> np.ndarray:
        """[mind, aim, node, slot] the chances, for minds on one axis."""
        with torch.no_grad():
            chances = self._log_policy(np.arange(len(self.graph))).exp()
        return chances.expand(minds, *chances.shape[-3:]).numpy()


def batches(count: int, size_of_one: int, most: int = 4_000_000) -> list[np.ndarray]:
    """The numbers up to a count, in groups that take at most so much room."""
    return np.array_split(np.arange(count), min(math.ceil(count * size_of_one / most), count))
