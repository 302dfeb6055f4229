"""What a closure would do to a whole population: its next days, simulated with it and without."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.stats import t as student
from torch import Tensor
from tqdm import tqdm

from smtom.bdi.days import MOST_DAYS, batches, rounds, schedule_of, trip_times
from smtom.bdi.facts import Facts
from smtom.bdi.held_out import needs_fitting
from smtom.bdi.logs import Log, Trips, in_id_order, require_log
from smtom.bdi.maps.places import Places
from smtom.bdi.situation import FIRST_HOUR, situations_of
from smtom.bdi.world import World
from smtom.btom.engines import has_closed_form, listed_draws
from smtom.btom.fit.fitting import plausible_worlds
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, UnsupportedError
from smtom.evaluation.draws import chain_draws
from smtom.randomness import seeded, stream
from smtom.workers import SERIAL, Workers

_FEWEST_LIVES = 200  # In one simulation. The agents of a smaller log each live several times.


class Closure(NamedTuple):
    """Expected totals over a population's next days, without a closure and with it.

    Both tables have the columns `before`, `after` and `change`, and for each a 95% interval, as
    `change_low` and `change_high`. The rows with the largest change come first.

    Attributes:
        places: the visits to each `place`, with its `category`.
        streets: the trips along each street between the nodes `u` and `v`, in either direction.
            It leaves out those that nobody took, and is empty without a map.
        closed: the names of the places that are closed.
        shut: the streets that are closed, as pairs of node ids.
        notes: sentences on what was simulated.
    """

    places: pd.DataFrame
    streets: pd.DataFrame
    closed: list[str]
    shut: list[tuple[Hashable, Hashable]]
    notes: list[str]


class _Study(NamedTuple):
    """All that the simulations of one closure share."""

    log: list[Trips]
    starts: np.ndarray  # [agent]
    closed: list[int]
    open_edges: np.ndarray  # [edge]
    days: int
    seed: int


def closure(
    world: World,
    log: Log,
    *,
    close: Collection[str] = (),
    streets: Collection[Sequence[Hashable]] = (),
    days: int = 7,
    draws: int = 20,
    seed: int = 0,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> Closure:
    """Visits to places and flows along streets in a log's next days, with a closure and without.

    Every agent carries on from its last trip, knows of the closure, and makes as many trips as it
    otherwise would. The intervals cover the uncertainty of the fitted parameters, and the error of
    the simulation. No real closure has been used to test the answer.

    Args:
        world: a fitted world.
        log: the population, including the trips that the world was fitted to.
        close: the places, or barriers, to close.
        streets: the streets to close, each as the ids of the nodes along it, two or more.
        days: how many days each agent lives on.
        draws: how many plausible sets of the world's parameters are simulated, for the intervals.
        seed: fixes everything random.
        workers: the processes or the cluster that run the simulations.
        progress: draw a progress bar.
    """
    places = world.places
    require_log(log, places)
    _require_answer(world, log, days, draws)
    closed, open_edges = _closed(places, [close] if isinstance(close, str) else close, streets)
    agents = [trips for trips, _ in in_id_order(log)]
    starts = np.array([_last_open_node(places, trips, closed) for trips in agents])
    study = _Study(agents, starts, closed, open_edges, days, seed)
    worlds, uncertainty = _worlds(world, log, draws, seed, workers)
    copies = math.ceil(_FEWEST_LIVES / len(agents))
    minds = _minds(world, agents, (draws, copies), seed)
    tasks = ((one, n, {k: v[n] for k, v in minds.items()}) for n, one in enumerate(worlds))
    results = workers.map(partial(_totals, study), tasks)
    shown = tqdm(results, "closure", draws, leave=False, disable=not progress)
    # Each is [draw, before or after, place or edge].
    visits, flows = map(np.stack, zip(*shown, strict=True))

    names = {"place": places.ids, "category": [places.categories[k] for k in places.category]}
    lost = float((visits[:, 0] - visits[:, 1]).sum(1).mean())
    period = "This is the next day" if days == 1 else f"These are the next {days:,} days"
    notes = [
        f"{period} of {len(agents):,} agents, who all know of the closure.",
        uncertainty,
    ]
    if not schedule_of(world).hours:
        notes.append("The log's hours are unknown, so all keep daytime ones.")
    if lost > 0.05:
        notes.append(f"{lost:,.1f} trips find no place that can be reached.")
    notes.append("This is what the model implies. It has not been tested against a real closure.")
    ids = places.streets.own_ids
    sources, targets = places.streets.sources[~open_edges], places.streets.targets[~open_edges]
    shut = {(min(pair), max(pair)) for pair in zip(sources, targets, strict=True)}
    return Closure(
        places=_table(names, visits),
        streets=_street_table(places, flows),
        closed=[places.ids[place] for place in closed],
        shut=[(ids[u], ids[v]) for u, v in sorted(shut)],
        notes=notes,
    )


def _require_answer(world: World, log: Log, days: int, draws: int) -> None:
    if world.decides_on_the_way:
        raise UnsupportedError(
            "Agents with sight or a policy find out about a closure on their way. Ask about them "
            "trip by trip, with `smtom whatif --really-close`."
        )
    if needs_fitting(world, log):
        raise SmtomError("This world has learned nothing yet. Run `smtom fit`, and use its world.")
    if not (1 <= days <= MOST_DAYS and 5 <= draws <= 1000):
        raise SmtomError(f"Give 1 to {MOST_DAYS:,} days, and 5 to 1,000 draws.")


def _closed(
    places: Places, names: Collection[str], streets: Collection[Sequence[Hashable]]
) -> tuple[list[int], np.ndarray]:
    """The places that are closed, and [edge] whether each is open."""
    if not (names or streets):
        raise SmtomError("Give something to close, with --close or --street.")
    things = sorted({places.thing(str(name)) for name in names})
    shut = places.blocks[[thing - len(places) for thing in things if thing >= len(places)]].any(0)
    for nodes in streets:
        places.require_map("Closing a street")
        is_list = isinstance(nodes, Sequence) and not isinstance(nodes, str)
        pairs = list(pairwise(nodes)) if is_list else []
        shut |= places.with_barriers({f"street {nodes}": pairs}).blocks[0]
    closed = [thing for thing in things if thing < len(places)]
    if len(closed) == len(places):
        raise SmtomError("That closes every place. Leave one open.")
    return closed, ~np.asarray(shut)


def _last_open_node(places: Places, trips: Trips, closed: list[int]) -> int:
    """Where an agent carries on from: the last node of its log that is in no closed place."""
    for path in reversed(trips.paths):
        if len(nodes := path[~np.isin(places.at_node[path], closed)]):
            return int(nodes[-1])
    others = np.flatnonzero(~np.isin(places.at_node, closed))
    metres = places.streets.metres
    return int(others[np.linalg.norm(metres[others] - metres[trips.starts[0]], axis=1).argmin()])


def _worlds(
    world: World, log: Log, count: int, seed: int, workers: Workers
) -> tuple[list[World], str]:
    """Worlds with plausible parameters, and a sentence on what the intervals then cover."""
    if not world.learned:
        note = "The world was not fitted, so the intervals take its numbers as true."
        return [world] * count, note
    masks = world.learned.among(world.streets, [trips for trips, _ in log])
    learned = [
        one.select(np.flatnonzero(own)) for one, own in zip(log, masks, strict=True) if own.any()
    ]
    if not learned and not world.learned.unrecorded:
        raise SmtomError(
            "The intervals rest on the trips that the world was fitted to, and the log has none of "
            "them. Give that log, or fit the world to this one."
        )
    worlds = plausible_worlds(world, learned or log, count, seed, workers=workers)
    return worlds, "The intervals cover the parameters' uncertainty, but not that of the counts."


def _minds(world: World, log: list[Trips], shape: tuple[int, int], seed: int) -> dict[str, Tensor]:
    """[draw, copy, agent, ...] characters and traits from each agent's posterior."""
    count = shape[0] * shape[1]
    with seeded("closure", seed, "minds"):
        if has_closed_form(world):
            drawn = listed_draws(world, log, count)
        else:
            each = [chain_draws(Posterior(world, seed=seed), trips).sites for trips in log]
            picks = [torch.randint(len(own["character"]), (count,)) for own in each]
            drawn = {
                n: torch.stack([own[n][p] for own, p in zip(each, picks, strict=True)])
                for n in each[0]
            }
    return {name: value.transpose(0, 1).unflatten(0, shape) for name, value in drawn.items()}


