"""What a field may be called, and how its value may be written, in every format alike."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np

from smtom.bdi.maps.ids import is_rounded, literal, spelled, without_numpy
from smtom.errors import SmtomError

# Each field's other headings. Its own name is preferred, and then these in order.
HEADINGS = {
    "agent": (
        *("agent_id", "uid", "user_id", "user", "person_id", "participant_id", "participant"),
        *("person", "subject_id", "subject", "individual_local_identifier", "individual_id"),
        *("device_id", "vehicle_id", "imei", "tag_local_identifier"),
    ),
    "trip": ("trip_id", "tid", "traj_id", "trajectory_id", "track_id"),
    "spell": ("spell_id",),
    "place": ("place_id", "location_id", "poi_id", "venue_id", "location", "poi", "venue"),
    "node": ("node_id",),
    "path": ("route", "nodes", "node_ids", "edges"),
    "from_node": ("u", "source", "from"),
    "to_node": ("v", "target", "to"),
    "step": ("seq", "sequence"),
    "time": (
        *("timestamp", "datetime", "tracked_at", "started_at", "start_time", "time_utc"),
        *("utc_time", "timestamp_utc", "datetime_utc", "tst", "date"),
    ),
    "date": ("date_utc", "utc_date"),
    "finished": ("finished_at", "end_time"),
    "accuracy": ("horizontal_accuracy", "location_error_numerical"),
    "id": (
        "place_id",
        "poi_id",
        "location_id",
        "venue_id",
        "place",
        "name",
        "osm_id",
        "feature_id",
    ),
    "category": ("type", "fclass"),
    "lat": ("latitude", "location_lat"),
    "lon": ("longitude", "lng", "long", "location_long"),
    "geometry": ("wkt", "geom", "center"),
}
# What pandas, R, Stata, databases and spreadsheets write where there is no value. Case counts,
# because Nan and Na are names.
MISSING = frozenset(
    ["", "-", ".", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "None", "null", "NULL"]
) | {"\\N", "#N/A", "#NULL!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"}
MISSING |= {"#NA", "N.A.", "n.a.", "Null", "-nan", "undefined", "--", "–", "—"}
Columns = Mapping[str, str]  # The user's own heading for a field, as in {"agent": "uid"}.
_TRUTH = dict.fromkeys(["true", "t", "yes", "y"], 1) | dict.fromkeys(["false", "f", "no", "n"], 0)
_BETWEEN_ITEMS = [re.compile(mark) for mark in ("->|→", ";", r"\|", ",", r"\s+", r"(?<=\d)-(?=\d)")]


@lru_cache(maxsize=4096)
def bare(heading: str) -> str:
    """A heading without case, spacing, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", heading.lower())


def field_names(headings: Sequence[str], fields: Iterable[str], columns: Columns) -> list[str]:
    """The headings, with each that stands for one of `fields` or `columns` replaced by its name."""
    names, free = list(headings), list(range(len(headings)))
    for field in dict.fromkeys([*columns, *fields]):
        choices = [columns[field]] if field in columns else [field, *HEADINGS.get(field, ())]
        for choice in choices:
            found = [slot for slot in free if bare(headings[slot]) == bare(choice)]
            if len(found) > 1:  # Such as "id" beside "@id".
                found = [
                    slot for slot in found if headings[slot].lower() == choice.lower()
                ] or found
            if len(found) > 1:
                raise SmtomError(f"two columns are called {choice!r}. Rename one.")
            if found:
                names[found[0]] = field
                free.remove(found[0])
                break
    for slot in free:  # A column gives way to the one that the user chose in its place.
        if names[slot] in columns:
            names[slot] += " (not chosen)"
    return names


def cleaned(value: Any) -> Any:
    """A value as plain Python: text without space around it, and None for a missing value."""
    if isinstance(value, str):
        return None if (text := value.strip()) in MISSING else text
    if value is None or isinstance(value, int | list | tuple | dict):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M":  # Times stay.
        return cleaned(value.tolist())
    return None if str(value) in MISSING else value


def as_name(value: object, field: str) -> str:
    """The one spelling of a value that names something. One that has lost digits is refused."""
    if is_rounded(value):
        raise SmtomError(f"the {field} {lost_digits(value)}")
    return spelled(value)


def as_number(value: Any) -> float:
    """A number, with 1 for true or yes and 0 for false or no; NaN if it is none of them.

    A decimal comma is read, unless it could stand between thousands.
    """
    if isinstance(value, str):
        value = _TRUTH.get(value.lower(), value.replace("−", "-"))
    if isinstance(value, str) and not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", value):
        value = value.replace(",", ".")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def lost_digits(value: object) -> str:
    """What to say of an id that `is_rounded`."""
    return (
        f"{value} has lost digits to rounding, so different ids may look alike. Export the ids "
        "again, as text or as integers."
    )


def as_decimal(text: str) -> str:
    """A coordinate as Python spells it. A comma between thousands puts it far from any map."""
    return text.replace(",", ".").replace("−", "-")


def as_degrees(value: object, field: str) -> float:
    """A latitude or a longitude."""
    text = as_decimal(str(value)).rstrip(" °")
    if text.endswith(("N", "S", "E", "W")):  # As in 33.8568° S.
        text = "-" * (text[-1] in "SW") + text[:-1].rstrip(" °")
    try:
        degrees = float(text)
    except ValueError:
        degrees = math.nan
    if not abs(degrees) <= 180:
        raise SmtomError(f"{field} is {value!r:.40}. Give decimal degrees, as in -33.8568.")
    return degrees


def as_position(lon: object, lat: object) -> tuple[float, float]:
    """A longitude and a latitude that lie on the Earth."""
    east, north = as_degrees(lon, "lon"), as_degrees(lat, "lat")
    if abs(north) > 90:
        raise SmtomError(f"lat is {north:g}, beyond the pole. Are latitude and longitude swapped?")
    return east, north


def as_list(value: Any) -> list[Any]:
    """The items of a list, or of one written in a cell: [1, 2], {1,2}, 1 2, 1;2 or 1->2."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) else [value]
    text = without_numpy(value).strip()
    if re.search(r"""[("'\[]""", text[1:]) and (nested := literal(text)) is not None:
        return list(nested)
    if inside := re.fullmatch(r"(?:[\[{(]|c\()([^()\[\]]*)[\]})]", text):
        text = inside[1].strip()
    mark = next((mark for mark in _BETWEEN_ITEMS if mark.search(text)), _BETWEEN_ITEMS[0])
    return [item.strip(" '\"") for item in mark.split(text.rstrip(",;| "))] if text else []


def suggestion(word: str, choices: Collection[str]) -> str:
    """The mend for a misspelt word."""
    lowered = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(word.lower(), lowered, 1):
        return f"Did you mean {lowered[near[0]]!r}?"
    return f"Choose from {', '.join([*choices][:30])}."


def first_few(lines: Sequence[str], most: int) -> list[str]:
    """Some lines of a message, and then how many are left out."""
    more = [f"There are {len(lines) - most:,} more."] if len(lines) > most else []
    return [*lines[:most], *more]


def listed(names: Iterable[object], most: int = 20) -> str:
    """The first few names, for a message."""
    shown = [f"{name!r:.40}" for name in names]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")
