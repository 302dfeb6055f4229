"""The report of an experiment: its stimuli, and its models against people."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from smtom import files
from smtom.evaluation.experiment import Agreement, Experiment, Stimulus
from smtom.report.page import Section, write_report
from smtom.report.stimuli import plot_ratings, plot_stimulus

_MOST_STIMULI = 60  # That are drawn.
_TERMS = {
    "stimulus": "one path on one grid, as people were shown it",
    "stimuli": "the paths that people were shown, each on its grid",
    "r": "Pearson's correlation between a model's predictions and people's mean ratings",
    "ceiling": "the r that a perfect model could expect, given how much the raters disagree",
    "held out": "predicted with settings that were chosen on the other stimuli alone",
}


def report_experiment(
    experiment: Experiment,
    folder: Path | str,
    agreement: Agreement | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write a page with each stimulus on its grid beside its predictions, and return its path.

    Args:
        experiment: the `Experiment` whose stimuli and models are shown.
        folder: the folder for the page, its figures and its tables.
        agreement: from `experiment.fit(ratings)`, to set the models against people.
        overwrite: replace an earlier report.
    """
    files.refuse_existing(Path(folder), overwrite=overwrite)
    table = experiment.predictions() if agreement is None else agreement.table
    stimuli = [
        Section(
            f"Stimulus {name}",
            figures={f"Stimulus {name}": _picture(stimulus)},
            tables={f"Answers to {name}": _answers(table[[s == name for s in table.stimulus]])},
        )
        for name, stimulus in list(experiment.stimuli.items())[:_MOST_STIMULI]
    ]
    text = "The line is the agent's path, from the small white dot to the black one."
    if len(stimuli) < len(experiment.stimuli):
        text += f" These are the first {len(stimuli)}; the CSV file has them all."
    sections = [Section("Stimuli", text, menu=stimuli, data={"predictions": table})]
    size = f"{len(experiment.stimuli):,} stimuli, and the models: {', '.join(experiment.models)}."
    if agreement is None:
        title, answer = "What the models predict", ""
    else:
        title, answer = "Do the models agree with people?", _answer(agreement.scores)
        sections.insert(0, _agreement(agreement))
    return write_report(
        folder, title, sections, answer=answer, subtitle=size, terms=_TERMS, overwrite=overwrite
    )


def _answer(scores: pd.DataFrame) -> str:
    """The best model for each question."""
    sentences = []
    questions = scores.groupby("question", sort=False) if "question" in scores else [("", scores)]
    for question, own in questions:
        best = own.sort_values("r", ascending=False).iloc[0]
        about = f"For {question}, the" if question else "The"
        which = f"best model, {best.model}," if len(own) > 1 else "model"
        bounds = "" if np.isnan(best.low) else f" (95% interval {best.low:.2f} to {best.high:.2f})"
        ceiling = "" if np.isnan(best.ceiling) else f", under a ceiling of {best.ceiling:.2f}"
        sentences.append(f"{about} {which} reaches r = {best.r:.2f}{bounds}{ceiling}.")
    return " ".join(sentences)


def _agreement(agreement: Agreement) -> Section:
    figures = {}
    names = [column for column in ("model", "question") if column in agreement.scores]
    for row in range(len(agreement.scores)):  # A figure each, so that a phone can stack them.
        own = agreement.scores.iloc[[row]]
        name = ", ".join(map(str, own[names].iloc[0]))
        one = Agreement(own, agreement.table, agreement.settings)
        figures[f"People against {name}"] = plot_ratings(one)
    tables = {"Scores": agreement.scores.dropna(axis=1, how="all")}
    chosen = [(m, k, str(v)) for m, own in agreement.settings.items() for k, v in own.items()]
    if chosen:
        columns = ["model", "setting", "value"]
        tables["The best settings on all stimuli"] = pd.DataFrame(chosen, columns=columns)
    return Section(
        "Models against people",
        "Each dot is one mean rating, and each prediction is held out. The interval of r, from low "
        "to high, resamples stimuli.",
        figures,
        tables,
    )


def _picture(stimulus: Stimulus) -> Figure:
    figure = plot_stimulus(stimulus)
    figure.suptitle(" ")  # The grid fills the figure, and leaves no room for its caption.
    return figure


def _answers(rows: pd.DataFrame) -> pd.DataFrame:
    """One stimulus's rows, with the numbers first after what they are about."""
    rows = rows.drop(columns="stimulus").dropna(axis=1, how="all")
    first = [column for column in ("value", "prediction", "rating") if column in rows]
    return rows[[*first, *rows.columns.drop(first)]]
