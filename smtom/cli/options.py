"""Options that several commands share, and the objects that they stand for."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smtom import files
from smtom.plugins import load_plugin

if TYPE_CHECKING:
    from smtom.amortized.runs.run import Run
    from smtom.bdi.held_out import Hold
    from smtom.bdi.logs import Log
    from smtom.bdi.world import World
    from smtom.btom.posterior import Posterior
    from smtom.workers import Workers


class _Input(click.Path):
    """A path that the command will read. It is noted at once, so a clash is refused before work."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = super().convert(value, param, ctx)
        assert isinstance(path, Path)
        files.note_input(path)
        return path


FILE = _Input(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
_Decorator = Callable[[Any], Any]


def together(*options: _Decorator) -> _Decorator:
    """Several options as one decorator."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _load_plugins(
    _context: click.Context, _option: click.Parameter, paths: tuple[Path, ...]
) -> None:
    for path in paths:
        load_plugin(path)


def _columns(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        field, _, heading = (part.strip() for part in pair.partition("="))
        if not (field and heading):
            raise click.BadParameter(f"{pair!r} is not FIELD=HEADING, as in agent=uid.")
        columns[field] = heading
    return columns


log_file = click.argument("log_file", metavar="LOG", type=FILE)
plugin = click.option(
    "--plugin",
    type=FILE,
    multiple=True,
    expose_value=False,
    callback=_load_plugins,
    help="Run this Python file first, for its assumptions or networks. Can be repeated.",
)
graph = click.option(
    "--graph", type=FILE, help="A GraphML map to replace the world's; places snap to it."
)
own_map = together(
    click.option("--graph", type=FILE, help="The map, as GraphML."),
    click.option("--osm", type=FILE, help="The map, as an OpenStreetMap XML extract."),
)
world = together(
    click.option(
        "--world", "world_file", type=FILE, help="A world file; the built-in world if left out."
    ),
    graph,
    plugin,
)
agents = click.option(
    "--agents", type=click.IntRange(1), default=15, help="Simulated agents in each split."
)
seed = click.option("--seed", type=click.IntRange(0), default=0, help="Fixes everything random.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
verbose = click.option("--verbose", is_flag=True, help="Print everything, not just one screen.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results.")
report = together(
    click.option(
        "--out", type=NEW_FOLDER, help="Also draw the results, as a report in this folder."
    ),
    overwrite,
)
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Leave out and count trips that do not fit the world."
)
column = click.option(
    "--column",
    "columns",
    metavar="FIELD=HEADING",
    multiple=True,
    callback=_columns,
    help="Read a field from another column or key, as in agent=uid. Can be repeated.",
)
log = together(skip_invalid, column)
data = together(
    click.option(
        "--data",
        type=_Input(exists=True, path_type=Path),
        help="A folder of <split>.jsonl, or one log, in place of simulations.",
    ),
    log,
)
data_world = click.option(
    "--data-world", type=FILE, help="Simulate under this world, and infer under the other."
)
reveal = click.option(
    "--reveal",
    type=click.FloatRange(0, 1),
    default=0.5,
    help="The share of each finished trip that is shown.",
)
hold = together(
    click.option(
        "--hold-last",
        type=click.FloatRange(0, 1, max_open=True),
        default=0.0,
        help="The last share of each agent's trips that is not learned from, and is alone scored.",
    ),
    click.option(
        "--hold-from",
        metavar="DATE",
        help="Trips from this date on, such as 2024-05-08, are not learned from, and alone scored.",
    ),
)
train = click.option(
    "--train",
    metavar="LOG",
    type=FILE,
    help="The log that the world was fitted to, if not --data, for the baselines to learn from.",
)


class _RunFolder(click.Path):
    """A run's folder, or the word for the run in the package. `./pretrained` is a folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "pretrained" else super().convert(value, param, ctx)


RUN = _RunFolder(exists=True, file_okay=False, path_type=Path)
run = click.option(
    "--run",
    "run_folder",
    type=RUN,
    help="A trained network's folder, which carries its world; or pretrained, for any --world.",
)
uncorrected = click.option(
    "--uncorrected",
    is_flag=True,
    help="Give the run's own answers, even where the posterior would answer in its place.",
)
device = click.option(
    "--device", type=click.Choice(["cpu", "cuda", "mps"]), default="cpu", help="Where to train."
)
engine = click.option(
    "--engine",
    type=click.Choice(["auto", "fast", "general"]),
    default="auto",
    help="The posterior's algorithm. auto is fast wherever that gives the model's own density.",
)
now = click.option(
    "--now", is_flag=True, help="Also the intention, beliefs and desire at the prefix's last node."
)
effort = together(
    engine,
    click.option(
        "--particles",
        type=click.IntRange(1),
        default=1000,
        help="In each of the posterior's chains.",
    ),
    click.option(
        "--chains",
        type=click.IntRange(2),
        default=2,
        help="Independent runs of the posterior's sampler.",
    ),
)
workers = together(
    click.option(
        "--jobs",
        type=click.IntRange(1, 256),
        default=1,
        help="Local processes. Results do not depend on it.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A Dask scheduler, whose workers do the work in place of local processes.",
    ),
)


def get_world(given: dict[str, Any], run: "Run | None" = None) -> "World":
    """The world of --world and --graph. With a run it is the run's, which they must match."""
    from smtom.io.maps.graphml import read_graphml
    from smtom.io.worlds.file import load_world

    if run is None:
        return load_world(given["world_file"], graph=given["graph"])
    if run.settings.worlds is not None:  # `open_run` gave it that world.
        return run.world
    if given["world_file"]:
        run.require(load_world(given["world_file"], graph=given["graph"]))
    elif given["graph"]:
        run.require(run.world.on_map(read_graphml(given["graph"])))
    return run.world


def get_out(given: dict[str, Any]) -> Path | None:
    """The path of --out, if any. One that cannot be written is refused now, before the work."""
    if given["out"]:
        files.refuse_existing(given["out"], overwrite=given["overwrite"])
    return given["out"]


def get_log(given: dict[str, Any], path: Path, world: "World") -> "Log":
    """The log in a file, read with --skip-invalid and --column."""
    from smtom.io.logs.file import read_log

    return read_log(path, world, skip_invalid=given["skip_invalid"], columns=given["columns"])


def get_hold(given: dict[str, Any]) -> "Hold":
    """The trips that --hold-last or --hold-from keeps back."""
    from smtom.bdi.held_out import Hold

    return Hold(given["hold_last"], given["hold_from"])


def get_run(given: dict[str, Any]) -> "Run | None":
    """The run of --run, which --uncorrected needs."""
    if given["run_folder"]:
        return open_run(given["run_folder"], given)
    if given.get("uncorrected"):
        raise click.UsageError("--uncorrected gives a network's own answers, so it needs --run.")
    return None


def open_run(folder: Path | str, given: dict[str, Any]) -> "Run":
    """A run. If it is for many worlds, it is opened for that of --world and --graph."""
    from smtom.amortized.runs.folders import WORLD, read_config
    from smtom.amortized.runs.loading import PRETRAINED, load_run

    if folder != PRETRAINED:
        if read_config(Path(folder)).settings.worlds is None:
            return load_run(folder)
        given = given | {"world_file": given["world_file"] or Path(folder, WORLD)}
    return load_run(folder, get_world(given))


def get_posterior(given: dict[str, Any], world: "World") -> "Posterior":
    """The posterior of --particles, --chains, --seed and --engine."""
    from smtom.btom.posterior import Posterior

    return Posterior(world, given["particles"], given["chains"], given["seed"], given["engine"])


def get_workers(given: dict[str, Any]) -> "Workers":
    """The workers of --jobs or --scheduler, which is asked at once whether it is there."""
    from smtom.workers import Workers

    workers = Workers(given["jobs"], given["scheduler"])
    workers.check()
    return workers


def get_splits(given: dict[str, Any], world: "World", **changes: Any) -> "dict[str, Log]":
    """The logs of --data, or those simulated with --agents, --seed and --data-world."""
    from smtom.bdi.splits import SPLITS
    from smtom.evaluation.datasets import load_splits
    from smtom.io.worlds.file import load_world

    chosen = {name: given[name] for name in ("data", "agents", "seed", "skip_invalid", "columns")}
    if given.get("data_world"):
        chosen["data_world"] = load_world(given["data_world"], graph=given["graph"])
    if given["data"]:
        chosen["splits"] = SPLITS
    logs = load_splits(world, **chosen | changes)
    if given.get("train"):
        if len(logs) == 1 and logs.keys() <= {"train", "val"}:
            logs = {"test": next(iter(logs.values()))}
        logs["train"] = get_log(given, given["train"], world)
    return logs
