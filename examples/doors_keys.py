"""Doors, keys and gems: agents who make mistakes, from Alanqary et al. (2021).

A player wants one of three gems. A key opens any one door, and is then gone. The player may not
think far enough ahead, and may press the wrong button. Which gem is it after?

FOLDER is domains/doors-keys-gems in the branch project-blocks of github.com/ztangent/Plinf.jl.
Without it, a few games of our own are explained.
"""

import json
import re
from pathlib import Path

import click
import numpy as np
import pandas as pd

import smtom

# The model.

GEMS = "ABC"
PLAYER = smtom.Rational(beta=8, slip=0.2, lookahead=1, persistence=0.8)  # Chosen on all ratings.
FLAWLESS = {"slip": 0, "lookahead": None, "persistence": 0}
MODELS = {  # The settings that each may choose from, on the other scenarios' ratings.
    "Searches a little, and slips": {
        "beta": [0.5, 1, 2, 4, 8],
        "slip": [0.02, 0.05, 0.1, 0.2, 0.4],
        "persistence": [0.5, 0.7, 0.8, 0.9, 0.95],
    },
    "Plans in full": [
        {"beta": [0.1, 0.25, 0.5, 1, 2], "failure": failure, **FLAWLESS} for failure in (30, 1000)
    ],
}


def game(grid):
    return smtom.grid_world(grid, things=GEMS, keys={"k": "D"}, goals=GEMS, policy=PLAYER)


# The stimuli and the ratings.

SCRIPT = "grid_search_entire_dataset_multi_trials.jl"
GRID = "A#B#C \n D#D#. \n ..... \n k#@##"
OWN = {
    "fetches the key": "up, left, left, down, take k, up, right, right, unlock up",
    "forgets the key": "up, left, left, right, left, down, take k, up, unlock up",
    "needs no key": "up, left, right, right, right, up",
}


def own_stimuli():
    world = game(GRID)
    return {name: smtom.Stimulus(world, path, steps=[0, 3, 6]) for name, path in OWN.items()}


def read_grid(problem):
    """The authors' cells count from 1 at the bottom left."""
    text = re.sub(r";.*", "", problem.read_text())
    number = {name: int(n) for name, n in re.findall(r"\(= \(?(\w+)\)? (\d+)\)", text)}
    cells = np.full((number["height"], number["width"]), ".")
    marks = {"wall": "#", "door": "D", "at gem1": "A", "at gem2": "B", "at gem3": "C"}
    cells[-number["ypos"], number["xpos"] - 1] = "@"
    for what, x, y in re.findall(r"\((wall|door|at \w+) (\d+) (\d+)\)", text):
        cells[-int(y), int(x) - 1] = marks.get(what, "k")
    return "\n".join(map("".join, cells))


def read_action(words):
    if words[0] == "pickup":
        return f"take {GEMS[int(words[1][3:]) - 1] if words[1].startswith('gem') else 'k'}"
    return f"unlock {words[2]}" if words[0] == "unlock" else words[0]


def read_stimuli(folder):
    """The authors count their moments from 1, which is before the first action."""
    moments = re.search(r"judgement_points =\s*(\[.*?\]\s*\])", (folder / SCRIPT).read_text(), re.S)
    stimuli = {}
    for number, own in enumerate(json.loads(moments[1])):
        name = f"{number // 4 + 1}_{number % 4 + 1}"
        grid = read_grid(folder / "new-scenarios" / f"scenario-{name.replace('_', '-')}.pddl")
        actions = (folder / "new-scenarios" / "actions" / f"{name}.dat").read_text()
        path = [read_action(action.split()) for action in re.findall(r"\((.*?)\)", actions)]
        steps = [moment - 1 for moment in own]
        stimuli[name] = smtom.Stimulus(game(grid), path[: steps[-1]], steps=steps)
    return stimuli


def read_ratings(folder, stimuli):
    rows = []
    for name, stimulus in stimuli.items():
        means = np.loadtxt(folder / "average_human_results_arrays" / f"{name}.csv")
        for step, own in zip(stimulus.steps, means.reshape(-1, len(GEMS)), strict=True):
            rows += [(name, step, gem, mean) for gem, mean in zip(GEMS, own, strict=True)]
    return pd.DataFrame(rows, columns=["stimulus", "step", "value", "rating"])


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each moment.")
@click.option("--out", type=Path, help="The plot. By default doors_keys.png, unless that exists.")
def main(folder, as_json, out):
    if folder and not (folder / SCRIPT).is_file():
        raise click.ClickException(f"{folder} has no {SCRIPT}. See --help for its source.")
    stimuli = read_stimuli(folder) if folder else own_stimuli()
    predictions = smtom.Experiment(stimuli).predictions()
    for (name, step), rows in predictions.groupby(["stimulus", "step"], sort=False):
        text = "  ".join(f"{row.value} {row.prediction:.2f}" for row in rows.itertuples())
        line = {"stimulus": name, "step": int(step) + 1, "goal": rows.prediction.tolist()}
        click.echo(json.dumps(line) if as_json else f"{name}, after {step:2} actions   {text}")
    if folder and (folder / "average_human_results_arrays").is_dir():
        agreement = smtom.Experiment(stimuli, models=MODELS).fit(read_ratings(folder, stimuli))
        click.echo(f"{agreement}\nChosen on all scenarios: {agreement.settings}", err=True)
        if out is None and (out := Path("doors_keys.png")).exists():
            click.echo(f"Kept the earlier {out}. Give --out to write the new plot.", err=True)
        else:
            smtom.plot_ratings(agreement, out=out, overwrite=True)
            click.echo(f"Wrote {out}", err=True)


if __name__ == "__main__":
    main()
