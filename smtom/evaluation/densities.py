"""Whether each engine's density is the simulator's own, on traces of the simulator."""

import pyro

from smtom.bdi.conditioned import conditioned
from smtom.bdi.model import life
from smtom.bdi.simulate import as_draws, on_its_own
from smtom.bdi.world import World
from smtom.btom.engines import fast_gap, general_log_density
from smtom.evaluation.contracts import BrokenContractError

_TRACES, _SPELLS = 4, (3, 2)
_ROUNDING = 1e-4  # Nats. A trait's prior may be in single precision.


def general_density(world: World) -> None:
    """With all latent sites fixed, the engine scores a simulated agent as the simulator did."""
    for _ in range(_TRACES):
        with on_its_own():
            trace = pyro.poutine.trace(life).get_trace(world, 1, _SPELLS, 0)
        draws = as_draws(world, trace.nodes["_RETURN"]["value"], 1, _SPELLS)
        if (draws.goal < 0).any():  # A log shows less of such a trip than the simulator drew.
            continue
        trips = draws.log(world)[0].trips
        with on_its_own():
            sites = pyro.poutine.trace(conditioned(world, trips)).get_trace()
        scored = {name for name, site in sites.nodes.items() if site["type"] == "sample"}
        values = {name: trace.nodes[name]["value"] for name in sites.stochastic_nodes}
        simulators = trace.log_prob_sum(lambda name, _, scored=scored: name in scored)
        gap = general_log_density(world, trips, values) - float(simulators)
        if not abs(gap) < _ROUNDING:
            raise BrokenContractError(f"They differ by {abs(gap):.2g} nats on a simulated agent.")


def fast_density(world: World) -> str | None:
    """Where the fast engine's structure fits, its density is the program's. Returns a remark."""
    cause, gap = fast_gap(world)
    if cause:
        return f"Not used: it does not cover {cause}."
    if gap:
        raise BrokenContractError(f"They differ by {gap:.2g} nats, so the general engine answers.")
    return None
