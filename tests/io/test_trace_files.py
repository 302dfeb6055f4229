"""Files and folders of traces, as devices and other tools write them."""

import errno
import io
import json
import re
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import shapely
from support.gps import TOWN, frame, walk
from test_match import gpx

import smtom
from smtom import SmtomError, SmtomWarning, files
from smtom.io.maps.graphml import write_graphml
from smtom.io.traces import reading
from smtom.io.traces.formats import Reading

PATH = [0, 1, 2, 10, 18, 19]
TABLE = frame(walk(PATH, step=25), every=20, began="2024-05-06T08:00:00Z")
GPX = '<?xml version="1.0" encoding="UTF-8"?>\n' + gpx(TABLE)
PLACES = [{"id": "home", "node": 0}, {"id": "work", "node": 19}]
POINTS = shapely.points(TABLE.lon, TABLE.lat)


def geojson(table):
    rows = json.loads(table.drop(columns=["lat", "lon"]).to_json(orient="records"))
    shapes = (point.__geo_interface__ for point in POINTS)
    features = [{"properties": r, "geometry": s} for r, s in zip(rows, shapes, strict=True)]
    return json.dumps({"features": features})


SAVED = {
    "space.gpx": f"\n  {GPX}".encode(),
    "utf16.gpx": GPX.replace("UTF-8", "UTF-16").encode("utf-16"),
    "latin.gpx": GPX.replace("UTF-8", "ISO-8859-1")
    .replace("<trk>", "<trk><name>Zü</name>")
    .encode("latin-1"),
    "prefix.gpx": GPX.replace("<", "<g:").replace("<g:/", "</g:").replace("<g:?", "<?").encode(),
    "faults.gpx": GPX.replace("<time>", "<ele>1,5</ele><x:hr/><time>\n ").encode(),
    "zoneless.gpx": GPX.replace("+00:00", "").encode(),
    "other-times.gpx": GPX.replace(
        "</time>", "</time><extensions><time>7</time></extensions>"
    ).encode(),
    "ansi.csv": TABLE.assign(note=[""] * (len(TABLE) - 1) + ["café"]).to_csv().encode("cp1252"),
    "unicode.txt": TABLE.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "minutes.csv": TABLE.assign(time=TABLE.time.dt.floor("min"))[::-1].to_csv().encode(),
    "plain.parquet": TABLE.to_parquet(),
    "geo.parquet": TABLE[["agent", "time"]].assign(geometry=shapely.to_wkb(POINTS)).to_parquet(),
    "points.geojson": geojson(TABLE.assign(time=TABLE.time.astype(str))).encode(),
    "triplegs.csv": (
        "id,user_id,started_at,finished_at,geom\n"
        f'0,ann,{TABLE.time.min()},{TABLE.time.max()},"{shapely.LineString(POINTS)}"'
    ).encode(),
}


@pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
@pytest.mark.parametrize("name", SAVED)
def test_one_walk_gives_one_path_however_it_was_saved(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    (row,) = smtom.match_traces(tmp_path / name, graph=TOWN, timezone="Europe/Paris").itertuples()
    assert (row.path, row.fixes, row.time) == (PATH, len(TABLE), "2024-05-06T10:00:00+02:00")


def test_a_name_is_read_in_the_encoding_that_a_late_line_shows(tmp_path):
    blank = ",,,\n" * 40_000
    text = TABLE.assign(agent="José").to_csv(index=False).replace("\n", f"\n{blank}", 1)
    for encoding in ("cp1252", "utf-8"):
        (tmp_path / "t.csv").write_text(text, encoding)
        assert smtom.match_traces(tmp_path / "t.csv", graph=TOWN).agent_id[0] == "José"


def test_a_hemisphere_may_be_a_letter():
    mirrored = replace(TOWN, position=-TOWN.position)
    beside = TABLE.assign(**{"N/S": "S", "E/W": "W"})
    after = TABLE.assign(lat=TABLE.lat.map("{}° S".format), lon=TABLE.lon.map("{}W".format))
    for table in (beside, after):
        assert smtom.match_traces(table, graph=mirrored).path[0] == PATH


def test_match_follows_a_track_without_times_and_counts_what_it_leaves_out(tmp_path):
    (path := tmp_path / "ann.gpx").write_text(GPX.replace("time>", "cmt>", 2 * len(TABLE) - 6))
    assert smtom.match_traces(path, graph=TOWN).path[0] == PATH
    path.write_text(re.sub(r"T08:\d\d:\d\d", "T08:00:00", GPX))
    assert smtom.match_traces(path, graph=TOWN).path[0] == PATH
    marked = '<trkpt lat="91" lon="181"><time>0001-01-01T00:00:00Z</time></trkpt>'
    unset = '<trkpt lat="48.9" lon="2.3"><time>1970-01-01T00:00:00Z</time></trkpt>'
    path.write_text(GPX.replace("<trkseg>", f'<trkseg><trkpt lat="" lon=""/>{unset}{marked}'))
    with pytest.warns(SmtomWarning, match="ann: 3 without a time or a position"):
        assert smtom.match_traces(path, graph=TOWN).path[0] == PATH


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.gpx", GPX[:-30], "line 2: this is not XML"),
        ("a.gpx", "\n" + GPX.replace("2024-05-06T", "noon ", 1), "line 3: the time is 'noon"),
        ("a.gpx", "<kml/>", "<kml>, and not <gpx>"),
        ("a.gpx", "<gpx/>", "No trace was found"),
        ("a.fit", "", "GPSBabel"),
        ("a.xml", GPX, "holds XML"),
        ("a.json", '{"locations": []}', "Google's location history"),
        ("a.parquet", "time,lat,lon", "cannot be read as Parquet"),
        ("a.csv", TABLE.assign(time="2024-05-06T08:00Z").to_csv(), "with their minutes"),
        ("a.csv", "time,X,Y\n", "no column called 'lat' or 'lon'"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, words, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(SmtomError, match=words):
        smtom.match_traces(tmp_path / name, graph=TOWN)


def study(folder, *names):
    """Files that each hold the walk, on a day of its own."""
    for day, name in enumerate(names, start=10):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(GPX.replace("05-06", f"05-{day}"))


def agents(given):
    traces = reading.read_traces(given, TOWN, Reading(10), reading.Tally(), pause=600)
    return {trace.agent: len(trace.seconds) // len(TABLE) for trace in traces}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ann/20240325.gpx", "ann/20240326.gpx", "bo/20240327.gpx"], {"ann": 2, "bo": 1}),
        (["ann/walk.gpx", "bo/walk.gpx"], {"ann": 1, "bo": 1}),
        (["x/ann.gpx", "x/bo.gpx", "y/cy.gpx"], {"ann": 1, "bo": 1, "cy": 1}),
        (["x/a_20240325.gpx", "x/b_20240325.gpx"], {"a_20240325": 1, "b_20240325": 1}),
    ],
)
def test_files_of_different_folders_are_never_one_agent(names, expected, tmp_path):
    study(tmp_path, *names)
    with warnings.catch_warnings(action="ignore"):
        assert agents(tmp_path.iterdir()) == agents(tmp_path.glob("*/*")) == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("names", ["x/a.gpx x/b.gpx y/a.gpx", "x/ann/1.gpx y/ann/2.gpx"])
def test_a_name_that_two_folders_have_is_refused(names, tmp_path):
    study(tmp_path, *names.split())
    with pytest.raises(SmtomError, match="would both be the agent"):
        agents(tmp_path.iterdir())


def test_files_that_are_no_traces_are_named_and_stop_nothing(tmp_path):
    study(tmp_path, "ann/walk.gpx", "bo/walk.tcx", "photo.jpg")
    for name, text in {"ann/gym.gpx": "<gpx/>", "ann/cut.gpx": "", "ages.csv": "id,age\n"}.items():
        (tmp_path / name).write_text(text)
    for _ in range(2):  # The second time, the folder also holds the first one's results.
        with pytest.warns(SmtomWarning, match=r"walk\.tcx: .*GPSBabel"):
            found = smtom.import_traces(
                tmp_path, tmp_path / "out", graph=TOWN, places=PLACES, overwrite=True
            )
        passed_over = sorted(Path(name).name for name in found.files)
        assert passed_over == ["ages.csv", "cut.gpx", "gym.gpx", "photo.jpg", "walk.tcx"]
        assert found.trips["kept"] == 1


@pytest.mark.parametrize("given", ["study/fixes.csv", "study"])
def test_an_import_never_replaces_its_traces(given, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()
    TABLE.to_csv("study/fixes.csv")
    write_graphml(TOWN, Path("map.graphml"))
    options = "--graph", "map.graphml", "--find-places", 2, "--out", "study", "--overwrite"
    assert "is an input" in cli("import", given, *options, fails=True).stderr
    assert [path.name for path in Path("study").iterdir()] == ["fixes.csv"]

    found = smtom.import_traces(given, "study", graph=TOWN, places=PLACES, overwrite=True)
    with pytest.raises(SmtomError, match="is an input"):
        smtom.report_import(found, "study", overwrite=True)
    assert Path("study/fixes.csv").read_text() == TABLE.to_csv()


def test_two_imports_cannot_write_one_folder(tmp_path):
    def second():
        with pytest.raises(SmtomError, match="Another process is writing"):
            smtom.import_traces(TABLE, tmp_path, graph=TOWN, places=PLACES, overwrite=True)

    with files.claimed(tmp_path), ThreadPoolExecutor(1) as other:
        other.submit(second).result()
    assert not list(tmp_path.iterdir())


def test_waiting_fixes_have_no_file_that_a_killed_process_could_leave(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    both = pd.concat([TABLE, TABLE.assign(agent="bo")])
    traces = reading.read_traces(both, TOWN, Reading(10), reading.Tally(), pause=600)
    assert next(traces).agent == "ann"
    assert not list(tmp_path.iterdir())
    assert next(traces).agent == "bo"


def test_a_full_temporary_folder_is_named(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(reading, "TemporaryFile", lambda **_: Full())
    with pytest.raises(SmtomError, match=r"temporary folder .*No space left.*TMPDIR"):
        smtom.match_traces(TABLE, graph=TOWN)
