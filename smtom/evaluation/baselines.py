"""The observers that every table sets side by side, each asked about each split."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax

from smtom.batching import batched
from smtom.bdi.held_out import is_unlabelled
from smtom.bdi.logs import Labels, Log, Trips
from smtom.bdi.observer import Attribution, Observer, gives
from smtom.bdi.world import World
from smtom.btom.counts import Markov, OwnCounts, RouteCounts
from smtom.btom.engines import prefix_evidence
from smtom.btom.heuristics import BETAS, Informed, VisitFrequency
from smtom.btom.oracle import missing_labels, oracle
from smtom.btom.posterior import Posterior
from smtom.evaluation.attributions import attribute, attribute_oracle, truth
from smtom.evaluation.datasets import tested
from smtom.evaluation.diagnosis import attribute_sighted
from smtom.evaluation.division import Division, returns
from smtom.evaluation.floor import MARGINALS, through_marginals
from smtom.evaluation.misfit import warn_of_misfit
from smtom.evaluation.scores import Constant
from smtom.stats.metrics import log_of, top_k
from smtom.workers import SERIAL, Workers


class Batch(NamedTuple):
    """Some agents' scored trips: what each observer makes of them, and the truth."""

    attributions: dict[str, xr.Dataset]
    truth: xr.Dataset


@dataclass(frozen=True, eq=False)
class Baselines:
    """The reference observers of a posterior's world, and the methods that are set against them.

    Attributes:
        division: the logs, and which trips to keep. Observers see the others too. The split "val"
            tunes `informed`.
        methods: by name, observers, or attributions that were made elsewhere for the scored trips
            of the only log.
        sighted: also give the `sighted` goals, whose calibration can be tested.
        now: also give the `now` fields, of those observers that have them.
    """

    posterior: Posterior
    division: Division
    reveals: Sequence[float]
    methods: Mapping[str, Observer | xr.Dataset] = field(default_factory=dict)
    _: KW_ONLY
    sighted: bool = False
    workers: Workers = SERIAL
    progress: bool = False
    now: bool = False

    @cached_property
    def informed(self) -> Informed:
        """The paper's approximate bound, tuned."""
        return tuned_informed(self.posterior.world, self.division.logs, self.posterior.seed)

    @cached_property
    def constant(self) -> Constant:
        """The observer that knows only the population."""
        return Constant.of(self.posterior.world)

    def batches(
        self, split: str, references: Collection[str], *, cells: float = np.inf
    ) -> Iterator[Batch]:
        """What the methods and some of `REFERENCES` make of a split, in the order of a table.

        The oracle is left out where labels are missing, and those that count where there are any.
        `marginals` needs `posterior`.

        Args:
            cells: a batch ends once its trips times reveals times places reach this.
        """
        world, whole = self.posterior.world, self.division.logs[split]
        warn_of_misfit(world, whole)
        wanted = set(references)
        if any(missing_labels(world, labels) for _, labels in whole):
            wanted.discard("oracle")
        if not world.places.has_map:
            wanted -= {VisitFrequency.name, Informed.name, RouteCounts.name}
        counting = self._counting(split, wanted) if is_unlabelled(whole) else []
        pairs = [p for p in zip(whole, self.division.scored[split], strict=True) if p[1].any()]
        trips_a_batch = cells / (len(self.reveals) * len(world.places))
        for batch in batched(pairs, lambda pair: len(pair[1]), trips_a_batch):
            log, masks = zip(*batch, strict=True)
            kept = np.concatenate(masks)
            known = truth(world, log)
            if is_unlabelled(whole):
                kinds = [returns(world, trips) for trips, _ in log]
                known.coords["returns"] = "trip", np.concatenate(kinds)
            yield Batch(dict(self._answers(log, kept, wanted, counting)), known.isel(trip=kept))

    def _counting(self, split: str, wanted: Collection[str]) -> list[Observer]:
        world, taught = self.posterior.world, self.division.taught(split)
        if taught is None or world.decides_on_the_way:
            return []
        found: list[Observer] = [Markov(world, taught)] if taught else []
        found += [OwnCounts(world, taught), RouteCounts(world, taught)]
        return [observer for observer in found if observer.name in wanted]

    def _answers(
        self, log: Log, kept: np.ndarray, wanted: Collection[str], counting: Sequence[Observer]
    ) -> Iterator[tuple[str, xr.Dataset]]:
        world = self.posterior.world
        if VisitFrequency.name in wanted:
            ranking = VisitFrequency(world, self.posterior.seed)
            yield ranking.name, attribute(ranking, log, self.reveals).isel(trip=kept)
        for observer in [*counting, *([self.informed] if Informed.name in wanted else [])]:
            yield observer.name, self._ask(observer, log).isel(trip=kept)
        for name, method in self.methods.items():
            if isinstance(method, xr.Dataset):
                yield name, self._sighted_at_first_reveal(method)
            else:
                yield name, self._ask(method, log).isel(trip=kept)
        if Posterior.name in wanted:
            exact = self._ask(self.posterior, log, self.workers)
            if MARGINALS in wanted and world.goal_is_one_choice and world.places.has_map:
                yield MARGINALS, through_marginals(world, log, exact).isel(trip=kept)
            exact = _past_underflow(world, log, exact, lambda t, seen, _: self.posterior(t, seen))
            yield Posterior.name, exact.isel(trip=kept)
        if "oracle" in wanted:
            told = attribute_oracle(world, log, self.reveals)
            told = _past_underflow(world, log, told, partial(oracle, world))
            yield "oracle", told.isel(trip=kept)
        if Constant.name in wanted:
            found = attribute(self.constant, log, self.reveals)
            yield Constant.name, found.drop_vars("goal").isel(trip=kept)

    def _ask(self, observer: Observer, log: Log, workers: Workers = SERIAL) -> xr.Dataset:
        now = self.now and gives(observer, "now")
        has_files = any(isinstance(method, xr.Dataset) for method in self.methods.values())
        if self.sighted and not has_files:
            seed, progress = self.posterior.seed, self.progress
            return attribute_sighted(observer, log, self.reveals, seed, workers, progress, now=now)
        return self._sighted_at_first_reveal(
            attribute(observer, log, self.reveals, now=now, workers=workers, progress=self.progress)
        )

    def _sighted_at_first_reveal(self, found: xr.Dataset) -> xr.Dataset:
        """Attributions made elsewhere have one cut, so beside them all are tested at that."""
        return found.assign(sighted=found.goal.isel(reveal=0, drop=True)) if self.sighted else found


