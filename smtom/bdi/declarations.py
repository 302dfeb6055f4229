"""Whether what a world's assumptions declare fits together."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pyro.distributions import TorchDistribution
from pyro.distributions.torch_distribution import TorchDistributionMixin

from smtom.bdi.assumptions.base import Assumption
from smtom.bdi.facts import EVENT_DIMS
from smtom.errors import SmtomError, UnsupportedError

# The model's sites that end in a trip's number, as `goal_3` does. Those of covariates do too.
_TRIP_SITES = """
    aware belief desire gap goal learned override route seen start switch time truth walk
"""
# Fields of logs and attributions, axes, and the model's plates.
_FIELDS = """
    agent agent_id agents answered_by arrived belief_config belief_vector category chain
    character_name closed desire_vector doubt draw draws episode_idx error ess false_beliefs
    from_node goal_node goal_poi history intention khat line node number path place place_order
    really_closed reveal sighted spell spell_position split start_node step thing to_node trip
    true_goal trusted utc_offset
"""
_TAKEN = {*EVENT_DIMS, *_TRIP_SITES.split(), *_FIELDS.split()}
_DERIVED = re.compile(r".*_(now|hindsight|error|dim_\d+)")  # The fields and axes of other names.
_WORD = re.compile(r"[^\W_][^/\x00-\x1f]*(?<!\s)")  # What NetCDF allows, and Pyro does not reserve.


def names(assumption: Assumption, method: str, *arguments: Any) -> list[str]:
    """Those that an assumption's `traits` or `covariates` gives a distribution."""
    assumption.require_takes(method, *arguments)
    declared = getattr(assumption, method)(*arguments)
    if not isinstance(declared, Mapping) or not all(
        isinstance(prior, TorchDistributionMixin) for prior in declared.values()
    ):
        raise SmtomError(
            f"{type(assumption).__name__}.{method} must return a dictionary of distributions from "
            'pyro.distributions (not torch\'s), such as {"name": dist.Normal(0.0, 1.0)}.'
        )
    for name in declared.keys() - set(getattr(assumption, "unreported", ())):
        if not (isinstance(name, str) and _WORD.fullmatch(name)):
            raise SmtomError(
                f"A trait or covariate cannot be called {name!r}. Begin its name with a letter, "
                "and leave out slashes and a space at the end."
            )
    return list(declared)


def require_names(declared: Iterable[str], covariates: Iterable[str]) -> None:
    """Refuse traits and covariates whose names are taken."""
    met, numbered = set(), {*_TRIP_SITES.split(), *covariates}
    for name in declared:
        site, _, trip = name.rpartition("_")
        is_site = site in numbered and trip.isdigit()
        if name in _TAKEN or name in met or is_site or _DERIVED.fullmatch(name):
            raise SmtomError(f"The name {name!r} is taken. Give the trait or covariate another.")
        met.add(name)


def require_single(
    traits: Mapping[str, TorchDistribution], covariates: Mapping[str, TorchDistribution]
) -> None:
    """Refuse a distribution that is a batch for one agent, and a covariate that is no number."""
    for name, prior in {**traits, **covariates}.items():
        if name in covariates and prior.shape():
            raise SmtomError(f"The covariate {name!r} must be one number. Declare one for each.")
        if prior.batch_shape:
            raise SmtomError(
                f"The prior of the trait {name!r} is a batch of shape {tuple(prior.batch_shape)}. "
                f"Add .to_event({len(prior.batch_shape)}) to make that one value."
            )


def require_readable(
    assumptions: Mapping[str, Assumption], traits: Iterable[str], covariates: Iterable[str]
) -> None:
    """Refuse an assumption that reads what does not exist, or is not settled before its turn."""
    groups = {"traits": list(traits), "covariates": list(covariates)}
    for role, assumption in assumptions.items():
        if isinstance(assumption.reads, str):
            raise SmtomError(f"{type(assumption).__name__}.reads must be a tuple. Add a comma.")
        known = [*assumption.arguments]
        for name in assumption.readable if role != "truth" else ():
            known += groups.get(name, [name])
        if unknown := [name for name in assumption.reads if name not in known]:
            raise UnsupportedError(
                f"The {role} {type(assumption).__name__} reads {unknown[0]!r}, which it cannot. It "
                f"may read {', '.join(dict.fromkeys(known)) or 'nothing'}."
            )
