"""The head that follows an agent with sight, against the program's own forward algorithm."""

import math

import numpy as np
import pytest
import torch
from support.assumed import seeing

import smtom
from smtom.amortized.runs.run import new_network
from smtom.bdi.simulate import draw
from smtom.bdi.walks.replanning import ReplanningWalk


def without_corrections(world):
    """An untrained run whose step model has the planner's temperature, and that ignores z."""
    network = new_network(world, smtom.Settings.choose()).eval().requires_grad_(False)
    head = network.goal_head
    for weight in (*head.evidence.parameters(), *head.correction.parameters()):
        weight.zero_()
    sharpness = np.median(world.streets.lengths) / world.planner.temperature
    head.steps.log_sharpness.fill_(math.log(sharpness) / 4)
    return smtom.Run(None, network, [])


def followed(run, trips, seen, desire, belief):
    """The head's `Course` for a mind that it is told."""
    reading = run.read(trips, seen)
    mind = reading.mind._replace(desire=desire.float(), belief=belief.float())
    return run.network.output(reading.encoded._replace(mind=mind), reading.start)[1]


def walk(world, trips, desire, belief):
    nothing = torch.zeros(len(world.places.things), dtype=torch.bool)
    situation = {"start": torch.tensor(trips.starts[0]), "truth": torch.tensor(trips.truth[0])}
    mind = {"desire": desire, "belief": belief, "noticed": nothing}
    return ReplanningWalk(world, world.facts(mind | situation), 0)


@pytest.mark.parametrize("metres", [0.0, 110.0])
def test_told_the_mind_it_gives_the_exact_intention_at_every_step(metres):
    world, changes = seeing(metres, choice=smtom.DistanceCost(cost_per_km=3.0)), 0
    run = without_corrections(world)
    for trips, labels in draw(world, 30, [1], seed=1).log(world):
        path, desire, belief = trips.paths[0], *map(torch.tensor, (labels.desire, labels.belief))
        seen = np.arange(1, len(path) + 1)
        exact = walk(world, trips, desire[0], belief[0].double()).intentions(path, seen)
        exact = torch.stack(exact).float()
        found = followed(run, trips, seen[None], desire, belief).intention[0].exp()
        going = exact.sum(-1) > 0.999
        np.testing.assert_allclose(found[going], exact[going], atol=0.005)
        changes += bool(exact[:, trips.truth[0, :6] == 0].sum(-1).max() > 0.3)
    assert changes >= 3


def test_a_doubted_barrier_is_weighed_by_bayes_rule():
    world, shifts = seeing(0.0), []
    run, beliefs = without_corrections(world), torch.ones(2, 8).double()
    beliefs[1, 6] = 0
    for trips, labels in draw(world, 30, [1], seed=2).log(world):
        path, desire = trips.paths[0], torch.tensor(labels.desire)
        seen = np.array([min(len(path), 3)])
        logs = walk(world, trips, desire[0], beliefs)._log_prob_prefix(path, seen)[0]
        if abs(shift := float(logs[0] - logs[1])) < 5:
            course = followed(run, trips, seen[None], desire, 0.7 * beliefs[:1] + 0.3 * beliefs[1:])
            assert float(course.barriers[0, 0, 0]) == pytest.approx(shift, abs=0.02)
            shifts.append(abs(shift))
    assert max(shifts) > 0.3
