"""`world init`, `world check` and `world show`."""

from pathlib import Path
from typing import Any

import click

from smtom.cli import options


@click.group()
def world() -> None:
    """Create, check and draw a world file."""


@world.command()
@click.option("--graph", type=options.FILE, help="The map, as GraphML.")
@click.option("--osm", type=options.FILE, help="The map, as an OpenStreetMap XML extract.")
@click.option("--place", "place_name", help="The map, as a name to download from OpenStreetMap.")
@click.option("--places", type=options.FILE, help="CSV: id, category, and lat and lon or node.")
@click.option("--out", type=options.NEW_FILE, required=True, help="The world file, FILE.toml.")
@options.overwrite
def init(out: Path, **given: Any) -> None:
    """Write a world file to edit, with a copy of its map beside it.

    Your places get neutral priors. Without --places it is the built-in world.
    """
    from smtom.studies.world_init import init_world

    made = init_world(out, **given)
    click.echo(f"Wrote {out}: {len(made.places):,} places on {len(made.streets):,} nodes.")
