import json

import numpy as np
import pandas as pd
import pytest
from support.gps import CORNER, PLAN, SCALE, TOWN, frame, stay, walk

import smtom
from smtom.io.maps.graphml import write_graphml
from smtom.io.traces.stays import cut_trips

TO_WORK = [0, 1, 2, 3, 11, 19, 27, 35, 36, 37, 38]
TO_SHOP = [38, 46, 54, 53, 52, 51, 50, 49]
TO_HOME = [49, 41, 33, 25, 17, 9, 8, 0]
DAY = [TO_WORK, TO_SHOP, TO_HOME]


def recorded(paths, agent="ann", day=6, seed=0):
    """The paths in turn, with twenty minutes at the end of each."""
    parts = [part for path in paths for part in (walk(path, seed=seed), stay(path[-1], 300))]
    return frame(np.vstack(parts), agent=agent, began=f"2024-05-{day:02}T08:00:{seed:02}+02:00")


def imported(tables, out, **options):
    options = {"find_places": 2, "radius": 60} | options
    return smtom.import_traces(pd.concat(tables), out, graph=TOWN, **options)


def lines(out):
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def test_trips_end_at_stays_and_gaps_but_not_at_pauses_or_wild_fixes():
    long = stay(3, 400)
    long[::50] += 900
    parts = [
        walk([0, 1, 2]),
        stay(2, 60),
        walk([2, 3]),
        long,
        walk([3, 4, 5, 6]),
        walk([6, 7, 15, 23]),
    ]
    metres, seconds = np.vstack(parts), 4.0 * np.arange(sum(map(len, parts)))
    seconds[-len(parts[-1]) :] += 3600
    ends = [metres[fixes][[0, -1]] for fixes in cut_trips(seconds, metres)]
    assert np.array(ends) == pytest.approx(PLAN.position[[[0, 3], [3, 6], [6, 23]]], abs=35)


def test_the_log_has_each_trip_with_its_time_and_goal(tmp_path):
    week = [recorded(DAY), recorded([TO_WORK, TO_WORK[::-1]], day=7)]
    found = imported(week[::-1], tmp_path)
    records = lines(tmp_path)
    assert [record["path"] for record in records] == [*DAY, TO_WORK, TO_WORK[::-1]]
    assert records[3]["time"] == "2024-05-07T08:00:00+02:00"
    work, shop, home, *again = [record["goal_poi"] for record in records]
    assert ({work, home}, shop, again) == ({"place_1", "place_2"}, "elsewhere", [work, home])
    assert smtom.load_world(tmp_path / "world.toml").differences(found.world) == []
    with pytest.raises(smtom.SmtomError, match="already exists"):
        imported(week, tmp_path)


def test_what_is_left_out_is_counted_by_reason(tmp_path):
    table = recorded([*DAY, [0, 1, 2, 3, 11, 10, 9, 8, 0], TO_WORK])
    abroad = frame(walk(TO_WORK) + 5000, began="2024-05-07T08:00:00+02:00")
    fields = frame(np.linspace([0, -300], [700, -300], 140), began="2024-05-08T08:00:00+02:00")
    short = frame(np.linspace([0, 0], [150, 0], 30), agent="bo")
    tables = [table, table[:7], table[:2].assign(lat=None), abroad, fields, short]
    with pytest.warns(smtom.SmtomWarning, match="No trip is left of 1 of the 2 agents: 'bo'"):
        found = imported(tables, tmp_path)
    assert +found.trips == {
        "found": 8,
        "too short": 1,
        "beginning or ending off the map": 1,
        "not along the map's streets": 1,
        "matched": 5,
        "ending in the place where they began": 1,
        "kept": 4,
    }
    assert list((+found.fixes).values()) == [len(table) + 9 + len(abroad) + 170, 2, 7]
    assert found.agents[["agent", "trips found", "trips kept"]].values.tolist() == [
        ["ann", 7, 4],
        ["bo", 1, 0],
    ]


def test_copied_trips_are_dropped_unless_they_are_asked_for(tmp_path):
    tables = [recorded(DAY), recorded(DAY, "bo"), recorded(DAY, "cy", seed=1)]
    with pytest.warns(smtom.SmtomWarning, match="agents: 'bo'"):
        found = imported(tables, tmp_path / "once")
    assert [trips.agent for trips, _ in found.log] == ["ann", "cy"]
    assert found.shared.values.tolist() == [["ann", "bo", 3]]
    assert len(imported(tables, tmp_path / "all", drop_shared=False).log) == 3


