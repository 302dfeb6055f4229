"""Small worlds without a map, and their visitors."""

import numpy as np

from smtom.bdi.assumptions.logit.rule import Logit
from smtom.bdi.maps.places import Places
from smtom.bdi.presets.people import visits_world
from smtom.bdi.simulate import draw


def city(count=8, **settings):
    """Places of three categories, scattered over 5 km."""
    position = np.random.default_rng(0).uniform(0, 5000, (count, 2))
    categories = [("food", "shop", "park")[place % 3] for place in range(count)]
    places = Places.without_map([f"p{n}" for n in range(count)], categories, position, "metres")
    return visits_world(places, Logit(**settings))


def busy_city(count=8, **settings):
    """A city in which every feature has a coefficient, with the log that was counted."""
    world = city(count, timed=True, nested=True, nesting=0.6, **settings)
    log = draw(world, 12, [8]).log(world)
    rng = np.random.default_rng(1)
    coefficients = {name: rng.normal(0, 0.4) for name in world.choice.coefficients}
    counted = world.choice.counted([trips for trips, _ in log])
    return world.replace(choice=counted.replace(coefficients=coefficients)), log
