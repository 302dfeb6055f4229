"""Text that fits a terminal, and JSON."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

COLUMNS = 100
LINES = 40  # Of a screen's 45. The rest are for the few that go to standard error.
_GAP = "  "
_TIE = "\N{NO-BREAK SPACE}"  # It stands in for a space at which no line may break.


def on_terminal() -> bool:
    """Whether to draw progress bars and wrap messages: not into a pipe or a log."""
    return sys.stderr.isatty()


def wrap_message(text: str) -> str:
    """A warning or an error, wrapped if it goes to a terminal.

    Lines break at spaces alone, and at none within an argument, so that a path can be copied whole.
    """
    if not on_terminal():
        return text
    arguments = (re.sub(r"^--[\w-]+=", "", argument) for argument in sys.argv[1:])
    for path in sorted((str(Path(argument)) for argument in arguments), key=len, reverse=True):
        text = text.replace(path, path.replace(" ", _TIE))
    wrapper = textwrap.TextWrapper(COLUMNS, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n"))).replace(_TIE, " ")


def print_json(value: Any) -> None:
    """One line of strict JSON, in which an undefined or infinite number is null."""
    try:
        line = json.dumps(value, allow_nan=False)
    except ValueError:  # Few values have such a number, and looking for one is slow.
        line = json.dumps(_finite(value), allow_nan=False)
    click.echo(line)


def save_afterwards(words: str, save: Callable[[], object]) -> None:
    """Save a result when the command ends, even if printing fails, as it does into `head`.

    What `save` returns is then named after the words. If saving fails, the result has been printed.
    """
    click.get_current_context().call_on_close(lambda: click.echo(f"{words} {save()}", err=True))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A `table`, however long."""
    click.echo(table(rows))


def print_screen(
    blocks: Sequence[str], *, ending: Sequence[str] = (), verbose: bool, abridged: bool = False
) -> None:
    """Blocks of text with blank lines between them: all, or as many as fit on one screen.

    Args:
        ending: blocks that are given room first, up to half of the screen.
        abridged: the caller has left something out, so point to --verbose even if all fits.
    """
    if verbose:
        click.echo("\n\n".join(filter(None, [*blocks, *ending])))
        return
    last, all_last = _first_lines(ending, LINES // 2)
    first, all_first = _first_lines(blocks, LINES - len(last) - 2)
    click.echo("\n".join([*first, "", *last]).strip("\n"))
    if abridged or not (all_first and all_last):
        click.echo("--verbose prints the rest.")


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells, aligned under the first. Cells wrap if it would be wider than the screen."""
    widths = [max(map(len, column)) or 1 for column in zip(*rows, strict=True)]
    room = max(COLUMNS - len(_GAP) * len(widths), len(widths))
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in rows:
        for parts in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            lines.append((_GAP + _GAP.join(map(str.ljust, parts, widths))).rstrip())
    return "\n".join(lines)


def wide_table(rows: Sequence[Sequence[str]]) -> str:
    """A `table` whose further columns go on below, beside the first again, instead of wrapping."""
    widths = [len(_GAP) + max(map(len, column)) for column in zip(*rows, strict=True)]
    groups: list[list[int]] = []
    for column in range(1, len(widths)):
        if not groups or sum(widths[c] for c in [*groups[-1], column]) > COLUMNS:
            groups.append([0])
        groups[-1].append(column)
    return "\n\n".join(table([[row[c] for c in group] for row in rows]) for group in groups)


def paragraphs(*texts: str) -> str:
    """Each text from a new line, wrapped to the screen."""
    return "\n".join(textwrap.fill(text, COLUMNS, break_on_hyphens=False) for text in texts if text)


def _wrapped(cell: str, width: int) -> list[str]:
    """A cell's lines. A percentage stays with the name before it, if they fit."""
    tied = re.sub(r" (?=\d+%)", _TIE, cell)
    if max(map(len, tied.split(" "))) > width:
        tied = cell
    return [line.replace(_TIE, " ") for line in textwrap.wrap(tied, width)]


def _first_lines(blocks: Sequence[str], room: int) -> tuple[list[str], bool]:
    """The lines that fit, and whether that is all. Only a long block is cut in the middle."""
    lines: list[str] = []
    for block in filter(None, blocks):
        own = ["", *block.splitlines()] if lines else block.splitlines()
        if len(lines) + len(own) > room:
            return ([*lines, *own][:room] if len(own) > room // 2 else lines), False
        lines += own
    return lines, True


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
