import numpy as np
import pandas as pd
import pytest
from support.visitors import busy_city, city

import smtom
from smtom.io.worlds.visits import world_of_visits

ROWS = [
    {"agent": "ann", "place": "p2", "time": "2024-01-01T12:00:00"},
    {"agent": "bo", "place": "p1", "time": "2024-01-01T09:00:00"},
    {"agent": "ann", "place": "p0", "time": "2024-01-01T08:00:00"},
    {"agent": "ann", "place": "p2", "time": "2024-01-01T15:00:00"},
]


def test_each_visit_is_a_trip_from_the_last_in_order_of_time(source):
    world = city(3, timed=True)
    (ann, _), (bo, _) = smtom.read_log(source(ROWS), world)
    assert [path.tolist() for path in ann.paths] == [[3, 0], [0, 2], [2, 2]]
    assert (ann.covariates["time"] % 24).tolist() == [8, 12, 15]
    assert ann.lines.argsort().tolist() == [1, 0, 2]
    assert bo.paths[0].tolist() == [world.places.nowhere, 1]


def test_an_unknown_place_is_refused_skipped_or_elsewhere():
    rows = [{"agent": 1, "place": place} for place in ("p0", "zoo", "p1")]
    world = city(3)
    with pytest.raises(smtom.ImpossibleTripError, match=r"row 1: .*no place 'zoo'.*elsewhere"):
        smtom.read_log(rows, world)
    with pytest.warns(smtom.SmtomWarning, match="1 at an unknown place"):
        ((skipped, _),) = smtom.read_log(rows, world, skip_invalid=True)
    assert skipped.starts.tolist() == [world.places.nowhere] * 2
    wider = world_of_visits(rows, [{"id": "p0"}, {"id": "p1"}], elsewhere=True)
    assert smtom.read_log(rows, wider)[0].trips.goals.tolist() == [0, 2, 1]


def test_trackintel_staypoints_give_places_with_median_positions():
    staypoints = pd.DataFrame(
        {
            "user_id": 0,
            "started_at": pd.date_range("2024-01-01 08:00", periods=4, freq="h", tz="Asia/Tokyo"),
            "finished_at": pd.date_range("2024-01-01 08:30", periods=4, freq="h", tz="Asia/Tokyo"),
            "geom": ["POINT (8.5 47.3)", "POINT (8.6 47.4)", "POINT (8.5 47.3)", "POINT (9 48)"],
            "location_id": [7.0, 8.0, 7.0, 7.0],
        }
    ).rename_axis("id")
    world = world_of_visits(staypoints)
    assert world.places.ids == ("7", "8")
    assert world.streets.position[:2].tolist() == [[8.5, 47.3], [8.6, 47.4]]
    assert {"distance", "today"} < world.choice.coefficients.keys()
    assert smtom.read_log(staypoints, world)[0].trips.covariates["time"][0] % 24 == 8


def test_named_columns_become_features():
    places = [
        {"id": "p0", "stars": 4, "roof": "none", "category": "park"},
        {"id": "p1", "stars": 0, "roof": "glass", "category": "shop"},
        {"id": "p2", "stars": "2,5", "roof": "none", "category": "shop"},
    ]
    logit = world_of_visits(ROWS, places, attributes=["stars", "roof"]).choice
    assert logit.attributes == {"stars": {"p0": 4, "p2": 2.5}, "roof_glass": {"p1": 1}}
    assert logit.nested
    assert "distance" not in logit.coefficients
    places[1]["stars"] = None
    with pytest.raises(smtom.SmtomError, match="row 1: the stars of 'p1' is None"):
        world_of_visits(ROWS, places, attributes=["stars"])


def test_a_world_and_its_log_are_saved_and_give_the_same_answers(tmp_path):
    world, log = busy_city(9, hidden=3, other_kinds={"rover": {"visited": -1.0}})
    world.choice.network[-1].weight.fill_(0.3)
    smtom.save_world(world, tmp_path / "city.toml")
    smtom.write_log(log, tmp_path / "visits.jsonl", world)
    assert not list(tmp_path.glob("*.graphml"))
    again = smtom.load_world(tmp_path / "city.toml")
    assert not again.differences(world)
    trips, labels = smtom.read_log(tmp_path / "visits.jsonl", again)[3]
    assert labels.traits == log[3].labels.traits
    seen = trips.seen([0])
    expected = smtom.Posterior(world)(log[3].trips, seen).goal
    np.testing.assert_allclose(smtom.Posterior(again)(trips, seen).goal, expected)


@pytest.mark.parametrize(
    ("times", "timed"),
    [
        (["25/03/2024 08:00", "02/03/2024 09:00"], True),
        (["2024-03-25", "2024-03-02"], False),
        ([10, 9], False),
    ],
)
def test_times_of_any_kind_put_visits_in_order(times, timed):
    rows = [
        {"user": 1, "venue": place, "time": time} for place, time in zip("ab", times, strict=True)
    ]
    world = world_of_visits(rows)
    assert world.choice.timed == timed
    assert smtom.read_log(rows, world)[0].trips.goals.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2024-03-25", 45380, "2024-03-31"], "row 1: .*a plain number, and others are dates"),
        (["2024-03-31", None, "2024-03-25"], "row 1: .*no time that can be read, and .* go back"),
    ],
)
def test_visits_whose_order_is_in_doubt_are_refused(times, cause):
    rows = [{"agent": "ann", "place": f"p{n}", "time": time} for n, time in enumerate(times)]
    with pytest.raises(smtom.SmtomError, match=cause):
        smtom.read_log(rows, city(3, timed=False))
