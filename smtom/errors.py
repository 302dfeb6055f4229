"""The errors that a user can mend. The command line prints them without a traceback.

A message names options as the command line has them, as in "pass --overwrite". Anywhere else it
is shown with Python's arguments, as in "pass overwrite=True".
"""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
# A command between backticks stays as it is. An option's value is a number, a word in capitals, a
# time zone or FIELD=HEADING, or any word after one of the options that take a choice.
_OPTION = re.compile(
    r"`[^`]*`|(?<![^\s(])--(?P<name>[a-z][a-z-]*)"
    r"(?: (?P<value>\w+=[\w-]+|\d+(?:\.\d+)?|[A-Z]+\b|[A-Z]\w+/\w+|[a-z]+(?:-[a-z]+)?(?=\W|$)))?"
)
_CHOICES = {"date-order", "device", "engine", "head", "preset", "question", "recipe"}
_FLAGS = {
    "elsewhere",
    "hindsight",
    "now",
    "surprise",
    "overwrite",
    "resume",
    "skip-invalid",
    "uncorrected",
    "utc",
}
_IN_PYTHON = {
    "correct": "Corrected(run)",
    "jobs": "Workers(jobs=...)",
    "place": "`place_name`",
    "plugin": "load_plugin",
    "run": "the run",
    "scheduler": "Workers(scheduler=...)",
}


@contextmanager
def on_command_line() -> Iterator[None]:
    """A block in which messages name options as they are typed."""
    token = _ON_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _ON_COMMAND_LINE.reset(token)


def _in_callers_terms(text: str) -> str:
    return text if _ON_COMMAND_LINE.get() else _OPTION.sub(_as_argument, text)


def _as_argument(option: re.Match[str]) -> str:
    if (name := option["name"]) is None:
        return option[0]
    value, keyword = option["value"] or "", name.replace("-", "_")
    rest = f" {value}" if value else ""
    if name in _IN_PYTHON:
        return _IN_PYTHON[name] + rest
    if name in _FLAGS:
        return f"{keyword}=True{rest}"
    if name == "column" and "=" in value:
        return 'columns={{"{}": "{}"}}'.format(*value.split("="))
    if value and (name in _CHOICES or "/" in value) and value != "is":
        return f'{keyword}="{value}"'
    return f"`{keyword}`{rest}" if value.islower() or not value else f"{keyword}={value}"


class SmtomError(Exception):
    """Bad input or a refused request. The message gives the place and the mend."""

    def __str__(self) -> str:
        return _in_callers_terms(super().__str__())


class ImpossibleTripError(SmtomError):
    """A trip to which the world gives probability zero."""


class UnsupportedError(SmtomError):
    """A combination of assumptions, or of a model and a question, that has no correct answer."""


class SmtomWarning(UserWarning):
    """Something that a user should know about a result that was still produced."""

    def __str__(self) -> str:
        return _in_callers_terms(super().__str__())


def warn(text: str) -> None:
    """Give a `SmtomWarning`, at the line of the user's program that called smtom."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("smtom."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, SmtomWarning, stacklevel=level)
