"""What a result comes to, in a sentence or two. Pages and the terminal open with these."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from smtom.bdi.held_out import is_unfitted
from smtom.bdi.observer import Observer
from smtom.evaluation.contrasts import RIVALS
from smtom.evaluation.datasets import headline
from smtom.evaluation.methods import REFERENCES
from smtom.evaluation.whatif import ANSWERED
from smtom.report.tables import split_title
from smtom.stats.metrics import total_variation

_PAIRED = ["split", "method", "minus", "metric", "reveal", "value", "low", "high"]
NOTICEABLE = 0.01  # The total variation from which an edit counts as changing a trip's goal.


def headline_split(rows: pd.DataFrame) -> str:
    """The split of a table to look at first."""
    return headline(rows["split"].unique())


def nearest_to_half(reveals: Iterable[float]) -> float:
    """The reveal that a page or a sentence opens with."""
    return min(reveals, key=lambda reveal: abs(reveal - 0.5))


def scores_answer(
    rows: pd.DataFrame, differences: pd.DataFrame, misspecified: Sequence[str]
) -> str:
    """The posterior's top-1 on the headline split, and how far the nearest rivals are from it."""
    split = headline_split(rows)
    own = rows[rows["split"] == split]
    gaps = own[(own["metric"] == "mean_kl_to_posterior") & ~own["method"].isin(REFERENCES)]
    gaps = gaps.set_index("method")["value"].sort_values()
    top1 = own[own["metric"] == "top1"]
    sentences = []
    if top1.empty:
        sentences.append("No trip has ended, so no goal can be scored.")
    else:
        reveal = nearest_to_half(top1["reveal"])
        right = top1[top1["reveal"] == reveal].set_index("method")["value"]
        seen = f"With {reveal:.0%} of a trip seen" if reveal else "From the start alone"
        sentences.append(
            f"{seen}, the posterior names the goal of {right['posterior']:.1%} of the trips in "
            f"{split_title(split, misspecified)}."
        )
        baselines = right[right.index.isin(RIVALS)]
        is_real = "calibration_error" in set(own["metric"])
        best = [baselines.idxmax()] if len(baselines) and (is_real or gaps.empty) else []
        paired = differences.reindex(columns=_PAIRED).query("split == @split and reveal == @reveal")
        rivals = [*gaps.index[:1], *best]
        for subject, name in zip(("That", "The posterior"), rivals, strict=False):
            who = f"the best baseline, {name}," if name in best else f"{name},"
            sentences.append(f"{subject} is {_lead(paired, name)} {who} at {right[name]:.1%}.")
        if gaps.empty and "oracle" in right:
            sentences.append(f"The oracle reaches {right['oracle']:.1%}.")
    if len(gaps):
        nearest = f", the nearest of the {len(gaps)} compared," if len(gaps) > 1 else ""
        sentences.append(
            f"The goal probabilities of {gaps.index[0]}{nearest} are at a mean KL of "
            f"{gaps.iloc[0]:.3f} nats from the posterior's."
        )
    return " ".join(sentences)


def _lead(differences: pd.DataFrame, rival: str) -> str:
    """How far the posterior's top-1 is from a rival's on the same trips, with its interval."""
    names = differences[["method", "minus"]]
    own = differences[names.isin(["posterior", rival]).all(axis=1)].query("metric == 'top1'")
    if own.empty:
        return "beside"
    sign = 1 if own["method"].iloc[0] == "posterior" else -1
    lead, *bounds = 100 * sign * own[["value", "low", "high"]].iloc[0]
    low, high = sorted(bound if lead >= 0 else -bound for bound in bounds)
    interval = "" if np.isnan(low) else f" (paired 95% interval {low:z.1f} to {high:z.1f})"
    return f"{abs(lead):.1f} points{interval} {'ahead of' if lead >= 0 else 'behind'}"


def inference_answer(
    observer: Observer, found: xr.Dataset, chance: np.ndarray, place: np.ndarray, goals: np.ndarray
) -> str:
    """How sure and how right `infer`'s result is at one reveal.

    Args:
        chance: [trip] that of the likeliest place.
        place: [trip] that place.
        goals: [trip] the true ones, or -1.
    """
    name = "the posterior" if observer.name == "posterior" else observer.name
    sure = f"on average it gives its likeliest place {chance.mean():.0%}"
    seen, which = f"With {float(found.reveal):.0%} of a trip seen", "finished trips"
    if not observer.world.places.has_map:
        seen, which = "From each agent's earlier visits", "visits"
    ended = goals >= 0
    if is_unfitted(observer.world):
        return f"The world has not been fitted, so {name} is not scored; {sure}."
    if not ended.any():
        return f"No trip has ended, so {name} cannot be scored; {sure}."
    if "learned" in found.coords and not (new := np.equal(found["learned"].values, False)).all():
        ended, which = ended & new, f"{which} that it has not learned from"
    if not ended.any():
        return f"No trip can be scored, since {name} may have learned from each; {sure}."
    right = (place == goals)[ended]
    return (
        f"{seen}, {name} names the goal of {right.sum():,} of {ended.sum():,} {which} "
        f"({right.mean():.0%}), and {sure}."
    )


def whatif_pair(found: xr.Dataset) -> tuple[str, str, str]:
    """The observer that a page follows, and the names of its answers without and with the edit.

    It is the run, if there is one. Only the posterior can replan without the edit.
    """
    if "unedited" in found:
        return "posterior", "unedited", "exact_after" if "exact_after" in found else "after"
    return found.attrs["observer"], "before", "after"


def whatif_changes(found: xr.Dataset) -> np.ndarray:
    """[trip] the total variation by which that observer's answer moves; NaN where there is none."""
    _, without, edited = whatif_pair(found)
    return np.asarray(total_variation(found[without].values, found[edited].values))


def whatif_answer(found: xr.Dataset) -> str:
    """How many trips an edit changes, and by how much at most."""
    answered = found.status.values == ANSWERED
    if not answered.any():
        reasons = ", ".join(np.unique(found.status.values))
        return f"No trip has an exact answer ({reasons})."
    changes = np.nan_to_num(whatif_changes(found)[answered], nan=1.0)  # It had no goal before.
    name = whatif_pair(found)[0]
    whose = "The posterior's" if name == "posterior" else f"The network {name}'s"
    sentences = [
        f"{whose} goal probabilities move by {NOTICEABLE:.0%} or more on "
        f"{(changes >= NOTICEABLE).sum():,} of {len(answered):,} trips, and by "
        f"{changes.max():.0%} at most, in total variation."
    ]
    if name != "posterior" and (count := int((found.answered_by[answered] != "network").sum())):
        sentences.append(f"The posterior answers {count:,} in the network's place.")
    if not answered.all():
        sentences.append(f"There is no exact answer for {(~answered).sum():,}.")
    if "unedited" in found:
        sentences.append("That is the edit's own effect, against replanning with no edit.")
    return " ".join(sentences)
