"""Exact answers to "what if the mind were otherwise?". One run of the sampler serves many edits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from smtom.bdi.facts import Facts
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import safe_log
from smtom.bdi.maps.places import Places
from smtom.bdi.walks.sites import walk_of
from smtom.bdi.walks.task import TaskWalk
from smtom.bdi.walks.walk import looked, noticed_along
from smtom.bdi.world import World
from smtom.btom.engines import (
    Chain,
    Minds,
    PrefixPosterior,
    choice_by_batch,
    condition_on_prefix,
    no_mind,
    standard_error,
)
from smtom.btom.posterior import Posterior, chains_of, sampling_error
from smtom.errors import UnsupportedError
from smtom.randomness import threads
from smtom.stats.metrics import log_of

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
    choice, closed, before, after, dropped, within = map(np.stack, zip(*each, strict=True))
    goal = _pooled(before)
    if (unexplained := np.isnan(goal).any(axis=(1, 2))).any():
        raise no_mind(posterior.world, trips, int(unexplained.argmax()))
    pooled = _pooled(after)
    spread = sampling_error(np.nan_to_num(_pooled(after[None])))
    floor = np.linalg.norm(within, axis=0) / len(within)  # As in `Posterior`'s own errors.
    error = np.where(np.isnan(pooled), np.nan, np.stack([spread, floor])).sum(-1).max(0) / 2
    return Answers(choice.mean(0), closed.mean(0).clip(0, 1), goal, pooled, dropped.mean(0), error)


def _by_chain(
    chain: Chain, seen: np.ndarray, edits: Sequence[Edit], questions: Sequence[str]
) -> tuple[np.ndarray, ...]:
    """One chain's `Answers`: `before` and `after` as logits, and `after`'s standard errors."""
    world, trips, places = chain.world, chain.trips, len(chain.world.places)
    choice, before = np.zeros((len(trips), places)), np.zeros((*seen.shape, places))
    closed = np.zeros((len(trips), len(world.places.things)))
    shape = len(trips), len(edits), len(questions), seen.shape[1]
    after, dropped = np.full((*shape, places), np.nan), np.full(shape, np.nan)
    errors = np.zeros_like(after)
    plain = not (world.sight or world.choice.keywords or world.choice.underflows)
    kind = _ByChoice if plain and chain.factorises else _ByProgram
    for trip in chain:
        answers = kind(chain, trip, seen[trip])
        closed[trip] = chain.minds().means(world)["closed"]
        choice[trip], before[trip] = answers.unedited()
        for slot, edit in enumerate(edits):
            if edit.asked is None or edit.asked[trip]:
                found = answers.edited(edit.select(trip), questions)
                after[trip, slot], dropped[trip, slot], errors[trip, slot] = found
    return choice, closed, before, after, dropped, errors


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
        return self._afresh(Edit(), 1)[0][:-1], before

    def edited(self, edit: Edit, questions: Sequence[str]) -> tuple[np.ndarray, ...]:
        """[question, reveal, ...] logits, the share with no goal, and standard errors."""
        logits, dropped, errors = [], [], []
        for question in questions:
            if question == "reinterpret":
                found = self.chain.during(self.trip, self.seen, edit=self._on_facts(edit))
                logits.append(_log_joint(found))
                dropped.append(np.full(len(self.seen), self._afresh(edit, 1)[0][-1]))
                errors.append(found.means.get("goal_error", np.zeros_like(logits[-1])))
            else:
                each = [self._afresh(edit, count) for count in self.seen.tolist()]
                chances, error = map(np.stack, zip(*each, strict=True))
                logits.append(log_of(chances[:, :-1]))
                dropped.append(chances[:, -1])
                errors.append(error)
        return np.stack(logits), np.stack(dropped), np.stack(errors)

    def _afresh(self, edit: Edit, seen: int) -> tuple[np.ndarray, np.ndarray]:
        """[place + 1] the goal of a trip that starts after some nodes, and then that of none.

        Also returns [place] the standard errors.
        """
        world, trips, here = self.world, self.chain.trips, self.path[seen - 1 : seen]
        facts, weight = self.minds
        if world.task is None:
            passed = noticed_along(world, np.append(-1, self.path[: seen - 1]))[-1]
            facts = looked(facts, torch.from_numpy(passed))
        elif seen > 1:
            walk = walk_of(world, facts, 0, trips.gaps_of(self.trip))
            assert isinstance(walk, TaskWalk)
            facts, fits = walk.setting_out_from(self.path[:seen])
            weight = weight * fits / (weight * fits).sum()
        facts = facts.only(set(facts) - {"home"}) | {"start": torch.tensor(int(here[0]))}
        if world.decides_on_the_way:
            chain, moved = self.chain, replace(trips, paths=[*trips.paths[: self.trip], here])
            with chain.randomness(self.trip):
                means = condition_on_prefix(
                    world,
                    Minds(facts, weight),
                    moved,
                    self.trip,
                    np.array([1]),
                    rollouts=chain.particles,
                    key=chain.key,
                    edit=self._on_facts(edit),
                    sampled=chain.sampled,
                ).means
            goal, error = means["goal"][0], means.get("goal_error", 0 * means["goal"])[0]
        else:
            chances = world.choose(edit.on_facts(world.places, facts))
            chances = chances.expand(*weight.shape, -1)
            sums = choice_by_batch(chances, torch.ones(len(world.places)), weight)
            goal, error = sums.sum(0).numpy(), _error_of_shares(sums) * self.chain.sampled
        return np.append(goal, max(1 - goal.sum(), 0.0)), error

    def _on_facts(self, edit: Edit) -> Callable[[Facts], Facts]:
        return partial(edit.on_facts, self.world.places)


class _ByChoice(_ByProgram):
    """The same where the fast engine's structure holds: the mean choice times the evidence."""

    def __init__(self, chain: Chain, trip: int, seen: np.ndarray) -> None:
        super().__init__(chain, trip, seen)
        self._evidence = chain.prefix_evidence(trip, seen)

    def unedited(self) -> tuple[np.ndarray, np.ndarray]:
        choice = _choices(self.world, self.minds, Edit(), self.path[:1])[0].sum(0).numpy()
        return choice, _log_joint(self.chain.during(self.trip, self.seen))

    def edited(self, edit: Edit, questions: Sequence[str]) -> tuple[np.ndarray, ...]:
        reinterprets = np.array([question == "reinterpret" for question in questions])[:, None]
        nodes, at = np.unique(np.where(reinterprets, 0, self.seen - 1), return_inverse=True)
        sums = _choices(self.world, self.minds, edit, self.path[nodes])[at]
        chances = sums.sum(-2).numpy()
        evidence = np.where(reinterprets[..., None], self._evidence, 0.0)
        joint = safe_log(sums) + torch.from_numpy(evidence)[..., None, :]
        shares = joint.flatten(-2).softmax(-1).nan_to_num().reshape(joint.shape)
        dropped = (1 - chances.sum(-1)).round(12).clip(min=0)
        return log_of(chances) + evidence, dropped, _error_of_shares(shares)


