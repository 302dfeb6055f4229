"""Which files the traces are in, and whose each is if its own rows do not say."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from smtom.errors import SmtomError, warn
from smtom.io.tables import Source
from smtom.io.text import uncompressed_name

Sources: TypeAlias = Source | Iterable[Path | str]
_OUTING = re.compile(r"(19|20)\d\d\D?[01]\d\D?[0-3]\d|^activity_\d", re.IGNORECASE)  # In a name.


class Listed(NamedTuple):
    """A file or a table.

    Attributes:
        owner: the file, without its suffix, or the folder that its agent is named after.
        in_folder: it was found in a folder, and so need not hold traces.
    """

    source: Source
    owner: Path
    in_folder: bool = False

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.source) if isinstance(self.source, Path) else "The traces"


def list_sources(sources: Any, but: Collection[Path] = ()) -> list[Listed]:
    """Each file or table once. Folders are searched, except for the files and folders of `but`."""
    if hasattr(sources, "itertuples") or isinstance(sources, Mapping):
        return [Listed(sources, Path("agent"))]
    items = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not (items and all(isinstance(item, str | os.PathLike) for item in items)):
        return [Listed(items, Path("agent"))]
    found: dict[Path, tuple[Path, Path]] = {}
    for given in map(Path, items):
        for file in _files_in(given, but) if given.is_dir() else [given]:
            found.setdefault(file.resolve(), (file, given))
    owners = {file: _folder_of(file, given) for file, given in found.values()}
    loose = _loose_owners([file for file, owner in owners.items() if owner is None])
    return [Listed(file, owners[file] or loose[file], file != at) for file, at in found.values()]


def _files_in(folder: Path, but: Collection[Path]) -> Iterator[Path]:
    """Hidden files are passed over, such as the copies in Jupyter's .ipynb_checkpoints."""
    if not any(folder.iterdir()):
        warn(f"{folder} is empty.")
    left_out = {path.resolve() for path in but}
    for child in sorted(folder.iterdir()):
        if child.name.startswith((".", "__MACOSX")) or child.resolve() in left_out:
            continue
        if not child.is_dir():
            yield child
        elif not folder.resolve().is_relative_to(child.resolve()):  # A link may lead back up.
            yield from _files_in(child, but)


def _folder_of(file: Path, given: Path) -> Path | None:
    """The subfolder that a file is in, or in GeoLife the folder that holds `Trajectory`."""
    if (folder := _absolute(file).parent).name == "Trajectory":
        return folder.parent
    subfolders = file.relative_to(given).parts[:-1]
    return _absolute(given / subfolders[0]) if subfolders else None


def _loose_owners(files: list[Path]) -> dict[Path, Path]:
    """Each file is its own agent, unless its name tells outings apart, or tells nothing apart."""
    owners = {file: uncompressed_name(_absolute(file)).with_suffix("") for file in files}
    names, folders, outings = defaultdict(set), defaultdict(set), defaultdict(set)
    for owner in owners.values():
        names[owner.parent].add(owner.name)
        folders[owner.name].add(owner.parent)
        if _OUTING.search(owner.name):
            outings[owner.parent].add(re.sub(r"[\W\d_]", "", owner.name))
    crowded = {name for own in names.values() if len(own) > 1 for name in own}
    for file, owner in owners.items():
        # In a folder with ann_20240325 and bo_20240325, the names tell people apart as well.
        is_outing = _OUTING.search(owner.name) and len(outings[owner.parent]) == 1
        is_generic = len(folders[owner.name]) > 1 and owner.name not in crowded
        if (is_outing and len(files) > 1) or is_generic:
            owners[file] = owner.parent
    return owners


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


class Owners:
    """The agents that are named after files and folders, because their rows name none."""

    def __init__(self) -> None:
        self._first: dict[str, Listed] = {}

    def name(self, one: Listed) -> str:
        """The agent of a source. Two folders may not share one by its name alone."""
        first = self._first.setdefault(name := one.owner.name, one)
        if first.owner != one.owner:
            raise SmtomError(
                f"{first.name} and {one.name} would both be the agent {name!r}, by their name "
                "alone. Put each person's files in a folder with a name of its own, and give the "
                "folder that holds those."
            )
        return name

    def warn_if_split(self) -> None:
        """Several folders of files may be groups of people, as they are read, or may be people."""
        files = [
            one.owner for one in self._first.values() if one.in_folder and not one.owner.is_dir()
        ]
        if 1 < len(folders := {file.parent for file in files}) < len(files):
            warn(
                f"Each file of these {len(folders):,} folders is an agent of its own, such as "
                f"{files[0].name!r}. If each folder is one person, give their parent folder."
            )
