"""A setting that is a number, or a distribution over numbers, and how a world file has either."""

from typing import Annotated, Any

import numpy as np
import pyro.distributions as dist
import torch
from pydantic import PlainSerializer, PlainValidator
from pyro.distributions.torch_distribution import TorchDistributionMixin

from smtom.bdi.assumptions.options import Options

# The distributions that a file can name, each with the arguments that define it.
_FAMILIES = {
    "Bernoulli": ("probs",),
    "Beta": ("concentration1", "concentration0"),
    "Categorical": ("probs",),
    "Exponential": ("rate",),
    "Gamma": ("concentration", "rate"),
    "HalfCauchy": ("scale",),
    "HalfNormal": ("scale",),
    "LogNormal": ("loc", "scale"),
    "Normal": ("loc", "scale"),
    "StudentT": ("df", "loc", "scale"),
    "Uniform": ("low", "high"),
}


def is_prior(setting: Any) -> bool:
    """Whether a setting is a distribution, and so a trait."""
    return isinstance(setting, TorchDistributionMixin)


def _read(given: Any) -> Any:
    if isinstance(given, dict):
        given = _from_table(dict(given))
    if is_prior(given):
        if given.shape():
            raise ValueError("its distribution must be of one number, as Options([0.5, 1, 2]) is")
        return given
    if isinstance(given, list | tuple) or np.ndim(given):
        raise ValueError(
            "it must be one number, or a distribution from pyro.distributions. For a trait with a "
            "few values, give smtom.Options([...]). To try several values, give them to `observe`"
        )
    if isinstance(given, bool | str) or not hasattr(given, "__float__"):
        raise ValueError("it must be a number, or a distribution from pyro.distributions")
    return float(given)


def _from_table(table: dict[str, Any]) -> Any:
    name = table.pop("distribution", "Options" if "values" in table else None)
    if name != "Options" and name not in _FAMILIES:
        raise ValueError(f"give `values`, or a `distribution` out of {', '.join(_FAMILIES)}")
    try:
        arguments = {key: torch.tensor(value, dtype=torch.float64) for key, value in table.items()}
        if name == "Options":
            return Options(**arguments, event_dim=0)  # type: ignore[arg-type]
        return getattr(dist, name)(**arguments, validate_args=True)
    except (TypeError, IndexError):
        wanted = " and ".join(_FAMILIES.get(name, ("values", "perhaps weights")))
        raise ValueError(f"the distribution {name} takes numbers for {wanted}") from None


def _written(setting: Any) -> Any:
    if not is_prior(setting):
        return float(setting)
    if isinstance(setting, Options):
        weights = [float(f"{chance:.12g}") for chance in setting.probs.tolist()]
        return {"values": setting.values.double().tolist(), "weights": weights}
    name = type(setting).__name__
    if name not in _FAMILIES:
        raise ValueError(f"a world file can hold Options and {', '.join(_FAMILIES)}, but no {name}")
    return {"distribution": name} | {key: getattr(setting, key).tolist() for key in _FAMILIES[name]}


Number = Annotated[Any, PlainValidator(_read), PlainSerializer(_written, when_used="json")]
