import errno
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock
from support.worlds import tiny_world

from smtom import KShortest, Settings, SmtomError, load_run, simulate, train, write_log
from smtom.amortized.recipes.paper import Paper
from smtom.amortized.training import loop as training

ROOT = Path(__file__).parents[2]


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("recipe", ["online", "paper"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.usefixtures("short_training")
def test_resuming_gives_the_uninterrupted_weights(world, tmp_path, monkeypatch, recipe, failure):
    settings = Settings.choose("bdi", recipe, steps=9, agents=2)
    whole = train(world, settings, tmp_path / "whole")
    write, writes = Path.write_bytes, []

    def failing(path, content):
        writes.append(path.suffix)
        if writes.count(".safetensors") < 6:
            return write(path, content)
        write(path, content[:100])
        raise failure

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", failing)
        with pytest.raises(type(failure)):
            train(world, settings, tmp_path / "cut", checkpoint_seconds=0)
    with pytest.raises(SmtomError, match="has not finished"):
        load_run(tmp_path / "cut")
    step, taken = training._step, []
    monkeypatch.setattr(training, "_step", lambda *args: taken.append(step(*args)))
    resumed = train(world, settings, tmp_path / "cut", resume=True)
    assert len(taken) == 4
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    assert [r["goal"] for r in resumed.curve] == [r["goal"] for r in whole.curve]


def test_a_killed_process_resumes_and_a_new_one_predicts_the_same(
    cli, run, world, world_file, tmp_path
):
    out, command = tmp_path / "run", [sys.executable, ROOT / "cli.py"]
    options = ["--world", world_file, "--steps", "60", "--checkpoint-seconds", "0", "--out", out]
    with subprocess.Popen([*command, "amortize", *options], stderr=subprocess.DEVNULL) as process:
        while not (out / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (out / "weights.safetensors").exists()
    cli("amortize", "--resume", "--out", out, "--no-score")
    assert weights(out) == weights(run.path)

    write_log(simulate(world, agents=2)["test"], tmp_path / "log.jsonl", world)
    ask = ["infer", tmp_path / "log.jsonl", "--json", "--run"]
    assert subprocess.check_output([*command, *ask, out], text=True) == cli(*ask, run.path).stdout


def test_the_paper_recipe_keeps_the_best_epoch(world, tmp_path, monkeypatch):
    scores, seen = iter([0.2, 0.5, 0.5, 0.3]), []

    def validate(_, network, done):
        seen.append(network.goal_head.linear.bias.clone())
        return {"val_top1": next(scores)}

    monkeypatch.setattr(Paper, "validate", validate)
    run = train(world, Settings.choose("goal", "paper", epochs=4, agents=1), tmp_path)
    assert [bias.equal(run.network.goal_head.linear.bias) for bias in seen] == [
        False,
        True,
        False,
        False,
    ]


def test_nothing_is_overwritten_unasked(world, run, tmp_path):
    before = weights(run.path)
    with pytest.raises(SmtomError, match="already holds a run"):
        train(world, run.settings, run.path)
    with pytest.raises(SmtomError, match=r"steps \(60, not 5\)"):
        train(world, Settings.choose(steps=5), run.path, resume=True)
    with FileLock(run.path / ".lock"), pytest.raises(SmtomError, match="Another process"):
        train(world, run.settings, run.path, overwrite=True)
    assert weights(run.path) == before
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(SmtomError, match="is not a run"):
        train(world, run.settings, tmp_path, overwrite=True)


def test_a_run_refuses_another_world_by_name(run):
    run.require(tiny_world())
    with pytest.raises(SmtomError, match=r"planner \(k: 3 or 4\)"):
        run.require(tiny_world(planner=KShortest(k=4)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("weights.safetensors", "junk", "weights.safetensors is damaged"),
        ("run.json", "{", "run.json is damaged"),
        ("run.json", json.dumps({"format": 99}), "Upgrade smtom"),
    ],
)
def test_a_damaged_run_is_named(run, tmp_path, name, content, message):
    shutil.copytree(run.path, tmp_path / "run")
    (tmp_path / "run" / name).write_text(content)
    with pytest.raises(SmtomError, match=message):
        load_run(tmp_path / "run")


@pytest.mark.parametrize("recipe", ["online", "paper"])
def test_a_users_network_works_where_ours_do(cli, world_file, tmp_path, recipe):
    plugin = ["--plugin", ROOT / "examples/own_network.py"]
    small = ["--agents", 2, "--particles", 20, "--json"]
    options = ["--model", "plain-gru", "--recipe", recipe, "--steps", 30, "--learning-rate", 0.01]
    scores = cli(
        "amortize", *plugin, *options, *small, "--world", world_file, "--out", tmp_path / "run"
    )
    assert "plain-gru" in {row["method"] for row in json.loads(scores.stdout)["rows"]}
    curve = load_run(tmp_path / "run").curve
    assert curve[-1]["goal"] < curve[0]["goal"]
