"""What each kind of assumption must satisfy, as tests that take a world.

A test raises `BrokenContractError`, or else returns a p-value if it is statistical.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi.assumptions.options import as_options
from smtom.bdi.facts import Facts
from smtom.bdi.model import life
from smtom.bdi.simulate import on_its_own
from smtom.bdi.walks.route import Route
from smtom.bdi.walks.sites import walk_of
from smtom.bdi.walks.walk import Walk
from smtom.bdi.world import World
from smtom.btom.preferences import Preferences
from smtom.stats.goodness import goodness_of_fit

_DRAWS = 4000
_PAIRS = 8  # Of start and goal, half of them close together so that whole routes repeat.
_ENTRIES = "A belief's entries must be floats from 0.0 for closed to 1.0 for open."
_Case = tuple[list[Any], Callable[[Any], float]]


class BrokenContractError(Exception):
    """An assumption does not keep to its interface."""


def desires(world: World) -> None:
    """A desire is a share for each place."""
    desire = _facts(world)["desire"]
    valid = desire.shape == (len(world.places),) and desire.min() >= 0
    _require(valid and abs(desire.sum() - 1) < 1e-5, "A desire must be shares that sum to one.")


def initial_beliefs(world: World) -> float:
    """Beliefs are vectors of numbers from 0 to 1, drawn as they are scored."""
    initial = world.beliefs.invoke("initial", _facts(world, "beliefs"))
    drawn = initial.sample([5 * _DRAWS])
    things = len(world.places.things)
    _require(drawn.shape[1:] == (things,), "A belief needs one entry for each place and barrier.")
    _require(_are_beliefs(drawn), _ENTRIES)
    _require(initial.log_prob(drawn[:3]).shape == (3,), "Score whole beliefs: add .to_event(1).")
    if not initial.support.is_discrete:
        return np.nan
    return goodness_of_fit([_case(initial, drawn)])


def transitions(world: World) -> None:
    """A transition depends only on the agent's own belief and route."""
    if world.task is None:
        routes = torch.from_numpy(world.planner.sample(*_pairs(world)))
    else:
        routes = walk_of(world, _facts(world)).sample((_PAIRS,))[:, 1:]
    facts = _facts(world, "beliefs")
    beliefs = world.beliefs.invoke("initial", facts).sample([len(routes)]).double()
    beliefs = torch.cat([beliefs, torch.zeros_like(beliefs).expand(4, -1, -1).flatten(0, 1)])
    routes = torch.nn.functional.pad(routes, (0, 1), value=-1).repeat(5, 1)

    def expected(belief: Tensor, route: Tensor) -> Tensor:
        given = belief.clone()
        after = as_options(world.beliefs.transition(given, route, **world.beliefs.read(facts)), 1)
        _require(torch.equal(given, belief), "`transition` must not change its argument.")
        _require(_are_beliefs(after.values), _ENTRIES)
        return (after.values * after.probs[..., None]).sum(-2).expand_as(belief)

    alone = [expected(b[None], r[None, r >= 0]) for b, r in zip(beliefs, routes, strict=True)]
    _require(
        torch.allclose(expected(beliefs, routes), torch.cat(alone)),
        "The result changes between calls, or with padding or other agents. Ignore nodes of -1, "
        "and return `Options` for a change that is random.",
    )


def starts(world: World) -> float:
    """Homes and starts are nodes, drawn as they are scored."""
    homes, previous = world.start.home(), torch.from_numpy(world.places.nodes[-1:])
    start_after = partial(world.start.invoke, "start", _facts(world, "start"), homes.sample((1,)))
    found = [homes, start_after(None), start_after(previous)]
    cases = []
    for start in found:
        options = as_options(start, 0)
        drawn = options.sample((_DRAWS,)).flatten()
        on_map = 0 <= drawn.min() <= drawn.max() < len(world.streets)
        _require(
            on_map and not drawn.is_floating_point(),
            "Homes and starts must be nodes, as indices in `places.streets.ids`.",
        )
        cases.append(_case(options, drawn))
    return goodness_of_fit(cases)


