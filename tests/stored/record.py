"""Writes `630fa40.zip`, with the files that this release stored and the answers that it gave.

    git worktree add ../released 630fa40
    PYTHONPATH=../released:../released/tests python tests/stored/record.py

Run it again only to ask that commit something more, never with later code.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import questions
from safetensors.torch import load_file, save_file
from smtom.amortized.folders import WEIGHTS, digest, read_config
from worlds import tiny_world

import smtom
from smtom.bdi.presets.people import people_world
from smtom.bdi.simulate import draw

PARTICLES = 20_000  # So many that the stored posteriors' own error is slight.
PERIOD = 211
DEFAULTS = """\
map = "tiny.graphml"
places = [
    { id = "cafe", category = "food", node = "3" },
    { id = "library", category = "study", node = "5" },
    { id = "diner", category = "food", node = "10" },
    { id = "flat", category = "home", node = "0" },
]
"""


def store_log(name, world, agents=2, spells=(3, 3)):
    log = draw(world, agents, spells).log(world)
    smtom.write_log(log, f"{name}.jsonl", world)
    return smtom.read_log(f"{name}.jsonl", world)


def store_people():
    places = tiny_world().places.with_areas({0: [2], 2: [11, 14]}).with_elsewhere()
    preset = people_world(places, timed=True)
    planner = smtom.LearnedRoutes(wander=0.2, stop=0.8, stop_elsewhere=0.3)
    log = store_log("people", preset.replace(planner=planner), agents=8, spells=[16])
    smtom.save_world(smtom.fit(preset, log).world, "people.toml")
    return smtom.load_world("people.toml"), log


def store_run(name, world, data=None, **settings):
    folder = Path("runs", name)
    smtom.train(world, smtom.Settings.choose(steps=30, **settings), folder, data=data)
    weights = load_file(folder / WEIGHTS)
    for key, tensor in weights.items():  # Large tensors repeat themselves, for a small archive.
        if tensor.is_floating_point() and tensor.numel() > 4 * PERIOD:
            repeated = tensor.flatten()[:PERIOD].repeat(tensor.numel() // PERIOD + 1)
            weights[key] = repeated[: tensor.numel()].view_as(tensor).clone()
    save_file(weights, folder / WEIGHTS)
    config = read_config(folder)
    changed = {WEIGHTS: digest(WEIGHTS, (folder / WEIGHTS).read_bytes())}
    config._replace(digests={**config.digests, **changed}).write(folder)


def store_states(world, log):
    """Save all of two agents' events but the first agent's last node, and return that event."""
    events = []
    for trips, _ in log[::-1]:
        for trip, path in enumerate(trips.paths):
            closed = np.array(world.places.things)[trips.truth[trip] == 0].tolist()
            fields = {"episode_idx": int(trips.spell_positions[trip]), "really_closed": closed}
            for node in path:
                events.append({"agent_id": trips.agent, "node": world.streets.ids[node], **fields})
                fields = {}
            events.append({"agent_id": trips.agent, "arrived": bool(trips.goals[trip] >= 0)})
    *earlier, last, _ = events
    posterior = smtom.Posterior(world, 50)
    assert not any("error" in one for one in smtom.watch(posterior, earlier, state="stream.jsonl"))
    watcher = posterior.watch(last["agent_id"])
    for event in earlier:
        if event["agent_id"] == last["agent_id"]:
            watcher(event)
    watcher.save("watcher.jsonl")
    return last


def store():
    tiny = tiny_world()
    smtom.save_world(tiny, "tiny.toml")
    Path("unversioned.toml").write_text(DEFAULTS)
    Path("defaults.toml").write_text(f"format = 2\n{DEFAULTS}")
    plain = smtom.load_world("defaults.toml")
    store_log("defaults", plain)
    store_run("plain", plain)
    store_run("aux", plain, model="aux")
    store_run("undeclared", plain.replace(choice=questions.Forgetful()))

    seeing = tiny.replace(
        barriers={"gate": [("5", "6")]},
        sight=smtom.RadiusSight(metres=130.0),
        truth=smtom.Catalogue(closed={"usual": [], "works": ["gate", "cafe"]}),
        planner=smtom.Stepwise(temperature=40.0),
        moment=smtom.LiveMoment(),
    )
    smtom.save_world(seeing, "sight.toml")
    event = store_states(seeing, store_log("sight", seeing))
    store_run("sight", seeing)

    plugin = smtom.load_plugin(Path(smtom.__file__).parents[1] / "examples/route_temperature.py")
    with_trait = tiny.replace(planner=plugin.OwnTemperature(k=3))
    store_log("trait", with_trait)
    store_run("trait", with_trait)

    people, log = store_people()
    store_run("tuned", people, {"tune": log}, tuned=True)
    return event


def ask(event):
    shutil.copy("stream.jsonl", "kept")  # A stream's state gains the event.
    watched = questions.watched(event, PARTICLES)
    shutil.move("kept", "stream.jsonl")
    return {
        "worlds": {name: questions.world_answers(name, PARTICLES) for name in questions.WORLDS},
        "runs": {name: questions.run_answers(name) for name in questions.RUNS},
        "event": event,
        "watched": watched,
    }


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("630fa40")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        found = json.loads(json.dumps(ask(store())), parse_float=lambda n: round(float(n), 7))
        Path("answers.json").write_text(json.dumps(found))
        shutil.make_archive(str(archive), "zip")
