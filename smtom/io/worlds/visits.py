"""A first world for a log of visits."""

from collections.abc import Iterator, Mapping, Sequence

from smtom.bdi.assumptions.logit.rule import Logit
from smtom.bdi.presets.people import visits_world
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.fields import field_names
from smtom.io.logs.visits import has_hours, visit_table
from smtom.io.places.unmapped import FIELDS, place_table, unmapped_places
from smtom.io.tables import Source

_FIRST_SPREAD = 0.3  # Of a coefficient that differs from person to person.


def world_of_visits(
    visits: Source,
    places: Source | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    elsewhere: bool = False,
    attributes: Sequence[str] = (),
    kinds: int = 1,
    vary: Sequence[str] = (),
    hidden: int = 0,
) -> World:
    """A world with no map, in which people choose by a logit that `fit` has yet to estimate.

    Args:
        visits: a CSV or Parquet file, a data frame or a list of dictionaries, with a row for each
            visit. If `time` has dates with hours, the logit reads the time of day.
        places: a table with a row for each place, or GeoJSON. Without it, the places are those that
            the visits name, with the positions and categories that their rows give.
        columns: your own headings for some fields, as in {"place": "venue"}.
        elsewhere: add one more place, which stands for every place that is not listed.
        attributes: columns of the places that become features of the logit.
        kinds: how many kinds of people `fit` is to find.
        vary: the features whose coefficients differ between the kinds; all if empty. With one
            kind, these coefficients differ from person to person.
        hidden: the width of an MLP on the logit's features; 0 for none.
    """
    if not (1 <= kinds <= 20 and 0 <= hidden <= 256):
        raise SmtomError("Give 1 to 20 kinds, and an MLP that is 0 to 256 wide.")
    visits = list(visits) if isinstance(visits, Iterator) else visits  # It is read twice.
    describing, columns = [*attributes, *FIELDS], dict(columns or {})
    if places is None:
        table = visit_table(visits, columns, describing)
        found, features = unmapped_places(table, "place", attributes)
    else:
        of_places, own, rest = ["id", *describing], {}, {}
        for field, given in zip(field_names(list(columns), of_places, {}), columns, strict=True):
            if field in of_places:
                own[field] = columns[given]
            else:
                rest[given] = columns[given]
        table = visit_table(visits, rest)
        found, features = unmapped_places(place_table(places, own, attributes), "id", attributes)
    timed = has_hours(table)
    nested = len(found.categories) > 1
    found = found.with_elsewhere() if elsewhere else found
    logit = Logit(timed=timed, nested=nested, hidden=hidden, attributes=features).bind(found)
    if kinds > 1:
        logit = logit.with_kinds(kinds, vary)
    else:
        logit = logit.replace(spreads=dict.fromkeys(vary, _FIRST_SPREAD))
    return visits_world(found, logit)
