"""Clean traces, one at a time and in order of time, from fixes in any order."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, NamedTuple

import numpy as np

from smtom.bdi.maps.places import FARTHEST_SNAP
from smtom.bdi.maps.streets import Streets
from smtom.errors import SmtomError, warn
from smtom.io.fields import first_few
from smtom.io.tables import NOT_READ, MissingColumn
from smtom.io.times import Clock, in_zone, zone_named
from smtom.io.traces.cleaning import OFTEN, SHORTEST_JUMP, wild_fixes, zigzags
from smtom.io.traces.formats import SUFFIXES, Batch, Reading, read_fixes, suffix_of
from smtom.io.traces.sources import Listed, Owners, Sources, list_sources

READ, _INCOMPLETE, _REPEATED = "read", "without a time or a position", "at the time of another"
_TWICE, _INACCURATE = "in the hour that the clocks repeat", "marked as inaccurate"
WILD = "too far from those around them"
_FIX_COUNTS = (READ, _INCOMPLETE, _REPEATED, _TWICE, _INACCURATE, WILD)
_CLOCK_SET = 316_051_200  # Seconds, to 7 January 1980. A clock that is not set shows less.
_MANY = 0.25  # Of the fixes.
_NO_FIX, _OTHER_KIND = "it holds no trace.", "its name is not that of a trace."
_OFTEN_NOTES = (".txt", ".json")
_NAMED = 5  # Files in a warning.


class Trace(NamedTuple):
    """One agent's fixes, in order of time.

    Attributes:
        source: the first file that they came from.
        seconds: [fix] since 1970 began in UTC. All are NaN in a track that has no times.
        offsets: [fix] the seconds by which the local clock is ahead of UTC.
        metres: [fix, 2] on the plane of the map's `metres`.
    """

    agent: str
    source: str
    seconds: np.ndarray
    offsets: np.ndarray
    metres: np.ndarray


@dataclass
class Tally:
    """What reading has left out.

    Attributes:
        files: why each file of a folder that gave no fix gave none.
        fixes: for each agent, how many were "read", and how many were left out for each reason.
    """

    files: dict[str, str] = field(default_factory=dict)
    fixes: dict[str, Counter[str]] = field(default_factory=dict)

    def of(self, agent: str) -> Counter[str]:
        """One agent's counts."""
        return self.fixes.setdefault(agent, Counter(dict.fromkeys(_FIX_COUNTS, 0)))

    def total(self) -> Counter[str]:
        """The counts of all agents together."""
        return Counter(
            {what: sum(own[what] for own in self.fixes.values()) for what in _FIX_COUNTS}
        )


