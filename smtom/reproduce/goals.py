"""Goal inference: accuracy by reveal, the ablations, McNemar's tests and the training curves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from smtom.bdi.splits import TEST_SPLITS
from smtom.btom.heuristics import VisitFrequency
from smtom.btom.oracle import missing_labels
from smtom.evaluation.attributions import attribute, attribute_oracle
from smtom.evaluation.baselines import tuned_informed
from smtom.reproduce.answers import REVEALS, TENTHS
from smtom.reproduce.bench import Bench
from smtom.reproduce.cases import Split
from smtom.reproduce.plan import SPARSE
from smtom.reproduce.rows import Row, about, adjusted
from smtom.reproduce.study import Exhibit, Study
from smtom.stats.metrics import top_k
from smtom.stats.significance import mcnemar

_RIVALS = ("goal", "context", "aux")
_QUARTERLY = "reveal in (0.25, 0.5, 0.75, 1.0)"


def _goals(bench: Bench, study: Study) -> Iterator[Row]:
    logs = {name: split.log for name, split in bench.splits().items()}
    world, seed = bench.posteriors[SPARSE].world, bench.posteriors[SPARSE].seed
    heuristics = VisitFrequency(world, seed), tuned_informed(world, logs, seed)
    yield from _networks(bench, study)
    for split in bench.cases(study):
        found = {one.name: attribute(one, split.log, REVEALS) for one in heuristics}
        if not any(missing_labels(world, labels) for _, labels in split.log):
            found["oracle"] = attribute_oracle(world, split.log, REVEALS)
        for method, attribution in found.items():
            yield from _accuracy(bench, split, method, [attribution.goal.values])


def _networks(bench: Bench, study: Study) -> Iterator[Row]:
    for split in bench.cases(study):
        for method, by_seed in bench.seeds(study, split).items():
            yield from _accuracy(bench, split, method, [answers.curve for answers in by_seed])


def _accuracy(
    bench: Bench, split: Split, method: str, seeds: Sequence[np.ndarray]
) -> Iterator[Row]:
    for k in (1, 5):
        hits = top_k(np.stack(seeds), split.goals[:, None], k)  # [seed, trip, reveal]
        for slot, reveal in enumerate(REVEALS):
            row = about(split, method, metric=f"top{k}", reveal=reveal)
            if len(seeds) > 1:
                row["sd"] = hits[..., slot].mean(1).std()
            yield row | bench.tests.mean(hits[..., slot].mean(0), split.agents)


def _mcnemar(bench: Bench, study: Study) -> Iterator[Row]:
    families: dict[str, list[Row]] = defaultdict(list)
    rivals = _RIVALS if bench.plan.sound else _RIVALS[:2]
    for split in bench.cases(study):
        hits = {
            method: top_k(answers.curve, split.goals[:, None], 1)
            for method, answers in bench.answers(study, split).items()
        }
        pairs = [(method, rival) for rival in rivals for method in hits if method not in _RIVALS]
        for method, rival in pairs:
            for reveal in TENTHS:
                ours, theirs = (hits[name][:, REVEALS.index(reveal)] for name in (method, rival))
                row = about(split, method, condition=f"against {rival}", reveal=reveal, n=len(ours))
                wins, losses, p_value = mcnemar(ours, theirs)
                if bench.plan.sound:
                    lead = ours.astype(float) - theirs
                    p_value = bench.tests.flip(lead, split.agents, "two-sided")["value"]
                for metric, value in {"wins": wins, "losses": losses, "p_raw": p_value}.items():
                    yield row | {"metric": metric, "value": value}
                families[method].append(row | {"metric": "p_holm", "value": p_value})
    for method, unadjusted in families.items():
        family = adjusted(unadjusted)
        yield from family
        for condition in dict.fromkeys(row["condition"] for row in family):
            passed = [row["value"] <= 0.05 for row in family if row["condition"] == condition]
            row = {"regime": family[0]["regime"], "method": method, "condition": condition}
            yield row | {"metric": "significant", "value": sum(passed), "n": len(passed)}


def _training(bench: Bench, study: Study) -> Iterator[Row]:
    for model in bench.models(study):
        for record in bench.run(model).curve:
            for name in [name for name in record if name not in ("step", "seconds", "epoch")]:
                metric = name if name.startswith("val_") else f"{name}_loss"
                row = {"regime": model.regime, "method": model.method, "metric": metric}
                yield row | {"value": record[name], "n": record["step"]}


GOALS = Study(
    "goals",
    "Goal inference",
    "How often the true goal is the likeliest place (top1) or among the five likeliest (top5). "
    "The splits that end in _bh have beliefs outside the posterior's prior: it is no bound there.",
    _goals,
    [
        Exhibit("Figure 2: top-1 by reveal", "metric == 'top1'", "curves", "reveal"),
        Exhibit("Figures 10 and 11: top-5 by reveal", "metric == 'top5'", "curves", "reveal"),
        Exhibit("Table 1: top-1 by quarter", f"metric == 'top1' and {_QUARTERLY}", across="reveal"),
        Exhibit(
            "Table 20: top-1 by tenth",
            f"metric == 'top1' and reveal in {TENTHS} and split in ('test', 'test_new_agent')",
            across="reveal",
        ),
    ],
    headline="metric == 'top1' and split == 'test_new_agent' and reveal in (0.5, 1.0)",
    groups=("main", "baselines"),
    all_seeds=True,
    splits=TEST_SPLITS,
    labels=False,
)
ABLATIONS = Study(
    "ablations",
    "Ablations",
    "BDIBottleneck, and the same model without its desire or its belief channel.",
    _networks,
    [
        Exhibit("Figure 6: top-1 of the ablations", "metric == 'top1'", "curves", "reveal"),
        Exhibit("Ablations by quarter", f"metric == 'top1' and {_QUARTERLY}", across="reveal"),
    ],
    headline="metric == 'top1' and split == 'test_new_agent' and reveal == 0.5",
    groups=("main", "ablations"),
    all_seeds=True,
    needs="rivals",
    labels=False,
)
MCNEMAR = Study(
    "mcnemar",
    "McNemar's tests",
    "Wins are trips that only the row's method gets right, and losses are those that only the "
    "baseline does. Tests are two-sided, and Holm's correction covers all tests of one method. "
    "The number that are significant at 0.05 counts either direction.",
    _mcnemar,
    [
        Exhibit("Significant tests", "metric == 'significant'", across="condition"),
        Exhibit("Table 21: adjusted p-values", "metric == 'p_holm'", across="reveal"),
        Exhibit("Table 22: discordant trips", "metric != 'significant' and method == 'bdi'"),
    ],
    headline="metric == 'significant'",
    groups=("main", "baselines"),
    needs="rivals",
    labels=False,
)
TRAINING = Study(
    "training",
    "Training curves",
    "What each run recorded as it trained. Only the paper recipe has validation scores.",
    _training,
    [Exhibit("Figure 5: training by step", "n > 0", "curves", "n")],
    labels=False,
)
