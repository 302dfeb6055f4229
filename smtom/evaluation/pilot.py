"""A small run of the sampler, against which answers from a guide's draws are checked.

Importance weights say nothing of a kind of mind that the guide never draws, such as a rare type.
The sampler keeps scouts for those, so its answer is rough but misses none.
"""

from dataclasses import replace

import numpy as np

from smtom.btom.posterior import Posterior, distance

_SHARE, _FEWEST = 0.25, 200  # Of the posterior's particles.
_ERRORS = 4  # How many of their joint errors two answers may be apart,
_SLACK = 0.002  # and this much besides.


def pilot_of(posterior: Posterior) -> Posterior:
    """The same posterior with less effort."""
    particles = min(posterior.particles, max(_FEWEST, int(_SHARE * posterior.particles)))
    return replace(posterior, particles=particles, chains=2)


def far_apart(name: str, ours: np.ndarray, theirs: np.ndarray, error: np.ndarray) -> np.ndarray:
    """[trip] whether two answers [trip, ...] for a field differ by more than an error allows."""
    apart = distance(name, np.abs(ours - theirs), error.ndim) > _ERRORS * error + _SLACK
    return apart.reshape(len(apart), -1).any(1)
