import json
import re
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from support.worlds import grid, tiny_world

from smtom.bdi.assumptions.beliefs import IndependentClosures
from smtom.bdi.assumptions.choice import DistanceCost
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.sight import RadiusSight
from smtom.bdi.assumptions.starts import NodeStart
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.neutral import WANDERING, neutral_world, suited_temperature
from smtom.bdi.simulate import draw
from smtom.errors import SmtomError, SmtomWarning
from smtom.evaluation.world_check import check_world
from smtom.io.maps.graphml import read_graphml, write_graphml
from smtom.io.places.file import locate
from smtom.io.places.rows import read_places
from smtom.io.worlds.file import load_world, save_world
from smtom.io.worlds.init import init_world

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")
SHARED = Path(__file__).parents[3] / "shared" / "data"
PLACES = (
    "id,category,lat,lon\ncafé,food,60.0001,10.0\ninn,food,60.003,10.006\nmill,work,60,10.004\n"
)


def town(prefix=""):
    """A grid of 4 by 4 on the Earth, 111 m between nodes, with an island to its north."""
    at = {f"{prefix}{n}": (10 + n % 4 / 500, 60 + n // 4 / 1000) for n in range(18)}
    pairs = [*zip(grid().sources, grid().targets, strict=True), (16, 17), (17, 16)]
    edges = [(f"{prefix}{u}", f"{prefix}{v}", 111.5) for u, v in pairs]
    return Streets.from_edges(at, edges, crs="degrees")


@pytest.fixture
def folder(tmp_path):
    write_graphml(town(), tmp_path / "map.graphml")
    (tmp_path / "places.csv").write_text(PLACES, encoding="utf-8")
    return tmp_path


@pytest.fixture
def load(folder):
    def from_text(text, top='map = "map.graphml"\nplaces = "places.csv"\n', **options):
        (folder / "w.toml").write_text(top + text, encoding="utf-8")
        return load_world(folder / "w.toml", **options)

    return from_text


def placed(folder, content):
    path = folder / "other.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return locate(read_places(path), town(), path)


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"beliefs": IndependentClosures(closed_rate=1 / 3), "moment": LiveMoment()},
        {"start": NodeStart(weights={"3": 2, "7": 1e-7}), "planner": Stepwise(temperature=33.3)},
        {"choice": DistanceCost(cost_per_km=0.1 + 0.2)},
    ],
)
def test_a_saved_world_is_the_same_world(tmp_path, parts):
    world = tiny_world(**parts)
    save_world(world, tmp_path / "w.toml")
    loaded = load_world(tmp_path / "w.toml")
    assert loaded.differences(world) == []
    assert loaded.beliefs.held_out == world.beliefs.held_out


def test_any_name_survives_saving(tmp_path):
    names = ['a "b" \\c', "x.y = 1\n[z]", " 咖啡  # \x1b\x7f", "1"]
    world = neutral_world(Places.on_nodes(grid(), names, names[::-1], range(4)))
    world = world.replace(characters={names[1]: Character(places={names[2]: 3})})
    save_world(world, tmp_path / "w.toml")
    assert load_world(tmp_path / "w.toml").differences(world) == []


def test_init_writes_a_neutral_world_that_can_be_moved(folder, cli):
    given = "--graph", folder / "map.graphml", "--places", folder / "places.csv"
    cli("world", "init", *given, "--out", folder / "a" / "w.toml")
    again = cli("world", "init", *given, "--out", folder / "a" / "w.toml", fails=True)
    assert "already exists" in again.stderr
    (folder / "map.graphml").unlink()
    world = load_world((folder / "a").rename(folder / "b") / "w.toml")
    assert world.places.nodes.tolist() == [0, 15, 2]
    assert world.category_alpha.tolist() == [[1, 1]]
    assert world.place_alpha.tolist() == [[1, 1, 1]]
    assert (world.planner.kind, world.start.kind) == ("stepwise", "nodes")
    text = (folder / "b" / "w.toml").read_text(encoding="utf-8")
    for kind in ("independent", "home", "distance-cost", "proportional", "k-shortest", "uniform"):
        assert f'#   kind = "{kind}"' in text


def test_init_leaves_the_users_own_map_alone(folder):
    graph = folder / "map.graphml"
    graph.write_bytes(original := graph.read_bytes() + b"<!-- mine -->")
    for overwrite in (False, True):
        init_world(
            folder / "map.toml", graph=graph, places=folder / "places.csv", overwrite=overwrite
        )
    assert graph.read_bytes() == original
    with pytest.raises(SmtomError, match=r"map\.graphml is an input"):
        save_world(tiny_world(), folder / "map.txt")


