"""What every observer is asked, and what it answers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy.special import log_softmax, softmax

from smtom.bdi.logs import Trips
from smtom.bdi.world import World
from smtom.errors import UnsupportedError

_LEAST = 1e-304  # A smaller probability is about to lose digits as a float.


@dataclass(frozen=True, eq=False)
class Attribution:
    """What an observer makes of one agent's trips.

    Attributes:
        goal: [trip, reveal, place] P(goal | earlier trips, this trip's prefix).
        closed: [trip, thing] P(believed closed | earlier trips), if the observer has beliefs.
        desire: [trip, place] the expected desire given earlier trips, if it has desires.
        extras: further arrays by name, each [trip] or [trip, reveal].
        traits: [trip, ...] the expected value of each given earlier trips, if it has traits.
        now: [trip, reveal, ...] `intention`, `closed`, `desire` and each trait at the prefix's last
            node, after looking and choosing, if asked for.
        hindsight: [trip, ...] `closed`, `desire` and each trait before the trip, given the agent's
            whole log, if asked for.
        log_goal: the logarithms of `goal`, if some of it is too small for a float. Scores use it.
    """

    goal: np.ndarray
    closed: np.ndarray | None = None
    desire: np.ndarray | None = None
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    traits: dict[str, np.ndarray] = field(default_factory=dict)
    now: dict[str, np.ndarray] = field(default_factory=dict)
    hindsight: dict[str, np.ndarray] = field(default_factory=dict)
    log_goal: np.ndarray | None = None

    @classmethod
    def of_logits(cls, logits: np.ndarray, **fields: Any) -> "Attribution":
        """One whose goals are given as unnormalised log-probabilities [trip, reveal, place]."""
        goal = softmax(logits, axis=-1)
        underflows = np.isfinite(logits[goal < _LEAST]).any()
        return cls(goal, log_goal=log_softmax(logits, axis=-1) if underflows else None, **fields)

    def __repr__(self) -> str:
        shown = (
            f"{name}={list(part)}" if isinstance(part, dict) else f"{name} {list(np.shape(part))}"
            for name, part in vars(self).items()
            if part is not None and len(part)
        )
        return f"Attribution({', '.join(shown)})"


class Observer(Protocol):
    """Anything that answers questions about trips. Write a class with these three members.

    `name` is what tables call it, and `world` is the world that it answers for. It is called as
    `observer(trips, seen)` and returns an `Attribution`. There `trips` are one agent's, and `seen`
    [trip, reveal] says how many nodes of each trip it may look at.

    One that can fill `now` or `hindsight` takes a keyword of that name, which is passed as True
    only when those fields are wanted. It may list in `lacks` those that it cannot fill after all.
    """

    @property
    def name(self) -> str: ...

    @property
    def world(self) -> World: ...

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution: ...


class Follower(Protocol):
    """An observer's filter for one agent. Each call has the log so far, the present trip last."""

    def begin(self, trips: Trips) -> None:
        """The present trip has its first node."""

    def look(self, trips: Trips) -> Attribution:
        """What to make of all the present trip's nodes so far, as one trip at one reveal."""

    def end(self, trips: Trips) -> None:
        """The present trip is over, whether or not it arrived."""


def gives(observer: Observer, fields: str) -> bool:
    """Whether an observer can be asked for "now", or for "hindsight"."""
    if fields in getattr(observer, "lacks", ()):
        return False
    return fields in inspect.signature(observer).parameters


def asking(observer: Observer, **wanted: bool) -> Callable[..., Attribution]:
    """An observer that also gives the groups of fields that are wanted."""
    asked = {fields: True for fields, yes in wanted.items() if yes}
    if missing := [fields for fields in asked if not gives(observer, fields)]:
        raise UnsupportedError(
            f"The observer {observer.name!r} cannot answer --{missing[0]}. Ask the posterior."
        )
    call: Callable[..., Attribution] = observer
    return partial(call, **asked) if asked else call
