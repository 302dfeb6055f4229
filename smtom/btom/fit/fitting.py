"""A world's parameters, estimated from a log without labels."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from smtom.bdi.characters import Character
from smtom.bdi.logs import Log, Trips, in_id_order, require_log
from smtom.bdi.world import World
from smtom.btom.fit.coordinates import COLUMNS
from smtom.btom.fit.names import CONCENTRATIONS, Request, fittable
from smtom.btom.fit.parameters import declared_in
from smtom.btom.fit.stages import Fitting
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import stream
from smtom.workers import SERIAL, Workers

DRAWS = 256


class Fit(NamedTuple):
    """A fitted world.

    Attributes:
        world: the fitted world, with every estimate in place.
        estimates: a row for each `parameter`, with its `value`, a 95% interval from `low` to
            `high`, whether it is `identified` (standard error under 0.75, in log or logit), and
            `mc_share`, its Monte Carlo error over its whole standard error. Each Dirichlet also
            has rows for its total and its means, and an array has one for each entry. A module's
            weights have none. `attrs["fitted"]` names what was free.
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
        world: the world to fit. Its values are where the fit starts, and the centre of the prior.
        log: the trips to learn from. Any labels are not used.
        fix: the names of what to keep as it is, such as "planner.temperature", "characters" or
            "all".
        free: the names of what to estimate in spite of `fix`. A `switch_rate` or `aware_rate` of
            zero is estimated only if it is named here.
        characters: replace the world's characters by this many, found in the log.
        draws: how many draws of each agent's mind a round of fitting uses, where minds are sampled.
        seed: fixes those draws.
        skip_invalid: leave out, with a warning, what the world cannot produce.
        engine: the posterior's algorithm: "auto", "fast" or "general".
        workers: the processes or the cluster that draw the minds.
        progress: draw a progress bar.
    """
    require_log(log, world.places)
    if draws < 16:
        raise SmtomError("Use at least 16 draws.")
    if characters is not None:
        if CONCENTRATIONS not in fittable(world):
            raise UnsupportedError(
                f"Characters are found by their Dirichlet priors, which the desires "
                f"{type(world.desires).__name__} do not use. List them in the world instead."
            )
        numbers = range(1, characters + 1)
        world = world.replace(characters={f"character_{n}": Character() for n in numbers})
    log, request = in_id_order(log), Request(fix, free)
    agents = _evidence(world, log)
    fitting = Fitting(world, agents, request, draws, seed, skip_invalid, engine, workers, progress)
    fitting.run()
    world, names = fitting.world, list(fitting.names)
    if names:
        world = world.having_learned((trips for trips, _ in log), names)
    tables = [table for table in fitting.tables if len(table)] or [pd.DataFrame(columns=COLUMNS)]
    estimates = pd.concat(tables).drop_duplicates("parameter", keep="last", ignore_index=True)
    estimates.attrs = {"fitted": names, "agents": len(agents), "trips": sum(map(len, agents))}
    return Fit(world, estimates)


def plausible_worlds(
    world: World,
    log: Log,
    count: int = 20,
    seed: int = 0,
    *,
    fix: Collection[str] = (),
    skip_invalid: bool = False,
    workers: Workers = SERIAL,
) -> list[World]:
    """Worlds around a fitted one, whose parameters vary as much as its intervals say.

    An answer's spread over them is the part of its uncertainty that comes from the parameters.
    Counts, modules, the sight, and numbers that sit on a bound stay as they are. It takes about as
    long as `fit`.

    Args:
        world: the fitted world.
        log: the trips that it was fitted to.
        count: how many worlds to draw.
        seed: of the draws.
        fix: what else to keep as it is, as for `fit`.
        skip_invalid: as for `fit`.
        workers: as for `fit`.
    """
    require_log(log, world.places)
    kept = [
        one.name
        for one in declared_in(world)
        if one.in_module or one.role == "sight" or one.is_on_a_bound
    ]
    agents, request = _evidence(world, in_id_order(log)), Request([*fix, *kept], ())
    fitting = Fitting(world, agents, request, DRAWS, seed, skip_invalid, "auto", workers, False)
    fitting.run()
    worlds = [world] * count
    for stage, (space, _, covariance, _) in enumerate(fitting.estimates):
        if covariance is None:
            raise UnsupportedError(
                f"These {space.declared_size:,} parameters are too many to have intervals. Keep "
                "some as they are with --fix."
            )
        rng = stream(seed, "plausible", stage)
        points = rng.multivariate_normal(
            np.zeros(len(space)), covariance.numpy(), count, method="eigh"
        )
        worlds = [
            space.beside(**one.assumptions, characters=one.characters).world(torch.tensor(point))
            for one, point in zip(worlds, points, strict=True)
        ]
    return worlds


def _evidence(world: World, log: Log) -> list[Trips]:
    """The trips that a fit rests on."""
    return [trips for trips, _ in log] if world.decides_on_the_way else until_finished(log)


def until_finished(log: Log) -> list[Trips]:
    """Each agent's trips up to its last finished one, for the agents that have any."""
    finished = [(trips, np.flatnonzero(trips.goals >= 0)) for trips, _ in log]
    found = [
        trips if own[-1] + 1 == len(trips) else trips.select(np.arange(own[-1] + 1))
        for trips, own in finished
        if len(own)
    ]
    if not found:
        raise SmtomError("The log has no finished trip. Fitting needs trips that reach a place.")
    return found
