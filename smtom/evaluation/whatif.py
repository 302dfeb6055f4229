"""Edit a belief or a desire, and see the goal before and after: exactly, and by a network."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from smtom.amortized.runs.reading import Reading
from smtom.amortized.runs.run import Run
from smtom.bdi.assumptions.route_planners import RoutePlanner
from smtom.bdi.logs import Log, Trips, find_agent, require_log
from smtom.bdi.watching import before_any_step, watching, without_moment
from smtom.bdi.world import World
from smtom.btom.counterfactuals import QUESTIONS, Edit, answer, standing
from smtom.btom.ignored_edits import require_effect
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, UnsupportedError
from smtom.evaluation.attributions import frame, watched_at_start
from smtom.evaluation.edits import (
    Want,
    as_order,
    as_supposition,
    edited_things,
    open_or_closed,
    wanted_desire,
)
from smtom.evaluation.guarded import NETWORK, POSTERIOR
from smtom.evaluation.likeliest import require_room
from smtom.randomness import seeded
from smtom.workers import SERIAL, Workers

ANSWERED, IMPOSSIBLE, NO_GOAL = "answered", "impossible prefix", "no goal"
DISTRIBUTIONS = ("before", "unedited", "after", "exact_before", "exact_after")
_SOURCES = ("trusted", "doubt", "answered_by")


def whatif(
    observer: Posterior | Run,
    log: Log,
    *,
    close: Iterable[str] = (),
    open: Iterable[str] = (),
    want: Want | None = None,
    really_close: Iterable[str] = (),
    really_open: Iterable[str] = (),
    question: str = "reinterpret",
    reveal: float = 0.5,
    agent: str | int | None = None,
    trip: int | None = None,
    posterior: Posterior | None = None,
    uncorrected: bool = False,
    workers: Workers = SERIAL,
    progress: bool = False,
) -> xr.Dataset:
    """Each trip's goal distribution before and after an edit of the mind, in the log's order.

    Args:
        observer: a `Posterior`, or a run whose answers are given beside the posterior's.
        close: places or barriers that the agent now believes closed.
        open: places or barriers that the agent now believes open.
        want: a new desire: a category, or weights by place name or in the order of the places.
        really_close: places or barriers that are now really closed, as the agent may see. The world
            needs a `truth`.
        really_open: places or barriers that are now really open.
        question: "reinterpret" explains the same prefix by the edited mind. "replan" lets that
            mind choose afresh where the agent stands.
        agent: the id of the only agent to ask about. If it is left out, all are asked about.
        trip: ask only about each agent's trip with this number, from 0.
        posterior: the exact observer to set beside a run.
        uncorrected: give a run's own answers, even for the trips that it does not trust.

    Returns:
        `before` and `after` [trip, place], NaN where there is no answer. With a run they are the
        run's, and the posterior's are `exact_before` and `exact_after`. Three more [trip] are
        always the posterior's: `status` ("answered", "impossible prefix" or "no goal"), `dropped`
        (the share of minds left with no goal) and `error` (Monte Carlo, in total variation).
        Under "replan" with an edit, `unedited` is the posterior's answer without it.
        For a trip that a run does not trust, or that has gaps or no answer, `before` and `after`
        are the posterior's too, and `answered_by` [trip] says so.
    """
    if not isinstance(observer, Posterior | Run):
        raise UnsupportedError(
            f"whatif cannot edit the mind of the observer {getattr(observer, 'name', observer)!r}. "
            "Give it a `Posterior` or a run."
        )
    run = observer if isinstance(observer, Run) else None
    exact = observer if isinstance(observer, Posterior) else posterior or Posterior(observer.world)
    world, places = exact.world, exact.world.places
    edit = Edit(
        belief=open_or_closed(places, close, open),
        desire=None if want is None else wanted_desire(places, want),
        truth=open_or_closed(places, really_close, really_open),
    )
    if question not in QUESTIONS:
        raise SmtomError(f"There is no question {question!r}. Ask {' or '.join(QUESTIONS)}.")
    if run is not None:
        run.require(world)
        _require_answer(run, edit, question)
    require_log(log, world.places)
    log, asked = _chosen(log, agent, trip)
    if traces := [trips for trips, _ in log if trips.is_trace]:
        raise UnsupportedError(
            f"{traces[0].where(0)}: whatif needs a trip's start, and this one's was not seen. "
            "Leave the trip out."
        )
    require_room(log, len(places), "Ask about one agent, with --agent.")
    require_effect(world, edit, question, log)
    ask = partial(_answers, log=log, asked=asked, edit=edit, question=question, reveal=reveal)
    ask = partial(ask, run=run, uncorrected=uncorrected, workers=workers, progress=progress)
    at_start = np.concatenate([before_any_step(trips, [reveal])[:, 0] for trips, _ in log])
    at_start = at_start[np.concatenate(asked)]
    found = watched_at_start(ask, exact, watching(exact), xr.Variable("trip", at_start))
    found.attrs = {
        "question": question,
        "reveal": reveal,
        "edit": as_order(places, edit),
        "supposition": as_supposition(places, edit),
        "observer": observer.name,
        "edited": edited_things(places, edit),
    }
    return found.sortby("line")


def _answers(
    exact: Posterior,
    *,
    run: Run | None,
    log: Log,
    asked: Sequence[np.ndarray],
    edit: Edit,
    question: str,
    reveal: float,
    uncorrected: bool,
    workers: Workers,
    progress: bool,
) -> xr.Dataset:
    """The variables of `whatif`, for the trips that are asked [agent][trip] about."""
    world = exact.world
    cuts = [trips.seen([reveal]) for trips, _ in log]
    # Replanning drops the prefix's evidence too, so `before` is not what the edit alone changes.
    edits = [edit]
    if question == "replan" and (edit.channels or edit.truth is not None):
        edits.append(Edit())
    tasks = (
        (trips, seen, [replace(one, asked=own) for one in edits], [question])
        for (trips, _), seen, own in zip(log, cuts, asked, strict=True)
    )
    parts = workers.map(partial(answer, exact), tasks)
    answers = list(tqdm(parts, total=len(log), leave=False, disable=not progress, delay=2))
    before = np.vstack([part.before[:, 0] for part in answers])
    after = np.vstack([part.after[:, 0, 0, 0] for part in answers])
    dropped = np.concatenate([part.dropped[:, 0].ravel() for part in answers]).clip(0, 1)
    nodes = [standing(trips, seen) for (trips, _), seen in zip(log, cuts, strict=True)]

    goals, sources = {"before": before, "after": after}, {}
    if run is not None:
        readings = [
            run.read(trips, seen, seed=run.seed) for (trips, _), seen in zip(log, cuts, strict=True)
        ]
        edited = map(partial(read_edited, edit=edit, question=question), readings, nodes)
        own = {
            "before": np.vstack([reading.goal()[:, 0] for reading in readings]),
            "after": np.vstack([part[:, 0] for part in edited]),
        }
        if run.world.moment.needs_length and not world.moment.needs_length:  # It is watching.
            paths, seen = [path for trips, _ in log for path in trips.paths], np.vstack(cuts)
            for name in own if question == "reinterpret" else ["before"]:
                own[name] = without_moment(run.world, own[name][:, None], paths, seen)[:, 0]
        gaps = np.concatenate([trips.has_gaps for trips, _ in log])
        sources = _sources(readings, np.isnan(after[:, 0]) | gaps, uncorrected=uncorrected)
        replaced = sources["answered_by"][:, None] == POSTERIOR
        own = {name: np.where(replaced, goals[name], values) for name, values in own.items()}
        goals = own | {f"exact_{name}": values for name, values in goals.items()}
    failure = np.where(dropped > 1 - 1e-9, NO_GOAL, IMPOSSIBLE)
    found = frame(world, log).assign(
        {name: (("trip", "place"), values) for name, values in goals.items()}
    )
    found = found.assign({name: ("trip", values) for name, values in sources.items()})
    if len(edits) > 1:
        found["unedited"] = ("trip", "place"), np.vstack([one.after[:, 1, 0, 0] for one in answers])
    found["status"] = "trip", np.where(np.isnan(after[:, 0]), failure, ANSWERED)
    found["dropped"] = "trip", dropped
    found["error"] = "trip", np.concatenate([part.error[:, 0].ravel() for part in answers])
    found.coords["seen"] = "trip", np.concatenate(cuts)[:, 0]
    found.coords["node"] = "trip", np.concatenate(nodes)[:, 0]
    return found.isel(trip=np.concatenate(asked))


def records(found: xr.Dataset, world: World) -> Iterator[dict[str, Any]]:
    """A record for each trip of `whatif`'s result. A distribution with no answer is None.

    Under "replan", `route` has the node ids from where the agent stands to the likeliest goal.
    """
    names = [name for name in DISTRIBUTIONS if name in found]
    columns = {name: found[name].values for name in found.variables}
    for row, number in enumerate(columns["number"].tolist()):
        record: dict[Any, Any] = {"agent_id": columns["agent"][row], "trip": number}
        record["question"] = found.attrs["question"]
        for name in names:
            shares = dict(zip(world.places.ids, columns[name][row].tolist(), strict=True))
            record[name] = None if np.isnan(columns[name][row]).any() else shares
        record |= {name: columns[name][row].item() for name in ("status", "dropped", "error")}
        record |= {name: columns[name][row].item() for name in _SOURCES if name in found}
        if record["question"] == "replan":
            route = planned_route(world, int(columns["node"][row]), columns["after"][row])
            record["route"] = [world.streets.json_ids[node] for node in route] or None
        yield record


def planned_route(world: World, node: int, goal: np.ndarray) -> list[int]:
    """The nodes from a node to the likeliest of goal [place]; none if that is NaN.

    It is the planner's likeliest route if it lists them, and otherwise one of its draws. There is
    none where the route depends on the mind, as it does with sight, a policy or traits.
    """
    if np.isnan(goal).any() or world.routes_are_evidence:
        return []
    planner, place = world.planner, int(goal.argmax())
    if isinstance(planner, RoutePlanner):
        return max(map(np.asarray, planner.routes(node, place)), key=planner.utility).tolist()
    with seeded("replan", node, place):
        route = planner.sample(np.array([node]), np.array([place]))[0]
    return route[route >= 0].tolist()


def _require_answer(run: Run, edit: Edit, question: str) -> None:
    """Refuse an edit or a question that a network has no means to answer."""
    if edit.truth is not None:
        raise UnsupportedError(
            f"The truth is no channel of the model {run.name!r}. Drop --run for the exact answer."
        )
    for channel in edit.channels:
        if channel not in run.network.channels():
            raise UnsupportedError(
                f"The model {run.name!r} has no {channel} channel to edit. Use a run of 'bdi', or "
                "drop --run for the exact answer."
            )
    if question == "replan" and not run.network.has_rule:
        raise UnsupportedError(
            f"The goal head of {run.path} ({run.name!r}) lacks the choice rule, so it cannot "
            "replan. Ask --question reinterpret, or use a bottleneck trained with --head rule."
        )


def read_edited(reading: Reading, nodes: np.ndarray, edit: Edit, question: str) -> np.ndarray:
    """[trip, reveal, place] a network's answer, standing on nodes [trip, reveal]; NaN if none."""
    desire = belief = None
    if "desire" in edit.channels and reading.desire is not None:
        desire = edit.on_desire(reading.desire)
    if "belief" in edit.channels and reading.belief is not None:
        belief = edit.on_belief(reading.belief)
    if question == "reinterpret":
        return reading.goal(desire=desire, belief=belief)
    choice = np.stack([reading.choice(at, desire=desire, belief=belief) for at in nodes.T], 1)
    return np.where(choice.any(-1, keepdims=True), choice, np.nan)


