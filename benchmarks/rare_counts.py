"""What it costs the `people` preset to leave out the counts that rest on fewer than three agents.

FOLDER is what `import --hold-last 0.3` wrote, or has `map.graphml`, `places.csv`, `fit.jsonl` and
`test.jsonl`. Differences are paired, and resample agents.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np

import smtom
from benchmarks.measure import timed
from smtom.bdi.assumptions import counting
from smtom.bdi.logs import Log, held_from
from smtom.bdi.presets.people import people_world
from smtom.cli import options
from smtom.evaluation.attributions import attribute, default_reveals
from smtom.stats.bootstrap import mean_interval
from smtom.stats.metrics import log_loss, top_k

HELD = 0.3
REVEALS = default_reveals(held_back=True)


def read(folder: Path) -> tuple[smtom.World, Log, Log, np.ndarray]:
    """The unfitted world, the log to fit, the log to score, and [trip] which of it are scored."""
    if (folder / "world.toml").exists():
        world = people_world(smtom.load_world(folder / "world.toml").places, timed=True)
        log = smtom.read_log(folder / "log.jsonl", world)
        held = np.concatenate([np.arange(len(t)) >= held_from(len(t), HELD) for t, _ in log])
        return world, smtom.without_last(log, HELD), log, held
    files = {"graph": folder / "map.graphml", "places": folder / "places.csv"}
    with TemporaryDirectory() as out:
        world = smtom.init_world(Path(out, "world.toml"), preset="people", **files)
    earlier, test = (smtom.read_log(folder / f"{name}.jsonl", world) for name in ("fit", "test"))
    return world, earlier, test, np.ones(sum(len(trips) for trips, _ in test), bool)


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
def main(folder: Path) -> None:
    world, earlier, test, held = read(folder)
    goals = np.concatenate([trips.goals for trips, _ in test])[held, None]
    agents = np.repeat(np.arange(len(test)), [len(trips) for trips, _ in test])[held]
    scores = []
    for fewest in (counting.FEWEST_AGENTS, 1):
        with patch.object(counting, "FEWEST_AGENTS", fewest):
            seconds, (fitted, _) = timed(partial(smtom.fit, world, earlier))
        guess = attribute(smtom.Posterior(fitted), test, REVEALS).goal.values[held]
        scores.append(np.stack([100 * top_k(guess, goals, 1), log_loss(guess, goals)]))
        top1, loss = scores[-1].mean(axis=1)
        click.echo(f"Counts of {fewest} or more agents: fit takes {seconds:.1f} CPU s.")
        click.echo(f"  top-1 {top1.round(1)}, mean {top1.mean():.1f}")
        click.echo(f"  log loss {loss.round(3)}, mean {loss.mean():.3f}")
    for name, gap in zip(("top-1", "log loss"), (scores[0] - scores[1]).mean(-1), strict=True):
        click.echo("{}: {:+.3f} [{:.3f}, {:.3f}]".format(name, *mean_interval(gap, agents)))


if __name__ == "__main__":
    main()
