"""What `btom-bound` adds to its report for a real log: calibration, and what each agent likes."""

from collections.abc import Sequence

import pandas as pd

from smtom.bdi.world import World
from smtom.evaluation.diagnosis import MOST_ERROR
from smtom.report import curves, tables
from smtom.report.ground import atlas, can_map
from smtom.report.page import Section
from smtom.report.scores import Exhibits, split_menu
from smtom.report.timelines import agent_name

_FAVOURITES = 5  # Places shown for an agent.
_MAPPED = 30  # Places on an agent's map.
_AGENTS = 200  # Shown on the page. The file has them all.


def returns_section(rows: pd.DataFrame, misspecified: Sequence[str]) -> Section:
    """The scores of trips to places where the agent has been, and of those to new ones."""
    return Section(
        "Returns and new places",
        "A return is a trip to a place where the agent has been earlier in the log. Habit alone "
        "predicts those, and says nothing of a place that is new to the agent. Each score is a "
        "mean over the reveals.",
        menu=split_menu(
            rows, misspecified, lambda own: {"Scores": tables.score_grid(own, tables.RETURNS)}
        ),
    )


def calibration_section(
    tests: pd.DataFrame, bins: pd.DataFrame | None, misspecified: Sequence[str]
) -> Section:
    """Whether each observer's likeliest place is right as often as it says."""

    def exhibits(own: pd.DataFrame) -> Exhibits:
        verdicts = {"Calibration": tables.verdict_grid(own)}
        if bins is None:
            return verdicts
        curve = curves.reliability_curves(bins[bins["split"].isin(own["split"])], curves.looks())
        return {"Reliability": curve, **verdicts}

    return Section(
        "Calibration by reveal",
        "An observer is calibrated if its likeliest place is right as often as it says: of the "
        "trips for which it says 70%, it gets 70% right. The calibration error is the mean gap "
        "between the two, over ten bins. Chance alone gives a few points of it, so read the "
        "verdict.\n\n“Overconfident”, “underconfident” and “miscalibrated” mean that the gaps are "
        "more than chance at the 5% level. “Calibrated” means that they are not, and "
        f"that the error's interval lies under {MOST_ERROR:.0%}. “Undecided” needs more trips.",
        menu=split_menu(tests, misspecified, exhibits),
        data={"calibration_by_reveal": tests} if len(tests) else {},
    )


def likes_section(likes: pd.DataFrame, world: World | None) -> Section:
    """The favourite places of the agents with most trips, from the result of `likes`.

    With the world, they are on a map too.
    """
    agents = dict(iter(likes.groupby("agent", sort=False)))
    rows, layers = [], {}
    for agent in sorted(agents, key=lambda agent: -agents[agent]["trips"].sum())[:_AGENTS]:
        best = agents[agent].head(_FAVOURITES)
        shares = [
            f"{r.desire:.0%} [{100 * r.low:.0f}, {100 * r.high:.0f}]" for r in best.itertuples()
        ]
        cells = [f"{place}: {share}" for place, share in zip(best["place"], shares, strict=True)]
        rows.append([agent_name(agent), agents[agent]["trips"].sum(), *cells])
        layers[agent_name(agent)] = agents[agent].head(_MAPPED).set_index("place")["desire"]
    width = max(map(len, rows))  # Under a logit, an agent lists only the places that it went to.
    rows = [row + [""] * (width - len(row)) for row in rows]
    ranks = [f"Rank {rank}" for rank in range(1, width - 1)]
    return Section(
        "What each agent likes",
        "Desire after all of an agent's trips, held-out ones included, with 95% intervals. Where "
        "desires drift or habits decide, recent trips count most, so even a long log leaves wide "
        "intervals. This shows where people live.",
        atlas=atlas(world, layers) if world and can_map(world) else None,
        tables={"Favourite places": pd.DataFrame(rows, columns=["Agent", "Trips", *ranks])},
        data={"likes": likes},
    )
