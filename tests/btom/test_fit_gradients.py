"""`fit` follows gradients of built-in assumptions, and of users' arrays, modules and counts."""

import math

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy.optimize import minimize
from support.worlds import tiny_world
from test_fit import ONE, covers, simulated
from test_fit_open_model import example, only, seeing
from test_people import town
from torch import Tensor, nn

import smtom
from smtom import Catalogue, Character, IndependentClosures, NodeStart, Stepwise, parameter
from smtom.bdi.presets.people import people_world
from smtom.btom.fit import draws, paths
from smtom.btom.fit.coordinates import At, Coordinates
from smtom.btom.fit.counted import Scored
from smtom.btom.fit.derivatives import Neighbourhood, lost_gradients
from smtom.btom.fit.fitting import plausible_worlds
from smtom.btom.fit.marginal import own_draws, shared_draws
from smtom.btom.fit.parameters import declared_in
from smtom.btom.fit.program import program_draws
from smtom.btom.priors import visit_counts

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine does not cover")


def space_of(world, *roles):
    return Coordinates(world, [one for one in declared_in(world) if one.role in roles])


def assert_derivatives_are_the_differences(space, term):
    axes = torch.eye(len(space), dtype=torch.float64)
    near = Neighbourhood(space, space.zero(), axes, differentiable=True)
    found, expected = near.by_gradients(term), near.by_values(term, None, 1e-4)
    assert expected.slopes.flatten(1).any(1).all()
    assert found.slopes.numpy() == pytest.approx(expected.slopes.numpy(), rel=1e-3, abs=1e-5)
    assert found.curvature.numpy() == pytest.approx(expected.curvature.numpy(), rel=1e-3, abs=1e-2)


def switching():
    beliefs = tiny_world().beliefs.replace(switch_rate=0.2)
    return tiny_world(beliefs=beliefs, choice=smtom.DistanceCost())


def many_closures():
    return tiny_world(beliefs=IndependentClosures(closed_rate=0.3)).replace(
        barriers={"b": [[0, 1]]}
    )


def aware():
    return seeing(aware_rate=0.3).replace(barriers={"b": [[5, 6]]})


@pytest.mark.parametrize("engine", ["fast", "general"])
@pytest.mark.parametrize("make", [switching, many_closures, aware])
def test_both_engines_densities_have_the_derivatives_of_their_differences(make, engine):
    world = make()
    declared = [one for one in declared_in(world) if one.start and one.role != "sight"]
    space = Coordinates(world, [d for d in declared if world.sight or d.role != "planner"])
    [(trips, _)], at = simulated(world, 1, [2, 2]), At(space, space.zero())
    if engine == "fast":
        part, _ = own_draws(at, 16, "key", 0, trips, visit_counts(world, trips.goals))
    else:
        part = program_draws(at, 64, "key", 0, trips, None)
    assert_derivatives_are_the_differences(space, part.terms[0])


def test_shared_draws_have_the_derivatives_of_their_differences():
    world = tiny_world(beliefs=IndependentClosures(), choice=smtom.DistanceCost())
    space = Coordinates(world, [d for d in declared_in(world) if d.start and d.role != "planner"])
    log = [trips for trips, _ in simulated(world, 5, [1])]
    [part], _ = shared_draws(At(space, space.zero()), 16, "key", [0] * 5, log)
    assert_derivatives_are_the_differences(space, part.terms[0])


@pytest.mark.parametrize("planner", [smtom.KShortest(), Stepwise(temperature=60), None])
def test_planners_score_many_routes_as_one_and_have_derivatives(planner):
    world = tiny_world(planner=planner) if planner else people_world(town())
    log = [trips for trips, _ in simulated(world, 4, [5])]
    world = world.replace(planner=world.planner.counted(log))
    [batch] = paths.route_batches(world, [*map(Scored, log)])
    if not world.planner.keywords:
        one_by_one = np.concatenate([paths.route_log_probs(world, trips) for trips in log])
        assert batch.log_likelihood(world).numpy() == pytest.approx(one_by_one)
    assert_derivatives_are_the_differences(space_of(world, "planner"), batch.rows)


def test_a_large_agents_draws_go_in_runs_with_the_same_gradient(monkeypatch):
    world = switching()
    space = Coordinates(world, space_of(world, "choice").declared, concentrations=True)
    [(trips, _)], found = simulated(world, 1, [4]), []
    for cells in (10**9, 1):
        monkeypatch.setattr(draws, "MOST_CELLS", cells)
        part, _ = own_draws(At(space, space.zero()), 50, "k", 0, trips, torch.zeros(9).double())
        found.append(part.slope(At(space, (space.zero() + 0.1).requires_grad_())))
    assert len(part.terms) == 4
    assert found[0][0] == pytest.approx(found[1][0])
    assert found[0][1].numpy() == pytest.approx(found[1][1].numpy())


class Uniform(smtom.Desires):
    def desire(self):
        return torch.full((len(self.places),), 1 / len(self.places), dtype=torch.float64)


