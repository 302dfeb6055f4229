"""Many runs trained at once, on local processes or on a cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tqdm import tqdm

from smtom import files
from smtom.amortized.networks.wiring import MODELS, Network, model_named
from smtom.amortized.recipes.base import Recipe
from smtom.amortized.runs.folders import CHECKPOINT, CONFIG, WEIGHTS, claim, clear
from smtom.amortized.runs.loading import load_run
from smtom.amortized.runs.run import Run
from smtom.amortized.settings import RECIPES, Settings
from smtom.amortized.training.loop import device_named, train
from smtom.amortized.worlds.families import FAMILIES, Worlds, family_named
from smtom.bdi.logs import Log
from smtom.bdi.world import ROLES, World
from smtom.errors import SmtomError
from smtom.workers import SERIAL, Workers

_Classes = tuple[type[Network], type[Recipe], type[Worlds] | None]


@dataclass(frozen=True, eq=False)
class Job:
    """One run to train.

    Attributes:
        out: the run's folder.
        data: the `paper` recipe's "train" and "val" logs; simulated if left out.
    """

    world: World
    settings: Settings
    out: Path | str
    data: Mapping[str, Log] | None = None


def train_many(
    jobs: Iterable[Job],
    workers: Workers = SERIAL,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "cpu",
    checkpoint_seconds: float = 30.0,
    progress: bool = False,
) -> list[Run]:
    """Train several runs, and return them in order. All folders are checked before any work.

    Local processes train in place, with checkpoints. A cluster's workers train in scratch folders,
    from our checkpoint if there is one, and each run is written here as soon as it has finished.

    Args:
        jobs: the runs to train, each with a folder of its own.
        resume: carry on with the runs that were begun, and just open those that have finished.
        checkpoint_seconds: the time between checkpoints of a local run, which is the most work that
            an interruption loses.
    """
    jobs = list(jobs)
    for out, count in Counter(Path(job.out).resolve() for job in jobs).items():
        if count > 1:
            raise SmtomError(f"{count} runs would be trained into {out}. Give each its own folder.")
    if workers.scheduler is None:
        device_named(device)
    options: dict[str, Any] = {"device": device, "checkpoint_seconds": checkpoint_seconds}
    rules = {"resume": resume, "overwrite": overwrite}
    work: Callable[..., dict[str, bytes]]
    with ExitStack() as locks:
        fresh = {
            job: locks.enter_context(claim(Path(job.out), job.world, job.settings, **rules))
            for job in jobs
        }
        left = [job for job in jobs if fresh[job] or not Path(job.out, WEIGHTS).exists()]
        if workers.scheduler is None:
            locks.close()  # Whoever trains a run takes its lock.
            workers = workers if len(left) > 1 else SERIAL
            options |= rules | {"progress": progress and workers == SERIAL}
            work, tasks = _train_in_place, (_packed(job) for job in left)
        else:
            work = _train_in_scratch
            tasks = ((*_packed(job), {} if fresh[job] else _read(Path(job.out))) for job in left)
        done = workers.completed(partial(work, **options), tasks)
        hidden = not progress or len(left) < 2
        for number, contents in tqdm(done, "runs", len(left), unit="run", disable=hidden):
            if contents:
                _write(Path(left[number].out), contents, fresh[left[number]])
        return [load_run(job.out) for job in jobs]


def _packed(job: Job) -> tuple[Any, ...]:
    """A job with no more data than it trains on, and with its classes, which may be a plugin's."""
    family = type(family_named(job.settings.worlds)) if job.settings.worlds else None
    model, recipe = model_named(job.settings.model), job.settings.recipe_class
    data = job.data and {split: job.data.get(split, []) for split in job.settings.splits}
    return replace(job, out=Path(job.out).absolute(), data=data), (model, recipe, family)


def _train_in_place(job: Job, classes: _Classes, **options: Any) -> dict[str, bytes]:
    # Classes that came by value have not registered the names by which a run folder knows them.
    model, recipe, family = classes
    MODELS[job.settings.model] = model
    if family is not None:
        FAMILIES[family.name] = family
    RECIPES.setdefault(job.settings.recipe, {})[job.settings.version] = recipe
    for role, part in job.world.assumptions.items():
        ROLES[role].kinds[part.settings()["kind"]] = type(part)
    train(job.world, job.settings, job.out, data=job.data, **options)
    return {}


def _train_in_scratch(
    job: Job, classes: _Classes, begun: dict[str, bytes], **options: Any
) -> dict[str, bytes]:
    with TemporaryDirectory(prefix="smtom-") as scratch:
        _write(Path(scratch), begun, fresh=True)
        _train_in_place(replace(job, out=scratch), classes, resume=True, **options)
        return _read(Path(scratch))


def _read(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def _write(folder: Path, contents: dict[str, bytes], fresh: bool) -> None:
    """Write a run so that an interruption leaves no run, or one that can be resumed."""
    if fresh:
        clear(folder)
    for name in sorted(contents, key=lambda name: (name in (WEIGHTS, CHECKPOINT), name == CONFIG)):
        files.write(folder / Path(name).name, contents[name])
    if WEIGHTS in contents:
        (folder / CHECKPOINT).unlink(missing_ok=True)
