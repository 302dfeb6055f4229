"""Small worlds for tests."""

import numpy as np

from smtom.bdi.assumptions.beliefs import Catalogue
from smtom.bdi.assumptions.choice import WithinCategory
from smtom.bdi.assumptions.moments import UniformMoment
from smtom.bdi.assumptions.route_planners import KShortest
from smtom.bdi.assumptions.starts import HomeStart
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.world import World


def grid(rows=4, columns=4, *, jitter=25.0):
    """Two-way streets about 100 m long, with nodes numbered row by row."""
    rng = np.random.default_rng(0)
    at = {
        str(r * columns + c): np.array([c, r]) * 100.0 + rng.uniform(-jitter, jitter, 2)
        for r in range(rows)
        for c in range(columns)
    }
    pairs = [(n, n + 1) for n in range(rows * columns) if (n + 1) % columns]
    pairs += [(n, n + columns) for n in range((rows - 1) * columns)]
    edges = [
        (str(u), str(v), float(np.linalg.norm(at[str(u)] - at[str(v)])))
        for pair in pairs
        for u, v in (pair, pair[::-1])
    ]
    return Streets.from_edges(at, edges, crs="metres")


def tiny_world(**parts):
    """Six places in categories of three, one and two, which are not listed together."""
    places = Places.on_nodes(
        grid(),
        ["cafe", "library", "diner", "flat", "kiosk", "house"],
        ["food", "study", "food", "home", "food", "home"],
        [3, 5, 10, 0, 12, 15],
    )
    characters = {
        "glutton": Character(categories={"food": 4, "study": 0.5}, places={"cafe": 3, "flat": 2}),
        "scholar": Character(
            categories={"study": 3, "home": 1.5}, places={"kiosk": 2, "diner": 0.5}
        ),
    }
    beliefs = Catalogue(
        closed={"none": [], "lunch": ["cafe", "diner"], "books": ["library", "kiosk"]},
        held_out={"odd": ["diner", "house"]},
    )
    start, planner = HomeStart(category="home"), KShortest(k=3)
    world = World(places, characters, beliefs, start, WithinCategory(), planner, UniformMoment())
    return world.replace(**parts)
