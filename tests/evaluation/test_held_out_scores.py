"""Scores are of trips that nothing has learned from, whatever is asked for."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.records import trip_rows
from support.visitors import busy_city
from support.worlds import tiny_world

import smtom
from smtom.bdi.presets.people import people_world
from smtom.evaluation import bound
from smtom.evaluation.diagnosis import calibration_by_reveal
from smtom.evaluation.scores import Scored, Tally

PRESET = people_world(tiny_world().places, timed=True)
ROWS = trip_rows(PRESET, agents=6, trips=10)
LOG = smtom.read_log(ROWS, PRESET)


def counted(log, world=PRESET):
    counts = [f"{role}.counts" for role, one in world.assumptions.items() if hasattr(one, "counts")]
    return smtom.fit(world, log, fix=["all"], free=counts).world


@pytest.fixture(scope="module")
def fitted():
    return counted(smtom.without_last(LOG, 0.3))


@pytest.fixture(scope="module")
def honest(fitted):
    return scores(fitted, hold_last=0.3)


def scores(world, logs=None, **options):
    return smtom.btom_bound(smtom.Posterior(world), logs or {"log": LOG}, **options)


def values(rows, metric="mean_log_loss"):
    return rows[rows.metric == metric].set_index("method").value.to_dict()


def loss(observer, log, first, reveals=(0, 0.25, 0.5, 0.75)):
    """The mean log loss of each agent's trips from one on."""
    each = [observer(t, t.seen(reveals)).goal[range(len(t)), :, t.goals][first:] for t, _ in log]
    return -np.log(np.concatenate(each)).mean()


@pytest.mark.parametrize("flags", [{}, {"hold_last": 0.6}, {"hold_from": "2024-05-03"}])
def test_no_flag_brings_learned_trips_back_and_baselines_learn_from_them(fitted, flags):
    rows, earlier = scores(fitted, **flags), [t for t, _ in smtom.without_last(LOG, 0.3)]
    kinds = smtom.Markov, smtom.OwnCounts, smtom.RouteCounts
    for observer in (smtom.Posterior(fitted), *(kind(fitted, earlier) for kind in kinds)):
        assert values(rows)[observer.name] == pytest.approx(loss(observer, LOG, 7))
    assert "18 trips by 6 agents. Left out are 42" in rows.attrs["notes"][0]


def test_a_narrower_flag_does_not_teach_the_baselines_more(fitted):
    markov = smtom.Markov(fitted, [t for t, _ in smtom.without_last(LOG, 0.3)])
    assert values(scores(fitted, hold_last=0.1))["markov"] == pytest.approx(loss(markov, LOG, 9))


def test_nothing_left_and_an_unfitted_preset_are_refused():
    for world, words in (
        (counted(LOG), "No trip is left to score"),
        (PRESET, "has not been fitted"),
        (PRESET.having_learned([LOG[0].trips]), "has not been fitted"),  # It has found its places.
    ):
        for flags in ({}, {"hold_last": 0.3}):
            with pytest.raises(smtom.SmtomError, match=words):
                scores(world, **flags)
        with pytest.raises(smtom.SmtomError, match=words):
            smtom.log_predictive(smtom.Posterior(world), LOG)
        with pytest.raises(smtom.SmtomError, match=words):
            smtom.compare_worlds({"one": world}, LOG, fix=["all"])


def test_baselines_need_the_log_that_the_world_learned_from(cli, tmp_path):
    world = counted(LOG[:4])
    smtom.save_world(world, tmp_path / "world.toml")
    for name, log in (("train", LOG[:4]), ("test", LOG[4:])):
        smtom.write_log(log, tmp_path / f"{name}.jsonl", world)

    def asked(*data):
        found = cli("btom-bound", "--world", tmp_path / "world.toml", "--json", "--data", *data)
        return json.loads(found.stdout)

    alone = asked(tmp_path / "test.jsonl")
    assert set(values(pd.DataFrame(alone["rows"]))) == {"informed", "posterior"}
    assert "--train LOG" in " ".join(alone["notes"])
    given = asked(tmp_path / "test.jsonl", "--train", tmp_path / "train.jsonl")["rows"]
    markov = smtom.Markov(world, [trips for trips, _ in LOG[:4]])
    assert values(pd.DataFrame(given))["markov"] == pytest.approx(loss(markov, LOG[4:], 0))
    assert given == asked(tmp_path)["rows"]
    assert {row["low"] for row in given} == {None}  # There are two agents.


