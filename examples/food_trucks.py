"""The food trucks of Baker, Jara-Ettinger, Saxe and Tenenbaum (2017), experiment 1.

A student wants lunch. The near spot holds the truck K. The far one is behind a wall, and may hold
L, M or nothing. How much does the student like each truck, and what did they expect to find?

FOLDER is BeliefDesireInference/data in a clone of github.com/clbaker/BToM. Without it, a few walks
of our own are explained.
"""

import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.io import loadmat

import smtom

# The model.

FAR_SPOT = {"has L": {"?": "L"}, "has M": {"?": "M"}, "has none": {}}
LIKING = smtom.Options([-20, 0, 20, 40, 60, 80, 100])  # For the ratings 1 to 7.
STUDENT = smtom.Rational(
    rewards=dict.fromkeys("KLM", LIKING), costs={"stay": 0}, beta=2.5, discount=0.99
)
KNOWS = {"beliefs": smtom.ListedBeliefs(aware_rate=1), "beta": 9}


class Guesses(smtom.SimplexBeliefs):
    """A first belief's prior is proportional to its chance of a truck, to the power `hope`."""

    kind = "guesses"

    parts: int = 6
    doubt: float = 0.075
    hope: float = 0.0

    def listed(self):
        beliefs, _ = super().listed()
        return beliefs, (1 - beliefs[:, -1]) ** self.hope


@cache
def campus(grid):
    options = {"things": "K", "worlds": FAR_SPOT, "stay": True}
    return smtom.grid_world(grid, policy=STUDENT, beliefs=Guesses(), **options)


def ask(seen, stimulus):
    """The expected rating of each truck, and the expected first belief, after the whole walk."""
    desire = {truck: seen.mean(f"reward.{truck}") / 20 + 2 for truck in "KLM"}
    belief = {
        name.removeprefix("has "): seen.probability(lambda mind, n=name: mind.first_belief(n))
        for name in FAR_SPOT
    }
    return {"desire": desire, "belief": belief}


# The stimuli and the ratings.

RATED = {"desire": ["K", "L", "M"], "belief": ["L", "M", "none"]}


def own_stimuli():
    world = campus("......? \n .###### \n ..@.... \n ...K...")
    look = "left, left, up, up, stay"
    back = f"{look}, down, down, down, right, right, right, take K"
    walks = [
        (back, "has L"),
        (f"{look}{', right' * 6}, take L", "has L"),
        ("right, down, take K", "has L"),
        (back, "has none"),
        (look, "has L"),
    ]
    return {n: smtom.Stimulus(world, path, truth) for n, (path, truth) in enumerate(walks, 1)}


def read_stimuli(folder):
    """The authors' cells count from 1 at the bottom left. `notes` is whether they score one."""
    stimuli = {}
    for n, one in enumerate(loadmat(folder / "stimuli.mat", simplify_cells=True)["scenario"], 1):
        real = {name: array.tolist() for name, array in one["world"][one["world_ind"] - 1].items()}
        (width, height), (x, y), (length, _) = real["graph_sz"], real["obst_pose"], real["obst_sz"]
        cells = np.full((height, width), ".")
        cells[height - y, x - 1 : x - 1 + length], cells[-1, 0], cells[0, -1] = "#", "K", "?"
        states = [state - 1 for state in one["path"].tolist() if state <= width * height]
        walk = [(height - 1 - state // width, state % width) for state in states]
        meal = ["take L" if walk[-1][0] == 0 else "take K"] if one["finished"] else []
        path = [walk[0], *("stay" if a == b else b for a, b in pairwise(walk)), *meal]
        truth = "has L" if len(real["goal_pose"][1]) else "has none"
        world, group = campus("\n".join(map("".join, cells))), (truth, "stay" in path, *meal)
        stimuli[n] = smtom.Stimulus(world, path, truth, group=group, notes=not one["irrational"])
    return stimuli


def read_ratings(folder, stimuli):
    """People's mean ratings of the scenarios that the authors score."""
    names = {"desire": "des_inf_mean", "belief": "bel_inf_mean_norm"}
    saved = loadmat(folder / "human_data.mat", variable_names=list(names.values()))
    rows = [
        (n, question, value, saved[names[question]][row, n - 1])
        for n, stimulus in stimuli.items()
        for question, values in RATED.items()
        for row, value in enumerate(values)
        if stimulus.notes
    ]
    return pd.DataFrame(rows, columns=["stimulus", "question", "value", "rating"])


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each scenario.")
@click.option("--out", type=Path, help="The plot. By default food_trucks.png, unless that exists.")
@click.option(
    "--cost", type=click.FloatRange(0.1, 10), default=0.5, help="Of a step. The authors have 1."
)
@click.option("--hope", type=click.FloatRange(0, 10), default=0.0, help="Raises P(a truck).")
def main(folder, as_json, out, cost, hope):
    if folder and not (folder / "stimuli.mat").is_file():
        raise click.ClickException(f"{folder} has no stimuli.mat. See --help for its source.")
    stimuli = read_stimuli(folder) if folder else own_stimuli()
    is_rated = folder and (folder / "human_data.mat").is_file()
    models = {"Looks": {"costs": {"step": cost}, "beliefs": Guesses(hope=hope)}}
    experiment = smtom.Experiment(
        stimuli, ask, models | ({"Knows the truth": KNOWS} if is_rated else {})
    )
    for n, own in experiment.predictions().query("model == 'Looks'").groupby("stimulus"):
        line = {q: dict(own[own.question == q][["value", "prediction"]].values) for q in RATED}
        words = (f"{q}: " + "  ".join(f"{k} {v:.2f}" for k, v in line[q].items()) for q in RATED)
        click.echo(
            json.dumps({"scenario": n, **line}) if as_json else f"{n:2}   " + "   ".join(words)
        )
    if is_rated:
        click.echo(agreement := experiment.fit(read_ratings(folder, stimuli)), err=True)
        if out is None and (out := Path("food_trucks.png")).exists():
            click.echo(f"Kept the earlier {out}. Give --out to write the new plot.", err=True)
        else:
            smtom.plot_ratings(agreement, out=out, overwrite=True)
            click.echo(f"Wrote {out}", err=True)


if __name__ == "__main__":
    main()
