"""Attributions scored against the truth and the posterior, with intervals that resample agents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.assumptions.beliefs import IndependentClosures
from smtom.bdi.assumptions.desires import DirichletDesires
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.heuristics import VisitFrequency
from smtom.btom.priors import mean_desire
from smtom.stats.bootstrap import Estimate, average_precision_interval, f1_interval, mean_interval
from smtom.stats.calibration import calibration_error_interval
from smtom.stats.metrics import CLOSED_THRESHOLD, kl, log_loss, top_k, total_variation

COLUMNS = ["method", "split", "metric", "reveal", "value", "low", "high"]
_KINDS = {"return": 1, "new": 0}  # Of goal, as in the coordinate `returns`.
_Score = tuple[str, float | None, Estimate]


class Scored(NamedTuple):
    """One metric on the trips that have the labels for it."""

    trips: np.ndarray  # [row] their indices
    agents: np.ndarray  # [row]
    values: np.ndarray  # [row, ...]


Scores = dict[tuple[str, float | None], Scored]  # By metric and reveal.


@dataclass(frozen=True, eq=False)
class Constant:
    """Answers with the population's closure rates and mean desire, whatever it is shown."""

    name: ClassVar[str] = "constant"
    world: World
    closed: np.ndarray
    desire: np.ndarray

    @classmethod
    def of(cls, world: World) -> "Constant":
        """Exact for independent closures, or listed beliefs that stay; otherwise simulated."""
        return cls(world, _closure_rates(world), _mean_desire(world))

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        closed, desire = (np.tile(row, (len(trips), 1)) for row in (self.closed, self.desire))
        return Attribution(np.tile(self.desire, (*seen.shape, 1)), closed, desire)


def _closure_rates(world: World) -> np.ndarray:
    beliefs = world.beliefs
    if world.beliefs_keep_their_prior:
        if (listed := world.listed_beliefs) is not None:
            return (listed.probs @ (1 - listed.values)).numpy()
        if type(beliefs) is IndependentClosures:
            return 1 - beliefs.initial().mean.numpy()
    agents = 2_000 if world.decides_on_the_way else 20_000
    return 1 - draw(world, agents, [4], seed="constant").belief.mean((0, 1), dtype=float)


def _mean_desire(world: World) -> np.ndarray:
    if type(world.desires) is not DirichletDesires:
        return draw(world, 5_000, [4], seed="constant").trip_desire.mean((0, 1))
    return mean_desire(world).numpy()


@dataclass
class Tally:
    """What scoring needs of an observer's answers. It is far smaller than they are.

    Attributes:
        trips: how many it covers.
        means: the metrics that are means over trips. A goal metric's `mean_` averages over reveals.
        errors: Monte Carlo errors.
        forecasts: pairs [row, 2, ...] of a probability and whether it came true: "closed" for each
            thing, and on a real log the likeliest "goal" at each reveal.
    """

    trips: int
    means: Scores = field(default_factory=dict)
    errors: Scores = field(default_factory=dict)
    forecasts: Scores = field(default_factory=dict)

    @classmethod
    def of(
        cls, method: str, attribution: xr.Dataset, truth: xr.Dataset, posterior: xr.Dataset | None
    ) -> "Tally":
        """An observer's answers against the truth, and against a posterior's if one is given."""
        tally, reveals = cls(truth.sizes["trip"]), attribution.reveal.values.tolist()

        def keep(
            scores: Scores, key: tuple[str, float | None], trips: np.ndarray, values: np.ndarray
        ) -> None:
            if len(trips):
                scores[key] = Scored(trips, truth.agent.values[trips], values.astype(float))

        for metric, trips, values in _trip_scores(method, attribution, truth, posterior):
            if values.ndim > 1:
                for reveal, column in zip(reveals, values.T, strict=True):
                    keep(tally.means, (metric, reveal), trips, column)
                metric, values = f"mean_{metric}", values.mean(axis=1)
            keep(tally.means, (metric, None), trips, values)
        for name in ("goal", "closed", "desire"):
            if (error := attribution.get(f"{name}_error")) is not None:
                values = error.values.reshape(len(error), -1).mean(axis=1)
                keep(tally.errors, (f"{name}_mc_error", None), np.arange(len(values)), values)
        if "closed" in attribution:
            known = labelled(truth.closed)
            pairs = np.stack([attribution.closed.values[known], truth.closed.values[known]], axis=1)
            keep(tally.forecasts, ("closed", None), known, pairs)
        if "returns" in truth.coords and ("mean_log_loss", None) in tally.means:
            ended = tally.means["mean_log_loss", None].trips
            sure = attribution.goal.values.max(axis=-1)[ended]
            for reveal, given in zip(reveals, sure.T, strict=True):
                pairs = np.column_stack([given, tally.means["top1", reveal].values])
                keep(tally.forecasts, ("goal", reveal), ended, pairs)
        return tally

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        """The tallies of several batches of trips as one."""
        firsts = np.cumsum([0, *(part.trips for part in parts)])

        def join(each: list[Scores]) -> Scores:
            found: dict[tuple[str, float | None], list[Scored]] = {}
            for first, scores in zip(firsts, each, strict=False):
                for key, own in scores.items():
                    found.setdefault(key, []).append(own._replace(trips=first + own.trips))
            return {k: Scored(*map(np.concatenate, zip(*v, strict=True))) for k, v in found.items()}

        groups = zip(*((part.means, part.errors, part.forecasts) for part in parts), strict=True)
        return cls(int(firsts[-1]), *(join(list(group)) for group in groups))

    def rows(self, method: str, split: str) -> pd.DataFrame:
        """A row for each metric and reveal. Metrics that lack labels or channels are left out."""
        means = self.means | self.errors
        estimates = [
            *self._pooled(),
            *((*key, mean_interval(values, agents)) for key, (_, agents, values) in means.items()),
        ]
        rows = [(method, split, metric, reveal, *found) for metric, reveal, found in estimates]
        return pd.DataFrame(rows, columns=COLUMNS).astype({"reveal": float})

    def _pooled(self) -> Iterator[_Score]:
        for (name, reveal), (_, agents, pairs) in self.forecasts.items():
            given, happened = pairs[:, 0], pairs[:, 1] > 0.5
            if name == "goal":
                error = calibration_error_interval(given, happened, agents)
                yield "calibration_error", reveal, error
                continue
            yield "closed_f1", None, f1_interval(given > CLOSED_THRESHOLD, happened, agents)
            # Rounding keeps equal probabilities tied, whatever order their terms were added in.
            precision = average_precision_interval(given.round(12), happened, agents)
            yield "closed_pr_auc", None, precision


