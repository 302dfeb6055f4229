"""Synthetic days beside real ones, by the usual measures of mobility."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from smtom.bdi.logs import Log, Trips, require_log
from smtom.bdi.world import World
from smtom.errors import SmtomError

_MORNING = 6  # The hour at which the night ends.


class DaysComparison(NamedTuple):
    """Measures of a synthetic log and a real one. The column `log` says "synthetic" or "real".

    Attributes:
        table: a row for each measure, and a column for each log.
        trips: a row for each trip, with its `agent`, its `hour`, the `km` between its ends, on a
            map its `route_km`, and whether it is `chained`: begins in the place of the last's end.
        agents: a row for each `agent`, with its `trips`, its distinct `places`, and its radius of
            gyration, `gyration_km`: the root mean square distance of its visits from their mean.
    """

    table: pd.DataFrame
    trips: pd.DataFrame
    agents: pd.DataFrame


def compare_days(
    world: World, synthetic: Log, real: Log | None = None, *, days: int | None = None
) -> DaysComparison:
    """Set a synthetic log's trip lengths, ranges, places and hours beside a real log's.

    Args:
        world: the world that both logs belong to.
        synthetic: what `simulate_days` gave.
        real: a real log in which every trip has a time.
        days: keep only so many days of each agent, from that of its first trip.
    """
    logs = {"synthetic": synthetic} | ({} if real is None else {"real": real})
    each_trip, each_agent = [], []
    for name, log in logs.items():
        require_log(log, world.places)
        for trips, _ in log:
            if (time := trips.covariates.get("time")) is None:
                raise SmtomError(f"{trips.where(0)}: days are compared by their times. Give them.")
            kept = trips.select(np.flatnonzero(time // 24 - time[0] // 24 < (days or np.inf)))
            of_trips, of_agent = _measures(world, kept)
            each_trip.append(pd.DataFrame({"log": name, "agent": trips.agent, **of_trips}))
            each_agent.append({"log": name, "agent": trips.agent, **of_agent})
    by_trip, by_agent = pd.concat(each_trip, ignore_index=True), pd.DataFrame(each_agent)
    trip, agent = by_trip.groupby("log", sort=False), by_agent.groupby("log", sort=False)
    rows = {"median trip length, km": trip["km"].median()}
    if world.places.has_map:
        rows["median route length, km"] = trip["route_km"].median()
    rows |= {
        "median radius of gyration, km": agent["gyration_km"].median(),
        "median distinct places": agent["places"].median(),
        "median trips": agent["trips"].median(),
        "trips from midnight to six, %": trip["hour"].agg(lambda h: 100 * (h < _MORNING).mean()),
        "trips from where the last ended, %": 100 * trip["chained"].mean(),
    }
    return DaysComparison(pd.DataFrame(rows).T.rename_axis(columns=None), by_trip, by_agent)


def _measures(world: World, trips: Trips) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    places, streets = world.places, world.streets
    ends = np.array([path[-1] for path in trips.paths])
    points = streets.points[ends] / 1000
    chained = places.at_node[trips.starts[1:]] == places.at_node[ends[:-1]]
    of_trips = {
        "hour": trips.covariates["time"] % 24,
        "km": np.linalg.norm(points - streets.points[trips.starts] / 1000, axis=1),
        "chained": np.append(np.nan, chained),
    }
    if places.has_map:
        edges = map(streets.edges, trips.paths)
        of_trips["route_km"] = np.array([streets.lengths[e[e >= 0]].sum() for e in edges]) / 1000
    known = points[np.isfinite(points[:, 0])]
    gyration = float(np.sqrt(known.var(axis=0).sum())) if len(known) else np.nan
    distinct = len(set(trips.goals.tolist()) - {-1, places.elsewhere})
    return of_trips, {"trips": len(trips), "places": distinct, "gyration_km": gyration}
