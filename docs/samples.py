"""What lets the manual's blocks run in seconds: small files, and small efforts.

A page asks for files by name, as in `<!-- given: town.toml trips.jsonl -->`.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import click
import networkx as nx
import numpy as np
import pandas as pd

import smtom
from examples import commuters
from smtom.bdi.presets import campus

SMALL_EXAMPLES = {"commuters": {"people": 3, "days": 2}}  # Arguments of their `main`.
_STEPS, _AGENTS, _PARTICLES, _CAMPUS_NODES = 1, 1, 50, 130
_SHORT_SPLITS = {
    "agent": ({"train": 1, "val": 1, "test": 1}, None),
    "new_agent": ({"test_new_agent": 1}, None),
}


@contextlib.contextmanager
def small() -> Iterator[None]:
    """Train briefly, simulate and sample little, use one process, and shrink the built-in map."""
    choose, compare_worlds = smtom.Settings.choose, smtom.compare_worlds

    def briefly(*arguments, **options):
        least = {"steps": _STEPS, "epochs": None, "agents": _AGENTS}
        return choose(*arguments, **options).model_copy(update=least)

    def only_counted(worlds, log, *, fix=(), **options):
        parts = next(iter(worlds.values())).assumptions
        counts = [f"{role}.counts" for role, part in parts.items() if hasattr(part, "counts")]
        return compare_worlds(worlds, log, fix=[*fix, "all"], free=counts, **options)

    with (
        patch.object(smtom.Settings, "choose", briefly),
        short_training_logs(),
        patch("smtom.amortized.training.tuning._MOST_EPOCHS", 1),
        blank_figures(),
        patch.object(smtom, "compare_worlds", only_counted),
        patch("smtom.evaluation.checking._SPELLS", (2,)),
        patch("smtom.evaluation.contracts._PAIRS", 2),
        patch("smtom.evaluation.guide_calibration._SPELLS", (2,)),
        _at_most(smtom.Posterior, "particles", _PARTICLES),
        _at_most(smtom.Workers, "jobs", 1),
        patch("smtom.bdi.presets.paper.campus_streets", _small_campus),
        patch("smtom.io.worlds.file.campus_streets", _small_campus),
    ):
        yield


@contextlib.contextmanager
def smallest() -> Iterator[None]:
    """The same, and give each simulated agent only a few trips."""
    with small(), patch.multiple("smtom.bdi.splits", _GROUPS=_SHORT_SPLITS, _PRIOR_SPELLS=4):
        yield


def short_training_logs() -> contextlib.AbstractContextManager:
    """Train on a few short logs. Simulating long ones is most of the cost of a few steps."""
    spells = smtom.OnlineRecipe._spells

    def shortened(*arguments):
        return (min(length, 3) for length in itertools.islice(spells(*arguments), 3))

    return patch.multiple(smtom.OnlineRecipe, _spells=shortened, _trips=48)


def blank_figures() -> contextlib.AbstractContextManager:
    """Let reports make their figures, but not lay them out, which is half of a report's cost."""
    return patch("smtom.report.page.as_svg", lambda _: b'<svg width="9pt" height="9pt"/>')


def small_options(command: click.Command, given: list[str]) -> list[str]:
    """Options to put after a command's own, which they override."""
    # Added unasked, these two would make a command do another job.
    switches = {"--held-out": 1, "--days": 2}
    most = {"--agents": _AGENTS} | {name: switches[name] for name in switches.keys() & given}
    counts = {one.opts[0]: one.type for one in command.params}
    return [
        f"{option}={max(number, counts[option].min)}"
        for option, number in most.items()
        if isinstance(counts.get(option), click.IntRange)
    ]


def _at_most(owner: type, field: str, most: int) -> contextlib.AbstractContextManager:
    """Limit a field of a frozen dataclass, once its own checks have seen the true value."""
    check = owner.__post_init__

    def limit(self):
        check(self)
        object.__setattr__(self, field, min(getattr(self, field), most))

    return patch.object(owner, "__post_init__", limit)


@functools.cache
def _small_campus() -> smtom.Streets:
    with patch.object(campus, "_NODES", _CAMPUS_NODES):
        return campus.campus_streets.__wrapped__()


def _town() -> smtom.World:
    """A cafe that may be believed closed, a diner and a library."""
    categories = {"C": "food", "D": "food", "L": "study"}
    town = smtom.grid_world("C...D\n.....\n..L..", categories=categories, sight=None, metres=100)
    return town.replace(beliefs=smtom.Catalogue(closed={"nothing": [], "cafe": ["C"]}))


