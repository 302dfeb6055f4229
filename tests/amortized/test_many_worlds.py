"""Runs that take their world when they are asked, and the one that comes with smtom."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.assumed import seeing
from support.worlds import tiny_world

import smtom
from smtom.amortized.worlds.families import FAMILIES
from smtom.bdi.simulate import draw
from smtom.evaluation import inference
from smtom.evaluation.attributions import attribute
from smtom.evaluation.held_out_worlds import distances


@pytest.fixture(scope="module")
def pretrained(world):
    return smtom.load_run("pretrained", world)


@pytest.fixture(scope="module")
def log(world):
    """Agents with logs of different lengths."""
    agents = draw(world, 5, [4, 3, 5], seed=6).log(world)
    return [agent.select(np.arange(12 - 2 * n)) for n, agent in enumerate(agents)]


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"choice": smtom.DistanceCost(), "planner": smtom.Stepwise(), "start": smtom.NodeStart()},
        {"choice": smtom.Proportional(), "beliefs": smtom.IndependentClosures()},
    ],
)
def test_the_pretrained_run_is_near_the_posterior_of_a_new_world(parts):
    world = tiny_world(**parts)
    log = draw(world, 3, [4, 4, 4], seed=1).log(world)
    exact = attribute(smtom.Posterior(world, 1000), log, [0.3, 0.7])
    found = distances(smtom.load_run("pretrained", world), log, exact)
    assert found["goal_kl"] < 0.007
    assert found["closed_error"] < 0.015
    assert found["desire_error"] < 0.07
    assert found["doubted"] < 0.5


def test_it_is_small(pretrained):
    assert sum(path.stat().st_size for path in pretrained.path.iterdir()) < 1e6


def test_the_order_of_places_changes_nothing(pretrained, world, log):
    places, order = world.places, [4, 2, 5, 0, 3, 1]
    ids = [places.ids[place] for place in order]
    kinds = [places.categories[places.category[place]] for place in order]
    other = world.replace(
        places=smtom.Places.on_nodes(world.streets, ids, kinds, places.nodes[order])
    )
    again = smtom.read_log(smtom.log_frame(log, world)[["agent_id", "path", "episode_idx"]], other)
    ours, theirs = attribute(pretrained, log), attribute(pretrained.in_world(other), again)
    for field in ("goal", "closed", "desire"):
        np.testing.assert_allclose(
            theirs[field].sel(place=list(places.ids)), ours[field], atol=1e-5
        )


def test_agents_in_a_batch_get_the_answers_that_they_get_alone_and_when_watched(pretrained, log):
    agents = [trips for trips, _ in log]
    together = pretrained.many(agents, [trips.seen([0.5]) for trips in agents])
    for trips, found in zip(agents, together, strict=True):
        alone = pretrained(trips, trips.seen([0.5]))
        for field in ("goal", "closed", "desire"):
            np.testing.assert_allclose(getattr(found, field), getattr(alone, field), atol=1e-5)
    so_far, watcher = agents[0].until(3, 2), pretrained.watch("ann")
    for trip, path in enumerate(so_far.paths):
        line = [watcher(node=int(node)) for node in path][-1]
        if trip < 3:
            watcher(arrived=True)
    expected = pretrained.watching(so_far, so_far.seen([1])).goal[-1, 0]
    np.testing.assert_allclose([*line["goal"].values()], expected, atol=1e-5)


@pytest.mark.parametrize("question", ["reinterpret", "replan"])
def test_an_edit_does_what_it_does_to_the_posterior(pretrained, world, log, question):
    found = smtom.whatif(
        pretrained, log[:2], close=["kiosk"], open=["cafe"], question=question, reveal=0.3
    )
    answered = found.status == "answered"
    assert float(abs(found.after - found.exact_after)[answered].sum("place").mean()) / 2 < 0.06
    assert not found.after.sel(place="kiosk")[answered].any()


def test_the_posterior_answers_what_is_unlike_its_training(pretrained, world, log):
    trips = log[0].trips
    broken = replace(trips, goals=np.where(np.arange(12) == 9, -1, trips.goals))
    doubts = pretrained(broken, broken.seen([0.5])).extras["doubt"][:, 0]
    assert list(doubts == "unfinished") == [False] * 10 + [True] * 2
    sparse = world.replace(characters={"odd": smtom.Character(places={"cafe": 0.02})})
    found = smtom.infer(
        pretrained.in_world(sparse), log[-1:], posterior=smtom.Posterior(sparse, 50)
    )
    assert set(found.doubt.values) == {"world"}
    assert set(found.answered_by.values) == {"posterior"}


def test_the_posterior_answers_for_an_agent_who_keeps_returning_to_a_favourite(pretrained, world):
    devoted = smtom.Character(weight=0.2, categories={"food": 30.0}, places={"cafe": 30.0})
    world = world.replace(characters={"usual": smtom.Character(), "devoted": devoted})
    log = draw(world.replace(characters={"devoted": devoted}), 2, [4] * 4, seed=3).log(world)
    run, posterior = pretrained.in_world(world), smtom.Posterior(world, 500)
    exact = smtom.infer(posterior, log).desire
    own = smtom.infer(run, log, uncorrected=True)
    errors = abs(own.desire - exact).sum("place") / 2
    assert errors[own.trusted].max() < 0.15 < errors.max()
    assert "favourite" in own.doubt


class Fussy(smtom.Proportional):
    kind = "test-fussy"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: seeing(0.0), "has sight"),
        (lambda: tiny_world(choice=Fussy()), 'kind = "test-fussy"'),
        (lambda: tiny_world(beliefs=smtom.Catalogue(switch_rate=0.1)), "beliefs that change"),
    ],
)
def test_other_worlds_are_refused_by_name(make, cause):
    with pytest.raises(smtom.UnsupportedError, match=cause):
        smtom.load_run("pretrained", make())


def test_a_log_is_answered_in_parts_in_its_own_order(
    cli, world, world_file, log, tmp_path, monkeypatch
):
    frame = smtom.log_frame(log, world)[["agent_id", "path", "episode_idx"]]
    order = [*range(11), 12, 11, *range(13, len(frame))]  # The first two agents overlap.
    frame.iloc[order].to_json(path := tmp_path / "log.jsonl", orient="records", lines=True)
    command = "infer", path, "--run", "pretrained", "--world", world_file, "--json"
    whole = [json.loads(line) for line in cli(*command).stdout.splitlines()]
    monkeypatch.setattr(inference, "_CELLS_A_PART", 1)
    assert [len(part) for part in inference.in_parts(smtom.read_log(path, world), world)] == [
        2,
        1,
        1,
        1,
    ]
    parts = [json.loads(line) for line in cli(*command).stdout.splitlines()]
    assert [line["agent_id"] for line in parts] == list(frame.agent_id.iloc[order])
    for ours, theirs in zip(parts, whole, strict=True):
        assert ours["goal"] == pytest.approx(theirs["goal"], abs=1e-5)


def test_a_users_family_is_trained_on_and_its_held_out_worlds_are_scored(
    cli, world_file, tmp_path, monkeypatch
):
    class Rates(smtom.Worlds):
        name = "test-rates"

        def world(self, rng):
            beliefs = smtom.IndependentClosures(closed_rate=rng.uniform(0.1, 0.3))
            return base.replace(beliefs=beliefs, choice=Fussy())

        def held_out(self, rng):
            return base.replace(beliefs=smtom.IndependentClosures(closed_rate=0.2), choice=Fussy())

    base, out = tiny_world(), tmp_path / "run"
    try:
        cli("amortize", "--worlds", "test-rates", "--steps", 1, "--out", out, "--no-score")
        options = "--held-out", 1, "--agents", 8, "--particles", 500, "--json"
        (row,) = json.loads(cli("compare", out, *options).stdout)["rows"]
        assert (row["choice"], row["places"]) == ("test-fussy", 6)
        assert row["goal_kl"] < 0.02, row
        with pytest.raises(smtom.UnsupportedError, match="which its training never had"):
            smtom.load_run(out, base)
    finally:
        del FAMILIES["test-rates"]
