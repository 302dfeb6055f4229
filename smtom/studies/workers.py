"""Independent pieces of work, done here or in other processes, with the same results."""

import copyreg
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import cloudpickle
from joblib import Parallel, delayed

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    """Where work is done.

    Attributes:
        jobs: local processes; with 1, this one does it all.
    """

    jobs: int = 1

    def map(
        self, function: Callable[..., _Result], tasks: Iterable[tuple[Any, ...]]
    ) -> Iterator[_Result]:
        """function(*task) for each task, in order. A worker keeps the function and its caches."""
        if self.jobs == 1:
            return (function(*task) for task in tasks)
        packed = cloudpickle.dumps(function)
        return Parallel(self.jobs, return_as="generator")(delayed(_call)(packed, t) for t in tasks)


SERIAL = Workers()


@lru_cache(1)
def _unpack(packed: bytes) -> Any:
    return cloudpickle.loads(packed)


def _call(packed: bytes, task: tuple[Any, ...]) -> Any:
    return _unpack(packed)(*task)


def _cached_property(function: Callable[[Any], Any], name: str | None) -> cached_property[Any]:
    made = cached_property(function)
    made.attrname = name
    return made


# Users' classes travel by value, and on Python 3.11 a cached property holds a lock that cannot.
copyreg.pickle(cached_property, lambda found: (_cached_property, (found.func, found.attrname)))
