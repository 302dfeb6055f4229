"""What a network is shown, and what it is trained towards. A question is one trip asked about."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.maps.streets import Streets
from smtom.bdi.world import World


class PrefixFeatures(NamedTuple):
    """[question, cut, ...] what the `online` recipe measures of a prefix, each scaled to about one.

    A detour is how much the steps so far add to the shortest way to a place. The features that need
    sight have no entries in a world without it.
    """

    nearness: Tensor  # [place] zero for the place with the least detour, and below it for others
    detour: Tensor  # [place]
    detour_since_surprise: Tensor  # [place] since something was last found closed
    distance_left: Tensor  # [place]
    steps: Tensor  # [1]
    noticed: Tensor  # [thing] in sight on this trip
    found_closed: Tensor  # [thing]
    given_up: Tensor  # [place] found closed, after the path had led straight to it
    situation: Tensor  # [feature] the time, the covariates, the truth and the latest goals


class Prefixes(NamedTuple):
    """The trips asked about. An answer at a cut may use only the nodes seen by that cut."""

    nodes: Tensor  # [question, step] padded with -1 beyond the longest cut
    edges: Tensor  # [question, step - 1] likewise
    seen: Tensor  # [question, cut] how many nodes
    # The `online` recipe adds these.
    measured: PrefixFeatures | None = None
    noticed: Tensor | None = None  # [question, cut, thing] in sight on this trip, under sight
    facts: dict[str, Any] | None = None  # [question, ...] the situation as assumptions read it
    # The `many-worlds` recipe has this in place of `measured`.
    evidence: Tensor | None = None  # [question, cut, place] the planner's log P(prefix | goal)

    @property
    def features(self) -> Tensor | None:
        """[question, cut, feature] all of `measured`, joined."""
        return None if self.measured is None else torch.cat(self.measured, -1)

    @classmethod
    def cut(cls, streets: Streets, routes: np.ndarray, seen: np.ndarray) -> "Prefixes":
        """From padded routes [question, step], of which seen [question, cut] nodes are shown."""
        routes = routes[:, : seen.max()]
        nodes = np.where(np.arange(routes.shape[1]) < seen.max(axis=1)[:, None], routes, -1)
        shown, edges, cuts = (
            torch.from_numpy(a).long() for a in (nodes, streets.edges(nodes), seen)
        )
        return cls(shown, edges, cuts)


class History(NamedTuple):
    """The `online` recipe's evidence. Questions run over agents, then trips.

    Entry t describes the trip before question t, so an answer may use entries 0 to t.
    """

    start: Tensor  # [agent, trip] a node; -1 before the first trip
    goal: Tensor  # [agent, trip] a place; -1 likewise, and for a trip that did not arrive
    route: Tensor  # [agent, trip, step] nodes, padded with -1
    opens: Tensor  # [agent, trip] whether question t itself opens a spell
    situation: Tensor | None = None  # [agent, trip, feature] question t's own time, truth and so on
    walked: Tensor | None = None  # [agent, trip, feature] of the route, where that is evidence
    noticed: Tensor | None = None  # [agent, trip, thing] in sight earlier in question t's spell
    detours: Tensor | None = None  # [agent, trip, 4] the part of `walked` that names no place
    given_up: Tensor | None = None  # [agent, trip, place] headed for, and newly found closed
    facts: dict[str, Any] | None = None  # [question, ...] as in `Prefixes`

    @classmethod
    def before(cls, routes: np.ndarray, goals: np.ndarray, opens: np.ndarray) -> "History":
        """From whole logs: routes [agent, trip, step], and goals and opens [..., trip]."""
        route, goal = (torch.from_numpy(np.roll(a, 1, axis=1)) for a in (routes, goals))
        route[:, 0], goal[:, 0] = -1, -1
        return cls(route[..., 0].long(), goal.long(), route, torch.tensor(opens).expand(goal.shape))


class Contexts(NamedTuple):
    """The `paper` recipe's evidence: other trips of the same agent, as rows of `routes` or -1."""

    routes: Tensor  # [row, step] nodes, padded with -1
    random: Tensor  # [question, 10]
    recent: Tensor  # [question, 5]


class Batch(NamedTuple):
    """All that a network sees."""

    prefixes: Prefixes
    history: History | Contexts


class Targets(NamedTuple):
    """The labels, which only the loss sees."""

    goal: Tensor  # [question]
    desire: Tensor  # [question, place]
    belief: Tensor  # [question, thing] before looking
    asked: Tensor  # [question] whether all earlier trips were made, so that there is a history
    observed: Tensor  # [question] the chance that this trip is seen; zero if it was not made
    choice: Tensor | None = None  # [question, place] P(goal | the true mind)
    goal_probs: Tensor | None = None  # [question, cut, place] given the true mind and the prefix
    intention: Tensor | None = None  # [question, cut, place] its chances, under sight
    unchanged: Tensor | None = None  # [question, cut, place] those of a first choice still held
    sites: dict[str, Tensor] | None = None  # [agent, ...] the character and the traits
    world: World | None = None  # That they were simulated in, if a recipe has many.


def padded(paths: Sequence[np.ndarray]) -> np.ndarray:
    """[trip, step] paths, filled up with -1."""
    routes = np.full((len(paths), max(map(len, paths), default=1)), -1, np.int32)
    for route, path in zip(routes, paths, strict=True):
        route[: len(path)] = path
    return routes


_Parts = TypeVar("_Parts", bound=tuple[Any, ...])


def moved(parts: _Parts, device: torch.device) -> _Parts:
    """A batch or its targets on a device."""
    return type(parts)(*(_moved(part, device) for part in parts))


def _moved(part: Any, device: torch.device) -> Any:
    if part is None or isinstance(part, dict | World):  # Facts stay where the assumptions run.
        return part
    return part.to(device) if torch.is_tensor(part) else moved(part, device)
