"""`fit`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smtom.cli import options
from smtom.cli.printing import (
    on_terminal,
    paragraphs,
    print_json,
    print_screen,
    save_afterwards,
    table,
)

if TYPE_CHECKING:
    import pandas as pd

    from smtom.bdi.world import World


@click.command()
@options.log_file
@options.world
@click.option("--out", type=options.NEW_FILE, help="Where to write the fitted world.")
@click.option(
    "--fix",
    metavar="NAME",
    multiple=True,
    help="Keep this as it is: planner.temperature, characters, all… Can be repeated.",
)
@click.option(
    "--free",
    metavar="NAME",
    multiple=True,
    help="Estimate this in spite of --fix; also beliefs.switch_rate where it is 0.",
)
@click.option(
    "--characters", type=click.IntRange(1, 50), help="Find this many, in place of the world's."
)
@click.option(
    "--against",
    type=options.FILE,
    multiple=True,
    help="Fit this world too, and compare the two on held-out agents. Can be repeated.",
)
@click.option("--held-out", type=options.FILE, help="A log of other agents, to score the fits on.")
@click.option(
    "--held-out-share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.3,
    help="Without --held-out, the share of LOG's agents that --against holds out.",
)
@click.option(
    "--draws", type=click.IntRange(16), default=256, help="Of each agent's mind, in each round."
)
@options.hold
@options.log
@options.seed
@options.effort
@options.workers
@options.overwrite
@options.verbose
@options.as_json
def fit(
    log_file: Path,
    out: Path | None,
    against: tuple[Path, ...],
    held_out: Path | None,
    **given: Any,
) -> None:
    """Estimate a world's parameters from a log, and compare worlds."""
    if not (out or against or held_out):
        raise click.UsageError("Give --out FILE.toml, or compare with --against or --held-out.")
    if out and out.resolve() in {path.resolve() for path in against}:
        raise click.UsageError(f"{out} is given as --against, and is never replaced.")
    from smtom.btom.fit import fitting, names, predictive
    from smtom.io.worlds.file import load_world, refuse_saving

    world = options.get_world(given)
    if out:
        refuse_saving(world, out, overwrite=given["overwrite"])
    name = str(given["world_file"] or "built-in")
    worlds = {name: world} | {str(p): load_world(p, graph=given["graph"]) for p in against}
    # A log keeps the fields that its world reads, so it is read with the one that reads most.
    widest = max(worlds.values(), key=lambda one: (one.truth is not None, len(one.covariates)))
    log = options.get_hold(given).earlier(options.get_log(given, log_file, widest))
    others = options.get_log(given, held_out, widest) if held_out else None
    chosen = {key: given[key] for key in ("fix", "free", "characters", "draws", "seed", "engine")}
    chosen |= {"workers": options.get_workers(given), "progress": on_terminal()}
    scores = found = None
    if against or others:
        scoring = {key: given[key] for key in ("held_out_share", "particles", "chains")}
        scores, _, fits = predictive.compare_worlds(worlds, log, others, **scoring, **chosen)
        found = fits[name]
        chosen |= {k: names.relevant(names.fittable(world), given[k]) for k in ("fix", "free")}
    # What is written has seen the whole log, and a comparison's fits leave out what they must.
    if found is None or (out and not (others and given["skip_invalid"])):
        found = fitting.fit(world, log, skip_invalid=given["skip_invalid"], **chosen)
    if out:
        save_afterwards("Wrote", partial(_save, found.world, out, given["overwrite"]))
    if given["as_json"]:
        rows = {"estimates": found.estimates.to_dict("records")}
        compared = {} if scores is None else {"comparison": scores.to_dict("records")}
        print_json(found.estimates.attrs | rows | compared)
        return
    estimates, notes = _estimates(name, found.estimates)
    blocks = [estimates] if scores is None else [_comparison(scores), estimates]
    print_screen(blocks, ending=[notes], verbose=given["verbose"])


def _save(world: "World", out: Path, overwrite: bool) -> str:
    from smtom.io.worlds.file import save_world

    save_world(world, out, overwrite=overwrite)
    return f"{out}."


def _estimates(name: str, estimates: "pd.DataFrame") -> tuple[str, str]:
    """A table of the estimates, and notes on reading it."""
    if not estimates.attrs["fitted"]:
        return "", ""
    size = "{trips:,} trips by {agents:,} agents".format(**estimates.attrs)
    text, notes = paragraphs(f"{name}, fitted to a log with {size}"), []
    cells = {row.parameter: _cell(row) for row in estimates.itertuples()}
    if cells:
        own = [key for key in cells if not key.startswith("mean of ")]
        own.sort(key=lambda key: key.startswith("characters"))  # There may be a hundred of these.
        rows = [[key, cells[key], cells.get(f"mean of {key}", "")] for key in own]
        heading = ["parameter", "estimate", "mean share" if len(own) < len(cells) else ""]
        text += "\n" + table([heading, *rows])
        notes.append(
            "Brackets are 95% intervals. ? marks what the log does not identify: the prior decides."
        )
        if (share := estimates["mc_share"]).max() > 0:
            notes.append(
                f"They include Monte Carlo error: {share.median():.0%} of the standard error at "
                f"the median, and {share.max():.0%} at most."
            )
        if estimates["low"].isna().any():
            notes.append("What is fitted with over 200 numbers or weights has no interval.")
    if "start.weights" in estimates.attrs["fitted"]:
        notes.append("start.weights are the log's counts of starts, smoothed.")
    if counted := [name for name in estimates.attrs["fitted"] if name.endswith(".counts")]:
        notes.append(f"{', '.join(counted)} are counted from the log.")
    return text, paragraphs(*notes)


def _cell(row: Any) -> str:
    if math.isnan(row.low):
        return f"{row.value:.4g}"
    return f"{row.value:.4g} [{row.low:.3g}, {row.high:.3g}]" + ("" if row.identified else " ?")


def _comparison(scores: "pd.DataFrame") -> str:
    def number(value: float) -> str:
        return "undefined" if math.isnan(value) else f"{value:.3f}"

    title = f"Log predictive density of {scores.attrs['agents']:,} held-out agents, nats each"
    headings = ["total", "goals", "routes", "from the best", "paired s.e.", "impossible agents"]
    rows = [[row[0], *map(number, row[1:-1]), f"{row[-1]:,}"] for row in scores.values.tolist()]
    return f"{title}\n{table([['world', *headings], *rows])}"
