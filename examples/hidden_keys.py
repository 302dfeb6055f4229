"""Hidden keys: goals, and statements about beliefs, from Ying et al. (2025).

A player wants one of four gems. Some are behind red or blue doors, whose keys may be in any of
three boxes. Which gem is it after, and is it true that "the player thinks box 1 might be empty"?

FOLDER is `dataset` in a clone of github.com/cosilab/LaBToM.jl. Without it, a few games of our own
are explained. People's ratings are ying2025understanding in github.com/lance-ying/example_coggym.
"""

import ast
import csv
import json
import operator
import re
from collections import Counter
from functools import cache, reduce
from itertools import product
from pathlib import Path

import click
import networkx as nx
import numpy as np
import pandas as pd

import smtom

# The model.

GEMS, BOXES, KEYS = "TSHC", "123", {"r": "R", "b": "B"}  # Triangle, square, hexagon and circle.
PLAYER = smtom.Rational(planning="qmdp", beta=2.83, failure=100)


@cache
def game(grid):
    """The boxes hold just the keys that the gems need, and there are at most two."""
    needed, boxes = keys_needed(grid), "".join(box for box in BOXES if box in grid)
    seen = Counter(mark for mark in grid if mark in KEYS)
    worlds = {
        "".join(held): dict(zip(boxes, held, strict=True))
        for held in product([".", *needed], repeat=len(boxes))
        if held.count(".") >= len(boxes) - 2
        and all(count - seen[key] <= held.count(key) <= count for key, count in needed.items())
    }
    options = {"things": GEMS, "goals": GEMS, "keys": KEYS, "boxes": boxes, "worlds": worlds}
    return smtom.grid_world(grid, policy=PLAYER, beliefs=smtom.SimplexBeliefs(parts=3), **options)


def ask(seen, stimulus):
    """At each moment, the goal and how well the actions support each statement."""
    statements, initially = stimulus.notes
    rows, states, grid = [], seen.states(), seen.world.task
    for moment, step in enumerate(stimulus.steps, 1):
        goals = seen.online("intention", step).probability
        rows += [(moment, "goal", number, chance) for number, chance in enumerate(goals, 1)]
        emptied = [] if initially else [grid.rows[r][c] for r, c in states[step].taken]
        for number, formula in enumerate(statements, 1):
            support = seen.support(Claim(formula, initially, grid.boxes, emptied), step=step)
            rows.append((moment, "statements", number, support))
    return pd.DataFrame(rows, columns=["moment", "question", "value", "prediction"])


# The authors' logical forms, and their thresholds.

THRESHOLDS = {"believes": 0.75, "certain": 0.95, "must": 0.95, "uncertain": 0.5, "likely": 0.6}
THRESHOLDS |= {"could": 0.2, "might": 0.2, "can": 0.3, "may": 0.3}
COLOURS = {"red": "r", "blue": "b"}
SIGNS = {">=": "ge", "<=": "le", "==": "eq", ">": "gt", "<": "lt"}
SIGNS |= {"and(": "and_(", "or(": "or_(", "not(": "not_("}


