"""What `infer` says on standard error once it has answered all parts of a log."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import xarray as xr

from smtom.amortized.networks.familiarity import DOUBTS

_FIELDS = ("goal", "closed", "desire")


class Summary:
    """Running totals over the results of `infer`."""

    def __init__(self) -> None:
        self._trips = self._learned = 0
        self._doubts, self._answered_by = Counter[str](), Counter[str]()
        self._errors: dict[str, float] = {}  # Sums over trips.
        self._ess: list[np.ndarray] = []

    def add(self, found: xr.Dataset) -> None:
        """Count one result."""
        self._trips += (trips := found.sizes["trip"])
        if "learned" in found.coords:
            self._learned += int(found["learned"].astype(bool).sum())
        if "answered_by" in found:
            self._answered_by.update(found["answered_by"].values.tolist())
        if "doubt" in found:
            rows = found["doubt"].values.reshape(trips, -1).tolist()
            self._doubts.update(next(filter(None, row)) for row in rows if any(row))
        if "ess" in found:
            self._ess.append(found["ess"].values)
        for name in _FIELDS:
            if f"{name}_error" in found and found[name].notnull().any():
                total = float(found[f"{name}_error"].mean()) * trips
                self._errors[name] = self._errors.get(name, 0.0) + total

    def lines(self) -> Iterator[str]:
        """The sentences that apply."""
        of_all = f"of {self._trips:,} trips"
        if self._ess:
            yield (
                f"Median effective sample size: {np.median(np.concatenate(self._ess)):.0%}. The "
                f"sampler answered {self._answered_by['sampler']:,} {of_all}."
            )
        counts = {DOUBTS[name].what: n for name, n in self._doubts.most_common()}
        if (others := self._answered_by["posterior"] - self._doubts.total()) > 0:
            counts["have gaps"] = others
        if counts:
            what = "The network does not trust its answers to"
            what = "The posterior answered" if self._answered_by["posterior"] else what
            causes = (f"{n:,} {cause}" for cause, n in counts.items())
            yield f"{what} {sum(counts.values()):,} {of_all}: {'; '.join(causes)}."
        if self._learned:
            yield (
                f"{self._learned:,} {of_all} are marked as learned: the world or the run has "
                "learned from them, so its answers to them are too good."
            )
        if self._errors:
            errors = (f"{name} {total / self._trips:.4f}" for name, total in self._errors.items())
            yield f"Mean Monte Carlo error: {', '.join(errors)}"
