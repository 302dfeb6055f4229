"""A world with a task, through the commands that any world has."""

import json

import numpy as np
import pyro.distributions as dist
import pytest

import smtom
from examples import closing_door, food_carts, sally_anne
from smtom import Posterior, Rational, SmtomError
from tests.btom.test_observe_brute_force import Ice

WORLD = smtom.grid_world(
    "A.@1 \n #D.2 \n #B##",
    keys={"k": "D"},
    boxes="12",
    worlds={"near": {"1": "k"}, "far": {"2": "k"}, "lost": {}},
    policy=Rational(beta=smtom.Options([1, 3]), switch_rate=0.05, failure=20),
    beliefs=smtom.SimplexBeliefs(parts=2),
)
PATH = ["open 1", "down", "open 2", "right"]


def log_of(world, *paths, **fields):
    return smtom.read_log(
        [{"agent_id": "a", "path": p, "arrived": False} | fields for p in paths], world
    )


@pytest.mark.parametrize("truth", [None, "far"])
def test_infer_and_watch_give_the_answers_of_observe(truth):
    seen = smtom.observe(WORLD, PATH, truth=truth)
    found = smtom.infer(Posterior(WORLD), log_of(WORLD, PATH, truth=truth), now=True).isel(trip=0)
    watcher = Posterior(WORLD).watch("a")
    watcher(node=(0, 2), truth=truth)
    *_, line = (watcher(node=action) for action in PATH)

    def last(name):
        return seen.online(name, -1).probability.to_numpy()

    *goal, none = last("goal")
    np.testing.assert_allclose(found.goal, np.array(goal) / sum(goal), atol=1e-9)
    assert found.not_arriving == pytest.approx(none) == line["not_arriving"]
    np.testing.assert_allclose(found.intention, last("intention"), atol=1e-9)
    np.testing.assert_allclose(found.truth_now, last("truth"), atol=1e-9)
    np.testing.assert_allclose(list(line["truth_now"].values()), last("truth"), atol=1e-9)
    np.testing.assert_allclose(
        1 - found.closed_now.sel(thing=found.world), last("belief"), atol=1e-9
    )
    assert found.closed_now.sel(thing="B") == pytest.approx(last("belief")[2])
    assert found.beta_now == pytest.approx(seen.mean("beta"))


def test_what_was_found_out_lasts_for_a_spell_and_so_does_the_inferred_truth():
    world, looked = sally_anne.world, ["left", "left", "open 1", "right"]
    found = smtom.infer(Posterior(world), log_of(world, looked, ["right"]), hindsight=True)
    in_box = sally_anne.seen.online("truth", 4).probability[1]
    assert found.truth.sel(world="in box").values == pytest.approx([0.5, in_box])
    assert 1 - found.closed.sel(thing="in box").values == pytest.approx([0.5, in_box])
    assert found.truth_hindsight.sel(world="in box")[0] > in_box


def test_what_an_unseen_action_taught_is_summed_over():
    world = smtom.task_world(
        Ice(), Rational(failure=5), beliefs=smtom.SimplexBeliefs(parts=3, doubt=0.2)
    )
    path = [(1, 0), (1, 1), (2, 2)]
    found = smtom.infer(Posterior(world), log_of(world, path, [(1, 0)]))
    expected = smtom.observe(world, path).online("belief", -1).probability
    np.testing.assert_allclose(1 - found.closed.sel(thing=found.world)[1], expected, atol=1e-9)
    assert len(smtom.simulate(world, agents=2, splits=["test_new_agent"])["test_new_agent"]) == 2
    with pytest.raises(SmtomError, match="may lead to"):
        log_of(world, ["on"])
    with pytest.raises(SmtomError, match="a log holds only states"):
        log_of(world, ["wait"])


def test_a_belief_that_is_edited_is_as_if_it_had_been_the_prior():
    log, sure = log_of(WORLD, ["down"]), smtom.ListedBeliefs(beliefs={"sure": {"far": 1}})
    edited = smtom.whatif(Posterior(WORLD), log, open=["far"])
    np.testing.assert_allclose(
        edited.after, smtom.infer(Posterior(WORLD.replace(beliefs=sure)), log).goal
    )
    assert abs(edited.after - edited.before).max() > 0.05
    lost = smtom.whatif(Posterior(WORLD), log, really_open=["lost"], question="replan")
    assert lost.after.sel(place="B") == 0
    with pytest.raises(SmtomError, match="several possible worlds"):
        smtom.whatif(Posterior(WORLD), log, really_close=["far"])


