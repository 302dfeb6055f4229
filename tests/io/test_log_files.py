import json
import pickle
import tracemalloc

import numpy as np
import pytest
from support.worlds import tiny_world

from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.simulate import draw
from smtom.errors import ImpossibleTripError, SmtomError, SmtomWarning
from smtom.io.logs import file as logfile
from smtom.io.logs.file import read_log, write_log

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
# Nodes 0 to 15 row by row, with the flat on 0, the cafe on 3, the library on 5 and the kiosk on 12.
WORLD = tiny_world(planner=Stepwise(temperature=50))
CAFE = {"agent_id": "ann", "path": [0, 1, 2, 3]}
ROWS = "agent,trip,node,spell\nann,a,1,1\nbob,a,8,1\nann,a,5,1\nann,a,5,1\nbob,a,12,1\n"
ROWS += "ann,b,2,1\nann,b,3,1\nann,a,4,2\nann,a,0,2\n"


@pytest.fixture
def read(tmp_path):
    def from_content(*content, world=WORLD, **options):
        path = tmp_path / ("log.csv" if isinstance(content[0], str) else "log.jsonl")
        text = content[0] if path.suffix == ".csv" else "\n".join(map(json.dumps, content))
        path.write_bytes(text.encode())
        return read_log(path, world, **options)

    return from_content


def plain(log):
    return [(t.agent, [p.tolist() for p in t.paths], t.opens.tolist()) for t, _ in log]


def test_a_written_log_is_read_back(world, tmp_path):
    written = draw(world, 4, [3, 1, 2]).log(world)
    write_log(written, tmp_path / "log.jsonl", world)
    log = read_log(tmp_path / "log.jsonl", world)
    assert plain(log) == plain(written) == plain(pickle.loads(pickle.dumps(log)))
    assert plain([log[-1], *log[1:3]]) == plain([written[-1], *written[1:3]])
    for (trips, labels), (true_trips, truth) in zip(log, written, strict=True):
        for name in ("goals", "numbers", "lines"):
            np.testing.assert_array_equal(getattr(trips, name), getattr(true_trips, name))
        np.testing.assert_array_equal(labels.desire, truth.desire)
        np.testing.assert_array_equal(labels.belief, truth.belief)
        assert labels.character == truth.character


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace(",", ";").replace("\n", "\r\n") + ";;;\r\n",
        ROWS.replace("agent,trip,node", "Agent ID,trip_id,Node").replace(",5,", ", 5.0,"),
    ],
)
def test_csv_with_interleaved_agents_and_standing_still(read, text):
    log = read(text)
    assert plain(log) == [
        ("ann", [[1, 5], [2, 3], [4, 0]], [True, False, True]),
        ("bob", [[8, 12]], [True]),
    ]
    assert (log[0].trips.lines.tolist(), log[0].trips.goals.tolist()) == ([2, 7, 9], [1, 0, 3])


def test_ids_are_the_same_as_numbers_or_text(read):
    log = read(
        {"agent_id": 7, "path": [1, "1", 5.0], "episode_idx": 0},
        {"agent_id": "7", "path": ["2", "3"], "episode_idx": "0"},
        {"agent_id": 7.0, "path": [4], "episode_idx": 1.0, "arrived": False},
    )
    assert plain(log) == [(7, [[1, 5], [2, 3], [4]], [True, True, False])]
    assert log[0].trips.goals.tolist() == [1, 0, -1]
    assert read("agent,trip,node,arrived\na,1,1,\na,1,5,FALSE\n")[0].trips.goals.tolist() == [-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path": [0, 99, 3]}, "the node 99 is not on the map"),
        ({"path": [[0, 1], 3]}, r"the node \[0, 1\] is not on the map"),
        ({"path": [0, 2, 3]}, "jumps from node 0 to 2"),
        ({"path": [0, 1]}, "ends on node 1, which is no place"),
        ({"path": [0, 1, 0]}, "ends at its own start"),
        ({"path": [0, 0]}, "has only one node, 0"),
        ({"path": []}, "its path is empty"),
        ({"path": None}, "its path is empty"),
        ({"path": [0, None, 3]}, "a node of its path is empty"),
        ({"path": [[0, 1], [2, 3]]}, "jumps from node 1 to an edge that leaves 2"),
        ({"path": [2, 3, 7, 3]}, "passes 'cafe' before it ends there"),
        ({"goal_poi": "diner"}, "goal_poi is 'diner', but the path ends at 'cafe'"),
    ],
)
def test_an_invalid_trip_is_named_or_skipped(read, change, message):
    trips = CAFE, CAFE | change | {"episode_idx": 0}, CAFE | {"episode_idx": 1}
    with pytest.raises(ImpossibleTripError, match=f"jsonl, line 2: agent ann, trip 1: .*{message}"):
        read(*trips)
    with pytest.warns(SmtomWarning, match="skipped 1 of 3 trips"):
        ((kept, _),) = read(*trips, skip_invalid=True)
    assert (kept.numbers.tolist(), kept.lines.tolist()) == ([0, 2], [1, 3])
    assert kept.opens.tolist() == [True, True]


