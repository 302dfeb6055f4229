"""A first estimate of the mind before each trip, from the world's priors alone. Nothing is learned.

If every place were always on offer, visits would update each character's Dirichlet priors exactly.
A place is not on offer where a trip starts, or while it is believed closed. So each place also has
an *exposure*: the number of trips on which it could have been chosen. Its preference is then

    (concentration + visits) / (total concentration + exposure),

and likewise for each category. A trip's exposures are read off the gradient of the choice rule, so
any rule will do. They depend on the desire and the belief, so the estimate is made in rounds. Each
round is a running sum over trips, and uses no trip after the one asked about.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from smtom.amortized.conjugate.choices import Choices, Hypotheses, closure_evidence
from smtom.amortized.networks.batches import History
from smtom.amortized.networks.counts import totals
from smtom.amortized.networks.prior import prior_facts
from smtom.bdi.world import World

_ROUNDS = 2
_IMPOSSIBLE = -1e3  # A log-likelihood, in place of −inf, so that sums can be subtracted.
_LEAST_SHARE = 0.05  # Of the usual denominator, that exposures may lower it to.


class Level(NamedTuple):
    """[agent, trip, entry] the preferences among categories, or among the places of each."""

    share: Tensor  # The expected preference.
    visits: Tensor
    usual: Tensor  # The exposure if all were always on offer: trips, or visits to the category.
    exposure: Tensor
    total: Tensor  # The expected total concentration of the prior.


class Tastes(NamedTuple):
    """[agent, trip, ...] what the trips before each say of the desire."""

    desire: Tensor  # [place]
    spread: Tensor  # [place] its standard deviation between characters, as a share of it
    categories: Level
    places: Level


class Estimate(NamedTuple):
    """[agent, trip, ...] the mind before each trip."""

    tastes: Tastes
    conjugate: Tensor  # [place] the desire if all places were always on offer
    previous: Tensor  # [place] the desire of the round before
    spell_visits: Tensor  # [place]
    closed: Tensor  # [thing] P(believed closed)
    weights: Tensor  # [option] of the `Hypotheses`
    explained: Tensor  # whether some belief allows all the earlier trips of each spell


class _Priors(NamedTuple):
    """[character, ...] the world's Dirichlet priors."""

    log_weight: Tensor
    categories: Tensor  # [category] concentrations
    places: Tensor  # [place]
    category_total: Tensor  # [1]
    place_total: Tensor  # [place] of each one's category

    @classmethod
    def of(cls, world: World) -> "_Priors":
        categories, places = world.category_alpha.float(), world.place_alpha.float()
        by_category = places @ world.places.membership.float()
        sums = categories.sum(-1, keepdim=True), by_category[:, world.places.category.tolist()]
        return cls(world.character_probs.log().float(), categories, places, *sums)


class ConjugateUpdate:
    """Makes the `Estimate` for logs of one world."""

    def __init__(self, world: World) -> None:
        self.world, self.hypotheses = world, Hypotheses.of(world)
        self.membership = world.places.membership.float()
        self.category = torch.tensor(world.places.category)
        self.priors = _Priors.of(world)
        self._traits = {
            n: prior_facts(world)[n].mean(0) for n in world.acted_on if n in world.choice.keywords
        }

    @torch.no_grad()
    def __call__(self, history: History) -> Estimate:
        """The estimate on the CPU, in single precision."""
        history = history._replace(opens=history.opens.cpu())
        choices = Choices.of(self.world, history)
        choices = choices._replace(facts=choices.facts | self._traits)
        went = (history.goal.cpu()[..., None] == torch.arange(len(self.category))).float()
        visits, spell_visits = totals(went, history)
        goal = choices.goal.view(went.shape[:2])
        counted = _Counted(self, visits, goal)
        tastes = previous = conjugate = counted.tastes()
        beliefs = _Beliefs(self, history, choices, spell_visits > 0)
        for _ in range(_ROUNDS):
            previous, scores = tastes, beliefs.weigh(tastes.desire)
            exposures = self._exposures(scores, previous, goal)
            tastes = counted.tastes(*beliefs.expected(*exposures, previous))
        closed = beliefs.closed
        if history.noticed is not None:  # What has been seen is believed.
            shut = 1 - choices.facts["truth"].float().view_as(closed)
            closed = shut.where(history.noticed.cpu(), closed)
        return Estimate(
            tastes,
            conjugate.desire,
            previous.desire,
            spell_visits,
            closed,
            beliefs.weights,
            beliefs.explained,
        )

    def _exposures(self, scores: Tensor, tastes: Tastes, goal: Tensor) -> tuple[Tensor, Tensor]:
        """[agent, trip, option, category or place] for each trip, from the scores of `weigh`."""
        chosen = (goal[..., None, None] == torch.arange(len(self.category))).float()
        by_category = scores @ self.membership
        categories = (chosen @ self.membership - by_category) / tastes.categories.share[:, :, None]
        places = (chosen - scores) / tastes.places.share[:, :, None]
        return categories, places + by_category[..., self.category]


