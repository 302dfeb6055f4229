"""From features to the chances of places, without a pass over all places for each trip.

In a nested logit (McFadden, 1978) with utilities V and the nesting λ, the place j of the nest k has

    P(j) = exp(V_j / λ) · S_k^(λ − 1) / Σ_l S_l^λ,   where S_k = Σ_{i in k} exp(V_i / λ).

For a place that a trip does not list, V is a term for the place plus a term for the trip and the
place's zone. So the sums over those places need only each zone's total, which is computed once.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

_RUNNERS_UP = 512  # Places that may be among a trip's likeliest though it does not list them.


class FeatureTable(NamedTuple):
    """The features of some trips. None depends on a parameter. `fit` keeps them as single floats.

    Attributes:
        trip: [entry] in rising order.
        place: [entry] rising within each trip.
        listed: [entry, feature].
        zones: [trip, zone, feature] for the features that are not zero beyond the list.
        offset: [entry] a term of the utility that has no coefficient; −inf rules a place out.
    """

    trip: Tensor
    place: Tensor
    listed: Tensor
    zones: Tensor
    offset: Tensor

    def padded(self, values: Tensor, padding: float) -> Tensor:
        """[trip, column, ...] values [entry, ...], with each trip's entries side by side."""
        column = torch.arange(len(self.trip)) - torch.searchsorted(self.trip, self.trip)
        width = int(column.max()) + 1 if len(column) else 0
        rows = values.new_full((len(self.zones), width, *values.shape[1:]), padding)
        return rows.index_put((self.trip, column), values)


