import json
import random
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from smtom import SmtomError, SmtomWarning, load_world, read_log
from smtom.io.maps.osm import download_streets, read_extract

osmnx = pytest.importorskip("osmnx")
pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
# A street from 1 to 5 that runs north, 111.2 m from node to node, and a side way from 3 to 6.
NODES = {n: (60 + n / 1000, 10.0) for n in range(1, 6)} | {6: (60.003, 10.002), 7: (60.001, 10.002)}
STREET = [1, 2, 3, 4, 5], {"highway": "residential", "oneway": "yes"}
PATH = {"highway": "path"}
WALKED = [
    PATH | {"access": "no", "foot": "designated"},
    PATH | {"foot": "unknown", "remark": "muddy"},
    {"highway": "cycleway", "foot": "yes"},
    {"highway": "primary", "sidewalk": "separate"},
]
LEFT_OUT = [
    *(PATH | {tag: value} for tag in ("access", "foot") for value in ("no", "private")),
    *({"highway": kind, "foot": "designated"} for kind in ("proposed", "construction")),
    {"highway": "motorway"},
    {"highway": "pedestrian", "area": "yes", "foot": "yes"},
    {"building": "yes"},
]


def xml(ways, nodes=NODES):
    text = "".join(f'<node id="{n}" lat="{lat}" lon="{lon}"/>' for n, (lat, lon) in nodes.items())
    for number, (steps, tags) in enumerate(ways):
        text += f'<way id="{number}">' + "".join(f'<nd ref="{node}"/>' for node in steps)
        text += "".join(f'<tag k="{k}" v="{v}"/>' for k, v in tags.items()) + "</way>"
    return f'<osm version="0.6">{text}</osm>'


def overpass(ways):
    nodes = [{"type": "node", "id": n, "lat": lat, "lon": lon} for n, (lat, lon) in NODES.items()]
    ways = [{"type": "way", "id": n, "nodes": w, "tags": tags} for n, (w, tags) in enumerate(ways)]
    return {"elements": nodes + ways}


@pytest.fixture
def extract(tmp_path):
    def read(text):
        (tmp_path / "town.osm").write_text(text)
        return read_extract(tmp_path / "town.osm")

    return read


