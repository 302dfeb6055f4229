import numpy as np
import pytest
import shapely
from scipy.sparse.csgraph import dijkstra
from support.worlds import grid

from smtom import Places, SmtomError, grid_world, init_world, load_world, places_frame, save_world
from smtom.bdi.presets.neutral import neutral_world

TEXT = """
    K . . . .
    . # # # 1
    . . . . L
"""


def test_a_grid_has_its_floor_places_and_doors(tmp_path):
    world = grid_world(TEXT, categories={"K": "food"}, metres=2)
    rows = places_frame(world)[["id", "category", "node"]].to_numpy().tolist()
    assert rows == [["K", "food", (0, 0)], ["L", "place", (2, 4)]]
    assert (len(world.streets), world.places.distance[world.places.nodes[0], 1]) == (12, 12)
    assert world.places.named_barriers() == {"1": [["(0, 4)", "(1, 4)"], ["(1, 4)", "(2, 4)"]]}
    assert "(1, 4)" not in world.start.weights
    save_world(world, tmp_path / "w.toml")
    assert load_world(tmp_path / "w.toml").differences(world) == []


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        ({}, {(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (2, 0)}),
        ({"sight": 1, "metres": 10}, {(0, 0), (0, 1), (1, 0)}),
        ({"sight": None}, set()),
    ],
)
def test_walls_and_distance_limit_sight(options, cells):
    world = grid_world(TEXT, **options)
    assert {world.streets.own_ids[n] for n in np.flatnonzero(world.visible[:, 0])} == cells


@pytest.mark.parametrize("walls", [0.02, 0.15])
def test_a_line_of_sight_is_clear_if_it_touches_no_wall_cell(walls):
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((24, 24)) < walls, "#", ".")
    cells[2, 3:5], cells[13, 11:13] = ["A", "."], ["B", "."]
    world = grid_world("\n".join(map("".join, cells)))
    squares = [
        shapely.box(c - 0.5, -r - 0.5, c + 0.5, -r + 0.5) for r, c in np.argwhere(cells == "#")
    ]
    solid, at = shapely.union_all(squares), np.array(world.streets.position)
    for place, node in enumerate(world.places.nodes):
        clear = [shapely.LineString([at[node], other]).distance(solid) > 1e-6 for other in at]
        assert 20 < sum(clear) < len(clear)
        assert world.visible[:-1, place].tolist() == clear


def test_a_new_world_is_live_with_or_without_sight():
    assert {grid_world(TEXT, sight=sight).moment.kind for sight in (None, 2)} == {"live"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.b\n..", "Row 1 of the grid has 2 cells"),
        ("a*b", r"has '\*'"),
        ("a.a", "Two places are called 'a'"),
        ("a..", "at least two places"),
        ("", "no two cells of floor"),
    ],
)
def test_a_faulty_grid_is_named(text, message):
    with pytest.raises(SmtomError, match=message):
        grid_world(text)


def test_discovery_has_fences_that_cause_detours_and_cut_nothing_off(tmp_path):
    nodes = [0, 5, 11, 60, 71, 132, 137, 143]
    places = Places.on_nodes(grid(12, 12), "abcdefgh", "kkkkmmmm", nodes)
    frame = places_frame(neutral_world(places))
    made = init_world(tmp_path / "w.toml", graph=places.streets, places=frame, preset="discovery")
    world = load_world(tmp_path / "w.toml")
    assert world.differences(made) == []
    assert (world.sight.kind, world.moment.kind, len(world.places.blocks)) == ("radius", "live", 3)
    assert world.truth.closed["k_closed"] == ["a", "b", "c"]
    for shut in (*world.places.blocks, world.places.blocks.any(0)):
        around = dijkstra(places.with_edges(~shut).streets.graph, indices=nodes)
        assert np.isfinite(around).all()
        assert around[:, nodes].mean() > places.distance[nodes].mean()
