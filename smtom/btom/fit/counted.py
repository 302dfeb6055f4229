"""Fitting the assumptions that keep counts of a log: drifting desires, habit and learned routes.

Counts fit the trips that they were taken from too well. So each parameter is chosen by how well
counts of the earlier trips predict the later ones, and then all trips are counted.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax

from smtom.bdi.assumptions.habits import CountedHabit, DriftingDesires
from smtom.bdi.assumptions.learned_routes import LearnedRoutes, Steps
from smtom.bdi.facts import Earlier, Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import normalise, safe_log
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.fit.parameters import Coordinates, Declared
from smtom.btom.fit.paths import posterior_mode
from smtom.randomness import stream

COUNTING = (DriftingDesires, CountedHabit, LearnedRoutes)
_LATER = 0.3  # The share of each agent's trips that is predicted.
_MOST_TRIPS = 3000  # That are predicted.
_MOST_CELLS = 10_000_000  # Steps times goals times exits, in one array.
_Terms = Callable[[World], np.ndarray]  # [trip] log-likelihoods.


def counting_roles(world: World) -> list[str]:
    """The roles whose assumptions keep counts."""
    return [role for role, one in world.assumptions.items() if isinstance(one, COUNTING)]


def with_clock(world: World, log: Sequence[Trips]) -> World:
    """The world with habits that read the time of day, if every trip has one."""
    timed = all(np.isfinite(trips.covariates.get("time", np.nan)).all() for trips in log)
    if timed and isinstance(world.choice, CountedHabit) and "choice" in world.assumptions:
        return world.replace(choice=world.choice.replace(timed=True))
    return world


def is_counted(world: World, declared: Declared) -> bool:
    """Whether `fit_counted` estimates a parameter. A habit's need a desire that is known."""
    if declared.role == "choice" and not isinstance(world.desires, DriftingDesires):
        return False
    return declared.role in counting_roles(world)


def fit_counted(
    world: World, log: Sequence[Trips], declared: Sequence[Declared], roles: Collection[str]
) -> tuple[World, list[pd.DataFrame]]:
    """The world with some parameters estimated, and with new counts in some roles.

    Desires and choice maximise the likelihood of goals, and the planner that of routes given their
    goals. The planner's `of_trust` then maximise the likelihood of goals given prefixes: no planner
    is true of real routes, and the one that fits them best reads too much into each step.
    """
    split = _Split(log)
    world, tables = _recounted(world, split.earlier, roles), []

    def estimate(chosen: list[Declared], terms: Callable[[World], _Terms]) -> World:
        if not (chosen and len(split.agent)):
            return world
        of_trips = terms(world)
        fitted, table = posterior_mode(
            Coordinates(world, chosen),
            lambda variant: np.bincount(split.agent, of_trips(variant)),
            smooth=True,
        )
        tables.append(table)
        return fitted

    by_role = {role: [d for d in declared if d.role == role] for role in world.assumptions}
    world = estimate(by_role["desires"], split.desire_terms)
    world = estimate(by_role.get("choice", []), split.choice_terms)
    world = estimate(by_role.get("planner", []), split.route_terms)
    if isinstance(world.desires, DriftingDesires):
        trust = [d for d in by_role.get("planner", []) if d.setting in LearnedRoutes.of_trust]
        world = estimate(trust, split.prefix_terms)
    rows = [pd.concat(tables).drop_duplicates("parameter", keep="last")] if tables else []
    return _recounted(world, log, roles), rows


def _recounted(world: World, log: Sequence[Trips], roles: Collection[str]) -> World:
    return world.replace(**{role: getattr(world, role).counted(log) for role in roles})


class _Split:
    """A log as the trips that are counted, and the later ones that are predicted.

    An agent with a few trips has the right share in each part on average.
    """

    def __init__(self, log: Sequence[Trips]) -> None:
        self.earlier, later = [], []
        for number, trips in enumerate(log):
            first = int((1 - _LATER) * len(trips) + stream("later", trips.agent).random())
            self.earlier.append(trips.select(np.arange(first)))
            later += [(number, trip) for trip in range(first, len(trips))]
        chosen = np.sort(stream("later").permutation(len(later))[:_MOST_TRIPS])
        owner, self._trip = np.array(later, int).reshape(-1, 2)[chosen].T
        numbers, self.agent = np.unique(owner, return_inverse=True)
        self._log = [log[number] for number in numbers]

    @cached_property
    def _paths(self) -> list[np.ndarray]:
        return [self._log[a].paths[trip] for a, trip in zip(self.agent, self._trip, strict=True)]

    @cached_property
    def _goals(self) -> np.ndarray:
        return np.array(
            [self._log[a].goals[t] for a, t in zip(self.agent, self._trip, strict=True)]
        )

    def _facts(self, world: World) -> Facts:
        """[trip] the situations, with the desire and with every place believed open."""
        each = [
            situation_of(world, t, self._trip[self.agent == a]) for a, t in enumerate(self._log)
        ]
        found = {name: torch.cat([own[name] for own in each]) for name in ("start", *world.fields)}
        longest = max(min(self._trip.max(), world.remembers or np.inf), 1)
        columns = zip(*(own["earlier"] for own in each), strict=True)
        earlier = Earlier(*(torch.cat(column)[:, -longest:] for column in columns))
        belief = torch.ones(len(world.places.things), dtype=torch.float64)
        facts = world.facts({**found, "earlier": earlier, "belief": belief})
        return facts | {"desire": world.desires.ask("desire", facts)}

    def _of_goals(self, chances: torch.Tensor) -> np.ndarray:
        return safe_log(chances[np.arange(len(chances)), self._goals]).numpy()

    def desire_terms(self, world: World) -> _Terms:
        """log P(goal), were it chosen by desire alone."""
        facts = self._facts(world)
        allowed = world.planner.allowed[facts["start"]]
        return lambda w: self._of_goals(normalise(w.desires.ask("desire", facts) * allowed))

    def choice_terms(self, world: World) -> _Terms:
        """log P(goal | start, earlier trips)."""
        facts = self._facts(world)
        return lambda variant: self._of_goals(variant.choose(facts))

    def route_terms(self, world: World) -> _Terms:
        """log P(route | start, goal)."""
        score = world.planner.route_scorer(self._paths, self._goals)
        return lambda variant: score(variant.planner).numpy()

    def prefix_terms(self, world: World) -> _Terms:
        """log P(goal | prefix, earlier trips), as a mean over the prefixes of each trip."""
        sizes = np.array([len(path) for path in self._paths])
        cells = sizes.sum() * len(world.places) * world.streets.exits.shape[1]
        used = np.arange(0, len(sizes), int(np.ceil(cells / _MOST_CELLS)))
        steps = Steps.along(world.streets, [self._paths[trip] for trip in used])
        trip, row = np.repeat(used, sizes[used]), np.arange(len(steps.state))
        score = world.planner.step_scorer([self._paths[trip] for trip in used])
        prior = safe_log(world.choose(self._facts(world))).numpy()[trip]
        stops = steps.option == world.streets.exits.shape[1]

        def terms(variant: World) -> np.ndarray:
            each = score(variant.planner).numpy()
            each = np.where(stops[:, None], 0.0, each.clip(min=-1e3))  # So that sums subtract.
            before = each.cumsum(axis=0) - each
            posterior = log_softmax(prior + before - before[row - steps.number], axis=1)
            return np.bincount(trip, posterior[row, self._goals[trip]], len(sizes)) / sizes

        return terms