def read_traces(
    sources: Sources,
    streets: Streets,
    how: Reading,
    tally: Tally,
    *,
    pause: float,
    by_file: bool = False,
    but: Collection[Path] = (),
) -> Iterator[Trace]:
    """Each agent's trace, in order of name. Fixes wait on disk, so only one trace is in memory.

    Args:
        pause: the seconds without a fix that end a recording.
        by_file: give an agent a trace for each file, and for each track of GPX that lacks times.
        but: files and folders to pass over within a folder.
    """
    zone_named(how.timezone)  # These refuse a wrong name before the work starts.
    Clock(date_order=how.date_order)
    listed, any_on_map, example = list_sources(sources, but), False, None
    with TemporaryFile(prefix="smtom-", buffering=0) as file:
        spool = _Spool(file)
        _gather(listed, how, spool, tally, by_file=by_file)
        for key, name in sorted(spool.names.items()):
            agent, _, untimed = key
            counts, where = tally.of(agent), f"{name}, agent {agent}"
            fixes = _usable(spool.fixes(key), how, counts, where, timed=not untimed)
            if not len(fixes):
                continue
            metres, example = _on_plane(streets, fixes[:, 2:4]), fixes[len(fixes) // 2, 2:4].copy()
            on_map = _any_on_map(streets, metres)
            if not on_map and _any_on_map(streets, _on_plane(streets, fixes[:, 3:1:-1])):
                raise SmtomError(f"{where}: latitude and longitude are swapped. Exchange them.")
            any_on_map |= on_map
            seconds, offsets = fixes[:, 0], fixes[:, 1]
            if untimed:
                yield Trace(agent, name, np.full(len(seconds), np.nan), offsets, metres)
            else:
                kept = _clean(seconds, metres, how.noise, pause, counts, where)
                trace = Trace(agent, name, seconds[kept], offsets[kept], metres[kept])
                del fixes, seconds, offsets, metres, kept  # They would stay while it is matched.
                yield trace
    if example is None:
        raise SmtomError(_nothing_usable(tally))
    if not any_on_map:
        lon, lat = streets.to_degrees(streets.position.mean(axis=0))
        raise SmtomError(
            f"No fix is on the map, whose middle is at lat {lat:.4f}, lon {lon:.4f}. One is at lat "
            f"{example[1]:.4f}, lon {example[0]:.4f}. Use a map that covers the traces."
        )


def reasons(counts: Counter[str]) -> str:
    """Why fixes were left out, as in "3 marked as inaccurate"."""
    return ", ".join(f"{n:,} {reason}" for reason, n in counts.items() if n and reason != READ)


_Key = tuple[str, str, int]  # An agent, perhaps a file, and perhaps a track without times, from 1.


class _Spool:
    """Fixes on disk, in a file that has no name and so cannot outlive the process.

    Attributes:
        names: the first source of each key.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.names = file, dict[_Key, str]()
        self._parts = defaultdict[_Key, list[tuple[int, int]]](list)

    def add(self, key: _Key, name: str, fixes: np.ndarray) -> None:
        self.names.setdefault(key, name)
        self._parts[key].append((self._file.tell(), fixes.nbytes))
        left = memoryview(fixes.tobytes())
        try:
            while left:
                left = left[self._file.write(left) :]
        except OSError as error:
            raise SmtomError(
                f"The temporary folder {gettempdir()} cannot hold the fixes ({error.strerror}), "
                "which take 40 bytes each. Make room, or name another in the variable TMPDIR."
            ) from error

    def fixes(self, key: _Key) -> np.ndarray:
        """[fix, 5] all that were added under a key."""
        return np.concatenate([*map(self._part, self._parts[key])])

    def _part(self, part: tuple[int, int]) -> np.ndarray:
        self._file.seek(part[0])
        return np.frombuffer(self._file.read(part[1])).reshape(-1, 5)


def _gather(
    listed: Sequence[Listed], how: Reading, spool: _Spool, tally: Tally, *, by_file: bool
) -> None:
    """Put the fixes of every source on disk, under their agents."""
    owners = Owners()
    for one in listed:
        for number, (agent, fixes, is_track) in enumerate(_batches(one, how, tally), start=1):
            if agent is None:
                agent = one.owner.name if by_file else owners.name(one)
            untimed = by_file and is_track and _lacks_times(fixes[:, 0])
            spool.add((agent, one.name if by_file else "", number * untimed), one.name, fixes)
    owners.warn_if_split()
    spellings: dict[str, str] = {}
    for agent, _, _ in spool.names:
        if (first := spellings.setdefault(agent.casefold().lstrip("0"), agent)) != agent:
            warn(f"{agent!r} and {first!r} count as two agents.")
            break
    _tell_of_files(listed, tally)


def _lacks_times(seconds: np.ndarray) -> bool:
    """Whether most of a track's times [fix] are missing, or all are one, as planners write them."""
    return bool((seconds >= _CLOCK_SET).mean() < 0.5 or np.ptp(seconds) == 0)


def _tell_of_files(listed: Sequence[Listed], tally: Tally) -> None:
    """Warn of files that were passed over, but for photos and for notes beside someone's traces."""
    have_fixes = {one.owner for one in listed if one.name not in tally.files}
    named = [
        f"{one.name}: {why}"
        for one in listed
        if (why := tally.files.get(one.name, _OTHER_KIND)) != _OTHER_KIND
        and not (one.owner in have_fixes and suffix_of(Path(one.name)) in _OFTEN_NOTES)
    ]
    named = first_few(named, _NAMED)
    if len(tally.files) == len(listed):
        lines = named or [f"No file's name ends in {', '.join(SUFFIXES[:7])} or .geojson."]
        raise SmtomError("\n".join(["No trace was found.", *lines]))
    if named:
        text = "\n".join(["These files were passed over:", *named])
        warn(text)


def _batches(one: Listed, how: Reading, tally: Tally) -> Iterator[Batch]:
    """A source's fixes. In a folder, a file that is no trace is noted, and stops nothing."""
    why, is_empty = _NO_FIX, True
    suffix = suffix_of(Path(one.name))
    try:
        if one.in_folder and suffix not in SUFFIXES:
            why = _OTHER_KIND
        elif not one.in_folder or Path(one.name).stat().st_size:
            for batch in read_fixes(one.source, how):
                if len(batch.fixes):
                    is_empty = False
                    yield batch
    except SmtomError as error:
        may_be_other = isinstance(error, MissingColumn) or suffix in (*_OFTEN_NOTES, *NOT_READ)
        if not (one.in_folder and is_empty and may_be_other):
            raise
        why = str(error).removeprefix(one.name).lstrip(",: ")
    if is_empty:
        tally.files[one.name] = why


def _usable(
    fixes: np.ndarray, how: Reading, counts: Counter[str], where: str, *, timed: bool
) -> np.ndarray:
    """Those of fixes [fix, 5] that can be placed in space and time, in order and once each."""

    def without(reason: str, lost: np.ndarray) -> np.ndarray:
        counts[reason] += int(lost.sum())
        return fixes[~lost] if lost.any() else fixes

    counts[READ] += len(fixes)
    # A receiver that has no position may write 0, 0.
    placed = (np.abs(fixes[:, 2:4]) <= [180, 90]).all(axis=1) & fixes[:, 2:4].any(axis=1)
    fixes = without(_INCOMPLETE, ~placed | (timed & ~(fixes[:, 0] >= _CLOCK_SET)))
    fixes = without(_INACCURATE, fixes[:, 4] > SHORTEST_JUMP * how.noise)
    if not (timed and len(fixes)):
        return fixes
    fixes[:, :2] = in_zone(fixes[:, :2], zone_named(how.timezone), where)
    fixes = without(_TWICE, np.isnan(fixes[:, 0]))
    fixes[:, 0] = _with_seconds(fixes[:, 0])
    order, repeated = _in_order(fixes)
    counts[_REPEATED] += int(repeated.sum())
    return fixes[order[~repeated]]


def _in_order(fixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order by time that does not depend on the rows' own, and which in it repeat the last."""
    order = fixes[:, 0].argsort(kind="stable")
    is_tied = np.diff(fixes[order, 0], prepend=np.nan, append=np.nan) == 0
    tied = np.flatnonzero(is_tied[:-1] | is_tied[1:])
    order[tied] = order[tied][np.lexsort(fixes[order[tied]].T[3::-1])]
    repeated = np.zeros(len(order), bool)
    same = fixes[order[tied]][:, [0, 2, 3]]
    repeated[tied[1:]] = (same[1:] == same[:-1]).all(axis=1)
    return order, repeated


def _with_seconds(seconds: np.ndarray) -> np.ndarray:
    """Times [fix] in a file's order. If a spreadsheet cut them to minutes, each is spread out."""
    if (seconds % 60).any() or len(set(np.sign(np.diff(seconds))) - {0}) != 1:
        return seconds
    forwards = slice(None, None, 1 if seconds[0] < seconds[-1] else -1)
    _, first, minute, count = np.unique_all(seconds[forwards])
    rank = np.arange(len(seconds)) - first[minute]
    return (seconds[forwards] + 60 * rank / count[minute])[forwards]


def _clean(
    seconds: np.ndarray,
    metres: np.ndarray,
    noise: float,
    pause: float,
    counts: Counter[str],
    where: str,
) -> np.ndarray:
    """The fixes that are not wild, one for each time."""
    _refuse_several(seconds, metres, noise, where)
    tame = np.flatnonzero(~wild_fixes(seconds, metres, noise, pause))
    kept = tame[np.diff(seconds[tame], prepend=np.nan) != 0]
    counts[WILD] += len(seconds) - len(tame)
    counts[_REPEATED] += len(tame) - len(kept)
    return kept


def _refuse_several(seconds: np.ndarray, metres: np.ndarray, noise: float, where: str) -> None:
    """Refuse a trace that keeps jumping, or is often in two places at once."""
    turns = len(zigzags(seconds, metres, noise))
    if turns >= max(OFTEN, _MANY * len(seconds)):
        raise SmtomError(
            f"{where}: the trace leaps to and fro {turns:,} times in {len(seconds):,} fixes, as "
            "several people's do together. Name the column that tells them apart with --column "
            "agent=HEADING, or give each person's files a folder. If it is one person's, with "
            "coarse positions, raise --noise."
        )
    tied = np.flatnonzero(np.diff(seconds) == 0) + 1
    apart = np.hypot(*(metres[tied] - metres[seconds.searchsorted(seconds[tied])]).T)
    if (clashes := (apart > SHORTEST_JUMP * noise).sum()) >= max(OFTEN, _MANY * len(seconds)):
        raise SmtomError(
            f"{where}: {clashes:,} of {len(seconds):,} fixes are far from another of the "
            "same time. Export the times with their minutes and seconds. If these are several "
            "people, name their column with --column agent=HEADING."
        )


def _nothing_usable(tally: Tally) -> str:
    counts = tally.total()
    mend = "A fix needs a date, a time of day and a position."
    if counts[_INACCURATE]:
        mend = "Raise --noise to a tenth of the accuracy that will do."
    return f"None of the {counts[READ]:,} fixes can be used: {reasons(counts)}. {mend}"


def _on_plane(streets: Streets, degrees: np.ndarray) -> np.ndarray:
    far = 1e8  # Metres, for a position that the map's projection does not cover.
    metres = streets.to_metres(streets.from_degrees(degrees))
    return np.nan_to_num(metres, nan=far, posinf=far, neginf=far)


def _any_on_map(streets: Streets, metres: np.ndarray) -> bool:
    low, high = streets.metres.min(axis=0), streets.metres.max(axis=0)
    return bool(((low - FARTHEST_SNAP < metres) & (metres < high + FARTHEST_SNAP)).all(1).any())