class Claim:
    """A formula as a function of a `Mind`. A key is named by the box that may hold it."""

    def __init__(self, formula, initially, boxes, emptied):
        for sign, word in SIGNS.items():
            formula = re.sub(rf"(?<!\w){re.escape(sign)}", word, formula)
        self.tree, self.initially = ast.parse(formula.strip(), mode="eval").body, initially
        self.ranges = {"box": [f"box{n}" for n in boxes], "color": [*COLOURS], "key": [*boxes]}
        self.emptied = emptied

    def __call__(self, mind):
        self.mind = mind
        return self.value(self.tree, {}, None)

    def value(self, node, bound, world):
        """Outside `prob_of` the world is None, and what is said of boxes is said of the truth."""
        if isinstance(node, ast.Name):
            return bound.get(node.id, node.id)
        name, parts = node.func.id, node.args
        if name in ("exists", "forall", "minimum", "maximum"):
            return self.quantified(name, *parts, bound, world)
        if name == "prob_of":
            chance = self.mind.first_belief if self.initially else self.mind.belief
            return chance(lambda world: self.value(parts[1], bound, world))
        if name in ("inside", "empty", "iscolor") and world is None:
            return self.mind.truth(lambda world: self.value(node, bound, world))
        if name == "threshold":
            is_most = isinstance(parts[0], ast.Call)
            return 1.5 * THRESHOLDS["likely"] if is_most else THRESHOLDS[parts[0].id]
        values = [self.value(part, bound, world) for part in parts]
        meanings = {
            "inside": lambda key, box: box == f"box{key}" and not meanings["empty"](box),
            "empty": lambda box: world.get(box[-1], ".") == "." or box[-1] in self.emptied,
            "iscolor": lambda key, colour: world[key] == COLOURS.get(colour),
            "and_": lambda *all_of: reduce(operator.and_, all_of),
            "or_": lambda *any_of: reduce(operator.or_, any_of),
            "not_": np.logical_not,
            "imply": lambda premise, conclusion: np.logical_not(premise) | conclusion,
        } | dict.fromkeys(self.ranges, lambda _: True)
        return (meanings.get(name) or getattr(operator, name))(*values)

    def quantified(self, name, condition, body, bound, world):
        calls = (one for one in ast.walk(condition) if isinstance(one, ast.Call))
        ranges = {c.args[0].id: self.ranges[c.func.id] for c in calls if c.func.id in self.ranges}
        cases = [bound | dict(zip(ranges, each, strict=True)) for each in product(*ranges.values())]
        each = [
            (self.value(condition, case, world), self.value(body, case, world)) for case in cases
        ]
        if name == "exists":
            return reduce(operator.or_, (applies & holds for applies, holds in each))
        if name == "forall":
            return reduce(
                operator.and_, (np.logical_not(applies) | holds for applies, holds in each)
            )
        return reduce(getattr(np, name), (value for _, value in each))


# The stimuli and the ratings.

OWN_GRID = "T#S#H#C \n .#B#.#. \n ....... \n 1#@2##3"
OWN_STATEMENTS = [
    f">=(prob_of(player, exists(key(K), inside(K, box{box}))), threshold({word}))"
    for box, word in [(1, "believes"), (2, "believes"), (3, "believes"), (1, "might"), (3, "might")]
]
OWN = {"far box": "up, right, right, right, right, open 3", "two boxes": "open 2, up, left, left"}


def own_stimuli():
    return {
        (beliefs, name): smtom.Stimulus(
            game(OWN_GRID),
            path,
            view="..b",
            steps=[2, -1],
            notes=(OWN_STATEMENTS, beliefs == "initial"),
        )
        for beliefs, (name, path) in product(("current", "initial"), OWN.items())
    }


def keys_needed(grid):
    """The most keys of each colour that the shortest way to any gem takes."""
    rows = grid.split()
    marks = {(r, c): mark for r, row in enumerate(rows) for c, mark in enumerate(row)}
    floor = nx.grid_2d_graph(len(rows), len(rows[0])).subgraph(c for c in marks if marks[c] != "#")
    ways = nx.shortest_path(floor, next(cell for cell in marks if marks[cell] == "@"))
    needed = Counter()
    for way in (way for end, way in ways.items() if marks[end] in GEMS):
        needed |= Counter(marks[cell].lower() for cell in way if marks[cell] in KEYS.values())
    return needed


def read_problem(path):
    """The grid, the true world, and by name each object's cell and mark."""
    text = path.read_text()
    height, width = map(int, re.search(r"new-bit-matrix false (\d+) (\d+)", text).groups())
    cells = np.full((height, width), ".")
    for row, column in re.findall(r"set-index walls true (\d+) (\d+)", text):
        cells[int(row) - 1, int(column) - 1] = "#"
    x, y = (dict(re.findall(rf"\({axis}loc (\w+)\) (-?\d+)", text)) for axis in "xy")
    at = {name: (int(y[name]) - 1, int(x[name]) - 1) for name in x}
    marks = {"human": "@"} | {f"gem{n}": gem for n, gem in enumerate(GEMS, 1)}
    marks |= {f"box{box}": box for box in BOXES}
    for name, colour in re.findall(r"\(iscolor (\w+) (\w+)\)", text):
        marks[name] = COLOURS[colour] if name.startswith("key") else KEYS[COLOURS[colour]]
    for name, cell in at.items():
        if min(cell) >= 0 and f"(hidden {name})" not in text:
            cells[cell] = marks[name]
    inside = {box: marks[key] for key, box in re.findall(r"\(inside (\w+) box(\d)\)", text)}
    truth = "".join(inside.get(box, ".") for box in BOXES if f"box{box}" in at)
    return "\n".join(map("".join, cells)), truth, at, marks


