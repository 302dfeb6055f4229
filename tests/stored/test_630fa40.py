"""What commit 630fa40 stored opens whole, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import questions

import smtom

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(HERE / "630fa40.zip", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield json.loads(Path("answers.json").read_bytes())


def assert_same(found, expected, tolerance):
    for agent, released in zip(found, expected, strict=True):
        assert agent.keys() == released.keys()
        for field, value in released.items():
            np.testing.assert_allclose(agent[field], value, rtol=0, atol=tolerance, err_msg=field)


@pytest.mark.parametrize("name", questions.WORLDS)
def test_worlds_give_their_stored_posterior(name, stored):
    tolerance = 1e-6 if name == "people" else 0.025  # Nothing is sampled for `people`.
    assert_same(questions.world_answers(name, 4000), stored["worlds"][name], tolerance)


@pytest.mark.parametrize("name", questions.WORLDS)
def test_worlds_keep_their_meaning_when_saved_again(name, stored):
    world = smtom.load_world(f"{name}.toml")
    smtom.save_world(world, f"again-{name}.toml")
    assert smtom.load_world(f"again-{name}.toml").differences(world) == []


@pytest.mark.parametrize("name", questions.RUNS)
def test_runs_give_their_stored_answers(name, stored):
    smtom.load_plugin(HERE.parents[1] / "examples" / "route_temperature.py")
    assert_same(questions.run_answers(name), stored["runs"][name], 1e-4)


def test_watchers_carry_on_from_their_stored_states(stored):
    lines = questions.watched(stored["event"], 4000)
    for line, released in zip(lines, stored["watched"], strict=True):
        for key in ("agent_id", "trip", "seen"):
            assert line[key] == released[key]
        for field in ("goal", "intention", "closed", "closed_now", "desire"):
            given = {name: share or 0 for name, share in line[field].items()}  # None if ruled out.
            assert given == pytest.approx(released[field], abs=0.025), field
