"""The one training loop."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import save
from tqdm import tqdm

from smtom import files
from smtom.amortized.networks.batches import moved
from smtom.amortized.networks.numerics import device_seeded, single_precision
from smtom.amortized.networks.wiring import Network
from smtom.amortized.recipes.base import Recipe
from smtom.amortized.runs.folders import (
    CHECKPOINT,
    CURVE,
    WEIGHTS,
    WORLD,
    Config,
    as_stored,
    claim,
    clear,
    damaged,
    digest,
    own_log,
    read_config,
)
from smtom.amortized.runs.loading import load_run
from smtom.amortized.runs.run import Run, new_network
from smtom.amortized.settings import Settings
from smtom.amortized.training.checkpoints import Progress
from smtom.amortized.training.tuning import tune, windows
from smtom.bdi.logs import Log
from smtom.bdi.splits import simulate
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.logs.file import write_log
from smtom.io.worlds.file import has_map_file, load_world, map_beside, save_world
from smtom.randomness import seeded


def train(
    world: World,
    settings: Settings,
    out: Path | str,
    *,
    data: Mapping[str, Log] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "cpu",
    checkpoint_seconds: float = 30.0,
    progress: bool = False,
) -> Run:
    """Train a network into the folder `out`.

    Args:
        out: the run's folder.
        data: the recipe's splits, "train" and "val" under `paper`; simulated if left out.
            With `settings.tuned`, also the log "tune". The run keeps none of its trips, so give it
            again to resume.
        resume: carry on with the run in `out` if there is one, or just open it if it has finished.
        overwrite: replace the run in `out`.
        device: where to train: "cpu", "cuda" or "mps".
        checkpoint_seconds: the time between checkpoints, which is the most work that an
            interruption loses.
        progress: draw a progress bar on standard error.
    """
    world.places.require_map("Training a network")
    out, where = Path(out), device_named(device)
    with claim(out, world, settings, resume=resume, overwrite=overwrite) as fresh:
        with single_precision(gradients=True, thread_count=settings.threads):
            if fresh:
                _begin(out, world, as_stored(world, settings), data)
            if not (out / WEIGHTS).exists():
                _finish(
                    out, world, (data or {}).get("tune", []), where, checkpoint_seconds, progress
                )
        return load_run(out)


def device_named(name: str) -> torch.device:
    """The device, if this machine has it."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}
    if not present.get(name):
        usable = " or ".join(kind for kind, found in present.items() if found)
        raise SmtomError(f"This torch finds no device {name!r}. Use --device {usable}.")
    return torch.device(name)


def _begin(out: Path, world: World, settings: Settings, data: Mapping[str, Log] | None) -> None:
    """Write all that training depends on. The configuration comes last, and makes it a run."""
    splits = settings.recipe_class.splits
    if splits and not data:
        data = simulate(world, agents=settings.agents, seed=settings.data_seed, splits=splits)
    logs = {split: (data or {}).get(split, []) for split in splits}
    settings.recipe_class(world, settings, *logs.values())  # It refuses before a run is replaced.
    learned = [trips for log in logs.values() for trips, _ in log]
    if settings.tuned:
        windows(tuning := (data or {}).get("tune", []))
        learned += [trips for trips, _ in tuning]
    clear(out)
    world = world.having_learned(learned) if learned else world
    save_world(world, out / WORLD, overwrite=True)
    for split, log in logs.items():
        write_log(log, out / f"{split}.jsonl", world, split=split)
    maps = [map_beside(out / WORLD).name] if has_map_file(world) else []
    names = [WORLD, *maps, *(f"{split}.jsonl" for split in logs)]
    Config(settings, {name: digest(name, (out / name).read_bytes()) for name in names}).write(out)


