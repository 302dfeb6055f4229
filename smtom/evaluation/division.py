"""Logs divided into the trips that are scored and those that the baselines learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from smtom.bdi.held_out import Hold, Masks, is_unlabelled, learned_trips, nothing_left, record_of
from smtom.bdi.logs import Log, Trips, require_log
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.evaluation.attributions import default_reveals
from smtom.evaluation.datasets import tested
from smtom.stats.bootstrap import few_agents_note

_NEARLY_ALL = 0.95  # Of the trips that a world learned from. The baselines need so many.


@dataclass(frozen=True, eq=False)
class Division:
    """Which trips of each split are scored.

    Attributes:
        worlds: the posterior's, and then those of any runs. Each records what it learned from.
        logs: by split.
        learned: by split, [agent][trip] whether any of the worlds learned from a trip.
        scored: the same for the trips to score, in the test splits that have any.
        needed: how many trips the best taught of the worlds learned from.
    """

    worlds: Sequence[World]
    logs: Mapping[str, Log]
    hold: Hold
    learned: dict[str, Masks]
    scored: dict[str, Masks]
    needed: int

    @classmethod
    def of(cls, worlds: Sequence[World], logs: Mapping[str, Log], hold: Hold) -> "Division":
        """Score what is held out, or else every trip, but never one that was learned from."""
        asked = tested(logs)
        for log in logs.values():
            require_log(log, worlds[0].places)
        learned = dict(zip(logs, learned_trips(worlds, list(logs.values())), strict=True))
        scored, total = {}, 0
        for split, log in asked.items():
            held = [hold.held(trips) if hold else np.ones(len(trips), bool) for trips, _ in log]
            if not _count(held):
                raise _nothing_held(hold, split, log)
            total += _count(held)
            left = [own & ~known for own, known in zip(held, learned[split], strict=True)]
            if _count(left):
                scored[split] = left
        if not scored:
            raise nothing_left(total)
        needed = max(record_of(world, logs.values()).trips for world in worlds)
        return cls(worlds, logs, hold, learned, scored, needed)

    @property
    def tested(self) -> dict[str, Log]:
        """The logs that have a trip to score."""
        return {split: self.logs[split] for split in self.scored}

    @property
    def reveals(self) -> Sequence[float]:
        """Those to score at by default. A visit has no prefix but its start."""
        if not self.worlds[0].places.has_map:
            return (0.0,)
        return default_reveals(bool(self.hold) or any(_count(self.learned[s]) for s in self.scored))

    def agents(self, split: str) -> int:
        """How many agents of a split have a trip that is scored."""
        return sum(bool(own.any()) for own in self.scored[split])

    def taught(self, split: str) -> list[Trips] | None:
        """The trips from which the baselines learn; None if the world's are not in these logs."""
        if not self.needed:
            if self.hold:
                return _chosen(self.logs[split], [~own for own in self.scored[split]])
            return [] if split == "train" else [trips for trips, _ in self.logs.get("train", [])]
        for names in (*([name] for name in self.logs), self.logs):  # Two logs may share trips.
            if sum(_count(self.learned[name]) for name in names) >= _NEARLY_ALL * self.needed:
                return [t for name in names for t in _chosen(self.logs[name], self.learned[name])]
        return None

    def notes(self) -> list[str]:
        """Which trips are scored, unless they are simply all of some simulated splits."""
        notes = [
            f"{split} is not scored: the world or the run has learned from its trips."
            for split in tested(self.logs)
            if split not in self.scored
        ]
        for split, log in self.tested.items():
            if self.hold or is_unlabelled(log) or _count(self.learned[split]):
                notes += self._notes(split)
        few = few_agents_note({split: self.agents(split) for split in self.scored})
        return [*notes, few] if few else notes

    def _notes(self, split: str) -> list[str]:
        log, scored = self.logs[split], _chosen(self.logs[split], self.scored[split])
        count, which = sum(map(len, scored)), ""
        if self.hold and count == _count([self.hold.held(trips) for trips, _ in log]):
            which = f", the last {self.hold.last:.0%} of each agent's"
            which = which if self.hold.last else f", from {self.hold.since} on"
        elif learned := _count(self.learned[split]):
            which = f". Left out are {learned:,} that the world or the run has learned from"
        size = f"{count:,} trips by {len(scored):,} agents"
        notes = [f"Scored in {split}: {size if which else f'all {size}'}{which}."]

        goals = np.concatenate([trips.goals[trips.goals >= 0] for trips in scored])
        if (elsewhere := goals == self.worlds[0].places.elsewhere).any():
            share = elsewhere.mean()
            notes.append(f"{share:.0%} of them end elsewhere, which counts as one more goal.")
        if is_unlabelled(log) and len(goals):
            pairs = zip(log, self.scored[split], strict=True)
            kinds = np.concatenate([returns(self.worlds[0], a.trips)[own] for a, own in pairs])
            notes[0] += (
                f" Of those scored, {np.sum(kinds == 1):,} are returns, and "
                f"{np.sum(kinds == 0):,} go to a place that is new to the agent."
            )
        if days := [world.learned.until for world in self.worlds if world.learned.until]:
            hours = np.concatenate([trips.covariates.get("time", [np.nan]) for trips in scored])
            if early := int((hours < 24 * np.datetime64(max(days)).astype(int)).sum()):
                notes.append(
                    f"{early:,} scored trips were made before {max(days)}, the last day learned "
                    "from. To score a forecast, fit with --hold-from DATE."
                )
        if is_unlabelled(log) and self.taught(split) is None:
            notes.append(
                f"The baselines that count are left out, since the {self.needed:,} trips that "
                "were learned from are not here for them to learn from. Give those as --train LOG."
            )
        return notes


def returns(world: World, trips: Trips) -> np.ndarray:
    """[trip] 1 for a goal where the agent has been, 0 for a new one, and -1 for no listed place."""
    been, found = set[int](), []
    origins = world.places.at_node[trips.starts].tolist()
    for origin, goal in zip(origins, trips.goals.tolist(), strict=True):
        been.add(origin)
        found.append(-1 if goal in (-1, world.places.elsewhere) else int(goal in been))
        been.add(goal)
    return np.array(found)


def _count(masks: Masks) -> int:
    return sum(int(own.sum()) for own in masks)


def _chosen(log: Log, masks: Masks) -> list[Trips]:
    pairs = zip(log, masks, strict=True)
    return [trips.select(np.flatnonzero(own)) for (trips, _), own in pairs if own.any()]


def _nothing_held(hold: Hold, split: str, log: Log) -> SmtomError:
    if hold.since is not None:
        return SmtomError(f"{hold} holds out no trip of {split}. Give an earlier date.")
    return SmtomError(
        f"{hold} holds out no trip of {split}, whose agents have at most "
        f"{max(len(trips) for trips, _ in log)} each. Raise it, or score a log of other agents "
        "without it."
    )