@pytest.mark.parametrize(
    "world",
    [
        WORLD.replace(policy=WORLD.policy.replace(costs={"k": dist.Gamma(2.0, 0.5)}, lookahead=3)),
        closing_door.world,
    ],
)
def test_a_world_and_its_logs_are_saved_and_read_again(world, tmp_path):
    smtom.save_world(world, tmp_path / "world.toml")
    assert [path.name for path in tmp_path.iterdir()] == ["world.toml"]
    loaded = smtom.load_world(tmp_path / "world.toml")
    assert not loaded.differences(world)
    log = smtom.simulate(loaded, agents=1, splits=["test_new_agent"])["test_new_agent"]
    smtom.write_log(log, tmp_path / "log.jsonl", world)
    assert json.loads((tmp_path / "log.jsonl").read_text().splitlines()[0])["truth"]
    ((read, _),), ((made, _),) = smtom.read_log(tmp_path / "log.jsonl", world), log
    assert [*map(list, read.paths)] == [*map(list, made.paths)]
    assert (read.truth == made.truth).all()
    assert (read.goals == made.goals).all()


def test_a_short_file_is_a_task_and_a_changed_task_is_another_world(tmp_path):
    (path := tmp_path / "world.toml").write_text(
        '[task]\nrows = """\nA.@\n..B"""\n[policy]\nbeta = 2'
    )
    world = smtom.load_world(path)
    assert not world.differences(smtom.grid_world("A.@ \n ..B", policy=Rational(beta=2)))
    assert world.differences(world.replace(task=world.task.replace(stay=True))) == ["task"]
    assert not smtom.check_world(world).attrs["problems"]
    path.write_text('format = 3\n[task]\nrows = ["A~@"]')
    with pytest.raises(SmtomError, match="line 2: The grid has '~'"):
        smtom.load_world(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"path": ["up"]}, "step 1 of the path, 'up', cannot be made"),
        ({"path": ["down"], "arrived": True}, "is no goal"),
        ({"path": [(0, 2), (0, 2), (0, 3), (0, 3)], "truth": "near"}, "Give the action"),
        ({"path": ["open 1", "right", "take k"], "truth": "far"}, "cannot be made"),
        ({"path": ["down"], "truth": "here"}, "no possible world"),
    ],
)
def test_a_trip_that_does_not_fit_the_task_is_named(fields, message):
    with pytest.raises(SmtomError, match=message):
        log_of(WORLD, None, **fields)


@pytest.mark.slow
def test_fit_recovers_beta_a_slip_and_a_cost():
    agent = Rational(beta=2.0, slip=0.1, costs={"mud": 1.5})
    world = smtom.grid_world("A.~.. \n .~~~. \n ..~.B", terrain={"~": "mud"}, policy=agent)
    log = smtom.simulate(world, agents=1, splits=["test_new_agent"])["test_new_agent"]
    start = world.replace(policy=Rational(beta=1.0, slip=0.3, costs={"mud": 0.3}))
    found = smtom.fit(start, log).estimates.set_index("parameter")
    for name, true in {"policy.beta": 2, "policy.slip": 0.1, "policy.costs.mud": 1.5}.items():
        assert found.low[name] < true < found.high[name] < 5 * true


def test_infer_sums_over_many_beliefs_and_truths():
    world, path = food_carts.halls(True), ["right", "right", "left"]
    found = smtom.infer(Posterior(world), log_of(world, path), now=True)
    expected = smtom.observe(world, path).online("truth", -1).probability
    np.testing.assert_allclose(found.truth_now[0], expected, atol=1e-9)


def test_a_log_with_gaps_gives_the_answers_of_observe(tmp_path):
    worlds = {"shut": {"1": "#"}, "open": {}}
    agent = Rational(beta=smtom.Options([0.7, 2]), switch_rate=0.05)
    world = smtom.grid_world("A.1@ \n .#.. \n ...B", worlds=worlds, sight=0, policy=agent)
    path = [(0, 3), (1, 3), "...", (2, 1), "...", (2, 1), (2, 0), "...", (0, 0)]
    rows = [{"agent_id": "a", "path": path}, {"agent_id": "a", "path": path[:1], "arrived": False}]
    smtom.write_log(smtom.read_log(rows, world), tmp_path / "log.jsonl", world)
    log = smtom.read_log(tmp_path / "log.jsonl", world)
    found = smtom.infer(Posterior(world), log, reveal=0.67, now=True)
    during, after = smtom.observe(world, path[:6]), smtom.observe(world, [*path, "stop"])
    np.testing.assert_allclose(found.intention[0], during.online("intention", -1).probability)
    np.testing.assert_allclose(found.truth_now[0], during.online("truth", -1).probability)
    assert found.beta[1] == pytest.approx(after.mean("beta"))
    belief = 1 - found.closed.sel(thing=found.world)[1]
    np.testing.assert_allclose(belief, after.online("belief", -1).probability)
    with pytest.raises(SmtomError, match="cannot plan afresh"):
        smtom.whatif(Posterior(world), log, open=["shut"], question="replan", reveal=0.67)
