"""Attributions scored against the truth and the posterior, with intervals that resample agents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.beliefs import IndependentClosures
from smtom.bdi.logs import Attribution, Trips
from smtom.bdi.options import Options
from smtom.bdi.simulate import draw
from smtom.bdi.world import World
from smtom.btom.heuristics import VisitFrequency
from smtom.stats.bootstrap import Estimate, average_precision_interval, f1_interval, mean_interval
from smtom.stats.metrics import CLOSED_THRESHOLD, kl, log_loss, top_k

COLUMNS = ["method", "split", "metric", "reveal", "value", "low", "high"]
_Score = tuple[str, float | None, Estimate]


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
        initial, membership = world.beliefs.initial(), world.places.membership
        if isinstance(initial, Options) and not world.beliefs.learns:
            closed = (initial.probs @ (1 - initial.values)).numpy()
        elif type(world.beliefs) is IndependentClosures:
            closed = 1 - initial.mean.numpy()
        else:
            closed = 1 - draw(world, 20_000, [4], seed="constant").belief.mean((0, 1), dtype=float)
        theta = world.category_alpha / world.category_alpha.sum(1, keepdim=True)
        desire = world.place_alpha * (theta / (world.place_alpha @ membership) @ membership.T)
        return cls(world, closed, (world.character_probs @ desire).numpy())

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        closed, desire = (np.tile(row, (len(trips), 1)) for row in (self.closed, self.desire))
        return Attribution(np.tile(self.desire, (*seen.shape, 1)), closed, desire)


def score(
    method: str,
    split: str,
    attribution: xr.Dataset,
    truth: xr.Dataset,
    posterior: xr.Dataset | None = None,
) -> pd.DataFrame:
    """A row for each metric and reveal. Metrics that lack labels or channels are left out."""
    scores = [*_mind_scores(attribution, truth), *_sampling_errors(attribution)]
    if method != Constant.name:
        scores = [*_goal_scores(attribution, truth, odds=method != VisitFrequency.name), *scores]
    if posterior is not None:
        scores += _gaps(attribution, posterior, goals=method != Constant.name)
    rows = [(method, split, metric, reveal, *estimate) for metric, reveal, estimate in scores]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"reveal": float})


def _goal_scores(attribution: xr.Dataset, truth: xr.Dataset, *, odds: bool) -> Iterator[_Score]:
    finished = truth.goal.values >= 0
    goals, agents = truth.goal.values[finished], truth.agent.values[finished]
    for slot, reveal in enumerate(attribution.reveal.values.tolist() if finished.any() else []):
        guess = attribution.goal.values[finished, slot]
        yield "top1", reveal, mean_interval(top_k(guess, goals, 1), agents)
        yield "top5", reveal, mean_interval(top_k(guess, goals, 5), agents)
        if odds:
            yield "log_loss", reveal, mean_interval(log_loss(guess, goals), agents)


def _mind_scores(attribution: xr.Dataset, truth: xr.Dataset) -> Iterator[_Score]:
    if "closed" in attribution and (known := truth.closed.notnull().all("place").values).any():
        guess, closed = attribution.closed.values[known], truth.closed.values[known] > 0.5
        agents = truth.agent.values[known]
        yield "closed_f1", None, f1_interval(guess > CLOSED_THRESHOLD, closed, agents)
        # Rounding keeps equal probabilities tied, whatever order their terms were added in.
        yield "closed_pr_auc", None, average_precision_interval(guess.round(12), closed, agents)
    if "desire" in attribution and (known := truth.desire.notnull().all("place").values).any():
        gap = kl(truth.desire.values[known], attribution.desire.values[known])
        yield "desire_kl", None, mean_interval(gap, truth.agent.values[known])


def _sampling_errors(attribution: xr.Dataset) -> Iterator[_Score]:
    for name in ("goal", "closed", "desire"):
        if (error := attribution.get(f"{name}_error")) is not None:
            values = error.values.reshape(len(error), -1).mean(axis=1)
            yield f"{name}_mc_error", None, mean_interval(values, attribution.agent.values)


def _gaps(attribution: xr.Dataset, posterior: xr.Dataset, *, goals: bool) -> Iterator[_Score]:
    agents = attribution.agent.values
    if goals:
        gap = kl(posterior.goal.values, attribution.goal.values)
        for slot, reveal in enumerate(attribution.reveal.values.tolist()):
            yield "kl_to_posterior", reveal, mean_interval(gap[:, slot], agents)
        yield "mean_kl_to_posterior", None, mean_interval(gap.mean(axis=1), agents)
    if "closed" in attribution:
        gap = np.abs(posterior.closed.values - attribution.closed.values).mean(axis=1)
        yield "closed_mae_to_posterior", None, mean_interval(gap, agents)
    if "desire" in attribution:
        gap = kl(posterior.desire.values, attribution.desire.values)
        yield "desire_kl_to_posterior", None, mean_interval(gap, agents)
