"""`closure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smtom.cli import options
from smtom.cli.printing import (
    on_terminal,
    paragraphs,
    print_json,
    print_screen,
    save_afterwards,
    table,
)

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 10  # Rows of each table, without --verbose.


@click.command()
@options.log_file
@click.option("--close", metavar="NAME", multiple=True, help="A place or barrier. Can be repeated.")
@click.option(
    "--street",
    metavar="NODES",
    multiple=True,
    help="A street to close, as the nodes along it: 12,13,40. Can be repeated.",
)
@click.option("--days", type=click.IntRange(1), default=7, help="How long each agent lives on.")
@click.option("--draws", type=click.IntRange(5), default=20, help="Sets of plausible parameters.")
@click.option("--out", type=options.NEW_FOLDER, help="A folder for a report, CSV and GeoJSON.")
@options.overwrite
@options.world
@options.log
@options.seed
@options.workers
@options.verbose
@options.as_json
def closure(log_file: Path, close: tuple[str, ...], street: tuple[str, ...], **given: Any) -> None:
    """Show what a closure would do to the visits and flows of a log's whole population."""
    from smtom.evaluation.closure import closure as study
    from smtom.io.fields import as_list
    from smtom.report.closure import closure_answer, report_closure, street_names

    out = options.get_out(given)
    world = options.get_world(given)
    found = study(
        world,
        options.get_log(given, log_file, world),
        close=close,
        streets=[as_list(nodes) for nodes in street],
        workers=options.get_workers(given),
        progress=on_terminal(),
        **{name: given[name] for name in ("days", "draws", "seed")},
    )
    if out:
        save_afterwards(
            "The report is", lambda: report_closure(found, world, out, overwrite=given["overwrite"])
        )
    if given["as_json"]:
        tables = {name: getattr(found, name).to_dict("records") for name in ("places", "streets")}
        print_json(found._asdict() | tables)
        return
    rows = None if given["verbose"] else _SHOWN
    blocks = [
        paragraphs(closure_answer(found)),
        _table("visits to", found.places["place"], found.places[:rows]),
    ]
    if len(streets := found.streets):
        blocks.append(_table("trips along", street_names(streets), streets[:rows]))
    print_screen(blocks, ending=[paragraphs(*found.notes)], verbose=True)


def _table(heading: str, names: "pd.Series", totals: "pd.DataFrame") -> str:
    cases = {"before": "", "after": "", "change": "+"}
    rows = [[heading, *cases]]
    for name, row in zip(names, totals.to_dict("records"), strict=False):
        bounds = {c: f"[{row[f'{c}_low']:z,.1f}, {row[f'{c}_high']:z,.1f}]" for c in cases}
        rows.append([name, *(f"{row[c]:{sign}z,.1f} {bounds[c]}" for c, sign in cases.items())])
    return table(rows)
