"""A planner for real trips, which wander, pass through their goals and may end anywhere."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from smtom.bdi.assumptions.base import parameter, shared_property
from smtom.bdi.assumptions.moments import Moment
from smtom.bdi.assumptions.options import pick
from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.assumptions.planners import (
    LONGEST_ROUTE,
    NO_FACTS,
    Planner,
    Scorer,
    padded_routes,
    too_long,
    watched_log_chance,
)
from smtom.bdi.assumptions.precedents import OwnTurns, Precedents
from smtom.bdi.assumptions.turn_counts import Decisions, TurnCounts, count_turns, renumbered
from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Sightings, forward_log_likelihood
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import normalise, safe_log
from smtom.bdi.maps.places import Places
from smtom.errors import SmtomError, UnsupportedError

_PATIENCE = 150  # Steps, after which a walker wanders half as much. So every trip ends soon.
_OWN = ("own_routes", "own_way_back", "own_turns")  # In the order of `OwnTurns`.


class Junctions(NamedTuple):
    """All that decisions depend on, apart from the planner's parameters."""

    number: Tensor  # [step]
    real: Tensor  # [step, exit] whether the node has such an exit
    ahead: Tensor  # [step, exit] the cosine of the turn; 0 at a start
    back: Tensor  # [step, exit] whether it leads to the node before
    used: Tensor  # [step, exit] the population's trips along it
    turned: Tensor  # [step, exit] those of them that came the same way
    towards: Tensor  # [step, goal, option] those of these with each goal, and their stops
    usable: Tensor  # [step, goal, exit] whether the goal can be reached that way
    detour: Tensor  # [step, goal, exit] metres added to the shortest way; 0 if there is none
    within: Tensor  # [step, goal] whether the trip may end here
    aimless: Tensor  # [step, goal] whether the goal is `elsewhere`
    own: OwnTurns | None  # The walker's own earlier ones, if they are read.


class _Moves(NamedTuple):
    """What the chances of options are mixed from. It depends on no parameter `of_trust`."""

    roam: Tensor  # [step, goal, option] the chance of each, for a walker who seeks no goal
    seek: Tensor  # [step, goal, option] and for one who does
    stop: Tensor  # [step, goal, option] the chance of stopping, and zero at the exits
    towards: Tensor  # [step, goal, option] the population's trips
    total: Tensor  # [step, goal, 1] all of those
    possible: Tensor  # [step, goal, 1] whether there is any option
    patience: Tensor  # [step, 1, 1] the share of `wander` that is left
    own: Tensor  # [step, goal, option, 3] each of `OwnTurns`
    own_total: Tensor  # [step, goal, 1, 3] all of those

    def taken(self, option: np.ndarray) -> "_Moves":
        """With one option for each step."""
        index = torch.tensor(option)[:, None, None]
        by_option = ("roam", "seek", "stop", "towards")
        taken = {name: getattr(self, name).take_along_dim(index, 2) for name in by_option}
        own = self.own.take_along_dim(index[..., None], 2) if self.own.dim() > 1 else self.own
        return self._replace(**taken, own=own)


