"""An outside model's attributions, read from the JSON Lines that `infer --json` writes."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smtom.bdi.held_out import Masks
from smtom.bdi.logs import Log
from smtom.bdi.maps.places import Places
from smtom.bdi.world import World
from smtom.errors import SmtomError, warn
from smtom.evaluation.attributions import frame_at
from smtom.io.logs.answers import thing_axis
from smtom.io.text import text_lines

_ROUNDING = 0.01  # How far from one a distribution's sum may be. It is then rescaled.
_Share = Annotated[float, Field(ge=0, le=1 + 1e-6)]
_Shares = dict[str, _Share]


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    agent_id: str | int
    trip: int
    goal: _Shares
    closed: dict[str, _Share | None] | None = None  # Null where the observer rules a closure out.
    desire: _Shares | None = None


def read_predictions(
    path: Path | str,
    world: World,
    log: Log,
    scored: Masks | None = None,
    *,
    reveal: float = 0.5,
    skip_invalid: bool = False,
) -> xr.Dataset:
    """A file's `goal` [trip, reveal, place], and its `closed` and `desire` if it has them.

    The file has a line for each trip that is scored, in any order, and may have the log's others.

    Args:
        scored: [agent][trip] the trips to keep; all if left out.
        reveal: the one at which the goals were predicted. The file does not say.
        skip_invalid: pass over lines for trips that the log lacks, such as skipped ones.
    """
    dataset = frame_at(world, log, [reveal])
    keys = [*zip(map(str, dataset.agent.values), dataset.number.values.tolist(), strict=True)]
    wanted, found, extra = set(keys), dict[tuple[str, int], dict[str, np.ndarray]](), 0
    kept = np.ones(len(keys), bool) if scored is None else np.concatenate(scored)
    dataset, keys = dataset.isel(trip=kept), list(compress(keys, kept))
    for where, line in _lines(Path(path)):
        key, trip = (str(line.agent_id), line.trip), f"agent {line.agent_id}, trip {line.trip}"
        if key not in wanted and skip_invalid:
            extra += 1
            continue
        if key not in wanted:
            raise SmtomError(f"{where}: the log has no {trip}. Trips are numbered from 0.")
        if key in found:
            raise SmtomError(f"{where}: {trip} already has a line. Give one reveal in a file.")
        given = {name: getattr(line, name) for name in ("goal", "closed", "desire")}
        found[key] = {
            name: _vector(shares, name, world.places, where)
            for name, shares in given.items()
            if shares is not None
        }
        if uneven := found[key].keys() ^ next(iter(found.values())).keys():
            raise SmtomError(f"{where}: give {min(uneven)!r} on every line, or on none.")
    if missing := [key for key in keys if key not in found]:
        raise SmtomError(
            f"{path} has no line for {len(missing):,} of the {len(keys):,} trips to score, such "
            f"as agent {missing[0][0]}, trip {missing[0][1]}. Predict each of them."
        )
    if extra:
        warn(f"{path}: passed over {extra:,} lines for trips that are not in the log.")
    for name in found[keys[0]]:
        axis = thing_axis(world) if name == "closed" else "place"
        dataset[name] = ("trip", axis), np.stack([found[key][name] for key in keys])
    return dataset.assign(goal=(("trip", "reveal", "place"), dataset.goal.values[:, None]))


def _lines(path: Path) -> Iterator[tuple[str, _Line]]:
    for number, text in enumerate(text_lines(path), start=1):
        if not text.strip():
            continue
        where = f"{path}, line {number}"
        try:
            yield where, _Line.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            field = "".join(f"{part}: " for part in first["loc"])
            raise SmtomError(
                f"{where}: {field}{first['msg']}. Lay it out as `infer --json` does."
            ) from None


def _vector(shares: dict[str, float | None], name: str, places: Places, where: str) -> np.ndarray:
    names, find = (places.things, places.thing) if name == "closed" else (places.ids, places.index)
    vector = np.full(len(names), np.nan)
    try:
        vector[[find(place) for place in shares]] = [share or 0.0 for share in shares.values()]
    except SmtomError as error:
        raise SmtomError(f"{where}: {name}: {error}") from None
    if (lacking := np.isnan(vector)).any():
        place = names[lacking.argmax()]
        raise SmtomError(f"{where}: {name} lacks {place!r}. List every place.")
    if name == "closed":
        return vector.clip(max=1)
    if abs(vector.sum() - 1) > _ROUNDING:
        raise SmtomError(f"{where}: {name} sums to {vector.sum():.4g}. Give shares that sum to 1.")
    return vector / vector.sum()
