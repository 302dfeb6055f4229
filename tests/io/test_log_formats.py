"""One log gives one result, in whatever format and spelling it comes."""

import gzip
import json
import random
import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support.tabular import as_csv
from support.worlds import tiny_world
from test_log_files import CAFE, WORLD, plain

from smtom import SmtomError, SmtomWarning, load_splits, log_frame, read_log, write_log
from smtom.bdi.maps.ids import is_rounded, spelled
from smtom.bdi.simulate import draw
from smtom.io.fields import HEADINGS
from smtom.io.logs.records import log_table, read_records

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
ONE_TRIP = [("ann", [[0, 1, 2, 3]], [True])]


@pytest.mark.parametrize(
    ("forms", "one"),
    [
        ([7, 7.0, " 7 ", "7.00", "7,0", "7.000000e+00", np.float32(7)], "7"),
        (["1e+05", "1.00000E5"], "100000"),
        ([(0, 1), [0.0, 1], "(0,1)", "[0, 1]", "(np.int64(0), np.int64(1))"], "(0, 1)"),
        *(([name], name) for name in ("007", "1.10", "12e3", "7,000", "(old) mill")),
    ],
)
def test_an_id_has_one_spelling(forms, one):
    assert {spelled(form) for form in forms} == {one}
    assert not any(map(is_rounded, forms))


def test_every_format_knows_the_same_fields_and_spellings(source):
    rows = [
        {"User ID": " ann ", "Path": [0, 1, 2, 3], "spell_id": 1, "Weather": "rain"},
        {"User ID": "ann", "Path": [1, 5], "spell_id": float("nan"), "Weather": "NA"},
        {"User ID": "ann", "Path": [4, 0], "spell_id": 1.0, "Weather": "sun"},
        {"User ID": "ann", "Path": [4, 0], "spell_id": 2, "Weather": None},
    ]
    ((trips, _),) = read_log(source(rows), WORLD)
    assert (trips.agent, trips.opens.tolist()) == ("ann", [True, False, False, True])
    weather = [r.fields["weather"] for r in read_records(log_table(source(rows), more=["weather"]))]
    assert weather == ["rain", None, "sun", None]
    assert len(read_log(source([CAFE | {"agent_id": n} for n in (7, 7.0, "7.0")]), WORLD)) == 1


def test_a_trip_of_several_rows_has_the_first_value_of_each_field(source):
    rows = [
        {"uid": "a", "tid": 1, "node": n, "datetime": f"08:0{n}", "bag": None} for n in range(4)
    ]
    rows[1]["bag"], rows[2]["bag"] = "heavy", "light"
    (record,) = read_records(log_table(source(rows)))
    assert (record.fields["time"], record.fields["bag"]) == ("08:00", "heavy")


@pytest.mark.parametrize(
    "path",
    [
        *("[0, 1, 2, 3]", "[0 1 2 3]", "0,1,2,3", "0; 1; 2; 3", "0 -> 1 -> 2 -> 3", "0-1-2-3"),
        *("{0,1,2,3}", "c(0, 1, 2, 3)", "['0', '1', '2', '3']", "[np.int64(0), 1, 2.0, 3]"),
        [[0, 1, 0], [1, 2, 0], [2, 3, 0]],
        [(0, 1), (1, 2), (2, 3)],
    ],
)
def test_a_path_may_be_in_one_cell_or_be_edges(source, path):
    assert plain(read_log(source([CAFE | {"path": path}]), WORLD)) == ONE_TRIP


@pytest.mark.parametrize(
    "text",
    [
        'agent,trip,node\nann,1,"[0, 1, 2, 3]"\n',
        "agent,trip,u,v,key\nann,1,0,1,0\nann,1,1,2,0\nann,1,2,3,0\n",
        "agent,trip,node\nann,1,0.00\nann,1.0,1.000e+00\nagent,trip,node\nann,1,2\nann,1,3\n",
        'My "walks\n"Agent\nID";path;note\nann;0,1,2,3;"two\nlines"\n',
        'agent,path,note\n"ann" ,0 1 2 3,5" of snow\n',
    ],
)
@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_tables_as_people_save_them(saved, text, name):
    assert plain(read_log(saved(text, name), WORLD)) == ONE_TRIP


@pytest.mark.parametrize("closing", ["", '"by car', '5"'])
def test_an_open_quote_swallows_nothing(saved, closing):
    text = f'agent,trip,node,note\na,1,1,\na,1,5,"by bike\na,2,4,\na,2,0,{closing}\n'
    with pytest.raises(SmtomError, match=r"line 3: .*quote left open"):
        read_log(saved(text), WORLD)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("agent,trip,node\n3.56938E+14,1,1\n", "log.csv"),
        ("agent;trip;node\na;1,39939E+18;1\n", "log.csv"),
        ("agent,trip,node\na,1,1.18607E+10\n", "log.csv"),
        ('{"agent_id": 3.56938e+14, "path": [1, 5]}', "log.jsonl"),
        ('{"agent_id": 1399390000000000000.0, "path": [1, 5]}', "log.jsonl"),
    ],
)
def test_rounded_ids_are_refused(saved, text, name):
    with pytest.raises(SmtomError, match="has lost digits"):
        read_log(saved(text, name), WORLD)


