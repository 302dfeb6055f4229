"""A trip's attribution depends on the agent's earlier trips and the prefix, and on nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from smtom import Posterior, infer
from smtom.bdi.logs import Agent, Labels
from smtom.bdi.simulate import draw


@pytest.fixture(params=["posterior", "online"])
def observer(request, world, run):
    return run if request.param == "online" else Posterior(world, particles=100)


def assert_same(observer, first, second, trips=slice(None)):
    # A network's sums are rounded differently in batches of another shape.
    tolerance = 0 if isinstance(observer, Posterior) else 1e-5
    for name in ("goal", "closed", "desire"):
        one, other = (np.asarray(getattr(found, name))[trips] for found in (first, second))
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance)


def test_labels_and_other_agents_change_nothing(observer, world):
    log = draw(world, 3, [4, 4]).log(world)
    together = infer(observer, log)
    alone = infer(observer, [Agent(log[1].trips, Labels())])
    assert_same(observer, together.isel(trip=together.agent == "agent_1"), alone)


def test_later_trips_change_nothing(observer, world):
    trips = draw(world, 1, [6, 6, 6]).log(world)[0].trips
    early = trips.select(np.arange(11))
    whole, cut = (observer(t, t.seen([0.5])) for t in (trips, early))
    assert_same(observer, whole, cut, slice(11))


def test_unrevealed_nodes_change_nothing(observer, world):
    trips = draw(world, 1, [6, 6]).log(world)[0].trips
    seen, path = np.full((12, 1), 2), trips.paths[-1]
    others = [
        (np.array(route), goal)
        for goal in np.flatnonzero(world.planner.allowed[path[0]])
        for route in world.planner.routes(path[0], goal)
        if route[1] == path[1] and goal != trips.goals[-1]
    ]
    assert others
    for route, goal in [others[0], others[-1], (path[:2], -1)]:
        changed = replace(
            trips, paths=[*trips.paths[:-1], route], goals=np.append(trips.goals[:-1], goal)
        )
        assert_same(observer, observer(trips, seen), observer(changed, seen))
