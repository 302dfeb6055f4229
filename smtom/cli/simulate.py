"""`simulate`."""

from pathlib import Path
from typing import Any

import click

from smtom import files
from smtom.cli import options
from smtom.cli.printing import print_json, print_table, save_afterwards


@click.command()
@click.option("--out", type=options.NEW_FOLDER, required=True, help="The folder for the logs.")
@click.option("--days", type=click.IntRange(1), help="Write so many days that hold together.")
@click.option("--against", type=options.FILE, help="With --days, a real log to report beside them.")
@options.log
@options.world
@options.agents
@options.seed
@options.overwrite
@options.as_json
def simulate(
    out: Path, agents: int, seed: int, overwrite: bool, as_json: bool, **given: Any
) -> None:
    """Write the paper's six splits as labelled logs; or with --days, one log of whole days."""
    if given["days"]:
        _days(out, agents, seed, overwrite, as_json, given)
        return
    if given["against"]:
        raise click.UsageError("--against needs --days.")
    from smtom.evaluation.datasets import write_splits

    logs = write_splits(
        options.get_world(given), out, agents=agents, seed=seed, overwrite=overwrite
    )
    rows = [
        {
            "file": str(out / f"{split}.jsonl"),
            "agents": len(log),
            "trips": sum(len(a.trips) for a in log),
        }
        for split, log in logs.items()
    ]
    if as_json:
        print_json({"splits": dict(zip(logs, rows, strict=True))})
    else:
        print_table([[*rows[0]], *([*map(str, row.values())] for row in rows)])


def _days(
    out: Path, agents: int, seed: int, overwrite: bool, as_json: bool, given: dict[str, Any]
) -> None:
    from smtom.bdi.days import simulate_days
    from smtom.evaluation.days import compare_days
    from smtom.io.logs.file import write_log

    world, days = options.get_world(given), given["days"]
    path = out / ("days.jsonl" if world.places.has_map else "days.csv")
    files.refuse_existing(path, overwrite=overwrite)
    if given["against"]:
        files.refuse_existing(out / "report", overwrite=overwrite)
    real = options.get_log(given, given["against"], world) if given["against"] else None
    log = simulate_days(world, days, agents=agents, seed=seed)
    found = compare_days(world, log, real, days=days)
    write_log(log, path, world)
    if real:
        from smtom.report.days import report_days

        save_afterwards(
            "The report is", lambda: report_days(found, out / "report", overwrite=overwrite)
        )
    trips = sum(len(agent.trips) for agent in log)
    if as_json:
        measures = found.table.to_dict("index")
        print_json({"file": str(path), "agents": len(log), "trips": trips, "measures": measures})
        return
    click.echo(f"Wrote {path}: {trips:,} trips by {len(log):,} agents.")
    cells = found.table.map("{:.3g}".format).replace("nan", "-")
    print_table([["", *cells], *map(list, cells.itertuples())])
