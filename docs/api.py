"""The API reference as Markdown, from the signatures and docstrings of the public names."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import griffe
from pydantic import BaseModel

import smtom
from smtom.bdi.assumptions.base import Assumption

DOCS = Path(__file__).parent
# Users are handed these or subclass them, so their constructors are no part of the interface.
_NEVER_CALLED = {
    *("Agreement", "Closure", "Comparison", "DaysComparison", "Earlier", "Encoders", "Imported"),
    *("Mind", "Observed", "Run", "Watcher"),
}
# The methods and properties that users call or write. All others are internal, and may change.
MEMBERS = {
    "Agent": "select",
    "Beliefs": "initial transition closable",
    "ChoiceRule": "weights",
    "Comparison": "rows methods misspecified headline",
    "Desires": "desire characters",
    "Encoders": "prefix history",
    "Experiment": "predictions fit telling",
    "Logit": "kind_names with_kinds",
    "Mind": "belief first_belief truth intends state",
    "Moment": "probability",
    "Network": "channels make_encoders infer_mind goal",
    "Observed": "names log_likelihood effective_particles online smoothed joint mean probability "
    "support states",
    "Places": "has_map things possible_worlds members at_node distance index thing category_index",
    "Policy": "logits",
    "Posterior": "engine_used watch",
    "Rational": "logits",
    "Recipe": "make_encoders ask batch optimiser schedule ends_period objective validate",
    "RoutePlanner": "routes utility adjust",
    "Run": "name settings world in_world watch sample log_prob guide",
    "Settings": "choose",
    "Sight": "visible",
    "Start": "home start",
    "StepPlanner": "step_logits adjust",
    "Stimulus": "observe",
    "Streets": "index own_ids metres sources targets lengths edges",
    "Task": "start actions goal goal_names features possible_worlds seen position name relaxed "
    "picture",
    "Trips": "starts spells spell_positions has_gaps seen select until",
    "Watcher": "__call__ take events save",
    "World": "streets task traits covariates closable replace goal_probs differences",
    "Worlds": "world held_out kinds",
}
_OF_ASSUMPTIONS = "places check traits covariates counted replace"


class Argument(NamedTuple):
    """A row of a table of arguments."""

    name: str
    default: str
    meaning: str


def reference() -> str:
    """An entry for each public name, under its topic."""
    blocks = []
    for topic, names in topics().items():
        title = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", topic)
        blocks.append(f"## {_capitalised(title)} {{#topic-{'-'.join(title.lower().split())}}}")
        if title != topic:
            blocks.append(f"The manual explains these in {topic}.")
        if "parameter" in names:
            blocks += ["### What every assumption has {#assumption}", _prose(Assumption)]
            blocks += [_attributes(Assumption), *_members(Assumption, _OF_ASSUMPTIONS)]
        for name in names:
            blocks += _entry(name)
    return "\n\n".join(filter(None, blocks))


def topics() -> dict[str, list[str]]:
    """The public names under each topic, as the table of python.md groups them."""
    return {
        topic: [name for name in re.findall(r"`(\w+)", names) if name in smtom.__all__]
        for topic, names, *_ in _rows("python.md")
    }


def callables() -> Iterator[tuple[str, object]]:
    """Each function, constructor and method whose arguments the reference shows, with its name."""
    owners = [(Assumption, _OF_ASSUMPTIONS)]
    for name in smtom.__all__:
        owners.append((getattr(smtom, name), MEMBERS.get(name, "")))
        if _is_called(name):
            yield name, getattr(smtom, name)
    for owner, names in owners:
        for name in names.split():
            if callable(member := getattr(owner, name)):
                yield f"{owner.__name__}.{name}", member


def arguments(called: object) -> list[Argument]:
    """Those of a function, method or constructor. A meaning is empty if nothing gives one."""
    meanings = {
        name: meaning
        for names, meaning in _rows("reference.md")
        for name in re.findall(r"`(\w+)`", names)
    }
    for owner in reversed(_lineage(called)):
        meanings |= _described(owner)
    fields = called.model_fields if isinstance(called, type(BaseModel)) else {}
    meanings |= {name: field.description for name, field in fields.items() if field.description}
    return [
        Argument(one.name, _default(one), meanings.get(one.name, "")) for one in _parameters(called)
    ]


def _entry(name: str) -> Iterator[str]:
    public = getattr(smtom, name)
    yield f"### `{name}` {{#smtom.{name}}}"
    if _is_called(name):
        yield from _usage(f"smtom.{name}", public)
    else:
        yield from (_prose(public), _attributes(public))
    if inspect.isclass(public):
        bases = [f"`{base.__name__}`" for base in public.__mro__[1:] if base.__name__ in MEMBERS]
        if Assumption in public.__mro__ and public is not smtom.Task and not bases:
            bases.append("[every assumption](#assumption)")
        if bases:
            yield f"It also has the members of {' and '.join(bases)}."
        yield from _members(public, MEMBERS.get(name, ""))


def _members(owner: type, names: str) -> Iterator[str]:
    for name in names.split():
        member = getattr(owner, name)
        if callable(member):
            yield f"#### `{owner.__name__}.{name}` {{#smtom.{owner.__name__}.{name.strip('_')}}}"
            yield from _usage(
                f".{name}".removesuffix(".__call__") or owner.__name__.lower(), member
            )
        else:
            yield f"**`.{name}`**: {_prose(member)}"


def _usage(name: str, called: object) -> Iterator[str]:
    """A signature, its docstring, and tables of its arguments and of what it gives."""
    yield f"```python\n{name}{inspect.Signature(_parameters(called))}\n```"
    yield _prose(called)
    rows = arguments(called)
    yield _table(["Argument", "Default", "Meaning"], [(f"`{n}`", *rest) for n, *rest in rows])
    yield _attributes(called, but={row.name for row in rows})
    result = getattr(called, "__annotations__", {}).get("return")
    if hasattr(result, "_fields") and result.__name__ not in smtom.__all__:
        yield from ("It returns a named tuple.", _attributes(result))


def _is_called(name: str) -> bool:
    bases = set(getattr(getattr(smtom, name), "__mro__", ()))
    return name not in _NEVER_CALLED and not {Exception, Protocol} & bases


def _parameters(called: object) -> list[inspect.Parameter]:
    """Without annotations or `self`, and with a dataclass's defaults in place of `<factory>`.

    `TrueWorld` inherits settings of beliefs that mean nothing for a truth, so those are left out.
    """
    fields = dataclasses.fields(called) if dataclasses.is_dataclass(called) else ()
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    hidden = {"self", "args", *(smtom.Beliefs.model_fields if called is smtom.TrueWorld else ())}
    return [
        one.replace(annotation=one.empty, default=made.get(name, one.default))
        for name, one in inspect.signature(called).parameters.items()
        if name not in hidden
    ]


def _default(argument: inspect.Parameter) -> str:
    if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
        return ""
    return "required" if argument.default is argument.empty else f"`{argument.default!r}`"


def _rows(page: str) -> list[list[str]]:
    """The cells of a page's table rows that have code in them."""
    lines = (DOCS / page).read_text("utf-8").splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line[:1] == "|" and "`" in line]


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
        entry.name.lstrip("*"): _capitalised(_text(" ".join(entry.description.split())))
        for section in _sections(documented)
        if section.kind.value in ("parameters", "attributes")
        for entry in section.value
    }


def _attributes(documented: object, but: set[str] = frozenset()) -> str:
    rows = [(f"`{name}`", text) for name, text in _described(documented).items() if name not in but]
    return _table(["Attribute", "Meaning"], rows)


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


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def _table(headings: list[str], rows: list[tuple[str, ...]]) -> str:
    cells = [[cell.replace("|", "&#124;") for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *cells] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
