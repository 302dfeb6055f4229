"""Logs as a batch for a run for many worlds. The planner gives each prefix's evidence."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch

from smtom.amortized.networks.batches import Batch, History, Prefixes
from smtom.bdi.logs import Trips
from smtom.bdi.world import World

_MOST_REMEMBERED = 10_000_000  # Numbers of evidence, which are kept since many walk one route.
_REMEMBERED: WeakKeyDictionary[World, dict[tuple[bytes, bytes], np.ndarray]] = WeakKeyDictionary()


def mind_batch(
    starts: np.ndarray, goals: np.ndarray, opens: np.ndarray, evidence: np.ndarray
) -> Batch:
    """From starts, goals and opens [agent, trip], and evidence [question, cut, place]."""
    history = History.before(starts[..., None], goals, opens)
    nodes = torch.from_numpy(starts.reshape(-1, 1)).long()
    seen = torch.ones(evidence.shape[:2], dtype=torch.long)
    return Batch(Prefixes(nodes, nodes[:, :0], seen, evidence=torch.from_numpy(evidence)), history)


def ask_many(world: World, agents: Sequence[Trips], seen: Sequence[np.ndarray]) -> Batch:
    """The batch for some agents' trips at cuts [trip, cut]. Shorter logs are filled up."""
    shape = len(agents), max(map(len, agents))
    starts, goals, opens = np.zeros(shape, np.int64), np.full(shape, -1), np.ones(shape, bool)
    evidence = np.zeros((*shape, seen[0].shape[1], len(world.places)), np.float32)
    for row, (trips, cuts) in enumerate(zip(agents, seen, strict=True)):
        own = row, slice(len(trips))
        starts[own], goals[own], opens[own] = trips.starts, trips.goals, trips.opens
        evidence[own] = [_evidence(world, *trip) for trip in zip(trips.paths, cuts, strict=True)]
    return mind_batch(starts, goals, opens, evidence.reshape(-1, *evidence.shape[2:]))


def _evidence(world: World, path: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[cut, place] log P(the prefix | goal), less that of the likeliest goal."""
    known, key = _REMEMBERED.setdefault(world, {}), (path.tobytes(), seen.tobytes())
    if (found := known.get(key)) is None:
        logs = world.planner.prefix_log_likelihood(path, seen, world.moment).detach().numpy()
        logs = np.where(world.planner.allowed.numpy()[path[0]], logs, -np.inf)
        found = (logs - logs.max(-1, keepdims=True).clip(min=-1e300)).astype(np.float32)
        if len(known) * (found.size + len(path) + 64) > _MOST_REMEMBERED:
            known.clear()
        known[key] = found
    return found
