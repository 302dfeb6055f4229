"""Splits as a study gets them: read from a folder, or simulated."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from smtom import files
from smtom.bdi.logs import Agent, Log
from smtom.bdi.splits import HELD_OUT_SPLITS, SPLITS, TEST_SPLITS, simulate
from smtom.bdi.world import World
from smtom.errors import ImpossibleTripError, SmtomError, warn
from smtom.io.logs.checks import can_walk
from smtom.io.logs.file import read_log, split_sources, write_log
from smtom.io.tables import Source

EVALUATION = ("val", *TEST_SPLITS)  # `informed` chooses its β on the first.


class ForeignLog(list[Agent]):
    """A log that was simulated under another world than the one that will read it."""


def load_splits(
    world: World,
    data: Source | Mapping[str, Source] | None = None,
    *,
    splits: Iterable[str] = EVALUATION,
    agents: int = 15,
    seed: int = 0,
    data_world: World | None = None,
    skip_invalid: bool = False,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Log]:
    """Logs by split: those of `data`, or else simulated ones.

    Args:
        data: a folder of `<split>.jsonl` or `.csv`; anything that `read_log` takes, which in memory
            is the split `test`; or a dictionary of such logs by split.
        splits: the names of the splits to simulate, or to read from a folder.
        agents: how many agents are simulated for each split.
        data_world: simulate under this world, to infer under another. They share map and places.
        skip_invalid: drop and count trips that `world` cannot produce.
        columns: your own headings for some fields, as in {"agent": "uid"}.
    """
    if data is not None and data_world is not None:
        raise SmtomError("Give --data or --data-world, not both.")
    if data is not None:
        return {
            split: read_log(source, world, skip_invalid=skip_invalid, columns=columns)
            for split, source in split_sources(data, list(splits)).items()
        }
    if data_world is None:
        return dict(simulate(world, agents=agents, seed=seed, splits=splits))
    differences = world.differences(data_world)
    if parts := [part for part in ("map", "places") if part in differences]:
        raise SmtomError(
            f"The simulating world and the inferring one must have the same {' and '.join(parts)}."
        )
    logs = simulate(data_world, agents=agents, seed=seed, splits=splits)
    kind = ForeignLog if differences else list[Agent]
    return {split: kind(_walkable(world, log, split, skip_invalid)) for split, log in logs.items()}


def write_splits(
    world: World, out: Path | str, *, agents: int = 15, seed: int = 0, overwrite: bool = False
) -> dict[str, Log]:
    """Simulate every split that the world has, and write each as `<split>.jsonl` in a folder.

    Args:
        out: the folder for the logs.
        agents: how many agents are simulated for each split.
    """
    paths = {split: Path(out) / f"{split}.jsonl" for split in SPLITS}
    for path in paths.values():
        files.refuse_existing(path, overwrite=overwrite)
    logs = simulate(world, agents=agents, seed=seed)
    # An old split that this world lacks would be from another world.
    with files.atomic_together([paths[split] for split in logs], paths.values()) as scratch:
        for split, log in logs.items():
            write_log(log, scratch[paths[split]], world, split=split)
    return dict(logs)


def tested(logs: Mapping[str, Log]) -> dict[str, Log]:
    """The logs that are scored: all but `train` and `val`, unless there is only one."""
    if not isinstance(logs, Mapping):
        raise SmtomError('Give logs by the names of their splits, as in {"test": log}.')
    if len(logs) == 1:
        return dict(logs)
    found = {split: log for split, log in logs.items() if split not in ("train", "val")}
    if not found:
        raise SmtomError(
            f"There is no split to score. Name a log as one of {', '.join(TEST_SPLITS)}."
        )
    return found


def headline(splits: Iterable[str]) -> str:
    """The split to look at first: new agents under the prior's beliefs, if there is one."""
    splits = list(splits)
    return "test_new_agent" if "test_new_agent" in splits else splits[0]


def misspecified(logs: Mapping[str, Log]) -> list[str]:
    """The splits that are known not to be drawn from the prior: held-out ones, and foreign ones."""
    return [s for s, log in logs.items() if s in HELD_OUT_SPLITS or isinstance(log, ForeignLog)]


def _walkable(world: World, log: Log, split: str, skip_invalid: bool) -> Log:
    kept, skipped = [], 0
    for agent in log:
        fits = np.array([can_walk(world, agent.trips, trip) for trip in range(len(agent.trips))])
        if not (fits.all() or skip_invalid):
            raise ImpossibleTripError(
                f"Split {split}, {agent.trips.where(int(fits.argmin()))}: the planner "
                f"{world.planner.kind!r} cannot produce this simulated path. Pass --skip-invalid "
                "to leave such trips out."
            )
        skipped += int((~fits).sum())
        if fits.any():
            kept.append(agent.select(np.flatnonzero(fits)))
    if not kept:
        raise ImpossibleTripError(
            f"The planner {world.planner.kind!r} can produce no trip of {split}."
        )
    if skipped:
        warn(f"{split}: skipped {skipped:,} impossible trips.")
    return kept