class Tastes:
    """The coefficients of some minds, and what follows from them alone.

    Args:
        listed: [feature, mind] the coefficients of `FeatureTable.listed`.
        zones: [feature, mind] those of `FeatureTable.zones`.
        own: [place, mind] the utility of each place's own attributes; −inf for a closed one.
        nesting: λ.
        nest: [place].
        zone: [place], or None where trips list every place.
    """

    def __init__(
        self,
        listed: Tensor,
        zones: Tensor,
        own: Tensor,
        nesting: Tensor,
        nest: Tensor,
        zone: Tensor | None,
    ) -> None:
        self.listed, self.zones, self.nesting = listed / nesting, zones / nesting, nesting
        self.is_open = own[:, 0] > -torch.inf
        self.own = _over(own, nesting)
        self.nest, self.nests, self.zone = nest, int(nest.max()) + 1, zone

    @cached_property
    def peak(self) -> Tensor:
        """[mind] the largest of `own`."""
        return self.own.detach().amax(0)

    @cached_property
    def totals(self) -> Tensor:
        """[mind, zone, nest] Σ exp(own − peak)."""
        assert self.zone is not None
        cells = self.own.new_zeros((int(self.zone.max()) + 1) * self.nests, self.own.shape[1])
        cells = cells.index_add(0, self.zone * self.nests + self.nest, (self.own - self.peak).exp())
        return cells.T.reshape(cells.shape[1], -1, self.nests)

    @cached_property
    def runners_up(self) -> tuple[Tensor, Tensor]:
        """The best few places of each zone; and [zone, mind] the largest `own` of the others."""
        assert self.zone is not None
        zones = int(self.zone.max()) + 1
        order = self.own.mean(1).argsort(descending=True, stable=True)
        best = torch.cat(
            [order[self.zone[order] == z][: _RUNNERS_UP // zones] for z in range(zones)]
        )
        others = self.own.index_fill(0, best, -torch.inf)
        return best.sort().values, _largest(others, self.zone, zones)


class Odds:
    """The chances that some minds give the places, on some trips."""

    def __init__(self, table: FeatureTable, tastes: Tastes) -> None:
        self._table, self._tastes = table, tastes
        trip, place, trips = table.trip, table.place, len(table.zones)
        offset = _over(table.offset.masked_fill(~tastes.is_open[place], -torch.inf), tastes.nesting)
        utility = table.listed.double() @ tastes.listed + offset[:, None]  # [entry, mind], over λ
        peak = _largest(utility.detach(), trip, trips).nan_to_num(neginf=0.0)
        rest = torch.zeros(())
        if tastes.zone is not None:
            by_zone = table.zones.double() @ tastes.zones  # [trip, zone, mind]
            peak = torch.maximum(peak, by_zone.detach().amax(1) + tastes.peak)
            self._by_zone = by_zone = by_zone - peak[:, None]
            rest = torch.einsum("tzm,mzk->tkm", (by_zone + tastes.peak).exp(), tastes.totals)
        self._utility = utility - peak[trip]
        weight = self._utility.exp()
        if tastes.zone is not None:  # The totals have counted the listed places too.
            weight = weight - (tastes.own[place] + self._by_zone[trip, tastes.zone[place]]).exp()
        sums = weight.new_zeros(trips * tastes.nests, weight.shape[1])
        sums = sums.index_add(0, trip * tastes.nests + tastes.nest[place], weight)
        log_sums = (sums.reshape(trips, tastes.nests, -1) + rest).clamp(min=1e-300).log()
        total = (tastes.nesting * log_sums).logsumexp(1, keepdim=True)
        self._by_nest = (tastes.nesting - 1) * log_sums - total  # [trip, nest, mind]

    def log_prob(self, trip: Tensor, place: Tensor) -> Tensor:
        """[..., mind] log P(place) for trips and places [...], which broadcast."""
        table, tastes, places = self._table, self._tastes, len(self._tastes.nest)
        keys, wanted = table.trip * places + table.place, trip * places + place
        entry = torch.searchsorted(keys, wanted.contiguous()).clamp(max=len(keys) - 1)
        unlisted = torch.tensor(-torch.inf, dtype=torch.float64)
        if tastes.zone is not None:
            unlisted = tastes.own[place] + self._by_zone[trip, tastes.zone[place]]
        listed = self._utility[entry] if len(keys) else unlisted
        is_listed = keys[entry] == wanted if len(keys) else torch.tensor(False)
        utility = listed.where(is_listed[..., None], unlisted)
        return utility + self._by_nest[trip, tastes.nest[place]]

    def dense(self) -> Tensor:
        """[trip, place, mind] `log_prob` of every place."""
        trips, places = len(self._table.zones), len(self._tastes.nest)
        table, tastes = self._table, self._tastes
        if tastes.zone is None:
            utility = self._utility.reshape(trips, places, -1)
        else:
            utility = tastes.own + self._by_zone[:, tastes.zone]
            utility = utility.index_put_((table.trip, table.place), self._utility)
        return utility + (self._by_nest[:, tastes.nest] if tastes.nests > 1 else self._by_nest)

    def likeliest(self, weight: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """[trip, rank] the likeliest places and their chances, under minds of weights [trip, mind].

        They are sought among each trip's list and the runners-up. Where a bound on all the other
        places does not prove that none is likelier, every place is tried.
        """
        table, tastes = self._table, self._tastes
        trips, every = torch.arange(len(weight)), torch.arange(len(tastes.nest))

        def best(rows: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
            chances = (self.log_prob(rows[:, None], places).exp() * weight[rows, None]).sum(-1)
            chances[:, 1:][places[:, 1:] == places[:, :-1]] = -1.0
            chances, order = chances.sort(descending=True, stable=True)
            return places.gather(1, order[:, :top]), chances[:, :top]

        if tastes.zone is None or top > len(tastes.runners_up[0]):
            return best(trips, every.expand(len(trips), -1))
        runners_up, others = tastes.runners_up
        listed = table.padded(table.place, int(runners_up[0]))
        tried = torch.cat([listed, runners_up.expand(len(trips), -1)], 1)
        places, chances = best(trips, tried.sort().values)
        bound = ((self._by_zone + others).amax(1) + self._by_nest.amax(1)).exp()
        for row in trips[chances[:, -1] < (bound * weight).sum(1) * (1 - 1e-12)].split(1):
            places[row], chances[row] = best(row, every[None].expand(len(row), -1))
        return places, chances


def nested_weights(utility: Tensor, available: Tensor, nesting: Tensor, nest: Tensor) -> Tensor:
    """[..., place] proportional to the same chances, from every place's utility.

    Each exp(V / λ) is multiplied by `available` [..., place], which is 0 for a closed place.
    """
    scaled = _over(utility, nesting)
    peak = scaled.detach().masked_fill(available == 0, -torch.inf).amax(-1, keepdim=True)
    weight = (scaled - peak.nan_to_num(neginf=0.0)).clamp(max=50.0).exp() * available
    if not nest.any():
        return weight
    sums = weight.new_zeros(*weight.shape[:-1], int(nest.max()) + 1).index_add(-1, nest, weight)
    return weight * (sums.where(sums > 0, 1.0) ** (nesting - 1))[..., nest]


def _over(utility: Tensor, nesting: Tensor) -> Tensor:
    """Utilities over λ, with a gradient that stays finite where they are −inf."""
    barred = utility == -torch.inf
    return (utility.masked_fill(barred, 0.0) / nesting).masked_fill(barred, -torch.inf)


def _largest(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """[group, mind] the largest of values [row, mind]; −inf for an empty group."""
    found = values.new_full((groups, values.shape[1]), -torch.inf)
    return found.scatter_reduce(0, group[:, None].expand_as(values), values, "amax")
