"""Attributions scored against the truth and the posterior, with intervals that resample agents."""

from collections.abc import Iterator
from dataclasses import dataclass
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
from smtom.stats.metrics import CLOSED_THRESHOLD, kl, log_loss, top_k, total_variation

COLUMNS = ["method", "split", "metric", "reveal", "value", "low", "high"]
_Score = tuple[str, float | None, Estimate]


class Scored(NamedTuple):
    """One metric on the trips that have the labels for it."""

    trips: np.ndarray  # [row] their indices
    agents: np.ndarray  # [row]
    values: np.ndarray  # [row]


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


def score(
    method: str,
    split: str,
    attribution: xr.Dataset,
    truth: xr.Dataset,
    posterior: xr.Dataset | None = None,
) -> pd.DataFrame:
    """A row for each metric and reveal. Metrics that lack labels or channels are left out."""
    scores = trip_scores(method, attribution, truth, posterior)
    estimates = [
        *_pooled_scores(attribution, truth),
        *((*key, mean_interval(values, agents)) for key, (_, agents, values) in scores.items()),
        *_sampling_errors(attribution),
    ]
    rows = [(method, split, metric, reveal, *estimate) for metric, reveal, estimate in estimates]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"reveal": float})


def trip_scores(
    method: str, attribution: xr.Dataset, truth: xr.Dataset, posterior: xr.Dataset | None
) -> Scores:
    """Every metric that is a mean over trips. A goal metric's `mean_` averages over the reveals."""
    scores: Scores = {}
    everywhere = np.arange(truth.sizes["trip"])

    def keep(metric: str, trips: np.ndarray, values: np.ndarray) -> None:
        if not len(trips):
            return
        agents = truth.agent.values[trips]
        if values.ndim > 1:
            for reveal, column in zip(attribution.reveal.values.tolist(), values.T, strict=True):
                scores[metric, reveal] = Scored(trips, agents, column.astype(float))
            metric, values = f"mean_{metric}", values.mean(axis=1)
        scores[metric, None] = Scored(trips, agents, values)

    if method != Constant.name:
        guess, goals = attribution.goal.values, truth.goal.values
        ended = np.flatnonzero(goals >= 0)
        keep("top1", ended, top_k(guess[ended], goals[ended, None], 1))
        keep("top5", ended, top_k(guess[ended], goals[ended, None], 5))
        if method != VisitFrequency.name:  # It gives ranks, not probabilities.
            keep("log_loss", ended, log_loss(guess[ended], goals[ended, None]))
        if posterior is not None:
            keep("kl_to_posterior", everywhere, kl(posterior.goal.values, guess))
            keep("tv_to_posterior", everywhere, total_variation(posterior.goal.values, guess))
    if "closed" in attribution:
        guess, known = attribution.closed.values, labelled(truth.closed)
        keep("closed_brier", known, np.square(guess - truth.closed.values)[known].mean(axis=1))
        if posterior is not None:
            gap = abs(guess - posterior.closed.values).mean(axis=1)
            keep("closed_mae_to_posterior", everywhere, gap)
    if "desire" in attribution:
        guess, known = attribution.desire.values, labelled(truth.desire)
        keep("desire_kl", known, kl(truth.desire.values[known], guess[known]))
        if posterior is not None:
            keep("desire_kl_to_posterior", everywhere, kl(posterior.desire.values, guess))
    for name in sorted(map(str, truth.data_vars.keys() - {"goal", "closed", "desire"})):  # Traits.
        if name in attribution:
            known = labelled(truth[name])
            keep(f"{name}_mae", known, _mean_gap(attribution[name], truth[name])[known])
            if posterior is not None:
                gap = _mean_gap(attribution[name], posterior[name])
                keep(f"{name}_mae_to_posterior", everywhere, gap)
    if posterior is not None:
        for metric, gap in _now_gaps(attribution, posterior):
            keep(metric, everywhere, gap)
    return scores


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


def _pooled_scores(attribution: xr.Dataset, truth: xr.Dataset) -> Iterator[_Score]:
    if "closed" in attribution and len(known := labelled(truth.closed)):
        guess, closed = attribution.closed.values[known], truth.closed.values[known] > 0.5
        agents = truth.agent.values[known]
        yield "closed_f1", None, f1_interval(guess > CLOSED_THRESHOLD, closed, agents)
        # Rounding keeps equal probabilities tied, whatever order their terms were added in.
        yield "closed_pr_auc", None, average_precision_interval(guess.round(12), closed, agents)


def _sampling_errors(attribution: xr.Dataset) -> Iterator[_Score]:
    for name in ("goal", "closed", "desire"):
        if (error := attribution.get(f"{name}_error")) is not None:
            values = error.values.reshape(len(error), -1).mean(axis=1)
            yield f"{name}_mc_error", None, mean_interval(values, attribution.agent.values)
