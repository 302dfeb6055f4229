"""Agents followed as they walk: events in, and an attribution for each node out.

A watcher's saved state is the events that it accepted. Observers are seeded by agent and trip, so
taking those in again restores it exactly, and nothing has to be unpickled.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, ValuesView
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from smtom import files
from smtom.bdi.gaps import is_gap
from smtom.bdi.logs import Trips
from smtom.bdi.maps.ids import spelled
from smtom.bdi.observer import Follower
from smtom.bdi.ruled_out import without_ruled_out
from smtom.bdi.world import World
from smtom.errors import ImpossibleTripError, SmtomError
from smtom.io.logs.answers import fields, variables
from smtom.io.logs.checks import path_checker
from smtom.io.logs.file import Progress
from smtom.io.logs.records import Misfit, Record, log_table, read_records
from smtom.io.logs.situation import SituationChecker, situation_fields

Event = Mapping[str, Any]
_DEEPEST = 20
_OF_SPELLS = ("episode_idx", "spell")


class Watcher:
    """One agent, followed by an observer. `observer.watch(agent)` makes one.

    Attributes:
        trips: the agent's log so far, or None before its first node.
    """

    def __init__(
        self,
        world: World,
        agent: str | int,
        follower: Callable[[], Follower],
        restore: Path | str | None = None,
    ) -> None:
        self.agent, self._world, self._new_follower = agent, world, follower
        self._follower, self._progress = follower(), Progress(0, agent, 0)
        self._situation = SituationChecker(world, live=True)
        self.trips: Trips | None = None
        self._paths: list[np.ndarray] = []
        self._spell_fields: list[dict[str, Any]] = []  # [trip] what each said of its spell.
        self._under_way = False
        if restore is not None:
            for event in saved_events(Path(restore)):
                if spelled(event.get("agent_id")) == spelled(agent):
                    self.take(event)
            if self.trips is None:
                raise SmtomError(f"{restore} has no event of agent {agent}. Check the id.")

    def __repr__(self) -> str:
        return f"Watcher(agent={self.agent!r}, {len(self._paths)} trips)"

    def __call__(self, event: Event | None = None, /, **more: Any) -> dict[str, Any] | None:
        """Take an event, such as `watcher(node=11, episode_idx=0)` or `watcher(arrived=True)`.

        A `node` is answered with a record as from `infer --json`. A bad event raises `SmtomError`,
        and leaves the watcher as it was.

        Args:
            event: the event as a dictionary.
            more: its fields as keywords, in place of the dictionary or beside it.
        """
        return self._take({**(event or {}), **more}, answer=True)

    def take(self, event: Event) -> None:
        """Take an event without answering it, which is quicker.

        Args:
            event: the event as a dictionary.
        """
        self._take(event, answer=False)

    def events(self) -> Iterator[dict[str, Any]]:
        """Events that would bring a new watcher to where this one is."""
        if (trips := self.trips) is None:
            return
        ids, agent = self._world.streets.json_ids, {"agent_id": self.agent}
        for trip, (first, *rest) in enumerate(path.tolist() for path in trips.paths):
            given = self._spell_fields[trip] | situation_fields(self._world, trips, trip)
            yield agent | {"node": ids[first]} | given
            yield from (agent | {"node": ids[node]} for node in rest)
            if trip < len(trips) - 1 or not self._under_way:
                yield agent | {"arrived": bool(trips.goals[trip] >= 0)}

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write the state as JSON Lines, which `observer.watch(agent, restore=path)` takes."""
        files.refuse_existing(Path(path), overwrite=overwrite)
        files.write(Path(path), "".join(json.dumps(event) + "\n" for event in self.events()))

    def _take(self, event: Event, *, answer: bool) -> dict[str, Any] | None:
        if spelled(event.get("agent_id", self.agent)) != spelled(self.agent):
            raise SmtomError(f"This watcher follows agent {self.agent}, not {event['agent_id']}.")
        _require_plain(event, self.agent)
        ends = event.get("arrived") is not None
        try:
            record, progress, path, goal = self._checked(event)
        except Misfit as misfit:
            trip = len(self._paths) - 1 if self._under_way else len(self._paths)
            kind = ImpossibleTripError if misfit.reason else SmtomError
            raise kind(f"agent {self.agent}, trip {trip}: {misfit}") from None

        begins = not self._under_way
        trips = self._extended(record, progress, path) if begins else self.trips
        assert trips is not None
        before, self._paths[-1] = self._paths[-1], path
        try:
            if begins:
                self._follower.begin(trips)
            line = self._line(trips) if answer and event.get("node") is not None else None
            if ends:
                trips = replace(trips, goals=np.append(trips.goals[:-1], goal))
                self._follower.end(trips)
        except SmtomError:
            if begins:
                self._paths.pop()
            else:
                self._paths[-1] = before
            if begins or ends:  # Only those change a follower.
                self._follow_again()
            raise
        if begins:
            said = {name: record.fields.get(name) for name in _OF_SPELLS}
            self._spell_fields.append({name: v for name, v in said.items() if v is not None})
        self.trips, self._progress, self._under_way = trips, progress, not ends
        return line

    def _checked(self, event: Event) -> tuple[Record, Progress, np.ndarray, int]:
        """The present trip after an event, checked as one of a log is. Nothing is changed."""
        if event.get("node") is None and event.get("arrived") is None:
            raise Misfit('the event has neither a "node" nor "arrived". Give one of them.')
        if event.get("node") is None and not self._under_way:
            raise Misfit('there is no trip to end. Send its first "node" before "arrived".')
        if is_gap(event.get("node")):
            raise Misfit("a watcher sees every node. Give a trip with gaps to `infer`.")
        situation, ids = self._situation, self._world.streets.json_ids
        nodes = [ids[node] for node in self._paths[-1].tolist()] if self._under_way else []
        if event.get("node") is not None:
            nodes.append(event["node"])
        row = {name: value for name, value in event.items() if name != "node"}
        row |= {"agent_id": self.agent, "path": nodes, "arrived": event.get("arrived") or False}
        if not isinstance(event.get("arrived"), bool | None):
            raise Misfit(f"`arrived` is {event['arrived']!r:.40}. Give true or false.")
        (record,) = read_records(log_table([row], more=self._world.fields))
        progress = replace(self._progress)
        if not self._under_way:
            progress.enter(record)
            progress.truth = situation.truth(record, progress.truth)
            situation.covariates(record)
        elif any(
            record.fields.get(name) not in (None, self._spell_fields[-1].get(name))
            for name in _OF_SPELLS
        ):
            raise Misfit('a new trip begins before this one has ended. Send "arrived" first.')
        else:
            situation.truth(record, progress.truth)  # It may be repeated, but not changed.
        truth = None
        if self._world.truth is not None and progress.truth is not None:
            truth = situation.truths[progress.truth]
        return record, progress, *_path_checker(self._world)(record, truth)

    def _extended(self, record: Record, progress: Progress, path: np.ndarray) -> Trips:
        """The log with a trip that has just begun. All its versions share one list of paths."""
        old, situation = self.trips, self._situation
        self._paths.append(path)
        given = dict(zip(situation.names, situation.covariates(record), strict=True))
        covariates = {
            name: np.append(old.covariates[name] if old else [], given[name])
            for name in self._world.fields
        }
        truth = None
        if self._world.truth is not None and progress.truth is not None:
            earlier = [] if old is None or old.truth is None else [old.truth]
            truth = np.vstack([*earlier, situation.truths[progress.truth]])
        opens = old is None or progress.spells > self._progress.spells
        count = np.arange(len(self._paths))
        return Trips(
            agent=self.agent,
            paths=self._paths,
            goals=np.append(old.goals if old else [], -1).astype(np.int64),
            opens=np.append(old.opens if old else [], opens).astype(bool),
            numbers=count,
            lines=count,
            covariates=covariates,
            truth=truth,
        )

    def _line(self, trips: Trips) -> dict[str, Any]:
        places, found = self._world.places, self._follower.look(trips)
        line = {"agent_id": self.agent, "trip": len(trips) - 1, "seen": len(trips.paths[-1])}
        names = {"place": places.ids, "thing": places.things, "world": places.possible_worlds}
        truth = None if trips.truth is None else trips.truth[-1:]
        arrays = without_ruled_out(self._world, variables(self._world, found), truth)
        return line | fields(arrays, names, 0, 0)

    def _follow_again(self) -> None:
        """Bring a new follower to where the old one was before a failed event."""
        self._follower = self._new_follower()
        for trip in range(len(self._paths)):
            assert self.trips is not None
            so_far = self.trips.select(np.arange(trip + 1))
            self._follower.begin(so_far)
            if trip < len(self._paths) - 1 or not self._under_way:
                self._follower.end(so_far)


