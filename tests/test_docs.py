import re
import shlex

import click
import nbformat
import pytest

import smtom
from docs.run import DOCS, NOTEBOOKS, PAGES, ROOT, notebook, pictures, run
from smtom.cli import main

NUMBER = re.compile(r"-?\d+\.\d+")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_code_prints_and_draws(page, tmp_path):
    shown, made = page.read_text("utf-8"), run(page, tmp_path)
    assert NUMBER.sub("#", made).split() == NUMBER.sub("#", shown).split()
    # Sampling and training differ a little between machines.
    expected = pytest.approx([*map(float, NUMBER.findall(shown))], rel=0.2, abs=0.05)
    assert [*map(float, NUMBER.findall(made))] == expected
    assert all((tmp_path / picture.name).stat().st_size for picture in pictures(page))


@pytest.mark.parametrize("name", ["one-agent", "grid", "visits"])
def test_a_notebook_is_its_tutorial(name):
    saved = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    nbformat.validate(saved)
    assert saved.cells == notebook(DOCS / "tutorials" / f"{name}.md").cells


def blocks(*languages):
    """Those of every page, even the ones that need hours or your own data, and are not run."""
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        text = page.read_text("utf-8")
        for language, code in re.findall(
            r"^```(\w+).*?\n(.*?)^```", text, re.DOTALL | re.MULTILINE
        ):
            if language in languages:
                yield page.name, code


def test_every_python_block_compiles_and_uses_public_names():
    for page, code in blocks("python"):
        compile(code, page, "exec")
        assert {*re.findall(r"(?<!from )\bsmtom\.(\w+)", code)} <= {*smtom.__all__}, page


def test_every_command_has_the_options_that_it_is_shown_with():
    lines = (
        (page, shlex.split(line.replace("python cli.py", "smtom"), comments=True))
        for page, code in blocks("sh", "bash")
        for line in code.replace("\\\n", " ").splitlines()
    )
    checked = 0
    for page, words in lines:
        if words[:2] == ["python", "-m"] and words[2].startswith("benchmarks."):
            assert (ROOT / f"{words[2].replace('.', '/')}.py").exists(), (page, words)
        if words[:1] != ["smtom"]:
            continue
        command, rest = main, words[1:]
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), rest.pop(0))
            assert command, (page, words)
        known = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
        assert {word for word in rest if word.startswith("--")} <= known, (page, words)
        checked += 1
    assert checked > 50
