"""The record of the trips that a world has learned from."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from support.records import marked, trip_rows
from support.worlds import tiny_world

import smtom
from smtom.bdi.held_out import learned_trips

WORLD = tiny_world(planner=smtom.Stepwise())
CLOCKS = ("seconds", "days", None)


def having(rows, world=WORLD):
    return world.having_learned(trips for trips, _ in smtom.read_log(rows, world))


def first(rows, count):
    return [row for row in rows if row["episode_idx"] < count]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("count", [1, 3, 8])
def test_learned_trips_are_known_in_a_renamed_reordered_and_extended_log(clock, count, tmp_path):
    rows = trip_rows(WORLD, agents=6, clock=clock)
    smtom.save_world(having(first(rows, count)), tmp_path / "world.toml")
    world = smtom.load_world(tmp_path / "world.toml").replace(planner=smtom.Stepwise(temperature=9))
    table = pd.DataFrame(rows).sort_values("agent_id", ascending=False, kind="stable")
    table.assign(agent_id="x" + table.agent_id).to_csv(tmp_path / "log.csv", index=False)
    for source in (rows, tmp_path / "log.csv"):
        assert marked(world, source) == [list(range(count))] * 6


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_part_of_what_was_learned_is_known(clock):
    rows = trip_rows(WORLD, clock=clock)
    part = [row for row in rows if row["agent_id"] == "p1" and row["episode_idx"] >= 4]
    assert marked(having(first(rows, 10)), part) == [list(range(6))]


@pytest.mark.parametrize(
    "respell",
    [
        lambda time: pd.Timestamp(time).tz_convert("UTC").isoformat(),
        lambda time: time[:19],
        lambda time: time[:16],
        lambda time: None,
    ],
)
def test_times_may_be_spelled_otherwise_or_dropped(respell):
    rows = trip_rows(WORLD, agents=2)
    changed = [row | {"time": respell(row["time"])} for row in rows]
    assert marked(having(first(rows, 7)), changed) == [list(range(7))] * 2


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_same_path_by_another_agent_or_on_a_later_day_is_another_trip(clock):
    rows = [row | {"path": [0, 1, 2, 3]} for row in trip_rows(WORLD, agents=2, clock=clock)]
    ann, bob = rows[:12], rows[12:]
    assert marked(having(first(ann, 2)), rows) == [[0, 1], []]
    assert marked(having(first(ann, 2)), bob) == [[]]
    assert marked(having(first(ann, 8)), rows) == [list(range(8)), []]


def test_a_second_fit_adds_to_the_record():
    rows = trip_rows(WORLD, agents=2)
    world = having(first(rows, 8), having(rows[:12]))
    assert marked(world, rows) == [list(range(12)), list(range(8))]
    assert world.learned.trips == 20
    assert world.differences(WORLD) == []


def test_the_record_is_digests_alone_and_damage_is_named(tmp_path):
    rows, path = trip_rows(WORLD), tmp_path / "world.toml"
    smtom.save_world(having(rows), path)
    assert having(rows[12:] + rows[:12]).learned == smtom.load_world(path).learned
    text = path.read_text()
    keys = re.findall(r"^(\w+) = (?:[\d-]+|\"[\w+/=]*\")$", text.partition("[learned]")[2], re.M)
    assert keys == ["trips", "until", "marks", "histories"]
    path.write_text(text.replace('marks = "', 'marks = "AA'))
    with pytest.raises(smtom.SmtomError, match=r"line \d+: \[learned\] is not as it was written"):
        smtom.load_world(path)


def test_fit_records_its_log_unless_nothing_is_free():
    rows = trip_rows(WORLD, agents=2)
    log = smtom.read_log(rows, WORLD)
    assert not smtom.fit(WORLD, log, fix=["all"]).world.learned
    fitted = smtom.fit(WORLD, log, fix=["all"], free=["planner.temperature"]).world
    assert marked(fitted, rows) == [list(range(12))] * 2


def test_visits_are_known_when_the_rows_before_them_are_left_out():
    times = pd.date_range("2024-05-06 08:00", periods=12, freq="5h")
    visits = pd.DataFrame({"agent": "ann", "place": [*"abc"] * 4, "time": times})
    world = having(visits[:8], smtom.world_of_visits(visits))
    assert marked(world, visits[::2]) == [[0, 1, 2, 3]]


@pytest.mark.parametrize("left_out", [[7], [1, 4, 7, 10], range(0, 12, 2)])
def test_visits_without_times_are_refused_if_learned_rows_are_left_out(left_out):
    visits = pd.DataFrame({"agent": "ann", "place": [*"abcbacabacbc"]})
    world = having(visits[:8], smtom.world_of_visits(visits))
    world = world.replace(learned=replace(world.learned, fitted=True))

    def learned(*tables):
        return learned_trips([world], [smtom.read_log(table, world) for table in tables])[0][0]

    thinned = visits.drop(left_out)
    with pytest.raises(smtom.SmtomError, match="learned from visits of agent ann"):
        learned(thinned)
    found = smtom.infer(smtom.Posterior(world), smtom.read_log(thinned, world))
    assert found.learned.values[-1] is None
    assert False not in found.learned.values
    assert learned(visits.drop([9])).tolist() == [True] * 8 + [False] * 3
    assert not learned(visits[8:], visits[:8]).any()
    assert not learned(thinned.assign(agent="bob")).any()


def test_trips_without_times_are_known_around_one_that_is_left_out():
    rows = trip_rows(WORLD, agents=1, trips=20, clock=None)
    assert marked(having(rows[:16]), rows[:3] + rows[4:]) == [list(range(15))]
