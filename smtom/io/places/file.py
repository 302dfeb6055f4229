"""Listed places onto a map, and a world's places back into a table."""

import math
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import shapely
from scipy.sparse.csgraph import breadth_first_order, connected_components

from smtom.bdi.maps.ids import is_rounded, spelled
from smtom.bdi.maps.places import FARTHEST_SNAP, MOST_PLACES, Places, clashes, nearest
from smtom.bdi.maps.streets import Streets, straight_metres
from smtom.bdi.maps.units import in_degrees
from smtom.bdi.world import World
from smtom.errors import SmtomError, warn
from smtom.io.fields import first_few, listed, lost_digits
from smtom.io.places.rows import Entry
from smtom.io.places.shapes import Claim, claim, on_plane

_NOTABLE_GAP = 100.0  # Metres from a place to its node.
_LISTED = 20  # Problems in one message.


class _Swapped(SmtomError):
    """A place that would be on the map with its latitude and longitude exchanged."""


def places_frame(world: World) -> pd.DataFrame:
    """A world's places as a data frame that `load_world` takes, with your own node ids.

    Its columns are `id`, `category`, `node`, and that node's `lon` and `lat`, or on a plane `x`
    and `y`. If there are areas, `area_nodes` lists theirs. `elsewhere` has no row.
    """
    places, streets = world.places, world.streets
    position, axes = streets.position[places.nodes], ["x", "y"]
    if streets.crs != "metres":
        position, axes = streets.to_degrees(position), ["lon", "lat"]
    frame = pd.DataFrame(
        {
            "id": places.ids,
            "category": [places.categories[category] for category in places.category],
            "node": [streets.own_ids[node] for node in places.nodes],
            **dict(zip(axes, position.T, strict=True)),
        }
    )
    if places.areas:
        areas = (places.areas.get(place, ()) for place in range(len(places)))
        frame["area_nodes"] = [[streets.own_ids[node] for node in area] for area in areas]
    return frame[: len(places.listed)]


def locate(
    entries: Sequence[Entry],
    streets: Streets,
    source: Path | str,
    *,
    by_position: bool = False,
    new: bool = False,
) -> Places:
    """Put places on a map. One error names everything that is wrong with them.

    A place stands on its node if it has one, unless `by_position` says that those are another
    map's nodes. For a `new` world, which no file has named its nodes and categories yet, a place
    avoids a node that the streets do not lead to, and categories ignore case and spacing.
    """
    if not 2 <= len(entries) <= MOST_PLACES:
        raise SmtomError(f"{source}: list from 2 to {MOST_PLACES:,} places.")
    found, problems, swapped = {}, [], 0
    shapes = _shapes(entries, streets, by_position)
    for place, entry in enumerate(entries):
        try:
            if place not in shapes:
                found[place] = _node(entry, streets, by_position)
        except SmtomError as error:
            problems.append(f"{entry.where}: {error}")
            swapped += isinstance(error, _Swapped)
    found |= _stands(shapes, streets, {*found.values()})
    if new:
        entries = _one_spelling(entries)
        found |= _reachable(entries, streets, found, shapes)
    placed, nodes = [entries[p] for p in sorted(found)], [found[p] for p in sorted(found)]
    if swapped == len(entries):
        raise SmtomError(
            f"{source}: every place has its latitude and longitude swapped, or else the map has. "
            "Exchange them in the places, or make the map's x its longitude and y its latitude."
        )
    ids = [entry.id for entry in placed]
    problems += [f"{placed[place].where}: {text}" for place, text in clashes(streets, ids, nodes)]
    if problems:
        raise SmtomError("\n".join(first_few(problems, _LISTED)))
    spelling: dict[str, str] = {}
    for entry in entries:
        letters = re.sub(r"[\s._-]", "", normalize("NFKC", spelled(entry.category)).lower())
        if (first := spelling.setdefault(letters, entry.category)) != entry.category:
            _warn(entry, f"{entry.category!r} and {first!r} count as two categories.")
    places = Places.on_nodes(streets, ids, [entry.category for entry in entries], nodes)
    return places.with_areas({place: _area(entry, streets) for place, entry in enumerate(entries)})


