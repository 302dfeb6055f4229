"""A world's parameters, estimated from a log without labels."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.assumptions.habits import CountedHabit, DriftingDesires
from smtom.bdi.assumptions.starts import NodeStart
from smtom.bdi.characters import Character
from smtom.bdi.logs import Log, Trips, in_id_order, require_log
from smtom.bdi.world import World
from smtom.btom.fit.counted import counting_roles, fit_counted, is_counted, with_clock
from smtom.btom.fit.mcml import LAST_ROUND, Rounds
from smtom.btom.fit.parameters import COLUMNS, Coordinates, Declared
from smtom.btom.fit.paths import fit_paths, is_direct
from smtom.btom.fit.samplers import sampler_for, shares_draws
from smtom.btom.fit.sight import fit_sight
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import threads
from smtom.workers import SERIAL, Workers

DRAWS = 256
MOST_PARAMETERS = 2000
MOST_NUMBERS = 300_000_000  # In the last round's draws.
_WEIGHTS, _CONCENTRATIONS = "characters.weights", "characters.concentrations"
_STARTS = "start.weights"
_OFF_AT_ZERO = ("beliefs.switch_rate", "beliefs.aware_rate")


class Fit(NamedTuple):
    """A fitted world.

    Attributes:
        world: with every estimate in place.
        estimates: a row for each `parameter`, with its `value`, a 95% interval from `low` to
            `high`, whether it is `identified` (standard error under 0.75, in log or logit), and
            `mc_share`, its Monte Carlo error over its whole standard error. Each Dirichlet also
            has rows for its total and its means. `attrs["fitted"]` names what was free.
    """

    world: World
    estimates: pd.DataFrame


def fit(
    world: World,
    log: Log,
    *,
    fix: Collection[str] = (),
    free: Collection[str] = (),
    characters: int | None = None,
    draws: int = DRAWS,
    seed: int = 0,
    skip_invalid: bool = False,
    engine: str = "auto",
    workers: Workers = SERIAL,
    progress: bool = False,
) -> Fit:
    """Maximise the marginal likelihood of a log's trips, under a weak prior about `world`.

    Args:
        fix: what to keep as it is, as "planner.temperature", "characters" or "all".
        free: what to estimate in spite of `fix`; and a `switch_rate` or `aware_rate` of zero.
        characters: replace the world's characters by this many, found in the log.
        draws: of each agent's mind, in each round.
        skip_invalid: leave out, with a warning, what the world cannot produce.
        engine: as for `Posterior`.
    """
    require_log(log, world.places)
    log = in_id_order(log)
    agents = [trips for trips, _ in log] if world.decides_on_the_way else until_finished(log)
    if _is_free("choice.counts", world, fix, free):
        world = with_clock(world, agents)
    check_names([world], [*fix, *free])
    if characters is not None:
        if _CONCENTRATIONS not in fittable(world):
            raise UnsupportedError(
                f"Characters are found by their Dirichlet priors, which the desires "
                f"{type(world.desires).__name__} do not use. List them in the world instead."
            )
        numbers = range(1, characters + 1)
        world = world.replace(characters={f"character_{n}": Character() for n in numbers})
    names = [name for name in fittable(world) if _is_free(name, world, fix, free)]
    declared = [d for d in _declared(world) if d.name in names]
    counted = [d for d in declared if is_counted(world, d)]
    declared = [d for d in declared if d not in counted]
    roles = [role for role in counting_roles(world) if f"{role}.counts" in names]
    tables: list[pd.DataFrame] = []
    if counted or roles:
        finished = [trips.select(np.flatnonzero(trips.goals >= 0)) for trips in until_finished(log)]
        with threads(1):
            world, tables = fit_counted(world, finished, counted, roles)
    direct = [d for d in declared if is_direct(world, d.role)]
    of_sight = [d for d in declared if d.role == "sight"]
    minds = Coordinates(
        world,
        [d for d in declared if d not in direct + of_sight],
        weights=_WEIGHTS in names,
        concentrations=_CONCENTRATIONS in names,
    )
    _check_size(minds, agents, draws)
    with threads(1):
        if direct:
            world, table = fit_paths(Coordinates(world, direct), agents, skip_invalid=skip_invalid)
            minds = minds.beside(**{d.role: getattr(world, d.role) for d in direct})
            tables.append(table)
        if len(minds) or of_sight:
            # A rate that starts on zero is moved off it, which may call for the other engine.
            start = minds.world(torch.zeros(len(minds)).double())
            sampler = sampler_for(start, agents, engine, workers)
            rounds = Rounds(sampler, draws, seed, skip_invalid, progress)
            world, more = _fit_latent(minds, of_sight, rounds)
            tables += more
    if _STARTS in names:
        world = world.replace(start=world.start.counted([trips for trips, _ in log]))
    if names:
        world = world.having_learned((trips for trips, _ in log), names)
    estimates = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
    estimates.attrs = {"fitted": names, "agents": len(agents), "trips": sum(map(len, agents))}
    return Fit(world, estimates)


def _fit_latent(
    minds: Coordinates, of_sight: list[Declared], rounds: Rounds
) -> tuple[World, list[pd.DataFrame]]:
    """Fit the sight and the minds in turn, each given the other."""
    origin, point, tables = minds.origin, rounds.first_guess(minds), []
    if of_sight:
        world, table = fit_sight(minds.world(point), origin, of_sight, rounds, "first")
        minds = minds.beside(sight=world.sight)
        if not len(minds):
            rounds.draw([world], "last")  # It refuses impossible agents.
            return world, [table]
        point = rounds.climb(minds, point, "first")
        world, table = fit_sight(minds.world(point), origin, of_sight, rounds, "second")
        minds = minds.beside(sight=world.sight)
        tables.append(table)
    world, table = rounds.conclude(minds, rounds.climb(minds, point))
    return world, [*tables, table]


def fittable(world: World) -> list[str]:
    """The names of all that can be estimated in a world."""
    names = [] if isinstance(world.desires, DriftingDesires) else [_WEIGHTS]
    if type(world.desires) is DirichletDesires:
        names.insert(0, _CONCENTRATIONS)
    names += [declared.name for declared in _declared(world)]
    names += [f"{role}.counts" for role in counting_roles(world)]
    if isinstance(world.start, NodeStart):
        names.append(_STARTS)
    return names


def check_names(worlds: Iterable[World], given: Iterable[str]) -> None:
    """Refuse a name for `fix` or `free` that stands for nothing in any of these worlds."""
    known = list(dict.fromkeys(name for world in worlds for name in fittable(world)))
    for name in given:
        if not relevant(known, [name]):
            raise SmtomError(f"There is no {name!r} to fit. Choose from all, {', '.join(known)}.")


def relevant(known: Collection[str], given: Iterable[str]) -> list[str]:
    """Those of the given names that stand for one or more of the known ones."""
    return [name for name in given if any(_matches(own, [name]) for own in known)]


def until_finished(log: Log) -> list[Trips]:
    """Each agent's trips up to its last finished one, for the agents that have any."""
    finished = [(trips, np.flatnonzero(trips.goals >= 0)) for trips, _ in log]
    found = [trips.select(np.arange(own[-1] + 1)) for trips, own in finished if len(own)]
    if not found:
        raise SmtomError("The log has no finished trip. Fitting needs trips that reach a place.")
    return found


