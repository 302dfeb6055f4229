"""Wall time and peak memory of `btom-bound` and `amortize`, each as a user would start it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.measure import process
from smtom.cli import options
from smtom.cli.printing import print_table

CLI = Path(__file__).parents[1] / "cli.py"


@click.command(help=__doc__)
@options.graph
@click.option("--steps", type=int, help="Of training, in place of the default preset's.")
@click.option("--out", type=options.NEW_FOLDER, help="Keep the run here.")
def main(graph: Path | None, steps: int | None, out: Path | None) -> None:
    rows = [["", "wall s", "CPU s", "peak GB"]]
    with TemporaryDirectory() as scratch:
        train = [
            "amortize",
            "--out",
            out or Path(scratch, "run"),
            *(["--steps", steps] * bool(steps)),
        ]
        commands = {
            "btom-bound, no routes cached": ["btom-bound"],
            "btom-bound": ["btom-bound"],
            "amortize, training": [*train, "--no-score"],
            "amortize, scoring": [*train, "--resume"],
        }
        for name, command in commands.items():
            used = process(CLI, *command, *(["--graph", graph] * bool(graph)), cache=scratch)
            rows.append([name, f"{used.wall:.1f}", f"{used.cpu:.1f}", f"{used.gigabytes:.2f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
