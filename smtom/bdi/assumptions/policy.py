"""A way to act that takes the place of the choice rule and the planner."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from smtom.bdi.assumptions.base import MIND, SITUATION, Assumption


class Policy(Assumption):
    """Which move an agent makes next, given its mind and what it has seen.

    It may also read "previous", the node before this one or -1, and "noticed" [..., thing], whether
    each thing has been seen in this spell. Its "belief" is the one after looking.

    Attributes:
        pauses: whether staying on a node is a move. If so, logs keep their repeated nodes.
        STOP: the move that ends the trip. It has arrived if it stands on an open place.
    """

    kinds: ClassVar[dict[str, Any]] = {}
    readable = (*MIND, "start", "previous", "noticed", *SITUATION)
    pauses: ClassVar[bool] = False
    STOP: ClassVar[int] = -1

    @abstractmethod
    def logits(self, node: Tensor, moves: Tensor, *args: Any, **read: Any) -> Tensor:
        """[..., move] each move from a node [...] is made with probability ∝ exp(this).

        `moves` [..., move] holds the next nodes, then the node itself for a pause, and last `STOP`.
        The world excludes padding, which repeats the node, and barriers that are really shut.

        Args:
            node: [...] the node that the agent stands on.
            moves: [..., move] the moves to choose from.
        """
