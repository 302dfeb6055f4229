"""`next`."""

from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import print_json, print_table


@click.command("next")
@options.log_file
@click.option("--agent", help="Only this agent.")
@click.option("--time", help="That of the next trip. If left out, the agent's usual waits.")
@click.option("--top", type=click.IntRange(1), default=5, help="How many places to list.")
@options.world
@options.log
@options.as_json
def next_(log_file: Path, agent: str | None, time: str | None, top: int, **given: Any) -> None:
    """Say where each agent of a log will go next."""
    from smtom.evaluation.next_place import where_next

    world = options.get_world(given)
    log = options.get_log(given, log_file, world)
    found = where_next(world, log, agent=agent, time=time, top=top)
    rows = [["agent", "goes next to"]]
    for _, own in found.groupby("agent", sort=False):
        name = own["agent"].tolist()[0]  # JSON takes no NumPy integer.
        goal = dict(zip(own["place"], own["probability"], strict=True))
        if given["as_json"]:
            print_json({"agent_id": name, "goal": goal})
        rows.append([str(name), ", ".join(f"{place} {p:.0%}" for place, p in goal.items())])
    if not given["as_json"]:
        print_table(rows)
