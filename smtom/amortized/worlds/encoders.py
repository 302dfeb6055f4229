"""The parts of a network that infers the mind alone, and is given the prefix's evidence."""

from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from smtom.amortized.conjugate.choices import Hypotheses
from smtom.amortized.conjugate.encoders import ConjugateEncoders
from smtom.amortized.networks.batches import History, Prefixes
from smtom.amortized.networks.familiarity import Trust
from smtom.amortized.networks.goal_heads import GoalHead, RuleHead, Widths
from smtom.amortized.networks.mind import ListedBelief, Mind, apply_rule
from smtom.amortized.networks.numerics import on_device
from smtom.amortized.worlds.trust import WorldsTrust
from smtom.bdi.logspace import safe_log
from smtom.bdi.world import World


class MindEncoders(ConjugateEncoders):
    """The conjugate encoder. z is the planner's evidence itself."""

    def __init__(self, world: World, streams: tuple[str, ...]) -> None:
        super().__init__(world, streams, nn.Identity(), len(world.places))

    def prefix(self, prefixes: Prefixes) -> Tensor:
        return cast(Tensor, prefixes.evidence)

    def completed(self, mind: Mind, history: History) -> Mind:
        if mind.belief is None or not self.histories.update.hypotheses.listed:
            return mind
        weights = self.histories.described(history).estimate.weights.flatten(0, 1)
        return mind._replace(listed=ListedBelief(weights, mind.belief))

    def make_rule_head(self, world: World, widths: Widths, *, hedged: bool) -> GoalHead:
        return MixtureHead(world, widths, nn.Identity(), self.make_hedge(world) if hedged else None)

    def make_trust(self, world: World) -> Trust:
        return WorldsTrust(self.histories)


class MixtureHead(RuleHead):
    """Puts each listed belief through the choice rule, and takes the mean of the choices.

    An entry of b̂ that has been edited replaces that entry of every belief.
    """

    @cached_property
    def _options(self) -> Tensor:
        return Hypotheses.of(self.world).open

    def choice(self, mind: Mind, start: Tensor) -> Tensor:
        if mind.listed is None:
            return super().choice(mind, start)
        assert mind.desire is not None and mind.belief is not None  # noqa: PT018
        beliefs, edited = self._options, (mind.belief != mind.listed.unedited).cpu()
        if edited.any():
            beliefs = torch.where(edited[:, None], mind.belief.cpu()[:, None], beliefs)
        each = mind._replace(desire=mind.desire[..., None, :], belief=beliefs)
        choices = apply_rule(self.world, each, start[:, None])
        mean = (mind.listed.weights.double()[:, None] @ choices)[:, 0]
        return on_device(safe_log(mean), start.device)