def _totals(
    study: _Study, world: World, draw: int, minds: Mapping[str, Tensor]
) -> tuple[np.ndarray, np.ndarray]:
    """[2, place] visits and [2, edge] flows, before and after, with the same random numbers."""
    copies, streets = len(minds["character"]), world.streets
    visits, flows = np.zeros((2, len(world.places))), np.zeros((2, len(streets.lengths)))
    cases = [(world, []), (without_streets(world, study.open_edges), study.closed)]
    for batch in batches(world, copies * len(study.log)):
        agents, key = np.array(batch) % len(study.log), ("closure", study.seed, draw, batch.start)
        distinct, slot = np.unique(agents, return_inverse=True)
        log = [study.log[agent] for agent in distinct]
        times = _next_times(world, log, slot, study.days, stream(*key))
        past = _past(world, log).take(distinct.shape, slot)
        past |= {"start": torch.from_numpy(study.starts[agents])}
        mind = {
            name: value.flatten(0, 1)[batch.start : batch.stop] for name, value in minds.items()
        }
        for case, (variant, closed) in enumerate(cases):
            for _, facts, chances in rounds(
                variant, times, key, mind=mind, past=past, closed=closed
            ):
                assert chances is not None
                visits[case] += chances.expand(*facts["goal"].shape, -1).sum(0).numpy()
                edges = streets.edges(facts["route"].numpy())
                flows[case] += np.bincount(edges[edges >= 0], minlength=flows.shape[1])
    return visits / copies, flows / copies


