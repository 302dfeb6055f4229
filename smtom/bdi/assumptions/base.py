"""What all assumptions share: settings, a name in files, the places, and what they declare."""

import inspect
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr
from pyro.distributions import TorchDistribution
from torch import Tensor, nn

from smtom.bdi.assumptions.parameters import Parameter, leaves, with_leaves
from smtom.bdi.assumptions.purity import require_pure
from smtom.bdi.facts import Earlier
from smtom.bdi.maps.places import Places
from smtom.errors import SmtomError

if TYPE_CHECKING:
    from smtom.bdi.logs import Trips

MIND = ("character", "traits", "desire", "belief")
SITUATION = ("earlier", "time", "covariates")
_Value = TypeVar("_Value")


def parameter(
    default: Any, *, low: float = -math.inf, high: float = math.inf, description: str = ""
) -> Any:
    """Declare a setting that `fit` may estimate.

    | Annotation | `default` | The attribute is |
    |---|---|---|
    | `float` | a number | a float, and a tensor without axes while `fit` differentiates |
    | `dict[str, float]` | named numbers | a dictionary of the same |
    | `Tensor` | an array, or nested lists | a tensor in double precision |
    | `nn.Module` | a function from the settings above it to a new module | that module, in double |

    Args:
        default: its value unless a world gives another, in one of the forms above.
        low: the lower bound of each number. A module's weights have no bounds.
        high: the upper bound of each number.
        description: the comment beside it in a world file.
    """
    if isinstance(default, nn.Module):
        raise SmtomError(
            "Give `parameter` a function that builds the module, as in "
            "parameter(lambda settings: nn.Linear(3, 1)), so that its first weights are repeatable."
        )
    if not low < high:
        raise SmtomError(f"A parameter's low bound, {low}, must be below its high one, {high}.")
    build = default if callable(default) else None
    if isinstance(default, Tensor | np.ndarray):
        default = default.tolist()
    field = Field(None if build else default, description=description, validate_default=True)
    field.metadata.append(Parameter(low, high, build))
    return field


def is_built_in(code: Callable[..., Any]) -> bool:
    """Whether a class or a method is smtom's own. A user's is checked before it is trusted."""
    return code.__module__.startswith("smtom.")


