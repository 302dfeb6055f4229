"""The goal's accuracy on the campus when only every so many nodes of each trip are seen."""

from pathlib import Path

import click
import numpy as np

import smtom
from smtom.bdi.gaps import GAP
from smtom.bdi.logs import Log
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.stats.metrics import log_loss, top_k

REVEALS = (0.25, 0.5, 0.75)


@click.command(help=__doc__)
@click.option("--graph", type=options.FILE, help="A map, in place of the generated footpaths.")
@click.option("--agents", default=30)
@click.option("--every", default=5)
def main(graph: Path | None, agents: int, every: int) -> None:
    world = smtom.load_world(graph=graph)
    log = smtom.simulate(world, agents=agents)["test"]
    sparse, posterior = _thinned(log, world, every), smtom.Posterior(world, chains=2)
    cases = {"every node": [], f"every {every}th node": [], "every node, up to the same one": []}
    for (whole, _), (thin, _) in zip(log, sparse, strict=True):
        seen = whole.seen(REVEALS)
        sightings = (seen - 1) // every
        # The step of the stored path at which each sighting is made.
        steps = [[0, *(again for _, again in thin.gaps_of(trip))] for trip in range(len(thin))]
        in_thin = 1 + np.stack([np.take(*own) for own in zip(steps, sightings, strict=True)])
        asked = (whole, seen), (thin, in_thin), (whole, 1 + every * sightings)
        for found, case in zip(cases.values(), asked, strict=True):
            found.append(posterior(*case).goal)
    goals = np.concatenate([trips.goals for trips, _ in log])[:, None]
    rows = [["seen", *(f"{name} at {r:.0%}" for name in ("top-1", "log loss") for r in REVEALS)]]
    for name, found in cases.items():
        guess = np.concatenate(found)
        right = (f"{share:.1%}" for share in top_k(guess, goals, 1).mean(0))
        rows.append([name, *right, *(f"{loss:.3f}" for loss in log_loss(guess, goals).mean(0))])
    print_table(rows)
    click.echo(f"{len(goals):,} trips.")


def _thinned(log: Log, world: smtom.World, every: int) -> Log:
    def with_gaps(path: list) -> list:
        kept = [*path[:-1:every], path[-1]]
        return [entry for node in kept for entry in (GAP, node)][1:]

    rows = smtom.log_frame(log, world)
    return smtom.read_log(rows.assign(path=rows["path"].map(with_gaps)), world)


if __name__ == "__main__":
    main()
