"""The truth about a mind, as a log's fields give it."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from smtom.bdi.logs import Labels
from smtom.bdi.world import World
from smtom.io.fields import as_list, as_number
from smtom.io.logs.records import Misfit, Record

_SUM_TOLERANCE = 0.02  # Of a desire, whose entries may have been rounded.


class Vectors:
    """Distinct vectors of one length, each kept once."""

    def __init__(self, length: int) -> None:
        self.length, self._values = length, array("d")
        self.rows: dict[Any, int] = {}

    def add(self, key: object, vector: np.ndarray) -> int:
        """Keep a new vector, and return its row, which `rows` gives under a key."""
        self._values.extend(vector.tolist())
        return self.rows.setdefault(key, len(self.rows))

    def __getitem__(self, row: int) -> Sequence[float]:
        return self._values[row * self.length : (row + 1) * self.length]

    def all(self) -> np.ndarray:
        """[row, entry]."""
        return np.array(self._values).reshape(-1, self.length)


class LabelChecker:
    """Turns a record's desire and belief into rows of `vectors`, or raises `Misfit`."""

    def __init__(self, world: World) -> None:
        self._places, self._traits = world.places, world.traits
        sizes = {"desire": len(world.places), "belief": len(world.places.things)}
        self.vectors = {label: Vectors(size) for label, size in sizes.items()}

    def __call__(self, record: Record) -> tuple[int, int]:
        desire, belief = self._row(record, "desire"), self._row(record, "belief")
        things, named = self._places.things, record.fields.get("false_beliefs")
        if belief >= 0 and named is not None:
            entries = zip(things, self.vectors["belief"][belief], strict=True)
            closed = {name for name, is_open in entries if not is_open}
            if closed != (listed := set(map(str, as_list(named)))) and listed.issubset(things):
                raise Misfit(
                    f"belief_vector closes {sorted(closed)}, but false_beliefs lists {named}. Put "
                    "the world's places in the order of the vectors."
                )
        order = record.fields.get("place_order")
        if max(desire, belief) >= 0 and order not in (None, self._places.order_digest):
            raise Misfit(
                "its labels were written for other places or barriers, or for these in another "
                "order. Use the world that the log was made in, or reorder the labels and remove "
                "place_order."
            )
        return desire, belief

    def add_traits(self, record: Record, known: dict[str, np.ndarray]) -> None:
        """Add a record's traits to those known of its agent."""
        for name in self._traits:
            if (given := record.fields.get(name)) is not None:
                value = self._trait(name, given)
                if not np.array_equal(known.setdefault(name, value), value):
                    raise Misfit(
                        f"its {name} was {known[name]!s:.40} and is now {given!s:.40}. A trait is "
                        "the same on all of an agent's trips."
                    )

    def _trait(self, name: str, given: Any) -> np.ndarray:
        prior = self._traits[name]
        shape = tuple(prior.event_shape)
        try:
            value = np.array(as_list(given) if shape else as_number(given), float)
        except (TypeError, ValueError, OverflowError):
            value = np.array(np.nan)
        if value.shape != shape or not np.isfinite(value).all():
            wanted = f"a list of numbers, of shape {shape}" if shape else "a number"
            raise Misfit(f"the trait {name} is {given!r:.40}. Give {wanted}, or remove it.")
        if not isinstance(prior, torch.distributions.Categorical):
            return value
        if value not in range(classes := prior.probs.shape[-1]):
            raise Misfit(f"the trait {name} is {given!r:.40}. Give a class, 0 to {classes - 1}.")
        return value.astype(np.int64)

    def _row(self, record: Record, label: str) -> int:
        if (given := record.fields.get(f"{label}_vector")) is None:
            return -1
        try:
            values = array("d", map(float, as_list(given)))
        except (TypeError, ValueError, OverflowError):
            values = array("d")
        vectors = self.vectors[label]
        if (row := vectors.rows.get(key := values.tobytes())) is None:
            row = vectors.add(key, self._checked(label, np.array(values)))
        return row

    def _checked(self, label: str, vector: np.ndarray) -> np.ndarray:
        if len(vector) != (length := self.vectors[label].length):
            what = "places" if length == len(self._places) else "places and barriers"
            raise Misfit(
                f"{label}_vector must list a number for each of the world's {length} {what}. Use "
                "the world that the log was made in, or remove the label."
            )
        if label == "belief":
            if not ((vector >= 0) & (vector <= 1)).all():
                raise Misfit(
                    "belief_vector must have 1 for each open place, 0 for a closed one, or a "
                    "chance between them."
                )
            return vector
        if not ((vector >= 0).all() and abs((total := vector.sum()) - 1) <= _SUM_TOLERANCE):
            raise Misfit("desire_vector must have shares that are not negative and sum to 1.")
        return vector if abs(total - 1) < 1e-9 else vector / total


def label_fields(
    world: World, labels: Labels, trip: int, names: dict[frozenset[str], str]
) -> dict[str, Any]:
    """One trip's labels as a log gives them. `names` are those of sets of closed things."""
    fields: dict[str, Any] = {}
    if labels.belief is not None:
        belief = labels.belief[trip]
        closed = [world.places.things[thing] for thing in np.flatnonzero(belief == 0)]
        if ((belief == 0) | (belief == 1)).all():
            fields["belief_config"], belief = names.get(frozenset(closed)), belief.astype(int)
        fields |= {"belief_vector": belief.tolist(), "false_beliefs": closed}
    if labels.desire is not None:
        fields["desire_vector"] = labels.desire[trip].tolist()
    if fields:
        fields["place_order"] = world.places.order_digest
    return fields | {name: value.tolist() for name, value in labels.traits.items()}
