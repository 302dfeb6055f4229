"""The worlds, splits, runs and exact answers that studies share. Each is made once, when needed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from smtom.amortized.runs.run import Run
from smtom.bdi.assumptions.beliefs import Catalogue
from smtom.bdi.assumptions.route_planners import KShortest
from smtom.bdi.logs import Log, in_id_order
from smtom.bdi.observer import Observer
from smtom.bdi.presets.campus import PLACES
from smtom.bdi.presets.paper import by_name
from smtom.bdi.splits import SPLITS
from smtom.bdi.world import World
from smtom.btom.counterfactuals import Edit
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError
from smtom.evaluation.attributions import attribute
from smtom.evaluation.datasets import load_splits
from smtom.reproduce.answers import SplitAnswers
from smtom.reproduce.cases import EDITS, Split
from smtom.reproduce.needs import Needs, parts_of
from smtom.reproduce.plan import DENSE, SPARSE, Model, Plan
from smtom.reproduce.published import DENSE_CLOSED, DENSE_HELD_OUT
from smtom.reproduce.rows import EXACT, Tests
from smtom.workers import SERIAL, Workers


class Bench:
    """All that the studies of one plan work with.

    Attributes:
        runs: the folder of run folders.
        worlds: by regime.
    """

    def __init__(self, plan: Plan, runs: Path, workers: Workers = SERIAL) -> None:
        self.plan, self.runs, self.workers, self.tests = plan, runs, workers, Tests(plan)
        self.worlds = {SPARSE: plan.world}
        if self.has_papers_places and not plan.run and (dense := _dense(plan.world)):
            self.worlds[DENSE] = dense
        self.posteriors = {
            regime: Posterior(world, plan.particles or 0, plan.chains, plan.seed)
            for regime, world in self.worlds.items()
        }
        self._splits: dict[str, dict[str, Split]] = {}
        self._families: dict[Split, set[str]] = defaultdict(set)
        self._trained: dict[Path, Run] = {}
        self._answers: dict[tuple[Split, str], SplitAnswers] = {}
        self._prototypes: dict[tuple[str, Split], np.ndarray] = {}

    @property
    def has_papers_places(self) -> bool:
        """Whether the dense regime and the published values apply."""
        return self.plan.world.places.ids == tuple(place[0] for place in PLACES)

    def splits(self, regime: str = SPARSE) -> dict[str, Split]:
        """Those that a regime has, by name."""
        if regime not in self._splits:
            plan, world = self.plan, self.worlds[regime]
            logs = load_splits(
                world,
                plan.data if regime == SPARSE else None,
                splits=SPLITS,
                agents=plan.agents or 0,
                seed=plan.data_seed,
                skip_invalid=plan.skip_invalid,
            )
            self._splits[regime] = {
                name: Split(regime, name, world, finished, plan.seed)
                for name, log in logs.items()
                if (finished := _finished(in_id_order(log)))
            }
        return self._splits[regime]

    def cases(self, study: Needs) -> Iterator[Split]:
        """The splits that a study scores."""
        for regime in study.regimes:
            found = self.splits(regime) if regime in self.worlds else {}
            yield from (found[name] for name in study.splits if name in found)

    def obstacle(self, study: Needs) -> str:
        """Why a study cannot be made; empty if it can."""
        if self.plan.run:
            if study.needs == "rivals":
                return "it compares several models, and --run gives one"
            if study.needs and study.needs not in parts_of(self.plan.run.network):
                return f"the model {self.plan.run.name!r} has no {study.needs}"
        if study.walks and not self.plan.world.routes_are_shared:
            return "a route in this world depends on more than its start and goal"
        cases = [split for name, split in self.splits().items() if name in study.splits]
        if not cases:
            return f"the data has none of the splits {', '.join(study.splits)}"
        if study.labels and not all(split.labelled for split in cases):
            return "the data lacks desire_vector or belief_vector"
        if study.needs == "belief head" and all(split.belief.all() for split in cases):
            return "no agent believes any place closed"
        if study.train and "train" not in self.splits():
            return "the data has no train split"
        return ""

    def models(self, study: Needs) -> list[Model]:
        """The runs that a study reads."""
        return [
            model
            for regime in study.regimes
            for group in study.groups
            for model in self.plan.models(group, regime, self.data_tag)
            if regime in self.worlds
            and (study.all_seeds or self.plan.run or model.settings.seed == self.plan.seed)
        ]

    @cached_property
    def data_tag(self) -> str:
        """A short name for given training data."""
        splits = self.splits() if self.plan.data else {}
        logs = [splits[name].log for name in ("train", "val") if name in splits]
        return f"data{digest(logs)[:8]}" if logs else ""

    def folder(self, model: Model) -> Path:
        """Where a run is."""
        return self.plan.run.path if self.plan.run else self.runs / model.folder

    def run(self, model: Model) -> Run:
        """A run that has been trained."""
        return self.plan.run or self._trained[self.folder(model)]

    def keep(self, runs: Iterable[Run]) -> None:
        """Take in the runs that the studies will read."""
        self._trained |= {run.path: run for run in runs}

    def expect(self, studies: Iterable[Needs]) -> None:
        """Gather the edits of the studies to come, so that the sampler runs once for each split."""
        for study in studies:
            for split in self.cases(study):
                self._families[split].update(study.edits)

    def exact(self, split: Split) -> SplitAnswers:
        """The posterior on a split."""
        posterior, families = self.posteriors[split.regime], sorted(self._families[split])
        edits = partial(self._edits, EXACT, posterior, split)
        fresh = SplitAnswers(posterior, split, edits, families, workers=self.workers)
        return self._answers.setdefault((split, EXACT), fresh)

    def seeds(
        self,
        study: Needs,
        split: Split,
        *,
        setting: str = "default",
        pool: np.ndarray | None = None,
    ) -> dict[str, list[SplitAnswers]]:
        """By method, the answers of each seed; the posterior comes last.

        The published protocol shows networks only the trips in pool [trip].
        """
        found: dict[str, list[SplitAnswers]] = defaultdict(list)
        for model in self.models(study):
            if (model.regime, model.setting) == (split.regime, setting):
                run = replace(self.run(model), seed=split.seed)
                answers = SplitAnswers(run, split, partial(self._edits, model.folder, run, split))
                if self.plan.sound or pool is None:
                    answers = self._answers.setdefault((split, model.folder), answers)
                else:
                    answers = replace(answers, pool=pool)
                found[model.method].append(answers)
        return {**found, EXACT: [self.exact(split)]}

    def answers(
        self, study: Needs, split: Split, *, pool: np.ndarray | None = None
    ) -> Mapping[str, SplitAnswers]:
        """`seeds`, for a study of one seed."""
        return {method: own[0] for method, own in self.seeds(study, split, pool=pool).items()}

    def _edits(self, name: str, observer: Observer, split: Split, family: str) -> list[Edit]:
        if family != "prototypes":
            return EDITS[family](split)
        source = self.splits(split.regime).get("val", split) if self.plan.sound else split
        if (key := (name, source)) not in self._prototypes:
            self._prototypes[key] = self._mean_desires(observer, source)
        return [Edit(desire=prototype) for prototype in self._prototypes[key]]

    def _mean_desires(self, observer: Observer, split: Split) -> np.ndarray:
        """[category, place] over the trips to each category; uniform if there are none."""
        desire = attribute(observer, split.log, [0], workers=self.workers).desire.values
        total = split.world.places.membership.numpy()[split.goals].T @ desire
        total[~total.any(axis=1)] = 1
        return total / total.sum(axis=1, keepdims=True)


def digest(logs: Iterable[Log]) -> str:
    """A fingerprint of logs' agents, paths, spells and labels."""
    summed = hashlib.sha256()
    for trips, labels in (agent for log in logs for agent in log):
        summed.update(str(trips.agent).encode())
        for part in (*trips.paths, trips.opens, labels.desire, labels.belief):
            summed.update(np.asarray(part, "<f4").tobytes() + b"|")
    return summed.hexdigest()


def _finished(log: Log) -> Log:
    return [one.select(kept) for one in log if len(kept := np.flatnonzero(one.trips.goals >= 0))]


def _dense(world: World) -> World | None:
    """The world with the paper's further beliefs and shortest routes, if it can take them."""
    if not isinstance(beliefs := world.beliefs, Catalogue):
        return None
    more = beliefs.replace(
        closed=beliefs.closed | by_name(DENSE_CLOSED),
        held_out=beliefs.held_out | by_name(DENSE_HELD_OUT),
    )
    try:
        return world.replace(beliefs=more, planner=KShortest(k=1))
    except SmtomError:  # It has some of them already.
        return None
