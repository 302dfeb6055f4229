"""`compare`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from smtom import files
from smtom.cli import options
from smtom.cli.printing import on_terminal, print_json, print_table, save_afterwards


@click.command()
@click.argument("folders", metavar="RUN...", nargs=-1, type=options.RUN)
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
@click.option(
    "--held-out",
    type=click.IntRange(1),
    default=8,
    help="Worlds to score a run for many worlds on, unless --world, --graph or --data names one.",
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
    from smtom.cli.scores import print_comparison
    from smtom.evaluation import comparison
    from smtom.report.comparison import report_comparison

    if report:
        files.refuse_existing(out or _unused(), overwrite=given["overwrite"])
    runs = [options.open_run(folder, given) for folder in folders]
    if runs and not (given["world_file"] or given["graph"] or given["data"]):
        if own := [run.world for run in runs if run.settings.worlds is None]:
            runs = [run.in_world(own[0]) for run in runs]
        else:
            _on_held_out_worlds(runs, out, as_json, given)
            return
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


def _on_held_out_worlds(runs: Any, out: Path | None, as_json: bool, given: dict[str, Any]) -> None:
    from smtom.evaluation.held_out_worlds import METRICS, compare_on_worlds

    chosen = {name: given[name] for name in ("agents", "seed", "particles") if given[name]}
    workers = options.get_workers(given)
    table = compare_on_worlds(
        runs, worlds=given["held_out"], workers=workers, progress=on_terminal(), **chosen
    )
    if out:
        files.write(out / "held_out_worlds.csv", table.to_csv(index=False))
    if as_json:
        print_json({"rows": table.to_dict("records"), "means": table.attrs["means"]})
        return
    click.echo("Distance from the posterior, in worlds that training never had. The network infers")
    click.echo("the mind alone, and the planner weighs each prefix exactly.\n")
    cells = table.assign(**{name: table[name].map("{:.4f}".format) for name in METRICS}).astype(str)
    print_table([[name.replace("_", " ") for name in table], *cells.values.tolist()])
    click.echo()
    means = [["method", "metric", "mean", "95% interval over worlds"]]
    for row in table.attrs["means"]:
        interval = "" if row["low"] is None else f"[{row['low']:.4f}, {row['high']:.4f}]"
        means.append(
            [row["method"], row["metric"].replace("_", " "), f"{row['value']:.4f}", interval]
        )
    print_table(means)


def _unused() -> Path:
    paths = (Path("results", f"compare-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())
