"""The API reference as Markdown, from the signatures and docstrings of the public names."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Protocol

import griffe
from pydantic import BaseModel

import smtom

DOCS = Path(__file__).parent
# Users are handed these or subclass them, so their constructors are no part of the interface.
_NEVER_CALLED = ("Encoders", "Mind", "Observed", "Watcher")


def _rows(page: str) -> list[list[str]]:
    """The cells of a page's table rows that have code in them."""
    lines = (DOCS / page).read_text("utf-8").splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line[:1] == "|" and "`" in line]


def topics() -> dict[str, list[str]]:
    """The public names under each topic, as the table of python.md groups them."""
    return {
        topic: [name for name in re.findall(r"`(\w+)", names) if name in smtom.__all__]
        for topic, names, *_ in _rows("python.md")
    }


def meanings(name: str) -> dict[str, str]:
    """What the arguments of a public class or function mean, by name."""
    found = {
        argument: meaning
        for arguments, meaning in _rows("reference.md")
        for argument in re.findall(r"`(\w+)`", arguments)
    }
    public = getattr(smtom, name)
    for owner in reversed(_lineage(public)):
        found |= _described(owner)
    fields = public.model_fields if isinstance(public, type(BaseModel)) else {}
    return found | {key: field.description for key, field in fields.items() if field.description}


def arguments(name: str) -> list[inspect.Parameter]:
    """Those of a public function, or of a class's constructor."""
    public = getattr(smtom, name)
    if name in _NEVER_CALLED or {Exception, Protocol} & set(getattr(public, "__mro__", ())):
        return []
    return [_with_default(public, one) for one in inspect.signature(public).parameters.values()]


def _with_default(public: object, argument: inspect.Parameter) -> inspect.Parameter:
    """An argument with the value that its dataclass field makes, in place of `<factory>`."""
    for field in dataclasses.fields(public) if dataclasses.is_dataclass(public) else ():
        if field.name == argument.name and field.default_factory is not dataclasses.MISSING:
            return argument.replace(default=field.default_factory())
    return argument


def reference() -> str:
    """An entry for each public name, under its topic."""
    blocks = []
    for topic, names in topics().items():
        title = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", topic)
        blocks.append(f"## {title[0].upper()}{title[1:]} {{#topic-{len(blocks)}}}")
        if title != topic:
            blocks.append(f"The manual explains these in {topic}.")
        for name in names:
            blocks += _entry(name)
    return "\n\n".join(blocks)


def _entry(name: str) -> Iterator[str]:
    public, given, meaning = getattr(smtom, name), arguments(name), meanings(name)
    yield f"### `{name}` {{#smtom.{name}}}"
    if name not in _NEVER_CALLED:
        yield _call(f"smtom.{name}", given)
    yield _prose(public)
    if given:
        rows = [[f"`{one.name}`", _default(one), meaning.get(one.name, "")] for one in given]
        yield _table(["Argument", "Default", "Meaning"], rows)
    names = {one.name for one in given}
    if others := [[f"`{k}`", text] for k, text in _described(public).items() if k not in names]:
        yield _table(["Attribute", "Meaning"], others)
    if inspect.isclass(public):
        if bases := [f"`{b.__name__}`" for b in public.__mro__[1:] if b.__name__ in smtom.__all__]:
            yield f"It also has the methods of {' and '.join(bases)}."
        yield from _members(public)


def _members(public: type) -> Iterator[str]:
    members = dict(vars(public))
    if public is smtom.World:  # Its base class has no entry of its own.
        members = vars(public.__base__) | members
    for name, member in members.items():
        member = getattr(member, "__func__", member)
        if (name.startswith("_") and name != "__call__") or not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            yield f"**`.{name}`** {_prose(member)}"
        elif inspect.isfunction(member) and member.__module__.startswith("smtom."):
            given = inspect.signature(member).parameters.values()
            shown = [_plain(one) for one in given if one.name not in ("self", "cls")]
            yield f"**`.{name}{inspect.Signature(shown)}`** {_prose(member)}"
            if described := _described(member):
                yield "\n".join(f"- `{key}`: {text}" for key, text in described.items())


def _lineage(public: object) -> list[object]:
    if not inspect.isclass(public):
        return [public]
    ours = [owner for owner in public.__mro__ if owner.__module__.startswith("smtom.")]
    return [part for owner in ours for part in (vars(owner).get("__init__"), owner) if part]


def _sections(documented: object) -> list[griffe.DocstringSection]:
    return griffe.Docstring(inspect.getdoc(documented) or "").parse("google", warnings=False)


def _described(documented: object) -> dict[str, str]:
    """The entries under a docstring's Args and Attributes."""
    return {
        entry.name.lstrip("*"): _text(" ".join(entry.description.split()))
        for section in _sections(documented)
        if section.kind.value in ("parameters", "attributes")
        for entry in section.value
    }


def _prose(documented: object) -> str:
    parts = []
    for section in _sections(documented):
        if section.kind.value == "text":
            parts.append(section.value)
        elif section.kind.value in ("returns", "yields"):
            said = " ".join(entry.description for entry in section.value)
            parts.append(f"{section.kind.value.capitalize()}: {said}")
    return _text("\n\n".join(parts))


def _text(docstring: str) -> str:
    """Docstrings write axes as [trip][step], which Markdown would take for a link."""
    return docstring.replace("][", r"]\[").replace("](", r"]\(")


def _plain(argument: inspect.Parameter) -> inspect.Parameter:
    return argument.replace(annotation=argument.empty)


def _call(name: str, given: list[inspect.Parameter]) -> str:
    return f"```python\n{name}{inspect.Signature([_plain(one) for one in given])}\n```"


def _default(argument: inspect.Parameter) -> str:
    if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
        return ""
    return "required" if argument.default is argument.empty else f"`{argument.default!r}`"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    cells = [[cell.replace("|", "&#124;") for cell in row] for row in rows]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *cells]
    )
