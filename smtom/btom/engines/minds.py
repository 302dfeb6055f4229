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
from smtom.bdi.walks.sites import ObservedTrip
from smtom.bdi.walks.walk import looked, noticed_along
from smtom.bdi.world import World
from smtom.btom.engines.enumeration import Enumeration
from smtom.errors import SmtomError
from smtom.randomness import stream

Means = dict[str, np.ndarray]  # "closed", "desire" and each trait; after a prefix, also the goal.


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

    def means(self, world: World) -> Means:
        """P(closed), the expected desire, and each trait's expected summary."""

        def mean(name: str, value: Tensor) -> np.ndarray:
            batch = self.facts.shape_of(name)
            weight = self.weight.sum_to_size(batch).flatten()
            return (
                (weight @ value.reshape(len(weight), -1)).numpy().reshape(value.shape[len(batch) :])
            )

        traits = {n: mean(n, summary(prior, self.facts[n])) for n, prior in world.traits.items()}
        closed, desire = mean("belief", 1 - self.belief), mean("desire", self.desire)
        return {"closed": closed, "desire": desire, **traits}


class PrefixPosterior(NamedTuple):
    """What some minds make of several prefixes of one trip.

    Attributes:
        log_evidence: [cut] log P(prefix | earlier trips).
        means: [cut, ...] given each prefix; zeros for one that is impossible. The "goal" and the
            "intention" fall short of one by the chance that there is none.
    """

    log_evidence: np.ndarray
    means: Means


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
    edit: Callable[[Facts], Facts] | None = None,
) -> PrefixPosterior:
    """Run the program's trip on some minds, with seen [cut] nodes of a path observed.

    Args:
        rollouts: simulated continuations, where the goal has no closed form.
        key: of their randomness.
        now: also give the intention and the mind at each prefix's last node.
        edit: a change to the minds once they have set out.
    """
    path, facts = trips.paths[trip][: seen.max()], minds.facts
    with Enumeration(minds.weight.shape[1], rank=2) as run:
        if "home" in facts:
            facts = observed_start(world, facts, trips, trip)
        facts = edit(facts) if edit else facts
        after, walk = model.act(world, facts, trip, ObservedTrip(path, None, seen))
    log_joint = run.log_weight + safe_log(minds.weight)
    require_numbers(log_joint, trips, trip)
    scaled, peak = scaled_exp(log_joint.flatten(1), 1)
    log_evidence = safe_log(scaled.sum(1)) + peak
    joint = normalise(scaled).reshape(log_joint.shape)

    if walk is None:
        goals = after["goal"]
        by_goal = joint.sum_to_size(len(seen), *goals.shape).flatten(1)
        goal = by_goal.new_zeros(len(seen), len(world.places) + 1)
        intention = goal = goal.index_add(1, goals.flatten(), by_goal)[:, :-1]
    else:
        streams = [stream(*key, trip, "rollouts", count) for count in seen.tolist()]
        intention, goal = walk.predict_goal(path, seen, joint, rollouts, streams)
    means = {"goal": goal.numpy()}
    if now:
        noticed = torch.from_numpy(noticed_along(world, path)[seen - 1])
        each = [
            Minds(looked(facts, things), own.sum_to_size(minds.weight.shape)).means(world)
            for things, own in zip(noticed, joint, strict=True)
        ]
        means |= {"intention": intention.numpy(), **stacked(each)}
    return PrefixPosterior(log_evidence.numpy(), means)


def mean_choice(weights: Tensor, allowed: Tensor, share: Tensor) -> Tensor:
    """[node, place + 1] the mean of `World.goal_probs` at some nodes, and then that of no goal.

    Args:
        weights: [mind, place] the choice rule's, which must be the same at all those nodes.
        allowed: [node, place] the planner's.
        share: [mind] what each weighs.
    """
    allowed = allowed.double()
    total = (weights @ allowed.T).T
    stuck = total == 0
    choice = (share / total.masked_fill_(stuck, torch.inf)) @ weights * allowed
    return torch.column_stack([choice, stuck.double() @ share])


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
