"""Wild fixes change no trip, real journeys are not taken for wild, and people are not merged."""

import numpy as np
import pandas as pd
import pytest
from support.gps import PLAN, TOWN, along, frame, stay, walk

import smtom
from smtom.io.traces.cleaning import wild_fixes
from smtom.io.traces.stays import cut_trips

DAY = [[0, 1, 2, 3, 11, 19, 27, 35, 36, 37, 38], [38, 46, 54, 53, 52, 51, 50, 49]]
DAY.append([49, 41, 33, 25, 17, 9, 8, 0])
PLACES = [{"id": name, "node": node} for name, node in (("home", 0), ("work", 38), ("shop", 49))]


def clean_day(every, seed):
    """[fix, 2] three walks with two stays between them, and the fixes at which each part begins."""
    parts = []
    for path in DAY:
        parts += [walk(path, step=1.4 * every, seed=seed), stay(path[-1], 1500 // every)]
    return np.vstack(parts[:-1]), np.cumsum([0, *map(len, parts[:-1])])


def with_wild_fixes(metres, bounds, every, rng):
    """The day as a table, with runs of wild fixes put in at both ends, at stays and anywhere."""
    table = frame(metres, every=every)
    spots = [0, len(metres), *rng.choice(bounds[1:-1], 2), *rng.integers(len(metres), size=3)]
    spots, tables = np.unique(spots), [table]
    for spot in spots[np.diff(spots, prepend=-9, append=len(metres) + 9)[1:] > 5]:
        count = rng.integers(1, 4)
        turn = rng.uniform(0, 2 * np.pi, rng.choice([1, count]))
        far = np.exp(rng.uniform(np.log(300), np.log(50_000), len(turn)))
        off = far[:, None] * np.column_stack([np.cos(turn), np.sin(turn)]) * np.ones((count, 1))
        wild = frame(metres[min(spot, len(metres) - 1)] + off)
        seconds = every * (spot - 1 + np.arange(1, count + 1) / (count + 1))
        wild["time"] = table.time[0] + pd.to_timedelta(seconds, "s")
        tables.append(wild.assign(lat=0.0, lon=0.0) if rng.random() < 0.15 else wild)
    return pd.concat(tables)


def trips_and_goals(table, out):
    found = smtom.import_traces(table, out, graph=TOWN, places=PLACES, radius=0)
    ((trips, _),) = found.log
    return [path.tolist() for path in trips.paths], trips.goals.tolist(), found


@pytest.mark.parametrize("seed", range(16))
def test_wild_fixes_anywhere_in_a_day_change_no_trip_or_goal(seed, tmp_path):
    rng, every = np.random.default_rng(seed), (4, 10, 30, 60)[seed % 4]
    metres, bounds = clean_day(every, seed)
    *clean, found = trips_and_goals(frame(metres, every=every), tmp_path / "clean")
    assert clean[1] == [1, 2, 0]
    assert found.fixes.total() == len(metres)
    table = with_wild_fixes(metres, bounds, every, rng)
    *wild, found = trips_and_goals(table, tmp_path / "wild")
    assert wild == clean
    assert found.fixes.total() - len(table) == len(table) - len(metres) > 0  # Each is counted.


def eastwards(*legs):
    """Times [fix] and positions [fix, 2] from legs of so many fixes, seconds apart, at a speed."""
    took = np.concatenate([np.full(fixes, every) for fixes, every, _ in legs])
    east = np.concatenate([np.full(fixes, every * speed) for fixes, every, speed in legs]).cumsum()
    return took.cumsum(), np.column_stack([east, np.zeros(len(east))])


JOURNEYS = {
    "a bus for the last two fixes": [(40, 30, 1.4), (2, 30, 12)],
    "a short drive between two stays": [(30, 60, 0), (2, 60, 12), (30, 60, 0)],
    "underground, and three fixes beyond": [(40, 10, 1.4), (1, 300, 12), (3, 10, 1.4)],
    "there and back by car": [(30, 30, 0), (3, 30, 12), (6, 30, 0), (3, 30, -12), (30, 30, 0)],
    "a visit, with no fix on the way": [(9, 300, 0), (1, 300, 5), (3, 300, 0), (1, 300, -5)] * 2,
    "an outing that the receiver finds late and loses early": [
        (99, 5, 0.1),
        (1, 5, 60),
        (150, 5, 1.4),
        (140, 5, -1.4),
        (1, 5, -70),
        (99, 5, 0.1),
    ],
    "a flight": [(30, 10, 0), (60, 10, 230), (30, 10, 0)],
}


@pytest.mark.parametrize("name", JOURNEYS)
def test_a_real_journey_loses_no_fix(name):
    assert not wild_fixes(*eastwards(*JOURNEYS[name]), 10, 600).any()


def test_a_remembered_position_and_a_long_excursion_are_removed():
    seconds, metres = eastwards((1800, 1, 1.4))
    metres[:200] = 0, 900
    metres[700:1000, 1] += 3000
    lost = np.flatnonzero(wild_fixes(seconds, metres, 10, 600))
    assert lost.tolist() == [*range(200), *range(700, 1000)]


def test_fixes_that_the_device_marks_as_poor_are_left_out(tmp_path):
    metres, bounds = clean_day(60, 0)
    accuracy = np.full(len(metres), 10)
    poor = slice(bounds[1] + 5, bounds[1] + 19)  # Longer than a stay, so it could be a visit.
    metres[poor], accuracy[poor] = PLAN.position[7], 1000
    _, goals, found = trips_and_goals(frame(metres, every=60).assign(accuracy=accuracy), tmp_path)
    assert (goals, found.fixes["marked as inaccurate"]) == ([1, 2, 0], 14)


def test_no_stay_of_twelve_minutes_is_missed():
    rng = np.random.default_rng(0)
    for leg in rng.uniform(390, 470, 100):
        seconds = np.arange(0, 2 * leg + 720, 5.0)
        metres = 1.4 * np.column_stack([seconds.clip(max=leg), (seconds - leg - 720).clip(min=0)])
        assert len(list(cut_trips(seconds, rng.normal(metres, 10)))) == 2


def two_people(every=4):
    """Ann walks east along the first row, and Bo west along the last, one second later."""
    late = "2024-05-06T08:00:01+02:00"
    bo = frame(
        along(PLAN.position[[63, 56]], step=1.25 * every), agent="bo", began=late, every=every
    )
    return pd.concat([frame(walk(list(range(8)))), bo])


@pytest.mark.parametrize("every", [4, 20])
def test_a_trace_that_keeps_jumping_is_refused_with_the_column_that_explains_it(every):
    table = two_people(every).rename(columns={"agent": "who"}).assign(town="Paris")
    table["row"] = range(len(table))
    with pytest.raises(smtom.SmtomError, match=r"""one value of 'who'\. .*\{"agent": "who"\}"""):
        smtom.match_traces(table, graph=TOWN)
    assert len(smtom.match_traces(table, graph=TOWN, columns={"agent": "who"})) == 2
    assert len(smtom.match_traces(table.rename(columns={"who": "Device ID"}), graph=TOWN)) == 2


def test_two_people_under_one_name_are_refused():
    at_once = pd.concat([frame(walk(DAY[0])), frame(walk(DAY[0][::-1]))])
    for table in (two_people().assign(agent="ann"), at_once):
        with pytest.raises(smtom.SmtomError, match="as several people's do"):
            smtom.match_traces(table, graph=TOWN)
