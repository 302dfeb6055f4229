"""Where an observer is wrong: its calibration, and the trips on which it leaves the posterior."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.logs import Log, Trips
from smtom.bdi.observer import Attribution, Observer, asking
from smtom.bdi.watching import watching
from smtom.bdi.world import World
from smtom.evaluation.attributions import attribute
from smtom.evaluation.contrasts import BOUNDS
from smtom.evaluation.scores import Tally, labelled
from smtom.randomness import stream
from smtom.stats.bootstrap import FEWEST_CLUSTERS, Estimate, mean_interval
from smtom.stats.calibration import calibration_error_interval, calibration_test, reliability
from smtom.stats.metrics import total_variation
from smtom.workers import Workers

MOST_ERROR = 0.1  # An observer is called calibrated only if its error is shown to be below this.
WORST = 10  # Trips listed for each method and forecast.


def moments(world: World, trips: Trips, seed: int) -> np.ndarray:
    """[trip] how many nodes are seen at a draw of the moment of observation; 0 if none are.

    No observer is told the reveal, so even the posterior is calibrated only over such draws.
    """
    table = world.moment.table(np.array([len(path) for path in trips.paths]))
    level = stream("moment", seed, trips.agent).random((len(trips), 1))
    below = table.cumsum(axis=1)
    return (below <= level * below[:, -1:]).sum(axis=1)


@dataclass(frozen=True)
class AtMoments:
    """An observer whose last cut of each trip is replaced by a drawn moment of observation."""

    name: str
    world: World
    observer: Observer
    seed: int
    now: bool = False

    @property
    def watching(self) -> "AtMoments":
        """The same around the observer's `watching` self, or this one if it has no other."""
        inner = watching(self.observer)
        return self if inner is self.observer else replace(self, observer=inner)

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        drawn = moments(self.world, trips, self.seed).clip(min=1)
        return asking(self.observer, now=self.now)(trips, np.column_stack([seen[:, :-1], drawn]))


def attribute_sighted(
    observer: Observer,
    log: Log,
    reveals: Sequence[float],
    seed: int,
    workers: Workers,
    progress: bool,
    *,
    now: bool = False,
) -> xr.Dataset:
    """`attribute`, and the goal `sighted` [trip, place] at a drawn moment; NaN if not seen."""
    asked = AtMoments(observer.name, observer.world, observer, seed, now)
    found = attribute(asked, log, [*reveals, 1.0], workers=workers, progress=progress)
    seen = np.concatenate([moments(observer.world, trips, seed) for trips, _ in log]) > 0
    sighted = np.where(seen[:, None], found.goal.values[:, -1], np.nan)
    return found.isel(reveal=slice(-1)).assign(sighted=(("trip", "place"), sighted))


