import json

import pytest
from filelock import FileLock

from smtom.amortized.runs.folders import WEIGHTS, read_config
from smtom.amortized.settings import Settings
from smtom.amortized.training.sweep import Job, train_many
from smtom.errors import SmtomError


@pytest.mark.usefixtures("short_training")
def test_a_sweep_trains_and_scores_each_run_as_it_would_be_alone(cli, world_file, tmp_path):
    common = ["amortize", "--world", world_file, "--steps", 2, "--agents", 2, "--particles", 10]
    sweep = [*common, "--out", tmp_path / "sweep", "--model", "bdi", "--model", "goal"]
    sweep += ["--seed", 3, "--seed", 4, "--seed", 3]
    rows = json.loads(cli(*sweep, "--json").stdout)["rows"]
    folders = sorted((tmp_path / "sweep").iterdir())
    assert [f.name for f in folders] == ["bdi-seed3", "bdi-seed4", "goal-seed3", "goal-seed4"]
    assert {read_config(folder).settings.data_seed for folder in folders} == {3}

    alone = cli(*common, "--out", tmp_path / "one", "--seed", 4, "--data-seed", 3, "--json")
    own = [row for row in rows if row.pop("run") in (None, str(folders[1]))]
    assert own == json.loads(alone.stdout)["rows"]
    assert (folders[1] / WEIGHTS).read_bytes() == (tmp_path / "one" / WEIGHTS).read_bytes()

    assert "already holds a run" in cli(*sweep, fails=True).stderr
    resumed = cli("amortize", "--resume", "--out", tmp_path / "sweep", fails=True)
    assert "holds a sweep" in resumed.stderr
    written = (folders[0] / WEIGHTS).stat().st_mtime_ns
    cli(*sweep, "--resume", "--no-score")
    assert (folders[0] / WEIGHTS).stat().st_mtime_ns == written


@pytest.mark.usefixtures("short_training")
def test_one_bad_folder_stops_a_sweep_before_any_run_is_touched(world, tmp_path):
    first, second = (Job(world, Settings.choose(steps=1), tmp_path / name) for name in "ab")
    train_many([first])
    written = (first.out / WEIGHTS).stat().st_mtime_ns
    with pytest.raises(SmtomError, match="its own folder"):
        train_many([first, first], overwrite=True)
    with FileLock(second.out / ".lock"), pytest.raises(SmtomError, match="Another process"):
        train_many([first, second], overwrite=True)
    assert (first.out / WEIGHTS).stat().st_mtime_ns == written
