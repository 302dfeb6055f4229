"""What the site adds to the plain pages: the README in front, linked source, the API, maths."""

import html
import json
import re
from pathlib import Path

import api
import latex2mathml.converter
from mkdocs.structure.files import File

import smtom

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")  # The path of a relative link.
_NAME = re.compile(r"<code>(?P<prefix>smtom\.)?(?P<name>\w+)</code>(?!</a>|</h\d>)")
_TEXT = re.compile(r"\\text\w*\{[^}]*\}")
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files, config):
    """Add the README, and a page for each file outside docs/ that a page links to."""
    outside = set()

    def relinked(page: Path, depth: int) -> str:
        def target(link: re.Match) -> str:
            path = (page.parent / link[0]).resolve()
            if path.is_relative_to(DOCS):
                return "../" * depth + path.relative_to(DOCS).as_posix()
            if path == ROOT / "README.md":
                return "../" * depth + "index.md"
            if not path.is_file():
                return link[0]  # MkDocs reports it.
            outside.add(name := path.relative_to(ROOT).as_posix())
            return "../" * depth + f"source/{name}.md"

        return _LINK.sub(target, page.read_text("utf-8"))

    for file in files.documentation_pages():
        file.content_string = relinked(DOCS / file.src_uri, file.src_uri.count("/"))
    files.append(File.generated(config, "index.md", content=relinked(ROOT / "README.md", 0)))
    for name in sorted(outside):
        language = Path(name).suffix.lstrip(".")
        page = f"# `{name}`\n\n````{language}\n{(ROOT / name).read_text('utf-8')}````\n"
        files.append(File.generated(config, f"source/{name}.md", content=page))
    return files


def on_page_markdown(markdown, page, **_):
    """Fill reference.md with an entry for each public name."""
    return f"{markdown}\n{api.reference()}" if page.file.src_uri == "reference.md" else markdown


def on_page_content(content, page, **_):
    """Link public names to their entries, and turn formulas into MathML, which needs no script."""

    def linked(code: re.Match) -> str:
        name = code["name"]
        if name not in smtom.__all__ or (name.isalpha() and name.islower() and not code["prefix"]):
            return code[0]  # A plain word, such as `fit`, may mean the command.
        entry = f"{'../' * page.file.src_uri.count('/')}reference.html#smtom.{name}"
        return f'<a href="{entry}">{code[0]}</a>'

    def as_mathml(formula: re.Match) -> str:
        latex = html.unescape(formula[2]).replace("{aligned}", "{align*}")
        latex = _TEXT.sub(lambda text: text[0].replace(r"\_", "_"), latex)  # It would show the \.
        return latex2mathml.converter.convert(
            latex, display="block" if formula[1] == "div" else "inline"
        )

    return _FORMULA.sub(as_mathml, _NAME.sub(linked, content))


def on_post_build(config, **_):
    """Let the search start from disk, where a browser loads no worker from a file."""
    site = Path(config.site_dir)
    (worker,) = site.glob("assets/javascripts/workers/search.*.js")
    address = f"URL.createObjectURL(new Blob([{json.dumps(worker.read_text('utf-8'))}]))"
    script = f"Worker = class extends Worker {{ constructor() {{ super({address}) }} }}"
    (site / config.extra["polyfills"][0]).write_text(script, "utf-8")
