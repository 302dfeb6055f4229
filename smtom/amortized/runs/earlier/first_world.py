"""What can be checked of a run of format 1, which has no digests."""

import tomllib
from pathlib import Path

import torch

from smtom.amortized.networks.prior import PRIOR_AGENTS, prior_minds
from smtom.amortized.networks.wiring import Network
from smtom.amortized.runs.folders import WORLD, damaged

_TABLES = ("characters", "beliefs", "start", "choice", "planner", "moment")
_STANDARD_ERRORS = 6.0


def require_own_world(folder: Path, network: Network) -> None:
    """Refuse a world file that was cut short, or whose places are not the network's.

    The weights include the prior's mean desire and belief at each place, from a simulation. So a
    change of order shows, except between places that the prior treats alike.
    """
    path = folder / WORLD
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if missing := [name for name in _TABLES if name not in tables]:
        raise damaged(path, f"it has no [{missing[0]}]")
    stored = network.usual_desire, network.usual_belief
    for mean, drawn in zip(stored, prior_minds(network.world), strict=True):
        error = (2 * drawn.var(0) / PRIOR_AGENTS).sqrt()
        off = (mean - drawn.mean(0)).abs() > _STANDARD_ERRORS * error + 4 / PRIOR_AGENTS
        if off.any():
            place = network.world.places.ids[int(torch.nonzero(off)[0])]
            raise damaged(path, f"the network was trained with another prior for {place!r}")