def without_streets(world: World, open_edges: np.ndarray) -> World:
    """A world on its map with only some edges [edge]. Nodes and places keep their numbers."""
    if open_edges.all():
        return world
    places = replace(world.places.with_edges(open_edges), barriers={})
    return world.replace(places=places, planner=world.planner.on_fewer_streets(places))


def _next_times(
    world: World, log: list[Trips], agents: np.ndarray, days: int, rng: np.random.Generator
) -> np.ndarray:
    """[agent, trip] the times of the trips in the days after the last of some agents [agent]."""
    schedule = schedule_of(world)
    times = [trips.covariates.get("time", np.array([FIRST_HOUR])) for trips in log]
    last = np.array([own[-1] for own in times])[agents]
    rates = np.array([schedule.likely_rates(own) for own in times])[agents]
    first = schedule.next(last, rng.exponential(size=len(agents)), rates)
    return trip_times(world, first, last + 24 * days, rates, rng)


def _past(world: World, log: list[Trips]) -> Facts:
    """[agent] what each recalls once its log has ended."""
    pieces = ((trips.with_next(), np.array([len(trips)])) for trips in log)
    return situations_of(world, pieces).only(("earlier", "trail"))


def _table(names: Mapping[str, Sequence[Hashable]], totals: np.ndarray) -> pd.DataFrame:
    """Means and 95% intervals of totals [draw, 2, row]."""
    draws, columns = len(totals), dict[str, np.ndarray]()
    width = student.ppf(0.975, draws - 1) * np.sqrt(1 + 1 / draws)
    cases = {"before": totals[:, 0], "after": totals[:, 1], "change": totals[:, 1] - totals[:, 0]}
    for name, values in cases.items():
        mean, margin = values.mean(0), width * values.std(0, ddof=1)
        low = mean - margin if name == "change" else (mean - margin).clip(min=0)
        columns |= {name: mean, f"{name}_low": low, f"{name}_high": mean + margin}
    emptied = ~totals[:, 1].any(0)  # What nobody uses afterwards cannot have gained.
    columns["change_high"][emptied] = 0.0 - columns["before_low"][emptied]
    table = pd.DataFrame({**names, **columns})
    return table.sort_values(
        "change", key=lambda change: -change.abs(), kind="stable", ignore_index=True
    )


def _street_table(places: Places, flows: np.ndarray) -> pd.DataFrame:
    """`_table` for flows [draw, 2, edge], with the two directions of a street added up."""
    streets, used = places.streets, np.flatnonzero(flows.any((0, 1)))
    ends = np.sort(np.column_stack([streets.sources[used], streets.targets[used]]), axis=1)
    pairs, street = np.unique(ends, axis=0, return_inverse=True)
    totals = np.zeros((len(pairs), *flows.shape[:2]))
    np.add.at(totals, street, np.moveaxis(flows[..., used], -1, 0))
    u, v = ([streets.own_ids[node] for node in column] for column in pairs.T)
    return _table({"u": u, "v": v}, np.moveaxis(totals, 0, -1))
