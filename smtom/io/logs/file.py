"""Logs to and from JSON Lines, CSV, data frames and lists of records."""

import json
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from smtom import files
from smtom.bdi.gaps import UNSEEN_START, Gaps, marked
from smtom.bdi.logs import MOST_TRIPS, MOST_TRIPS_AN_AGENT, Log, require_log
from smtom.bdi.maps.ids import spelled
from smtom.bdi.world import World
from smtom.errors import ImpossibleTripError, SmtomError, warn
from smtom.io.fields import as_list
from smtom.io.logs.checks import path_checker
from smtom.io.logs.labels import LabelChecker, label_fields
from smtom.io.logs.order import OutOfOrder, in_time_order
from smtom.io.logs.packed import ROW, PackedLog
from smtom.io.logs.records import Misfit, Record, log_table, read_records
from smtom.io.logs.situation import SituationChecker, situation_fields
from smtom.io.logs.visits import VisitChecker, visit_fields, visit_records, visit_table
from smtom.io.tables import NOT_READ, PARQUET, Source, Table
from smtom.io.text import COMPRESSED, opened, uncompressed_name


def read_log(
    path: Source,
    world: World,
    *,
    skip_invalid: bool = False,
    columns: Mapping[str, str] | None = None,
) -> Log:
    """Read a log, with a row for each trip, or for each node or edge of a trip.

    A world with no map reads visits: a row for each, with `agent`, `place` and perhaps `time`.

    Args:
        path: a data frame, a list of dictionaries, or a file: CSV if its name ends in .csv or .tsv,
            Parquet if in .parquet, and otherwise JSON Lines.
        skip_invalid: a trip that the world cannot produce raises `ImpossibleTripError`. With this
            it is left out and counted in a warning, and the others keep their numbers and spells.
        columns: your own headings for some fields, as in {"agent": "uid"}.
    """
    more = [*world.covariates, *world.traits]
    if not world.places.has_map:
        table = visit_table(path, columns, more)
        return _Reader(table, world, skip_invalid).read(visit_records(table, world, MOST_TRIPS))
    table = log_table(path, columns, more)
    try:
        return _Reader(table, world, skip_invalid).read(read_records(table))
    except OutOfOrder as problem:
        rows = in_time_order(table, problem)
    return _Reader(table, world, skip_invalid).read(read_records(table, rows))


def split_sources(data: Source | Mapping[str, Source], splits: list[str]) -> dict[str, Source]:
    """Each split's log, unread: those of a dictionary, those in a folder, or the only one."""
    if isinstance(data, Mapping):
        return dict(data)
    if not isinstance(data, str | os.PathLike):
        return {"test": data}
    if (folder := Path(data)).is_file():
        return {uncompressed_name(folder).stem: folder}
    endings = [kind + packing for packing in ("", *COMPRESSED) for kind in (".jsonl", ".csv")]
    endings.append(".parquet")
    found: dict[str, Source] = {}
    for split in splits:
        if paths := [path for end in endings if (path := folder / f"{split}{end}").is_file()]:
            found[split] = paths[0]
    if not found:
        raise SmtomError(f"{folder} has none of {', '.join(f'{split}.jsonl' for split in splits)}.")
    return found


def write_log(log: Log, path: Path | str, world: World, *, split: str | None = None) -> None:
    """Write a log with whatever labels it has, so that `read_log` gives it back.

    Args:
        log: the agents and trips to write.
        path: the file: CSV if its name ends in .csv or .tsv, Parquet if in .parquet, and otherwise
            JSON Lines. One that is there is replaced, unless this program has it as an input.
        world: the world that the log was read or simulated in.
        split: a name to write on each trip, such as "test".
    """
    require_log(log, world.places)
    suffix = uncompressed_name(path := Path(path)).suffix.lower()
    if suffix in NOT_READ or (suffix in PARQUET and path.suffix.lower() != suffix):
        raise SmtomError(f"{path}: end the name of a log in .jsonl, .csv, .tsv or .parquet.")
    records = _records(log, world, world.streets.json_ids, split)
    with files.atomic(path) as scratch:
        if suffix in PARQUET:
            table = _flat(records)
            if any(trips.has_gaps.any() for trips, _ in log):  # A column's lists have one type.
                table["path"] = table["path"].map(lambda nodes: [*map(str, nodes)])
            table.to_parquet(scratch, index=False)
            return
        with opened(scratch, "wt", encoding="utf-8", newline="") as out:
            if suffix in (".csv", ".tsv"):
                table = _without_formulas(_flat(records), path)
                table.to_csv(out, sep="," if suffix == ".csv" else "\t", index=False)
            else:
                out.writelines(json.dumps(record) + "\n" for record in records)