class _Counted:
    """The visits of some logs, and each character's Dirichlet-multinomial score for them."""

    def __init__(self, update: ConjugateUpdate, visits: Tensor, goal: Tensor) -> None:
        self._update, self._places, priors = update, visits, update.priors
        self._categories = visits @ update.membership
        self._trips = visits.sum(-1, keepdim=True).expand_as(self._categories)
        self._siblings = self._categories[..., update.category]
        self._category_alpha = priors.categories + self._categories[:, :, None]
        self._place_alpha = priors.places + visits[:, :, None]
        self._category_total = priors.category_total + self._trips[:, :, None]
        self._place_total = priors.place_total + self._siblings[:, :, None]

        self._theta = self._category_alpha / self._category_total
        self._phi = self._place_alpha / self._place_total
        desires = self._theta[..., update.category] * self._phi
        predicted = desires.take_along_dim(goal.clamp(min=0)[..., None, None], -1)[..., 0]
        scores = _shifted(predicted.log() * (goal[..., None] >= 0)).cumsum(1)
        self._scores = priors.log_weight + scores

    def tastes(
        self, category_exposure: Tensor | None = None, place_exposure: Tensor | None = None
    ) -> Tastes:
        """The tastes, given exposures [agent, trip, category or place], or the usual ones."""
        update, scores, theta, phi = self._update, self._scores, self._theta, self._phi
        if category_exposure is None or place_exposure is None:
            category_exposure, place_exposure = self._trips, self._siblings
        else:
            excess = (category_exposure - self._trips)[:, :, None] / self._category_total
            by_category = (1 + excess).clamp_(min=_LEAST_SHARE)
            excess = (place_exposure - self._siblings)[:, :, None] / self._place_total
            by_place = excess.add_(1).clamp_(min=_LEAST_SHARE)
            scores = scores - (self._category_alpha * by_category.log()).sum(-1)
            scores = scores - (self._place_alpha * by_place.log()).sum(-1)
            theta, phi = theta / by_category, phi / by_place
            theta = theta / theta.sum(-1, keepdim=True)
            phi = phi / (phi @ update.membership)[..., update.category]

        weights = scores.softmax(-1)
        desires = theta[..., update.category] * phi
        desire = (weights[..., None] * desires).sum(2)
        second = (weights[..., None] * (desires / desire[:, :, None]).square()).sum(2)
        share = desire @ update.membership
        category_total = (weights @ update.priors.category_total).expand_as(share)
        within = desire / share[..., update.category]
        place_total = weights @ update.priors.place_total
        return Tastes(
            desire,
            (second - 1).clamp(min=0).sqrt(),
            Level(share, self._categories, self._trips, category_exposure, category_total),
            Level(within, self._places, self._siblings, place_exposure, place_total),
        )


