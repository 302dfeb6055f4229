"""A run of an earlier format, as one of today."""

from torch import Tensor

from smtom.amortized.runs.earlier.first_world import require_own_world
from smtom.amortized.runs.earlier.precedents import PrecedentHead
from smtom.amortized.runs.earlier.tuned import RunWithPrecedents
from smtom.amortized.runs.earlier.weights import as_today
from smtom.amortized.runs.folders import TUNE, WEIGHTS, Config, undamaged
from smtom.amortized.runs.run import Run, take_weights
from smtom.io.logs.file import read_log

_PREDICTOR = "precedent_head."


def opened(empty: Run, config: Config, stored: dict[str, Tensor]) -> Run:
    """A run with the stored weights, from one whose network is untrained."""
    path, network = empty.path, empty.network
    own = {name: value for name, value in stored.items() if not name.startswith(_PREDICTOR)}
    with undamaged(path / WEIGHTS):
        own = as_today(own, network)
    take_weights(network, own, path)
    if config.format == 1:
        require_own_world(path, network)
    if not config.settings.tuned:
        return empty

    predictor = PrecedentHead()
    weights = {n.removeprefix(_PREDICTOR): v for n, v in stored.items() if n.startswith(_PREDICTOR)}
    take_weights(predictor, weights, path)
    if (path / TUNE).is_file():  # Its owner may have deleted these trips.
        log = read_log(path / TUNE, network.world)
        network.world = network.world.having_learned(trips for trips, _ in log)
    return RunWithPrecedents(path, network, empty.curve, predictor=predictor.eval())