def test_init_without_places_writes_the_built_in_world(tmp_path):
    init_world(tmp_path / "w.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["w.toml"]
    assert load_world(tmp_path / "w.toml").differences(load_world()) == []


def test_omitted_tables_are_those_of_init(folder, load):
    made = init_world(folder / "i.toml", graph=folder / "map.graphml", places=folder / "places.csv")
    assert load("format = 3").differences(made) == []
    assert load("").differences(made) == ["moment (kind: uniform or live)"]  # As in format 2.
    assert load("[planner]\ntemperature = 7").planner.settings()["temperature"] == 7


def test_the_temperature_gives_the_stated_wandering():
    places = Places.on_nodes(grid(7, 7), "abc", "kkk", [0, 24, 45])
    world = neutral_world(places)
    direct = world.replace(planner=Stepwise(temperature=0.1))
    steps = [(draw(w, 8000, [1]).routes[0][:, 1:] >= 0).sum() for w in (world, direct)]
    assert steps[0] / steps[1] == pytest.approx(WANDERING, abs=0.06)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the real maps")
@pytest.mark.parametrize(("name", "metres"), [("shanghai/map", 150), ("ucsd/walk", 10)])
def test_the_temperature_suits_real_maps(name, metres):
    graph = SHARED / f"{name}.graphml"
    places = locate(read_places(graph.with_name("places.csv")), read_graphml(graph), graph)
    assert suited_temperature(places) == pytest.approx(metres, rel=0.15)


def test_another_map_needs_the_old_one_only_for_places_without_positions(folder, load):
    write_graphml(town("n"), new := folder / "new.graphml")
    inline = 'places = [{id="a", category="k", node=3}, {id="b", category="k", node="12"}]'
    world = load(inline, top='map = "map.graphml"\n', graph=new)
    assert [world.streets.ids[node] for node in world.places.nodes] == ["n3", "n12"]
    save_world(load(""), folder / "map.toml")
    (folder / "map.graphml").unlink()
    world = load_world(folder / "map.toml", graph=new)
    assert [world.streets.ids[node] for node in world.places.nodes] == ["n0", "n15", "n2"]
    with pytest.raises(SmtomError, match="line 1: there is no file"):
        load(inline, top='map = "map.graphml"\n', graph=new)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 4\nnovelty = 1", "line 3: the file has format 4.*Upgrade"),
        ("[planer]", "line 3: unknown key 'planer'. Did you mean 'planner'"),
        ("[planner]\n\ntemprature = 3", "line 5: unknown key 'temprature' in .*'temperature'"),
        ("[planner]\ntemperature = -3", "line 4: `planner.temperature` is -3"),
        ("[planner]\ntemperature = nan", "line 4: `planner.temperature` is nan"),
        ("[planner]\nk = 3", "line 4: 'k' is a setting of the kind 'k-shortest'"),
        ('[start]\nkind = "home"\n[choice]\nkind = "mine"', "line 6: .*'mine'.*load_plugin"),
        ('[start]\nkind = "home"\ncategory = "wrk"', "line 5: .*Did you mean 'work'"),
        ('planner = "stepwise"', "line 3: `planner` needs a table"),
        ('[beliefs.closed]\na = []\nb = ["in"]', "line 5: .*no place 'in'"),
        ("[characters.a]\nweight = 1\n[characters.b]\nweight = 0", "line 6: `characters.b.weight`"),
        ("[characters.a.places]\ninn = 2\nmil = 2", "line 5: unknown key 'mil'.*'mill'"),
        ("[characters.a.categories]\nfood = 0", "line 4: `characters.a.categories.food` is 0"),
        ("[moment\n", "not valid TOML.*line 3"),
    ],
)
def test_a_mistake_in_a_world_file_has_its_line(load, text, message):
    with pytest.raises(SmtomError, match=rf"w\.toml.*{message}"):
        load(text)


def test_a_mistake_in_an_inline_place_has_its_line(load):
    first = '[[places]]\nid = "a"\ncategory = "k"\nnode = 1\n[[places]]\nid = "b"\ncategory = "k"\n'
    for last, message in [("nod = 2", "line 9: unknown key 'nod'"), ("node = 1", "line 7: .*both")]:
        with pytest.raises(SmtomError, match=message):
            load(first + last, top='map = "map.graphml"\n')


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + PLACES.replace("\n", "\r\n"),
        PLACES.replace(",", ";").replace(".", ","),
        "My places\n\n" + PLACES.replace(",", "\t") + "\t\t\t\n",
        PLACES.replace("id,category,lat,lon", "Name, Category, Latitude, Longitude"),
        PLACES.replace("é", "e\u0301"),
        'node,note,category,id\n0.0,"a, b",food,café\n15,,food,inn\n2,,work,mill\n',
    ],
)
def test_places_as_spreadsheets_save_them(folder, content):
    places = placed(folder, content)
    assert (places.ids, places.categories) == (("café", "inn", "mill"), ("food", "work"))
    assert places.nodes.tolist() == [0, 15, 2]