def _one_spelling(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with each category spelled as it first was."""
    first: dict[str, str] = {}
    words = (re.sub(r"[\s_]+", " ", normalize("NFKC", e.category)).casefold() for e in entries)
    return [
        entry._replace(category=first.setdefault(word, entry.category))
        for entry, word in zip(entries, words, strict=True)
    ]


def _reachable(
    entries: Sequence[Entry], streets: Streets, found: dict[int, int], shapes: Container[int]
) -> dict[int, int]:
    """Other nodes nearby, for the points whose nearest node is cut off from most of the map."""
    component = connected_components(streets.graph, connection="strong")[1]
    main = np.flatnonzero(component == np.bincount(component).argmax())
    if not len(streets) / 2 < len(main) < len(streets):
        return {}
    reached = np.zeros(len(streets), bool)
    reached[breadth_first_order(streets.graph, main[0], return_predecessors=False)] = True
    moved, free = {}, np.setdiff1d(main, [*found.values()])
    for place, node in found.items():
        if reached[node] or entries[place].node or place in shapes or not len(free):
            continue
        at = streets.to_metres(_position(entries[place], streets))[0]
        gaps = np.linalg.norm(streets.metres[free] - at, axis=1)
        if gaps.min() <= _NOTABLE_GAP:
            moved[place], free = int(free[gaps.argmin()]), np.delete(free, gaps.argmin())
    return moved


def _shapes(entries: Sequence[Entry], streets: Streets, by_position: bool) -> dict[int, Claim]:
    """The places that go by a shape which is no point, and which is on the map."""
    claims = {}
    for place, entry in enumerate(entries):
        if entry.geometry is None or isinstance(entry.geometry, shapely.Point):
            continue
        shape = on_plane(streets, entry.geometry)
        if shape is not None and (by_position or not entry.node):
            claims[place] = claim(streets, shape, 0.0)
    return {place: own for place, own in claims.items() if len(own.nodes)}


def _stands(shapes: dict[int, Claim], streets: Streets, taken: set[int]) -> dict[int, int]:
    """Each shape's node: one inside it, near its middle, and if possible in no smaller shape."""
    found, claimed = {}, set[int]()
    for place, (shape, _, nodes, gaps) in sorted(shapes.items(), key=lambda pair: pair[1].size):
        from_middle = np.hypot(*(streets.metres[nodes] - shape.centroid.coords[0]).T)
        is_taken, is_claimed = (np.isin(nodes, [*others]) for others in (taken, claimed))
        found[place] = int(nodes[np.lexsort((from_middle, is_claimed, gaps, is_taken))[0]])
        taken.add(found[place])
        claimed.update(nodes.tolist())
    return found


def _area(entry: Entry, streets: Streets) -> Iterator[int]:
    for name in entry.area_nodes:
        if (node := streets.find(name)) is None:
            raise SmtomError(
                f"{entry.where}: the node {name} in the area of {entry.id!r} is not on the map. "
                "Remove it, or use the map that the area was made on."
            )
        yield node


def _node(entry: Entry, streets: Streets, by_position: bool) -> int:
    named = None if entry.node is None else streets.find(entry.node)
    unprojected = streets.crs == "metres" and entry.node and not by_position
    if entry.node and (unprojected or not (entry.degrees or (by_position and entry.geometry))):
        if named is None:
            raise SmtomError(_no_node(entry, streets))
        return named
    position = _position(entry, streets)
    (gap, swapped_gap), (node, _) = nearest(streets, position)
    if swapped_gap <= FARTHEST_SNAP < gap:
        raise _Swapped(f"the latitude and longitude of {entry.id!r} are swapped. Exchange them.")
    if gap > FARTHEST_SNAP:
        far = f"{gap / 1000:,.1f} km from the map" if math.isfinite(gap) else "far from the map"
        middle = streets.position.mean(axis=0)
        at = "x {:,.0f}, y {:,.0f}".format(*middle)
        if streets.crs != "metres":
            at = "lat {1:.4f}, lon {0:.4f}".format(*streets.to_degrees(middle))
        raise SmtomError(
            f"the place {entry.id!r} is {far}, whose middle is at {at}. "
            "Correct its position, or use a map that covers it."
        )
    if named is not None:
        apart = straight_metres(np.stack([position[0], streets.position[named]]), streets.crs)
        if apart > FARTHEST_SNAP and not by_position:
            raise SmtomError(
                f"the node {entry.node} of {entry.id!r} is {apart / 1000:,.1f} km from its lat and "
                "lon. Remove whichever is wrong."
            )
        if not by_position or apart <= gap + 1e-6:
            node, gap = named, apart
    elif entry.node and not by_position:
        _warn(entry, f"the map has no node {entry.node}, so {entry.id!r} goes by its lat and lon.")
    if gap > _NOTABLE_GAP:
        _warn(entry, f"the place {entry.id!r} is {gap:.0f} m from its node, {streets.ids[node]}.")
    return int(node)


def _position(entry: Entry, streets: Streets) -> np.ndarray:
    """[2, 2] a place in the map's coordinates: as given, and with its two numbers exchanged."""
    given = entry.degrees if entry.geometry is None else entry.geometry.centroid.coords[0][:2]
    both = np.array([given, np.flip(np.array(given))])
    degrees = streets.crs != "metres" and (in_degrees(both[0]) or in_degrees(both[1]))
    if entry.geometry is None or degrees:
        return streets.from_degrees(both)
    if streets.crs == "degrees":
        raise SmtomError(
            f"{entry.id!r} is at x {both[0, 0]:,.0f}, y {both[0, 1]:,.0f}, but the map is in "
            "degrees. Export the places in WGS 84."
        )
    return both


def _no_node(entry: Entry, streets: Streets) -> str:
    if is_rounded(entry.node):
        return f"the node {lost_digits(entry.node)}"
    why = f"is not on the map, whose nodes are {listed(streets.own_ids[:4], 3)}"
    if spelled(entry.node) in streets.shape_nodes:
        why = "lies between junctions, and the map keeps only those"
    return f"the node {entry.node} of {entry.id!r} {why}. Correct it, or give lat and lon."


def _warn(entry: Entry, text: str) -> None:
    warn(f"{entry.where}: {text}")
