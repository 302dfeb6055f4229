"""The `people` preset on routes without agents or times, and its speed beside the plain world's.

FOLDER has `map.graphml`, `places.csv`, `fit.jsonl` and `test.jsonl`.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import smtom
from benchmarks.measure import timed
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.evaluation.attributions import attribute, default_reveals
from smtom.stats.calibration import calibration_error_interval
from smtom.stats.metrics import log_loss, top_k

REVEALS = default_reveals(held_back=True)
TIMED = 300  # Trips.


@click.command(help=__doc__)
@click.argument("folder", type=options.FOLDER)
def main(folder: Path) -> None:
    files = {"graph": folder / "map.graphml", "places": folder / "places.csv"}
    with TemporaryDirectory() as out:
        world = smtom.init_world(Path(out, "world.toml"), preset="people", **files)
    earlier, test = (smtom.read_log(folder / f"{name}.jsonl", world) for name in ("fit", "test"))
    seconds, (world, _) = timed(partial(smtom.fit, world, earlier))
    click.echo(f"fit takes {seconds:.0f} CPU s.")

    guess = attribute(smtom.Posterior(world), test, REVEALS).goal.values
    goals = np.concatenate([trips.goals for trips, _ in test])[:, None]
    right = top_k(guess, goals, 1)
    pairs = zip(guess.max(-1).T, right.T, strict=True)
    errors = [calibration_error_interval(*pair, None).value for pair in pairs]
    print_table(
        [
            ["", *(f"{reveal:.0%} seen" for reveal in REVEALS)],
            ["top-1", *(f"{share:.1%}" for share in right.mean(axis=0))],
            ["log loss", *(f"{loss:.3f}" for loss in log_loss(guess, goals).mean(axis=0))],
            ["calibration error", *(f"{error:.1%}" for error in errors)],
        ]
    )
    plain = smtom.load_world(**files).replace(moment=smtom.LiveMoment())
    for name, one in {"people": world, "plain": plain}.items():
        attribute(posterior := smtom.Posterior(one), test[:1], REVEALS)  # It fills the caches.
        seconds, _ = timed(partial(attribute, posterior, test[:TIMED], REVEALS))
        click.echo(f"The {name} world's posterior takes {1000 * seconds / TIMED:.1f} ms a trip.")


if __name__ == "__main__":
    main()
