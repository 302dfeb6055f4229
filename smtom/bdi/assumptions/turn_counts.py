"""The turns that a population took at each junction, as `LearnedRoutes` keeps them.

A world file has them as words "state.option:trips", in the terms of `Decisions`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from smtom.bdi.assumptions.counting import finished_trips, is_shared, shared_counts
from smtom.bdi.gaps import was_walked
from smtom.bdi.logs import Trips
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets


class Decisions(NamedTuple):
    """Those along some paths, one at each node.

    Attributes:
        trip: [step] the number of its path.
        state: [step] how the node was reached, as in `Streets.state_ends`.
        number: [step] how many steps came before it in its trip.
        option: [step] the place in `streets.exits` of the edge taken; one past the last for a stop.
    """

    trip: np.ndarray
    state: np.ndarray
    number: np.ndarray
    option: np.ndarray

    @classmethod
    def along(cls, streets: Streets, paths: Sequence[np.ndarray]) -> "Decisions":
        """Those of paths that follow edges, and stop at their last nodes."""
        nodes = np.concatenate(paths)
        number = np.concatenate([np.arange(len(path)) for path in paths])
        edges = streets.edges(nodes)
        state = np.where(number > 0, np.append(0, edges), len(streets.lengths) + nodes)
        exits = np.append(edges - streets.graph.indptr[nodes[:-1]], 0)
        option = np.where(np.roll(number, -1) > 0, exits, streets.exits.shape[1])
        return cls(np.cumsum(number == 0) - 1, state, number, option)


def count_turns(log: Sequence[Trips], places: Places) -> tuple[dict[str, str], str]:
    """The seen turns of a log's finished trips: by goal, and pooled where too few share a goal."""
    finished = [(trips, n) for trips in log for n, goal in enumerate(trips.goals) if goal >= 0]
    if not finished:
        return {}, ""
    paths = [trips.paths[trip] for trips, trip in finished]
    seen = np.concatenate([was_walked(len(t.paths[n]), t.gaps_of(n)) for t, n in finished])
    trip, state, _, option = (column[seen] for column in Decisions.along(places.streets, paths))
    agent, _, goal = (column[trip] for column in finished_trips(log))
    keys = np.column_stack([goal, state, option])
    turns, counts = shared_counts(keys, agent)
    by_goal = {}
    for place in np.unique(turns[:, 0]):
        own = turns[:, 0] == place
        by_goal[places.ids[place]] = _words(turns[own, 1:], counts[own])
    rare = ~is_shared(keys, agent)
    return by_goal, _words(*shared_counts(keys[rare, 1:], agent[rare]))


def renumbered(words: str, old: Streets, new: Streets) -> str:
    """Counts for the same map without some edges. The turns that used those are dropped."""
    edges = new.edges(np.column_stack([old.sources, old.targets]))[:, 0]
    states = np.append(edges, len(new.lengths) + np.arange(len(new)))
    options = np.where(edges >= 0, edges - new.graph.indptr[old.sources], -1)
    state, option, trips = _numbers(words).T
    stops = option == old.exits.shape[1]
    edge = old.exits[old.state_ends[1, state], np.where(stops, 0, option)]
    turns = np.column_stack([states[state], np.where(stops, new.exits.shape[1], options[edge])])
    kept = (turns >= 0).all(1)
    return _words(turns[kept], trips[kept])


class TurnCounts:
    """What `count_turns` gave, as tables.

    Attributes:
        used: [node, exit] the trips along each edge.
        turned: [state, exit] those of them that came the same way.
    """

    def __init__(self, by_goal: Mapping[str, str], pooled: str, places: Places) -> None:
        streets, self._places = places.streets, len(places)
        numbers = [_numbers(words) for words in (*by_goal.values(), pooled)]
        goal = np.repeat([*map(places.index, by_goal), -1], [len(own) for own in numbers])
        state, option, trips = np.concatenate(numbers).T
        states, options = streets.state_ends.shape[1], streets.exits.shape[1] + 1
        turned, used = np.zeros((states, options)), np.zeros((len(streets), options))
        np.add.at(turned, (state, option), trips)
        np.add.at(used, streets.state_ends[1], turned)
        self.used, self.turned = used[:, :-1], turned[:, :-1]

        # A key stands for a state and a goal. The last is larger than any, and has no trips.
        known = goal >= 0
        keys, row = np.unique((state * len(places) + goal)[known], return_inverse=True)
        self._keys = np.append(keys, states * len(places))
        self._towards = np.zeros((len(self._keys), options))
        self._towards[row, option[known]] = trips[known]

    def towards(self, state: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """[step, goal, option] the trips in states [step] that had goals [step or 1, goal]."""
        wanted = state[:, None] * self._places + goals
        row = self._keys.searchsorted(wanted)
        return self._towards[np.where(self._keys[row] == wanted, row, -1)]


def _words(turns: np.ndarray, trips: np.ndarray) -> str:
    """The counts [turn] of states and options [turn, 2], as text."""
    return " ".join(map("{}.{}:{:.0f}".format, *turns.T.tolist(), trips.tolist()))


def _numbers(words: str) -> np.ndarray:
    """[turn, 3] the inverse of `_words`."""
    return np.array(words.replace(".", " ").replace(":", " ").split(), int).reshape(-1, 3)
