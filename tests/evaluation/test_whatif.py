import json

import numpy as np
import pyro
import pytest
import torch
from support.worlds import tiny_world

from smtom.amortized.runs.run import Run, new_network
from smtom.amortized.settings import Settings
from smtom.bdi.assumptions.beliefs import IndependentClosures
from smtom.bdi.assumptions.choice import DistanceCost
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.logs import Agent, Labels, Trips
from smtom.bdi.model import model
from smtom.bdi.simulate import draw
from smtom.btom.counterfactuals import Edit, answer
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, UnsupportedError
from smtom.evaluation.attributions import attribute
from smtom.evaluation.inference import infer
from smtom.evaluation.whatif import records, whatif
from smtom.io.logs.file import write_log
from smtom.randomness import seeded
from smtom.stats.metrics import total_variation

FLAT, CAFE, LIBRARY = 0, 3, 5  # Nodes.
DRAWS = 60_000
WORLDS = {
    "paper": {},
    "independent, stepwise": {
        "beliefs": IndependentClosures(closed_rate=0.3),
        "planner": Stepwise(temperature=40),
    },
    "switching, distance, live": {
        "beliefs": tiny_world().beliefs.replace(switch_rate=0.3),
        "choice": DistanceCost(cost_per_km=4),
        "moment": LiveMoment(mean_seen=2),
    },
}


def one_agent(world, *paths):
    """A spell whose last trip is under way."""
    goals = np.array([*(world.places.at_node[path[-1]] for path in paths[:-1]), -1])
    numbers = np.arange(len(paths))
    trips = Trips("a", [*map(np.array, paths)], goals, numbers == 0, numbers, numbers + 1)
    return [Agent(trips, Labels())]


def steps(world, agents, trips, **do):
    with seeded("do", *do), pyro.validation_enabled(False):
        _, desire, _, made = pyro.do(model, data=do)(world, agents, [trips], width=0)
    return desire, made


def shares(goals):
    return np.bincount(goals, minlength=7)[:6] / (goals < 6).sum()


@pytest.fixture(scope="module")
def log(world):
    return draw(world, 2, [3, 2], seed=1).log(world)


@pytest.fixture(scope="module")
def log_file(world, log, tmp_path_factory):
    write_log(log, path := tmp_path_factory.mktemp("log") / "log.jsonl", world)
    return path


@pytest.mark.parametrize("parts", WORLDS.values(), ids=WORLDS)
def test_both_questions_match_interventions_on_the_model(parts):
    world = tiny_world(**parts)
    log = one_agent(world, [FLAT, 1, 2, CAFE], [CAFE, 7])
    posterior, home = Posterior(world, particles=4000), torch.tensor(FLAT)

    # The minds that made the first trip, by rejection, each then run on with an intervention.
    desire, (first, second) = steps(world, DRAWS, 2, home=home)
    kept = first.goal == world.places.index("cafe")
    minds = {"desire": desire[kept].repeat(3, 1), "belief_0": second.belief[kept].repeat(3, 1)}
    edits = [
        ({"close": ["diner"], "open": ["library"]}, "override_0", [-1, 1, 0, -1, -1, -1]),
        ({"want": "food"}, "desire", [1 / 3, 0, 1 / 3, 0, 1 / 3, 0]),
    ]
    for edit, site, value in edits:
        do = minds | {site: torch.tensor(value, dtype=torch.float64)}
        _, [again] = steps(world, len(do["belief_0"]), 1, home=torch.tensor(CAFE), **do)
        fits = (again.seen == 2) & (again.route[:, 1] == 7)
        found = whatif(posterior, log, trip=1, **edit)
        assert total_variation(found.after[0], shares(again.goal[fits].numpy())) < 0.03
        assert abs(found.dropped[0] - (again.goal == 6).numpy().mean()) < 0.015

        _, [afresh] = steps(world, len(do["belief_0"]), 1, home=torch.tensor(7), **do)
        found = whatif(posterior, log, trip=1, question="replan", **edit)
        assert total_variation(found.after[0], shares(afresh.goal.numpy())) < 0.025
        [record] = records(found, world)
        assert record["route"][0] == 7
        assert record["route"][-1] == world.places.nodes[found.after.values.argmax()]


def test_no_edit_gives_the_posterior(world, log):
    posterior = Posterior(world, particles=50)
    found, expected = whatif(posterior, log), infer(posterior, log).goal
    np.testing.assert_allclose(found.before, expected, atol=1e-12)
    np.testing.assert_allclose(found.after, expected, atol=1e-12)
    np.testing.assert_allclose(found.error, infer(posterior, log).goal_error, atol=1e-12)


def test_edits_answered_together_are_as_if_alone(world, log):
    trips, posterior = log[0].trips, Posterior(world, particles=50)
    seen, own = trips.seen([0.25, 1.0]), np.eye(6)[trips.goals] > 0
    edits = [Edit(np.where(own, 0.5, np.nan)), Edit(within=~own), Edit(np.ones(6))]
    together = answer(posterior, trips, seen, edits).after
    for slot, edit in enumerate(edits):
        alone = answer(posterior, trips, seen[:, 1:], [edit], ["replan"]).after
        np.testing.assert_allclose(together[:, slot, 1, 1], alone[:, 0, 0, 0], atol=1e-12)


