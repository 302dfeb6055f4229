"""The formats of world files, and what a key that is left out meant in the earlier ones."""

from typing import Any

from smtom.io.worlds.tomlfile import TomlFile

FORMAT = 3
_UNMARKED = 2  # The format of a file that has no `format` key, and no task.

# The defaults of formats 1 and 2 that have changed since: for each table, a kind and its settings.
_EARLIER_DEFAULTS: dict[str, dict[str, Any]] = {"moment": {"kind": "uniform"}}


def format_of(file: TomlFile) -> int:
    """The format of a world file, which must be one that can be read."""
    version = file.content.get("format", FORMAT if "task" in file.content else _UNMARKED)
    if type(version) is not int or version < 1:
        raise file.error(["format"], f"`format` is {version!r}. Write format = {FORMAT}.")
    if version > FORMAT:
        raise file.error(
            ["format"],
            f"the file has format {version}, and this smtom reads up to {FORMAT}. Upgrade smtom.",
        )
    return version


def assumption_table(file: TomlFile, role: str) -> dict[str, Any]:
    """An assumption's table, with the defaults of the file's format where today's differ."""
    table, earlier = file.table([role]), _EARLIER_DEFAULTS.get(role)
    if earlier is None or format_of(file) == FORMAT:
        return table
    return earlier | table if table.get("kind", earlier["kind"]) == earlier["kind"] else table
