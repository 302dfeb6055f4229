"""The report of `compare`. Its size does not grow with the number of agents."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from smtom import files
from smtom.evaluation.comparison import Comparison
from smtom.report import curves, tables
from smtom.report.answers import scores_answer
from smtom.report.compared_trips import trip_sections
from smtom.report.page import Section, write_report
from smtom.report.people import calibration_section, returns_section
from smtom.report.scores import Exhibits, difference_section, goal_section, mind_section, split_menu
from smtom.report.style import styled
from smtom.report.terms import network_term

_BY_COUNT = ("mean_top1", "mean_kl_to_posterior", "closed_brier", "desire_kl")
_FORECASTS = {"goal": "Reliability of goals", "closed": "Reliability of closures"}
_TRAINING = {
    "goal": "Goal loss",
    "desire": "Desire loss",
    "belief": "Belief loss",
    "val_top1": "Validation top-1",
}


def report_comparison(
    comparison: Comparison, folder: Path | str, *, overwrite: bool = False
) -> Path:
    """Draw a comparison into a folder, and return the path of its report.html.

    Args:
        comparison: what `compare` returned.
        folder: where the page, its figures and its tables are written.
    """
    files.refuse_existing(Path(folder), overwrite=overwrite)
    look, misspecified = curves.looks(comparison.methods), comparison.misspecified
    sections = [
        goal_section(comparison.rows, look, misspecified),
        difference_section(comparison.tables["differences"], misspecified),
        *trip_sections(comparison, look),
        returns_section(comparison.rows, misspecified),
        mind_section(comparison.rows, misspecified),
        *_contrasts(comparison, look),
        _calibration(comparison, look),
        calibration_section(comparison.tables["calibration_by_reveal"], None, misspecified),
        _guides(comparison),
        _training(comparison, look),
    ]
    sizes = [f"{len(log):,} in {split}" for split, log in comparison.logs.items()]
    return write_report(
        folder,
        "Learned attributions against the posterior",
        [section for section in sections if section.shows_anything],
        answer=scores_answer(comparison.rows, comparison.tables["differences"], misspecified),
        subtitle=" ".join([f"Agents: {', '.join(sizes)}.", *comparison.notes]),
        terms={name: network_term(run.name) for name, run in comparison.runs.items()},
        overwrite=overwrite,
    )


def _section(
    comparison: Comparison,
    title: str,
    text: str,
    table: str,
    make: Callable[[pd.DataFrame], Exhibits],
) -> Section:
    """One of the comparison's tables, shown a split at a time and saved whole."""
    whole = comparison.tables[table]
    menu = split_menu(whole, comparison.misspecified, make)
    return Section(title, text, menu=menu, data={table: whole})


def _contrasts(comparison: Comparison, look: curves.Looks) -> list[Section]:
    def by_count(own: pd.DataFrame, by: str, counted: str) -> Exhibits:
        return {
            f"{tables.HEADINGS[metric]}, by {by}": curves.by_count(own, metric, look, counted)
            for metric in _BY_COUNT
            if (own["metric"] == metric).any()
        }

    section = partial(_section, comparison)
    return [
        section(
            "Gap closed",
            "How far each method gets from the constant's score (0%) to the posterior's (100%). It "
            "is undefined where the posterior is no better than the constant.",
            "gap_closed",
            lambda own: {"Share of the gap": tables.gap_grid(own)},
        ),
        section(
            "History",
            "How the scores change as an observer sees more of an agent.",
            "by_history",
            partial(by_count, by="history", counted="earlier trips"),
        ),
        section(
            "Spells",
            "How they change within a spell, as evidence about its belief builds up.",
            "by_spell_position",
            partial(by_count, by="position", counted="earlier trips in the spell"),
        ),
        section(
            "Seeds",
            "The mean and standard deviation over runs that differ only in their seeds.",
            "seed_spread",
            lambda own: {"Seeds": tables.spread_grid(own)},
        ),
    ]


def _calibration(comparison: Comparison, look: curves.Looks) -> Section:
    bins, tests = comparison.tables["reliability"], comparison.tables["calibration"]

    def exhibits(own: pd.DataFrame) -> Exhibits:
        forecasts = bins[bins["split"] == own["split"].iloc[0]].groupby("forecast", sort=False)
        figures = {_FORECASTS[k]: curves.reliability_curves(part, look) for k, part in forecasts}
        return {**figures, "Tests": tables.calibration_grid(own)}

    moment = (
        "Goals are tested at a moment of observation drawn for each trip, as the world draws it."
        if len(comparison.runs) == len(comparison.methods)
        else "Goals are tested at the predictions' reveal. No observer is told the reveal, so even "
        "the posterior may fail there: read each curve against the posterior's."
    )
    return Section(
        "Calibration",
        "What a calibrated observer gives 30% comes true 30% of the time, so it lies on the "
        f"diagonal. Bins of fewer than {curves.FEWEST} forecasts are not drawn. {moment} The tests "
        "need some tens of agents, and a small p-value comes with the check that failed worst.",
        menu=split_menu(tests, comparison.misspecified, exhibits),
        data={"reliability": bins, "calibration": tests},
    )


def _guides(comparison: Comparison) -> Section:
    tests = comparison.tables.get("guide_calibration", pd.DataFrame())
    return Section(
        "Guides",
        "Simulation-based calibration, on fresh agents: does the true mind rank among a guide's "
        "draws as any draw would? A small p-value says that it does not.",
        tables={"Calibration of the guides": tests} if len(tests) else {},
    )


def _training(comparison: Comparison, look: curves.Looks) -> Section:
    table = pd.DataFrame(
        {"method": name, **record} for name, run in comparison.runs.items() for record in run.curve
    )
    if table.empty:
        return Section("Training")
    with styled():
        figures = {
            f"{title} in training": curves.training_curves(table, column, look)
            for column, title in _TRAINING.items()
            if column in table and table[column].notna().any()
        }
    return Section(
        "Training",
        "Losses are on the training batches. Recipes weight and sample differently, so compare "
        "losses only within a recipe.",
        figures,
        {"Runs": comparison.tables["runs"].convert_dtypes()},
        {"training": table},
    )