def choice_weights(world: World) -> None:
    """Weights are finite, not negative, and the same in a batch as alone."""
    desire, belief, start = _minds(world)
    given = desire.clone(), belief[:, None].clone(), start[:, None, None]
    weights = partial(world.choice.invoke, "weights", _facts(world, "choice"))
    together = weights(*given)
    untouched = torch.equal(given[0], desire) and torch.equal(given[1][:, 0], belief)
    _require(untouched, "`weights` must not change its arguments.")
    _require(
        together.isfinite().all() and together.min() >= 0, "A weight is negative or not finite."
    )
    alone = [weights(d, b, s) for s in start for b in belief for d in desire]
    shape = len(start), len(belief), *desire.shape
    _require(
        torch.allclose(together.expand(shape), torch.stack(alone).reshape(shape)),
        "The weights change between calls, or with the batch. Reduce over the last axis only.",
    )


def choice_gradients(world: World) -> None:
    """Gradients are finite, at fractional beliefs and at extreme ones."""
    desire, belief, start = _minds(world)
    read = world.choice.read(_facts(world, "choice"))
    chances = world.goal_probs(
        desire.requires_grad_(), belief.requires_grad_()[:, None], start[0], **read
    )
    _require(chances.requires_grad, "The weights have no gradient. Use torch operations only.")
    slopes = torch.autograd.grad(chances.square().sum(), [desire, belief], materialize_grads=True)
    _require(
        all(slope.isfinite().all() for slope in slopes),
        "A gradient is not finite. Keep zeros out of roots, logarithms and denominators.",
    )


def routes(world: World) -> float:
    """Routes follow edges from start to goal, and are drawn as they are scored."""
    cases = []
    for start, goal, route, drawn in _routes(world):
        ends = drawn[np.arange(len(drawn)), (drawn >= 0).sum(1) - 1]
        arrives = (drawn[:, 0] == start).all() and (world.places.at_node[ends] == goal).all()
        _require(arrives, "A route does not begin on its start, or does not end on its goal.")
        joined = (world.streets.edges(drawn) >= 0) | (drawn[:, 1:] < 0)
        _require(
            joined.all() or not world.places.has_map,
            "A route jumps between nodes that no edge joins.",
        )
        outcomes = [_outcome(nodes) for nodes in drawn]
        cases.append((outcomes, partial(_whole_probability, route)))
    return goodness_of_fit(cases)


def prefixes(world: World) -> float:
    """Prefixes are observed as often as their likelihood says."""
    cases = []
    for *_, route, drawn in _routes(world):
        cases.append((_sightings(world, drawn), partial(_prefix_probability, route)))
    return goodness_of_fit(cases)


