"""An agent as one Pyro program. Run forwards it is the simulator, and every observer inverts it.

Each part takes the facts so far and returns them with more. A trip's sites end in its number `t`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options, as_options
from smtom.bdi.facts import Facts
from smtom.bdi.situation import draw_situation
from smtom.bdi.walks.route import Goal, Route
from smtom.bdi.walks.sites import ObservedTrip, sample_route, sample_walk, walk_of
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World

CARRIED = ("own_belief", "noticed", "truth")  # What lasts from one trip of a spell to the next.


def life(world: World, agents: int, spells: Sequence[int], width: int) -> list[Facts]:
    """The facts of each trip of some agents, in spells of the given lengths."""
    trips: list[Facts] = []
    with pyro.plate("agents", agents):
        mind = draw_mind(world) | {"home": pyro.sample("home", world.start.home())}
        for length in spells:
            last = None
            for _ in range(length):
                situation = draw_situation(world, trips, opens=last is None)
                last = draw_trip(world, mind | situation, last, len(trips), width)
                trips.append(last)
    return trips


def draw_mind(world: World) -> Facts:
    """What an agent keeps for life: a character, traits, and the desire that follows from them."""
    character = pyro.sample("character", dist.Categorical(world.character_probs))
    traits = {name: pyro.sample(name, prior) for name, prior in world.priors(character).items()}
    facts = world.facts({"character": character, **traits})
    return facts if world.desire_varies else _with_desire(world, facts, "desire")


def draw_trip(world: World, facts: Facts, last: Facts | None, t: int, width: int = 0) -> Facts:
    """One trip of a mind in a situation. `last` is the spell's last trip, if it has had one."""
    facts = update_mind(world, facts, last, t)
    facts = draw_start(world, facts, None if last is None else world.end_of(last), t)
    facts, _ = act(world, facts, t, width=width)
    return facts | {"seen": pyro.sample(f"seen_{t}", world.moment.seen(facts["route"]))}


def update_mind(world: World, facts: Facts, last: Facts | None, t: int, skipped: int = 0) -> Facts:
    """Desire and belief before a trip, which follows `last` and then `skipped` unseen trips."""
    beliefs = world.beliefs
    if world.desire_varies:
        facts = _with_desire(world, facts, f"desire_{t}")
    if last is None:
        belief = pyro.sample(f"belief_{t}", beliefs.invoke("initial", facts)).double()
        if beliefs.aware_rate:
            belief = torch.where(_event(f"aware_{t}", beliefs.aware_rate), facts["truth"], belief)
    else:
        route = last["route"].expand(*last.only(("own_belief", "route")).shape, -1)
        belief = beliefs.invoke("transition", facts, last["own_belief"], route)
        if isinstance(belief, Options):
            belief = pyro.sample(f"learned_{t}", belief)
        if beliefs.switch_rate:
            switch = _event(f"switch_{t}", beliefs.switch_chance(1 + skipped))
            fresh = pyro.sample(f"belief_{t}", beliefs.invoke("initial", facts)).double()
            belief = torch.where(switch, fresh, belief)
    override = pyro.deterministic(f"override_{t}", belief.new_full(belief.shape[-1:], -1), 1)
    noticed = torch.zeros(belief.shape[-1], dtype=torch.bool) if last is None else last["noticed"]
    acted_on = world.places.told(belief, override)
    return facts | {"own_belief": belief, "belief": acted_on, "noticed": noticed}


def draw_start(
    world: World, facts: Facts, previous: Tensor | None, t: int, observed: Tensor | None = None
) -> Facts:
    """The node where a trip starts, given that where the spell's last one ended."""
    starts = as_options(world.start.invoke("start", facts, facts["home"], previous), 0)
    return facts | {"start": pyro.sample(f"start_{t}", starts, obs=observed)}


def act(
    world: World, facts: Facts, t: int, observed: ObservedTrip | None = None, width: int = 0
) -> tuple[Facts, Walk | None]:
    """A goal and a route to it; or, with sight or a policy, a walk that is decided on the way."""
    if world.decides_on_the_way:
        walk = walk_of(world, facts, width, () if observed is None else observed.gaps)
        facts |= sample_walk(t, walk, observed)
        if observed is not None and observed.prefix_lengths is not None:
            return facts, walk  # No trip follows these prefixes.
        stopped = observed is None or observed.goal is not None
        after = walk.facts_after(facts["route"], f"knows_{t}", stopped=stopped)
        return facts | after.only(CARRIED), walk
    chances = world.choose(facts)
    if "active" in facts:  # A mind that has once had no goal makes no more trips.
        chances = chances * facts["active"][..., None]
    goals = Goal(chances, world.log_choose(facts) if world.choice.underflows else None)
    goal = pyro.sample(f"goal_{t}", goals, obs=None if observed is None else observed.goal)
    facts |= {"goal": goal}
    route = sample_route(f"route_{t}", Route(world, facts, width), observed)
    return facts | {"route": route}, None


class Step(NamedTuple):
    """One trip of every agent."""

    belief: Tensor  # [agent, thing] as acted on, before looking
    goal: Tensor  # [agent] a place, or one past the last for none
    route: Tensor  # [agent, step] nodes, padded with -1
    seen: Tensor  # [agent] how many nodes of it are observed


def model(
    world: World, agents: int = 1, spells: Sequence[int] = (4,) * 8, *, width: int = 512
) -> tuple[Tensor, Tensor, Tensor, list[Step]]:
    """Draw each agent's character, desire and home, and its trips in spells of the given lengths.

    A trip's sites end in its number, counted across spells. `override_<trip>` sets single entries
    of the belief for that trip: intervene with 0 or 1 for those things, and -1 for the rest.

    Args:
        agents: how many agents are drawn at once.
        spells: the number of trips in each spell.
        width: the number of nodes to which routes are padded, so that draws can be stacked.
    """
    trips = life(world, agents, spells, width)
    steps = [Step(*(trip[name] for name in Step._fields)) for trip in trips]
    return trips[0]["character"], trips[0]["desire"], trips[0]["home"], steps


def _with_desire(world: World, facts: Facts, site: str) -> Facts:
    return facts | {"desire": pyro.deterministic(site, world.desires.shares(facts), 1)}


def _event(site: str, chance: float) -> Tensor:
    """[..., 1] whether something happens."""
    happens = dist.Bernoulli(torch.as_tensor(chance, dtype=torch.float64))
    return pyro.sample(site, happens)[..., None] > 0
