"""One self-contained HTML page, with its figures beside it as SVG and its tables as CSV."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.text import Text

from smtom import files
from smtom.report.style import as_svg, entitle
from smtom.report.terms import TERMS, terms_in

PAGE = "report.html"
MOST_ROWS = 200  # Shown on the page. A table's file has them all.
_SEARCHED = range(30, 50_000)  # The rows of a table that the reader can search.
_SVG_WIDTH = re.compile(rb'<svg [^>]*width="([0-9.]+)pt"')
_LINKED = re.compile(r'<a href="([a-z0-9-]+\.(?:svg|csv|geojson))" download>')
_NUMBER = r"-?(\d[\d,]*\.?\d*(e[-+]\d+)?|inf)%?"
# An estimate as our tables write it: "-1.5% [-2.0, 0.3] *" or "-0.2 ± 0.1 (3 runs)".
_ESTIMATE = re.compile(
    rf"{_NUMBER}( ± {_NUMBER})?( \[{_NUMBER}, {_NUMBER}\])?( \(\d+ runs\))?( \*)?"
)


@dataclass(frozen=True, eq=False)
class Section:
    """A part of a report. All of its strings are plain text, never markup.

    A figure's or table's name is its caption, and gives its file a name: "Top-1 by reveal" is saved
    as top-1-by-reveal.svg. A figure with no title of its own gets its caption as one.

    Attributes:
        text: paragraphs, with a blank line between them.
        figures: shown side by side, as far as they fit.
        tables: shown after them, without their index.
        data: tables, figures and the text of GeoJSON, which are saved and linked but not shown.
        menu: further sections, of which the reader picks one by its title.
        explorer: what `explorer` returns.
        atlas: what `atlas` returns.
        links: for each row of the tables, what a click on it shows in the page's explorer: a
            `listing`, a `trip` in it, a `side` and a `place`, each by its index, a `reveal`, and
            the `aim`, which is "goal" or "closed".
    """

    title: str
    text: str = ""
    figures: Mapping[str, Figure] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame | Figure | str] = field(default_factory=dict)
    menu: Sequence["Section"] = ()
    explorer: Mapping[str, Any] | None = None
    atlas: Mapping[str, Any] | None = None
    links: Sequence[Mapping[str, float | str]] = ()

    @property
    def shows_anything(self) -> bool:
        """Whether there is more to see than text and links to files."""
        return bool(self.figures or self.tables or self.menu or self.explorer or self.atlas)


def write_report(
    folder: Path | str,
    title: str,
    sections: Sequence[Section],
    *,
    answer: str = "",
    subtitle: str = "",
    terms: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html and its SVG and CSV files into a folder, and return the page's path.

    Each term of `TERMS` is explained in the first section that uses it.

    Args:
        answer: what the page comes to, in a sentence or two with the number.
        subtitle: what was asked, and what a reader must know.
        terms: further words to explain, such as the names of runs.
        overwrite: replace or remove the files that an earlier report there links to.
    """
    folder, contents = Path(folder), dict[str, bytes]()
    files.refuse_existing(folder, overwrite=overwrite)
    unexplained = {**TERMS, **(terms or {})}

    def explain(*texts: str) -> dict[str, str]:
        used = terms_in("\n".join(texts), unexplained)
        found = {term: unexplained.pop(term) for term in used}
        return found | explain(*found.values()) if found else {}

    opening_terms = explain(title, answer, subtitle)
    parts = [_laid_out(s, contents) | {"terms": explain(*_words(s))} for s in sections]
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    html = templates.get_template("page.html").render(
        title=title,
        answer=answer,
        subtitle=subtitle,
        terms=opening_terms,
        parts=parts,
        version=version("smtom"),
    )
    page = folder / PAGE
    earlier = _LINKED.findall(page.read_text("utf-8", "replace")) if page.is_file() else []
    contents[PAGE] = html.encode()
    paths, stale = [folder / name for name in contents], [folder / name for name in earlier]
    with files.atomic_together(paths, stale) as scratches:
        for path, scratch in scratches.items():
            scratch.write_bytes(contents[path.name])
    return page


def as_csv(table: pd.DataFrame, encoding: str = "utf-8") -> bytes:
    """A table without its index. Text that a spreadsheet would run gets an apostrophe first."""

    def guarded(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
        return f"'{cell}" if risky and not _ESTIMATE.fullmatch(cell) else cell

    safe = table.astype(object).map(guarded).rename(columns=guarded)
    return str(safe.to_csv(index=False, lineterminator="\n")).encode(encoding)


def file_stem(caption: str) -> str:
    """The name of a figure's or a table's file, without its suffix."""
    return "-".join(re.findall("[a-z0-9]+", caption.lower()))[:80] or "unnamed"


def _laid_out(section: Section, contents: dict[str, bytes]) -> dict[str, Any]:
    """A section as the template takes it. Its files are added to `contents`."""

    def keep(
        name: str, item: pd.DataFrame | Figure | str, encoding: str = "utf-8"
    ) -> dict[str, Any]:
        if isinstance(item, Figure):
            suffix, content = "svg", as_svg(item if item.get_suptitle() else entitle(item, name))
        elif isinstance(item, str):
            suffix, content = "geojson", item.encode()
        else:
            suffix, content = "csv", as_csv(item, encoding)
        stem = file_stem(name)
        file, number = f"{stem}.{suffix}", 1
        while file in contents:
            number += 1
            file = f"{stem}-{number}.{suffix}"
        contents[file] = content
        return {"name": name, "file": file}

    def figure(name: str, drawn: Figure) -> dict[str, Any]:
        kept = keep(name, drawn)
        svg = contents[kept["file"]]
        pixels = round(float(_SVG_WIDTH.findall(svg)[0]) * 4 / 3)
        return kept | {"base64": base64.b64encode(svg).decode(), "width": pixels}

    return {
        "section": section,
        "figures": [figure(name, drawn) for name, drawn in section.figures.items()],
        # Excel needs a byte-order mark to read UTF-8. Programs read `data`, and want none.
        "tables": [keep(n, t, "utf-8-sig") | _shown(t) for n, t in section.tables.items()],
        "menu": [_laid_out(choice, contents) for choice in section.menu],
        "data": [keep(name, item) for name, item in section.data.items()],
    }


def _words(section: Section) -> Iterator[str]:
    """What a reader reads in a section, apart from numbers."""
    yield from (section.title, section.text, *section.tables)
    if section.explorer:
        yield from (side["name"] for side in section.explorer["sides"])
        if not section.explorer["visits"]:
            yield "reveal, node"
        if any(listing["timeline"] for listing in section.explorer["listings"]):
            yield "spell, desire"
    for figure in section.figures.values():
        yield from (text.get_text() for text in figure.findobj(Text))
    for table in section.tables.values():
        yield from map(str, [*table.columns, *table.iloc[:MOST_ROWS, :1].to_numpy().ravel()])
    for choice in section.menu:
        yield from _words(choice)


def _shown(table: pd.DataFrame) -> dict[str, Any]:
    def words(cell: Any) -> str:
        if pd.isna(cell) is True:
            return ""
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.1e}" if 0 < abs(cell) < 0.0005 else f"{cell:.3f}"

    searched = len(table) in _SEARCHED
    kept = table if searched else table.head(MOST_ROWS)
    rows = [[*map(words, row)] for row in kept.itertuples(index=False)]
    shown = {"columns": [*map(str, table.columns)], "rows": rows[:MOST_ROWS], "length": len(table)}
    return shown | {"searched": rows if searched else None}
