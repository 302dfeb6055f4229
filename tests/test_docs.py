"""Every block of the manual is run, or else is marked as not run and checked by reading."""

import json
import re
import shlex
import tomllib
from importlib import import_module

import click
import nbformat
import pytest

import smtom
from docs import samples
from docs.run import BLOCK, DOCS, NOTEBOOKS, PAGES, ROOT, notebook, pictures, run
from docs.shell import run_shell
from smtom.amortized.networks.wiring import MODELS
from smtom.amortized.settings import RECIPES
from smtom.amortized.worlds.families import FAMILIES
from smtom.cli import main

NUMBER = re.compile(r"-?\d+\.\d+")
TEXTS = {page: page.read_text("utf-8") for page in PAGES}
BLOCKS = [(page.name, block) for page, text in TEXTS.items() for block in BLOCK.finditer(text)]
WITH_CODE = [page for page, text in TEXTS.items() if re.search("```(python|sh)", text)]


@pytest.fixture
def _own_kinds():
    """Forget the classes that a page defines, so that they take no name from another test's."""
    kinds = [getattr(getattr(smtom, name), "kinds", None) for name in smtom.__all__]
    registries = [MODELS, RECIPES, FAMILIES, *(one for one in kinds if isinstance(one, dict))]
    before = [dict(registry) for registry in registries]
    yield
    for registry, saved in zip(registries, before, strict=True):
        registry.clear()
        registry.update(saved)


@pytest.mark.usefixtures("_own_kinds")
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_shows_what_its_code_prints_and_draws(page, tmp_path):
    shown, made = TEXTS[page], run(page, tmp_path)
    assert NUMBER.sub("#", made).split() == NUMBER.sub("#", shown).split()
    # Sampling and training differ a little between machines.
    expected = pytest.approx([*map(float, NUMBER.findall(shown))], rel=0.2, abs=0.05)
    assert [*map(float, NUMBER.findall(made))] == expected
    assert all((tmp_path / picture.name).stat().st_size for picture in pictures(page))
    if page.parent.name == "tutorials":  # A reader may run it again in the same folder.
        with samples.small():
            run(page, tmp_path)


@pytest.mark.parametrize(
    "code",
    [
        "smtom world check missing.toml",
        "for name in missing; do smtom world check $name.toml > said; done",
        "false | cat\ntrue",
        "python -m benchmarks.costs",
    ],
)
def test_a_command_that_fails_fails_its_page(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RuntimeError):
        run_shell(code)


@pytest.mark.parametrize("name", ["one-agent", "grid", "visits"])
def test_a_notebook_is_its_tutorial(name):
    saved = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    nbformat.validate(saved)
    assert saved.cells == notebook(DOCS / "tutorials" / f"{name}.md").cells


def test_no_block_escapes_the_tests():
    for page, text in TEXTS.items():
        assert "```" not in BLOCK.sub("", text), page.name
    for page, block in BLOCKS:
        language, code = block["language"], block["code"]
        assert language in ("python", "sh", "text", "toml", "json", "csv"), page
        assert language == "sh" or not block["not_run"], page
        if language == "python":
            assert {*re.findall(r"(?<!from )\bsmtom\.(\w+)", code)} <= {*smtom.__all__}, page
        elif language == "toml":
            tomllib.loads(code)
        elif language == "json":
            assert all(map(json.loads, code.splitlines())), page


def commands():
    """The words of each command in a shell block, or within a sentence."""
    for page, block in BLOCKS:
        if block["language"] == "sh":
            for line in block["code"].replace("\\\n", " ").splitlines():
                yield page, shlex.split(line, comments=True)
    for page, text in TEXTS.items():
        for line in re.findall(r"`((?:smtom|python) [^`]+)`", BLOCK.sub("", text)):
            yield page.name, shlex.split(line)


def options_of(words):
    """The options that a command's program has; None for a program that is not checked."""
    match words:
        case ["smtom", *rest] | ["python", "cli.py", *rest] if rest != ["COMMAND"]:
            command = main
        case ["dask", name, *rest]:
            command = import_module(f"distributed.cli.dask_{name}").main
        case ["python", "-m", module, *_]:
            return options_in(ROOT / f"{module.replace('.', '/')}.py")
        case ["python", script, *_]:
            return options_in(ROOT / script)
        case _:
            return None
    while isinstance(command, click.Group):
        command = command.commands[rest.pop(0)]
    return {name for one in command.params for name in (*one.opts, *one.secondary_opts)}


def options_in(script):
    """Those that a script declares, and those that it takes from smtom's commands."""
    source = script.read_text("utf-8")
    borrower = click.Command("")
    for name in re.findall(r"^@options\.(\w+)", source, re.MULTILINE):
        getattr(import_module("smtom.cli.options"), name)(borrower)
    return {*re.findall(r"--[\w-]+", source), *(one.opts[0] for one in borrower.params)}


def test_every_command_has_the_options_that_it_is_shown_with():
    checked = 0
    for page, words in commands():
        if (known := options_of(words)) is not None:
            assert {word for word in words if word.startswith("--")} <= known, (page, words)
            checked += 1
    assert checked > 100
