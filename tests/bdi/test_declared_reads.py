"""An assumption gets what it declares, and one that declares nothing gets all its arguments."""

import numpy as np
import pytest
import torch
from support.worlds import tiny_world

import smtom

PORCH = 4  # A node that is no place.


class Porch(smtom.WithinCategory):
    def weights(self, desire, belief, start):
        lure = (start == PORCH)[..., None] & (torch.arange(3) == 0)
        return super().weights(desire, belief, start) * (1 + 49 * lure)


class SecretPorch(Porch):
    reads = ("desire", "belief")


def goal_from_the_porch(choice):
    world = smtom.grid_world("A........B\n..........\n.........C", sight=None)
    world = world.replace(choice=choice, moment=smtom.LiveMoment())
    rows = [{"path": [(1, 9), (0, 9)]}, {"path": [(0, PORCH)], "arrived": False}]
    log = smtom.read_log([{"agent": "a"} | row for row in rows], world)
    return smtom.infer(smtom.Posterior(world), log).goal.values[1]


def test_a_rule_that_declares_nothing_may_use_the_start_at_any_node():
    weights = np.random.default_rng(0).dirichlet([1, 2, 1], 100_000) * [50, 1, 1]
    exact = (weights / weights.sum(1, keepdims=True)).mean(0)
    assert goal_from_the_porch(Porch()) == pytest.approx(exact, abs=0.02)


def test_a_rule_that_leaves_the_start_out_of_its_reads_cannot_use_it():
    with pytest.raises(smtom.SmtomError, match='must list "start"'):
        goal_from_the_porch(SecretPorch())


def test_a_moment_that_leaves_the_length_out_of_its_reads_cannot_use_it():
    class Secret(smtom.UniformMoment):
        reads = ()

    class Sly(smtom.Moment):
        reads = ()

        def probability(self, seen, length):
            return np.ones_like(seen) / np.maximum(length, 50)

    assert Secret().needs_length  # Its parent declares it.
    with pytest.raises(smtom.SmtomError, match='must list "length"'):
        assert Sly().needs_length


def test_beliefs_with_a_transition_learn_whatever_else_they_read():
    class Forgetful(smtom.Catalogue):
        reads = ("character",)

        def transition(self, belief, route, *, character):
            return torch.ones_like(belief)

    assert tiny_world(beliefs=Forgetful()).beliefs.learns
    assert not tiny_world().beliefs.learns


@pytest.mark.parametrize(
    ("base", "kind"), [(smtom.Desires, "drifting"), (smtom.ChoiceRule, "proportional")]
)
def test_no_plugin_replaces_a_built_in_kind(base, kind):
    with pytest.raises(smtom.SmtomError, match="is built in"):
        type("Mine", (base,), {"kind": kind, "__module__": "mine"})
