"""Exact answers to "what if the mind were otherwise?". One run of the sampler serves many edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.maps.places import Places
from smtom.bdi.walks.task import TaskWalk
from smtom.bdi.walks.walk import looked, noticed_along
from smtom.bdi.world import World
from smtom.btom.engines import (
    Chain,
    Minds,
    PrefixPosterior,
    condition_on_prefix,
    mean_choice,
    no_mind,
)
from smtom.btom.posterior import Posterior, chains_of, sampling_error
from smtom.errors import UnsupportedError
from smtom.randomness import threads

QUESTIONS = ("reinterpret", "replan")


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to the mind behind one trip. Earlier trips were made without it.

    The arrays but `asked` are over things or places, after [trip] where each has its own edit.

    Attributes:
        belief: what each entry becomes, from 0 (closed) to 1 (open); NaN leaves it as it is.
        desire: what the desire becomes.
        within: the places to which the desire is confined, keeping its proportions among them.
        asked: [trip] the trips that need an exact answer; all if None.
        truth: as `belief`, for what is really so.
    """

    belief: np.ndarray | None = None
    desire: np.ndarray | None = None
    within: np.ndarray | None = None
    asked: np.ndarray | None = None
    truth: np.ndarray | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        """Which of "desire" and "belief" it changes."""
        changed = {
            "desire": self.desire is not None or self.within is not None,
            "belief": self.belief is not None,
        }
        return tuple(name for name, yes in changed.items() if yes)

    def select(self, trips: np.ndarray | int) -> "Edit":
        """The edit of some of the trips."""
        parts = {name: getattr(self, name) for name in ("belief", "desire", "within", "truth")}
        own = {name: a[trips] for name, a in parts.items() if a is not None and a.ndim == 2}
        return replace(self, asked=None if self.asked is None else self.asked[trips], **own)

    def on_belief(self, belief: np.ndarray) -> np.ndarray:
        """Beliefs [..., place] after the edit. If it sets every entry, their own axes are gone."""
        if self.belief is None:
            return belief
        kept = np.isnan(self.belief)
        return np.where(kept, belief, self.belief) if kept.any() else self.belief

    def on_desire(self, desire: np.ndarray) -> np.ndarray:
        """Desires [..., place] after the edit. If it replaces them, their own axes are gone."""
        desire = desire if self.desire is None else self.desire
        if self.within is None:
            return desire
        kept = desire * self.within
        kept = np.where(kept.any(-1, keepdims=True), kept, self.within)
        return kept / kept.sum(-1, keepdims=True).clip(min=1e-300)

    def on_facts(self, places: Places, facts: Facts) -> Facts:
        """Minds [belief, particle] after the edit, and their truth."""
        edited = {"desire": torch.tensor(self.on_desire(facts["desire"].numpy()))}
        for name, entries in (("belief", self.belief), ("truth", self.truth)):
            if entries is not None:
                edited[name] = places.told(facts[name], torch.tensor(entries).nan_to_num(-1.0))
        if places.possible_worlds and (edited.get("truth", facts["truth"]) % 1).any():
            raise UnsupportedError(
                "This edit leaves several possible worlds that could be the true one. Name that "
                f"one as really open, out of {', '.join(map(repr, places.possible_worlds[:20]))}."
            )
        return facts | edited


class Answers(NamedTuple):
    """What the posterior says of one agent. Trips that an edit did not ask about have NaN."""

    choice: np.ndarray  # [trip, place] E[P(goal | unedited mind, start) | earlier trips]
    closed: np.ndarray  # [trip, thing] P(believed closed | earlier trips)
    before: np.ndarray  # [trip, reveal, place] P(goal | earlier trips, prefix)
    after: np.ndarray  # [trip, edit, question, reveal, place] NaN where there is no answer
    dropped: np.ndarray  # [trip, edit, question, reveal] the share of minds left with no goal
    error: np.ndarray  # [trip, edit, question, reveal] Monte Carlo, in total variation


