"""Logs as files: JSON Lines in the layout that the paper's authors publish."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from smtom import files
from smtom.bdi.logs import Agent, Labels, Log, Trips
from smtom.bdi.world import World
from smtom.errors import ImpossibleTripError, SmtomWarning


def read_log(path: Path | str, world: World, *, skip_invalid: bool = False) -> Log:
    """Read a log. A trip that the world cannot produce is an error, or is skipped and counted."""
    records: dict[Any, list[dict[str, Any]]] = {}
    with Path(path).open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            if line.strip():
                record = json.loads(line) | {"line": number}
                records.setdefault(record["agent_id"], []).append(record)
    log = []
    for name, rows in records.items():
        paths = [np.array([world.streets.index[str(n)] for n in row["path"]]) for row in rows]
        goals = [
            world.places.at_node[nodes[-1]] if row.get("arrived", True) else -1
            for nodes, row in zip(paths, rows, strict=True)
        ]
        opens = np.array([not i or row.get("episode_idx") == 0 for i, row in enumerate(rows)])
        at = np.array([row["line"] for row in rows])
        trips = Trips(name, paths, np.array(goals), opens, np.arange(len(rows)), at, str(path))
        desire, belief = (
            np.array([row[key] for row in rows], float) if key in rows[0] else None
            for key in ("desire_vector", "belief_vector")
        )
        agent = Agent(trips, Labels(desire, belief, rows[0].get("character")))
        possible = np.array([can_walk(world, trips, trip) for trip in range(len(trips))])
        if not possible.all():
            if not skip_invalid:
                raise ImpossibleTripError(
                    f"{trips.where(int(possible.argmin()))}: the planner {world.planner.kind!r} "
                    "cannot produce this path."
                )
            warnings.warn(f"Skipped {(~possible).sum()} trips.", SmtomWarning, stacklevel=2)
        log.append(agent.select(np.flatnonzero(possible)))
    return log


def can_walk(world: World, trips: Trips, trip: int) -> bool:
    """Whether the planner can produce a trip's path, or for a trip under way, begin with it."""
    path, goal = trips.paths[trip], trips.goals[trip]
    allowed = world.planner.allowed[path[0]].numpy()
    if goal >= 0:
        return bool(allowed[goal]) and world.planner.log_prob(path, goal) > -np.inf
    likelihood = world.planner.prefix_log_likelihood(path, np.array([len(path)]), world.moment)
    return bool((likelihood[0, allowed] > -np.inf).any())


def write_log(log: Log, path: Path | str, world: World, *, split: str | None = None) -> None:
    """Write a log as JSON Lines, with whatever labels it has."""
    places, ids = world.places, world.streets.json_ids
    names = {frozenset(closed): name for name, closed in world.beliefs.named().items()}
    with files.atomic(Path(path)) as scratch, scratch.open("w", encoding="utf-8") as out:
        for trips, labels in log:
            for trip, position in enumerate(trips.spell_positions.tolist()):
                nodes, goal = [ids[node] for node in trips.paths[trip].tolist()], trips.goals[trip]
                record: dict[str, Any] = {"agent_id": trips.agent}
                record |= {"character": labels.character, "split": split}
                if labels.belief is not None:
                    closed = [places.ids[j] for j in np.flatnonzero(labels.belief[trip] == 0)]
                    record["belief_config"] = names.get(frozenset(closed))
                    record["belief_vector"] = labels.belief[trip].astype(int).tolist()
                    record["false_beliefs"] = closed
                if labels.desire is not None:
                    record["desire_vector"] = labels.desire[trip].tolist()
                if goal >= 0:
                    record["desire"] = places.categories[places.category[goal]]
                    record |= {"goal_poi": places.ids[goal], "goal_node": nodes[-1]}
                else:
                    record["arrived"] = False
                record |= {"start_node": nodes[0], "path": nodes, "episode_idx": position}
                print(json.dumps({k: v for k, v in record.items() if v is not None}), file=out)
