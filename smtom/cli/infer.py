"""`infer`."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from smtom.cli import options
from smtom.cli.printing import on_terminal, print_json, print_table, save_afterwards

_COLUMNS = {  # The heading of each field, and how many of its likeliest entries are shown.
    "goal": ("goal", 3),
    "closed": ("believes closed", 2),
    "desire": ("desires", 2),
    "intention": ("intends now", 2),
    "closed_now": ("believes closed now", 2),
    "closed_hindsight": ("believed closed, in hindsight", 2),
    "belief": ("believes", 2),
    "belief_now": ("believes now", 2),
    "belief_hindsight": ("believed, in hindsight", 2),
    "truth": ("truth", 2),
    "truth_now": ("truth now", 2),
    "truth_hindsight": ("truth, in hindsight", 2),
}


@click.command()
@options.log_file
@click.option(
    "--reveal",
    "reveals",
    type=click.FloatRange(0, 1),
    multiple=True,
    default=[0.5],
    help="The share of each finished trip that is shown. Can be repeated.",
)
@options.now
@click.option(
    "--hindsight", is_flag=True, help="Also the mind before each trip, given the whole log."
)
@click.option(
    "--surprise", is_flag=True, help="Also how unexpected each goal and route is, in nats."
)
@click.option("--top", type=click.IntRange(1), help="Give only so many of the likeliest places.")
@options.run
@options.uncorrected
@click.option(
    "--correct",
    is_flag=True,
    help="Weight the run's draws by the model's density, which gives the posterior's answer.",
)
@options.world
@options.log
@options.seed
@options.effort
@options.workers
@options.report
@options.as_json
def infer(log_file: Path, reveals: tuple[float, ...], as_json: bool, **given: Any) -> None:
    """Attribute a goal, closures and a desire to each trip of a log.

    The posterior answers. With --run, a network answers the trips that it trusts itself with.
    """
    if given["correct"] and not given["run_folder"]:
        raise click.UsageError("--correct needs a network to correct, as --run.")
    if given["correct"] and given["uncorrected"]:
        raise click.UsageError("Give --correct or --uncorrected, not both.")
    if given["top"] and given["out"]:
        raise click.UsageError("The report of --out draws every place. Leave out --top.")
    with _long_lived():
        from smtom.bdi.observer import Observer
        from smtom.cli.summary import Summary
        from smtom.evaluation import inference
        from smtom.evaluation.guarded import Guarded

        out = options.get_out(given)
        run, uncorrected = options.get_run(given), given["uncorrected"]
        world = options.get_world(given, run)
    log = options.get_log(given, log_file, world)
    posterior = options.get_posterior(given, world)
    observer: Observer = posterior
    if run and given["correct"]:
        from smtom.evaluation.corrected import Corrected

        observer = Corrected(run, posterior)
    elif run:
        observer = Guarded.of(run, posterior, uncorrected=uncorrected)
    top, shown = given["top"], given["top"] or _COLUMNS["goal"][1]
    if not (top or out or world.places.has_map):  # Visits tell of nothing but goals and traits.
        top = len(world.places) if as_json else shown
    ask = partial(
        inference.infer,
        observer,
        reveal=reveals if len(reveals) > 1 else reveals[0],
        now=given["now"],
        hindsight=given["hindsight"],
        surprise=given["surprise"],
        top=top,
        workers=options.get_workers(given),
        progress=on_terminal(),
    )
    summary = Summary()
    for part in [log] if out else inference.in_parts(log, world, top):
        summary.add(found := ask(part))
        if out:
            from smtom.report.inference import report_inference

            write = partial(report_inference, observer, log, found, out)
            save_afterwards("The report is", partial(write, overwrite=given["overwrite"]))
        if as_json:
            for record in inference.records(found):
                print_json(record)
        else:
            records = [_with_beliefs(record) for record in inference.records(found)]
            print_table(_table(records, world.traits, shown))
    for line in summary.lines():
        click.echo(line, err=True)


@contextmanager
def _long_lived() -> Iterator[None]:
    """Hide a block's objects from the garbage collector, which would search them again and again.

    For modules and a map, which last until the end, that is a large part of a short command.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _with_beliefs(record: dict[str, Any]) -> dict[str, Any]:
    """In a task, what is believed of the possible worlds reads better than what is ruled out."""
    for ending in ("", "_now", "_hindsight"):
        if record.get("truth") and (closed := record.pop(f"closed{ending}", None)):
            record[f"belief{ending}"] = {name: 1 - (closed[name] or 0) for name in record["truth"]}
    return record


def _table(records: list[dict[str, Any]], traits: Iterable[str], top: int) -> list[list[str]]:
    traits = [*traits, *(f"{name}_hindsight" for name in traits)]
    named = {name: (name, 2) for name in traits if isinstance(records[0].get(name), dict)}
    columns = _COLUMNS | {"goal": ("goal", top)} | named
    shares = {name: column for name, column in columns.items() if _has(records, name)}
    plain = [
        name
        for name in ("reveal", "not_arriving", *traits)
        if isinstance(records[0].get(name), float)
    ]
    plain += [name for name in ("goal_surprise", "route_surprise") if name in records[0]]
    rows = [["agent", "trip", *plain, *(heading for heading, _ in shares.values())]]
    if doubted := any(record.get("doubt") for record in records):
        rows[0] += ["unfamiliar", "answered by"]
    if marked := any(record.get("learned") for record in records):
        rows[0].append("learned")
    for record in records:
        numbers = ("" if record[name] is None else f"{record[name]:.3g}" for name in plain)
        ranked = (_top(record[name], count) for name, (_, count) in shares.items())
        doubt = [record["doubt"], record["answered_by"]] if doubted else []
        rows.append([str(record["agent_id"]), str(record["trip"]), *numbers, *ranked, *doubt])
        if marked:
            rows[-1].append("yes" if record["learned"] else "")
    return rows


def _has(records: list[dict[str, Any]], field: str) -> bool:
    """Whether a field has a number anywhere."""
    shares = (share for record in records for share in (record.get(field) or {}).values())
    return any(share is not None for share in shares)


def _top(shares: dict[str, float | None] | None, count: int) -> str:
    known = {name: share for name, share in (shares or {}).items() if share is not None}
    ranked = sorted(known.items(), key=lambda item: -item[1])[:count]
    return ", ".join(f"{place} {share:.0%}" for place, share in ranked if share >= 0.005)
