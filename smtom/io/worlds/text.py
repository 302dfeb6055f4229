"""A world as commented TOML. The comments come from the assumptions' own descriptions."""

import inspect
import math
from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import tomlkit
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.assumptions.starts import TaskStart
from smtom.bdi.maps.places import Places
from smtom.bdi.tasks.beliefs import TrueWorld, WorldBeliefs
from smtom.bdi.tasks.rational import Rational
from smtom.bdi.world import ROLES, World
from smtom.io.worlds.formats import FORMAT
from smtom.io.worlds.learned import learned_lines

_ABOUT = {
    "truth": "What is really so. It is drawn for each spell, and logs give it.",
    "task": "What agents can do. Its states are the map's nodes, and its goals the places.",
}
_FOR_TASKS = (WorldBeliefs, TaskStart, Rational)
_NO_MAP = [
    "map = false  # There are no streets, and logs list visits.",
    "",
    "# A place needs only its id. It may have a category, and lat and lon, or x and y in metres.",
]
_ELSEWHERE = ["elsewhere = true  # Trips may end at no listed place, and then have this goal."]


def world_text(world: World, map_name: str | None) -> str:
    """The file for a world whose map has this name, or is the generated campus."""
    lines = [
        "# A world for smtom. After editing it, run `smtom world check` on this file.",
        f"format = {FORMAT}",
        "",
        *(_assumption("task", world.task) if world.task else _places(world.places, map_name)),
        "",
        "# Kinds of agent. `weight` is proportional to a character's share of the population.",
        "# The rest are Dirichlet concentrations, 1 where left out: of each category, and of each",
        "# place within its category. The larger one is, the more it is liked; the larger all are,",
        "# the more alike the agents.",
    ]
    for name, character in world.characters.items():
        header = f"characters.{_key(name)}"
        lines += [f"[{header}]", f"weight = {_value(character.weight)}", ""]
        for part in ("categories", "places"):
            if table := getattr(character, part):
                lines += [f"[{header}.{part}]", *_pairs(table), ""]
    if world.places.barriers:
        lines += ["# Each barrier shuts the edges between pairs of nodes, in both directions."]
        lines += ["[barriers]", *_pairs(world.places.named_barriers()), ""]
    for role, assumption in world.assumptions.items():
        lines += [*_assumption(role, assumption), *_other_kinds(role, assumption), ""]
    return "\n".join([*lines, *learned_lines(world.learned)])


def _places(places: Places, map_name: str | None) -> list[str]:
    if places.has_map:
        about_map, rows = _about_map(map_name), _rows(places, with_nodes=bool(map_name))
    else:
        about_map, rows = _NO_MAP, _unmapped_rows(places)
    return [
        *about_map,
        '# They can also be in a CSV file with these columns: places = "places.csv"',
        "places = [",
        *(f"    {_value(row)}," for row in rows),
        "]",
        *(_ELSEWHERE if places.elsewhere >= 0 else []),
    ]


def _about_map(name: str | None) -> list[str]:
    return [
        "# A GraphML file, relative to this one. Without it, the map is the generated campus.",
        f"map = {_value(name)}" if name else '# map = "campus.graphml"',
        "",
        "# A place stands on its node, or without one on the node nearest to its lat and lon.",
    ]


def _unmapped_rows(places: Places) -> Iterator[dict[str, Any]]:
    axes = ("lon", "lat") if places.streets.crs == "degrees" else ("x", "y")
    for place in places.listed:
        row = {"id": places.ids[place], "category": places.categories[places.category[place]]}
        position = places.streets.position[place].tolist()
        yield row if math.isnan(position[0]) else row | dict(zip(axes, position, strict=True))


def _rows(places: Places, *, with_nodes: bool) -> Iterator[dict[str, Any]]:
    streets = places.streets
    for place in places.listed:
        name, category, node = places.ids[place], places.category[place], places.nodes[place]
        row: dict[str, Any] = {"id": name, "category": places.categories[category]}
        if streets.crs != "metres":
            lon, lat = streets.to_degrees(streets.position[node]).tolist()
            row |= {"lat": round(lat, 7), "lon": round(lon, 7)}
        if with_nodes:
            row["node"] = streets.ids[node]
        if place in places.areas:
            row["area_nodes"] = [streets.json_ids[node] for node in places.areas[place]]
        yield row


def _assumption(role: str, assumption: Assumption) -> Iterator[str]:
    settings, tables = assumption.settings(), []
    yield from _comment(_ABOUT.get(role) or _summary(ROLES[role]))
    yield f"[{role}]"
    yield _noted(f"kind = {_value(assumption.kind)}", _summary(type(assumption)))
    for name, field in type(assumption).model_fields.items():
        if role == "truth" and name in ROLES[role].model_fields:  # They are for beliefs alone.
            continue
        value = settings.get(name)
        if value is None or value == {} == field.default:
            yield _noted(f"# {_example(name, field)}", field.description)
        elif isinstance(value, dict):
            tables += ["", _noted(f"[{role}.{name}]", field.description), *_pairs(value)]
            if name == "closed" and not any(value.values()):
                tables.append(f"# B1 = {_value([assumption.places.ids[0]])}")
        elif name == "rows" and role == "task":  # One above the other, as they are drawn.
            yield from (
                _noted("rows = [", field.description),
                *(f"    {_value(r)}," for r in value),
                "]",
            )
        else:
            yield _noted(f"{name} = {_value(value)}", field.description)
    yield from tables


def _other_kinds(role: str, used: Assumption) -> Iterator[str]:
    base = ROLES[role]
    built_in = [kind for kind in base.kinds.values() if kind.__module__.startswith("smtom.")]
    if role in ("beliefs", "truth", "start", "policy"):  # Those for a task, or else the others.
        in_task = used.places.table is not None
        built_in = [kind for kind in built_in if issubclass(kind, _FOR_TASKS) == in_task]
        built_in = [
            kind for kind in built_in if (kind is TrueWorld) == (in_task and role == "truth")
        ]
    if built_in in ([], [type(used)]):
        return
    yield ""
    yield f"# Other kinds for [{role}]. Put one in place of the kind above and its settings."
    for kind in built_in:
        if kind is not type(used):
            yield _noted(f"#   kind = {_value(kind.kind)}", _summary(kind))
            for name, field in kind.model_fields.items():
                if name not in base.model_fields:
                    yield _noted(f"#     {_example(name, field)}", field.description)


def _example(name: str, field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    absent = field.is_required() or default is None
    return f"{name} = {'...' if absent else _value(to_jsonable_python(default))}"


def _summary(kind: type) -> str:
    return inspect.cleandoc(kind.__doc__ or "").split("\n\n")[0]


def _comment(text: str) -> list[str]:
    return wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def _noted(line: str, note: str | None) -> str:
    return f"{line}  # {' '.join(note.split())}" if note else line


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in table.items()]


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return tomlkit.item(value).as_string()