def answer(
    posterior: Posterior,
    trips: Trips,
    seen: np.ndarray,
    edits: Sequence[Edit],
    questions: Sequence[str] = QUESTIONS,
) -> Answers:
    """Goal distributions after each edit, for prefixes of seen [trip, reveal] nodes.

    "reinterpret" is E[P(goal, prefix | edited mind, start)], normalised once. "replan" is
    E[P(goal | edited mind)] for a trip that starts at the prefix's last node, after all that was
    seen on the way there. Both average over minds given the earlier trips alone, and drop those
    that are left with no goal.
    """
    with threads(1), torch.no_grad():
        each = [_by_chain(chain, seen, edits, questions) for chain in chains_of(posterior, trips)]
    choice, closed, before, after, dropped = map(np.stack, zip(*each, strict=True))
    goal = _pooled(before)
    if (unexplained := np.isnan(goal).any(axis=(1, 2))).any():
        raise no_mind(posterior.world, trips, int(unexplained.argmax()))
    pooled = _pooled(after)
    spread = sampling_error(np.nan_to_num(_pooled(after[None])))
    error = np.where(np.isnan(pooled), np.nan, spread).sum(-1) / 2
    return Answers(choice.mean(0), closed.mean(0).clip(0, 1), goal, pooled, dropped.mean(0), error)


def _by_chain(
    chain: Chain, seen: np.ndarray, edits: Sequence[Edit], questions: Sequence[str]
) -> tuple[np.ndarray, ...]:
    """One chain's `Answers` without the error, with `before` and `after` as logits."""
    world, trips, places = chain.world, chain.trips, len(chain.world.places)
    choice, before = np.zeros((len(trips), places)), np.zeros((*seen.shape, places))
    closed = np.zeros((len(trips), len(world.places.things)))
    shape = len(trips), len(edits), len(questions), seen.shape[1]
    after, dropped = np.full((*shape, places), np.nan), np.full(shape, np.nan)
    plain = not (world.sight or world.choice.keywords or world.choice.underflows)
    kind = _ByChoice if plain and chain.factorises else _ByProgram
    for trip in chain:
        answers = kind(chain, trip, seen[trip])
        closed[trip] = chain.minds().means(world)["closed"]
        choice[trip], before[trip] = answers.unedited()
        for slot, edit in enumerate(edits):
            if edit.asked is None or edit.asked[trip]:
                after[trip, slot], dropped[trip, slot] = answers.edited(
                    edit.select(trip), questions
                )
    return choice, closed, before, after, dropped


def standing(trips: Trips, seen: np.ndarray) -> np.ndarray:
    """[trip, reveal] the last node of each prefix of seen [trip, reveal] nodes."""
    return np.array([path[cuts - 1] for path, cuts in zip(trips.paths, seen, strict=True)], int)


