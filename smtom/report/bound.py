"""The report of `btom-bound`."""

from pathlib import Path

import pandas as pd

from smtom.bdi.world import World
from smtom.report import curves, tables
from smtom.report.answers import scores_answer
from smtom.report.page import write_report
from smtom.report.people import calibration_section, likes_section, returns_section
from smtom.report.scores import difference_section, goal_section, mind_section


def report_bound(
    rows: pd.DataFrame,
    folder: Path | str,
    *,
    likes: pd.DataFrame | None = None,
    world: World | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw the result of `btom_bound`, and return the path of report.html.

    Args:
        rows: the result of `btom_bound` or `score_run`.
        folder: the folder for the page, its figures and its tables.
        likes: the result of `likes`, to list each agent's favourite places.
        world: the world that was scored. With it, the favourite places are also drawn on a map.
        overwrite: replace an earlier report.
    """
    misspecified, notes = tables.misspecified_splits(rows), rows.attrs.get("notes", [])
    rows, further = tables.unpacked(rows)
    sections = [goal_section(rows, curves.looks(), misspecified), mind_section(rows, misspecified)]
    sections += [
        difference_section(further["differences"], misspecified),
        returns_section(rows, misspecified),
        calibration_section(further["calibration_by_reveal"], further["reliability"], misspecified),
    ]
    if likes is not None:
        sections.append(likes_section(likes, world))
    return write_report(
        folder,
        "How well can goals be inferred?",
        [section for section in sections if section.shows_anything or section.data],
        answer=scores_answer(rows, further["differences"], misspecified),
        subtitle=" ".join(notes),
        overwrite=overwrite,
    )