class shared_property(Generic[_Value]):
    """A `cached_property` that depends on no parameter, so `fit` computes it only once."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, assumption: "Assumption", owner: type | None = None) -> _Value:
        if assumption is None:
            return self
        shared, name = assumption._shared, self._compute.__qualname__
        if name not in shared:
            shared[name] = self._compute(assumption)
        return shared[name]


class Assumption(BaseModel):
    """One replaceable part of a world.

    A subclass sets `kind`, its name in world files, and declares its settings as annotated fields.
    Once it is part of a world, `self.places` gives the places and the map. Whatever is computed
    from those belongs in a `functools.cached_property`.

    Attributes:
        reads: what it depends on: "desire", "belief", "character", "start", "earlier", "time", or
            a trait's or covariate's name. Its methods get each as a keyword, unless it is among
            their arguments already. All are tensors whose leading axes broadcast together.
        remembers: how many `earlier` trips it needs; all if None.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, ignored_types=(shared_property,)
    )

    kind: ClassVar[str]
    reads: ClassVar[tuple[str, ...]] = ()
    remembers: ClassVar[int | None] = None
    # The base class of each role sets these four.
    kinds: ClassVar[dict[str, Any]]
    arguments: ClassVar[tuple[str, ...]] = ()  # What its methods get by position.
    takes_arguments: ClassVar[str] = ""  # The method that may leave some of them unread.
    readable: ClassVar[tuple[str, ...]] = ()  # The rest, with "traits" and "covariates" as groups.
    counts_name: ClassVar[str] = "counts"  # What `fit` calls the result of `counted`.
    shrunk: ClassVar[tuple[str, ...]] = ()  # Tables of numbers that few trips would overfit.
    _places: Places = PrivateAttr()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "kind" not in vars(cls):
            return
        holder = cls.kinds.get(cls.kind)
        if holder and is_built_in(holder):
            raise SmtomError(f"{cls.__name__}: the kind {cls.kind!r} is built in. Choose another.")
        cls.kinds[cls.kind] = cls

    @property
    def places(self) -> Places:
        """The places of the world that this is part of, and through them the map."""
        return self._places

    def check(self) -> None:
        """Raise `SmtomError` if the settings do not fit `self.places`."""

    def traits(self, character: Tensor) -> dict[str, TorchDistribution]:
        """The latent variables that it adds to an agent, each with its prior given the character.

        `character` [...] holds indices into the world's characters. Any assumption may read them.
        """
        return {}

    def covariates(self) -> dict[str, TorchDistribution]:
        """The numbers that it adds to each trip of a log, each with the way to simulate it."""
        return {}

    def counted(self, log: Sequence["Trips"]) -> Self:
        """A copy that holds counts of a log, which has one `Trips` for each agent.

        An assumption that overrides this is counted by `fit`. The counts belong in a setting, so
        that they are saved: return `self.replace(counts=...)`. `smtom.shared_counts` makes counts
        that show nothing of one person's trips.

        Args:
            log: the trips to count, as one `Trips` for each agent.
        """
        return self

    @property
    def is_counted(self) -> bool:
        """Whether its class overrides `counted`."""
        return type(self).counted is not Assumption.counted

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        """The declared parameters that have no effect under its other settings."""
        return ()

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        """What its methods get by name."""
        return tuple(name for name in self.reads if name not in self.arguments)

    @cached_property
    def inputs(self) -> frozenset[str]:
        """All that it reads, with those of its `arguments` that a parent class declares.

        A class that writes the method with those arguments, and sets no `reads`, reads them all.
        """
        classes = [vars(kind) for kind in type(self).__mro__]
        newest = next(own for own in classes if "reads" in own or self.takes_arguments in own)
        if "reads" not in newest:
            return frozenset({*self.reads, *self.arguments})
        declared = [own["reads"] for own in classes if isinstance(own.get("reads"), tuple)]
        inherited = {name for reads in declared for name in reads if name in self.arguments}
        return frozenset({*self.reads, *inherited})

    def read(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Its keywords, with their values."""
        found = {name: facts[name] for name in self.keywords}
        if self.remembers and "earlier" in found:
            found["earlier"] = Earlier(*(part[..., -self.remembers :] for part in found["earlier"]))
        return found

    def invoke(self, method: str, facts: Mapping[str, Any], *arguments: Any) -> Any:
        """Call one of its methods with what it reads. The first call is tested for randomness."""
        read = self.read(facts)
        self.require_pure(method, *arguments, **read)
        return getattr(self, method)(*arguments, **read)

    def require_pure(self, method: str, /, *arguments: Any, **read: Any) -> None:
        """Refuse a method of a user's class that draws random numbers. It is tried once."""
        if method in self._tried:
            return
        self.require_takes(method, *arguments, **read)
        if not is_built_in(getattr(self, method)):
            twin = self._in_my_world(self.replace())  # With nothing cached, it would draw again.
            calls = (partial(getattr(one, method), *arguments, **read) for one in (self, twin))
            require_pure(f"{type(self).__name__}.{method}", *calls)
        self._tried.add(method)

    def require_takes(self, method: str, /, *arguments: Any, **read: Any) -> None:
        """Refuse a method whose parameters are not those that it is called with."""
        try:
            inspect.signature(getattr(self, method)).bind(*arguments, **read)
        except TypeError as error:
            raise SmtomError(
                f"{type(self).__name__}.{method} does not fit its call ({error}). It gets "
                f"{len(arguments)} by position, as in its base class, and from `reads` these as "
                f"keywords: {', '.join(read) or 'none'}. Make its parameters and `reads` agree."
            ) from None

    @shared_property
    def _tried(self) -> set[str]:
        return set()

    @cached_property
    def _shared(self) -> dict[str, Any]:
        return {}

    def _in_my_world(self, copy: Self) -> Self:
        for name in ("_places", "_characters"):
            if hasattr(self, name):
                setattr(copy, name, getattr(self, name))
        return copy

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def bind(self, places: Places) -> Self:
        """A copy that knows its places."""
        if self.__pydantic_private__ and self.__pydantic_private__.get("_places") is places:
            return self
        bound = self.replace()
        bound._places = places
        bound.check()
        return bound

    def replace(self, **settings: Any) -> Self:
        """A copy with some settings changed, which is part of no world yet.

        Args:
            settings: the new value of each setting to change, by name.
        """
        fields = self._fields() | settings
        values = (value for name in self._declared() for _, value in leaves(name, fields[name]))
        if any(value.requires_grad for value in values):  # Validation would detach them.
            return self.model_construct(**fields)
        return type(self)(**fields)

    def settings(self) -> dict[str, Any]:
        """The table that stands for this assumption in a world file."""
        if "kind" not in vars(type(self)):
            raise SmtomError(f'Give {type(self).__name__} a name of its own, as in kind = "mine".')
        return {"kind": self.kind, **self.model_dump(mode="json", exclude_none=True)}

    @classmethod
    def parameters(cls) -> dict[str, tuple[float, float]]:
        """The settings declared with `parameter`, each with its bounds."""
        return {name: (declared.low, declared.high) for name, declared in cls._declared().items()}

    @classmethod
    def modules(cls) -> list[str]:
        """Those of the `parameters` that are torch modules."""
        return [name for name, declared in cls._declared().items() if declared.build]

    @classmethod
    def _declared(cls) -> dict[str, Parameter]:
        notes = ((name, note) for name, f in cls.model_fields.items() for note in f.metadata)
        return {name: note for name, note in notes if isinstance(note, Parameter)}

    def parameter_values(self) -> dict[str, Tensor]:
        """The tensors in the `parameters`, by names such as "beta", "costs.mud" or "net.0.bias"."""
        return dict(
            leaf for name in self.parameters() for leaf in leaves(name, getattr(self, name))
        )

    def with_parameters(self, values: Mapping[str, Tensor]) -> Self:
        """A copy in the same world with other `parameter_values`, which keep their gradients."""
        names = {name.partition(".")[0] for name in values}
        settings = {name: with_leaves(name, getattr(self, name), values) for name in names}
        copy = self.replace(**settings)
        vars(copy)["_shared"] = self._shared
        return self._in_my_world(copy)

    def __eq__(self, other: object) -> bool:
        # Pydantic would compare the fields, and arrays have no one truth value.
        if not isinstance(other, Assumption) or type(other) is not type(self):
            return False
        return self.model_dump(mode="json") == other.model_dump(mode="json")

    def __repr__(self) -> str:
        shown = (f"{name}={reprlib.repr(getattr(self, name))}" for name in type(self).model_fields)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> dict[Any, Any]:
        # Workers get the settings, and compute cached tables for themselves.
        return {**super().__getstate__(), "__dict__": self._fields()}
