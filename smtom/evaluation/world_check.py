"""What a world implies, and what in it would spoil a study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.sparse.csgraph import connected_components

from smtom.bdi.assumptions.moments import LiveMoment, UniformMoment
from smtom.bdi.assumptions.options import Options
from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.assumptions.starts import HomeStart
from smtom.bdi.assumptions.step_planners import StepPlanner, Stepwise
from smtom.bdi.attrition import dead_ends
from smtom.bdi.maps.units import unit_problems
from smtom.bdi.presets.neutral import suited_temperature
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.randomness import seeded

_STARTS = 2000  # Drawn for a planner whose expected steps are known exactly.
_SIMULATED_STARTS = 12  # For any other, which may search for routes from each.
_TASK_TRIPS = 200
_WANDERS = 3.0  # Times the shortest route's steps.
_ENDLESS = LONGEST_ROUTE / 10  # Expected steps at which some simulated trips never arrive.


def check_world(world: World) -> pd.DataFrame:
    """A row for each place, with findings in `attrs`.

    The columns are `place`, `category`, `node`, `reach` (the share of other nodes with a route to
    it), and the mean `steps` and `shortest_steps` of trips to it from the world's starts.
    `attrs["problems"]` lists what must be mended, `attrs["notes"]` what may be unintended, and the
    rest describes the map, the assumptions and the mean trip. Without a map, the columns are
    `place`, `category` and `has_position`.
    """
    places, streets = world.places, world.streets
    if not places.has_map:
        return _without_map(world)
    steps, shortest = _trip_steps(world) if world.task is None else _task_steps(world)
    rows = pd.DataFrame(
        {
            "place": places.ids,
            "category": [places.categories[category] for category in places.category],
            "node": [streets.ids[node] for node in places.nodes],
            "reach": (np.isfinite(places.distance).sum(axis=0) - 1) / (len(streets) - 1),
            "steps": steps,
            "shortest_steps": shortest,
        }
    )
    mean, least = float(rows["steps"].mean()), float(rows["shortest_steps"].mean())
    problems, notes = places.cut_off(), _links(world)
    problems = unit_problems(streets) + problems if world.task is None else problems
    if not problems:
        never = rows["place"][rows["steps"].isna()]
        cause = "start that was drawn has a route" if world.task is None else "simulated trip came"
        notes += [f"No {cause} to {place!r}." for place in never]
    problems += dead_ends(world) if world.task is None else []
    if mean > _WANDERS * least or rows["steps"].max() > _ENDLESS:
        text = f"Trips take {mean:,.0f} steps where the shortest route takes {least:,.0f}."
        if type(world.planner) is Stepwise and world.task is None:
            text += f" A temperature near {suited_temperature(places):g} suits this map."
        (problems if rows["steps"].max() > _ENDLESS else notes).append(text)
    if not rows["steps"].max() > _ENDLESS:
        problems += _refusals(world)
    if not world.closable.any() and world.task is None:
        notes.append("No belief closes a place, so none can be inferred. See [beliefs].")
    returns = streets.edges(np.column_stack([streets.targets, streets.sources]))
    rows.attrs = {
        "nodes": len(streets),
        "edges": len(streets.lengths),
        "one_way_edges": int((returns < 0).sum()),
        "components": int(connected_components(streets.graph, connection="strong")[0]),
        "characters": list(world.characters),
        "kinds": {role: one.kind for role, one in world.assumptions.items()},
        "steps": mean,
        "shortest_steps": least,
        "problems": problems,
        "notes": notes,
    }
    return rows


def _without_map(world: World) -> pd.DataFrame:
    places = world.places
    placed = np.isfinite(places.streets.position[places.nodes, 0])
    categories = [places.categories[category] for category in places.category]
    rows = pd.DataFrame({"place": places.ids, "category": categories, "has_position": placed})
    notes = []
    if 0 < (lacking := int((~placed[places.listed]).sum())) < len(places.listed):
        notes.append(
            f"{lacking:,} places have no position, and count as being at a usual distance."
        )
    rows.attrs = {
        "characters": list(world.characters),
        "kinds": {role: one.kind for role, one in world.assumptions.items()},
        "problems": _refusals(world),
        "notes": notes,
    }
    return rows


def _trip_steps(world: World) -> tuple[np.ndarray, np.ndarray]:
    """[place] the mean steps of trips to each, and of their shortest routes; NaN if it has none."""
    planner = world.planner
    with seeded("world check"):
        starts = _starts(world, _STARTS if isinstance(planner, StepPlanner) else _SIMULATED_STARTS)
        trip, goal = np.nonzero(planner.allowed.numpy()[starts])
        if isinstance(planner, StepPlanner):
            steps = planner.expected_steps()[starts[trip], goal]
        elif len(trip):
            steps = (planner.sample(starts[trip], goal) >= 0).sum(axis=1) - 1
        else:
            steps = np.zeros(0)
    points = replace(world.places, areas={}, elsewhere=-1)  # An area's own node stands for it.
    direct = Stepwise(temperature=Stepwise.parameters()["temperature"][0]).bind(points)
    return _means_by_goal(world, goal, steps, direct.expected_steps()[starts[trip], goal])


def _task_steps(world: World) -> tuple[np.ndarray, np.ndarray]:
    """The same from simulated trips, since a task has no planner apart from its agent."""
    draws = draw(world, _TASK_TRIPS, [1], seed="world check")
    goal, routes = draws.goal[:, 0], draws.routes[0]
    shortest = world.places.distance[routes[:, 0], goal]
    return _means_by_goal(world, goal, (routes >= 0).sum(1) - 1, shortest)


def _means_by_goal(
    world: World, goal: np.ndarray, steps: np.ndarray, shortest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    both = pd.DataFrame({"steps": steps, "shortest": shortest})
    means = both.groupby(goal).mean().reindex(range(len(world.places)))
    return means["steps"].to_numpy(float), means["shortest"].to_numpy(float)


def _starts(world: World, count: int) -> np.ndarray:
    """[count] nodes: a quarter open a spell, and the rest follow a trip to some place."""
    if world.start.keywords:
        return np.concatenate([r[:, 0] for r in draw(world, count // 4, [4], seed="starts").routes])
    home, opening = world.start.home().sample((count,)), count // 4
    ends = Options(torch.from_numpy(world.places.nodes)).sample((count - opening,))
    parts = []
    for homes, previous in ((home[:opening], None), (home[opening:], ends)):
        start = world.start.start(homes, previous)
        parts.append(start.expand(homes.shape).sample() if isinstance(start, Options) else start)
    return torch.cat(parts).numpy()


def _links(world: World) -> list[str]:
    """Notes on places with no route between them, where trips go from place to place."""
    if not isinstance(world.start, HomeStart):
        return []
    ids, allowed = world.places.ids, world.planner.allowed.numpy()[world.places.nodes]
    notes = []
    for place, name in enumerate(ids):
        beyond = [repr(ids[goal]) for goal in np.flatnonzero(~allowed[place]) if goal != place]
        if 0 < len(beyond) < len(ids) - 1:  # A place that leads to none is among the dead ends.
            listed = ", ".join(beyond[:5])
            if len(beyond) > 5:
                listed += f" and {len(beyond) - 5} more"
            notes.append(f"From {name!r} there is no route to {listed}.")
    return notes


def _refusals(world: World) -> list[str]:
    """What the simulator or the posterior says on meeting a few trips, if it refuses them."""
    try:
        log = draw(world, 3, [3, 2], seed="world check").log(world)
        posterior = Posterior(world, particles=200)
        for trips, _ in log:
            if world.routes_are_shared and type(world.moment) in (UniformMoment, LiveMoment):
                list(posterior.chain(trips, 0))  # Those suit any such planner.
            else:
                posterior(trips, trips.seen([0.5]))
    except SmtomError as error:
        return [str(error)]
    return [] if log else ["No simulated agent has a goal. Open more places, or connect them."]
