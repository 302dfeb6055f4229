"""Accuracy and speed of map matchers, on tracks whose true paths are known.

FOLDER has a folder for each track, with `map.graphml`, `trace.csv` (time, lat, lon) and
`truth.json`, a list of node ids. Accuracy is 1 − (length added + length missed) / true length.
"""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import fastmm
import numpy as np
from leuvenmapmatching.map.inmem import InMemMap
from leuvenmapmatching.matcher.distance import DistanceMatcher

from benchmarks.measure import timed
from smtom.bdi.maps.streets import Streets
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.io.maps.graphml import read_graphml
from smtom.io.traces.formats import Reading
from smtom.io.traces.matcher import NOISE, Matcher, thin
from smtom.io.traces.reading import Tally, read_traces

_ToEdges = Callable[[np.ndarray], list[int]]


def own(streets: Streets) -> _ToEdges:
    matcher = Matcher(streets)
    return lambda metres: streets.edges(matcher(metres).path).tolist()


def with_fastmm(streets: Streets) -> _ToEdges:
    network = fastmm.Network()
    for edge, (u, v) in enumerate(zip(streets.sources, streets.targets, strict=True)):
        line = [*map(tuple, streets.metres[[u, v]].tolist())]
        network.add_edge(edge, source=int(u), target=int(v), geom=line)
    network.finalize()
    with TemporaryDirectory() as cache:
        matcher = fastmm.FastMapMatch(
            network,
            fastmm.TransitionMode.SHORTEST,
            max_distance_between_candidates=3000.0,
            cache_dir=Path(cache),
        )

    # The matcher does not keep its network alive.
    def match(metres: np.ndarray, _network: object = network) -> list[int]:
        trace = fastmm.Trajectory.from_xy_tuples(_thinned(metres))
        found = matcher.match(
            trace,
            max_candidates=12,
            candidate_search_radius=100,
            gps_error=NOISE,
            reverse_tolerance=20,
        )
        parts = (segment for part in found.subtrajectories for segment in part.segments)
        return _distinct([edge.edge_id for segment in parts for edge in segment.edges])

    return match


def with_leuven(streets: Streets) -> _ToEdges:
    neighbours = np.split(streets.targets, streets.graph.indptr[1:-1])
    graph = {n: (tuple(streets.metres[n]), to.tolist()) for n, to in enumerate(neighbours)}
    plan = InMemMap("map", use_latlon=False, graph=graph)

    def match(metres: np.ndarray) -> list[int]:
        matcher = DistanceMatcher(
            plan, max_dist=200, obs_noise=NOISE, obs_noise_ne=10 * NOISE, max_lattice_width=12
        )
        states, _ = matcher.match(_thinned(metres))
        return _distinct(streets.edges(np.array(states).reshape(-1, 2))[:, 0].tolist())

    return match


def _thinned(metres: np.ndarray) -> list[tuple[float, ...]]:
    """The fixes that smtom's own matcher goes on to use, so that all have the same to do."""
    return [*map(tuple, metres[thin(metres, 2 * NOISE)].tolist())]


def _distinct(edges: list[int]) -> list[int]:
    return [edge for before, edge in pairwise([-1, *edges]) if edge not in (before, -1)]


MATCHERS = {"smtom": own, "fastmm": with_fastmm, "leuvenmapmatching": with_leuven}


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
def main(folder: Path) -> None:
    totals = {name: Counter[str]() for name in MATCHERS}
    for track in sorted(folder.iterdir()):
        streets = read_graphml(track / "map.graphml")
        (trace,) = read_traces(track / "trace.csv", streets, Reading(NOISE), Tally(), pause=600)
        nodes = [streets.find(node) for node in json.loads((track / "truth.json").read_text())]
        true = Counter(streets.edges(np.array(nodes)).tolist())
        sparse = trace.metres[thin(trace.seconds[:, None], 30)]
        for name, build in MATCHERS.items():
            total, (seconds, match) = totals[name], timed(partial(build, streets))
            total.update(setup=seconds, fixes=len(trace.metres))
            total["length"] += streets.lengths[list(true.elements())].sum()
            for rate, metres in (("1 s", trace.metres), ("30 s", sparse)):
                seconds, edges = timed(partial(match, metres))
                wrong = (Counter(edges) - true) + (true - Counter(edges))
                total[rate] += streets.lengths[list(wrong.elements())].sum()
                total[f"seconds at {rate}"] += seconds
    rows = [["", "at 1 s", "at 30 s", "fixes a CPU second", "CPU s to prepare the maps"]]
    for name, total in totals.items():
        accuracy = [f"{1 - total[rate] / total['length']:.1%}" for rate in ("1 s", "30 s")]
        speed = total["fixes"] / total["seconds at 1 s"]
        rows.append([name, *accuracy, f"{speed:,.0f}", f"{total['setup']:.1f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
