"""Whether the fast engine may answer for a world: by its structure, and by its density."""

import numpy as np
import torch

from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.assumptions.route_planners import RoutePlanner
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.logs import Agent, Trips
from smtom.bdi.logspace import log_sum
from smtom.bdi.simulate import draw, on_its_own
from smtom.bdi.world import World
from smtom.btom.engines.evidence import route_log_prob
from smtom.btom.engines.fast.limits import OutOfScope, require_whole
from smtom.btom.engines.fast.sampled import SampledBeliefs
from smtom.btom.engines.fast.smc import beliefs_of
from smtom.btom.engines.fast.spells import log_prior
from smtom.btom.engines.general.forward import Forward
from smtom.btom.engines.general.prior import MindPrior
from smtom.btom.preferences import Preferences
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import seeded, stream, threads

_AGENTS, _SPELLS, _MINDS = 2, (3, 2), 3  # On which the densities are compared.
_TOLERANCE = 1e-6  # Nats.


def fast_gap(world: World) -> tuple[str | None, float]:
    """What the fast engine does not cover, in words; or else how far off its log density is.

    A gap that is only rounding is zero.
    """
    try:
        cause = _beyond_structure(world)
        gap = 0.0 if cause else _density_gap(world)
    except OutOfScope as error:
        return error.cause, 0.0
    return cause, gap if gap > _TOLERANCE else 0.0


def general_log_density(world: World, trips: Trips, values: dict[str, torch.Tensor]) -> float:
    """The general engine's log p(values, trips), for one value of every latent site."""
    prior = MindPrior(world)
    table = prior.table({name: values[name] for name in prior.continuous})
    same = torch.ones(len(table.log_prob), dtype=torch.bool)
    for name, listed in table.finite.items():
        same &= (listed == values[name]).reshape(len(same), -1).all(1)
    forward = Forward(world, prior.facts(values), values).through(trips, range(len(trips)))
    of_trips = torch.stack([*forward.log_likelihood, *forward.log_prior]).sum()
    return float(table.log_prob[same].logsumexp(0) + of_trips)


def _beyond_structure(world: World) -> str | None:
    """What puts a world outside the fast engine's structure, in words; None if nothing does."""
    beliefs = world.beliefs
    if world.policy:
        return f"the policy {type(world.policy).__name__}"
    if world.traits:
        return f"the trait {next(iter(world.traits))!r}"
    if type(world.desires) is not DirichletDesires:
        return f"the desires {type(world.desires).__name__}"
    for role in ("start", "choice"):
        if world.reads_mind(role):
            return f"a {role} that reads {', '.join(getattr(world, role).keywords)}"
    for role in ("beliefs", "planner"):
        if keywords := getattr(world, role).keywords:
            return f"{role} reading {', '.join(keywords)}"
    if world.sight and world.choice.underflows:
        return "sight together with so steep a cost of distance"
    if world.listed_beliefs is None:
        if beliefs.switch_rate:
            return "beliefs that are not listed and switch at unknown times"
        if world.sight or beliefs.aware_rate:
            return "beliefs that are not listed, together with sight or aware_rate"
    return None


def _density_gap(world: World) -> float:
    """The greatest difference in log density from the program's, on a few simulated traces.

    A world that the fast engine meets only now and cannot infer raises `OutOfScope`.
    """
    gaps = [0.0]
    with seeded("fast or not"), threads(1), torch.no_grad(), on_its_own():
        prior, program = Preferences(world), MindPrior(world)
        if program.continuous != world.desires.unreported:
            return np.inf
        for agent in _simulated(world):
            x = Preferences(world, 1.0).sample(_MINDS, stream("fast or not", agent.trips.agent))
            ours, theirs = _log_densities(world, prior, program, x, agent)
            gaps += (ours - theirs).abs().where(ours != theirs, 0.0).nan_to_num(np.inf).tolist()
    return max(gaps)


def _simulated(world: World) -> list[Agent]:
    try:
        return draw(world, _AGENTS, _SPELLS, seed="fast or not").log(world)
    except UnsupportedError:
        raise
    except SmtomError:  # A planner that wanders for too long can still be inferred.
        direct = world.replace(planner=Stepwise(temperature=0.1))
        return draw(direct, _AGENTS, _SPELLS, seed="fast or not").log(world)


def _log_densities(
    world: World, prior: Preferences, program: MindPrior, x: torch.Tensor, agent: Agent
) -> tuple[torch.Tensor, torch.Tensor]:
    """[mind] the fast engine's log P(preferences, trips), and the program's."""
    assert agent.labels.belief is not None
    require_whole(world, torch.from_numpy(agent.labels.belief))
    trips, drawn = _with_a_prefix(world, agent.trips), {}
    beliefs = beliefs_of(world, len(x))
    beliefs.condition(trips, len(trips))
    ours = prior.log_density(x) + sum(route_log_prob(world, trips, t) for t in range(len(trips)))
    if isinstance(beliefs, SampledBeliefs):
        first = torch.from_numpy(agent.labels.belief[trips.opens, None]).expand(-1, len(x), -1)
        drawn = {f"belief_{t}": v for t, v in zip(np.flatnonzero(trips.opens), first, strict=True)}
        ours += beliefs.by_spell(prior.desire(x), first).sum(0)
        ours += log_prior(world, first.bool()).sum(0)
    else:
        ours += beliefs.evaluate(prior.desire(x))[0]

    # Every combination of the program's finite sites is followed through the trips.
    table = program.table(prior.sites(x))
    combination, mind = torch.meshgrid(*map(torch.arange, table.log_prob.shape), indexing="ij")
    sites = prior.sites(x[mind.flatten()])
    sites |= {name: values[combination.flatten()] for name, values in table.finite.items()}
    drawn = {name: values[mind.flatten()] for name, values in drawn.items()}
    forward = Forward(world, program.facts(sites), drawn).through(trips, range(len(trips)))
    total = torch.stack([*forward.log_likelihood, *forward.log_prior]).sum(0)
    return ours, log_sum(table.log_prob + total.reshape(table.log_prob.shape), 0)


def _with_a_prefix(world: World, trips: Trips) -> Trips:
    """The trips with the last one cut short, unless that would only cost time or be refused."""
    stepping = not isinstance(world.planner, RoutePlanner)
    if stepping and world.moment.needs_length:
        return trips
    return trips.until(-1, len(trips.paths[-1]) // 2)
