"""The `people` preset beside its baselines, on the last trips of each agent of an imported log.

FOLDER is what `import --hold-last 0.3` wrote. Differences are paired, and resample agents.
"""

from pathlib import Path

import click
import numpy as np

import smtom
from benchmarks.boosting import Boosting
from benchmarks.measure import timed
from smtom.bdi.logs import held_from
from smtom.bdi.presets.people import people_world
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute, default_reveals
from smtom.stats.bootstrap import mean_interval
from smtom.stats.calibration import calibration_error_interval
from smtom.stats.metrics import log_loss, top_k

HELD = 0.3
REVEALS = default_reveals(held_back=True)
# The planner's settings that switch each assumption off. The others are not fitted again.
WITHOUT = {
    "own earlier routes": {"personal": False},
    "counted routes": {"counts": {}, "other_counts": ""},
}


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
@click.option("--fitted", type=options.FILE, help="The world of `fit --hold-last 0.3`, if made.")
@click.option("--run", "runs", type=options.FOLDER, multiple=True, help="A network to score too.")
@click.option("--ablate", is_flag=True, help="Also leave out each assumption in turn.")
@click.option("--alone", is_flag=True, help="Leave out the baselines, which take most of the time.")
@click.option("--validate", is_flag=True, help="Drop the held-out trips, and hold out again.")
def main(
    folder: Path, fitted: Path | None, runs: list[Path], ablate: bool, alone: bool, validate: bool
) -> None:
    unfitted = people_world(smtom.load_world(folder / "world.toml").places, timed=True)
    log = smtom.read_log(folder / "log.jsonl", unfitted)
    log = smtom.without_last(log, HELD) if validate else log
    earlier = smtom.without_last(log, HELD)
    known = [trips for trips, _ in earlier]
    seconds, world = timed(
        lambda: smtom.load_world(fitted) if fitted else smtom.fit(unfitted, earlier).world
    )
    click.echo(f"The fitted world took {seconds:.0f} CPU s.")
    baselines = (
        {}
        if alone
        else {
            "own-counts": smtom.OwnCounts(world, known),
            "route-counts": smtom.RouteCounts(world, known),
            "gradient boosting": Boosting(world, known, REVEALS),
        }
    )
    observers = {
        **baselines,
        "posterior": smtom.Posterior(world),
        **{run.name: smtom.load_run(run) for run in runs},
    }
    for name, off in WITHOUT.items() if ablate else ():
        simpler = world.replace(planner=world.planner.replace(**off))
        observers[f"without {name}"] = smtom.Posterior(simpler)

    held = np.concatenate([np.arange(len(t)) >= held_from(len(t), HELD) for t, _ in log])
    goals = np.concatenate([trips.goals for trips, _ in log])[held, None]
    agents = np.repeat(np.arange(len(log)), [len(trips) for trips, _ in log])[held]
    click.echo(f"{held.sum():,} trips by {len(set(agents))} agents are scored.")
    scores, rows = (
        {},
        [["", "top-1 by reveal", "mean", "log loss", "calibration error", "ms a trip"]],
    )
    for name, observer in observers.items():
        seconds, found = timed(lambda observer=observer: attribute(observer, log, REVEALS))
        guess = found.goal.values[held]
        right, loss = top_k(guess, goals, 1), log_loss(guess, goals)
        scores[name] = 100 * right.mean(axis=1), loss.mean(axis=1)
        pairs = zip(guess.max(-1).T, right.T, strict=True)
        errors = (100 * np.array(calibration_error_interval(*pair, agents)) for pair in pairs)
        calibration = ", ".join("{:.1f} [{:.1f}, {:.1f}]".format(*error) for error in errors)
        means = f"{100 * right.mean():.1f}", f"{loss.mean():.3f}"
        speed = f"{1000 * seconds / len(held):.1f}"
        rows.append([name, _percents(right.mean(axis=0)), *means, calibration, speed])
    print_table(rows)

    pairs = [("posterior", name) for name in observers if name != "posterior"]
    pairs += [(run.name, "gradient boosting") for run in runs if baselines]
    rows = [["", "minus", "top-1", "log loss"]]
    for first, second in pairs:
        top1, loss = (
            mean_interval(gap, agents) for gap in np.subtract(scores[first], scores[second])
        )
        cells = "{:+.1f} [{:.1f}, {:.1f}]".format(*top1), "{:+.3f} [{:.3f}, {:.3f}]".format(*loss)
        rows.append([first, second, *cells])
    print_table(rows)


def _percents(shares) -> str:
    return " ".join(f"{100 * share:.1f}" for share in shares)


if __name__ == "__main__":
    main()
