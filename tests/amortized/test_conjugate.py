"""The conjugate encoder's first estimate, against the posterior and against plain counting."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.worlds import tiny_world

import smtom
from smtom.amortized.conjugate.update import ConjugateUpdate
from smtom.amortized.networks.batches import History
from smtom.amortized.runs.folders import as_stored
from smtom.amortized.runs.run import new_network
from smtom.bdi.simulate import draw
from smtom.evaluation.corrected import smoothed
from smtom.randomness import seeded
from smtom.stats.metrics import total_variation

WORLDS = {
    "catalogue": {},
    "proportional": {"choice": smtom.Proportional()},
    "distance": {"choice": smtom.DistanceCost(cost_per_km=4.0)},
    "independent": {"beliefs": smtom.IndependentClosures(closed_rate=0.3)},
}


def estimate(world, trips):
    history = History.before(trips.starts[None, :, None], trips.goals[None], trips.opens)
    return ConjugateUpdate(world)(history)


def test_with_every_place_on_offer_it_is_the_dirichlet_multinomial_posterior():
    world = tiny_world(beliefs=smtom.Catalogue(), start=smtom.NodeStart(weights={"6": 1}))
    trips, places = draw(world, 1, [9], seed=1).log(world)[0].trips, world.places
    visits = torch.tensor(np.bincount(trips.goals[:-1], minlength=6)).double()
    member, category = places.membership, places.category

    def log_beta(alpha, groups):
        return alpha.lgamma().sum(-1) - (alpha @ groups).lgamma().sum(-1)

    theta, phi = world.category_alpha + visits @ member, world.place_alpha + visits
    whole = torch.ones(3, 1).double()
    scores = world.character_probs.log() + log_beta(theta, whole) + log_beta(phi, member)
    scores -= log_beta(world.category_alpha, whole) + log_beta(world.place_alpha, member)
    means = (theta / theta.sum(1, keepdim=True) / (phi @ member))[:, category] * phi
    found = estimate(world, trips).tastes.desire[0, -1]
    np.testing.assert_allclose(found, scores.softmax(0) @ means, atol=1e-5)


@pytest.mark.parametrize("name", WORLDS)
def test_exposures_bring_the_conjugate_update_to_the_posterior(name):
    world, gaps = tiny_world(**WORLDS[name]), []
    for trips, _ in draw(world, 2, [6, 3, 5], seed=2).log(world):
        exact, found = smtom.Posterior(world, 1000)(trips, trips.seen([1])), estimate(world, trips)
        desires = found.conjugate[0].numpy(), found.tastes.desire[0].numpy()
        closed = np.abs(found.closed[0].numpy() - exact.closed).mean()
        gaps.append([*(total_variation(exact.desire, one).mean() for one in desires), closed])
    plain, corrected, closed = np.mean(gaps, axis=0)
    assert corrected < 0.6 * plain
    assert closed < 0.025


def test_a_closure_that_the_spell_rules_out_has_no_chance(world):
    rows = [
        {"agent": "ann", "path": ["0", "1", "2", "3"]},
        {"agent": "ann", "path": ["3", "2", "1", "0"]},
    ]
    found = estimate(world, smtom.read_log(rows, world)[0].trips)
    np.testing.assert_allclose(found.closed[0, 0], [1 / 3] * 3 + [0, 1 / 3, 0], atol=1e-6)
    assert found.closed[0, 1, [0, 2]].tolist() == [0, 0]  # The cafe closes only with the diner.


@pytest.mark.parametrize("name", ["catalogue", "independent"])
def test_the_untrained_guide_is_already_a_good_proposal(name):
    world = tiny_world(**WORLDS[name])
    run = smtom.Run(None, new_network(world, smtom.Settings.choose(encoder="conjugate")), [])
    trips = draw(world, 1, [4, 4], seed=4).log(world)[0].trips
    counting = replace(run, network=new_network(world, smtom.Settings.choose(encoder="counts")))
    with seeded(0):
        drawn = [one.proposal(trips).sample(2000, scored=True) for one in (run, counting)]
    ours, theirs = (smoothed(one.log_ratio + one.log_likelihood).ess for one in drawn)
    assert ours > max(0.4, 1.5 * theirs)


def test_a_weighted_loss_leaves_the_first_chances_of_closure_as_they_are(world):
    trips = draw(world, 1, [4]).log(world)[0].trips
    network = new_network(world, smtom.Settings.choose(loss="weighted"))
    network.closed_weight.fill_(5)
    found = smtom.Run(None, network, [])(trips, trips.seen([1]))
    np.testing.assert_allclose(found.closed, estimate(world, trips).closed[0], atol=0.01)


def test_a_world_that_it_cannot_serve_is_refused_by_name(tmp_path):
    world = tiny_world(beliefs=tiny_world().beliefs.replace(switch_rate=0.1))
    with pytest.raises(smtom.UnsupportedError, match="beliefs that change within a spell"):
        smtom.train(world, smtom.Settings.choose(encoder="conjugate"), tmp_path)
    assert as_stored(world, smtom.Settings.choose()).encoder == "counts"
    assert as_stored(tiny_world(), smtom.Settings.choose()).encoder == "conjugate"
