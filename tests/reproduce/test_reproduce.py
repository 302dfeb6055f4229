import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import Delaunay
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, f1_score
from support.assumed import seeing

from smtom import files
from smtom.amortized.recipes import online
from smtom.amortized.runs.folders import digest, read_config
from smtom.amortized.settings import Settings
from smtom.bdi.assumptions.route_planners import KShortest
from smtom.bdi.logs import Agent, Labels
from smtom.bdi.maps.streets import Streets
from smtom.bdi.presets.campus import PLACES
from smtom.bdi.presets.paper import paper_world
from smtom.bdi.simulate import draw
from smtom.bdi.splits import simulate
from smtom.btom.engines.fast import smc
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import attribute, truth
from smtom.evaluation.datasets import write_splits
from smtom.evaluation.whatif import whatif
from smtom.report import style
from smtom.reproduce import runner
from smtom.reproduce.bench import Bench
from smtom.reproduce.cases import EDITS, Split
from smtom.reproduce.journeys import _beyond_chance
from smtom.reproduce.minds import distractors
from smtom.reproduce.plan import Plan
from smtom.reproduce.published import published
from smtom.reproduce.rows import KEYS
from smtom.reproduce.runner import STUDIES, estimate, reproduce
from smtom.reproduce.tables import as_latex, as_markdown


@pytest.fixture(scope="module")
def campus():
    """The paper's world, on a map with no nodes but its places."""
    at = np.array([(longitude, latitude) for _, _, latitude, longitude in PLACES])
    pairs = {(a, b) for corners in Delaunay(at).simplices for a in corners for b in corners}
    edges = [(str(a), str(b), 1e5 * float(np.linalg.norm(at[a] - at[b]))) for a, b in pairs]
    nodes = {str(node): position for node, position in enumerate(at)}
    return paper_world(Streets.from_edges(nodes, edges, crs="degrees")).replace(
        planner=KShortest(k=2)
    )


@pytest.fixture(scope="module")
def bench(run, tmp_path_factory):
    bench = Bench(Plan(run, preset="tiny", agents=3), tmp_path_factory.mktemp("runs"))
    bench.expect([STUDIES[name] for name in ("edits", "belief", "desire", "planned")])
    return bench


def measured(bench, name, **keys):
    """The one row of a study that has these keys."""
    rows = STUDIES[name].measure(bench, STUDIES[name])
    [row] = [r for r in rows if all(r.get(key, "") == value for key, value in keys.items())]
    return row


def test_the_tiny_preset_makes_every_study(campus, tmp_path, monkeypatch):
    # Large batches, the sampler's moves and tidy margins take long, and none is checked here.
    monkeypatch.setattr(online, "_TRIPS", 32)
    monkeypatch.setattr(online, "LONGEST_LOG", 4)
    monkeypatch.setattr(smc, "_USUAL_MOVES", 1)
    monkeypatch.setitem(style._STYLE, "figure.constrained_layout.use", False)
    rows = reproduce(Plan(campus, preset="tiny", agents=1), tmp_path)
    assert list(rows["study"].unique()) == list(STUDIES)
    assert not rows.duplicated(["study", *KEYS]).any()
    assert set(rows["regime"]) == {"sparse", "dense"}
    ours = rows.drop(columns="method").rename(columns={"model": "method"})
    matched = published().merge(ours, "left", ["study", *KEYS], indicator=True)
    assert set(matched[matched["_merge"] == "left_only"]["metric"]) == {"p_sel", "p_sim_cf"}

    page = (tmp_path / "report.html").read_text()
    for exhibit in (exhibit for study in STUDIES.values() for exhibit in study.exhibits):
        assert exhibit.caption.split(":")[0] in page
    assert "bdi, published & 0.226 & 0.363" in next(tmp_path.glob("latex/table-1-*")).read_text()
    assert "| published | ours | exact |" in (tmp_path / "summary.md").read_text()
    assert len(pd.read_csv(tmp_path / "results.csv")) == len(rows)


@pytest.mark.usefixtures("blank_figures")
def test_it_resumes_and_redoes_only_what_has_changed(world, tmp_path, monkeypatch):
    plan, names, made = Plan(world, "paper", "tiny", seeds=2, agents=1), ["regimes", "dose"], []

    def spy(study):
        def measure(*arguments):
            made.append(study.name)
            if made == names:
                raise KeyboardInterrupt
            return study.measure(*arguments)

        return replace(study, measure=measure)

    for name in names:
        monkeypatch.setitem(STUDIES, name, spy(STUDIES[name]))
    with pytest.raises(KeyboardInterrupt):
        reproduce(plan, tmp_path, names)
    [weights] = tmp_path.glob("runs/*/weights.safetensors")
    written = weights.stat().st_mtime_ns
    rows = reproduce(plan, tmp_path, names)
    assert made == [*names, "dose"]
    assert weights.stat().st_mtime_ns == written
    assert rows["published_value"].isna().all()
    assert "Skipped the dense regime" in (tmp_path / "summary.md").read_text()

    with pytest.raises(SmtomError, match="another protocol"):
        reproduce(replace(plan, protocol="published"), tmp_path, names)
    ends = world.streets.sources[0], world.streets.targets[0]
    gated = world.places.with_barriers({"gate": [[world.streets.ids[end] for end in ends]]})
    with pytest.raises(SmtomError, match="another world"):
        reproduce(replace(plan, subject=world.replace(places=gated)), tmp_path, names)
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    with pytest.raises(SmtomError, match="damaged"):
        reproduce(plan, tmp_path, ["regimes"])
    config, changed = read_config(weights.parent), digest(weights.name, weights.read_bytes())
    with files.training():
        config._replace(digests={**config.digests, weights.name: changed}).write(weights.parent)
    reproduce(plan, tmp_path, ["regimes"])
    assert made[3:] == ["regimes"]
    assert "Dose response" not in (tmp_path / "summary.md").read_text()