def _past_underflow(
    world: World,
    log: Log,
    found: xr.Dataset,
    ask: Callable[[Trips, np.ndarray, Labels], Attribution],
) -> xr.Dataset:
    """An exact observer's answers, with `log_goal` if a prefix made a true goal's chance underflow.

    Where routes are shared, that chance is the one at the start times the planner's evidence.
    """
    goal, goals = found.goal.values, np.hstack([t.goals for t, _ in log])
    lost = (goal[np.arange(len(goals)), :, goals] < 1e-300) & (goals >= 0)[:, None]
    if not (lost.any() and world.routes_are_shared):
        return found
    log_goal, first = log_of(goal), 0
    for trips, labels in log:
        own = np.flatnonzero(lost[first : first + len(trips)].any(axis=1))
        if len(own):
            start = np.ones((len(trips), 1), int)
            prior = log_of(ask(trips, start, labels).goal[own])
            seen = np.hstack([start, trips.seen(found.reveal.values)])[own]
            evidence = prefix_evidence(world, trips.select(own), seen)
            gained = evidence[:, 1:] - np.where(prior > -np.inf, evidence[:, :1], 0)
            rows, logs = first + own, log_softmax(prior + gained, axis=-1)
            log_goal[rows] = np.where(lost[rows, :, None], logs, log_goal[rows])
        first += len(trips)
    return found.assign(log_goal=(found.goal.dims, log_goal))


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables of the same columns as one. Empty ones do not change the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def tuned_informed(world: World, logs: Mapping[str, Log], seed: int = 0) -> Informed:
    """`informed` with the β that has the best mean top-1 on `val`; 0.05 without that split."""
    val = None if "val" in tested(logs) or not world.places.has_map else logs.get("val")
    goals = np.concatenate([trips.goals for trips, _ in val]) if val else np.array([-1])
    if val is None or (goals < 0).all():
        return Informed(world, seed=seed)

    def accuracy(observer: Informed) -> float:
        guesses = attribute(observer, val).goal.values
        return float(top_k(guesses[goals >= 0], goals[goals >= 0, None], 1).mean())

    return max((Informed(world, beta, seed) for beta in BETAS), key=accuracy)
