"""An edit that nothing reads is refused, and one that something reads changes the answer."""

import numpy as np
import pytest
import torch
from support.assumed import TASTES, Drifter, ThreeTastes, seeing
from support.worlds import tiny_world

import smtom
from smtom.bdi.simulate import draw

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine")


class ByTaste(Drifter):
    """Reads the trait behind the desire, and no belief."""

    reads = ("taste", "previous")

    def logits(self, node, moves, *, taste, previous):
        return super().logits(
            node, moves, desire=TASTES[taste], belief=torch.ones(8), previous=previous
        )


class TasteRule(smtom.ChoiceRule):
    reads = ("taste",)

    def weights(self, desire, belief, start, *, taste):
        return TASTES[taste] * belief


class Heedless(smtom.ChoiceRule):
    def weights(self, desire, belief, start):
        return desire * torch.where(torch.arange(6) == 0, 1.0, belief)  # The cafe never closes.


class Wary(smtom.Stepwise):
    """Dithers while it believes the wall shut."""

    reads = ("belief",)

    def adjust(self, log_probs, options, goal, *, belief):
        return log_probs * (0.1 + belief[..., 6:7])


def asked(world, **edit):
    log = draw(world, 1, [2], seed=1).log(world)
    return smtom.whatif(smtom.Posterior(world, 50), log, **edit)


def policy_world():
    return seeing(policy=ByTaste(), desires=ThreeTastes())


@pytest.mark.parametrize(
    ("make", "edit", "words"),
    [
        (policy_world, {"want": "study"}, "policy ByTaste does not read the desire"),
        (policy_world, {"close": ["wall"]}, "policy ByTaste does not read the belief"),
        (
            lambda: tiny_world(choice=TasteRule(), desires=ThreeTastes()),
            {"want": "study", "close": ["cafe"]},
            "rule TasteRule does not read the desire",
        ),
        (lambda: tiny_world(choice=Heedless()), {"close": ["cafe"]}, "belief about 'cafe'"),
        (lambda: seeing(sight=None), {"close": ["wall"]}, "do not plan round barriers"),
        (lambda: seeing(sight=None), {"open": ["gate", "cafe"]}, "belief about 'gate'"),
        (
            lambda: seeing(sight=None, planner=Wary()),
            {"close": ["wall"], "question": "replan"},
            "do not plan round barriers",
        ),
        (lambda: seeing(sight=None), {"really_close": ["cafe"]}, "can see the truth"),
    ],
)
def test_an_edit_that_nothing_reads_is_refused(make, edit, words):
    with pytest.raises(smtom.UnsupportedError, match=words):
        asked(make(), **edit)


@pytest.mark.parametrize(
    ("make", "edit"),
    [
        (lambda: seeing(policy=Drifter(), desires=ThreeTastes()), {"want": "study"}),
        (lambda: tiny_world(choice=Heedless()), {"close": ["library", "kiosk", "diner"]}),
        (lambda: seeing(0.0), {"close": ["wall", "gate"]}),
        (lambda: seeing(sight=None, planner=Wary()), {"close": ["wall"]}),
    ],
)
def test_an_edit_that_something_reads_changes_the_goal(make, edit):
    found = asked(make(), **edit)
    assert np.nanmax(abs(found.after - found.before)) > 0.02
