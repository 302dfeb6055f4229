import json
import subprocess
import sys
from pathlib import Path

import pytest

import smtom
from smtom.cli import main


@pytest.fixture
def data(cli, world_file, tmp_path):
    cli("simulate", "--world", world_file, "--agents", 3, "--out", tmp_path / "data")
    return tmp_path / "data"


def test_help_does_not_import_torch():
    script = f"""
import sys
from smtom.cli import main
for command in [[], *([name] for name in {list(main.commands)})]:
    main([*command, "--help"], standalone_mode=False)
assert not {{"torch", "numpy"}} & sys.modules.keys()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_every_public_name_is_there_and_documented():
    reference = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    for name in smtom.__all__:
        assert getattr(smtom, name).__doc__
        assert f"`{name}" in reference


def test_written_splits_score_as_simulated_ones(cli, world_file, data):
    common = ["btom-bound", "--world", world_file, "--particles", 30, "--agents", 3]
    rows = json.loads(cli(*common, "--json").stdout)["rows"]
    assert json.loads(cli(*common, "--json", "--data", data).stdout)["rows"] == rows
    assert {row["method"] for row in rows} == {
        "visit-frequency",
        "informed",
        "posterior",
        "oracle",
        "constant",
    }
    assert {row["split"] for row in rows} == {
        "test",
        "test_new_agent",
        "test_bh",
        "test_new_agent_bh",
    }
    assert all(
        list(row) == ["method", "split", "metric", "reveal", "value", "low", "high"] for row in rows
    )
    text = cli(*common).stdout
    assert "test_bh (misspecified" in text
    assert "What each row knows" in text


def test_simulate_overwrites_only_when_asked(cli, world_file, data):
    before, command = (
        (data / "test.jsonl").read_text(),
        ["simulate", "--world", world_file, "--out", data],
    )
    assert "--overwrite" in cli(*command, fails=True).stderr
    assert (data / "test.jsonl").read_text() == before
    cli(*command, "--overwrite")
    assert (data / "test.jsonl").read_text() != before


@pytest.mark.parametrize("by_network", [False, True])
def test_infer_keeps_the_logs_order_and_shows_a_trip_under_way(
    cli, world_file, run, tmp_path, by_network
):
    log = [
        {"agent_id": 7, "path": [0, 1, 2, 3]},
        {"agent_id": "b", "path": [0, 1], "arrived": False},
        {"agent_id": 7, "path": [3, 2, 1, 0]},
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    command = [
        "infer",
        tmp_path / "log.jsonl",
        *(["--run", run.path] if by_network else ["--world", world_file]),
    ]
    early, late = (
        [*map(json.loads, cli(*command, "--json", "--reveal", f).stdout.splitlines())]
        for f in (0, 1)
    )
    assert [(line["agent_id"], line["trip"]) for line in late] == [(7, 0), ("b", 0), (7, 1)]
    of_runs = ["trusted", "doubt", "answered_by"] if by_network else []
    assert [*late[0]] == ["agent_id", "trip", "goal", "closed", "desire", *of_runs, "true_goal"]
    assert late[0]["goal"]["cafe"] > 0.8 > early[0]["goal"]["cafe"]
    assert early[1] == late[1]
    assert "cafe" in cli(*command).stdout

    log[2]["path"] = [3, 2, 3, 2, 1, 0]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    error = cli(*command, fails=True).stderr
    assert "line 3: agent 7, trip 1" in error
    assert "cannot produce" in error
