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


def test_a_watcher_takes_no_short_prefix_for_a_short_trip(case):
    world, _, trips, (choice, _, _) = case
    watcher = smtom.Posterior(world, 2000).watch("ann", now=False)
    for (spell, path), expected in zip(trips[:6], choice, strict=False):
        lines = [watcher(node=node, spell=spell) for node in path]
        watcher(arrived=True)
        prefixes = [path[:seen] for seen in range(1, len(path) + 1)]
        found = [[*line["goal"].values()] for line in lines]
        np.testing.assert_allclose(found, goals(expected, prefixes, watched=True), atol=0.02)


def test_before_any_step_the_goal_is_the_expected_choice(case):
    world, log, trips, (choice, _, _) = case
    posterior = smtom.Posterior(world, 2000)
    found = smtom.infer(posterior, log, reveal=[0, 0.4])
    np.testing.assert_allclose(found.goal[:, 0], choice, atol=0.02)
    prefixes = [path[:seen] for (_, path), seen in zip(trips, found.seen[:, 1].values, strict=True)]
    np.testing.assert_allclose(found.goal[:, 1], goals(choice, prefixes, watched=False), atol=0.02)

    begun = [log[0]._replace(trips=log[0].trips.until(0, 1))]
    np.testing.assert_allclose(smtom.infer(posterior, begun).goal, choice[:1], atol=0.02)
    begun = [log[0]._replace(trips=log[0].trips.until(1, 1))]
    edited = smtom.whatif(posterior, begun, open=["cafe"], reveal=0.4)
    np.testing.assert_allclose(edited.before, [found.goal[0, 1], choice[1]], atol=0.02)


def test_the_case_tells_the_posterior_from_simpler_answers(case):
    _, _, trips, (choice, closed, desire) = case
    assert abs(desire - desire[0]).max() > 0.1  # Than the prior.
    assert abs(closed - closed[0]).max() > 0.5
    starts = [path[:1] for _, path in trips]
    assert abs(goals(choice, starts, watched=False) - choice).max() > 0.08  # Than no moment.
