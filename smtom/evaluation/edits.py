"""The edit that `whatif` is asked for: from the names that a user gives, and back into words."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np

from smtom.bdi.maps.places import Places
from smtom.btom.counterfactuals import Edit
from smtom.errors import SmtomError

Want = str | Mapping[str, float] | Sequence[float] | np.ndarray


def open_or_closed(places: Places, close: Iterable[str], open: Iterable[str]) -> np.ndarray | None:
    """[thing] 0 for those closed, 1 for those opened and NaN for the rest; None if all are NaN."""
    entries = np.full(len(places.things), np.nan)
    for value, names in enumerate((close, open)):
        for name in [names] if isinstance(names, str) else names:
            if entries[places.thing(name)] == 1 - value:
                raise SmtomError(f"The place {name!r} is both closed and opened. Choose one.")
            entries[places.thing(name)] = value
    return None if np.isnan(entries).all() else entries


def wanted_desire(places: Places, want: Want) -> np.ndarray:
    """[place] shares, from a category or from weights."""
    if isinstance(want, str):
        weights = (places.category == places.category_index(want)).astype(float)
    elif isinstance(want, Mapping):
        weights = np.zeros(len(places))
        weights[[places.index(name) for name in want]] = list(want.values())
    else:
        weights = np.asarray(want, float)
    if weights.shape != (len(places),):
        raise SmtomError(
            f"A desire has a weight for each of the world's {len(places)} places, in their order, "
            f"but this one has {weights.size}. Give them all, or give weights by name."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise SmtomError("A desire's weights must be finite and not negative, and not all zero.")
    weights = weights / weights.max()
    return weights / weights.sum()


def edited_things(places: Places, edit: Edit) -> list[str]:
    """The things that an edit singles out."""
    named = np.zeros(len(places.things), bool)
    for entries in (edit.belief, edit.truth):
        if entries is not None:
            named |= ~np.isnan(entries)
    if edit.desire is not None and not edit.desire.all():
        named[: len(places)] |= edit.desire > 0
    return [places.things[thing] for thing in np.flatnonzero(named)]


def as_order(places: Places, edit: Edit) -> str:
    """An edit as an order, such as "close cafe"."""
    forms = "close {}", "open {}", "really close {}", "really open {}", "want {}"
    return _phrased(places, edit, forms)


def as_supposition(places: Places, edit: Edit) -> str:
    """An edit as what follows "What if"."""
    states = ("false", "true") if places.possible_worlds else ("closed", "open")
    believed = (f"the agent believes {state} “{{}}”" for state in states)
    real = (f"“{{}}” is really {state}" for state in states)
    return _phrased(places, edit, (*believed, *real, "the agent wants {}"))


def _phrased(places: Places, edit: Edit, forms: Sequence[str]) -> str:
    """Its parts in these forms: believed closed and open, really closed and open, and wanted."""
    ids, names = np.array(places.things), list[list[str]]()
    for entries, value in product((edit.belief, edit.truth), (0, 1)):
        names.append([] if entries is None else ids[entries == value].tolist())
    if edit.desire is not None:
        wanted = np.argsort(-edit.desire, kind="stable")[: np.count_nonzero(edit.desire)]
        shares = [f"{ids[place]} {edit.desire[place]:.0%}" for place in wanted[:6]]
        names.append([*shares, "..."] if len(wanted) > 6 else shares)
    parts = (form.format(", ".join(own)) for form, own in zip(forms, names, strict=False) if own)
    return "; ".join(parts) or "no edit"
