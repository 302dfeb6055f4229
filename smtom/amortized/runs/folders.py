"""A run's folder: its files, the digests that show them to be whole, and its lock."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError

from smtom import files
from smtom.amortized.networks.wiring import model_named
from smtom.amortized.settings import Settings
from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.errors import SmtomError
from smtom.io.logs.file import read_log
from smtom.io.worlds.file import load_world

FORMAT = 3
CONFIG, WORLD, WEIGHTS, CURVE = "run.json", "world.toml", "weights.safetensors", "training.json"
CHECKPOINT = "checkpoint.safetensors"
TUNE = "tune.jsonl"  # Only runs of format 2 have it, and they open without it.
_LOCK = ".lock"
_MARK = ".smtom-run"  # The lock cannot mark a folder as ours: on Windows it is deleted after use.


class Config(NamedTuple):
    """What `run.json` holds. Format 1 has no digests."""

    settings: Settings
    digests: Mapping[str, str]
    format: int = FORMAT

    def write(self, folder: Path) -> None:
        """Write it, with a digest of the settings beside those of the files."""
        settings = self.settings.model_dump()
        content = {"format": self.format, "smtom": version("smtom"), "settings": settings}
        content |= {"settings_digest": _json_digest(settings), "digests": dict(self.digests)}
        files.write(folder / CONFIG, json.dumps(content, indent=2) + "\n")

    def verify(self, folder: Path, *, without: tuple[str, ...] = ()) -> None:
        """Refuse a file that is missing, or is not the one that training wrote."""
        for name, expected in self.digests.items():
            path = folder / name
            if name in without or (name == TUNE and not path.exists()):
                continue
            if not path.is_file():
                raise SmtomError(f"{path} is missing. Restore it from a copy, or train again.")
            if digest(name, path.read_bytes()) != expected:
                raise damaged(path, f"it is not the file whose digest is in {CONFIG}")


def read_config(folder: Path) -> Config:
    """The configuration of a run, finished or not."""
    path = folder / CONFIG
    if not path.is_file():
        raise SmtomError(f"{folder} is not a run: it has no {CONFIG}. `amortize --out` makes one.")
    with undamaged(path):
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise SmtomError(
                f"{folder} has run format {stored['format']}, and this release reads up to "
                f"{FORMAT}. Upgrade smtom."
            )
        if stored["format"] == 1:
            return Config(Settings(**stored["settings"], version=1), {}, format=1)
        if _json_digest(stored["settings"]) != stored["settings_digest"]:
            raise damaged(path, "its settings are not those that were trained with")
        digests = {Path(name).name: value for name, value in dict(stored["digests"]).items()}
        settings = Settings(**stored["settings"])
        if "encoder" not in stored["settings"] and settings.recipe_class.is_extended:
            settings = settings.model_copy(update={"encoder": "counts"})  # There was no other.
        return Config(settings, digests, stored["format"])


def digest(name: str, content: bytes) -> str:
    """The SHA-256 of a file. Text may have had its line ends changed, as Git does on Windows."""
    if not name.endswith(".safetensors"):
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def _json_digest(value: object) -> str:
    return digest(CONFIG, json.dumps(value, sort_keys=True).encode())


def damaged(path: Path, cause: str) -> SmtomError:
    """The error for a file of a run that cannot be relied on."""
    return SmtomError(
        f"{path} is damaged or was changed ({cause}). Restore it from a copy, or train again."
    )


@contextmanager
def undamaged(path: Path) -> Iterator[None]:
    """Name the file if a block cannot make sense of it."""
    try:
        yield
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise damaged(path, f"{' '.join(str(error).split()):.200}") from error


def as_stored(world: World, settings: Settings) -> Settings:
    """The settings as a run records them: not every model and world can have a rule head."""
    bottleneck = model_named(settings.model).channels() and not world.obstacle_to_rule
    encoder = settings.recipe_class.encoder_for(world, settings)
    head = settings.head if bottleneck else "learned"
    return settings.model_copy(update={"head": head, "encoder": encoder})


@contextmanager
def claim(
    out: Path, world: World, settings: Settings, *, resume: bool, overwrite: bool
) -> Iterator[bool]:
    """Hold the lock of a folder that this run may be written to. Yields whether it begins anew."""
    if resume and settings.encoder is None and (out / CONFIG).exists():  # It keeps its own.
        stored = read_config(out).settings
        if stored.recipe == settings.recipe:
            settings = settings.model_copy(update={"encoder": stored.encoder})
    settings = as_stored(world, settings)
    ours = any((out / name).exists() for name in (CONFIG, _MARK, _LOCK))
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not ours):
        raise SmtomError(f"{out} exists and is not a run. Choose another name for --out.")
    out.mkdir(parents=True, exist_ok=True)
    if not ours:
        (out / _MARK).touch()
    with files.locked(out / _LOCK, out), files.training():
        yield _begins_anew(out, world, settings, resume=resume, overwrite=overwrite)


def _begins_anew(
    out: Path, world: World, settings: Settings, *, resume: bool, overwrite: bool
) -> bool:
    if overwrite and not resume:
        return True
    if not (out / CONFIG).exists():
        if (out / WEIGHTS).exists() or (out / CHECKPOINT).exists():
            raise SmtomError(
                f"{out} holds trained weights, but its {CONFIG} is missing. Restore that file from "
                "a copy, or pass --overwrite without --resume to train anew."
            )
        return True
    if not resume:
        raise SmtomError(
            f"{out} already holds a run. Choose another --out, or pass --resume or --overwrite."
        )
    config = read_config(out)
    config.verify(out, without=(WEIGHTS, CURVE))
    stored = config.settings
    if stored.tuned and config.format < FORMAT and not (out / WEIGHTS).exists():
        raise SmtomError(
            f"{out} is an unfinished tuned run of an earlier format. Pass --overwrite, without "
            "--resume, to train it anew."
        )
    asked = settings.model_dump() | {"version": stored.version}  # It keeps its own recipe.
    changed = [f"{name} ({was}, not {asked[name]})" for name, was in stored if was != asked[name]]
    if differences := changed + load_world(out / WORLD).differences(world):
        raise SmtomError(
            f"{out} was begun with another {'; '.join(differences)}. Resume it as it was, or "
            "choose another --out."
        )
    return False


def clear(out: Path) -> None:
    """Remove the run in a claimed folder, first of all the file that makes it one."""
    logs = "train.jsonl", "val.jsonl", TUNE
    for name in logs:
        files.refuse_input(out / name)
    for name in (CONFIG, WEIGHTS, CHECKPOINT, CURVE, *logs):
        (out / name).unlink(missing_ok=True)


def own_log(folder: Path, split: str, world: World) -> Log:
    """A split that a run keeps. It is no input of the user's, so training anew may replace it."""
    with files.own_inputs():
        return read_log(folder / f"{split}.jsonl", world)
