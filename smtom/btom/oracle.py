"""The observer that is told the mind. No other is given labels."""

import numpy as np
import torch

from smtom.bdi.logs import Labels, Trips
from smtom.bdi.logspace import normalise
from smtom.bdi.observer import Attribution
from smtom.bdi.simulate import on_its_own
from smtom.bdi.situation import require_truth, situation_of
from smtom.bdi.walks.sites import walk_of
from smtom.bdi.world import World
from smtom.btom.engines import Minds, condition_on_prefix
from smtom.errors import ImpossibleTripError, SmtomError
from smtom.randomness import seeded, threads

_ROLLOUTS = 2000


def missing_labels(world: World, labels: Labels) -> list[str]:
    """The fields that the oracle would need, and that an agent's log does not have."""
    given = {
        "desire_vector": labels.desire is not None,
        "belief_vector": labels.belief is not None,
    }
    for role in world.assumptions.keys() & {"choice", "planner", "policy"}:
        for name in world.assumptions[role].keywords:
            if name == "character":
                given[name] = labels.character in world.characters
            elif name in world.all_traits:
                given[name] = name in labels.traits
    return [name for name, known in given.items() if not known]


def oracle(world: World, trips: Trips, seen: np.ndarray, labels: Labels) -> Attribution:
    """P(goal | the true desire, belief and traits, prefix)."""
    if missing := missing_labels(world, labels):
        raise SmtomError(f"{trips.where(0)}: the oracle needs {' and '.join(missing)}.")
    require_truth(trips, "the oracle")
    assert labels.desire is not None
    assert labels.belief is not None
    mind = {name: torch.tensor(value) for name, value in labels.traits.items()}
    if labels.character in world.characters:
        mind["character"] = torch.tensor(list(world.characters).index(str(labels.character)))
    weight, goals = torch.ones(1, 1, dtype=torch.float64), []
    nothing = noticed = torch.zeros(len(world.places.things), dtype=torch.bool)
    with threads(1), torch.no_grad(), on_its_own():
        for trip, path in enumerate(trips.paths):
            noticed = nothing if trips.opens[trip] else noticed
            desire, belief = (
                torch.tensor(a[trip]).double() for a in (labels.desire, labels.belief)
            )
            told = {"desire": desire, "belief": belief[None, None], "noticed": noticed}
            minds = Minds(world.facts(mind | told) | situation_of(world, trips, trip), weight)
            key = "oracle", trips.agent
            found = condition_on_prefix(
                world, minds, trips, trip, seen[trip], rollouts=_ROLLOUTS, key=key
            )
            if np.isneginf(found.log_evidence).any():
                raise ImpossibleTripError(
                    f"{trips.where(trip)}: its labelled desire and belief rule out every goal that "
                    "the path could lead to. Check that their entries are in the order of the "
                    "world's places."
                )
            goals.append(normalise(torch.from_numpy(found.means["goal"])).numpy())
            if world.decides_on_the_way:
                walk = walk_of(world, minds.facts | {"own_belief": belief}, 0, trips.gaps_of(trip))
                with seeded(*key, trip):
                    after = walk.facts_after(torch.tensor(path), "knows", stopped=False)
                noticed = after["noticed"]
    return Attribution(np.stack(goals))
