"""The stages of a fit, in order. Each estimates some of a world's parameters, given the rest."""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smtom.bdi.logs import Trips
from smtom.bdi.traits import support_of_entries
from smtom.bdi.world import World
from smtom.btom.engines import choose_engine, every_mind
from smtom.btom.fit import paths
from smtom.btom.fit.coordinates import At, Coordinates, Estimate
from smtom.btom.fit.counted import Scored, recounted, split_by_agent, split_in_time
from smtom.btom.fit.exact import Batch, Exact
from smtom.btom.fit.mcml import LAST_ROUND, Rounds
from smtom.btom.fit.names import CONCENTRATIONS, WEIGHTS, Request, check_names, counts_name
from smtom.btom.fit.parameters import Declared, declared_in, narrowed
from smtom.btom.fit.samplers import ProgramSampler, TiltedSampler, shares_draws
from smtom.btom.fit.sight import fit_sight
from smtom.btom.fit.trust import prefix_batches
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import stream, threads
from smtom.workers import Workers

_MOST_REPEATS = 4
_MOST_FOR_CHARACTERS = 2000  # Concentrations and weights.
_MOST_NUMBERS = 300_000_000  # In one round's draws.


@dataclass
class Fitting:
    """A fit under way. Each stage replaces its `world`, and adds to its `estimates` and `tables`.

    Attributes:
        log: the agents, in an order that means nothing, so that any run of them is a fair sample.
        request: what is to be estimated.
        declared: the free parameters, once they are listed.
        names: of all that is free, likewise.
    """

    world: World
    log: list[Trips]
    request: Request
    draws: int
    seed: int
    skip_invalid: bool
    engine: str
    workers: Workers
    progress: bool
    declared: Sequence[Declared] = ()
    names: Sequence[str] = ()
    estimates: list[Estimate] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.log = [self.log[number] for number in stream("order").permutation(len(self.log))]

    def run(self) -> None:
        """Go through the stages."""
        with threads(1), torch.enable_grad():
            for stage in STAGES:
                self._do(stage)

    def _do(self, stage: Callable[["Fitting"], None]) -> None:
        """One stage, and again for as long as it ends far from the prior."""
        world, estimates, tables = self.world, self.estimates, self.tables
        for _ in range(_MOST_REPEATS):
            self.world, self.estimates, self.tables = world, [*estimates], [*tables]
            stage(self)
            values = {r: one.parameter_values() for r, one in self.world.assumptions.items()}
            old = self.declared
            self.declared = [one.recentred(values[one.role][one.leaf]) for one in old]
            if all(map(operator.is_, old, self.declared)):
                return

    @cached_property
    def in_time(self) -> tuple[list[Trips], list[Scored]]:
        """The log's `split_in_time`."""
        return split_in_time(self.log)

    @cached_property
    def counted(self) -> list[str]:
        """The roles whose counts are free."""
        roles = [role for role, one in self.world.assumptions.items() if one.is_counted]
        return [r for r in roles if self.request.frees(counts_name(self.world, r), self.world)]

    def scored(self, roles: Collection[str]) -> list[Scored]:
        """The trips for a likelihood that depends on some roles: the later ones, if any counts."""
        counts = any(self.world.assumptions[role].is_counted for role in roles)
        return self.in_time[1] if counts else [*map(Scored, self.log)]

    def free_in(self, *roles: str) -> list[Declared]:
        """The free parameters of some roles."""
        return [one for one in self.declared if one.role in roles]

    def exactly(self, declared: Sequence[Declared], batches: Sequence[Batch], subject: str) -> None:
        """Estimate some parameters from a likelihood that can be computed."""
        space = Coordinates(self.world, declared)
        likelihood = Exact(batches, subject, skip_invalid=self.skip_invalid)
        self.accept(likelihood.estimate(space, space.zero()))

    def accept(self, estimate: Estimate) -> None:
        """Put an estimate into the world."""
        self.world = estimate.space.world(estimate.point)
        self.estimates.append(estimate)
        self.tables.append(estimate.space.table(*estimate[1:]))


def count_earlier_trips(fit: Fitting) -> None:
    """Count the earlier trips alone, so that the stages below can score the later ones."""
    fit.world = fit.world.replace(**recounted(fit.world, fit.in_time[0], fit.counted))


def list_parameters(fit: Fitting) -> None:
    """Find what is free. Counting may have added parameters, such as those of the time of day."""
    check_names([fit.world], [*fit.request.fix, *fit.request.free])
    fit.names = fit.request.names(fit.world)
    free = [one for one in declared_in(fit.world) if one.name in fit.names]
    fit.declared = narrowed(free, fit.world, sum(map(len, fit.log)))


def fit_routes(fit: Fitting) -> None:
    """The planner, from routes given their goals, if they say no more of the mind."""
    if (declared := fit.free_in("planner")) and _needs_no_mind(fit, "planner"):
        scored = fit.scored(["planner"])
        batches = paths.route_batches(fit.world, scored) + _given(fit.world, scored, ["planner"])
        fit.exactly(declared, batches, "routes")


def fit_situations(fit: Fitting) -> None:
    """Starts and truths, which observers take as given. The moment keeps its prior."""
    for role, subject in {"start": "starts", "truth": "truths", "moment": "covariates"}.items():
        if (declared := fit.free_in(role)) and _needs_no_mind(fit, role):
            fit.exactly(declared, _given(fit.world, fit.scored([role]), [role]), subject)


