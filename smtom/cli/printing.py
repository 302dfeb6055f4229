"""Scores as text tables, or as JSON."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

KNOWS = {
    "visit-frequency": "10 of the agent's other trips, and nothing of this one",
    "informed": "10 other trips and the prefix; the paper's approximate bound",
    "posterior": "earlier trips, spells and the prefix; the bound for that evidence",
    "oracle": "the true desire and belief, and the prefix; the bound for any observer",
    "constant": "only the population's closure rates and mean desire",
}
_MIND = {
    "closed_f1": "closed F1",
    "closed_pr_auc": "closed PR-AUC",
    "desire_kl": "desire KL",
    "closed_mae_to_posterior": "closed gap to posterior",
}


def print_json(value: Any) -> None:
    """One line of strict JSON, in which an undefined or infinite number is null."""
    click.echo(json.dumps(_finite(value), allow_nan=False))


def print_table(rows: list[list[str]]) -> None:
    """Rows of cells, aligned under the first."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


def interval(value: float, low: float, high: float, *, scale: float = 1, digits: int = 3) -> str:
    """An estimate with its bounds, where it has them."""
    if math.isnan(value):
        return "undefined"
    value_text, low_text, high_text = (f"{scale * n:.{digits}f}" for n in (value, low, high))
    return value_text if math.isnan(low) else f"{value_text} [{low_text}, {high_text}]"


def print_scores(
    rows: "pd.DataFrame", *, as_json: bool, knows: dict[str, str] | None = None
) -> None:
    """The result of `btom_bound` or `score_run`. `knows` describes further methods."""
    from smtom.bdi.splits import HELD_OUT_SPLITS

    misspecified = rows.attrs.get("misspecified", HELD_OUT_SPLITS)
    misspecified = [split for split in rows["split"].unique() if split in misspecified]
    if as_json:
        print_json({**rows.attrs, "rows": rows.to_dict("records"), "misspecified": misspecified})
        return
    for split, own in rows.groupby("split", sort=False):
        note = " (misspecified: not drawn from the posterior's prior)" * (split in misspecified)
        click.echo(f"{split}{note}")
        _by_reveal(own, "top1", "top-1, %", scale=100, digits=1)
        _by_reveal(own, "kl_to_posterior", "KL from posterior")
        _grid("mind", own[own["metric"].isin(_MIND)], own["metric"].map(_MIND))
        error = own[own["metric"].str.endswith("_mc_error")].set_index("metric")["value"]
        if len(error):
            parts = (f"{str(name).split('_')[0]} {value:.4f}" for name, value in error.items())
            click.echo(f"  The posterior's Monte Carlo error: {', '.join(parts)}\n")
    click.echo("What each row knows")
    described = KNOWS | (knows or {})
    print_table([[method, described.get(method, "")] for method in rows["method"].unique()])
    click.echo("Brackets are 95% intervals over agents. --json has more metrics.")


def _by_reveal(rows: "pd.DataFrame", metric: str, title: str, **form: Any) -> None:
    own = rows[rows["metric"] == metric]
    _grid(title, own, own["reveal"].map("{:.0%} seen".format), **form)


def _grid(title: str, rows: "pd.DataFrame", headings: "pd.Series", **form: Any) -> None:
    cells = {
        (row.method, headings[row.Index]): interval(row.value, row.low, row.high, **form)
        for row in rows.itertuples()
    }
    if cells:
        methods, columns = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))
        body = [[method, *(cells.get((method, c), "") for c in columns)] for method in methods]
        print_table([[title, *columns], *body])
        click.echo()


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
