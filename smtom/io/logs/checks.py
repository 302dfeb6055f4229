"""Whether one trip of a file fits a world."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.assumptions.route_planners import KShortest, RoutePlanner
from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.conditioned import obstacle_to_gaps
from smtom.bdi.gaps import UNSEEN_START, Gaps, Sightings, bridged, is_gap
from smtom.bdi.logs import Trips
from smtom.bdi.maps.ids import spelled
from smtom.bdi.maps.streets import Streets
from smtom.bdi.tasks.forward import Clue
from smtom.bdi.tasks.paths import PathReader
from smtom.bdi.tasks.table import STOP, TaskTable, table_of
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.logs.nodes import NodeFinder
from smtom.io.logs.records import Misfit, Record


def _closure_met(world: World, path: np.ndarray, goal: int, truth: Sequence[float]) -> str | None:
    """A thing, really closed by `truth` [thing], that a path crosses or arrives at; or None."""
    places = world.places
    if goal >= 0 and not truth[goal]:
        return places.ids[goal]
    edges = world.streets.edges(path)
    for barrier, name in enumerate(places.barriers):
        if not truth[len(places) + barrier] and places.blocks[barrier, edges[edges >= 0]].any():
            return name
    return None


def can_walk(world: World, trips: Trips, trip: int) -> bool:
    """Whether a world allows a trip's path, or for a trip that has not arrived, its beginning."""
    path, goal = trips.paths[trip], trips.goals[trip]
    if world.decides_on_the_way and trips.truth is not None:
        return _closure_met(world, path, goal, trips.truth[trip].tolist()) is None
    return _walkable(world, path, goal, trips.gaps_of(trip))


def _walkable(world: World, path: np.ndarray, goal: int, gaps: Gaps = ()) -> bool:
    """Whether the planner can produce a path, or for a goal of -1, begin with it."""
    if world.decides_on_the_way:  # Any walk along edges may follow from some change of mind.
        return True
    if UNSEEN_START in gaps:  # Only the posterior can tell.
        return True
    allowed = world.planner.allowed.numpy()[path[0]]
    if gaps and isinstance(world.planner, RoutePlanner):  # Its own route need not be the shortest.
        moment = None if goal >= 0 else world.moment
        shown = world.planner.sightings_log_likelihood(Sightings.of(path, gaps), moment)[-1]
        return bool((shown[goal] if goal >= 0 else shown.max()) > -np.inf)
    if goal >= 0:
        return bool(allowed[goal] and world.planner.log_prob(path, goal) > -np.inf)
    likelihood = world.planner.prefix_log_likelihood(path, np.array([len(path)]), world.moment)
    return bool((likelihood.numpy()[0, allowed] > -np.inf).any())


class TaskPathChecker:
    """Turns a record's actions, cells or states into a path and its goal, or raises `Misfit`."""

    def __init__(self, table: TaskTable, streets: Streets) -> None:
        self._table, self._streets, self._reader = table, streets, PathReader.of(table)

    def __call__(self, record: Record, truth: Sequence[float] | None) -> tuple[np.ndarray, int]:
        table, entries = self._table, record.nodes
        if not entries or None in entries:
            raise Misfit("the path is empty, or has an empty entry.", "with no path")
        if len(entries) > LONGEST_ROUTE:
            raise Misfit(f"the path has over {LONGEST_ROUTE:,} steps. Split it.", "too long")
        if record.arrived and is_gap(entries[-1]):
            raise Misfit("its path ends with a gap. Set `arrived` to false.", "with an end missing")
        worlds = np.ones(1, bool)
        if truth is not None and table.has_world_axis:
            worlds = np.array(truth[len(table.goals) :]) != 0  # All, if it is not given.
        try:
            states, clues = self._reader.states(self._reader.entries(entries), worlds)
        except (SmtomError, TypeError) as error:
            text = str(error)
            raise Misfit(text[0].lower() + text[1:], "impossible in the task") from None
        goal = int(table.goal[states[-1]]) if record.arrived or Clue(STOP) in clues else -1
        if record.arrived and goal < 0:
            raise Misfit(
                f"the trip ends in {table.names[states[-1]]}, which is no goal. Set `arrived` to "
                "false if it never arrived.",
                "ending at no place",
                len(entries) - 1,
            )
        path, gaps = states[:1], []
        for state, clue in zip(states[1:], clues, strict=False):
            way = [state]
            if clue.follows_gap:
                if state != path[-1]:
                    way = bridged(self._streets, [path[-1:], way])[0][1:]  # type: ignore[index]
                gaps.append((len(path) - 1, len(path) - 1 + len(way)))
            path += way
        record.gaps = tuple(gaps)
        return np.array(path, np.int32), goal


def path_checker(world: World) -> "PathChecker | TaskPathChecker":
    """The one for the paths of a world with a map."""
    if world.task is None:
        return PathChecker(world)
    return TaskPathChecker(table_of(world.places), world.streets)


