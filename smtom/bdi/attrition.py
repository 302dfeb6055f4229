"""Simulated agents whose logs end early, because they are left with no goal to choose."""

import numpy as np

from smtom.bdi.assumptions.starts import HomeStart
from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.errors import SmtomError, warn


def dead_ends(world: World) -> list[str]:
    """A sentence for each place or named belief that leaves an agent with nowhere to go."""
    ids, onward = world.places.ids, world.planner.allowed.numpy()[world.places.nodes]
    chained = isinstance(world.start, HomeStart)  # Each trip starts where the last one ended.
    found = []
    if chained:
        for place in np.flatnonzero(~onward.any(axis=1)):
            found.append(f"No place can be reached from {ids[place]!r}, so a log ends there.")
    for name, closed in world.beliefs.named().items():
        is_open = world.beliefs.vectors([closed]).numpy()[0, : len(ids)] > 0
        stuck = is_open & onward.any(axis=1) & ~(onward & is_open).any(axis=1)
        if not is_open.any():
            found.append(f"The belief {name!r} closes every place, so a log ends with it.")
        elif chained and stuck.any():
            found.append(
                f"Under the belief {name!r} no open place can be reached from "
                f"{ids[stuck.argmax()]!r}, so a log ends there."
            )
    return found


def check_split(world: World, split: str, log: Log, agents: int, trips_each: int) -> None:
    """Warn of a split that has lost trips, and refuse one that has none left."""
    made, planned = sum(len(trips) for trips, _ in log), agents * trips_each
    if made == planned:
        return
    cause = " ".join(dead_ends(world)[:3]) or (
        "A log ends when its agent believes that every place within reach is closed."
    )
    if not log:
        raise SmtomError(
            f"The split {split} is empty: all {agents:,} agents' logs ended before it. {cause} "
            "Connect or open more places."
        )
    warn(
        f"The split {split} has {len(log):,} of {agents:,} agents and only {made:,} of "
        f"{planned:,} trips, so its scores are those of the survivors. {cause}"
    )
