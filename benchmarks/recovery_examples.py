"""Whether `fit` recovers the examples and the sight. It prints a table of docs/fit-method.md."""

import sys
import time
import warnings
from pathlib import Path

import smtom
from smtom.bdi.simulate import draw

SPELLS = [4] * 3
AGENTS = {"habit": 20, "time_of_day": 20, "route_temperature": 20}  # The slower cases have 10.
TOWN = """
    a . . . . . b
    . # # . # # .
    . c . . . d .
    . # . # # # .
    e . . . . . f
"""
KINDS = {"a": "home", "f": "home", "b": "food", "c": "food", "d": "study", "e": "study"}
LIKES = {"all": smtom.Character(categories={"food": 4.0, "home": 1.0, "study": 2.0})}
WORLD = smtom.grid_world(TOWN, categories=KINDS, sight=None, metres=50).replace(characters=LIKES)


def example(name, **settings):
    module = smtom.load_plugin(Path(__file__).parents[1] / "examples" / f"{name}.py")
    [kind] = [v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__]
    return kind(**settings)


def cases():
    """For each case, the true world and the values that the fit starts from."""
    yield "habit", {"choice": example("habit", strength=6)}, {"choice": {"strength": 1}}
    clock = example("time_of_day", peaks={"food": 12.5}, swing=2.5)
    yield "time_of_day", {"choice": clock}, {"choice": {"swing": 1}}
    own = example("route_temperature", k=8, temperature=60, spread=1.2)
    yield "route_temperature", {"planner": own}, {"planner": {"temperature": 100, "spread": 0.6}}
    tastes = example("logistic_normal", scale=1.5, metres=200)
    yield "logistic_normal", {"desires": tastes}, {"desires": {"scale": 0.8, "metres": 100}}
    home = example("favourite_home", category="home")
    yield "favourite_home", {"start": home}, {"characters": {"all": smtom.Character()}}
    seeing = {
        "beliefs": smtom.Catalogue(aware_rate=0.4),
        "truth": smtom.Catalogue(closed={"one": ["b", "d"], "other": ["c", "e", "f"]}),
        "sight": smtom.RadiusSight(metres=105),
        "planner": smtom.Stepwise(temperature=30),
        "moment": smtom.LiveMoment(),
    }
    start = {
        "sight": {"metres": 40},
        "planner": {"temperature": 50},
        "beliefs": {"aware_rate": 0.2},
    }
    yield "sight", seeing, start


def recover(world, changes, agents):
    log, start, free = draw(world, agents, SPELLS).log(world), world, []
    for role, settings in changes.items():
        if role == "characters":
            start, free = start.replace(characters=settings), [*free, role]
        else:
            start = start.replace(**{role: getattr(world, role).replace(**settings)})
            free += [f"{role}.{name}" for name in settings]
    began = time.process_time()
    estimates = smtom.fit(start, log, fix=["all"], free=free).estimates
    print(estimates.head(7).to_string(), f"\n{time.process_time() - began:.0f} CPU s\n", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The fast engine does not cover")
    for name, parts, changes in cases():
        if name in sys.argv[1:] or not sys.argv[1:]:
            print(name, flush=True)
            recover(WORLD.replace(**parts), changes, AGENTS.get(name, 10))