def plain_world(choice, **parts):
    """Nothing is latent in it."""
    parts = {
        "characters": {"all": Character()},
        "beliefs": Catalogue(),
        "start": NodeStart(),
    } | parts
    return tiny_world(choice=choice, **parts).replace(desires=Uniform())


class Appeal(smtom.ChoiceRule):
    reads = ("desire", "belief")

    appeal: Tensor = parameter(torch.zeros(6))

    def weights(self, desire, belief, start):
        return desire * belief * self.appeal.exp()


class AppealInNumPy(Appeal):
    reads = ("desire", "belief")

    def weights(self, desire, belief, start):
        return desire * belief * torch.from_numpy(np.exp(self.appeal.numpy()))


APPEAL = [1.0, -1.0, 0.5, 0.0, -0.5, 0.0]


@pytest.mark.parametrize("kind", [Appeal, AppealInNumPy])
def test_a_users_array_is_at_the_mode_that_scipy_finds(kind):
    world = plain_world(kind())
    log = simulated(plain_world(kind(appeal=APPEAL)), 60, [30])
    starts, goals = (np.concatenate([getattr(t, n) for t, _ in log]) for n in ("starts", "goals"))
    allowed = world.planner.allowed.numpy()[starts]

    def loss(appeal):
        return np.log(allowed @ np.exp(appeal)).sum() - appeal[goals].sum() + appeal @ appeal / 18

    rows = only(world, log, "choice")
    expected = minimize(loss, np.zeros(6)).x
    assert rows.index.tolist() == [f"choice.appeal[{n}]" for n in range(6)]
    assert np.diff(rows.value) == pytest.approx(np.diff(expected), abs=0.01)
    assert not rows.identified.any()  # Adding one number to them all changes nothing.


def test_a_users_array_is_recovered_behind_latent_beliefs_and_desires():
    class ByStart(smtom.ChoiceRule):
        pull: Tensor = parameter([0.0, 0.0], low=-5.0, high=5.0)

        def weights(self, desire, belief, start):
            pull = self.pull[(start >= 8).long()][..., None]
            return desire * belief * (pull * (torch.arange(6) < 3)).exp()

    world = tiny_world(characters=ONE, choice=ByStart(), start=NodeStart())
    rows = only(world, simulated(world.replace(choice=ByStart(pull=[1.5, -1])), 20, [10]), "choice")
    assert [covers(row, true) for row, true in zip(rows.itertuples(), [1.5, -1], strict=True)] == [
        True
    ] * 2
    assert rows.low.iloc[0] > rows.high.iloc[1]


def test_a_module_is_learned_beside_a_number():
    class ByDistance(smtom.ChoiceRule):
        bonus: float = parameter(0.0)
        net: nn.Module = parameter(
            lambda _: nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
        )

        def utility(self, blocks):
            return self.net(blocks[..., None] - 3)[..., 0]

        def weights(self, desire, belief, start):
            blocks = torch.from_numpy(self.places.distance)[start] / 100
            return belief * (self.utility(blocks) + self.bonus * (torch.arange(6) == 0)).exp()

    class Truth(ByDistance):
        def utility(self, blocks):
            return -(blocks - 3).abs()

    truth = plain_world(Truth(bonus=1.0))
    fitted, rows = smtom.fit(plain_world(ByDistance()), simulated(truth, 30, [40]), fix=["planner"])
    mind, starts = (torch.ones(6).double(), torch.ones(6).double()), torch.arange(16)
    apart = fitted.goal_probs(*mind, starts) - truth.goal_probs(*mind, starts)
    assert apart.abs().sum(1).mean() / 2 < 0.04
    assert rows.parameter.tolist() == ["choice.bonus"]
    assert covers(rows.iloc[0], 1.0)
    assert rows.high[0] - rows.low[0] < 0.5


def test_kinds_of_agent_are_summed_over_with_their_shares():
    class Kinds(smtom.ChoiceRule):
        reads = ("belief", "character")

        liking: float = parameter(0.5)

        def weights(self, desire, belief, start, *, character):
            return belief * (self.liking * (torch.arange(6) == character[..., None])).exp()

    kinds = {"one": Character(), "other": Character()}
    beliefs = tiny_world().beliefs  # With several beliefs, it is the program that is summed.
    for parts in ({}, {"beliefs": beliefs}):
        world = plain_world(Kinds(), characters=kinds, **parts)
        truth = world.replace(
            choice=Kinds(liking=2.5), characters=kinds | {"one": Character(weight=4)}
        )
        rows = only(world, simulated(truth, 15, [4]), "choice", "characters")
        assert covers(rows.loc["choice.liking"], 2.5)
        assert covers(rows.loc["characters.one.weight"], 0.8)
        assert rows.value["characters.one.weight"] > 0.6
        assert not rows.mc_share.any()


class Fashion(smtom.ChoiceRule):
    """Places that others go to are the likelier, by a power."""

    kind = "fashion"
    reads = ("desire", "belief")

    power: float = parameter(0.2, low=0.0, high=3.0)
    counts: list[float] = [0.0] * 6

    def counted(self, log):
        goals = np.concatenate([trips.goals for trips in log])
        return self.replace(counts=np.bincount(goals, minlength=6).tolist())

    def weights(self, desire, belief, start):
        return desire * belief * (1 + torch.tensor(self.counts)) ** self.power