def test_places_in_degrees_go_on_a_projected_map(folder):
    streets, crs, path = town(), "epsg:32632", folder / "places.csv"
    position = replace(streets, crs=crs).from_degrees(streets.position)
    streets = replace(streets, position=position, crs=crs)
    world = neutral_world(locate(read_places(path), streets, path))
    assert world.places.nodes.tolist() == [0, 15, 2]
    save_world(world, folder / "w.toml")
    assert load_world(folder / "w.toml").differences(world) == []
    path.write_text(PLACES + "far,k,-33,151\nnowhere,k,120,10\n", encoding="utf-8")
    with pytest.raises(SmtomError, match=r"'far' is 15,\d+\.\d km.*\n.*'nowhere' is far from"):
        locate(read_places(path), streets, path)


def test_all_misplaced_places_are_named_at_once(folder):
    rows = "far,k,61,10\nturned,k,10,60.002\ntwin,k,60,10.0001\ninn,k,60.001,10\n"
    with pytest.raises(SmtomError) as error:
        placed(folder, PLACES + rows)
    for pattern in (
        r"line 5: the place 'far' is 111\.\d km from the map",
        "line 6: the latitude and longitude of 'turned' are swapped",
        "line 7: the places 'café' and 'twin' are both on node 0",
        "line 8: two places are called 'inn'",
    ):
        assert re.search(pattern, str(error.value))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLACES.replace(".", ","), "line 2: 6 cells under 4 headings"),
        (PLACES.replace("category", "sort"), "no column called 'category'"),
        (PLACES.replace("60.003", "north"), "line 3: lat is 'north'"),
        (PLACES.replace("60.003", ""), "line 3: the place has no lat"),
        ("id,category,node\na,k,1\nb,k,99\n", "line 3: the node 99 of 'b' is not on the map"),
        ("id,category,node,lat,lon\na,k,1,,\nb,k,15,59.998,10\n", "line 3: .*Remove whichever"),
        ("id,category,node\na,k,1\n", "list from 2 to"),
    ],
)
def test_a_faulty_places_file_is_named(folder, content, message):
    with pytest.raises(SmtomError, match=message):
        placed(folder, content)


@pytest.mark.parametrize(
    ("row", "message"), [("a,Food,60.001,10", "two categories"), ("a,k,59.998,10.002", "223 m")]
)
def test_a_doubtful_place_is_kept_with_a_warning(folder, row, message):
    with pytest.warns(SmtomWarning, match=f"line 5: .*{message}"):
        assert len(placed(folder, PLACES + row)) == 4


def test_check_gives_the_expected_trip_length(folder, cli):
    world = init_world(
        folder / "w.toml", graph=folder / "map.graphml", places=folder / "places.csv"
    )
    found = json.loads(cli("world", "check", folder / "w.toml", "--json").stdout)
    walked = (draw(world, 8000, [1]).routes[0][:, 1:] >= 0).sum(axis=1).mean()
    assert found["steps"] == pytest.approx(walked, rel=0.06)
    lengths = nx.shortest_path_length(nx.from_scipy_sparse_array(world.streets.graph), 0)
    shortest = np.mean([steps for steps in lengths.values() if steps])
    assert found["places"][0]["shortest_steps"] == pytest.approx(shortest, rel=0.05)
    assert (found["problems"], found["components"], [*found["kinds"]]) == (
        [],
        2,
        [*world.assumptions],
    )
    assert "steps expected" in cli("world", "check", "--world", folder / "w.toml").stdout


def test_an_unreachable_place_is_named(folder, load, cli):
    (folder / "places.csv").write_text(PLACES + "isle,work,60.004,10\n", encoding="utf-8")
    with pytest.warns(SmtomWarning, match="'isle' is unreachable from all but 1 of"):
        load('[start]\nkind = "home"')
    printed = cli("world", "check", folder / "w.toml", fails=True).stdout
    assert printed.count("'isle' is unreachable") == 1
    assert "No place can be reached from 'isle'" in printed


def test_check_names_what_the_posterior_refuses_and_endless_trips(world):
    assert check_world(world).attrs["problems"] == []
    seeing = world.replace(planner=Stepwise(temperature=30), sight=RadiusSight())
    assert "remaining length" in check_world(seeing).attrs["problems"][0]
    road = replace(world.places, streets=grid(1, 200), nodes=np.arange(6) * 39)
    lost = world.replace(places=road, planner=Stepwise(temperature=1e5))
    assert "suits this map" in check_world(lost).attrs["problems"][0]


def test_show_draws_a_picture(world_file, tmp_path, cli):
    cli("world", "show", world_file, "--out", tmp_path / "w.svg")
    assert "library" in (tmp_path / "w.svg").read_text(encoding="utf-8")
    for name, message in (("w.svg", "already exists"), ("w.doc", ".png")):
        result = cli("world", "show", world_file, "--out", tmp_path / name, fails=True)
        assert message in result.stderr
