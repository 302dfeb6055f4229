"""Several agents read by a run for many worlds in one batch."""

from collections.abc import Iterator, Sequence

import numpy as np

from smtom.amortized.conjugate.choices import cells_a_question
from smtom.amortized.networks.numerics import single_precision
from smtom.amortized.networks.wiring import Network
from smtom.amortized.runs.reading import Reading
from smtom.amortized.worlds.asking import ask_many
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution

_CELLS = 300_000  # In a batch's largest arrays. More would leave the CPU's cache.


def attribute_together(
    network: Network, agents: Sequence[Trips], seen: Sequence[np.ndarray]
) -> list[Attribution]:
    """Each agent's attribution at its cuts [trip, reveal]."""
    found: dict[int, Attribution] = {}
    for group in _groups(network, agents):
        with single_precision():
            batch = ask_many(network.world, [agents[n] for n in group], [seen[n] for n in group])
        whole, longest = Reading.of(network, batch).attribution(), len(agents[group[-1]])
        for row, number in enumerate(group):
            own = slice(row * longest, row * longest + len(agents[number]))
            optional = whole.closed, whole.desire, whole.log_goal
            closed, desire, logs = (None if a is None else a[own] for a in optional)
            extras = {name: values[own] for name, values in whole.extras.items()}
            found[number] = Attribution(whole.goal[own], closed, desire, extras, log_goal=logs)
    return [found[number] for number in range(len(agents))]


def _groups(network: Network, agents: Sequence[Trips]) -> Iterator[list[int]]:
    """The agents' numbers in batches, from the shortest log to the longest."""
    each = cells_a_question(network.world)
    group: list[int] = []
    for number in sorted(range(len(agents)), key=lambda number: len(agents[number])):
        cells = (len(group) + 1) * len(agents[number]) * each
        if group and cells > _CELLS:
            yield group
            group = []
        group.append(number)
    yield group