def _choices(world: World, minds: Minds, edit: Edit, nodes: np.ndarray) -> Tensor:
    """[node, batch, place] the parts of the edited minds' mean choice at each node."""
    desire = torch.from_numpy(np.atleast_2d(edit.on_desire(minds.desire.numpy())))
    belief = torch.from_numpy(edit.on_belief(minds.belief.numpy()))[..., : len(world.places)]
    shape, parts = np.broadcast_shapes((1, *desire.shape), belief.shape), []
    for group in torch.tensor(nodes).long().split(1 if world.choice.uses_start else len(nodes)):
        start = world.choice.declared_start(group[0])
        drawn = world.choice.weights(desire, belief, start).expand(shape)
        parts += [choice_by_batch(drawn, own, minds.weight) for own in world.planner.allowed[group]]
    return torch.stack(parts)


def _error_of_shares(sums: Tensor) -> np.ndarray:
    """[..., place] the standard errors of goals, from parts [..., batch, place] of their odds."""
    sums = sums / sums.sum((-2, -1), keepdim=True).clamp(min=1e-300)
    return standard_error(sums, sums.sum(-1)).numpy()


def _log_joint(found: PrefixPosterior) -> np.ndarray:
    """[reveal, place] log P(goal, prefix)."""
    return log_of(found.means["goal"]) + found.log_evidence[:, None]


def _pooled(logits: np.ndarray) -> np.ndarray:
    """[..., place] the normalised sum of chains' exp(logits [chain, ..., place]); NaN if zero."""
    return torch.from_numpy(logits).logsumexp(0).softmax(-1).numpy()
