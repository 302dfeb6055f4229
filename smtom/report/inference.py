"""The report of `infer`."""

from bisect import bisect
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from smtom import files
from smtom.bdi.logs import Log
from smtom.bdi.observer import Observer
from smtom.bdi.world import World
from smtom.evaluation.attributions import truth
from smtom.report import curves, explorer
from smtom.report.answers import inference_answer, nearest_to_half
from smtom.report.likeliest import report_likeliest
from smtom.report.page import Section, write_report
from smtom.report.terms import observer_terms
from smtom.report.timelines import TRUE_MIND, agent_name, timeline

SLIDING_TRIPS = 1000  # Agents are asked about again at every reveal, until they have this many.
MOST_CELLS = 500_000  # Trips times places on the page, which is then about 10 MB.
_SAVED_AGENTS = 6  # Those whose timelines are also saved as figures.


def report_inference(
    observer: Observer,
    log: Log,
    attribution: xr.Dataset,
    folder: Path | str,
    *,
    overwrite: bool = False,
) -> Path:
    """Draw the result of `infer` into a folder, and return the path of its report.html.

    Any agent and trip can be looked up. The observer is asked again about the first agents, up to
    1,000 trips, so that their reveal can slide. attributions.csv has every trip. For a log of
    visits, or a result with only the likeliest places, the page and the file have those places.

    Args:
        observer: the observer that `infer` was given.
        log: the log that `infer` was given.
        attribution: what `infer` returned.
        folder: the folder for the page, its figures and its tables.
        overwrite: replace an earlier report.
    """
    files.refuse_existing(Path(folder), overwrite=overwrite)
    world = observer.world
    if "reveal" not in attribution.dims:
        attribution = _with_reveal_axis(attribution)
    if "rank" in attribution.dims or not world.places.has_map:
        return report_likeliest(observer, log, attribution, folder, overwrite=overwrite)
    asked = attribution.reveal.values.tolist()
    reveal = nearest_to_half(asked)
    totals = np.cumsum([len(trips) for trips, _ in log]).tolist()
    listed = log[: max(1, bisect(totals, MOST_CELLS / len(world.places)))]
    sliding = listed[: max(1, bisect(totals, SLIDING_TRIPS))]

    again = explorer.along_trips(observer, sliding, sorted({*explorer.SLIDER, *asked}))
    fixed = {trips.agent for trips, _ in listed[len(sliding) :]}
    rows = [row for row, agent in enumerate(attribution.agent.values) if agent in fixed]
    note = f"The reveal slides for the first {len(sliding):,} agents only."
    trips = [
        *explorer.mapped_trips(world, sliding, [again]),
        *(replace(t, note=note) for t in explorer.mapped_trips(world, log, [attribution], rows)),
    ]
    learned = dict(
        zip(explorer.trip_keys(attribution), explorer.learned_notes(attribution), strict=True)
    )
    trips = [
        replace(t, note=f"{t.note} {learned[t.trips.agent, t.trips.numbers[t.index]]}".strip())
        for t in trips
    ]
    listings = [explorer.Listing(agent_name(a), own) for a, own in explorer.by_agent(trips).items()]
    side = explorer.Side(observer.name, curves.observer_colour(observer.name))
    shown = explorer.explorer(world, [side], listings, first=explorer.opening(listings, reveal))

    saved = {**_tables(world, attribution), **_timelines(observer, sliding, again)}
    subtitle = f"{attribution.sizes['trip']:,} trips by {len(log):,} agents."
    if len(listed) < len(log):
        subtitle += f" The page has room for the first {len(listed):,}; the CSV file has them all."
    own = attribution.sel(reveal=reveal)
    best, goals = (own.goal.values.max(1), own.goal.values.argmax(1)), explorer.true_goals(log, own)
    return write_report(
        folder,
        f"Attributions by {observer.name}",
        [
            Section("Trips on the map", explorer.introduction(world), explorer=shown),
            Section("Files", data=saved),
        ],
        answer=inference_answer(observer, own, *best, goals),
        subtitle=subtitle,
        terms=observer_terms(observer.name),
        overwrite=overwrite,
    )


def _with_reveal_axis(attribution: xr.Dataset) -> xr.Dataset:
    reveals = [float(attribution.reveal)]
    attribution = attribution.reset_coords("reveal", drop=True)
    by_reveal = [
        n
        for n in attribution
        if n in ("goal", "goal_place", "intention") or str(n).endswith("_now")
    ]
    return attribution.assign(attribution[by_reveal].expand_dims(reveal=reveals, axis=1))


def _tables(world: World, attribution: xr.Dataset) -> dict[str, pd.DataFrame]:
    """Every number: a row for each trip, reveal and thing, and a table for each trait."""

    def table(dataset: xr.Dataset) -> pd.DataFrame:
        axes = sorted(map(str, dataset.dims), key=lambda axis: (axis != "trip", axis != "reveal"))
        rows = dataset.to_dataframe(axes).reset_index()
        marks = ["learned"] if "learned" in attribution.coords else []
        kept = rows[["agent", "number", *axes[1:], *dataset, *marks]]
        return kept.rename(columns={"number": "trip"})

    shares = attribution.drop_vars(["place", "thing"], errors="ignore")
    things = {"place": list(world.places.things)}
    columns = {}
    for name, values in shares.items():
        if values.dims[-1] in ("place", "thing"):  # Barriers have no goal or desire.
            own = values.rename({values.dims[-1]: "place"})
            columns[name] = own.pad(place=(0, len(things["place"]) - own.sizes["place"]))
    found = {"attributions": table(xr.Dataset(columns, things))}
    for trait in world.traits:
        if names := [n for n in (trait, f"{trait}_now", f"{trait}_hindsight") if n in attribution]:
            found[f"trait {trait}"] = table(attribution[names])
    return found


def _timelines(observer: Observer, log: Log, found: xr.Dataset) -> dict[str, Figure]:
    world, log = observer.world, log[:_SAVED_AGENTS]
    sources = {TRUE_MIND: truth(world, log), observer.name: found}
    colours = {observer.name: curves.observer_colour(observer.name)}
    return {
        f"{kind} of {agent_name(trips.agent)}": timeline(world, trips, field, sources, colours)
        for trips, _ in log
        for kind, field in (("Beliefs", "closed"), ("Desires", "desire"))
        if field in found
    }
