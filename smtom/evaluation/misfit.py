"""A quick look at whether a world's planner suits a log, before its answers are believed."""

import numpy as np

from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.held_out import is_unlabelled, needs_fitting
from smtom.bdi.logs import Log
from smtom.bdi.world import World
from smtom.errors import warn
from smtom.randomness import stream

_TRIPS = 200  # That are looked at.
_FACTORS = (1 / 16, 1 / 4, 4, 16)  # Of the temperature.
_GAIN, _GAIN_A_STEP = 30.0, 0.05  # Nats. Trips that the world made gain neither.


def warn_of_misfit(world: World, log: Log) -> None:
    """Warn if a real log's routes call for another temperature, or for counts that are missing."""
    planner = world.planner
    if not is_unlabelled(log) or world.decides_on_the_way:
        return
    if needs_fitting(world, log):
        _warn("This world has learned nothing of where people go, or how.")
    elif isinstance(planner, Stepwise) and not planner.keywords:
        ended = [
            (t.paths[n], int(t.goals[n])) for t, _ in log for n in range(len(t)) if t.goals[n] >= 0
        ]
        sample = [ended[n] for n in stream("misfit").permutation(len(ended))[:_TRIPS]]
        steps = sum(len(path) - 1 for path, _ in sample)

        def log_likelihood(temperature: float) -> float:
            other = planner.replace(temperature=temperature).bind(world.places)
            return sum(float(other.log_prob(*trip)) for trip in sample)

        tried = np.clip(
            planner.temperature * np.array(_FACTORS), *planner.parameters()["temperature"]
        )
        best, temperature = max((log_likelihood(t), t) for t in tried.tolist())
        gain = best - log_likelihood(planner.temperature)
        if gain > max(_GAIN, _GAIN_A_STEP * steps):
            _warn(
                f"This world explains the routes badly: a temperature of {temperature:.3g} m, "
                f"in place of {planner.temperature:.3g} m, gains {gain / steps:.2f} nats a step."
            )


def _warn(text: str) -> None:
    mend = "Its answers will be poor. Run `smtom fit` first, and use the fitted world."
    warn(f"{text} {mend}")
