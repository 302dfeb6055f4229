"""From GPS traces to a world and a log."""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from smtom import files
from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.logs import Log, held_from, without_last
from smtom.bdi.maps.places import FARTHEST_SNAP, Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.people import people_world
from smtom.bdi.world import World
from smtom.errors import SmtomError, SmtomWarning
from smtom.io.logs.file import read_log
from smtom.io.maps.graphml import MapSource, write_graphml
from smtom.io.places.areas import CATEGORY, RADIUS, found_places, require_radius, widened
from smtom.io.places.file import locate
from smtom.io.places.rows import read_places, source_name
from smtom.io.tables import Source
from smtom.io.times import iso
from smtom.io.traces.matcher import NOISE, Matcher, thin
from smtom.io.traces.matching import LEAST_SHARE, load_matcher
from smtom.io.traces.reading import Sources, Trace, read_traces
from smtom.io.traces.stays import STAY_METRES, STAY_MINUTES, cut_trips
from smtom.io.worlds.text import world_text
from smtom.randomness import stream
from smtom.workers import SERIAL, Workers

_OFF_MAP, _OFF_STREETS = "beginning or ending off the map", "not along the map's streets"
_ROUND, _COPY = "ending in the place where they began", "copies of another agent's"
_EXAMPLES = 12  # Of kept trips, and again of those that could not be matched.


class Matched(NamedTuple):
    """A trip between two stays.

    Attributes:
        time: when it began, in ISO 8601.
        path: [step] nodes.
        signature: the time and position of its last fix, by which a copy is known.
    """

    agent: str
    time: str
    path: np.ndarray
    signature: tuple[float, ...]


class Example(NamedTuple):
    """A trip's fixes [fix, 2], in the map's `metres`, beside its path."""

    rank: float  # Those of the lowest are drawn, which makes them a random sample.
    trip: Matched
    metres: np.ndarray
    matched: bool


@dataclass(frozen=True, eq=False, repr=False)
class Imported:
    """What `import_traces` wrote, and what it left out.

    Attributes:
        fixes: how many were "read", and how many were left out for each reason.
        trips: how many were "found", "matched" and "kept", and left out for each reason.
        shared: pairs of an `agent` and an `other` who have the same `trips`, fix for fix.
        examples: a random few of the trips.
    """

    world: World
    log: Log
    fixes: Mapping[str, int]
    trips: Mapping[str, int]
    shared: pd.DataFrame
    examples: Sequence[Example]


