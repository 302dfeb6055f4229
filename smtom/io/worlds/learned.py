"""The table `[learned]` of a world file: the record of the trips that the world learned from."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.digests import History
from smtom.bdi.learned import Learned
from smtom.io.worlds.formats import format_of
from smtom.io.worlds.tomlfile import TomlFile

_FIRST_FORMAT = 3  # That has the record.
_MARK, _HISTORY = "<u4", "<u8"


class _Table(BaseModel):
    model_config = ConfigDict(strict=True)

    trips: NonNegativeInt = 0
    until: date | None = None
    fitted: bool = False
    unrecorded: list[str] = []
    marks: str = ""
    histories: str = ""


def learned_lines(learned: Learned) -> Iterator[str]:
    """The table, or nothing for a world that has learned from no trips."""
    if not learned:
        return
    yield "# Digests of the trips that this world has learned from, so that they are not scored."
    yield "[learned]"
    yield f"trips = {learned.trips}"
    if learned.until:
        yield f"until = {learned.until}"
    if learned.fitted:
        yield "fitted = true"
    if learned.unrecorded:
        yield f"unrecorded = {json.dumps(sorted(learned.unrecorded))}"
    for name, kind in (("marks", _MARK), ("histories", _HISTORY)):
        packed = np.array(sorted(getattr(learned, name)), kind).tobytes()
        yield f'{name} = "{b64encode(packed).decode()}"'
    yield ""


def read_learned(file: TomlFile, assumptions: Mapping[str, Assumption]) -> Learned:
    """A file's record. Before there were records, its counts are of unknown trips."""
    if format_of(file) < _FIRST_FORMAT and "learned" not in file.content:
        counted = (role for role, one in assumptions.items() if getattr(one, "counts", None))
        return Learned(unrecorded=frozenset(f"{role}.counts" for role in counted))
    table = file.build(_Table, ["learned"], file.table(["learned"], _Table.model_fields))
    try:
        marks = np.frombuffer(b64decode(table.marks, validate=True), _MARK)
        rows = np.frombuffer(b64decode(table.histories, validate=True), _HISTORY)
        histories = frozenset(map(History._make, rows.reshape(-1, len(History._fields)).tolist()))
    except ValueError:
        text = "[learned] is not as it was written. Restore the file, or fit the world again."
        raise file.error(["learned"], text) from None
    return Learned(
        frozenset(marks.tolist()),
        histories,
        table.trips,
        table.until,
        table.fitted,
        frozenset(table.unrecorded),
    )
