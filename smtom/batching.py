"""Work cut into batches, so that no array outgrows the memory or the processor's cache."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def spans(count: int, size: int) -> list[slice]:
    """Slices that cover so many items. All but the last have `size` of them, and at least one."""
    size = max(size, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def batched(
    items: Iterable[_Item], size_of: Callable[[_Item], float], enough: float
) -> Iterator[list[_Item]]:
    """Whole items in order, such as agents. A batch ends once their sizes add up to `enough`."""
    batch: list[_Item] = []
    total = 0.0
    for item in items:
        batch.append(item)
        total += size_of(item)
        if total >= enough:
            yield batch
            batch, total = [], 0.0
    if batch:
        yield batch