class _ByProgram:
    """One chain's answers about one trip, each from a run of the program on edited minds."""

    def __init__(self, chain: Chain, trip: int, seen: np.ndarray) -> None:
        self.chain, self.world, self.trip, self.seen = chain, chain.world, trip, seen
        self.minds, self.path = chain.minds(), chain.trips.paths[trip]

    def unedited(self) -> tuple[np.ndarray, np.ndarray]:
        """[place] the expected choice, and [reveal, place] log P(goal, prefix)."""
        before = _log_joint(self.chain.during(self.trip, self.seen))
        return self._afresh(Edit(), 1)[:-1], before

    def edited(self, edit: Edit, questions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[question, reveal, place] logits, and [question, reveal] the share with no goal."""
        logits, dropped = [], []
        for question in questions:
            if question == "reinterpret":
                found = self._given_prefix(self.minds, self.chain.trips, self.seen, edit)
                logits.append(_log_joint(found))
                dropped.append(np.full(len(self.seen), self._afresh(edit, 1)[-1]))
            else:
                chances = np.stack([self._afresh(edit, count) for count in self.seen.tolist()])
                logits.append(_log(chances[:, :-1]))
                dropped.append(chances[:, -1])
        return np.stack(logits), np.stack(dropped)

    def _afresh(self, edit: Edit, seen: int) -> np.ndarray:
        """[place + 1] the goal of a trip that starts after some nodes, and then that of none."""
        world, trips, here = self.world, self.chain.trips, self.path[seen - 1 : seen]
        facts, weight = self.minds
        if world.task is None:
            passed = noticed_along(world, np.append(-1, self.path[: seen - 1]))[-1]
            facts = looked(facts, torch.from_numpy(passed))
        elif seen > 1:
            facts, fits = TaskWalk(world, facts, 0).setting_out_from(self.path[:seen])
            weight = weight * fits / (weight * fits).sum()
        facts = facts.only(set(facts) - {"home"}) | {"start": torch.tensor(int(here[0]))}
        if world.decides_on_the_way:
            moved = replace(trips, paths=[*trips.paths[: self.trip], here])
            minds = Minds(facts, weight)
            goal = self._given_prefix(minds, moved, np.array([1]), edit).means["goal"][0]
        else:
            chances = (
                world.choose(edit.on_facts(world.places, facts)) * self.minds.weight[..., None]
            )
            goal = chances.sum((0, 1)).numpy()
        return np.append(goal, max(1 - goal.sum(), 0.0))

    def _given_prefix(
        self, minds: Minds, trips: Trips, seen: np.ndarray, edit: Edit
    ) -> PrefixPosterior:
        chain = self.chain
        with chain.randomness(self.trip):
            return condition_on_prefix(
                self.world,
                minds,
                trips,
                self.trip,
                seen,
                rollouts=chain.particles,
                key=chain.key,
                edit=partial(edit.on_facts, self.world.places),
            )


class _ByChoice(_ByProgram):
    """The same where the fast engine's structure holds: the mean choice times the evidence."""

    def __init__(self, chain: Chain, trip: int, seen: np.ndarray) -> None:
        super().__init__(chain, trip, seen)
        self._evidence = chain.prefix_evidence(trip, seen)

    def unedited(self) -> tuple[np.ndarray, np.ndarray]:
        choice = self.chain.expected_choice(self.trip).numpy()
        return choice, _log(choice) + self._evidence

    def edited(self, edit: Edit, questions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        reinterprets = np.array([question == "reinterpret" for question in questions])[:, None]
        nodes, at = np.unique(np.where(reinterprets, 0, self.seen - 1), return_inverse=True)
        chances = _expected_choice(self.world, self.minds, edit, self.path[nodes].astype(int))[at]
        evidence = np.where(reinterprets[..., None], self._evidence, 0.0)
        return _log(chances[..., :-1]) + evidence, chances[..., -1]


def _expected_choice(world: World, minds: Minds, edit: Edit, nodes: np.ndarray) -> np.ndarray:
    """[node, place + 1] the edited minds' mean choice at each node, and then that of no goal."""
    desire = torch.from_numpy(np.atleast_2d(edit.on_desire(minds.desire.numpy())))
    belief = torch.from_numpy(edit.on_belief(minds.belief.numpy()))[..., : len(world.places)]
    shape = np.broadcast_shapes((1, *desire.shape), belief.shape)
    weight = minds.weight.sum_to_size(shape[:2]).flatten()  # Minds made alike are counted once.
    parts = []
    for group in torch.from_numpy(nodes).split(1 if world.choice.uses_start else len(nodes)):
        start = world.choice.declared_start(group[0])
        drawn = world.choice.weights(desire, belief, start).expand(shape).flatten(0, 1)
        parts.append(mean_choice(drawn, world.planner.allowed[group], weight))
    return torch.cat(parts).numpy()


def _log_joint(found: PrefixPosterior) -> np.ndarray:
    """[reveal, place] log P(goal, prefix)."""
    return _log(found.means["goal"]) + found.log_evidence[:, None]


def _log(chances: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(chances)


def _pooled(logits: np.ndarray) -> np.ndarray:
    """[..., place] the normalised sum of chains' exp(logits [chain, ..., place]); NaN if zero."""
    return torch.from_numpy(logits).logsumexp(0).softmax(-1).numpy()
