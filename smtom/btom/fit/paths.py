"""Fitting what a log shows directly, whatever the mind: routes given goals, starts and truths."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize

from smtom.bdi.assumptions.options import as_options
from smtom.bdi.logs import Trips
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines import route_log_prob
from smtom.btom.fit.parameters import Coordinates
from smtom.errors import ImpossibleTripError, SmtomWarning


def route_log_probs(world: World, trips: Trips) -> np.ndarray:
    """[trip] log P(route | start, goal) where that is the same for every mind; otherwise zero."""
    return np.array([route_log_prob(world, trips, trip) for trip in range(len(trips))])


def covariate_log_prob(world: World, trips: Trips) -> float:
    """log P(an agent's covariates), over those that their distribution could have given."""
    total = 0.0
    for name, prior in world.covariates.items():
        values = torch.tensor(trips.covariates[name], dtype=torch.float64)
        total += float(prior.log_prob(values[prior.support.check(values)]).sum())
    return total


def is_direct(world: World, role: str) -> bool:
    """Whether the likelihood of a role's parameters needs no mind."""
    if getattr(world, role).traits(torch.tensor(0)):
        return False
    if role == "planner":
        return world.routes_are_shared
    if role == "start":
        return not world.starts_are_evidence
    return role in ("truth", "moment")


def fit_paths(
    space: Coordinates, log: Sequence[Trips], *, skip_invalid: bool
) -> tuple[World, pd.DataFrame]:
    """The posterior mode of parameters whose roles are `is_direct`, and their table.

    Finished trips say nothing about the moment of observation, so its parameters keep their prior.
    """
    roles = {declared.role for declared in space.declared}
    owner = np.repeat(np.arange(len(log)), [len(trips) for trips in log])
    owner = np.concatenate([owner, np.arange(len(log))])

    def terms(world: World) -> np.ndarray:
        """[trip + agent] the log-likelihood of each route, and then of all else of each agent."""
        if "planner" in roles:
            routes = [route_log_probs(world, trips) for trips in log]
        else:
            routes = [np.zeros(len(trips)) for trips in log]
        rest = np.array([covariate_log_prob(world, trips) for trips in log])
        if "start" in roles:
            rest += [start_log_prob(world, trips) for trips in log]
        if "truth" in roles:
            rest += [_truth_log_prob(world, trips) for trips in log]
        return np.concatenate([*routes, rest])

    possible = terms(space.world(torch.zeros(len(space)))) > -np.inf
    if not possible.all():
        if not skip_invalid:
            raise ImpossibleTripError(
                f"{log[owner[possible.argmin()]].where(0)}: this world cannot produce one of this "
                "agent's routes, starts or truths. Change that assumption, or pass --skip-invalid."
            )
        message = f"Left out {(~possible).sum():,} routes or starts that this world rules out."
        warnings.warn(message, SmtomWarning, stacklevel=3)

    def by_agent(world: World) -> np.ndarray:
        return np.bincount(owner[possible], terms(world)[possible], len(log))

    return posterior_mode(space, by_agent)


def posterior_mode(
    space: Coordinates, by_agent: Callable[[World], np.ndarray], *, smooth: bool = False
) -> tuple[World, pd.DataFrame]:
    """The best world for log-likelihoods [agent], under the weak prior, and its estimates.

    Args:
        smooth: whether the likelihood is positive everywhere, so that its slope can be followed.
    """

    def loss(point: np.ndarray) -> float:
        return float(point @ point / 2 - by_agent(space.world(torch.from_numpy(point))).sum())

    if smooth:
        options: dict[str, object] = {"eps": 1e-6, "ftol": 1e-5, "maxiter": 60}
        best = minimize(loss, np.zeros(len(space)), method="L-BFGS-B", options=options)
    else:  # It needs no derivatives, and so copes with values that make a route impossible.
        simplex = 0.3 * np.eye(len(space) + 1, len(space), -1)
        options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 0.002}
        best = minimize(loss, simplex[0], method="Nelder-Mead", options=options)
    point = torch.from_numpy(best.x)
    values = torch.from_numpy(np.column_stack([*map(by_agent, space.variants(point))]))
    values = values.nan_to_num(neginf=-1e6)
    gradient, hessian = space.derivatives(values.sum(0))
    information, axes = torch.linalg.eigh(-hessian)
    covariance = (axes / (1 + information.clamp(min=0))) @ axes.T
    # Real routes fit no planner exactly. Where agents disagree more than it predicts, believe them.
    scores = torch.vmap(lambda row: space.derivatives(row)[0])(values) - gradient / len(values)
    sandwich = covariance @ scores.T @ scores @ covariance
    variance = torch.maximum(covariance.diagonal(), sandwich.diagonal()).diag()
    return space.world(point), space.table(point, variance, torch.zeros_like(variance))


def start_log_prob(world: World, trips: Trips) -> float:
    """log P(an agent's starts | where its trips ended), with its home summed out.

    It is for starts that do not read the mind. One after a skipped or unarrived trip is not scored.
    """
    homes = world.start.home()
    total, nodes = homes.probs.log(), torch.from_numpy(trips.starts)
    for trip, node in enumerate(nodes):
        ended = None
        if not trips.opens[trip]:
            if trips.skipped_before(trip) or trips.goals[trip - 1] < 0:
                continue
            ended = torch.full_like(homes.values, int(trips.paths[trip - 1][-1]))
        facts = situation_of(world, trips, trip) if world.start.keywords else {}
        start = as_options(world.start.ask("start", facts, homes.values, ended), 0)
        total = total + start.log_prob(node)
    return float(total.logsumexp(0))


def _truth_log_prob(world: World, trips: Trips) -> float:
    assert world.truth is not None
    truths = situation_of(world, trips, np.flatnonzero(trips.opens))["truth"]
    return float(world.truth.initial().log_prob(truths).sum())
