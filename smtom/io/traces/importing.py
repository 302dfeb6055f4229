"""From GPS traces to a world and a log."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from smtom import files
from smtom.bdi.gaps import marked
from smtom.bdi.held_out import Hold
from smtom.bdi.logs import Log
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.people import people_world
from smtom.bdi.world import World
from smtom.errors import SmtomError, warn
from smtom.io.fields import Columns, field_names, listed
from smtom.io.logs.file import read_log
from smtom.io.maps.graphml import MapSource, write_graphml
from smtom.io.places.areas import CATEGORY, RADIUS, found_places, require_radius, widened
from smtom.io.places.file import locate
from smtom.io.places.rows import read_places, source_name
from smtom.io.tables import Source
from smtom.io.traces.formats import FIELDS, POSITION, Reading
from smtom.io.traces.matcher import NOISE
from smtom.io.traces.matching import against_one_way, load_matcher, paths
from smtom.io.traces.reading import Tally, read_traces
from smtom.io.traces.sources import Sources
from smtom.io.traces.stays import STAY_METRES, STAY_MINUTES
from smtom.io.traces.trips import (
    KEPT,
    ROUND,
    SHORT,
    WRONG_WAY,
    Trip,
    agent_table,
    by_agent,
    gathered,
    kept_trips,
    mark_copies,
    outcome_table,
    trip_counts,
    trips_of,
)
from smtom.io.worlds.text import world_text
from smtom.workers import SERIAL, Workers

_FILES = ("world.graphml", "world.toml", "log.jsonl")
_OF_PLACES = ("id", "category", "node", "area_nodes", "x", "y")


@dataclass(frozen=True, eq=False, repr=False)
class Imported:
    """What `import_traces` wrote, and what it left out.

    Attributes:
        world: the world that it wrote.
        log: the log that it wrote.
        fixes: how many GPS positions were "read", and how many were left out for each reason.
        trips: how many trips were "found", "matched" and "kept", and how many were left out for
            each reason.
        shared: pairs of an `agent` and an `other` who have the same `trips`, fix for fix.
        examples: the few trips whose fixes are at hand for the report to draw.
        agents: the counts of `fixes` and `trips` for each agent, in columns such as "trips kept".
        found: a row for each trip that was found: its `agent`, `time` and `outcome`, the `share` of
            its fixes along its path, and their mean `gap` from it in metres.
        files: the files that were passed over, each with the reason.
    """

    world: World
    log: Log
    fixes: Mapping[str, int]
    trips: Mapping[str, int]
    shared: pd.DataFrame
    examples: Sequence[Trip]
    agents: pd.DataFrame
    found: pd.DataFrame
    files: Mapping[str, str]


def import_traces(
    traces: Sources,
    out: Path | str,
    *,
    graph: MapSource | None = None,
    osm: Path | str | None = None,
    places: Source | None = None,
    find_places: int | None = None,
    radius: float = RADIUS,
    hold_last: float = 0.0,
    hold_from: date | str | None = None,
    timezone: str | None = None,
    utc: bool = False,
    date_order: str | None = None,
    noise: float = NOISE,
    stay_metres: float = STAY_METRES,
    stay_minutes: float = STAY_MINUTES,
    drop_shared: bool = True,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> Imported:
    """Cut traces into trips, match them, and write `world.toml` and `log.jsonl` in a folder.

    The world is the `people` preset, with `elsewhere`.

    Args:
        traces: files of GPX, CSV, Parquet, GeoJSON or PLT, folders of them, a data frame or a list
            of dictionaries.
        out: the folder for the world and the log.
        graph: the map, as GraphML or a NetworkX graph.
        osm: the map, as an OpenStreetMap XML extract.
        places: the places that trips may go to, as CSV, GeoJSON, a data frame or a list of
            dictionaries. A polygon is an area.
        find_places: without `places`, how many to find where most trips end.
        radius: the metres around a point, or a found place, that belong to it.
        hold_last: find places without this last share of each agent's trips. The log has them.
        hold_from: find places without the trips from this date on, such as "2024-05-08".
        timezone: the local time zone, such as "Europe/Paris". The log's times are moved to it.
        utc: take times without an offset to be in UTC, and not in `timezone`.
        date_order: "day-first" or "month-first", for a file whose dates are all like 03/04/2024.
        noise: the usual distance in metres between a GPS position and the street that it was
            recorded on.
        stay_metres: a trip ends where the agent stays within this radius for `stay_minutes`.
        stay_minutes: the shortest stay. A trip also ends where the recording stops for as long.
        drop_shared: keep a trip that several agents have for the first of them alone.
        columns: your own headings for fields of the traces or the places, as in {"id": "title"}.
        overwrite: write into a folder that holds something already.
        workers: the processes or the cluster that match the agents' traces.
        progress: draw a progress bar.
    """
    out = Path(out)
    if (places is None) == (find_places is None):
        raise SmtomError("Give the places with --places FILE, or find them with --find-places N.")
    if not (stay_metres > 0 and stay_minutes > 0):
        raise SmtomError("--stay-metres and --stay-minutes must be above zero.")
    hold = Hold(hold_last, hold_from)
    require_radius(radius)
    of_traces, of_places = _columns_of_each(columns or {})
    how = Reading(noise, timezone, utc, date_order, of_traces)
    with claim_folder(out, overwrite=overwrite):
        matcher, tally = load_matcher(graph, osm, noise), Tally()
        streets, others = matcher.streets, paths(graph, osm, places)
        if (out / "world.toml").exists():  # An earlier import's files are no traces.
            others.append(out)
        if places is not None:
            entries = read_places(places, of_places, category=CATEGORY, shared=POSITION)
            located = widened(
                locate(entries, streets, source_name(places), new=True), entries, radius
            )
        for name in _FILES:
            files.refuse_input(out / name)

        read = read_traces(traces, streets, how, tally, pause=60 * stay_minutes, but=others)
        work = partial(trips_of, matcher, stay_metres=stay_metres, stay_minutes=stay_minutes)
        done = workers.map(work, zip(read))
        bar = tqdm(done, "matching", leave=False, disable=not progress, unit=" agents", delay=2)
        trips = gathered(bar)
        shared = mark_copies(trips, drop=drop_shared)
        _require_some(trips, streets)
        if find_places is not None:
            located = _found(streets, by_agent(trips), find_places, radius, hold)
        for trip in kept_trips(trips):
            trip.outcome = ROUND if _is_round(located, trip) else KEPT
        _require_some(trips, streets)

        world = people_world(located.with_elsewhere(), timed=True)
        records = _records(world, kept_trips(trips))
        log = read_log(records, world)
        if find_places is not None:
            world = world.having_learned(own for own, _ in hold.earlier(log))
        _write(out, world, records)
    _warn_of_losses(trips, tally, streets)
    examples = [trip for trip in trips if trip.metres is not None]
    tables = agent_table(trips, tally), outcome_table(trips)
    return Imported(
        world, log, tally.total(), trip_counts(trips), shared, examples, *tables, tally.files
    )


@contextmanager
def claim_folder(out: Path, *, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one import, if it may be written."""
    files.refuse_existing(out, overwrite=overwrite)
    with files.claimed(out):
        files.refuse_existing(out, overwrite=overwrite)  # Another import may just have ended.
        yield