@pytest.mark.usefixtures("blank_figures")
def test_infer_marks_learned_trips_and_its_report_scores_the_others(fitted, cli, tmp_path):
    smtom.save_world(fitted, tmp_path / "world.toml")
    smtom.write_log(LOG[:2], tmp_path / "log.jsonl", fitted)
    given = tmp_path / "log.jsonl", "--world", tmp_path / "world.toml", "--out", tmp_path / "out"
    lines = [json.loads(line) for line in cli("infer", *given, "--json").stdout.splitlines()]
    assert [line["learned"] for line in lines] == [line["trip"] < 7 for line in lines]
    assert "of 6 finished trips that it has not" in (tmp_path / "out/report.html").read_text()


def test_log_predictive_scores_the_other_trips_given_the_learned_ones(fitted):
    found = smtom.log_predictive(smtom.Posterior(fitted), LOG).sel(part="goals")
    assert found.sum() == pytest.approx(-18 * loss(smtom.Posterior(fitted), LOG, 7, [0]))


def test_hold_from_learns_from_nobodys_later_trips():
    june = [row | {"time": row["time"].replace("-05-", "-06-")} for row in ROWS[30:]]
    log = smtom.read_log([*ROWS[:30], *june], PRESET)
    earlier = smtom.trips_before(log, "2024-05-08")
    assert [len(trips) for trips, _ in earlier] == [7, 7, 7]
    assert not counted(earlier).differences(counted(smtom.without_last(log[:3], 0.3)))
    notes = scores(counted(earlier), {"log": log}, hold_from="2024-05-08").attrs["notes"]
    assert len(notes) == 1
    assert notes[0].startswith("Scored in log: 39 trips by 6 agents, from 2024-05-08 on.")
    notes = scores(counted(smtom.without_last(log, 0.3)), {"log": log}).attrs["notes"]
    assert notes[-1].startswith("9 scored trips were made before 2024-06-07")


@pytest.mark.parametrize(
    ("day", "trips"), [("2024-05-02", 1), ("2024-05-02T07:30", 1), ("2024-05-02T07:30Z", 2)]
)
def test_hold_from_is_on_the_local_clock_unless_it_has_an_offset(day, trips):
    assert {len(own) for own, _ in smtom.trips_before(LOG, day)} == {trips}


def test_hold_from_refuses_what_it_cannot_tell(fitted):
    untimed = smtom.read_log(trip_rows(PRESET, clock=None), tiny_world(planner=smtom.Stepwise()))
    for log, day, words in (
        (LOG, "05/08/2024", "year first"),
        (LOG, "2020-01-01", "no trip to learn from"),
        (untimed, "2024-05-08", "agent p0, trip 0: .* every trip to have a `time`"),
    ):
        with pytest.raises(smtom.SmtomError, match=words):
            smtom.trips_before(log, day)
    with pytest.raises(smtom.SmtomError, match="holds out no trip"):
        scores(fitted, hold_from="2030-01-01")


def test_a_world_from_before_records_is_known_by_its_counts(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "stored/630fa40.zip").extractall(tmp_path)
    world = smtom.load_world(tmp_path / "people.toml")
    rows = [json.loads(line) for line in (tmp_path / "people.jsonl").read_text().splitlines()]
    bare = [{name: row[name] for name in ("agent_id", "path", "time")} for row in rows]
    with pytest.raises(smtom.SmtomError, match="No trip is left"):
        scores(world, {"log": smtom.read_log(bare, world)}, hold_last=0.3)

    later = [row | {"time": "2100-01-01T08:00"} for row in bare[::4]]  # Four more trips of each.
    log = smtom.read_log(bare + later, world)
    assert smtom.infer(smtom.Posterior(world), log).learned.sum() == len(bare)
    found = values(scores(world, {"log": log}))["posterior"]
    assert found == pytest.approx(loss(smtom.Posterior(world), log, 16))

    with pytest.raises(smtom.SmtomError, match="no record of which"):
        scores(world, {"log": log[:3]})
    assert set(smtom.infer(smtom.Posterior(world), log[:1]).learned.values) == {None}


