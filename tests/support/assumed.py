"""Tiny worlds for the examples' assumptions, and for every other thing that one may declare."""

import pyro.distributions as dist
import torch

import smtom
from examples.favourite_home import FavouriteHome
from examples.habit import Habit
from examples.logistic_normal import LogisticNormal
from examples.route_temperature import OwnTemperature
from examples.time_of_day import TimeOfDay
from support.worlds import tiny_world

TASTES = torch.tensor([[5, 1, 1, 1, 1, 1], [1, 1, 4, 1, 2, 1], [1, 3, 1, 2, 1, 2]]).double() / 10
CLOSED = {"none": [], "cafe": ["cafe"], "wall": ["wall", "diner"], "gate": ["gate", "wall"]}
BARRIERS = {"wall": [[1, 2], [5, 6]], "gate": [[9, 10], [13, 14]]}


class ThreeTastes(smtom.Desires):
    """A finite mind."""

    kind = "three-tastes"
    reads = ("taste",)

    def traits(self, character):
        return {"taste": dist.Categorical(torch.tensor([[3.0, 1, 1], [1, 1, 2]])[character])}

    def desire(self, *, taste):
        return TASTES[taste]


class Rain(smtom.Desires):
    """A desire that varies with a covariate."""

    kind = "rain"
    reads = ("wants", "rain")

    def traits(self, character):
        return {"wants": dist.Dirichlet(torch.ones(6))}

    def covariates(self):
        return {"rain": dist.Bernoulli(0.5)}

    def desire(self, *, wants, rain):
        wanted = wants * (1 + 4 * rain[..., None] * (torch.arange(6) == 1))
        return wanted / wanted.sum(-1, keepdim=True)


class Hurried(smtom.Stepwise):
    """A step planner with a trait."""

    kind = "hurried"
    reads = ("hurry",)

    def traits(self, character):
        return {"hurry": dist.Uniform(0.5, 2.0 + 2.0 * character)}

    def adjust(self, log_probs, options, goal, *, hurry):
        return log_probs * hurry[..., None]


class Gloomy(smtom.Beliefs):
    """Beliefs that read a trait, and are fractions."""

    kind = "gloomy"
    reads = ("gloom",)

    def traits(self, character):
        return {"gloom": dist.Beta(1.0, 1.0)}

    def initial(self, *, gloom):
        vectors = torch.tensor([[1, 1, 1, 1, 1, 1], [0.1, 0.2, 1, 1, 0.5, 1]]).double()
        return smtom.Options(vectors, torch.stack([1 - gloom, gloom], -1))


class Drifter(smtom.Policy):
    """Leans towards the places that it wants and believes open, and may pause."""

    kind = "drifter"
    reads = ("desire", "belief", "previous")
    pauses = True

    def logits(self, node, moves, *, desire, belief, previous):
        nearness = torch.exp(-torch.from_numpy(self.places.distance) / 80)
        wanted = desire * belief[..., :6]
        pull = 8 * (wanted[..., None, :] * nearness[moves]).sum(-1)
        pull = pull - 2.0 * (moves == previous[..., None]) - 2.0 * (moves == node[..., None])
        stop = 30 * (wanted * (nearness[node] == 1)).sum(-1, keepdim=True) - 1
        return torch.where(moves == self.STOP, stop, pull)


def seeing(metres=110.0, **parts):
    """A world with two barriers, a truth and sight."""
    return tiny_world().replace(
        **{
            "barriers": BARRIERS,
            "beliefs": smtom.Catalogue(closed=CLOSED),
            "truth": smtom.Catalogue(closed={"cafe": ["cafe", "wall"], "gate": ["gate", "diner"]}),
            "sight": smtom.RadiusSight(metres=metres),
            "planner": smtom.Stepwise(temperature=30),
            "moment": smtom.LiveMoment(mean_seen=3),
            **parts,
        }
    )


EXAMPLES = {
    "habit": lambda: tiny_world(choice=Habit(strength=8)),
    "time of day": lambda: tiny_world(choice=TimeOfDay(peaks={"food": 12.5, "home": 22})),
    "route temperature": lambda: tiny_world(
        planner=OwnTemperature(k=3, temperature=20, spread=1.5)
    ),
    "logistic normal": lambda: tiny_world(desires=LogisticNormal()),
    "favourite home": lambda: tiny_world(start=FavouriteHome(category="home")),
}
WORLDS = EXAMPLES | {
    "covariate": lambda: tiny_world(desires=Rain()),
    "step trait": lambda: tiny_world(
        planner=Hurried(temperature=60), moment=smtom.LiveMoment(mean_seen=3)
    ),
    "graded beliefs": lambda: tiny_world(beliefs=Gloomy()),
    "sight": seeing,
    "aware": lambda: seeing(0.0, beliefs=smtom.Catalogue(closed=CLOSED, aware_rate=0.4)),
    "sight, independent": lambda: seeing(beliefs=smtom.IndependentClosures(closed_rate=0.2)),
    "sight, step trait": lambda: seeing(planner=Hurried(temperature=60), choice=Habit()),
    "policy": lambda: seeing(policy=Drifter(), desires=ThreeTastes()),
}
