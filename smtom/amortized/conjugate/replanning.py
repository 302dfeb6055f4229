"""The goal heads that go with the conjugate encoder under sight.

They run the forward algorithm over the agent's intention. It is chosen at the start, weighed by the
steps that follow, and chosen again wherever the agent finds it closed or cut off.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.conjugate.encoder import LOG_ODDS_OPEN, STREAM
from smtom.amortized.conjugate.heads import PlaceScores, SharedHedge
from smtom.amortized.conjugate.layers import by_thing
from smtom.amortized.conjugate.steps import StepModel, Stops
from smtom.amortized.networks.goal_heads import GoalHead, Question, Widths
from smtom.amortized.networks.heads import Course, Mlp, liking
from smtom.amortized.networks.layers import silent
from smtom.amortized.networks.numerics import on_device
from smtom.bdi.logspace import normalise
from smtom.bdi.world import World

_LEAST_CHANCE = 1e-5  # Added to those of a choice, so that no path is impossible.
_MOST_DOUBTED = 6  # Barriers about which both beliefs are followed.
_NEVER = -1e4  # A logit in place of −inf, whose gradients stay finite.


class ForwardHead(GoalHead):
    """A subclass says how one choice is made. z corrects the intention, and then the goal.

    Attributes:
        exclusion: added to the log-odds of each guess but the first, as barriers may not be
            believed shut independently.
        unaware: the logit of the share of closed places that are still thought open, by an agent
            who will choose again after the prefix.
    """

    def __init__(self, world: World, widths: Widths) -> None:
        super().__init__()
        self.world, self._places = world, len(world.places)
        self.steps = StepModel(world)
        self.evidence = silent(widths.z, self._places)
        self.correction = Mlp(self._places + widths.traits, widths.z, 2 * self._places, 64)
        self.correction.near_zero_init()
        self.exclusion = nn.Parameter(torch.zeros(()))
        self.unaware = nn.Parameter(torch.zeros(()))

    @abstractmethod
    def _mind(self, question: Question) -> tuple[Tensor, Tensor]:
        """The desire [question, place] and the belief [question, thing] that it chooses by."""

    @abstractmethod
    def _chances(self, question: Question, desire: Tensor, belief: Tensor, node: Tensor) -> Tensor:
        """[question, stop, place] of a choice, by beliefs [question, stop, place] at nodes."""

    def forward(self, question: Question) -> Tensor:
        return self.with_course(question)[0]

    def with_course(self, question: Question) -> tuple[Tensor, Course]:
        prefixes, facts, z = question.mind.prefixes, question.mind.facts, question.z
        assert prefixes is not None and facts is not None  # noqa: PT018
        (desire, belief), places, cuts = self._mind(question), self._places, z.shape[1]
        truth = on_device(facts["truth"], z.device)[:, None, :places]
        guesses, against = _guesses(belief.expand(len(z), -1)[:, places:])
        stops = self.steps(prefixes, guesses.cpu().numpy())
        held = truth.where(stops.noticed[..., :places], belief[..., None, :places])

        def choice(beliefs: Tensor, node: Tensor) -> Tensor:
            return (self._chances(question, desire, beliefs, node) + _LEAST_CHANCE).log()

        choices = choice(held[:, :-cuts], stops.node[:, :-cuts])
        mental = torch.cat([liking(choices[:, 0].exp()), question.traits], -1)
        of_intention, of_goal = self.correction(mental, z).chunk(2, -1)
        weights = functional.pad(against + self.exclusion, (1, 0))[:, None]
        joint = _intention(stops, choices) + weights[..., None]
        intention = (joint.logsumexp(2) + self.evidence(z) + of_intention).log_softmax(-1)
        barriers = _log_odds_open(joint.logsumexp(3), guesses) - _log_odds_open(weights, guesses)

        # An intention that is really closed will be given up, near that place.
        doomed = intention.masked_fill(truth > 0, _NEVER)
        near = torch.from_numpy(self.world.places.nodes).to(z.device)[doomed.argmax(-1)]
        later = choice(held[:, -cuts:] * (truth + (1 - truth) * self.unaware.sigmoid()), near)
        later = later.masked_fill(truth == 0, _NEVER).log_softmax(-1)
        goal = torch.logaddexp(intention, doomed.logsumexp(-1, keepdim=True) + later)
        return goal + of_goal, Course(intention, barriers)


class RuleForwardHead(ForwardHead):
    """Each choice is the world's rule, applied to π̂ and b̂."""

    def __init__(self, world: World, widths: Widths, *, hedged: bool) -> None:
        super().__init__(world, widths)
        self.hedge = SharedHedge(world) if hedged else None

    def _mind(self, question: Question) -> tuple[Tensor, Tensor]:
        desire, belief = question.mind.desire, question.mind.belief
        assert desire is not None and belief is not None  # noqa: PT018
        return desire, self.hedge(desire, belief) if self.hedge else belief

    def _chances(self, question: Question, desire: Tensor, belief: Tensor, node: Tensor) -> Tensor:
        facts = self.world.facts(question.mind.facts or {}).unsqueezed(1)
        mind = {"desire": desire.cpu().double()[..., None, :], "belief": belief.cpu().double()}
        return on_device(self.world.choose(facts | mind | {"start": node.cpu()}), node.device)


