"""`btom-bound`."""

from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import on_terminal, save_afterwards


@click.command("btom-bound")
@options.world
@options.data
@options.train
@options.hold
@click.option(
    "--reveal",
    "reveals",
    type=click.FloatRange(0, 1),
    multiple=True,
    help="Can be repeated. 0.25, 0.5, 0.75 and 1 if left out, or 0 to 0.75 for held-out trips.",
)
@options.data_world
@options.agents
@options.seed
@options.effort
@options.workers
@options.report
@options.verbose
@options.as_json
def btom_bound(as_json: bool, **given: Any) -> None:
    """Score the exact and heuristic observers on the test splits.

    Trips that the world has learned from are never scored.
    """
    from smtom.cli.scores import print_scores
    from smtom.evaluation import bound

    out = options.get_out(given)
    world = options.get_world(given)
    posterior = options.get_posterior(given, world)
    logs = options.get_splits(given, world)
    rows = bound.btom_bound(
        posterior,
        logs,
        reveals=sorted(set(given["reveals"])) or None,
        hold_last=given["hold_last"],
        hold_from=given["hold_from"],
        workers=options.get_workers(given),
        progress=on_terminal(),
    )
    if out:
        from smtom.bdi.held_out import is_unlabelled
        from smtom.evaluation.datasets import tested
        from smtom.evaluation.likes import likes
        from smtom.report.bound import report_bound

        def report() -> Path:
            log = next(iter(tested(logs).values()))
            liked = likes(posterior, log) if is_unlabelled(log) else None
            return report_bound(rows, out, likes=liked, world=world, overwrite=given["overwrite"])

        save_afterwards("The report is", report)
    print_scores(rows, as_json=as_json, verbose=given["verbose"])
