"""Posterior draws of one agent's mind, in the layout that ArviZ reads."""

import os
import warnings
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr

from smtom import files
from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Log, Trips, find_agent, require_log
from smtom.bdi.ruled_out import ruled_out
from smtom.bdi.world import World
from smtom.btom.engines import MindDraws
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, warn
from smtom.evaluation.resampling import guide_draws, resampled_draws
from smtom.io.logs.answers import thing_axis, trait_axes
from smtom.workers import SERIAL, Workers

HIGHEST_R_HAT = 1.01
MOST_ENTRIES = 500_000_000  # Of `closed`, at a byte each, or four if some are NaN.


def posterior_draws(
    posterior: Posterior,
    log: Log,
    agent: str | int | None = None,
    *,
    run: Run | None = None,
    uncorrected: bool = False,
    workers: Workers = SERIAL,
) -> xr.DataTree:
    """Draws of an agent's mind given all of its trips, except a last one that is under way.

    Each chain is an independent run of the sampler, and each of its particles is a draw. The group
    `posterior` has, after [chain, draw]: `character` [character_name], one for the character drawn;
    `desire` [place], or [trip, place] where it varies; `closed` [trip, place or thing], one where
    it is believed closed before the trip and NaN where the world cannot close it; and each trait
    under its name. The Dirichlet desires add `category_preferences` [category] and
    `place_preferences` [place].

    Args:
        agent: the agent's id, which can be left out if the log has no other.
        run: propose draws by its guide, and resample them by the model's density. The sampler
            draws instead if the run does not trust itself with this log, or if the weights fail.
            The attribute `drawn_by` is "resampled guide" or "sampler".
        uncorrected: keep the guide's draws as they are. `drawn_by` is then "guide".
    """
    require_log(log, posterior.world.places)
    world, trips = posterior.world, _finished_trips(log, agent)
    entries = posterior.chains * posterior.particles * len(trips) * len(world.places.things)
    if entries > MOST_ENTRIES:
        raise SmtomError(
            f"The draws of {len(trips):,} trips would take over {MOST_ENTRIES / 1e6:.0f} MB. "
            "Use fewer --particles or --chains."
        )
    chains, drawn_by = None, "guide" if uncorrected else "resampled guide"
    if run is not None:
        run.require(world)
        chains = (guide_draws if uncorrected else resampled_draws)(run, posterior, trips)
    if chains is None:
        drawn_by = "sampler"
        tasks = [(number,) for number in range(posterior.chains)]
        chains = list(workers.map(partial(chain_draws, posterior, trips), tasks))
    each = [_variables(world, draws) for draws in chains]
    variables = {
        n: (axes, np.stack([own[n][1] for own in each])) for n, (axes, _) in each[0].items()
    }
    axes, closed = variables["closed"]
    if (blank := ruled_out(world, trips.truth) & ~closed.any((0, 1))).any():
        variables["closed"] = axes, np.where(blank, np.float32("nan"), closed)
    drawn = xr.Dataset(
        {name: (["chain", "draw", *axes], values) for name, (axes, values) in variables.items()},
        coords={
            "chain": range(posterior.chains),
            "draw": range(posterior.particles),
            "character_name": list(world.characters),
            "category": list(world.places.categories),
            "place": list(world.places.ids),
            thing_axis(world): list(world.places.things),
            "trip": trips.numbers,
        },
        attrs={
            "agent": str(trips.agent),
            "seed": str(posterior.seed),
            "drawn_by": drawn_by,
            "inference_library": "smtom",
            "inference_library_version": version("smtom"),
        },
    )
    goals = xr.Dataset({"goal": ("trip", trips.goals)}, {"trip": trips.numbers})
    spells = xr.Dataset({"spell": ("trip", trips.spells)}, {"trip": trips.numbers})
    return xr.DataTree.from_dict(
        {"posterior": drawn, "observed_data": goals, "constant_data": spells}
    )


