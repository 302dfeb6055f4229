"""A world: places on a map, characters, and the assumptions that the model is made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import shorten
from typing import Any

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from smtom.bdi import declarations
from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.assumptions.beliefs import Beliefs, Catalogue
from smtom.bdi.assumptions.choice import ChoiceRule
from smtom.bdi.assumptions.desires import Desires, DirichletDesires
from smtom.bdi.assumptions.detours import Detours
from smtom.bdi.assumptions.direct import Direct
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.assumptions.planners import Planner
from smtom.bdi.assumptions.policy import Policy
from smtom.bdi.assumptions.schedules import Schedule
from smtom.bdi.assumptions.sight import Sight
from smtom.bdi.assumptions.starts import Start
from smtom.bdi.assumptions.step_planners import StepPlanner
from smtom.bdi.characters import Character, concentrations
from smtom.bdi.facts import EVENT_DIMS, Facts
from smtom.bdi.learned import Learned
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import log_normalise, normalise
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets
from smtom.bdi.structure import Structure
from smtom.bdi.tasks.beliefs import TrueWorld, WorldBeliefs
from smtom.bdi.tasks.listing import list_task
from smtom.bdi.tasks.rational import Rational
from smtom.bdi.tasks.table import table_of
from smtom.bdi.tasks.task import Task
from smtom.errors import SmtomError, UnsupportedError
from smtom.randomness import seeded

ROLES: dict[str, type[Assumption]] = {
    "desires": Desires,
    "beliefs": Beliefs,
    "truth": Beliefs,
    "sight": Sight,
    "start": Start,
    "choice": ChoiceRule,
    "planner": Planner,
    "policy": Policy,
    "moment": Moment,
    "schedule": Schedule,
}
OPTIONAL_ROLES = ("truth", "sight", "policy", "schedule")


@dataclass(frozen=True, eq=False, repr=False)
class World(Structure):
    """Everything that the model needs. Change a part with `world.replace(choice=...)`.

    Attributes:
        places: where trips can end, with their categories and the map.
        characters: the kinds of agent by name, each with its own prior over desire.
        beliefs: the prior over what an agent takes to be closed, and how that changes.
        start: where each trip begins.
        choice: how a goal is chosen, given the desire, the belief and the start.
        planner: how a route is chosen, given the start and the goal.
        moment: when a trip is observed, and so whether a short prefix suggests a short trip.
        desires: how an agent's desire is drawn, given its character.
        truth: which things are really closed in each spell. With a sight, none by default.
        sight: what agents see, so that they find out and change their minds.
        policy: a way to act that takes the place of `choice` and `planner`.
        learned: the record of the trips that it has learned from, which are never scored.
        schedule: the hours at which simulated trips are made.
    """

    places: Places
    characters: Mapping[str, Character]
    beliefs: Beliefs
    start: Start
    choice: ChoiceRule
    planner: Planner
    moment: Moment
    desires: Desires = field(default_factory=DirichletDesires)
    truth: Beliefs | None = None
    sight: Sight | None = None
    policy: Policy | None = None
    learned: Learned = field(default_factory=Learned)
    schedule: Schedule | None = None

    def __post_init__(self) -> None:
        if not self.characters:
            raise SmtomError("A world needs at least one character.")
        for character in self.characters.values():
            for name in character.categories:
                self.places.category_index(name)
            for name in character.places:
                self.places.index(name)
        if self.sight is not None and self.truth is None:
            object.__setattr__(self, "truth", Catalogue())
        if self.places.possible_worlds and self.truth is None:
            object.__setattr__(self, "truth", TrueWorld())
        for role, base in ROLES.items():
            if (assumption := getattr(self, role)) is None and role in OPTIONAL_ROLES:
                continue
            if not isinstance(assumption, base):
                raise SmtomError(f"A world's {role} must be an instance of {base.__name__}.")
            object.__setattr__(self, role, assumption.bind(self.places))
        object.__setattr__(self, "desires", self.desires.among(self.characters))
        declarations.require_readable(self.assumptions, self.all_traits, self.covariates)
        self._require_coherent()

    def _require_coherent(self) -> None:
        truth = self.truth
        if truth and (truth.switch_rate or truth.aware_rate or truth.learns or truth.held_out):
            raise UnsupportedError(
                "The truth is drawn once for each spell. Put switch_rate, aware_rate, held_out and "
                "transitions under [beliefs]."
            )
        if self.task is not None:
            self._require_fit_for_task()
        if self.beliefs.aware_rate and not truth:
            raise SmtomError("aware_rate needs something to be aware of. Add a [truth].")
        if not (self.places.has_map or isinstance(self.planner, Direct)):
            raise UnsupportedError('This world has no map. Set kind = "direct" under [planner].')
        if self.decides_on_the_way:
            self.places.require_map("Sight or a policy")
        if self.places.has_areas and not (self.policy or self.planner.takes_areas):
            raise UnsupportedError(
                f"The planner {self.planner.kind!r} goes to single nodes, and this world has areas "
                'or `elsewhere`. Set kind = "learned-routes" under [planner].'
            )
        if self.sight and not (self.policy or isinstance(self.planner, StepPlanner)):
            raise UnsupportedError(
                f"An agent with sight plans step by step, and the planner {self.planner.kind!r} "
                'lists whole routes. Set kind = "stepwise" under [planner].'
            )

    def _require_fit_for_task(self) -> None:
        if self.sight or not isinstance(self.policy, Rational):
            raise UnsupportedError(
                "In a task, the policy is Rational or a subclass, and the task itself says what is "
                "seen. Remove any other policy, and the sight."
            )
        about_worlds = isinstance(self.beliefs, WorldBeliefs)
        if not about_worlds or not isinstance(self.truth, TrueWorld | None):
            raise UnsupportedError(
                "In a task, beliefs and the truth are about its possible worlds. Use ListedBeliefs "
                "or SimplexBeliefs for the first, and TrueWorld for the second."
            )

    def __repr__(self) -> str:
        named = {"characters": list(self.characters), **self.assumptions}
        parts = [repr(self.places)]
        parts += [shorten(f"{name}={one!r}", 95, placeholder=" ...") for name, one in named.items()]
        return "World(\n    " + ",\n    ".join(parts) + ",\n)"

    def __getstate__(self) -> dict[str, Any]:
        # Workers compute cached tables for themselves.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def replace(self, **parts: Any) -> "World":
        """A copy of this world with some parts changed, as in `world.replace(choice=Habit())`.

        Args:
            parts: any of `World`'s characters and assumptions, by name. Also `task`, and
                `barriers`, which gives each barrier's name a list of pairs of node ids.
        """
        if "task" in parts:
            parts["places"] = list_task(parts.pop("task")).as_places()
        if "barriers" in parts:
            parts["places"] = parts.get("places", self.places).with_barriers(parts.pop("barriers"))
        return replace(self, **parts)

    def having_learned(self, log: Iterable[Trips], fitted: Iterable[str] = ()) -> "World":
        """This world, with a log's trips added to the record of those that it has learned from.

        Args:
            fitted: the names of what was estimated from them, as `fit` has them.
        """
        return self.replace(learned=self.learned.plus(self.streets, log, fitted))

    def on_map(self, streets: Streets) -> "World":
        """This world on another map, with each place on the nearest node."""
        return self.replace(places=self.places.moved_to(streets))

    @property
    def streets(self) -> Streets:
        """The map."""
        return self.places.streets

    @property
    def task(self) -> Task | None:
        """The task whose states are the map's nodes; None in a world that has no task."""
        return None if self.places.table is None else table_of(self.places).task

    @cached_property
    def character_probs(self) -> Tensor:
        """[character] shares of the population."""
        weights = as_tensor([character.weight for character in self.characters.values()])
        return weights / weights.sum()

    @cached_property
    def category_alpha(self) -> Tensor:
        """[character, category] Dirichlet concentrations."""
        return concentrations(self.characters, self.places)[0]

    @cached_property
    def place_alpha(self) -> Tensor:
        """[character, place] Dirichlet concentrations, each within its category."""
        return concentrations(self.characters, self.places)[1]

    # What the assumptions declare.

    @cached_property
    def assumptions(self) -> dict[str, Assumption]:
        """Those that the model uses, by role."""
        unused = ("choice", "planner") if self.policy else ()
        given = {role: getattr(self, role) for role in ROLES if role not in unused}
        return {role: one for role, one in given.items() if one is not None}

    def priors(self, character: Tensor) -> dict[str, TorchDistribution]:
        """The prior of each trait, the desires' own included, for characters [...]."""
        declared = (one.traits(character) for one in self.assumptions.values())
        return {name: prior for priors in declared for name, prior in priors.items()}

    @cached_property
    def all_traits(self) -> dict[str, TorchDistribution]:
        """`priors` for the first character."""
        first, names = torch.tensor(0), []
        for one in self.assumptions.values():
            names += declarations.names(one, "traits", first)
            names += declarations.names(one, "covariates")
        declarations.require_names(names, self.covariates)
        priors = self.priors(first)
        declarations.require_single(priors, self.covariates)
        return priors

    @cached_property
    def traits(self) -> dict[str, TorchDistribution]:
        """The traits that logs and attributions report, each with the first character's prior."""
        return {
            n: prior for n, prior in self.all_traits.items() if n not in self.desires.unreported
        }

    @cached_property
    def covariates(self) -> dict[str, TorchDistribution]:
        """The further fields of a trip that assumptions declare, each with its distribution."""
        declared = (one.covariates() for one in self.assumptions.values())
        return {name: prior for priors in declared for name, prior in priors.items()}

    # What the model computes.

    def facts(self, values: Mapping[str, Any]) -> Facts:
        """Facts about agents of this world."""
        return Facts(
            {n: v.double() if n in self._floats else v for n, v in values.items()}, self._event_dims
        )

    @cached_property
    def _floats(self) -> frozenset[str]:
        """The traits whose values are not indices."""
        with seeded("kinds of trait"):
            return frozenset(
                n for n, p in self.all_traits.items() if p.sample().is_floating_point()
            )

    @cached_property
    def _event_dims(self) -> dict[str, int]:
        declared = {**self.all_traits, **self.covariates}
        return EVENT_DIMS | {name: len(prior.event_shape) for name, prior in declared.items()}

    def goal_probs(self, desire: Tensor, belief: Tensor, start: Tensor, **read: Any) -> Tensor:
        """[..., place] the chance that an agent with some mind chooses each place as its goal.

        `read` is what else the choice rule reads. All zeros for a mind that is left with no goal.
        """
        self.choice.require_sound(read)
        weights = self.choice.weights(desire, belief, self.choice.declared_start(start), **read)
        return normalise(weights * self.planner.allowed[start])

    def choose(self, facts: Mapping[str, Any]) -> Tensor:
        """[..., place] `goal_probs` of some facts, whose belief is over all things."""
        belief = facts["belief"][..., : len(self.places)]
        return self.goal_probs(facts["desire"], belief, facts["start"], **self.choice.read(facts))

    def log_choose(self, facts: Mapping[str, Any]) -> Tensor:
        """[..., place] the logarithms of `choose`, even where that underflows."""
        belief, start = facts["belief"][..., : len(self.places)], facts["start"]
        declared, read = self.choice.declared_start(start), self.choice.read(facts)
        logs = self.choice.log_weights(facts["desire"], belief, declared, **read)
        return log_normalise(logs, self.planner.allowed[start])

    def end_of(self, trip: Facts) -> Tensor:
        """[...] the last node of a trip's route."""
        route = trip["route"]
        return route.gather(-1, (route >= 0).sum(-1, keepdim=True) - 1)[..., 0].long()

    @cached_property
    def visible(self) -> np.ndarray:
        """[node + 1, thing] what is seen from each node; nothing from node -1, or without sight."""
        if self.sight is None:
            return np.zeros((len(self.streets) + 1, len(self.places.things)), bool)
        return self.sight.table

    def visible_along(self, route: Tensor) -> Tensor:
        """[..., thing] what is seen from any node of routes [..., step]."""
        return torch.from_numpy(self.visible[route.numpy()].any(-2))

    @cached_property
    def detours(self) -> Detours:
        """The planner's tables for each belief about the barriers."""
        assert isinstance(self.planner, StepPlanner)
        return Detours(self.planner)

    def differences(self, other: "World") -> list[str]:
        """The parts in which two worlds differ, in words. Held-out beliefs are no difference.

        Args:
            other: the world to compare this one with.
        """
        mine, theirs = self._identity(), other._identity()
        found = []
        for part, value in mine.items():
            if value == theirs[part]:
                continue
            if part in ROLES:
                ours, others = value, theirs[part]
                key = next(k for k in ours | others if ours.get(k) != others.get(k))
                part += f" ({key}: {ours.get(key)!s:.60} or {others.get(key)!s:.60})"
            found.append(part)
        return found

    def _identity(self) -> dict[str, Any]:
        places = self.places
        nodes = [self.streets.ids[node] for node in places.nodes]
        if places.has_areas:
            nodes.append(places.area_digest)
        priors = self.character_probs, self.category_alpha, self.place_alpha
        settings = {role: one.settings() for role, one in self.assumptions.items()}
        return {
            "map": self.streets.fingerprint,
            "places": (places.ids, places.categories, places.category.tolist(), nodes),
            "task": places.table and table_of(places).fingerprint,
            "barriers": list(places.named_barriers().items()),
            "characters": [prior.tolist() for prior in priors],
            **{role: {**settings.get(role, {}), "held_out": None} for role in ROLES},
        }
