"""A run is whole or refused, whatever torch's global state, and recipes can be added."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from smtom import OnlineRecipe, Settings, SmtomError, load_run, simulate, train
from smtom.amortized.networks.numerics import device_seeded
from smtom.amortized.settings import RECIPES
from smtom.amortized.training import loop as training
from smtom.randomness import seeded


def as_released(folder):
    """Make a run's configuration that of format 1."""
    settings = json.loads((folder / "run.json").read_text())["settings"]
    del settings["version"], settings["sampled_goals"]
    (folder / "run.json").write_text(json.dumps({"format": 1, "settings": settings}))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A run of format 1."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "1740e38.zip", folder)
    return load_run(folder / "online")


def edit(path, change):
    path.write_text(change(path.read_text()))


def swap_places(folder):
    lines = (folder / "world.toml").read_text().split("\n")
    a, b = (n for n, line in enumerate(lines) if 'id = "cafe"' in line or 'id = "diner"' in line)
    lines[a], lines[b] = lines[b], lines[a]
    (folder / "world.toml").write_text("\n".join(lines))


def cut_world(folder):
    edit(folder / "world.toml", lambda text: text[: text.index("\n[planner]")])


def scale_weights(folder, factor=float("nan")):
    weights = load_file(folder / "weights.safetensors")
    scaled = {name: value * (factor if value.ndim == 2 else 1) for name, value in weights.items()}
    save_file(scaled, folder / "weights.safetensors")


DAMAGE = {
    "reordered": (swap_places, "world.toml is damaged"),
    "cut": (cut_world, "world.toml is damaged"),
    "not finite": (scale_weights, "weights.safetensors is damaged"),
    "scaled": (lambda folder: scale_weights(folder, 1.01), "weights.safetensors is damaged"),
    "no map": (lambda folder: (folder / "world.graphml").unlink(), "world.graphml is missing"),
    "settings": (
        lambda folder: edit(folder / "run.json", lambda text: text.replace("proper", "focal")),
        "run.json is damaged",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_changed_run_is_refused(run, tmp_path, kind):
    damage, message = DAMAGE[kind]
    damage(copy := Path(shutil.copytree(run.path, tmp_path / "run")))
    with pytest.raises(SmtomError, match=message):
        load_run(copy)


@pytest.mark.parametrize("kind", ["reordered", "cut", "not finite"])
def test_a_released_run_gets_the_checks_that_it_can(released, tmp_path, kind):
    damage, message = DAMAGE[kind]
    damage(copy := Path(shutil.copytree(released.path, tmp_path / "run")))
    with pytest.raises(SmtomError, match=message):
        load_run(copy)


def test_windows_line_ends_are_no_damage(run, tmp_path):
    copy = Path(shutil.copytree(run.path, tmp_path / "run"))
    for path in copy.iterdir():
        if path.suffix != ".safetensors":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_run(copy).curve == run.curve


def test_the_first_online_recipe_no_longer_trains(world, tmp_path):
    with pytest.raises(SmtomError, match="no longer trains"):
        train(world, Settings.choose(version=1), tmp_path)


@pytest.mark.parametrize("format_one", [False, True])
def test_half_of_the_training_data_is_not_resumed_on(world, tmp_path, monkeypatch, format_one):
    settings, step = Settings.choose("goal", "paper", epochs=3, agents=2), training._step

    def interrupted(network, recipe, state):
        if state.done == 3:
            raise KeyboardInterrupt
        step(network, recipe, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(training, "_step", interrupted)
        train(world, settings, tmp_path, checkpoint_seconds=0)
    if format_one:
        as_released(tmp_path)
    edit(tmp_path / "train.jsonl", lambda text: "".join(text.splitlines(True)[:51]))
    with pytest.raises(SmtomError, match=r"train\.jsonl is damaged"):
        train(world, settings, tmp_path, resume=True)


def test_weights_whose_configuration_is_missing_are_kept(cli, run, world_file, tmp_path):
    copy = Path(shutil.copytree(run.path, tmp_path / "run"))
    (copy / "run.json").unlink()
    for flags in (["--resume"], []):
        result = cli("amortize", "--world", world_file, "--out", copy, *flags, fails=True)
        assert "run.json is missing" in result.stderr
    assert (copy / "weights.safetensors").exists()


@pytest.mark.usefixtures("short_training")
def test_a_folder_is_known_as_ours_without_its_lock_file(world, tmp_path, monkeypatch):
    settings = Settings.choose(steps=1)
    with monkeypatch.context() as patch:
        patch.setattr(training.Config, "write", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(world, settings, tmp_path)
    (tmp_path / ".lock").unlink(missing_ok=True)
    assert train(world, settings, tmp_path, resume=True).curve


@pytest.mark.parametrize("recipe", ["online", "paper"])
@pytest.mark.usefixtures("short_training")
def test_torchs_global_state_changes_nothing(world, tmp_path, recipe):
    settings = Settings.choose("bdi", recipe, steps=2, agents=1)
    trips = simulate(world, agents=1, splits=["test"])["test"][0].trips
    usual = train(world, settings, tmp_path / "usual")(trips, trips.seen([0.5]))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            found = train(world, settings, tmp_path / "double")(trips, trips.seen([0.5]))
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found.goal, usual.goal)


def test_an_accelerator_is_seeded_by_the_key_and_put_back(monkeypatch):
    generator = torch.Generator().manual_seed(5)
    accelerator = SimpleNamespace(
        manual_seed=generator.manual_seed,
        get_rng_state=generator.get_state,
        set_rng_state=generator.set_state,
    )
    monkeypatch.setattr(torch, "get_device_module", lambda _: accelerator)
    drawn = []
    for key in (1, 2, 1):
        with seeded(key), device_seeded(torch.device("cuda")):
            drawn.append(torch.rand(1, generator=generator))
    assert drawn[0] == drawn[2] != drawn[1]
    assert generator.initial_seed() == 5


@pytest.mark.parametrize("recipe", ["online", "paper"])
def test_settings_need_a_length(recipe):
    with pytest.raises(SmtomError, match="steps"):
        Settings(model="bdi", recipe=recipe, head="learned", learning_rate=0.1, loss="proper")


@pytest.mark.usefixtures("short_training")
def test_a_recipe_can_be_added(cli, world_file, tmp_path):
    class Frozen(OnlineRecipe):
        name = "frozen"

        def schedule(self, step):
            return 0.0

    try:
        for steps in (1, 2):
            options = ["--recipe", "frozen", "--steps", steps, "--out", tmp_path / str(steps)]
            cli("amortize", "--world", world_file, *options, "--no-score")
        first, second = (
            load_run(tmp_path / name).network.goal_head.evidence.weight for name in "12"
        )
        assert first.equal(second)
    finally:
        del RECIPES["frozen"]
    with pytest.raises(SmtomError, match=r"no recipe 'frozen'.*load_plugin"):
        load_run(tmp_path / "1")
    with pytest.raises(SmtomError, match="is built in"):
        type("Mine", (OnlineRecipe,), {"name": "online"})
