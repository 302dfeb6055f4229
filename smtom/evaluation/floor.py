"""What is lost by passing only an expected desire and P(open) to the choice rule."""

import numpy as np
import torch
import xarray as xr

from smtom.bdi.logs import Log
from smtom.bdi.situation import situation_of
from smtom.bdi.watching import before_any_step, watched
from smtom.bdi.world import World
from smtom.btom.engines import bayes_rule, prefix_evidence
from smtom.errors import UnsupportedError
from smtom.stats.metrics import kl

MARGINALS = "marginals"


def through_marginals(world: World, log: Log, posterior: xr.Dataset) -> xr.Dataset:
    """The `goal` [trip, reveal, place] of a bottleneck whose parts are all exact.

    It is the choice rule at the posterior's expected desire and P(open), times the planner's
    evidence from the prefix. `posterior` is the result of `attribute` for this log.
    """
    if not world.goal_is_one_choice:
        raise UnsupportedError(
            "The floor of a bottleneck is defined only where desire and belief alone lead to a "
            "goal: not with sight, a policy, or a choice rule or planner that reads traits."
        )
    bounds = np.cumsum([len(trips) for trips, _ in log])[:-1]
    desires, beliefs = (
        np.split(a.values, bounds) for a in (posterior.desire, 1 - posterior.closed.fillna(0))
    )
    goals = []
    for (trips, _), desire, belief in zip(log, desires, beliefs, strict=True):
        mind = {"desire": torch.tensor(desire), "belief": torch.tensor(belief)}
        choice = world.choose(situation_of(world, trips, np.arange(len(trips))) | mind).numpy()
        seen = trips.seen(reveals := posterior.reveal.values)
        evidence = prefix_evidence(world, trips, seen)
        if (at_start := before_any_step(trips, reveals)).any():
            evidence[at_start] = prefix_evidence(watched(world), trips, seen)[at_start]
        goals.append(bayes_rule(choice, evidence))
    return posterior.goal.copy(data=np.vstack(goals)).to_dataset()


def bottleneck_floor(world: World, log: Log, posterior: xr.Dataset) -> xr.DataArray:
    """[trip, reveal] the KL from the posterior, in nats, of the choice rule at its marginals.

    A BDIBottleneck with the choice rule as its head would be this far from the posterior if π̂, b̂
    and its prefix evidence were exact, because marginals drop the posterior's correlations. It is
    not a strict bound: a network may bend one part to make up for another.

    Args:
        posterior: the posterior's answers for the log, as in `Comparison.attributions`.
    """
    gap = kl(posterior.goal.values, through_marginals(world, log, posterior).goal.values)
    return posterior.goal.isel(place=0, drop=True).copy(data=gap).rename("kl_to_posterior")
