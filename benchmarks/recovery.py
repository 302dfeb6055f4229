"""Whether `fit` recovers the world that made a log. It prints the figures of docs/fit-method.md.

Give the names of some of its parts to run only those.
"""

import sys
import time

import pandas as pd

import smtom
from smtom.bdi.simulate import draw

CAMPUS = smtom.load_world()
STUDENT = CAMPUS.characters["studious_stem"]
WORLD = CAMPUS.replace(characters={"all": STUDENT}, planner=smtom.Stepwise(temperature=8))
NEUTRAL = WORLD.replace(characters={"all": smtom.Character()}, planner=smtom.Stepwise())


def simulated(world, agents, spells, seed=0):
    return draw(world, agents, spells, seed=seed).log(world)


def coverage(repeats=8):
    truth = {f"characters.all.categories.{k}": v for k, v in STUDENT.categories.items()}
    truth |= {f"characters.all.places.{j}": v for j, v in STUDENT.places.items()}
    logs = (simulated(WORLD, 40, [4] * 8, seed) for seed in range(repeats))
    rows = pd.concat(smtom.fit(NEUTRAL, log, fix=["planner"]).estimates for log in logs)
    rows = rows.assign(truth=rows.parameter.map(truth)).dropna()
    rows["covered"] = rows.truth.between(rows.low, rows.high)
    print(rows.groupby("identified").covered.agg(["size", "sum"]))


def coverage_of_numbers(repeats=40):
    town = smtom.grid_world("a.....b\n.##.##.\n.c...d.\n.#.###.\ne.....f", sight=None, metres=50)
    town = town.replace(beliefs=smtom.Catalogue(closed={"open": [], "late": ["b", "c"]}))
    start = town.replace(choice=smtom.DistanceCost(), planner=smtom.Stepwise())
    truth = {"choice.cost_per_km": 4, "planner.temperature": 30}
    world = town.replace(
        choice=smtom.DistanceCost(cost_per_km=4), planner=smtom.Stepwise(temperature=30)
    )
    logs = (simulated(world, 6, [8] * 3, seed) for seed in range(repeats))
    fits = (smtom.fit(start, log, fix=["all"], free=truth, draws=64) for log in logs)
    rows = pd.concat(found.estimates for found in fits)
    rows["covered"] = rows.parameter.map(truth).between(rows.low, rows.high)
    rows["width"] = rows.high - rows.low
    print(rows.groupby("parameter").agg({"covered": ["size", "sum"], "width": "median"}))


def declared():
    beliefs, choice = smtom.IndependentClosures, smtom.DistanceCost
    world = WORLD.replace(beliefs=beliefs(closed_rate=0.3), choice=choice(cost_per_km=2))
    start = NEUTRAL.replace(beliefs=beliefs(), choice=choice())
    print(smtom.fit(start, simulated(world, 50, [8] * 3)).estimates.head(3))


def comparison():
    rules = smtom.WithinCategory(), smtom.Proportional(), smtom.DistanceCost(cost_per_km=2)
    worlds = {rule.kind: NEUTRAL.replace(choice=rule) for rule in rules}
    for rule in rules:
        log = simulated(WORLD.replace(choice=rule), 40, [8] * 4)
        options = {"fix": ["planner"], "held_out_share": 0.5, "draws": 64, "particles": 200}
        table = smtom.compare_worlds(worlds, log, **options).table
        print("Made by", rule.kind, table[["world", "difference", "standard_error"]], sep="\n")


if __name__ == "__main__":
    for part in (coverage, coverage_of_numbers, declared, comparison):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            began = time.process_time()
            part()
            print(f"{time.process_time() - began:.0f} CPU s\n", flush=True)
