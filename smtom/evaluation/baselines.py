"""The observers that every table sets side by side, each asked about each split."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.logs import Log, held_from, without_last
from smtom.bdi.observer import Observer, gives
from smtom.bdi.world import World
from smtom.btom.counts import OwnCounts, RouteCounts
from smtom.btom.heuristics import BETAS, Informed, VisitFrequency
from smtom.btom.oracle import missing_labels
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import attribute, attribute_oracle, truth
from smtom.evaluation.datasets import tested
from smtom.evaluation.diagnosis import attribute_sighted
from smtom.evaluation.floor import MARGINALS, through_marginals
from smtom.evaluation.misfit import is_unlabelled, warn_of_misfit
from smtom.evaluation.scores import Constant, score
from smtom.stats.metrics import top_k
from smtom.workers import SERIAL, Workers


@dataclass(frozen=True, eq=False)
class Baselines:
    """The reference observers of a posterior's world, and the methods that are set against them.

    Attributes:
        logs: by split. "val" tunes `informed`.
        methods: by name, observers, or attributions that were made elsewhere for the only log.
        sighted: also give the `sighted` goals, whose calibration can be tested.
        now: also give the `now` fields, of those observers that have them.
        hold_last: keep only this last share of each agent's trips. Observers see the earlier ones.
    """

    posterior: Posterior
    logs: Mapping[str, Log]
    reveals: Sequence[float]
    methods: Mapping[str, Observer | xr.Dataset] = field(default_factory=dict)
    _: KW_ONLY
    sighted: bool = False
    workers: Workers = SERIAL
    progress: bool = False
    hold_last: float = 0.0
    now: bool = False

    @cached_property
    def informed(self) -> Informed:
        """The paper's approximate bound, tuned."""
        return tuned_informed(self.posterior.world, self.logs, self.posterior.seed)

    @cached_property
    def constant(self) -> Constant:
        """The observer that knows only the population."""
        return Constant.of(self.posterior.world)

    def attributions(self, split: str, references: Collection[str]) -> dict[str, xr.Dataset]:
        """What the methods and some of `REFERENCES` make of a split, in the order of a table.

        The oracle is left out where labels are missing, and the two that count where there are
        any. `marginals` needs `posterior`.
        """
        world, log, found = self.posterior.world, self.logs[split], {}
        scored = self._scored(split)
        warn_of_misfit(world, log)
        if VisitFrequency.name in references:
            ranking = VisitFrequency(world, self.posterior.seed)
            found[ranking.name] = attribute(ranking, log, self.reveals)
        for kind in (OwnCounts, RouteCounts):
            if kind.name in references and is_unlabelled(log) and not world.decides_on_the_way:
                known = without_last(log, self.hold_last) if self.hold_last else self._train(split)
                found[kind.name] = self._ask(kind(world, [trips for trips, _ in known]), log)
        if Informed.name in references:
            found[Informed.name] = self._ask(self.informed, log)
        found |= {name: self._ask(method, log) for name, method in self.methods.items()}
        if Posterior.name in references:
            exact = self._ask(self.posterior, log, self.workers)
            if MARGINALS in references and world.goal_is_one_choice:
                found[MARGINALS] = through_marginals(world, log, exact)
            found[Posterior.name] = exact
        if "oracle" in references and not any(missing_labels(world, labels) for _, labels in log):
            found["oracle"] = attribute_oracle(world, log, self.reveals)
        if Constant.name in references:
            found[Constant.name] = attribute(self.constant, log, self.reveals).drop_vars("goal")
        return {name: own.isel(trip=scored) for name, own in found.items()}

    def truth(self, split: str) -> xr.Dataset:
        """The goals and labels of the trips that `attributions` keeps."""
        return truth(self.posterior.world, self.logs[split]).isel(trip=self._scored(split))

    def notes(self, split: str) -> list[str]:
        """Which trips are scored, if the log is real or only its last trips are."""
        log, places = self.logs[split], self.posterior.world.places
        if not (self.hold_last or is_unlabelled(log)):
            return []
        known = self.truth(split)
        size = f"{known.sizes['trip']:,} trips by {len(set(known.agent.values)):,} agents"
        if self.hold_last:
            notes = [f"Scored in {split}: {size}, the last {self.hold_last:.0%} of each agent's."]
        else:
            notes = [
                f"Scored in {split}: all {size}. If the world was fitted to these trips, the "
                "scores are too good: use --hold-last."
            ]
        goals = known.goal.values[known.goal.values >= 0]
        if places.elsewhere in goals:
            share = np.mean(goals == places.elsewhere)
            notes.append(f"{share:.0%} of them end elsewhere, which counts as one more goal.")
        return notes

    def _scored(self, split: str) -> np.ndarray | slice:
        if not self.hold_last:
            return slice(None)
        sizes = [len(trips) for trips, _ in self.logs[split]]
        held = np.concatenate([np.arange(n) >= held_from(n, self.hold_last) for n in sizes])
        if not held.any():
            raise SmtomError(
                f"--hold-last {self.hold_last:g} holds out no trip of {split}, whose agents have "
                f"at most {max(sizes)} each. Raise it, or score a log of other agents without it."
            )
        return held

    def _train(self, split: str) -> Log:
        return [] if split == "train" else self.logs.get("train", [])

    def scores(
        self, split: str, attributions: Mapping[str, xr.Dataset], compared: Collection[str]
    ) -> pd.DataFrame:
        """Scores against the truth and, for the `compared` methods, against the posterior."""
        known, exact = self.truth(split), attributions[Posterior.name]
        return stacked(
            [
                score(name, split, own, known, exact if name in compared else None)
                for name, own in attributions.items()
            ]
        )

    def _ask(self, method: Observer | xr.Dataset, log: Log, by: Workers = SERIAL) -> xr.Dataset:
        now = self.now and not isinstance(method, xr.Dataset) and gives(method, "now")
        if isinstance(method, xr.Dataset):
            found = method
        elif self.sighted and not any(isinstance(m, xr.Dataset) for m in self.methods.values()):
            seed = self.posterior.seed
            return attribute_sighted(method, log, self.reveals, seed, by, self.progress, now=now)
        else:
            found = attribute(
                method, log, self.reveals, now=now, workers=by, progress=self.progress
            )
        if self.sighted:  # Attributions made elsewhere have one cut, so all are tested at that.
            return found.assign(sighted=found.goal.isel(reveal=0, drop=True))
        return found


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables of the same columns as one. Empty ones do not change the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def tuned_informed(world: World, logs: Mapping[str, Log], seed: int = 0) -> Informed:
    """`informed` with the β that has the best mean top-1 on `val`; 0.05 without that split."""
    val = None if "val" in tested(logs) else logs.get("val")
    goals = np.concatenate([trips.goals for trips, _ in val]) if val else np.array([-1])
    if val is None or (goals < 0).all():
        return Informed(world, seed=seed)

    def accuracy(observer: Informed) -> float:
        guesses = attribute(observer, val).goal.values
        return float(top_k(guesses[goals >= 0], goals[goals >= 0, None], 1).mean())

    return max((Informed(world, beta, seed) for beta in BETAS), key=accuracy)
