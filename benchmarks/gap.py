"""How far trained runs are from a posterior of high effort, on fresh `test_new_agent` agents.

Figures are means over the four reveals, with 95% intervals over agents. `marginals` is the choice
rule at the posterior's own marginals: what a bottleneck loses by dropping their correlations.
"last desire" is the total variation from the posterior's desire, before each agent's last trip.
"""

import sys
from pathlib import Path

import click
import numpy as np

from benchmarks.measure import interval
from smtom.amortized.runs.loading import load_run
from smtom.bdi.splits import simulate
from smtom.btom.posterior import Posterior
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute, truth
from smtom.evaluation.floor import MARGINALS, through_marginals
from smtom.stats.bootstrap import mean_interval
from smtom.stats.metrics import kl, top_k, total_variation


@click.command(help=__doc__)
@click.argument("folders", type=options.FOLDER, nargs=-1, required=True)
@options.graph
@click.option("--agents", default=100)
@click.option("--particles", default=2000, help="In each of the posterior's chains.")
@click.option("--chains", default=4)
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(
    folders: tuple[Path, ...],
    graph: Path | None,
    agents: int,
    particles: int,
    chains: int,
    seed: int,
) -> None:
    runs = {str(folder): load_run(folder) for folder in folders}
    world = options.get_world({"world_file": None, "graph": graph}, runs[str(folders[0])])
    for run in runs.values():
        run.require(world)
    log = simulate(world, agents=agents, seed=seed, splits=["test_new_agent"])["test_new_agent"]
    exact = attribute(Posterior(world, particles, chains, seed), log, progress=sys.stderr.isatty())
    found = {"posterior": exact, MARGINALS: through_marginals(world, log, exact)}
    found |= {name: attribute(run, log) for name, run in runs.items()}
    goals = truth(world, log).goal.values[:, None]

    def mean(values: np.ndarray, digits: int) -> str:
        return interval(*mean_interval(values.mean(axis=1), exact.agent.values), digits=digits)

    hits = {name: 100.0 * top_k(answers.goal.values, goals, 1) for name, answers in found.items()}
    rows = [
        ["", "KL from posterior", "top-1, %", "less the posterior's", "closed gap", "last desire"]
    ]
    for name, answers in found.items():
        gap = kl(exact.goal.values, answers.goal.values)
        closed = mean(abs(answers.closed - exact.closed).values, 4) if "closed" in answers else ""
        behind = hits[name] - hits["posterior"]
        desire = ""
        if "desire" in answers:
            last = exact.history.values == exact.history.values.max()
            errors = total_variation(exact.desire.values[last], answers.desire.values[last])
            desire = interval(*mean_interval(errors, exact.agent.values[last]), digits=3)
        rows.append([name, mean(gap, 4), mean(hits[name], 1), mean(behind, 1), closed, desire])
    print_table(rows)
    click.echo(f"The posterior's Monte Carlo error: {float(exact.goal_error.mean()):.4f} (goal).")


if __name__ == "__main__":
    main()
