"""People's ratings of an experiment's stimuli."""

import math
from collections.abc import Collection, Sequence

import pandas as pd

from smtom.bdi.maps.ids import spelled
from smtom.errors import SmtomError
from smtom.io.fields import as_number
from smtom.io.tables import Source, Table


def item_key(values: Sequence[object]) -> tuple[str, ...]:
    """What was rated, spelled alike however a table has saved it."""
    return tuple("" if pd.isna(value) is True else spelled(value).casefold() for value in values)


def read_ratings(
    source: Source, keys: Sequence[str], items: Collection[tuple[str, ...]]
) -> pd.DataFrame:
    """The columns `item`, `rating` and `rater`, which is None if the table has none.

    Args:
        keys: the columns that say what was rated.
        items: the `item_key` of all that could be. Rows without a rating are left out.
    """
    table = Table(source, "The ratings", [*keys, "rating", "rater"], [[*keys, "rating"]])
    rows = []
    for line, row in table:
        if row.get("rating") is None:
            continue
        if not math.isfinite(rating := as_number(row["rating"])):
            raise SmtomError(f"{table.where(line)}: the rating {row['rating']!r:.40} is no number.")
        if (item := item_key([row.get(key) for key in keys])) not in items:
            named = ", ".join(f"{key} {row.get(key)!r:.40}" for key in keys)
            raise SmtomError(
                f"{table.where(line)}: nothing is predicted for {named}. Use the names in the "
                "experiment's `predictions()`, or leave the row out."
            )
        rows.append((item, rating, None if row.get("rater") is None else spelled(row["rater"])))
    if not rows:
        raise SmtomError(f"{table.name} has no ratings.")
    return pd.DataFrame(rows, columns=["item", "rating", "rater"])
