"""python -m benchmarks.engines --graph campus.graphml"""

from pathlib import Path

import click

import smtom
from benchmarks.measure import timed
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.stats.metrics import total_variation


@click.command()
@options.graph
@click.option("--agents", default=2, type=click.IntRange(1, 4), help="Of 32 trips each.")
def main(graph: Path | None, agents: int) -> None:
    """Time both engines.

    Errors are mean total variation of the goal at half reveal, from the fast engine with eight
    times the particles.
    """
    world = smtom.load_world(graph=graph)
    log = draw(world, 4, [4] * 8, seed="engines").log(world)
    exact = smtom.infer(smtom.Posterior(world, 8000, seed=1), log[:agents])
    rows = [["engine", "CPU s an agent", "error", "error that it prints"]]
    for engine in ("fast", "general"):
        posterior = smtom.Posterior(world, engine=engine)
        seconds, found = timed(lambda posterior=posterior: smtom.infer(posterior, log[:agents]))
        errors = total_variation(found.goal, exact.goal).mean(), found.goal_error.mean()
        rows.append([engine, f"{seconds / agents:.2f}", *(f"{float(e):.4f}" for e in errors)])
    print_table(rows)


if __name__ == "__main__":
    main()
