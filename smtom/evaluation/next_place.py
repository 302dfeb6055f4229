"""Where each agent of a log will go next."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import cast

import numpy as np
import pandas as pd

from smtom.bdi.logs import Agent, Log, Trips, find_agent, require_log
from smtom.bdi.world import World
from smtom.btom.engines import has_closed_form, last_goals
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.misfit import warn_of_misfit
from smtom.io.logs.file import read_log
from smtom.io.tables import Source
from smtom.io.times import Clock
from smtom.randomness import threads

_WAITS = 24  # Times of arrival that are averaged over, where none is given.


def where_next(
    world: World,
    log: Log | Source,
    *,
    agent: str | int | None = None,
    time: str | datetime | None = None,
    top: int = 10,
    covariates: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """The likeliest goals of each agent's next trip, which starts where its last one ended.

    The columns are `agent`, `rank` (from 1), `place` and `probability`.

    Args:
        world: a fitted world.
        log: a log, or a file or data frame that `read_log` takes.
        agent: the id of the only agent to ask about. If it is left out, all are asked about.
        time: the date and time of the next trip. Without it, a world that reads the time averages
            over the agent's own waits between trips, counted from its last one.
        top: how many places to list for each agent.
        covariates: the value of each covariate on the next trip, by name, if the world declares
            any.
    """
    if top < 1:
        raise SmtomError("--top must be at least 1.")
    log = cast(Log, log if _is_log(log) else read_log(cast(Source, log), world))
    require_log(log, world.places)
    warn_of_misfit(world, log)
    given = dict(covariates or {})
    if lacking := world.covariates.keys() - given.keys():
        raise SmtomError(f"This world reads {min(lacking)!r}. Give the next trip's as a covariate.")
    world = Posterior(world).watching.world
    tables, ids, usual = [], np.array(world.places.ids, dtype=object), _waits(log)
    for trips, _ in log if agent is None else [find_agent(log, agent)]:
        times = _times(trips, time, usual) if "time" in world.fields else [np.nan]
        chances = _goals(world, [_with_next(trips, given | {"time": one}) for one in times])
        best = np.argsort(-chances, kind="stable")[:top]
        columns = {
            "rank": np.arange(len(best)) + 1,
            "place": ids[best],
            "probability": chances[best],
        }
        tables.append(pd.DataFrame({"agent": trips.agent, **columns}))
    return pd.concat(tables, ignore_index=True)


def _is_log(given: object) -> bool:
    return isinstance(given, Sequence) and len(given) > 0 and isinstance(given[0], Agent)


def _waits(log: Log) -> np.ndarray:
    """The hours between one trip of an agent and its next, wherever the log has times."""
    return np.concatenate([np.diff(t.covariates.get("time", [])) for t, _ in log]).clip(min=0)


def _times(trips: Trips, time: str | datetime | None, usual: np.ndarray) -> np.ndarray:
    """The equally likely times of an agent's next trip, on its local clock."""
    before = trips.covariates["time"]
    if time is None:
        waits = np.diff(before).clip(min=0) if len(before) > 5 else usual
        if not len(waits):
            raise SmtomError("No agent has two trips, so give the next one's time with --time.")
        shares = (np.arange(_WAITS) + 0.5) / _WAITS
        return before[-1] + np.quantile(waits, shares, method="inverted_cdf")
    given = Clock()(time)
    hours = given.seconds / 3600
    if "utc_offset" in trips.covariates and np.isfinite(given.offset):
        hours += trips.covariates["utc_offset"][-1] - given.offset / 3600
    if not given.has_hour or hours < before[-1] - 1e-6:
        raise SmtomError(
            f"{trips.where(len(trips) - 1)}: the next trip's time must be a date and an hour after "
            f"this one's, and {time} is not. Give a later one, or choose an --agent."
        )
    return np.array([hours])


def _with_next(trips: Trips, values: Mapping[str, float]) -> Trips:
    """`Trips.with_next`, with some covariates of the next trip."""
    more = trips.with_next()
    for name in values.keys() & more.covariates.keys():
        more.covariates[name][-1] = values[name]
    return more


def _goals(world: World, variants: list[Trips]) -> np.ndarray:
    """[place] the mean chances of the last trips of some logs that differ in nothing else."""
    if has_closed_form(world):
        with threads(1):
            return last_goals(world, variants).mean(axis=0)
    at_start = np.ones((len(variants[0]), 1), int)
    return np.mean([Posterior(world)(trips, at_start).goal[-1, 0] for trips in variants], axis=0)