def _flat(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Records as a table. A column that mixes numbers and names holds text."""
    table = pd.DataFrame(records, dtype=object)
    for name, column in table.items():
        if len({type(value) for value in column.dropna()}) > 1:
            table[name] = column.map(str, na_action="ignore")
    return table


def _without_formulas(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """An apostrophe would change an id, so a name that a spreadsheet would run is refused."""
    for value in table.to_numpy().ravel():
        if isinstance(value, str) and re.match(r"[=@]|[+-](?![\d.]+$)", value):
            raise SmtomError(
                f"{path}: a spreadsheet would run {value!r:.40} as a formula. Rename it, or end "
                "the log's name in .jsonl or .parquet."
            )
    return table


def log_frame(log: Log, world: World) -> pd.DataFrame:
    """A log as a data frame that `read_log` takes: a row for each trip, with your own node ids."""
    require_log(log, world.places)
    records = _records(log, world, world.streets.own_ids, None)
    numbers = (number for trips, _ in log for number in trips.numbers.tolist())
    return pd.DataFrame(
        {"agent_id": record["agent_id"], "trip": number, "arrived": True} | record
        for record, number in zip(records, numbers, strict=True)
    )


def _records(
    log: Log, world: World, ids: Sequence[Any], split: str | None
) -> Iterator[dict[str, Any]]:
    """Each trip's fields, with these ids for the nodes."""
    places = world.places
    if not places.has_map:
        yield from visit_fields(log, world)
        return
    names = {frozenset(closed): name for name, closed in world.beliefs.named().items()}
    for trips, labels in log:
        for trip, position in enumerate(trips.spell_positions.tolist()):
            nodes, goal = [ids[node] for node in trips.paths[trip].tolist()], trips.goals[trip]
            record: dict[str, Any] = {"agent_id": trips.agent}
            record |= {"character": labels.character, "split": split}
            record |= label_fields(world, labels, trip, names)
            record |= situation_fields(world, trips, trip)
            if goal >= 0:
                record["desire"] = places.categories[places.category[goal]]
                record |= {"goal_poi": places.ids[goal], "goal_node": nodes[-1]}
            else:
                record["arrived"] = False
            record["start_node"] = None if trips.is_trace else nodes[0]
            record |= {"path": marked(nodes, trips.gaps_of(trip)), "episode_idx": position}
            yield {name: value for name, value in record.items() if value is not None}


@dataclass(slots=True)
class Progress:
    """How far one agent's part of a file has come."""

    index: int
    name: str | int
    first_line: int
    character: str | None = None
    trips: int = 0
    spells: int = 0
    spell: str | None = None
    episode: int = -1
    truth: int | None = None  # The row of its spell's, once a trip has given it.
    traits: dict[str, np.ndarray] = field(default_factory=dict)

    def enter(self, record: Record) -> None:
        """Go on to a trip, and to its spell."""
        self.trips += 1
        if self.trips > MOST_TRIPS_AN_AGENT:
            raise Misfit(f"an agent may have {MOST_TRIPS_AN_AGENT:,} trips. Split this one's.")
        episode = None
        if (given := record.fields.get("episode_idx")) is not None:
            if not (digits := re.fullmatch(r"\d{1,18}", spelled(given))):
                raise Misfit(f"episode_idx is {given!r:.40}. Give a whole number from 0.")
            if 0 < (episode := int(digits[0])) <= self.episode:
                raise Misfit(
                    f"episode_idx goes from {self.episode} to {episode}. Count each spell's trips "
                    "from 0, and list an agent's trips once each, in order."
                )
            self.episode = episode
        if episode == 0 or record.spell not in (None, self.spell):
            self.spells, self.truth = self.spells + 1, None
        self.spell = record.spell or self.spell
        if (character := record.fields.get("character")) is not None:
            if self.character not in (None, str(character)):
                raise Misfit(
                    f"its character was {self.character!r} and is now {character!r:.40}. Give "
                    "different agents different ids."
                )
            self.character = str(character)


class _Reader:
    """Checks each trip as it is read, and keeps only its numbers."""

    def __init__(self, table: Table, world: World, skip_invalid: bool) -> None:
        self._table, self._skip_invalid = table, skip_invalid
        self._paths = path_checker(world) if world.places.has_map else VisitChecker(world)
        self._labels = LabelChecker(world)
        self._numbered_by = world.places.fingerprint
        self._agents: dict[str, Progress] = {}
        self._situation, self._has_truth = SituationChecker(world), world.truth is not None
        self._rows, self._nodes, self._covariates = array("q"), array("i"), array("d")
        self._gaps: dict[int, dict[int, Gaps]] = {}
        self._ignored_truth: int | None = None  # The first line that gives one in vain.
        self._read, self._kept, self._skipped, self._first_skipped = 0, 0, Counter[str](), ""

    def read(self, records: Iterable[Record]) -> PackedLog:
        """The log of some trips, with its agents in order of first appearance."""
        for record in records:
            self._add(record)
        return self._finish()

    def _add(self, record: Record) -> None:
        self._read += 1
        if self._read > MOST_TRIPS:
            raise SmtomError(
                f"{self._table.name} has over {MOST_TRIPS:,} trips. Split it by agent."
            )
        line = record.lines[0]
        if (agent := self._agents.get(key := str(record.agent))) is None:
            agent = self._agents[key] = Progress(len(self._agents), record.agent, line)
        agent.first_line = min(agent.first_line, line)
        closed = None if self._has_truth else record.fields.get("really_closed")
        if self._ignored_truth is None and closed and as_list(closed):
            self._ignored_truth = line
        try:
            agent.enter(record)
            labels = self._labels(record)
            self._labels.add_traits(record, agent.traits)
            truth = agent.truth = self._situation.truth(record, agent.truth)
            covariates = self._situation.covariates(record)
            path, goal = self._paths(record, self._situation.truths[truth] if truth >= 0 else None)
            self._require_lone_trace(record, agent)
        except Misfit as misfit:
            self._reject(self._where(record, agent, misfit.step), misfit)
            return
        if record.gaps:
            self._gaps.setdefault(agent.index, {})[agent.trips - 1] = record.gaps
        span = len(self._nodes), len(self._nodes) + len(path)
        self._rows.extend((agent.index, agent.trips - 1, line, agent.spells, goal, *span))
        self._rows.extend((*labels, truth))
        self._covariates.extend(covariates)
        self._nodes.frombytes(path.tobytes())
        self._kept += 1

    def _require_lone_trace(self, record: Record, agent: Progress) -> None:
        first = self._gaps.get(agent.index, {}).get(0, ())
        if agent.trips > 1 and UNSEEN_START in (*record.gaps, *first):
            raise Misfit(
                "a trip whose start was not seen must be its agent's only one. Give it an agent of "
                "its own."
            )

    def _finish(self) -> PackedLog:
        rows = np.frombuffer(self._rows, ROW)
        if self._skipped:
            counts = ", ".join(f"{n:,} {reason}" for reason, n in self._skipped.most_common())
            text = (
                f"{self._table.name}: skipped {self._skipped.total():,} of {self._read:,} trips "
                f"({counts}). For example: {self._first_skipped}"
            )
            if not len(rows):
                raise ImpossibleTripError(text)
            warn(text)
        if not len(rows):
            raise SmtomError(f"{self._table.name} has no trips.")
        first_lines = np.array([agent.first_line for agent in self._agents.values()])
        order = np.argsort(first_lines[rows["agent"]], kind="stable")
        rows, columns = rows[order], np.frombuffer(self._covariates).reshape(len(rows), -1)[order].T
        bounds = np.flatnonzero(np.diff(rows["agent"], prepend=-1, append=-1))
        names = [(agent.name, agent.character, agent.traits) for agent in self._agents.values()]
        for label in ("desire", "belief"):
            if 0 < (missing := rows[label] < 0).sum() < len(rows):
                first = rows[missing.argmax()]
                warn(
                    f"{self._table.where(first['line'])}: agent {names[first['agent']][0]}, trip "
                    f"{first['number']} has no {label}_vector, though other trips do. That label "
                    f"is dropped for agents that lack it on any trip: "
                    f"{len(np.unique(rows['agent'][missing])):,} of {len(bounds) - 1:,}."
                )
        if self._ignored_truth is not None:
            warn(
                f"{self._table.where(self._ignored_truth)}: really_closed is ignored, since the "
                "world has no [sight] or [truth]."
            )
        vectors = self._labels.vectors | {"truth": self._situation.truths}
        return PackedLog(
            str(self._table.path or ""),
            names,
            rows,
            bounds,
            np.frombuffer(self._nodes, np.int32),
            {column: distinct.all() for column, distinct in vectors.items()},
            dict(zip(self._situation.names, columns, strict=True)),
            self._numbered_by,
            self._gaps,
        )

    def _where(self, record: Record, agent: Progress, step: int = 0) -> str:
        line, trip = record.lines[min(step, len(record.lines) - 1)], record.name or agent.trips - 1
        return f"{self._table.where(line)}: agent {agent.name}, trip {trip}"

    def _reject(self, where: str, misfit: Misfit) -> None:
        text = f"{where}: {misfit}"
        if misfit.reason is None:
            raise SmtomError(text) from None
        if not self._skip_invalid:
            if not self._kept and "--world" not in text:
                text += " If the log is from another world, name that with --world or --graph."
            raise ImpossibleTripError(f"{text} --skip-invalid leaves such trips out.") from None
        self._skipped[misfit.reason] += 1
        self._first_skipped = self._first_skipped or text