def _columns_of_each(columns: Columns) -> tuple[Columns, Columns]:
    """The user's headings for the traces, and those for the places."""
    named = dict(zip(field_names([*columns], FIELDS, {}), columns.values(), strict=True))
    of_traces = {f: heading for f, heading in named.items() if f not in _OF_PLACES}
    return of_traces, {f: heading for f, heading in named.items() if f in (*_OF_PLACES, *POSITION)}


def _require_some(trips: Sequence[Trip], streets: Streets) -> None:
    counts = trip_counts(trips)
    if counts["found"] == counts[SHORT]:
        raise SmtomError(
            "The traces hold no trip: nobody moves far between two stays. Lower --stay-metres, or "
            "raise --stay-minutes if the fixes are further apart in time than that."
        )
    if not counts[KEPT]:
        why = ", ".join(f"{n:,} {what}" for what, n in Counter(t.outcome for t in trips).items())
        raise SmtomError(
            f"No trip is left of {len(trips):,}: {why}. {_wrong_way(trips, streets)}".strip()
        )


def _wrong_way(trips: Sequence[Trip], streets: Streets) -> str:
    """Two sentences on the first trip that is left out for going the wrong way, if one is."""
    for trip in trips:
        if trip.outcome == WRONG_WAY and trip.match and trip.match.wrong_way:
            street = against_one_way(streets, trip.match.wrong_way)
            return f"Agent {trip.agent} goes {street} at {trip.time}. Use a map for walking."
    return ""


