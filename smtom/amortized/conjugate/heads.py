"""The parts of a goal head that go with the conjugate encoder. They too treat all places alike."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.conjugate.choices import Hypotheses
from smtom.amortized.conjugate.encoder import LOG_DESIRE, LOG_ODDS_OPEN, STREAM, WIDTH
from smtom.amortized.conjugate.layers import PooledMlp, by_thing
from smtom.amortized.networks.goal_heads import GoalHead, Question, Widths
from smtom.amortized.networks.heads import Mlp, hedged, liking
from smtom.amortized.networks.layers import linear, silent
from smtom.bdi.assumptions.choice import WithinCategory
from smtom.bdi.world import World

_HEDGE_FEATURES, _HEDGE_WIDTH = 10, 24


class SharedHedge(nn.Module):
    """A `Hedge` that reads how much of the desire is closed along with each place.

    If a share m of a place's rivals is closed whenever it is, the rule at the mean belief is right
    once the place's odds of being open are multiplied by 1 − m. An MLP corrects that.
    """

    membership: Tensor
    category: Tensor
    closed: Tensor
    prior: Tensor

    def __init__(self, world: World) -> None:
        super().__init__()
        places, hypotheses = world.places, Hypotheses.of(world)
        self._listed = hypotheses.listed
        self._within = isinstance(world.choice, WithinCategory)
        buffers = {
            "membership": places.membership.float(),
            "category": torch.tensor(places.category),
            "closed": 1 - hypotheses.open[:, : len(places)].float(),  # [option, place]
            "prior": hypotheses.log_prior.exp().float(),
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)
        self.mlp = nn.Sequential(
            linear(_HEDGE_FEATURES, _HEDGE_WIDTH), nn.SiLU(), silent(_HEDGE_WIDTH, 1)
        )

    def forward(self, desire: Tensor, belief: Tensor) -> Tensor:
        """[question, thing] from a desire and a belief, of which one may be the prior's mean."""
        places = len(self.category)
        wanted, closed = torch.broadcast_tensors(desire.detach(), 1 - belief.detach()[..., :places])
        share = (wanted @ self.membership)[:, self.category].clamp(min=1e-20)
        rivals, everyone, whole = self._closed_along(wanted, closed, share)
        near, far = ((1.02 - mass).clamp(min=0.02).log() for mass in (rivals, everyone))
        first = (near * (1 - whole) + far * whole) if self._within else far
        sizes = self.membership.sum(0)[self.category]
        others = ((wanted * closed) @ self.membership)[:, self.category] / share
        features = [first / 2, near / 2, far, whole, closed, wanted / share, share, others]
        features += [whole * sizes.log(), torch.full_like(whole, self._within)]
        shift = first + self.mlp(torch.stack(features, -1))[..., 0]
        return hedged(belief, functional.pad(shift, (0, belief.shape[-1] - places)))

    def _closed_along(self, desire: Tensor, closed: Tensor, share: Tensor) -> list[Tensor]:
        """[question, place] given that each is closed: how much of its category's desire is, how
        much of all desire is, and the chance that the whole category is."""
        if not self._listed:
            alone = (self.membership.sum(0) == 1)[self.category].float()
            return [desire / share, desire, alone.expand_as(desire)]
        # An option is no likelier than the least likely of its closures allows.
        ratio = closed / (self.prior @ self.closed).clamp(min=1e-20)
        weights = self.prior * (ratio[:, None] + 1e4 * (1 - self.closed)).amin(-1) + 1e-12
        given = weights[..., None] * self.closed  # [question, option, place]
        given = given / given.sum(1, keepdim=True).clamp(min=1e-30)
        mass = (desire[:, None] * self.closed) @ self.membership
        whole = ((1 - self.closed) @ self.membership == 0).float()[:, self.category]
        return [
            (given * mass[..., self.category]).sum(1) / share,
            (given * mass.sum(-1, keepdim=True)).sum(1),
            (given * whole).sum(1),
        ]


class PlaceScores(nn.Module):
    """A learned choice, which scores every place by one MLP.

    A bottleneck gives the MLP each place's desire and belief, and other models its embeddings.
    """

    def __init__(self, world: World, streams: int) -> None:
        super().__init__()
        self._places, self._streams = len(world.places), streams
        self.mlp = PooledMlp(world.places, streams * STREAM or 4, WIDTH)
        self.score = silent(WIDTH, 1)

    def choice(self, question: Question) -> Tensor:
        """[question, place] the logits before any of the prefix is seen."""
        rows, log_desire = self._rows(question)
        return log_desire + self.score(self.mlp(rows, log_desire.detach().softmax(-1)))[..., 0]

    def _rows(self, question: Question) -> tuple[Tensor, Tensor]:
        """[question, place, feature], and [question, place] the log desire."""
        if self._streams:
            rows = by_thing(question.history, (self._streams, -1, STREAM))[:, : self._places]
            streams = rows.unflatten(-1, (self._streams, STREAM))
            desire, belief = streams[..., LOG_DESIRE].exp(), streams[..., LOG_ODDS_OPEN].sigmoid()
            scaled = [liking(desire.mT).mT[..., None] / 2, belief[..., None], streams[..., 2:]]
            return torch.cat(scaled, -1).flatten(2), rows[..., LOG_DESIRE]
        mind, shape = question.mind, (len(question.z), self._places)
        assert mind.desire is not None and mind.belief is not None  # noqa: PT018
        desire, belief = mind.desire.expand(shape), mind.belief[..., : self._places].expand(shape)
        columns = [liking(desire) / 2, desire, belief, (belief + 0.01).log() / 2]
        return torch.stack(columns, -1), desire.clamp(min=1e-20).log()


class PlaceHead(PlaceScores, GoalHead):
    """That choice, plus the evidence of the prefix."""

    def __init__(self, world: World, widths: Widths, streams: int) -> None:
        super().__init__(world, streams)
        self.evidence = linear(widths.z, self._places)
        self.correction = None
        if widths.traits or world.routes_are_evidence or world.choice.keywords:
            inputs = self._places + widths.traits  # The mind and the prefix do not simply add up.
            self.correction = Mlp(inputs, widths.z, self._places).near_zero_init()

    def forward(self, question: Question) -> Tensor:
        choice = self.choice(question)
        logits = choice[:, None] + self.evidence(question.z)
        if not self.correction:
            return logits
        mental = torch.cat([liking(choice.softmax(-1)), question.traits], -1)
        return logits + self.correction(mental, question.z)
