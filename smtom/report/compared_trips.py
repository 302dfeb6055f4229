"""The trips on `compare`'s page: a few whole agents, and every one of its disagreements."""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from smtom.bdi.logs import find_agent
from smtom.bdi.observer import Observer
from smtom.evaluation.attributions import truth
from smtom.evaluation.comparison import Comparison
from smtom.report import curves, explorer, tables
from smtom.report.explorer import Listing
from smtom.report.page import Section
from smtom.report.timelines import TRUE_MIND, agent_name, timeline

_AGENTS = 4  # Of the headline split. Each other split has one.
_MOST_TRIPS = 100  # Of each.
_DISAGREEMENTS = (
    "Each method's trips that are farthest from the posterior. Click a row to see the two goals, "
    "or the two beliefs, on the map. The gap is total variation at the worst reveal for goals, and "
    "the mean absolute difference for closures. The place is where they differ most, and “true” "
    "says whether it was the goal, or believed closed."
)


def trip_sections(comparison: Comparison, look: curves.Looks) -> list[Section]:
    """The map, and the table of disagreements whose rows lead to it."""
    world, worst = comparison.posterior.world, comparison.tables["disagreements"]
    names = ["posterior", *comparison.methods]
    colours = {name: look[name]["color"] for name in names}
    listings, menu = list[Listing](), []
    for split in sorted(comparison.logs, key=lambda split: split != comparison.headline):
        title, own = tables.split_title(split, comparison.misspecified), worst["split"] == split
        listings += _agents(comparison, split, names)
        listing, links = _disagreements(comparison, split, names, worst[own], len(listings))
        listings.append(listing)
        table = {f"Disagreements on {title}": _readable(worst[own])}
        menu.append(Section(title, tables=table, links=links))

    sides = [explorer.Side(name, colours[name]) for name in names]
    shown = explorer.explorer(world, sides, listings, first=explorer.opening(listings))
    return [
        Section(
            "Trips on the map",
            explorer.introduction(world),
            explorer=shown,
            data=_timeline(comparison, colours),
        ),
        Section("Disagreements", _DISAGREEMENTS, menu=menu, data={"disagreements": worst}),
    ]


def _timeline(comparison: Comparison, colours: dict[str, str]) -> dict[str, Figure]:
    """The beliefs of the headline split's first agent, as a figure to save."""
    world, split = comparison.posterior.world, comparison.headline
    title = tables.split_title(split, comparison.misspecified)
    scored = comparison.attributions[split]["posterior"]
    first = find_agent(comparison.logs[split], scored.agent.values[0])
    first = first.select(scored.history.values[scored.agent.values == first.trips.agent])
    sources = {TRUE_MIND: truth(world, [first])}
    sources |= {name: comparison.attributions[split][name] for name in colours}
    drawn = timeline(world, first.trips, "closed", sources, colours, split=title)
    return {f"Beliefs of {agent_name(first.trips.agent)} in {title}": drawn}


def _agents(comparison: Comparison, split: str, names: list[str]) -> list[Listing]:
    """A split's first agents, asked about again at every reveal if all the methods can be."""
    scored = set(comparison.attributions[split]["posterior"].agent.values)
    log = [agent for agent in comparison.logs[split] if agent.trips.agent in scored]
    log = log[: _AGENTS if split == comparison.headline else 1]
    observers: dict[str, Observer] = {"posterior": comparison.posterior, **comparison.runs}
    if observers.keys() >= set(names):
        answers = [explorer.along_trips(observers[name], log) for name in names]
    else:
        agents = {trips.agent for trips, _ in log}
        first = [a in agents for a in comparison.attributions[split]["posterior"].agent.values]
        answers = [comparison.attributions[split][name].isel(trip=first) for name in names]
    kept = set(explorer.trip_keys(comparison.attributions[split]["posterior"]))
    rows = [row for row, key in enumerate(explorer.trip_keys(answers[0])) if key in kept]
    trips = explorer.mapped_trips(comparison.posterior.world, log, answers, rows)
    return [
        Listing(f"{split}: {agent_name(agent)}", [*map(_with_history, own[:_MOST_TRIPS])])
        for agent, own in explorer.by_agent(trips).items()
    ]


def _disagreements(
    comparison: Comparison, split: str, names: list[str], worst: pd.DataFrame, position: int
) -> tuple[Listing, list[dict[str, float | str]]]:
    """A split's disagreements as the listing at this position, and each row's link into it."""
    world = comparison.posterior.world
    answers = [comparison.attributions[split][name] for name in names]
    row_of = {key: row for row, key in enumerate(explorer.trip_keys(answers[0]))}
    rows = [row_of[key] for key in zip(worst["agent"], worst["trip"], strict=True)]
    distinct = list(dict.fromkeys(rows))
    trips = [
        replace(_with_history(trip), name=f"{agent_name(trip.trips.agent)}, {trip.name}")
        for trip in explorer.mapped_trips(world, comparison.logs[split], answers, distinct)
    ]
    links = [
        {
            "listing": position,
            "trip": distinct.index(row),
            "reveal": 0.5 if pd.isna(line.reveal) else line.reveal,
            "side": names.index(line.method),
            "place": world.places.thing(line.place),
            "aim": line.forecast,
        }
        for row, line in zip(rows, worst.itertuples(), strict=True)
    ]
    return Listing(f"{split}: disagreements", trips, timeline=False), links


def _with_history(trip: explorer.MappedTrip) -> explorer.MappedTrip:
    in_spell = trip.trips.spell_positions[trip.index]
    return replace(trip, note=f"Earlier trips: {trip.index}, of which {in_spell} in this spell.")


def _readable(worst: pd.DataFrame) -> pd.DataFrame:
    return worst.drop(columns=["split", "truth"]).assign(
        reveal=worst["reveal"].map("{:.0%}".format, na_action="ignore"),
        true=worst["truth"].round().map({0: "no", 1: "yes"}),
    )
