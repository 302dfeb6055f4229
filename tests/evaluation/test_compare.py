import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr
from scipy.stats import chisquare

from smtom.amortized.runs.run import Run, new_network
from smtom.amortized.settings import Settings
from smtom.bdi.assumptions.choice import Proportional
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.logs import Agent, Labels
from smtom.bdi.simulate import draw
from smtom.bdi.splits import simulate
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, SmtomWarning
from smtom.evaluation.attributions import attribute, attribute_oracle, truth
from smtom.evaluation.comparison import compare, default_data
from smtom.evaluation.diagnosis import moments
from smtom.evaluation.floor import bottleneck_floor
from smtom.evaluation.inference import infer, records
from smtom.evaluation.methods import name_files, name_runs, name_setups
from smtom.evaluation.predictions import read_predictions
from smtom.io.logs.file import write_log

NEW, HELD_OUT = "test_new_agent", "test_new_agent_bh"


def untrained(world, folder, *names, **settings):
    return Run(folder, new_network(world, Settings.choose(*names, **settings)).eval(), [])


def write_lines(path, lines):
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def one(table, **where):
    (row,) = table[(table[[*where]] == pd.Series(where)).all(axis=1)].itertuples()
    return row


@pytest.fixture(scope="module")
def logs(world):
    return simulate(world, agents=5, splits=[NEW, HELD_OUT])


@pytest.fixture(scope="module")
def posterior(world):
    return Posterior(world, particles=100)


@pytest.fixture(scope="module")
def found(world, run, logs, posterior, tmp_path_factory):
    other = untrained(
        world, tmp_path_factory.mktemp("other"), steps=60, seed=1, encoder="conjugate"
    )
    return compare([run, other], logs, posterior=posterior)


@pytest.fixture(scope="module")
def lines(logs, posterior):
    return list(records(infer(posterior, logs[NEW])))


def test_scores_are_those_of_each_observer_asked_alone(found, world, run, logs, posterior):
    own, exact = (attribute(observer, logs[NEW]) for observer in (run, posterior))
    known = truth(world, logs[NEW])
    where = {"method": "bdi (seed 0)", "split": NEW}
    hits = own.goal.sel(reveal=0.5).values.argmax(-1) == known.goal.values
    assert one(found.rows, **where, metric="top1", reveal=0.5).value == hits.mean()
    expected = {
        "mean_kl_to_posterior": rel_entr(exact.goal, own.goal).sum("place").mean(),
        "mean_tv_to_posterior": abs(exact.goal - own.goal).sum("place").mean() / 2,
        "closed_brier": ((own.closed - known.closed) ** 2).mean(),
    }
    for metric, value in expected.items():
        assert one(found.rows, **where, metric=metric).value == pytest.approx(float(value), 1e-5)
    assert not found.rows.duplicated(["method", "split", "metric", "reveal"]).any()
    assert {"informed", "visit-frequency", "oracle", "constant"} < set(found.rows["method"])
    assert found.misspecified == [HELD_OUT]


def test_breakdowns_hold_the_trips_that_they_name(found, world, logs):
    known, own = truth(world, logs[NEW]), found.attributions[NEW]["posterior"]
    brier = ((own.closed - known.closed) ** 2).mean("place")
    for name in ("history", "spell_position"):
        table = found.tables[f"by_{name}"].query(
            "split == @NEW and method == 'posterior' and metric == 'closed_brier'"
        )
        assert table["trips"].sum() == len(brier)
        for row in table.itertuples():
            inside = brier[(known[name] >= row.least) & (known[name] <= row.most)]
            assert (row.trips, row.value) == (len(inside), pytest.approx(float(inside.mean())))


