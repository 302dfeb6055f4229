"""The look of every figure. Figures are made without pyplot, so none opens a window."""

import io
import re
import textwrap
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from smtom import files
from smtom.errors import SmtomError, warn

INK, GREY, FAINT = "#1f2933", "#7b8794", "#d5dae0"
EXACT = "#332288"  # The posterior, on every page.
# Okabe and Ito's palette, which colour-blind readers can tell apart, and four more.
COLOURS = (
    *("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7a4fb5", "#8c6d31", "#999933", "#882255"),
)
PANEL = 3.8  # Inches: the width of a figure that can be read on a phone.
_FORMATS = (".png", ".svg", ".pdf")
_MISSING_GLYPH = "Glyph .* missing"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "smtom",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


class Picture(Figure):
    """A figure that a notebook shows, whether or not pyplot is in use."""

    def _repr_svg_(self) -> str:
        return as_svg(self).decode()


def styled() -> AbstractContextManager[None]:
    """Build figures inside `with styled():`.

    A dollar sign is then just text, so a logarithmic axis needs a plain formatter.
    """
    return matplotlib.rc_context(_STYLE)


def colour(number: int) -> str:
    """The colour of a series or a category. They repeat after ten."""
    return COLOURS[number % len(COLOURS)]


def entitle(figure: Figure, title: str) -> Figure:
    """Give a figure a title that fits its width, so that it can stand alone once saved."""
    lines = (textwrap.fill(line, int(12 * figure.get_figwidth())) for line in title.splitlines())
    figure.suptitle("\n".join(lines), x=0.01, ha="left", size=9, weight="bold", color=INK)
    return figure


def refuse_picture(out: Path | str | None, *, overwrite: bool) -> None:
    """Stop before any work is done if `save_picture` could not write there."""
    if out is None:
        return
    if Path(out).suffix.lower() not in _FORMATS:
        raise SmtomError(f"{out}: end a picture's name in one of {', '.join(_FORMATS)}.")
    files.refuse_existing(Path(out), overwrite=overwrite)


def save_picture(figure: Figure, out: Path | str | None) -> Figure:
    """Write a figure as PNG, SVG or PDF, if there is an `out`."""
    if out is None:
        return figure
    if Path(out).suffix.lower() == ".svg":
        files.write(Path(out), as_svg(figure))
        return figure
    recording = warnings.catch_warnings(record=True, action="always")
    with styled(), recording as caught, files.atomic(Path(out)) as scratch:
        figure.savefig(scratch, dpi=150, bbox_inches="tight")
    others = [own for own in caught if not re.match(_MISSING_GLYPH, str(own.message))]
    for own in others:
        warnings.warn(own.message, stacklevel=3)
    if len(others) < len(caught):
        warn(f"{out}: the font lacks some letters of the names. Save it as .svg to keep them.")
    return figure


def as_svg(figure: Figure) -> bytes:
    """A figure with its text left as text. The same figure gives the same bytes."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    out = io.BytesIO()
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)  # The reader's fonts draw the text.
        # Long names may stick out of a figure, unless its margins are fixed to hold them.
        crop = "tight" if figure.get_layout_engine() else None
        figure.savefig(out, format="svg", metadata={"Date": None}, bbox_inches=crop)
    return out.getvalue()