def chain_draws(posterior: Posterior, trips: Trips, number: int = 0) -> MindDraws:
    """The draws of one run of the sampler, once it has observed all the trips."""
    chain = posterior.chain(trips, number)
    for _trip in chain:
        pass
    return chain.draws()


def write_draws(draws: xr.DataTree, path: Path | str, *, overwrite: bool = False) -> None:
    """Save draws as netCDF, which `arviz.from_netcdf` opens.

    Args:
        draws: what `posterior_draws` returned.
    """
    files.refuse_existing(Path(path), overwrite=overwrite)
    packed = {"/posterior": {"closed": {"zlib": True}}}
    # HDF5 crashes the process if one of its writes fails, so it writes only to memory.
    files.write(Path(path), bytes(draws.to_netcdf(engine="h5netcdf", encoding=packed)))


def convergence(draws: xr.DataTree) -> pd.DataFrame:
    """For each variable, the worst rank-normalised R-hat and bulk ESS among entries that vary.

    It warns of an R-hat above 1.01. Draws come in no order, so the ESS is lowered only by
    disagreement between chains, and can overstate what related particles are worth.

    Args:
        draws: what `posterior_draws` returned.
    """
    arviz, rows = _arviz(), []
    for name, variable in draws["posterior"].data_vars.items():
        entries = variable.values.reshape(*variable.shape[:2], -1)
        varied = entries[..., np.ptp(entries, axis=(0, 1)) > 0]
        r_hat = ess = np.nan
        if varied.size:
            varied = np.unique(varied, axis=-1).astype(float)
            flat = xr.Dataset({"x": (("chain", "draw", "entry"), varied)})
            with np.errstate(divide="ignore", invalid="ignore"):
                r_hat, ess = float(arviz.rhat(flat)["x"].max()), float(arviz.ess(flat)["x"].min())
        rows.append((name, r_hat, ess))
    table = pd.DataFrame(rows, columns=["variable", "r_hat", "ess"])
    if unsettled := list(table["variable"][table["r_hat"] > HIGHEST_R_HAT]):
        warn(
            f"The chains disagree about {', '.join(unsettled)}: R-hat is above {HIGHEST_R_HAT}. "
            "Raise --particles."
        )
    return table


def _arviz() -> ModuleType:
    """ArviZ 0.23 announces 1.0 on import, and fails if it cannot note that in its cache folder."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            return import_module("arviz")
        except OSError:
            with TemporaryDirectory() as cache, patch.dict(os.environ, XDG_CACHE_HOME=cache):
                return import_module("arviz")


def _finished_trips(log: Log, agent: str | int | None) -> Trips:
    trips = find_agent(log, agent).trips
    if trips.goals[-1] >= 0:
        return trips
    if len(trips) == 1:
        raise SmtomError(f"{trips.where(0)}: the agent has no finished trip to draw a mind from.")
    warn("The trip that is still under way is left out.")
    return trips.select(np.arange(len(trips) - 1))


def _variables(world: World, draws: MindDraws) -> dict[str, tuple[list[str], np.ndarray]]:
    """One chain's draws [draw, ...] by name, each with its further axes."""
    sites, places = {name: value.numpy() for name, value in draws.sites.items()}, world.places
    character = np.eye(len(world.characters), dtype="i1")[sites["character"]]
    found = {"character": (["character_name"], character)}
    if "category_preferences" in world.desires.unreported:
        within = np.ones((len(character), len(places)))
        for name, members in zip(places.categories, places.members, strict=True):
            within[:, members] = sites.get(f"place_preferences_{name}", 1.0)
        found["category_preferences"] = ["category"], sites["category_preferences"]
        found["place_preferences"] = ["place"], within
    belief = draws.belief.numpy()
    closed = (~belief).astype("i1") if belief.dtype == bool else 1 - belief
    found["desire"] = ["trip", "place"] if world.desire_varies else ["place"], draws.desire.numpy()
    found["closed"] = ["trip", thing_axis(world)], closed
    return found | {n: (trait_axes(n, sites[n].ndim - 1), sites[n]) for n in world.traits}
