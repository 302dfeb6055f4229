"""The food carts of Baker, Jara-Ettinger, Saxe and Tenenbaum (2017), experiment 2.

A student likes the cart A best, then B, then C. Each stands at the end of a hall, and is seen only
from there. A and B may be closed. From the student's walk alone, where is each cart?

FOLDER is WhatisWhere in a clone of github.com/clbaker/BToM. Without it, a few walks of our own are
explained.
"""

import json
import re
from functools import cache
from itertools import product
from pathlib import Path

import click
import pandas as pd

import smtom

# The model.

HALLS = "...@.. \n .##.#. \n 1##2#3"
ARRANGEMENTS = ["CAB", "BAC", "CBA", "ABC", "BCA", "ACB"]  # Of the halls 1, 2 and 3.
STUDENT = smtom.Rational(rewards={"A": 300, "B": 100, "C": 5}, beta=1.5)
MODELS = {"Looks": {}, "Knows the truth": {"beliefs": smtom.ListedBeliefs(aware_rate=1)}}


@cache
def halls(may_close):
    """A world is named by its carts, with a closed one in lower case."""
    a, b = ("Aa", "Bb") if may_close else "AB"
    names = [one.replace("A", x).replace("B", y) for one, x, y in product(ARRANGEMENTS, a, b)]
    beliefs = {"unsure": {}}
    for hall, carts in product(range(3), dict.fromkeys([*a, *b, "C", a, b])):  # Or a hunch:
        holds = [name for name in names if name[hall] in carts]
        doubt = 0.01 if may_close else 0.05
        sure = (1 - doubt * len(names)) / len(holds) + doubt
        beliefs[f"{carts} in {hall + 1}"] = dict.fromkeys(names, doubt) | dict.fromkeys(holds, sure)
    worlds = {name: dict(zip("123", name, strict=True)) for name in names}
    beliefs = smtom.ListedBeliefs(beliefs=beliefs)
    return smtom.grid_world(HALLS, worlds=worlds, goals="ABC", policy=STUDENT, beliefs=beliefs)


def ask(seen, stimulus):
    def stands(arrangement):
        return lambda mind: mind.truth(lambda carts: "".join(carts.values()).upper() == arrangement)

    return {one: seen.probability(stands(one)) for one in ARRANGEMENTS}


# The stimuli and the ratings.

MOVES = {"1": "left", "2": "right", "3": "up", "4": "down"}
OWN = [
    "down",
    "right right down",
    "right right left left left left left down",
    "left left left right",
]


def read_stimuli(folder):
    """The paths in the authors' scripts, numbered as the rows of carts-mean.csv."""
    stimuli = []
    for script, may_close in (("run_btom_train.m", False), ("run_btom.m", True)):
        text = (folder / script).read_text()
        for moves, last in re.findall(r"action_array=\[(.*?)\].*?action\((\d)\)", text, re.DOTALL):
            path = [MOVES[move] for move in [*moves.split(), last] if move in MOVES]
            stimuli.append(smtom.Stimulus(halls(may_close), path))
    lists = re.findall(r"completes = \[(.*?)\]", (folder / "bscv_analysis.m").read_text())
    rows = [1, 2, 3, *(int(number) + 3 for own in lists for number in own.split(","))]
    return dict(sorted(zip(rows, stimuli, strict=True)))


def read_ratings(folder):
    """Each person's ratings, scaled so that a condition's means sum to one."""
    path = folder / "Data" / "carts.csv"
    wide = pd.read_csv(path if path.is_file() else path.with_name("carts-mean.csv"))
    rater = wide.pop("subject") if "subject" in wide else pd.Series(0, wide.index)
    condition = rater.groupby(rater).cumcount() + 1
    wide = wide.div(wide.sum(axis=1).groupby(condition).transform("mean"), axis=0)
    wide = wide.set_axis(ARRANGEMENTS, axis=1).assign(rater=rater, stimulus=condition)
    return wide.melt(["rater", "stimulus"], var_name="value", value_name="rating")


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each condition.")
@click.option("--out", type=Path, help="The plot. By default food_carts.png, unless that exists.")
def main(folder, as_json, out):
    for name in ("run_btom.m", "run_btom_train.m", "bscv_analysis.m") if folder else ():
        if not (folder / name).is_file():
            raise click.ClickException(f"{folder} has no {name}. See --help for its source.")
    own = {n: smtom.Stimulus(halls(True), path) for n, path in enumerate(OWN, 1)}
    stimuli = read_stimuli(folder) if folder else own
    for n, rows in smtom.Experiment(stimuli, ask).predictions().groupby("stimulus"):
        text = "  ".join(f"{row.value} {row.prediction:.2f}" for row in rows.itertuples())
        line = {"condition": n, "arrangement": rows.prediction.tolist()}
        click.echo(json.dumps(line) if as_json else f"{n:2}   {text}")
    if folder and (folder / "Data" / "carts-mean.csv").is_file():
        betas = {"beta": [quarters / 4 for quarters in range(1, 21)]}  # Those that the authors try.
        models = {name: model | betas for name, model in MODELS.items()}
        agreement = smtom.Experiment(stimuli, ask, models).fit(read_ratings(folder))
        click.echo(f"{agreement}\nChosen on all conditions: {agreement.settings}", err=True)
        if out is None and (out := Path("food_carts.png")).exists():
            click.echo(f"Kept the earlier {out}. Give --out to write the new plot.", err=True)
        else:
            smtom.plot_ratings(agreement, out=out, overwrite=True)
            click.echo(f"Wrote {out}", err=True)


if __name__ == "__main__":
    main()
