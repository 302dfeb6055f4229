"""The conjugate history encoder beside an encoder of prefixes, with the heads that read them."""

from torch import Tensor, nn

from smtom.amortized.conjugate.encoder import LOG_DESIRE, LOG_ODDS_OPEN, STREAM, ConjugateEncoder
from smtom.amortized.conjugate.guide import SharedGuide
from smtom.amortized.conjugate.heads import PlaceHead, SharedHedge
from smtom.amortized.conjugate.layers import Correction
from smtom.amortized.conjugate.replanning import LearnedForwardHead, RuleForwardHead
from smtom.amortized.guide.network import Guide
from smtom.amortized.networks.batches import History, Prefixes
from smtom.amortized.networks.encoders import Encoders
from smtom.amortized.networks.goal_heads import GoalHead, Widths
from smtom.bdi.world import World


class ConjugateEncoders(Encoders):
    """A stream has some numbers for each thing: the first estimate, and a learned embedding."""

    starts_calibrated = follows_course = True

    def __init__(
        self, world: World, streams: tuple[str, ...], prefixes: nn.Module, prefix_width: int
    ) -> None:
        super().__init__()
        self.prefixes, self.prefix_width = prefixes, prefix_width
        self.histories = ConjugateEncoder(world, streams)
        self.history_width = STREAM * len(world.places.things)

    def prefix(self, prefixes: Prefixes) -> Tensor:
        return self.prefixes(prefixes)

    def history(self, history: History, streams: tuple[str, ...]) -> dict[str, Tensor]:
        return self.histories(history) if streams else {}

    def slow_parameters(self) -> list[nn.Parameter]:
        return list(self.histories.parameters())

    def make_desire_head(self, streams: int, places: int) -> nn.Module:
        return Correction(LOG_DESIRE, streams, STREAM, places)

    def make_belief_head(self, streams: int, things: int) -> nn.Module:
        return Correction(LOG_ODDS_OPEN, streams, STREAM, things)

    def make_sharpening(self) -> nn.Module:
        return nn.Identity()  # The first estimate already rules out what is impossible.

    def make_rule_head(self, world: World, widths: Widths, *, hedged: bool) -> GoalHead:
        if world.sight:
            return RuleForwardHead(world, widths, hedged=hedged)
        return super().make_rule_head(world, widths, hedged=hedged)

    def make_hedge(self, world: World) -> nn.Module:
        return SharedHedge(world)

    def make_learned_head(
        self, world: World, widths: Widths, bypass: int, *, with_evidence: bool
    ) -> GoalHead:
        if world.sight:
            return LearnedForwardHead(world, widths, bypass)
        if not widths.history:
            return super().make_learned_head(world, widths, bypass, with_evidence=with_evidence)
        return PlaceHead(world, widths, bypass)

    def make_guide(self, world: World) -> Guide:
        return SharedGuide(self.histories)
