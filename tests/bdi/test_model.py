from collections import Counter

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import Predictive
from scipy.stats import chisquare
from support.worlds import tiny_world

from smtom import Catalogue, load_world, model, simulate
from smtom.bdi.simulate import draw
from smtom.randomness import seeded

DESIRE = torch.tensor([0.1, 0.2, 0.3, 0.15, 0.05, 0.2], dtype=torch.float64)


def test_choice_matches_the_formula(world):
    category = world.places.category
    for belief in np.random.default_rng(0).choice([0, 0.3, 1], (200, 6)):
        weights = np.zeros(6)
        for place in range(6):
            own = category == category[place]
            theta, wanted = DESIRE[own].sum(), DESIRE.numpy() * belief
            if wanted[place] and place != 3:
                any_open = 1 - np.prod(1 - belief[own])
                weights[place] = theta * any_open * wanted[place] / wanted[own].sum()
        given = torch.tensor(belief, requires_grad=True)
        found = world.goal_probs(DESIRE, given, torch.tensor(world.places.nodes[3]))
        assert found.detach().numpy() == pytest.approx(weights / (weights.sum() or 1))
        assert torch.autograd.grad(found @ torch.arange(6.0).double(), given)[0].isfinite().all()


def test_goals_routes_and_moments_are_drawn_from_their_densities(world):
    fixed = {"desire": DESIRE, "home": torch.tensor(0), "belief_0": torch.ones(6).double()}
    fixed = {name: value.expand(30_000, *value.shape) for name, value in fixed.items()}
    with seeded(0):
        trace = pyro.poutine.trace(pyro.do(model, fixed)).get_trace(world, 30_000, [1], width=0)
    sites = [trace.nodes[f"{name}_0"] for name in ("goal", "route", "seen")]
    outcomes = [*map(tuple, torch.column_stack([site["value"] for site in sites]).tolist())]
    chance = dict(
        zip(outcomes, sum(s["fn"].log_prob(s["value"]) for s in sites).exp(), strict=True)
    )
    counts = Counter(outcomes)
    assert sum(chance.values()) == pytest.approx(1)
    assert chisquare([*counts.values()], [30_000 * chance[o] for o in counts]).pvalue > 1e-3


def test_condition_fixes_a_site_and_scores_it(world):
    seen = {"goal_0": torch.tensor([1]), "belief_0": world.beliefs.vectors([["library", "kiosk"]])}
    trace = pyro.poutine.trace(pyro.condition(model, seen)).get_trace(world, 1, [2])
    assert trace.nodes["start_1"]["value"] == world.places.nodes[1]
    assert trace.log_prob_sum() == -np.inf


def test_override_sets_single_entries_for_one_trip(world):
    edit = torch.tensor([1, -1, 0, -1, -1, -1]).double()
    draws = draw(world, 500, [3], do={"override_1": edit})
    assert (draws.belief[:, 1, [0, 2]] == [1, 0]).all()
    assert (draws.belief[:, 1, [1, 3, 4, 5]] == draws.belief[:, 0, [1, 3, 4, 5]]).all()
    assert (draws.belief[:, 2] == draws.belief[:, 0]).all()
    assert 2 in draws.goal[:, 0]
    assert 2 not in draws.goal[:, 1]


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_trips_for_given_minds(world, parallel):
    minds = {"belief_0": world.beliefs.vectors([["cafe", "diner"]]).expand(7, 5, 6)}
    drawn = Predictive(model, minds, parallel=parallel)(world, 5, [2])
    assert drawn["route_1"].shape == (7, 5, 512)
    assert not np.isin(drawn["goal_1"], [0, 2]).any()


def test_a_mind_with_no_goal_ends_its_log():
    closed = ["cafe", "diner", "kiosk", "flat", "house"]
    world = tiny_world(beliefs=Catalogue(closed={"none": [], "only books": closed}))
    draws = draw(world, 200, [3, 3])
    stuck = draws.belief[:, 0, 0] == 0
    assert (draws.goal[stuck] == [1, -1, -1, -1, -1, -1]).all()
    assert [len(trips) == 1 for trips, _ in draws.log(world)] == stuck.tolist()


def test_splits_have_the_papers_sizes_and_design():
    world = load_world()
    logs = simulate(world)
    assert [sum(len(trips) for trips, _ in log) for log in logs.values()] == [2040, *[480] * 5]
    catalogue = sorted(world.beliefs.initial().values.tolist())
    held_out = sorted(world.beliefs.vectors(world.beliefs.held_out.values()).tolist())
    for split, log in logs.items():
        assert set(Counter(labels.character for _, labels in log).values()) == {3}
        for (trips, labels), trained in zip(log, logs["train"], strict=True):
            met = labels.belief[trips.opens].tolist()
            assert sorted(met) == (held_out if split.endswith("bh") else catalogue)
            assert (labels.desire[0] == trained.labels.desire[0]).all() == ("new" not in split)
            assert labels.belief[np.arange(len(trips)), trips.goals].all()
    train, val = logs["train"][0].trips, logs["val"][0].trips
    assert val.paths[0][0] == train.paths[16][-1]
    assert len(set(train.starts[train.opens])) == 1


def test_a_split_does_not_depend_on_which_others_are_asked_for(world):
    alone, together = simulate(world, splits=["test_bh"]), simulate(world)
    other = simulate(world, seed=1, splits=["test_bh"])
    goals = [[a.trips.goals.tolist() for a in logs["test_bh"]] for logs in (alone, together, other)]
    assert goals[0] == goals[1] != goals[2]


def test_reveals_round_halves_to_even(world):
    trips = draw(world, 1, [3]).log(world)[0].trips
    trips.paths[:] = [np.arange(n) for n in (5, 7, 45)]
    assert trips.seen([0, 0.5, 0.7, 1]).tolist() == [[1, 2, 4, 5], [1, 4, 5, 7], [1, 22, 32, 45]]
