"""The sites that an agent draws once, as one unconstrained vector and one finite index."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from torch import Tensor
from torch.distributions import biject_to, constraints
from torch.nn.functional import logsigmoid, pad

from smtom.bdi.conditioned import observed_mind
from smtom.bdi.facts import Facts
from smtom.bdi.traits import support_of_entries
from smtom.bdi.world import World
from smtom.btom.engines.enumeration import Enumeration, log_density
from smtom.btom.engines.general.proposal import Scale
from smtom.btom.engines.general.redraw import by_particle
from smtom.errors import UnsupportedError

MOST_COMBINATIONS = 50_000  # Of the finite sites' values.
_TRIAL_DRAWS = 1000
_ATOM = 0.01  # The share of the draws that must agree.
_REACH = 1.3  # A single number's stretch takes one standard deviation to 3.7, and two to 14.


class PriorTable(NamedTuple):
    """The prior at some particles' continuous values, for every combination of finite ones."""

    log_prob: Tensor  # [combination, particle]
    finite: dict[str, Tensor]  # [combination, ...]
    log_finite: Tensor  # [combination, 1 or particle] the part of `log_prob` for the finite sites


class Stretch(NamedTuple):
    """A widening of some sites' unconstrained values."""

    scales: dict[str, Scale]
    factor: float


