"""`observe`'s tables, `Experiment`, and their pictures."""

import importlib

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from PIL import Image
from scipy import integrate, stats

import smtom
from examples import sally_anne
from smtom import Experiment, SmtomError, Stimulus, observe
from smtom.stats.agreement import noise_ceiling

ROOM = smtom.grid_world("A.~.B \n .~~~. \n ..@..", terrain={"~": "mud"})
PATHS = ["left", "left up", "up", "right right", "up left", "right up left", "left right right"]
STIMULI = {path: Stimulus(ROOM, path, steps=range(1, path.count(" ") + 2)) for path in PATHS}


def rated(stimuli=STIMULI, **settings):
    table = Experiment(stimuli, models={"people": settings}).predictions()
    return table.drop(columns="model").rename(columns={"prediction": "rating"})


def test_a_grid_of_settings_gives_the_answers_of_each():
    seen = observe(
        ROOM, "left up", beta=[0.5, 3], costs={"mud": np.array([0, 2])}, switch_rate=[0, 0.2]
    )
    for (beta, mud, rate), own in seen.online("goal").groupby(["beta", "cost.mud", "switch_rate"]):
        alone = observe(ROOM, "left up", beta=beta, costs={"mud": mud}, switch_rate=rate)
        np.testing.assert_allclose(own.probability, alone.online("goal").probability, atol=1e-10)
        assert seen.log_likelihood[beta, mud, rate] == pytest.approx(alone.log_likelihood)


def test_cells_and_actions_say_the_same():
    by_cell = observe(ROOM, np.array([(2, 2), (2, 1), (1, 1)])).online("intention")
    pd.testing.assert_frame_equal(by_cell, observe(ROOM, ["left", [1, 1]]).online("intention"))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("left Left", "Did you mean 'left'"),
        ("down", "Step 1 of the path, 'down', cannot be made from .2, 2.. The actions there are"),
        ([(2, 2), (0, 0)], "Step 1 of the path, to .0, 0., cannot"),
        ([(2, 2), (7, 7)], "no agent can be"),
        ("left stop left", "the last entry"),
    ],
)
def test_a_bad_path_is_named(path, message):
    with pytest.raises(SmtomError, match=message):
        observe(ROOM, path)


def test_a_trip_that_has_stopped_has_its_goal():
    agent, path = {"rewards": {"A": 1, "B": 4}}, "left left up up"
    assert observe(ROOM, path, **agent).online("goal", -1).probability[0] < 0.9
    assert observe(ROOM, f"{path} stop", **agent).online("goal", -1).probability.tolist() == [
        1,
        0,
        0,
    ]


def test_a_continuous_trait_agrees_with_quadrature():
    costs, path = np.linspace(0, 40, 801), "left left up"
    density = np.exp(observe(ROOM, path, costs={"mud": costs}).log_likelihood) * stats.expon.pdf(
        costs, scale=2
    )
    mean = integrate.simpson(costs * density, x=costs) / integrate.simpson(density, x=costs)
    seen = observe(ROOM, path, costs={"mud": dist.Exponential(0.5)})
    assert seen.mean("cost.mud") == pytest.approx(mean, abs=4 * 2 / seen.effective_particles**0.5)
    assert mean > 2.3
    with pytest.raises(SmtomError, match=r"too few to answer from. Raise `particles`"):
        observe(ROOM, path, costs={"mud": dist.Exponential(0.5)}, particles=40)


def test_a_joint_has_its_marginals_and_agrees_with_claims():
    seen = observe(
        ROOM, "left up", beta=smtom.Options([1, 2], [3, 1]), costs={"mud": smtom.Options([0, 3])}
    )
    joint = seen.joint("cost.mud", "intention", "beta")
    np.testing.assert_allclose(
        joint.groupby("beta").probability.sum(), seen.online("beta", -1).probability
    )
    wanted = joint[(joint["cost.mud"] == 3) & (joint.intention == "A")].probability.sum()
    assert seen.probability(lambda m: (m["cost.mud"] > 1) & m.intends("A")) == pytest.approx(wanted)
    with pytest.raises(SmtomError, match="all minds at once"):
        seen.probability(lambda m: m["cost.mud"] > 1 and m.intends("A"))


def test_support_does_not_depend_on_a_claims_prior():
    likely, rare = (observe(ROOM, "left", goals={"A": weight, "B": 1}) for weight in (1, 0.01))
    support = rare.support(lambda mind: mind.intends("A"))
    assert support == pytest.approx(likely.probability(lambda mind: mind.intends("A")))


