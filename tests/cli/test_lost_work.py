"""A result is saved or printed whatever happens to the other, and no input is ever replaced."""

import errno
import shutil
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import smtom
from smtom import files
from smtom.bdi.simulate import draw
from smtom.btom.fit import fitting
from smtom.cli import main
from smtom.evaluation import datasets

FIT = "--fix", "all", "--free", "planner"


@pytest.fixture
def log_file(world, tmp_path):
    smtom.write_log(draw(world, 1, [3]).log(world), tmp_path / "log.jsonl", world)
    return tmp_path / "log.jsonl"


@pytest.fixture
def quick(world_file):
    return "--world", world_file, "--particles", 20


@pytest.fixture
def full_disk():
    """While it is entered, no file may grow beyond 500 bytes."""
    resource = pytest.importorskip("resource")

    class Limit:
        def __enter__(self):
            self.before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, self.before[1]))

        def __exit__(self, *_):
            resource.setrlimit(resource.RLIMIT_FSIZE, self.before)

    return Limit()


@pytest.mark.parametrize(
    "command",
    ["infer", "whatif --close cafe --trip 0", "btom-bound --data", f"fit {' '.join(FIT)}"],
)
def test_results_are_saved_though_nobody_reads(command, log_file, quick, tmp_path, monkeypatch):
    def echo(text=None, *, err=False, original=click.echo):
        if not err:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe")
        original(text, err=True)

    monkeypatch.setattr(click, "echo", echo)
    out = tmp_path / "out"
    result = CliRunner().invoke(
        main, [*command.split(), *map(str, [log_file, *quick, "--out", out])]
    )
    assert out.is_file() or (out / "report.html").is_file()
    assert str(out) in result.stderr


def test_fit_finds_out_first_that_it_cannot_write(cli, log_file, quick, monkeypatch):
    monkeypatch.delattr(fitting, "fit")
    out = log_file / "inside" / "fitted.toml"
    assert (
        f"{out} cannot be written" in cli("fit", log_file, *quick, "--out", out, fails=True).stderr
    )


def test_a_failed_write_names_the_file_and_leaves_nothing(cli, log_file, quick, full_disk):
    folder = log_file.parent
    with full_disk:
        fit = cli("fit", log_file, *quick, *FIT, "--out", folder / "fitted.toml", fails=True)
        draws = cli("draws", log_file, *quick, "--out", folder / "a.nc", fails=True)
        splits = cli("simulate", *quick[:2], "--agents", 1, "--out", folder, fails=True)
    assert "planner.temperature" in fit.stdout
    assert f"{folder / 'fitted'}." in fit.stderr
    assert f"{folder / 'a.nc'}: File too large" in draws.stderr
    assert f"{folder / 'train.jsonl'}: File too large" in splits.stderr
    assert list(folder.iterdir()) == [log_file]


@pytest.mark.parametrize("command", ["fit", "draws"])
def test_overwrite_spares_the_input_under_any_name(cli, command, log_file, quick, tmp_path):
    before = log_file.read_bytes()
    (link := tmp_path / "link").symlink_to(tmp_path)
    for out in (log_file, link / log_file.name):
        result = cli(command, log_file, *quick, "--out", out, "--overwrite", fails=True)
        assert "is an input" in result.stderr
    assert log_file.read_bytes() == before
    files.write(log_file, "The protection ended with the command.")


def test_python_replaces_no_file_that_it_read_unless_it_also_wrote_it(world, log_file, tmp_path):
    log = smtom.read_log(log_file, world)
    smtom.write_log(log, log_file, world)
    (given := tmp_path / "given.jsonl").write_bytes(before := log_file.read_bytes())
    (link := tmp_path / "link.jsonl").symlink_to(given)
    smtom.read_log(link, world)
    with pytest.raises(smtom.SmtomError, match="is an input"):
        smtom.write_log(log[:1], given, world)
    assert given.read_bytes() == before


def test_only_a_world_replaces_a_world_file(cli, world, log_file, tmp_path):
    smtom.save_world(world, mine := tmp_path / "mine.toml")
    before, given = mine.read_bytes(), ("--world", mine, "--particles", 10)
    result = cli("draws", log_file, *given, "--out", mine, "--overwrite", fails=True)
    assert "only a world may replace it" in result.stderr
    assert mine.read_bytes() == before


def test_a_world_can_be_fitted_in_place(cli, world, log_file, tmp_path):
    smtom.save_world(world, mine := tmp_path / "mine.toml")
    cli("fit", log_file, "--world", mine, *FIT, "--out", mine, "--overwrite")
    assert smtom.load_world(mine).planner.temperature != world.planner.temperature


def test_splits_of_two_seeds_never_stand_together(world, tmp_path, monkeypatch):
    def splits():
        return {path.name: path.read_bytes() for path in tmp_path.glob("[!.]*")}

    def watched(step):
        return lambda *given, **named: (step(*given, **named), moments.append(splits()))[0]

    smtom.write_splits(world, tmp_path, agents=1)
    old, moments = splits(), []  # What a kill after each step would leave.
    monkeypatch.setattr(datasets, "write_log", watched(datasets.write_log))
    monkeypatch.setattr(Path, "replace", watched(Path.replace))
    smtom.write_splits(world, tmp_path, agents=1, seed=1, overwrite=True)
    new = splits()
    assert not old.items() & new.items()
    assert moments[0] == old
    assert all(left.items() <= old.items() or left.items() <= new.items() for left in moments)


def test_any_name_can_be_printed_to_a_cp1252_stream(world, quick, tmp_path):
    log = draw(world, 1, [1]).log(world, name="図書≤")
    smtom.write_log(log, tmp_path / "log.jsonl", world)
    arguments = map(str, ["infer", tmp_path / "log.jsonl", *quick])
    result = CliRunner(charset="cp1252").invoke(main, list(arguments), catch_exceptions=False)
    assert r"\u56f3\u66f8\u2264_0" in result.stdout


def test_draws_need_no_cache_folder(cli, log_file, quick, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "arviz"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(log_file / "cache"))
    assert "R-hat" in cli("draws", log_file, *quick, "--out", tmp_path / "a.nc").stdout


def test_only_training_replaces_a_file_of_a_run(cli, run, log_file, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    own = folder / "world.toml"
    for command in (
        ["fit", log_file, "--world", own, *FIT, "--out", own],
        ["world", "init", "--out", own],
        ["draws", log_file, "--world", own, "--out", folder / "weights.safetensors"],
    ):
        assert "part of the run" in cli(*command, "--overwrite", fails=True).stderr
    with pytest.raises(smtom.SmtomError, match="part of the run"):
        smtom.write_log(smtom.read_log(log_file, run.world), folder / "training.json", run.world)
    assert not smtom.load_run(folder).world.differences(run.world)


def test_a_run_that_is_trained_anew_spares_a_log_that_was_read(cli, run, log_file, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    given = shutil.copy(log_file, folder / "tune.jsonl")
    again = "--world", folder / "world.toml", "--steps", 1, "--no-score", "--out", folder
    result = cli("amortize", *again, "--tune", given, "--overwrite", fails=True)
    assert "is an input" in result.stderr
    assert given.read_bytes() == log_file.read_bytes()
    assert smtom.load_run(folder).settings == run.settings


def test_a_rival_world_is_not_replaced_by_the_fit(cli, world, world_file, log_file, tmp_path):
    smtom.save_world(world, rival := tmp_path / "rival.toml")
    given = "--world", world_file, "--against", rival, "--out", rival, "--overwrite"
    assert "never replaced" in cli("fit", log_file, *given, fails=True).stderr
