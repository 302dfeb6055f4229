"""Places that stand on no map: those of a table, or those that a log of visits names."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smtom.bdi.maps.places import CATEGORY, MOST_WITHOUT_MAP, Places
from smtom.errors import SmtomError
from smtom.io.fields import Columns, as_decimal, as_name, as_number, as_position
from smtom.io.places.rows import geometry_of
from smtom.io.tables import Row, Source, Table

FIELDS = ("category", "lat", "lon", "x", "y", "geometry")  # That describe a place.
_MOST_LEVELS = 30  # Of an attribute that is text.
_LEAST_SPAN = 5.0  # Metres. Places that are all closer than this were given in degrees.


class Unmapped(NamedTuple):
    """Places, and for each attribute that was asked for, its numbers by the places' ids."""

    places: Places
    attributes: dict[str, dict[str, float]]


class _Said(NamedTuple):
    """What one row says of its place."""

    line: int
    category: object
    position: tuple[float, float, str] | None
    attributes: list[object]


def place_table(
    source: Source,
    columns: Columns | None = None,
    more: Iterable[str] = (),
    name: str = "The places",
) -> Table:
    """The rows of a list of places, which need only their ids."""
    return Table(source, name, [*more, "id", *FIELDS], [("id",)], columns)


def unmapped_places(table: Table, key: str, attributes: Sequence[str] = ()) -> Unmapped:
    """The places that a table's column `key` names, in order of first appearance.

    Under "place" the rows are visits, so a place may have many. It then takes their median
    position, and their commonest category and attributes.
    """
    said = defaultdict[str, list[_Said]](list)
    for line, row in table:
        try:
            if row.get(key) is None:
                if key == "place":  # The log's reader says what becomes of such a visit.
                    continue
                raise SmtomError("the place has no id. Give it one.")
            own = said[name := as_name(row[key], "place")]
            if own and key != "place":
                raise SmtomError(f"two places are called {name!r}. Rename one.")
            values = [row.get(attribute) for attribute in attributes]
            own.append(_Said(line, row.get("category"), _position(row), values))
        except SmtomError as error:
            raise SmtomError(f"{table.where(line)}: {error}") from None
        if len(said) > MOST_WITHOUT_MAP:
            break
    if not 2 <= len(said) <= MOST_WITHOUT_MAP:
        raise SmtomError(f"{table.name} must name from 2 to {MOST_WITHOUT_MAP:,} places.")
    categories = [_commonest(one.category for one in own) for own in said.values()]
    names = [CATEGORY if name is None else as_name(name, "category") for name in categories]
    places = Places.without_map(list(said), names, *_positions(table, list(said.values())))
    found: dict[str, dict[str, float]] = {}
    for column, attribute in enumerate(attributes):
        found |= _features(table, attribute, column, said)
    return Unmapped(places, found)


def _position(row: Row) -> tuple[float, float, str] | None:
    """The two coordinates and their unit, if a row has any."""
    for first, second in (("lon", "lat"), ("x", "y")):
        if (row.get(first) is None) != (row.get(second) is None):
            raise SmtomError(f"give both {first} and {second}, or neither.")
    if row.get("lat") is not None:
        lon, lat = as_position(row["lon"], row["lat"])
        return None if lon == lat == 0 else (lon, lat, "degrees")  # 0, 0 stands for no fix.
    if row.get("x") is not None:
        x, y = (as_number(as_decimal(str(row[axis]))) for axis in "xy")
        if not math.isfinite(x + y):
            raise SmtomError(f"x and y are {row['x']!r:.20} and {row['y']!r:.20}. Give metres.")
        return x, y, "metres"
    if (shape := geometry_of("its geometry", row)) is None:
        return None
    x, y = shape.centroid.coords[0][:2]
    return x, y, "degrees" if abs(x) <= 180 and abs(y) <= 90 else "metres"


def _positions(table: Table, said: list[list[_Said]]) -> tuple[np.ndarray, str]:
    """[place, 2] with NaN for a place that has none; and their unit."""
    position, units = np.full((len(said), 2), np.nan), dict[str, int]()
    for place, own in enumerate(said):
        if given := [(one.line, *one.position) for one in own if one.position]:
            points = [point[1:3] for point in given]
            position[place] = points[0] if len(points) == 1 else np.median(points, axis=0)
            units |= {unit: line for line, _, _, unit in given}
    if len(units) > 1:
        raise SmtomError(
            f"{table.where(units['metres'])}: this position is in metres, and others are in "
            "degrees. Give all in one unit."
        )
    known = position[np.isfinite(position[:, 0])]
    if "metres" in units and 0 < np.ptp(known, axis=0).max() < _LEAST_SPAN:
        raise SmtomError(
            f"{table.name}: x and y are read as metres, and these look like degrees. Name them "
            "with --column lon=x --column lat=y."
        )
    return position, next(iter(units), "degrees")


def _features(
    table: Table, attribute: str, column: int, said: dict[str, list[_Said]]
) -> dict[str, dict[str, float]]:
    """A column of numbers as one feature; one of text as a feature for each value but the first."""
    if attribute not in table.headings:
        raise SmtomError(f"{table.name}: {table.no_column([attribute])}")
    values = {name: _commonest(one.attributes[column] for one in own) for name, own in said.items()}
    numbers = {name: as_number(value) for name, value in values.items()}
    odd = [name for name, number in numbers.items() if not math.isfinite(number)]
    if not odd:
        return {attribute: {name: number for name, number in numbers.items() if number}}
    if len(odd) < len(values) or None in values.values():
        name = next((name for name in odd if values[name] is None), odd[0])
        raise SmtomError(
            f"{table.where(said[name][0].line)}: the {attribute} of {name!r} is "
            f"{values[name]!r:.40}. Give every place a number, or every place a word."
        )
    levels = list(dict.fromkeys(values.values()))
    if len(levels) > _MOST_LEVELS:
        raise SmtomError(
            f"{table.name}: {attribute} has {len(levels):,} different words, and each would get a "
            f"coefficient. Group them into at most {_MOST_LEVELS}."
        )
    return {
        f"{attribute}_{level}": {name: 1.0 for name, value in values.items() if value == level}
        for level in levels[1:]
    }


def _commonest(values: Iterable[object]) -> object:
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)