class _Beliefs:
    """The belief of each spell, given its earlier trips. Each call of `weigh` refines it.

    Attributes:
        closed: [agent, trip, thing] as of the last call.
        weights: [agent, trip, option] likewise.
        explained: [agent, trip] likewise.
    """

    def __init__(
        self, update: ConjugateUpdate, history: History, choices: Choices, visited: Tensor
    ) -> None:
        world, self._shape = update.world, history.goal.shape
        self._world, self._history, self._choices = world, history, choices
        hypotheses = update.hypotheses
        if world.beliefs.aware_rate:
            rate = float(world.beliefs.aware_rate)
            hypotheses = hypotheses.or_aware(choices.facts["truth"][:, 0], rate)
        self._log_prior = hypotheses.log_prior
        self._prior = hypotheses.open.reshape(-1, *hypotheses.open.shape[-2:])
        self._graded = not hypotheses.listed
        things = len(world.places.things)
        self._visited = functional.pad(visited, (0, things - visited.shape[-1])).flatten(0, 1)
        self._chosen = choices.goal[:, None] == torch.arange(things)
        self._membership = update.membership
        self._open = self._held = self._likely = self._prior
        if self._graded:
            self._held = self._likely = self._proven(self._prior, self._visited | self._chosen)

    def weigh(self, desire: Tensor) -> Tensor:
        """Weigh the options by a desire [agent, trip, place] before each trip.

        Returns:
            [agent, trip, option, place] ∂ log P(the trip's goal) / ∂ log desire.
        """
        options = len(self._log_prior)
        with torch.enable_grad():
            desires = desire.flatten(0, 1)[:, None].double().repeat(1, options, 1).requires_grad_()
            beliefs = self._held.detach().requires_grad_(self._graded)
            logs = self._choices.log_likelihood(self._world, desires, beliefs)
            logs = logs.clamp(min=_IMPOSSIBLE)
            inputs = (desires, beliefs) if self._graded else (desires,)
            slopes = [torch.zeros_like(one) for one in inputs]
            if logs.requires_grad:  # A rule need not read the mind.
                slopes = list(torch.autograd.grad(logs.sum(), inputs, materialize_grads=True))
        self._possible = (logs > _IMPOSSIBLE) & (self._choices.goal[:, None] >= 0)

        before, after = (self._log_prior + sums for sums in self._in_spell(logs.detach()))
        weights, self._weights_after = before.softmax(-1).float(), after.softmax(-1).float()
        self.explained = (before.amax(-1) > _IMPOSSIBLE).view(self._shape).cumprod(1).bool()
        if self._graded:
            evidence = self._in_spell(own := closure_evidence(slopes[1], self._held))
            before, after = ((self._prior.logit() - sums).sigmoid() for sums in evidence)
            self._open = self._proven(before, self._visited)
            self._open_after = self._proven(after, self._visited | self._chosen)
            self._assumed, self._likely = self._likely, self._open_after
            # The rule at this belief shares out a choice as it does on average over that one.
            self._held = (self._likely.logit() - own).sigmoid()
        closed = (weights[:, None] @ (1 - self._open).float())[:, 0]
        self.closed, self.weights = (part.unflatten(0, self._shape) for part in (closed, weights))
        return (slopes[0] * desires).detach().float().nan_to_num().unflatten(0, self._shape)

    def expected(self, categories: Tensor, places: Tensor, tastes: Tastes) -> tuple[Tensor, Tensor]:
        """[agent, trip, entry] total exposures, from each trip's [agent, trip, option, entry].

        A spell's trips count by the belief as it is known at the spell's end, or at present. Its
        exposure is the one that gives the mean of the preferences that its beliefs each would.
        """
        both = torch.cat([categories, places], -1).flatten(0, 1) * self._possible[..., None]
        weights, sizes = self._weights_after[..., None], [categories.shape[-1], places.shape[-1]]
        if self._graded:  # A place's exposure is in proportion to its chance of being open.
            assumed, after = (self._on_offer(part) for part in (self._assumed, self._open_after))
            both, weights = both / assumed.clamp(min=1e-6), weights * after
        levels = tastes.categories, tastes.places
        so_far = torch.cat([level.total + level.exposure.clamp(min=0) for level in levels], -1)
        opening = (torch.arange(self._shape[1]) * self._history.opens).cummax(1).values[..., None]
        before = so_far.take_along_dim(opening, 1).flatten(0, 1)
        growth = (1 + self._in_spell(both)[1] / before[:, None]).clamp(min=_LEAST_SHARE)
        shrinkage = 1 + (weights * (growth.reciprocal() - 1)).sum(1)
        spell = (before * (shrinkage.reciprocal() - 1)).unflatten(0, self._shape)
        spell, opens = _shifted(spell), self._history.opens[..., None]
        total = (spell * opens).cumsum(1) + spell * ~opens
        return total[..., : sizes[0]], total[..., sizes[0] :]

    def _on_offer(self, belief: Tensor) -> Tensor:
        """[question, option, category + place] the chance that each has something open."""
        places = belief[..., : len(self._membership)].float()
        none_open = ((1 - places).clamp(min=1e-9).log() @ self._membership).exp()
        return torch.cat([1 - none_open, places], -1)

    def _proven(self, belief: Tensor, visited: Tensor) -> Tensor:
        """A belief [question, option, thing] with the visited things [question, thing] open."""
        return belief.masked_fill(visited[:, None], 1.0)

    def _in_spell(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """[question, ...] sums of trips' values over each spell: before each trip, and after."""
        entries = _shifted(values.reshape(*self._shape, -1))
        before = totals(entries, self._history)[1].reshape(values.shape)
        return before, before + values


def _shifted(values: Tensor) -> Tensor:
    """[agent, trip, width] each trip's values, moved to the entry of the next question."""
    return functional.pad(values, (0, 0, 1, -1))
