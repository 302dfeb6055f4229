"""CPU time and peak memory of `infer --run pretrained --json`, for a population and a tenth of it.

The agents make short trips on a grid with eight places. Each size has its own process.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

_WRITE = """
import sys, smtom
from smtom.bdi.simulate import draw
folder, agents, trips = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
kinds = dict(zip("ABCDEFGH", ["food"] * 3 + ["gym"] * 2 + ["home"] * 3))
world = smtom.grid_world("A.B.C\\nD...E\\nF.G.H", sight=None, categories=kinds)
closed = {"usual": [], "a": ["A"], "bd": ["B", "D"], "ce": ["C", "E"]}
world = world.replace(beliefs=smtom.Catalogue(closed=closed), start=smtom.HomeStart())
smtom.save_world(world, f"{folder}/world.toml", overwrite=True)
routes, ids = draw(world, agents, [trips]).routes, world.streets.ids
with open(f"{folder}/log.jsonl", "w") as log:
    for agent in range(agents):
        for route in routes:
            path = ", ".join(f'"{ids[node]}"' for node in route[agent].tolist() if node >= 0)
            print(f'{{"agent": {agent}, "path": [{path}]}}', file=log)
"""


@click.command(help=__doc__)
@click.option("--agents", default=100_000)
@click.option("--trips", default=3, help="Of each agent.")
def main(agents: int, trips: int) -> None:
    for count in (agents // 10, agents):
        with TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-c", _WRITE, folder, str(count), str(trips)], check=True
            )
            command = [sys.executable, "cli.py", "infer", str(Path(folder, "log.jsonl")), "--json"]
            command += ["--world", str(Path(folder, "world.toml")), "--run", "pretrained"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
                assert child.stdout is not None
                lines = sum(1 for _ in child.stdout)
                used = os.wait4(child.pid, 0)[2]
        gigabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        seconds = used.ru_utime + used.ru_stime
        click.echo(f"{count:,} agents, {lines:,} lines: {seconds:.0f} CPU s, {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
