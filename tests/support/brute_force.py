"""The posterior by plain importance sampling of desires, with every belief vector listed."""

from itertools import product

import numpy as np
import torch

from smtom.bdi.assumptions.options import Options
from smtom.bdi.simulate import draw


def brute_force(world, trips, samples=6000):
    """log P(goals | starts), and before each trip the expected choice, closures and desire."""
    desire = torch.from_numpy(draw(world, samples, [1], seed="brute force").desire)
    vectors = torch.tensor(list(product([0, 1], repeat=len(world.places)))).double()
    initial = world.beliefs.initial().log_prob(vectors).exp()[:, None]
    joint, rate, found = torch.full((1, samples), 1 / samples), world.beliefs.switch_rate, []
    for trip, (start, goal) in enumerate(zip(trips.starts, trips.goals, strict=True)):
        fresh = initial * joint.sum(0)
        if trips.opens[trip]:
            joint = fresh
        else:
            route = torch.from_numpy(trips.paths[trip - 1]).expand(len(vectors), -1)
            after = world.beliefs.transition(vectors, route)
            after = after if isinstance(after, Options) else Options(after[:, None])
            joint = (1 - rate) * after.log_prob(vectors[:, None]).exp() @ joint + rate * fresh
        live = joint.sum(1) > 0
        chances = world.goal_probs(desire, vectors[live, None], torch.tensor(start))
        share = joint / joint.sum()
        choice = share[live].flatten() @ chances.flatten(0, 1)
        found.append([choice, share.sum(1) @ (1 - vectors), share.sum(0) @ desire])
        joint[live] *= chances[..., goal]
    return float(joint.sum().log()), *(np.stack(part) for part in zip(*found, strict=True))
