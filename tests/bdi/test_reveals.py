import numpy as np
import pytest

from smtom.bdi.logs import Trips


def trips_of(lengths, goal=0):
    count = np.arange(len(lengths))
    paths = [np.arange(length) for length in lengths]
    return Trips("a", paths, np.full(len(paths), goal), count == 0, count, count)


@pytest.mark.parametrize("reveal", [0, 0.5, 0.75, 0.9, 0.999])
def test_a_reveal_under_one_shows_the_start_and_never_the_end(reveal):
    lengths = np.arange(2, 300)
    seen = trips_of(lengths).seen([reveal])[:, 0]
    assert ((seen >= 1) & (seen < lengths)).all()
    assert abs(seen - reveal * lengths).max() <= 1


def test_a_whole_reveal_and_an_unarrived_trip_show_every_node():
    assert trips_of([1, 2, 7]).seen([1])[:, 0].tolist() == [1, 2, 7]
    assert trips_of([1, 2, 7], goal=-1).seen([0.75])[:, 0].tolist() == [1, 2, 7]
