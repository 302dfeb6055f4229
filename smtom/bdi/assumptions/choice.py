"""How a desire and a belief become a goal."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from smtom.bdi.assumptions.base import MIND, SITUATION, Assumption, is_built_in, parameter
from smtom.bdi.logspace import normalise, safe_log, scaled_exp
from smtom.errors import SmtomError

_STEEP = 200.0  # Nats of cost, beyond which a small desire times its discount may underflow.


class _UndeclaredStart(Tensor):
    """What a rule that does not declare the start gets in its place. Any use of it is refused."""

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise SmtomError(
            'The choice rule uses the start, so its class must list "start" in `reads`.'
        )


_UNDECLARED_START = _UndeclaredStart()


class ChoiceRule(Assumption):
    """How much an agent is drawn to each place."""

    kinds: ClassVar[dict[str, Any]] = {}
    arguments = ("desire", "belief", "start")
    takes_arguments = "weights"
    readable = (*MIND, *SITUATION)

    @abstractmethod
    def weights(self, desire: Tensor, belief: Tensor, start: Tensor) -> Tensor:
        """[..., place] proportional to P(goal | desire, belief, start).

        Desire [..., place], belief [..., place] and the start's node [...] broadcast together, and
        come in double precision on the CPU. Networks pass beliefs between 0 and 1, and need finite
        gradients. The world itself excludes the start and unreachable places, and normalises.
        """

    @property
    def underflows(self) -> bool:
        """Whether a weight may be too small for double precision, so `log_weights` is needed."""
        return False

    def log_weights(self, desire: Tensor, belief: Tensor, start: Tensor, **read: Any) -> Tensor:
        """[..., place] the logarithms of `weights`, up to a constant for each mind."""
        return safe_log(self.weights(desire, belief, start, **read))

    @property
    def uses_start(self) -> bool:
        """Whether the weights vary with the start. If not, one evaluation serves many trips."""
        return "start" in self.inputs

    def declared_start(self, start: Tensor) -> Tensor:
        """What to pass to `weights` for a start: the start itself only if the rule declares it."""
        return start if self.uses_start else _UNDECLARED_START

    def require_sound(self, facts: Mapping[str, Any] | None = None) -> None:
        """Refuse a rule whose faults would otherwise give wrong numbers, or blame the log.

        It is tried once, on two minds, with the other facts that it reads.
        """
        if "sound" in self._tried:
            return
        ramp = torch.linspace(0, 1, len(self.places), dtype=torch.float64)
        mind = (1 + ramp) / (1 + ramp).sum(), ramp
        desire, belief = (part.clone() for part in mind)
        starts = [*map(self.declared_start, torch.tensor(self.places.nodes[[0, -1]]))]
        first, last = (self.invoke("weights", facts or {}, desire, belief, node) for node in starts)
        if not (torch.is_tensor(first) and first.shape[-1:] == ramp.shape):
            fault = "must return a torch tensor whose last axis is over the places"
        elif not (desire.equal(mind[0]) and belief.equal(mind[1])):
            fault = "must not change its arguments"
        elif not all(weights.isfinite().all() and weights.min() >= 0 for weights in (first, last)):
            fault = "gave a weight that is negative or not finite"
        elif not self._keeps_minds_apart(facts or {}, mind, starts[0], first):
            fault = "mixes the minds of a batch. Reduce over the last axis only"
        else:
            self._tried.add("sound")
            return
        raise SmtomError(f"{type(self).__name__}.weights {fault}. `smtom check` tests more.")

    def _keeps_minds_apart(
        self, facts: Mapping[str, Any], mind: tuple[Tensor, Tensor], start: Tensor, alone: Tensor
    ) -> bool:
        """Whether a mind chooses as it does alone when another stands beside it on a new axis."""
        if is_built_in(self.weights):
            return True
        shape = 2, *[1] * (alone.dim() - 1), -1
        others = normalise(mind[0].flip(0).square()), mind[1].flip(0)
        pair = (torch.stack(both).reshape(shape) for both in zip(mind, others, strict=True))
        together = self.invoke("weights", facts, *pair, start).expand(2, *alone.shape)
        return torch.allclose(normalise(together[0]), normalise(alone), atol=1e-6)


class WithinCategory(ChoiceRule):
    """The paper's rule: a closure moves desire to the open places of the same category."""

    kind = "within-category"
    reads: ClassVar[tuple[str, ...]] = ("desire", "belief")

    @cached_property
    def _members(self) -> Tensor:
        members = [torch.from_numpy(places) for places in self.places.members]
        return pad_sequence(members, batch_first=True, padding_value=len(self.places))

    def weights(self, desire: Tensor, belief: Tensor, start: Tensor) -> Tensor:
        membership = self.places.membership
        any_open = 1 - pad(1 - belief, (0, 1), value=1.0)[..., self._members].prod(-1)
        wanted = desire * belief
        available = wanted @ membership
        scale = (desire @ membership) * any_open / torch.where(available > 0, available, 1.0)
        return (scale @ membership.T).mul_(wanted)  # In place, as these are the largest arrays.


class DistanceCost(WithinCategory):
    """The paper's rule, with each place discounted by how far it is."""

    kind = "distance-cost"
    reads = ("desire", "belief", "start")

    cost_per_km: float = parameter(
        1.0, low=0.0, high=20.0, description="Each kilometre multiplies a weight by exp(−this)."
    )

    @cached_property
    def _cost(self) -> Tensor:
        """[node, place] in nats; zero where out of reach."""
        metres = torch.from_numpy(self.places.distance).nan_to_num(posinf=0.0)
        return self.cost_per_km * metres / 1000

    @cached_property
    def underflows(self) -> bool:
        # A subclass may add to these weights, so their scale must stay as it is.
        return type(self).weights is DistanceCost.weights and bool(self._cost.max() > _STEEP)

    def weights(self, desire: Tensor, belief: Tensor, start: Tensor) -> Tensor:
        if self.underflows:
            return scaled_exp(self.log_weights(desire, belief, start), -1)[0]
        return super().weights(desire, belief, start) * torch.exp(-self._cost[start])

    def log_weights(self, desire: Tensor, belief: Tensor, start: Tensor, **read: Any) -> Tensor:
        if not self.underflows:
            return super().log_weights(desire, belief, start, **read)
        # The start's own place and those out of reach are no goals, and must not set the scale.
        places, node = self.places, start.numpy()
        here = places.own_place[node][..., None] == np.arange(len(places))
        excluded = torch.from_numpy(here | np.isinf(places.distance[node]))
        cost = self._cost[start].masked_fill(excluded, torch.inf)
        return safe_log(super().weights(desire, belief, start)) - cost


class Proportional(ChoiceRule):
    """A closure lowers its whole category: the desire for it moves to all open places."""

    kind = "proportional"
    reads = ("desire", "belief")

    def weights(self, desire: Tensor, belief: Tensor, start: Tensor) -> Tensor:
        return desire * belief
