"""Accuracy of the matcher on made-up journeys with made-up noise. Its constants are set on these.

Each journey passes two waypoints on one of MAPS, at a varying speed and with stops. Its fixes have
an error that drifts, jitter, and a few wild ones. Accuracy is 1 − (length added + length missed) /
true length.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from scipy.signal import lfilter
from scipy.sparse.csgraph import dijkstra

from smtom.bdi.maps.streets import Streets
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.io.maps.graphml import read_graphml
from smtom.io.traces.cleaning import wild_fixes
from smtom.io.traces.matcher import NOISE, Matcher

SPEEDS = {"driving": 12.0, "walking": 1.4}  # m/s.
INTERVALS = (1, 10, 30)  # Seconds.
_DRIFT_SECONDS = 30


def route(streets: Streets, metres: float, rng: np.random.Generator) -> np.ndarray:
    """[step] nodes in three legs of about so many metres in all, with no node twice."""
    while True:
        graph, path = streets.graph.copy(), [int(rng.integers(len(streets)))]
        graph.data *= rng.lognormal(0, 0.3, graph.nnz)
        for _ in range(3):
            away, before = dijkstra(
                graph, indices=path[-1], limit=metres / 2, return_predecessors=True
            )
            ends = np.flatnonzero(np.isfinite(away) & (away > metres / 5))
            leg = [int(rng.choice(ends))] if len(ends) else path[-1:]
            while leg[-1] != path[-1]:
                leg.append(int(before[leg[-1]]))
            path += leg[-2::-1]
        if len(set(path)) == len(path) > 5:
            return np.array(path)


def recorded(corners: np.ndarray, speed: float, rng: np.random.Generator) -> np.ndarray:
    """[second, 2] fixes along corners [step, 2]."""

    def drifting(*shape: int) -> np.ndarray:
        keep = 1 - 1 / _DRIFT_SECONDS
        steps = rng.normal(0, np.sqrt(1 - keep**2), (shape[0] + 100, *shape[1:]))
        return lfilter([1], [1, -keep], steps, axis=0)[100:]

    along = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    gone = (speed * (1 + 0.7 * drifting(int(9 * along[-1] / speed))).clip(0, 1.7)).cumsum()
    gone = np.append(0, gone[: gone.searchsorted(along[-1]) + 1])
    fixes = np.column_stack([np.interp(gone, along, axis) for axis in corners.T])
    fixes += rng.uniform(2, 9) * drifting(*fixes.shape) + rng.normal(
        0, rng.uniform(0, 3), fixes.shape
    )
    wild = rng.random(len(fixes)) < 0.003
    fixes[wild] += rng.normal(0, 200, (wild.sum(), 2))
    return fixes


def journeys(
    streets: Streets, count: int, seed: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The way of travelling, the true path and the fixes of each."""
    rng = np.random.default_rng(seed)
    for name, speed in SPEEDS.items():
        for _ in range(count):
            path = route(streets, 1000 * np.sqrt(speed), rng)
            yield name, path, recorded(streets.metres[path], speed, rng)


def wrong_metres(streets: Streets, path: np.ndarray, true: np.ndarray) -> float:
    """The length added and the length missed. An edge taken the wrong way counts as added."""
    found, wanted = (
        Counter(zip(p[:-1].tolist(), p[1:].tolist(), strict=True)) for p in (path, true)
    )
    wrong = ((found - wanted) + (wanted - found)).elements()
    return sum(streets.graph[u, v] or streets.graph[v, u] for u, v in wrong)


def matched(matcher: Matcher, fixes: np.ndarray, every: int) -> np.ndarray:
    """The path of every so many fixes, and the last."""
    seconds = np.unique([*range(0, len(fixes), every), len(fixes) - 1])
    return matcher(fixes[seconds][~wild_fixes(1.0 * seconds, fixes[seconds], NOISE, 600)]).path


@click.command(help=__doc__)
@click.argument("maps", type=options.FILE, nargs=-1, required=True)
@click.option("--count", default=20, help="Journeys of each kind on each map.")
@options.seed
def main(maps: tuple[Path, ...], count: int, seed: int) -> None:
    total = Counter[object]()
    for streets in map(read_graphml, maps):
        matcher = Matcher(streets)
        for name, true, fixes in journeys(streets, count, seed):
            total[name] += streets.lengths[streets.edges(true)].sum()
            for every in INTERVALS:
                total[name, every] += wrong_metres(streets, matched(matcher, fixes, every), true)
    rows = [[n, *(f"{1 - total[n, s] / total[n]:.1%}" for s in INTERVALS)] for n in SPEEDS]
    print_table([["", *(f"every {every} s" for every in INTERVALS)], *rows])


if __name__ == "__main__":
    main()
