"""The scores of `btom-bound`, `amortize` and `compare`, as the terminal shows them."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from smtom.cli.printing import paragraphs, print_json, print_screen, table, wide_table
from smtom.evaluation.comparison import Comparison
from smtom.report import tables
from smtom.report.answers import headline_split, scores_answer
from smtom.report.terms import METHODS, TERMS

_BRIEF = ("mean_kl_to_posterior", "closed_pr_auc", "desire_kl")
_BRACKETS = "Brackets are 95% intervals over agents. KL is in nats."


def print_scores(
    rows: pd.DataFrame, *, as_json: bool, verbose: bool, knows: Mapping[str, str] | None = None
) -> None:
    """The result of `btom_bound` or `score_run`. `knows` describes further methods."""
    misspecified = tables.misspecified_splits(rows)
    if as_json:
        print_json({**rows.attrs, "rows": rows.to_dict("records"), "misspecified": misspecified})
        return
    errors = rows[rows["metric"].str.endswith("_mc_error")].groupby("metric", sort=False)["value"]
    parts = (f"{str(name).split('_')[0]} {value:.4f}" for name, value in errors.mean().items())
    notes = [f"The posterior's mean Monte Carlo error: {', '.join(parts)}.", _BRACKETS]
    notes += rows.attrs.get("notes", [])
    if misspecified:
        notes.append(f"Misspecified means {TERMS['misspecified']}.")
    _print(
        *tables.unpacked(rows), misspecified, notes, {**METHODS, **(knows or {})}, verbose=verbose
    )


def print_comparison(found: Comparison, *, as_json: bool, verbose: bool) -> None:
    """The result of `compare`."""
    if as_json:
        records = {name: own.to_dict("records") for name, own in found.tables.items()}
        about = {"misspecified": found.misspecified, "beta": found.beta, "notes": found.notes}
        print_json(records | about)
        return
    notes = [*found.notes, _BRACKETS]
    if verbose:
        notes.append("Gap closed runs from the constant (0%) to the posterior (100%).")
    _print(found.rows, found.tables, found.misspecified, notes, METHODS, verbose=verbose)


def _print(
    rows: pd.DataFrame,
    further: Mapping[str, pd.DataFrame],
    misspecified: Sequence[str],
    notes: Sequence[str],
    knows: Mapping[str, str],
    *,
    verbose: bool,
) -> None:
    if verbose:
        blocks = list(_every_split(rows, further, misspecified))
        notes = [*notes, "* is p < 0.05 after Holm's correction."]
    else:
        rows = rows[rows["method"] != "marginals"]
        blocks = list(_headline(rows, further["calibration_by_reveal"], misspecified))
    known = [[name, knows[name]] for name in rows["method"].unique() if name in knows]
    print_screen(
        [
            paragraphs(scores_answer(rows, further["differences"], misspecified)),
            *blocks,
            f"What each row knows\n{table(known)}",
        ],
        ending=[paragraphs(*notes)],
        verbose=verbose,
        abridged=True,
    )


def _headline(
    rows: pd.DataFrame, verdicts: pd.DataFrame, misspecified: Sequence[str]
) -> Iterator[str]:
    split = headline_split(rows)
    own, title = rows[rows["split"] == split], tables.split_title(split, misspecified)
    yield _top1(own, title)
    yield _titled("", tables.score_grid(own, _BRIEF))
    yield _titled("", tables.further_grid(own))
    if len(verdicts := verdicts[verdicts["split"] == split]):
        grid = tables.score_grid(own, ["mean_log_loss", *tables.RETURNS[:2]])
        yield _titled("Means over the reveals", grid)
        yield _titled(
            "Is the likeliest place right as often as said?", tables.brief_verdict_grid(verdicts)
        )
    others = tables.split_grid(rows[rows["split"] != split], "mean_top1", misspecified)
    yield _titled("Top-1 on the other splits, as a mean over reveals", others)


def _every_split(
    rows: pd.DataFrame, further: Mapping[str, pd.DataFrame], misspecified: Sequence[str]
) -> Iterator[str]:
    layouts = {
        "gap_closed": ("Gap closed", tables.gap_grid),
        "differences": ("Differences", tables.difference_grid),
        "seed_spread": ("Seeds", tables.spread_grid),
        "calibration": ("Calibration tests", tables.calibration_grid),
    }
    for split, own in rows.groupby("split", sort=False):
        title = tables.split_title(str(split), misspecified)
        yield _top1(own, title)
        for metrics in (
            ["kl_to_posterior"],
            tables.GOAL[1:],
            tables.RANKS,
            tables.RETURNS,
            tables.MIND,
        ):
            yield _titled("", tables.score_grid(own, metrics))
        yield _titled("", tables.further_grid(own))
        verdicts = tables.verdict_grid(further["calibration_by_reveal"].query("split == @split"))
        yield _titled(f"Calibration of the likeliest place on {title}", verdicts)
        for name, (caption, lay_out) in layouts.items():
            if name in further:
                part = further[name][further[name]["split"] == split]
                yield _titled(f"{caption} on {title}", lay_out(part))


def _top1(rows: pd.DataFrame, title: str) -> str:
    has_room = rows["reveal"].nunique() == 1 and "mean_top10" in set(rows["metric"])
    grid = tables.score_grid(rows, ["top1", *(tables.RANKS if has_room else ())])
    for column in grid.columns[1:]:  # Without the signs, four reveals fit beside a long name.
        grid[column] = grid[column].str.replace("%", "")
    return _titled(f"Goal accuracy on {title}, %", grid)


def _titled(title: str, grid: pd.DataFrame) -> str:
    if grid.empty:
        return ""
    return f"{title}\n{wide_table([list(grid.columns), *grid.to_numpy().tolist()])}".lstrip("\n")
