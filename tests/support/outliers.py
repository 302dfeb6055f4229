"""Agents that the prior does not expect, each with a posterior that is worked out here.

A case gives a world, a log, and exact values [trip, ...] for fields of `infer` at half reveal.
"""

from itertools import product

import networkx as nx
import numpy as np
import pyro.distributions as dist
import torch
from scipy.special import expit, gammaln, log_expit, softmax
from scipy.stats import beta, norm, t

import smtom

LIVE = smtom.LiveMoment()
FORK = smtom.grid_world("A.B", sight=None).replace(moment=LIVE)
PRIORS = {}  # The traits of `Leaning`, and its chance of A, by name.


def _log(world, paths, **fields):
    return smtom.read_log([{"agent_id": "a", "path": path, **fields} for path in paths], world)


def _means(log_prior, log_likelihoods, values):
    """[trip + 1, ...] posterior means of values [point, ...], after each likelihood [point]."""
    return softmax(np.cumsum([log_prior, *log_likelihoods], axis=0), axis=1) @ values


class Leaning(smtom.Desires):
    """Its traits say how much A is wanted rather than B."""

    kind = "leaning"
    name: str

    @property
    def reads(self):
        return tuple(PRIORS[self.name][0])

    def traits(self, character):
        return PRIORS[self.name][0]

    def desire(self, **traits):
        chance = PRIORS[self.name][1](**traits)
        return torch.stack([chance, 1 - chance], -1)


def leaning(name, priors, chance, goals, points, log_prior):
    """A case at the fork, by quadrature over points {trait: [point]}."""
    PRIORS[name] = priors, chance
    world = FORK.replace(desires=Leaning(name=name))
    of_a = chance(**{n: torch.tensor(values) for n, values in points.items()}).numpy()
    with np.errstate(divide="ignore"):
        logs = [np.log(of_a if goal == "A" else 1 - of_a) for goal in goals]
    exact = {"desire": _means(log_prior, logs, np.column_stack([of_a, 1 - of_a]))[:-1]}
    for trait, values in points.items():
        means = _means(log_prior, logs, values)
        exact |= {trait: means[:-1], f"{trait}_hindsight": np.full(len(goals), means[-1])}
    return world, _log(world, [[(0, 1), (0, 0 if g == "A" else 2)] for g in goals]), exact


def beyond_a_threshold():
    """All but one agent in 30,000 behave alike, so the weights never grow uneven by themselves."""
    x = np.linspace(-8, 9, 8001)

    def chance(x):
        return 0.1 + 0.85 * torch.sigmoid(20 * (x - 4))

    return leaning(
        "threshold", {"x": dist.Normal(0.0, 1.0)}, chance, "A" * 8, {"x": x}, norm.logpdf(x)
    )


def rare_type():
    """One agent in a million is of the second type, beside a trait that hardly matters."""
    x, rare = (a.ravel() for a in np.meshgrid(np.linspace(-6, 6, 601), [0.0, 1.0]))
    priors = {"x": dist.Normal(0.0, 1.0), "rare": dist.Bernoulli(torch.tensor(1e-6).double())}

    def chance(x, rare):
        return torch.sigmoid(0.1 * x - 2.5 + 6 * rare)

    log_prior = norm.logpdf(x) + np.log(np.where(rare > 0, 1e-6, 1 - 1e-6))
    return leaning("rare", priors, chance, "A" * 8, {"x": x, "rare": rare}, log_prior)


def with_an_atom():
    """Half of the agents have no bias at all."""
    x = np.append(0, np.linspace(-6, 10, 1600))
    prior = dist.ZeroInflatedDistribution(dist.Normal(2.0, 1.0), gate=torch.tensor(0.5))
    log_prior = np.log(np.append(1, softmax(norm.logpdf(x[1:], 2))))
    return leaning("atom", {"x": prior}, lambda x: x.sigmoid(), "AAB", {"x": x}, log_prior)