def test_a_users_counted_assumption_is_counted_and_fitted():
    log = simulated(plain_world(Appeal(appeal=APPEAL)), 30, [20])
    fitted, rows = smtom.fit(plain_world(Fashion()), log, fix=["planner"])
    assert fitted.choice.counts == np.bincount(np.concatenate([t.goals for t, _ in log])).tolist()
    assert covers(rows.iloc[0], 1.0)
    assert rows.low[0] > 0.5
    kept = smtom.fit(plain_world(Fashion()), log, fix=["planner", "choice.counts"]).world
    assert not any(kept.choice.counts)


@pytest.mark.parametrize("latent", [False, True])
def test_counts_are_never_judged_on_the_trips_that_they_came_from(latent):
    class ByStart(Fashion):
        reads = ("desire", "belief", "start")

        counts: list[list[float]] = [[0.0] * 6] * 16

        def counted(self, log):
            counts = np.zeros((16, 6))
            for trips in log:
                np.add.at(counts, (trips.starts, trips.goals), 1)
            return self.replace(counts=counts.tolist())

        def weights(self, desire, belief, start):
            return desire * belief * (0.1 + torch.tensor(self.counts)[start]) ** self.power

    # These few trips are noise, and only their own counts would predict them.
    world = plain_world(ByStart(power=1.0))
    if latent:
        even = Character(categories=dict.fromkeys(world.places.categories, 30))
        world = tiny_world(choice=world.choice, start=NodeStart(), characters={"all": even})
    rows = only(world, simulated(plain_world(Appeal()), 12, [1] * 6), "choice")
    assert rows.high["choice.power"] < 0.9
    assert rows.value["choice.power"] < 0.35


def test_a_gradient_that_is_lost_in_silence_is_found_out():
    class InMath(smtom.KShortest):
        reads = ("own",)

        spread: float = parameter(1.0, low=0.05, high=4.0)

        def traits(self, character):
            return {"own": dist.LogNormal(math.log(self.temperature), self.spread)}

        def adjust(self, log_probs, options, goal, *, own):
            return log_probs * self.temperature / own[..., None]

    for planner, lost in [(InMath(), ["planner.temperature"]), (example("route_temperature"), [])]:
        space = space_of(world := tiny_world(planner=planner), "planner")
        [(trips, _)] = simulated(world, 1, [3])
        part = program_draws(At(space, space.zero()), 64, "key", 0, trips, None)
        assert lost_gradients(space, space.zero(), part.terms) == lost


def test_a_numpy_planner_is_fitted_as_its_torch_twin_is():
    log = simulated(tiny_world(planner=Stepwise(temperature=60)), 10, [10])
    compass = example("compass", pull=0.0)
    found, twin = (
        only(tiny_world(planner=planner), log, "planner.temperature").iloc[0]
        for planner in (compass, Stepwise())
    )
    assert [found.value, found.low, found.high] == pytest.approx(
        [twin.value, twin.low, twin.high], rel=0.01
    )


def test_a_large_array_without_a_gradient_is_refused_by_name():
    class Table(smtom.ChoiceRule):
        table: Tensor = parameter(torch.zeros(16, 6))

        def weights(self, desire, belief, start):
            return belief * self.table.detach()[start].exp()

    world = plain_world(Table())
    with pytest.raises(smtom.UnsupportedError, match=r"gradient in choice\.table, and 96 numbers"):
        only(world, simulated(world, 3, [3]), "choice")


def test_plausible_worlds_vary_as_the_intervals_say():
    world = plain_world(Fashion(), planner=Stepwise(temperature=60))
    log = simulated(world.replace(choice=Appeal(appeal=APPEAL)), 10, [12])
    fitted, rows = smtom.fit(world, log)
    worlds = plausible_worlds(fitted, log, 300)
    for name, _, low, high, *_ in rows.values:
        role, setting = name.split(".")
        values = np.array([getattr(getattr(one, role), setting) for one in worlds])
        assert 0.91 < np.mean((low < values) & (values < high)) < 0.985
    assert worlds[0].choice.counts == fitted.choice.counts


def test_the_prior_does_not_hold_a_number_without_bounds_near_a_poor_guess():
    class Faint(smtom.ChoiceRule):
        effect: float = parameter(0.0)

        def weights(self, desire, belief, start):
            return belief * (self.effect / 100 * (torch.arange(6) < 3).double()).exp()

    log = simulated(plain_world(Faint(effect=150)), 40, [30])
    assert covers(only(plain_world(Faint()), log, "choice").iloc[0], 150)


def test_a_parameter_that_moves_a_traits_bound_is_refused():
    class UpTo(smtom.WithinCategory):
        most: float = parameter(1.0, low=0.1, high=5.0)

        def traits(self, character):
            return {"own": dist.Uniform(0.0, self.most)}

    world = tiny_world(choice=UpTo())
    with pytest.raises(smtom.UnsupportedError, match=r"choice\.most moves a bound of .*'own'"):
        only(world, simulated(world, 2, [2]), "choice")