_Values = tuple[str, np.ndarray, np.ndarray]  # A metric, trips [row], and values [row, reveal?].


def _trip_scores(
    method: str, attribution: xr.Dataset, truth: xr.Dataset, posterior: xr.Dataset | None
) -> Iterator[_Values]:
    everywhere = np.arange(truth.sizes["trip"])
    if method != Constant.name:
        yield from _goal_scores(method, attribution, truth)
        if posterior is not None:
            exact, logs = posterior.goal.values, "log_goal" in attribution
            given = attribution["log_goal" if logs else "goal"].values
            yield "kl_to_posterior", everywhere, kl(exact, given, logs=logs)
            yield "tv_to_posterior", everywhere, total_variation(exact, attribution.goal.values)
    if "closed" in attribution:
        guess, known = attribution.closed.values, labelled(truth.closed)
        yield "closed_brier", known, np.square(guess[known] - truth.closed.values[known]).mean(1)
        if posterior is not None:
            gap = abs(guess - posterior.closed.values).mean(axis=1)
            yield "closed_mae_to_posterior", everywhere, gap
    if "desire" in attribution:
        guess, known = attribution.desire.values, labelled(truth.desire)
        yield "desire_kl", known, kl(truth.desire.values[known], guess[known])
        if posterior is not None:
            yield "desire_kl_to_posterior", everywhere, kl(posterior.desire.values, guess)
    for name in sorted(map(str, truth.data_vars.keys() - {"goal", "closed", "desire"})):  # Traits.
        if name in attribution:
            known = labelled(truth[name])
            yield f"{name}_mae", known, _mean_gap(attribution[name], truth[name])[known]
            if posterior is not None:
                gap = _mean_gap(attribution[name], posterior[name])
                yield f"{name}_mae_to_posterior", everywhere, gap
    if posterior is not None:
        for metric, gap in _now_gaps(attribution, posterior):
            yield metric, everywhere, gap


def _goal_scores(method: str, attribution: xr.Dataset, truth: xr.Dataset) -> Iterator[_Values]:
    """Scores against the true goal. A real log's are also given for returns and new places."""
    ended = np.flatnonzero(truth.goal.values >= 0)
    guess, goals = attribution.goal.values[ended], truth.goal.values[ended, None]
    is_real = "returns" in truth.coords
    ranks = (1, 5, 10) if is_real and truth.sizes["place"] > 10 else (1, 5)
    found = {f"top{k}": top_k(guess, goals, k) for k in ranks}
    if "log_goal" in attribution:
        found["log_loss"] = log_loss(attribution.log_goal.values[ended], goals, logs=True)
    elif method != VisitFrequency.name:  # It gives ranks, not probabilities.
        found["log_loss"] = log_loss(guess, goals)
    yield from ((metric, ended, values) for metric, values in found.items())
    if not is_real:
        return
    for kind, code in _KINDS.items():
        own = truth.returns.values[ended] == code
        for metric in ("top1", "log_loss"):
            if metric in found:
                yield f"{metric}_{kind}", ended[own], found[metric][own]


def _now_gaps(attribution: xr.Dataset, posterior: xr.Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """[trip, reveal] how far each `now` field is from the posterior's, where both have it."""
    for name in map(str, attribution.data_vars):
        if name in posterior and (name == "intention" or name.endswith("_now")):
            own, exact = attribution[name], posterior[name]
            if name in ("intention", "desire_now"):
                yield f"{name}_kl_to_posterior", kl(exact.values, own.values)
            else:
                yield f"{name}_mae_to_posterior", _mean_gap(own, exact)


def _mean_gap(first: xr.DataArray, second: xr.DataArray) -> np.ndarray:
    """[trip] or [trip, reveal] the mean absolute difference."""
    own = [axis for axis in first.dims if axis not in ("trip", "reveal")]
    return np.abs(first.values - second.values).mean(first.get_axis_num(own))


def labelled(label: xr.DataArray) -> np.ndarray:
    """The indices of the trips that have this label [trip, ...]."""
    return np.flatnonzero(label.notnull().all(label.dims[1:]).values)
