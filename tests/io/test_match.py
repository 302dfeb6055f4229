import itertools
import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.gps import CORNER, PLAN, SCALE, TOWN, along, frame, stay, walk

from smtom import SmtomError, SmtomWarning, match_traces
from smtom.io.maps.graphml import read_graphml, write_graphml
from smtom.io.traces import matcher
from smtom.io.traces.formats import Reading
from smtom.io.traces.reading import Tally, read_traces

PATH = [0, 1, 2, 10, 18, 19, 20, 28, 27, 35, 43, 44, 45, 46]  # It is not the shortest.
TRACKS = Path(__file__).parents[3] / "shared" / "data" / "tracks"


def matched(positions, graph=TOWN):
    return match_traces(frame(positions), graph=graph).path[0]


def read(source, **options):
    return list(read_traces(source, TOWN, Reading(10, **options), Tally(), pause=600))


@pytest.mark.parametrize("step", [2.0, 20.0, 70.0])
def test_a_noisy_trace_gives_its_path(step):
    assert matched(walk(PATH, step=step, noise=6)) == PATH


@pytest.mark.filterwarnings("ignore:Some fixes were left out")
def test_outliers_gaps_and_standing_still_change_nothing():
    wild = walk(PATH)
    wild[20::15] += [230, -170]
    wild[100:103] += [-300, 300]
    assert matched(wild) == PATH
    assert matched(np.delete(walk(PATH), slice(205, 255), axis=0)) == PATH
    assert matched(np.vstack([walk(PATH[:5]), stay(18, 300), walk(PATH[4:])])) == PATH


