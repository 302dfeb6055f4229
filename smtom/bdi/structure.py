"""Every question about a world's structure, answered once from what its assumptions declare."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from pyro.distributions import TorchDistribution

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.assumptions.choice import ChoiceRule
from smtom.bdi.assumptions.desires import Desires
from smtom.bdi.assumptions.options import Options
from smtom.bdi.assumptions.planners import Planner
from smtom.bdi.assumptions.policy import Policy
from smtom.bdi.assumptions.sight import Sight
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.traits import is_continuous, listed_values

MOST_MINDS = 1024  # That are summed over without a sampler.


class Structure(ABC):
    """The base class of `World`, which holds the parts that these questions are about."""

    places: Places
    characters: Mapping[str, Character]
    desires: Desires
    beliefs: Beliefs
    truth: Beliefs | None
    sight: Sight | None
    choice: ChoiceRule
    planner: Planner
    policy: Policy | None

    @property
    @abstractmethod
    def assumptions(self) -> dict[str, Assumption]: ...

    @property
    @abstractmethod
    def all_traits(self) -> dict[str, TorchDistribution]: ...

    @property
    @abstractmethod
    def covariates(self) -> dict[str, TorchDistribution]: ...

    # What is read.

    @cached_property
    def reads(self) -> frozenset[str]:
        """All that any assumption reads."""
        return frozenset().union(*(one.keywords for one in self.assumptions.values()))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The covariates that a log must give, with `time` if it is read."""
        return (*(["time"] if "time" in self.reads else []), *self.covariates)

    @cached_property
    def remembers(self) -> int | None:
        """How many earlier trips any assumption needs; None for all."""
        counts = [one.remembers for one in self.assumptions.values() if "earlier" in one.keywords]
        return None if None in counts else max(filter(None, counts), default=1)

    def reads_mind(self, role: str) -> bool:
        """Whether an assumption gets anything latent by name."""
        latent = {"character", "desire", "belief", *self.all_traits}
        return bool(latent.intersection(getattr(self, role).keywords))

    # The mind.

    @cached_property
    def desire_varies(self) -> bool:
        """Whether desire depends on the situation, and so differs between an agent's trips."""
        return not {"character", *self.all_traits}.issuperset(self.desires.keywords)

    @cached_property
    def listed_beliefs(self) -> Options | None:
        """The beliefs that a spell may begin with, if they are one list for all agents."""
        return _listed(self.beliefs)

    @property
    def beliefs_keep_their_prior(self) -> bool:
        """Whether the belief before every trip is distributed as `beliefs.initial()`."""
        return not (self.beliefs.keywords or self.beliefs.learns or self.truth)

    @cached_property
    def closable(self) -> np.ndarray:
        """[thing] whether an agent can ever believe each closed. If not, no trip could show it."""
        sources = [self.beliefs]
        if self.truth and (self.sight or self.beliefs.aware_rate):
            sources.append(self.truth)
        closable = np.zeros(len(self.places.things), bool)
        for source in sources:
            closable |= source.closable()
        return closable

    @cached_property
    def mind_count(self) -> float:
        """How many combinations of a character and traits there are; infinite if not listed."""
        sizes = (len(listed_values(prior)) or math.inf for prior in self.all_traits.values())
        return len(self.characters) * math.prod(sizes)

    @cached_property
    def minds_are_listed(self) -> bool:
        """Whether an agent keeps one of a few minds for life, as in the `people` preset."""
        if self.mind_count > MOST_MINDS or self.remembers is None:
            return False
        if self.listed_beliefs is None or self.beliefs.learns or self.beliefs.aware_rate:
            return False
        one_belief = len(self.listed_beliefs.values) == 1
        return one_belief and not (self.routes_are_evidence or self.starts_are_evidence)

    @property
    def spells_can_be_cut(self) -> bool:
        """Whether the later trips of a spell are distributed as a spell of their own would be."""
        steady = self.beliefs_keep_their_prior and not self.beliefs.switch_rate
        return steady and not self.starts_are_evidence

    # How the mind shows in a trip. "Evidence" is whatever tells an observer of the mind.

    @property
    def decides_on_the_way(self) -> bool:
        """Whether a trip is a `Walk`, rather than a goal and then a route."""
        return self.sight is not None or self.policy is not None

    @property
    def goals_are_rolled_out(self) -> bool:
        """Whether the goal after a prefix is found by simulating the rest of the trip."""
        return self.decides_on_the_way and self.places.table is None

    @cached_property
    def starts_are_evidence(self) -> bool:
        """Whether a start depends on the mind. If not, observers take it as given."""
        return self.reads_mind("start")

    @property
    def routes_are_evidence(self) -> bool:
        """Whether a route says more of the mind than its start and goal do."""
        return self.decides_on_the_way or self.reads_mind("planner")

    @property
    def routes_are_shared(self) -> bool:
        """Whether a route depends on its start and goal alone, and not even on the situation."""
        return not (self.decides_on_the_way or self.planner.keywords)

    @property
    def goal_is_one_choice(self) -> bool:
        """Whether a trip depends on the mind through one choice, from desire and belief alone."""
        return self.routes_are_shared and not self.reads_mind("choice")

    @cached_property
    def acted_on(self) -> tuple[str, ...]:
        """The traits and character that bear on a trip other than through desire and belief."""
        roles = ("policy",) if self.policy else ("choice", "planner")
        read = {name for role in roles for name in getattr(self, role).keywords}
        return tuple(name for name in ("character", *self.all_traits) if name in read)

    @property
    def obstacle_to_rule(self) -> str | None:
        """Why the choice rule cannot be applied to estimates of the mind; None if it can."""
        if self.policy:
            return "a policy takes the place of the choice rule"
        for name in self.acted_on:
            discrete = name == "character" or not is_continuous(self.all_traits[name])
            if discrete and name in self.choice.keywords:
                return f"the choice rule reads {name!r}, which has no mean to apply it to"
        return None

    @property
    def beyond_paths(self) -> str | None:
        """What an observer must be told of a trip besides its path, in words; None if nothing."""
        if self.truth:
            return "a truth"
        if self.policy:
            return "a policy"
        if read := [*self.fields, *sorted({"earlier", "trail"} & self.reads), *self.acted_on]:
            return f"an assumption that reads {read[0]!r}"
        return None


def _listed(beliefs: Beliefs) -> Options | None:
    if beliefs.keywords:
        return None
    initial = beliefs.initial()
    return initial if isinstance(initial, Options) else None
