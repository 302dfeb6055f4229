"""`observe`: the program run on all minds at once, with one path held fixed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from smtom.bdi.assumptions.starts import TaskStart
from smtom.bdi.conditioned import before_trip, observed_mind, observed_start
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.simulate import on_its_own
from smtom.bdi.tasks.beliefs import true_things
from smtom.bdi.tasks.paths import PathReader
from smtom.bdi.tasks.rational import TABLES, Rational
from smtom.bdi.tasks.table import table_of
from smtom.bdi.walks.task import TaskWalk
from smtom.bdi.world import World
from smtom.btom.engines import Enumeration
from smtom.btom.stimulus.observed import Hypotheses, Observed
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import seeded

MOST_HYPOTHESES = 5_000_000  # Of a mind, a truth and a setting.


def observe(
    world: World,
    path: str | Iterable[Any],
    *,
    truth: str | None = None,
    view: str | None = None,
    particles: int = 2000,
    seed: int = 0,
    **settings: Any,
) -> Observed:
    """What one path says about the agent who made it, at each of its steps.

    The answers are exact unless the mind has a continuous trait.

    Args:
        world: a world with a task, from `task_world` or from `grid_world` with a policy.
        path: actions, cells or states, in any mixture. It begins with the start, unless the task
            has only one. It need not finish: end it with "stop" to say that it did. An entry
            `...` is a gap of any number of unseen steps.
        truth: the name of the true possible world. If it is left out, it is inferred.
        view: the name of the true possible world, for an observer who is not told it but is shown
            what the agent sees there.
        particles: how many values of the continuous traits are drawn from their prior.
        seed: fixes the draws of those traits.
        settings: any of `Rational`'s, in place of the world's. For a number, a reward or a cost,
            several values make a grid that is answered in one pass, as in `beta=[1, 2, 4]` or
            `costs={"mud": [1, 5]}`. Each then has a column in the answers.
    """
    if not isinstance(getattr(world, "policy", None), Rational):
        raise UnsupportedError(
            "observe needs a world with a task: use task_world, or mark a start with @ in "
            "grid_world's text. On a map of streets, use `infer` or `watch`."
        )
    if not 1 <= particles <= 1_000_000:
        raise SmtomError("Use 1 to 1,000,000 particles.")
    if truth is not None and view is not None:
        raise SmtomError("Give the true world as `truth` or as `view`, and not as both.")
    world, grid = with_settings(world, settings)
    reader = PathReader.of(table_of(world.places))
    start, clues = reader.read(reader.entries(path))
    if start is None and (world.starts_are_evidence or not isinstance(world.start, TaskStart)):
        raise UnsupportedError("Only the task's own starts can be inferred. Give the path's start.")
    with seeded("observe", seed), torch.no_grad(), on_its_own():
        minds = _hypotheses(world, _at_start(world, start, truth), particles, grid)
        walk = TaskWalk(world, minds.facts, 0)
        shown = None if view is None else torch.from_numpy(true_things(world.places, view))
        shown = None if shown is None else walk.plan.table.as_worlds(shown)
        forward = walk.forward(start, clues, shown)
        reader.require_possible(walk.plan.graph, clues, forward.trellis)
        return Observed(minds, walk, forward, shares_view=view is not None)


def with_settings(world: World, settings: Mapping[str, Any]) -> tuple[World, dict[str, np.ndarray]]:
    """The world with some settings of its policy, and those that have several values, by trait."""
    agent, grid = world.policy, {}
    assert isinstance(agent, Rational)

    def first(name: str, given: Any) -> Any:
        if isinstance(given, Mapping) or not isinstance(given, Iterable):
            return given
        if getattr(given, "ndim", 1) == 0:
            return given
        try:
            grid[name] = np.array(list(given), float).reshape(len(list(given)))
            return float(grid[name][0])
        except (TypeError, ValueError, IndexError):
            raise SmtomError(f"Give {name} a number, or a list of numbers.") from None

    changed = {}
    for name, given in settings.items():
        if name not in type(agent).model_fields:
            known = ", ".join(type(agent).model_fields)
            raise SmtomError(f"Rational has no setting {name!r}. It has {known}.")
        if name in TABLES and isinstance(given, Mapping):
            entries = {key: first(f"{TABLES[name]}.{key}", one) for key, one in given.items()}
            changed[name] = getattr(agent, name) | entries
        else:
            changed[name] = first(name, given) if name in (*agent.numbers, "lookahead") else given
    if not changed:
        return world, {}
    for name, values in grid.items():
        agent.require_valid(name, torch.from_numpy(values))
        if name in changed:  # So that it is checked against the other settings.
            changed[name] = float(values.max())
    return world.replace(policy=agent.replace(**changed)), grid


def _at_start(world: World, start: int | None, truth: str | None) -> Trips:
    """A log of one trip that has just begun."""
    unknown = np.full(len(world.places.things), np.nan)
    things = unknown if truth is None else true_things(world.places, truth)
    if start is None:  # Any of the task's will do, since they share one graph.
        start = int(table_of(world.places).starts[0])
    number = np.zeros(1, int)
    paths, opens = [np.array([start])], np.ones(1, bool)
    return Trips("stimulus", paths, number - 1, opens, number, number, truth=things[None])


def _hypotheses(
    world: World, trips: Trips, particles: int, grid: Mapping[str, np.ndarray]
) -> Hypotheses:
    """Every mind and truth, with an axis for each setting, each finite site, and the draws."""

    def run_program(count: int, *, listing: bool) -> tuple[Facts, Enumeration]:
        with Enumeration(count, rank=1, listing=listing, scoring=False) as run:
            facts = before_trip(world, observed_mind(world), None, trips, 0)
            return observed_start(world, facts, trips, 0), run

    facts, run = run_program(1, listing=True)
    if run.drawn:  # What is drawn may depend on the character, which must then be drawn too.
        facts, run = run_program(particles, listing=len(world.characters) == 1)
    count = particles if run.drawn else 1
    shape = np.broadcast_shapes(facts.shape, run.log_weight.shape, (count,))
    if (size := np.prod([*shape, *map(len, grid.values())])) > MOST_HYPOTHESES:
        raise UnsupportedError(
            f"The minds, truths and settings make {size:,} combinations, and there may be "
            f"{MOST_HYPOTHESES:,}. Give the traits, beliefs or settings fewer values, or use fewer "
            "particles."
        )
    axes = {
        name: torch.from_numpy(values).reshape(-1, *[1] * (len(grid) - axis - 1 + len(shape)))
        for axis, (name, values) in enumerate(grid.items())
    }
    log_prior = (run.log_weight - np.log(count)).expand(shape)
    return Hypotheses(facts.with_numbers(axes), log_prior, grid, bool(run.drawn))
