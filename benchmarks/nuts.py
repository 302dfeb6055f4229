"""General samplers set to the posterior's job: NumPyro's NUTS, and Pyro's on our own model."""

from itertools import count
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pyro
import torch
from jax.nn import logsumexp
from numpyro.distributions import Dirichlet, ImproperUniform, constraints
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model
from pyro.infer.mcmc import util as pyro_mcmc
from pyro.ops.integrator import potential_grad

from benchmarks.measure import typical
from smtom.bdi.logs import Trips
from smtom.bdi.model import model
from smtom.bdi.world import World

WARM_UP = 150  # The shortest with Stan's usual adaptation windows.
MOST_DRAWS = 12_000


class Evidence(NamedTuple):
    """The trips before one. Shapes do not depend on how many, so one compilation serves all."""

    goals: np.ndarray  # [spell, place] counts
    starts: np.ndarray  # [spell, place] counts
    spell: int  # of the trip asked about
    start: int  # its place

    @classmethod
    def before(cls, world: World, trips: Trips, trip: int) -> "Evidence":
        starts = world.places.at_node[trips.starts]
        counts = np.zeros((2, trips.spells[-1] + 1, len(world.places)), np.float32)
        for table, places in zip(counts, (trips.goals, starts), strict=True):
            np.add.at(table, (trips.spells[:trip], places[:trip]), 1)
        return cls(counts[0], counts[1], int(trips.spells[trip]), int(starts[trip]))


class NumPyro:
    """NUTS for the built-in world, in single precision, written to be quick.

    The character and each spell's belief are enumerated by explicit sums, the likelihood works on
    counts, and warm-up, sampling and the answers are one compiled function.
    """

    def __init__(self, world: World, example: Evidence) -> None:
        shape = len(world.places.categories), -1
        self.category_alpha = world.category_alpha.float().numpy()
        self.place_alpha = world.place_alpha.float().numpy().reshape(len(world.characters), *shape)
        self.beliefs = world.beliefs.initial().values.float().numpy()
        self.allowed = world.planner.allowed[world.places.nodes].float().numpy()
        self._found = initialize_model(
            jax.random.key(0), self._model, dynamic_args=True, model_args=(example,)
        )
        self._run, self._seeds = jax.jit(self._chain), count()

    def __call__(self, evidence: Evidence, draws: int) -> tuple[list[np.ndarray], int]:
        """Choice, closed and desire [draw, place], and the number of gradients taken."""
        answers, gradients = self._run(evidence, draws, jax.random.key(next(self._seeds)))
        return [np.asarray(part)[:draws] for part in answers], int(gradients)

    def _model(self, evidence: Evidence) -> None:
        categories, members = self.place_alpha.shape[1:]
        theta = numpyro.sample("theta", ImproperUniform(constraints.simplex, (), (categories,)))
        phi = numpyro.sample("phi", ImproperUniform(constraints.simplex, (), (categories, members)))
        prior = Dirichlet(self.category_alpha).log_prob(theta)
        numpyro.factor("prior", logsumexp(prior + Dirichlet(self.place_alpha).log_prob(phi).sum(1)))
        numpyro.factor("goals", logsumexp(self._goals(theta, phi, evidence)[1], axis=1).sum())

    def _goals(self, theta: Any, phi: Any, evidence: Evidence) -> tuple[Any, Any]:
        """Weights [belief, place], and the log-likelihood [spell, belief]."""
        wanted = phi * self.beliefs.reshape(-1, *phi.shape)
        weights = (theta[:, None] * wanted / wanted.sum(-1, keepdims=True)).reshape(len(wanted), -1)
        chosen = jnp.log(weights + (1 - self.beliefs)) - 1e6 * (1 - self.beliefs)
        totals = jnp.log(weights @ self.allowed.T)
        return weights, evidence.goals @ chosen.T - evidence.starts @ totals.T

    def _answer(self, z: Any, evidence: Evidence) -> Any:
        """[3, place] for one draw, with the present belief summed out as the posterior does."""
        sites = self._found.postprocess_fn(evidence)(z)
        weights, likelihood = self._goals(sites["theta"], sites["phi"], evidence)
        share = jax.nn.softmax(likelihood[evidence.spell])
        weights = weights * jnp.asarray(self.allowed)[evidence.start]
        desire = (sites["theta"][:, None] * sites["phi"]).ravel()
        return jnp.stack([share / weights.sum(1) @ weights, share @ (1 - self.beliefs), desire])

    def _chain(self, evidence: Evidence, draws: Any, key: Any) -> tuple[Any, Any]:
        begin, advance = hmc(potential_fn_gen=self._found.potential_fn)
        state = begin(self._found.param_info.z, WARM_UP, model_args=(evidence,), rng_key=key)

        def step(number: Any, carried: Any) -> Any:
            state, answers, gradients = carried
            state = advance(state, (evidence,))
            answers = answers.at[:, jnp.maximum(number, 0)].set(self._answer(state.z, evidence))
            return state, answers, gradients + state.num_steps

        answers = jnp.zeros((3, MOST_DRAWS, self.beliefs.shape[1]))
        return jax.lax.fori_loop(-WARM_UP, draws, step, (state, answers, 0))[1:]


def pyro_gradient_seconds(world: World, trips: Trips, trip: int) -> float:
    """The time of one gradient of Pyro's NUTS on `smtom.bdi.model.model`, given earlier trips."""
    goals = {f"goal_{t}": torch.tensor(trips.goals[t : t + 1]) for t in range(trip)}
    starts = {f"start_{t}": torch.tensor(trips.starts[t : t + 1]) for t in range(trip)}
    given = pyro.condition(pyro.do(model, data=starts), data=goals)
    # Once goals and starts are known, the other sites say nothing about the mind.
    others = "home", "start", "route", "seen", "override", "desire"
    relevant = pyro.poutine.block(given, hide_fn=lambda site: site["name"].startswith(others))
    spells = np.bincount(trips.spells[:trip]).tolist()
    with pyro.validation_enabled(False):
        z, potential, *_ = pyro_mcmc.initialize_model(
            relevant, (world, 1, spells), {"width": 0}, max_plate_nesting=1
        )
        return typical(lambda: potential_grad(potential, z))
