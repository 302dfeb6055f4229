"""A first world file, from a map and a list of places."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from smtom import files
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.discovery import discovery_world
from smtom.bdi.presets.neutral import neutral_world
from smtom.bdi.presets.paper import paper_world
from smtom.bdi.presets.people import people_world
from smtom.bdi.world import World
from smtom.errors import SmtomError, warn
from smtom.io.maps.graphml import MapSource, read_map
from smtom.io.maps.osm import download_streets, read_extract
from smtom.io.places.areas import CATEGORY, widened
from smtom.io.places.file import locate
from smtom.io.places.rows import read_places, source_name
from smtom.io.tables import Source
from smtom.io.worlds.file import map_beside, save_world
from smtom.io.worlds.text import world_text
from smtom.io.worlds.visits import world_of_visits

PRESETS = ("discovery", "people")


def init_world(
    out: Path | str,
    *,
    graph: MapSource | None = None,
    places: Source | None = None,
    visits: Source | None = None,
    osm: Path | str | None = None,
    place_name: str | None = None,
    radius: float = 0.0,
    elsewhere: bool = False,
    overwrite: bool = False,
    columns: Mapping[str, str] | None = None,
    preset: str | None = None,
    attributes: Sequence[str] = (),
    kinds: int = 1,
    vary: Sequence[str] = (),
    hidden: int = 0,
) -> World:
    """Write a world file to edit, with a copy of its map beside it, and return the world.

    Args:
        graph: the map, as GraphML or a NetworkX graph. Without any map, it is the generated campus.
        places: a CSV or GeoJSON file, a data frame or a list of dictionaries, whose places get
            neutral priors. Without it, the world is the paper's.
        visits: a log of visits, for a world with no map. Its places are those of `places`, or
            else those that it names, with the positions and categories that its rows give.
        osm: the map, as an OpenStreetMap XML extract. It needs OSMnx.
        place_name: the map, as a name for OSMnx to look up and download.
        preset: other assumptions. "discovery" has sight, and places and paths really closed.
            "people" suits real logs: its places need no category, and their polygons are areas.
        radius: with "people", the metres around a point that belong to its place.
        elsewhere: with "people" or visits, trips may end at no listed place.
        columns: your own headings for some fields of the places, as in {"category": "kind"}.
        attributes: with visits, columns of the places that become features of the logit.
        kinds: with visits, how many kinds of people `fit` is to find.
        vary: with visits, the features whose coefficients differ between the kinds; all if empty.
            With one kind, these coefficients differ from person to person.
        hidden: with visits, the width of an MLP on the logit's features; 0 for none.
    """
    if preset is not None and preset not in PRESETS:
        raise SmtomError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    out, maps = Path(out), [given for given in (graph, osm, place_name) if given is not None]
    if len(maps) > 1:
        raise SmtomError("Give one map: --graph, --osm or --place.")
    files.refuse_existing(out, overwrite=overwrite)
    if visits is not None:
        if maps or radius or preset == "discovery":
            raise SmtomError("Visits need no map. Leave out the map, --radius and --preset.")
        world = world_of_visits(
            visits,
            places,
            columns=columns,
            elsewhere=elsewhere,
            attributes=attributes,
            kinds=kinds,
            vary=vary,
            hidden=hidden,
        )
        save_world(world, out, overwrite=overwrite)
        return world
    if attributes or kinds != 1 or vary or hidden:
        raise SmtomError("--attribute, --kinds, --vary and --hidden need --visits.")
    if graph is None and maps:
        files.refuse_existing(map_beside(out), overwrite=overwrite)
    if places is not None and not maps:
        raise SmtomError("Give the places a map, with --graph, --osm or --place; or give --visits.")
    if preset == "people" and places is None:
        raise SmtomError("The preset people needs your places. Give --places, or run `import`.")
    if preset != "people" and (radius or elsewhere):
        raise SmtomError("--radius and --elsewhere need --preset people.")
    category = CATEGORY if preset == "people" else None
    entries = None if places is None else read_places(places, columns, category=category)
    streets = _streets(graph, osm, place_name)
    if places is None or entries is None or streets is None:
        world = paper_world(streets)
    else:
        located = locate(entries, streets, source_name(places), new=True)
        if preset == "people":
            areas = widened(located, entries, radius)
            world = people_world(areas.with_elsewhere() if elsewhere else areas)
        else:
            world = neutral_world(located)
    if preset == "discovery":
        world = discovery_world(world)
    for text in world.places.cut_off():
        warn(text)
    if streets is None:
        files.write(out, world_text(world, None))
    else:
        save_world(world, out, overwrite=overwrite)
    return world


def _streets(
    graph: MapSource | None, osm: Path | str | None, place_name: str | None
) -> Streets | None:
    """The map of whichever source is given."""
    if graph is not None:
        return read_map(graph)
    if osm is not None:
        return read_extract(Path(osm))
    return None if place_name is None else download_streets(place_name)
