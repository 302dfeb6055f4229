"""An agent who has only ever gone to one place, whose posterior has a closed form.

All categories have the same size and all concentrations one value, each place is believed closed
independently, and no trip starts at a place. Under the within-category rule only the numbers of
open categories, and of open places in the haunt's own, matter.
"""

import numpy as np
from scipy.special import betaln, logsumexp
from scipy.stats import binom

from smtom import Character, IndependentClosures, LiveMoment, NodeStart, Stepwise, WithinCategory
from smtom.bdi.logs import Trips
from smtom.bdi.maps.places import Places
from smtom.bdi.world import World
from support.worlds import grid

CLOSED_RATE = 0.135


def even_world(categories, size, concentration):
    """Place 0 is the haunt, places 1 to size − 1 its neighbours, and node 0 is no place."""
    ids = [f"p{j}" for j in range(categories * size)]
    kinds = [f"k{j // size}" for j in range(len(ids))]
    places = Places.on_nodes(grid(5, 5), ids, kinds, list(range(1, len(ids) + 1)))
    character = Character(
        categories=dict.fromkeys(kinds, concentration), places=dict.fromkeys(ids, concentration)
    )
    beliefs, planner = IndependentClosures(closed_rate=CLOSED_RATE), Stepwise(temperature=20)
    parts = beliefs, NodeStart(), WithinCategory(), planner, LiveMoment()
    return World(places, {"one": character}, *parts)


def trips_to(world, goals, spell=None, start=0):
    """Trips from one node, in spells of one length."""
    goals, number = np.array(goals), np.arange(len(goals))
    routes = world.planner.sample(np.full(len(goals), start), goals)
    opens = number % (spell or len(goals)) == 0
    return Trips("ann", [route[route >= 0] for route in routes], goals, opens, number, number)


def closed_form(categories, size, alpha, visits):
    """After so many visits: P(closed) and P(next goal), of a neighbour and of a place elsewhere."""

    def others(count, open_rate):
        """Of `count` rivals: the chance that one is open, and that it is chosen next."""
        number = np.arange(1, count + 1)
        moment = betaln(alpha + visits, alpha * number) - betaln(alpha, alpha * number)
        logs = binom.logpmf(np.arange(count + 1), count, open_rate) + np.append(0, moment)
        chance = np.exp(logs - logsumexp(logs))[1:] * number / count
        return chance.sum(), chance @ (alpha / (alpha * (number + 1) + visits))

    any_open = 1 - CLOSED_RATE**size
    near_open, near = others(size - 1, 1 - CLOSED_RATE)
    far_open, far = others(categories - 1, any_open)
    closed = 1 - near_open, 1 - far_open * (1 - CLOSED_RATE) / any_open
    return np.array(closed), np.array([near * (1 - (categories - 1) * far), far / size])
