"""An approximate attribution, with some of its trips answered by the posterior instead."""

from collections.abc import Mapping

import numpy as np

from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.btom.posterior import Posterior


def with_posterior(
    found: Attribution, posterior: Posterior, trips: Trips, seen: np.ndarray, doubted: np.ndarray
) -> Attribution:
    """An attribution at cuts [trip, reveal], with the posterior's answers where doubted [trip]."""
    if not doubted.any():
        return found
    early = np.arange(np.flatnonzero(doubted)[-1] + 1)  # Later trips change no answer.
    exact = posterior(trips.select(early), seen[early], now=bool(found.now))
    return with_rows(found, exact, np.flatnonzero(doubted))


def with_rows(found: Attribution, exact: Attribution, rows: np.ndarray) -> Attribution:
    """An attribution's own fields, with some trips' rows from another, as far as it has them."""

    def mended(ours: np.ndarray, theirs: np.ndarray | None) -> np.ndarray:
        if theirs is not None:
            ours = ours.copy()
            ours[rows] = theirs[rows]
        return ours

    def all_mended(
        ours: Mapping[str, np.ndarray], theirs: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        return {name: mended(values, theirs.get(name)) for name, values in ours.items()}

    return Attribution(
        goal=mended(found.goal, exact.goal),
        closed=None if found.closed is None else mended(found.closed, exact.closed),
        desire=None if found.desire is None else mended(found.desire, exact.desire),
        extras=all_mended(found.extras, exact.extras),
        traits=all_mended(found.traits, exact.traits),
        now=all_mended(found.now, exact.now),
    )