class PathChecker:
    """Turns a record's node ids into a path and its goal, or raises `Misfit`."""

    def __init__(self, world: World) -> None:
        streets = world.streets
        self._world, self._at_node = world, world.places.at_node.tolist()
        self._find = NodeFinder(streets)
        self._edges = set(zip(streets.sources.tolist(), streets.targets.tolist(), strict=True))

    def __call__(self, record: Record, truth: Sequence[float] | None) -> tuple[np.ndarray, int]:
        try:
            walked = self._stretch(record)
        except Misfit:  # Few paths have gaps, so they are only looked for now.
            if not any(map(is_gap, record.nodes)):
                raise
            walked, record.gaps = self._through_gaps(record)
        nodes = [node for node, _ in groupby(walked)]
        if len(walked) > LONGEST_ROUTE:
            raise Misfit(f"the path has over {LONGEST_ROUTE:,} nodes. Split it.", "too long")
        goal = self._goal(record, nodes) if record.arrived else -1
        path = np.array(walked, np.int32)
        finds_out = truth is not None and self._world.decides_on_the_way
        if finds_out and (thing := _closure_met(self._world, path, goal, truth or ())):
            raise Misfit(
                f"it arrives at or passes through {thing!r}, which is really closed. Correct "
                "really_closed, or if it only came to look, set `arrived` to false.",
                "using something really closed",
            )
        if not _walkable(self._world, path, goal, record.gaps):
            raise Misfit(
                f"the planner {self._world.planner.kind!r} cannot produce this path. "
                + self._mend(nodes, goal),
                "impossible for the planner",
            )
        return path, goal

    def _stretch(self, record: Record, first: int = 0) -> list[int]:
        """The nodes of a path with no gap, whose entries are counted from `first`."""
        try:
            visited, steps = self._find(record)
            nodes = [node for node, _ in groupby(visited)]  # Standing still repeats a node.
            if not self._edges.issuperset(pairwise(nodes)):
                self._name_jump(visited, steps)
        except Misfit as misfit:
            misfit.step += first
            raise
        return visited if self._world.policy and self._world.policy.pauses else nodes

    def _through_gaps(self, record: Record) -> tuple[list[int], Gaps]:
        if cause := obstacle_to_gaps(self._world):
            raise Misfit(cause, "with a gap")
        entries, parts, firsts = record.nodes, [], []
        if record.arrived and (is_gap(entries[0]) or is_gap(entries[-1])):
            raise Misfit(
                "its path begins or ends with a gap, so it is not a whole trip. Set `arrived` to "
                "false.",
                "with an end missing",
            )
        for unseen, own in groupby(range(len(entries)), lambda step: is_gap(entries[step])):
            if not unseen:
                steps = list(own)
                stretch = replace(record, nodes=[entries[step] for step in steps], arrived=False)
                parts.append(self._stretch(stretch, steps[0]))
                firsts.append(steps[0])
        if not parts:
            raise Misfit("its path has only gaps. Give a node.", "with no path")
        if isinstance(found := bridged(self._world.streets, parts), int):
            ends = (self._world.streets.ids[n] for n in (parts[found - 1][-1], parts[found][0]))
            text = "no way leads from node {} to {}. Check their order, and the map.".format(*ends)
            raise Misfit(text, "with a jump", firsts[found])
        path, gaps = found
        return path, (UNSEEN_START, *gaps) if is_gap(entries[0]) else gaps

    def _name_jump(self, visited: list[int], steps: Sequence[int]) -> None:
        ids = self._world.streets.ids
        for step, (u, v) in zip(steps[1:], pairwise(visited), strict=True):
            if u != v and (u, v) not in self._edges:
                mend = (
                    "That street is one-way in the other direction: use a map for walking."
                    if (v, u) in self._edges
                    else 'List every node that the trip passes, or mark a gap with "...".'
                )
                text = f"the path jumps from node {ids[u]} to {ids[v]} with no edge. {mend}"
                raise Misfit(text, "with a jump", step)

    def _goal(self, record: Record, nodes: list[int]) -> int:
        places, last = self._world.places, len(record.nodes) - 1
        goal, end = self._at_node[nodes[-1]], places.streets.ids[nodes[-1]]
        if len(nodes) == 1 and not self._world.policy:
            raise Misfit(
                f"the trip has only one node, {end}. Is it a stray row, with its agent or trip "
                "misspelt? If it has just begun, set `arrived` to false.",
                "with one node",
            )
        if goal < 0:
            raise Misfit(
                f"the trip ends on node {end}, which is no place. Add a place there, or set "
                "`arrived` to false if it never arrived.",
                "ending at no place",
                last,
            )
        if places.own_place[nodes[0]] == goal and not self._world.decides_on_the_way:
            raise Misfit(
                f"the trip ends at its own start, {places.ids[goal]!r}, which is never a goal. "
                "Split it where it turned back.",
                "ending at the start",
                last,
            )
        named = record.fields.get("goal_poi")
        if named not in (None, places.ids[goal]) and spelled(named) != spelled(places.ids[goal]):
            raise Misfit(
                f"goal_poi is {named!r:.60}, but the path ends at {places.ids[goal]!r} (node "
                f"{end}). Correct one, or use the world that the log was made in.",
                "with another goal_poi",
            )
        return goal

    def _mend(self, nodes: list[int], goal: int) -> str:
        planner = self._world.planner
        if goal >= 0 and nodes[-1] in nodes[:-1]:
            return f"It passes {planner.places.ids[goal]!r} before it ends there: split it."
        if isinstance(planner, KShortest):
            return (
                f"It knows only the {planner.k} shortest routes: for real walks, set "
                'kind = "stepwise" under [planner].'
            )
        if goal < 0 and isinstance(planner, StepPlanner):
            return "It has passed, or cannot reach, every place: split it, or add its goal."
        return 'Try kind = "stepwise" under [planner], which allows any detour.'