def _warn_of_losses(trips: Sequence[Trip], tally: Tally, streets: Streets) -> None:
    """Name what counts alone would not show."""
    texts = []
    if count := trip_counts(trips)[WRONG_WAY]:
        example = _wrong_way(trips, streets)
        texts.append(f"Trips that go the wrong way are left out: {count:,}. {example}")
    if gone := sorted(tally.fixes.keys() - {trip.agent for trip in kept_trips(trips)}):
        some = f"{len(gone):,} of the {len(tally.fixes):,} agents"
        texts.append(f"No trip is left of {some}: {listed(gone, 10)}.")
    for text in texts:
        warn(text)


def _found(
    streets: Streets, agents: list[list[Trip]], count: int, radius: float, hold: Hold
) -> Places:
    """Places from the ends of trips, of which none is among an agent's last in the final log.

    That log lacks the trips that end in the place where they began, so its held-out share may
    begin earlier. The places are then found again.
    """
    usable = [hold.first_held([trip.time for trip in trips]) for trips in agents]
    if not any(usable):
        raise SmtomError(f"{hold} leaves no trip to find places from. Give a later date.")
    while True:
        ends = [t.path[-1] for trips, n in zip(agents, usable, strict=True) for t in trips[:n]]
        places = found_places(streets, np.array(ends, int), count, radius)
        allowed = []
        for trips, limit in zip(agents, usable, strict=True):
            kept = [number for number, trip in enumerate(trips) if not _is_round(places, trip)]
            first = hold.first_held([trips[number].time for number in kept])
            allowed.append(min([limit, *kept[first:]]))
        if allowed == usable:
            return places
        usable = allowed


def _is_round(places: Places, trip: Trip) -> bool:
    return bool(0 <= places.at_node[trip.path[0]] == places.at_node[trip.path[-1]])


def _records(world: World, trips: Sequence[Trip]) -> list[dict[str, Any]]:
    ids, places, numbers, records = world.streets.json_ids, world.places, Counter[str](), []
    for trip in trips:
        agent, time, path = trip.agent, trip.time, trip.path
        record = {"agent_id": agent, "episode_idx": numbers[agent], "time": time}
        record |= {"goal_poi": places.ids[places.at_node[path[-1]]]}
        unseen = trip.match.unseen if trip.match else ()
        records.append(record | {"path": marked([ids[node] for node in path], unseen)})
        numbers[agent] += 1
    return records


def _write(out: Path, world: World, records: Sequence[Mapping[str, Any]]) -> None:
    graph, toml, log = (out / name for name in _FILES)
    with files.atomic_together([graph, toml, log]) as scratch:
        write_graphml(world.streets, scratch[graph])
        scratch[toml].write_text(world_text(world, graph.name), "utf-8")
        with scratch[log].open("w", encoding="utf-8") as lines:
            lines.writelines(json.dumps(record) + "\n" for record in records)