class MindPrior:
    """The program's first part. Make it under a seed: it draws once, to learn the sites.

    Attributes:
        continuous: the sites that are not finite.
        smooth: those of them that have a density. The others have an atom: a value that many
            agents share.
        independent: whether no site's prior depends on a continuous one.
    """

    def __init__(self, world: World) -> None:
        self._world, draws = world, _TRIAL_DRAWS if world.traits else 64
        with Enumeration(draws, rank=1, listing=False, scoring=False) as run:
            observed_mind(world)
        priors = {n: prior for n, prior in run.priors.items() if not prior.support.is_discrete}
        self._layouts = {n: _Layout(n, prior, run.drawn[n]) for n, prior in priors.items()}
        self.continuous = tuple(priors)
        self._trial = {n: layout.to_free(run.drawn[n]) for n, layout in self._layouts.items()}
        for name in filter(world.traits.__contains__, priors):
            if _has_atom(self._trial[name]):
                _require_one_prior(name, priors[name], run.drawn[name])
                del self._layouts[name]
        self.smooth = tuple(self._layouts)
        others = self.priors(run.drawn | {name: run.drawn[name].roll(1, 0) for name in priors})
        self.independent = all(
            log_density(others[name], value).equal(log_density(run.priors[name], value))
            for name, value in run.drawn.items()
        )
        self.combinations = len(self.table({n: run.drawn[n][:1] for n in self.continuous}).log_prob)

    def sample(self, particles: int, given: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
        """[particle, ...] the continuous sites, perhaps given the finite ones."""
        with Enumeration(particles, rank=1, given=given, listing=False, scoring=False) as run:
            observed_mind(self._world)
        return {name: run.drawn[name] for name in self.continuous}

    def priors(self, sites: dict[str, Tensor]) -> dict[str, TorchDistribution]:
        """Each site's distribution, given values [particle, ...] of all."""
        with Enumeration(1, rank=1, given=sites, scoring=False) as run:
            observed_mind(self._world)
        return run.priors

    def log_prob(self, sites: dict[str, Tensor]) -> Tensor:
        """[particle] the joint density of values [particle, ...] of all sites."""
        with Enumeration(1, rank=1, given=sites) as run:
            observed_mind(self._world)
        return run.log_prior

    def table(self, continuous: dict[str, Tensor]) -> PriorTable:
        """The joint density of the continuous sites' values [particle, ...] and the finite ones."""
        with Enumeration(1, rank=1, given=continuous, most=MOST_COMBINATIONS) as run:
            observed_mind(self._world)
        if run.drawn:
            raise UnsupportedError(
                f"The trait {next(iter(run.drawn))!r} is not continuous, and the mind would have "
                f"over {MOST_COMBINATIONS:,} combinations of such values, too many to sum over. "
                "Give it fewer values, or make it continuous."
            )
        log_prob = torch.atleast_1d(run.log_weight + run.log_prior)
        axes = np.broadcast_shapes(
            log_prob.shape[:-1],
            *(v.shape[: v.dim() - run.priors[n].event_dim - 1] for n, v in run.listed.items()),
        )
        finite = {
            name: values.expand(*axes, 1, *run.priors[name].event_shape).flatten(0, len(axes))
            for name, values in run.listed.items()
        }
        log_prob, log_finite = (
            logs.expand(*axes, -1).reshape(math.prod(axes), -1)
            for logs in (log_prob, torch.atleast_1d(run.log_weight))
        )
        return PriorTable(log_prob, finite, log_finite)

    def facts(self, sites: dict[str, Tensor]) -> Facts:
        """The minds [particle] with these values at all sites."""
        with Enumeration(1, rank=1, given=sites, scoring=False):
            return observed_mind(self._world)

    def unconstrained(self, continuous: dict[str, Tensor]) -> Tensor:
        """[particle, coordinate] the smooth sites, of which there must be one."""
        parts = [layout.to_free(continuous[name]) for name, layout in self._layouts.items()]
        return torch.cat(parts, 1)

    def constrained(self, free: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The inverse of `unconstrained`, and [particle] the log-determinant of its Jacobian."""
        parts = free.split([layout.size for layout in self._layouts.values()], 1)
        found = [
            layout.from_free(p) for layout, p in zip(self._layouts.values(), parts, strict=True)
        ]
        values = {name: value for name, (value, _) in zip(self.smooth, found, strict=True)}
        return values, sum((log for _, log in found), free.new_zeros(len(free)))

    def scale(self) -> Scale:
        """That of `unconstrained`."""
        return Scale.of(torch.cat([self._trial[name] for name in self.smooth], 1))

    def stretch(self, names: Collection[str]) -> Stretch | None:
        """One that takes those of some sites that are smooth into their tails; None if none is."""
        scales = {name: Scale.of(self._trial[name]) for name in self.smooth if name in names}
        size = sum(len(scale.centre) for scale in scales.values())
        return Stretch(scales, 1 + _REACH / math.sqrt(size)) if size else None

    def stretched(
        self, continuous: dict[str, Tensor], stretch: Stretch, *, back: bool = False
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Values [particle, ...] after a stretch or its inverse, and [particle] its log Jacobian.

        The Jacobian is not finite where a value is on the edge of its support, or would be.
        """
        factor, values = stretch.factor ** (-1 if back else 1), dict(continuous)
        total = torch.zeros((), dtype=torch.float64)
        for name, scale in stretch.scales.items():
            layout = self._layouts[name]
            free = layout.to_free(continuous[name])
            moved, log_jacobian = scale.changed(free, factor, 0.0)
            value, after = layout.from_free(moved)
            total = total + after - layout.from_free(free)[1] + log_jacobian
            values[name] = by_particle(after.isfinite(), value, continuous[name])
        return values, total


def _has_atom(free: Tensor) -> bool:
    """Whether many draws [draw, coordinate] agree in some coordinate, be it only by rounding."""
    ordered, run = free.sort(0).values, math.ceil(_ATOM * len(free))
    return bool((ordered[run:] == ordered[:-run]).any())


def _require_one_prior(name: str, prior: TorchDistribution, values: Tensor) -> None:
    """Refuse an atom whose chance would have to be compared between characters."""
    logs = log_density(prior, values[:20].unsqueeze(1)).nan_to_num()
    if (logs != logs[:, :1]).any():
        raise UnsupportedError(
            f"The trait {name!r} has both a density and single values that many agents share, and "
            "its prior differs between characters. Declare a `Bernoulli` trait for the shared "
            "value and a continuous one for the rest. If the shared values come from rounding, "
            "give the prior its numbers as tensors of dtype torch.float64."
        )


class _Layout:
    """A bijection between one continuous site's values and real vectors."""

    def __init__(self, name: str, prior: TorchDistribution, example: Tensor) -> None:
        support, self._dtype = support_of_entries(prior), example.dtype
        # Torch's stick-breaking loses any share below 1e-16, which small concentrations give.
        is_simplex = support is constraints.simplex
        try:
            self._transform = None if is_simplex else biject_to(_common(support))
        except NotImplementedError:
            raise UnsupportedError(
                f"The trait {name!r} has the support {support}, on which the general engine cannot "
                "move. Give it a real, positive, bounded or simplex one."
            ) from None
        self._shape = self._free(example).shape[1:]
        self.size = self._shape.numel()

    def to_free(self, value: Tensor) -> Tensor:
        return self._free(value).reshape(len(value), -1).clamp(-1e30, 1e30)

    def from_free(self, free: Tensor) -> tuple[Tensor, Tensor]:
        free = free.reshape(len(free), *self._shape)
        if self._transform is None:
            left = pad(logsigmoid(-free).cumsum(-1), (1, 0))
            log_jacobian = left + pad(logsigmoid(free), (0, 1))
            value = log_jacobian.exp()
        else:
            value = self._transform(free)
            log_jacobian = self._transform.log_abs_det_jacobian(free, value)
        # A value that rounds to the edge of its support has no density that can be trusted.
        inside = self._free(value.to(self._dtype)).reshape(len(free), -1).isfinite().all(1)
        total = log_jacobian.reshape(len(free), -1).sum(1)
        return value.to(self._dtype), torch.where(inside, total, -torch.inf)

    def _free(self, value: Tensor) -> Tensor:
        if self._transform is not None:
            return self._transform.inv(value.double())
        logs = value.double().log()
        return logs[..., :-1] - logs.flip(-1).logcumsumexp(-1).flip(-1)[..., 1:]


def _common(support: constraints.Constraint) -> constraints.Constraint:
    """A support whose bounds are numbers; the whole line if they differ between characters."""
    names = [name for name in ("lower_bound", "upper_bound") if hasattr(support, name)]
    bounds = [torch.as_tensor(getattr(support, name)).unique() for name in names]
    if any(len(bound) > 1 for bound in bounds):
        return constraints.real
    return type(support)(*map(float, bounds)) if bounds else support
