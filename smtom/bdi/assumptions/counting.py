"""Counts of a population's trips that show nothing of one person's.

A fitted world is shared and published, so it holds no count that rests on fewer than three agents.
"""

from collections.abc import Sequence

import numpy as np

from smtom.bdi.logs import FEWEST_AGENTS, Trips


def shared_counts(keys: np.ndarray, agent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count events, and leave out every count that rests on fewer than three agents.

    An agent's n events of one kind count √n, so that one person's routine does not stand out.

    Args:
        keys: [event, column] integers that say what kind each event is, such as its start and goal.
        agent: [event] an integer for the agent whose event it is.

    Returns:
        The distinct keys [kind, column] that are kept, and their counts [kind].
    """
    kinds, _, agents, counts = _tally(keys, agent)
    return kinds[agents >= FEWEST_AGENTS], counts[agents >= FEWEST_AGENTS]


def is_shared(keys: np.ndarray, agent: np.ndarray) -> np.ndarray:
    """[event] whether `shared_counts` counts each."""
    _, kind, agents, _ = _tally(keys, agent)
    return agents[kind] >= FEWEST_AGENTS


def finished_trips(log: Sequence[Trips]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[trip] the agent's number, the start and the goal of each trip that arrived."""
    agent = np.repeat(np.arange(len(log)), [len(trips) for trips in log])
    start = np.concatenate([agent[:0], *(trips.starts for trips in log)])
    goal = np.concatenate([agent[:0], *(trips.goals for trips in log)])
    return agent[goal >= 0], start[goal >= 0], goal[goal >= 0]


def _tally(keys: np.ndarray, agent: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct keys; [event] which each has; and [kind] the number of agents, and the count."""
    keys = np.asarray(keys, np.int64)
    sizes = keys.max(0, initial=0) - (least := keys.min(0, initial=0)) + 1
    flat = np.ravel_multi_index(tuple((keys - least).T), sizes)  # One column sorts far faster.
    _, first, kind = np.unique(flat, return_index=True, return_inverse=True)
    owners, owner = np.unique(agent, return_inverse=True)
    pairs, events = np.unique(kind * len(owners) + owner, return_counts=True)
    of_pair = pairs // max(len(owners), 1)
    return keys[first], kind, np.bincount(of_pair), np.bincount(of_pair, np.sqrt(events))
