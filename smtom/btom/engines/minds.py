"""A weighted set of minds before a trip, and what the program makes of them given a prefix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.conditioned import observed_start
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import normalise, safe_log, scaled_exp
from smtom.bdi.traits import summary
from smtom.bdi.walks.policy import PolicyWalk
from smtom.bdi.walks.sites import ObservedTrip
from smtom.bdi.world import World
from smtom.btom.engines.batches import by_batch, standard_error, unevenness, weighted_by_batch
from smtom.btom.engines.enumeration import Enumeration
from smtom.errors import SmtomError
from smtom.randomness import stream

# "closed", "desire", each trait and a task's "truth"; after a prefix, also the goal. Where the
# minds are a sample, "<name>_error" has the standard error of each entry.
Means = dict[str, np.ndarray]
MindEdit = Callable[[Facts], Facts]  # A change to the minds, once they have set out.


class Minds(NamedTuple):
    """Hypotheses about an agent, on two axes: the beliefs that are summed over, and particles."""

    facts: Facts  # They broadcast to [belief, particle], and the belief has both axes.
    weight: Tensor  # [belief, particle] summing to one

    @property
    def desire(self) -> Tensor:
        """[particle, place]."""
        return self.facts["desire"]

    @property
    def belief(self) -> Tensor:
        """[belief, 1 or particle, thing]."""
        return self.facts["belief"]

    def means(self, world: World, *, errors: bool = False) -> Means:
        """P(closed), the expected desire, and each trait's expected summary."""
        values = {"closed": ("belief", 1 - self.belief), "desire": ("desire", self.desire)}
        values |= {n: (n, summary(prior, self.facts[n])) for n, prior in world.traits.items()}
        if world.places.possible_worlds:
            values["truth"] = "truth", self.facts["truth"][..., len(world.places) :]
        found, mass = {}, by_batch(self.weight.sum(0))
        for name, (fact, value) in values.items():
            batch = self.facts.shape_of(fact)
            flat, shape = value.reshape(*(1, 1, *batch)[-2:], -1), value.shape[len(batch) :]
            sums = weighted_by_batch(self.weight, flat)
            found[name] = sums.sum(0).reshape(shape).numpy()
            if errors:
                found[f"{name}_error"] = standard_error(sums, mass).reshape(shape).numpy()
        return found


class PrefixPosterior(NamedTuple):
    """What some minds make of several prefixes of one trip.

    Attributes:
        log_evidence: [cut] log P(prefix | earlier trips).
        means: [cut, ...] given each prefix; zeros for one that is impossible. The "goal" and the
            "intention" fall short of one by the chance that there is none.
        unevenness: [cut] about one over the effective number of particles; zero if not sampled.
    """

    log_evidence: np.ndarray
    means: Means
    unevenness: np.ndarray


def condition_on_prefix(
    world: World,
    minds: Minds,
    trips: Trips,
    trip: int,
    seen: np.ndarray,
    *,
    rollouts: int,
    key: tuple[str | int, ...],
    now: bool = False,
    edit: MindEdit | None = None,
    sampled: bool = False,
) -> PrefixPosterior:
    """Run the program's trip on some minds, with seen [cut] nodes of a path observed.

    Args:
        rollouts: simulated continuations, where the goal has no closed form.
        key: of their randomness.
        now: also give the intention and the mind at each prefix's last node.
        sampled: the minds are particles, so also give the errors that come of that.
    """
    path, facts = trips.paths[trip][: seen.max()], minds.facts
    with Enumeration(minds.weight.shape[1], rank=2) as run:
        if "home" in facts or trips.is_trace:
            facts = observed_start(world, facts, trips, trip)
        facts = edit(facts) if edit else facts
        after, walk = model.act(
            world, facts, trip, ObservedTrip(path, None, seen, trips.gaps_of(trip))
        )
    log_joint = run.log_weight + safe_log(minds.weight)
    require_numbers(log_joint, trips, trip)
    scaled, peak = scaled_exp(log_joint.flatten(1), 1)
    log_evidence = safe_log(scaled.sum(1)) + peak
    joint = normalise(scaled).reshape(log_joint.shape)

    mass = by_batch(joint.reshape(len(seen), -1, joint.shape[-1]).sum(1))
    uneven = unevenness(mass) * sampled

    if walk is None:
        goals = after["goal"]
        by_goal = by_batch(joint.sum_to_size(len(seen), *goals.shape[:-1], joint.shape[-1]))
        sums = by_goal.new_zeros(len(seen), len(world.places) + 1, mass.shape[1])
        sums = sums.index_add(1, goals.flatten(), by_goal.flatten(1, -2))[:, :-1].mT
        intention = goal = sums.sum(1)
        error = standard_error(sums, mass) if sampled else None
    else:
        streams = [stream(*key, trip, "rollouts", count) for count in seen.tolist()]
        intention, goal = walk.predict_goal(path, seen, joint, rollouts, streams)
        error = None
        if sampled and (own := walk.intentions(path, seen)):
            pairs = zip(joint, own, strict=True)
            sums = torch.stack([weighted_by_batch(_flat(w), _flat(c, w)) for w, c in pairs])
            error = standard_error(sums, mass)
        elif sampled or type(walk) is PolicyWalk:  # As if each mind had given one goal.
            error = (
                goal * (1 - goal).clamp(min=0) * uneven.clamp(min=1 / rollouts)[:, None]
            ).sqrt()
    means = {"goal": goal.numpy()} | ({} if error is None else {"goal_error": error.numpy()})
    if world.task is not None:
        means["not_arriving"] = (1 - goal.sum(-1)).clamp(min=0).numpy()
    if now:
        there = [facts] * len(seen) if walk is None else walk.facts_after_prefix(path, seen)
        each = [
            Minds(own, weight.sum_to_size(minds.weight.shape)).means(world, errors=sampled)
            for own, weight in zip(there, joint, strict=True)
        ]
        means |= {"intention": intention.numpy(), **stacked(each)}
        if error is not None:
            means["intention_error"] = error.numpy()
    return PrefixPosterior(log_evidence.numpy(), means, uneven.numpy())


def _flat(values: Tensor, like: Tensor | None = None) -> Tensor:
    """Weights [..., particle] or, `like` those, values [..., place], with one leading axis."""
    return values.flatten(0, -2) if like is None else values.expand(*like.shape, -1).flatten(0, -3)


def choice_by_batch(weights: Tensor, allowed: Tensor, share: Tensor) -> Tensor:
    """[batch, place] the parts of the minds' mean `World.goal_probs`. Those with no goal add none.

    Args:
        weights: [1 or belief, 1 or particle, place] the choice rule's.
        allowed: [place] the planner's.
        share: [belief, particle] what each mind weighs.
    """
    total = weights @ allowed.double()
    return weighted_by_batch(share / total.masked_fill_(total == 0, torch.inf), weights) * allowed


def stacked(each: list[Means]) -> Means:
    """Several sets of means as one, along a new first axis."""
    return {name: np.stack([one[name] for one in each]) for name in each[0]}


def require_numbers(log_density: Tensor, trips: Trips, trip: int) -> None:
    """Refuse a density that an assumption has made meaningless."""
    if not log_density.max() < torch.inf:
        raise SmtomError(
            f"{trips.where(trip)}: an assumption gave a probability that is negative or not a "
            "number. `smtom check` helps to find which."
        )
