"""After its simulations, a network goes on learning from the goals of a real log."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.amortized.networks.batches import moved
from smtom.amortized.networks.wiring import Network
from smtom.amortized.recipes.base import Recipe
from smtom.bdi.logs import Log, Trips, in_id_order
from smtom.errors import SmtomError
from smtom.randomness import seeded, stream

_RATE = 0.1  # Of the recipe's peak learning rates.
_VALIDATION = 0.2  # The last share of each agent's trips, which decides when to stop.
_ASKED, _REMEMBERED = 256, 256  # The trips of a window, and the earlier ones shown with them.
_TRIPS = 256  # That are learned from in a step.
_CUTS = 4  # Of each trip, one from each equal part of it.
_MOST_EPOCHS, _PATIENCE = 30, 3


class Window(NamedTuple):
    """Some of an agent's trips, of which those at `asked` are predicted."""

    trips: Trips
    asked: np.ndarray


def windows(log: Log) -> tuple[list[Window], list[Window]]:
    """The finished trips to learn from, and the later ones to stop by."""
    parts: tuple[list[Window], list[Window]] = [], []
    for trips, _ in in_id_order(log):
        split = int((1 - _VALIDATION) * len(trips) + stream("validation", trips.agent).random())
        ended = np.flatnonzero(trips.goals >= 0)
        for part, own in zip(parts, (ended[ended < split], ended[ended >= split]), strict=True):
            for first in range(0, len(own), _ASKED):
                asked = own[first : first + _ASKED]
                shown = np.arange(max(asked[0] - _REMEMBERED, 0), asked[-1] + 1)
                part.append(Window(trips.select(shown), asked - shown[0]))
    if not all(parts):
        raise SmtomError("--tune needs finished trips to learn from and to stop by. Give more.")
    return parts


def tune(network: Network, recipe: Recipe, log: Log) -> list[float]:
    """Keep the weights with the best validation loss, and return that loss after each epoch.

    The first is that of the weights as they came, which are kept if nothing improves on them.
    """
    learned, validation = windows(log)
    seed, optimiser = recipe.settings.seed, recipe.optimiser(network)
    for group in optimiser.param_groups:
        group["lr"] *= _RATE
    losses, best = list[float](), {}
    for epoch in range(_MOST_EPOCHS + 1):
        if epoch:
            rng = stream("tuning", seed, epoch)
            with seeded("tuning", seed, epoch):
                order = [learned[number] for number in rng.permutation(len(learned))]
                _learn(network.train(), recipe, optimiser, order, rng)
        with torch.no_grad():
            rng = stream("validation", seed)
            each = [_surprise(network.eval(), recipe, window, rng) for window in validation]
        losses.append(float(torch.cat(each).mean()))
        if np.nanargmin(losses) == epoch:
            best = {name: value.clone() for name, value in network.state_dict().items()}
        elif epoch - np.nanargmin(losses) >= _PATIENCE:
            break
    network.load_state_dict(best)
    return losses


def _learn(
    network: Network,
    recipe: Recipe,
    optimiser: torch.optim.Optimizer,
    order: Sequence[Window],
    rng: np.random.Generator,
) -> None:
    optimiser.zero_grad()
    trips = 0
    for window in order:
        (_surprise(network, recipe, window, rng).sum() / _TRIPS).backward()
        trips += len(window.asked)
        if trips >= _TRIPS or window is order[-1]:
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            trips = 0


def _random_cuts(trips: Trips, cuts: int, rng: np.random.Generator) -> np.ndarray:
    """[trip, cut] how many nodes are seen, one from each equal part of each trip."""
    lengths = np.array([len(path) for path in trips.paths])[:, None]
    reveals = (np.arange(cuts) + rng.random((len(trips), cuts))) / cuts
    return np.ceil(reveals * lengths).astype(int).clip(min=1)


def _surprise(network: Network, recipe: Recipe, window: Window, rng: np.random.Generator) -> Tensor:
    """[trip] the log loss of each goal that is asked for, as a mean over random prefixes."""
    trips, asked = window
    seen = _random_cuts(trips, _CUTS, rng)
    batch = recipe.ask(network.world, trips, seen, recipe.settings.seed)
    log_probs = network(moved(batch, network.closed_weight.device)).goal[asked].log_softmax(-1)
    return -log_probs[np.arange(len(asked)), :, trips.goals[asked]].mean(-1)
