"""The model inverted: `Posterior` integrates the mind out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from smtom.bdi.logs import Trips, require_trips
from smtom.bdi.observer import Attribution, Follower
from smtom.bdi.watching import watched
from smtom.bdi.world import World
from smtom.btom.engines import (
    ENGINES,
    Chain,
    Means,
    attribute_known,
    choose_engine,
    has_closed_form,
    known_agrees_on,
    no_mind,
    stacked,
    trip_evidence,
)
from smtom.errors import SmtomError
from smtom.io.logs.watch import Watcher
from smtom.randomness import threads

PARTICLES = 1000
CHAINS = 2
MOST_PARTICLES = 200_000
_RECHECK = 1.1  # How much a watched log grows between two checks of the fast engine on it.


class ChainResult(NamedTuple):
    """What one chain says of some trips."""

    before: Means  # [trip, ...]
    log_evidence: np.ndarray  # [trip, reveal] of each prefix
    during: Means  # [trip, reveal, ...]
    hindsight: Means  # [trip, ...]


@dataclass(frozen=True, repr=False)
class Posterior:
    """The Bayesian observer. Its target is exact, and it reports its Monte Carlo error.

    For each field of an attribution, the extra `<field>_error` estimates the distance from the
    exact answer, from how much the chains and their particles disagree: in total variation for
    goals, intentions and desires, and otherwise as a mean absolute error.

    Attributes:
        particles: how many hypotheses about the mind each run of the sampler keeps. More give a
            smaller Monte Carlo error, and take longer.
        chains: how many independent runs of the sampler are averaged.
        engine: "general" takes every density from the program. "fast" uses the structure of the
            paper's world, and refuses any other. "auto" is "fast" wherever that gives the
            program's own density, both on simulated trips and on those that it is asked about.
    """

    name: ClassVar[str] = "posterior"
    world: World
    particles: int = PARTICLES
    chains: int = CHAINS
    seed: int = 0
    engine: str = "auto"

    def __post_init__(self) -> None:
        if not (10 <= self.particles <= MOST_PARTICLES and 2 <= self.chains <= 64):
            raise SmtomError(f"Use 10 to {MOST_PARTICLES:,} particles, and 2 to 64 chains.")
        if self.engine not in ("auto", *ENGINES):
            raise SmtomError(f"There is no engine {self.engine!r}. Choose auto, fast or general.")

    def __repr__(self) -> str:
        settings = (f"{n}={getattr(self, n)!r}" for n in ("particles", "chains", "seed", "engine"))
        return f"Posterior({len(self.world.places)} places, {', '.join(settings)})"

    def __getstate__(self) -> dict[str, Any]:
        _ = self._is_closed_form or self.engine_used  # Cached, so that no worker chooses again.
        return dict(vars(self))

    @cached_property
    def engine_used(self) -> str:
        """The engine that answers: "fast" or "general"."""
        return choose_engine(self.world, self.engine)

    @cached_property
    def _is_closed_form(self) -> bool:
        return self.engine == "auto" and has_closed_form(self.world)

    @property
    def watching(self) -> "Posterior":
        """The same for someone who watches each trip from its start."""
        return replace(self, world=watched(self.world)) if self.world.moment.needs_length else self

    def engine_for(self, trips: Trips) -> str:
        """The engine that answers for one agent. The fast one is first checked on its trips."""
        if self.engine_used == "general":
            return "general"
        return choose_engine(self.world, self.engine, trips)

    def chain(self, trips: Trips, number: int, engine: str | None = None) -> Chain:
        """One of the runs of the sampler, before its first trip, by `engine_for` unless told."""
        kind = ENGINES[engine or self.engine_for(trips)]
        return kind(self.world, trips, particles=self.particles, seed=self.seed, chain=number)

    def __call__(
        self, trips: Trips, seen: np.ndarray, *, now: bool = False, hindsight: bool = False
    ) -> Attribution:
        require_trips(trips, self.world.places)
        if self._is_closed_form and known_agrees_on(self.world, trips):
            with threads(1):
                return attribute_known(self.world, trips, seen, now=now, hindsight=hindsight)
        found = []
        with threads(1):
            for chain in chains_of(self, trips):
                before, during = [], []
                for trip in chain:
                    before.append(chain.before())
                    during.append(chain.during(trip, seen[trip], now=now))
                log_evidence = np.stack([one.log_evidence for one in during])
                means = stacked([one.means for one in during])
                later = chain.hindsight() if hindsight else {}
                found.append(ChainResult(stacked(before), log_evidence, means, later))
        require_explained(self.world, trips, seen, found)
        return pooled(found)

    def watch(
        self, agent: str | int, *, now: bool = True, restore: Path | str | None = None
    ) -> Watcher:
        """Follow an agent a node at a time, with the answers of `infer` under the moment `live`.

        Args:
            agent: the id of the agent to follow.
            now: also give the intention and the mind at each node.
            restore: a file that a watcher saved, to carry on from.
        """
        live = self.watching
        return Watcher(live.world, agent, partial(live.follower, now=now), restore)

    def follower(self, *, now: bool) -> Follower:
        """The filter behind one watcher."""
        return _Chains(self, now)


def chains_of(posterior: Posterior, trips: Trips, engine: str | None = None) -> Iterator[Chain]:
    """An agent's chains, which share their `prefixes`. One that is exact is the only one."""
    prefixes: dict[tuple[bytes, ...], np.ndarray] = {}
    engine = engine or posterior.engine_for(trips)
    for number in range(posterior.chains):
        chain = posterior.chain(trips, number, engine)
        chain.prefixes = prefixes
        yield chain
        if chain.exact:
            return


