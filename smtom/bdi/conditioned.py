"""One agent's program, with all that an observer sees held fixed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyro
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.assumptions.options import Options, as_options
from smtom.bdi.assumptions.route_planners import RoutePlanner
from smtom.bdi.facts import Facts
from smtom.bdi.handlers import Site, SiteHandler, enumeration_axis, is_deterministic
from smtom.bdi.logs import Trips, require_trips
from smtom.bdi.situation import draw_truth, situation_of
from smtom.bdi.walks.sites import ObservedTrip
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError

MOST_STARTS = 500  # That a trip may have, if its own was not seen.


def conditioned(world: World, trips: Trips) -> "Conditioned":
    """A Pyro model without arguments, whose posterior is that of the mind behind some trips.

    Its latent sites are those of `model` that belong to the mind: the character, the traits and
    preferences, the beliefs, and the `goal_<trip>` of a trip that has not arrived. Finite ones are
    marked for enumeration, so `Importance`, `SVI` and `NUTS` run on it as it is. An autoguide takes
    only continuous sites, so give it the program's `continuous`, as in
    `AutoNormal(program.continuous)`.

    Args:
        world: the world that the trips were read with.
        trips: one agent's trips, as in `log[0].trips`. For a prefix, pass `trips.until(trip,
            seen)`.
    """
    if not isinstance(trips, Trips):
        raise SmtomError("Give one agent's trips, as in conditioned(world, log[0].trips).")
    require_trips(trips, world.places)
    require_summable(world, trips)
    return Conditioned(world, trips)


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The program that `conditioned` returns. It can be pickled, and so sent to another process."""

    world: World
    trips: Trips

    def __call__(self) -> None:
        world, trips = self.world, self.trips
        with _ForEnumeration():
            mind = observed_mind(world)
            for spell in pyro.markov(range(int(trips.opens.sum()))):
                last = None
                for trip in np.flatnonzero(trips.spells == spell).tolist():
                    facts = before_trip(world, mind, last, trips, trip)
                    last, _ = observed_trip(world, facts, trips, trip)

    def continuous(self) -> None:
        """The same program with its finite sites hidden, for an autoguide to be built from."""
        with pyro.poutine.block(hide_fn=_is_enumerated):
            self()


def observed_mind(world: World) -> Facts:
    """The mind, and with it the home if starts are evidence."""
    mind = model.draw_mind(world)
    if not world.starts_are_evidence:
        return mind
    return mind | {"home": pyro.sample("home", world.start.home())}


def before_trip(world: World, mind: Facts, last: Facts | None, trips: Trips, trip: int) -> Facts:
    """The facts before a trip of a log, from those that the trip before it left."""
    facts = mind | situation_of(world, trips, trip)
    if trips.opens[trip] or last is None:
        if "truth" not in facts:
            facts |= {"truth": draw_truth(world, trip)}
        return model.update_mind(world, facts, None, trip)
    facts = last.only(["truth"]) | facts
    last = last.only(model.CARRIED) | {"route": torch.tensor(trips.paths[trip - 1])}
    return model.update_mind(world, facts, last, trip, trips.skipped_before(trip))


def observed_start(world: World, facts: Facts, trips: Trips, trip: int) -> Facts:
    """Score a trip's start, if it reads the mind and the log shows where the last trip ended."""
    if trips.is_trace:
        return _unseen_start(world, facts)
    if not world.starts_are_evidence:
        return facts
    if trips.opens[trip]:
        return model.draw_start(world, facts, None, trip, facts["start"])
    if trips.skipped_before(trip) or trips.goals[trip - 1] < 0:
        return facts
    previous = torch.tensor(int(trips.paths[trip - 1][-1]))
    return model.draw_start(world, facts, previous, trip, facts["start"])


def _unseen_start(world: World, facts: Facts) -> Facts:
    """Draw the start of an agent's only trip. A home that is no part of the mind is summed out."""
    if "home" in facts:
        return model.draw_start(world, facts, None, 0)
    homes = world.start.home()
    starts = as_options(world.start.invoke("start", facts, homes.values, None), 0)
    nodes, chances = torch.broadcast_tensors(starts.values, starts.probs * homes.probs[:, None])
    by_node = torch.bincount(nodes.flatten(), chances.flatten())
    possible = by_node.nonzero()[:, 0]
    if len(possible) > MOST_STARTS:
        raise UnsupportedError(
            f"A trip whose start was not seen may have begun at any of {len(possible):,} nodes, "
            f"and only {MOST_STARTS} can be summed over. Give [start] the weights of fewer."
        )
    return facts | {"start": pyro.sample("start_0", Options(possible, by_node[possible]))}


def require_summable(world: World, trips: Trips) -> None:
    """Refuse gaps in a world where they cannot be summed over."""
    if trips.has_gaps.any() and (cause := obstacle_to_gaps(world)):
        raise UnsupportedError(f"{trips.where(int(trips.has_gaps.argmax()))}: {cause}")


def obstacle_to_gaps(world: World) -> str | None:
    """Why a log's gaps cannot be summed over in a world, with the mend; None if they can."""
    if world.task is not None:
        return None
    if world.decides_on_the_way:
        cause = "a policy" if world.policy else "sight"
    elif world.beliefs.learns:
        cause = "beliefs that learn from routes"
    elif world.reads_mind("planner") and not isinstance(world.planner, RoutePlanner):
        cause = "steps that depend on the mind"
    else:
        return None
    return f"a gap cannot be summed over in a world with {cause}. List every node of the trip."


def observed_trip(
    world: World,
    facts: Facts,
    trips: Trips,
    trip: int,
    edit: Callable[[Facts], Facts] | None = None,
) -> tuple[Facts, Walk | None]:
    """Score a trip of a log: whole if it arrived, and otherwise as a prefix.

    An `edit` changes the mind once it has set out.
    """
    goal, facts = int(trips.goals[trip]), observed_start(world, facts, trips, trip)
    observed = ObservedTrip(
        trips.paths[trip], torch.tensor(goal) if goal >= 0 else None, gaps=trips.gaps_of(trip)
    )
    return model.act(world, edit(facts) if edit else facts, trip, observed)


class _ForEnumeration(SiteHandler):
    """Marks finite sites for enumeration, and keeps its axes out of the other sites' values.

    Pyro's NUTS takes a site's shape from one draw under enumeration. A prior that depends on the
    character would then get a separate value for each character, which is another model.
    """

    def __init__(self) -> None:
        super().__init__()
        self._axes: set[int] = set()

    def before_sample(self, site: Site) -> None:
        if is_deterministic(site):  # Pyro would score it in single precision.
            site["fn"] = _DrawnOnce(site["fn"], [])
        if site["is_observed"]:
            return
        if site["fn"].has_enumerate_support:
            site["fn"] = _in_double(site["fn"])
            site["infer"] = {"enumerate": "parallel", **site["infer"]}
        elif axes := [axis for axis in self._axes if -axis <= len(site["fn"].batch_shape)]:
            site["fn"] = _DrawnOnce(site["fn"], axes)

    def after_sample(self, site: Site) -> None:
        if (axis := enumeration_axis(site)) is not None:
            self._axes.add(axis)


def _in_double(finite: TorchDistribution) -> TorchDistribution:
    """A distribution with its parameters in the precision that Pyro will contract it with."""
    finite = copy.copy(finite)
    for name, value in vars(finite).items():
        if torch.is_tensor(value) and value.is_floating_point():
            vars(finite)[name] = value.double()
    return finite


def _is_enumerated(site: Site) -> bool:
    return site["type"] == "sample" and "enumerate" in site["infer"]


class _DrawnOnce(TorchDistribution):
    """A distribution in double precision, whose draws lack some of its batch axes."""

    arg_constraints: dict[str, object] = {}  # noqa: RUF012

    def __init__(self, base: TorchDistribution, axes: list[int]) -> None:
        self._base, self._axes = base, axes
        super().__init__(base.batch_shape, base.event_shape, validate_args=False)

    @property
    def support(self) -> object:
        return self._base.support

    def log_prob(self, value: Tensor) -> Tensor:
        return self._base.log_prob(value).double()

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        value = self._base.sample(sample_shape)
        for axis in self._axes:
            value = value.narrow(axis - self.event_dim, 0, 1)
        while value.dim() > self.event_dim and len(value) == 1:
            value = value[0]
        return value
