"""One agent's closures or desires, as places by trips, by several observers side by side."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from smtom.bdi.logs import Trips
from smtom.bdi.ruled_out import ruled_out
from smtom.bdi.world import World
from smtom.report.maps import thing_order
from smtom.report.style import GREY, Picture, entitle, styled

MOST_TRIPS = 300
TRUE_MIND = "true mind"  # The panel of a log's labels.
_WORDS = {"closed": ("Beliefs", "believed closed"), "desire": ("Desires", "desire")}
_WENT = "#f0b400"
_HATCH = "#d5d9de"
_COLUMNS = 4
_MOST_NAMED = 60  # With more places, their categories are named instead.


def agent_name(agent: str | int) -> str:
    """An agent's id as a caption has it: "agent 7", but just "ada"."""
    return f"agent {agent}" if str(agent)[:1].isdigit() else str(agent)


def timeline(
    world: World,
    trips: Trips,
    field: str,
    sources: Mapping[str, xr.Dataset],
    colours: Mapping[str, str],
    *,
    split: str = "",
) -> Figure:
    """A heat map of "closed" or "desire" for each source that has it, over the first 300 trips.

    Places are grouped by category. A dot marks each trip's goal, and a line the opening of a spell.
    """
    own = {
        name: source[field].values[source.agent.values == trips.agent][:MOST_TRIPS]
        for name, source in sources.items()
        if field in source
    }
    panels = {name: values for name, values in own.items() if not np.isnan(values).any()}
    if field == "closed":
        never = ruled_out(world, trips.truth)[:MOST_TRIPS]
        panels |= {n: np.where(never, np.nan, v) for n, v in panels.items() if n != TRUE_MIND}
    kind, label = _WORDS[field]
    if field == "closed" and world.places.possible_worlds:
        label = "believed false, or out of reach"
    top = 1.0 if field == "closed" else max(values.max() for values in panels.values())
    places = world.places
    order = thing_order(world)[: len(places.things if field == "closed" else places)]
    rows = math.ceil(len(panels) / _COLUMNS)
    columns = math.ceil(len(panels) / rows)
    height = 1.0 + 0.125 * np.clip(len(order), 10, _MOST_NAMED)
    with styled():
        figure = Picture((1.2 + 3.6 * columns, rows * height))
        grid = figure.subplots(rows, columns, squeeze=False)
        for axes, (name, values) in zip(grid.flat, panels.items(), strict=False):
            _draw_panel(axes, world, trips, values, order, colours.get(name, GREY), top)
            axes.set_title(f"{name}: {label}")
        for axes in grid[:, 0]:
            _name_rows(axes, world, order)
        for axes in grid.flat[len(panels) :]:
            axes.set_axis_off()
        title = f"{kind} of {agent_name(trips.agent)}" + (f" in {split}" if split else "")
        title += ". A dot is a trip's goal, and a line opens a spell."
        if any(np.isnan(values).any() for values in panels.values()):
            title += " The world cannot close what is hatched."
        return entitle(figure, title)


def _draw_panel(
    axes: Axes,
    world: World,
    trips: Trips,
    values: np.ndarray,
    order: np.ndarray,
    shade: str,
    top: float,
) -> None:
    goals = trips.goals[: len(values)]
    shades = LinearSegmentedColormap.from_list("", ["white", shade])
    image = axes.imshow(
        values[:, order].T, shades, aspect="auto", interpolation="none", vmin=0, vmax=top
    )
    axes.patch.set(hatch="////", edgecolor=_HATCH)  # It shows through where there is no number.
    ended, edges = np.flatnonzero(goals >= 0), _group_edges(world, order)
    opened = np.flatnonzero(trips.opens[: len(values)])[1:] - 0.5
    axes.plot(ended, np.argsort(order)[goals[ended]], ".", color=_WENT, markersize=5)
    axes.vlines(opened, edges[0], edges[-1], color=GREY, linewidth=0.6)
    axes.hlines(edges[1:-1], -0.5, len(values) - 0.5, color=GREY, linewidth=0.3)
    axes.set(xlabel="earlier trips", yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.spines[:].set_visible(True)
    axes.figure.colorbar(image, ax=axes, format=PercentFormatter(1, 0), shrink=0.6, pad=0.02)


def _name_rows(axes: Axes, world: World, order: np.ndarray) -> None:
    places, edges = world.places, _group_edges(world, order)
    if len(order) <= _MOST_NAMED:
        axes.set_yticks(range(len(order)), [places.things[thing] for thing in order], size=7)
    else:
        groups = [*places.categories, "barriers"][: len(edges) - 1]
        axes.set_yticks((edges[:-1] + edges[1:]) / 2, groups, size=7)
    axes.tick_params(axis="y", length=0)


def _group_edges(world: World, order: np.ndarray) -> np.ndarray:
    """Where the rows of each category, and of any barriers, begin and end."""
    return np.union1d(np.cumsum([0, *map(len, world.places.members)]), [len(order)]) - 0.5
