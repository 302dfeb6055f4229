"""`whatif`'s result on the map, with the trips that the edit changes most coming first."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.evaluation.whatif import ANSWERED, planned_route
from smtom.report import explorer
from smtom.report.answers import whatif_answer, whatif_changes, whatif_pair
from smtom.report.curves import observer_colour
from smtom.report.ground import can_map
from smtom.report.maps import draw_trip, really_closed, true_world
from smtom.report.page import Section, write_report
from smtom.report.style import PANEL, entitle, styled
from smtom.report.terms import observer_terms
from smtom.report.timelines import agent_name

MOST_TRIPS = 1000  # On the map.
_FIGURES = 3  # Trips that are also drawn as figures.
_PREFIX = (
    "The solid line is the prefix, and the dotted line the rest of the route that was really "
    "walked. A circle's area is the probability that the place is the goal."
)
_QUESTIONS = {
    "reinterpret": "The same prefix is explained by the edited mind.",
    "replan": "The edited mind chooses afresh where the agent stands.",
}


def write_whatif(
    found: xr.Dataset, world: World, log: Log, out: Path | str, *, overwrite: bool = False
) -> Path:
    """Write a report of `whatif`'s result for a log into a folder, and return the page's path.

    Args:
        found: what `whatif` returned.
        log: the log that `whatif` was given.
        out: the folder for the page, its figures and its tables.
    """
    about, sides, changes = found.attrs, _sides(found), whatif_changes(found)
    rows = np.argsort(-np.nan_to_num(changes, nan=-1), kind="stable")[:MOST_TRIPS].tolist()
    answers = [
        found[name].expand_dims(reveal=[about["reveal"]], axis=1).to_dataset(name="goal")
        for name in sides
    ]
    notes = [*map(note, found.status.values, found.dropped.values)]
    observer = whatif_pair(found)[0]
    if observer != "posterior":
        for row in np.flatnonzero(found.answered_by.values != "network"):
            notes[row] = f"The posterior answers this trip in the network's place. {notes[row]}"
    trips = [
        replace(trip, name=f"{_name(trip)}: {_change(changes[row])}", note=notes[row], mind={})
        for row, trip in zip(rows, explorer.mapped_trips(world, log, answers, rows), strict=True)
    ]
    listing = explorer.Listing("", trips, timeline=False)
    edited = about["edited"]
    shown = explorer.explorer(world, list(sides.values()), [listing], edited=edited)
    text = "The trips come in order of how much the edit changes the answer. " + (
        _PREFIX if world.places.has_map else explorer.VISITS
    )
    if "exact_after" in found:
        text += " The menu above each map has the other observer's answers."
    if edited:
        text += " A red square marks what is edited."
    if closures := explorer.closures_text(world):
        text += f" {closures} All this is as it was before the edit."
    if len(rows) < len(changes):
        text += f" These are the first {len(rows):,} of {len(changes):,}."

    drawn = [
        _figures(world, found.isel(trip=row), trip, sides)
        for row, trip in zip(rows[:_FIGURES], trips, strict=False)
        if can_map(world)
    ]
    data = {"Goal probabilities": _table(found, sides)}
    return write_report(
        out,
        f"What if {about['supposition']}?",
        [
            Section("Trips on the map", text, explorer=shown),
            Section("Figures" if drawn else "Files", menu=drawn, data=data),
        ],
        answer=whatif_answer(found),
        subtitle=f"{_QUESTIONS[about['question']]} The reveal is {about['reveal']:.0%}.",
        terms=observer_terms(about["observer"]),
        overwrite=overwrite,
    )


def _table(found: xr.Dataset, sides: Iterable[str]) -> pd.DataFrame:
    """Every number. `observer` and `answered_by` say whose `before` and `after` are."""
    columns = [*sides, *(n for n in ("answered_by", "status", "dropped", "error") if n in found)]
    table = found[columns].to_dataframe(["trip", "place"]).reset_index()
    table = table.assign(trip=table["number"], observer=found.attrs["observer"])
    return table[["agent", "trip", "place", "observer", *columns]]


def note(status: str, dropped: float) -> str:
    """What a reader must know of one trip's exact answer; often nothing."""
    if status != ANSWERED:
        return f"no exact answer: {status}"
    return f"{dropped:.1%} of minds are left with no goal" if dropped >= 0.0005 else ""


def _sides(found: xr.Dataset) -> dict[str, explorer.Side]:
    """Whose answer each of the result's distributions is, by the name of its variable."""
    if "exact_after" in found:
        observers = {"": found.attrs["observer"], "exact_": "posterior"}
    else:
        observers = {"": "posterior"}
    sides = {
        prefix + when: explorer.Side(f"{name}, {when}", observer_colour(name), when == "before")
        for prefix, name in observers.items()
        for when in ("before", "after")
    }
    if "unedited" not in found:
        return sides
    # The page opens on the two answers that differ by the edit alone.
    unedited = explorer.Side("posterior, with no edit", observer_colour("posterior"), pale=True)
    after = "exact_after" if "exact_after" in sides else "after"
    return {"unedited": unedited, after: sides[after]} | sides


def _name(trip: explorer.MappedTrip) -> str:
    return f"{agent_name(trip.trips.agent)}, trip {trip.trips.numbers[trip.index]}"


def _change(change: float) -> str:
    return "no exact answer" if np.isnan(change) else f"{change:.0%} moves"


def _figures(
    world: World, found: xr.Dataset, trip: explorer.MappedTrip, sides: dict[str, explorer.Side]
) -> Section:
    """A figure for each side's answer about one trip."""
    about, figures, dashed = found.attrs, {}, False
    edited = [world.places.thing(name) for name in about["edited"]]
    likely = np.any([found[name].values >= 0.03 for name in sides], axis=0)
    for name, side in sides.items():
        shares, onward = found[name].values, []
        if about["question"] == "replan" and name.endswith("after"):
            onward = planned_route(world, int(found.node), shares)
            dashed = dashed or bool(onward)
        with styled():
            figure = Figure(figsize=(1.15 * PANEL, 3.4))
            draw_trip(
                figure.subplots(),
                world,
                trip.path,
                int(found.seen),
                shares,
                side.colour,
                onward=onward,
                remarks=dict.fromkeys(edited[:3], "(edited)"),
                shut=really_closed(trip.trips, trip.index),
                edited=edited,
                truth=true_world(world, trip.trips, trip.index),
                in_view=np.flatnonzero(likely).tolist(),
            )
        title = f"{_name(trip)}: {side.name}\n{about['question']}: {about['edit']}"
        ending = "\nNo answer" if np.isnan(shares).any() else ""
        figures[f"{_name(trip)}: {side.name}"] = entitle(figure, title + ending)
    text = "A dashed line is the planner's route onward, to the likeliest goal." if dashed else ""
    return Section(trip.name, text, figures)
