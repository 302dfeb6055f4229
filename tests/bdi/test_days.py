import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest
from support.visitors import city
from support.worlds import tiny_world

import smtom
from smtom.bdi.simulate import draw
from smtom.bdi.situation import FIRST_HOUR

HOURS = [0.01] * 8 + [0.6] * 2 + [0.1] * 14 + [0.01] * 10 + [0.2] * 14
WAITS = [0.1] * 4 + [1.0] * 2 + [2.0] * 8
RHYTHM = smtom.Schedule(hours=HOURS, waits=WAITS, spread=0.4, hour_spread=0.5)


def test_a_wait_is_that_of_the_rate_summed_minute_by_minute():
    last, own = FIRST_HOUR + 4 * 24 + 21.3, np.linspace(0.5, 2, 24)  # A Friday evening.
    waits = np.arange(0, 300, 1 / 120) + 1 / 240
    hour = ((last + waits - FIRST_HOUR) % 168).astype(int)
    rate = np.array(HOURS)[hour % 24 + 24 * (hour >= 120)] * own[hour % 24]
    rate *= np.where(waits < 1, 0.1, np.where(waits < 4, 1.0, 2.0))
    efforts = np.array([0.01, 0.3, 1.0, 4.0, 30.0])
    found = RHYTHM.next(np.full(5, last), efforts, np.tile(own, (5, 1)))
    assert found - last == pytest.approx(np.interp(efforts, rate.cumsum() / 120, waits), abs=0.02)


def test_counting_recovers_a_schedule():
    world = city(3).replace(schedule=RHYTHM)
    log = smtom.simulate_days(world, 14, agents=300)
    found = smtom.Schedule().counted([trips for trips, _ in log])
    rates = np.outer(found.hours, found.waits)[[8, 9, 15, 40]][:, [4, 6, 7]]
    assert rates == pytest.approx(np.outer(HOURS, WAITS)[[8, 9, 15, 40]][:, [4, 6, 7]], rel=0.25)
    assert (found.spread, found.hour_spread) == pytest.approx((0.4, 0.5), abs=0.1)


def test_an_hour_that_one_person_keeps_is_no_likelier_than_one_that_nobody_does():
    def days(hour):
        trips = draw(world := city(3), 1, [10]).log(world)[0].trips
        return replace(trips, covariates={"time": FIRST_HOUR + 24 * np.arange(10) + hour})

    hours = smtom.Schedule().counted([days(9.5), days(9.2), days(9.7), days(3.5)]).hours
    assert hours[3] == hours[4] < hours[9] / 50
    assert not smtom.Schedule().counted([days(9.5), days(3.5)]).hours


@pytest.mark.parametrize("hours", [(8, 12, 17), (0, 0, 0), (8, 12.51, 17.303)])
def test_rounded_times_give_as_many_trips_a_day_as_the_log_has(hours):
    world, times = city(3), FIRST_HOUR + np.add.outer(24 * np.arange(10), hours).ravel()
    log = [replace(t, covariates={"time": times}) for t, _ in draw(world, 5, [30]).log(world)]
    schedule, rng = smtom.Schedule().counted(log), np.random.default_rng(0)
    own, time = np.ones((100, 24)), np.full(100, times[0])
    for _ in range(30):
        time = schedule.next(time, rng.exponential(size=100), own)
    assert np.mean(time - times[0]) / 24 == pytest.approx(10, rel=0.3)


def test_days_on_a_map_hold_together_and_can_be_read_again(tmp_path):
    world = tiny_world()
    log = smtom.simulate_days(world, 3, agents=20)
    for trips, _ in log:
        assert trips.starts[1:].tolist() == [path[-1] for path in trips.paths[:-1]]
        assert (np.diff([FIRST_HOUR, *trips.covariates["time"], FIRST_HOUR + 72]) > 0).all()
    smtom.write_log(log, tmp_path / "days.jsonl", world)
    table = smtom.compare_days(world, log, smtom.read_log(tmp_path / "days.jsonl", world)).table
    assert table["real"].tolist() == pytest.approx(table["synthetic"].tolist())
    assert table["real"]["trips from midnight to six, %"] < 5


def test_days_are_the_models_own_trips_and_times():
    world = city(6, timed=True, coefficients={"visits": 1.0, "today": -2.0, "distance": -1.0})
    world = world.replace(schedule=RHYTHM)
    days = [
        t.select(np.arange(5)) for t, _ in smtom.simulate_days(world, 12, agents=400) if len(t) > 4
    ]
    program = [trips for trips, _ in draw(world, 400, [5]).log(world)]
    distinct = [np.mean([len(set(trips.goals)) for trips in log]) for log in (days, program)]
    assert distinct[0] == pytest.approx(distinct[1], abs=0.16)
    times = ([trips.covariates["time"][2] for trips in log] for log in (days, program))
    assert kstest(*times).pvalue > 0.001


def test_the_measures_are_those_worked_by_hand(cli, tmp_path):
    places = [{"id": name, "x": x, "y": 0} for name, x in {"a": 0, "b": 3000, "c": 4000}.items()]
    times = ["01T05:00", "01T09:00", "02T09:00", "02T23:00", "03T01:00"]
    rows = [
        {"agent": 1, "place": p, "time": f"2024-01-{t}"}
        for p, t in zip("abacb", times, strict=True)
    ]
    world = smtom.world_of_visits(rows, places)
    smtom.save_world(world, tmp_path / "w.toml")
    smtom.write_log(smtom.read_log(rows, world), tmp_path / "real.csv", world)
    given = (
        "--world",
        tmp_path / "w.toml",
        "--against",
        tmp_path / "real.csv",
        "--out",
        tmp_path / "out",
    )
    found = json.loads(cli("simulate", "--days", 2, *given, "--json").stdout)
    real = [measure["real"] for measure in found["measures"].values()]
    assert real == pytest.approx([3, np.std([0, 3, 0, 4]), 3, 4, 25, 100])
    assert sum(len(t) for t, _ in smtom.read_log(found["file"], world)) == found["trips"]
