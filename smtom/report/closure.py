"""The report of a closure: where its visits would go, and which streets would take the trips."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from smtom.bdi.maps.ids import spelled
from smtom.bdi.world import World
from smtom.evaluation.closure import Closure
from smtom.io.geojson import feature_collection
from smtom.report.ground import can_map
from smtom.report.maps import draw_streets, frame, label_beside, thing_positions
from smtom.report.page import Section, write_report
from smtom.report.style import COLOURS, FAINT, INK, PANEL, styled

_LOSS, _GAIN = COLOURS[:2]
_NAMED = 6  # Places on the map.
_MOST_ROWS = 1000  # Of a table on the page. Its file has them all.
_SLIGHT = 0.02  # Of the largest change. The map leaves out what is less.
_TERMS = {"flow": "the number of trips along a street, in either direction"}
_TOTALS = ("change", "before", "after")


def report_closure(
    found: Closure, world: World, folder: Path | str, *, overwrite: bool = False
) -> Path:
    """Draw the result of `closure` into a folder, and return the path of its report.html.

    Beside it are places.csv, streets.csv if there is a map, and both as closure.geojson.

    Args:
        found: what `closure` returned.
        world: the world that `closure` was given.
        folder: the folder for the page, its figures and its tables.
        overwrite: replace an earlier report.
    """
    brackets = "Brackets are 95% intervals, and the largest changes come first."
    with styled():
        figures = {"Change in visits": _place_map(found, world)} if can_map(world) else {}
        flows = {"Change in flow": _street_map(found, world)} if len(found.streets) else {}
    key = "A circle's area is the change: blue for more, and orange for fewer. " if figures else ""
    sections = [
        Section(
            "Places",
            f"{key}{brackets}",
            figures,
            {"Visits": _readable(found.places, found.places["place"], "place")},
            {"places": found.places, "closure": _geojson(found, world)},
        )
    ]
    if flows:
        text = (
            "A line's width is the change in flow: blue for more, and orange for less. A black "
            f"cross marks what is closed. A street is named by its two nodes. {brackets}"
        )
        tables = {"Flows": _readable(found.streets, street_names(found.streets), "street")}
        sections.append(Section("Streets", text, flows, tables, {"streets": found.streets}))
    return write_report(
        folder,
        f"What if {_what(found)} closed?",
        sections,
        answer=closure_answer(found),
        subtitle=" ".join(found.notes),
        terms=_TERMS,
        overwrite=overwrite,
    )


def closure_answer(found: Closure) -> str:
    """How many visits the closed places lose, and the place and the street that gain most."""
    sentences, is_closed = list[str](), found.places["place"].isin(found.closed)
    if found.closed:
        lost = -found.places["change"][is_closed].sum()
        which = found.closed[0] if len(found.closed) == 1 else "The closed places"
        sentences.append(f"{which} would lose {lost:,.1f} visits.")
    place, street = _surest_gain(found.places), _surest_gain(found.streets)
    if place:
        sentences.append(f"{place['place']} would gain {_interval(place)}, the largest clear gain.")
    if street:
        name = f"The street from {street['u']} to {street['v']}"
        sentences.append(f"{name} would gain {_interval(street, 'trips')}.")
    if not (place or street):
        sentences.append("No gain is larger than its uncertainty.")
    return " ".join(sentences)


def street_names(streets: pd.DataFrame) -> pd.Series:
    """Each row of `Closure.streets` by its two nodes."""
    return streets["u"].astype(str) + " – " + streets["v"].astype(str)


def _surest_gain(table: pd.DataFrame) -> dict[str, Any] | None:
    """The row with the largest gain whose interval is above zero, if there is one."""
    best = table[table["change_low"] > 0].nlargest(1, "change").to_dict("records")
    return best[0] if best else None


def _interval(row: dict[str, Any], unit: str = "visits") -> str:
    bounds = f"{row['change_low']:,.1f} to {row['change_high']:,.1f}"
    return f"{row['change']:,.1f} {unit} (95% interval {bounds})"


def _what(found: Closure) -> str:
    parts = found.closed if len(found.closed) <= 3 else [f"{len(found.closed):,} places"]
    streets = "a street" if len(found.shut) == 1 else f"{len(found.shut):,} stretches of street"
    return " and ".join([*parts, *([streets] if found.shut else [])])


def _readable(table: pd.DataFrame, names: pd.Series, heading: str) -> pd.DataFrame:
    table = table.head(_MOST_ROWS)
    columns = {
        total: [
            f"{value:z.1f} [{low:z.1f}, {high:z.1f}]"
            for value, low, high in table[[total, f"{total}_low", f"{total}_high"]].values
        ]
        for total in _TOTALS
    }
    return pd.DataFrame({heading: names.head(_MOST_ROWS).values, **columns})


def _geojson(found: Closure, world: World) -> str:
    """A point for each place and a line for each street, with the tables' columns."""
    places, position, features = world.places, world.streets.position, []
    for row in found.places.to_dict("records"):
        place = places.index(row["place"])
        at = np.full(2, np.nan) if place == places.elsewhere else position[places.nodes[place]]
        features.append((at, row | {"closed": row["place"] in found.closed}))
    shut = {frozenset(pair) for pair in found.shut}
    for row in found.streets.to_dict("records"):
        pair = row["u"], row["v"]
        at = position[_nodes(world, [pair])[0]]
        features.append((at, row | {"closed": frozenset(pair) in shut}))
    return feature_collection(features, world.streets.crs)


