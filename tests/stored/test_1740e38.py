"""The first formats of worlds, logs and runs open whole, and give the answers that they gave.

Commit 1740e38 wrote all the files in the archive, and the answers. Its posterior had 20,000
particles. The large weights repeat their first 61 numbers, to keep the archive small.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import smtom

HERE = Path(__file__).parent
FIELDS = ("goal", "closed", "desire")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(HERE / "1740e38.zip", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield json.loads(Path("answers.json").read_bytes())


def test_the_log_opens_whole(stored):
    log = smtom.read_log("log.jsonl", smtom.load_world("tiny.toml"))
    for (trips, labels), expected in zip(log, stored["log"], strict=True):
        assert expected == {
            "agent": trips.agent,
            "character": labels.character,
            "paths": [" ".join(map(str, path)) for path in trips.paths],
            "goals": trips.goals.tolist(),
            "spells": trips.spells.tolist(),
            "belief": labels.belief.tolist(),
            "desire": pytest.approx(labels.desire[-1].tolist(), abs=1e-6),
        }


def test_the_world_gives_its_stored_posterior(stored):
    world, (agent,) = smtom.load_world("tiny.toml"), stored["simulated"]
    rows = [
        {"agent": "a", "spell": spell, "path": [world.streets.ids[int(n)] for n in path.split()]}
        for spell, path in zip(agent["spells"], agent["paths"], strict=True)
    ]
    found = smtom.infer(smtom.Posterior(world, 4000), smtom.read_log(rows, world), reveal=0.5)
    for field in FIELDS:
        np.testing.assert_allclose(found[field].fillna(0), stored["posterior"][field], atol=0.025)


@pytest.mark.parametrize("name", ["online", "paper", "plain-gru"])
def test_runs_give_their_stored_answers(name, stored):
    smtom.load_plugin(HERE.parents[1] / "examples" / "own_network.py")
    run = smtom.load_run(name)
    log = smtom.read_log("log.jsonl", run.world)
    found = [run(trips, trips.seen([0.5])) for trips, _ in log]
    for field in FIELDS:
        answers = np.concatenate([getattr(one, field) for one in found]).squeeze()
        np.testing.assert_allclose(answers, stored["runs"][name][field], atol=2e-5, err_msg=field)
