"""Run the manual's blocks of code, and rewrite the output, pictures and notebooks made from them.

    python docs/run.py [PAGE.md ...]

A page's Python and shell blocks run in order, in one namespace and an empty folder. The text block
after a Python block holds what it prints. A block with a title, as in ```toml title="my.toml", is
saved under that name. A picture that the page shows is the file of that name that its code saves.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from click.testing import CliRunner

from smtom.cli import main

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
_GUIDES = (
    "gaps",
    "assumptions",
    "compare",
    "draws",
    "model",
    "reports",
    "scores",
    "tasks",
    "whatif",
    "worlds",
)
PAGES = [
    ROOT / "README.md",
    *sorted(DOCS.glob("tutorials/*.md")),
    *(DOCS / f"{name}.md" for name in _GUIDES),
]
NOTEBOOKS = ROOT / "examples" / "notebooks"
_BLOCK = re.compile(
    r'^(?P<source>```(?P<language>\w+)(?: title="(?P<file>[^"]+)")?\n(?P<code>.*?)^```\n)'
    r"(?P<output>\n```text\n.*?^```\n)?",
    re.DOTALL | re.MULTILINE,
)


def run(page: Path, folder: Path) -> str:
    """The page's text, with the output that its code gives when run in a folder."""
    namespace = {"__name__": "__main__"}

    def with_output(block: re.Match) -> str:
        if block["file"]:
            Path(block["file"]).write_text(block["code"], "utf-8")
        if block["language"] == "sh" and page.name != "README.md":  # Its commands take minutes.
            for line in block["code"].replace("\\\n", " ").splitlines():
                run_command(line)
        if block["language"] != "python":
            return block[0]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block["code"], page.name, "exec"), namespace)
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return block["source"] + (f"\n```text\n{output}```\n" if output else "")

    with contextlib.chdir(folder):
        return _BLOCK.sub(with_output, page.read_text("utf-8"))


def run_command(line: str) -> None:
    """Run a line of a shell block. `smtom` runs in this process, which saves importing torch."""
    words = shlex.split(line, comments=True)
    if words[:1] != ["smtom"]:
        subprocess.run(line, shell=True, check=True)
        return
    given = None
    if words[-2:-1] == ["<"]:
        words, given = words[:-2], Path(words[-1]).read_bytes()
    result = CliRunner().invoke(main, words[1:], input=given, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"{line}\n{result.output}")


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
    for block in _BLOCK.finditer(text):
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
        if (made := NOTEBOOKS / f"{page.stem}.ipynb").exists():
            nbformat.write(notebook(page), made)
