import json
import math
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from support.worlds import grid, tiny_world

import smtom
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.people import people_world
from smtom.bdi.simulate import draw
from smtom.bdi.situation import situation_of
from smtom.evaluation import contracts
from smtom.evaluation.attributions import attribute
from smtom.randomness import seeded

HOME, WORK, SHOP, ELSEWHERE = range(4)


def town(streets=None):
    names = ["home", "work", "shop"]
    places = smtom.Places.on_nodes(streets or grid(), names, ["place"] * 3, [0, 15, 3])
    return places.with_areas({HOME: [1], WORK: [11, 14]}).with_elsewhere()


@pytest.fixture(scope="module")
def log():
    world = people_world(town(), timed=True)
    world = world.replace(planner=smtom.LearnedRoutes(wander=0.2, stop=0.8, stop_elsewhere=0.3))
    return draw(world, 20, [20]).log(world)


@pytest.fixture(scope="module")
def real(log):
    return [agent._replace(labels=type(agent.labels)()) for agent in log]


@pytest.fixture(scope="module")
def fitted(real):
    earlier = smtom.without_last(real, 0.25)
    return smtom.fit(people_world(town()), earlier, fix=["planner.u_turn"])


def routes_from(streets, start, longest):
    paths = [[start]]
    for path in paths:
        if len(path) < longest:
            paths += [[*path, node] for node in streets.neighbours[path[-1]] if node >= 0]
    return [np.array(path) for path in paths]


@pytest.mark.parametrize("goal", [WORK, ELSEWHERE])
def test_routes_that_ended_and_those_under_way_add_up_to_one(fitted, goal):
    planner, moment = fitted.world.planner, fitted.world.moment
    paths, seen = routes_from(fitted.world.streets, 6, 5), np.array([5])
    ended = sum(math.exp(planner.log_prob(path, goal)) for path in paths if len(path) < 5)
    going = (planner.prefix_log_likelihood(p, seen, moment)[0, goal] for p in paths if len(p) == 5)
    assert 0.05 < ended < 0.95
    assert ended + sum(map(math.exp, going)) / moment.probability(seen, seen) == pytest.approx(1)


def test_routes_are_drawn_as_they_are_scored_and_may_pass_their_goal(fitted):
    planner, count = fitted.world.planner, 4000
    with seeded(0):
        drawn = planner.sample(np.full(count, 6), np.full(count, WORK))
    common = Counter(tuple(route[route >= 0]) for route in drawn).most_common(15)
    expected = [count * math.exp(planner.log_prob(np.array(r), WORK)) for r, _ in common]
    observed = [times for _, times in common]
    assert (
        chisquare([*observed, count - sum(observed)], [*expected, count - sum(expected)])[1] > 0.001
    )
    assert planner.log_prob(np.array([6, 7, 11, 10, 14]), WORK) > -np.inf
    assert planner.log_prob(np.array([6, 7, 11, 10]), WORK) == -np.inf


def test_no_walker_enters_a_one_way_dead_end_unless_it_may_stop_there():
    plan = grid()
    edges = [(str(u), str(v), 100.0) for u, v in zip(plan.sources, plan.targets, strict=True)]
    positions = dict(zip(plan.ids, plan.position, strict=True))
    one_way = Streets.from_edges(positions, [e for e in edges if e[0] != "5"], crs="metres")
    planner = people_world(town(one_way)).planner
    with seeded(0):
        assert 5 not in planner.sample(np.full(300, 4), np.full(300, WORK))
        assert 5 in planner.sample(np.full(300, 4), np.full(300, ELSEWHERE))
    assert not planner.allowed[5].any()


def test_a_start_rules_out_its_own_area_but_not_elsewhere():
    allowed = people_world(town()).planner.allowed
    assert allowed[1].tolist() == [False, True, True, True]
    assert allowed[6].all()