def _trips(name: str) -> None:
    log = smtom.simulate(_town(), agents=5, splits=["test"])["test"]
    smtom.write_log(log, name, _town())


def _map() -> nx.Graph:
    """Five by five corners, numbered row by row, with two-way streets between them."""
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(5, 5))
    graph.graph["crs"] = "EPSG:4326"
    for node, corner in graph.nodes.items():
        corner.update(x=2.35 + 0.0015 * (node % 5), y=48.85 + 0.001 * (node // 5))
    nx.set_edge_attributes(graph, 110.0, "length")
    return graph


def _places() -> pd.DataFrame:
    """Four places on the map."""
    places = pd.DataFrame(
        {
            "id": ["library", "market", "canteen", "gym"],
            "category": ["study", "food", "food", "sport"],
            "node": [0, 4, 20, 24],
        }
    )
    corners = [_map().nodes[node] for node in places["node"]]
    return places.assign(lat=[c["y"] for c in corners], lon=[c["x"] for c in corners])


def _walks() -> pd.DataFrame:
    """Two days of five people, who walk from place to place."""
    rng, graph, places, rows = np.random.default_rng(0), _map(), _places(), []
    days = pd.date_range("2024-05-06", periods=2, tz="Europe/Paris")
    times = [day + pd.Timedelta(hours=hour) for day in days for hour in (8, 12, 17)]
    for agent in ("ann", "bo", "cy", "di", "ed"):
        here = 12
        for number, time in enumerate(times):
            goal = places[places["node"] != here].sample(random_state=rng).iloc[0]
            path = nx.shortest_path(graph, here, goal["node"])
            began = (time + pd.Timedelta(minutes=rng.integers(60))).isoformat()
            trip = {"agent": agent, "time": began, "spell": number // 3, "path": path}
            rows.append(trip | {"place": goal["id"]})
            here = goal["node"]
    return pd.DataFrame(rows)


def _log(name: str) -> None:
    _walks().drop(columns="place").to_json(name, orient="records", lines=True)


def _visits(name: str) -> None:
    visits = _walks().merge(_places(), left_on="place", right_on="id")
    visits[["agent", "place", "time", "category", "lat", "lon"]].to_csv(name, index=False)


def _traces(name: str) -> None:
    rng, graph = np.random.default_rng(0), _map()
    fixes = [
        commuters.recorded(graph, walk.path, pd.Timestamp(walk.time), rng).assign(agent=walk.agent)
        for walk in _walks().query("agent in ('ann', 'bo')").itertuples()
    ]
    pd.concat(fixes).to_csv(name, index=False)


def _fitted(name: str) -> None:
    """A world of the visits, which has a schedule."""
    _visits("visits.csv")
    world = smtom.world_of_visits("visits.csv")
    world = world.replace(choice=world.choice.replace(coefficients={"visited": 0, "distance": 0}))
    smtom.save_world(smtom.fit(world, smtom.read_log("visits.csv", world)).world, name)


FILES = {
    "town.toml": lambda name: smtom.save_world(_town(), name),
    "trips.jsonl": _trips,
    "runs/bdi": lambda name: smtom.train(_town(), smtom.Settings.choose(), name),
    "campus.graphml": lambda name: nx.write_graphml(commuters.campus()[0], name),
    "map.graphml": lambda name: nx.write_graphml(_map(), name),
    "places.csv": lambda name: _places().drop(columns="node").to_csv(name, index=False),
    "log.jsonl": _log,
    "traces.csv": _traces,
    "visits.csv": _visits,
    "fitted.toml": _fitted,
}


@contextlib.contextmanager
def given(names: list[str]) -> Iterator[None]:
    """Put these files and `examples/` in the working folder. `$SCHEDULER` asks for a cluster."""
    if not Path("examples").exists():
        Path("examples").symlink_to(Path(commuters.__file__).parent)
    with contextlib.ExitStack() as stack:
        for name in names:
            if name == "$SCHEDULER":
                stack.enter_context(_cluster())
            else:
                with small():
                    FILES[name](name)
        yield


@contextlib.contextmanager
def _cluster() -> Iterator[None]:
    """A scheduler on the loopback address, whose one worker is a thread of this process."""
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    one = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "memory_limit": 0}
    with (
        LocalCluster(**local, **one) as cluster,
        patch.dict(os.environ, SCHEDULER=cluster.scheduler_address),
    ):
        yield
