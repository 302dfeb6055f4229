"""Shortcuts are checked on the log, and large worlds are answered or refused at once."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from support.assumed import Drifter, ThreeTastes, seeing
from support.outliers import LIVE, Even

import smtom
from smtom import Posterior, SmtomWarning, UnsupportedError
from smtom.bdi import model
from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.simulate import draw
from smtom.evaluation.corrected import smoothed

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine does not cover")
TO = {"A": [(0, 1), (0, 0)], "B": [(0, 1), (0, 2)], "C": [(0, 1), (1, 1)]}


def town(**parts):
    return smtom.grid_world("A.B\n#C#", sight=None).replace(moment=LIVE, **parts)


def log_of(world, goals):
    return smtom.read_log([{"agent_id": "a", "path": TO[goal]} for goal in goals], world)


@pytest.fixture
def forgetful(monkeypatch):
    """An edit of the program: from the sixth trip on, agents believe everything open."""

    def update_mind(world, facts, last, t, skipped=0):
        facts = original(world, facts, last, t, skipped)
        return facts if t < 5 else facts | {"belief": torch.ones_like(facts["belief"])}

    original = model.update_mind
    monkeypatch.setattr(model, "update_mind", update_mind)


def test_auto_is_checked_on_the_log_that_is_asked_about(forgetful):
    world = town(beliefs=smtom.Catalogue(closed={"usual": [], "shut": ["A"]}))
    posterior, log = Posterior(world, 50), log_of(world, "BCBCBCB")
    assert posterior.engine_for(log[0].trips.select(np.arange(5))) == "fast"
    with pytest.warns(SmtomWarning, match="differs from the program's on this log"):
        closed = smtom.infer(posterior, log).closed.values[:, 0]
    assert closed[4] > 0.6
    assert closed[5:].max() == 0
    with pytest.raises(UnsupportedError, match="on this log"):
        smtom.infer(Posterior(world, 50, engine="fast"), log)

    watcher, lines = posterior.watch("a", now=False), []
    with pytest.warns(SmtomWarning, match="on this log"):  # noqa: PT031
        for goal in "BCBCBC":
            lines += [watcher(node=node) for node in TO[goal]][:1]
            watcher(arrived=True)
    assert [line["closed"]["A"] > 0 for line in lines] == [True] * 5 + [False]


def test_the_closed_form_is_checked_on_the_log_too(forgetful):
    world = town(desires=Even(), beliefs=smtom.Catalogue(closed={"shut": ["A"]}))
    assert world.minds_are_listed
    goal = smtom.infer(Posterior(world), log_of(world, "BCBCBCB"), reveal=0).goal.values
    assert goal[4:, 0] == pytest.approx([0, 1 / 3, 1 / 3])


def fenced(barriers):
    edges = [((row, column), (row, column + 1)) for row in range(1, 8) for column in range(7)]
    return smtom.grid_world("\n".join(["A..B...C", *["." * 8] * 7]), sight=2).replace(
        barriers={f"b{number}": [edge] for number, edge in enumerate(edges[:barriers])},
        beliefs=smtom.IndependentClosures(closed_rate=0.1),
    )


def test_too_many_sets_of_shut_barriers_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("smtom.bdi.assumptions.detours.MOST_NUMBERS", 1_000_000)
    world, path = fenced(40), [(row, 0) for row in range(7, -1, -1)]
    log = smtom.read_log([{"agent_id": "a", "path": path, "really_closed": []}], world)
    with pytest.raises(UnsupportedError, match=r"These 40 barriers.*at most 10 barriers"):
        smtom.infer(Posterior(world), log)
    assert len(world.detours.log_probs) == 1
    mended = fenced(10)
    log = smtom.read_log([{"agent_id": "a", "path": path, "really_closed": []}], mended)
    assert smtom.infer(Posterior(mended, 100), log).goal.values.argmax() == 0


def test_planning_on_many_maps_at_once_is_planning_on_each():
    planner = seeing().planner
    kept = np.random.default_rng(0).random((12, len(planner.places.streets.lengths))) > 0.35
    ours, theirs = planner.on_maps(kept), StepPlanner.on_maps(planner, kept)
    assert not theirs[1].all()
    np.testing.assert_array_equal(ours[1], theirs[1])
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-9)


def test_a_policy_is_asked_about_a_long_path_in_parts(monkeypatch):
    world = seeing(policy=Drifter(), desires=ThreeTastes())
    trips = max((own for own, _ in draw(world, 5, [2]).log(world)), key=lambda t: len(t.paths[0]))
    seen, steps, logits = trips.seen([0.5, 1]), [], Drifter.logits
    whole = Posterior(world, 10)(trips, seen, now=True)

    def counted(self, node, moves, *, desire, belief, previous):
        steps.append(len(node) if desire.dim() > 2 else 0)
        return logits(self, node, moves, desire=desire, belief=belief, previous=previous)

    monkeypatch.setattr(Drifter, "logits", counted)
    monkeypatch.setattr("smtom.bdi.walks.policy._CHUNK", 1)
    parts = Posterior(world, 10)(trips, seen, now=True)
    assert max(steps) == 1 < len(trips.paths[0])
    np.testing.assert_allclose(parts.now["taste"], whole.now["taste"])
    np.testing.assert_allclose(parts.closed, whole.closed)


@pytest.mark.parametrize("metres", [10_000, 13_000, 100_000])
def test_a_steep_cost_under_sight_does_not_underflow(metres):
    world = smtom.grid_world("A.......1B", sight=None, metres=metres).replace(
        sight=smtom.RadiusSight(metres=0),
        moment=LIVE,
        planner=smtom.Stepwise(temperature=metres / 2),
        beliefs=smtom.Catalogue(closed={"none": [], "door": ["1"]}),
        choice=smtom.DistanceCost(cost_per_km=20),
    )
    trip = {"agent_id": "a", "path": [(0, 6), (0, 5), (0, 4)], "arrived": False}
    found = smtom.infer(Posterior(world, 20), smtom.read_log([trip], world), now=True)
    # Who believes the door open makes for B, which is nearer. Each step away costs it 4 nats.
    assert found.goal.values[0] == pytest.approx(softmax([0, -8]), abs=1e-6)
    assert found.closed_now.values[0, 2] == pytest.approx(softmax([0, -8])[0], abs=1e-6)


def test_ties_do_not_hide_a_heavy_tail_of_weights():
    tail = np.log1p(np.random.default_rng(0).pareto(1.0, 60))
    assert smoothed(torch.tensor(np.append(np.zeros(940), tail))).khat > 0.5
    assert smoothed(torch.tensor([0.0] * 998 + [5.0] * 2).double()).khat == np.inf
    assert smoothed(torch.tensor([0.0] * 500 + [1.0] * 500).double()).khat == 0
