"""The terms that the `online` recipe adds to the paper's loss. All are proper scoring rules."""

import torch
from torch import Tensor
from torch.nn import functional

from smtom.amortized.networks.batches import Batch, Targets
from smtom.amortized.networks.goal_heads import RuleHead
from smtom.amortized.networks.heads import Course
from smtom.amortized.networks.wiring import Encoded, Network, Output
from smtom.amortized.recipes.base import BELIEF_WEIGHT, goal_loss
from smtom.bdi.logspace import safe_log

_GUIDE_WEIGHT = 0.1  # Its log density is over many more numbers than the other terms.


def goal_terms(
    network: Network, batch: Batch, encoded: Encoded, targets: Targets
) -> tuple[Output, Course | None, dict[str, Tensor]]:
    """`Network.output`, and terms that train the factors of its goal apart.

    The evidence of the prefix is learned beside the true mind's choice, so uncertainty about the
    mind adds no noise to it. A plain rule head also learns its choice from the true mind's, with no
    prefix. The optimum is the same, and its goal is then only recorded. A rule head with no desire
    is trained whole: only its prefix can carry what the start says of the desire.
    """
    (mind, desire, belief, z, *_), start = encoded, batch.prefixes.nodes[:, 0]
    head = network.goal_head
    if network.has_own_head:
        return network(batch), None, {}
    if targets.choice is None:
        output, course = network.output(encoded, start)
        guessed = network.world.sight and course is None
        return output, course, _steady_evidence(head.evidence(z), targets) if guessed else {}
    if network.has_rule and desire is None:
        return *network.output(encoded, start), {}
    evidence = head.evidence(z)
    terms = {"evidence": goal_loss(safe_log(targets.choice)[:, None] + evidence, targets)}
    if not isinstance(head, RuleHead) or head.correction:
        return *network.output(encoded, start), terms
    choice = head.choice(network.with_both_channels(mind), start)[:, None]
    unseen = targets._replace(goal_probs=targets.choice[:, None], observed=targets.asked.float())
    terms["choice"] = goal_loss(choice, unseen)
    return Output((choice + evidence).detach(), desire, belief), None, terms


def _steady_evidence(evidence: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Under sight, the evidence's term, from the prefixes of agents who have not chosen again."""
    if targets.unchanged is None or targets.intention is None:
        return {}
    steady = targets.unchanged.any(-1, keepdim=True)
    logits = safe_log(targets.unchanged.where(steady, 1.0)) + evidence
    return {"evidence": goal_loss(logits, targets._replace(goal_probs=targets.intention * steady))}


def further_losses(
    network: Network,
    batch: Batch,
    encoded: Encoded,
    output: Output,
    targets: Targets,
    course: Course | None = None,
) -> dict[str, Tensor]:
    """The losses of the guide, the traits and the `now` fields, as far as a network has them."""
    losses, sites = {}, targets.sites or {}
    if network.guide and encoded.summaries is not None and not network.guide.obstacle_to_traits:
        losses["guide"] = _GUIDE_WEIGHT * network.guide.loss(encoded.summaries, batch, targets)
    if network.trait_head and encoded.mind.traits is not None:
        trips = len(output.goal) // len(sites["character"])
        true = {name: sites[name].repeat_interleave(trips, 0) for name in network.trait_head.names}
        losses["traits"] = network.trait_head.loss(encoded.mind.traits, true, targets.asked.float())
    if not network.now_head:
        return losses

    now = network.now(batch.prefixes, encoded, output.goal, course)
    weight = targets.observed / (targets.observed.sum() + 1e-9)
    surprise = torch.zeros_like(output.goal[..., 0])
    if encoded.desire is not None:
        surprise = surprise - (targets.desire[:, None] * now.desire.log_softmax(-1)).sum(-1)
    if encoded.belief is not None:
        believed = targets.belief[:, None].expand_as(now.belief)
        entropy = functional.binary_cross_entropy_with_logits(
            now.belief, believed, reduction="none"
        )
        if batch.prefixes.noticed is not None:  # Those are certain.
            entropy = entropy * ~batch.prefixes.noticed
        surprise = surprise + BELIEF_WEIGHT * entropy.mean(-1)
    if targets.intention is not None:
        log_probs = now.intention.nan_to_num(neginf=-1e4).log_softmax(-1)
        surprise = surprise - (targets.intention * log_probs).sum(-1)
    losses["now"] = weight @ surprise.mean(1)
    if network.trait_head:
        at_cuts = {name: values[:, None] for name, values in true.items()}
        losses["now"] = losses["now"] + network.trait_head.loss(now.traits, at_cuts, weight)
    return losses
