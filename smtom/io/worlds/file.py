"""Worlds as TOML files."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from smtom import files
from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets import neutral, people, tasks  # noqa: F401 (It registers the kinds that it uses.)
from smtom.bdi.presets.campus import campus_streets
from smtom.bdi.presets.paper import paper_world
from smtom.bdi.tasks.grid import Grid
from smtom.bdi.tasks.listing import list_task
from smtom.bdi.tasks.task import Task
from smtom.bdi.world import OPTIONAL_ROLES, ROLES, World
from smtom.errors import SmtomError, warn
from smtom.io.fields import suggestion
from smtom.io.maps.graphml import MapSource, read_graphml, read_map, write_graphml
from smtom.io.places.file import locate
from smtom.io.places.rows import COLUMNS, Entry, read_places, source_name
from smtom.io.places.unmapped import FIELDS, place_table, unmapped_places
from smtom.io.tables import Source
from smtom.io.worlds.formats import assumption_table, format_of
from smtom.io.worlds.learned import read_learned
from smtom.io.worlds.text import world_text
from smtom.io.worlds.tomlfile import TomlFile
from smtom.io.worlds.weights import read_weights, write_weights

_Listed = tuple[list[Entry], Path | str]  # Places, and what messages call their source.
_SHAPES_AND_UNITS = 3  # Before this format a shape is its centroid, and a wrong unit only warns.


def load_world(
    path: Path | str | None = None,
    *,
    graph: MapSource | None = None,
    places: Source | None = None,
    columns: Mapping[str, str] | None = None,
) -> World:
    """Read a world file. Without one, it is the built-in world, or `places` with neutral priors.

    Args:
        path: the world file, as `save_world` or `smtom world init` writes it.
        graph: replaces the map: a GraphML file or a NetworkX graph.
        places: replaces the places: a CSV or GeoJSON file, a data frame or a list of dictionaries.
        columns: your own headings for some fields of `places`, as in {"category": "kind"}.
    """
    entries = None if places is None else (read_places(places, columns), source_name(places))
    if path is not None:
        world = _read(TomlFile(Path(path)), graph, entries)
    elif entries is None:
        world = paper_world(None if graph is None else read_map(graph))
    elif graph is None:
        raise SmtomError("Give the places a map, with graph=.")
    else:
        world = neutral.neutral_world(locate(entries[0], read_map(graph), entries[1], new=True))
    for text in world.places.cut_off():
        warn(text)
    return world


def save_world(world: World, path: Path | str, *, overwrite: bool = False) -> None:
    """Write a world file, with its map beside it under the same name, and its modules' weights.

    A file there that already holds this very map is left as it is.
    """
    path = Path(path)
    graph, needs_map = map_beside(path), refuse_saving(world, path, overwrite=overwrite)
    text = world_text(world, graph.name)
    write_weights(world, path.parent)
    if not needs_map:
        files.write(path, text)
        return
    with files.atomic_together([path, graph]) as scratch:
        write_graphml(world.streets, scratch[graph])
        scratch[path].write_bytes(text.encode())


def refuse_saving(world: World, path: Path, *, overwrite: bool) -> bool:
    """Stop if a world may not be saved at a path. Returns whether its map has to be written too."""
    files.refuse_existing(path, overwrite=overwrite)
    if needs_map := has_map_file(world) and not _holds(map_beside(path), world.streets):
        files.refuse_existing(map_beside(path), overwrite=overwrite)
    return needs_map


def has_map_file(world: World) -> bool:
    """Whether a world is saved with a map. That of a task follows from the task."""
    return world.places.has_map and world.task is None


def map_beside(path: Path) -> Path:
    """Where `save_world` puts the map of a world file."""
    if path.suffix.lower() == ".graphml":
        raise SmtomError(f"{path} is a name for a map. End a world file's name in .toml.")
    return path.with_suffix(".graphml")


def _holds(path: Path, streets: Streets) -> bool:
    with suppress(SmtomError, OSError), warnings.catch_warnings(action="ignore"):
        held = read_graphml(path)
        same = (held.fingerprint, held.crs) == (streets.fingerprint, streets.crs)
        return same and held.shape_nodes >= streets.shape_nodes
    return False


def _read(file: TomlFile, graph: MapSource | None, given: _Listed | None) -> World:
    format_of(file)
    tables = ["barriers", "characters", *ROLES, "learned"]
    file.table([], ["format", "map", "places", "elsewhere", "task", *tables])
    optional = ("truth", "sight", "schedule") if "task" in file.content else OPTIONAL_ROLES
    roles = [role for role in ROLES if role in file.content or role not in optional]
    kinds = {role: _kind(file, role) for role in roles}  # A typo is named before the map is read.
    if "task" in file.content:
        places = _task_places(file, replaced=graph is not None or given is not None)
    else:
        places = _barriers(file, _elsewhere(file, _places(file, graph, given)))
    characters = {name: _character(file, name, places) for name in file.table(["characters"])}
    parts: dict = {role: _assumption(file, role, kind, places) for role, kind in kinds.items()}
    if "policy" in roles and (both := [r for r in ("choice", "planner") if r in file.content]):
        raise file.error(both[:1], f"a policy takes the place of [{both[0]}]. Remove one of them.")
    parts["learned"] = read_learned(file, parts)
    try:
        world = World(places, characters or neutral.neutral_characters(places), **parts)
    except SmtomError as error:
        raise type(error)(f"{file.path}: {error}") from error
    if not world.decides_on_the_way and (places.barriers or world.truth):
        text = "without [sight], agents see no closure and walk through every barrier."
        warn(f"{file.path}: {text}")
    return world


def _task_places(file: TomlFile, *, replaced: bool) -> Places:
    if replaced:
        raise SmtomError(f"{file.path} has a task, which gives it its map and its places.")
    for key in ("map", "places", "elsewhere", "barriers"):
        if key in file.content:
            raise file.error([key], f"a task takes the place of `{key}`. Remove one of them.")
    settings = {key: value for key, value in file.table(["task"]).items() if key != "kind"}
    kind: Any = _kind(file, "task")
    try:
        return list_task(file.build(kind, ["task"], settings)).as_places()
    except SmtomError as error:
        if str(error).startswith(str(file.path)):
            raise
        raise file.error(["task"], str(error)) from error


def _elsewhere(file: TomlFile, places: Places) -> Places:
    wanted = file.content.get("elsewhere", False)
    if not isinstance(wanted, bool):
        raise file.error(["elsewhere"], f"`elsewhere` is {wanted!r:.40}. Write true or false.")
    return places.with_elsewhere() if wanted else places


def _barriers(file: TomlFile, places: Places) -> Places:
    if not (barriers := file.table(["barriers"])):
        return places
    try:
        return places.with_barriers(barriers)
    except SmtomError as error:
        raise file.error(["barriers", *_culprit(barriers, str(error))], str(error)) from error


def _beside(file: TomlFile, key: str) -> Path:
    name = file.content[key]
    if not isinstance(name, str):
        raise file.error([key], f"`{key}` is {name!r:.40}. Give a file's name, in quotes.")
    path = file.path.parent / name.replace("\\", "/")
    if not path.is_file():
        raise file.error(
            [key], f"there is no file {path}. Its name is relative to the world file's folder."
        )
    return path


def _places(file: TomlFile, graph: MapSource | None, given: _Listed | None) -> Places:
    listed = file.content.get("places")
    source: Path | str = file.path
    is_earlier = format_of(file) < _SHAPES_AND_UNITS
    if file.content.get("map") is False:
        if graph is not None or given is not None:
            raise file.error(["map"], "this world has no map, so it takes no other map or places.")
        return _unmapped(file)
    if given is not None:
        entries, source = given
        if graph is not None:
            return locate(entries, read_map(graph), source)
    elif isinstance(listed, str):
        entries = read_places(source := _beside(file, "places"))
        if is_earlier:
            entries = [entry.as_point() for entry in entries]
    elif isinstance(listed, list):
        entries = [
            Entry.parse(file.where("places", row, "id"), file.table(["places", row], COLUMNS))
            for row in range(len(listed))
        ]
    else:
        raise file.error(
            ["places"],
            'give `places` above the first [table], as places = "places.csv" or as a list of '
            '{ id = "cafe", category = "food", lat = 32.88, lon = -117.24 }.',
        )
    if graph is not None and all(entry.degrees or entry.geometry for entry in entries):
        return locate(entries, read_map(graph), source, by_position=True)
    if "map" in file.content:
        places = locate(entries, read_graphml(_beside(file, "map"), lenient=is_earlier), source)
    elif graph is not None:
        return locate(entries, read_map(graph), source)
    else:
        try:
            places = locate(entries, campus_streets(), source)
        except SmtomError as error:
            raise SmtomError(
                f"{error}\n{file.path} names no `map`, so it is on the generated campus."
            ) from error
    return places if graph is None else places.moved_to(read_map(graph))


def _unmapped(file: TomlFile) -> Places:
    """The places of a world that has `map = false`."""
    listed = file.content.get("places")
    if isinstance(listed, str):
        return unmapped_places(place_table(_beside(file, "places")), "id").places
    if not isinstance(listed, list):
        raise file.error(["places"], 'give `places`, as "places.csv" or as a list of { id = "a" }.')
    rows = [file.table(["places", row], ["id", *FIELDS]) for row in range(len(listed))]
    return unmapped_places(place_table(rows, name=f"{file.path}: `places`"), "id").places


def _character(file: TomlFile, name: str, places: Places) -> Character:
    keys = ["characters", name]
    table = file.table(keys, Character.model_fields)
    file.table([*keys, "categories"], places.categories)
    file.table([*keys, "places"], places.ids)
    return file.build(Character, keys, table)


def _kind(file: TomlFile, role: str) -> type[Assumption]:
    table, kinds = assumption_table(file, role), ROLES.get(role, Task).kinds
    usual: dict[str, Any]
    usual = tasks.KINDS | {"task": Grid} if "task" in file.content else neutral.KINDS
    name = table.get("kind", usual[role].kind if role in usual else "")
    if not isinstance(name, str) or name not in kinds:
        raise file.error(
            [role, "kind"],
            f"[{role}] has no kind {name!r}. {suggestion(str(name), kinds)} For a kind of your "
            "own, pass the file that defines it with --plugin.",
        )
    allowed = ["kind", *kinds[name].model_fields]
    for key in table:
        owners = [other for other, kind in kinds.items() if key in kind.model_fields]
        if owners and key not in allowed:
            raise file.error(
                [role, key],
                f"{key!r} is a setting of the kind {owners[0]!r}, and [{role}] is {name!r}. "
                "Remove it, or change the kind.",
            )
    file.table([role], allowed)
    return kinds[name]


def _assumption(file: TomlFile, role: str, kind: type[Assumption], places: Places) -> Assumption:
    settings = {key: value for key, value in assumption_table(file, role).items() if key != "kind"}
    has_policy = "policy" in file.content or "task" in file.content
    if kind is Stepwise and "temperature" not in settings and not has_policy:
        settings["temperature"] = neutral.suited_temperature(places)
    if kind is LiveMoment and role not in file.content and not places.table:
        settings["mean_seen"] = neutral.suited_moment(places).mean_seen
    for name in kind.modules():
        if name in settings:
            settings[name] = read_weights(file, [role, name], settings[name])
    assumption = file.build(kind, [role], settings)
    try:
        return assumption.bind(places)
    except SmtomError as error:
        raise file.error([role, *_culprit(settings, str(error))], str(error)) from error


def _culprit(table: dict, message: str) -> list[str]:
    """The keys that lead to the name that a message quotes first, if the table has it."""
    name = message.split("'")[1] if message.count("'") > 1 else None
    for key, value in table.items():
        if isinstance(value, dict) and (inner := _culprit(value, message)):
            return [key, *inner]
        if name in (key, value) or (isinstance(value, list) and name in value):
            return [key]
    return []