def test_habit_is_the_formula_in_its_docstring(fitted, real):
    habit = smtom.CountedHabit(timed=True, drift=0.7).bind(fitted.world.places)
    world = fitted.world.replace(choice=habit.counted([trips for trips, _ in real]))
    trips, now = real[0].trips, 12
    rule, places, metres = world.choice, world.places, world.streets.metres
    start, time = trips.starts[now], trips.covariates["time"]
    desire = world.desires.prior_trips * world.desires.population.numpy()
    own, crowd, everywhere = np.zeros((3, 4))
    for trip, (origin, goal) in enumerate(zip(trips.starts[:now], trips.goals, strict=False)):
        desire[goal] += (now - trip) ** -world.desires.drift
        recency = (now - trip) ** -rule.drift
        near = math.exp(-math.dist(metres[origin], metres[start]) / rule.near_metres)
        timely = math.exp(
            rule.punctuality * (math.cos((time[now] - time[trip]) * math.pi / 12) - 1)
        )
        own[goal] += recency * (
            rule.same_start * near + (rule.same_hour + rule.same_both * near) * timely
        )
        if goal != ELSEWHERE:
            back = math.exp(-places.distance[start, goal] / rule.near_metres)
            own[places.at_node[origin]] += recency * rule.way_back * back
    for node, goals in rule.counts.items():
        counts = np.array([goals.get(name, 0) for name in places.ids])
        crowd += counts * math.exp(-math.dist(metres[int(node)], metres[start]) / rule.crowd_metres)
        everywhere += counts
    allowed = world.planner.allowed[start].numpy()
    crowd = (crowd + (everywhere + 0.5) / (everywhere + 0.5).sum()) * allowed
    weights = (desire / desire.sum() + rule.crowd * crowd / crowd.sum() + own) * allowed

    found = smtom.Posterior(world)(trips, trips.seen([0]))
    assert found.desire[now] == pytest.approx(desire / desire.sum())
    assert found.goal[now, 0] == pytest.approx(weights / weights.sum())


def test_the_closed_form_is_what_the_general_engine_takes_from_the_program(fitted, real):
    log = [real[0]._replace(trips=real[0].trips.until(8, 2))]
    with warnings.catch_warnings(action="error"):
        quick, general = (
            attribute(smtom.Posterior(fitted.world, engine=engine), log, [0, 0.5, 1])
            for engine in ("auto", "general")
        )
    assert set(quick) == set(general)
    for name in quick:
        assert quick[name].values == pytest.approx(general[name].values, abs=1e-9)


def test_fit_finds_the_clock_and_how_routes_were_made(fitted):
    estimates = fitted.estimates.set_index("parameter")
    assert fitted.world.choice.timed
    for name, true in {"stop": 0.8, "stop_elsewhere": 0.3, "straight": 0.5}.items():
        value, low, high = estimates.loc[f"planner.{name}", ["value", "low", "high"]]
        assert value - 1.5 * (value - low) < true < value + 1.5 * (high - value)  # Three errors.
        assert abs(value - true) < 0.2
    assert fitted.world.planner.goal_prior > 10  # The counts have nothing to add to the mixture.
    assert fitted.world.planner.u_turn == 0.4


def test_a_log_without_times_is_fitted_without_them(real):
    untimed = [a._replace(trips=replace(a.trips, covariates={})) for a in real[:5]]
    world, estimates = smtom.fit(people_world(town()), untimed, fix=["planner"])
    assert world.fields == ()
    assert "choice.coefficients.today" not in estimates.parameter.tolist()
    assert world.choice.counts
    assert not world.planner.counts


def test_the_preset_is_a_sound_world(fitted):
    assert not smtom.check_world(fitted.world).attrs["problems"]
    for contract in (contracts.choice_weights, contracts.choice_gradients):
        contract(fitted.world)


def test_a_fitted_world_opens_whole_and_knows_its_map(fitted, real, tmp_path):
    smtom.save_world(fitted.world, tmp_path / "w.toml")
    again = smtom.load_world(tmp_path / "w.toml")
    assert again.differences(fitted.world) == []
    assert again.places.at_node.tolist() == town().at_node.tolist()
    text = (tmp_path / "w.toml").read_text()
    for old, new, words in [
        ("[11, 14, 15]", "[11, 15]", "for other places"),
        ("[11, 14, 15]", "[1, 15]", "node 1 is in both"),
        ("[11, 14, 15]", "[99]", "node 99 in the area"),
    ]:
        (tmp_path / "w.toml").write_text(text.replace(old, new))
        with pytest.raises(smtom.SmtomError, match=words):
            smtom.load_world(tmp_path / "w.toml")


def test_what_cannot_be_inferred_with_areas_is_refused(fitted, real):
    with pytest.raises(smtom.UnsupportedError, match="single nodes"):
        fitted.world.replace(planner=smtom.Stepwise())
    with pytest.raises(smtom.UnsupportedError, match="'live'"):
        smtom.infer(smtom.Posterior(fitted.world.replace(moment=smtom.UniformMoment())), real[:1])