def read_plan(path, at, marks):
    """The actions, and the steps at which people were asked: at each `;` but the first and last."""
    ways = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
    actions, steps, cell = [], [], np.array(at["human"])
    for line in path.read_text().splitlines():
        if line.startswith(";"):
            steps.append(len(actions))
        elif line.strip():
            verb, *objects = line.strip("() ").split()
            cell = cell + ways.get(verb, 0)
            if verb == "unlock":
                verb += " " + next(w for w in ways if tuple(cell + ways[w]) == at[objects[-1]])
            elif verb not in ways:
                verb = f"{'take' if verb == 'pickup' else verb} {marks[objects[-1]]}"
            actions.append(verb)
    steps = [step for step in steps if 0 < step < len(actions)]
    return actions[: steps[-1]], steps


def read_stimuli(folder):
    stimuli = {}
    for beliefs in ("current", "initial"):
        with (folder / "statements" / f"exp2_{beliefs}_translations.csv").open() as file:
            rows = list(csv.DictReader(file))
        for name in dict.fromkeys(row["plan_id"] for row in rows):
            grid, truth, at, marks = read_problem(folder / "problems" / f"{name}.pddl")
            path, steps = read_plan(
                folder / "plans" / f"exp2_{beliefs}" / f"{name}.pddl", at, marks
            )
            notes = [r["gold_lowered"] for r in rows if r["plan_id"] == name], beliefs == "initial"
            stimuli[beliefs, name] = smtom.Stimulus(
                game(grid), path, view=truth, steps=steps, notes=notes
            )
    return stimuli


def read_ratings(folder):
    """The means. The files do not say who gave which rating, so there is no ceiling."""
    rows = []
    for beliefs, part in (("current", "exp2"), ("initial", "exp1")):
        means = json.loads((folder / part / "human_data_mean.json").read_text())
        for item in filter(re.compile(r"\d+_\d+_\d+").fullmatch, means):
            name, _, moment = item.rpartition("_")
            for key, mean in means[item].items():
                question = "goal" if "goal" in key else "statements"
                rows.append(((beliefs, name), moment, question, key.rpartition("_")[2], mean))
    return pd.DataFrame(rows, columns=["stimulus", "moment", "question", "value", "rating"])


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each moment.")
@click.option("--ratings", type=Path, help="The folder ying2025understanding, if not in FOLDER.")
@click.option("--out", type=Path, help="The plot. By default hidden_keys.png, if that is new.")
def main(folder, as_json, ratings, out):
    if folder and not (folder / "problems").is_dir():
        raise click.ClickException(f"{folder} has no folder `problems`. See --help for its source.")
    if ratings and not (folder and (ratings / "exp1" / "human_data_mean.json").is_file()):
        raise click.ClickException("Give FOLDER, and --ratings a folder with exp1 and exp2 in it.")
    experiment = smtom.Experiment(read_stimuli(folder) if folder else own_stimuli(), ask)
    predictions = experiment.predictions()
    for ((beliefs, name), moment), rows in predictions.groupby(["stimulus", "moment"], sort=False):
        answers = {question: own.tolist() for question, own in rows.groupby("question").prediction}
        line = {"beliefs": beliefs, "stimulus": name, "moment": int(moment), **answers}
        words = (f"{key}: " + " ".join(f"{p:.2f}" for p in own) for key, own in answers.items())
        click.echo(
            json.dumps(line) if as_json else f"{beliefs} {name} {moment}   " + "   ".join(words)
        )
    if (ratings := ratings or (folder and folder / "ying2025understanding")) and ratings.is_dir():
        click.echo(agreement := experiment.fit(read_ratings(ratings)), err=True)
        if out is None and (out := Path("hidden_keys.png")).exists():
            click.echo(f"Kept the earlier {out}. Give --out to write the new plot.", err=True)
        else:
            smtom.plot_ratings(agreement, out=out, overwrite=True)
            click.echo(f"Wrote {out}", err=True)


if __name__ == "__main__":
    main()
