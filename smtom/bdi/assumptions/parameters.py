"""The settings that `fit` may estimate: numbers, tables of named numbers, arrays and modules."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema
from torch import Tensor, nn

from smtom.randomness import seeded

Build = Callable[[Mapping[str, Any]], nn.Module | None]


@dataclass(frozen=True)
class Parameter:
    """What `parameter` declares. It tells pydantic how the setting is checked and written."""

    low: float
    high: float
    build: Build | None

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        if self.build:
            written = core_schema.plain_serializer_function_ser_schema(
                weights_name, when_used="json-unless-none"
            )
            return core_schema.with_info_plain_validator_function(
                self._module, serialization=written
            )
        if source is Tensor:
            written = core_schema.plain_serializer_function_ser_schema(Tensor.tolist)
            return core_schema.no_info_plain_validator_function(self._array, serialization=written)
        if source is float:
            return core_schema.float_schema(ge=self.low, le=self.high, allow_inf_nan=False)
        return core_schema.no_info_after_validator_function(self._within_bounds, handler(source))

    def _array(self, given: Any) -> Tensor:
        try:
            array = torch.as_tensor(given, dtype=torch.float64).detach().clone()
        except (TypeError, ValueError):
            raise ValueError("it must be an array of numbers, with rows of one length") from None
        return self._within_bounds(array)

    def _within_bounds(self, given: Any) -> Any:
        for _, values in leaves("", given):
            if not (values.isfinite() & (values >= self.low) & (values <= self.high)).all():
                raise ValueError(f"its numbers must be finite, from {self.low:g} to {self.high:g}")
        return given

    def _module(self, given: Any, info: core_schema.ValidationInfo) -> nn.Module | None:
        """A new module, with the weights of a given module or state dictionary."""
        assert self.build is not None
        try:
            with seeded("weights", info.field_name or ""):
                module = self.build(info.data)
        except KeyError as error:  # Pydantic leaves out a setting that it has refused.
            raise ValueError(f"it needs a valid setting {error}, declared above it") from None
        if module is None:
            return None
        module = module.double().eval().requires_grad_(False)
        if given is None:
            return module
        if isinstance(given, nn.Module) and repr(given) == repr(module):
            given = given.state_dict()
        try:
            module.load_state_dict(given)
        except (RuntimeError, TypeError):
            raise ValueError(
                "these are not the weights of the module that its class builds from these "
                "settings. Leave them out, or give None, to begin anew"
            ) from None
        if not all(weight.isfinite().all() for weight in module.parameters()):
            raise ValueError("its weights must be finite")
        return module


def weights_name(module: nn.Module) -> str:
    """The file that holds a module's weights. It is named by their SHA-256 digest."""
    return state_name(module.state_dict())


def state_name(state: Mapping[str, Tensor]) -> str:
    """`weights_name` for a state dictionary."""
    digest = hashlib.sha256()
    for name, weight in sorted(state.items()):
        digest.update(f"{name} {tuple(weight.shape)}".encode())
        digest.update(weight.detach().double().numpy().astype("<f8").tobytes())
    return f"weights-{digest.hexdigest()[:24]}.safetensors"


def leaves(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a setting, by dotted names. What is no number, such as None, has none."""
    if isinstance(value, nn.Module):
        value = dict(value.named_parameters())
    if isinstance(value, Mapping):
        for key, entry in value.items():
            yield from leaves(f"{name}.{key}", entry)
    elif isinstance(value, list | tuple):
        for index, entry in enumerate(value):
            yield from leaves(f"{name}.{index}", entry)
    elif isinstance(value, Tensor | float):
        yield name, torch.as_tensor(value, dtype=torch.float64)


def with_leaves(name: str, value: Any, new: Mapping[str, Tensor]) -> Any:
    """A setting with some of its `leaves` replaced. A number is a float unless it needs a graph."""
    if isinstance(value, nn.Module):
        # Copying takes whatever its memo holds as the copy of that object.
        memo = {id(w): new.get(f"{name}.{key}", w) for key, w in value.named_parameters()}
        return copy.deepcopy(value, memo)
    if isinstance(value, Mapping):
        return {key: with_leaves(f"{name}.{key}", entry, new) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_leaves(f"{name}.{n}", entry, new) for n, entry in enumerate(value))
    if name not in new:
        return value
    return new[name] if new[name].requires_grad or new[name].dim() else float(new[name])


def as_tensor(numbers: Any) -> Tensor:
    """A number, or a list of numbers, in double precision and with their gradients."""
    if isinstance(numbers, list | tuple) and not all(isinstance(n, float) for n in numbers):
        return torch.stack([as_tensor(number) for number in numbers])
    return torch.as_tensor(numbers, dtype=torch.float64)


def divided(array: np.ndarray, number: float | Tensor) -> Any:
    """An array over a parameter: an array again, or a tensor while `fit` differentiates."""
    return torch.as_tensor(array) / number if torch.is_tensor(number) else array / number
