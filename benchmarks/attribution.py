"""Attribution by a trained network against the posterior's, on logs of 32 trips."""

from pathlib import Path

import click

from benchmarks.measure import typical
from smtom.amortized.runs.loading import load_run
from smtom.bdi.splits import simulate
from smtom.btom.posterior import Posterior
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
@options.graph
@options.agents
def main(folder: Path, graph: Path | None, agents: int) -> None:
    run = load_run(folder)
    world = options.get_world({"world_file": None, "graph": graph}, run)
    log = simulate(world, agents=agents, splits=["test_new_agent"])["test_new_agent"]
    exact, learned = (
        typical(lambda observer=observer: attribute(observer, log), 3) / agents
        for observer in (Posterior(world), run)
    )
    print_table(
        [
            ["", "ms an agent, at four reveals", "times faster"],
            ["posterior", f"{exact * 1e3:.1f}", "1"],
            [run.name, f"{learned * 1e3:.1f}", f"{exact / learned:.1f}"],
        ]
    )


if __name__ == "__main__":
    main()