def _declared(world: World) -> list[Declared]:
    return [
        Declared(role, setting, *bounds)
        for role, assumption in world.assumptions.items()
        for setting, bounds in assumption.parameters().items()
        if _has_effect(world, role, setting)
    ]


def _has_effect(world: World, role: str, setting: str) -> bool:
    assumption = getattr(world, role)
    if role == "truth" and setting in Beliefs.model_fields:  # It never switches or becomes aware.
        return False
    if setting == "aware_rate":
        return world.truth is not None
    if isinstance(assumption, CountedHabit) and setting in CountedHabit.of_time:
        return assumption.timed
    return True


def _is_free(name: str, world: World, fix: Collection[str], free: Collection[str]) -> bool:
    if name in _OFF_AT_ZERO and not getattr(world.beliefs, name.removeprefix("beliefs.")):
        return name in free  # What never happens in this world starts to only if asked by name.
    return _matches(name, free) or not _matches(name, fix)


def _matches(name: str, given: Collection[str]) -> bool:
    return any(form in given for form in ("all", name, name.split(".")[0]))


def _check_size(space: Coordinates, log: list[Trips], draws: int) -> None:
    places = space.origin.places
    each = len(places) + len(places.categories) + 2 * len(space.stencil)
    agents = sum(not shares_draws(space.origin, trips) for trips in log)
    numbers = agents * LAST_ROUND * draws * each
    if draws < 16:
        raise SmtomError("Use at least 16 draws.")
    if len(space) > MOST_PARAMETERS:
        raise SmtomError(
            f"This fit has {len(space):,} parameters, and the limit is {MOST_PARAMETERS:,}. Use "
            "fewer characters, or pass --fix characters."
        )
    if len(space) and numbers > MOST_NUMBERS:
        raise SmtomError(
            f"The draws for so many agents would take {numbers * 8e-9:.1f} GB, and the limit is "
            f"{MOST_NUMBERS * 8e-9:.1f} GB. Lower --draws, or fit on a sample of the agents."
        )
