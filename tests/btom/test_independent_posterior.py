"""The posterior, from a world file to `infer` and `watch`, against one that shares no code."""

import networkx as nx
import numpy as np
import pytest
from support import independent

import smtom

GOALS = [  # Of each spell: she likes the cafe, avoids it, and then avoids sport.
    ["cafe", "gym", "cafe", "cafe", "pool"],
    ["diner", "gym", "diner", "diner"],
    ["cafe", "diner", "cafe"],
]
STARTS = [5, 2, 9, 6]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("independent")
    nx.write_graphml(independent.streets(), folder / "streets.graphml")
    (folder / "w.toml").write_text(independent.world_file())
    world = smtom.load_world(folder / "w.toml")
    goals = [(spell, goal) for spell, own in enumerate(GOALS) for goal in own]
    trips = [
        (spell, independent.routes(STARTS[n % 4], goal)[0][n % 3])
        for n, (spell, goal) in enumerate(goals)
    ]
    log = smtom.read_log([{"agent": "ann", "spell": s, "path": path} for s, path in trips], world)
    return world, log, trips, independent.posterior(trips)


def goals(choice, prefixes, *, watched):
    joint = choice * [independent.prefix_likelihood(p, watched=watched) for p in prefixes]
    return joint / joint.sum(1, keepdims=True)


@pytest.mark.parametrize("engine", ["fast", "general"])
def test_infer_gives_the_independent_posterior(case, engine):
    world, log, trips, (choice, closed, desire) = case
    found = smtom.infer(smtom.Posterior(world, 2000, engine=engine), log, reveal=0.4)
    prefixes = [path[:seen] for (_, path), seen in zip(trips, found.seen.values, strict=True)]
    np.testing.assert_allclose(found.goal, goals(choice, prefixes, watched=False), atol=0.02)
    np.testing.assert_allclose(found.closed.fillna(0), closed, atol=0.02)
    np.testing.assert_allclose(found.desire, desire, atol=0.015)


def test_the_case_tells_the_posterior_from_simpler_answers(case):
    _, _, trips, (choice, closed, desire) = case
    assert abs(desire - desire[0]).max() > 0.1  # Than the prior.
    assert abs(closed - closed[0]).max() > 0.5
    starts = [path[:1] for _, path in trips]
    assert abs(goals(choice, starts, watched=False) - choice).max() > 0.08  # Than no moment.