def parsed(event: Event | str | bytes) -> Event:
    """An event from a line of JSON, or as it is."""
    try:
        found = json.loads(event) if isinstance(event, str | bytes) else event
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, Mapping):
        raise SmtomError('this is not a JSON object. Write {"agent_id": "ann", "node": 11}.')
    return found


def saved_events(path: Path, *, mend: bool = False) -> Iterator[Event]:
    """The events of a state file. `mend` allows it to be missing, or cut short by a crash."""
    if mend and not path.exists():
        return
    if not path.is_file():
        raise SmtomError(f"There is no saved watcher {path}.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            unended = mend and not line.endswith(b"\n")
            try:
                event = parsed(line)
            except SmtomError as error:
                if unended and _is_torn(line):
                    os.truncate(path, path.stat().st_size - len(line))  # It was never answered.
                    return
                raise SmtomError(f"{path}, line {number}: {error}") from None
            yield event
            if unended:  # Only now is it known to be an event, and the file to be a watcher's.
                with path.open("ab") as journal:
                    journal.write(b"\n")
                return


def _is_torn(line: bytes) -> bool:
    """Whether a line is the beginning of an event. A crash may leave NUL bytes for the rest."""
    return b'{"'.startswith(line.rstrip(b"\0")[:2])


def _require_plain(*given: Any) -> None:
    """Refuse what JSON can spell and no field can hold: deep lists, and half a surrogate pair."""
    level = list(given)
    for _ in range(_DEEPEST):
        lists = (one.values() if isinstance(one, Mapping) else one for one in level)
        level = [part for one in lists if isinstance(one, list | ValuesView) for part in one]
    if level:
        raise SmtomError(f"the event has lists that are nested over {_DEEPEST} deep.")
    try:
        json.dumps(given, ensure_ascii=False, skipkeys=True, default=str).encode()
    except UnicodeEncodeError:
        raise SmtomError("the event has text that is not valid Unicode.") from None


_path_checker = lru_cache(2)(path_checker)
