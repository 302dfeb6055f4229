"""A world's streets and places, and a trip on them, drawn on a figure's axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import OffsetFrom

from smtom.bdi.logs import Trips
from smtom.bdi.maps.streets import Streets
from smtom.bdi.tasks.table import table_of
from smtom.bdi.world import World
from smtom.errors import UnsupportedError
from smtom.report.grids import draw_grid
from smtom.report.style import COLOURS, FAINT, GREY, INK, colour

_MOST_LABELS = 5  # Likely places named beside a trip, besides those with a remark.
_LONG_NAME = 12  # Letters. Its share goes on a line of its own.
_RED = "#b3261e"
_MARKERS = "osD^v"  # A new shape each time the colours run out.


def draw_map(axes: Axes, world: World, *, names: bool = True, legend: bool = True) -> None:
    """Draw the streets, barriers and places by category, on the plane of `world.streets.metres`.

    Areas that are all of one category get colours of their own, so that each can be made out.

    Args:
        names: write each place's and barrier's name beside it.
        legend: list the categories to the right of the map.
    """
    places, at = world.places, thing_positions(world)
    if places.table:
        table = table_of(places)
        draw_grid(axes, table, int(table.starts[0]))
        return
    draw_streets(axes, world)
    listed = [members[members != places.elsewhere] for members in places.members]
    by_category = not places.areas or np.count_nonzero([*map(len, listed)]) > 1
    shades = np.array([*map(colour, places.category if by_category else _apart(at, len(places)))])
    for place, nodes in places.areas.items():
        x, y = world.streets.metres[nodes].T
        axes.scatter(x, y, s=9, color=shades[place], alpha=0.6, linewidths=0)
    dots = [
        axes.scatter(
            at[members, 0],
            at[members, 1],
            s=45,
            color=shades[members],
            marker=_MARKERS[number // 10 % len(_MARKERS)],
            edgecolors="white",
            zorder=3,
        )
        for number, members in enumerate(listed)
        if len(members)
    ]
    if names:
        for name, point in zip(places.things, at, strict=True):
            axes.annotate(
                name, point, (4, 4), textcoords="offset points", size=7, color=INK, parse_math=False
            )
    if legend and by_category:
        key = axes.legend(
            dots,
            places.categories[: len(dots)],
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
        for text in key.get_texts():
            text.set_parse_math(False)


def draw_trip(
    axes: Axes,
    world: World,
    path: np.ndarray,
    seen: int,
    shares: np.ndarray,
    shade: str,
    *,
    remarks: Mapping[int, str],
    shut: Sequence[int] = (),
    edited: Sequence[int] = (),
    onward: Sequence[int] = (),
    in_view: Sequence[int] = (),
    truth: str | None = None,
) -> None:
    """Draw a path, of which `seen` nodes are the prefix, with a distribution shares [place].

    Args:
        shade: the observer's colour.
        remarks: things that are named beside the likeliest places, each with a few words.
        shut: the things that are really closed.
        edited: the things to mark with a square.
        onward: the nodes of a further route, which is dashed.
        in_view: things to keep in view, besides those that are named.
        truth: a task's true world, to draw in its grid.
    """
    metres, at, shares = world.streets.metres, thing_positions(world), np.nan_to_num(shares)
    x, y = at[: len(shares)].T
    if world.places.table:
        table = table_of(world.places)
        origin = world.streets.to_metres(np.zeros(2))
        draw_grid(axes, table, int(path[seen - 1]), truth, origin.tolist())
    else:
        draw_streets(axes, world, shut)
    axes.scatter(x, y, s=1200 * shares, color=shade, alpha=0.25)
    axes.scatter(x, y, s=6, color=GREY)
    axes.plot(*metres[path[seen - 1 :]].T, color=GREY, linestyle=":")
    axes.plot(*metres[path[:seen]].T, color=INK, marker="o", markevery=[-1], markersize=5)
    axes.plot(*metres[path[0]], "o", color=INK, markerfacecolor="white", markersize=5)
    axes.plot(*metres[list(onward)].T, color=shade, linestyle="--")
    closed_places = [thing for thing in shut if thing < len(shares)]
    axes.plot(*at[closed_places].T, "x", color=_RED, markersize=7, markeredgewidth=2)
    axes.plot(*at[list(edited)].T, "s", color=_RED, markersize=8, fillstyle="none")

    likeliest = [p for p in np.argsort(-shares)[:_MOST_LABELS].tolist() if shares[p] >= 0.005]
    labels = {}
    for thing in [*likeliest, *remarks]:
        name = world.places.things[thing]
        gap = "\n" if len(name) > _LONG_NAME else " "
        share = f"{gap}{shares[thing]:.0%}" if thing < len(shares) else ""
        remark = f"\n{remarks[thing]}" if thing in remarks else ""
        labels[thing] = name + share + remark
    if world.places.elsewhere in labels:  # It is nowhere on the map.
        del labels[world.places.elsewhere]
        ending = " " + remarks.get(world.places.elsewhere, "")
        text = f"elsewhere {shares[world.places.elsewhere]:.0%}{ending}"
        axes.text(0.5, 0, text, transform=axes.transAxes, size=8.5, ha="center", va="top")
    labels = {thing: text for thing, text in labels.items() if not np.isnan(at[thing, 0])}
    if not world.places.table:
        points = np.vstack([at[[*labels, *in_view]], metres[path], metres[list(onward)]])
        frame(axes, at if np.isnan(points).all() else points)
    label_beside(axes, [(at[thing], text) for thing, text in labels.items()])


def really_closed(trips: Trips, index: int) -> list[int]:
    """The things that are really closed during a trip."""
    return [] if trips.truth is None else np.flatnonzero(trips.truth[index] == 0).tolist()


def true_world(world: World, trips: Trips, index: int) -> str | None:
    """The possible world that is true during a trip, if there are any and the log says."""
    names = world.places.possible_worlds
    if not names or trips.truth is None:
        return None
    is_true = trips.truth[index, -len(names) :] == 1
    return names[int(is_true.argmax())] if is_true.any() else None


def thing_positions(world: World) -> np.ndarray:
    """[thing, 2] metres: each place's node, and each barrier's middle. Others have NaN."""
    metres, places = world.streets.metres, world.places
    middles = [metres[pairs].mean(axis=(0, 1)) for pairs in places.barriers.values()]
    nowhere = np.full((len(places.possible_worlds), 2), np.nan)
    at = np.vstack([metres[places.nodes], *middles, nowhere])
    at[len(places.listed) : len(places)] = np.nan
    return at


def thing_order(world: World) -> np.ndarray:
    """[row] the places by category, and then the barriers."""
    places = world.places
    return np.concatenate([*places.members, np.arange(len(places), len(places.things))])


def street_ends(streets: Streets) -> np.ndarray:
    """[street, 2] the nodes that each street joins, once whichever ways it runs."""
    return np.unique(np.sort(np.column_stack([streets.sources, streets.targets])), axis=0)


def _apart(at: np.ndarray, count: int) -> list[int]:
    """[place] the numbers of colours, each unlike those of the nearest places before it."""
    numbers: list[int] = []
    for place in range(count):
        nearest = np.argsort(np.linalg.norm(at[:place] - at[place], axis=1))[: len(COLOURS) - 1]
        numbers.append(min(set(range(len(COLOURS))) - {numbers[other] for other in nearest}))
    return numbers


def draw_streets(axes: Axes, world: World, shut: Sequence[int] = ()) -> None:
    """Draw the streets, and the barriers, of which those that are shut are red."""
    metres = world.streets.metres
    ends = metres[street_ends(world.streets)]
    lines = np.pad(ends, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    axes.plot(*lines.T, color=FAINT, linewidth=0.6, zorder=0)
    for thing, pairs in enumerate(world.places.barriers.values(), start=len(world.places)):
        shade = _RED if thing in shut else GREY
        axes.add_collection(LineCollection(list(metres[pairs]), color=shade, lw=3, zorder=1))
    axes.set_aspect("equal")
    axes.set_axis_off()


def frame(axes: Axes, points: np.ndarray) -> None:
    """Show these points [point, 2], with a margin, in a box that is not too narrow."""
    points = points[~np.isnan(points[:, 0])]
    if not len(points):
        raise UnsupportedError("These places have no positions to draw. Give them `lat` and `lon`.")
    middle, span = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)
    longest = span.max() or 1.0
    half = np.maximum(span / 2, 0.3 * longest) + 0.13 * longest
    east, north = np.column_stack([middle - half, middle + half])
    axes.set(xlim=east, ylim=north)


def label_beside(axes: Axes, labels: Sequence[tuple[np.ndarray, str]]) -> None:
    """Write each text beside the nearer side of the map, with a line to its point."""
    middle, (south, north) = np.mean(axes.get_xlim()), axes.get_ylim()
    from_north = sorted(labels, key=lambda label: -label[0][1])
    for side, align in enumerate(("right", "left")):
        column = [(point, text) for point, text in from_north if (point[0] >= middle) == side]
        if not column:
            continue
        # Each text starts from near its point's height, and is stacked clear of the others.
        levels = np.array([(point[1] - south) / (north - south) for point, _ in column])
        levels = (levels + levels.mean()) / 2
        heights = np.array([11 * len(text.splitlines()) + 4 for _, text in column])  # Points.
        offsets = heights.sum() / 2 - heights.cumsum() + heights / 2
        for (point, text), level, offset in zip(column, levels, offsets, strict=True):
            axes.annotate(
                text,
                (point[0], point[1]),
                (0, offset),
                textcoords=OffsetFrom(axes, (side, level)),
                size=8.5,
                ha=align,
                va="center",
                arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "relpos": (1 - side, 0.5)},
            )
