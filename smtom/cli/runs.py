"""The option of the commands in which the posterior stands behind a run."""

from typing import Any

import click

uncorrected = click.option(
    "--uncorrected",
    is_flag=True,
    help="Give the run's own answers, even where the posterior would answer in its place.",
)


def is_uncorrected(given: dict[str, Any]) -> bool:
    """Whether --uncorrected was given. It is refused without --run."""
    if given["uncorrected"] and not given["run_folder"]:
        raise click.UsageError("--uncorrected gives a network's own answers, so it needs --run.")
    return bool(given["uncorrected"])
