"""The report of `infer` for a log of visits, or for answers that name only the likeliest places."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.logs import Log, Trips
from smtom.bdi.observer import Observer
from smtom.bdi.world import World
from smtom.report import curves, explorer
from smtom.report.answers import inference_answer, nearest_to_half
from smtom.report.page import Section, write_report
from smtom.report.terms import observer_terms
from smtom.report.timelines import agent_name

_TOP = 10  # Places for each trip, where the answer has them all.
_MOST_TRIPS = 20_000  # On the page.


def report_likeliest(
    observer: Observer, log: Log, found: xr.Dataset, folder: Path | str, *, overwrite: bool
) -> Path:
    """Draw an answer with a `reveal` axis. The observer is not asked again."""
    world, noun = observer.world, "trip" if observer.world.places.has_map else "visit"
    chances, places = _likeliest(world, found)
    where = explorer.by_key(log)
    keys, reveals = explorer.trip_keys(found), found.reveal.values.tolist()
    totals = np.cumsum([len(trips) for trips, _ in log])
    listed = {trips.agent for trips, _ in log[: max(1, int((totals <= _MOST_TRIPS).sum()))]}
    trips = [
        explorer.MappedTrip(
            *where[key],
            reveals,
            [{"goal": chances[row]}],
            {},
            f"{noun} {key[1]}",
            f"{_circumstances(world, *where[key])} {learned}".strip(),
            places[row],
        )
        for row, (key, learned) in enumerate(zip(keys, explorer.learned_notes(found), strict=True))
        if key[0] in listed
    ]
    listings = [
        explorer.Listing(agent_name(agent), own, timeline=False)
        for agent, own in explorer.by_agent(trips).items()
    ]
    reveal = nearest_to_half(reveals)
    side = explorer.Side(observer.name, curves.observer_colour(observer.name))
    first = {"trip": len(listings[0].trips) - 1, "reveal": reveal}
    shown = explorer.explorer(world, [side], listings, first=first)

    goals = explorer.true_goals(log, found)
    subtitle = f"{len(keys):,} {noun}s by {len(log):,} agents."
    if len(listed) < len(log):
        subtitle += f" The page has room for the first {len(listed):,}; the CSV file has them all."
    text = explorer.introduction(world) if world.places.has_map else explorer.VISITS
    slot = reveals.index(reveal)
    best = chances[:, slot, 0], places[:, slot, 0]
    return write_report(
        folder,
        f"The likeliest places, by {observer.name}",
        [
            Section(f"Each {noun}", text, explorer=shown),
            Section("Files", data={"attributions": _table(world, found, chances, places, goals)}),
        ],
        answer=inference_answer(observer, found.sel(reveal=reveal), *best, goals),
        subtitle=subtitle,
        terms=observer_terms(observer.name),
        overwrite=overwrite,
    )


def _likeliest(world: World, found: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """[trip, reveal, rank] chances, and the numbers of their places."""
    goal = found.goal.values
    if "rank" not in found.dims:
        places = np.argsort(-goal, kind="stable")[..., :_TOP]
        return np.take_along_axis(goal, places, -1), places
    numbers = pd.Index(world.places.ids).get_indexer(found.goal_place.values.ravel())
    return goal, numbers.reshape(goal.shape)


def _circumstances(world: World, trips: Trips, index: int) -> str:
    """Where a visit was made from, and when."""
    if world.places.has_map:
        return ""
    origin = world.places.at_node[trips.starts[index]]
    words = f"The agent was at {world.places.ids[origin]}." if origin >= 0 else "Its first visit."
    if "time" in trips.covariates and np.isfinite(hours := trips.covariates["time"][index]):
        arrival = datetime(1970, 1, 1) + timedelta(seconds=round(3600 * hours))
        words += f" It arrives on {arrival:%A %Y-%m-%d at %H:%M}."
    return words


def _table(
    world: World, found: xr.Dataset, chances: np.ndarray, places: np.ndarray, goals: np.ndarray
) -> pd.DataFrame:
    """A row for each trip, reveal and rank."""
    trip, slot, rank = np.indices(chances.shape).reshape(3, -1)
    ids = np.array([*world.places.ids, None], dtype=object)
    columns = {"agent": found.agent.values[trip], "trip": found.number.values[trip]}
    columns |= {"reveal": found.reveal.values[slot], "rank": rank + 1, "place": ids[places.ravel()]}
    columns |= {"goal": chances.ravel(), "true_goal": ids[goals[trip]]}
    if "learned" in found.coords:
        columns["learned"] = found["learned"].values[trip]
    return pd.DataFrame(columns)
