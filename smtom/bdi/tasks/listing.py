"""Explore a task from its first states, in each possible world, and write down what is met."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from smtom.bdi.tasks.table import GIVE_UP, OWN_ACTIONS, STOP, Moves, TaskTable
from smtom.bdi.tasks.task import Cell, Task
from smtom.errors import SmtomError

MOST_STATES = 100_000
MOST_VISITS = 400_000  # Of a state in a possible world.
MOST_WORLDS = 2_000
END = "end"  # The goal of a task that names none: any state without actions.


class GaveUp(NamedTuple):
    """The state of an agent who has given up at a position."""

    position: Cell


class OutOfReach(NamedTuple):
    """A state that stands for a goal to which no action leads."""

    goal: str


def list_task(task: Task, features: Sequence[str] | None = None) -> TaskTable:
    """A task's table, with all of its features or with the given ones."""
    return _Listing(task).table(features)


class _Numbers(dict[Any, int]):
    """Numbers values as they are met."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = number = len(self)
        return number


class _Listing:
    def __init__(self, task: Task) -> None:
        self._task, self._title = task, type(task).__name__
        self._worlds = _named(task.possible_worlds())
        self._numbers, self._views, self._amounts = _Numbers(), _Numbers(), _Numbers()
        self._actions = _Numbers({name: number for number, name in enumerate(OWN_ACTIONS)})
        self._visits: list[tuple[int, int, int, bool]] = []  # State, world, view, and if it ends.
        self._rows: list[tuple[int, int, int, int, int]] = []  # As `Moves`, and then the world.
        self._chances: list[float] = []
        self._starts = self._outcomes(task.start(), "start()")
        try:
            for number, world in enumerate(self._worlds.values() or [None]):
                self._explore(number, world)
        except TypeError as error:
            if "unhashable" not in str(error):
                raise
            raise SmtomError(
                f"{self._title}: states, and what is seen, must be hashable ({error}). Use tuples "
                "and frozensets in place of lists and sets."
            ) from error
        self._states = list(self._numbers)

    def _explore(self, number: int, world: Any) -> None:
        task, numbers, queue = self._task, self._numbers, list(self._starts)
        met = set(queue)
        for state in queue:  # It grows on the way.
            source, actions = numbers[state], task.actions(state, world)
            if not isinstance(actions, Mapping):
                raise SmtomError(
                    f"{self._title}.actions gave {actions!r:.60} in the state {state!r:.60}. Give "
                    "a dictionary from each action's name to its outcome, or {} to end the trip."
                )
            view = self._views[task.seen(state, world), frozenset(actions)]
            self._visits.append((source, number, view, not actions))
            for action, outcomes in actions.items():
                if action in OWN_ACTIONS or not isinstance(action, str):
                    raise SmtomError(
                        f"{self._title} has the action {action!r:.40}. Name actions with text, "
                        f"other than {' and '.join(map(repr, OWN_ACTIONS))}, which every agent has."
                    )
                for outcome, chance in self._outcomes(outcomes, action, state).items():
                    amounts = tuple(task.features(state, action, outcome, world).items())
                    move = source, self._actions[action], numbers[outcome], self._amounts[amounts]
                    self._rows.append((*move, number))
                    self._chances.append(chance)
                    if outcome not in met:
                        met.add(outcome)
                        queue.append(outcome)
            if len(numbers) > MOST_STATES or len(self._visits) > MOST_VISITS:
                raise self._too_many(state)

    def _outcomes(self, given: Any, action: str, state: Any = None) -> Mapping[Any, float]:
        if isinstance(given, list | set):
            raise SmtomError(
                f"{self._title}: {action!r} gives {given!r:.60}. Give one hashable state, such as "
                "a tuple, or a dictionary from states to their chances."
            )
        if not isinstance(given, dict):
            return {given: 1.0}
        if not (abs(sum(given.values()) - 1) < 1e-9 and min(given.values()) >= 0):
            where = "" if state is None else f" in the state {state!r:.60}"
            raise SmtomError(
                f"{self._title}: the chances of {action!r}{where} are {list(given.values())!r:.80}"
                ". They must sum to 1, and none be negative. If two outcomes are the same state, "
                "add their chances."
            )
        return {outcome: chance for outcome, chance in given.items() if chance > 0}

    def _too_many(self, state: Any) -> SmtomError:
        counted = f"{len(self._numbers):,} states"
        if self._worlds:
            counted += f", or {len(self._visits):,} counted in each possible world"
        return SmtomError(
            f"{self._title} has too many states: listing stopped at {counted}, and the limits are "
            f"{MOST_STATES:,} and {MOST_VISITS:,}. One of the last was {state!r:.80}. Keep less in "
            "a state, or put a bound on what it counts."
        )

    def table(self, features: Sequence[str] | None) -> TaskTable:
        positions = self._positions()
        goals, reached = self._goals()
        for goal in sorted(set(goals) - set(reached)):
            self._add_end(OutOfReach(goal), range(max(len(self._worlds), 1)))
            drawn = self._task.picture(self._states[0], None).items()
            positions.append(next((at for at, (_, text) in drawn if text == goal), positions[0]))
            reached.append(goal)
        if self._can_be_hopeless():
            self._add_giving_up(positions)
            reached += [None] * (len(positions) - len(reached))
        for state, world, _, ends in self._visits:
            if ends or reached[state] is not None:
                amounts = () if reached[state] is None else ((reached[state], 1.0),)
                self._rows.append((state, STOP, state, self._amounts[amounts], world))
                self._chances.append(1.0)

        names = self._names()
        order = sorted(range(len(names)), key=names.__getitem__)
        renumbered = np.argsort(order)
        visits = np.array(self._visits)
        view = np.full((len(names), max(len(self._worlds), 1)), -1)
        view[renumbered[visits[:, 0]], visits[:, 1]] = visits[:, 2]
        met = {name for amounts in self._amounts for name, _ in amounts}
        features = sorted(met | set(goals)) if features is None else features
        goal_numbers = {None: -1} | {name: number for number, name in enumerate(goals)}
        return TaskTable(
            task=self._task,
            worlds=self._worlds,
            states=[self._states[state] for state in order],
            names=tuple(names[state] for state in order),
            position=np.array(positions, float)[order],
            goals=goals,
            goal=np.array([goal_numbers[name] for name in reached])[order],
            starts=renumbered[[self._numbers[state] for state in self._starts]],
            start_chances=np.array(list(self._starts.values()), float),
            actions=tuple(self._actions),
            features=tuple(features),
            view=view,
            moves=self._moves(renumbered, view, features),
        )

    def _positions(self) -> list[Cell]:
        given = [self._task.position(state) for state in self._states]
        if all(position is None for position in given):  # A column for each number of steps.
            depth = {self._numbers[state]: 0 for state in self._starts}
            for source, _, target, *_ in self._rows:
                depth.setdefault(target, depth[source] + 1)
            filled = Counter[int]()
            for state in range(len(given)):
                given[state] = filled[depth[state]], depth[state]
                filled[depth[state]] += 1
        positions = []
        for state, position in zip(self._states, given, strict=True):
            if not (isinstance(position, tuple | list) and len(position) == 2):
                raise SmtomError(
                    f"{self._title}.position gives {position!r:.40} for the state {state!r:.60}. "
                    "Write that method, and give every state a (row, column)."
                )
            positions.append((position[0], position[1]))
        return positions

    def _goals(self) -> tuple[tuple[str, ...], list[str | None]]:
        """The goals, and that of each state."""
        reached = [self._task.goal(state) for state in self._states]
        met = {goal for goal in reached if goal is not None}
        if odd := [goal for goal in met if not isinstance(goal, str)]:
            raise SmtomError(f"{self._title}.goal gives {odd[0]!r:.40}. Give a name, or None.")
        goals = tuple(self._task.goal_names() or sorted(met))
        if unlisted := met - set(goals):
            raise SmtomError(f"{self._title}.goal_names leaves out the goal {min(unlisted)!r}.")
        if not goals:
            ends = {state for state, _, _, has_ended in self._visits if has_ended}
            goals = (END,)
            reached = [END if state in ends else None for state in range(len(reached))]
        features = {name for amounts in self._amounts for name, amount in amounts if amount}
        if both := features.intersection(goals):
            raise SmtomError(
                f"{min(both)!r} names both a goal and a feature, so its reward would count twice. "
                "Stopping at a goal earns its reward: remove the feature, or rename it."
            )
        if both := set(goals) & self._worlds.keys():
            raise SmtomError(
                f"{min(both)!r} names both a goal and a possible world. Rename one, as in "
                f'possible_worlds = {{"at {min(both)}": ...}}.'
            )
        return goals, reached

    def _can_be_hopeless(self) -> bool:
        """Whether, in some world, some state cannot be reached from another."""
        worlds, rows = max(len(self._worlds), 1), np.array(self._rows).reshape(-1, 5)
        ends = rows[:, [0, 2]] * worlds + rows[:, 4:]
        size = len(self._states) * worlds
        graph = csr_array((np.ones(len(ends)), tuple(ends.T)), shape=(size, size))
        return connected_components(graph, connection="strong")[0] > worlds

    def _add_giving_up(self, positions: list[Cell]) -> None:
        nothing, arrivals = self._amounts[()], dict[Cell, set[int]]()
        acting = [(state, world) for state, world, _, ends in self._visits if not ends]
        for state, world in acting:
            arrivals.setdefault(positions[state], set()).add(world)
        targets = {at: self._add_end(GaveUp(at), sorted(own)) for at, own in arrivals.items()}
        self._rows += [(s, GIVE_UP, targets[positions[s]], nothing, w) for s, w in acting]
        self._chances += [1.0] * len(acting)
        positions += list(arrivals)

    def _add_end(self, state: Any, worlds: Sequence[int]) -> int:
        number, view = len(self._states), self._views[None, frozenset()]
        self._states.append(state)
        self._visits += [(number, world, view, True) for world in worlds]
        return number

    def _names(self) -> list[str]:
        def name(state: Any) -> str:
            if isinstance(state, GaveUp):
                return "gave up at {:g}, {:g}".format(*state.position)
            if isinstance(state, OutOfReach):
                return f"{state.goal}, out of reach"
            return self._task.name(state)

        names = [name(state) for state in self._states]
        if len(set(names)) < len(names):
            raise SmtomError(
                f"{self._title} has two states called {Counter(names).most_common(1)[0][0]!r}. "
                "Write a method `name` that tells them apart."
            )
        return names

    def _moves(self, renumbered: np.ndarray, view: np.ndarray, features: Sequence[str]) -> Moves:
        source, action, target, amounts, world = np.array(self._rows).T
        source, target = renumbered[source], renumbered[target]
        keys = np.stack([source, action, target, amounts, view[target, world]])
        order = np.lexsort(keys[::-1])
        is_new = np.append(True, np.diff(keys[:, order]).any(0))
        chances = np.zeros((is_new.sum(), view.shape[1]))
        chances[is_new.cumsum() - 1, world[order]] = np.array(self._chances)[order]
        vectors = np.zeros((len(self._amounts), len(features)))
        for vector, pairs in zip(vectors, self._amounts, strict=True):
            for name, amount in pairs:
                if not math.isfinite(amount):
                    raise SmtomError(f"{self._title}.features gives {amount} for {name!r}.")
                if name in features:
                    vector[features.index(name)] = amount
        first = order[is_new]
        return Moves(source[first], action[first], target[first], vectors[amounts[first]], chances)


def _named(worlds: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    pairs = worlds.items() if isinstance(worlds, Mapping) else [(one, one) for one in worlds]
    named = {str(name): world for name, world in pairs}
    if len(named) < len(pairs):
        raise SmtomError("Two possible worlds have the same name. List each once.")
    if len(named) > MOST_WORLDS:
        raise SmtomError(
            f"A task has {len(named):,} possible worlds, and may have {MOST_WORLDS:,}."
        )
    return named