def test_ids_that_were_rounded_and_then_written_in_full_are_noticed():
    with pytest.warns(SmtomWarning, match="1399391234567890000 has lost digits"):
        read_log([CAFE | {"agent_id": "1399391234567890000"}], WORLD)
    frame = pd.DataFrame([CAFE | {"agent_id": 356938017}]).astype({"agent_id": "float32"})
    with pytest.raises(SmtomError, match="float32 column 'agent_id' has lost digits"):
        read_log(frame, WORLD)


def test_a_quote_left_open_on_the_last_line_swallows_no_cell(saved):
    with pytest.raises(SmtomError, match=r"line 2: .*quote left open"):
        read_log(saved('agent,path,note,arrived\na,1 5,"by bike,false'), WORLD)


def relabelled(**changes):
    streets = replace(WORLD.streets, **changes)
    return WORLD.replace(places=replace(WORLD.places, streets=streets))


def test_a_rounded_node_is_not_taken_for_its_neighbour(saved):
    world = relabelled(ids=tuple(str(11852361710 + n) for n in range(16)))
    line = '{"agent_id": "a", "path": [11852361714, %s]}'
    assert read_log(saved(line % "1.1852361710e+10", "a.jsonl"), world)[0].trips.goals == [3]
    with pytest.raises(SmtomError, match=r"1\.185236171e\+10 has lost digits"):
        read_log(saved(line % "1.185236171e+10", "a.jsonl"), world)


def test_tuples_are_nodes_where_the_map_has_them(source):
    world = relabelled(ids=tuple(str(divmod(n, 4)) for n in range(16)))
    path = [(0, 0), (0, 1), (0, 2), (0, 3)]
    for given in (path, list(pairwise(path))):
        log = read_log(source([CAFE | {"path": given}]), world)
        assert plain(log) == ONE_TRIP
    assert log_frame(log, world)["path"][0] == path


def test_nodes_that_were_simplified_away_are_passed_over():
    world = relabelled(shape_nodes=frozenset(["90", "91"]))
    assert plain(read_log([CAFE | {"path": [91, 0, 1, 90, 2, 3]}], world)) == ONE_TRIP
    with pytest.raises(SmtomError, match="ends on node 90, which lies between junctions"):
        read_log([CAFE | {"path": [0, 1, 2, 3, 90]}], world)


@pytest.mark.parametrize("marker", ["NA", "nan", "#N/A", "NULL", None])
def test_a_missing_value_is_no_name(source, marker):
    with pytest.raises(SmtomError, match="the agent is empty, or marked as missing"):
        read_log(source([CAFE, CAFE | {"agent_id": marker}]), WORLD)
    rows = [{"agent": "Nan", "trip": t, "node": n} for t, n in [(1, marker), (2, 1), (2, 5)]]
    with pytest.warns(SmtomWarning, match=r"skipped 1 of 2 trips \(1 with no path"):
        assert read_log(source(rows), WORLD, skip_invalid=True)[0].trips.numbers == [1]


@pytest.mark.parametrize("time", ["2024-05-01 08:0%d:00", "1/5/2024 8:0%d", "171455040%d"])
def test_rows_are_put_in_the_order_of_their_times(source, time):
    rows = [{"agent": "ann", "trip": "t", "node": n, "timestamp": time % n} for n in range(4)]
    assert plain(read_log(source(rows[::-1]), WORLD)) == ONE_TRIP
    trips = [CAFE | {"path": path, "time": time % n} for n, path in enumerate([[1, 5], [4, 0]])]
    assert plain(read_log(source(trips[::-1]), WORLD)) == plain(read_log(trips, WORLD))


@pytest.mark.parametrize(
    "times",
    [
        ["2024-05-01 08:01", "2024-05-01 08:01", "2024-05-01 08:00", "2024-05-01 08:00"],
        ["08:03", "08:02", "08:01", "08:00"],
        ["00:01", "00:00", "23:59", "23:58"],
        [30, 20, 10, 0],
    ],
)
def test_newest_first_is_refused_where_times_do_not_settle_the_order(times):
    rows = [{"agent": "ann", "trip": 1, "node": 3 - n, "time": t} for n, t in enumerate(times)]
    assert plain(read_log(rows[::-1], WORLD)) == ONE_TRIP
    with pytest.raises(SmtomError, match=r"runs back in time.*oldest first"):
        read_log(rows, WORLD)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "log.tsv.gz"])
def test_a_log_is_written_as_its_name_says(name, tmp_path):
    log = draw(WORLD, 3, [2, 2]).log(WORLD)
    write_log(log, path := tmp_path / name, WORLD)
    pd.testing.assert_frame_equal(log_frame(read_log(path, WORLD), WORLD), log_frame(log, WORLD))
    assert len(pd.read_parquet(path) if "parquet" in name else pd.read_table(path)) == 12


