"""What is true of an agent at some point of the program, by name. Assumptions read from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

# How many trailing axes belong to one value. The axes before them run over agents or hypotheses.
EVENT_DIMS = {
    "character": 0,  # An index into the world's characters.
    "desire": 1,  # [place]
    "home": 0,  # A node.
    "time": 0,  # Hours on the local clock since 1970 began, so `time % 24` is the hour of the day.
    "trip_rates": 1,  # [24] the agent's own factors in a schedule.
    "earlier": 1,  # `Earlier`
    "trail": 1,  # [step] the latest earlier routes that arrived, each followed by -1. A gap is -2.
    "truth": 1,  # [thing] 1 for really open, and for the true one of a task's possible worlds.
    "belief": 1,  # [thing] as acted on.
    "own_belief": 1,  # [thing] the belief without a trip's override.
    "noticed": 1,  # [thing] whether it has been seen in this spell; of a world, seen to be false.
    "active": 0,  # Whether every earlier trip had a goal.
    "start": 0,  # A node.
    "previous": 0,  # The node before the present one; -1 at the start.
    "goal": 0,  # A place, or one past the last for none.
    "route": 1,  # [step] nodes, padded with -1.
    "seen": 0,  # How many of them are observed.
}


class Earlier(NamedTuple):
    """An agent's earlier trips. The latest is last, and the front is padded with -1 and NaN.

    Attributes:
        start: [..., trip] the node at which each began.
        goal: [..., trip] the place at which it ended; -1 for a trip that did not arrive.
        time: [..., trip] as the fact `time`; NaN in a world that does not read it.
    """

    start: Tensor
    goal: Tensor
    time: Tensor

    @classmethod
    def of(cls, start: Any, goal: Any, time: Any, *, trip: Any, count: int) -> "Earlier":
        """[..., *which, count] the trips before each trip [*which] of logs' columns [..., trip]."""
        rows = torch.tensor(np.asarray(trip))[..., None] + torch.arange(-count, 0)

        def recalled(column: Tensor, padding: float) -> Tensor:
            return pad(column, (1, 0), value=padding)[..., (rows + 1).clamp(min=0)]

        start, goal, time = (torch.asarray(column, copy=True) for column in (start, goal, time))
        times = recalled(time.double(), torch.nan)
        return cls(recalled(start.long(), -1), recalled(goal.long(), -1), times)


class Facts(Mapping[str, Any]):
    """Tensors whose leading axes broadcast together. `facts | {name: value}` has one more."""

    def __init__(self, values: Mapping[str, Any], event_dims: Mapping[str, int]) -> None:
        self._values, self._event_dims = dict(values), event_dims

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __or__(self, more: Mapping[str, Any]) -> "Facts":
        added = more._values if isinstance(more, Facts) else more
        return Facts({**self._values, **added}, self._event_dims)

    def with_numbers(self, numbers: Mapping[str, Tensor]) -> "Facts":
        """These facts and more, which are each one number under a name that may be new."""
        return Facts({**self._values, **numbers}, {**self._event_dims, **dict.fromkeys(numbers, 0)})

    def only(self, names: Iterable[str]) -> "Facts":
        """Those of these facts that are known."""
        return Facts({n: self._values[n] for n in names if n in self._values}, self._event_dims)

    def shape_of(self, name: str) -> tuple[int, ...]:
        """One fact's leading axes."""
        value = self._values[name]
        shape = (value.goal if isinstance(value, Earlier) else value).shape
        return tuple(shape[: len(shape) - self._event_dims[name]])

    def for_each(self, name: str, agents: int) -> Tensor:
        """[agent, ...] one fact, even where all agents share it."""
        value = self._values[name]
        return value.expand(agents, *value.shape[len(self.shape_of(name)) :])

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of all, broadcast."""
        return np.broadcast_shapes(*map(self.shape_of, self._values))

    def map(self, change: Callable[[Tensor, int], Tensor]) -> "Facts":
        """Each tensor that has leading axes after change(tensor, how many it has)."""
        changed = dict(self._values)
        for name, value in self._values.items():
            if rank := len(self.shape_of(name)):
                if isinstance(value, Earlier):
                    changed[name] = Earlier(*(change(part, rank) for part in value))
                else:
                    changed[name] = change(value, rank)
        return Facts(changed, self._event_dims)

    def take(self, shape: tuple[int, ...], index: Tensor | np.ndarray) -> "Facts":
        """The facts at flat positions [...] of the leading axes, once broadcast to a shape."""
        at = tuple(map(torch.as_tensor, np.unravel_index(np.asarray(index), shape or (1,))))
        return self.map(lambda value, rank: value.expand(*shape, *value.shape[rank:])[at])

    def unsqueezed(self, axes: int) -> "Facts":
        """With more axes, of length one, after the leading ones."""
        return self.map(lambda value, rank: value[(slice(None),) * rank + (None,) * axes])
