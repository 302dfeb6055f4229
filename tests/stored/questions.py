"""What is asked of the files that commit 630fa40 stored, then by `record.py` and now by the tests.

Each function runs in a folder that holds the contents of `630fa40.zip`.
"""

import smtom

WORLDS = ("defaults", "unversioned", "people", "sight")
RUNS = {  # The log that each is asked about.
    "plain": "defaults.jsonl",
    "aux": "defaults.jsonl",
    "sight": "sight.jsonl",
    "trait": "trait.jsonl",
    "tuned": "people.jsonl",
    "undeclared": "defaults.jsonl",
}


class Forgetful(smtom.WithinCategory):
    """A rule that sets no `reads`. Its stored run has no embedding of starts, which it has now."""

    kind = "forgetful"

    def weights(self, desire, belief, start):
        return 0.8 * super().weights(desire, belief, start) + 0.2 * desire


def log_of(name, world):
    """The first two agents of the log that was stored for a world."""
    return smtom.read_log("defaults.jsonl" if name == "unversioned" else f"{name}.jsonl", world)[:2]


def answers(observer, log):
    """For each agent, every field that an observer gives half way through each trip."""
    found = [observer(trips, trips.seen([0.5])) for trips, _ in log]
    fields = [{"goal": a.goal, "closed": a.closed, "desire": a.desire, **a.traits} for a in found]
    return [{name: value.tolist() for name, value in own.items()} for own in fields]


def world_answers(name, particles):
    world = smtom.load_world(f"{name}.toml")
    return answers(smtom.Posterior(world, particles), log_of(name, world))


def run_answers(name):
    run = smtom.load_run(f"runs/{name}")
    return answers(run, smtom.read_log(RUNS[name], run.world)[:2])


def watched(event, particles):
    """The answer to one more event, from a watcher's saved state and from a stream's."""
    posterior = smtom.Posterior(smtom.load_world("sight.toml"), particles)
    alone = posterior.watch(event["agent_id"], restore="watcher.jsonl")(event)
    (streamed,) = smtom.watch(posterior, [event], state="stream.jsonl")
    return [alone, streamed]