def fit_minds(fit: Fitting) -> None:
    """All else, by the marginal likelihood of the trips. The sight takes turns with the rest."""
    roles = [role for role in fit.world.assumptions if not _needs_no_mind(fit, role)]
    of_sight, declared = fit.free_in("sight"), fit.free_in(*{*roles} - {"sight"})
    weights, concentrations = WEIGHTS in fit.names, CONCENTRATIONS in fit.names
    space = Coordinates(fit.world, declared, weights=weights, concentrations=concentrations)
    if not (len(space) or of_sight):
        return
    likelihood = _marginal_likelihood(fit, space, roles)
    point = likelihood.first_guess(space)
    if of_sight:
        space, table = fit_sight(At(space, point), of_sight, likelihood.compare, "first")
        if len(space):
            point = likelihood.estimate(space, point, rough=True).point
            space, table = fit_sight(At(space, point), of_sight, likelihood.compare, "second")
        fit.tables.append(table)
    fit.accept(likelihood.estimate(space, point))


def fit_trust(fit: Fitting) -> None:
    """The planner's parameters `of_trust` again, from goals given prefixes."""
    world = fit.world
    declared = [one for one in fit.free_in("planner") if one.leaf in world.planner.of_trust]
    if declared and world.minds_are_listed:
        fit.exactly(declared, prefix_batches(world, fit.in_time[1]), "goals")


def count_all_trips(fit: Fitting) -> None:
    """The counts that the fitted world keeps."""
    fit.world = fit.world.replace(**recounted(fit.world, fit.log, fit.counted))


STAGES: tuple[Callable[[Fitting], None], ...] = (
    count_earlier_trips,
    list_parameters,
    fit_routes,
    fit_situations,
    fit_minds,
    fit_trust,
    count_all_trips,
)


def _needs_no_mind(fit: Fitting, role: str) -> bool:
    """Whether a role's parameters are estimated from a likelihood that no mind bears on."""
    world = fit.world
    if getattr(world, role).traits(torch.tensor(0)):
        return False
    if role == "planner":
        return not world.routes_are_evidence
    if role == "start":
        return not world.starts_are_evidence
    if role == "truth":
        return not any(t.truth is not None and np.isnan(t.truth).any() for t in fit.log)
    return role == "moment"


def _given(world: World, log: Sequence[Scored], roles: Collection[str]) -> list[Batch]:
    if not paths.has_given_terms(roles, world):
        return []
    return paths.agent_batches(log, partial(paths.given_log_prob, roles))


def _marginal_likelihood(fit: Fitting, space: Coordinates, roles: Sequence[str]) -> Exact | Rounds:
    """The likelihood with the mind summed out, or else estimated from draws."""
    # A rate that starts on zero is moved off it, which may call for another engine.
    world = space.world(space.zero())
    free = list(dict.fromkeys(one.role for one in space.declared))
    minds = every_mind(world, fit.log[0])
    if minds is not None:
        scored = fit.scored(roles)
        if world.minds_are_listed and "planner" not in free:
            batches = paths.choice_batches(world, scored)
        else:
            batches = paths.agent_batches(scored, partial(paths.summed_log_prob, minds))
        return Exact(batches + _given(world, scored, free), "trips", skip_invalid=fit.skip_invalid)
    _require_steady_supports(space)
    counted = [role for role in fit.counted if role in roles]
    space.folds, folds = split_by_agent(fit.world, fit.log, counted)
    kind = TiltedSampler if choose_engine(world, fit.engine) == "fast" else ProgramSampler
    sampler = kind(fit.log, folds, _given(world, fit.scored(free), free), fit.workers)
    most = _most_draws(space, fit.log, fit.draws)
    return Rounds(sampler, fit.draws, most, fit.seed, fit.skip_invalid, fit.progress)


def _require_steady_supports(space: Coordinates) -> None:
    """Refuse a parameter that moves a trait's bounds. Draws show nothing of what lies beyond."""

    def bounds(point: Tensor) -> dict[str, list[list[float]]]:
        found = {}
        for name, prior in space.world(point, characters=False).traits.items():
            support = support_of_entries(prior)
            ends = (getattr(support, end, 0.0) for end in ("lower_bound", "upper_bound"))
            found[name] = [torch.as_tensor(end).flatten().tolist() for end in ends]
        return found

    if not (before := bounds(space.zero())):
        return
    for setting in space.settings:
        after = bounds(0.1 * space.of_setting(setting).double())
        if moved := [name for name in before if before[name] != after[name]]:
            raise UnsupportedError(
                f"{setting} moves a bound of the trait {moved[0]!r}, and cannot be estimated from "
                "draws of it. Give the trait fixed bounds, such as Uniform(0, 1), and scale it "
                f"where it is read. Or pass --fix {setting}."
            )


def _most_draws(space: Coordinates, log: Sequence[Trips], draws: int) -> int:
    """How many draws of each mind fit in memory. It refuses a fit whose last round does not."""
    if (count := len(space) - space.declared_size) > _MOST_FOR_CHARACTERS:
        raise SmtomError(
            f"The characters have {count:,} parameters, and the limit is {_MOST_FOR_CHARACTERS:,}. "
            "Use fewer characters, or pass --fix characters."
        )
    places = space.origin.places
    each = 2 * len(places) + len(places.categories) + 2 * min(space.declared_size, 200) + 2
    each *= max(sum(not shares_draws(space.origin, trips) for trips in log), 1)
    if (numbers := each * LAST_ROUND * draws) > _MOST_NUMBERS:
        raise SmtomError(
            f"The draws for so many agents would take {numbers * 8e-9:.1f} GB, and the limit is "
            f"{_MOST_NUMBERS * 8e-9:.1f} GB. Lower --draws, or fit on a sample of the agents."
        )
    return _MOST_NUMBERS // each
