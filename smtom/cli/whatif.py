"""`whatif`."""

from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import on_terminal, paragraphs, print_json, print_table, save_afterwards


def _weights(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    parts = [part.rpartition("=") for part in text.strip("[] ").split(",")]
    try:
        weights = [float(weight) for _, _, weight in parts]
    except ValueError:
        raise click.BadParameter("write it as 0.2,0,0.8 or as cafe=1,library=4.") from None
    names = [name.strip() for name, _, _ in parts]
    if any(names) and (not all(names) or len(set(names)) < len(names)):
        raise click.BadParameter("name a different place for every weight, or name none.")
    return dict(zip(names, weights, strict=True)) if any(names) else weights


@click.command()
@options.log_file
@click.option(
    "--close",
    metavar="THING",
    multiple=True,
    help="Believe a place or barrier closed. Can be repeated.",
)
@click.option("--open", metavar="THING", multiple=True, help="Believe it open. Can be repeated.")
@click.option("--really-close", metavar="THING", multiple=True, help="Close it in truth.")
@click.option("--really-open", metavar="THING", multiple=True, help="Open it in truth.")
@click.option("--want", metavar="CATEGORY", help="Desire its places equally, and nothing else.")
@click.option(
    "--desire",
    metavar="WEIGHTS",
    callback=_weights,
    help="A whole desire: a weight for each place, as 0.2,0,0.8, or by name, as cafe=1,library=4.",
)
@click.option(
    "--question",
    type=click.Choice(["reinterpret", "replan"]),
    default="reinterpret",
    help="Explain the same prefix by the edited mind, or let it choose afresh where it stands.",
)
@click.option("--agent", metavar="ID", help="Ask about this agent alone.")
@click.option("--trip", type=click.IntRange(0), help="Ask about this trip alone, counted from 0.")
@options.reveal
@options.run
@options.uncorrected
@options.report
@options.world
@options.log
@options.seed
@options.effort
@options.workers
@options.as_json
def whatif(log_file: Path, as_json: bool, **given: Any) -> None:
    """Edit a belief or a desire, and show each trip's goal before and after.

    The posterior answers. With --run, a network answers beside it, where it trusts itself.
    """
    from smtom.evaluation import whatif as study
    from smtom.report.answers import whatif_answer
    from smtom.report.whatif import note, write_whatif

    wants = [given[name] for name in ("want", "desire") if given[name] is not None]
    if len(wants) > 1:
        raise click.UsageError("Give --want or --desire, not both.")
    edits = {name: given[name] for name in ("close", "open", "really_close", "really_open")}
    if not (wants or any(edits.values()) or given["question"] == "replan"):
        raise click.UsageError("Give an edit: --close, --open, --want, --desire or --really-close.")
    out, overwrite = options.get_out(given), given["overwrite"]
    run, uncorrected = options.get_run(given), given["uncorrected"]
    world = options.get_world(given, run)
    log = options.get_log(given, log_file, world)
    posterior = options.get_posterior(given, world)
    found = study.whatif(
        run or posterior,
        log,
        want=wants[0] if wants else None,
        posterior=posterior,
        uncorrected=uncorrected,
        workers=options.get_workers(given),
        progress=on_terminal(),
        **edits,
        **{name: given[name] for name in ("question", "reveal", "agent", "trip")},
    )
    if out is not None:
        save_afterwards("Wrote", lambda: write_whatif(found, world, log, out, overwrite=overwrite))
    if as_json:
        for record in study.records(found, world):
            print_json(record)
    else:
        click.echo(paragraphs(f"{given['question']}: {found.attrs['edit']}", whatif_answer(found)))
        names = [name for name in study.DISTRIBUTIONS if name in found]
        notes = [*map(note, found.status.values, found.dropped.values)]
        if len(notes) == 1:
            _print_places(found, names, notes[0])
        else:
            _print_trips(found, names, notes)
    if "answered_by" in found and (exact := int((found.answered_by == "posterior").sum())):
        click.echo(f"Trips that the posterior answered in the run's place: {exact}", err=True)
    answered = found.error.values[found.status.values == study.ANSWERED]
    error = f"; mean Monte Carlo error {answered.mean():.4f}" if len(answered) else ""
    click.echo(f"Trips with an exact answer: {len(answered)} of {len(found.trip)}{error}", err=True)


def _print_places(found: Any, names: list[str], note: str) -> None:
    shares = found[names].isel(trip=0).reset_coords(drop=True).to_dataframe()
    shown = shares[shares.max(axis=1) >= 0.0005].sort_values(names[::-1], ascending=False)
    cells = shown.map("{:.1%}".format, na_action="ignore").fillna("-")
    print_table([["place", *(n.replace("_", " ") for n in names)], *map(list, cells.itertuples())])
    if note:
        click.echo(f"Note: {note}")


def _print_trips(found: Any, names: list[str], notes: list[str]) -> None:
    def top(shares: Any) -> str:
        likeliest = [place for place in (-shares).argsort()[:2] if shares[place] >= 0.005]
        return ", ".join(f"{places[place]} {shares[place]:.0%}" for place in likeliest) or "-"

    places, names = found.place.values, [name for name in names if name != "exact_before"]
    keys = (map(str, found[name].values) for name in ("agent", "number"))
    rows = zip(*keys, *(map(top, found[name].values) for name in names), notes, strict=True)
    print_table([["agent", "trip", *(n.replace("_", " ") for n in names), ""], *map(list, rows)])
