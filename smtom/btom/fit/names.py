"""The names that `fix` and `free` take."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.world import World
from smtom.btom.fit.parameters import declared_in, is_named
from smtom.errors import SmtomError

WEIGHTS, CONCENTRATIONS = "characters.weights", "characters.concentrations"
_OFF_AT_ZERO = ("beliefs.switch_rate", "beliefs.aware_rate")


class Request(NamedTuple):
    """What is kept as it is, and what is estimated in spite of that."""

    fix: Collection[str]
    free: Collection[str]

    def frees(self, name: str, world: World) -> bool:
        """Whether something is to be estimated."""
        if name in _OFF_AT_ZERO and not getattr(world.beliefs, name.removeprefix("beliefs.")):
            return name in self.free  # What never happens starts to only if asked for by name.
        return _matches(name, self.free) or not _matches(name, self.fix)

    def names(self, world: World) -> list[str]:
        """All that is to be estimated."""
        return [name for name in fittable(world) if self.frees(name, world)]


def fittable(world: World) -> list[str]:
    """The names of all that can be estimated in a world."""
    names = [CONCENTRATIONS, WEIGHTS] if type(world.desires) is DirichletDesires else [WEIGHTS]
    names += dict.fromkeys(one.name for one in declared_in(world))
    counted = [role for role, one in world.assumptions.items() if one.is_counted]
    return names + [counts_name(world, role) for role in counted]


def counts_name(world: World, role: str) -> str:
    """That of a counted assumption's counts."""
    return f"{role}.{world.assumptions[role].counts_name}"


def check_names(worlds: Iterable[World], given: Iterable[str]) -> None:
    """Refuse a name that stands for nothing in any of these worlds."""
    known = list(dict.fromkeys(name for world in worlds for name in fittable(world)))
    for name in given:
        if not relevant(known, [name]):
            raise SmtomError(f"There is no {name!r} to fit. Choose from all, {', '.join(known)}.")


def relevant(known: Collection[str], given: Iterable[str]) -> list[str]:
    """Those of the given names that stand for one or more of the known ones."""
    return [name for name in given if any(_matches(own, [name]) for own in known)]


def _matches(name: str, given: Collection[str]) -> bool:
    return "all" in given or is_named(name, given)
