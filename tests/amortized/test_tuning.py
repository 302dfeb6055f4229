import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.worlds import tiny_world

import smtom
from smtom.amortized.training import loop
from smtom.amortized.training.tuning import windows
from smtom.bdi.simulate import draw
from smtom.evaluation.attributions import attribute
from smtom.io.logs.situation import situation_fields


@pytest.fixture(scope="module")
def diners(world):
    """A log of people who like the diner far more than the world expects."""
    keen = smtom.Character(categories={"food": 30}, places={"diner": 30})
    other = tiny_world(characters={"keen": keen}, start=smtom.NodeStart())
    return draw(other, 4, [4] * 5).log(other)


def test_each_finished_trip_is_asked_once_and_the_last_ones_only_stop_it(diners):
    learned, validation = windows(diners[:1])
    assert [w.trips.numbers[w.asked].tolist() for w in learned] == [list(range(16))]
    assert [w.trips.numbers[w.asked].tolist() for w in validation] == [[16, 17, 18, 19]]
    assert len(learned[0].trips) == 16


@pytest.mark.usefixtures("short_training")
def test_tuning_learns_what_the_world_lacks_and_never_sees_held_out_trips(
    world, world_file, diners, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("smtom.amortized.training.tuning._MOST_EPOCHS", 6)
    smtom.write_log(diners, log := tmp_path / "log.jsonl", world)
    given = "--world", world_file, "--steps", 2, "--particles", 20, "--out", tmp_path / "run"
    found = json.loads(cli("amortize", *given, "--tune", log, "--hold-last", 0.25, "--json").stdout)
    assert "no bound" in found["notes"][0]
    tuned = smtom.load_run(tmp_path / "run")
    learned = tuned.world.learned.among(world.streets, [trips for trips, _ in diners])
    assert [own.tolist() for own in learned] == [[True] * 15 + [False] * 5] * 4
    assert not list(tuned.path.glob("*.jsonl"))
    assert tuned.curve[-1]["tune_after"] < tuned.curve[-1]["tune_before"]

    untuned = smtom.Settings.choose(steps=2, encoder=tuned.settings.encoder)
    plain = smtom.train(world, untuned, tmp_path / "plain")
    goals = np.concatenate([trips.goals for trips, _ in diners])
    late = np.flatnonzero(np.arange(len(goals)) % 20 >= 15)
    before, after = (
        np.log(attribute(run, diners, [0]).goal.values[late, 0, goals[late]]).mean()
        for run in (plain, tuned)
    )
    assert after > before


@pytest.mark.usefixtures("short_training")
def test_an_interrupted_run_holds_no_trip_and_needs_them_again(
    world, diners, tmp_path, monkeypatch
):
    monkeypatch.setattr("smtom.amortized.training.tuning._MOST_EPOCHS", 1)
    settings, others = smtom.Settings.choose(steps=1, tuned=True), draw(world, 2, [8]).log(world)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "tune", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            smtom.train(world, settings, tmp_path, data={"tune": diners})
    assert not list(tmp_path.glob("*.jsonl"))
    for data in (None, {"tune": others}):
        with pytest.raises(smtom.SmtomError, match="keeps none of the trips"):
            smtom.train(world, settings, tmp_path, data=data, resume=True)
    resumed = smtom.train(world, settings, tmp_path, data={"tune": diners}, resume=True)
    assert "tune_after" in resumed.curve[-1]


def test_a_stored_tuned_run_watches_as_it_infers_and_opens_without_its_trips(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "630fa40.zip", tmp_path)
    run = smtom.load_run(tmp_path / "runs/tuned")
    whole = smtom.read_log(tmp_path / "people.jsonl", run.world)[0].trips
    assert run.world.learned.among(run.world.streets, [whole])[0][whole.goals >= 0].all()
    trips, watcher = whole.until(3, 1), run.watch("ann", uncorrected=True)
    for trip, (first, *rest) in enumerate(trips.paths):
        line = watcher(node=int(first), **situation_fields(run.world, trips, trip))
        for node in rest:
            watcher.take({"node": int(node)})
        if trip < 3:
            watcher(arrived=bool(trips.goals[trip] >= 0))
    (run.path / "tune.jsonl").unlink()
    pooled = smtom.load_run(run.path)(trips, trips.seen([1])).goal[3, 0]
    np.testing.assert_allclose([*line["goal"].values()], pooled, atol=1e-5)


def test_a_log_too_small_to_stop_by_is_refused_before_training(world, tmp_path):
    with pytest.raises(smtom.SmtomError, match="`tune` needs"):
        smtom.train(world, smtom.Settings.choose(steps=2, tuned=True), tmp_path / "run")
