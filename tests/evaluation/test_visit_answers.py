import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from support.visitors import busy_city, city
from support.worlds import tiny_world

import smtom
from smtom.bdi.simulate import draw
from smtom.evaluation.inference import records

KINDS = {"other_kinds": {"rover": {"visited": -2.0}}}


@pytest.mark.parametrize("mapped", [False, True])
def test_the_top_places_are_the_likeliest_of_all(mapped):
    world, log = busy_city(**KINDS)
    if mapped:
        log = draw(world := tiny_world(), 2, [4]).log(world)
    posterior = smtom.Posterior(world, particles=50)
    whole, top = (
        list(records(smtom.infer(posterior, log, top=k, hindsight=True))) for k in (None, 2)
    )
    for full, cut in zip(whole, top, strict=True):
        for field in ("goal", "desire") if mapped else ("goal", "kind", "kind_hindsight"):
            best = sorted(full[field].values(), reverse=True)[:2]
            assert sorted(cut[field].values(), reverse=True) == pytest.approx(best)
            assert cut[field] == pytest.approx({name: full[field][name] for name in cut[field]})
    assert mapped or list(top[0]["kind"]) == ["kind_1", "rover"]


def test_the_next_place_is_what_infer_gives_once_that_visit_is_logged():
    world, log = busy_city(**KINDS)
    rows = smtom.log_frame(log, world).query("agent_id == 'agent_2'")
    found = smtom.where_next(world, rows[:-1], time=rows.time.iloc[-1], top=8)
    expected = smtom.infer(smtom.Posterior(world), log[2:3]).goal[-1].sel(place=found.place.values)
    assert found.probability.values == pytest.approx(expected.values)
    assert found.probability.is_monotonic_decreasing
    with pytest.raises(smtom.SmtomError, match="must be a date and an hour after"):
        smtom.where_next(world, rows, time="2001-01-01 08:00")


def test_without_a_time_the_next_place_is_a_mean_over_the_agents_waits():
    world = city(3, timed=True, coefficients={"today": -2.0})
    hours = np.cumsum([0, *[1, 23] * 4])
    rows = pd.DataFrame(
        {
            "agent": 1,
            "place": "p0",
            "time": pd.Timestamp("2024-01-01 08:00") + pd.to_timedelta(hours, "h"),
        }
    )
    with pytest.warns(smtom.SmtomWarning, match="learned nothing"):
        found = smtom.where_next(world, rows).set_index("place").probability
    assert found["p0"] == pytest.approx((math.exp(-2) / (math.exp(-2) + 2) + 1 / 3) / 2)


class Hasty(smtom.Stepwise):
    reads = ("pace",)

    def traits(self, character):
        return {"pace": smtom.Options(torch.tensor([0.3, 3.0]).double(), event_dim=0)}

    def adjust(self, log_probs, options, goal, pace):
        return pace[..., None] * log_probs


@pytest.mark.parametrize("planner", [smtom.Stepwise(), Hasty()])
def test_the_two_surprises_add_up_to_the_trips_own(planner):
    parts = {"desires": smtom.EqualDesires(), "planner": planner, "moment": smtom.LiveMoment()}
    world = tiny_world(**parts)
    log = draw(world, 1, [3, 2]).log(world)
    found = smtom.infer(smtom.Posterior(world, engine="general"), log, reveal=0, surprise=True)
    chances = [record["goal"][record["true_goal"]] for record in records(found)]
    assert found.goal_surprise.values == pytest.approx(-np.log(chances))
    total = float(smtom.log_predictive(smtom.Posterior(world, engine="general"), log).sum())
    assert float((found.goal_surprise + found.route_surprise).sum()) == pytest.approx(-total)


def test_a_route_with_a_gap_has_no_surprise_and_its_goal_keeps_one():
    town = smtom.grid_world("A...B", sight=None)
    paths = {"seen": [(0, 1), (0, 2), (0, 3), (0, 4)], "lost": [(0, 1), "...", (0, 4)]}
    log = smtom.read_log([{"agent": name, "path": path} for name, path in paths.items()], town)
    found = smtom.infer(smtom.Posterior(town, 20), log, surprise=True)
    assert np.isnan(found.route_surprise.values).tolist() == [False, True]
    assert np.isfinite(found.goal_surprise).all()


def test_the_commands_take_a_table_of_visits_to_its_answers(cli, tmp_path):
    world = city(5, coefficients={"visited": 2.0, "distance": -1.0})
    rows = smtom.log_frame(draw(world, 8, [10]).log(world), world).sort_values(
        "trip", kind="stable"
    )
    rows[["agent_id", "place"]].to_csv(visits := tmp_path / "visits.csv", index=False)
    first, fitted = tmp_path / "world.toml", tmp_path / "fitted.toml"
    cli("world", "init", "--visits", visits, "--out", first)
    assert (
        "choice.coefficients.visited"
        in cli("fit", visits, "--world", first, "--hold-last", 0.3, "--out", fitted).output
    )
    lines = cli("infer", visits, "--world", fitted, "--top", 2, "--surprise", "--json").stdout
    lines = [json.loads(line) for line in lines.splitlines()]
    assert [(line["agent_id"], line["true_goal"]) for line in lines] == list(
        zip(rows.agent_id, rows.place, strict=True)
    )
    assert all(len(line["goal"]) == 2 and line["goal_surprise"] > 0 for line in lines)
    assert [line["learned"] for line in lines] == [True] * 56 + [False] * 24
    assert "goal_surprise" in cli("infer", visits, "--world", fitted, "--surprise").stdout
    answer = json.loads(
        cli("next", visits, "--world", fitted, "--agent", "agent_3", "--json").stdout
    )
    assert sum(answer["goal"].values()) == pytest.approx(1)


def test_whatif_refuses_an_answer_that_memory_could_not_hold(monkeypatch):
    monkeypatch.setattr("smtom.evaluation.likeliest.MOST_CELLS", 1000)
    world, log = busy_city(120)
    with pytest.raises(smtom.SmtomError, match="Ask about one agent"):
        smtom.whatif(smtom.Posterior(world), log, close=["p1"])