class _Chains:
    """A posterior's chains for one agent, run side by side."""

    def __init__(self, posterior: Posterior, now: bool) -> None:
        self._posterior, self._now = posterior, now
        self._chains: list[Chain] = []
        self._before: list[Means] = []
        self._engine, self._checked = "", 0  # And how many trips it has been checked on.

    def begin(self, trips: Trips) -> None:
        with threads(1):
            if len(trips) >= _RECHECK * self._checked:
                self._choose_engine(trips)
            for chain in self._chains:
                chain.trips = trips
                chain.enter(len(trips) - 1)
            self._before = [chain.before() for chain in self._chains]

    def _choose_engine(self, trips: Trips) -> None:
        """Start the chains, or start them again if the fast engine fails on the log so far."""
        if (engine := self._posterior.engine_for(trips)) != self._engine:
            chains = list(chains_of(self._posterior, trips, engine))
            for chain, trip in product(chains, range(len(trips) - 1)):
                chain.enter(trip)
                chain.observe(trip)
            self._engine, self._chains = engine, chains
        self._checked = len(trips)

    def look(self, trips: Trips) -> Attribution:
        trip, seen, found = len(trips) - 1, np.array([[len(trips.paths[-1])]]), []
        self._chains[0].prefixes.clear()  # No earlier prefix is asked about again.
        for chain, before in zip(self._chains, self._before, strict=True):
            chain.trips = trips
            log_evidence, means, _ = chain.during(trip, seen[0], now=self._now)
            found.append(ChainResult(stacked([before]), log_evidence[None], stacked([means]), {}))
        require_explained(self._posterior.world, trips, seen, found, trip)
        return pooled(found)

    def end(self, trips: Trips) -> None:
        for chain in self._chains:
            chain.trips = trips
            chain.observe(len(trips) - 1)


def require_explained(
    world: World, trips: Trips, seen: np.ndarray, chains: Sequence[ChainResult], first: int = 0
) -> None:
    """Refuse a prefix that no chain has a mind for. The findings begin at trip `first`."""
    explained = np.any([one.log_evidence > -np.inf for one in chains], axis=0).all(axis=1)
    if not explained.all():
        row = int(explained.argmin())
        if world.routes_are_shared:
            trip_evidence(world, trips, first + row, seen[row])  # It names an impossible path.
        raise no_mind(world, trips, first + row)


def pooled(chains: Sequence[ChainResult]) -> Attribution:
    """The mean of some chains. After a prefix, each counts by how likely it found that."""
    before, of_before = _split(stacked([chain.before for chain in chains]))
    during, of_during = _split(stacked([chain.during for chain in chains]))
    later, of_later = _split(stacked([chain.hindsight for chain in chains]))
    weight = softmax([chain.log_evidence for chain in chains], axis=0)

    extras = {f"{n}_error": _error(n, values, of_before, 1) for n, values in before.items()}
    extras |= {f"{n}_hindsight_error": _error(n, v, of_later, 1) for n, v in later.items()}
    now = {}
    for name, values in during.items():
        now[name] = np.einsum("ctr,ctr...->tr...", weight, values)
        if name in ("goal", "intention"):  # They are given that there is one.
            now[name], values = _shares(now[name]), _shares(values)
        field = name if name in ("goal", "intention") else f"{name}_now"
        extras[f"{field}_error"] = _error(name, values, of_during, 2)
    if (unarrived := now.pop("not_arriving", None)) is not None:
        extras["not_arriving"] = unarrived
        del extras["not_arriving_now_error"]
    traits, hindsight = ({n: v.mean(0) for n, v in part.items()} for part in (before, later))
    for means in (traits, now, hindsight):
        if "closed" in means:
            means["closed"] = means["closed"].clip(0, 1)
    goal, closed, desire = now.pop("goal"), traits.pop("closed"), traits.pop("desire")
    return Attribution(goal, closed, desire, extras, traits, now, hindsight)


def sampling_error(by_chain: np.ndarray) -> np.ndarray:
    """The expected absolute error of a mean, from its independent, roughly normal [chain, ...]."""
    spread = np.abs(by_chain - by_chain.mean(0)).mean(0)
    return spread / np.sqrt(max(len(by_chain) - 1, 1))


def _split(found: Means) -> tuple[Means, Means]:
    """The means, and their standard errors within each chain, both by the mean's name."""
    errors = {
        name.removesuffix("_error"): v for name, v in found.items() if name.endswith("_error")
    }
    return {name: v for name, v in found.items() if not name.endswith("_error")}, errors


def _error(name: str, by_chain: np.ndarray, within: Means, axes: int) -> np.ndarray:
    """The error of a field [chain, ...], on as many of its axes as the chain's is followed by.

    A few chains often agree by luck, so it is never less than their particles' own spread implies.
    """
    estimates = [sampling_error(by_chain)]
    if name in within:
        estimates.append(np.linalg.norm(within[name], axis=0) / len(by_chain))
    return _distance(name, np.stack(estimates), 1 + axes).max(0)


def _distance(name: str, gaps: np.ndarray, axes: int) -> np.ndarray:
    """A field's absolute differences as one number each, on their first axes.

    It is the total variation for goals, intentions and desires, and otherwise the mean.
    """
    gaps = gaps.reshape(*gaps.shape[:axes], -1)
    return gaps.sum(-1) / 2 if name in ("goal", "intention", "desire") else gaps.mean(-1)


def _shares(chances: np.ndarray) -> np.ndarray:
    total = chances.sum(-1, keepdims=True)
    return chances / np.where(total > 0, total, 1.0)
