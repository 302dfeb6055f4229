"""What a network takes from an agent's history."""

from typing import Any, NamedTuple

from torch import Tensor

from smtom.amortized.networks.batches import Prefixes
from smtom.bdi.world import World


class ListedBelief(NamedTuple):
    """A belief as a distribution over the beliefs that a world lists."""

    weights: Tensor  # [question, option]
    unedited: Tensor  # [question, thing] the b̂ that came with it


class Mind(NamedTuple):
    """A network's estimate of a mind. A part that the model or the world lacks is None."""

    desire: Tensor | None  # [question, place] π̂
    belief: Tensor | None  # [question, thing] b̂, 1 for open
    context: Tensor | None  # [question, width] history that bypasses π̂ and b̂
    traits: Tensor | None = None  # [question, width] codes of the traits
    facts: dict[str, Any] | None = None  # [question, ...] the situation, and the traits' means
    listed: ListedBelief | None = None  # Only a run for many worlds has more than b̂.
    prefixes: Prefixes | None = None  # The trips under way, for a head that follows their steps.


def as_mind(desire: Tensor | None, belief: Tensor | None, context: Tensor | None) -> Mind:
    """A mind from logits. The bounds keep every place possible in single precision."""
    return Mind(
        None if desire is None else desire.float().softmax(-1).clamp(min=1e-20),
        None if belief is None else belief.float().sigmoid().clamp(min=1e-20),
        context,
    )


def apply_rule(world: World, mind: Mind, start: Tensor) -> Tensor:
    """[question, place] the choice rule, for a mind with both channels at nodes [question].

    Assumptions run in double precision on the CPU, so that is what it returns.
    """
    assert mind.desire is not None and mind.belief is not None  # noqa: PT018
    desire, belief = mind.desire.cpu().double(), mind.belief.cpu().double()
    facts = (mind.facts or {}) | {"desire": desire, "belief": belief, "start": start.cpu()}
    return world.choose(facts)