def on_the_edges(concentration=0.1):
    """In single precision, many draws of this prior round to one."""
    x = beta.ppf((np.arange(20_000) + 0.5) / 20_000, concentration, concentration)
    priors = {"x": dist.Beta(concentration, concentration)}
    return leaning("edges", priors, lambda x: 0.1 + 0.8 * x, "ABAB", {"x": x}, np.zeros(len(x)))


def in_a_heavy_tail():
    """Her trait is 13 units out, where its posterior falls off as slowly as the prior."""
    x, priors = np.linspace(-200, 200, 40_001), {"x": dist.StudentT(5.0, 0.0, 1.0)}
    return leaning("heavy", priors, lambda x: (x - 9).sigmoid(), "AAAA", {"x": x}, t.logpdf(x, 5))


def under_a_rule_that_overflows():
    """No agent has a trait of 710, but a scout may."""
    z, priors = np.linspace(-5, 5, 2001), {"x": dist.LogNormal(0.0, 1.0)}

    def chance(x):
        return x.exp() / (x.exp() + 3)

    return leaning("overflow", priors, chance, "ABB", {"x": np.exp(z)}, norm.logpdf(z))


def on_a_comb():
    """One value in fifty would take her to A, and those are scattered finely."""
    x = (np.arange(500_000) + 0.5) / 500_000

    def chance(x):
        return 0.5 * (1000 * x % 1 < 0.02).double()

    priors = {"x": dist.Uniform(torch.tensor(0.0).double(), 1.0)}
    return leaning("comb", priors, chance, "AB", {"x": x}, np.zeros(len(x)))


class Hurried(smtom.Stepwise):
    kind = "seldom-hurried"
    reads = ("hurry",)

    def traits(self, character):
        return {"hurry": dist.LogNormal(0.0, 0.25)}

    def adjust(self, log_probs, options, goal, *, hurry):
        return log_probs * hurry[..., None]


class Even(smtom.Desires):
    kind = "even"

    def desire(self):
        return torch.full((len(self.places),), 1 / len(self.places)).double()


def in_the_tail(steps=60, trips=6):
    """She never turns back, though a step forwards has the chance sigmoid(hurry) only."""
    world = smtom.grid_world("A" + "." * (steps - 1) + "B", sight=None)
    world = world.replace(planner=Hurried(temperature=2), desires=Even(), moment=LIVE)
    z = np.linspace(-5, 14, 20_001)
    hurry, seen = np.exp(z / 4), round((steps + 1) / 2)
    whole, half = ((count - 1) * log_expit(hurry) for count in (steps, seen - 1))
    means = _means(norm.logpdf(z), [whole] * trips, hurry)
    now = _means(norm.logpdf(z) + half, [whole] * trips, hurry)
    exact = {
        "hurry": means[:-1],
        "hurry_now": now[:-1],
        "hurry_hindsight": np.full(trips, means[-1]),
    }
    return world, _log(world, [[(0, c) for c in range(steps + 1)]] * trips), exact


def behind_shut_doors(doors=5):
    """She passes every corridor and goes round by the gap. All beliefs are listed for the truth."""
    wall = "#." * doors + "##."
    rows = ["A" + "." * (2 * doors - 1) + "B..", wall, "", wall, wall, "." * len(wall)]
    rows[2] = "".join(f"#{door + 1}" for door in range(doors)) + "##."
    world = smtom.grid_world("\n".join(rows), sight=None).replace(
        sight=smtom.RadiusSight(metres=0),
        moment=LIVE,
        planner=smtom.Stepwise(temperature=0.4),
        beliefs=smtom.IndependentClosures(),
        desires=Even(),
    )
    things, last = world.places.things, len(wall) - 1
    sets = [[*np.compress(shut, things)] for shut in product([0, 1], repeat=len(things))]
    closed = {f"b{number}": [*map(str, own)] for number, own in enumerate(sets)}
    weights = {name: (0.135 / 0.865) ** len(own) for name, own in closed.items()}
    listed = world.replace(beliefs=smtom.Catalogue(closed=closed, weights=weights))
    path = [(5, c) for c in range(1, last)] + [(r, last) for r in range(5, 0, -1)]
    paths = [path + [(0, c) for c in range(last, -1, -1)]] * 2
    exact = answers(smtom.Posterior(listed), _log(listed, paths, really_closed=[]))
    fields = ("intention", "closed", "closed_now", "closed_hindsight")
    return world, _log(world, paths, really_closed=[]), {f: exact[f].values for f in fields}