def test_sally_thought_it_in_the_basket_and_now_thinks_it_in_the_box():
    seen = sally_anne.seen
    assert seen.probability(lambda mind: mind.first_belief("in basket") == 1) > 0.99
    assert seen.probability(lambda mind: mind.belief(lambda world: "2" in world) == 1) > 0.99
    shown = observe(sally_anne.world, "left, left, open 1", view="in box")
    assert shown.online("truth").probability.tolist() == pytest.approx([0.5] * 6 + [0, 1])


def test_the_small_examples_tell_their_stories():
    goals, mud, legible, helping, search = (
        importlib.import_module(f"examples.{name}")
        for name in ("changing_goals", "mud", "legible", "helping", "hidden_exit")
    )
    fixed, changing = goals.seen.smoothed("intention", 3).query("value == 'A'").probability
    assert fixed < 0.1 < 0.9 < changing
    assert mud.around.mean("cost.mud") > 2 > 0.5 > mud.across.mean("cost.mud")
    early, late = (observe(legible.world, p) for p in ("right right up", "left up up up"))
    assert early.mean("reward.understood") > 0.5 > -0.5 > late.mean("reward.understood")
    opens = observe(helping.world, [(0, False, 0), (1, False, 1), (2, True, 2)])
    assert opens.mean("reward.child has toy") > 4
    assert search.seen.probability(lambda mind: mind.truth("east")) > 0.95


def test_fit_finds_the_settings_that_made_the_ratings(tmp_path):
    models = {"muddy": {"beta": [0.5, 2], "costs": {"mud": [0, 1, 3]}}, "plain": {}}
    ratings = rated(beta=2, costs={"mud": 1}).rename(columns=str.title)
    ratings.sample(frac=1, random_state=0).to_csv(
        tmp_path / "r.csv", sep=";", decimal=",", index=False
    )
    found = Experiment(STIMULI, models=models).fit(tmp_path / "r.csv")
    assert found.settings == {"muddy": {"beta": 2, "cost.mud": 1}, "plain": {}}
    muddy, plain = found.scores.itertuples()
    own = found.table.query("model == 'plain'")
    assert muddy.r == pytest.approx(1)
    assert plain.low < plain.r == pytest.approx(stats.pearsonr(own.prediction, own.rating)[0])
    assert plain.r < plain.high <= 1
    assert (
        smtom.plot_ratings(found).axes[1].get_title("left").startswith(f"plain\nr = {plain.r:.3f}")
    )


def test_a_group_plays_no_part_in_choosing_its_settings():
    stimuli = {
        n: Stimulus(ROOM, s.path, steps=s.steps, group=n == "left up") for n, s in STIMULI.items()
    }
    ratings = pd.concat(
        [
            rated(beta=0.2).query("stimulus != 'left up'"),
            rated(beta=4).query("stimulus == 'left up'"),
        ]
    )
    table = Experiment(stimuli, models={"m": [{"beta": 0.2}, {"beta": 4}]}).fit(ratings).table
    assert set(table.query("stimulus == 'left up'").variant) == {0}
    with pytest.raises(SmtomError, match="row 0: nothing is predicted for stimulus 'other'"):
        Experiment(stimuli).fit(ratings.assign(stimulus="other"))


def test_the_ceiling_is_the_r_of_the_true_means():
    rng = np.random.default_rng(0)
    true = rng.normal(size=2000)
    ratings = true + rng.normal(0, 3, (10, len(true)))
    assert noise_ceiling(ratings) == pytest.approx(
        np.corrcoef(true, ratings.mean(0))[0, 1], abs=0.02
    )
    people = pd.concat([rated().assign(rater=n) for n in range(6)])
    people["rating"] += rng.normal(0, 0.3, len(people))
    assert 0.8 < Experiment(STIMULI).fit(people).scores.ceiling[0] < 0.99


def test_the_most_telling_stimulus_is_one_with_a_turn():
    ranked = Experiment(STIMULI, models={"fixed": {}, "changing": {"switch_rate": 0.3}}).telling(
        "fixed", "changing"
    )
    assert ranked.stimulus[0] in ("left right right", "right up left")
    assert ranked.set_index("stimulus").difference["left"] == pytest.approx(0)


def test_a_picture_hides_what_the_observer_is_not_shown(tmp_path):
    def labels(**truth):
        stimulus = Stimulus(
            smtom.grid_world("1@.A", worlds={"x": {"1": "B"}, "y": {}}), "right", **truth
        )
        return {text.get_text() for text in smtom.plot_stimulus(stimulus).axes[0].texts}

    assert (labels(), labels(truth="x"), labels(view="y")) == ({"A", "?"}, {"A", "B"}, {"A"})
    smtom.animate(Stimulus(sally_anne.world, "left, left, open 1"), tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").n_frames == 4
    with pytest.raises(SmtomError, match="exists"):
        smtom.animate(sally_anne.seen, tmp_path / "a.gif", "belief")
