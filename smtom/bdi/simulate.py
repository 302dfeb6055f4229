"""Run the model forwards, and turn its draws into logs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyro
import torch
from torch import Tensor

from smtom.bdi import model
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Agent, Labels, Trips
from smtom.bdi.walks.replanning import ReplanningWalk
from smtom.bdi.world import World
from smtom.randomness import seeded, threads


@dataclass(frozen=True, eq=False)
class Draws:
    """Simulated agents, all with the same spells.

    Attributes:
        mind: the values [agent, ...] of the sites that an agent draws once, as `do` takes them.
        character: [agent].
        desire: [agent, place] before the first trip.
        home: [agent] a node.
        traits: [agent, ...] those that the world reports.
        opens: [trip] whether each trip opens a spell.
        trip_desire: [agent, trip, place].
        belief: [agent, trip, thing] before looking.
        truth: [agent, trip, thing], if the world has one.
        covariates: [agent, trip] for each of the world's `fields`.
        made: [agent, trip] false once a mind that chooses before it sets out has had no goal.
        goal: [agent, trip] a place; -1 for a trip that was not made, or did not arrive.
        routes: [trip][agent, step] nodes, padded with -1.
        intentions: [trip][agent, step] places, where an agent with sight may change its mind.
        seen: [agent, trip] how many nodes are observed; 0 for a trip that ends unobserved.
    """

    mind: dict[str, Tensor]
    character: np.ndarray
    desire: np.ndarray
    home: np.ndarray
    traits: dict[str, np.ndarray]
    opens: np.ndarray
    trip_desire: np.ndarray
    belief: np.ndarray
    truth: np.ndarray | None
    covariates: dict[str, np.ndarray]
    made: np.ndarray
    goal: np.ndarray
    routes: list[np.ndarray]
    seen: np.ndarray
    intentions: list[np.ndarray] | None = None

    def log(
        self, world: World, trips: np.ndarray | None = None, *, name: str = "agent"
    ) -> list[Agent]:
        """A labelled log of all trips, or of those with the given rising indices."""
        trips = np.arange(len(self.opens)) if trips is None else trips
        spells, characters = self.opens.cumsum(), list(world.characters)
        lengths = {trip: (self.routes[trip] >= 0).sum(axis=1).tolist() for trip in trips.tolist()}
        log, line = [], 1
        for agent, goals in enumerate(self.goal):
            kept = trips[self.made[agent, trips]]
            if not len(kept):
                continue
            walked = Trips(
                agent=f"{name}_{agent}",
                paths=[self.routes[t][agent, : lengths[t][agent]].copy() for t in kept.tolist()],
                goals=goals[kept],
                opens=np.diff(spells[kept], prepend=0) > 0,
                numbers=np.arange(len(kept)),
                lines=line + np.arange(len(kept)),
                covariates={name: values[agent, kept] for name, values in self.covariates.items()},
                truth=None if self.truth is None else self.truth[agent, kept].astype(float),
                numbered_by=world.places.fingerprint,
            )
            labels = Labels(
                desire=self.trip_desire[agent, kept],
                belief=self.belief[agent, kept].astype(float),
                character=characters[self.character[agent]],
                traits={name: np.array(values[agent]) for name, values in self.traits.items()},
            )
            log.append(Agent(walked, labels))
            line += len(kept)
        return log


def draw(
    world: World,
    agents: int,
    spells: Sequence[int],
    *,
    seed: int | str = 0,
    do: Mapping[str, Tensor] | None = None,
) -> Draws:
    """Simulate agents from the prior, in spells of the given lengths, with sites fixed by `do`."""
    intervened = pyro.do(model.life, data=dict(do)) if do else model.life
    with repeatably("draw", seed):
        sites = pyro.poutine.trace(intervened).get_trace(world, agents, spells, 0).nodes
        draws = as_draws(world, sites["_RETURN"]["value"], agents, spells)
    walks = [site["fn"] for site in sites.values() if isinstance(site.get("fn"), ReplanningWalk)]
    return replace(draws, intentions=[walk.intended for walk in walks] or None)


def as_draws(world: World, trips: Sequence[Facts], agents: int, spells: Sequence[int]) -> Draws:
    """What `life` returned, as arrays."""

    def by_trip(name: str, dtype: torch.dtype | None = None) -> np.ndarray:
        return torch.stack([trip.for_each(name, agents).to(dtype) for trip in trips], 1).numpy()

    mind = {
        name: trips[0].for_each(name, agents) for name in ("character", *world.all_traits, "home")
    }
    desire, goal = trips[0].for_each("desire", agents).numpy(), by_trip("goal")
    steady = np.broadcast_to(desire[:, None], (*goal.shape, len(world.places)))
    opens = np.zeros(len(trips), bool)
    opens[np.cumsum([0, *spells[:-1]])] = True
    return Draws(
        mind=mind,
        character=mind["character"].numpy(),
        desire=desire,
        home=mind["home"].numpy(),
        traits={name: mind[name].numpy() for name in world.traits},
        opens=opens,
        trip_desire=by_trip("desire") if world.desire_varies else steady,
        belief=by_trip("belief", torch.float32),
        truth=by_trip("truth", torch.float32) if world.truth else None,
        covariates={name: by_trip(name) for name in world.fields},
        made=(goal < len(world.places)) | world.decides_on_the_way,
        goal=np.where(goal < len(world.places), goal, -1),
        routes=[trip.for_each("route", agents).numpy() for trip in trips],
        seen=by_trip("seen"),
    )


@contextmanager
def repeatably(*key: str | int) -> Iterator[None]:
    """Run a program `on_its_own` and without gradients, so that its draws depend on a key alone."""
    with seeded(*key), threads(1), torch.no_grad(), on_its_own():
        yield


@contextmanager
def on_its_own() -> Iterator[None]:
    """Run a program unseen by the caller's Pyro handlers, and without checks of distributions."""
    checks = torch.distributions.Distribution._validate_args  # Pyro restores only its own flag.
    try:
        with pyro.validation_enabled(False), pyro.poutine.block():
            yield
    finally:
        torch.distributions.Distribution.set_default_validate_args(checks)
