"""`draws`."""

from pathlib import Path
from typing import Any

import click

from smtom import files
from smtom.cli import options
from smtom.cli.printing import print_json, print_table


@click.command()
@options.log_file
@click.option("--agent", help="Its id in the log; needed if there are several.")
@click.option("--out", type=options.NEW_FILE, required=True, help="The netCDF file, such as a.nc.")
@options.overwrite
@click.option("--particles", type=click.IntRange(1), default=1000, help="Draws in each chain.")
@click.option(
    "--chains", type=click.IntRange(2), default=4, help="Independent runs of the sampler."
)
@options.engine
@options.run
@options.uncorrected
@options.world
@options.log
@options.seed
@options.workers
@options.as_json
def draws(
    log_file: Path, agent: str | None, out: Path, overwrite: bool, as_json: bool, **given: Any
) -> None:
    """Save posterior draws of an agent's character, preferences and beliefs, for ArviZ.

    With --run, its guide proposes the draws, and the model's density resamples them. Where that
    fails, the sampler draws them.
    """
    from smtom.evaluation.draws import convergence, posterior_draws, write_draws

    files.refuse_existing(out, overwrite=overwrite)
    run, uncorrected = options.get_run(given), given["uncorrected"]
    world = options.get_world(given, run)
    log = options.get_log(given, log_file, world)
    posterior, workers = options.get_posterior(given, world), options.get_workers(given)
    drawn = posterior_draws(
        posterior, log, agent, run=run, uncorrected=uncorrected, workers=workers
    )
    drawn_by = drawn["posterior"].attrs["drawn_by"]
    write_draws(drawn, out, overwrite=overwrite)
    checks = convergence(drawn)
    shares = drawn["posterior"]["character"].mean(("chain", "draw")).to_series().to_dict()
    if as_json:
        found = {"file": str(out), "drawn_by": drawn_by, "character": shares}
        print_json(found | {"convergence": checks.to_dict("records")})
        return
    amount = f"{posterior.chains} chains of {posterior.particles:,} draws"
    click.echo(f"Wrote {amount} to {out}, from the {drawn_by}.\n")
    print_table([["character", "probability"], *([n, f"{p:.3f}"] for n, p in shares.items())])
    click.echo()
    rows = [
        [row.variable, *([f"{row.r_hat:.3f}", f"{row.ess:,.0f}"] if row.ess > 0 else ["fixed", ""])]
        for row in checks.itertuples()
    ]
    print_table([["variable", "worst R-hat", "least ESS"], *rows])
