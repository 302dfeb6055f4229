"""How much a planner's steps say of the goal, chosen by how well prefixes then predict goals.

No planner is true of real routes. People repeat whole routes, so their steps are not independent,
and the planner that fits routes best reads too much into each step.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.world import World
from smtom.btom.engines import Choices
from smtom.btom.fit.counted import Scored
from smtom.btom.fit.exact import Batch
from smtom.btom.fit.paths import in_batches, routes_of, seen_whole

_MOST_CELLS = 2_000_000  # Steps times places, in all.
_BATCH_CELLS = 200_000
_LEAST_LOG = -1e3  # Of a step, so that running sums can be subtracted.


def prefix_batches(world: World, log: Sequence[Scored]) -> list[Batch]:
    """log P(goal | prefix, earlier trips) of each trip, as a mean over its prefixes."""
    sizes = [len(agent.trips.paths[trip]) for agent in log for trip in agent.rows]
    cells = max(sum(sizes), 1) * len(world.places)
    stride = int(np.ceil(cells / _MOST_CELLS))
    found = []
    for batch in in_batches(log, max(len(sizes) * stride * _BATCH_CELLS // cells, 1)):
        if not (owners := [agent.trips for agent in batch for _ in agent.rows]):
            continue
        paths, goals, facts = routes_of(world, batch)
        if not len(used := seen_whole(batch)[::stride]):
            continue
        paths, owners = [paths[row] for row in used], [owners[row] for row in used]
        score = world.planner.step_scorer(paths, facts.take(goals.shape, used))
        prior = Choices(world, *zip(*batch, strict=True)).log_goal_probs(world)[used]
        lengths = torch.tensor([len(path) for path in paths])
        rows = partial(_mean_log_posterior, score, prior, torch.tensor(goals[used]), lengths)
        found.append(Batch(rows, owners))
    return found


def _mean_log_posterior(
    score: Callable[..., Tensor], prior: Tensor, goals: Tensor, lengths: Tensor, world: World
) -> Tensor:
    """[trip] for log priors [trip, place], and the goals and numbers of nodes [trip]."""
    trip, first = torch.repeat_interleave(lengths), lengths.cumsum(0) - lengths
    steps = score(world.planner).clamp(min=_LEAST_LOG)
    before = steps.cumsum(0) - steps
    joint = (prior.clamp(min=_LEAST_LOG) - before[first])[trip] + before
    right = joint.log_softmax(1).gather(1, goals[trip, None])[:, 0]
    return right.new_zeros(len(goals)).index_add(0, trip, right) / lengths
