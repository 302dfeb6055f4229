"""Whether a shortcut may answer: by the world's structure, and by its density on the log."""

from dataclasses import replace

import numpy as np
import torch

from smtom.bdi.assumptions.base import is_built_in
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.assumptions.options import pick
from smtom.bdi.assumptions.route_planners import RoutePlanner
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.conditioned import observed_mind
from smtom.bdi.logs import Agent, Trips
from smtom.bdi.logspace import log_sum
from smtom.bdi.simulate import draw, repeatably
from smtom.bdi.world import World
from smtom.btom.engines.choices import ListedMinds, blocks
from smtom.btom.engines.enumeration import Enumeration, finite_values
from smtom.btom.engines.evidence import route_log_prob
from smtom.btom.engines.fast.limits import OutOfScope, require_whole
from smtom.btom.engines.fast.sampled import SampledBeliefs
from smtom.btom.engines.fast.smc import beliefs_of
from smtom.btom.engines.fast.spells import log_prior
from smtom.btom.engines.general.forward import Forward
from smtom.btom.engines.general.prior import MindPrior
from smtom.btom.preferences import Preferences
from smtom.errors import ImpossibleTripError, SmtomError, UnsupportedError
from smtom.randomness import stream

_AGENTS, _SPELLS, _MINDS = 2, (3, 2), 3  # On which the densities are compared.
_TOLERANCE = 1e-6  # Nats.
_EVERY = 32  # Trips, of which the closed form is checked on one.


def fast_gap(world: World, trips: Trips | None = None) -> tuple[str | None, float]:
    """What the fast engine does not cover, in words; or else how far off its log density is.

    The densities are compared on an agent's trips, or else on a few simulated ones. A gap that is
    only rounding is zero.
    """
    try:
        cause = "a trip with no start" if trips and trips.is_trace else _beyond_structure(world)
        gap = 0.0 if cause else _density_gap(world) if trips is None else _gap_on(world, trips)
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
    with repeatably("fast or not"):
        prior, program = Preferences(world), MindPrior(world)
        if program.continuous != world.desires.unreported:
            return np.inf
        for agent in _simulated(world):
            x = Preferences(world, 1.0).sample(_MINDS, stream("fast or not", agent.trips.agent))
            ours, theirs = _log_densities(world, prior, program, x, agent)
            gaps.append(_gap(ours, theirs))
    return max(gaps)


def _gap_on(world: World, trips: Trips) -> float:
    """The same for the likelihood of one agent's trips, under a mind of each character."""
    with repeatably("fast or not"):
        prior, character = Preferences(world, 1.0), torch.arange(len(world.characters))
        x, last = prior.sample(len(character), stream("fast or not")), len(trips) - 1
        sites = {"character": character, **prior.sites(x)}
        with Enumeration(1, rank=1, given=sites, scoring=False):
            mind = observed_mind(world)
        first = _opening_beliefs(world, trips, len(x))
        forward = Forward(world, mind, _as_sites(trips, first)).through(trips, range(last))
        gaps = []
        for own in _endings(world, trips):
            theirs = torch.stack(forward.copy().through(own, range(last, last + 1)).log_likelihood)
            ours = _fast_log_likelihood(world, own, prior.desire(x), first)
            gaps.append(_gap(ours, theirs.sum(0)))
    return max(gaps)


def known_agrees_on(world: World, trips: Trips) -> bool:
    """Whether the closed form gives the program's likelihood to some trips, the last among them.

    It costs far less a trip than the program, which is why they are not all compared. Only a
    user's own assumption can differ on some trips and not on simulated ones.
    """
    if trips.is_trace:
        return False
    if all(is_built_in(type(one)) for one in world.assumptions.values()):
        return True
    rows = np.flatnonzero(trips.goals >= 0)[::-_EVERY][::-1].copy()
    with repeatably("closed form"):
        minds = ListedMinds(world)
        mind = minds.facts.only(set(minds.facts) - {"belief"})
        if not world.desire_varies:
            mind |= {"desire": world.desires.invoke("desire", mind)}
        for block in blocks(world, [trips], [rows]):
            ours = block.of_own_goals(minds.odds(block))
            for trip, own in zip(block.number.tolist(), ours, strict=True):
                forward = Forward(world, mind, {})
                for entered in sorted({trip - int(trips.spell_positions[trip]), trip}):
                    forward.enter(trips, entered)  # No trip between them changes a listed mind.
                theirs = forward.observe(trips, trip)
                if _gap(own + route_log_prob(world, trips, trip), theirs) > _TOLERANCE:
                    return False
    return True


