"""The density of an agent's trips under minds that come from outside an engine."""

from collections.abc import Mapping

import torch
from torch import Tensor

from smtom.bdi.conditioned import observed_mind
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.simulate import on_its_own
from smtom.bdi.situation import situation_of
from smtom.bdi.world import World
from smtom.btom.engines.chain import Latents
from smtom.btom.engines.enumeration import Enumeration
from smtom.btom.engines.fast.smc import beliefs_of
from smtom.btom.engines.fast.summed import SummedBeliefs
from smtom.btom.engines.general.forward import Forward
from smtom.btom.engines.general.prior import MindPrior
from smtom.btom.engines.minds import Minds
from smtom.btom.engines.selection import objection_to_fast
from smtom.errors import ImpossibleTripError
from smtom.randomness import seeded


def log_joint(world: World, trips: Trips, latents: Latents) -> Tensor:
    """[draw] the program's log p(latents, trips), with the other sites summed out.

    It carries the gradients of the world's parameters.
    """
    with Enumeration(1, rank=1, given=latents.mind) as run:
        mind = observed_mind(world)
    forward = Forward(world, mind, latents.sampled).through(trips, range(len(trips)))
    return run.log_prior + torch.stack([*forward.log_likelihood, *forward.log_prior]).sum(0)


def every_mind(world: World, trips: Trips) -> Latents | None:
    """All values of the mind's sites, if `log_joint` then leaves nothing to sample; or None."""
    with seeded("every mind"):
        prior = MindPrior(world)
        if prior.continuous:
            return None
        table = prior.table({})
        possible = table.log_prob[:, 0] > -torch.inf
        mind = {name: values[possible] for name, values in table.finite.items()}
        if world.minds_are_listed:
            return Latents(mind, {})
        trial = Forward(world, prior.facts({name: v[:1] for name, v in mind.items()}), {})
        trial.enter(trips, 0)
    return None if trial.drawn else Latents(mind, {})


class DesireLikelihood:
    """P(an agent's goals | desire) in a world that the fast engine covers, over all beliefs.

    Under sight it includes the routes. Beliefs that are too many to list are importance samples,
    drawn by torch's generator, so the likelihood is then an unbiased estimate.
    """

    def __init__(self, world: World, trips: Trips) -> None:
        self._beliefs, self._possible = beliefs_of(world, 1), True
        try:
            self._beliefs.condition(trips, len(trips))
        except ImpossibleTripError:
            self._possible = False

    @classmethod
    def proposal(cls, world: World, trips: Trips, desire: Tensor) -> Tensor | None:
        """[spell, thing] rates to draw beliefs at, for desire [draw, place]; None if summed."""
        if world.listed_beliefs is not None:
            return None
        beliefs = cls(world, trips)._beliefs
        return None if isinstance(beliefs, SummedBeliefs) else beliefs.likely_open(desire.mean(0))

    def __call__(self, desire: Tensor, proposal: Tensor | None) -> Tensor:
        """[draw] its logarithm for desire [draw, place], with the gradients of the parameters."""
        if not self._possible:
            return desire.new_full([len(desire)], -torch.inf)
        if isinstance(self._beliefs, SummedBeliefs):
            return self._beliefs.evaluate(desire)[0]
        assert proposal is not None
        return self._beliefs.summed_out(desire, proposal)


def has_atoms(world: World) -> bool:
    """Whether a trait has, beside its density, single values that many agents share."""
    with seeded("atoms"), on_its_own():
        prior = MindPrior(world)
    return prior.smooth != prior.continuous


class Weighing:
    """Weighs draws of a mind by an agent's earlier trips. Call `before` for each trip in turn."""

    def __init__(self, world: World, trips: Trips, draws: int, engine: str) -> None:
        self._world, self._trips = world, trips
        fast = engine != "general" and objection_to_fast(world, trips) is None
        self._listed = beliefs_of(world, draws) if fast and world.listed_beliefs else None
        self._forward: Forward | None = None

    def needs_beliefs(self, mind: Facts) -> bool:
        """Whether beliefs are too many to sum over, so that they must be drawn with the mind."""
        if self._listed:
            return False
        trial = Forward(self._world, mind, {})
        trial.enter(self._trips, 0)
        return bool(trial.drawn)

    def onward(self, trip: int) -> tuple[Minds, Tensor] | None:
        """As `before`, for the last call's minds and the next trip; None if that saves no work."""
        if self._forward is None:
            return None
        self._forward.observe(self._trips, trip - 1)
        return self._entered(self._forward, trip)

    def _entered(self, forward: Forward, trip: int) -> tuple[Minds, Tensor]:
        log_likelihood = sum(forward.log_likelihood, torch.zeros((), dtype=torch.float64))
        forward.enter(self._trips, trip)
        return Minds(forward.facts, forward.log_share.exp()), log_likelihood

    def before(self, trip: int, mind: Facts, sampled: Mapping[str, Tensor]) -> tuple[Minds, Tensor]:
        """The minds before a trip, each draw weighing one, and [draw] their log-likelihood."""
        world, trips, beliefs = self._world, self._trips, self._listed
        if not isinstance(beliefs, SummedBeliefs):
            self._forward = Forward(world, mind, sampled).through(trips, range(trip))
            return self._entered(self._forward, trip)
        log_likelihood = torch.zeros((), dtype=torch.float64)
        if trip:
            beliefs.condition(trips, trip)
            log_likelihood, beliefs.log_share = beliefs.evaluate(mind["desire"])
        beliefs.enter(trips, trip)
        believed = dict.fromkeys(("belief", "own_belief"), beliefs.vectors)
        noticed = torch.zeros(len(world.places.things), dtype=torch.bool)
        facts = mind | situation_of(world, trips, trip) | believed | {"noticed": noticed}
        return Minds(facts, beliefs.log_share.exp().nan_to_num()), log_likelihood
