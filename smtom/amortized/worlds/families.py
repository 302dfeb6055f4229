"""Families of worlds to train on: the base class, and the built-in one."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar

import numpy as np

from smtom.bdi.assumptions.beliefs import Beliefs, Catalogue, IndependentClosures
from smtom.bdi.assumptions.choice import ChoiceRule, DistanceCost, Proportional, WithinCategory
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.starts import HomeStart, NodeStart
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.world import World
from smtom.errors import SmtomError

FAMILIES: dict[str, type["Worlds"]] = {}
_SIDE, _METRES = 8, 150.0  # Of the random worlds' grid of streets.
_SPARSEST = 0.2  # A concentration. Below it, closed and unwanted are too hard to tell apart.


class Worlds(ABC):
    """A generator of worlds. A subclass that sets `name` can be chosen with `amortize --worlds`."""

    name: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" in vars(cls):
            if cls.name in FAMILIES and FAMILIES[cls.name].__module__ == __name__:
                raise SmtomError(f"{cls.__name__}: the family {cls.name!r} is built in. Rename it.")
            FAMILIES[cls.name] = cls

    @abstractmethod
    def world(self, rng: np.random.Generator) -> World:
        """A world to train on.

        Args:
            rng: the NumPy generator from which to draw everything random about it.
        """

    def held_out(self, rng: np.random.Generator) -> World:
        """A world for `compare` to score on. By default it is another draw of `world`.

        Args:
            rng: a NumPy generator whose numbers training never uses.
        """
        return self.world(rng)

    def kinds(self) -> dict[str, set[type]]:
        """The classes of choice rule and of beliefs that a run of this family takes, by role.

        By default they are those of its first few worlds.
        """
        worlds = [self.world(np.random.default_rng(seed)) for seed in range(32)]
        return {role: {type(getattr(w, role)) for w in worlds} for role in ("choice", "beliefs")}


def family_named(name: str) -> Worlds:
    """The built-in family, or one that a loaded plugin defines."""
    if name not in FAMILIES:
        raise SmtomError(
            f"There is no family of worlds {name!r}. Choose from {', '.join(FAMILIES)}, or load "
            "the file that defines it with --plugin."
        )
    return FAMILIES[name]()


class RandomWorlds(Worlds):
    """Random places, characters and closures on a grid of streets, under the built-in rules."""

    name = "random"

    def kinds(self) -> dict[str, set[type]]:
        return {
            "choice": {WithinCategory, Proportional, DistanceCost},
            "beliefs": {Catalogue, IndependentClosures},
        }

    def world(self, rng: np.random.Generator) -> World:
        return self.around(_places(rng), rng)

    def around(self, places: Places, rng: np.random.Generator) -> World:
        """A random world that has these places."""
        count = round(_log_uniform(rng, 0.7, 8))
        strength, variety = _log_uniform(rng, 0.4, 4), rng.uniform(0, 1.2)
        characters = {f"c{n}": _character(places, rng, strength, variety) for n in range(count)}
        start = HomeStart() if rng.random() < 0.7 else NodeStart()
        planner = Stepwise(temperature=_METRES / 3)
        beliefs, choice = _beliefs(places, rng), _choice(rng)
        return World(places, characters, beliefs, start, choice, planner, LiveMoment(mean_seen=4))


def _log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


@cache
def _streets() -> Streets:
    cells = [(row, column) for row in range(_SIDE) for column in range(_SIDE)]
    at = {str(cell): (cell[1] * _METRES, cell[0] * _METRES) for cell in cells}
    steps = [(u, v) for u in cells for v in cells if abs(u[0] - v[0]) + abs(u[1] - v[1]) == 1]
    return Streets.from_edges(at, [(str(u), str(v), _METRES) for u, v in steps], crs="metres")


def _places(rng: np.random.Generator) -> Places:
    count = round(_log_uniform(rng, 4, 56))
    categories = rng.integers(round(_log_uniform(rng, 1, min(count, 12))), size=count)
    nodes = rng.choice(_SIDE**2, count, replace=False).tolist()
    ids = [f"p{place}" for place in range(count)]
    return Places.on_nodes(_streets(), ids, [f"k{k}" for k in categories], nodes)


def _character(
    places: Places, rng: np.random.Generator, strength: float, variety: float
) -> Character:
    def concentrations(names: tuple[str, ...]) -> dict[str, float]:
        drawn = (strength * rng.lognormal(0, variety, len(names))).clip(_SPARSEST, 50)
        return dict(zip(names, drawn.tolist(), strict=True))

    return Character(
        weight=rng.lognormal(0, 0.5),
        categories=concentrations(tuple(places.categories)),
        places=concentrations(tuple(places.ids)),
    )


def _beliefs(places: Places, rng: np.random.Generator) -> Beliefs:
    if rng.random() < 0.3:
        return IndependentClosures(closed_rate=_log_uniform(rng, 0.03, 0.5))
    sets: list[frozenset[int]] = [frozenset()] if rng.random() < 0.85 else []
    by_category = rng.random()  # How often the places that close together are of one category.
    for _ in range(round(_log_uniform(rng, 1, 14))):
        if rng.random() < by_category:
            among = np.flatnonzero(
                np.isin(places.category, rng.choice(places.category, 2)[: rng.integers(1, 3)])
            )
            chance = rng.uniform(0.4, 1)
        else:
            among, chance = np.arange(len(places)), rng.uniform(0.05, 0.4)
        closed = among[rng.random(len(among)) < chance][: len(places) - 2]  # Two stay open.
        sets.append(frozenset(closed.tolist()))
    named = {
        f"b{n}": [places.ids[p] for p in sorted(one)] for n, one in enumerate(dict.fromkeys(sets))
    }
    return Catalogue(closed=named, weights={name: rng.lognormal(0, 0.6) for name in named})


def _choice(rng: np.random.Generator) -> ChoiceRule:
    level = rng.random()
    if level < 0.5:
        return WithinCategory()
    return Proportional() if level < 0.75 else DistanceCost(cost_per_km=_log_uniform(rng, 0.3, 6))
