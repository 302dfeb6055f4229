"""The logit as an assumption: its settings, its traits and its weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyro.distributions as dist
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from smtom.bdi.assumptions.base import parameter, shared_property
from smtom.bdi.assumptions.choice import ChoiceRule
from smtom.bdi.assumptions.logit import features
from smtom.bdi.assumptions.logit.crowd import Crowd, count_agents
from smtom.bdi.assumptions.logit.features import FEATURES, POPULARITY
from smtom.bdi.assumptions.logit.geography import Geography
from smtom.bdi.assumptions.logit.menu import Menu
from smtom.bdi.assumptions.logit.odds import FeatureTable, Tastes, nested_weights
from smtom.bdi.assumptions.options import Options
from smtom.bdi.assumptions.parameters import as_tensor
from smtom.bdi.facts import Earlier
from smtom.bdi.logs import Trips
from smtom.bdi.logspace import safe_log
from smtom.bdi.maps.places import Places
from smtom.errors import SmtomError

KIND = "kind"  # The trait that says of which kind an agent is.
FIRST_KIND = "kind_1"
# A taste is a standard normal on nine points, so that the posterior can sum over it.
_TASTES = torch.linspace(-3, 3, 9, dtype=torch.float64)
_HABITS = {"visited": 1.0, "visits": 0.5, "recent": 0.3, POPULARITY: 0.5}  # A first guess.


def _network(settings: Mapping[str, Any]) -> nn.Module | None:
    if not (width := settings["hidden"]):
        return None
    inputs = len(settings["coefficients"])
    last = nn.Linear(width, 1, bias=False)
    nn.init.zeros_(last.weight)
    hidden = nn.Linear(max(inputs, 1), width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
    return nn.Sequential(*hidden, last)


class Logit(ChoiceRule):
    """A place is chosen in proportion to exp(the sum of its features, each times a coefficient).

    The features describe the agent's own earlier trips, the population's, distance, and the place
    itself. Categories may be nests, and coefficients may differ between agents.
    """

    kind = "logit"
    shrunk = ("coefficients", "other_kinds")

    coefficients: dict[str, float] = parameter(
        {}, description="The features that are used, each with its coefficient; all if empty."
    )
    timed: bool | None = Field(
        default=None, description="Whether trips' times are read. If left out, `fit` decides."
    )
    by_desire: bool = Field(
        default=False, description="Whether the logarithm of the agent's desire is added too."
    )
    memory: int = Field(
        default=512,
        ge=1,
        le=5000,
        description="How many of an agent's latest trips the features read.",
    )
    nested: bool = Field(
        default=False, description="Whether places of one category compete more closely."
    )
    nesting: float = parameter(
        0.8,
        low=0.1,
        high=1.5,
        description="If `nested`, λ: the lower it is, the closer they compete.",
    )
    other_kinds: dict[str, dict[str, float]] = parameter(
        {}, description="Further kinds of agent, each with the coefficients in which it differs."
    )
    odds: dict[str, float] = parameter(
        {}, low=0.0, description="How common each further kind is, over the first; 1 if left out."
    )
    spreads: dict[str, float] = parameter(
        {}, low=0.0, high=100.0, description="Standard deviations of coefficients between agents."
    )
    hidden: int = Field(
        default=0,
        ge=0,
        le=256,
        description="The width of a small network on the features; 0 for none.",
    )
    network: nn.Module | None = parameter(
        _network, description="That network's weights, which `fit` learns."
    )
    attributes: dict[str, dict[str, float]] = Field(
        default={}, description="Further features: for each, its places that are not 0."
    )
    counts: dict[str, dict[str, PositiveInt]] = Field(
        default={}, description="The agents who went from each origin to each place, from `fit`."
    )

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        optional = {"desire": self.by_desire, "time": self.timed, KIND: bool(self.other_kinds)}
        tastes = [_taste(name) for name in self.spreads]
        return ("belief", "start", "earlier", *(n for n, yes in optional.items() if yes), *tastes)

    @property
    def remembers(self) -> int:  # type: ignore[override]
        return self.memory

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        return () if self.nested else ("nesting",)

    def traits(self, character: Tensor) -> dict[str, dist.TorchDistribution]:
        taste = Options(_TASTES, logits=-(_TASTES**2) / 2, event_dim=0)
        traits: dict[str, Any] = {_taste(name): taste for name in self.spreads}
        if self.other_kinds:
            odds = [1.0, *(self.odds[name] for name in self.other_kinds)]
            traits[KIND] = dist.Categorical(as_tensor(odds), validate_args=False)
        return traits

    @property
    def kind_names(self) -> list[str]:
        """The kinds of agent, in the order of the trait `kind`."""
        return [FIRST_KIND, *self.other_kinds]

    def bind(self, places: Places) -> Self:
        """What is left out is filled in, so that `fit` finds every parameter."""
        if self.odds.keys() < self.other_kinds.keys():
            return self.replace(odds=dict.fromkeys(self.other_kinds, 1.0) | self.odds).bind(places)
        bound = super().bind(places)
        if self.coefficients:
            return bound
        known = {"distance": -0.5} | ({} if self.by_desire else _HABITS)  # Desire stands for those.
        guess = {name: known.get(name, 0.0) for name in bound.usable}
        return self.replace(coefficients=guess, network=None).bind(places)

    def with_kinds(self, count: int, varied: Sequence[str] = ()) -> Self:
        """A copy with several kinds of agent, for `fit` to tell apart.

        Args:
            count: how many kinds there are.
            varied: the features whose coefficients differ between the kinds; all if empty.
        """
        own = {name: self.coefficients.get(name, 0.0) for name in varied} or self.coefficients
        first = next(iter(own))  # Kinds that began alike would stay so.
        kinds = {f"kind_{k + 1}": own | {first: own[first] - k} for k in range(1, count)}
        return self.replace(other_kinds=kinds, odds={})

    def counted(self, log: Sequence[Trips]) -> Self:
        """A copy with the counts of a log. Unless `timed` is set, it reads any times there."""
        counted = self.replace(counts=count_agents(log, self.places))
        if self.timed is not None or self.hidden or not all("time" in t.covariates for t in log):
            return counted
        timed = counted.replace(timed=True).bind(self.places)
        added = {name: 0.0 for name in timed.usable if name not in self.usable}
        return timed.replace(coefficients=self.coefficients | added)

    # The features.

    @shared_property
    def usable(self) -> list[str]:
        """The features that this world and its logs can give."""
        has = {
            features.TIME: bool(self.timed),
            features.POSITIONS: self.geography.has_positions,
            features.ELSEWHERE: self.places.elsewhere >= 0,
            features.MAP: self.places.has_map,
            features.NO_MAP: not self.places.has_map,
        }
        names = [name for name, one in FEATURES.items() if all(has[need] for need in one.needs)]
        return [*names, POPULARITY, *self.attributes]

    @shared_property
    def geography(self) -> Geography:
        """Where the places are."""
        return Geography(self.places)

    @shared_property
    def _crowd(self) -> Crowd:
        return Crowd(self.counts, self.places)

    @shared_property
    def _of_places(self) -> tuple[list[int], Tensor]:
        """The features that are the same for every trip: their numbers, and [place, feature]."""
        ids = self.places.ids
        known = {name: [own.get(j, 0.0) for j in ids] for name, own in self.attributes.items()}
        known[POPULARITY] = np.log1p(self._crowd.anywhere).tolist()
        numbers = [number for number, name in enumerate(self.coefficients) if name in known]
        values = np.array([known[name] for name in self.coefficients if name in known])
        return numbers, torch.from_numpy(values.reshape(-1, len(ids)).T)

    @shared_property
    def _of_zones(self) -> dict[int, Any]:
        """The features that vary between zones, by their numbers."""
        known = ((n, FEATURES.get(name)) for n, name in enumerate(self.coefficients))
        return {n: one.zones for n, one in known if one and one.zones and self.geography.has_zones}

    def table(self, situation: Mapping[str, Any]) -> tuple[FeatureTable, tuple[int, ...]]:
        """The features of the trips with some facts, and the shape along which those are counted.

        A place that cannot be reached, or in which the trip starts on a map, is ruled out.
        """
        places, time = self.places, situation["time"] if self.timed else None
        earlier = situation["earlier"]
        kept = int((earlier.start >= 0).sum(-1).max().clamp(1, self.memory))  # Not the padding.
        earlier = Earlier(*(part[..., -kept:] for part in earlier))
        menu = Menu(places, self.geography, self._crowd, situation["start"], earlier, time)
        listed = np.empty((len(self.coefficients), len(menu.trip)))
        for row, name in zip(listed, self.coefficients, strict=True):
            if name in FEATURES:
                row[:] = FEATURES[name].listed(menu)
        numbers, values = self._of_places
        listed[numbers] = values.numpy()[menu.place].T
        zones = self.geography.zone.max() + 1 if self.geography.has_zones else 0
        by_zone = np.empty((len(menu.start), zones, len(self._of_zones)))
        for column, feature in enumerate(self._of_zones.values()):
            by_zone[..., column] = feature(menu)
        offset = np.zeros(len(menu.trip))
        if places.has_map:
            start = menu.start[menu.trip]
            own, metres = places.own_place[start], places.distance[start, menu.place]
            offset[(own == menu.place) | np.isinf(metres)] = -np.inf
        parts = menu.trip, menu.place, listed.T, by_zone, offset
        return FeatureTable(*map(torch.from_numpy, parts)), menu.shape

    def with_network(self, table: FeatureTable) -> FeatureTable:
        """A table whose offsets include what the MLP makes of each entry's features."""
        if self.network is None:
            return table
        weights = {n: w.to(table.listed.dtype) for n, w in self.network.named_parameters()}
        term = torch.func.functional_call(self.network, weights, table.listed)[:, 0]
        return table._replace(offset=table.offset + term)

    # The coefficients.

    def coefficients_of(self, traits: Mapping[str, Any]) -> Tensor:
        """[..., feature] those of agents with some traits [...]."""
        kinds = [self.coefficients | own for own in ({}, *self.other_kinds.values())]
        found = as_tensor([[*own.values()] for own in kinds])[traits.get(KIND, 0)]
        for name, spread in self.spreads.items():
            which = torch.tensor([name == other for other in self.coefficients])
            found = found + spread * traits[_taste(name)][..., None] * which
        return found

    def tastes(self, minds: Mapping[str, Any], belief: Tensor, count: int) -> Tastes:
        """What `Odds` needs of so many minds with some traits [mind], and one belief [place]."""
        coefficients = self.coefficients_of(minds).expand(count, -1).T
        numbers, values = self._of_places
        own = (values @ coefficients[numbers]).masked_fill(belief[:, None] == 0, -torch.inf)
        zone = torch.from_numpy(self.geography.zone) if self.geography.has_zones else None
        return Tastes(coefficients, coefficients[[*self._of_zones]], own, *self._nests, zone)

    @property
    def _nests(self) -> tuple[Tensor, Tensor]:
        """λ, and [place] each one's nest."""
        nest = torch.from_numpy(self.places.category * self.nested)
        return as_tensor(self.nesting if self.nested else 1.0), nest

    def weights(self, desire: Tensor, belief: Tensor, start: Tensor, **read: Any) -> Tensor:
        table, shape = self.table({"start": start, **read})
        table, coefficients = self.with_network(table), self.coefficients_of(read)
        count = len(self.places)

        def padded(values: Tensor, padding: float) -> Tensor:
            rows = table.padded(values, padding)
            return rows.reshape(*shape, *rows.shape[1:])

        listed = torch.einsum("...cf,...f->...c", padded(table.listed, 0), coefficients)
        utility = listed + padded(table.offset, 0)
        if self.geography.has_zones:
            numbers, values = self._of_places
            zones = table.zones.reshape(*shape, *table.zones.shape[1:])
            by_zone = torch.einsum("...zf,...f->...z", zones, coefficients[..., [*self._of_zones]])
            others = by_zone[..., self.geography.zone] + coefficients[..., numbers] @ values.T
            places = padded(table.place, count).expand_as(utility)  # Padding goes to a spare place.
            utility = nn.functional.pad(others, (0, 1)).scatter(-1, places, utility)[..., :count]
        if self.by_desire:
            utility = utility + safe_log(desire)
        return nested_weights(utility, belief, *self._nests)

    def check(self) -> None:
        for name, own in self.attributes.items():
            if name in (*FEATURES, POPULARITY):
                raise SmtomError(f"The attribute {name!r} has the name of a feature. Rename it.")
            for place in own:
                self.places.index(place)
        if unknown := [name for name in self.coefficients if name not in self.usable]:
            mend = f"Choose from {', '.join(self.usable)}."
            if unknown[0] in FEATURES and features.TIME in FEATURES[unknown[0]].needs:
                mend = mend if self.timed else "Set timed = true, or remove it."
            raise SmtomError(f"The feature {unknown[0]!r} cannot be used in this world. {mend}")
        varied = (*self.spreads, *(name for own in self.other_kinds.values() for name in own))
        for name in varied:
            if name not in (self.coefficients or self.usable):
                raise SmtomError(f"The feature {name!r} varies, but is not under `coefficients`.")
        if strays := self.odds.keys() - self.other_kinds.keys():
            raise SmtomError(f"The kind {min(strays)!r} has odds, but is not under `other_kinds`.")
        if FIRST_KIND in self.other_kinds:
            raise SmtomError(
                f"{FIRST_KIND!r} is the kind that has `coefficients`. Rename this one."
            )
        if 0 in self.odds.values():
            raise SmtomError("A kind of agent has odds of 0. Remove it.")
        if self.by_desire and self.geography.has_zones:
            raise SmtomError("by_desire needs a map, or at most 128 places. Set it to false.")
        if self.nested and len(self.places.categories) < 2:
            raise SmtomError("Nests need places of two categories or more. Set nested = false.")
        _ = self._crowd


def _taste(feature: str) -> str:
    return f"taste_for_{feature}"
