"""`watch`."""

import sys
from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import print_json
from smtom.errors import warn


@click.command()
@click.option(
    "--now/--no-now",
    default=None,
    help="Give the intention, beliefs and desire at each node. On wherever the observer can.",
)
@click.option(
    "--state",
    type=options.NEW_FILE,
    help="Carry on from this file if it exists, and add each accepted event to it.",
)
@options.run
@options.uncorrected
@options.world
@options.seed
@options.effort
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: lines are JSON.")
def watch(now: bool | None, state: Path | None, **given: Any) -> None:
    """Follow agents live: a JSON event a line on standard input, an attribution a line out.

    \b
    {"agent_id": "ann", "node": 11, "episode_idx": 0}
    {"agent_id": "ann", "node": 12}
    {"agent_id": "ann", "arrived": true}

    A bad event gets a line with "error", and changes nothing.
    """
    from smtom.evaluation.guarded import Guarded
    from smtom.io.logs.stream import watch as answers

    run, uncorrected = options.get_run(given), given["uncorrected"]
    world = options.get_world(given, run)
    posterior = options.get_posterior(given, world)
    observer = Guarded.of(run, posterior, uncorrected=uncorrected) if run else posterior
    chosen: dict[str, Any] = {} if now is None else {"now": now}
    observer.watch("", **chosen)  # What the observer cannot do is refused before any event.
    errors = 0
    for line in answers(observer, sys.stdin.buffer, state=state, **chosen):
        print_json(line)
        errors += "error" in line
    if errors:
        warn(f"Events refused, each with an error line: {errors:,}.")
