"""The order of agents changes nothing, and a thin or foreign split is never scored in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support.worlds import grid, tiny_world

import smtom
from smtom import Catalogue, Posterior, Proportional, SmtomError, SmtomWarning
from smtom.bdi.simulate import draw

QUICK = {"fix": ["all"], "free": ["planner", "characters.weights"], "draws": 16, "particles": 20}
KIOSK_LOVERS = {"all": smtom.Character(categories={"food": 100}, places={"kiosk": 100})}


@pytest.fixture(scope="module")
def log(world):
    return draw(world, 11, [3]).log(world)


@pytest.fixture(scope="module")
def dead_end():
    """The tiny world without the streets that leave its kiosk."""
    world, streets = tiny_world(), grid()
    ends = zip(streets.sources, streets.targets, streets.lengths, strict=True)
    edges = [(streets.ids[u], streets.ids[v], length) for u, v, length in ends]
    kiosk = streets.ids[world.places.nodes[world.places.index("kiosk")]]
    at = dict(zip(streets.ids, streets.position, strict=True))
    kept = smtom.Streets.from_edges(at, [e for e in edges if e[0] != kiosk], crs="metres")
    return world.on_map(kept)


@pytest.mark.filterwarnings("ignore::smtom.SmtomWarning")
def test_fits_and_their_winner_ignore_the_order_of_agents(world, log):
    worlds = {"within": world, "proportional": world.replace(choice=Proportional())}
    first, second = (smtom.compare_worlds(worlds, own, **QUICK) for own in (log, log[::-1]))
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)
    assert first.fits["within"].estimates.equals(second.fits["within"].estimates)


def test_intervals_ignore_the_order_of_agents(world, log):
    with warnings.catch_warnings(action="error", category=SmtomWarning):  # Eleven are enough.
        first, second = (
            smtom.btom_bound(Posterior(world, 20), {"test": own}, reveals=[0.5])
            for own in (log, log[::-1])
        )
    pd.testing.assert_frame_equal(first, second, rtol=1e-9)


def test_nothing_gives_an_interval_over_few_agents(world, run, tmp_path):
    log = smtom.simulate(world, agents=6, splits=["test"])["test"]
    logs, chosen = {"test": log[:4]}, {"posterior": Posterior(world, 20), "reveals": [0.5]}
    rows, compared = smtom.score_run(run, logs, **chosen), smtom.compare(run, logs, **chosen)
    for table in (rows, *(own for own in compared.tables.values() if "low" in own)):
        assert table["low"].isna().all()
    note = "There is no interval over fewer than 5 agents (test has 4)."
    assert note in rows.attrs["notes"]
    assert note in compared.notes
    worlds = smtom.compare_worlds({"one": world}, log[4:], log[:4], fix=["all"], particles=20)
    assert worlds.table["standard_error"].isna().all()
    smtom.reproduce(smtom.Plan(run, preset="tiny", agents=3), tmp_path, ["regimes"])
    assert "fewer than 5 agents" in (tmp_path / "summary.md").read_text()


@pytest.mark.filterwarnings("ignore::smtom.SmtomWarning")
def test_python_results_mark_misspecified_splits(world, run):
    other, splits = world.replace(choice=Proportional()), ["test_new_agent", "test_new_agent_bh"]
    chosen = {"posterior": Posterior(world, 10), "reveals": [0.5]}
    own = smtom.load_splits(world, agents=1, splits=splits)
    assert smtom.score_run(run, own, **chosen).attrs["misspecified"] == splits[1:]
    foreign = smtom.load_splits(world, agents=1, splits=splits[:1], data_world=other)
    assert smtom.btom_bound(logs=foreign, **chosen).attrs["misspecified"] == splits[:1]
    assert smtom.compare(run, foreign, **chosen).misspecified == splits[:1]


def test_a_dead_end_is_named_wherever_it_shortens_a_split(dead_end):
    with pytest.warns(SmtomWarning, match=r"train has 40 of 40 agents and .* from 'kiosk'"):
        smtom.simulate(dead_end, agents=40, splits=["train"])
    with pytest.warns(SmtomWarning, match=r"test has \d+ of 200 agents.*'kiosk'"):
        smtom.load_splits(dead_end, agents=200, splits=["test"])
    with pytest.raises(SmtomError, match=r"split test is empty.*'kiosk'"):
        smtom.simulate(
            dead_end.replace(characters=KIOSK_LOVERS, beliefs=Catalogue()),
            agents=2,
            splits=["test"],
        )
    assert "'kiosk'" in smtom.check_world(dead_end).attrs["problems"][0]


@pytest.mark.parametrize("still_open", [0, 1])
def test_so_is_a_belief_that_leaves_no_goal(world, still_open):
    closed = {"none": [], "strike": list(np.array(world.places.ids)[still_open:])}
    world = world.replace(beliefs=Catalogue(closed=closed))
    with pytest.warns(SmtomWarning, match=r"has \d+ of 20 agents.*'strike'"):
        smtom.simulate(world, agents=20, splits=["test"])
    assert "'strike'" in smtom.check_world(world).attrs["problems"][0]
