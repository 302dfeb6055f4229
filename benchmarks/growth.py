"""Time and peak memory at ten times the usual size, one axis at a time.

Each case has a process and an empty route cache of its own. It finds the routes between all places,
loads them again, simulates and writes a log, reads it, runs the posterior, takes a few steps of
online training, and runs that network and the pretrained one. Times are CPU seconds. The usual case
has 3 agents of 136 trips; the agents' axis has 15 of 32 trips.
"""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.measure import process
from smtom.cli import options
from smtom.cli.printing import print_table

USUAL = {"nodes": 1, "places": 1, "trips": 136, "spell": 17, "agents": 3}  # As in `train`.
MANY = USUAL | {"trips": 32, "spell": 4, "agents": 15}  # As in the test splits.
BASES = {"nodes": USUAL, "places": USUAL, "trips": USUAL, "agents": MANY}


@click.command(help=__doc__)
@options.graph
@click.option("--axis", "axes", type=click.Choice([*BASES]), multiple=True, default=[*BASES])
@click.option("--times", type=click.IntRange(2), default=10, help="How much larger.")
@click.option("--stepwise", is_flag=True, help="Use that planner in place of the paper's.")
def main(graph: Path | None, axes: tuple[str, ...], times: int, stepwise: bool) -> None:
    @cache
    def case(**sizes: int) -> tuple[dict[str, int], dict[str, float]]:
        asked = json.dumps({"graph": graph and str(graph), "stepwise": stepwise, **sizes})
        with TemporaryDirectory() as empty:
            used = process("-m", "benchmarks.growth_case", asked, cache=empty)
        found = json.loads(used.output)
        return found["size"], found["seconds"] | {"peak GB": used.gigabytes}

    for axis in axes:
        base = BASES[axis]
        pair = case(**base), case(**base | {axis: base[axis] * times})
        rows = [[f"{size[axis]:,}", *(f"{n:.2f}" for n in costs.values())] for size, costs in pair]
        (_, small), (_, large) = pair
        ratios = [f"{large[stage] / small[stage]:.1f}" for stage in small]
        print_table([[axis, *small], *rows, ["ratio", *ratios]])
        click.echo()


if __name__ == "__main__":
    main()
