"""One call, one picture: of a world, of a trip, and of an agent's beliefs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from smtom.bdi.logs import Log, find_agent, require_log
from smtom.bdi.observer import Observer
from smtom.bdi.world import World
from smtom.errors import SmtomError, UnsupportedError
from smtom.evaluation.attributions import attribute, truth
from smtom.report.curves import observer_colour
from smtom.report.maps import draw_map, draw_trip, really_closed, true_world
from smtom.report.style import Picture, entitle, refuse_picture, save_picture, styled
from smtom.report.timelines import TRUE_MIND, agent_name, timeline

_MOST_NAMES = 100  # More would cover the map.
_MOST_CLOSED = 3  # Named beside a trip.


def show_world(world: World, out: Path | str | None = None, *, overwrite: bool = False) -> Figure:
    """Draw the streets, and the places by category.

    Args:
        out: where to save the picture, as PNG, SVG or PDF.
    """
    refuse_picture(out, overwrite=overwrite)
    with styled():
        figure = Picture(figsize=(9, 8))
        draw_map(figure.subplots(), world, names=len(world.places) <= _MOST_NAMES)
    return save_picture(figure, out)


def plot_trip(
    observer: Observer,
    log: Log,
    *,
    agent: str | int | None = None,
    trip: int | None = None,
    reveal: float | Sequence[float] = 0.5,
    now: bool = False,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a trip on the map, with the observer's distribution over its goal.

    The solid line is the prefix, and a circle's area is the probability of its place. Whatever is
    really closed is red.

    Args:
        agent: the agent's id, which can be left out if the log has no other.
        trip: the trip's number among the agent's, from 0; the last if left out.
        reveal: the share of the trip that the observer is shown. Several give a map each.
        now: show the intention in place of the goal, and whether the agent believes closed what
            really is.
        out: where to save the picture, as PNG, SVG or PDF.
    """
    refuse_picture(out, overwrite=overwrite)
    require_log(log, observer.world.places)
    one = find_agent(log, agent)
    trips, numbers = one.trips, one.trips.numbers.tolist()
    if trip is not None and trip not in numbers:
        raise SmtomError(
            f"Agent {trips.agent} has no trip {trip}. Its trips run from {numbers[0]} to "
            f"{numbers[-1]}."
        )
    index = len(numbers) - 1 if trip is None else numbers.index(trip)
    found = attribute(observer, [one], np.ravel(reveal).tolist(), now=now).isel(trip=index)
    field = "intention" if now else "goal"
    path, shut = trips.paths[index], really_closed(trips, index)
    likely = np.flatnonzero((found[field].values >= 0.03).any(axis=0)).tolist()
    count = found.sizes["reveal"]
    with styled():
        figure = Picture(figsize=(6, 4.5) if count == 1 else (4.6 * count, 3.1))
        for slot, axes in enumerate(figure.subplots(1, count, squeeze=False)[0]):
            own = found.isel(reveal=slot)
            draw_trip(
                axes,
                observer.world,
                path,
                int(own.seen),
                own[field].values,
                observer_colour(observer.name),
                remarks=_remarks(own, int(trips.goals[index]), shut),
                shut=shut,
                in_view=likely,
                truth=true_world(observer.world, trips, index),
            )
            axes.set_title(f"After {int(own.seen)} of {len(path)} nodes")
    which = f"{agent_name(trips.agent)}, trip {numbers[index]}"
    return save_picture(entitle(figure, f"The {field} of {which}, by {observer.name}"), out)


def _remarks(found: xr.Dataset, goal: int, shut: list[int]) -> dict[int, str]:
    remarks = {goal: "(the goal)"} if goal >= 0 else {}
    for thing in shut[:_MOST_CLOSED]:
        remarks[thing] = "really closed"
        if "closed_now" in found:
            remarks[thing] = f"really closed\nbelieves it: {found.closed_now.values[thing]:.0%}"
    return remarks


def plot_beliefs(
    observer: Observer,
    log: Log,
    *,
    agent: str | int | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw P(believed closed) before each of an agent's first 300 trips, as places by trips.

    If the log is labelled, the agent's true beliefs stand beside the observer's.

    Args:
        agent: the agent's id, which can be left out if the log has no other.
        out: where to save the picture, as PNG, SVG or PDF.
    """
    refuse_picture(out, overwrite=overwrite)
    require_log(log, observer.world.places)
    world, one = observer.world, find_agent(log, agent)
    found = attribute(observer, [one], [0.0])
    if "closed" not in found:
        raise UnsupportedError(f"{observer.name!r} attributes no beliefs. Use the posterior.")
    sources = {TRUE_MIND: truth(world, [one]), observer.name: found}
    colours = {observer.name: observer_colour(observer.name)}
    return save_picture(timeline(world, one.trips, "closed", sources, colours), out)
