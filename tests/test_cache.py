import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.worlds import tiny_world

from smtom.bdi.maps.shortest import ShortestPaths
from smtom.bdi.simulate import draw
from smtom.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SMTOM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def routes():
    return np.hstack(draw(tiny_world(), 50, [4]).routes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:-1] + bytes([own[-1] ^ 1]),
        lambda own, other: other,
    ],
    ids=["empty", "cut short", "one bit", "another entry"],
)
def test_damaged_routes_are_found_again_and_stored(folder, monkeypatch, damage):
    expected = routes()
    sound = {path: path.read_bytes() for path in folder.iterdir()}
    contents = list(sound.values())
    for number, path in enumerate(sound):
        path.write_bytes(damage(contents[number], contents[number - 1]))
    np.testing.assert_array_equal(routes(), expected)
    assert {path: path.read_bytes() for path in folder.iterdir()} == sound
    monkeypatch.delattr(ShortestPaths, "between")
    np.testing.assert_array_equal(routes(), expected)


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("A file is in the folder's way.")
    assert cached("key", lambda: np.arange(3)).tolist() == [0, 1, 2]


def test_writers_that_race_leave_one_whole_entry(folder):
    expected, together = np.arange(500_000), threading.Barrier(6)

    def compute():
        together.wait(60)  # All have missed before any writes.
        return expected

    with ThreadPoolExecutor(together.parties) as pool:
        found = list(pool.map(lambda _: cached("key", compute), range(together.parties)))
    assert all((array == expected).all() for array in [*found, cached("key", pytest.fail)])
    assert len(list(folder.iterdir())) == 1