def test_a_log_is_not_written_where_it_would_be_misread(tmp_path):
    log = read_log([CAFE | {"agent_id": "=1+1"}], WORLD)
    for name, words in (("log.xlsx", "end the name"), ("log.csv", "as a formula")):
        with pytest.raises(SmtomError, match=words):
            write_log(log, tmp_path / name, WORLD)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("times", [("18:30", "8:00"), (18.5, 8)])
def test_times_of_day_may_fall_between_trips(times):
    assert len(list(read_records(log_table([CAFE | {"time": time} for time in times])))) == 2


def test_agents_that_differ_only_in_case_get_a_warning():
    with pytest.warns(SmtomWarning, match="row 1: 'ANN' and 'ann' count as two agents"):
        read_log([CAFE, CAFE | {"agent_id": "ANN"}], WORLD)


def test_a_column_can_be_named(source):
    rows = [{"agent": "a phone", "who": "ann", "walk": [0, 1, 2, 3]}]
    columns = {"agent_id": "who", "path": "walk"}
    assert plain(read_log(source(rows), WORLD, columns=columns)) == ONE_TRIP
    with pytest.raises(SmtomError, match=r"only 'agent', 'who', 'walk'.*columns=..path"):
        read_log(source(rows), WORLD)
    with pytest.raises(SmtomError, match="no column called 'day'"):
        read_log(source(rows), WORLD, columns=columns | {"spell": "day"})


def test_commands_take_columns(cli, saved, world_file):
    log = saved("who,path\nann,1 5\n")
    given = "infer", log, "--world", world_file, "--particles", 10, "--json", "--column"
    assert json.loads(cli(*given, "agent=who").stdout)["agent_id"] == "ann"
    assert "FIELD=HEADING" in cli(*given, "who", fails=True).stderr


def test_a_damaged_archive_is_named(tmp_path):
    whole = gzip.compress((json.dumps(CAFE) + "\n").encode() * 9)
    for content in (whole[:-9], b"not packed", whole[:12] + b"\xff" * 9 + whole[21:]):
        (tmp_path / "log.jsonl.gz").write_bytes(content)
        with pytest.raises(SmtomError, match=r"log\.jsonl\.gz"):
            read_log(tmp_path / "log.jsonl.gz", WORLD)


def test_a_log_goes_to_a_frame_and_back_with_its_labels(tmp_path):
    world = tiny_world()
    log = draw(world, 3, [2, 2]).log(world)
    frame = log_frame(log, world)
    frame.to_csv(tmp_path / "val.csv.xz")
    write_log(log, tmp_path / "test.jsonl.bz2", world)
    splits = load_splits(world, tmp_path)
    assert list(splits) == ["val", "test"]
    indexed = load_splits(world, {"val": frame.set_index(["agent_id", "trip"])})["val"]
    for again in (*splits.values(), load_splits(world, frame)["test"], indexed):
        pd.testing.assert_frame_equal(log_frame(again, world), frame)


def test_a_log_is_read_as_written_or_refused(saved):
    """In any layout and format it is read. Once damaged, nothing but `SmtomError` is raised."""
    rng = random.Random(0)
    log = draw(WORLD, 3, [2, 1]).log(WORLD)
    truth = [(str(n), paths, opens) for n, (_, paths, opens) in enumerate(plain(log))]
    for _ in range(80):
        call = {
            f: rng.choice([f, *HEADINGS[f]]) for f in ("agent", "trip", "spell", "node", "path")
        }
        call = {f: rng.choice([name, name.upper(), f" {name}"]) for f, name in call.items()}
        form, by_node, rows = rng.choice([int, float, str]), rng.random() < 0.5, []
        for agent, (trips, _) in enumerate(log):
            for trip, path in enumerate(trips.paths):
                row = {call["agent"]: form(agent), call["trip"]: trip}
                row |= {call["spell"]: int(trips.spells[trip]), "note": rng.choice('x;,"\né')}
                nodes = [form(node) for node in path.tolist()]
                steps = [{call["node"]: n} for n in nodes] if by_node else [{call["path"]: nodes}]
                rows += [row | step for step in steps]
        name = rng.choice(["log.csv", "log.jsonl"])
        text = "\n".join(map(json.dumps, rows))
        text = as_csv(rows, rng.choice(",;\t|")) if name == "log.csv" else text
        for given in (saved(text, name), pd.DataFrame(rows)):
            assert [(str(a), p, o) for a, p, o in plain(read_log(given, WORLD))] == truth
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice([*'"[]{},\n\0e.', "", "NaN", "1e999"]) + text[at + 1 :]
        with warnings.catch_warnings(action="ignore"):
            try:
                read = read_log(saved(damaged, name), WORLD)
            except SmtomError:
                continue
        assert sum(len(trips) for trips, _ in read) >= 8  # One character costs at most one trip.