def test_differences_gaps_and_spread_follow_from_the_scores(found):
    rows = found.rows.fillna({"reveal": -1}).set_index(["split", "method", "metric", "reveal"])
    value = rows["value"]
    for row in found.tables["differences"].fillna({"reveal": -1}).itertuples():
        first, second = (
            value[row.split, m, row.metric, row.reveal] for m in (row.method, row.minus)
        )
        assert row.value == pytest.approx(first - second)
        assert row.p_holm >= row.p_value
    gaps = found.tables["gap_closed"].dropna(subset="value")
    assert {"closed_pr_auc", "closed_brier", "desire_kl"} < set(gaps["metric"])
    shares = (gaps["score"] - gaps["constant"]) / (gaps["posterior"] - gaps["constant"])
    np.testing.assert_allclose(gaps["value"], shares)
    seeds = [value[NEW, f"bdi (seed {seed})", "desire_kl", -1] for seed in (0, 1)]
    spread = one(found.tables["seed_spread"], method="bdi", split=NEW, metric="desire_kl")
    assert (spread.mean, spread.sd) == pytest.approx((np.mean(seeds), np.std(seeds, ddof=1)))


def test_the_floor_is_the_oracle_told_the_posteriors_marginals(found, world, logs):
    exact, told = found.attributions[NEW]["posterior"], []
    for trips, _ in logs[NEW]:
        own = exact.isel(trip=exact.agent.values == trips.agent)
        told.append(Agent(trips, Labels(own.desire.values, 1 - own.closed.values)))
    expected = rel_entr(exact.goal, attribute_oracle(world, told).goal).sum("place")
    np.testing.assert_allclose(bottleneck_floor(world, logs[NEW], exact), expected, atol=1e-12)
    row = one(found.rows, method="marginals", split=NEW, metric="mean_kl_to_posterior")
    assert 0 < row.value == pytest.approx(float(expected.mean()))


def test_moments_are_drawn_as_the_world_draws_them(world, logs):
    trips = logs[NEW][0].trips
    many = replace(trips, paths=[np.arange(4)] * 4000)
    assert chisquare(np.bincount(moments(world, many, 0))[1:], [1000] * 4).pvalue > 1e-3
    live = moments(world.replace(moment=LiveMoment(mean_seen=2)), many, 0)
    assert chisquare(np.bincount(live), [250, 2000, 1000, 500, 250]).pvalue > 1e-3


def test_wrong_posteriors_are_flagged_and_the_right_one_is_not(world, posterior, tmp_path):
    log = draw(world, 60, [4, 4], seed="calibration").log(world)
    exact, paths = infer(posterior, log, reveal=0.25), []
    for name, power in {"narrow": 4, "wide": 0.2}.items():
        goal, odds = exact.goal**power, (exact.closed / (1 - exact.closed)) ** power
        bent = exact.assign(goal=goal / goal.sum("place"), closed=odds / (1 + odds))
        paths.append(write_lines(tmp_path / f"{name}.jsonl", records(bent)))
    found = compare([], {"log": log}, posterior=posterior, predictions=paths, reveals=[0.25])
    tests = found.tables["calibration"].set_index("method")
    assert (tests["p_value"][["narrow", "wide"]] < 1e-3).all()
    assert (tests["p_value"]["posterior"] > 0.01).all()
    worse = one(
        found.tables["differences"], method="wide", minus="posterior", metric="closed_brier"
    )
    assert worse.low > 0
    assert worse.p_holm < 0.01


def test_the_posteriors_own_predictions_close_the_whole_gap(
    cli, world, world_file, logs, lines, tmp_path
):
    write_log(logs[NEW], log := tmp_path / "log.jsonl", world)
    mine = write_lines(tmp_path / "mine.jsonl", lines[::-1])
    given = "--world", world_file, "--data", log, "--particles", 100, "--no-report", "--json"
    printed = json.loads(cli("compare", "--predictions", mine, *given).stdout)
    gap = one(pd.DataFrame(printed["rows"]), method="mine", metric="kl_to_posterior")
    assert (gap.reveal, gap.value) == (0.5, pytest.approx(0, abs=1e-9))
    share = one(pd.DataFrame(printed["gap_closed"]), metric="closed_mae_to_posterior")
    assert (share.value, share.low, share.high) == pytest.approx((1, 1, 1))


