"""Whether a world's assumptions are sound, and the posterior is calibrated under them."""

import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from smtom.bdi.logs import Trips
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation import contracts, densities
from smtom.evaluation.draws import chain_draws
from smtom.randomness import seeded, stream, threads
from smtom.stats.calibration import Calibration, calibration_test, random_ranks, uniformity_test
from smtom.workers import SERIAL, Workers

_SPELLS = (5, 3)
_PARTICLES = 400
_CALIBRATED = ("goals", "beliefs", "desires")
_Found = Calibration | float | str | None  # A statistical result, a remark, or a plain pass.


class _Contract(NamedTuple):
    part: str
    test: str
    run: Callable[[World], _Found]
    statistical: bool = False


_CONTRACTS = [
    _Contract("beliefs", "sampling matches density", contracts.initial_beliefs, True),
    _Contract("beliefs", "transitions are repeatable", contracts.transitions),
    _Contract("start", "sampling matches density", contracts.starts, True),
    _Contract("choice", "weights are valid and broadcast", contracts.choice_weights),
    _Contract("choice", "gradients are finite", contracts.choice_gradients),
    _Contract("moment", "probabilities are valid", contracts.moments),
    _Contract("planner", "routes are valid and match density", contracts.routes, True),
    _Contract("planner", "prefixes match their likelihood", contracts.prefixes, True),
    _Contract("desires", "shares are valid", contracts.desires),
    _Contract("sight", "walks match their density", contracts.walks, True),
    _Contract("policy", "walks match their density", contracts.walks, True),
    _Contract("engines", "general has the program's density", densities.general_density),
    _Contract("engines", "fast has the program's density", densities.fast_density),
]


def check(
    world: World,
    *,
    agents: int = 100,
    false_alarm: float = 0.01,
    seed: int = 0,
    engine: str = "auto",
    workers: Workers = SERIAL,
) -> pd.DataFrame:
    """Test each assumption, and then the posterior on agents simulated from the world.

    Args:
        agents: how many agents are simulated to test the posterior's calibration; at least 30.
        false_alarm: the chance that a correct world fails any test.
        engine: the posterior's algorithm whose calibration is tested: "auto", "fast" or "general".

    Returns:
        A row for each test: its `part`, `test`, whether it `passed`, a `p_value` if it is
        statistical, and a `detail`.
    """
    if agents < 30 or not 0 < false_alarm < 1:
        raise SmtomError("Use at least 30 agents, and a false-alarm rate between 0 and 1.")
    parts = {"engines", *world.assumptions} - ({"sight"} if world.policy else set())
    chosen, rows = [contract for contract in _CONTRACTS if contract.part in parts], []
    calibrated = (*_CALIBRATED, "traits") if world.traits else _CALIBRATED
    level = false_alarm / (sum(contract.statistical for contract in chosen) + len(calibrated))
    for part, name, contract, _ in chosen:
        with seeded("check", seed, part, name), threads(1):
            rows.append((part, name, *_outcome(partial(contract, world), level)))
    posterior = Posterior(world, _PARTICLES, seed=seed, engine=engine)
    calibration = cache(partial(_calibration, world, seed, posterior, agents, workers))
    for name in calibrated:
        outcome = _outcome(lambda name=name: calibration()[name], level)  # type: ignore[misc]
        rows.append(("posterior", f"{name} are calibrated", *outcome))
    table = pd.DataFrame(rows, columns=["part", "test", "passed", "p_value", "detail"])
    table.attrs = {"false_alarm": false_alarm, "level": level}
    return table


def _outcome(test: Callable[[], _Found], level: float) -> tuple[bool, float, str]:
    try:
        found = test()
    except (contracts.BrokenContractError, SmtomError) as error:
        return False, np.nan, str(error)
    except Exception as error:  # Users' code may raise anything.
        return False, np.nan, f"{_users_line(error)}: {type(error).__name__}: {error}"
    if found is None or isinstance(found, str):
        return True, np.nan, found or ""
    if isinstance(found, Calibration):
        passed = found.p_value >= level
        return passed, found.p_value, "" if passed else f"Worst: {found.check}, z = {found.z:.1f}."
    if np.isnan(found):
        return True, found, "Frequencies not tested: no outcome is common enough."
    return found >= level, found, "" if found >= level else "Draws do not follow the density."


def _users_line(error: Exception) -> str:
    """The innermost line that an error passed through outside smtom and other packages."""
    frames, ours = traceback.extract_tb(error.__traceback__), str(Path(__file__).parents[1])
    own = [f for f in frames if not f.filename.startswith(ours) and "-packages" not in f.filename]
    last = (own or frames)[-1]
    return f"{last.filename}, line {last.lineno}"


def _calibration(
    world: World, seed: int, posterior: Posterior, agents: int, workers: Workers
) -> dict[str, Calibration]:
    draws = draw(world, agents, _SPELLS, seed=f"check {seed}")
    log, made = draws.log(world), draws.made
    if len(log) < agents / 2:
        raise SmtomError("Most simulated agents have no goal that they could choose.")
    seen = [row[own].clip(min=1) for row, own in zip(draws.seen, made, strict=True) if own.any()]
    tasks = zip((trips for trips, _ in log), seen, strict=True)
    found = workers.map(partial(_observe, posterior), tasks)
    goal, closed, desire, traits = map(np.concatenate, zip(*found, strict=True))

    # What no particle believes, or no rollout reaches, is still possible.
    if world.beliefs.keywords or not world.beliefs.initial().has_enumerate_support:
        closed = closed.clip(1e-4, 1 - 1e-4)
    if world.decides_on_the_way:
        goal = (goal + 1e-4) / (goal + 1e-4).sum(1, keepdims=True)
    agent, ended = made.nonzero()[0], draws.goal[made]
    observed = (draws.seen[made] > 0) & (ended >= 0)
    # A belief that is a fraction counts as closed with the chance that it says.
    was_closed = stream("check", seed).random(closed.shape) >= draws.belief[made]
    tests = {
        "goals": calibration_test(goal[observed], ended[observed], agent[observed]),
        "beliefs": calibration_test(closed, was_closed, agent),
        "desires": uniformity_test(random_ranks(desire, draws.desire[made[:, 0]], seed=seed)),
    }
    if world.traits:
        true = _flat([draws.mind[name] for name in world.traits])[made[:, 0]]
        tests["traits"] = uniformity_test(random_ranks(traits, true, seed=seed))
    return tests


def _observe(posterior: Posterior, trips: Trips, seen: np.ndarray) -> tuple[np.ndarray, ...]:
    """Goals [trip, place], closures [trip, thing], and draws [1, entry, draw] given all trips.

    The draws are of the first trip's desire, and of the traits.
    """
    found, world = posterior(trips, seen[:, None]), posterior.world
    sites, desire, _ = chain_draws(posterior, trips)
    desire = desire[:, 0] if world.desire_varies else desire
    traits = _flat([desire[:, :0], *(sites[name] for name in world.traits)])
    assert found.closed is not None
    return found.goal[:, 0], found.closed, desire.numpy().T[None], traits.T[None]


def _flat(values: list[torch.Tensor]) -> np.ndarray:
    """[row, entry] all entries of some values [row, ...]."""
    return torch.cat([value[..., None].flatten(1).double() for value in values], 1).numpy()
