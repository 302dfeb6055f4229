"""Ordinary mistakes in a plugin get one line that says where to look."""

import pyro.distributions as dist
import pytest
from click.testing import CliRunner
from support.worlds import tiny_world

import smtom
from smtom.cli import main

PLUGIN = """import pyro.distributions as dist
import smtom

class Wet(smtom.WithinCategory):
    kind = "wet"
    reads = ("desire", "belief", "rain", "dislike")

    def covariates(self):
        return {"rain": dist.Bernoulli(0.3)}

    def traits(self, character):
        return {"dislike": dist.LogNormal(0.0, 1.0)}

    def weights(self, desire, belief, start, *, rain, dislike):
        return (desire * belief + 0.01) ** (1 + rain * dislike)[..., None]
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("*, rain, dislike", "*, rain", "Wet.weights does not fit its call"),
        ('"rain", "dislike")', '"rain")', "keywords: rain. Make its parameters and `reads` agree"),
        ("self, character", "self", "Wet.traits does not fit its call"),
        ("pyro.distributions", "torch.distributions", "Wet.traits must return a dictionary"),
        ("dist.Bernoulli(0.3)", "0.3", "Wet.covariates must return a dictionary"),
        ("rain * dislike", "rain * dislke", "wet.py, line 15: the plugin failed with NameError"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, right, wrong, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(smtom.ChoiceRule, "kinds", dict(smtom.ChoiceRule.kinds))
    plugin = tmp_path / "wet.py"
    (tmp_path / "sound.py").write_text(PLUGIN)
    smtom.save_world(tiny_world(choice=smtom.load_plugin("sound.py").Wet()), "w.toml")
    plugin.write_text(PLUGIN.replace(right, wrong))
    command = "simulate --world w.toml --plugin wet.py --agents 1 --out data"
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 1
    assert message in result.stderr


def with_trait(name):
    class Own(smtom.Proportional):
        def traits(self, character):
            return {name: dist.Bernoulli(0.5)}

        def covariates(self):
            return {"rain": dist.Bernoulli(0.5)}

    return tiny_world(choice=Own())


@pytest.mark.parametrize(
    "name", ["goal", "doubt", "ess", "agents", "belief_0", "seen_12", "rain_0", "x_dim_0"]
)
def test_a_trait_cannot_take_the_name_of_a_site_or_a_field(name):
    with pytest.raises(smtom.SmtomError, match="is taken"):
        with_trait(name)


@pytest.mark.parametrize("name", ["", "a/b", "../x", "_RETURN", "haste ", 3])
def test_a_trait_needs_a_name_that_a_file_can_hold(name):
    with pytest.raises(smtom.SmtomError, match="cannot be called"):
        with_trait(name)


@pytest.mark.parametrize("name", ["cost.mud", "β", "goal_bias", "weight_0", "risk aversion"])
def test_other_names_of_traits_are_free(name):
    assert list(with_trait(name).traits) == [name]
