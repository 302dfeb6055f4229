"""The command line: options and printing. Commands import what they need only when they run."""

import io
import sys
import warnings
from contextlib import suppress
from typing import Any

import click

from smtom.cli.amortize import amortize
from smtom.cli.bound import btom_bound
from smtom.cli.check import check
from smtom.cli.closure import closure
from smtom.cli.compare import compare
from smtom.cli.draws import draws
from smtom.cli.fit import fit
from smtom.cli.infer import infer
from smtom.cli.next_place import next_
from smtom.cli.printing import wrap_message
from smtom.cli.reproduce import reproduce
from smtom.cli.simulate import simulate
from smtom.cli.traces import import_, match
from smtom.cli.watch import watch
from smtom.cli.whatif import whatif
from smtom.cli.world import world
from smtom.errors import SmtomError, SmtomWarning, on_command_line
from smtom.files import own_inputs
from smtom.plugins import plugin_errors


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    with suppress(BrokenPipeError):  # The work goes on though nobody reads.
        click.echo(wrap_message(f"Warning: {message}"), err=True)


def _error_text(text: str) -> str:
    """An error's lines, with room for the word that click puts before them."""
    return wrap_message(f"Error: {text}").removeprefix("Error:").removeprefix(" ")


class _Commands(click.Group):
    """Prints what a user can mend as one message, without a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a redirected one may be cp1252.
            sys.stdout.reconfigure(errors="backslashreplace")
        with on_command_line(), own_inputs():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SmtomWarning)
            warnings.showwarning = _show_warning
            try:
                with plugin_errors():
                    return super().invoke(ctx)
            except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
                raise
            except click.UsageError as error:
                raise click.UsageError(_error_text(error.format_message()), error.ctx) from error
            except SmtomError as error:
                raise click.ClickException(_error_text(str(error))) from error
            except OSError as error:
                where = f"{error.filename}: " if error.filename else ""
                text = f"{where}{error.strerror or error}."
                raise click.ClickException(_error_text(text)) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="smtom")
def main() -> None:
    """From where people walk, infer what they want, believe closed and are heading for."""


for command in (
    amortize,
    btom_bound,
    check,
    closure,
    compare,
    draws,
    fit,
    import_,
    infer,
    match,
    next_,
    reproduce,
    simulate,
    watch,
    whatif,
    world,
):
    main.add_command(command)
