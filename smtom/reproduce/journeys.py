"""Whole counterfactual trips: walked by the simulator, or planned by an observer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from smtom.errors import ImpossibleTripError, warn
from smtom.reproduce.answers import HALF, SplitAnswers
from smtom.reproduce.bench import Bench
from smtom.reproduce.plan import DENSE, SPARSE
from smtom.reproduce.rows import EXACT, Row, about, adjusted, by_cluster, unanswered
from smtom.reproduce.study import SHORT_NOTE, Exhibit, Study
from smtom.stats.metrics import top_k
from smtom.stats.significance import Alternative, shuffle_test

_FAMILIES = {"belief": "closure", "desire": "within"}
_SIDES: dict[str, Alternative] = {"orig": "less", "sim": "two-sided"}
_VACUOUS: dict[str, Alternative] = {"sel": "greater", "sim_cf": "two-sided"}


def _rollouts(bench: Bench, study: Study) -> Iterator[Row]:
    for original, channel in product(bench.cases(study), _FAMILIES):
        if (split := original.rolled_out(channel)) is None:
            continue
        for method, answers in bench.answers(study, split).items():
            try:
                goal = answers.goal_at(split.seen([0.5]))
            except ImpossibleTripError:
                warn(f"No mind makes all of {split.name}'s {channel} rollouts: no exact row.")
                continue
            for metric, values in {
                "top1": top_k(goal[:, 0], split.goals, 1),
                "top5": top_k(goal[:, 0], split.goals, 5),
                "probability": split.at_goal(goal),
            }.items():
                row = about(split, method, condition=channel, metric=metric, reveal=0.5)
                yield row | bench.tests.mean(values, split.agents, 5000)


def _planned(bench: Bench, study: Study) -> Iterator[Row]:
    families: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for split, channel in product(bench.cases(study), _FAMILIES):
        if not (kept := split.redrawn(channel) >= 0).any():
            continue
        methods = {m: r for m, r in bench.seeds(study, split).items() if channel in r[0].channels}
        for method, by_seed in methods.items():
            for question in by_seed[0].questions:
                condition = f"{channel}, replan" if question == "replan" else channel
                row = about(split, method, condition=condition, reveal=0.5)
                tested = method != EXACT and question == "reinterpret"
                for own in _agreement(bench, by_seed, channel, question, tested):
                    if own["metric"].startswith("p_"):
                        families[method, own["metric"].startswith("p_top")].append(row | own)
                    else:
                        yield row | own
        size = split.candidates(channel)[kept].sum(axis=1)
        for k in (1, 5):
            row = about(split, "guess in category", condition=channel, metric=f"top{k}", reveal=0.5)
            yield row | bench.tests.mean(np.minimum(k / size, 1), split.agents[kept])
    for family in families.values():
        yield from adjusted(family)


def _agreement(
    bench: Bench, by_seed: Sequence[SplitAnswers], channel: str, question: str, tested: bool
) -> Iterator[Row]:
    """Rows that pool the seeds of one method."""
    split, tests = by_seed[0].split, bench.tests
    kept = np.flatnonzero(split.redrawn(channel) >= 0)
    trips, seeds = np.tile(kept, len(by_seed)), np.arange(len(by_seed)).repeat(len(kept))
    before = np.concatenate([one.split.at_goal(one.goal)[kept, HALF] for one in by_seed])
    after = np.vstack([one.after(_FAMILIES[channel], question)[0, kept, HALF] for one in by_seed])
    drawn, cases = split.redrawn(channel)[trips], np.arange(len(trips))
    clusters = np.unique(split.agents[trips], return_inverse=True)[1]
    if not bench.plan.sound:
        clusters = clusters * len(by_seed) + seeds

    candidates = split.candidates(channel)[trips]
    for k in (1, 5):
        hits = top_k(after[:, None], np.arange(after.shape[1]), k)
        yield {"metric": f"top{k}"} | tests.mean(hits[cases, drawn], clusters, 5000)
        if tested:
            yield {"metric": f"p_top{k}"} | _beyond_chance(bench, hits, drawn, candidates, clusters)
    yield unanswered(after[:, 0])
    deltas = {
        "orig": after[cases, split.goals[trips]] - before,
        "sel": after.max(axis=1) - before,
        "sim": after[cases, drawn] - before,
        "sim_cf": after[cases, drawn] - after.max(axis=1),
    }
    sides = _SIDES if bench.plan.sound else _SIDES | _VACUOUS
    for name, delta in deltas.items():
        yield {"metric": f"delta_{name}"} | tests.mean(delta, clusters, 5000)
        if tested and name in sides:
            yield {"metric": f"p_{name}"} | tests.flip(
                by_cluster(delta, clusters), None, sides[name]
            )


def _beyond_chance(
    bench: Bench, hits: np.ndarray, drawn: np.ndarray, candidates: np.ndarray, clusters: np.ndarray
) -> Row:
    """Whether hits [case, place] fall on a case's own drawn goal more than on other cases'."""
    cases = np.arange(len(drawn))
    if bench.plan.sound:  # The edit gives the candidates away, so only cases that share them count.
        alike = np.unique(candidates, axis=0, return_inverse=True)[1].ravel()
        usual = np.zeros((alike.max() + 1, hits.shape[1]))
        np.add.at(usual, (alike, drawn), 1 / np.bincount(alike)[alike])
        lead = hits[cases, drawn] - (hits * usual[alike]).sum(axis=1)
        return bench.tests.flip(lead.round(12), clusters, "greater")
    weight, count = 1 / np.bincount(clusters)[clusters], bench.tests.resamples(10_000)
    result = shuffle_test(
        lambda goals: weight @ hits[cases, goals], drawn, resamples=count, seed=bench.plan.seed
    )
    return {"value": result.p_value, "n": len(cases)}


_HEADLINE = "metric == 'top1' and split == 'test'"
ROLLOUTS = Study(
    "rollouts",
    "Simulator rollouts",
    "Each trip is walked again to another goal: an alternative to the true one (belief), or a "
    "place in the next category (desire). Observers read the new log at 50% and are not edited, so "
    "this tests goal inference and no channel. Such logs are not from the posterior's prior. "
    f"{SHORT_NOTE}",
    _rollouts,
    [Exhibit("Table 17: simulator rollouts", "n >= 0")],
    headline=_HEADLINE,
    groups=("main", "short"),
    regimes=(SPARSE, DENSE),
    walks=True,
)
PLANNED = Study(
    "planned",
    "Model-planned counterfactuals",
    "The observer's channel is edited at 50% of the original trip, and its likeliest goal (cf) is "
    "compared with the one that the simulator drew (sim). The paper's edit reinterprets the old "
    "prefix; rows marked replan choose afresh. Guessing within the edit's category is the baseline "
    "to beat. Orig, sel and sim are the edited probabilities of the original goal, of cf and of "
    "sim, less the original goal's unedited one; sim_cf is sim's less cf's. The p-values are "
    f"Holm-adjusted within a table and a method. {SHORT_NOTE}",
    _planned,
    [
        Exhibit("Table 4: agreement with the simulator", "metric.str.contains('top|no_answer')"),
        Exhibit("Table 18: changes in probability", "metric.str.startswith('delta')"),
        Exhibit("Table 19: tests of those changes", "metric.str.match('p_[os]')"),
    ],
    headline=f"{_HEADLINE} and regime == 'sparse'",
    groups=("main", "short"),
    all_seeds=True,
    regimes=(SPARSE, DENSE),
    edits=tuple(_FAMILIES.values()),
    needs="channel",
)