def calibration(
    attributions: Mapping[str, xr.Dataset], truth: xr.Dataset
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A test and a reliability curve for each method's `closed`, and for its `sighted` goal.

    `sighted` [trip, place] is the goal distribution at one cut, and NaN for a trip not seen.
    """
    tests, curves = [], []
    things = truth[truth.closed.dims[1]].values  # The places come first.
    names = {f"place {number}": f"place {name}" for number, name in enumerate(things)}
    for method, attribution in attributions.items():
        for forecast, given, happened, trips in _forecasts(attribution, truth):
            if not len(trips):
                continue
            parts = given[trips], happened[trips], truth.agent.values[trips]
            p_value, check, z = calibration_test(*parts)
            tests.append(
                (method, forecast, len(set(parts[2])), p_value, names.get(check, check), z)
            )
            bins = zip(*reliability(*parts)[1:], strict=True)
            curves += [(method, forecast, *row) for row in bins if row[0]]
    return (
        pd.DataFrame(tests, columns=["method", "forecast", "agents", "p_value", "check", "z"]),
        pd.DataFrame(curves, columns=["method", "forecast", "forecasts", "probability", *BOUNDS]),
    )


def calibration_by_reveal(tallies: Mapping[str, Tally]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of each method's likeliest place on a real log: a test at each reveal, and one curve.

    `value` is the calibration error. `overconfidence` is the mean probability given, less the share
    that came true.
    """
    tests, curves = [], []
    for method, tally in tallies.items():
        own = {reveal: found for (name, reveal), found in tally.forecasts.items() if name == "goal"}
        for reveal, (_, agents, pairs) in own.items():
            given, right = pairs[:, 0], pairs[:, 1] > 0.5
            error = calibration_error_interval(given, right, agents)
            excess = mean_interval(given - right, agents)
            rare = min(len(set(agents[right])), len(set(agents[~right]))) < FEWEST_CLUSTERS
            test = calibration_test(given, right, agents, rare=rare)
            p_value = np.nan if np.isnan(excess.low) else test.p_value
            verdict = _verdict(p_value, error, excess)
            tests.append((method, reveal, *error, excess.value, p_value, verdict))
        if own:
            given, right = np.stack([found.values.T for found in own.values()], axis=-1)
            bins = zip(*reliability(given, right > 0.5, agents)[1:], strict=True)
            curves += [(method, *row) for row in bins if row[0]]
    columns = ["method", "reveal", *BOUNDS, "overconfidence", "p_value", "verdict"]
    return (
        pd.DataFrame(tests, columns=columns),
        pd.DataFrame(curves, columns=["method", "forecasts", "probability", *BOUNDS]),
    )


def _verdict(p_value: float, error: Estimate, overconfidence: Estimate) -> str:
    """What a test comes to at the 5% level. One that finds no fault may have had too few trips."""
    if np.isnan(p_value):
        return "too few agents"
    if p_value >= 0.05 and not error.low > 0:
        return "calibrated" if error.high < MOST_ERROR else "undecided"
    if overconfidence.low > 0:
        return "overconfident"
    return "underconfident" if overconfidence.high < 0 else "miscalibrated"


def _forecasts(
    attribution: xr.Dataset, truth: xr.Dataset
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    if "sighted" in attribution:
        trips, goals = labelled(attribution.sighted), truth.goal.values
        yield "goal", attribution.sighted.values, goals, trips[goals[trips] >= 0]
    if "closed" in attribution:
        yield "closed", attribution.closed.values, truth.closed.values > 0.5, labelled(truth.closed)


def disagreements(
    attributions: Mapping[str, xr.Dataset], posterior: xr.Dataset, truth: xr.Dataset
) -> pd.DataFrame:
    """Each method's ten trips that are farthest from the posterior, for goals and for closures.

    The `gap` is total variation at the worst reveal, or the mean absolute difference in P(closed).
    `place` is where the two differ most, and `truth` whether it was the goal or believed closed.
    """
    rows, things, goals = [], truth[truth.closed.dims[1]].values, truth.goal.values[:, None]
    is_goal = np.where(goals < 0, np.nan, goals == np.arange(truth.sizes["place"]))
    for method, attribution in attributions.items():
        for forecast in (name for name in ("goal", "closed") if name in attribution):
            own, exact = attribution[forecast].values, posterior[forecast].values
            if forecast == "goal":
                gaps = total_variation(own, exact)
                reveals, known = attribution.reveal.values, is_goal
            else:
                own, exact = own[:, None], exact[:, None]  # As if at one reveal.
                gaps, reveals, known = abs(own - exact).mean(-1), [np.nan], truth.closed.values
            for trip in np.argsort(-gaps.max(axis=1), kind="stable")[:WORST]:
                slot = gaps[trip].argmax()
                place = abs(own[trip, slot] - exact[trip, slot]).argmax()
                at = trip, slot, place
                which = truth.agent.values[trip], truth.number.values[trip], reveals[slot]
                found = gaps[trip, slot], things[place], own[at], exact[at], known[trip, place]
                rows.append((method, forecast, *which, *found))
    columns = "method forecast agent trip reveal gap place probability posterior truth"
    return pd.DataFrame(rows, columns=columns.split())
