"""The sections that show tables of scores, one split at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from smtom.report import curves, tables
from smtom.report.answers import headline_split
from smtom.report.page import Section
from smtom.report.style import styled

Exhibits = Mapping[str, Figure | pd.DataFrame]  # By caption, without the split.
_BOUNDS = (
    "The grey above the oracle is out of reach. The oracle and the posterior are bounds on average "
    "over the moment of observation, not at each reveal."
)
_NO_ORACLE = "The posterior is a bound only if the world is right about how these trips were made."
_INTERVALS = (
    "Bands and brackets are 95% intervals over agents. Apart from top-1, the table gives means "
    "over the reveals."
)
_MARGINALS = (
    "The line “marginals” passes the posterior's own expected desire and P(open) through the "
    "choice rule, and multiplies by the exact evidence of the prefix. Its KL is what a bottleneck "
    "loses when all its parts are exact."
)


def split_menu(
    table: pd.DataFrame, misspecified: Sequence[str], make: Callable[[pd.DataFrame], Exhibits]
) -> list[Section]:
    """What is made of each split's part of a table, with the headline split first."""
    if table.empty:
        return []
    parts, choices = dict(iter(table.groupby("split", sort=False))), []
    for split in sorted(parts, key=lambda split: split != headline_split(table)):
        title = tables.split_title(split, misspecified)
        with styled():
            made = {f"{caption} on {title}": item for caption, item in make(parts[split]).items()}
        figures = {name: item for name, item in made.items() if isinstance(item, Figure)}
        grids = {n: item for n, item in made.items() if not isinstance(item, Figure) and len(item)}
        choices.append(Section(title, figures=figures, tables=grids))
    return [choice for choice in choices if choice.shows_anything]


def goal_section(rows: pd.DataFrame, look: curves.Looks, misspecified: Sequence[str]) -> Section:
    """Top-1 and KL against the reveal, under the bounds."""
    draw = partial(curves.by_reveal, look=look, misspecified=misspecified)

    def figures(own: pd.DataFrame) -> dict[str, Figure]:
        metrics = [name for name in ("top1", "kl_to_posterior") if (own["metric"] == name).any()]
        return {f"{tables.HEADINGS[metric]} by reveal": draw(own, metric) for metric in metrics}

    def exhibits(own: pd.DataFrame) -> Exhibits:
        shown = [*tables.GOAL, *(tables.RANKS if "mean_top10" in set(own["metric"]) else ())]
        return {**figures(own), "Goals": tables.score_grid(own, shown)}

    with styled():
        all_splits = figures(rows)
    methods = set(rows["method"])
    text = f"{_BOUNDS if 'oracle' in methods else _NO_ORACLE} {_INTERVALS}"
    if "marginals" in methods:
        text += f"\n\n{_MARGINALS}"
    menu = split_menu(rows, misspecified, exhibits)
    return Section("Goals", text if menu else "", menu=menu, data={**all_splits, "rows": rows})


def difference_section(differences: pd.DataFrame, misspecified: Sequence[str]) -> Section:
    """The paired differences between observers."""
    return Section(
        "Differences",
        "Both observers answer the same trips, so these intervals are narrower than their own. "
        "Top-1 differs by percentage points. A star marks p < 0.05 in a test that negates whole "
        "agents, after Holm's correction over the column. For a network, the interval leaves out "
        "how much training varies with its seed.",
        menu=split_menu(
            differences, misspecified, lambda own: {"Differences": tables.difference_grid(own)}
        ),
        data={"differences": differences} if len(differences) else {},
    )


def mind_section(rows: pd.DataFrame, misspecified: Sequence[str]) -> Section:
    """The scores of beliefs, desires and traits, before the trip and during it."""

    def exhibits(own: pd.DataFrame) -> Exhibits:
        minds = tables.score_grid(own, tables.MIND)
        return {"Minds": minds, "Traits and minds now": tables.further_grid(own)}

    return Section(
        "Beliefs and desires",
        "Trips may say little about beliefs, so read each score between the constant's and the "
        "posterior's.",
        menu=split_menu(rows, misspecified, exhibits),
    )
