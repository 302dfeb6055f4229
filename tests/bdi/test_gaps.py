"""Gaps, against every whole path that could fill them."""

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from scipy.sparse.csgraph import shortest_path
from support import gps
from support.worlds import grid, tiny_world

import smtom
from smtom.bdi.assumptions.planners import NO_FACTS
from smtom.bdi.gaps import Sightings
from smtom.bdi.maps.places import Places
from smtom.bdi.presets.people import people_world
from smtom.bdi.situation import situation_of
from smtom.io.maps.graphml import write_graphml

LIVE = smtom.LiveMoment()


def read(world, *paths, arrived=True):
    """One agent's log, of which only the last trip may be under way."""
    rows = [{"agent_id": "a", "path": path} for path in paths]
    rows[-1]["arrived"] = arrived
    return smtom.read_log(rows, world)


def fillings(streets, pattern, most):
    """Each way to put walks in a pattern's gaps, with at most so many nodes in all."""
    if "..." not in pattern:
        yield pattern
        return
    at = pattern.index("...")
    known = [node for node in pattern[at - 1 :] if node != "..."]
    hops = shortest_path(streets.graph, unweighted=True, indices=known[:-1])
    if at + hops[range(len(hops)), known[1:]].sum() > most:
        return
    for node in streets.neighbours[pattern[at - 1]].tolist():
        if node == pattern[at + 1]:
            yield from fillings(streets, pattern[:at] + pattern[at + 1 :], most)
        if node >= 0:
            yield from fillings(streets, [*pattern[:at], node, *pattern[at:]], most)


def summed(world, pattern, most, moment=None, facts=NO_FACTS):
    """[place] the likelihood of a prefix, from the planner's own for each filling."""
    total = 0
    for path in map(np.array, fillings(world.streets, pattern, most)):
        seen = np.array([len(path)])
        log = world.planner.prefix_log_likelihood(path, seen, moment or LIVE, facts)[0].numpy()
        total = total + np.exp(log - (0 if moment else LIVE.log_probability(seen, seen)))
    return total


def sightings(world, pattern):
    trips = read(world, pattern, arrived=False)[0].trips
    return Sightings.of(trips.paths[0], trips.gaps_of(0))


def gapped(world, pattern, facts=NO_FACTS):
    shown = sightings(world, pattern)
    count = np.array([len(shown.nodes)])
    log = world.planner.sightings_log_likelihood(shown, LIVE, facts)[-1].numpy()
    return np.exp(log - LIVE.log_probability(count, count))


@pytest.mark.parametrize("pattern", [[0, "...", 6], [0, "...", 1, 2, "...", 7], [0, 4, "...", 5]])
def test_listed_routes_are_summed_over(pattern):
    world = tiny_world(planner=smtom.KShortest(k=4))
    expected = summed(world, pattern, 8)
    assert expected.max() > 0.01
    np.testing.assert_allclose(gapped(world, pattern), expected, atol=1e-12)
    ours = world.planner.sightings_log_likelihood(sightings(world, pattern), world.moment)[-1]
    np.testing.assert_allclose(ours.exp(), summed(world, pattern, 8, world.moment), atol=1e-12)


@pytest.mark.parametrize("temperature", [30, 2000])
def test_steps_agree_with_the_fundamental_matrix(temperature):
    world = tiny_world(planner=smtom.Stepwise(temperature=temperature), moment=LIVE)
    streets, expected = world.streets, []
    for chances in world.planner.step_log_probs.exp().numpy():
        step = np.zeros((16, 16))
        step[streets.sources, streets.targets] = chances
        visits = step @ np.linalg.inv(np.eye(16) - step)
        expected.append(visits[1, 6] * step[6, 7] * visits[7, 11])
    np.testing.assert_allclose(gapped(world, [1, "...", 6, 7, "...", 11]), expected, 1e-8, 1e-14)


def test_learned_routes_agree_with_a_sum_over_walks(monkeypatch):
    """The walker tires at once, so that the number of its steps matters."""
    monkeypatch.setattr("smtom.bdi.assumptions.learned_routes._PATIENCE", 3)
    world = people_world(Places.on_nodes(grid(2, 3), ["a", "b"], ["place"] * 2, [2, 5]))
    world = world.replace(planner=world.planner.replace(temperature=8, stop=0.999, u_turn=0.01))
    trips = read(world, [0, 1, 4, 5], [3, 4, 1, 2], [0, 3], arrived=False)[0].trips
    facts = situation_of(world, trips, 2).only(world.planner.keywords)
    pattern = [0, "...", 4, 1]
    expected = summed(world, pattern, 8, facts=facts)
    np.testing.assert_allclose(gapped(world, pattern, facts), expected, rtol=5e-3)


@pytest.mark.parametrize("engine", ["fast", "general"])
def test_the_posterior_sums_over_a_gap(engine):
    world = tiny_world(planner=smtom.KShortest(k=4), moment=LIVE)
    posterior = smtom.Posterior(world, particles=200, engine=engine)
    begun = smtom.infer(posterior, read(world, [0, 1, 2, 3], [3], arrived=False)).goal[-1].values
    log = read(world, [0, "...", 3], [3, "...", 9], arrived=False)
    expected = begun * summed(world, [3, "...", 9], 7)
    found = smtom.infer(posterior, log).goal[-1].values
    np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-6)


