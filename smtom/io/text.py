"""Files as bytes and as lines of text, compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from smtom import files
from smtom.errors import SmtomError

LONGEST_LINE = 4_000_000  # Characters.
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACK_IT = f"Unpack a compressed file first, unless its name ends in {', '.join(COMPRESSED)}."
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")  # And UTF-16, by its byte-order mark.
_BLOCK = 2**16  # Bytes.


def uncompressed_name(path: Path) -> Path:
    """The name that says what a file holds: trips.csv for trips.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def opened(path: Path, mode: str, **options: Any) -> Any:
    """`open`, through the compression that the file's name gives."""
    return COMPRESSED.get(path.suffix.lower(), open)(path, mode, **options)


def read_bytes(path: Path, most: int) -> bytes:
    """All of a file, unless it unpacks to more than `most` bytes."""
    with _reading(path) as file:
        if path.stat().st_size > most or len(content := file.read(most + 1)) > most:
            raise SmtomError(f"{path} is over {most // 10**6} MB. Use a smaller one.")
    return content


def read_text(path: Path, most: int) -> str:
    """All of a file as text, unless it unpacks to more than `most` bytes."""
    content = io.BytesIO(read_bytes(path, most))
    try:
        text = _decoded(content, "strict").read()
    except UnicodeError:
        raise _not_text(path) from None
    return text.removeprefix("\ufeff")


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a file, one at a time."""
    with _reading(path) as raw:
        seekable = raw if path.is_file() else io.BytesIO(raw.read())  # A pipe can be read once.
        file = _decoded(seekable, "surrogateescape")
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), start=1):
            if "\0" in line or (not line.isascii() and re.search("[\udc80-\udcff]", line)):
                raise _not_text(f"{path}, line {number}")
            if len(line) > LONGEST_LINE:
                raise SmtomError(f"{path}, line {number}: over {LONGEST_LINE:,} characters long.")
            yield line.removeprefix("\ufeff")


def _decoded(raw: IO[bytes], errors: str) -> IO[str]:
    """Bytes as text, in the encoding of the first block that is not plain ASCII."""
    encoding = "utf-8"
    while block := raw.read(_BLOCK) + raw.readline(_BLOCK):
        if not block.isascii():
            from bs4 import UnicodeDammit

            whole = block + b" " * (len(block) % 2)  # A character of UTF-16 has two bytes.
            encoding = str(UnicodeDammit(whole, user_encodings=_ENCODINGS).original_encoding)
            break
    raw.seek(0)
    return io.TextIOWrapper(raw, encoding, errors)


def _not_text(where: Path | str) -> SmtomError:
    return SmtomError(f"{where}: this is not text in one encoding. Save it as UTF-8. {UNPACK_IT}")


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    files.note_input(path)
    with opened(path, "rb") as file:
        try:
            yield file
        except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError) as error:
            raise SmtomError(
                f"{path} cannot be read ({error}). Is it cut short, or not what its name says?"
            ) from error
