"""Value iteration (Bellman, 1957), for many agents and aims at once.

Each node's value is kept multiplied by its mass: the agent's first belief, summed over the worlds
by the node's likelihood. The chances between nodes then are the same for every first belief, and a
sweep is one sparse product. This is the exact POMDP solution, on the beliefs that can arise.

On its last axis, a value may be followed by its derivative by each feature's weight: the amount of
that feature which the best plan expects. Values are linear in the weights until the plan changes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from smtom.batching import spans
from smtom.bdi.tasks.aims import Aims
from smtom.bdi.tasks.graph import Graph, certain_graph
from smtom.bdi.tasks.listing import list_task
from smtom.bdi.tasks.table import GIVE_UP, STOP, TaskTable
from smtom.bdi.tasks.task import Cell, Task
from smtom.errors import SmtomError

_MOST_SWEEPS = 20_000
_TOLERANCE = 1e-13
_BLOCK = 300_000  # Action values that are computed at once. They should fit the processor's cache.


@dataclass(frozen=True)
class Problem:
    """What is solved, but for the agents' weights and beliefs.

    Attributes:
        failure: the cost of ending with the aim out of reach.
        depths: how many steps are searched, in rising order; empty for all.
        derivatives: whether values come with their derivatives.
        costs_only: whether only stopping can be rewarded, so that a cycle never pays.
    """

    graph: Graph
    aims: Aims
    discount: float
    failure: float
    depths: tuple[int, ...] = ()
    derivatives: bool = False
    costs_only: bool = False

    @property
    def can_be_hopeless(self) -> bool:
        """With a discount, an agent who has no goal need never end its trip."""
        return self.aims.table.can_give_up and (self.aims.has_goal or self.discount == 1)

    def solve(self, weights: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
        """[agent, depth, node, aim, 1 + derivative] the value after a first step, times the mass.

        Args:
            weights: [agent, feature].
            beliefs: [agent, world] the first ones, with no zero.
        """
        size = max(_BLOCK // (self.graph.action.size * len(self.aims)), 8)
        parts = [_Sweeps(self, weights[s], beliefs[s]).values() for s in spans(len(weights), size)]
        return np.concatenate([np.moveaxis(part, 2, 0) for part in parts])

    def action_values(
        self, nodes: np.ndarray, values: np.ndarray, weights: np.ndarray, beliefs: np.ndarray
    ) -> np.ndarray:
        """[agent, depth, aim, row, slot, 1 + derivative] at nodes [row], from what `solve` gave.

        They are zero for what is no action to choose.
        """
        backup = _Backup(self, nodes, weights, beliefs)
        mass = (self.graph.likelihood[nodes] @ beliefs.T)[..., None, None]
        found = [backup(np.moveaxis(own, 0, 1)) / mass for own in np.moveaxis(values, 1, 0)]
        return np.nan_to_num(np.stack(found), False, np.nan, neginf=0.0).transpose(3, 0, 4, 2, 1, 5)

    def is_choice(self, action: np.ndarray) -> np.ndarray:
        """[...] whether each action is among those that the agent weighs."""
        return (action > GIVE_UP) | ((action == STOP) & (not self.aims.has_goal))


class _Backup:
    """From values [node, agent, aim, k] to those of some actions [slot, row, agent, aim, k]."""

    def __init__(
        self, problem: Problem, nodes: np.ndarray, weights: np.ndarray, beliefs: np.ndarray
    ) -> None:
        graph = problem.graph
        edges, row = graph.edges_from(nodes)
        self._shape = graph.action.shape[1], len(nodes)
        pair, pairs = graph.slot[edges] * len(nodes) + row, self._shape[0] * len(nodes)
        goes_on = graph.edge_action[edges] != STOP
        target, scale = graph.target[edges], graph.scale[edges]
        onward = problem.discount * scale * goes_on
        self._onward = csr_array((onward, (pair, target)), shape=(pairs, len(graph)))

        amounts = graph.table.moves.amounts[graph.move[edges]]
        gains = (amounts @ weights.T)[..., None]  # [edge, agent, k]
        if problem.derivatives:
            gains = np.concatenate([gains, np.repeat(amounts[:, None], len(weights), 1)], -1)
        if problem.costs_only:
            gains = gains * ~(goes_on[:, None, None] & (gains[..., :1] > 0))
        gains = gains * (graph.likelihood[target] @ beliefs.T)[..., None]
        sums = csr_array((scale, (pair, np.arange(len(edges)))), shape=(pairs, len(edges)))
        expected = sums @ gains.reshape(len(edges), -1)
        self.gains = expected.reshape(*self._shape, len(weights), 1, -1)
        self.gains[~problem.is_choice(graph.action[nodes]).T, :, :, 0] = -np.inf

    def __call__(self, values: np.ndarray) -> np.ndarray:
        found = self._onward @ values.reshape(len(values), -1)
        found = found.reshape(*self._shape, *values.shape[1:])
        found += self.gains
        return found


class _Sweeps:
    """Values [node, agent, aim, k] for a few agents."""

    def __init__(self, problem: Problem, weights: np.ndarray, beliefs: np.ndarray) -> None:
        graph, aims = problem.graph, problem.aims
        self._problem, self._weights = problem, weights
        self._backup = _Backup(problem, np.arange(len(graph)), weights, beliefs)
        self._mass = (graph.likelihood @ beliefs.T)[..., None]
        self._shape = len(graph), len(weights), len(aims), self._backup.gains.shape[-1]
        self._onward = aims.onward[graph.state][:, None, :, None] if aims.subgoals else None

        lost = (graph.is_end & aims.has_goal)[:, None, None]
        if problem.can_be_hopeless and not problem.depths:  # A short search cannot tell.
            hopeless = aims.hopeless(graph.state, graph.likelihood * beliefs[:, None])
            lost = hopeless.swapaxes(0, 1)
        arrived = aims.arrived[graph.state][:, None]
        self._is_settled = (lost | arrived)[..., None]
        self._settled = np.zeros(self._shape)
        self._settled[..., 0] = -problem.failure * self._mass * ~arrived
        self._may_give_up = problem.can_be_hopeless and not problem.depths

    def values(self) -> np.ndarray:
        """[depth, node, agent, aim, k]."""
        if not self._problem.depths:
            return self._converged()[None]
        guess = _guess(self._problem, self._weights) * self._mass[..., None]
        values, found = self._settle(guess), []
        for depth in range(1, self._problem.depths[-1] + 1):
            if depth in self._problem.depths:
                found.append(values)
            values = self._sweep(values)
        return np.stack(found)

    def _converged(self) -> np.ndarray:
        values = np.zeros(self._shape)
        # From below, a plan that never ends cannot look best.
        values[..., 0] = -1e9 * (1 + abs(self._weights).max(1))[:, None] * self._mass
        if self._problem.discount < 1:
            values = self._with_waiting(values)
        values = self._settle(values)
        graph, most = self._problem.graph, _MOST_SWEEPS
        if self._problem.discount == 1 and not graph.is_noisy:
            most = 2 * len(graph) + 2  # No best plan comes to a node more than twice.
        for _ in range(most):
            before, values = values[..., 0], self._sweep(values)
            if not (abs(values[..., 0] - before) > _TOLERANCE * (self._mass + abs(before))).any():
                return values
        raise SmtomError(
            f"The values of {type(self._problem.graph.table.task).__name__} have not settled after "
            f"{most:,} steps. If an agent can gather rewards without end, give Rational a "
            "discount below 1, such as 0.95."
        )

    def _with_waiting(self, values: np.ndarray) -> np.ndarray:
        """Values that are at least those of staying for ever, which sweeps only creep up to."""
        graph = self._problem.graph
        stays = (graph.source == graph.target) & (graph.scale == 1) & (graph.edge_action > GIVE_UP)
        node = graph.source[stays]
        values[node] = self._backup.gains[graph.slot[stays], node] / (1 - self._problem.discount)
        return values

    def _sweep(self, values: np.ndarray) -> np.ndarray:
        actions = self._backup(values)
        if not self._problem.derivatives:
            return self._settle(actions.max(0))
        best = actions[..., :1].argmax(0, keepdims=True)
        return self._settle(np.take_along_axis(actions, best, 0)[0])

    def _settle(self, values: np.ndarray) -> np.ndarray:
        if self._onward is not None:
            values = np.take_along_axis(values, self._onward, 2)
        is_settled = self._is_settled
        if self._may_give_up:
            is_settled = is_settled | (values[..., :1] < self._settled[..., :1])
        np.copyto(values, self._settled, where=is_settled)
        return values


class _ByPosition(Task):
    """A task in which only positions matter. What can be done in any state there, can be done.

    An action that changes the state and stays in place, such as taking a thing, is left out. It
    could be repeated for ever here.
    """

    model_config: ClassVar[Any] = {"arbitrary_types_allowed": True}

    table: TaskTable
    ways: dict[Any, dict[str, Any]]

    @classmethod
    def of(cls, table: TaskTable) -> "_ByPosition":
        spots, moves = _spots(table), table.moves
        acts = moves.action > GIVE_UP
        rows = zip(moves.source[acts], moves.target[acts], moves.amounts[acts], strict=True)
        distinct = dict.fromkeys(
            (spots[source], spots[target], tuple(amounts.tolist()))
            for source, target, amounts in rows
            if source == target or spots[source] != spots[target]
        )
        ways: dict[Any, dict[str, Any]] = {spot: {} for spot in spots}
        for source, *way in distinct:
            ways[source][str(len(ways[source]))] = way
        return cls.model_construct(table=table, ways=ways)

    def start(self) -> dict[Any, float]:
        return dict.fromkeys(self.ways, 1 / len(self.ways))

    def actions(self, state: Any, world: None) -> dict[str, Any]:
        return {name: target for name, (target, _) in self.ways[state].items()}

    def features(self, state: Any, action: str, outcome: Any, world: None) -> Mapping[str, float]:
        return dict(zip(self.table.features, self.ways[state][action][1], strict=True))

    def goal(self, state: Any) -> str | None:
        return state[1]

    def goal_names(self) -> Sequence[str]:
        return self.table.goals

    def position(self, state: Any) -> Cell:
        return state[0]


def _spots(table: TaskTable) -> list[tuple[Cell, str | None]]:
    """[state] its position and its goal."""
    goals = [*table.goals, None]
    pairs = zip(table.position.tolist(), table.goal.tolist(), strict=True)
    return [((row, column), goals[goal]) for (row, column), goal in pairs]


def _guess(problem: Problem, weights: np.ndarray) -> np.ndarray:
    """[node, agent, aim, k] the values if only positions mattered, in the relaxed task."""
    table = problem.graph.table
    if "guess" not in table.derived:
        relaxed = table.task.relaxed()
        easy = table if relaxed is table.task else list_task(relaxed, table.features)
        easy = list_task(_ByPosition.of(easy), table.features)
        numbers = {spot: state for state, spot in enumerate(easy.states)}
        table.derived["guess"] = easy, np.array([numbers.get(spot, -1) for spot in _spots(table)])
    easy, state = table.derived["guess"]
    aims = Aims.of(easy, problem.aims.has_goal, problem.aims.subgoals)
    settings = problem.discount, problem.failure, (), problem.derivatives
    easier = Problem(certain_graph(easy), aims, *settings, costs_only=True)
    values = easier.solve(weights, np.ones((len(weights), 1)))[:, 0].swapaxes(0, 1)
    unknown = np.zeros_like(values[:1])
    unknown[..., 0] = -problem.failure
    return np.concatenate([values, unknown])[state[problem.graph.state]]
