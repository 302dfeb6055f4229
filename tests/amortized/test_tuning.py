import json

import numpy as np
import pytest
from support.worlds import tiny_world

import smtom
from smtom.amortized.networks.precedents import Precedents
from smtom.amortized.training.tuning import windows
from smtom.bdi.simulate import draw
from smtom.evaluation.attributions import attribute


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


def test_tuning_learns_what_the_world_lacks_and_never_sees_held_out_trips(
    world, world_file, diners, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("smtom.amortized.training.tuning._MOST_EPOCHS", 6)
    smtom.write_log(diners, log := tmp_path / "log.jsonl", world)
    given = "--world", world_file, "--steps", 2, "--particles", 20, "--out", tmp_path / "run"
    found = json.loads(cli("amortize", *given, "--tune", log, "--hold-last", 0.25, "--json").stdout)
    assert "no bound" in found["notes"][0]
    tuned = smtom.load_run(tmp_path / "run")
    assert [len(t) for t, _ in smtom.read_log(tuned.path / "tune.jsonl", world)] == [15] * 4
    assert tuned.curve[-1]["tune_after"] < tuned.curve[-1]["tune_before"]

    plain = smtom.train(world, smtom.Settings.choose(steps=2), tmp_path / "plain")
    goals = np.concatenate([trips.goals for trips, _ in diners])
    late = np.flatnonzero(np.arange(len(goals)) % 20 >= 15)
    before, after = (
        np.log(attribute(run, diners, [0]).goal.values[late, 0, goals[late]]).mean()
        for run in (plain, tuned)
    )
    assert after > before

    trips, watcher = diners[0].trips.until(3, 2), tuned.watch("ann")
    for trip, (first, *rest) in enumerate(trips.paths):
        watcher(node=int(first), episode_idx=trip)
        line = [watcher(node=int(node)) for node in rest][-1]
        if trip < 3:
            watcher(arrived=True)
    pooled = tuned(trips, trips.seen([1])).goal[3, 0]
    np.testing.assert_allclose([*line["goal"].values()], pooled, atol=1e-5)
    tuned.network.precedent_head.trips.fill_(1e9)
    assert not np.allclose(tuned(trips, trips.seen([1])).goal[3, 0], pooled, atol=1e-3)
    alone = attribute(tuned, diners, [0]).goal.values[late, 0, goals[late]]
    assert np.log(alone).mean() > before


def test_precedents_use_no_later_trip_and_no_unrevealed_node(world, diners):
    trips = diners[0].trips
    trip = next(t for t in range(8, 19) if len(trips.paths[t]) > 2)
    whole = Precedents(world, trips)(trip, np.array([1, 2, 3]))
    cut = Precedents(world, trips.until(trip, 2))(trip, np.array([1, 2]))
    np.testing.assert_allclose(cut, whole[:2], atol=1e-6)
    assert not np.allclose(whole[1], whole[2])


def test_a_log_too_small_to_stop_by_is_refused_before_training(world, tmp_path):
    with pytest.raises(smtom.SmtomError, match="`tune` needs"):
        smtom.train(world, smtom.Settings.choose(steps=2, tuned=True), tmp_path / "run")
