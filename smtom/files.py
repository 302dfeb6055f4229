"""Writing that loses nothing: a file appears whole or not at all, and replaces none unasked."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smtom.errors import SmtomError


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Stop before any work is done if `path` is a file, or a folder with something in it."""
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise SmtomError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write text (as UTF-8) or bytes atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