def test_the_full_protocol_has_the_papers_runs(campus, tmp_path):
    bench = Bench(Plan(campus, "paper"), tmp_path)
    folders = pd.Series([model.folder for model in runner._models(bench, list(STUDIES.values()))])
    assert (folders.str.contains("30epochs").sum(), len(folders)) == (40 + 12, 52 + 6 * 3)
    assert bench.models(STUDIES["edits"])[0][1:3] == ("paper-bdi", Settings.choose("bdi", "paper"))


def test_the_estimate_counts_steps(world, tmp_path):
    costs = estimate(Plan(world, "paper", agents=5), tmp_path, ["dose"])
    assert costs["steps"].tolist() == [300 * 8, 30 * 8]  # 5 agents, 3 beliefs, 17 trips; 32 a step.


def test_edit_figures_agree_with_whatif(bench, run, world):
    posterior, gaps, lacking = Posterior(world, particles=20), [], 0
    for split in bench.cases(STUDIES["edits"]):
        for category in world.places.categories:
            found = whatif(run, split.log, want=category, posterior=posterior)
            gap = abs(found.after - found.exact_after).sum("place", skipna=False) / 2
            gaps += gap[found.status == "answered"].values.tolist()
            lacking += int((found.status != "answered").sum())
    keys = {"condition": "desire: want a category", "target": "reinterpret"}
    assert measured(bench, "edits", method="bdi", **keys)["value"] == pytest.approx(np.mean(gaps))
    assert measured(bench, "edits", metric="no_answer", **keys)["value"] == lacking > 0
    for metric in ("removed", "monotone"):
        assert measured(bench, "edits", method="bdi", metric=metric)["value"] == 1


def test_the_published_protocol_filters_contexts_and_ignores_agents(bench, run, world):
    split, deltas = bench.splits()["test"], []
    for agent in split.log:
        ranks = (-agent.labels.desire).argsort().argsort()[0][agent.trips.goals] + 1
        trips = agent.trips.select(np.flatnonzero(ranks <= 3))
        reading, rows = run.read(trips, trips.seen([0.5])), np.arange(len(trips))
        belief = reading.belief
        belief[world.places.category == world.places.category[trips.goals, None]] = 1
        belief[rows, trips.goals] = 0
        deltas += (reading.goal(belief=belief) - reading.goal())[rows, 0, trips.goals].tolist()
    flawed = Bench(replace(bench.plan, protocol="published"), bench.runs)
    flawed.expect([STUDIES["belief"]])
    keys = {"split": "test", "method": "bdi", "condition": "closure edit", "target": "goal"}
    keys |= {"reveal": 0.5, "group": ""}
    theirs, ours = (measured(b, "belief", metric="delta", **keys) for b in (flawed, bench))
    assert theirs["value"] == pytest.approx(np.mean(deltas))
    assert ours["n"] == theirs["n"] == len(deltas)
    assert ours["value"] != pytest.approx(theirs["value"])
    for own, units in ((flawed, len(deltas)), (bench, 3)):
        expected = binomtest(units, units, alternative="greater").pvalue
        assert measured(own, "belief", metric="p_sign", **keys)["value"] == pytest.approx(expected)


def test_exact_scores_agree_with_the_posterior(bench, world):
    log, keys = bench.splits()["test"].log, {"split": "test", "method": "posterior"}
    found, known = attribute(Posterior(world, particles=20), log, [0.3]), truth(world, log)
    closed, guess = known.closed.values.ravel(), found.closed.values.ravel().round(12)
    top1 = (found.goal.values[:, 0].argmax(-1) == known.goal.values).mean()
    assert measured(bench, "goals", metric="top1", reveal=0.3, **keys)["value"] == top1
    for metric, expected in {
        "closed_f1": f1_score(closed, guess > 1 / 6),
        "closed_pr_auc": average_precision_score(closed, guess),
    }.items():
        row = measured(bench, "regimes", metric=metric, **keys)
        assert row["value"] == pytest.approx(expected, abs=1e-3)