def _sources(
    readings: Sequence[Reading], unanswerable: np.ndarray, *, uncorrected: bool
) -> dict[str, np.ndarray]:
    """[trip] `answered_by`, and `trusted` and `doubt` if the run can tell.

    A network gives numbers even for an `unanswerable` [trip] question, since it knows no planner,
    and reads the guess in a gap as if it had been seen.
    """
    each = [reading.trust() for reading in readings]
    found = {name: np.concatenate([own[name][:, 0] for own in each]) for name in each[0]}
    trusted = found.get("trusted", np.ones(sum(len(own.start) for own in readings), bool))
    by_network = (trusted & ~unanswerable) | uncorrected
    return found | {"answered_by": np.where(by_network, NETWORK, POSTERIOR)}


def _chosen(log: Log, agent: str | int | None, trip: int | None) -> tuple[Log, list[np.ndarray]]:
    """The agents that are asked about, each with its mask [trip]."""

    def mask(trips: Trips) -> np.ndarray:
        return np.ones(len(trips), bool) if trip is None else trips.numbers == trip

    named = log if agent is None else [find_agent(log, agent)]
    if not (kept := [one for one in named if mask(one.trips).any()]):
        last = max(int(trips.numbers[-1]) for trips, _ in named)
        raise SmtomError(f"There is no trip {trip}. An agent's trips are numbered 0 to {last}.")
    return kept, [mask(trips) for trips, _ in kept]
