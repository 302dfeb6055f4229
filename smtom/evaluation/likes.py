"""What each agent of a log likes, once all of its trips are known."""

import numpy as np
import pandas as pd
from scipy.stats import beta

from smtom.bdi.assumptions.desires import EqualDesires
from smtom.bdi.assumptions.habits import DriftingDesires
from smtom.bdi.logs import Log, Trips, require_log
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.evaluation.draws import chain_draws

_BOUNDS = np.array([0.025, 0.975])


def likes(posterior: Posterior, log: Log) -> pd.DataFrame:
    """A row for each `agent` and `place`, the best liked first, with the `trips` made to it.

    `desire` has a 95% interval from `low` to `high`, which is from the posterior's draws. A
    drifting desire is not latent, but the mean of a Dirichlet whose concentrations are weighted
    counts. Its interval is that Dirichlet's, and shows how few recent trips it rests on.
    Where desires are equal and habits decide, as under a logit, such counts stand in for them, and
    only the places that the agent went to are listed.

    Args:
        posterior: the `Posterior` of a fitted world.
        log: the agents to describe. All of their trips count, held-out ones too.
    """
    places, tables = posterior.world.places, []
    require_log(log, places)
    for trips, _ in log:
        desire, low, high = _desire(posterior, trips)
        made = np.bincount(trips.goals[trips.goals >= 0], minlength=len(places))
        columns = {"place": places.ids, "trips": made, "desire": desire, "low": low, "high": high}
        table = pd.DataFrame({"agent": trips.agent, **columns})
        table = table[made > 0] if _is_habit(posterior.world) else table
        tables.append(table.sort_values("desire", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


def _is_habit(world: World) -> bool:
    return isinstance(world.desires, EqualDesires) and "earlier" in world.reads


def _desire(posterior: Posterior, trips: Trips) -> np.ndarray:
    """[3, place] the mean, and the interval's bounds."""
    world = posterior.world
    desires = DriftingDesires().bind(world.places) if _is_habit(world) else world.desires
    if isinstance(desires, DriftingDesires):
        own = desires.read(situation_of(world, trips.with_next(), len(trips)))
        alpha = desires.concentration(**own).numpy()
        distinct, which = np.unique(alpha, return_inverse=True)  # Most of many places are alike.
        bounds = beta.ppf(_BOUNDS[:, None], distinct, alpha.sum() - distinct)[:, which]
        return np.vstack([alpha / alpha.sum(), bounds])
    draws = chain_draws(posterior, trips).desire.numpy()
    draws = draws[:, -1] if world.desire_varies else draws
    return np.vstack([draws.mean(axis=0), np.quantile(draws, _BOUNDS, axis=0)])