def test_a_planted_disagreement_comes_first(logs, posterior, lines, tmp_path):
    goal = lines[17]["goal"]
    never = min(goal, key=goal.get)
    planted = lines[17] | {"goal": {place: float(place == never) for place in goal}}
    path = write_lines(tmp_path / "oracle.jsonl", [*lines[:17], planted, *lines[18:]])
    with pytest.warns(SmtomWarning, match="probability zero"):
        found = compare([], {NEW: logs[NEW]}, posterior=posterior, predictions=[path])
    worst = found.tables["disagreements"].iloc[0]
    assert (worst["agent"], worst["trip"]) == (planted["agent_id"], planted["trip"])
    assert (worst["gap"], worst["truth"]) == (pytest.approx(1), 0)
    assert found.methods == [f"oracle ({path})"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: [1], "line 3: Input should be an object"),
        (lambda line: line | {"goal": None}, "line 3: goal"),
        (lambda line: line | {"trip": 99}, "line 3: the log has no agent"),
        (lambda line: line | {"trip": 0}, "line 3: .* already has a line"),
        (lambda line: line | {"goal": {"caff": 1}}, "line 3: goal: .* Did you mean 'cafe'"),
        (lambda line: line | {"goal": {"cafe": 1}}, "line 3: goal lacks 'library'"),
        (
            lambda line: line | {"desire": dict.fromkeys(line["goal"], 1)},
            "line 3: desire sums to 6",
        ),
        (lambda line: line | {"closed": {"cafe": np.nan}}, "line 3: closed: cafe"),
        (lambda line: line | {"closed": {"cafe": -0.1}}, "line 3: closed: cafe"),
        (lambda line: line | {"closed": None}, "line 3: give 'closed' on every line"),
        (lambda line: line, "no line for 57 of the 60 trips"),
    ],
)
def test_bad_predictions_name_their_line(world, logs, lines, tmp_path, change, message):
    path = write_lines(tmp_path / "bad.jsonl", [*lines[:2], change(lines[2])])
    with pytest.raises(SmtomError, match=f"bad.jsonl.*{message}"):
        read_predictions(path, world, logs[NEW])


def test_runs_are_named_by_what_tells_them_apart(world, tmp_path):
    plans = [{}, {"seed": 1}, {"head": "learned"}, {"recipe": "paper", "data_seed": 7}]
    runs = [untrained(world, tmp_path / str(n), **plan) for n, plan in enumerate(plans)]
    runs.append(untrained(world, tmp_path / "aux", "aux"))
    rest = ["bdi (online, learned head)", "bdi (paper)", "aux"]
    assert [*name_runs(runs)] == [*(f"bdi (online, rule head, seed {n})" for n in (0, 1)), *rest]
    assert name_setups(runs) == [*["bdi (online, rule head)"] * 2, *rest]
    assert len(name_runs([runs[0], replace(runs[0], path=tmp_path)])) == 2
    assert [*name_files(["a/x.jsonl", "b/x.jsonl"], [])] == ["x", "x (b/x.jsonl)"]
    assert (default_data(runs)["seed"], default_data(runs[:3])["seed"]) == (7, 0)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_paper_run_is_known_by_the_agents_that_it_met(world, posterior, tmp_path, seed):
    write_log(simulate(world, agents=1, splits=["val"])["val"], tmp_path / "val.jsonl", world)
    asked = [simulate(world, agents=1, seed=seed, splits=["test"])["test"][0].select(np.arange(2))]
    run = untrained(world, tmp_path, "bdi", "paper")
    notes = compare([run], {"test": asked}, posterior=posterior, reveals=[0.5]).notes
    assert any("not trained on the agents" in note for note in notes) == (seed == 1)


def test_refusals_come_before_the_work(cli, world, run, tmp_path):
    with pytest.raises(SmtomError, match=r"another world.*choice"):
        compare([run, untrained(world.replace(choice=Proportional()), tmp_path)])
    path = write_lines(tmp_path / "mine.jsonl", [])
    for arguments, message in [
        ((), "Give a run"),
        ((run.path, run.path), "given twice"),
        ((run.path, "--out", tmp_path), "--overwrite"),
        (("--predictions", path), "--data LOG"),
    ]:
        assert message in cli("compare", *arguments, fails=True).stderr