@pytest.fixture
def server(monkeypatch):
    """Nominatim and Overpass on loopback. A page gives its answers in turn, then the last."""
    ring = [[9.99, 59.99], [10.01, 59.99], [10.01, 60.01], [9.99, 60.01], [9.99, 59.99]]
    town = {"geojson": {"type": "Polygon", "coordinates": [ring]}, "importance": 1, "lat": 60}
    town |= {"boundingbox": [59.99, 60.01, 9.99, 10.01], "lon": 10, "display_name": "Town"}
    pages = {"search": [(200, [town])], "status": [(200, "\n\n\n\n2 slots available now.")]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answers = pages[self.path.split("?")[0].strip("/")]
            status, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        for setting in ("nominatim_url", "overpass_url"):
            monkeypatch.setattr(osmnx.settings, setting, f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setattr(osmnx.settings, "use_cache", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda _: None)
        monkeypatch.setattr(socket, "getaddrinfo", socket.getaddrinfo)  # OSMnx replaces it.
        yield pages
        http.shutdown()


@pytest.mark.parametrize("tags", WALKED + LEFT_OUT, ids=str)
def test_an_extract_and_a_download_walk_the_same_ways(extract, server, tags):
    ways = [STREET, ([3, 6], tags)]
    server["interpreter"] = [(200, overpass(ways))]
    streets, downloaded = extract(xml(ways)), download_streets("Town")
    assert streets.ids == (("1", "3", "5", "6") if tags in WALKED else ("1", "5"))
    metres = 222.4 if tags in WALKED else 444.8
    assert streets.graph[0, 1] == streets.graph[1, 0] == pytest.approx(metres, abs=0.1)
    assert (downloaded.fingerprint, downloaded.shape_nodes) == (
        streets.fingerprint,
        streets.shape_nodes,
    )


@pytest.mark.parametrize("mark", ['action="delete"', 'visible="false"'])
def test_a_deleted_way_is_not_walked(extract, mark):
    text = xml([STREET, ([3, 6], PATH)]).replace('<way id="1"', f'<way id="1" {mark}')
    assert extract(text).ids == ("1", "5")


def test_a_clipped_extract_is_cut_at_its_missing_nodes(extract):
    assert extract(xml([STREET, ([6, 98, 99, 6], {"building": "yes"})])).ids == ("1", "5")
    with pytest.warns(SmtomWarning, match="lacks some nodes of 1 of its 2 streets"):
        assert extract(xml([STREET, ([3, 6, 99, 7], PATH)])).ids == ("1", "3", "5", "6")


def test_a_matchers_path_through_every_node_is_read(tmp_path, cli):
    (tmp_path / "town.osm").write_text(xml([STREET, ([3, 6], PATH)]))
    (tmp_path / "p.csv").write_text("id,category,lat,lon\ninn,food,60.001,10\nmill,k,60.005,10\n")
    given = "--osm", tmp_path / "town.osm", "--places", tmp_path / "p.csv"
    cli("world", "init", *given, "--out", tmp_path / "w.toml")
    world = load_world(tmp_path / "w.toml")
    ((trips, _),) = read_log([{"agent": "ann", "path": [1, 2, 3, 4, 5]}], world)
    assert [world.streets.ids[node] for node in trips.paths[0]] == ["1", "3", "5"]


@pytest.mark.parametrize(
    "text",
    [
        *("<osm>", "<osm/>", xml([STREET], {}), xml([])),
        xml([STREET]).replace("</osm>", "<remark>runtime error: Query timed out</remark></osm>"),
    ],
)
def test_a_faulty_extract_is_refused(extract, text):
    with pytest.raises(SmtomError, match="cannot be read as OpenStreetMap XML"):
        extract(text)


def test_an_extract_is_read_as_written_or_refused(extract):
    rng = random.Random(0)
    for _ in range(60):
        sides = [([node, node + 4], rng.choice(WALKED + LEFT_OUT)) for node in (2, 3)]
        text = xml(rng.sample([STREET, *sides], 3))
        ends = {1, 5, *(node for way, tags in sides if tags in WALKED for node in way)}
        assert extract(text).json_ids == sorted(ends)
        at = rng.randrange(len(text))
        with warnings.catch_warnings(action="ignore"), suppress(SmtomError):
            damaged = extract(text[:at] + rng.choice([*'<"9x', "", "nan"]) + text[at + 1 :])
            assert (damaged.lengths > 0).all()


@pytest.mark.parametrize(
    ("page", "answer", "message"),
    [
        ("interpreter", (429, ""), "too busy"),
        ("interpreter", (504, ""), "too busy"),
        ("search", (429, ""), "too busy"),
        ("status", (200, "\n\n\n\nCurrently running queries"), "too busy"),
        ("interpreter", (200, overpass([STREET]) | {"remark": "Query timed out"}), "timed out"),
        ("interpreter", (500, "oops"), "500"),
        ("search", (200, []), "Town"),
    ],
)
def test_a_download_neither_hangs_nor_gives_part_of_a_map(server, page, answer, message):
    server[page] = [answer]
    before = dict(vars(osmnx.settings))
    with pytest.raises(SmtomError, match=f"No map of 'Town' could be downloaded .*{message}"):
        download_streets("Town")
    assert vars(osmnx.settings) == before


def test_a_download_outlasts_a_short_refusal(server):
    server["interpreter"] = [(429, ""), (504, ""), (200, overpass([STREET]))]
    assert download_streets("Town").ids == ("1", "5")


def test_a_missing_osmnx_is_named(monkeypatch, extract):
    monkeypatch.setitem(sys.modules, "osmnx", None)
    with pytest.raises(SmtomError, match=r"\.\[osm\]"):
        extract(xml([STREET]))
