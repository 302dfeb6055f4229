"""The CPU time of a default `amortize --no-score`, against that of an earlier release.

RELEASED is a checkout of that release. It trains for 192 steps, two rounds of its simulations, and
the last 96 are scaled up to the rest of its 4,000. Start-up and saving count on both sides. A
shared machine's speed drifts, so the release is timed before and after ours, and averaged.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.costs import CLI
from benchmarks.measure import process
from smtom.cli import options
from smtom.cli.printing import print_table

_WARM, _TIMED, _RELEASED_STEPS = 96, 96, 4000
_TIMED_RELEASE = """
import sys, time
sys.path.insert(0, sys.argv.pop(1))
from smtom.amortized.training import loop as training
from smtom.cli import main
step, clock = training._step, [time.process_time()]
training._step = lambda *given: (step(*given), clock.append(time.process_time()))
main(sys.argv[1:], standalone_mode=False)
print(clock)
"""


def _released_seconds(released: Path, command: list, folder: Path) -> float:
    short = [*command, "--steps", _WARM + _TIMED, "--out", folder / "run"]
    theirs = process("-c", _TIMED_RELEASE, released, *short, cache=str(folder / "cache"))
    clock = json.loads(theirs.output.splitlines()[-1])
    return theirs.cpu + (clock[-1] - clock[_WARM]) / _TIMED * (_RELEASED_STEPS - _WARM - _TIMED)


@click.command(help=__doc__)
@click.argument("released", type=options.FOLDER)
@options.graph
@click.option("--out", type=options.NEW_FOLDER, help="Keep our run here.")
def main(released: Path, graph: Path | None, out: Path | None) -> None:
    command = ["amortize", "--no-score", *(["--graph", graph] if graph else [])]
    with TemporaryDirectory() as scratch:
        before = _released_seconds(released, command, Path(scratch, "before"))
        ours = process(CLI, *command, "--out", out or Path(scratch, "ours"), cache=f"{scratch}/a")
        after = _released_seconds(released, command, Path(scratch, "after"))
    whole = (before + after) / 2
    print_table(
        [
            ["", "CPU s", "share", "peak GB"],
            ["ours", f"{ours.cpu:.0f}", f"{ours.cpu / whole:.2f}", f"{ours.gigabytes:.2f}"],
            ["released, scaled up", f"{before:.0f} before, {after:.0f} after", "1", ""],
        ]
    )


if __name__ == "__main__":
    main()