def test_skipped_trips_are_counted_by_reason_in_one_warning(read):
    bad = [{"agent_id": "bob", "path": path} for path in ([0, 3], [0, 12], [99])]
    with pytest.warns(SmtomWarning, match=r"3 of 4 .*2 with a jump, 1 with an unknown") as caught:
        assert [trips.agent for trips, _ in read(*bad, CAFE, skip_invalid=True)] == ["ann"]
    assert len(caught) == 1
    with pytest.raises(ImpossibleTripError, match="skipped 3 of 3"):
        read(*bad, skip_invalid=True)


@pytest.mark.parametrize("arrived", [True, False])
def test_a_detour_points_to_the_stepwise_planner(read, world, arrived):
    detour = CAFE | {"path": [0, 4, 8, 9, 13, 14, 10, 6, 7, 3], "arrived": arrived}
    with pytest.raises(ImpossibleTripError, match=r"3 shortest routes.*stepwise"):
        read(detour, world=world)
    assert len(read(detour)) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent_id": None}, "agent_id"),
        ({"arrived": "soon"}, "`arrived` is 'soon'"),
        ({"episode_idx": -1}, "episode_idx is -1"),
        ({"episode_idx": 1}, "episode_idx goes from 1 to 1"),
        ({"character": "scholar"}, "character was 'glutton'"),
        ({"belief_vector": [1, 1]}, "each of the world's 6 places"),
        ({"belief_vector": "111111"}, "each of the world's 6 places"),
        ({"belief_vector": [1, 1, 1, 1, 1, 1.5]}, "1 for each open place"),
        ({"belief_vector": [1, 0, 1, 1, 1, 1], "false_beliefs": ["diner"]}, "order"),
        ({"desire_vector": [1] * 6}, "sum to 1"),
        ({"desire_vector": [float("nan")] * 6}, "sum to 1"),
    ],
)
def test_a_malformed_trip_is_never_skipped(read, change, message):
    first = CAFE | {"episode_idx": 1, "character": "glutton"}
    with pytest.raises(SmtomError, match=f"line 2: .*{message}"):
        read(first, CAFE | change, skip_invalid=True)


def test_partial_labels_are_dropped_with_a_warning(read):
    labelled = CAFE | {"desire_vector": [0.167] * 6}
    with pytest.warns(SmtomWarning, match="line 2: agent ann, trip 1 has no desire_vector.*1 of 2"):
        ann, bob = read(labelled, CAFE, labelled | {"agent_id": "bob"})
    assert ann.labels.desire is None
    np.testing.assert_allclose(bob.labels.desire, [[1 / 6] * 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.replace("b,3", "b,9"), "line 8: agent ann, trip b: the path jumps from node 2 to 9"),
        (ROWS.replace(",2\n", ",1\n"), "line 9: agent ann, trip a goes on after trip b began"),
        (ROWS.replace("ann,b,3", ",b,3"), "line 8: the agent is empty"),
        ("agent,trip,step,node\na,1,2,5\na,1,1,1\n", "line 3: .*the step '1'"),
        ("agent,node\na,1\n", "no column called 'trip'"),
        ("agent,trip,node\n", "has no trips"),
    ],
)
def test_a_faulty_csv_is_named(read, text, message):
    with pytest.raises(SmtomError, match=message):
        read(text)


def test_likely_slips_get_a_warning(read):
    with pytest.warns(SmtomWarning, match="Did you mean 'episode_idx'"):
        read(CAFE | {"episode_index": 0})


def test_numbers_that_only_fall_are_refused(read):
    rows = "agent,trip,node\na,10,1\na,10,5\na,2,2\na,2,3\n"
    with pytest.raises(SmtomError, match="line 4: agent a goes from number 10 back to 2"):
        read(rows)
    with pytest.warns(SmtomWarning, match="line 4: agent a goes from number 10 back to 2"):
        read(rows + "a,7,2\na,7,3\n")


@pytest.mark.parametrize("content", [b'{"agent_id": "a", "pa', b"[{}]", b"[" * 10**5, b"\xff\xfe"])
def test_other_files_are_not_logs(tmp_path, content):
    (tmp_path / "log.jsonl").write_bytes(json.dumps(CAFE).encode() + b"\n\n" + content)
    with pytest.raises(SmtomError, match="line 3: this is not"):
        read_log(tmp_path / "log.jsonl", WORLD)


@pytest.mark.parametrize("limit", ["MOST_TRIPS", "MOST_TRIPS_AN_AGENT"])
def test_too_many_trips_are_refused(read, monkeypatch, limit):
    monkeypatch.setattr(logfile, limit, 2)
    with pytest.raises(SmtomError, match="2 trips"):
        read(CAFE, CAFE, CAFE, skip_invalid=True)


def test_reading_does_not_hold_the_file(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text((json.dumps(CAFE | {"note": "x" * 2000}) + "\n") * 2000)
    tracemalloc.start()
    log = read_log(path, WORLD)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(log[0].trips) == 2000
    assert peak < path.stat().st_size / 4
