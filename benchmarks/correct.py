"""The error and CPU time of a run, of `--correct` and of the sampler, for agents of 32 trips.

Errors are total variation at half reveal, from a posterior of two chains of 3,000 particles.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.measure import timed
from smtom import Corrected, Posterior
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute
from smtom.stats.metrics import total_variation


@click.command(help=__doc__)
@click.argument("folder", type=options.RUN)
@options.world
@click.option("--agents", default=3)
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(folder: Path, agents: int, seed: int, **given: object) -> None:
    run = options.open_run(folder, given)
    world = run.world
    log = draw(world, agents, [4] * 8, seed=seed).log(world)
    exact = attribute(reference := Posterior(world, 3000, 2, seed), log, [0.5])
    observers = {
        "network": run,
        "corrected": Corrected(run, Posterior(world)),
        "sampler": Posterior(world),
    }
    rows = [["", "goal", "desire", "CPU s an agent", "median ESS", "left to the sampler"]]
    for name, observer in observers.items():
        seconds, own = timed(partial(attribute, observer, log, [0.5]))
        errors = [
            total_variation(own[n].values, exact[n].values).mean() for n in ("goal", "desire")
        ]
        rows.append(
            [name, *(f"{error:.4f}" for error in errors), f"{seconds / agents:.2f}", "", ""]
        )
        if "ess" in own:
            fell_back = np.mean(own.answered_by.values == "sampler")
            rows[-1][-2:] = f"{np.median(own.ess):.0%}", f"{fell_back:.0%}"
    print_table(rows)
    click.echo(f"The engine is {reference.engine_used!r}.")


if __name__ == "__main__":
    main()
