"""What a network asks of its encoders."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from smtom.amortized.networks.batches import Prefixes


class Encoders(nn.Module, ABC):
    """Turns the current trip and the agent's other trips into vectors.

    Attributes:
        prefix_width: the size of z, the prefix's embedding.
        history_width: the size of each embedding of history.
    """

    prefix_width: int
    history_width: int

    @abstractmethod
    def prefix(self, prefixes: Prefixes) -> Tensor:
        """[question, cut, prefix_width]."""

    @abstractmethod
    def history(self, history: Any, streams: tuple[str, ...]) -> dict[str, Tensor]:
        """[question, history_width] for each stream asked for: "desire" (z_d) or "recent" (z_r).

        `history` is a `History` under the `online` recipe, and `Contexts` under `paper`.
        """
