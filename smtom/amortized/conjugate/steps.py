"""Under sight: what the steps of a prefix say of the place that the agent is heading for."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from smtom.amortized.networks.batches import Prefixes
from smtom.amortized.networks.layers import running_sum
from smtom.bdi.walks.walk import first_seen
from smtom.bdi.world import World

_FAR = 1e3  # A detour, in median edges, that stands for a step which cannot be taken.
_UNLIKELIEST = -30.0  # The log-probability of such a step.
_PACE = 4.0  # How much faster the sharpness is learned than other weights.
_MOST_CACHED = 50_000_000  # Distances, over all the sets of shut barriers that are kept.


class Stops(NamedTuple):
    """[question, stop, ...] prefixes at their starts, then at their turns, then at their cuts.

    A turn is a node from which something that is really closed is first seen. A guess is a belief
    about the barriers that the agent may have set out with.
    """

    evidence: Tensor  # [guess, place] log P(the steps so far | intention)
    node: Tensor
    noticed: Tensor  # [thing] in sight on this trip
    lost: Tensor  # [guess, place] seen to be closed, or believed cut off
    turns_before: Tensor  # [question, cut] how many turns each cut has passed


class StepModel(nn.Module):
    """Takes a step to be the likelier, the less it adds to the shortest way to the intention.

    How much likelier is learned. It reads the map, and never the world's planner.
    """

    def __init__(self, world: World) -> None:
        super().__init__()
        self.world = world
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, prefixes: Prefixes, guesses: np.ndarray) -> Stops:
        """For guesses [question, guess, barrier], which are true for a barrier believed shut."""
        assert prefixes.facts is not None
        places, nodes = len(self.world.places), prefixes.nodes.cpu().numpy()
        seen_at, shut = first_seen(self.world, nodes), prefixes.facts["truth"].numpy() == 0
        cuts = prefixes.seen.cpu().numpy() - 1
        last = cuts.max(1, keepdims=True)
        turns = _in_order(seen_at, shut & (seen_at > 0), last)
        step = np.hstack([0 * last, np.minimum(turns, last), cuts])
        node, noticed = np.take_along_axis(nodes, step, 1), seen_at[:, None] <= step[..., None]

        maps = _Maps(self.world, guesses, seen_at[:, places:], shut[:, places:], last)
        question = np.arange(len(nodes))[:, None]
        cut_off = np.isinf(maps.distance(maps.at(question, step), node[..., None]))
        lost = cut_off | (noticed & shut[:, None])[:, :, None, :places]
        turns_before = (turns[:, None] <= cuts[..., None]).sum(-1)
        evidence = self._evidence(maps, prefixes.edges.cpu().numpy(), step)
        return Stops(evidence, *self._tensors(node, noticed, lost, turns_before))

    @property
    def sharpness(self) -> Tensor:
        """The logit that a step loses by a detour of one median edge."""
        return (_PACE * self.log_sharpness).exp()

    def _tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.log_sharpness.device) for array in arrays]

    def _evidence(self, maps: "_Maps", edges: np.ndarray, stops: np.ndarray) -> Tensor:
        """`Stops.evidence` for edges [question, step], at the steps [question, stop]."""
        question, step = np.nonzero(edges >= 0)
        count, guesses = len(self.world.streets.lengths), maps.guesses
        taken = maps.at(question, step).T * count + edges[question, step]  # [guess, move]
        distinct, row = np.unique(taken.ravel(), return_inverse=True)
        log_probs = self._log_probs(maps, *np.divmod(distinct, count))

        rows = np.full((guesses, *edges.shape), -1)
        rows[:, question, step] = row.reshape(guesses, -1)
        walks, cuts = self._tensors(np.concatenate(rows), np.tile(stops, (guesses, 1)))
        return running_sum(log_probs, walks, cuts).unflatten(0, (guesses, -1)).movedim(0, 2)

    def _log_probs(self, maps: "_Maps", which: np.ndarray, edges: np.ndarray) -> Tensor:
        """[row, place] log P(an edge | the node that it leaves, intention), on the maps [row]."""
        streets = self.world.streets
        left = which * len(streets) + streets.sources[edges]
        forks, fork = np.unique(left, return_inverse=True)
        fork_map, fork_node = np.divmod(forks, len(streets))
        owner, slot = np.nonzero(streets.exits[fork_node] >= 0)  # [exit] all those of the forks
        detours = maps.detour(fork_map[owner], streets.exits[fork_node[owner], slot])
        taken = owner.searchsorted(fork) + edges - streets.exits[streets.sources[edges], 0]

        added, of_exit, of_edge, chosen = self._tensors(detours, owner, fork, taken)
        logits = (-self.sharpness * added).clamp(min=_UNLIKELIEST)
        totals = logits.new_zeros(len(forks), logits.shape[1]).index_add(0, of_exit, logits.exp())
        totals = totals.clamp(min=1)  # A fork's best exit adds nothing, unless there is no way on.
        return logits.index_select(0, chosen) - totals.log().index_select(0, of_edge)


class _Maps:
    """The maps that agents plan on: each lacks the barriers that one of them believes shut."""

    def __init__(
        self,
        world: World,
        guesses: np.ndarray,
        seen_at: np.ndarray,
        shut: np.ndarray,
        last: np.ndarray,
    ) -> None:
        self._streets, self.guesses = world.streets, guesses.shape[1]
        self._sightings = _in_order(seen_at, seen_at > 0, last)
        known = seen_at[:, None] <= np.hstack([0 * last, self._sightings])[..., None]
        believed = np.where(known[:, :, None], shut[:, None, None], guesses[:, None])
        rows = believed.reshape(np.prod(believed.shape[:-1]), -1)
        packed = np.packbits(np.pad(rows, ((0, 0), (0, 1))), 1)  # A byte even with no barrier.
        _, first, which = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        self._which = which.reshape(believed.shape[:-1])  # [question, sighting, guess]
        self._blocked = rows[first] @ world.places.blocks  # [map, edge]
        self._distance = np.stack([_distances(world)(tuple(row)) for row in rows[first]])

    def at(self, question: np.ndarray, step: np.ndarray) -> np.ndarray:
        """[..., guess] the map in mind at some steps of some questions [...]."""
        return self._which[question, (self._sightings[question] <= step[..., None]).sum(-1)]

    def distance(self, which: np.ndarray, node: np.ndarray) -> np.ndarray:
        """[..., place] in metres, on maps [...] from nodes [...]."""
        return self._distance[which, node]

    def detour(self, which: np.ndarray, edge: np.ndarray) -> np.ndarray:
        """[row, place] how much an edge adds to the shortest way, in median edges."""
        streets, lengths = self._streets, self._streets.lengths.astype(np.float32)
        before, after = (self.distance(which, n[edge]) for n in (streets.sources, streets.targets))
        with np.errstate(invalid="ignore"):
            added = (lengths[edge, None] + after - before) / np.median(lengths)
        usable = ~self._blocked[which, edge, None] & np.isfinite(after) & (before > 0)
        return np.where(usable, added.clip(0, _FAR), np.float32(_FAR))


@lru_cache(maxsize=4)
def _distances(world: World) -> Callable[[tuple[bool, ...]], np.ndarray]:
    """From which barriers are shut to the distances [node, place], of which many are kept."""
    places = world.places

    @lru_cache(maxsize=_MOST_CACHED // places.distance.size)
    def without(shut: tuple[bool, ...]) -> np.ndarray:
        kept = ~(np.array(shut, bool) @ places.blocks)
        return places.with_edges(kept).distance.astype(np.float32)

    return without


def _in_order(steps: np.ndarray, wanted: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Those of steps [question, thing] that are wanted and walked, sorted; padded past the last."""
    wanted = wanted & (steps <= last)
    return np.sort(np.where(wanted, steps, last + 1))[:, : wanted.sum(1).max()]
