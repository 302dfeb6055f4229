"""The report of `import`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from smtom.bdi.maps.streets import Streets
from smtom.io.traces.importing import Imported
from smtom.io.traces.trips import KEPT, Trip
from smtom.report.maps import draw_map, street_ends
from smtom.report.page import Section, write_report
from smtom.report.style import FAINT, INK, colour, styled

PRIVACY = (
    "The log, the world and this report show where people live. Keep them as you keep the traces."
)
_TOTALS = ("read", "found", "matched", "kept")  # Every other count is of what was left out.
# The tables that the report writes beside its page.
FILES = (
    "trips.csv",
    "fixes.csv",
    "agents.csv",
    "files.csv",
    "matches.csv",
    "goals.csv",
    "shared-trips.csv",
)
_SHOWN = 12  # Trips in a figure.
_ACROSS = 4  # Panels.
_MOST_NAMES = 60


def report_import(imported: Imported, folder: Path | str, *, overwrite: bool = False) -> Path:
    """Draw the result of `import_traces` into a folder, and return the path of its report.html.

    Args:
        imported: what `import_traces` returned.
        folder: where the page, its figures and its tables go.
        overwrite: write into a folder that holds something already, as that of the import does.
    """
    world = imported.world
    with styled():
        overview = Figure(figsize=(8, 7))
        draw_map(overview.subplots(), world, names=len(world.places) <= _MOST_NAMES, legend=False)
        groups = _groups(imported.examples).items()
        drawn = {name: _panels(world.streets, own[:_SHOWN]) for name, own in groups if own}
    counts = {"Trips": _counts(imported.trips, "trips"), "Fixes": _counts(imported.fixes, "fixes")}
    agents = imported.agents.loc[:, imported.agents.any()]
    counts["Agents"] = agents.iloc[_kept_share(imported).argsort(kind="stable")]
    if imported.files:
        counts["Files"] = pd.DataFrame(imported.files.items(), columns=["passed over", "because"])
    matches = imported.found.sort_values("gap", ascending=False, kind="stable")
    matches = matches.sort_values("outcome", key=lambda own: own != KEPT, kind="stable")
    sections = [
        Section(
            "What was kept",
            "A fix is one position that a device recorded. The agents who kept the smallest share "
            "of their trips come first.",
            tables=counts,
        ),
        Section(
            "Traces and their matches",
            "Each picture is headed by its agent, time and width. Dots are fixes, and the line is "
            "the path, which ends at the square. Where a trip was left out, the line is the "
            "attempt that was rejected.\n\nThe table lists every trip that was found, the worst "
            "kept match first. Its gap is the mean distance in metres from its fixes to its path. "
            "To look up one agent's, type its name above the table.",
            figures=drawn,
            tables={"Matches": matches},
        ),
        Section("Places", figures={"The places": overview}, tables={"Goals": _goals(imported)}),
    ]
    if len(imported.shared):
        text = (
            "These agents have trips in common, fix for fix, so one trace was given for both. The "
            "other's copies are left out, unless --keep-shared was given."
        )
        sections.append(Section("Shared traces", text, tables={"Shared trips": imported.shared}))
    return write_report(
        folder,
        "Imported traces",
        sections,
        answer=import_answer(imported),
        subtitle=PRIVACY,
        overwrite=overwrite,
    )


def import_answer(imported: Imported) -> str:
    """What was kept, in two sentences."""
    places, trips = imported.world.places, imported.trips
    goals = np.concatenate([own.goals for own, _ in imported.log])
    listed = len(places) - (places.elsewhere >= 0)
    return (
        f"The log has {trips['kept']:,} trips by {len(imported.log):,} agents, "
        f"{trips['kept'] / trips['found']:.0%} of the {trips['found']:,} in the traces. "
        f"{np.mean(goals != places.elsewhere):.0%} of them end at one of {listed:,} places."
    )


def losers(imported: Imported) -> str:
    """A sentence on the agents who kept the smallest share of their trips, if any lost one."""
    agents, share = imported.agents, _kept_share(imported)
    least = agents.iloc[share.argsort(kind="stable")[: min(3, (share < 1).sum())]]
    own = least[["agent", "trips kept", "trips found"]].itertuples(index=False)
    named = ", ".join(f"{agent} kept {kept:,} of {found:,}" for agent, kept, found in own)
    return f"Those who lost most trips: {named}." if named and len(agents) > 1 else ""


def _kept_share(imported: Imported) -> np.ndarray:
    """[agent]."""
    return (imported.agents["trips kept"] / imported.agents["trips found"].clip(lower=1)).to_numpy()


def _groups(examples: Sequence[Trip]) -> dict[str, list[Trip]]:
    """The trips of each figure."""
    kept = sorted((trip for trip in examples if trip.outcome == KEPT), key=lambda trip: trip.lot)
    worst = sorted(kept, key=lambda trip: -trip.gap)
    worst_of = {trip.agent: trip for trip in reversed(worst)}
    of_each = sorted(worst_of.values(), key=lambda trip: -trip.gap)
    return {
        "Matched trips": kept,
        "The worst matches": worst if len(kept) > _SHOWN else [],
        "The worst match of each agent": of_each if len(kept) > _SHOWN and len(of_each) > 1 else [],
        "Trips that were left out": [trip for trip in examples if trip.outcome != KEPT],
    }


def _counts(counts: Mapping[str, int], unit: str) -> pd.DataFrame:
    rows = [(what if what in _TOTALS else f"left out: {what}", n) for what, n in counts.items()]
    return pd.DataFrame(rows, columns=["what", unit])


def _goals(imported: Imported) -> pd.DataFrame:
    places = imported.world.places
    visits = np.array([np.bincount(t.goals, minlength=len(places)) for t, _ in imported.log])
    return pd.DataFrame(
        {
            "place": places.ids,
            "nodes": np.bincount(places.at_node[places.at_node >= 0], minlength=len(places)),
            "trips": visits.sum(axis=0),
            "agents": (visits > 0).sum(axis=0),
        }
    )


def _panels(streets: Streets, examples: Sequence[Trip]) -> Figure:
    rows = math.ceil(len(examples) / _ACROSS)
    figure = Figure(figsize=(2.6 * _ACROSS, 2.7 * rows))
    lines = streets.metres[street_ends(streets)]
    for number, trip in enumerate(examples, start=1):
        fixes = trip.metres
        assert fixes is not None
        axes, path = figure.add_subplot(rows, _ACROSS, number), streets.metres[trip.path]
        points = np.vstack([fixes, path])
        middle, half = (points.max(0) + points.min(0)) / 2, 0.6 * np.ptp(points, axis=0).max()
        in_view = (lines.min(1) < middle + half).all(1) & (lines.max(1) > middle - half).all(1)
        axes.add_collection(LineCollection(list(lines[in_view]), color=FAINT, linewidth=0.6))
        axes.plot(*fixes[:: math.ceil(len(fixes) / 300)].T, ".", color=colour(0), markersize=2)
        axes.plot(*path.T, color=INK, linewidth=1, marker="s", markevery=[-1] if len(path) else [])
        east, north = np.column_stack([middle - half, middle + half])
        axes.set(xlim=east, ylim=north, aspect="equal")
        axes.set_title(
            f"{trip.agent:.20}\n{trip.time[:10]} {trip.time[11:16]}, {2 * half:,.0f} m", size=8.5
        )
        axes.set_axis_off()
    return figure
