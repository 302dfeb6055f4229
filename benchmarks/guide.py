"""Whether a run is calibrated, on fresh agents of 32 trips from its world's prior.

Each draw is 150 agents. It tests P(closed) on every draw, and the guide by simulation-based
calibration on the first few. An exact observer has p < 0.05 on one draw in twenty.
"""

from pathlib import Path

import click
import numpy as np

from smtom import Run
from smtom.bdi.logs import Log
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.evaluation.attributions import attribute, truth
from smtom.evaluation.guide_calibration import guide_calibration
from smtom.stats.calibration import calibration_test

_AGENTS = 150


@click.command(help=__doc__)
@click.argument("folder", type=options.RUN)
@options.world
@click.option("--draws", default=10, help="For P(closed).")
@click.option("--guide-draws", default=10)
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(folder: Path, draws: int, guide_draws: int, seed: int, **given: object) -> None:
    run = options.open_run(folder, given)
    logs = (draw(run.world, _AGENTS, [4] * 8, seed=seed + n).log(run.world) for n in range(draws))
    p_values = np.sort([closure_test(run, log) for log in logs])
    click.echo(f"The closures' p-values are {', '.join(f'{p:.2g}' for p in p_values)}.")
    for number in range(guide_draws):
        tests = guide_calibration(run, agents=_AGENTS, seed=seed + number)
        click.echo("The guide's: " + ", ".join(f"{n} {t.p_value:.2g}" for n, t in tests.items()))


def closure_test(run: Run, log: Log) -> float:
    """The p-value of the calibration of P(closed) on a labelled log."""
    closed, known = attribute(run, log, [0.5]).closed.values, truth(run.world, log)
    return calibration_test(closed, known.closed.values > 0.5, known.agent.values).p_value


if __name__ == "__main__":
    main()