def walks(world: World) -> float:
    """Trips that are decided on the way, and their prefixes, occur as often as they are scored."""
    cases: list[_Case] = []
    for _ in range(_PAIRS // 2):
        walk = walk_of(world, _facts(world))
        drawn = walk.sample((_DRAWS,)).numpy()
        cases.append(([_outcome(value) for value in drawn], partial(_whole_probability, walk)))
        routes = walk.sample((_DRAWS,)).numpy()[:, 1:]
        cases.append((_sightings(world, routes), partial(_prefix_probability, walk)))
    return goodness_of_fit(cases)


def moments(world: World) -> None:
    """A moment's probabilities broadcast, and sum to one at most."""
    lengths = np.array([2, 3, 10, 100, 1000])
    for length, together in zip(lengths, world.moment.table(lengths), strict=True):
        seen = np.arange(1, length + 1)
        chance = [world.moment.probability(np.array(n), np.array(length)) for n in seen]
        valid = np.min(chance) >= 0 and np.sum(chance) <= 1 + 1e-6
        _require(valid, f"For {length} nodes, a probability is negative or their sum exceeds one.")
        _require(np.allclose(together[seen], chance), "The probabilities change with the batch.")


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise BrokenContractError(message)


def _are_beliefs(values: Tensor) -> bool:
    return values.is_floating_point() and bool(((values >= 0) & (values <= 1)).all())


def _facts(world: World, role: str | None = None) -> Facts:
    """Those of one simulated agent as it sets out; none for a role that reads none."""
    if role is not None and not getattr(world, role).keywords:
        return world.facts({})
    with on_its_own():
        trips = life(world, 1, [2], 0)
    known = set(trips[1]) - {"goal", "route", "seen", "active"}
    facts = trips[1].only(known) | trips[0].only(["noticed"])
    return facts.take((1,), np.array(0))


def _case(distribution: TorchDistribution, drawn: Tensor) -> _Case:
    values, outcomes = drawn.unique(dim=0, return_inverse=True)
    return outcomes.tolist(), lambda row: float(distribution.log_prob(values[row]).exp())


def _minds(world: World) -> tuple[Tensor, Tensor, Tensor]:
    """Desires [3, place]; beliefs [belief, place], fractional, drawn and extreme; two starts."""
    prior, places = Preferences(world), world.places
    desire = prior.desire(prior.sample(3, np.random.default_rng(int(torch.randint(2**31, ())))))
    initial = world.beliefs.invoke("initial", _facts(world, "beliefs"))
    drawn = initial.sample([2]).double()[:, : len(places)]
    extreme = [1 - places.membership.T[:2], 0 * drawn[:1], 1 + 0 * drawn[:1]]
    belief = torch.cat([torch.rand_like(drawn), drawn, *extreme])
    return desire, belief, torch.from_numpy(_pairs(world)[0][-2:])


def _pairs(world: World) -> tuple[np.ndarray, np.ndarray]:
    """Starts [pair] and goals [pair] that the planner allows."""
    if not world.places.has_map:
        start = torch.randint(len(world.streets), (_PAIRS,)).numpy()
        return start, torch.randint(len(world.places), (_PAIRS,)).numpy()
    start, goal = world.planner.allowed.numpy().nonzero()
    _require(len(start), "The planner reaches no place from any node.")
    nearest = np.argsort(world.places.distance[start, goal])[: 20 * len(world.places)]
    near = nearest[torch.randint(len(nearest), (_PAIRS // 2,)).numpy()]
    chosen = np.append(near, torch.randint(len(start), (_PAIRS // 2,)).numpy())
    return start[chosen], goal[chosen]


def _routes(world: World) -> Iterator[tuple[int, int, Route, np.ndarray]]:
    """Starts and goals, each with the distribution of its routes, and some draws [draw, step]."""
    for start, goal in np.column_stack(_pairs(world)).tolist():
        ends = {"start": torch.tensor(start), "goal": torch.tensor(goal)}
        route = Route(world, _facts(world, "planner") | ends, 0)
        yield start, goal, route, route.sample((_DRAWS,)).numpy()


def _outcome(padded: np.ndarray) -> bytes:
    return padded[padded >= 0].astype(np.int64).tobytes()


def _sightings(world: World, routes: np.ndarray) -> list[bytes]:
    """A prefix of each route. One that ends unobserved is empty, and never makes a cell."""
    seen = world.moment.seen(torch.from_numpy(routes)).sample().tolist()
    return [_outcome(route[:count]) for route, count in zip(routes, seen, strict=True)]


def _whole_probability(trips: Route | Walk, value: bytes) -> float:
    return _chance(float(trips.log_prob(torch.tensor(np.frombuffer(value, np.int64)))))


def _prefix_probability(trips: Route | Walk, prefix: bytes) -> float:
    if not prefix:
        return 1e-300
    path = np.frombuffer(prefix, np.int64).copy()
    return _chance(float(trips.prefix_log_prob(path, np.array([len(path)]))))


def _chance(log_probability: float) -> float:
    # Long routes may be too unlikely for double precision, and are possible all the same.
    return float(np.exp(max(log_probability, -690.0))) if log_probability > -np.inf else 0.0
