"""Run the manual's blocks of code, and rewrite the output, pictures and notebooks made from them.

    python docs/run.py [PAGE.md ...]

"Change the manual", in contributing.md, says what a page may hold.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from docs import samples
from docs.shell import run_shell
from smtom.files import own_inputs

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
NOTEBOOKS = ROOT / "examples" / "notebooks"
_GIVEN = re.compile(r"^<!-- given: (.+) -->$", re.MULTILINE)
BLOCK = re.compile(
    r"^(?P<not_run><!-- not run: [^\n]+ -->\n+)?"
    r'(?P<source>```(?P<language>\w+)(?: title="(?P<file>[^"]+)")?\n(?P<code>.*?)^```\n)'
    r"(?P<output>\n```text\n.*?^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def run(page: Path, folder: Path) -> str:
    """The page's text, with the output that its code gives when run in a folder."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    shows_results = "print(" in text or pictures(page)
    python_effort = contextlib.nullcontext if shows_results else samples.smallest

    def with_output(block: re.Match) -> str:
        if block["not_run"]:
            return block[0]
        if block["file"]:
            Path(block["file"]).write_text(block["code"], "utf-8")
        if block["language"] == "sh":
            with samples.smallest():
                run_shell(block["code"])
        if block["language"] != "python":
            return block[0]
        with python_effort(), contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block["code"], page.name, "exec"), namespace)
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return block["source"] + (f"\n```text\n{output}```\n" if output else "")

    names = " ".join(_GIVEN.findall(text)).split()
    with contextlib.chdir(folder), samples.given(names), own_inputs():
        return BLOCK.sub(with_output, text)


def pictures(page: Path) -> list[Path]:
    """The pictures that a page shows and that its code names."""
    text = page.read_text("utf-8")
    shown = [page.parent / path for path in re.findall(r"!\[[^]]*\]\(([^)]+)\)", text)]
    return [path for path in shown if f'"{path.name}"' in text]


def notebook(page: Path) -> nbformat.NotebookNode:
    """A tutorial as a notebook, whose links lead from the notebooks' folder."""
    text = page.read_text("utf-8")
    for picture in pictures(page):  # The notebook shows the ones that it has just saved.
        text = text.replace(f"]({picture.name})", f"](<{picture.name}>)")
    text = re.sub(r"(?<=\]\()(?!\w+:|[#<])", "../../docs/tutorials/", text)
    text = re.sub(r"docs/tutorials/\.\./", "docs/", text)
    sources, end = [], 0
    for block in BLOCK.finditer(text):
        sources.append(("markdown", text[end : block.start()]))
        end = block.end()
        if block["file"]:
            sources.append(("code", f"%%writefile {block['file']}\n{block['code']}"))
        if block["language"] == "python":
            sources.append(("code", block["code"]))
        elif block["language"] == "sh":
            sources.append(("code", f"%%sh\n{block['code']}"))
        elif not block["file"]:
            sources.append(("markdown", block[0]))
    sources.append(("markdown", text[end:]))
    new_cell = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
    cells = [
        new_cell[kind](source.strip(), id=f"cell-{number}")
        for number, (kind, source) in enumerate(sources)
        if source.strip()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(run(page, Path(folder)), "utf-8")
            for picture in pictures(page):
                shutil.copy(Path(folder, picture.name), picture)
        made = NOTEBOOKS / f"{page.stem}.ipynb"
        if page.parent.name == "tutorials" and made.exists():
            nbformat.write(notebook(page), made)