def test_redrawn_goals_follow_the_true_mind(world):
    log = simulate(world, agents=150, splits=["test_new_agent"])["test_new_agent"]
    split, category = Split("sparse", "new", world, log, 0), world.places.category
    free = split.starts[:, None] != world.places.nodes
    goals = split.redrawn("belief")
    weights = split.desire * (category == split.categories[:, None]) * ~split.is_goal * free
    made = weights.any(axis=1)
    assert ((goals >= 0) == made).all()
    expected = (weights[made] / weights[made].sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(np.bincount(goals[made]) / made.sum(), expected, atol=0.025)
    for goal, own, possible in zip(
        split.redrawn("desire"), split.categories, (split.belief > 0) & free, strict=True
    ):
        following = [k % 3 for k in (own + 1, own + 2) if possible[category == k % 3].any()]
        assert possible[goal] and category[goal] == following[0] if following else goal == -1
    walked = split.rolled_out("belief")
    ends = [path[-1] for trips, _ in walked.log for path in trips.paths]
    assert ends == world.places.nodes[goals[made]].tolist()
    assert (walked.starts == split.starts[made]).all()


def test_edits_of_places_leave_barriers_and_rollouts_refuse_sight(tmp_path):
    world = seeing()
    log = draw(world, 1, [3]).log(world)
    split = Split("sparse", "test", world, log, 0)
    for family in ("close", "closure", "doses"):
        edited = EDITS[family](split)[-1].on_belief(np.full(split.belief.shape, 0.5))
        assert (edited[np.arange(3), split.goals] == 0).all()
        assert (edited[:, len(world.places) :] == 0.5).all()
    assert {edit.belief.shape[-1] for edit in EDITS["replacements"](split)} == {8}
    assert (split.redrawn("desire") != split.goals).all()
    with pytest.raises(SmtomError, match="depends on more than its start and goal"):
        reproduce(Plan(world, preset="tiny"), tmp_path, ["rollouts"])


def test_a_distractor_is_the_nearest_unloved_place_early_on(campus):
    [agent] = simulate(campus, agents=1, splits=["test_new_agent"])["test_new_agent"]
    index = campus.places.index
    far, pub, pool = (index(name) for name in ("pines", "the_pub", "rimac_pool"))
    paths = [[far, pub, pub] + [far] * 9 + [pool], [far] * 3 + [pub] * 9 + [pool]]
    trips = agent.trips.select(np.arange(2))
    trips = replace(trips, paths=[*map(np.array, paths)], goals=np.array([pool, pool]))
    desire = np.ones(24)
    desire[[index("sun_god_lawn"), index("price_center_study"), 3, 7, 20]], desire[pool] = 0.1, 9
    log = [Agent(trips, Labels(np.tile(desire, (2, 1))))]
    passed, seen = distractors(Split("sparse", "test", campus, log, 0))
    assert (passed.tolist(), seen[0]) == ([index("price_center_study"), -1], 2)


def test_knowing_only_the_category_passes_the_published_null_alone(bench):
    rng, agents = np.random.default_rng(0), np.arange(600) % 20
    candidates = rng.integers(3, size=(600, 1)) == np.arange(12) // 4
    drawn, guess = ((rng.random((600, 12)) * candidates).argmax(axis=1) for _ in range(2))

    def p_value(protocol, guess):
        own = Bench(replace(bench.plan, preset="default", protocol=protocol), bench.runs)
        return _beyond_chance(own, np.eye(12)[guess], drawn, candidates, agents)["value"]

    assert p_value("published", guess) < 0.001
    assert p_value("sound", guess) > 0.05
    assert p_value("sound", np.where(rng.random(600) < 0.3, drawn, guess)) < 0.001


def test_names_stay_text():
    table = pd.DataFrame({"a_b": ["\\input{x} 5% | <i>"], "p": ["≤0.1"]})
    latex = as_latex(table, "caption")
    assert r"\textbackslash input\{x\} 5\% $|$ $<$i$>$ & $\le$0.1" in latex
    assert r"a\_b" in latex
    assert r"\| \<i>" in as_markdown(table)


@pytest.mark.usefixtures("blank_figures")
def test_command_on_one_run_and_given_data(cli, run, world, tmp_path):
    write_splits(world, data := tmp_path / "data", agents=2)
    common = "reproduce", "--run", run.path, "--preset", "tiny", "--data", data, "--out"
    arguments = *common, tmp_path / "out", "edits", "planned", "--protocol", "published"
    assert "Edits against the exact answer" in cli(*arguments).stdout
    found = json.loads(cli(*arguments, "--json").stdout)
    assert {row["study"] for row in found["rows"]} == {"edits", "planned"}
    assert "p_sim_cf" in {row["metric"] for row in found["rows"]}
    assert list(found["skipped"]) == ["ablations", "mcnemar", "robustness"]
    assert not (tmp_path / "out" / "runs").exists()

    assert "several models" in cli(*common, tmp_path / "no", "mcnemar", fails=True).stderr
    assert "no study 'goal'" in cli(*common, tmp_path / "no", "goal", fails=True).stderr
    assert "already exists" in cli(*common, data, "dose", fails=True).stderr
    assert not (tmp_path / "no").exists()
    assert set(STUDIES) <= set(re.findall(r"\w+", cli("reproduce", "--help").stdout))