def _base(found: Closure, world: World) -> tuple[Figure, Axes, np.ndarray]:
    """A map with a cross on each thing that is closed, and those crosses [cross, 2]."""
    axes = (figure := Figure((1.15 * PANEL, 1.1 * PANEL))).subplots()
    draw_streets(axes, world)
    at = thing_positions(world)[[world.places.index(name) for name in found.closed]]
    crosses = np.vstack([at, world.streets.metres[_nodes(world, found.shut)].mean(axis=1)])
    axes.plot(*crosses.T, "x", color=INK, markersize=7, markeredgewidth=2, zorder=4)
    return figure, axes, crosses


def _nodes(world: World, streets: list | np.ndarray) -> np.ndarray:
    """[street, end] nodes, for pairs of their ids."""
    nodes = [world.streets.index[spelled(node)] for pair in streets for node in pair]
    return np.array(nodes, int).reshape(-1, 2)


def _place_map(found: Closure, world: World) -> Figure:
    figure, axes, crosses = _base(found, world)
    at = thing_positions(world)[[world.places.index(name) for name in found.places["place"]]]
    change, placed = found.places["change"].to_numpy(), ~np.isnan(at[:, 0])
    size = np.abs(change) / (np.abs(change).max() or 1)
    drawn, (x, y) = placed & (size >= _SLIGHT), at.T
    axes.scatter(x[placed & ~drawn], y[placed & ~drawn], s=3, color=FAINT, linewidths=0)
    shades = np.where(change[drawn] > 0, _GAIN, _LOSS)
    axes.scatter(x[drawn], y[drawn], s=700 * size[drawn], color=shades, alpha=0.45, linewidths=0)
    named = np.flatnonzero(drawn)[:_NAMED]
    frame(axes, np.vstack([crosses, at[named] if len(named) > 1 else at]))
    names = found.places["place"].tolist()
    label_beside(axes, [(at[n], f"{names[n]:.14}\n{change[n]:+,.1f}") for n in named])
    return figure


def _street_map(found: Closure, world: World) -> Figure:
    figure, axes, crosses = _base(found, world)
    change = found.streets["change"].to_numpy()
    size = np.abs(change) / (np.abs(change).max() or 1)
    ends = world.streets.metres[_nodes(world, found.streets[["u", "v"]].to_numpy(object))]
    drawn = size >= _SLIGHT
    shades = np.where(change[drawn] > 0, _GAIN, _LOSS)
    lines = LineCollection(list(ends[drawn]), colors=list(shades), linewidths=6 * size[drawn])
    axes.add_collection(lines).set_capstyle("round")
    frame(axes, np.vstack([crosses, ends[size >= min(0.15, size.max())].reshape(-1, 2)]))
    return figure
