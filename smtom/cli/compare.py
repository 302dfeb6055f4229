"""`compare`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import on_terminal, save_afterwards


@click.command()
@click.argument("folders", metavar="RUN...", nargs=-1, type=options.FOLDER)
@click.option(
    "--predictions",
    type=options.FILE,
    multiple=True,
    help="An outside model's answers for --data LOG, in `infer --json`'s layout. Can be repeated.",
)
@click.option(
    "--reveal",
    "reveals",
    type=click.FloatRange(0, 1),
    multiple=True,
    help="Can be repeated. 0.25, 0.5, 0.75 and 1 if left out, or 0.5 with --predictions.",
)
@click.option(
    "--out",
    type=options.NEW_FOLDER,
    help="The report's folder; a new one under results/ if left out.",
)
@click.option("--report/--no-report", default=True, help="Write the HTML report.")
@options.overwrite
@options.world
@options.data
@options.train
@options.hold
@click.option(
    "--agents", type=click.IntRange(1), help="In each simulated split; a paper run's own, or 15."
)
@click.option(
    "--seed", type=click.IntRange(0), help="Of simulations and sampler; a paper run's own, or 0."
)
@options.now
@options.effort
@options.workers
@options.verbose
@options.as_json
def compare(
    folders: tuple[Path, ...], out: Path | None, report: bool, as_json: bool, **given: Any
) -> None:
    """Set runs' goals, beliefs and desires against the posterior's, and write a report."""
    if not (folders or given["predictions"]):
        raise click.UsageError("Give a run's folder, or --predictions.")
    if given["predictions"] and not (given["data"] and given["data"].is_file()):
        raise click.UsageError("--predictions needs the log that they answer, as --data LOG.")
    if out and not report:
        raise click.UsageError("Give --out or --no-report, not both.")
    from smtom.amortized.runs.run import load_run
    from smtom.cli.scores import print_comparison
    from smtom.evaluation import comparison
    from smtom.files import refuse_existing
    from smtom.report.comparison import report_comparison

    if report:
        refuse_existing(out or _unused(), overwrite=given["overwrite"])
    runs = [load_run(folder) for folder in folders]
    given |= {k: v for k, v in comparison.default_data(runs).items() if given[k] is None}
    world = options.get_world(given, runs[0] if runs else None)
    found = comparison.compare(
        runs,
        options.get_splits(given, world),
        posterior=options.get_posterior(given, world),
        workers=options.get_workers(given),
        progress=on_terminal(),
        **{
            name: given[name]
            for name in ("predictions", "reveals", "hold_last", "hold_from", "now", "skip_invalid")
        },
    )
    if report:
        save_afterwards(
            "The report is",
            lambda: report_comparison(found, out or _unused(), overwrite=given["overwrite"]),
        )
    print_comparison(found, as_json=as_json, verbose=given["verbose"])


def _unused() -> Path:
    paths = (Path("results", f"compare-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())
