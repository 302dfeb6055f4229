"""Simulation-based calibration of a run's guide (Talts et al., 2018).

If the guide is the posterior, a simulated agent's true mind ranks uniformly among its draws, by any
measure. A guide that ignored the log would pass on the mind's own entries. So the log-likelihood is
ranked too, which depends on the log and on all parts of the mind together (Modrák et al., 2023).
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from smtom.amortized.guide.program import replay
from smtom.amortized.runs.run import Run
from smtom.bdi.simulate import draw, on_its_own
from smtom.btom.engines import Enumeration
from smtom.errors import UnsupportedError
from smtom.randomness import threads
from smtom.stats.calibration import Calibration, random_ranks, uniformity_test

_SPELLS, _DRAWS = (4,) * 8, 100
_MOST_AGENTS = 150
_LEVEL = 0.01


def guide_tests(runs: Mapping[str, Run], agents: int, seed: int) -> pd.DataFrame:
    """`guide_calibration` for each run that has a guide, with a row for each part."""
    rows, agents = [], min(agents, _MOST_AGENTS)
    for method, run in runs.items():
        try:
            tests = guide_calibration(run, agents=agents, seed=seed)
        except UnsupportedError:
            continue
        rows += [(method, part, agents, *test) for part, test in tests.items()]
    return pd.DataFrame(rows, columns=["method", "part", "agents", "p_value", "check", "z"])


def guide_notes(tests: pd.DataFrame) -> list[str]:
    """A sentence for each guide that fails."""
    failed = tests[tests["p_value"] < _LEVEL].sort_values("p_value").drop_duplicates("method")
    return [
        f"{row.method}'s guide fails simulation-based calibration ({row.part}, p = "
        f"{row.p_value:.1g}). Train for longer, or rely on it only through --correct."
        for row in failed.itertuples()
    ]


def guide_calibration(run: Run, *, agents: int = 50, seed: int = 0) -> dict[str, Calibration]:
    """Tests of "traits", "beliefs" and the "joint", on fresh agents of 32 trips from the prior."""
    world, ranks = run.world, defaultdict(list)
    simulated = draw(world, agents, _SPELLS, seed=f"guide calibration {seed}")
    numbers = np.flatnonzero(simulated.made[:, 0]).tolist()
    for agent, (trips, labels) in zip(numbers, simulated.log(world), strict=True):
        assert labels.belief is not None
        drawn = run.sample(trips, _DRAWS, seed=seed)
        true = {name: values[agent] for name, values in simulated.mind.items()}
        for trip in np.flatnonzero(trips.opens).tolist():
            true[f"belief_{trip}"] = torch.tensor(labels.belief[trip])
            true[f"aware_{trip}"] = torch.zeros(())  # The label is the belief that it led to.
        sites = {name: torch.cat([v, true[name][None].to(v)]) for name, v in drawn.items()}
        scored = Enumeration(_DRAWS + 1, rank=1, given=true | sites, listing=False, scoring=False)
        with threads(1), torch.no_grad(), on_its_own(), scored:
            mind, facts = replay(world, trips)
        measures = {
            "traits": [mind[name] for name in ("character", *world.all_traits)],
            "beliefs": [
                own["belief"] for own, opens in zip(facts, trips.opens, strict=True) if opens
            ],
            "joint": [scored.log_weight],
        }
        for name, parts in measures.items():
            ranks[name].append(_ranks(parts, seed=seed * agents + agent))
    return {name: _test(rows) for name, rows in ranks.items()}


def _ranks(parts: list[Tensor], seed: int) -> np.ndarray:
    """[entry] where the last of values [draw + 1, ...] falls among the others."""
    values = torch.cat([part.double().reshape(_DRAWS + 1, -1) for part in parts], 1).numpy()
    return random_ranks(values[:-1].T, values[-1], seed=seed)


def _test(by_agent: list[np.ndarray]) -> Calibration:
    agent = np.repeat(np.arange(len(by_agent)), [len(ranks) for ranks in by_agent])
    return uniformity_test(np.concatenate(by_agent), agent)
