"""Whether other settings bring the food-truck agent nearer to people than the published ones.

FOLDER is that of examples/food_trucks.py. Each of the seven groups of scenarios is predicted with
the settings that do best on the other six, by the authors' criterion: the sum of the correlations
for desires and for beliefs.
"""

from pathlib import Path

import click

import smtom
from examples.food_trucks import Guesses, ask, read_ratings, read_stimuli

HOPES = (0.0, 0.5, 1.0, 2.0)
MODELS = {
    "published": {},
    "cost": {"costs": {"step": [0.25, 0.5, 1, 2]}},
    "hope": [{"beliefs": Guesses(hope=hope)} for hope in HOPES],
    "hope and cost": [
        {"beliefs": Guesses(hope=hope), "costs": {"step": [0.5, 1]}} for hope in HOPES
    ],
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    for name in ("stimuli.mat", "human_data.mat"):
        if not (folder / name).is_file():
            raise click.ClickException(f"{folder} has no {name}. See --help for its source.")
    stimuli = {n: one for n, one in read_stimuli(folder).items() if one.notes}
    agreement = smtom.Experiment(stimuli, ask, MODELS).fit(read_ratings(folder, stimuli))
    print(f"{agreement}\nChosen on all groups: {agreement.settings}, where hope is in {HOPES}")


if __name__ == "__main__":
    main()
