"""Parameters that are numbers, tables, arrays and modules: declared, differentiated and saved."""

import pickle

import pytest
import torch
from pydantic import ValidationError
from torch import Tensor, nn

import smtom
from smtom.bdi.assumptions.base import shared_property
from smtom.bdi.assumptions.parameters import as_tensor
from tests.support.worlds import tiny_world

ONES = torch.ones(6, dtype=torch.float64)


class EveryShape(smtom.ChoiceRule):
    kind = "every-shape"
    reads = ("desire", "belief")

    width: int = 3
    power: float = smtom.parameter(1.0, low=0.0, high=5.0)
    named: dict[str, float] = smtom.parameter({"cafe": 0.5, "a.b": 0.0})
    appeal: Tensor = smtom.parameter(torch.zeros(6), low=-4.0, high=4.0)
    net: nn.Module = smtom.parameter(
        lambda settings: nn.Sequential(
            nn.Linear(6, settings["width"]), nn.Linear(settings["width"], 6)
        )
    )

    @shared_property
    def token(self):
        return object()

    def weights(self, desire, belief, start):
        first = as_tensor([*self.named.values(), 0.0, 0.0, 0.0, 0.0])
        return belief * desire**self.power * (first + self.appeal + self.net(desire)).exp()


def moved(rule):
    return rule.with_parameters({k: v + 0.25 for k, v in rule.parameter_values().items()})


def test_every_shape_has_the_gradient_of_its_differences():
    rule = tiny_world(choice=EveryShape()).choice
    names = list(rule.parameter_values())

    def weights(*values):
        return rule.with_parameters(dict(zip(names, values, strict=True))).weights(
            ONES / 6, ONES, 0
        )

    values = [value.clone().requires_grad_() for value in rule.parameter_values().values()]
    assert names[:4] == ["power", "named.cafe", "named.a.b", "appeal"]
    assert torch.autograd.gradcheck(weights, values)
    assert all(g.any() for g in torch.autograd.grad(weights(*values).sum(), values))
    assert not rule.weights(ONES / 6, ONES, 0).requires_grad


def test_a_copy_shares_only_what_depends_on_no_parameter():
    rule = tiny_world(choice=EveryShape()).choice
    assert moved(rule).token is rule.token
    assert rule.replace(power=2).token is not rule.token
    assert type(moved(rule).power) is float
    assert rule == EveryShape() != moved(rule)


def test_they_are_saved_and_are_part_of_the_identity(tmp_path):
    first = tiny_world(choice=EveryShape(width=2))
    world = first.replace(choice=moved(first.choice))
    smtom.save_world(world, tmp_path / "w.toml")
    for copy in (smtom.load_world(tmp_path / "w.toml"), pickle.loads(pickle.dumps(world))):
        assert not copy.differences(world)
        assert copy.goal_probs(ONES / 6, ONES, 0).equal(world.goal_probs(ONES / 6, ONES, 0))
    other_weights = world.replace(choice=world.choice.replace(net=None))
    assert "net" in world.differences(other_weights)[0]


@pytest.mark.parametrize("damage", ["missing", "cut", "changed"])
def test_other_weights_are_refused(tmp_path, damage):
    smtom.save_world(tiny_world(choice=EveryShape()), tmp_path / "w.toml")
    [path] = tmp_path.glob("*.safetensors")
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[:-8] + (bytes(8) if damage == "changed" else b""))
    with pytest.raises(smtom.SmtomError, match=r"w\.toml, line \d+.*weights.*fit again"):
        smtom.load_world(tmp_path / "w.toml")


@pytest.mark.parametrize(
    "settings",
    [
        {"appeal": [0, 5]},
        {"appeal": [[0], [1, 2]]},
        {"named": {"cafe": float("nan")}},
        {"power": -1},
        {"net": nn.Linear(6, 6)},
        {"width": "many"},
    ],
)
def test_bad_values_are_refused(settings):
    with pytest.raises(ValidationError, match=next(iter(settings))):
        EveryShape(**settings)
