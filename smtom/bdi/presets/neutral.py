"""What a world assumes where its author has not said."""

import math
from typing import Any

import numpy as np

from smtom.bdi.assumptions.beliefs import Catalogue
from smtom.bdi.assumptions.choice import WithinCategory
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.schedules import Schedule
from smtom.bdi.assumptions.sight import RadiusSight
from smtom.bdi.assumptions.starts import NodeStart
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.world import OPTIONAL_ROLES, World

KINDS: dict[str, Any] = {
    "desires": DirichletDesires,
    "beliefs": Catalogue,
    "truth": Catalogue,
    "sight": RadiusSight,
    "start": NodeStart,
    "choice": WithinCategory,
    "planner": Stepwise,
    "schedule": Schedule,
    "moment": LiveMoment,
}
WANDERING = 1.45  # A trip's expected steps, over those of the shortest route.
_SAMPLED_PLACES = 24


def neutral_world(places: Places) -> World:
    """One character with flat priors and nothing closed, who walks step by step from anywhere."""
    parts = {role: kind() for role, kind in KINDS.items() if role not in OPTIONAL_ROLES}
    parts["planner"] = Stepwise(temperature=suited_temperature(places))
    parts["moment"] = suited_moment(places)
    return World(places, neutral_characters(places), **parts)


def neutral_characters(places: Places) -> dict[str, Character]:
    """One character, whose concentrations are all 1."""
    flat = dict.fromkeys(places.categories, 1.0), dict.fromkeys(places.ids, 1.0)
    return {"everyone": Character(categories=flat[0], places=flat[1])}


def sampled_nodes(places: Places) -> np.ndarray:
    """The nodes of a few places, evenly spaced in their order, whose routes stand for all."""
    return places.nodes[:: math.ceil(len(places) / _SAMPLED_PLACES)]


def suited_moment(places: Places) -> LiveMoment:
    """A live moment that shows networks whole trips too, however many steps the map makes them."""
    metres = places.distance[np.isfinite(places.distance)].mean()
    steps = WANDERING * metres / places.streets.lengths.mean()
    return LiveMoment(mean_seen=max(LiveMoment().mean_seen, float(f"{steps:.2g}")))


def suited_temperature(places: Places) -> float:
    """The stepwise planner's τ at which trips take `WANDERING` times the shortest route's steps.

    It has two significant digits, and is at most twice the mean edge, for maps with few detours.
    """
    nodes = sampled_nodes(places)
    names = [*map(str, nodes)]
    sample = Places.on_nodes(places.streets, names, names, nodes)

    def steps(temperature: float) -> float:
        return float(np.nansum(Stepwise(temperature=temperature).bind(sample).expected_steps()))

    low, most = Stepwise.parameters()["temperature"]
    high = float(np.clip(2 * places.streets.lengths.mean(), low, most))
    target = WANDERING * steps(low)
    for _ in range(9):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if steps(middle) < target else (low, middle)
    return float(f"{math.sqrt(low * high):.2g}")
