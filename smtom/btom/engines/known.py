"""The posterior of a world with nothing latent but the goal. It is Bayes' rule, once for a trip."""

import numpy as np
import torch

from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines.evidence import bayes_rule, no_mind, prefix_evidence


def attribute_known(world: World, trips: Trips, seen: np.ndarray) -> Attribution:
    """What the general engine gives for such a world, for all of an agent's trips at once."""
    rows = np.arange(len(trips))
    belief = world.beliefs.initial().values[0].double()
    facts = situation_of(world, trips, rows) | {"character": torch.tensor(0), "belief": belief}
    desire = world.desires.ask("desire", facts).expand(len(trips), -1)
    choice = world.choose(facts | {"desire": desire}).numpy()
    goal = bayes_rule(choice, prefix_evidence(world, trips, seen))
    impossible = np.isnan(goal).any(axis=(1, 2)) | (
        (trips.goals >= 0) & (choice[rows, trips.goals] == 0)
    )
    if impossible.any():
        raise no_mind(world, trips, int(impossible.argmax()))
    errors = {
        "closed_error": np.zeros(len(trips)),
        "desire_error": np.zeros(len(trips)),
        "goal_error": np.zeros(seen.shape),
    }
    return Attribution(goal, np.tile(1 - belief.numpy(), (len(trips), 1)), desire.numpy(), errors)