class LearnedRoutes(Planner):
    """Steps that seek the goal, mixed with steps that do not, and drawn to the population's own.

    A step that seeks no goal follows the turns that people take, whatever their goals. One that
    seeks it is the same, times exp(−detour / temperature). Within its goal a walker stops or goes
    on, and one bound for `elsewhere` seeks nothing. That mixture is worth `goal_prior` trips beside
    those that came the same way with the same goal. If `personal`, the walker's own earlier routes
    count too: those to the same goal, those from it, and the turns of all.
    """

    kind = "learned-routes"
    takes_areas = True

    temperature: float = parameter(
        70.0, low=0.1, high=1e5, description="Metres of detour that cost a seeking step a factor e."
    )
    wander: float = parameter(
        0.5, low=0.001, high=0.99, description="The share of steps that seek no goal."
    )
    straight: float = parameter(
        0.5, low=0.0, high=10.0, description="A turn's weight is exp(this · its cosine)."
    )
    u_turn: float = parameter(
        0.4, low=0.001, high=2.0, description="The further weight of going back."
    )
    stop: float = parameter(
        0.5, low=0.01, high=0.999, description="The chance of stopping at a node of the goal."
    )
    stop_elsewhere: float = parameter(
        0.05,
        low=0.002,
        high=0.999,
        description="The chance of stopping, on a trip to no listed place.",
    )
    street_prior: float = parameter(
        20.0, low=0.1, high=1e5, description="The trips that a street has before any are counted."
    )
    turn_prior: float = parameter(
        20.0,
        low=0.1,
        high=1e5,
        description="How many counted turns `straight` and `u_turn` are worth.",
    )
    goal_prior: float = parameter(
        10.0, low=0.1, high=1e5, description="How many turns to a goal the mixture is worth."
    )
    personal: bool = Field(default=False, description="Whether own earlier routes are followed.")
    own_routes: float = parameter(
        0.2,
        low=0.001,
        high=100.0,
        description="The weight of an own trip to this goal, where the mixture has 1.",
    )
    own_way_back: float = parameter(
        0.1,
        low=0.001,
        high=100.0,
        description="The weight of an own trip from this goal, walked backwards.",
    )
    own_turns: float = parameter(
        0.1, low=0.001, high=100.0, description="The weight of an own trip to any goal."
    )
    counted_on: str = Field(default="", description="The digest of the map that has the counts.")
    counts: dict[str, str] = Field(
        default={}, description="The population's turns to each place, which `fit` counts."
    )
    other_counts: str = Field(
        default="", description="The turns that too few people share with any one goal, pooled."
    )
    of_trust = ("wander", "goal_prior", *_OWN)

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("trail",) if self.personal else ()

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        return () if self.personal else _OWN

    def _moves(self, at: Junctions) -> _Moves:
        habit = (at.used + self.street_prior) * torch.exp(self.straight * at.ahead) * at.real
        habit = normalise(torch.where(at.back, self.u_turn * habit, habit))
        roam = normalise((at.turned + self.turn_prior * habit)[:, None] * at.usable)
        seek = normalise(roam * torch.exp(at.detour / -self.temperature))
        can_move = at.usable.any(-1)
        stop = torch.where(at.aimless, as_tensor(self.stop_elsewhere), as_tensor(self.stop))
        stop = (at.within * torch.where(can_move, stop, 1.0))[..., None]
        patience = _patience(at.number)[:, None, None]
        allowed = torch.cat([at.usable, at.within[..., None]], -1)
        towards = at.towards * allowed
        own = own_total = torch.zeros(len(_OWN), dtype=torch.float64)
        if at.own is not None:
            turns = at.own.anywhere * allowed * patience
            turns = (1 - stop) * turns + pad(stop * turns.sum(-1, True), (roam.shape[-1], 0))
            own = torch.stack([at.own.towards * allowed, at.own.back * allowed, turns], -1)
            own_total = own.sum(2, keepdim=True)
        return _Moves(
            roam=pad((1 - stop) * roam, (0, 1)),
            seek=pad((1 - stop) * seek, (0, 1)),
            stop=pad(stop, (roam.shape[-1], 0)),
            towards=towards,
            total=towards.sum(-1, keepdim=True),
            possible=(can_move | at.within)[..., None].double(),
            patience=patience,
            own=own,
            own_total=own_total,
        )

    def _chances(self, moves: _Moves) -> Tensor:
        """[step, goal, option] the probability of each exit, and last that of stopping."""
        share, total = self._weights(moves)
        return share / total

    def _weights(self, moves: _Moves) -> tuple[Tensor, Tensor]:
        """The numerator and the denominator of `_chances`. Both are linear in the patience."""
        prior = torch.lerp(moves.seek, moves.roam, self.wander * moves.patience) + moves.stop
        worth = as_tensor([getattr(self, name) for name in _OWN])
        prior = prior + moves.own @ worth
        total = moves.total + self.goal_prior * (moves.possible + moves.own_total @ worth)
        return moves.towards + self.goal_prior * prior, torch.where(total > 0, total, 1.0)

    def _log_chances(self, taken: _Moves) -> Tensor:
        """[step, goal] the log-probability of the one option at each step."""
        return safe_log(self._chances(taken)[..., 0])

    def junctions(
        self,
        state: np.ndarray,
        number: np.ndarray,
        goals: np.ndarray,
        precedents: Precedents | None,
        walker: np.ndarray,
    ) -> Junctions:
        """What walkers [step] face in states [step], with goals [step or 1, goal]."""
        places, streets = self.places, self.places.streets
        before, node = streets.state_ends[:, state]
        exits, ends = streets.exits[node], streets.neighbours[node]
        came, goes = streets.metres[node] - streets.metres[before], streets.metres[ends]
        goes = goes - streets.metres[node, None]
        sizes = np.linalg.norm(came, axis=-1)[:, None] * np.linalg.norm(goes, axis=-1)

        inside = places.at_node[node, None] == goals
        aimless = np.zeros_like(inside) | (goals == places.elsewhere)
        onward = np.where(exits >= 0, streets.lengths[exits], np.inf)[:, None]
        onward = onward + places.distance[ends[:, None], goals[..., None]]
        usable = np.isfinite(onward)
        detour = onward - np.where(usable.any(-1), onward.min(-1), 0.0)[..., None]
        detour[~usable | (inside | aimless)[..., None]] = 0.0

        return Junctions(
            number=torch.from_numpy(number),
            real=torch.from_numpy(exits >= 0),
            ahead=torch.from_numpy((came[:, None] * goes).sum(-1) / sizes.clip(min=1e-9)),
            back=torch.from_numpy(ends == before[:, None]),
            used=torch.from_numpy(self._counts.used[node]),
            turned=torch.from_numpy(self._counts.turned[state]),
            towards=torch.from_numpy(self._counts.towards(state, goals)),
            usable=torch.from_numpy(usable),
            detour=torch.from_numpy(detour),
            within=torch.from_numpy(inside & (number[:, None] > 0)),
            aimless=torch.from_numpy(aimless),
            own=None if precedents is None else precedents.turns(walker, before, node, goals),
        )

    def _precedents(
        self, facts: Facts, walkers: int, routes: Sequence[np.ndarray] = ()
    ) -> Precedents | None:
        """Those of some walkers, at the nodes of some routes or else anywhere."""
        if "trail" not in facts:
            return None
        wanted = None
        if routes:
            wanted = np.bincount(np.concatenate(routes), minlength=len(self.places.streets)) > 0
        return Precedents(self.places, facts["trail"].expand(walkers, -1).numpy(), wanted)

    def reachable(self) -> np.ndarray:
        return self.places.streets.graph @ np.isfinite(self.places.distance) > 0

    def sample(self, start: np.ndarray, goal: np.ndarray, facts: Facts = NO_FACTS) -> np.ndarray:
        streets = self.places.streets
        walking, node, state = np.arange(len(start)), start, len(streets.lengths) + start
        steps: list[tuple[np.ndarray, np.ndarray]] = []
        precedents = self._precedents(facts, len(start))
        while len(walking):
            if len(steps) == LONGEST_ROUTE:
                raise too_long()
            number = np.full(len(state), len(steps))
            at = self.junctions(state, number, goal[walking, None], precedents, walking)
            steps.append((walking, node))
            option = pick(self._chances(self._moves(at))[:, 0], state.shape).numpy()
            going = option < streets.exits.shape[1]
            walking, state = walking[going], streets.exits[node[going], option[going]]
            node = streets.targets[state]
        return padded_routes(steps)

    def log_prob(self, route: np.ndarray, goal: int, facts: Facts = NO_FACTS) -> Tensor:
        if (self.places.streets.edges(route) < 0).any():
            return as_tensor(-torch.inf)
        return self.route_scorer([route], np.array([goal]), facts)(self)[0]

    def route_scorer(
        self, routes: Sequence[np.ndarray], goals: np.ndarray, facts: Facts = NO_FACTS
    ) -> Scorer:
        trip, state, number, option = Decisions.along(self.places.streets, routes)
        precedents = self._precedents(facts, len(routes), routes)
        at = self.junctions(state, number, goals[trip, None], precedents, trip)

        def log_probs(planner: LearnedRoutes) -> Tensor:
            steps = planner._log_chances(planner._moves(at).taken(option))[:, 0]
            return steps.new_zeros(len(routes)).index_add(0, torch.from_numpy(trip), steps)

        return log_probs

    def step_scorer(self, routes: Sequence[np.ndarray], facts: Facts = NO_FACTS) -> Scorer:
        trip, state, number, option = Decisions.along(self.places.streets, routes)
        precedents = self._precedents(facts, len(routes), routes)
        at = self.junctions(state, number, np.arange(len(self.places))[None], precedents, trip)
        taken = self._moves(at).taken(option)
        return lambda planner: planner._log_chances(taken)

    def prefix_log_likelihood(
        self, path: np.ndarray, seen: np.ndarray, moment: Moment, facts: Facts = NO_FACTS
    ) -> Tensor:
        if moment.needs_length:
            raise UnsupportedError(
                f"The planner {self.kind!r} cannot be inferred with the moment of observation "
                f"{moment.kind!r}, which needs a trip's remaining length. Use the moment 'live'."
            )
        jumps = np.flatnonzero(self.places.streets.edges(path[: seen.max()]) < 0)
        sound = jumps[0] + 1 if len(jumps) else seen.max()
        first = safe_log(self.allowed[int(path[0])].double())[None]
        walked = torch.cat([first, self.step_scorer([path[:sound]], facts)(self)[:-1]]).cumsum(0)
        walked = pad(walked, (0, 0, 0, seen.max() - sound), value=-torch.inf)
        chance = torch.from_numpy(moment.log_probability(seen, seen))
        return walked[torch.from_numpy(seen - 1)] + chance[:, None]

    def sightings_log_likelihood(
        self, sightings: Sightings, moment: Moment | None, facts: Facts = NO_FACTS
    ) -> Tensor:
        watched = watched_log_chance(self, sightings, moment)
        goals, precedents = np.arange(len(self.places))[None], self._precedents(facts, 1)

        def chances(state: np.ndarray, exit: np.ndarray) -> Callable[[np.ndarray], Tensor]:
            states, row = np.unique(state, return_inverse=True)
            has_moved = (states < len(self.places.streets.lengths)).astype(int)
            at = self.junctions(states, has_moved, goals, precedents, np.zeros_like(states))

            def weights(number: float) -> Tensor:
                """[2, move, place] those of a walker who has made so many steps."""
                aged = at._replace(number=torch.full(at.number.shape, number))
                share, total = self._weights(self._moves(aged))
                return torch.stack([share[row, :, exit], total[row, :, 0]])

            fresh, weary = weights(0.0), weights(np.inf)

            def after(numbers: np.ndarray) -> Tensor:
                patience = _patience(torch.from_numpy(numbers))[:, None, None, None]
                share, total = torch.lerp(weary, fresh, patience).unbind(1)
                return share / total

            return after

        streets, allowed = self.places.streets, self.allowed[int(sightings.nodes[0])]
        return forward_log_likelihood(streets, sightings, allowed, chances, ages=True) + watched

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with the counts of a log's finished trips, as far as they were seen."""
        counts, others = count_turns(log, self.places)
        return self.replace(counts=counts, other_counts=others, counted_on=_digest(self.places))

    def on_fewer_streets(self, places: Places) -> Self:
        """A copy for the same places, on the map without some edges. Their counts are dropped."""
        old, new = self.places.streets, places.streets
        counts = {name: renumbered(words, old, new) for name, words in self.counts.items()}
        others = renumbered(self.other_counts, old, new)
        return self.replace(counts=counts, other_counts=others, counted_on=_digest(places))

    @shared_property
    def _counts(self) -> TurnCounts:
        return TurnCounts(self.counts, self.other_counts, self.places)

    def check(self) -> None:
        super().check()
        if not (self.counts or self.other_counts):
            return
        mend = "Remove `counts` and `other_counts`, and fit again."
        if self.counted_on != _digest(self.places):
            raise SmtomError(f"The routes were counted on another map, or for other places. {mend}")
        try:
            _ = self._counts
        except (ValueError, IndexError, OverflowError):
            raise SmtomError(f"The counts of routes are not as `fit` wrote them. {mend}") from None


def _digest(places: Places) -> str:
    return f"{places.streets.fingerprint[:12]}-{places.area_digest}"


def _patience(number: Tensor) -> Tensor:
    """The share of `wander` that is left after some numbers of steps."""
    return 1 / (1 + (number.double() / _PATIENCE) ** 4)
