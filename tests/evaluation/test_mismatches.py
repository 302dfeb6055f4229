"""Slips that would otherwise give wrong numbers without an error."""

import json

import pytest
from support.assumed import TASTES, ThreeTastes
from support.worlds import tiny_world

import smtom
from smtom.bdi.maps.places import Places


@pytest.fixture
def backwards(world):
    places = world.places
    categories = [places.categories[k] for k in places.category]
    turned = places.ids[::-1], categories[::-1], places.nodes[::-1]
    return world.replace(places=Places.on_nodes(world.streets, *turned))


@pytest.fixture
def log(world):
    return smtom.simulate(world, agents=2, splits=["test"])["test"]


def test_a_log_is_refused_by_a_world_that_numbers_its_places_otherwise(log, backwards):
    posterior = smtom.Posterior(backwards, 20)
    for call in (smtom.infer, smtom.log_predictive, smtom.posterior_draws):
        with pytest.raises(smtom.SmtomError, match="other places"):
            call(posterior, log)
    with pytest.raises(smtom.SmtomError, match="other places"):
        smtom.fit(backwards, log)
    with pytest.raises(smtom.SmtomError, match="Give one log"):
        smtom.infer(posterior, {"test": log})


def test_labels_in_another_order_are_refused_though_nothing_is_closed(backwards, tmp_path):
    world = tiny_world(beliefs=smtom.Catalogue())
    smtom.write_log(smtom.simulate(world, agents=1)["test"], tmp_path / "log.jsonl", world)
    with pytest.raises(smtom.SmtomError, match=r"line 1: .* another order"):
        smtom.read_log(tmp_path / "log.jsonl", backwards)


@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        (lambda desire: desire.mul_(2), "must not change its arguments"),
        (lambda desire: desire.log(), "negative or not finite"),
        (lambda desire: None, "must return a torch tensor"),
        (lambda desire: desire.softmax(0), "mixes the minds"),
        (lambda desire: desire + desire.max(), "mixes the minds"),
    ],
)
def test_a_faulty_choice_rule_is_named(log, weights, fault):
    class Mine(smtom.ChoiceRule):
        def weights(self, desire, belief, start):
            return weights(desire)

    world = tiny_world(choice=Mine())
    with pytest.raises(smtom.SmtomError, match=f"Mine.weights .*{fault}"):
        smtom.simulate(world)
    with pytest.raises(smtom.SmtomError, match=f"Mine.weights .*{fault}"):
        smtom.infer(smtom.Posterior(world, 20), log)


def test_a_desire_that_is_normalised_over_the_wrong_axes_is_named():
    class Mine(ThreeTastes):
        def desire(self, *, taste):
            return TASTES[taste] / TASTES[taste].sum()

    with pytest.raises(smtom.SmtomError, match=r"Mine\.desire must sum to one"):
        smtom.simulate(tiny_world(desires=Mine()))


def test_one_log_is_scored_whatever_its_name(cli, log, world, world_file, tmp_path):
    smtom.write_log(log, tmp_path / "val.jsonl", world)
    options = ["--world", world_file, "--data", tmp_path / "val.jsonl", "--particles", 20]
    found = json.loads(cli("btom-bound", *options, "--json").stdout)
    assert {row["split"] for row in found["rows"]} == {"val"}
    assert found["beta"] == 0.05


def test_a_study_of_closures_is_refused_where_there_are_none(tmp_path):
    plan = smtom.Plan(tiny_world(beliefs=smtom.Catalogue()), preset="tiny")
    with pytest.raises(smtom.SmtomError, match="no agent believes any place closed"):
        smtom.reproduce(plan, tmp_path, ["sensitivity"])