def test_places_are_found_without_the_held_out_trips(tmp_path):
    loop = [38, 39, 47, 55, 63, 62, 54, 46, 38]  # Loops are left out, which moves the boundary.
    early, late = [TO_WORK, TO_WORK[::-1], TO_WORK], [TO_SHOP, TO_SHOP[::-1], loop, loop]
    for share, expected in ((0, {0, 38, 49}), (0.4, {0, 38})):
        out = tmp_path / str(share)
        places = imported(
            [recorded(early + late)], out, find_places=3, hold_last=share
        ).world.places
        assert set(places.nodes[:-1].tolist()) == expected
        assert len(lines(out)) == 5
        world = smtom.load_world(out / "world.toml")
        log = [trips for trips, _ in smtom.read_log(out / "log.jsonl", world)]
        learned = world.learned.among(world.streets, log)[0]
        assert learned.tolist() == [True] * 3 + [not share] * 2


def test_places_are_found_without_the_trips_from_a_date(tmp_path):
    days = [recorded([TO_WORK, TO_WORK[::-1]]), recorded([TO_WORK, TO_SHOP], day=7)]
    found = imported(days, tmp_path / "a", find_places=3, hold_from="2024-05-07")
    assert set(found.world.places.nodes[:-1].tolist()) == {0, 38}
    assert (found.world.learned.trips, len(found.log[0].trips)) == (2, 4)
    with pytest.raises(smtom.SmtomError, match="Give a later date"):
        imported(days, tmp_path / "b", hold_from="2024-05-06")


def test_polygons_and_points_become_areas(tmp_path):
    ring = CORNER + np.array([[-50, -50], [150, -50], [150, 150], [-50, 150], [-50, -50]]) / SCALE
    shapes = {
        "campus": {"type": "Polygon", "coordinates": [ring.tolist()]},
        "office": {"type": "Point", "coordinates": TOWN.position[38].tolist()},
    }
    features = [{"properties": {"name": n}, "geometry": g} for n, g in shapes.items()]
    (tmp_path / "p.geojson").write_text(json.dumps({"features": features}))
    given = {"places": tmp_path / "p.geojson", "find_places": None, "radius": 140}
    places = imported([recorded(DAY)], tmp_path / "out", **given).world.places
    assert places.areas[0].tolist() == [0, 1, 8, 9, 10]  # The last is in its margin.
    around = np.linalg.norm(PLAN.position - PLAN.position[38], axis=1) < 140
    assert places.areas[1].tolist() == np.flatnonzero(around).tolist()
    assert [r["goal_poi"] for r in lines(tmp_path / "out")] == ["office", "elsewhere", "campus"]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (frame(stay(0, 400)), {}, "hold no trip"),
        (recorded([TO_WORK]), {}, "fewer than two places"),
        (recorded(DAY), {"find_places": None}, "places=FILE"),
        (recorded(DAY), {"hold_last": 1}, "`hold_last`"),
        (frame(stay(0, 400)), {"radius": -1}, "`radius`"),  # Before the traces are read.
    ],
)
def test_nothing_is_written_when_there_is_nothing_to_write(table, options, words, tmp_path):
    with pytest.raises(smtom.SmtomError, match=words):
        imported([table], tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("blank_figures")
def test_three_commands_lead_from_traces_to_a_report(cli, tmp_path):
    write_graphml(TOWN, graph := tmp_path / "map.graphml")
    days = [recorded(DAY, f"<b>{n}", day, n) for n in range(2) for day in (6, 7, 8)]
    pd.concat(days).to_csv(tmp_path / "t.csv")
    out, held = tmp_path / "out", ("--hold-last", 0.3)
    said = cli(
        "import", tmp_path / "t.csv", "--graph", graph, "--find-places", 3, *held, "--out", out
    )
    assert "18 trips by 2 agents, 100%" in said.stdout
    assert "where people live" in (page := (out / "report.html").read_text())
    assert "<b>" not in page
    given = "--world", out / "world.toml", *held
    counts = "--fix", "all", "--free", "choice.counts", "--free", "planner.counts"
    assert "has learned nothing" in cli("infer", out / "log.jsonl", *given[:2]).stderr
    said = cli("fit", out / "log.jsonl", *given, *counts, "--out", out / "f.toml", "--json")
    assert json.loads(said.stdout)["trips"] == 12
    given = "--world", out / "f.toml", "--data", out / "log.jsonl", *held
    said = cli("btom-bound", *given, "--out", tmp_path / "bound")
    assert "names the goal of 100.0%" in " ".join(said.stdout.split())
    page = (tmp_path / "bound/report.html").read_text()
    assert "calibrat" in page.lower()
    assert "Favourite places" in page
    assert "6 trips by 2 agents, the last 30%" in page
    assert "oracle" not in page