def _star(places):
    graph = nx.star_graph(places)
    graph.graph["crs"] = "metres"
    nx.set_edge_attributes(graph, 10.0, "length")
    for node, angle in enumerate(np.linspace(0, 2 * np.pi, places + 1)):
        graph.nodes[node].update(
            x=10 * np.cos(angle) * (node > 0), y=10 * np.sin(angle) * (node > 0)
        )
    listed = [{"id": f"p{n}", "category": "c", "node": n + 1} for n in range(places)]
    return smtom.load_world(graph=graph, places=listed).replace(
        choice=smtom.Proportional(),
        planner=smtom.Stepwise(temperature=1),
        moment=LIVE,
        beliefs=smtom.Catalogue(),
        start=smtom.NodeStart(weights={"0": 1}),
    )


class Sparse(smtom.Desires):
    kind = "sparse"
    reads = ("wants",)

    def traits(self, character):
        return {"wants": dist.Dirichlet(torch.full((len(self.places),), 0.05).double())}

    def desire(self, *, wants):
        return wants


def in_many_dimensions(places=240, goals=(3, 17, 3, 9)):
    """A Dirichlet trait, whose posterior is conjugate."""
    world = _star(places).replace(desires=Sparse())
    counts = 0.05 + np.cumsum([np.zeros(places), *np.eye(places)[[*goals]]], axis=0)[:-1]
    exact = {"desire": counts / counts.sum(1, keepdims=True)}
    return world, _log(world, [[0, goal + 1] for goal in goals]), exact


def of_a_changed_character():
    """Her first trips all but rule out the character that her later ones prove."""
    alpha, goals = np.array([[900.0, 100], [100, 900]]), [0] * 8 + [1] * 12
    characters = {
        name: smtom.Character(places=dict(zip(("p0", "p1"), own, strict=True)))
        for name, own in zip("ab", alpha, strict=True)
    }
    world = _star(2).replace(characters=characters)
    after = alpha + np.cumsum([np.zeros(2), *np.eye(2)[goals]], axis=0)[:-1, None]
    chances = softmax(gammaln(after).sum(2), axis=1)[..., None]
    exact = {"desire": (chances * after / after.sum(2, keepdims=True)).sum(1)}
    return world, _log(world, [[0, goal + 1] for goal in goals]), exact


class Greedy(smtom.Proportional):
    kind = "greedy"

    def weights(self, desire, belief, start):
        return (40 * desire).exp() * belief


def against_a_steep_rule():
    """The fast engine's world, in which the place that she goes to is hardly ever the favourite."""
    one = smtom.Character(places={"p0": 40, "p1": 10})
    world = _star(2).replace(characters={"one": one}, choice=Greedy())
    x = np.linspace(0, 1, 20_001)[1:-1]
    logs, values = [np.log(expit(40 * (1 - 2 * x)))] * 3, np.column_stack([x, 1 - x])
    means = _means(beta.logpdf(x, 40, 10), logs, values)
    exact = {"desire": means[:-1], "desire_hindsight": np.tile(means[-1], (3, 1))}
    return world, _log(world, [[0, 2]] * 3), exact


def answers(posterior, log):
    return smtom.infer(posterior, log, reveal=0.5, now=True, hindsight=True)


def errors(found, exact):
    """For each field, [trip] its real error and the printed one."""
    for field, values in exact.items():
        gaps = np.abs(found[field].values - values).reshape(len(values), -1)
        is_share = field.startswith(("goal", "intention", "desire"))
        yield field, gaps.sum(1) / 2 if is_share else gaps.mean(1), found[f"{field}_error"].values