def test_a_trace_sums_over_the_starts():
    characters = {"only": smtom.Character()}
    world = tiny_world(
        planner=smtom.KShortest(k=4),
        moment=LIVE,
        characters=characters,
        desires=smtom.EqualDesires(),
        beliefs=smtom.Catalogue(),
    )
    posterior, expected = smtom.Posterior(world), 0
    for home in (0, 15):
        choice = smtom.infer(posterior, read(world, [home], arrived=False)).goal[0].values
        expected = expected + choice * summed(world, [home, "...", 6], 6)
    found = smtom.infer(posterior, read(world, ["...", 6], arrived=False)).goal[0].values
    np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-9)


def test_a_route_that_reads_the_mind_is_evidence_through_a_gap():
    class Fussy(smtom.KShortest):
        kind, reads = "fussy-about-node-1", ("avoids",)

        def traits(self, character):
            return {"avoids": dist.Bernoulli(0.5)}

        def adjust(self, log_probs, options, goal, *, avoids):
            return log_probs - 3 * avoids[..., None] * (options == 1).any(-1)

    world = tiny_world(planner=Fussy(k=4), moment=LIVE)
    routes = [np.array(route) for route in world.planner.routes(0, 2)]
    weights = np.exp([float(world.planner.utility(route)) for route in routes])
    passes = np.array([1 in route for route in routes])
    chance = [
        (weights * passes * np.exp(-a)).sum() / (weights * np.exp(-a * passes)).sum()
        for a in (0, 3)
    ]
    log = read(world, [0, "...", 1, "...", 10], [10], arrived=False)
    found = smtom.infer(smtom.Posterior(world, particles=2000, engine="general"), log)
    assert float(found.avoids[-1]) == pytest.approx(chance[1] / sum(chance), abs=0.02)


def test_a_reveal_shows_nothing_of_the_guess_in_a_gap():
    trips = read(tiny_world(), [0, 1, "...", 11, 15])[0].trips
    assert len(trips.paths[0]) == 7
    assert trips.seen([0.3, 0.5, 0.7, 0.9, 1]).tolist() == [[2, 2, 2, 6, 7]]
    assert trips.until(0, 4).paths[0].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.parquet"])
def test_gaps_are_saved_as_gaps(name, tmp_path):
    world = tiny_world()
    log = read(world, [0, "…", "...", 2, 3], [3, "...", 2, "...", 5])
    smtom.write_log(log, tmp_path / name, world)
    again = smtom.log_frame(smtom.read_log(tmp_path / name, world), world)
    assert [[*map(str, path)] for path in again.path] == [
        ["0", "...", "2", "3"],
        ["3", "...", "2", "...", "5"],
    ]


def test_fit_learns_no_route_from_a_guess():
    world = tiny_world(planner=smtom.Stepwise(temperature=150), moment=LIVE)
    rows = smtom.log_frame(smtom.simulate(world, agents=3)["train"], world)
    rows = rows[["agent_id", "path", "episode_idx"]].to_dict("records")
    ends = [row | {"agent_id": f"{row['agent_id']}'"} for row in rows]
    ends = [row | {"path": [row["path"][0], "...", row["path"][-1]]} for row in ends]
    fix = ["characters", "beliefs"]
    logs = (smtom.read_log(own, world) for own in (rows, rows + ends))
    fitted = [smtom.fit(world, log, fix=fix).world.planner.temperature for log in logs]
    assert fitted[0] == pytest.approx(fitted[1], rel=1e-3)


@pytest.mark.parametrize(
    ("parts", "paths", "arrived", "text"),
    [
        ({}, [[0, 6]], False, 'mark a gap with "..."'),
        ({}, [[0, 1, "..."]], True, "begins or ends with a gap"),
        ({}, [["..."]], False, "only gaps"),
        ({}, [[0, "...", 99, "...", 3]], True, "99 is not on the map"),
        ({}, [[0, "...", 12, "...", 3]], True, "cannot produce"),
        ({}, [[0, 1, 2, 3], ["...", 6]], False, "its agent's only one"),
        (
            {"sight": smtom.RadiusSight(), "planner": smtom.Stepwise(), "moment": LIVE},
            [[0, "...", 3]],
            True,
            "in a world with sight",
        ),
    ],
)
def test_what_cannot_be_summed_is_refused(parts, paths, arrived, text):
    with pytest.raises(smtom.SmtomError, match=text):
        read(tiny_world(**parts), *paths, arrived=arrived)


def test_steps_refuse_a_gap_when_the_length_matters():
    world = tiny_world(planner=smtom.Stepwise())
    with pytest.raises(smtom.UnsupportedError, match="live"):
        smtom.infer(smtom.Posterior(world), read(world, [0, "...", 6], arrived=False))


def test_import_marks_where_the_signal_was_lost(tmp_path):
    whole, lost = gps.walk([*range(8)]), gps.walk([*range(56, 64)])
    fixes = gps.frame(whole), gps.frame(lost, agent="bob")
    fixes = pd.concat([fixes[0], fixes[1][(lost[:, 0] < 150) | (lost[:, 0] > 550)]])
    places = pd.DataFrame({"id": ["a", "b"], "category": "place", "node": [7, 63]})
    write_graphml(gps.TOWN, tmp_path / "map.graphml")
    found = smtom.import_traces(
        fixes, tmp_path / "out", graph=tmp_path / "map.graphml", places=places
    )
    paths = smtom.log_frame(smtom.read_log(tmp_path / "out/log.jsonl", found.world), found.world)
    assert [" ".join(map(str, path)) for path in paths.path] == [
        "0 1 2 3 4 5 6 7",
        "56 57 58 ... 61 62 63",
    ]
