"""`world init`, `world check` and `world show`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smtom.cli import options
from smtom.cli.printing import paragraphs, print_json, print_screen, table
from smtom.errors import SmtomWarning

if TYPE_CHECKING:
    import pandas as pd

    from smtom.bdi.world import World

_named_world = options.together(
    click.argument("file", type=options.FILE, required=False), options.world
)


@click.group()
def world() -> None:
    """Create, check and draw a world file."""


@world.command()
@options.own_map
@click.option("--place", "place_name", help="The map, as a name to download from OpenStreetMap.")
@click.option("--places", type=options.FILE, help="CSV or GeoJSON: id, category, position or node.")
@click.option("--visits", type=options.FILE, help="A log of visits, for a world with no map.")
@click.option(
    "--attribute",
    "attributes",
    metavar="COLUMN",
    multiple=True,
    help="With visits, a column of the places that may draw people. Can be repeated.",
)
@click.option(
    "--kinds",
    type=click.IntRange(1, 20),
    default=1,
    help="With visits, the kinds of people to find.",
)
@click.option(
    "--vary",
    metavar="FEATURE",
    multiple=True,
    help="With visits, a coefficient that differs between people, or kinds. Can be repeated.",
)
@click.option(
    "--hidden", type=click.IntRange(0, 256), default=0, help="With visits, the width of an MLP."
)
@click.option(
    "--radius", default=0.0, help="With people, the metres around a place that are in it."
)
@click.option("--elsewhere", is_flag=True, help="Trips may end at no listed place.")
@options.column
@click.option(
    "--preset",
    type=click.Choice(["discovery", "people"]),
    help="Other assumptions. discovery: agents who see real closures. people: for real logs.",
)
@click.option("--out", type=options.NEW_FILE, required=True, help="The world file, FILE.toml.")
@options.overwrite
def init(out: Path, **given: Any) -> None:
    """Write a world file to edit, with a copy of its map beside it.

    Your places get neutral priors. Without --places it is the built-in world. With --visits there
    is no map, and people choose by a logit that `fit` estimates.
    """
    from smtom.io.worlds.init import init_world

    made = init_world(out, **given)
    where = f"on {len(made.streets):,} nodes" if made.places.has_map else "and no map"
    click.echo(f"Wrote {out}: {len(made.places):,} places {where}.")


@world.command()
@_named_world
@options.verbose
@options.as_json
def check(as_json: bool, **given: Any) -> None:
    """Describe a world, and name what is wrong with it. Any problem gives exit status 1."""
    from smtom.evaluation.world_check import check_world

    with warnings.catch_warnings(record=True, action="always", category=SmtomWarning) as caught:
        loaded = _load(given)
    rows = check_world(loaded)
    problems = rows.attrs["problems"]
    on_loading = [str(warning.message) for warning in caught if warning.category is SmtomWarning]
    rows.attrs["notes"][:0] = [text for text in on_loading if not text.endswith(tuple(problems))]
    if as_json:
        print_json({**rows.attrs, "places": rows.to_dict("records")})
    else:
        _print_check(rows, given["verbose"])
    if problems:
        raise SystemExit(1)


@world.command()
@_named_world
@click.option("--out", type=options.NEW_FILE, default="world.png", help="PNG, SVG or PDF.")
@options.overwrite
def show(out: Path, overwrite: bool, **given: Any) -> None:
    """Draw a world's streets and places."""
    from smtom.report.plots import show_world

    show_world(_load(given), out, overwrite=overwrite)
    click.echo(f"Wrote {out}.")


def _load(given: dict[str, Any]) -> "World":
    if given["file"] and given["world_file"]:
        raise click.UsageError("Give the world as FILE or with --world, not both.")
    return options.get_world(given | {"world_file": given["file"] or given["world_file"]})


def _print_check(rows: "pd.DataFrame", verbose: bool) -> None:
    found = rows.attrs
    problems = [f"Problem: {text}" for text in found["problems"]] or ["No problems."]
    notes = paragraphs(*problems, *(f"Note: {text}" for text in found["notes"]))
    if "has_position" in rows:
        count = f"{len(rows):,} with no map, of which {rows['has_position'].sum():,} have positions"
        about = table([["places", count], *map(list, found["kinds"].items())])
        print_screen([about], ending=[notes], verbose=verbose)
        return
    streets = "{nodes:,} nodes, {edges:,} edges, {one_way_edges:,} of them one-way"
    trip = "{steps:,.1f} steps expected, {shortest_steps:,.1f} by the shortest route"
    about = table(
        [
            ["map", streets.format(**found)],
            ["strong components", f"{found['components']:,}"],
            ["characters", ", ".join(found["characters"])],
            *map(list, found["kinds"].items()),
            ["a trip", trip.format(**found).replace("nan", "no")],
        ]
    )
    cells = [
        [place, category, node, f"{reach:.0%}", *(f"{n:,.1f}".replace("nan", "-") for n in steps)]
        for place, category, node, reach, *steps in rows.itertuples(index=False)
    ]
    places = table([["place", "category", "node", "reached from", "steps", "shortest"], *cells])
    print_screen([about, places], ending=[notes], verbose=verbose)
