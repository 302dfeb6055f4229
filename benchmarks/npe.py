"""A run's expected desire beside that of sbi's neural posterior estimation, at equal CPU time.

NPE is given the easier task: logs of exactly 31 trips, in spells of four. Its summaries of a log
are, for each place, the trips that ended there, those that started there, and the spells with a
visit. It infers the desire's centred logarithms, by sbi's default flow. Simulating and training
stop after --seconds, or when its validation loss stops falling. sbi logs to ./sbi-logs. Errors are
total variation from the posterior's mean desire. A run has two answers: the mean of its guide's
draws, which is NPE's counterpart, and the π̂ of its desire head, which `infer` prints.
"""

import time
import warnings
from pathlib import Path

import click
import numpy as np
import torch
from sbi.inference import NPE
from scipy.linalg import helmert

from benchmarks.measure import interval
from smtom import Posterior, Run, Trips, World, load_run
from smtom.bdi.simulate import Draws, draw
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute
from smtom.stats.bootstrap import mean_interval
from smtom.stats.metrics import total_variation

_SPELLS = [4] * 8  # The desire is asked for before the last trip.
_AT_ONCE, _BATCH, _DRAWS = 5000, 256, 4000


def summaries(world: World, draws: Draws) -> torch.Tensor:
    """[agent, feature] of all trips but the last."""
    places = np.arange(len(world.places))
    goals = draws.goal[..., None] == places
    goals[:, -1] = False
    starts = world.places.at_node[np.stack([route[:, 0] for route in draws.routes[:-1]], 1)]
    spells = goals.reshape(len(goals), len(_SPELLS), -1, len(places)).any(2)
    counts = [part.sum(1) for part in (goals, starts[..., None] == places, spells)]
    return torch.from_numpy(np.log1p(np.hstack(counts))).float()


def guide_mean(run: Run, trips: Trips) -> np.ndarray:
    """[place] the mean desire of the guide's draws, given all trips but the last."""
    proposed = run.proposal(trips).before(len(trips) - 1).sample(_DRAWS, beliefs=False)
    return run.world.desires.invoke("desire", proposed.mind).mean(0).numpy()


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
@click.option("--seconds", type=float, required=True, help="The CPU time that the run took.")
@click.option("--simulations", default=50_000, help="Agents for NPE.")
@click.option("--agents", default=40)
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(folder: Path, seconds: float, simulations: int, agents: int, seed: int) -> None:
    run = load_run(folder)
    world, began = run.world, time.process_time()
    basis = torch.from_numpy(helmert(len(world.places))).float()
    torch.manual_seed(seed)
    peer = NPE(show_progress_bars=False)
    parts = []
    for part in range(0, simulations, _AT_ONCE):
        draws = draw(world, _AT_ONCE, _SPELLS, seed=f"npe {part}")
        logs = torch.tensor(draws.desire).clamp(min=1e-8).log().float()
        parts.append((logs @ basis.T, summaries(world, draws)))
    peer.append_simulations(*map(torch.cat, zip(*parts, strict=True)))
    with warnings.catch_warnings(action="ignore"):  # Of each limit on epochs.
        flow, converged = peer.train(training_batch_size=_BATCH, max_num_epochs=1), False
        while time.process_time() - began < seconds and not converged:
            flow = peer.train(
                training_batch_size=_BATCH, max_num_epochs=peer.epoch + 1, resume_training=True
            )
            converged = peer.summary["converged"][-1]
    click.echo(f"NPE trained for {peer.epoch} epochs, in {time.process_time() - began:.0f} CPU s.")

    draws = draw(world, agents, _SPELLS, seed=seed)
    whole = draws.made.all(1)
    log = [agent for agent in draws.log(world) if len(agent.trips) == sum(_SPELLS)]
    exact, head = (
        attribute(observer, log, [0]).desire.values[sum(_SPELLS) - 1 :: sum(_SPELLS)]
        for observer in (Posterior(world), run)
    )
    with torch.no_grad():
        drawn = flow.sample((_DRAWS,), summaries(world, draws)[whole])
    theirs = (drawn @ basis).softmax(-1).mean(0).numpy()
    guide = np.stack([guide_mean(run, agent.trips) for agent in log])
    means = {"NPE": theirs, "the guide": guide, "the desire head": head}
    errors = {name: total_variation(exact, mean) for name, mean in means.items()}
    errors |= {f"{name}, less NPE": errors[name] - errors["NPE"] for name in list(means)[1:]}
    each = np.arange(len(log))
    rows = [[name, interval(*mean_interval(own, each), digits=3)] for name, own in errors.items()]
    print_table([["", "error in the expected desire"], *rows])


if __name__ == "__main__":
    main()