def test_a_trace_may_turn_back_or_leave_the_map():
    assert matched(walk([0, 1, 2, 3, 2, 1, 9])) == [0, 1, 2, 3, 2, 1, 9]
    outside = along([PLAN.position[2], [200, -300], [400, -300], PLAN.position[4]])
    assert matched(np.vstack([walk([0, 1, 2]), outside, walk([4, 5, 6])])) == [0, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_a_curved_edge_is_followed(kind, tmp_path):
    at = {"a": (0, 0), "b": (400, 0), "c": (200, 190), "s": (-200, 0), "t": (600, 0)}
    bow = [at["a"], (50, 250), (350, 250), at["b"]]
    graph = kind(crs="epsg:4326")
    for name, point in at.items():
        graph.add_node(name, **dict(zip("xy", (CORNER + point / SCALE).tolist(), strict=True)))
    graph.add_edges_from(["sa", "ac", "cb", "bt"], length=250.0)
    line = ", ".join(f"{x} {y}" for x, y in CORNER + bow[::-1] / SCALE)
    graph.add_edge("a", "b", length=800.0, geometry=f"LINESTRING ({line})")
    nx.write_graphml(graph, tmp_path / "map.graphml")
    trace = along([at["s"], *bow, at["t"]])
    assert matched(trace, tmp_path / "map.graphml") == list("sabt")
    assert matched(trace, read_graphml(tmp_path / "map.graphml")) == list("sacbt")


def test_viterbi_finds_the_cheapest_sequence_of_all():
    rng = np.random.default_rng(0)
    for _ in range(20):
        cost, moves = rng.uniform(0, 14, (5, 2)), rng.uniform(0, 14, (5, 2, 2, 2))

        def total(chosen, cost=cost, moves=moves):
            ends = matcher._OUTLIER * (chosen[0][0] + 4 - chosen[-1][0])
            pairs = itertools.pairwise(chosen)
            steps = (moves[g, g - f - 1, s, t] if g - f < 3 else np.inf for (f, s), (g, t) in pairs)
            return ends + sum(steps) + sum(cost[pair] for pair in chosen)

        every = itertools.product([None, 0, 1], repeat=5)
        listed = ([(f, s) for f, s in enumerate(states) if s is not None] for states in every)
        fixes, states, *_ = matcher._viterbi(cost, moves)
        best = min(total(chosen) for chosen in listed if chosen)
        assert total(list(zip(fixes, states, strict=True))) == pytest.approx(best)


def gpx(table):
    points = "".join(
        f'<trkpt lat="{r.lat}" lon="{r.lon}"><time>{r.time.isoformat()}</time></trkpt>'
        for r in table.itertuples()
    )
    return f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>'


def plt(table):
    days = (table.time - pd.Timestamp("1899-12-30", tz="UTC")) / pd.Timedelta(days=1)
    rows = zip(table.lat, table.lon, days, strict=True)
    return "header\r\n" * 6 + "".join(f"{a},{o},0,9,{day:.10f},d,t\r\n" for a, o, day in rows)


def epoch(table, unit):
    return table.assign(time=(table.time - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(1, unit))


def local(table):
    return table.assign(time=table.time.dt.tz_convert("Europe/Paris").dt.tz_localize(None))


EXPORTS = {
    "ann.gpx": gpx,
    "ann/Trajectory/1.plt": plt,
    "ann/monday.csv": lambda t: t.drop(columns="agent").to_csv(index=False),
    "seconds.csv": lambda t: epoch(t, "s").to_csv(index=False),
    "milliseconds.csv": lambda t: epoch(t, "ms").to_csv(sep=";", decimal=",", index=False),
    "local.csv": lambda t: local(t).to_csv(index=False),
    "shuffled.csv": lambda t: pd.concat([t, t[:40]]).sample(frac=1, random_state=0).to_csv(),
    "skmob.csv": lambda t: t.set_axis(["uid", "datetime", "lat", "lng"], axis=1).to_csv(),
    "trackintel.csv": lambda t: pd.DataFrame(
        {
            "user_id": t.agent,
            "tracked_at": t.time,
            "geom": [f"POINT ({r.lon} {r.lat})" for r in t.itertuples()],
        }
    ).to_csv(index_label="id"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_read_alike_while_the_clocks_go_back(name, tmp_path):
    table = frame(walk(PATH), began="2024-10-27T00:50:00Z")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(EXPORTS[name](table))
    (trace,) = read(tmp_path, timezone="Europe/Paris")
    assert trace.agent == "ann"
    assert trace.seconds.tolist() == epoch(table, "s").time.tolist()
    assert trace.offsets.tolist() == [7200] * 150 + [3600] * (len(table) - 150)
    assert trace.metres == pytest.approx(TOWN.to_metres(table[["lon", "lat"]].to_numpy()))


def test_hidden_folders_hold_no_agents(tmp_path):
    for name in ("ann.gpx", ".ipynb_checkpoints/ann-checkpoint.gpx"):
        (path := tmp_path / ".within" / name).parent.mkdir()
        path.write_text(gpx(frame(walk(PATH))))
    assert [trace.agent for trace in read(tmp_path / ".within")] == ["ann"]


@pytest.mark.parametrize(
    ("change", "zone", "words"),
    [
        (local, None, "timezone="),
        (local, "Paris", "no time zone"),
        (lambda t: t.assign(time="2024-03-31 02:30:00"), "Europe/Paris", "clocks went forward"),
        (lambda t: t.assign(time="03/04/2024 10:00"), "UTC", "line 2: the date 03/04"),
        (lambda t: t.assign(time=45000.5), "UTC", "line 2: the time is"),
        (lambda t: t.rename(columns={"lat": "lon", "lon": "lat"}), None, "are swapped"),
        (lambda t: t.assign(lat=116.3), None, "line 2: .* swapped"),
        (lambda t: t.assign(lat=t.lat + 1), None, "No fix is on the map"),
        (lambda t: t.assign(lat=None), None, "None of the .* fixes can be used"),
        (lambda t: t.drop(columns="time"), None, "no column called 'time'"),
    ],
)
def test_an_unclear_export_is_refused_with_its_cause(change, zone, words, tmp_path):
    change(frame(walk(PATH), began="2024-10-27T00:50:00Z")).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(SmtomError, match=words):
        read(tmp_path / "t.csv", timezone=zone)


def test_recordings_a_day_apart_are_not_joined():
    days = [frame(walk([0, 1, 2])), frame(walk([61, 62, 63]), began="2024-05-07T08:00:00+02:00")]
    found = match_traces(pd.concat(days), graph=TOWN)
    assert found.path.tolist() == [[0, 1, 2], [61, 62, 63]]
    assert found.time[1] == "2024-05-07T08:00:00+02:00"


@pytest.mark.parametrize("step", [5.0, 40.0])
@pytest.mark.parametrize("one_way", [[26, 27], [25, 26, 27, 28, 29, 30]])
def test_a_walker_is_not_sent_round_a_one_way_street(one_way, step):
    graph = TOWN.graph.tolil()
    graph[one_way[1:], one_way[:-1]] = 0
    streets, path = replace(TOWN, graph=csr_array(graph)), list(range(24, 32))
    with warnings.catch_warnings(action="error"):
        assert matched(walk(path, step=step), streets) == path
    with pytest.warns(SmtomWarning, match=f"one-way street from node {one_way[-1]} to"):
        assert matched(walk(path[::-1], step=step), streets) == path[::-1]


def test_a_map_may_cross_the_date_line():
    def moved(lon):
        return (lon - CORNER[0] - 0.004) % 360 - 180

    position = np.column_stack([moved(TOWN.position[:, 0]), TOWN.position[:, 1]])
    table = frame(walk(PATH))
    found = match_traces(table.assign(lon=moved(table.lon)), graph=replace(TOWN, position=position))
    assert found.path[0] == PATH


def test_the_command_prints_a_line_for_each_trace(cli, tmp_path):
    write_graphml(TOWN, tmp_path / "map.graphml")
    lost = frame(walk(PATH) + 9000, agent="cy")
    tables = [frame(walk(PATH[::-1]), agent="bo"), frame(walk(PATH)), lost]
    pd.concat(tables).to_csv(tmp_path / "t.csv")
    result = cli("match", tmp_path / "t.csv", "--graph", tmp_path / "map.graphml", "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert {n["agent_id"]: n["path"] for n in lines} == {"ann": PATH, "bo": PATH[::-1], "cy": []}
    assert re.search("agent cy, at .*: only 0%", result.stderr)
    assert "0 1 2 ... 44" in cli("match", tmp_path, "--graph", tmp_path / "map.graphml").stdout


@pytest.mark.skipif(not TRACKS.exists(), reason="needs the real tracks")
def test_a_real_track_gives_its_true_path():
    (path,) = match_traces(TRACKS / "50/trace.csv", graph=TRACKS / "50/map.graphml").path
    assert path == json.loads((TRACKS / "50/truth.json").read_text())
