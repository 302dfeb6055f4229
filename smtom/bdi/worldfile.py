"""Worlds as TOML files."""

import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from smtom import files
from smtom.bdi.builtin import paper_world
from smtom.bdi.graphml import read_graphml, write_graphml
from smtom.bdi.places import Places
from smtom.bdi.world import ROLES, Character, World

FORMAT = 1


def load_world(path: Path | str | None = None, *, graph: Path | str | None = None) -> World:
    """Read a world file, or without one the built-in world. `graph` replaces the map."""
    if path is None:
        return paper_world(None if graph is None else read_graphml(Path(graph)))
    document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    streets = read_graphml(Path(path).parent / document["map"])
    rows = document["places"]
    ids, categories = [row["id"] for row in rows], [row["category"] for row in rows]
    places = Places.on_nodes(streets, ids, categories, [streets.index[row["node"]] for row in rows])
    characters = {name: Character(**table) for name, table in document["characters"].items()}
    parts = {r: base.kinds[document[r].pop("kind")](**document[r]) for r, base in ROLES.items()}
    world = World(places, characters, **parts)
    return world if graph is None else world.on_map(read_graphml(Path(graph)))


def save_world(world: World, path: Path | str, *, overwrite: bool = False) -> None:
    """Write a world file, and its map beside it under the same name."""
    path, places = Path(path), world.places
    graph = path.with_suffix(".graphml")
    for target in (path, graph):
        files.refuse_existing(target, overwrite=overwrite)
    document: dict[str, Any] = {"format": FORMAT, "map": graph.name}
    document["places"] = [
        {"id": name, "category": places.categories[category], "node": world.streets.ids[node]}
        for name, category, node in zip(places.ids, places.category, places.nodes, strict=True)
    ]
    document["characters"] = {name: c.model_dump() for name, c in world.characters.items()}
    document |= {role: getattr(world, role).settings() for role in ROLES}
    write_graphml(world.streets, graph)
    files.write(path, tomlkit.dumps(document))
