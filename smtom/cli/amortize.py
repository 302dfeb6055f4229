"""`amortize`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from smtom.cli import options
from smtom.cli.printing import print_scores

if TYPE_CHECKING:
    from smtom.amortized.settings import Settings
    from smtom.bdi.world import World

_SETTINGS = (
    "model",
    "recipe",
    "head",
    "steps",
    "epochs",
    "learning_rate",
    "loss",
    "seed",
    "data_seed",
    "agents",
    "threads",
)
_KNOWS = {
    "online": "what the posterior knows; a network trained on fresh simulations",
    "paper": "10 random and 5 recent trips, and the prefix; trained as in the paper",
}


@click.command()
@click.option(
    "--model",
    default="bdi",
    help="bdi, aux, context, goal, bdi-no-desire, bdi-no-belief, or a plugin's.",
)
@click.option(
    "--recipe",
    type=click.Choice(list(_KNOWS)),
    default="online",
    help="Encoders, data and schedule.",
)
@click.option(
    "--head",
    type=click.Choice(["rule", "learned"]),
    help="A bottleneck's goal head: the choice rule (online's default) or the paper's MLP.",
)
@click.option(
    "--preset",
    type=click.Choice(["default", "long"]),
    help="Online training of about 5 or 30 minutes.",
)
@click.option("--steps", type=click.IntRange(1), help="Optimiser steps, in place of the preset's.")
@click.option("--epochs", type=click.IntRange(1), help="For the paper recipe, in place of 300.")
@click.option("--learning-rate", type=float, help="In place of the recipe's.")
@click.option(
    "--loss",
    type=click.Choice(["proper", "weighted", "balanced", "focal"]),
    help="The belief loss; by default proper online, and weighted in the paper recipe.",
)
@click.option(
    "--out", type=options.NEW_FOLDER, help="The run folder; a new one under runs/ if left out."
)
@click.option("--resume", is_flag=True, help="Carry on with the run in --out, as it was begun.")
@options.overwrite
@options.device
@click.option("--threads", type=click.IntRange(1), default=1, help="CPU threads for training.")
@click.option(
    "--checkpoint-seconds", type=click.FloatRange(0), default=30.0, help="Time between checkpoints."
)
@click.option(
    "--score/--no-score", default=True, help="Score the network beside the posterior afterwards."
)
@options.world
@options.data
@options.agents
@options.seed
@click.option(
    "--data-seed",
    type=click.IntRange(0),
    help="The seed of the simulated splits; --seed if left out.",
)
@options.effort
@options.workers
@options.as_json
def amortize(out: Path | None, resume: bool, score: bool, as_json: bool, **given: Any) -> None:
    """Train a network, save it, and score it against the posterior."""
    from smtom.amortized.training import train
    from smtom.bdi.splits import SPLITS
    from smtom.studies.bound import score_run

    if resume and out is None:
        raise click.UsageError("--resume needs the run's folder as --out.")
    world, settings = _plan(given, out if resume else None)
    posterior = options.get_posterior(given | {"seed": settings.data_seed}, world)
    logs = options.get_splits(
        given, world, splits=SPLITS, agents=settings.agents, seed=settings.data_seed
    )
    out = out or _unused(settings)
    click.echo(
        f"Training into {out}. After an interruption: amortize --resume --out {out}", err=True
    )
    chosen = {name: given[name] for name in ("overwrite", "device", "checkpoint_seconds")}
    run = train(world, settings, out, data=logs, resume=resume, progress=True, **chosen)
    if score:
        rows = score_run(
            run, logs, posterior=posterior, workers=options.get_workers(given), progress=True
        )
        rows.attrs["run"] = str(out)
        knows = _KNOWS[settings.recipe] if run.network.streams else "the prefix alone"
        print_scores(rows, as_json=as_json, knows={run.name: knows})


def _plan(given: dict[str, Any], resumed: Path | None) -> tuple["World", "Settings"]:
    """The world and settings asked for. A resumed run supplies whatever was not typed again."""
    from smtom.amortized.runs import CONFIG, WORLD, read_settings
    from smtom.amortized.settings import Settings

    source = click.get_current_context().get_parameter_source
    typed = {name: given[name] for name in _SETTINGS if source(name) is not ParameterSource.DEFAULT}
    if resumed is not None and (resumed / CONFIG).exists():
        typed = read_settings(resumed).model_dump() | typed
        given = given | {"world_file": given["world_file"] or resumed / WORLD}
    settings = Settings.choose(preset=given["preset"], **typed)
    return options.get_world(given), settings


def _unused(settings: "Settings") -> Path:
    name = f"{settings.model}-{settings.recipe}"
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())
