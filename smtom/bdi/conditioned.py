"""One agent's program, with all that an observer sees held fixed."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pyro
import torch
from pyro.distributions import TorchDistribution
from pyro.infer.autoguide.initialization import InitMessenger
from pyro.poutine.enum_messenger import EnumMessenger
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import _PYRO_STACK
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.situation import situation_of
from smtom.bdi.walks.sites import ObservedTrip
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World
from smtom.errors import SmtomError


def conditioned(world: World, trips: Trips) -> Callable[[], None]:
    """A Pyro model without arguments, whose posterior is that of the mind behind some trips.

    Its latent sites are those of `model` that belong to the mind: the character, the traits and
    preferences, the beliefs, and the `goal_<trip>` of a trip that has not arrived. Finite ones are
    marked for enumeration, so `Importance`, `SVI` and `NUTS` run on it as it is. To ask about a
    prefix, pass `trips.until(trip, seen)`.
    """
    if not isinstance(trips, Trips):
        raise SmtomError("Give one agent's trips, as in conditioned(world, log[0].trips).")

    def program() -> None:
        with _ForEnumeration():
            mind = observed_mind(world)
            for spell in pyro.markov(range(int(trips.opens.sum()))):
                last = None
                for trip in np.flatnonzero(trips.spells == spell).tolist():
                    facts = before_trip(world, mind, last, trips, trip)
                    last, _ = observed_trip(world, facts, trips, trip)

    return program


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
        return model.update_mind(world, facts, None, trip)
    last = last.only(model.CARRIED) | {"route": torch.tensor(trips.paths[trip - 1])}
    return model.update_mind(world, facts, last, trip, trips.skipped_before(trip))


def observed_start(world: World, facts: Facts, trips: Trips, trip: int) -> Facts:
    """Score a trip's start, if it reads the mind and the log shows where the last trip ended."""
    if not world.starts_are_evidence:
        return facts
    if trips.opens[trip]:
        return model.draw_start(world, facts, None, trip, facts["start"])
    if trips.skipped_before(trip) or trips.goals[trip - 1] < 0:
        return facts
    previous = torch.tensor(int(trips.paths[trip - 1][-1]))
    return model.draw_start(world, facts, previous, trip, facts["start"])


def observed_trip(world: World, facts: Facts, trips: Trips, trip: int) -> tuple[Facts, Walk | None]:
    """Score a trip of a log: whole if it arrived, and otherwise as a prefix."""
    goal = int(trips.goals[trip])
    observed = ObservedTrip(trips.paths[trip], torch.tensor(goal) if goal >= 0 else None)
    return model.act(world, observed_start(world, facts, trips, trip), trip, observed)


class _ForEnumeration(Messenger):
    """Marks finite sites for enumeration, and keeps its axes out of the other sites' values.

    Pyro's NUTS takes a site's shape from one draw under enumeration. A prior that depends on the
    character would then get a separate value for each character, which is another model.
    """

    def __init__(self) -> None:
        super().__init__()
        self._axes: set[int] = set()

    def _pyro_sample(self, msg: dict[str, Any]) -> None:
        if msg["infer"].get("_deterministic"):  # Pyro would score it in single precision.
            msg["fn"] = _DrawnOnce(msg["fn"], [])
        if msg["is_observed"]:
            return
        if msg["fn"].has_enumerate_support:
            msg["fn"] = _in_double(msg["fn"])
            msg["infer"] = {"enumerate": "parallel", **msg["infer"]}
            if _is_setting_up_a_guide():
                msg["stop"] = True
        elif axes := [axis for axis in self._axes if -axis <= len(msg["fn"].batch_shape)]:
            msg["fn"] = _DrawnOnce(msg["fn"], axes)

    def _pyro_post_sample(self, msg: dict[str, Any]) -> None:
        if (axis := msg["infer"].get("_enumerate_dim")) is not None:
            self._axes.add(axis)


def _in_double(finite: TorchDistribution) -> TorchDistribution:
    """A distribution with its parameters in the precision that Pyro will contract it with."""
    finite = copy.copy(finite)
    for name, value in vars(finite).items():
        if torch.is_tensor(value) and value.is_floating_point():
            vars(finite)[name] = value.double()
    return finite


def _is_setting_up_a_guide() -> bool:
    """Whether an autoguide is listing the sites, of which it must not see the finite ones."""
    handlers = [one for one in _PYRO_STACK if isinstance(one, InitMessenger | EnumMessenger)]
    return bool(handlers) and isinstance(handlers[-1], InitMessenger)  # NUTS enumerates within it.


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
