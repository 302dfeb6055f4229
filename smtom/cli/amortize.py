"""`amortize`."""

from itertools import count, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from smtom.cli import options
from smtom.cli.printing import on_terminal
from smtom.errors import UnsupportedError

if TYPE_CHECKING:
    from smtom.amortized.settings import Settings
    from smtom.bdi.world import World

_SETTINGS = (
    "model",
    "recipe",
    "head",
    "encoder",
    "worlds",
    "steps",
    "epochs",
    "learning_rate",
    "loss",
    "sampled_goals",
    "seed",
    "data_seed",
    "agents",
    "threads",
)


@click.command()
@click.option(
    "--model",
    default=["bdi"],
    multiple=True,
    help="bdi, aux, context, goal, bdi-no-desire, bdi-no-belief, or a plugin's. Can be repeated.",
)
@click.option(
    "--recipe",
    default="online",
    help="Encoders, data and schedule: online, paper, or a plugin's.",
)
@click.option(
    "--head",
    type=click.Choice(["rule", "learned"]),
    help="A bottleneck's goal head: the choice rule (online's default) or the paper's MLP.",
)
@click.option(
    "--encoder",
    type=click.Choice(["conjugate", "counts"]),
    help="The online recipe's encoder of history; by default the better one for the world.",
)
@click.option(
    "--worlds",
    metavar="FAMILY",
    help="Train for many worlds, on the family random or a plugin's. --world is only scored on.",
)
@click.option(
    "--preset",
    help="A length of online training: default, or long for five times the steps.",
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
    "--sampled-goals",
    is_flag=True,
    help="Train online towards the goals drawn, not their distribution given the true mind.",
)
@click.option(
    "--tune", metavar="LOG", type=options.FILE, help="Then go on learning from this log's goals."
)
@options.hold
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
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=[0],
    multiple=True,
    help="Fixes everything random. Can be repeated.",
)
@click.option(
    "--data-seed",
    type=click.IntRange(0),
    help="The seed of the simulated splits; the first --seed if left out.",
)
@options.effort
@options.workers
@options.verbose
@options.as_json
def amortize(out: Path | None, resume: bool, score: bool, as_json: bool, **given: Any) -> None:
    """Train a network, save it, and score it against the posterior.

    Repeat --model or --seed for a sweep: every model is trained with every seed, each into
    OUT/MODEL-seedN, and all are scored on the same splits.
    """
    from smtom.amortized.training.sweep import Job, train_many
    from smtom.bdi.splits import SPLITS
    from smtom.cli.scores import print_scores
    from smtom.evaluation.bound import score_run
    from smtom.evaluation.comparison import NO_BOUND
    from smtom.evaluation.division import Division

    if resume and out is None:
        raise click.UsageError("--resume needs the run's folder as --out.")
    workers = options.get_workers(given)
    world, plans = _plan(given, out if resume else None)
    world.places.require_map("Training a network")
    first, sweep = plans[0], len(plans) > 1
    posterior = options.get_posterior(given | {"seed": first.data_seed}, world)
    hold = options.get_hold(given)
    if given["tune"] and hold:
        given["data"] = given["data"] or given["tune"]
    logs = options.get_splits(
        given, world, splits=SPLITS, agents=first.agents, seed=first.data_seed
    )
    out = out or _unused(f"{'sweep' if sweep else first.model}-{first.recipe}")
    data = dict(logs)
    if given["tune"]:
        data["tune"] = hold.earlier(options.get_log(given, given["tune"], world))
    if score:  # What cannot be scored is refused now, and not after the training.
        Division.of([world.having_learned(t for t, _ in data.get("tune", []))], logs, hold)
    jobs = [Job(world, s, out / f"{s.model}-seed{s.seed}" if sweep else out, data) for s in plans]
    again = "repeat this command with" if sweep or first.tuned else "amortize"
    click.echo(f"Training into {out}.", err=True)
    click.echo(f"After an interruption: {again} --resume --out {out}", err=True)
    chosen = {name: given[name] for name in ("overwrite", "device", "checkpoint_seconds")}
    trained = train_many(jobs, workers, resume=resume, progress=on_terminal(), **chosen)
    if not score:
        return
    runs = {run.path.name if sweep else run.name: run for run in trained}
    rows = score_run(
        runs,
        logs,
        posterior=posterior,
        hold_last=given["hold_last"],
        hold_from=given["hold_from"],
        workers=workers,
        progress=on_terminal(),
    )
    rows.attrs["run"] = str(out)
    if first.tuned:
        rows.attrs["notes"] = [NO_BOUND, *rows.attrs.get("notes", [])]
    if sweep and as_json:
        rows["run"] = rows["method"].map({name: str(run.path) for name, run in runs.items()})
        rows["method"] = rows["method"].replace({name: run.name for name, run in runs.items()})
    knows = {
        name: first.recipe_class.knows if run.network.streams else "the prefix alone"
        for name, run in runs.items()
    }
    if first.tuned:
        knows = dict.fromkeys(runs, "simulations, and then the goals of a real log")
    print_scores(rows, as_json=as_json, verbose=given["verbose"], knows=knows)


def _plan(given: dict[str, Any], resumed: Path | None) -> tuple["World", list["Settings"]]:
    """The world and each run's settings. One resumed run supplies what was not typed again."""
    from smtom.amortized.networks.wiring import model_named
    from smtom.amortized.runs.folders import CONFIG, WORLD, read_config
    from smtom.amortized.settings import Settings
    from smtom.amortized.worlds.families import family_named
    from smtom.randomness import stream

    source = click.get_current_context().get_parameter_source
    typed = {name: given[name] for name in _SETTINGS if source(name) is not ParameterSource.DEFAULT}
    if given["tune"]:
        typed["tuned"] = True
    axes = {k: dict.fromkeys(typed.pop(k)) for k in ("model", "seed") if k in typed}
    variants = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    for model in axes.get("model", ()):
        model_named(model)
    if len(variants) > 1:
        typed.setdefault("data_seed", given["seed"][0])
    elif resumed is not None and (resumed / CONFIG).exists():
        typed = read_config(resumed).settings.model_dump() | typed
        given = given | {"world_file": given["world_file"] or resumed / WORLD}
    elif resumed is not None and any(resumed.glob(f"*/{CONFIG}")):
        raise click.UsageError(f"{resumed} holds a sweep. Repeat its whole command with --resume.")
    plans = [Settings.choose(preset=given["preset"], **typed | variant) for variant in variants]
    if plans[0].worlds and not (given["world_file"] or given["graph"]):
        world = family_named(plans[0].worlds).held_out(stream("held-out world", 0, 0))
    else:
        world = options.get_world(given)
    if typed.get("head") == "rule" and (obstacle := world.obstacle_to_rule):
        raise UnsupportedError(f"This world can have no rule head: {obstacle}. Drop --head rule.")
    return world, plans


def _unused(name: str) -> Path:
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())
