"""Traces, one at a time and in order of time, from fixes in any order."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from smtom.bdi.maps.places import FARTHEST_SNAP
from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError, SmtomWarning
from smtom.io.fields import Columns
from smtom.io.tables import Source
from smtom.io.times import in_zone, zone_named
from smtom.io.traces.formats import files_under, read_fixes

Sources: TypeAlias = "Source | Iterable[Path | str]"


class Trace(NamedTuple):
    """One agent's fixes, in order of time.

    Attributes:
        source: the first file that they came from.
        seconds: [fix] since 1970 began in UTC.
        offsets: [fix] the seconds by which the local clock is ahead of UTC.
        metres: [fix, 2] on the plane of the map's `metres`.
    """

    agent: str
    source: str
    seconds: np.ndarray
    offsets: np.ndarray
    metres: np.ndarray


def read_traces(
    sources: Sources,
    streets: Streets,
    counts: Counter[str],
    *,
    timezone: str | None = None,
    columns: Columns | None = None,
    by_file: bool = False,
) -> Iterator[Trace]:
    """Each agent's trace, in order of name. Fixes wait on disk, so only one trace is in memory.

    Args:
        counts: is told how many fixes were "read", and how many were left out for each reason.
        by_file: give an agent a trace for each file that it is in.
    """
    zone, any_on_map, example = zone_named(timezone), False, None
    with TemporaryDirectory(prefix="smtom-") as folder:
        waiting: dict[tuple[str, str], tuple[Path, str]] = {}
        for source, unnamed in _listed(sources):
            name = str(source) if isinstance(source, Path) else "The traces"
            for agent, fixes in read_fixes(source, unnamed, columns):
                key = agent, name if by_file else ""
                kept, _ = waiting.setdefault(key, (Path(folder, str(len(waiting))), name))
                with kept.open("ab") as file:
                    fixes.tofile(file)
        for (agent, _), (kept, name) in sorted(waiting.items()):
            where = f"{name}, agent {agent}"
            fixes = _usable(np.fromfile(kept).reshape(-1, 4), counts)
            if not len(fixes):
                continue
            fixes[:, :2] = in_zone(fixes[:, :2], zone, where)
            if not len(fixes := fixes[~np.isnan(fixes[:, 0])]):
                continue
            fixes = _in_order(fixes, counts, where)
            metres, example = _on_plane(streets, fixes[:, 2:]), fixes[len(fixes) // 2, 2:]
            on_map = _any_on_map(streets, metres)
            if not on_map and _any_on_map(streets, _on_plane(streets, fixes[:, :1:-1])):
                raise SmtomError(f"{where}: latitude and longitude are swapped. Exchange them.")
            any_on_map |= on_map
            yield Trace(agent, name, fixes[:, 0], fixes[:, 1], metres)
    if example is None:
        raise SmtomError("The traces have no fix with both a time and a position.")
    if not any_on_map:
        lon, lat = streets.to_degrees(streets.position.mean(axis=0))
        raise SmtomError(
            f"No fix is on the map, whose middle is at lat {lat:.4f}, lon {lon:.4f}. One is at lat "
            f"{example[1]:.4f}, lon {example[0]:.4f}. Use a map that covers the traces."
        )


def _listed(sources: Any) -> list[tuple[Source, str]]:
    """Each file or table, with the name of its agent if its rows name none."""
    if isinstance(sources, str | os.PathLike):
        return [*files_under(Path(sources))]
    if hasattr(sources, "itertuples") or isinstance(sources, Mapping):
        return [(sources, "agent")]
    items = list(sources)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [found for item in items for found in files_under(Path(item))]
    return [(items, "agent")]


def _usable(fixes: np.ndarray, counts: Counter[str]) -> np.ndarray:
    """Those of fixes [fix, 4] that have a time and a position."""
    counts["read"] += len(fixes)
    whole = fixes[np.isfinite(fixes[:, 0]) & (np.abs(fixes[:, 2:]) <= [180, 90]).all(axis=1)]
    counts["without a time or a position"] += len(fixes) - len(whole)
    return whole


def _in_order(fixes: np.ndarray, counts: Counter[str], where: str) -> np.ndarray:
    """One of fixes [fix, 4] for each time. Which one does not depend on their order."""
    fixes = fixes[np.lexsort(fixes.T[::-1])]
    change = np.diff(fixes, axis=0, prepend=np.nan)
    repeated = change[:, 0] == 0
    counts["at the time of another"] += int(repeated.sum())
    if (clashing := int((repeated & change[:, 2:].any(axis=1)).sum())) > len(fixes) / 3:
        warnings.warn(
            f"{where}: {clashing:,} of {len(fixes):,} fixes have the time of another but not its "
            "position, and are left out. Have the times lost their seconds? If these are several "
            "agents, name their column with --column agent=HEADING.",
            SmtomWarning,
            stacklevel=2,
        )
    return fixes[~repeated]


def _on_plane(streets: Streets, degrees: np.ndarray) -> np.ndarray:
    far = 1e8  # Metres, for a position that the map's projection does not cover.
    metres = streets.to_metres(streets.from_degrees(degrees))
    return np.nan_to_num(metres, nan=far, posinf=far, neginf=far)


def _any_on_map(streets: Streets, metres: np.ndarray) -> bool:
    low, high = streets.metres.min(axis=0), streets.metres.max(axis=0)
    return bool(((low - FARTHEST_SNAP < metres) & (metres < high + FARTHEST_SNAP)).all(1).any())
