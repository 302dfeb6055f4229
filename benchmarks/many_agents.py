"""Time and peak memory of `infer --run pretrained --json`, for a population and a tenth of it.

The agents are simulated from the paper's world. Each command has its own process. Its CPU time
includes that of --jobs but not of a cluster, and its memory is that of the largest process. Equal
digests of the output show equal answers.
"""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.measure import process
from smtom.cli import options
from smtom.cli.printing import print_table

CLI = Path(__file__).parents[1] / "cli.py"
_WRITE = """
import sys, smtom
from smtom.bdi.simulate import draw
file, graph, agents, trips = *sys.argv[1:3], *map(int, sys.argv[3:])
world = smtom.load_world(graph=graph or None)
ids = [f'"{node}"' for node in world.streets.ids]
with open(file, "w") as log:
    for first in range(0, agents, 5000):
        routes = draw(world, min(agents - first, 5000), [trips], seed=first).routes
        for agent, paths in enumerate(zip(*routes), first):
            for path in paths:
                nodes = ", ".join(ids[node] for node in path[path >= 0].tolist())
                print(f'{{"agent": {agent}, "path": [{nodes}]}}', file=log)
"""


@click.command(help=__doc__)
@options.graph
@click.option("--agents", default=100_000)
@click.option("--trips", default=4, help="Of each agent.")
@click.option("--jobs", type=int, help="Also answer them with so many processes.")
@click.option("--scheduler", help="Also answer them on this Dask cluster.")
def main(graph: Path | None, agents: int, trips: int, **workers: int | str | None) -> None:
    others = [[f"--{name}", value] for name, value in workers.items() if value]
    rows = [["agents", "", "wall s", "CPU s", "peak GB", "lines", "digest"]]
    with TemporaryDirectory() as folder:
        log, answers = Path(folder, "log.jsonl"), Path(folder, "answers.jsonl")
        command = [CLI, "infer", log, "--run", "pretrained", "--json"]
        command += ["--graph", graph] if graph else []
        for count, ways in ((agents // 10, [[]]), (agents, [[], *others])):
            process("-c", _WRITE, log, graph or "", count, trips, cache=folder)
            for way in ways:
                used = process(*command, *way, cache=folder, output=answers)
                costs = f"{used.wall:.0f}", f"{used.cpu:.0f}", f"{used.gigabytes:.2f}"
                rows.append([f"{count:,}", way[0] if way else "", *costs, *_contents(answers)])
    print_table(rows)


def _contents(file: Path) -> tuple[str, str]:
    """How many lines a file has, and the start of its digest."""
    with file.open("rb") as stream:
        lines = sum(1 for _ in stream)
        stream.seek(0)
        return f"{lines:,}", hashlib.file_digest(stream, "sha256").hexdigest()[:8]


if __name__ == "__main__":
    main()
