"""The logit on simulated people: what `fit` recovers, a closure's intervals, and many places."""

import time

import click
import numpy as np
import pandas as pd

import smtom
from benchmarks.measure import timed
from smtom.bdi.presets.people import visits_world

TRUE = {"visited": 2.0, "today": -1.5, "distance": -1.0}


def city(count: int, **settings: object) -> smtom.World:
    """Places of four categories, scattered over 10 km."""
    position = np.random.default_rng(0).uniform(0, 10_000, (count, 2))
    names, categories = [f"p{n}" for n in range(count)], [f"c{n % 4}" for n in range(count)]
    places = smtom.Places.without_map(names, categories, position, "metres")
    return visits_world(places, smtom.Logit(timed=True, nested=True, **settings))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def recovery() -> None:
    """Fit two kinds of people, and set the estimates beside the truth."""
    kinds = {"other_kinds": {"kind_2": {"visited": 0.0}}, "odds": {"kind_2": 0.5}}
    truth = city(20, coefficients=TRUE, nesting=0.6, **kinds)
    log = smtom.simulate_days(truth, 8, agents=150)
    guess = city(20, coefficients=dict.fromkeys(TRUE, 0.0))
    world, estimates = smtom.fit(guess.replace(choice=guess.choice.with_kinds(2, ["visited"])), log)
    values = truth.choice.parameter_values()
    estimates["true"] = [
        float(values[name.removeprefix("choice.")]) for name in estimates.parameter
    ]
    click.echo(estimates[["parameter", "true", "value", "low", "high"]].round(2))
    found = smtom.infer(smtom.Posterior(world), log, top=1, hindsight=True)
    kind = found.kind_hindsight.values[found.number.values == 0].argmax(1)
    right = np.mean(kind == [labels.traits["kind"] for _, labels in log])
    click.echo(
        f"{found.sizes['trip']:,} visits. The likelier kind is right for {right:.0%} of people."
    )


@main.command()
@click.option("--logs", default=10, help="How many logs are simulated.")
def closure(logs: int) -> None:
    """How often the intervals of a fitted world hold the true world's expected totals."""
    truth, held = city(12, coefficients=TRUE, nesting=0.6), []
    guess = city(12, coefficients=dict.fromkeys(TRUE, 0.0))
    for seed in range(logs):
        log = smtom.simulate_days(truth, 4, agents=60, seed=seed)
        fitted = smtom.fit(guess, log, fix=["schedule"]).world
        true, found = (
            smtom.closure(world, log, close=["p0"], days=1, seed=2 * seed + n)
            .places.set_index("place")
            .drop("p0")
            .sort_index()
            for n, world in enumerate((truth, fitted))
        )
        cases = ("before", "after", "change")
        held.append(
            {c: true[c].between(found[f"{c}_low"], found[f"{c}_high"]).mean() for c in cases}
        )
    click.echo(pd.DataFrame(held).mean().map("{:.0%}".format).to_string())


@main.command()
def places() -> None:
    """The CPU time of a visit's ten likeliest places, as the places grow in number."""
    rng = np.random.default_rng(0)
    for count in (500, 5000, 50_000):
        world = city(count)
        own = rng.zipf(1.3, (100, 20)) % count
        hours = rng.exponential(8, (100, 100)).cumsum(1)
        visits = pd.DataFrame(
            {
                "agent": np.repeat(np.arange(100), 100),
                "place": [f"p{n}" for n in rng.permuted(np.tile(own, 5), axis=1).flat],
                "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours.ravel(), "h"),
            }
        )
        log, began = smtom.read_log(visits, world), time.process_time()
        posterior = smtom.Posterior(smtom.fit(world, smtom.without_last(log, 0.3)).world)
        fitting = time.process_time() - began
        smtom.infer(posterior, log[:1], top=10)  # It fills the caches.
        seconds, _ = timed(lambda posterior=posterior, log=log: smtom.infer(posterior, log, top=10))
        click.echo(
            f"{count:,} places: fit {fitting:.0f} s; {1000 * seconds / len(visits):.2f} ms a visit."
        )


if __name__ == "__main__":
    main()