def _gap(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    return float((ours - theirs).abs().where(ours != theirs, 0.0).nan_to_num(np.inf).max())


def _endings(world: World, trips: Trips) -> list[Trips]:
    """The trips; and if the last is under way, and may show nothing yet, with it made whole."""
    allowed = world.planner.allowed[trips.starts[-1]]
    if trips.goals[-1] >= 0 or world.sight or not allowed.any():
        return [trips]
    visited = np.isin(np.arange(len(allowed)), trips.goals[trips.spells == trips.spells[-1]])
    goal = pick(allowed * (1 + 1e6 * torch.from_numpy(visited).double()), (1,)).numpy()
    try:
        route = world.planner.sample(trips.starts[-1:], goal)[0]
    except SmtomError:  # It wanders for too long.
        return [trips]
    paths, goals = [*trips.paths[:-1], route[route >= 0]], np.append(trips.goals[:-1], goal)
    gaps = {number: own for number, own in trips.gaps.items() if number != trips.numbers[-1]}
    return [trips, replace(trips, paths=paths, goals=goals, gaps=gaps)]


def _opening_beliefs(world: World, trips: Trips, minds: int) -> torch.Tensor | None:
    """[spell, mind, thing] draws with each spell's goals open; None if beliefs are summed out."""
    initial = world.beliefs.initial()
    if finite_values(initial):
        return None
    first, arrived = initial.sample([int(trips.opens.sum()), minds]).double(), trips.goals >= 0
    first[trips.spells[arrived], :, trips.goals[arrived]] = 1
    require_whole(world, first)
    return first


def _as_sites(trips: Trips, first: torch.Tensor | None) -> dict[str, torch.Tensor]:
    openings = np.flatnonzero(trips.opens)
    return {} if first is None else {f"belief_{t}": v for t, v in zip(openings, first, strict=True)}


def _fast_log_likelihood(
    world: World, trips: Trips, desire: torch.Tensor, first: torch.Tensor | None
) -> torch.Tensor:
    """[mind] of some trips, routes included, given the beliefs `first` if those are sampled."""
    beliefs = beliefs_of(world, len(desire))
    try:
        beliefs.condition(trips, len(trips))
    except ImpossibleTripError:
        return desire.new_full([len(desire)], -torch.inf)
    routes = sum(route_log_prob(world, trips, trip) for trip in range(len(trips)))
    if isinstance(beliefs, SampledBeliefs) and first is not None:
        return routes + beliefs.by_spell(desire, first).sum(0)
    return routes + beliefs.evaluate(desire)[0]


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
    trips = _with_a_prefix(world, agent.trips)
    ours, first = prior.log_density(x), None
    if not finite_values(world.beliefs.initial()):
        first = torch.from_numpy(agent.labels.belief[trips.opens, None]).expand(-1, len(x), -1)
        ours += log_prior(world, first.bool()).sum(0)
    ours += _fast_log_likelihood(world, trips, prior.desire(x), first)

    # Every combination of the program's finite sites is followed through the trips.
    table = program.table(prior.sites(x))
    combination, mind = torch.meshgrid(*map(torch.arange, table.log_prob.shape), indexing="ij")
    sites = prior.sites(x[mind.flatten()])
    sites |= {name: values[combination.flatten()] for name, values in table.finite.items()}
    drawn = {name: values[mind.flatten()] for name, values in _as_sites(trips, first).items()}
    forward = Forward(world, program.facts(sites), drawn).through(trips, range(len(trips)))
    total = torch.stack([*forward.log_likelihood, *forward.log_prior]).sum(0)
    return ours, log_sum(table.log_prob + total.reshape(table.log_prob.shape), 0)


def _with_a_prefix(world: World, trips: Trips) -> Trips:
    """The trips with the last one cut short, unless that would only cost time or be refused."""
    stepping = not isinstance(world.planner, RoutePlanner)
    if stepping and world.moment.needs_length:
        return trips
    return trips.until(-1, len(trips.paths[-1]) // 2)
