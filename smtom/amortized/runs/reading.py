"""What a network makes of one agent's trips, as arrays whose channels can be edited."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.networks.batches import Batch, Prefixes
from smtom.amortized.networks.mind import Mind
from smtom.amortized.networks.numerics import single_precision
from smtom.amortized.networks.wiring import Encoded, Network
from smtom.bdi.observer import Attribution
from smtom.errors import SmtomError


@dataclass(frozen=True, eq=False)
class Reading:
    """A network's channels and prefix embeddings for one agent."""

    network: Network
    prefixes: Prefixes
    encoded: Encoded
    strangeness: Tensor | None  # `Familiarity.of_history`

    @classmethod
    def of(cls, network: Network, batch: Batch) -> "Reading":
        """Encode a batch."""
        with single_precision():
            strangeness = network.familiarity.of_history(batch) if network.familiarity else None
            return cls(network, batch.prefixes, network.encode(batch), strangeness)

    def attribution(self, *, now: bool = False) -> Attribution:
        """All that the network says."""
        with single_precision():
            logits = self.goal_logits(self.mind).double().numpy()
        with np.errstate(invalid="ignore"):  # A trip that is left no goal gets NaN.
            return Attribution.of_logits(
                logits,
                closed=self.closed,
                desire=self.desire,
                extras=self.trust(),
                traits=self.traits,
                now=self._now() if now else {},
            )

    @property
    def mind(self) -> Mind:
        """The channels, as tensors."""
        return self.encoded.mind

    @property
    def z(self) -> Tensor:
        """[trip, reveal, width] the prefixes' embeddings."""
        return self.encoded.z

    @property
    def start(self) -> Tensor:
        """[trip] nodes."""
        return self.prefixes.nodes[:, 0]

    @property
    def desire(self) -> np.ndarray | None:
        """[trip, place] π̂."""
        return None if self.mind.desire is None else self.mind.desire.double().numpy()

    @property
    def belief(self) -> np.ndarray | None:
        """[trip, thing] b̂ as the goal head gets it: 1 for open, with the loss's weighting."""
        return None if self.mind.belief is None else self.mind.belief.double().numpy()

    @property
    def closed(self) -> np.ndarray | None:
        """[trip, thing] P(closed), with the loss's weighting of closed places undone."""
        if self.encoded.belief is None:
            return None
        return _closed(self.encoded.belief.double() + self.network.closed_weight.double().log())

    @property
    def traits(self) -> dict[str, np.ndarray]:
        """[trip, ...] the expected value of each trait that the world reports."""
        return self._traits(self.mind.traits)

    def goal(
        self, *, desire: np.ndarray | None = None, belief: np.ndarray | None = None
    ) -> np.ndarray:
        """[trip, reveal, place] with channels [trip, ...] replaced; NaN if no goal is left."""
        with single_precision():
            return _shares(self.goal_logits(self._edited(desire, belief)))

    def choice(
        self,
        nodes: np.ndarray,
        *,
        desire: np.ndarray | None = None,
        belief: np.ndarray | None = None,
    ) -> np.ndarray:
        """[trip, place] the choice rule alone, at nodes [trip]; zeros if no goal is left."""
        with single_precision():
            mind = self._edited(desire, belief)
            return self.network.choice(mind, torch.tensor(nodes).long()).numpy()

    def goal_logits(self, mind: Mind) -> Tensor:
        """[trip, reveal, place] for a mind that may have been edited."""
        return self.network.goal(mind, self.z, self.start)

    def _now(self) -> dict[str, np.ndarray]:
        """[trip, reveal, ...] the intention, and as much of the mind as the model has."""
        if not self.network.now_head:
            return {"intention": self.goal()}
        with single_precision():
            _, course = self.network.output(self.encoded, self.start)
            now = self.network.now(self.prefixes, self.encoded, self.goal_logits(self.mind), course)
        found = {"intention": _shares(now.intention), **self._traits(now.traits)}
        if self.mind.belief is not None:
            found["closed"] = _closed(now.belief)
        if self.mind.desire is not None:
            found["desire"] = _shares(now.desire)
        return found

    def trust(self) -> dict[str, np.ndarray]:
        """[trip, reveal] `trusted` and `Familiarity`'s `doubt`, if the run can tell."""
        if not self.network.familiarity:
            return {}
        with single_precision():
            doubt = self.network.familiarity(self.prefixes, self.strangeness)
        return {"trusted": doubt == "", "doubt": doubt}

    def _traits(self, codes: Tensor | None) -> dict[str, np.ndarray]:
        if not self.network.trait_head or codes is None:
            return {}
        means = self.network.trait_head.means(codes)
        return {name: means[name].numpy() for name in self.network.world.traits}

    def _edited(self, desire: np.ndarray | None, belief: np.ndarray | None) -> Mind:
        mind = self.mind
        for name, values in {"desire": desire, "belief": belief}.items():
            if values is None:
                continue
            if name not in self.network.channels():
                raise SmtomError(f"The model {self.network.name!r} has no {name} channel to edit.")
            edited: Any = torch.tensor(values).float().expand_as(getattr(mind, name))
            mind = mind._replace(**{name: edited})
        return mind


def _shares(logits: Tensor) -> np.ndarray:
    return logits.double().softmax(-1).numpy()


def _closed(log_odds: Tensor) -> np.ndarray:
    """From the log-odds of being open. In single precision, 1 − b̂ is zero below 6e-8."""
    return (-log_odds.double().clamp(max=700)).sigmoid().numpy()
