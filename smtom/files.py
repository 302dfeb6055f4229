"""Writing that loses nothing: a file appears whole or not at all, and replaces none unasked.

An input is never replaced, and only training replaces a file of a run. Readers tell `note_input`
what they open, and every write goes through `atomic`, which refuses those files. So no command or
function has to protect its own.
"""

import os
import tempfile
import tomllib
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock, Timeout

from smtom.errors import SmtomError

_Value = TypeVar("_Value")
_SCRATCH = ".partial-"
_LOCK = f"{_SCRATCH}lock"
_RUN = "run.json"  # It makes a folder a run, to which these files then belong.
_OF_A_RUN = {
    *(_RUN, "world.toml", "world.graphml", "weights.safetensors", "checkpoint.safetensors"),
    *("training.json", "train.jsonl", "val.jsonl", "tune.jsonl"),
}


class _Seen(NamedTuple):
    """The files that a program has read, and those that it wrote itself and may write again."""

    read: set[tuple[int, ...]]
    written: set[tuple[int, ...]]


_IN_PYTHON = _Seen(set(), set())
_SEEN = ContextVar("seen", default=_IN_PYTHON)
_CLAIMED: ContextVar[tuple[Path, ...]] = ContextVar("claimed", default=())
_TRAINING = ContextVar("training", default=False)


@contextmanager
def _holding(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def own_inputs() -> AbstractContextManager[None]:
    """A block that counts as a program of its own: what it reads is protected until it ends."""
    return _holding(_SEEN, _Seen(set(), set()))


def training() -> AbstractContextManager[None]:
    """A block that may replace the files of a run."""
    return _holding(_TRAINING, True)


def note_input(path: Path) -> None:
    """Protect a file from now on. A world file is the exception, since it is fitted in place."""
    seen = _SEEN.get()
    if path.suffix != ".toml" and (identity := _identity(path)) and identity not in seen.written:
        seen.read.add(identity)


def refuse_input(path: Path) -> None:
    """Stop if writing to `path` would replace an input, or a part of a run."""
    is_of_run = path.name.lower() in _OF_A_RUN and path.with_name(_RUN).is_file()
    if is_of_run and path.is_file() and not _TRAINING.get():
        raise SmtomError(
            f"{path} is part of the run {path.parent}, which would not open without it. Write "
            "somewhere else."
        )
    if _identity(path) in _SEEN.get().read:
        raise SmtomError(f"{path} is an input, and is never replaced. Write somewhere else.")


def _require_world(path: Path, scratch: Path) -> None:
    """Let only another world take a world file's place."""
    if path.suffix == ".toml" and path.exists():
        try:
            tomllib.loads(scratch.read_text("utf-8"))
        except ValueError:
            raise SmtomError(
                f"{path} is a world file, and only a world may replace it. Write somewhere else."
            ) from None


def _identity(path: Path) -> tuple[int, ...] | None:
    """What a file is known by, under any name or link, until it changes. None if there is none."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def locked(lock: Path, written: Path) -> AbstractContextManager[object]:
    """Take the lock that keeps other processes from writing a file or a folder."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(lock, timeout=0).acquire()
    except Timeout:
        raise SmtomError(
            f"Another process is writing {written}. Wait, or write somewhere else."
        ) from None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other processes from claiming a folder. One that is made and left empty is removed."""
    if folder.resolve() in _CLAIMED.get():
        yield
        return
    is_new, claims = not folder.exists(), (*_CLAIMED.get(), folder.resolve())
    try:
        with locked(folder / _LOCK, folder), _holding(_CLAIMED, claims):
            try:
                yield
            finally:
                with suppress(OSError):  # Windows removes it as it is released.
                    (folder / _LOCK).unlink()
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if `path` holds something already, or cannot be written."""
    refuse_input(path)
    if path.is_dir():
        taken = any(not child.name.startswith(_SCRATCH) for child in path.iterdir())
    else:
        taken = path.exists()
    if taken and not overwrite:
        raise SmtomError(f"{path} already exists. Choose another name, or pass --overwrite.")
    nearest = path if path.is_dir() else next(p for p in path.absolute().parents if p.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise SmtomError(
            f"{path} cannot be written ({nearest}: {error.strerror}). Choose another place."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without an error.

    An `OSError` in writing names `path`, and not the scratch file.
    """
    refuse_input(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{_SCRATCH}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        _require_world(path, scratch)
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
        _SEEN.get().written.add(_identity(path) or ())
    except OSError as error:
        if error.filename is None or str(error.filename) == str(scratch):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        if scratch.exists():
            scratch.unlink()


@contextmanager
def atomic_together(
    paths: Iterable[Path], stale: Iterable[Path] = ()
) -> Iterator[dict[Path, Path]]:
    """`atomic` for files that belong together, with a scratch path for each.

    The old ones, and the `stale`, all go before any new one appears. However the process ends, old
    and new never stand side by side. A stale file that is an input stays.
    """
    with ExitStack() as stack:
        scratches = {path: stack.enter_context(atomic(path)) for path in paths}
        yield scratches
        for path in (*scratches, *stale):
            if _identity(path) not in _SEEN.get().read:
                path.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write text (as UTF-8) or bytes atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
