import json

import numpy as np
import pytest
from click.testing import CliRunner
from support.assumed import WORLDS
from support.worlds import tiny_world

import smtom
from smtom import Posterior, SmtomError
from smtom.bdi.simulate import draw
from smtom.cli import main
from smtom.evaluation.inference import records

pytestmark = pytest.mark.filterwarnings("ignore:The fast engine")


def events_of(log, world):
    """Each agent's events."""
    found = {}
    for trip in smtom.log_frame(log, world).to_dict("records"):
        agent, (first, *rest) = {"agent_id": trip["agent_id"]}, trip["path"]
        given = {n: trip[n] for n in ("episode_idx", "really_closed", *world.fields) if n in trip}
        own = found.setdefault(trip["agent_id"], [])
        own += [agent | {"node": first} | given, *(agent | {"node": node} for node in rest)]
        own.append(agent | {"arrived": bool(trip["arrived"])})
    return list(found.values())


def numbers(line):
    parts = (v for k, v in sorted(line.items()) if k not in ("agent_id", "seen", "true_goal"))
    flat = np.hstack([list(part.values()) if isinstance(part, dict) else part for part in parts])
    return np.nan_to_num(flat.astype(float), nan=-1)  # For None.


@pytest.mark.parametrize("name", ["plain", "time of day", "route temperature", "sight", "policy"])
def test_a_watcher_gives_the_answers_of_infer(name):
    world = WORLDS.get(name, tiny_world)()
    log, posterior = draw(world, 1, [2, 2], seed=2).log(world), Posterior(world, 30)
    lines = {(o["trip"], o["seen"]): o for o in smtom.watch(posterior, *events_of(log, world))}
    assert len(lines) == sum(map(len, log[0].trips.paths))
    found = smtom.infer(posterior.watching, log, reveal=[0, 0.5, 1], now=True)
    for record, seen in zip(records(found), found.seen.values.ravel(), strict=True):
        del record["reveal"]
        assert numbers(lines[record["trip"], seen]) == pytest.approx(numbers(record), abs=1e-9)


@pytest.fixture(scope="module")
def case():
    world = WORLDS["sight"]()
    log, posterior = draw(world, 2, [2, 2], seed=4).log(world), Posterior(world, 40)
    first, second = events_of(log, world)
    return posterior, first, second, list(smtom.watch(posterior, first))


def test_agents_may_be_interleaved(case):
    posterior, first, second, alone = case
    mixed = [event for pair in zip(first, second, strict=False) for event in pair]
    lines = smtom.watch(posterior, mixed + first[len(second) :])
    assert [line for line in lines if line["agent_id"] == "agent_0"] == alone


def test_a_bad_event_gets_an_error_line_and_loses_no_state(case):
    posterior, first, _, alone = case
    agent = {"agent_id": "agent_0"}
    bad = ["{", b"\xff", "[1]", {"node": 0}, agent, agent | {"node": 99}, agent | {"arrived": "?"}]
    bad += [agent | {"node": 4, "episode_idx": "x"}, agent | {"node": [{}]}]
    bad.append(f'{{"agent_id": "agent_0", "node": {"[" * 800}{"]" * 800}}}')
    lines = list(smtom.watch(posterior, [event for good in first for event in (*bad, good)]))
    assert [line for line in lines if "error" not in line] == alone
    assert sum("error" in line for line in lines) == len(bad) * len(first)
    assert lines[5]["line"] == 6
    assert "node 99 is not on the map" in lines[len(bad) + 6]["error"]


def test_a_trip_that_no_mind_makes_is_refused_and_forgotten():
    world = tiny_world(
        beliefs=smtom.Catalogue(closed={"only": ["library"]}), planner=smtom.Stepwise()
    )
    posterior = Posterior(world, 40)
    watcher, other = posterior.watch("ann"), posterior.watch("ann")
    for node in (0, 1, 5):
        assert watcher(node=node) == other(node=node)
    with pytest.raises(smtom.ImpossibleTripError, match="no mind"):
        watcher(arrived=True)
    for event in ({"node": 6}, {"node": 10, "arrived": True}, {"node": 10}):
        assert watcher(event) == other(event)
    with pytest.raises(SmtomError, match="before this one has ended"):
        watcher(node=11, episode_idx=0)