class LearnedForwardHead(ForwardHead):
    """Each choice is in proportion to learned scores, among the places not known to be closed."""

    def __init__(self, world: World, widths: Widths, streams: int) -> None:
        super().__init__(world, widths)
        self.scores, self._streams = PlaceScores(world, streams), streams

    def _mind(self, question: Question) -> tuple[Tensor, Tensor]:
        belief = question.mind.belief
        if self._streams:
            rows = by_thing(question.history, (self._streams, -1, STREAM))
            belief = rows[..., LOG_ODDS_OPEN].sigmoid()
        assert belief is not None
        # The scores have taken in the belief about places, which leaves that about barriers.
        belief = functional.pad(belief[..., self._places :], (self._places, 0), value=1.0)
        return self.scores.choice(question).softmax(-1), belief

    def _chances(self, question: Question, desire: Tensor, belief: Tensor, node: Tensor) -> Tensor:
        allowed = self.world.planner.allowed[node.cpu()].to(node.device)
        return normalise(desire[:, None] * belief * allowed)


def _intention(stops: Stops, choices: Tensor) -> Tensor:
    """[question, cut, guess, place] log P(prefix, intention), from the choice at each turn."""
    turns = choices.shape[1]
    choices = choices[:, :, None].masked_fill(stops.lost[:, :turns], _NEVER).log_softmax(-1)
    # Each is the log chance of an intention after a turn, less the evidence for it up to there.
    after = [choices[:, 0]]
    for turn in range(1, turns):
        so_far, lost = stops.evidence[:, turn], stops.lost[:, turn]
        dropped = (after[-1] + so_far).masked_fill(~lost, _NEVER).logsumexp(-1, keepdim=True)
        anew = dropped + choices[:, turn] - so_far
        after.append(torch.logaddexp(after[-1], anew).masked_fill(lost, _NEVER))
    latest = torch.stack(after, 1).take_along_dim(stops.turns_before[..., None, None], 1)
    return latest + stops.evidence[:, turns:]


def _log_odds_open(logits: Tensor, guesses: Tensor) -> Tensor:
    """[question, cut, barrier] from logits [question, cut, guess] of the `_guesses`."""
    return -(logits.detach().softmax(-1) @ guesses.float()).logit(eps=1e-6)


def _guesses(belief: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest belief about the barriers, and those that differ from it in one barrier.

    Returns:
        [question, guess, barrier] whether each is shut, and [question, guess - 1] the log-odds of
        each other guess against the first.
    """
    log_odds = belief.logit(eps=1e-7)
    against, doubted = (-log_odds.abs()).sort(stable=True, descending=True)
    against, doubted = against[:, :_MOST_DOUBTED], doubted[:, :_MOST_DOUBTED]
    differs = doubted[..., None] == torch.arange(belief.shape[1], device=belief.device)
    return (log_odds < 0)[:, None] ^ functional.pad(differs, (0, 0, 1, 0)), against
