"""Simulating trips with routes cached, against NetworkX's five shortest paths for each trip."""

from itertools import islice
from pathlib import Path

import click
import networkx as nx

from benchmarks.measure import timed, typical
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.io.worlds.file import load_world

SPELLS = [4] * 8


@click.command(help=__doc__)
@options.graph
@click.option("--agents", default=4096, help="Simulated at once, with 32 trips each.")
@click.option("--searches", default=100, help="How many of their trips NetworkX routes.")
def main(graph: Path | None, agents: int, searches: int) -> None:
    world = load_world(graph=graph)
    streets = nx.from_scipy_sparse_array(world.streets.graph, create_using=nx.DiGraph)
    log = draw(world, searches, SPELLS).log(world)
    ends = [trips.paths[n % len(trips)][[0, -1]].tolist() for n, (trips, _) in enumerate(log)]

    def search() -> list[list[list[int]]]:
        return [list(islice(nx.shortest_simple_paths(streets, *e, "weight"), 5)) for e in ends]

    trips = agents * sum(SPELLS)
    seconds = {
        "NetworkX, the paths alone": timed(search)[0] / len(ends),
        "draw": typical(lambda: draw(world, agents, SPELLS)) / trips,
        "draw, made into a log": typical(lambda: draw(world, agents, SPELLS).log(world)) / trips,
    }
    baseline = next(iter(seconds.values()))
    rows = [[name, f"{s * 1e6:,.1f}", f"{baseline / s:,.0f}"] for name, s in seconds.items()]
    print_table([["", "µs a trip", "times faster"], *rows])


if __name__ == "__main__":
    main()
