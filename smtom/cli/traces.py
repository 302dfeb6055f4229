"""`match` and `import`."""

from pathlib import Path
from typing import Any

import click

from smtom import files
from smtom.cli import options
from smtom.cli.printing import (
    on_terminal,
    paragraphs,
    print_json,
    print_screen,
    save_afterwards,
    table,
)

_SHOWN_NODES = 3  # At each end of a path.
_traces = options.together(
    click.argument("traces", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True),
    options.own_map,
    click.option("--timezone", help="The local time zone, such as Europe/Paris."),
    click.option("--utc", is_flag=True, help="Times without an offset are UTC, and not local."),
    click.option(
        "--date-order",
        type=click.Choice(["day-first", "month-first"]),
        help="For a file whose dates are all like 03/04/2024.",
    ),
    click.option("--noise", default=10.0, help="The usual metres between a fix and its street."),
    options.column,
    options.workers,
    options.as_json,
)
_OF_TRACES = ("graph", "osm", "timezone", "utc", "date_order", "noise", "columns")


@click.command()
@_traces
@options.verbose
def match(traces: tuple[Path, ...], **given: Any) -> None:
    """Match whole GPS traces to paths on a map.

    TRACES are GPX, CSV, Parquet, GeoJSON or GeoLife files, or folders of them. Each recording
    gets a path, and ends with its file or at a pause. --json prints a line with each whole path.
    """
    from smtom.io.traces.matching import match_traces

    chosen = {name: given[name] for name in _OF_TRACES}
    matched = match_traces(traces, workers=options.get_workers(given), **chosen)
    if given["as_json"]:
        for record in matched.to_dict("records"):
            print_json(record)
        return
    rows = [["agent", "began", "fixes", "along the path", "km", "path"]]
    for agent, _, fixes, share, metres, path, time in matched.itertuples(index=False):
        if len(path) > 2 * _SHOWN_NODES and not given["verbose"]:
            path = [*path[:_SHOWN_NODES], "...", *path[-_SHOWN_NODES:]]
        nodes = " ".join(map(str, path))
        began = time[:16].replace("T", " ") if isinstance(time, str) else ""
        rows.append([agent, began, f"{fixes:,}", f"{share:.0%}", f"{metres / 1000:,.2f}", nodes])
    print_screen([table(rows)], verbose=given["verbose"], abridged=True)


@click.command("import")
@_traces
@click.option("--places", type=options.FILE, help="CSV or GeoJSON. A polygon is an area.")
@click.option(
    "--find-places", type=click.IntRange(2, 1999), help="Find this many, where most trips end."
)
@click.option("--radius", default=150.0, help="The metres around a point that belong to its place.")
@click.option("--stay-metres", default=100.0, help="A trip ends with a stay within this radius.")
@click.option("--stay-minutes", default=10.0, help="The shortest stay, or gap in the recording.")
@click.option(
    "--drop-shared/--keep-shared", default=True, help="Of a trip that agents share, keep one copy."
)
@options.hold
@click.option("--out", type=options.NEW_FOLDER, required=True, help="The folder to write.")
@options.overwrite
def import_(traces: tuple[Path, ...], out: Path, as_json: bool, **given: Any) -> None:
    """Cut GPS traces into trips, and write a world, a log and a report.

    TRACES are GPX, CSV, Parquet, GeoJSON or GeoLife files, or folders of them. What is written
    shows where people live.
    """
    from smtom.io.traces.importing import claim_folder, import_traces
    from smtom.report.imported import FILES, PRIVACY, import_answer, losers, report_import

    workers = options.get_workers(given)
    del given["jobs"], given["scheduler"]
    for name in FILES:  # The report is written last, and must not be refused only then.
        if any(trace.resolve() in ((out / name).resolve(), out.resolve()) for trace in traces):
            files.note_input(out / name)
        files.refuse_input(out / name)
    click.get_current_context().with_resource(claim_folder(out, overwrite=given["overwrite"]))
    imported = import_traces(traces, out, workers=workers, progress=on_terminal(), **given)
    click.echo(f"Wrote {out / 'world.toml'} and {out / 'log.jsonl'}.", err=True)
    save_afterwards("The report is", lambda: report_import(imported, out, overwrite=True))
    if as_json:
        print_json(
            {"fixes": imported.fixes, "trips": imported.trips, "files": imported.files}
            | {name: getattr(imported, name).to_dict("records") for name in ("shared", "agents")}
        )
        return
    counts = [
        table([[unit, ""], *([what, f"{count:,}"] for what, count in own.items() if count)])
        for unit, own in (("trips", imported.trips), ("fixes", imported.fixes))
    ]
    click.echo(
        "\n\n".join(
            [paragraphs(import_answer(imported)), *counts, paragraphs(losers(imported), PRIVACY)]
        )
    )
