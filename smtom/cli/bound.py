"""`btom-bound`."""

from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import print_scores


@click.command("btom-bound")
@options.world
@options.data
@options.data_world
@options.agents
@options.seed
@options.effort
@options.workers
@options.as_json
def btom_bound(as_json: bool, **given: Any) -> None:
    """Score the exact and heuristic observers on the test splits."""
    from smtom.studies import bound

    world = options.get_world(given)
    posterior = options.get_posterior(given, world)
    logs = options.get_splits(given, world)
    rows = bound.btom_bound(posterior, logs, workers=options.get_workers(given), progress=True)
    if given["data_world"]:
        rows.attrs["misspecified"] = list(logs)
    print_scores(rows, as_json=as_json)
