"""The published values, which are the authors' measurements and not ours.

They are from Doering, Malladi, Sangwan, Tonmoy, Doan, Danks and Rahman, "Structured Machine Theory
of Mind from Agent Trajectories" (2026), and from the results in the authors' public release
(github.com/NigelDoering/structured-machine-tom). Table and figure numbers are the paper's.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import pandas as pd

from smtom.reproduce.rows import KEYS, Row

CREDIT = "Doering et al., Structured Machine Theory of Mind from Agent Trajectories (2026)"
_TEST, _NEW, _BH, _NEW_BH = "test", "test_new_agent", "test_bh", "test_new_agent_bh"
_QUARTERS, _TENTHS = (0.25, 0.5, 0.75, 1.0), (0.1, 0.2, 0.3, 0.4, 0.5)

# fmt: off
# The dense regime's further beliefs: closed places by the paper's numbers.
DENSE_CLOSED: dict[str, Sequence[int]] = {
    "BM1": [1, 3, 5, 6, 9, 10],
    "BM2": [7, 13, 15, 17, 18, 19],
    "BM3": [1, 2, 5, 6, 9, 11, 13, 14],
    "BM4": [7, 8, 10, 17, 18, 19, 21, 22],
    "BD1": [1, 2, 3, 5, 6, 7, 9, 10, 11, 13, 14],
    "BD2": [5, 8, 9, 13, 14, 15, 17, 18, 19, 21, 22],
    "BD3": [1, 2, 5, 6, 9, 10, 13, 15, 17, 18, 21, 23],
    "BD4": [1, 3, 5, 9, 10, 11, 13, 16, 17, 18, 19, 24],
}
DENSE_HELD_OUT: dict[str, Sequence[int]] = {
    "BHD0": [5, 6, 7, 9, 10, 13, 14, 15, 17, 18, 19, 21],
    "BHD1": [1, 2, 3, 5, 8, 9, 10, 11, 14, 20, 22, 23],
}

_TOP1_BY_QUARTER = {  # Figure 2 and Table 1, in per cent.
    (_TEST, "bdi"): (22.57, 36.32, 50.56, 55.56),
    (_TEST, "informed"): (27.08, 34.79, 53.13, 93.13),
    (_NEW, "bdi"): (19.44, 36.11, 50.97, 56.88),
    (_NEW, "informed"): (30.83, 40.42, 53.75, 93.96),
    (_BH, "visit-frequency"): (13.33, 13.33, 13.33, 13.33),
    (_BH, "informed"): (24.79, 33.96, 48.33, 94.38),
    (_BH, "goal"): (12.50, 25.83, 40.42, 42.50),
    (_BH, "context"): (17.36, 26.32, 38.75, 41.25),
    (_BH, "aux"): (16.25, 28.47, 40.28, 43.61),
    (_BH, "bdi"): (19.44, 34.38, 47.92, 51.88),
    (_NEW_BH, "visit-frequency"): (14.17, 14.17, 14.17, 14.17),
    (_NEW_BH, "informed"): (29.79, 39.79, 58.33, 94.17),
    (_NEW_BH, "goal"): (10.35, 27.50, 41.04, 43.82),
    (_NEW_BH, "context"): (15.35, 28.26, 37.57, 41.53),
    (_NEW_BH, "aux"): (17.50, 28.82, 40.90, 44.86),
    (_NEW_BH, "bdi"): (17.29, 37.99, 52.29, 55.90),
}
_TOP1_BY_TENTH = {  # Table 20.
    (_TEST, "goal"): (6.11, 10.97, 16.46, 23.54, 27.99),
    (_TEST, "context"): (12.22, 18.40, 21.39, 27.57, 31.53),
    (_TEST, "aux"): (12.85, 16.67, 21.32, 27.22, 31.53),
    (_TEST, "bdi"): (13.89, 20.49, 24.10, 31.74, 36.32),
    (_NEW, "goal"): (5.35, 9.58, 16.67, 23.12, 26.46),
    (_NEW, "context"): (11.32, 14.86, 20.28, 24.65, 28.75),
    (_NEW, "aux"): (10.63, 13.47, 18.96, 24.38, 27.50),
    (_NEW, "bdi"): (11.74, 19.10, 23.54, 33.26, 36.11),
}
_ABLATIONS = {  # Figure 6, at 50% and 100%.
    (_TEST, "bdi"): (36.7, 57.0), (_NEW, "bdi"): (37.4, 57.0),
    (_TEST, "bdi-no-desire"): (30.3, 51.0), (_NEW, "bdi-no-desire"): (26.9, 51.2),
    (_TEST, "bdi-no-belief"): (38.4, 56.6), (_NEW, "bdi-no-belief"): (37.6, 57.8),
}
# Below, a cell is a value, a value with its interval or its SD, or an upper bound as text.
_MCNEMAR = {  # Tables 21 and 22, from 10% in tenths.
    (_TEST, "goal", "p_holm"): ("0.001", "0.001", 0.282, "0.001", 0.001, "0.001"),
    (_TEST, "context", "p_holm"): (1.0, 1.0, 1.0, 1.0, 1.0),
    (_NEW, "goal", "p_holm"): (0.001, "0.001", 0.276, "0.001", "0.001"),
    (_NEW, "context", "p_holm"): (1.0, 1.0, 0.919, 1.0, 1.0),
    (_TEST, "goal", "wins"): (51, 69, 70, 90, 86, 97),
    (_TEST, "goal", "losses"): (15, 19, 44, 39, 40, 36),
    (_TEST, "goal", "p_raw"): ("0.001", "0.001", 0.019, "0.001", "0.001", "0.001"),
}
_DESIRE = {  # Table 2.
    (_TEST, "model-derived"): ((0.151, 0.145, 0.157), "1e-4", 7.1e-136, 29),
    (_TEST, "handcrafted"): ((0.344, 0.335, 0.354), "1e-4", 3.2e-145, 30),
    (_NEW, "model-derived"): ((0.135, 0.129, 0.140), "1e-4", 5.9e-138, 27),
    (_NEW, "handcrafted"): ((0.333, 0.324, 0.341), "1e-4", 3.2e-145, 30),
}
_BELIEF = {  # Table 16's four quarters, with Table 3's interval, and then Table 3's p-values.
    (_TEST, "alt"): (0.0120, (0.0061, 0.0007, 0.0121), 0.0040, 0.0072, 0.0194, 0.1181),
    (_TEST, "goal"): (-0.0200, (-0.0147, -0.0224, -0.0074), -0.0100, -0.0171, 1e-4, 2.93e-7),
    (_NEW, "alt"): (0.0013, (0.0055, 0.0004, 0.0110), 0.0017, 0.0007, 0.0238, 0.0969),
    (_NEW, "goal"): (-0.0229, (-0.0240, -0.0299, -0.0183), -0.0264, -0.0242, 5e-5, 1.98e-18),
}
_BELIEF_BY_AGENT = {  # Table 15.
    (_TEST, "alt"): ((0.0054, -0.0009, 0.0125), 0.0784, 0.1509),
    (_TEST, "goal"): ((-0.0122, -0.0259, 0.0013), 0.0521, 0.0592),
    (_NEW, "alt"): ((0.0050, -0.0040, 0.0141), 0.1634, 0.5),
    (_NEW, "goal"): ((-0.0233, -0.0338, -0.0130), 0.0006, 0.0037),
}
_DISTRACTORS = {"goal": (0.414, 0.407), "context": (0.857, 0.873), "bdi": (0.872, 0.900)}
_SENSITIVITY = {"0": 0.073, "1-3": 0.011, "4-8": 0.064, "9-15": 0.039, "16+": 0.064}  # Figure 8.
_REGIMES = {  # Table 13.
    ("sparse", _TEST): (0.390, 0.300), ("sparse", _NEW): (0.396, 0.309),
    ("dense", _TEST): (0.524, 0.462), ("dense", _NEW): (0.521, 0.453),
}
_CHANNELS = {"sparse": (0.023, 0.002), "dense": (0.054, 0.011)}
_DOSE = {"sparse": (0.401, -0.0007), "dense": (0.637, 0.0034)}
_ROBUSTNESS = {  # Table 14.
    ("sparse", "default", "aux"): ((0.253, 0.013), (0.399, 0.006)),
    ("sparse", "default", "bdi"): ((0.196, 0.036), (0.392, 0.006)),
    ("sparse", "focal", "aux"): ((0.248, 0.008), (0.389, 0.004)),
    ("sparse", "focal", "bdi"): ((0.195, 0.052), (0.387, 0.008)),
    ("dense", "default", "aux"): ((0.302, 0.009), (0.524, 0.002)),
    ("dense", "default", "bdi"): ((0.305, 0.064), (0.523, 0.003)),
}
# Tables 17, 4, 18 and 19 have a line for each of these.
_CONDITIONS = [*product(["dense"], [_TEST, _NEW], ["belief", "desire"]),
               *product(["sparse"], [_TEST], ["belief", "desire"])]
_ROLLOUTS = (  # Table 17.
    ((0.147, 0.112, 0.184), (0.570, 0.500, 0.636), (0.0902, 0.0812, 0.0989)),
    ((0.140, 0.111, 0.171), (0.509, 0.454, 0.568), (0.0874, 0.0823, 0.0931)),
    ((0.116, 0.091, 0.143), (0.509, 0.459, 0.557), (0.0807, 0.0756, 0.0862)),
    ((0.146, 0.126, 0.167), (0.558, 0.516, 0.602), (0.0946, 0.0884, 0.1016)),
    ((0.175, 0.133, 0.219), (0.588, 0.529, 0.646), (0.0859, 0.0785, 0.0935)),
    ((0.096, 0.065, 0.129), (0.456, 0.396, 0.525), (0.0729, 0.0675, 0.0789)),
)
_AGREEMENT = (  # Table 4.
    ((0.064, 0.047, 0.081), (0.347, 0.293, 0.406), "0.0016"),
    ((0.181, 0.154, 0.209), (0.433, 0.401, 0.464), "0.0016"),
    ((0.077, 0.062, 0.092), (0.368, 0.325, 0.410), "0.0016"),
    ((0.215, 0.186, 0.244), (0.472, 0.442, 0.501), "0.0016"),
    ((0.089, 0.074, 0.104), (0.372, 0.337, 0.412), "0.0016"),
    ((0.090, 0.075, 0.106), (0.334, 0.305, 0.364), "0.0016"),
)
_DELTAS = (  # Table 18.
    ((-0.0112, -0.0137, -0.0088), (0.0855, 0.0765, 0.0949),
     (-0.0870, -0.0968, -0.0774), (-0.1725, -0.1815, -0.1641)),
    ((-0.0705, -0.0836, -0.0582), (0.1220, 0.1042, 0.1391),
     (-0.0552, -0.0719, -0.0399), (-0.1772, -0.1888, -0.1652)),
    ((-0.0095, -0.0115, -0.0075), (0.0976, 0.0883, 0.1074),
     (-0.0653, -0.0736, -0.0576), (-0.1629, -0.1719, -0.1543)),
    ((-0.0532, -0.0641, -0.0427), (0.1467, 0.1275, 0.1647),
     (-0.0276, -0.0420, -0.0137), (-0.1743, -0.1880, -0.1602)),
    ((0.0016, 0.0009, 0.0022), (0.0453, 0.0430, 0.0476),
     (-0.0234, -0.0274, -0.0196), (-0.0687, -0.0737, -0.0642)),
    ((-0.0182, -0.0223, -0.0148), (0.0450, 0.0386, 0.0512),
     (-0.0265, -0.0333, -0.0202), (-0.0715, -0.0781, -0.0653)),
)
_DELTA_TESTS = (*[(0.0032,) * 4] * 4, (1.0, 0.0032, 0.0032, 0.0032), (0.0032,) * 4)  # Table 19.
# fmt: on


def published() -> pd.DataFrame:
    """A row for each published value, with the keys of our own row. `bound` marks "at most"."""
    blank = dict.fromkeys(KEYS[:-1], "") | {"regime": "sparse", "method": "bdi", "bound": False}
    rows = [blank | row for row in (*_main_models(), *_short_models())]
    return pd.DataFrame(rows).drop_duplicates(["study", *KEYS])


def _main_models() -> Iterator[Row]:
    for study, reveals, table in (
        ("goals", _QUARTERS, _TOP1_BY_QUARTER),
        ("goals", _TENTHS, _TOP1_BY_TENTH),
        ("ablations", (0.5, 1.0), _ABLATIONS),
    ):
        for (split, method), shares in table.items():
            cells = [share / 100 for share in shares]
            yield from _line(study, "top1", cells, reveals, split=split, method=method)
    for (split, rival, metric), tests in _MCNEMAR.items():
        tenths = (*_TENTHS, 0.6)[: len(tests)]
        yield from _line(
            "mcnemar", metric, tests, tenths, split=split, condition=f"against {rival}"
        )
    for rival, count in (("goal", 15), ("context", 6)):
        yield from _line("mcnemar", "significant", [count], condition=f"against {rival}")
    for (split, kind), line in _DESIRE.items():
        metrics = "shift p_flip p_sign pairs_significant"
        yield from _line("desire", metrics, line, [0.5], split=split, condition=kind)
    for (split, outcome), deltas in _BELIEF.items():
        keys = {"split": split, "condition": "closure edit", "target": outcome}
        yield from _line("belief", "delta", deltas[:4], _QUARTERS, **keys)
        yield from _line("belief", "p_flip p_sign", deltas[4:], [0.5], **keys)
        metrics = "agent_delta p_agent_flip p_agent_sign"
        by_agent = _BELIEF_BY_AGENT[split, outcome]
        yield from _line("belief", metrics, by_agent, [0.5], **keys)
    for method, both in _DISTRACTORS.items():
        for split, share in zip((_TEST, _NEW), both, strict=True):
            keys = {"split": split, "method": method, "condition": "all"}
            yield from _line("distractors", "goal_ahead", [share], **keys)
    for visits, delta in _SENSITIVITY.items():
        yield from _line("sensitivity", "delta", [delta], split=_TEST, group=visits)
    yield from _line("sensitivity", "slope p_slope p_bins", [-0.018, 0.88, 0.6], split=_TEST)


def _short_models() -> Iterator[Row]:
    for (regime, split), scores in _REGIMES.items():
        yield from _line("regimes", "closed_f1 closed_pr_auc", scores, regime=regime, split=split)
    for regime, gaps in _CHANNELS.items():
        for condition, gap in zip(("ones", "permuted"), gaps, strict=True):
            yield from _line("channels", "kl", [gap], regime=regime, condition=condition)
        yield from _line("dose", "monotone slope", _DOSE[regime], regime=regime)
    for (regime, setting, method), cells in _ROBUSTNESS.items():
        keys = {"regime": regime, "split": _TEST, "condition": setting, "method": method}
        yield from _line("robustness", "top1 closed_f1", cells, **keys)
    for line, (regime, split, edit) in enumerate(_CONDITIONS):
        keys = {"regime": regime, "split": split, "condition": edit}
        yield from _line("rollouts", "top1 top5 probability", _ROLLOUTS[line], [0.5], **keys)
        for metrics, table in {
            "top1 top5 p_top5": _AGREEMENT,
            "delta_orig delta_sel delta_sim delta_sim_cf": _DELTAS,
            "p_orig p_sel p_sim p_sim_cf": _DELTA_TESTS,
        }.items():
            yield from _line("planned", metrics, table[line], [0.5], **keys)


def _line(
    study: str, metrics: str, cells: Sequence[Any], reveals: Any = (float("nan"),), **keys: str
) -> Iterator[Row]:
    """Rows from cells that run over metrics, or over reveals."""
    for (metric, reveal), cell in zip(product(metrics.split(), reveals), cells, strict=True):
        row = {"study": study, "metric": metric, "reveal": reveal, **keys}
        if isinstance(cell, tuple):
            names = ("value", "sd") if len(cell) == 2 else ("value", "low", "high")
            yield row | dict(zip(names, cell, strict=True))
        else:
            yield row | {"value": float(cell), "bound": isinstance(cell, str)}