def import_traces(
    traces: Sources,
    out: Path | str,
    *,
    graph: MapSource | None = None,
    osm: Path | str | None = None,
    places: "Source | None" = None,
    find_places: int | None = None,
    radius: float = RADIUS,
    hold_last: float = 0.0,
    timezone: str | None = None,
    noise: float = NOISE,
    stay_metres: float = STAY_METRES,
    stay_minutes: float = STAY_MINUTES,
    drop_shared: bool = False,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> Imported:
    """Cut traces into trips, match them, and write `world.toml` and `log.jsonl` in a folder.

    The world is the `people` preset, with `elsewhere`. The arguments that `match_traces` has too
    mean the same here.

    Args:
        places: CSV, GeoJSON, a data frame or a list of dictionaries. A polygon is an area.
        find_places: in place of those, find so many where most trips end.
        radius: the metres around a point, or a found place, that belong to it.
        hold_last: find places without this last share of each agent's trips. The log has them.
        stay_metres: a trip ends where the agent stays within this radius for `stay_minutes`, or
            where the recording stops for as long.
        drop_shared: keep a trip that several agents have for the first of them alone.
    """
    out = Path(out)
    files.refuse_existing(out, overwrite=overwrite)
    if (places is None) == (find_places is None):
        raise SmtomError("Give the places with --places FILE, or find them with --find-places N.")
    if not (stay_metres > 0 and stay_minutes > 0):
        raise SmtomError("--stay-metres and --stay-minutes must be above zero.")
    held_from(1, hold_last)  # It refuses a bad share before the work starts.
    require_radius(radius)
    matcher = load_matcher(graph, osm, noise)
    streets, fixes = matcher.streets, Counter[str]()
    if places is not None:
        entries = read_places(places, category=CATEGORY)
        located = widened(locate(entries, streets, source_name(places)), entries, radius)

    read = read_traces(traces, streets, fixes, timezone=timezone, columns=columns)
    work = partial(_trips_of, matcher, stay_metres=stay_metres, stay_minutes=stay_minutes)
    done = workers.map(work, ((trace,) for trace in read))
    agents, counts, examples = _gathered(
        tqdm(done, "matching", leave=False, disable=not progress, unit=" agents", delay=2)
    )
    agents, shared = _shared(agents, counts, drop=drop_shared)
    if find_places is not None:
        located = _found(streets, agents, find_places, radius, hold_last)
    world = people_world(located.with_elsewhere(), timed=True)
    kept = [trip for trips in agents for trip in trips if not _is_round(located, trip)]
    counts[_ROUND], counts["kept"] = sum(map(len, agents)) - len(kept), len(kept)
    _require_some(counts, "kept")
    records = _records(world, kept)
    log = read_log(records, world)
    if find_places is not None:
        world = world.having_learned(trips for trips, _ in without_last(log, hold_last))
    _write(out, world, records)
    return Imported(world, log, fixes, counts, shared, examples)


_Agents = list[list[Matched]]
_Done = tuple[list[Matched], Counter[str], list[Example]]


def _trips_of(matcher: Matcher, trace: Trace, **stays: float) -> _Done:
    """An agent's matched trips, how many were lost for each reason, and a few examples."""
    trips, counts, examples = [], Counter[str](), list[Example]()
    for fixes in cut_trips(trace.seconds, trace.metres, **stays):
        metres, first = trace.metres[fixes], fixes.start
        counts["found"] += 1
        if not matcher.near(metres[[0, -1]], FARTHEST_SNAP).all():
            counts[_OFF_MAP] += 1
            continue
        path, share = matcher(metres)
        time = iso(trace.seconds[first], trace.offsets[first])
        trip = Matched(trace.agent, time, path, (trace.seconds[fixes.stop - 1], *metres[-1]))
        matched = share >= LEAST_SHARE and 1 < len(path) <= LONGEST_ROUTE
        if matched:
            short = matcher.streets.metres[path[[0, -1]]] - metres[[0, -1]]
            matched = bool(np.hypot(*short.T).max() <= FARTHEST_SNAP)
        counts["matched" if matched else _OFF_STREETS] += 1
        if matched:
            trips.append(trip)
        examples.append(
            Example(stream("example", trace.agent, time).random(), trip, metres, matched)
        )
    return trips, counts, [e._replace(metres=e.metres[thin(e.metres, 5)]) for e in _few(examples)]


def _few(examples: Iterable[Example]) -> list[Example]:
    ranked = sorted(examples, key=lambda example: example.rank)
    matched = [example for example in ranked if example.matched]
    unmatched = [example for example in ranked if not example.matched]
    return matched[:_EXAMPLES] + unmatched[:_EXAMPLES]


def _gathered(done: Iterable[_Done]) -> tuple[_Agents, Counter[str], list[Example]]:
    agents, examples = [], list[Example]()
    counts = Counter(dict.fromkeys(["found", _OFF_MAP, _OFF_STREETS, "matched"], 0))
    for trips, own_counts, own_examples in done:
        agents.append(trips)
        counts.update(own_counts)
        examples = _few([*examples, *own_examples])
    _require_some(counts, "matched")
    return agents, counts, examples


def _require_some(counts: Counter[str], stage: str) -> None:
    if not counts["found"]:
        raise SmtomError(
            "The traces hold no trip: nobody moves far between two stays. Lower --stay-metres, or "
            "raise --stay-minutes if the fixes are further apart in time than that."
        )
    if not counts[stage]:
        reasons = (f"{counts[r]:,} {r}" for r in (_OFF_MAP, _OFF_STREETS, _ROUND) if counts[r])
        raise SmtomError(f"No trip is left of {counts['found']:,}: {', '.join(reasons)}.")


def _shared(agents: _Agents, counts: Counter[str], *, drop: bool) -> tuple[_Agents, pd.DataFrame]:
    """The trips to go on with, and how many each pair of agents has in common."""
    owners = defaultdict(list)
    for trips in agents:
        for trip in trips:
            owners[trip.signature].append(trip.agent)
    pairs = Counter(pair for names in owners.values() for pair in combinations(names, 2))
    table = pd.DataFrame(
        [(*pair, count) for pair, count in pairs.most_common()], columns=["agent", "other", "trips"]
    )
    copies = sum(len(names) - 1 for names in owners.values())
    if drop:
        counts[_COPY] = copies
        return [[t for t in own if owners[t.signature][0] == t.agent] for own in agents], table
    if copies:
        warnings.warn(
            f"{copies:,} trips are also another agent's, fix for fix, as between {table.agent[0]} "
            f"and {table.other[0]}. That flatters held-out scores. --drop-shared keeps just one.",
            SmtomWarning,
            stacklevel=3,
        )
    return agents, table


def _found(streets: Streets, agents: _Agents, count: int, radius: float, held: float) -> Places:
    """Places from the ends of trips, of which none is among an agent's last in the final log.

    That log lacks the trips that end in the place where they began, so its held-out share may
    begin earlier. The places are then found again.
    """
    usable = [held_from(len(trips), held) for trips in agents]
    while True:
        ends = [t.path[-1] for trips, n in zip(agents, usable, strict=True) for t in trips[:n]]
        places = found_places(streets, np.array(ends, int), count, radius)
        allowed = []
        for trips, limit in zip(agents, usable, strict=True):
            kept = [number for number, trip in enumerate(trips) if not _is_round(places, trip)]
            allowed.append(min([limit, *kept[held_from(len(kept), held) :]]))
        if allowed == usable:
            return places
        usable = allowed


def _is_round(places: Places, trip: Matched) -> bool:
    return bool(0 <= places.at_node[trip.path[0]] == places.at_node[trip.path[-1]])


def _records(world: World, trips: Sequence[Matched]) -> list[dict[str, Any]]:
    ids, places, numbers, records = world.streets.json_ids, world.places, Counter[str](), []
    for agent, time, path, _ in trips:
        record = {"agent_id": agent, "episode_idx": numbers[agent], "time": time}
        record |= {"goal_poi": places.ids[places.at_node[path[-1]]]}
        records.append(record | {"path": [ids[node] for node in path]})
        numbers[agent] += 1
    return records


def _write(out: Path, world: World, records: Sequence[Mapping[str, Any]]) -> None:
    graph, toml, log = (out / name for name in ("world.graphml", "world.toml", "log.jsonl"))
    with files.atomic_together([graph, toml, log]) as scratch:
        write_graphml(world.streets, scratch[graph])
        scratch[toml].write_text(world_text(world, graph.name), "utf-8")
        with scratch[log].open("w", encoding="utf-8") as lines:
            lines.writelines(json.dumps(record) + "\n" for record in records)
