"""A TOML file that can say on which line a key stands."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from smtom.errors import SmtomError
from smtom.io.fields import suggestion
from smtom.io.text import text_lines

LARGEST_FILE = 20_000_000  # Bytes.
Keys = Sequence[str | int]
_Model = TypeVar("_Model", bound=BaseModel)


class TomlFile:
    """The file at `path`, with its tables in `content`. Keys lead from the top to a value."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > LARGEST_FILE:
            raise SmtomError(f"{path} is over {LARGEST_FILE // 10**6} MB. Is it a world file?")
        self.path, self._lines, self._tagged = path, list(text_lines(path)), dict[str, Any]()
        try:
            self.content = tomllib.loads("".join(self._lines))
        except (ValueError, RecursionError) as error:
            hint = " Write paths with / in place of \\." if "Unescaped" in str(error) else ""
            raise SmtomError(f"{path} is not valid TOML: {error}.{hint}") from error

    def where(self, *keys: str | int) -> str:
        """The file, and the line of the last of the keys that it has."""
        for end in range(len(keys), 0, -1):
            if not isinstance(last := keys[end - 1], str):
                continue
            if line := next(_tags(self._with_tags(last), keys[:end]), None):
                return f"{self.path}, line {line}"
        return str(self.path)

    def error(self, keys: Keys, text: str) -> SmtomError:
        """An error at a key."""
        return SmtomError(f"{self.where(*keys)}: {text}")

    def table(self, keys: Keys, allowed: Collection[str] | None = None) -> dict[str, Any]:
        """The table at some keys, which is empty if left out, and has only allowed keys."""
        value: Any = self.content
        for key in keys:
            value = value[key] if isinstance(key, int) else value.get(key, {})
        name = ".".join(key for key in keys if isinstance(key, str))
        if not isinstance(value, dict):
            raise self.error(keys, f"`{name}` needs a table of keys here, not {value!r:.40}.")
        for key in value:
            if allowed is not None and key not in allowed:
                within = f" in [{name}]" if name else ""
                raise self.error(
                    [*keys, key], f"unknown key {key!r}{within}. {suggestion(key, allowed)}"
                )
        return value

    def build(self, model: type[_Model], keys: Keys, values: Mapping[str, Any]) -> _Model:
        """A model from the values of the table at some keys."""
        try:
            return model(**values)
        except ValidationError as error:
            first = error.errors()[0]
            at = [*keys, *first["loc"]]
            given = "" if first["type"] == "missing" else f" is {first['input']!r:.40}"
            name = ".".join(key for key in at if isinstance(key, str))
            raise self.error(at, f"`{name}`{given}. {first['msg']}.") from error

    def _with_tags(self, key: str) -> Any:
        """The content, with its line appended to each use of a key. Parsers keep no lines."""
        if key not in self._tagged:
            use = re.compile(rf"""(?<![\w-]){re.escape(key)}(?=["']?\s*[=.\]])""")
            lines = (use.sub(rf"\g<0>__{n}", line) for n, line in enumerate(self._lines, start=1))
            try:
                self._tagged[key] = tomllib.loads("".join(lines))
            except ValueError:  # The key also looks like part of a value.
                self._tagged[key] = {}
        return self._tagged[key]


def _tags(value: Any, keys: Keys) -> Iterator[str]:
    """The lines with which the last of the keys is tagged."""
    if isinstance(value, list) and isinstance(keys[0], int) and keys[0] < len(value):
        yield from _tags(value[keys[0]], keys[1:])
    elif isinstance(value, dict):
        for name, inner in value.items():
            stem, _, line = name.rpartition("__")
            if len(keys) > 1 and keys[0] in (name, stem):
                yield from _tags(inner, keys[1:])
            elif stem == keys[0]:
                yield line