def _finish(
    out: Path,
    world: World,
    tuning: Log,
    device: torch.device,
    checkpoint_seconds: float,
    show: bool,
) -> None:
    config = read_config(out)
    settings = config.settings
    if settings.tuned:
        _require_same_trips(out, tuning)
    logs = (own_log(out, split, world) for split in settings.recipe_class.splits)
    recipe: Recipe = settings.recipe_class(world, settings, *logs)
    network = new_network(world, settings).to(device)
    network.closed_weight.fill_(recipe.closed_weight(recipe.open_rate()))
    state = Progress(network, recipe.optimiser(network))
    peaks = [group["lr"] for group in state.optimiser.param_groups]
    for leftover in out.glob(".partial-*"):
        leftover.unlink()
    if (out / CHECKPOINT).exists():
        state.restore(out / CHECKPOINT)
        periods = [step for step in range(1, state.done + 1) if recipe.ends_period(step)]
        if recipe.splits and periods != [record["step"] for record in state.curve]:
            raise damaged(out / f"{recipe.splits[0]}.jsonl", "its epochs had another length")

    saved = time.monotonic()
    with tqdm(
        total=recipe.steps,
        initial=state.done,
        desc=settings.model,
        unit="step",
        mininterval=1,
        disable=not show,
    ) as bar:
        while state.done < recipe.steps:
            began = time.monotonic()
            for group, peak in zip(state.optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * recipe.schedule(state.done)
            _step(network, recipe, state)
            state.seconds += time.monotonic() - began
            if recipe.ends_period(state.done):
                _record(network, recipe, state)
                bar.set_postfix(goal_loss=f"{state.curve[-1]['goal']:.3f}", refresh=False)
            if time.monotonic() - saved >= checkpoint_seconds:
                state.save(out / CHECKPOINT)
                saved = time.monotonic()
            bar.update()
    if settings.tuned:
        state.save(out / CHECKPOINT)
        network.load_state_dict(state.best or state.weights())
        losses = tune(network, recipe, tuning)
        state.best = {}
        state.curve[-1] |= {"tune_before": losses[0], "tune_after": min(losses)}
    recipe.finish(network.eval())
    results = {
        CURVE: f"{json.dumps(state.curve)}\n".encode(),
        WEIGHTS: save(state.best or state.weights()),
    }
    if config.digests:
        digests = {name: digest(name, content) for name, content in results.items()}
        config._replace(digests={**config.digests, **digests}).write(out)
    for name, content in results.items():  # The weights come last, and make it a finished run.
        files.write(out / name, content)
    (out / CHECKPOINT).unlink(missing_ok=True)


def _require_same_trips(out: Path, tuning: Log) -> None:
    """Refuse to go on tuning without a log, or on trips that the run has no record of."""
    world, agents = load_world(out / WORLD), [trips for trips, _ in tuning]
    recorded = zip(agents, world.learned.among(world.streets, agents), strict=True)
    if not agents or not all(known[trips.goals >= 0].all() for trips, known in recorded):
        raise SmtomError(
            f"{out} keeps none of the trips that it is tuned on. To resume it, give the same "
            "--tune LOG and --hold-last as when it was begun."
        )


def _step(network: Network, recipe: Recipe, state: Progress) -> None:
    (batch, targets), device = recipe.batch(state.done), network.closed_weight.device
    with seeded("dropout", recipe.settings.seed, state.done), device_seeded(device):
        losses = recipe.objective(network.train(), moved(batch, device), moved(targets, device))
    state.optimiser.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
        raise SmtomError(
            f"The gradient is not finite at step {state.done}. Lower --learning-rate; with a "
            "choice rule or network of your own, check that no trip gets probability zero."
        )
    state.optimiser.step()
    state.recent.append({name: loss.item() for name, loss in losses.items()})
    state.done += 1


def _record(network: Network, recipe: Recipe, state: Progress) -> None:
    record = {"step": state.done, "seconds": round(state.seconds, 2)}
    record |= {name: fmean(losses[name] for losses in state.recent) for name in state.recent[0]}
    with torch.no_grad():
        record |= recipe.validate(network.eval(), state.done)
    if "val_top1" in record and all(record["val_top1"] > old["val_top1"] for old in state.curve):
        state.best = state.weights()
    state.curve.append(record)
    state.recent = []
