"""Which world fits best: the one that gives held-out agents' trips the highest probability."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp
from tqdm import tqdm

from smtom.bdi.held_out import Masks, learned_trips, nothing_left
from smtom.bdi.logs import Log, Trips, in_id_order, require_log
from smtom.bdi.world import World
from smtom.btom.fit.fitting import Fit, fit, until_finished
from smtom.btom.fit.names import check_names, fittable, relevant
from smtom.btom.fit.paths import route_log_probs, start_log_prob
from smtom.btom.posterior import CHAINS, PARTICLES, Posterior, chains_of
from smtom.errors import ImpossibleTripError, SmtomError
from smtom.randomness import stream
from smtom.stats.bootstrap import FEWEST_CLUSTERS
from smtom.workers import SERIAL, Workers


class WorldComparison(NamedTuple):
    """Worlds fitted to the same agents, and scored on others.

    Attributes:
        table: a row for each `world`, the best first. `log_density` is the mean per held-out agent,
            in nats, and the sum of `goals` and `routes`. `difference` is from the best world, with
            its paired `standard_error`, which needs five agents. `impossible` counts agents who
            have probability zero.
        log_density: [world, agent, part] as from `log_predictive`.
        fits: what `fit` returned for each world, by its name.
    """

    table: pd.DataFrame
    log_density: xr.DataArray
    fits: dict[str, Fit]


def log_predictive(
    posterior: Posterior, log: Log, *, workers: Workers = SERIAL, progress: bool = False
) -> xr.DataArray:
    """[agent, part] log P(`goals` | starts) and log P(`routes` | goals), up to each last arrival.

    The mind is integrated out. What the posterior's world cannot produce gets −inf. Whatever
    depends on the mind counts among the `goals`: the routes under sight, say, or such starts.
    Trips that the world has learned from are given, and not scored.

    Args:
        posterior: the `Posterior` of the world to score.
        log: the agents to score.
        workers: the processes or the cluster that compute the posterior.
        progress: draw a progress bar.
    """
    require_log(log, posterior.world.places)
    return _predictive(posterior, *_unlearned([posterior.world], log), workers, progress)


def _unlearned(worlds: Sequence[World], log: Log) -> tuple[list[Trips], Masks]:
    """The agents who have a finished trip that none of the worlds learned from, and those trips."""
    agents = until_finished(log)
    ended = [agent for agent in log if (agent.trips.goals >= 0).any()]
    (learned,) = learned_trips(worlds, [ended])
    new = [~own[: len(trips)] for trips, own in zip(agents, learned, strict=True)]
    left = [(own & (trips.goals >= 0)).any() for trips, own in zip(agents, new, strict=True)]
    if not any(left):
        raise nothing_left(sum(int(own.sum()) for own in learned))
    return list(compress(agents, left)), list(compress(new, left))


def _predictive(
    posterior: Posterior, agents: Sequence[Trips], scored: Masks, workers: Workers, progress: bool
) -> xr.DataArray:
    found = workers.map(partial(_log_density, posterior), zip(agents, scored, strict=True))
    shown = tqdm(found, "held out", len(agents), leave=False, disable=not progress, delay=2)
    names = np.array([trips.agent for trips in agents], dtype=object)
    return xr.DataArray(list(shown), {"agent": names, "part": ["goals", "routes"]})


def compare_worlds(
    worlds: Mapping[str, World],
    log: Log,
    held_out: Log | None = None,
    *,
    held_out_share: float = 0.3,
    fix: Collection[str] = (),
    free: Collection[str] = (),
    particles: int = PARTICLES,
    chains: int = CHAINS,
    seed: int = 0,
    engine: str = "auto",
    workers: Workers = SERIAL,
    progress: bool = False,
    **options: Any,
) -> WorldComparison:
    """Fit each world to `log`, and score it on `held_out` or on a random share of the agents.

    What a world cannot produce is left out of its fit, but not of its score. Held-out trips that
    any of the fitted worlds has learned from are not scored.

    Args:
        worlds: the rivals, by name. They share a map and places.
        held_out: the log on which the fitted worlds are scored.
        held_out_share: without `held_out`, the share of `log`'s agents that is set aside for it.
        fix: what to keep as it is, as for `fit`. With ["all"], the worlds are scored as they are.
        free: what to estimate in spite of `fix`. A name applies to each world that has it.
        **options: further arguments of `fit`.
    """
    first = next(iter(worlds.values()))
    for name, world in worlds.items():
        if parts := sorted({"map", "places"} & set(first.differences(world))):
            raise SmtomError(f"{name}: worlds that are compared must have the same {parts[0]}.")
    check_names(worlds.values(), [*fix, *free])
    # This refuses bad settings before the work starts.
    Posterior(first, particles, chains, engine=engine)
    require_log(log, first.places)
    if held_out is None:
        log, held_out = _split(in_id_order(log), held_out_share, seed)
    # Worlds are comparable only on the same data, so if one explains the starts, all must.
    with_starts = any(world.starts_are_evidence for world in worlds.values())
    options |= {"seed": seed, "engine": engine, "workers": workers, "progress": progress}
    options["skip_invalid"] = True
    fits, scores = {}, []
    for name, world in worlds.items():
        known = fittable(world)
        fits[name] = fit(
            world, log, fix=relevant(known, fix), free=relevant(known, free), **options
        )
    agents, scored = _unlearned([found.world for found in fits.values()], in_id_order(held_out))
    for world, _ in fits.values():
        posterior = Posterior(world, particles, chains, seed, engine)
        scores.append(_predictive(posterior, agents, scored, workers, progress))
        if with_starts and not world.starts_are_evidence:
            starts = map(partial(_start_density, world), agents, scored)
            scores[-1].loc[{"part": "goals"}] += list(starts)
    density = xr.concat(scores, pd.Index(list(worlds), name="world"))
    return WorldComparison(_ranked(density), density, fits)


def _log_density(posterior: Posterior, trips: Trips, scored: np.ndarray) -> tuple[float, float]:
    totals = []  # [chain, trip + 1] the log evidence of the trips before each.
    for chain in chains_of(posterior, trips):
        with suppress(ImpossibleTripError):
            list(chain)
        missing = [-np.inf] * (len(trips) - len(chain.log_evidence))
        totals.append(np.cumsum([0, *chain.log_evidence, *missing]))
    pooled = logsumexp(totals, axis=0)
    goals = np.diff(pooled)[scored].sum() if pooled[-1] > -np.inf else -np.inf
    return float(goals), float(route_log_probs(posterior.world, trips)[scored].sum())


def _start_density(world: World, trips: Trips, scored: np.ndarray) -> float:
    """log P(the starts of the scored trips | earlier ones), summed over each run of them."""
    bounds = np.flatnonzero(np.diff(scored, prepend=False, append=False))
    totals = [float(start_log_prob(world, trips.select(np.arange(n)))) if n else 0 for n in bounds]
    return sum(totals[1::2]) - sum(totals[::2])


def _split(log: Log, share: float, seed: int) -> tuple[Log, Log]:
    count = round(share * len(log))
    if not 2 <= count < len(log):
        raise SmtomError(
            f"Holding out {share:.0%} of {len(log):,} agents must leave two to score and one to "
            "fit. Change --held-out-share, or give --held-out LOG."
        )
    held = stream(seed, "held out").permutation(len(log)) < count
    return list(compress(log, ~held)), list(compress(log, held))


def _ranked(density: xr.DataArray) -> pd.DataFrame:
    total = density.values.sum(-1)
    agents, (goals, routes) = total.shape[1], density.values.mean(1).T
    with np.errstate(invalid="ignore"):  # Two worlds may both rule an agent out.
        paired = total - total[total.mean(1).argmax()]
        error = paired.std(1, ddof=1) / np.sqrt(agents) if agents >= FEWEST_CLUSTERS else np.nan
        difference = paired.mean(1)
    columns = {
        "world": density.world.values,
        "log_density": total.mean(1),
        "goals": goals,
        "routes": routes,
        "difference": difference,
        "standard_error": error,
        "impossible": np.isneginf(total).sum(1),
    }
    table = pd.DataFrame(columns).sort_values("log_density", ascending=False, kind="stable")
    table.attrs["agents"] = agents
    return table.reset_index(drop=True)
