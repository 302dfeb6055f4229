"""What a user writes to say what an agent can do."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

from smtom.bdi.assumptions.base import Assumption

Cell = tuple[float, float]  # A row and a column, from the top left.


class Task(Assumption):
    """States, and the actions that lead from one to another.

    A subclass writes `start` and `actions`, and whichever other methods it needs. It declares its
    settings as annotated fields, and sets `kind` if it is to be saved. A state is any hashable
    value, and holds what both the agent and the observer know. What either may not know belongs
    in `possible_worlds`. The argument `world` is one of those, or None if there are none.
    """

    kinds: ClassVar[dict[str, Any]] = {}

    @abstractmethod
    def start(self) -> Any:
        """The first state, or a dictionary of several with their chances."""

    @abstractmethod
    def actions(self, state: Any, world: Any) -> Mapping[str, Any]:
        """The state that each action leads to, or a dictionary of several with their chances.

        A trip ends in a state that has no actions.

        Args:
            world: one of the `possible_worlds`, or None if there are none.
        """

    def goal(self, state: Any) -> str | None:
        """The name of the goal that is reached in a state, if any."""
        return None

    def goal_names(self) -> Sequence[str]:
        """The goals in order, even those out of reach. By default, all that are met, sorted."""
        return ()

    def features(self, state: Any, action: str, outcome: Any, world: Any) -> Mapping[str, float]:
        """How much an action has of each thing that may be rewarded or cost something.

        Args:
            action: the name of one of the state's `actions`.
            outcome: the state that the action led to.
            world: one of the `possible_worlds`, or None if there are none.
        """
        return {"step": 1.0}

    def possible_worlds(self) -> Sequence[Any] | Mapping[str, Any]:
        """The ways that things could be: a list of values, or a dictionary that names them."""
        return ()

    def seen(self, state: Any, world: Any) -> Hashable:
        """What the agent sees of the world in a state.

        It also learns from which actions it has, and from their outcomes and features.

        Args:
            world: the possible world that is true.
        """
        return None

    def position(self, state: Any) -> Cell | None:
        """The (row, column) where a state is drawn. A number, or a pair of them, is its own."""
        if isinstance(state, Real):
            return 0, float(state)
        is_pair = type(state) is tuple and len(state) == 2
        return state if is_pair and all(isinstance(part, Real) for part in state) else None

    def name(self, state: Any) -> str:
        """What logs call a state."""
        return state if isinstance(state, str) else _text(state)

    def relaxed(self) -> "Task":
        """An easier task with the same positions, from which a limited search guesses the rest."""
        return self

    def picture(self, state: Any, world: Any) -> Mapping[Cell, tuple[str, str]]:
        """What to draw in a state: for some cells, a kind and a label.

        The kinds are "wall", "terrain", "goal", "thing", "key", "door", "box", "open box" and
        "unknown". A key has the label of its door. `world` is None
        where the truth is not to be shown. Goals and walls are drawn anyway, if it names none.

        Args:
            world: the possible world to draw, or None.
        """
        return {}


def _text(value: Any) -> str:
    """`repr`, with sets in an order that is the same in every process."""
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_text, value)))}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    if hasattr(value, "__dataclass_fields__"):
        return _text(tuple(getattr(value, name) for name in value.__dataclass_fields__))
    return repr(value)
