"""Runs for many worlds, set against the posterior in worlds that their training never had."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from tqdm import tqdm

from smtom.amortized.runs.run import Run
from smtom.amortized.worlds.families import family_named
from smtom.bdi.logs import Log
from smtom.bdi.simulate import draw
from smtom.btom.posterior import PARTICLES, Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import attribute
from smtom.evaluation.methods import name_runs
from smtom.randomness import stream
from smtom.stats.metrics import kl, total_variation
from smtom.workers import SERIAL, Workers

METRICS = ("goal_kl", "closed_error", "desire_error", "doubted", "trusted_desire_error")
_SPELLS = (4,) * 8
_FEWEST_WORLDS = 5  # For an interval.


def compare_on_worlds(
    runs: Run | Sequence[Run],
    *,
    worlds: int = 8,
    agents: int = 5,
    seed: int = 0,
    particles: int = PARTICLES,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> pd.DataFrame:
    """Score runs for many worlds on worlds that were held out from their training.

    Args:
        runs: a run or a list of runs, all trained on one family of worlds.
        worlds: how many worlds to draw from that family's `held_out`.
        agents: how many agents to simulate in each world, with 32 trips in spells of four.
        seed: fixes the worlds, the agents and the posterior's sampler.
        particles: how many hypotheses about the mind each run of the sampler keeps.
        workers: the processes or the cluster that compute the posterior.
        progress: draw a progress bar on standard error.

    Returns:
        A row for each run and world, with the network's own distance from the posterior: `goal_kl`
        in nats, as a mean over four reveals; `closed_error`, the mean absolute difference in
        P(closed); and `desire_error`, in total variation. `doubted` is the share of questions that
        the run does not trust, and `trusted_desire_error` is over the others, which `infer` leaves
        to the network. `attrs["means"]` has each one's mean and 95% interval over worlds.
    """
    named = name_runs([runs] if isinstance(runs, Run) else runs)
    families = {run.settings.worlds for run in named.values()}
    if len(families) != 1 or (name := families.pop()) is None:
        raise SmtomError("Give runs that `amortize --worlds` trained on one family of worlds.")
    rows = []
    for number in tqdm(range(worlds), "worlds", disable=not progress, leave=False):
        world = family_named(name).held_out(stream("held-out world", seed, number))
        log = draw(world, agents, _SPELLS, seed=f"held-out world {seed} {number}").log(world)
        exact = attribute(Posterior(world, particles, seed=seed), log, workers=workers)
        about = {"world": number, "places": len(world.places), "characters": len(world.characters)}
        about |= {"beliefs": world.beliefs.kind, "choice": world.choice.kind}
        for method, run in named.items():
            rows.append({"method": method, **about, **distances(run.in_world(world), log, exact)})
    table = pd.DataFrame(rows)
    table.attrs["means"] = [
        {"method": method, "metric": metric, **_mean(own[metric].dropna().to_numpy())}
        for method, own in table.groupby("method", sort=False)
        for metric in METRICS
        if own[metric].notna().any()
    ]
    return table


def distances(run: Run, log: Log, exact: xr.Dataset) -> dict[str, float]:
    """The `METRICS` of a run on a log, given the posterior's answers; NaN for a missing field."""
    found = attribute(run, log, exact.reveal.values.tolist())
    scores = dict.fromkeys(METRICS, np.nan)
    scores["goal_kl"] = kl(exact.goal.values, found.goal.values).mean()
    if "closed" in found:
        scores["closed_error"] = np.abs(exact.closed.values - found.closed.values).mean()
    if "desire" in found:
        errors = total_variation(exact.desire.values, found.desire.values)
        scores["desire_error"] = errors.mean()
        if (trusted := found.trusted.values.all(1)).any():
            scores["trusted_desire_error"] = errors[trusted].mean()
    scores["doubted"] = 1 - found.trusted.values.mean()
    return {name: float(value) for name, value in scores.items()}


def _mean(values: np.ndarray) -> dict[str, float | None]:
    """The mean of scores that cannot be negative, with Student's interval."""
    mean = float(values.mean())
    if len(values) < _FEWEST_WORLDS:
        return {"value": mean, "low": None, "high": None}
    half = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return {"value": mean, "low": max(mean - half, 0.0), "high": mean + half}
