"""How near `--run pretrained` is to the posterior in worlds that it never saw, and how fast.

The answers are the network's own, and figures are means over four reveals, with 95% intervals over
agents where there are five. Each --map gets 30 places on random nodes, with random characters and
closures. The 240 places are on --graph. Speed is in the paper's world, for agents of 32 trips, once
the routes are known. It includes the planner's evidence, computed once for each distinct prefix.
"""

from pathlib import Path

import click
import numpy as np
from scipy.sparse.csgraph import connected_components

import smtom
from benchmarks.measure import interval, timed
from smtom.amortized.worlds.families import RandomWorlds
from smtom.bdi.presets.neutral import suited_temperature
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute
from smtom.io.maps.graphml import read_graphml
from smtom.randomness import stream
from smtom.stats.bootstrap import mean_interval
from smtom.stats.metrics import kl, total_variation


def scattered(streets: smtom.Streets, count: int, key: str) -> smtom.World:
    """A world with a catalogue, and places in six categories that all reach each other."""
    rng, parts = (
        stream("benchmark", key),
        connected_components(streets.graph, connection="strong")[1],
    )
    nodes = rng.choice(np.flatnonzero(parts == np.bincount(parts).argmax()), count, replace=False)
    ids, kinds = [f"p{n}" for n in range(count)], [f"k{n % 6}" for n in range(count)]
    places = smtom.Places.on_nodes(streets, ids, kinds, nodes.tolist())
    while len((world := RandomWorlds().around(places, rng)).beliefs.named()) < 4:
        pass
    planner = smtom.Stepwise(temperature=suited_temperature(places))
    return world.replace(planner=planner, start=smtom.HomeStart(), moment=smtom.LiveMoment())


@click.command(help=__doc__)
@options.graph
@click.option("--map", "maps", type=options.FILE, multiple=True, help="Can be repeated.")
@click.option("--run", "folder", type=options.RUN, default="pretrained")
@click.option("--agents", default=30, help="In the paper's world. The others have fewer.")
@click.option("--particles", default=2000, help="In each of the posterior's two chains.")
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(
    graph: Path | None, maps: tuple[Path, ...], folder: Path, agents: int, particles: int, seed: int
) -> None:
    paper, few = smtom.load_world(graph=graph), max(agents // 6, 1)
    cases = {  # The world, the agents and their spells.
        "the paper's world": (paper, agents, [4] * 8),
        "136 trips": (paper, few, [4] * 34),
        "independent closures": (paper.replace(beliefs=smtom.IndependentClosures()), few, [4] * 8),
        **{one.stem: (scattered(read_graphml(one), 30, one.stem), few, [4] * 8) for one in maps},
        "240 places": (scattered(paper.streets, 240, "large"), few, [4] * 8),
    }
    rows = [
        ["", "agents", "goal KL", "P(closed)", "desire TV", "its MC error", "doubted", "ms a trip"]
    ]
    for name, (world, count, spells) in cases.items():
        log = draw(world, count, spells, seed=seed).log(world)
        exact = attribute(smtom.Posterior(world, particles, seed=seed), log)
        run = smtom.load_run(folder, world)
        seconds, found = timed(lambda run=run, log=log: attribute(run, log))
        gaps = [
            kl(exact.goal.values, found.goal.values).mean(1),
            np.abs(exact.closed.values - found.closed.values).mean(1),
            total_variation(exact.desire.values, found.desire.values),
        ]
        cells = [interval(*mean_interval(gap, exact.agent.values), digits=4) for gap in gaps]
        cells += [
            f"{float(exact.desire_error.mean()):.4f}",
            f"{1 - float(found.trusted.mean()):.1%}",
        ]
        rows.append([name, str(count), *cells, f"{1e3 * seconds / found.sizes['trip']:.2f}"])
    print_table(rows)

    log = draw(paper, 2000, [4] * 8, seed=seed + 1).log(paper)
    run = smtom.load_run(folder, paper := paper.replace())
    attribute(smtom.Posterior(paper), log[:2])
    exact_seconds = timed(lambda: attribute(smtom.Posterior(paper), log[:10]))[0] / 10
    seconds = timed(lambda: attribute(run, log))[0] / len(log)
    click.echo(
        f"An agent takes the fast engine {exact_seconds * 1e3:.0f} ms, and the run "
        f"{seconds * 1e3:.1f} ms: {exact_seconds / seconds:.0f} times faster."
    )


if __name__ == "__main__":
    main()