def test_own_counts_are_of_earlier_trips_from_the_same_place():
    world = people_world(town())
    paths = [[0, 1, 2, 3], [3, 2, 1], [1, 2, 3], [3, 7, 11], [0, 4]]
    ((trips, _),) = smtom.read_log([{"agent_id": "a", "path": path} for path in paths], world)
    overall = (np.array([0, 1, 2, 0]) + np.array([0, 1, 1, 1]) / 3) / 4
    found = smtom.OwnCounts(world)(trips, trips.seen([0.5])).goal[-1, 0]
    assert found == pytest.approx((np.array([0, 0, 2, 0]) + overall) / 3)


@pytest.mark.parametrize("kind", [smtom.Posterior, smtom.OwnCounts, smtom.RouteCounts])
def test_an_observer_needs_nothing_of_what_follows(fitted, real, kind):
    observer, trips = kind(fitted.world), real[1].trips
    seen = trips.seen([0.5])
    cut = trips.until(10, seen[10, 0])
    assert observer(cut, seen[:11]).goal[10] == pytest.approx(observer(trips, seen).goal[10])


def test_hold_last_scores_the_last_trips_given_the_earlier_ones(fitted, real):
    posterior = smtom.Posterior(fitted.world)
    rows = smtom.btom_bound(posterior, {"test": real}, hold_last=0.25)
    top1 = rows[rows.metric == "top1"].set_index(["method", "reveal"]).value
    late = [posterior(t, t.seen([0])).goal[15:, 0].argmax(-1) == t.goals[15:] for t, _ in real]
    assert top1["posterior", 0] == pytest.approx(np.mean(late))
    assert top1["posterior", 0.75] > top1["own-counts", 0.75] == top1["own-counts", 0]
    ends = np.concatenate([trips.goals[15:] for trips, _ in real])
    assert "100 trips by 20 agents, the last 25%" in rows.attrs["notes"][0]
    assert f"{np.mean(ends == ELSEWHERE):.0%} of them end elsewhere" in rows.attrs["notes"][1]
    assert [len(t) for t, _ in smtom.without_last(real[:2], 0.25)] == [15, 15]
    with pytest.raises(smtom.SmtomError, match="holds out no trip"):
        smtom.btom_bound(posterior, {"test": real}, hold_last=0.01)


def test_likes_are_the_desire_before_a_next_trip(fitted, real):
    trips = real[0].trips
    found = smtom.likes(smtom.Posterior(fitted.world), [real[0].select(np.arange(19))])
    desire = fitted.world.desires.invoke("desire", situation_of(fitted.world, trips, 19))
    assert found.desire.tolist() == pytest.approx(torch.sort(desire)[0].flip(0).tolist())
    own = fitted.world.desires.read(situation_of(fitted.world, trips, 19))
    alpha = fitted.world.desires.concentration(**own).numpy()[desire.argsort(descending=True)]
    bounds = np.quantile(np.random.default_rng(0).dirichlet(alpha, 50_000), [0.025, 0.975], 0)
    assert pytest.approx(bounds, abs=0.01) == found[["low", "high"]].to_numpy().T


def test_a_world_that_explains_routes_badly_gets_a_warning(cli, tmp_path):
    loose = tiny_world(planner=smtom.Stepwise(temperature=120))
    log = [a._replace(labels=type(a.labels)()) for a in draw(loose, 6, [4] * 3).log(loose)]
    with pytest.warns(smtom.SmtomWarning, match="temperature of 128 m"):
        smtom.infer(smtom.Posterior(loose.replace(planner=smtom.Stepwise(temperature=8)), 10), log)
    with warnings.catch_warnings(action="error"):
        smtom.infer(smtom.Posterior(loose, 10), log)


@pytest.mark.usefixtures("blank_figures")
def test_compare_scores_predictions_on_the_last_trips(fitted, real, cli, tmp_path):
    world, log, given = (tmp_path / name for name in ("w.toml", "log.jsonl", "mine.jsonl"))
    smtom.save_world(fitted.world, world)
    smtom.write_log(real[:4], log, fitted.world)
    given.write_text(cli("infer", log, "--world", world, "--json").stdout)
    options = "--world", world, "--data", log, "--hold-last", 0.25, "--out", tmp_path / "report"
    found = json.loads(cli("compare", "--predictions", given, *options, "--json").stdout)
    top1 = {r["method"]: r["value"] for r in found["rows"] if r["metric"] == "mean_top1"}
    assert top1["mine"] == top1["posterior"]
    assert min(row["trip"] for row in found["disagreements"]) >= 15
    assert (tmp_path / "report/report.html").is_file()