def test_minds_with_no_goal_are_dropped(world):
    found = whatif(Posterior(world, particles=50), one_agent(world, [FLAT]), want="study")
    assert found.dropped[0] == pytest.approx(1 / 3)  # One belief in three closes the library.
    assert found.after.sel(place="library")[0] == 1
    found = whatif(Posterior(world, particles=50), one_agent(world, [LIBRARY]), want="study")
    assert found.status[0] == "no goal"
    assert found.after.isnull().all()


def test_an_impossible_prefix_is_reported_and_can_still_be_replanned(world):
    posterior, log = Posterior(world, particles=50), one_agent(world, [FLAT, 1, 2, CAFE])
    [record] = records(whatif(posterior, log, want={"kiosk": 1}, open=["kiosk"]), world)
    assert (record["status"], record["after"], record["dropped"]) == ("impossible prefix", None, 0)
    found = whatif(posterior, log, want={"kiosk": 1}, open=["kiosk"], question="replan")
    assert found.after.sel(place="kiosk")[0] == 1


def test_a_run_gives_no_numbers_for_an_impossible_prefix(world, run):
    log, edit = one_agent(world, [FLAT, 1, 2, CAFE]), {"want": {"kiosk": 1}, "open": ["kiosk"]}
    guarded, own = (
        whatif(run, log, posterior=Posterior(world, 50), uncorrected=uncorrected, **edit)
        for uncorrected in (False, True)
    )
    assert own.trusted.all()
    assert own.after.sum() == pytest.approx(1)
    assert guarded.after.isnull().all()
    assert guarded.answered_by.values.tolist() == ["posterior"]


def test_a_network_replans_by_the_rule_alone(world, log, run):
    posterior, edit = Posterior(world, particles=50), {"close": ["cafe"], "question": "replan"}
    found = whatif(run, log[:1], posterior=posterior, **edit)
    mind = attribute(run, log[:1], [0.5]).isel(reveal=0)
    belief = torch.tensor(1 - mind.closed.values) * torch.tensor([0, 1, 1, 1, 1, 1])
    expected = world.goal_probs(torch.tensor(mind.desire.values), belief, found.node.values)
    np.testing.assert_allclose(found.after, expected, atol=1e-6)
    np.testing.assert_allclose(found.before, mind.goal)
    np.testing.assert_array_equal(found.exact_after, whatif(posterior, log[:1], **edit).after)


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        ("aux", {"close": ["cafe"]}, "'aux' has no belief channel"),
        ("bdi-no-desire", {"want": "food"}, "'bdi-no-desire' has no desire channel"),
        ("bdi", {"want": "food", "question": "replan"}, "lacks the choice rule"),
    ],
)
def test_a_network_refuses_what_it_cannot_answer(world, log, tmp_path, name, edit, words):
    run = Run(tmp_path, new_network(world, Settings.choose(name, head="learned")), [])
    with pytest.raises(UnsupportedError, match=words):
        whatif(run, log, **edit)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"close": ["caffe"]}, "Did you mean 'cafe'"),
        ({"close": ["cafe"], "open": ["cafe"]}, "both closed and opened"),
        ({"want": "cafe"}, "no category"),
        ({"want": [1, 2]}, "6 places"),
        ({"want": [1, -1, 1, 1, 1, 1]}, "not negative"),
        ({"want": {"cafe": float("nan")}}, "finite"),
        ({"question": "why"}, "no question"),
        ({"agent": "nobody"}, "no agent"),
        ({"trip": 5}, "0 to 4"),
    ],
)
def test_bad_requests_are_named(world, log, edit, words):
    with pytest.raises(SmtomError, match=words):
        whatif(Posterior(world), log, **edit)


def test_a_run_draws_the_same_contexts_as_in_infer(world, tmp_path):
    settings = Settings.choose("bdi", "paper")
    run = Run(tmp_path, new_network(world, settings).eval(), [], seed=3)
    log = draw(world, 1, [14]).log(world)
    found = whatif(run, log, close="cafe", posterior=Posterior(world, 10))
    np.testing.assert_allclose(found.before, infer(run, log).goal)


def test_replanning_comes_with_its_unedited_answer(world, log):
    asked = {"question": "replan", "trip": 2}
    posterior = Posterior(world, 50)
    edited = whatif(posterior, log, close=["cafe"], **asked)
    np.testing.assert_allclose(edited.unedited, whatif(posterior, log, **asked).after)
    assert [*next(records(edited, world))["unedited"].values()] == edited.unedited[
        0
    ].values.tolist()


def test_command(cli, run, world_file, log_file, tmp_path):
    common = "whatif", log_file, "--particles", 50
    lines = cli(*common, "--run", run.path, "--close", "cafe", "--json").stdout.splitlines()
    found = [json.loads(line) for line in lines]
    assert [record["trip"] for record in found] == [*range(5)] * 2
    assert {record["after"]["cafe"] for record in found if record["after"]} == {0}
    assert all((r["exact_after"] is None) == (r["status"] != "answered") for r in found)

    common += "--world", world_file
    assert "agent_1" in cli(*common, "--want", "home").stdout
    one = "--agent", "agent_1", "--trip", 0, "--question", "replan", "--out", tmp_path / "maps"
    table = cli(*common, "--desire", "cafe=1,kiosk=3", *one).stdout
    assert "replan: want kiosk 75%, cafe 25%" in table
    assert (tmp_path / "maps" / "agent-1-trip-0-posterior-after.svg").exists()
    assert "--overwrite" in cli(*common, "--want", "home", *one, fails=True).stderr
    assert "Give an edit" in cli(*common, fails=True).stderr
    assert "name none" in cli(*common, "--desire", "cafe=1,2", fails=True).stderr
