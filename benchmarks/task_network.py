"""A default network against the posterior, in a world with keys and hidden contents.

It trains the bottleneck, and the same without its belief channel, into OUT, and compares them.
"""

from pathlib import Path

import click

import smtom

GRID = """
    A#B#C
    R#D#.
    .....
    1#@#2
"""
WORLDS = {
    "red left": {"1": "r", "2": "d"},
    "red right": {"1": "d", "2": "r"},
    "only red": {"2": "r"},
    "only dark": {"1": "d"},
}
METRICS = ["mean_log_loss", "mean_kl_to_posterior", "closed_brier", "closed_mae_to_posterior"]


def hidden_keys():
    """Agents who have lasting desires, and begin each spell with one of ten beliefs."""
    world = smtom.grid_world(
        GRID,
        keys={"r": "R", "d": "D"},
        boxes="12",
        worlds=WORLDS,
        policy=smtom.Rational(beta=2, failure=30),
        beliefs=smtom.SimplexBeliefs(parts=2, doubt=0.1),
    )
    return world.replace(desires=smtom.DirichletDesires())


@click.command(help=__doc__)
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--steps", type=int, help="Of training; the recipe's by default.")
@click.option("--agents", default=15, help="That are scored.")
def main(out, steps, agents):
    world = hidden_keys()
    runs = [
        smtom.train(world, smtom.Settings.choose(model, steps=steps), out / model, resume=True)
        for model in ("bdi", "bdi-no-belief")
    ]
    logs = smtom.simulate(world, agents=agents, seed=1, splits=["test_new_agent"])
    comparison = smtom.compare(runs, logs, posterior=smtom.Posterior(world, particles=200))
    for table in (comparison.tables["rows"], comparison.tables["differences"]):
        shown = table[table.metric.isin(METRICS)].drop(columns=["split", "reveal"])
        print(shown.round(4).to_string(index=False))


if __name__ == "__main__":
    main()
