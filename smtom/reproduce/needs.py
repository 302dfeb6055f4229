"""What a study declares that it needs, so that the bench can prepare for all studies at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from smtom.amortized.networks.wiring import Network
from smtom.reproduce.plan import SPARSE


@dataclass(frozen=True, eq=False, kw_only=True)
class Needs:
    """The runs, data and exact answers that a study reads.

    Attributes:
        groups: of runs, as `Plan.models` names them.
        all_seeds: whether it reads more than the first seed.
        edits: the families for which it needs exact answers.
        needs: what a given run must have: a "desire channel", a "belief channel", any "channel",
            a "belief head", or "rivals", which none has.
        labels: whether it needs true desires and beliefs.
        train: whether it reads the train split.
        walks: whether it has the planner walk trips again, given only their starts and goals.
    """

    groups: Sequence[str] = ("main",)
    all_seeds: bool = False
    regimes: Sequence[str] = (SPARSE,)
    splits: Sequence[str] = ("test", "test_new_agent")
    edits: Sequence[str] = ()
    needs: str = ""
    labels: bool = True
    train: bool = False
    walks: bool = False


def parts_of(network: Network) -> set[str]:
    """Those of the values of `Needs.needs` that a network has."""
    parts = {f"{channel} channel" for channel in network.channels()}
    if parts:
        parts.add("channel")
    if network.belief_from:
        parts.add("belief head")
    return parts
