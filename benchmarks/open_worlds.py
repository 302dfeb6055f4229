"""How near networks get to the posterior in the examples' worlds and on the discovery campus.

Each is trained, and then asked about fresh agents in spells of four trips. Figures are means over
the four reveals, with 95% intervals over agents. They include the posterior's own error.
"""

from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.measure import interval, timed
from smtom import Posterior, Settings, World, load_plugin, load_world, train
from smtom.bdi.presets.discovery import discovery_world
from smtom.bdi.simulate import draw
from smtom.cli import options
from smtom.evaluation.attributions import attribute
from smtom.stats.bootstrap import mean_interval
from smtom.stats.metrics import kl, total_variation

EXAMPLES = Path(__file__).parents[1] / "examples"
_PARTS = {  # The role, class and settings of each example's assumption.
    "habit": ("choice", "Habit", {}),
    "time_of_day": ("choice", "TimeOfDay", {"peaks": {"get_food": 12.5, "rest_home": 22.0}}),
    "route_temperature": ("planner", "OwnTemperature", {}),
    "logistic_normal": ("desires", "LogisticNormal", {}),
    "favourite_home": ("start", "FavouriteHome", {}),
}
WORLDS = ("paper", *_PARTS, "discovery")


def changed(world: World, name: str) -> World:
    """The paper's world with an example's assumption, or as the discovery preset makes it."""
    if name == "paper":
        return world
    if name == "discovery":
        return discovery_world(world)
    role, kind, settings = _PARTS[name]
    return world.replace(**{role: getattr(load_plugin(EXAMPLES / f"{name}.py"), kind)(**settings)})


@click.command(help=__doc__)
@click.argument("names", type=click.Choice(WORLDS), nargs=-1)
@options.graph
@click.option("--model", "models", multiple=True, default=["bdi"], help="Can be repeated.")
@click.option(
    "--encoder", "encoders", multiple=True, help="Can be repeated. By default, the default."
)
@click.option("--out", type=options.NEW_FOLDER, help="Keep the runs here.")
@click.option("--steps", type=int, help="Of training, in place of the default preset's.")
@click.option("--agents", default=20)
@click.option("--spells", default=8)
@click.option("--particles", default=1000, help="In each of the posterior's two chains.")
@click.option("--seed", default=1000, help="By default one that nothing was tuned on.")
def main(
    names: tuple[str, ...],
    graph: Path | None,
    models: tuple[str, ...],
    encoders: tuple[str, ...],
    out: Path | None,
    steps: int | None,
    agents: int,
    spells: int,
    particles: int,
    seed: int,
) -> None:
    paper = load_world(graph=graph)
    for name in names or WORLDS:
        world = changed(paper, name)
        log = draw(world, agents, [4] * spells, seed=seed).log(world)
        exact = attribute(Posterior(world, particles), log, now=True)
        for model, encoder in product(models, encoders or [None]):
            settings = Settings.choose(model, steps=steps, encoder=encoder)
            with TemporaryDirectory() as scratch:
                folder = Path(out or scratch, f"{name}-{model}-{encoder or 'default'}")
                seconds, run = timed(partial(train, world, settings, folder, resume=True))
            found = attribute(run, log, now=True)
            gaps = {f"{n} KL": kl(exact[n].values, found[n].values) for n in ("goal", "intention")}
            if "closed_now" in found:
                gaps["closed_now MAE"] = np.abs(found.closed_now - exact.closed_now).values.mean(-1)
            if "desire" in found:
                gaps["desire TV"] = total_variation(exact.desire.values, found.desire.values)[
                    :, None
                ]
            means = (
                f"{what} {interval(*mean_interval(gap.mean(1), exact.agent.values), digits=3)}"
                for what, gap in gaps.items()
            )
            click.echo(
                f"{name}, {model}, {run.settings.encoder}, {seconds:.0f} CPU s: {', '.join(means)}"
            )


if __name__ == "__main__":
    main()
