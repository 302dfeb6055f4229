"""The posterior before every trip of a 32-trip log, against NUTS run to the same error.

NUTS needs a chain for each trip. It is run before every fifth, and its time is scaled up to all.
It gets the fewest draws with which its goal distribution, at half reveal, is as near as ours to a
posterior of 30 times our effort. Finding that number is not timed, and neither is compilation.
"""

import os
from pathlib import Path
from statistics import median

import click
import numpy as np

from benchmarks.measure import timed
from benchmarks.nuts import MOST_DRAWS, WARM_UP, Evidence, NumPyro, pyro_gradient_seconds
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.splits import simulate
from smtom.bdi.world import World
from smtom.btom.engines import bayes_rule, prefix_evidence
from smtom.btom.posterior import Posterior
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.io.worlds.file import load_world

ASKED = list(range(1, 32, 5))
REPEATS = 12  # Of our posterior, with different seeds.


class Race:
    """One agent's log, with the answers that are taken as exact.

    Attributes:
        seconds: our posterior's.
        error: its goal, closed and desire errors.
    """

    def __init__(self, world: World, trips: Trips) -> None:
        seen = trips.seen([0.5])
        self.evidence = [Evidence.before(world, trips, trip) for trip in ASKED]
        self._prefixes = prefix_evidence(world, trips, seen)[ASKED]
        self._exact = _asked(Posterior(world, 2000, 30, seed=REPEATS)(trips, seen))
        runs = [timed(lambda n=n: Posterior(world, seed=n)(trips, seen)) for n in range(REPEATS)]
        self.seconds = median(seconds for seconds, _ in runs)
        self.error = self._error(np.stack([_asked(answer) for _, answer in runs], axis=1))

    def nuts_error(self, chains: np.ndarray, draws: int) -> np.ndarray:
        """The errors of so many draws, on average over blocks of chains [trip, 3, draw, place]."""
        blocks = np.split(chains, range(draws, MOST_DRAWS + 1, draws), axis=2)[:-1]
        choice, *mind = np.array([b.mean(2, dtype=float) for b in blocks]).transpose(2, 0, 1, 3)
        return self._error(np.array([bayes_rule(choice, self._prefixes)[..., 0, :], *mind]))

    def _error(self, answers: np.ndarray) -> np.ndarray:
        """Of [3, repeat, trip, place]: total variation, but mean absolute error for closed."""
        half = answers.shape[-1] / 2
        return np.abs(answers - self._exact[:, None]).mean((1, 2, 3)) * [half, 1, half]


@click.command(help=__doc__)
@options.graph
@options.seed
@click.option("--agents", default=3, help="Logs to average over.")
def main(graph: Path | None, seed: int, agents: int) -> None:
    if hasattr(os, "sched_setaffinity"):  # On more cores, JAX wastes time in its thread pool.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    world = load_world(graph=graph)
    log = simulate(world, agents=agents, seed=seed, splits=["test_new_agent"])["test_new_agent"]
    races = [Race(world, trips) for trips, _ in log]
    ours, target = np.mean([r.seconds for r in races]), np.mean([r.error for r in races], axis=0)

    nuts = NumPyro(world, races[0].evidence[0])
    chains = [np.array([nuts(known, MOST_DRAWS)[0] for known in r.evidence]) for r in races]
    for draws in np.geomspace(200, MOST_DRAWS, 60).astype(int).tolist():
        reached = np.mean([r.nuts_error(c, draws) for r, c in zip(races, chains, strict=True)], 0)
        if reached[0] <= target[0]:
            break
    else:
        click.echo("NUTS did not reach our error, so the ratios are lower bounds.")
    seconds, counts = timed(lambda: [[nuts(e, draws)[1] for e in r.evidence] for r in races])
    gradient = [pyro_gradient_seconds(world, log[0].trips, trip) for trip in ASKED]
    scale = len(log[0].trips) / len(ASKED)

    def row(name: str, time: float, error: np.ndarray) -> list[str]:
        return [name, f"{time:,.2f}", f"{time / ours:,.0f}", *(f"{e:.4f}" for e in error)]

    print_table(
        [
            ["", "seconds a log", "times ours", "goal error", "closed error", "desire error"],
            row("posterior", ours, target),
            row("NumPyro's NUTS", seconds / agents * scale, reached),
            row("Pyro's NUTS, extrapolated", np.mean(counts, 0) @ gradient * scale, reached),
        ]
    )
    click.echo(
        f"NumPyro took {WARM_UP} warm-up steps and {draws:,} draws a trip, or "
        f"{np.mean(counts):,.0f} gradients.\nPyro is charged for as many of its own, at "
        f"{np.mean(gradient) * 1e3:.0f} ms each."
    )


def _asked(answer: Attribution) -> np.ndarray:
    """[3, trip, place] goal, closed and desire."""
    return np.array([answer.goal[:, 0], answer.closed, answer.desire])[:, ASKED]


if __name__ == "__main__":
    main()