def test_a_missing_covariate_is_asked_for_in_the_event():
    (line,) = smtom.watch(Posterior(WORLDS["covariate"](), 10), [{"agent_id": "ann", "node": 0}])
    assert line["error"].endswith("""Send "rain" with the trip's first node.""")


def test_an_agent_at_the_limit_of_trips_is_refused_and_others_go_on(world, monkeypatch):
    monkeypatch.setattr("smtom.io.logs.file.MOST_TRIPS_AN_AGENT", 1)
    events = [{"agent_id": name, "node": 0, "arrived": False} for name in ("ann", "ann", "bo")]
    first, second, other = smtom.watch(Posterior(world, 10), events)
    assert (first["trip"], other["trip"]) == (0, 0)
    assert "may have 1 trips" in second["error"]


def test_a_watcher_is_saved_and_restored_in_the_middle_of_a_trip(case, tmp_path):
    posterior, first, _, alone = case
    watcher = posterior.watch("agent_0")
    lines = [watcher(event) for event in first[:-2]]
    watcher.save(tmp_path / "state.jsonl")
    with pytest.raises(SmtomError, match="already exists"):
        watcher.save(tmp_path / "state.jsonl")
    restored = posterior.watch("agent_0", restore=tmp_path / "state.jsonl")
    assert [line for line in (*lines, *map(restored, first[-2:])) if line] == alone


def test_the_command_carries_on_from_its_state_after_a_crash(case, tmp_path):
    posterior, first, _, alone = case
    smtom.save_world(posterior.world, tmp_path / "w.toml")
    state, lines = tmp_path / "state.jsonl", []
    command = ["watch", "--world", tmp_path / "w.toml", "--particles", 40, "--state", state]
    for part in (first[:7], first[7:]):
        text = "".join(json.dumps(event) + "\n" for event in part)
        result = CliRunner().invoke(main, [*map(str, command)], input=text, catch_exceptions=False)
        lines += map(json.loads, result.stdout.splitlines())
        with state.open("a") as torn:
            torn.write('{"agent_id": "ag')
    assert np.hstack([*map(numbers, lines)]) == pytest.approx(np.hstack([*map(numbers, alone)]))


def test_a_state_whose_last_line_is_whole_but_unended_loses_nothing(case, tmp_path):
    posterior, first, _, alone = case
    state = tmp_path / "state.jsonl"
    state.write_text(a_log := '{"agent_id": "ann", "path": [0, 1]}')
    with pytest.raises(SmtomError, match="a file that `watch` saved"):
        list(smtom.watch(posterior, [], state=state))
    assert state.read_text() == a_log

    state.write_text(json.dumps(first[0]))
    (line,) = smtom.watch(posterior, first[1:2], state=state)
    assert numbers(line) == pytest.approx(numbers(alone[1]))
    assert [json.loads(text) for text in state.read_text().splitlines()] == first[:2]


@pytest.mark.parametrize("tail", [b"{", b'{"', b"\0\0\0", b"{\0\0", b'{"agent_id\0\0'])
def test_a_state_that_a_crash_cut_anywhere_is_mended(case, tmp_path, tail):
    posterior, first, _, alone = case
    state = tmp_path / "state.jsonl"
    state.write_bytes(json.dumps(first[0]).encode() + b"\n" + tail)
    (line,) = smtom.watch(posterior, first[1:2], state=state)
    assert numbers(line) == pytest.approx(numbers(alone[1]))
    assert [json.loads(text) for text in state.read_text().splitlines()] == first[:2]


def test_text_that_is_not_unicode_does_not_end_the_stream(world):
    events = ['{"agent_id": "\\ud800", "node": 0}', '{"agent_id": "ann", "node": 0}']
    bad, good = smtom.watch(Posterior(world, 10), events)
    assert "not valid Unicode" in bad["error"]
    assert good["seen"] == 1


def test_a_second_writer_is_refused_through_a_link(world, tmp_path):
    posterior, events = Posterior(world, 10), [{"agent_id": "ann", "node": n} for n in (0, 1)]
    first = smtom.watch(posterior, events, state=tmp_path / "state")
    next(first)
    (tmp_path / "link").symlink_to("state")
    with pytest.raises(SmtomError, match="Another process is writing"):
        list(smtom.watch(posterior, events, state=tmp_path / "link"))
    assert len(list(first)) == 1
