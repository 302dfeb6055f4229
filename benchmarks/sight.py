"""python -m benchmarks.sight --world discovery.toml"""

from typing import Any

import click
import numpy as np

import smtom
from benchmarks.measure import timed
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import truth
from smtom.stats.bootstrap import average_precision_interval


@click.command()
@options.world
@options.agents
def main(agents: int, **given: Any) -> None:
    """What the posterior costs and can tell of beliefs in a world with sight, and in it without.

    Each agent makes 8 spells of 4 trips. Time is for `infer` at half reveal, with the planner's
    tables ready. PR-AUC is for the belief before each trip, among the things that the agent has not
    yet seen in its spell, since the rest are known from the truth. Brackets are 95% intervals.
    """
    seeing = options.get_world(given)
    rows = [["world", "CPU s an agent", "share closed", "PR-AUC", "PR-AUC in hindsight"]]
    for name, world in {"sight": seeing, "none": seeing.replace(sight=None, truth=None)}.items():
        log = draw(world, agents, [4] * 8, seed="sight").log(world)
        smtom.infer(posterior := smtom.Posterior(world), log[:1])
        seconds, _ = timed(lambda log=log, posterior=posterior: smtom.infer(posterior, log[1:4]))
        found = smtom.infer(smtom.Posterior(world, 300), log, hindsight=True)
        found = found[["closed", "closed_hindsight"]].fillna(0)
        unseen = _unseen(world, log)
        closed = truth(world, log).closed.values[unseen] > 0.5
        owners = found.agent.values[unseen.nonzero()[0]]
        cells = [
            "{:.2f} [{:.2f}, {:.2f}]".format(
                *average_precision_interval(found[n].values[unseen].round(12), closed, owners)
            )
            for n in ("closed", "closed_hindsight")
        ]
        rows.append([name, f"{seconds / 3:.2f}", f"{closed.mean():.2f}", *cells])
    print_table(rows)


def _unseen(world: smtom.World, log: list[smtom.Agent]) -> np.ndarray:
    """[trip, thing] whether each is still unseen in its spell as a trip begins."""
    rows = []
    for trips, _ in log:
        for opens, path in zip(trips.opens, trips.paths, strict=True):
            if opens:
                seen = np.zeros(len(world.places.things), bool)
            rows.append(~seen)
            seen = seen | world.visible[path].any(0)
    return np.array(rows)


if __name__ == "__main__":
    main()