def test_markov_is_the_populations_smoothed_chain():
    paths = [[0, 1, 2, 3], [0, 1, 2, 3], [0, 4, 5], [5, 6, 10]]  # Flat to cafe twice, to library.
    log = smtom.read_log([{"agent": n, "path": path} for n, path in enumerate(paths)], tiny_world())
    trips = log[0].trips
    found = smtom.Markov(PRESET, [own for own, _ in log])(trips, trips.seen([0])).goal[0, 0]
    overall = np.array([3, 2, 2, 0, 1, 1]) / 9
    assert found == pytest.approx((np.array([2, 1, 0, 0, 0, 0]) + 2 * overall) / 5)


def test_returns_and_new_places_are_scored_apart(fitted, honest):
    losses = {True: [], False: []}
    for trips, _ in LOG:
        goal = smtom.Posterior(fitted)(trips, trips.seen([0])).goal[:, 0]
        for trip in range(7, 10):
            is_return = trips.paths[trip][-1] in trips.starts[: trip + 1]
            losses[is_return].append(-np.log(goal[trip, trips.goals[trip]]))
    own = honest.query("method == 'posterior' and reveal == 0").set_index("metric").value
    assert (
        f"{len(losses[True])} are returns, and {len(losses[False])} go" in honest.attrs["notes"][0]
    )
    assert own["log_loss_return"] == pytest.approx(np.mean(losses[True]))
    assert own["log_loss_new"] == pytest.approx(np.mean(losses[False]))


def test_batches_of_agents_change_no_score(fitted, honest, monkeypatch):
    monkeypatch.setattr(bound, "_CELLS", 300)
    keys = ["method", "metric", "reveal"]
    found, wanted = (rows.sort_values(keys, ignore_index=True) for rows in (scores(fitted), honest))
    pd.testing.assert_frame_equal(found, wanted)


def test_visits_are_scored_at_their_start():
    world, log = busy_city(30)
    log = [agent._replace(labels=type(agent.labels)()) for agent in log]
    rows = scores(world, {"log": log}, hold_last=0.25)
    assert set(rows.reveal.dropna()) == {0}
    assert list(values(rows, "mean_top10")) == ["markov", "own-counts", "posterior"]
    assert values(rows)["posterior"] == pytest.approx(loss(smtom.Posterior(world), log, 6, [0]))


def test_a_chance_too_small_for_a_float_has_its_log_loss():
    world = smtom.grid_world("A" + "." * 17 + "B", sight=None, metres=500)
    world = world.replace(planner=smtom.Stepwise(temperature=10), moment=smtom.LiveMoment())
    path = [[0, column] for column in (*range(1, 18), *range(16, -1, -1))]
    log = smtom.read_log([{"agent": 0, "path": path}], world)
    with pytest.warns(smtom.SmtomWarning, match="explains the routes badly"):
        found = values(scores(world, {"log": log}, reveals=[0.5]))
    assert found["informed"] == pytest.approx(0.05 * 1000 * 16)  # Sixteen steps away from A.
    assert found["posterior"] == pytest.approx(1000 / 10 * 16, rel=0.01)


@pytest.mark.parametrize(
    ("excess", "agents", "verdict"),
    [
        (0.0, 40, "calibrated"),
        (0.06, 40, "overconfident"),
        (-0.06, 40, "underconfident"),
        (0.2, 4, "too few agents"),
        (0.0, 40, "undecided"),
    ],
)
def test_calibration_has_a_verdict(excess, agents, verdict):
    rng, trips = np.random.default_rng(0), np.arange(80 if verdict == "undecided" else 2000)
    given = rng.uniform(0.3, 0.9, len(trips))
    pairs = np.column_stack([given, rng.random(len(trips)) < given - excess])
    forecasts = {("goal", 0.5): Scored(trips, trips % agents, pairs)}
    tests, _ = calibration_by_reveal({"mine": Tally(len(trips), forecasts=forecasts)})
    assert tests.verdict.tolist() == [verdict]
